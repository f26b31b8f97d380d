"""Simulated follow-up whose true hazard is known, for examples, tests and benchmarks.

Hazards 1 to 4 are those of Wang, Pakbin, Mortazavi, Zhao and Lee (2020), where only `x0` matters
and every spell redraws all covariates. The named hazards are harder: covariates interact, drift
from visit to visit, and people drop out at random.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from forwhom.core.errors import InputError

ENTRY = 0.01
END = {1: 1.0, 2: 1.0, 3: 5.0, 4: 5.0, "synergy": 5.0, "fading": 5.0, "threshold": 5.0}

# A named hazard is scale(x) * shape(x) * t ** (shape(x) - 1), a Weibull hazard in each spell.
_WEIBULL: dict[str, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | float]]] = {
    "synergy": lambda x: (0.08 * np.exp(3 * x[0] * x[1] + np.sin(2 * np.pi * x[2]) / 2), 1.2),
    "fading": lambda x: (0.1 * np.exp(1.5 * x[0] + 4 * (x[1] - 0.5) ** 2), 1.7 - 0.9 * x[0]),
    "threshold": lambda x: (0.15 * np.exp(1.2 * ((x[0] > 0.6) & (x[1] > 0.4)) + x[2] / 2), 1.0),
}


def true_hazard(design: int | str, t: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The hazard at times `t`, for covariates `x` given as rows by columns."""
    if isinstance(design, str):
        scale, shape = _WEIBULL[design](x.T)
        return scale * shape * t ** (shape - 1)
    if design == 3:
        z = x[:, 0] - np.log(t)
        return np.exp(-(z**2) / 2 - special.log_ndtr(z)) / (t * np.sqrt(2 * np.pi))
    in_time = 1.5 * np.sqrt(t) if design == 4 else _hump(t, 2 * design)
    return in_time * _relative_risk(design, x[:, 0])


def follow_up(design: int | str, n_subjects: int, noise: int = 0, seed: int = 0) -> pd.DataFrame:
    """Start-stop rows: `id`, `start`, `stop`, `event`, and covariates `x0`, `x1`, ...

    The last `noise` covariates have no effect.
    """
    width, drifts = _width(design, noise), isinstance(design, str)
    rng, end = np.random.default_rng(seed), END[design]
    who, now, leaves = np.arange(n_subjects), np.full(n_subjects, ENTRY), np.full(n_subjects, end)
    if drifts:
        leaves = np.minimum(ENTRY + rng.exponential(2 * end, n_subjects), end)
        latent = rng.normal(size=(n_subjects, width))
    rounds = []
    while len(who):
        stop = np.minimum(now + rng.uniform(0, end / 10, len(who)), leaves[who])
        if drifts:
            latent[who] = 0.96 * latent[who] + 0.28 * rng.normal(size=(len(who), width))
        x = special.ndtr(latent[who]) if drifts else rng.random((len(who), width))
        fatal = _integral(design, now, x) + rng.exponential(size=len(who))
        ended = _integral(design, stop, x) >= fatal
        stop[ended] = _time_of(design, fatal[ended], x[ended], now[ended], stop[ended])
        rounds.append((who, now, stop, ended * 1, x))
        stays = ~ended & (stop < leaves[who])
        who, now = who[stays], stop[stays]
    *roles, x = (np.concatenate(part) for part in zip(*rounds, strict=True))
    rounds.clear()
    order = np.argsort(roles[0], kind="stable")
    named = zip(["id", "start", "stop", "event", *_names(width)], [*roles, *x.T], strict=True)
    return pd.DataFrame({name: values[order] for name, values in named}, copy=False)


def truth(design: int | str, noise: int = 0, n: int = 5000, seed: int = 1000) -> pd.DataFrame:
    """Random times `t` and covariates with their true `hazard`, on which to measure error."""
    rng = np.random.default_rng(seed)
    x = rng.random((n, _width(design, noise)))
    t = rng.uniform(ENTRY, END[design], n)
    covariates = dict(zip(_names(x.shape[1]), x.T, strict=True))
    return pd.DataFrame({"t": t, **covariates, "hazard": true_hazard(design, t, x)})


def _width(design: int | str, noise: int) -> int:
    if design not in END:
        raise InputError(f"There is no hazard {design!r}. Choose from: {list(END)}.")
    return noise + (3 if isinstance(design, str) else 1)


def _names(width: int) -> list[str]:
    return [f"x{j}" for j in range(width)]


def _hump(z: np.ndarray, a: int) -> np.ndarray:
    return (z * (1 - z)) ** (a - 1) / special.beta(a, a)


def _relative_risk(design: int, x: np.ndarray) -> np.ndarray:
    return np.exp(-1.5 - np.cos(2 * np.pi * x) / 2) if design == 4 else _hump(x, 2 * design)


def _integral(design: int | str, t: np.ndarray, x: np.ndarray) -> np.ndarray:
    if isinstance(design, str):
        scale, shape = _WEIBULL[design](x.T)
        return scale * t**shape
    if design == 3:
        return -special.log_ndtr(x[:, 0] - np.log(t))
    in_time = t**1.5 if design == 4 else special.betainc(2 * design, 2 * design, t)
    return in_time * _relative_risk(design, x[:, 0])


def _time_of(
    design: int | str, level: np.ndarray, x: np.ndarray, early: np.ndarray, late: np.ndarray
) -> np.ndarray:
    """When the integrated hazard reaches `level`, by bisection."""
    for _ in range(40):
        middle = (early + late) / 2
        short = _integral(design, middle, x) < level
        early[short], late[~short] = middle[short], middle[~short]
    return late
