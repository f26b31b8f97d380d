"""The nuisance models of one sample: held-out expectations, all on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from forwhom.adjust.crossfit import blend, cross_fit, held_out
from forwhom.adjust.linear import LinearLearner
from forwhom.adjust.models import BoostedLearner, as_learner
from forwhom.adjust.places import Places
from forwhom.cohort.cohort import Treatment
from forwhom.core.design import Design
from forwhom.core.seeds import derive
from forwhom.data.features import Column, Features

BLEND = ("constant", "linear", "curved", "boosted", "forest")
QUICK_BLEND = ("constant", "linear", "forest")


@dataclass(frozen=True, eq=False)
class Learners:
    """The user's models of `treatment` and `outcome`, and the `default` for either left as None.

    The first may be known chances, which are a trial's if they are the same for all or if it is
    said to be `randomised`. With `pooled`, one mean outcome serves both of two arms, which is all
    that centring needs: `Contrast.with_effects` then makes the scores fit for averages.
    """

    treatment: Any = None
    outcome: Any = None
    default: Sequence[Any] = BLEND
    pooled: bool = False
    randomised: bool = False


@dataclass(frozen=True, eq=False)
class CrossFitter:
    """The people, their folds and the seed. Make one with `of`.

    `features` are the covariates as the learners see them. `places` adds what they cannot learn.
    """

    features: Features
    treatment: Treatment
    design: Design
    folds: np.ndarray
    places: Places
    seed: int = 0
    n_jobs: int | None = -1
    _recorded: dict[bytes, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        features: Features,
        treatment: Treatment,
        design: Design,
        folds: np.ndarray,
        seed: int = 0,
        n_jobs: int | None = -1,
    ) -> Self:
        places = Places.of(features, treatment, design, seed)
        return cls(places.features, treatment, design, folds, places, seed, n_jobs)

    def mean(self, models: Any, target: np.ndarray, label: str) -> np.ndarray:
        """The held-out expectation of `target` given the covariates and the places."""
        predicted = self.predict(models, target, label)
        return predicted + self.places.shift(target - predicted)

    def chance(self, models: Any, happened: np.ndarray, label: str) -> np.ndarray:
        """The same for a flag, whose places act on its log odds."""
        predicted = self.predict(models, happened * 1.0, label)
        return self.places.chance(predicted[:, None], happened * 1.0)[:, 0]

    def predict(
        self, models: Any, target: np.ndarray, label: str, where: np.ndarray | None = None
    ) -> np.ndarray:
        """The learners' held-out expectation of `target`, without the places."""
        return cross_fit(
            models,
            self.features,
            target,
            self.design,
            self.folds,
            where=where,
            seed=derive(self.seed, label),
            n_jobs=self.n_jobs,
            label=label,
        )

    def by_treatment(
        self, models: Any, target: np.ndarray, settings: np.ndarray, label: str
    ) -> np.ndarray:
        """Held-out expectations, people by settings of the treatment, or as treated if none."""
        each = self._pooled(models, target, settings, label)
        if len(settings):
            return self.places.expected(each[:, 1:], target - each[:, 0], settings)
        return each + self.places.shift(target - each[:, 0])[:, None]

    def chance_recorded(self, seen: np.ndarray) -> np.ndarray:
        """The held-out chance of being `seen`, people by (1 + arms): as treated, then in each."""
        if (key := np.packbits(seen).tobytes()) not in self._recorded:
            arms = np.arange(len(self.treatment.arms))
            each = self._pooled(QUICK_BLEND, seen * 1.0, arms, "Modelling missingness")
            self._recorded[key] = self.places.chance(each, seen * 1.0)
        return self._recorded[key]

    def _pooled(
        self, models: Any, target: np.ndarray, settings: np.ndarray, label: str
    ) -> np.ndarray:
        """People by (1 + settings), from learners that have the treatment as one more column."""
        where, seed = ~np.isnan(target), derive(self.seed, label)
        learners = [
            as_learner(m) for m in (models if isinstance(models, list | tuple) else [models])
        ]
        for learner in learners:
            if isinstance(learner, LinearLearner | BoostedLearner):
                learner.set_params(by_last=True)
        features, design = self.with_treatment(), self.design
        each = held_out(
            learners,
            features,
            target,
            design,
            self.folds,
            where,
            [*settings],
            seed,
            self.n_jobs,
            label,
        )
        return blend(each, target, design, where).T

    def with_treatment(self) -> Features:
        column = Column("(treatment)", "treatment", self.treatment.arms or None)
        return self.features.join(Features((column,), self.treatment.values[:, None]))

    def as_treated(self, by_arm: np.ndarray) -> np.ndarray:
        """Each person's own entry of people by arms. A dose has only the one that was taken."""
        arm = self.treatment.values.astype(int) if self.treatment.arms else 0
        return by_arm[np.arange(len(by_arm)), arm]

    def completed(self, target: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Pseudo-outcomes for a `target` with gaps, with the same mean if either model is right."""
        seen = ~np.isnan(target.reshape(len(target), -1)[:, 0])
        if seen.all():
            return target
        chance = self.chance_recorded(seen)[:, 0].clip(least_chance(seen.mean(), len(seen)), 1)
        return expected + (np.nan_to_num(target - expected).T / chance).T


def least_chance(share: Any, n: int) -> Any:
    """The floor under an estimated chance, so that nobody's weight is huge.

    It falls with the sample size as 5 / (sqrt(n) log n), and stays far below a rare arm's share.
    """
    return np.minimum(5 / (np.sqrt(n) * np.log(n)), share / 25)
