"""The nuisance models of one sample: held-out expectations, all on the same folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from forwhom.adjust.crossfit import blend, cross_fit, held_out
from forwhom.adjust.linear import LinearLearner
from forwhom.adjust.models import BoostedLearner, as_learner
from forwhom.cohort.cohort import Treatment
from forwhom.core.design import Design
from forwhom.core.seeds import derive
from forwhom.data.features import Column, Features

BLEND = ("constant", "linear", "curved", "boosted", "forest")
QUICK_BLEND = ("constant", "linear", "forest")


@dataclass(frozen=True, eq=False)
class Learners:
    """The user's models of `treatment` and `outcome`, and the `default` for either left as None.

    The first may be known chances. With `pooled`, one mean outcome serves both of two arms, which
    is all that centring needs: `Contrast.with_effects` then makes the scores fit for averages.
    """

    treatment: Any = None
    outcome: Any = None
    default: Sequence[Any] = BLEND
    pooled: bool = False


@dataclass(frozen=True, eq=False)
class CrossFitter:
    """The people, their folds and the seed."""

    features: Features
    treatment: Treatment
    design: Design
    folds: np.ndarray
    seed: int = 0
    n_jobs: int | None = -1

    def predict(
        self, models: Any, target: np.ndarray, label: str, where: np.ndarray | None = None
    ) -> np.ndarray:
        """The held-out expectation of `target` given the covariates."""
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
        """Held-out expectations, people by (1 + settings): as treated, then under each setting.

        Our learners pool the arms, with the treatment as one more column.
        """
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
        chance = self.by_treatment(QUICK_BLEND, seen * 1.0, np.empty(0), "Modelling missingness")
        chance = chance[:, 0].clip(least_chance(seen.mean(), len(seen)), 1)
        return expected + (np.nan_to_num(target - expected).T / chance).T


def least_chance(share: Any, n: int) -> Any:
    """The floor under an estimated chance, so that nobody's weight is huge.

    It falls with the sample size as 5 / (sqrt(n) log n), and stays far below a rare arm's share.
    """
    return np.minimum(5 / (np.sqrt(n) * np.log(n)), share / 25)
