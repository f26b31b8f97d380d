"""The average effect: crude, adjusted, in each target population and on each scale."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from forwhom.adjust.scores import Contrast, Target
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result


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
    is_risk: bool = False

    @property
    def number_needed(self) -> NumberNeeded | None:
        return NumberNeeded.of(self.adjusted) if self.is_risk else None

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


def average_effect(scores: Contrast, target: Target = "all") -> AverageEffect:
    adjusted, means = scores.average(target), scores.levels(target)
    targets = {name: scores.average(name) for name in scores.targets()}
    return AverageEffect(
        target, adjusted, targets, means, scores.ratio(target), bool(means) and scores.is_risk
    )


@dataclass(frozen=True, eq=False, repr=False)
class Averages(Result):
    """`effect.adjusted` is the headline, and `crude` is for the same people.

    `extrapolated` is the estimate in everyone where poor overlap left some out of the headline.
    `complete_case` ignores people whose outcome is missing, and `complete_covariates` those with a
    gap in any covariate, where there are such. Overlap does not bear out the effect in the targets
    `without_overlap`.
    """

    crude: Estimate
    effect: AverageEffect
    extrapolated: Estimate | None = None
    complete_case: Estimate | None = None
    complete_covariates: Estimate | None = None
    without_overlap: tuple[Target, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        others = {name: each for name, each in vars(self).items() if isinstance(each, Estimate)}
        return estimates_frame({"adjusted": self.effect.adjusted, **others})

    def to_dict(self) -> dict[str, Any]:
        return {
            "crude": self.crude,
            **self.effect.to_dict(),
            "extrapolated": self.extrapolated,
            "complete_case": self.complete_case,
            "complete_covariates": self.complete_covariates,
        }
