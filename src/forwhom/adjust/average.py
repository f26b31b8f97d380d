"""The average effect: crude, adjusted, in each target population and on each scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.scores import Scores, Target
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result

TARGETS: tuple[Target, ...] = ("all", "treated", "untreated", "overlap")
LEAST_EVENTS = 1e-3  # a risk of fewer events than this is no basis for a ratio


@dataclass(frozen=True)
class NumberNeeded:
    """How many people must be treated for one outcome to change: 1 over the risk difference.

    The limits are 1 over the interval's. If that spans zero, `lower` belongs to the estimate's
    direction, `upper` is None (no limit), and `opposite` is the number in the other direction.
    """

    estimate: float
    lower: float
    upper: float | None
    opposite: float | None

    @classmethod
    def of(cls, difference: Estimate) -> NumberNeeded | None:
        size = difference.scaled(1 if difference.estimate > 0 else -1)
        if size.estimate < 1e-9:
            return None
        upper = 1 / size.lower if size.lower > 0 else None
        opposite = -1 / size.lower if size.lower < 0 else None
        return cls(1 / size.estimate, 1 / size.upper, upper, opposite)


@dataclass(frozen=True, repr=False, eq=False)
class AverageEffect(Result):
    """`adjusted` is the effect in the `target` population, and `means` the outcome under each arm.

    `ratio` and `number_needed` are for a risk; each is None where it is not defined.
    """

    target: Target
    adjusted: Estimate
    targets: dict[Target, Estimate]
    means: tuple[Estimate, ...] = ()
    ratio: Estimate | None = None
    number_needed: NumberNeeded | None = None

    def to_frame(self) -> pd.DataFrame:
        rows = {f"effect in {name}": each for name, each in self.targets.items()}
        rows |= dict(zip(("mean if untreated", "mean if treated"), self.means, strict=False))
        return estimates_frame(rows | ({"ratio": self.ratio} if self.ratio else {}))

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "average": self.adjusted.to_dict(),
            "targets": {name: each.to_dict() for name, each in self.targets.items()},
            "arm_means": [each.to_dict() for each in self.means],
            "ratio": self.ratio and self.ratio.to_dict(),
            "number_needed": self.number_needed and vars(self.number_needed),
        }


def average_effect(scores: Scores, target: Target = "all", risk: bool = False) -> AverageEffect:
    """Everything about the average of two arms. With `risk`, the outcome is a probability."""
    adjusted = scores.average(target)
    if scores.is_dose:
        return AverageEffect(target, adjusted, {target: adjusted})
    targets = {name: scores.average(name) for name in TARGETS}
    means = (scores.level(0, target), scores.level(1, target))
    if not risk:
        return AverageEffect(target, adjusted, targets, means)
    ratio = risk_ratio(scores, target)
    return AverageEffect(target, adjusted, targets, means, ratio, NumberNeeded.of(adjusted))


def risk_ratio(
    scores: Scores, target: Target = "all", where: np.ndarray | None = None
) -> Estimate | None:
    """Risk if treated over risk if not, with its interval on the log scale.

    None where an arm had no event, for then the data put no limit on the ratio.
    """
    rows = np.ones(len(scores), bool) if where is None else where
    (base, base_error), (risk, error) = (scores.arm_mean(arm, target, where) for arm in (0, 1))
    seen = (scores.outcome[rows & (scores.received == arm)].max(initial=0) for arm in (0, 1))
    if min(base, risk) * rows.sum() < LEAST_EVENTS or min(seen) < 0.5:
        return None
    log_ratio = np.log(min(risk, 1) / min(base, 1))
    se = np.sqrt(scores.design.covariance(error / risk - base_error / base)[0, 0])
    return Estimate.from_se(log_ratio, se, scores.degrees_of_freedom((0, 1), where)).exp()


def crude_slope(outcome: np.ndarray, dose: np.ndarray, design: Design) -> Estimate:
    """The least-squares slope of the outcome on the dose, among people who have an outcome."""
    seen = ~np.isnan(outcome)
    y, w = (design.linearize(values, seen)[1] for values in (outcome, dose))
    spread = np.mean(design.weights * w * w)
    slope = np.mean(design.weights * w * y) / spread
    return design.estimate(slope, w * (y - slope * w) / spread, seen)
