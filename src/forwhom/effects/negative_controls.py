"""Outcomes that the treatment cannot affect. An effect on one is bias, and may be in any other."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from forwhom.adjust.scores import Contrast, Target
from forwhom.core.estimate import Estimate
from forwhom.effects.several_outcomes import CorrectedEffects

LEAST_TO_CALIBRATE = 20  # with fewer controls, the spread of their bias is hardly known


@dataclass(frozen=True)
class EmpiricalNull:
    """The mean and standard deviation of the bias in a log risk ratio."""

    mean: float
    spread: float

    @classmethod
    def fit(cls, log_ratios: np.ndarray, errors: np.ndarray) -> EmpiricalNull:
        """Maximum likelihood, with each control's own error beside the bias."""

        def mean_at(spread: float) -> float:
            return float(np.average(log_ratios, weights=1 / (spread**2 + errors**2)))

        def deviance(spread: float) -> float:
            variances = spread**2 + errors**2
            return np.sum(np.log(variances) + (log_ratios - mean_at(spread)) ** 2 / variances)

        spread = minimize_scalar(deviance, bounds=(0, np.ptp(log_ratios) + 1e-9)).x
        return cls(mean_at(spread), float(spread))

    def calibrate(self, ratio: Estimate) -> Estimate:
        """A risk ratio, with the controls' bias taken out and its spread allowed for."""
        se = np.hypot(ratio.se / ratio.estimate, self.spread)
        return Estimate.from_se(np.log(ratio.estimate) - self.mean, se).exp()


@dataclass(frozen=True, eq=False, repr=False)
class NegativeControls(CorrectedEffects):
    null: EmpiricalNull | None = None

    @property
    def p_value(self) -> float:
        """Of no effect on any control."""
        return min(self.corrected.values())

    @property
    def alarms(self) -> list[str]:
        """The controls that show an effect, allowing for their number."""
        return list(dict.fromkeys(name for name, _ in self.clear))


def judge_controls(scores: Mapping[tuple[str, int], Contrast], target: Target) -> NegativeControls:
    found = CorrectedEffects.of({key: each.average(target) for key, each in scores.items()})
    ratios = [r for (_, arm), each in scores.items() if arm == 1 and (r := each.ratio(target))]
    null = None
    if len(ratios) >= LEAST_TO_CALIBRATE:
        values, errors = np.array([(each.estimate, each.se) for each in ratios]).T
        null = EmpiricalNull.fit(np.log(values), errors / values)
    return NegativeControls(found.effects, found.corrected, null)
