"""Simulated studies whose true effects are known, for examples, tests and benchmarks.

`smooth`, `trial`, `constant` and `unrelated` are set-ups A to D of Nie and Wager (2021). `step`
has the effect of Wager and Athey (2018). `survey` is as coarse as a national health survey.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from forwhom.core.errors import InputError


class _Truth(NamedTuple):
    propensity: np.ndarray
    midpoint: np.ndarray  # halfway between the treated and the untreated mean
    effect: np.ndarray
    noise: float | None = 1.0  # None for a binary outcome


def _smooth(x: np.ndarray) -> _Truth:
    wave = np.sin(np.pi * x[0] * x[1])
    midpoint = wave + 2 * (x[2] - 0.5) ** 2 + x[3] + 0.5 * x[4]
    return _Truth(wave.clip(0.1, 0.9), midpoint, (x[0] + x[1]) / 2)


def _trial(x: np.ndarray) -> _Truth:
    midpoint = np.maximum(x[0] + x[1], x[2]).clip(min=0) + (x[3] + x[4]).clip(min=0)
    return _Truth(np.full_like(x[0], 0.5), midpoint, x[0] + np.logaddexp(0, x[1]))


def _constant(x: np.ndarray) -> _Truth:
    return _Truth(expit(-x[1] - x[2]), 2 * np.logaddexp(0, x[:3].sum(axis=0)), np.ones_like(x[0]))


def _unrelated(x: np.ndarray) -> _Truth:
    gain, loss = x[:3].sum(axis=0).clip(min=0), (x[3] + x[4]).clip(min=0)
    return _Truth(1 / (1 + np.exp(-x[0]) + np.exp(-x[1])), (gain + loss) / 2, gain - loss)


def _step(x: np.ndarray) -> _Truth:
    rise = 1 + expit(20 * (x[:2] - 1 / 3))
    return _Truth(0.25 + 5 * x[2] * (1 - x[2]) ** 3, 2 * x[2] - 1, rise[0] * rise[1])


def _survey(x: np.ndarray) -> _Truth:
    age, sex, income, area = x[0] - 7, x[1], x[2] - 4.5, x[3] - 4.5
    propensity = expit(-0.5 - 0.08 * age + 0.1 * income + 0.3 * (sex - 0.5))
    return _Truth(propensity, 28 + 0.2 * age - 0.2 * income, -0.6 - sex - 0.1 * area, 5.0)


def _binary(x: np.ndarray) -> _Truth:
    log_odds = -1.2 + 0.6 * x[0] + 0.5 * x[2]
    without, with_ = expit(log_odds), expit(log_odds - 1.2 * (x[1] > 0.5))
    propensity = expit(-0.5 + 0.6 * x[0] + 0.4 * (x[2] > 0))
    return _Truth(propensity, (without + with_) / 2, with_ - without, None)


DESIGNS: dict[str, Callable[[np.ndarray], _Truth]] = {
    "smooth": _smooth,
    "trial": _trial,
    "constant": _constant,
    "unrelated": _unrelated,
    "step": _step,
    "survey": _survey,
    "binary": _binary,
}
_SURVEY_ANSWERS = (15, 2, 10, 10, 4, 3, 4, 8, 6, 5, 7, 2)


def study(design: str, n: int, seed: int = 0, p: int = 20) -> pd.DataFrame:
    """Covariates `x0`, `x1`, ... (5 or more), treatment `w`, outcome `y` and true effect `tau`."""
    if design not in DESIGNS:
        raise InputError(f"There is no design {design!r}. Choose from: {', '.join(DESIGNS)}.")
    rng = np.random.default_rng(seed)
    if design == "survey":
        x = np.array([rng.integers(0, answers, n) for answers in _SURVEY_ANSWERS])
    else:
        x = (rng.random((n, p)) if design in ("smooth", "step") else rng.normal(size=(n, p))).T
    truth = DESIGNS[design](x)
    table = pd.DataFrame({f"x{j}": values for j, values in enumerate(x)})
    table["w"] = (rng.random(n) < truth.propensity) * 1
    mean = truth.midpoint + (table["w"].to_numpy() - 0.5) * truth.effect
    table["y"] = (
        (rng.random(n) < mean) * 1 if truth.noise is None else rng.normal(mean, truth.noise)
    )
    return table.assign(tau=truth.effect)
