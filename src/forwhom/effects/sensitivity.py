"""How strong an unmeasured confounder would have to be: E-values and omitted-variable bounds.

The bounds are those of Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis. A confounder's strength
is two shares: of the outcome's unexplained variance, and of the variance of the weights that undo
the choice of treatment.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import optimize, special

from forwhom.adjust.scores import Contrast, Scores, Target, one_contrast
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import LEVEL, Estimate
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result

LOG_RATIO_PER_SD = 0.91  # VanderWeele and Ding's conversion of a standardised difference
STRONGEST = 0.999


@dataclass(frozen=True)
class EValues:
    """The risk ratio that a confounder needs, with both treatment and outcome, to explain away the
    `estimate`, or the `limit` of its interval that is nearer to no effect.

    `approximate` marks a `ratio` that was converted from a difference in means.
    """

    estimate: float
    limit: float
    ratio: Estimate
    approximate: bool

    @classmethod
    def of(cls, ratio: Estimate, approximate: bool = False) -> Self:
        nearest = min(max(1.0, ratio.lower), ratio.upper)
        return cls(e_value(ratio.estimate), e_value(nearest), ratio, approximate)


def e_value(ratio: float) -> float:
    if not ratio > 0:
        raise InputError(f"The risk ratio is {ratio}. Give a positive number.")
    ratio = max(ratio, 1 / ratio)
    return float(ratio + np.sqrt(ratio) * np.sqrt(ratio - 1))


def e_values(scores: Contrast, target: Target = "all") -> EValues | None:
    """For a dose, of a rise of one standard deviation. None where an arm had no event."""
    design, effect = scores.design, scores.average(target)
    if not scores.arms:
        effect = effect.scaled(_spread(scores.received, design))
    if not scores.is_risk:
        spread = _spread(scores.own_outcome, design, scores.in_contrast & scores.observed) or 1.0
        return EValues.of(effect.scaled(LOG_RATIO_PER_SD / spread).exp(), True)
    if scores.levels():
        return EValues.of(ratio) if (ratio := scores.ratio(target)) else None
    # The slope of the log risk, at the mean risk.
    return EValues.of(effect.scaled(1 / design.linearize(scores.outcome)[0]).exp(), True)


def _spread(values: np.ndarray, design: Design, where: np.ndarray | None = None) -> float:
    mean = design.linearize(values, where)[0]
    return float(np.sqrt(design.linearize((values - mean) ** 2, where)[0]))


@dataclass(frozen=True, eq=False)
class BiasBound:
    """What bounds the bias of an `effect`: the variances of outcome errors and of weights.

    `covariance` is that of the effect and of the root of the two variances' product.
    """

    effect: float
    outcome_variance: float
    weight_variance: float
    covariance: np.ndarray
    df: int
    possible: tuple[float, float]

    @classmethod
    def of(cls, scores: Contrast, target: Target = "all") -> Self:
        design, possible = scores.design, scores.effect_bounds
        effect, error = scores.linearized(target)
        sigma2, sigma2_error = design.linearize(scores.outcome_errors() ** 2, scores.in_contrast)
        nu2, nu2_error = scores.weight_variance(target)
        scale_error = (sigma2 * nu2_error + nu2 * sigma2_error) / (2 * np.sqrt(sigma2 * nu2) or 1)
        covariance = design.covariance(np.column_stack([error, scale_error]))
        effect = float(np.clip(effect, *possible))
        return cls(effect, sigma2, nu2, covariance, design.degrees_of_freedom(), possible)

    @property
    def bias_scale(self) -> float:
        return float(np.sqrt(self.outcome_variance * self.weight_variance))

    def worst_cases(
        self, outcome_share: float, treatment_share: float
    ) -> tuple[Estimate, Estimate]:
        """The lowest and the highest effect that a confounder of this strength allows."""
        if not (0 <= outcome_share <= 1 and 0 <= treatment_share < 1):
            raise InputError("A confounder's two shares must be at least 0 and below 1.")
        k = np.sqrt(outcome_share * treatment_share / (1 - treatment_share))
        low, high = (self._shifted(side * k).within(*self.possible) for side in (-1, 1))
        return low, high

    def _shifted(self, k: float) -> Estimate:
        se = np.sqrt(max(np.array([1, k]) @ self.covariance @ np.array([1, k]), 0))
        return Estimate.from_se(self.effect + k * self.bias_scale, se, self.df)

    def robustness(self, level: float = 0.5) -> float:
        """The equal shares at which the one-sided limit at this `level` reaches no effect.

        At 0.5 the limit is the estimate itself, and this is the robustness value.
        """
        side, margin = np.sign(self.effect), special.stdtrit(self.df, level)

        def distance(share: float) -> float:
            bound = self._shifted(-side * share / np.sqrt(1 - share))
            return side * bound.estimate - margin * bound.se

        if distance(0.0) <= 0:
            return 0.0
        return STRONGEST if distance(STRONGEST) > 0 else optimize.brentq(distance, 0, STRONGEST)


@dataclass(frozen=True)
class Benchmark:
    """A measured covariate's two shares, and the worst cases for a hidden one just as strong.

    `shift` is how far leaving it out moves the estimate.
    """

    name: str
    label: str
    outcome_share: float
    treatment_share: float
    shift: float
    lowest: Estimate
    highest: Estimate

    @property
    def explains_effect(self) -> bool:
        return self.lowest.estimate <= 0 <= self.highest.estimate

    @property
    def explains_with_chance(self) -> bool:
        return self.lowest.lower <= 0 <= self.highest.upper


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """`robustness_of_limit` is the strength at which the one-sided 95% limit reaches no effect."""

    effect: Estimate
    e_values: EValues | None
    bound: BiasBound
    robustness: float
    robustness_of_limit: float
    benchmarks: tuple[Benchmark, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        rows = {"robustness value": self.robustness, "of the limit": self.robustness_of_limit}
        if self.e_values:
            rows |= {"E-value": self.e_values.estimate, "E-value of the limit": self.e_values.limit}
        for each in self.benchmarks:
            rows[f"lowest effect, confounded as by {each.label}"] = each.lowest.estimate
            rows[f"highest effect, confounded as by {each.label}"] = each.highest.estimate
        return pd.Series(rows).to_frame("value")


@serial_blas()
def hidden_confounding(scores: Scores, target: Target = "all") -> Sensitivity:
    """E-values and robustness values of the average effect in a fitted model's `scores_`.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    target : {"all", "treated", "untreated", "overlap"}, default "all"
        The population that the effect is for.

    Returns
    -------
    Sensitivity
        How strong an unmeasured confounder would have to be to explain the effect away.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> table = fw.hidden_confounding(scores).to_frame()
    """
    scores = one_contrast(scores)
    effect, bound = scores.average(target), BiasBound.of(scores, target)
    return Sensitivity(
        effect, e_values(scores, target), bound, bound.robustness(), bound.robustness(LEVEL)
    )
