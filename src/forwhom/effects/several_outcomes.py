"""Further outcomes: corrected for their number, within subgroups, and under a rule."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import ArmScores
from forwhom.adjust.scores import Contrast, Target
from forwhom.core.estimate import ALPHA, Estimate, estimates_frame
from forwhom.core.multiplicity import holm
from forwhom.core.result import Result

LEAST_PER_ARM = 10


@dataclass(frozen=True, eq=False, repr=False)
class CorrectedEffects(Result):
    """`effects` and their `corrected` p-values go by outcome and by contrast, from 1."""

    effects: Mapping[tuple[str, int], Estimate]
    corrected: Mapping[tuple[str, int], float]

    @classmethod
    def of(cls, effects: Mapping[tuple[str, int], Estimate]) -> CorrectedEffects:
        corrected = holm([each.p_value for each in effects.values()]).tolist()
        return cls(effects, dict(zip(effects, corrected, strict=True)))

    @property
    def clear(self) -> list[tuple[str, int]]:
        """Those that stand, allowing for their number."""
        return [key for key, p in self.corrected.items() if p < ALPHA]

    def to_frame(self) -> pd.DataFrame:
        frame = estimates_frame(self.effects).assign(corrected_p_value=[*self.corrected.values()])
        return frame.rename_axis(["outcome", "contrast"])


def effect_within(
    scores: Contrast, where: np.ndarray, target: Target, least: int
) -> Estimate | None:
    """None where too few of these people had each treatment, and this outcome."""
    surprise = scores.residuals()[1][where & scores.observed]
    if min((surprise < 0).sum(), (surprise > 0).sum()) < max(least, LEAST_PER_ARM):
        return None
    return scores.average(target, where)


def change_under(scores: ArmScores, arms: np.ndarray) -> Estimate:
    """The mean outcome if each person had their entry of `arms`, less that in current practice."""
    return scores.design.mean(scores.values[np.arange(len(arms)), arms] - scores.outcome)
