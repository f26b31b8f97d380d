"""Several arms: the outcome under each, and every pair's difference, corrected for their number."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import ArmScores
from forwhom.core.estimate import ALPHA, Estimate, estimates_frame
from forwhom.core.multiplicity import Correction, correct, joint_test
from forwhom.core.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class ArmComparison(Result):
    """`pairs` maps (arm, other arm) to the first's mean less the second's.

    `corrected` are their p-values, in the same order. `p_value` tests that all arms are alike.
    """

    arms: tuple[str, ...]
    means: tuple[Estimate, ...]
    pairs: dict[tuple[int, int], Estimate]
    corrected: np.ndarray
    correction: Correction
    p_value: float

    def clear_pairs(self, benefit_sign: int) -> list[tuple[int, int]]:
        """The pairs that differ, allowing for their number, each with the better arm first."""
        return [
            (arm, other) if gap.estimate * benefit_sign > 0 else (other, arm)
            for ((arm, other), gap), p in zip(self.pairs.items(), self.corrected, strict=True)
            if p < ALPHA
        ]

    def to_frame(self) -> pd.DataFrame:
        named = {(self.arms[a], self.arms[b]): each for (a, b), each in self.pairs.items()}
        return estimates_frame(named).assign(corrected_p_value=self.corrected)


def compare_arms(
    scores: ArmScores,
    arms: tuple[str, ...],
    correction: Correction = "romano-wolf",
    seed: int = 0,
) -> ArmComparison:
    design = scores.design
    means = [scores.arm_mean(arm) for arm in range(scores.n_arms)]
    order = [(b, a) for a, b in combinations(range(scores.n_arms), 2)]
    gaps = np.array([means[a][0] - means[b][0] for a, b in order])
    errors = np.column_stack([means[a][1] - means[b][1] for a, b in order])
    pairs = [scores.contrast(arm, other).average() for arm, other in order]
    signs = np.array([np.eye(scores.n_arms)[a] - np.eye(scores.n_arms)[b] for a, b in order])
    unseen = [scores.unseen_in_arm(arm) for arm in range(scores.n_arms)]
    covariance = design.covariance(errors) + (signs * unseen) @ signs.T
    return ArmComparison(
        arms,
        tuple(scores.level(arm) for arm in range(scores.n_arms)),
        dict(zip(order, pairs, strict=True)),
        correct([pair.p_value for pair in pairs], covariance, correction, seed),
        correction,
        joint_test(gaps, covariance, scores.degrees_of_freedom()),
    )
