"""What every part of an analysis starts from: the people, their scores, and the one split."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from forwhom.cohort.cohort import Cohort
from forwhom.core.estimate import ALPHA
from forwhom.core.seeds import derive
from forwhom.data.features import Features
from forwhom.study.options import AnalyzeOptions


@dataclass(frozen=True, eq=False)
class Sample:
    """Some people, their scores, and the covariates along which the effect may vary."""

    cohort: Cohort
    scores: Any  # `Scores` of the study's kind, and a `Contrast` once one is chosen
    modifiers: Features

    def __repr__(self) -> str:
        """In place of the people's own values, which a saved notebook would keep."""
        return f"<Sample of {len(self.cohort):,} people: cohort, scores, modifiers>"

    def take(self, rows: np.ndarray, reason: str | None = None) -> Sample:
        cohort = self.cohort.take(rows, reason)
        everything = self.modifiers is self.cohort.features
        modifiers = cohort.features if everything else self.modifiers.take(rows)
        return Sample(cohort, self.scores.take(rows), modifiers)

    def contrast(self, arm: int) -> Sample:
        return replace(self, scores=self.scores.contrasts()[arm - 1])


@dataclass(frozen=True, eq=False)
class Stage:
    """Search on `discovery`, judge on `confirmation`; `whole` is for what was fixed in advance.

    The discovery scores come from models that saw no confirmation outcome. `effect_models` were
    fitted on the discovery people, one for each arm after the reference. A finding is confirmed
    at the level `alpha`, which allows for the number of arms.
    """

    options: AnalyzeOptions
    whole: Sample
    discovery: Sample
    confirmation: Sample
    effect_models: tuple[Any, ...]
    alpha: float = ALPHA

    @property
    def benefit_sign(self) -> int:
        return self.whole.cohort.outcome.benefit_sign

    def seed(self, *path: str | int) -> int:
        return derive(self.options.seed, *path)

    def contrast(self, arm: int) -> Stage:
        """One arm against the reference. Everything but the choice among arms works on these."""
        return Stage(
            self.options,
            self.whole.contrast(arm),
            self.discovery.contrast(arm),
            self.confirmation.contrast(arm),
            self.effect_models[arm - 1 : arm],
            self.alpha / max(len(self.whole.cohort.treatment.arms) - 1, 1),
        )
