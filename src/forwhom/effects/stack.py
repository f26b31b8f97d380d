"""The default model of individual effects: three learners, blended by how well each predicts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scores import Contrast
from forwhom.core.errors import InputError
from forwhom.core.parallel import serial_blas
from forwhom.core.seeds import RandomState, to_seed
from forwhom.data.features import Features
from forwhom.effects.base import EffectModel, Effects
from forwhom.effects.blend import Blend
from forwhom.effects.first_stack import FirstStack
from forwhom.effects.stacking import CrossFit


class EffectStack(EffectModel):
    """The most accurate individual effects that we can offer, with intervals.

    It blends sampled splines, an additive model and a causal forest, by how well each predicts
    people that it did not see. Where the data show little, everyone gets nearly the average.

    Parameters
    ----------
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
        Each training row's held-out effect and its 95% interval, under the index of `X`.
    scores_ : Scores
        The doubly robust scores, for `scores_.average()` and the functions that take scores.
    weights_ : dict
        The shares of the constant and of the three members, which add up to 1.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> model = fw.EffectStack().fit(X, y, treatment=w)
    >>> list(model.predict_interval(X.head(3)))
    ['estimate', 'se', 'lower', 'upper']
    """

    blend_: Blend | FirstStack

    def __init__(
        self,
        *,
        modifiers: Sequence[str] | None = None,
        propensity_model: Any = None,
        outcome_model: Any = None,
        n_jobs: int | None = -1,
        random_state: RandomState = 0,
    ) -> None:
        self.modifiers = modifiers
        self.propensity_model = propensity_model
        self.outcome_model = outcome_model
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each modifier's share of the squared change in predictions when it is shuffled."""
        shares = [model.importances_ for model in self.arm_models_.values() or [self]]
        return self._as_given(np.mean(shares, axis=0))

    def predict_interval(self, X: Any) -> pd.DataFrame:
        """Estimate, standard error and 95% interval of the effect at each new row."""
        models = getattr(self, "arm_models_", {}).values() or [self]
        if any(isinstance(getattr(model, "blend_", None), FirstStack) for model in models):
            raise InputError(
                "This stack was saved by forwhom 0.1, whose stacks have no intervals. "
                "Use predict() for its estimates, or fit it again."
            )
        return super().predict_interval(X)

    def _fit_scorer(self, features: Features, scorer: Scorer, arms: Sequence[str]) -> None:
        self.fit_scores(features, scorer.scores, arms)  # the blend leans on their average

    @serial_blas()
    def _fit(self, features: Features, scores: Contrast) -> Effects:
        fitted = CrossFit(features, scores, to_seed(self.random_state), self.n_jobs)
        self.blend_ = blend = Blend.of(fitted, scores)
        self.weights_ = blend.weights
        self.importances_ = self._importances(features.take(fitted.order[:200]))
        return blend.combine(fitted.held_out)

    def _predict(self, features: Features) -> Effects:
        return self.blend_.predict(features, self.n_jobs)

    def _importances(self, sample: Features) -> np.ndarray:
        """`sample` is in random order, so a column moved by one row is a shuffled one."""
        n, p = sample.values.shape
        sample = sample.take(np.arange(min(n, max(20, 100_000 // p**2))))
        values = np.tile(sample.values, (p + 1, 1, 1))
        for j in range(p):
            values[j + 1, :, j] = np.roll(sample.values[:, j], 1)
        effects = self._predict(replace(sample, values=values.reshape(-1, p)))[0].reshape(p + 1, -1)
        change = np.mean((effects[1:] - effects[0]) ** 2, axis=1)
        return change / (change.sum() or 1.0)
