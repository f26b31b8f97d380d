"""Two-stage learners: nuisance models first, then a final model of the effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from forwhom.adjust.linear import row_blocks
from forwhom.adjust.models import fit_learner
from forwhom.adjust.nuisance import Learners
from forwhom.adjust.scores import Contrast
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.parallel import parallel_map
from forwhom.core.regression import Regression
from forwhom.core.seeds import RandomState, derive, to_seed
from forwhom.data.features import Features
from forwhom.effects.base import EffectModel, Effects
from forwhom.effects.causal_forest import CausalForest
from forwhom.effects.linear import LinearEffect
from forwhom.effects.stepwise import select_stepwise

LINEAR_STAGES = ("ols", "ridge")


def residual_target(y: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The target and weights whose weighted squared error is the loss (y - effect w)^2.

    A w next to zero has no weight to speak of, and would only make the target wild.
    """
    counts = abs(w) > 1e-3 * np.sqrt(np.mean(w * w))
    return np.divide(y, w, out=np.zeros(len(y)), where=counts), w * w * counts


@dataclass(frozen=True, eq=False)
class FinalStage:
    """A fitted final model and the columns that it reads."""

    model: Any
    names: tuple[str, ...]
    has_intervals: bool

    def predict(self, features: Features, n_jobs: int | None) -> Effects:
        parts = parallel_map(self.model.predict, row_blocks(features.select(self.names)), n_jobs)
        if not isinstance(self.model, LinearEffect):
            return np.concatenate(parts), None
        effect, se = np.concatenate(parts, axis=1)
        return effect, se if self.has_intervals else None


class DMLLearner(EffectModel):
    """Double machine learning: regress the outcome's residual on the effect times the treatment's.

    `final_model` is "ols" or "ridge", which give `coefficients_` and intervals, or any
    scikit-learn regressor that takes sample weights. With `stepwise`, modifiers are chosen afresh
    in every fold, so that `effects_` stays honest. `selected_` has the choice on everyone. No
    interval would allow for that choice, so there are none.

    Parameters
    ----------
    final_model : {"ols", "ridge"} or regressor, default "ols"
        The model of the effect.
    stepwise : bool, default False
        Whether to choose among the modifiers.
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
    >>> model = fw.DMLLearner(modifiers="x0").fit(X, y, treatment=w)
    >>> model.coefficients_.names
    ('(intercept)', 'x0')
    """

    def __init__(
        self,
        final_model: Any = "ols",
        *,
        stepwise: bool = False,
        modifiers: Sequence[str] | None = None,
        propensity_model: Any = None,
        outcome_model: Any = None,
        n_jobs: int | None = -1,
        random_state: RandomState = 0,
    ) -> None:
        self.final_model = final_model
        self.stepwise = stepwise
        self.modifiers = modifiers
        self.propensity_model = propensity_model
        self.outcome_model = outcome_model
        self.n_jobs = n_jobs
        self.random_state = random_state

    @classmethod
    def as_published(cls, **options: Any) -> Self:
        """The paper's choices: L2-penalised logistic nuisances and a ridge final stage."""
        preset = {"final_model": "ridge", "propensity_model": "linear", "outcome_model": "linear"}
        return cls(**(preset | options))  # type: ignore[arg-type]

    @property
    def coefficients_(self) -> Regression:
        """The change in the effect for each unit of a modifier, or against its first level."""
        if self.arm_models_ or not self.final_.has_intervals:
            raise AttributeError(
                "coefficients_ needs the final model 'ols' or 'ridge', without stepwise. "
                "With several arms, ask one of arm_models_."
            )
        return self.final_.model.regression

    def _learners(self) -> Learners:
        return Learners(self.propensity_model, self.outcome_model, pooled=True)

    def _moment(self, scores: Contrast) -> tuple[np.ndarray, np.ndarray]:
        """The y and w for which the effect minimises (y - effect w)^2."""
        return scores.residuals()

    def _fit(self, features: Features, scores: Contrast) -> Effects:
        y, w = self._moment(scores)
        usable, folds = (w != 0) & (scores.design.weights > 0), np.unique(scores.folds)

        def stage(fold: int) -> FinalStage:
            rows = usable & (scores.folds != fold)
            rows = rows if rows.any() else usable
            seed = derive(to_seed(self.random_state), "final", fold + 1)
            return self._stage(
                features.take(rows), y[rows], w[rows], scores.design.take(rows), seed
            )

        self.final_, *others = parallel_map(stage, [-1, *folds], self.n_jobs)
        self.selected_ = list(self.final_.names)
        effect, se = np.zeros((2, len(features)))
        for fold, other in zip(folds, others, strict=True):
            rows = scores.folds == fold
            effect[rows], error = other.predict(features.take(rows), self.n_jobs)
            se[rows] = 0.0 if error is None else error
        return effect, se if self.final_.has_intervals else None

    def _stage(
        self, features: Features, y: np.ndarray, w: np.ndarray, design: Design, seed: int
    ) -> FinalStage:
        target, precision = residual_target(y, w)
        weighted = replace(design, weights=design.weights * precision)
        if self.stepwise:
            features = features.select(select_stepwise(features, target, weighted, seed))
        names, final = tuple(features.names), self.final_model
        if isinstance(final, str) and final not in LINEAR_STAGES:
            raise InputError(
                f"There is no final model {final!r}. "
                "Use 'ols', 'ridge' or a scikit-learn regressor."
            )
        if isinstance(final, str) or not names:
            linear = LinearEffect.fit(features, y, w, design, ridge=final == "ridge")
            return FinalStage(linear, names, not self.stepwise)
        return FinalStage(fit_learner(final, features, target, weighted, seed), names, False)

    def _predict(self, features: Features) -> Effects:
        return self.final_.predict(features, self.n_jobs)


class DRLearner(DMLLearner):
    """The doubly robust learner: regress each person's doubly robust score on the modifiers.

    It has the options of `DMLLearner`. It weighs everyone alike, where that one favours people
    whose treatment could have gone either way. So it is noisier where overlap is poor.

    Parameters
    ----------
    final_model : {"ols", "ridge"} or regressor, default "ols"
        The model of the effect.
    stepwise : bool, default False
        Whether to choose among the modifiers.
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
    >>> model = fw.DRLearner().fit(X, y, treatment=w)
    >>> list(model.predict_interval(X.head(3)))
    ['estimate', 'se', 'lower', 'upper']
    """

    def _learners(self) -> Learners:
        return EffectModel._learners(self)

    def _moment(self, scores: Contrast) -> tuple[np.ndarray, np.ndarray]:
        return scores.effect, np.ones(len(scores))


class ForestDML(EffectModel):
    """Double machine learning with an honest forest as its final model.

    Unlike `CausalForest`, it centres on the full cross-fitted blend of nuisance models, and its
    leaves are larger, which suits weak signals.

    Parameters
    ----------
    n_trees : int, default 1000
        The number of trees.
    min_leaf : int, default 15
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
    >>> model = fw.ForestDML(n_trees=100).fit(X, y, treatment=w)
    >>> list(model.predict_interval(X.head(3)))
    ['estimate', 'se', 'lower', 'upper']
    """

    def __init__(
        self,
        n_trees: int = 1000,
        *,
        min_leaf: int = 15,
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
        models = self.arm_models_.values() or [self]
        shares = [model.forest_.trees_.importance() for model in models]
        return self._as_given(np.mean(shares, axis=0))

    def _learners(self) -> Learners:
        return Learners(self.propensity_model, self.outcome_model, pooled=True)

    def _fit(self, features: Features, scores: Contrast) -> Effects:
        self.forest_ = CausalForest(
            self.n_trees, min_leaf=self.min_leaf, n_jobs=self.n_jobs, random_state=self.random_state
        )
        return self.forest_._fit(features, scores)

    def _predict(self, features: Features) -> Effects:
        return self.forest_._predict(features)
