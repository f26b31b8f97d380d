"""Several tests at once, with one chance in twenty of any false alarm among them."""

from typing import Any, Literal

import numpy as np
from scipy import special

from forwhom.core.errors import InputError
from forwhom.core.estimate import LEVEL, Estimate
from forwhom.core.parallel import serial_blas
from forwhom.core.seeds import generator

Correction = Literal["romano-wolf", "holm", "bonferroni"]

DRAWS = 10_000


def bonferroni(p_values: Any) -> np.ndarray:
    return np.minimum(np.asarray(p_values, float) * len(p_values), 1.0)


def holm(p_values: Any) -> np.ndarray:
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values, kind="stable")
    return _step_down(p_values[order] * np.arange(len(order), 0, -1), order)


def romano_wolf(
    p_values: Any, covariance: np.ndarray, seed: int = 0, one_sided: bool = False
) -> np.ndarray:
    """Step down through the tests, using the correlation of the estimates behind them.

    Each test enters by its own p-value, so each keeps its degrees of freedom. The answer is held
    between the raw p-value and Holm's, which the exact one is, however the draws fall.
    """
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values, kind="stable")
    draws = _null_draws(covariance, seed)[:, order]
    observed = -special.ndtri(p_values[order] / (1 if one_sided else 2))
    largest = np.maximum.accumulate((draws if one_sided else abs(draws))[:, ::-1], axis=1)[:, ::-1]
    tail = ((largest >= observed).sum(axis=0) + 1) / (DRAWS + 1)
    return np.minimum(_step_down(np.maximum(tail, p_values[order]), order), holm(p_values))


def correct(
    p_values: Any, covariance: np.ndarray, method: Correction = "romano-wolf", seed: int = 0
) -> np.ndarray:
    """Two-sided p-values, corrected by the named method."""
    if method == "romano-wolf":
        return romano_wolf(p_values, covariance, seed)
    if method not in ("holm", "bonferroni"):
        raise InputError(
            f"There is no correction {method!r}. Use 'romano-wolf', 'holm' or 'bonferroni'."
        )
    return holm(p_values) if method == "holm" else bonferroni(p_values)


def joint_test(estimates: np.ndarray, covariance: np.ndarray, df: float) -> float:
    """The p-value of "all of these are zero", by the Wald F test adjusted for the design's `df`.

    With too few clusters to estimate the covariance, it is the smallest Bonferroni p-value.
    """
    se, roots, axes = _correlation_axes(covariance)
    rank = len(roots)
    if rank == 0 or rank >= df:
        each = [Estimate.from_se(*pair, df).p_value for pair in zip(estimates, se, strict=True)]
        return float(bonferroni(each).min(initial=1.0))
    wald = np.sum((np.divide(estimates, np.where(se > 0, se, np.inf)) @ axes / roots) ** 2)
    return float(special.fdtrc(rank, df - rank + 1, wald * (df - rank + 1) / (df * rank)))


def band_multiplier(covariance: np.ndarray, df: float, seed: int = 0) -> float:
    """Standard errors on either side of a band that holds all the estimates 95% of the time."""
    largest = abs(_null_draws(covariance, seed)).max(axis=1, initial=0.0)
    level = max(float(special.ndtr(np.quantile(largest, LEVEL))), (1 + LEVEL) / 2)
    return float(special.stdtrit(df, level))


def less_bias(estimate: float, se: float, bias: float, df: float) -> Estimate:
    """An estimate that was picked for standing out, less what that is expected to have added.

    The correction is about as uncertain as it is large, so its square joins the variance.
    """
    return Estimate.from_se(estimate - bias, np.hypot(se, bias), df)


def _correlation_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standard errors, and the spread and direction of each axis of the correlation matrix."""
    se = np.sqrt(np.diag(covariance).clip(min=0))
    scale = np.where(se > 0, se, np.inf)
    with serial_blas():
        variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    real = variances > 1e-9
    return se, np.sqrt(variances[real]), axes[:, real]


def _null_draws(covariance: np.ndarray, seed: int) -> np.ndarray:
    _, roots, axes = _correlation_axes(covariance)
    normal = generator(seed, "null draws").standard_normal((DRAWS, len(roots)))
    with serial_blas():
        return normal @ (axes * roots).T


def _step_down(sorted_p: np.ndarray, order: np.ndarray) -> np.ndarray:
    corrected = np.empty(len(order))
    corrected[order] = np.minimum(np.maximum.accumulate(sorted_p), 1.0)
    return corrected
