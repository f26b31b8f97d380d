"""The causal forest: honest trees on a centred outcome and treatment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from forwhom.adjust.linear import LinearLearner
from forwhom.adjust.models import ForestLearner
from forwhom.adjust.nuisance import Learners
from forwhom.adjust.scores import Contrast
from forwhom.core.seeds import RandomState, derive, to_seed
from forwhom.data.features import Features
from forwhom.effects.base import EffectModel, Effects
from forwhom.effects.bias import ForestBias
from forwhom.forest.grow import Binned, check_settings, grow


class CausalForest(EffectModel):
    """Individual effects with intervals, from trees that split on some rows and estimate on others.

    Trees grow in pairs, so an odd `n_trees` is rounded up. Each child keeps `min_leaf` splitting
    rows of each arm. Outcome and treatment are first centred, by default on a blend of a linear
    model and a forest a quarter the size. `propensity_model` and `outcome_model` take any
    scikit-learn learner instead, and the former also a trial's known chance of treatment.
    Intervals allow both for noise and for what the trees smooth away.

    Parameters
    ----------
    n_trees : int, default 2000
        The number of trees.
    min_leaf : int, default 5
        The fewest rows of each arm on either side of a split.
    modifiers : str or list of str, optional
        The columns along which the effect may vary. By default, all.
    propensity_model : estimator, float or array, optional
        A scikit-learn classifier of the treatment, or a trial's known chance of it.
    outcome_model : estimator, optional
        A scikit-learn learner of the outcome.
    n_jobs : int, default -1
        Threads to use, or -1 for every core. It changes no number.
    random_state : int, default 0
        The same seed gives the same numbers.

    Attributes
    ----------
    effects_ : DataFrame
        Each training row's held-out effect, under the index of `X`.
    scores_ : Scores
        The doubly robust scores, for `scores_.average()` and the functions that take scores.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> model = fw.CausalForest(n_trees=100).fit(X, y, treatment=w)
    >>> list(model.predict_interval(X.head(3)))
    ['estimate', 'se', 'lower', 'upper']
    """

    bias_: ForestBias | None = None  # a forest that 0.1 saved has none, and keeps its intervals

    def __init__(
        self,
        n_trees: int = 2000,
        *,
        min_leaf: int = 5,
        modifiers: Sequence[str] | None = None,
        propensity_model: Any = None,
        outcome_model: Any = None,
        n_jobs: int | None = -1,
        random_state: RandomState = 0,
    ) -> None:
        self.n_trees = n_trees
        self.min_leaf = min_leaf
        self.modifiers = modifiers
        self.propensity_model = propensity_model
        self.outcome_model = outcome_model
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each modifier's share of the splits near the root."""
        models = self.arm_models_.values() or [self]
        return self._as_given(np.mean([model.trees_.importance() for model in models], axis=0))

    def _learners(self) -> Learners:
        check_settings(self.n_trees, self.min_leaf)
        forest = ForestLearner(max(50, self.n_trees // 4))
        blend = ("constant", LinearLearner(max_rows=8000), forest)
        return Learners(
            self.propensity_model, self.outcome_model, blend, self.outcome_model is None
        )

    def _fit(self, features: Features, scores: Contrast) -> Effects:
        y, w = scores.residuals()
        binned, seed = Binned.of(features), to_seed(self.random_state)
        grown = grow(
            binned,
            y,
            scores.design,
            treatment=w,
            where=scores.in_contrast,
            n_trees=self.n_trees,
            min_leaf=self.min_leaf,
            seed=derive(seed, "causal forest"),
            n_jobs=self.n_jobs,
            label="Growing the causal forest",
        )
        self.trees_ = grown.trees
        effect, variance = grown.out_of_bag(self.n_jobs)
        self.bias_ = ForestBias.fit(binned, scores, effect, derive(seed, "bias"))
        return effect, np.sqrt(variance + self.bias_.variance(binned.codes))

    def _predict(self, features: Features) -> Effects:
        effect, variance = self.trees_.predict(features, self.n_jobs)
        if self.bias_ is not None:
            variance += self.bias_.variance(self.trees_.bins.by_column(features))
        return effect, np.sqrt(variance)
