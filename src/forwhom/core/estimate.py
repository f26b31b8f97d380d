"""A number with its uncertainty."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

LEVEL, ALPHA = 0.95, 0.05  # of every interval, and of every test


def critical_value(df: float = np.inf) -> float:
    """Standard errors on either side of a 95% interval."""
    return float(special.stdtrit(df, (1 + LEVEL) / 2))


@dataclass(frozen=True, repr=False)
class Estimate:
    """An estimate, its standard error, its 95% interval and the two-sided p-value of no effect.

    Parameters
    ----------
    estimate : float
        The value.
    se : float
        Its standard error.
    lower : float
        The lower 95% limit.
    upper : float
        The upper 95% limit.
    p_value : float
        Two-sided, against no effect.

    Examples
    --------
    >>> fw.Estimate.from_se(2.0, 0.5)
    2 (95% CI 1.02 to 2.98, p = 6.3e-05)
    """

    estimate: float
    se: float
    lower: float
    upper: float
    p_value: float

    @classmethod
    def from_se(cls, estimate: float, se: float, df: float = np.inf) -> Self:
        estimate, se = float(estimate), float(se)
        margin = critical_value(df) * se
        p_value = 2 * special.stdtr(df, -abs(estimate) / se) if se > 0 else estimate == 0
        return cls(estimate, se, estimate - margin, estimate + margin, float(p_value))

    @property
    def detectable(self) -> float:
        """The smallest true effect that a study this precise would find four times in five."""
        margin = max(self.upper - self.estimate, self.estimate - self.lower)
        return margin + float(special.ndtri(0.8)) * self.se

    @property
    def excludes_zero(self) -> bool:
        return not self.lower <= 0 <= self.upper

    def p_above_zero(self) -> float:
        """The one-sided p-value against a true value of zero or less."""
        return self.p_value / 2 if self.estimate > 0 else 1 - self.p_value / 2

    def scaled(self, factor: float) -> Estimate:
        lower, upper = sorted((self.lower * factor, self.upper * factor))
        return Estimate(self.estimate * factor, self.se * abs(factor), lower, upper, self.p_value)

    def exp(self) -> Estimate:
        """A ratio from its logarithm. The p-value then tests a ratio of one."""
        ratio, lower, upper = np.exp(np.clip([self.estimate, self.lower, self.upper], -700, 700))
        se = float(ratio * self.se)
        return Estimate(float(ratio), se, float(lower), float(upper), self.p_value)

    def within(self, low: float, high: float) -> Estimate:
        """The estimate and its interval, held to the values that are possible."""
        estimate, lower, upper = np.clip([self.estimate, self.lower, self.upper], low, high)
        return Estimate(float(estimate), self.se, float(lower), float(upper), self.p_value)

    def to_dict(self) -> dict[str, float]:
        return asdict(self)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([self.to_dict()])

    def __repr__(self) -> str:
        interval = f"95% CI {self.lower:.4g} to {self.upper:.4g}"
        return f"{self.estimate:.4g} ({interval}, p = {self.p_value:.2g})"


def estimates_frame(estimates: Mapping[Any, Estimate]) -> pd.DataFrame:
    """One row for each named estimate."""
    return pd.DataFrame(
        [each.to_dict() for each in estimates.values()], index=pd.Index(list(estimates))
    )


def intervals_frame(
    estimate: np.ndarray,
    se: np.ndarray | None,
    bounds: tuple[float, float] = (-np.inf, np.inf),
    df: float = np.inf,
) -> pd.DataFrame:
    """Many estimates, held to the possible `bounds`, with 95% intervals if they have errors."""
    estimate = estimate.clip(*bounds)
    if se is None:
        return pd.DataFrame({"estimate": estimate})
    margin = critical_value(df) * se
    lower, upper = (estimate - margin).clip(*bounds), (estimate + margin).clip(*bounds)
    return pd.DataFrame({"estimate": estimate, "se": se, "lower": lower, "upper": upper})
