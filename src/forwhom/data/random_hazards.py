"""Random follow-up whose true hazard is known, and in which covariates and time interact.

Methods are developed on seeds below `FIRST_SEALED_SEED`. Published figures come from the others.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.core.seeds import generator
from forwhom.data.random_parts import (
    random_covariates,
    random_function,
    random_subgroup,
    random_terms,
    standardised,
)

END, _STEPS, _POINTS = 5.0, 400, 4000
_TIMES = (np.arange(_STEPS) + 0.5) * END / _STEPS  # the true hazard is constant around each

type Term = tuple[np.ndarray, np.ndarray | float]  # a factor for each row, and one for each time


@dataclass(frozen=True, eq=False)
class RandomHazard:
    """Start-stop `rows`, and `points`: new people at random times `t`, with their true `hazard`."""

    interactions: tuple[str, ...]
    rows: pd.DataFrame
    points: pd.DataFrame


def _switch(rng: np.random.Generator, x: np.ndarray) -> Term:
    """A slope that switches on past a threshold of another covariate."""
    gate, slope = rng.permutation(x.T)[:2]
    gate = gate * rng.choice([-1, 1])
    is_on = gate >= np.quantile(gate, rng.uniform(0.3, 0.75))
    return is_on * (slope - rng.uniform(-1.5, 1.5)), 1.0


def _stop(rng: np.random.Generator, x: np.ndarray) -> Term:
    """An effect that stops, or starts, at a time."""
    is_on = (rng.uniform(0.2, 0.65) * END > _TIMES) == (rng.random() < 0.7)
    return random_terms(rng, x, 1, bent=0.5, paired=0)[:, 0], is_on * 1.0


def _fade(rng: np.random.Generator, x: np.ndarray) -> Term:
    return random_terms(rng, x, 1, bent=0.5, paired=0)[:, 0], np.exp(-_TIMES * rng.uniform(0.4, 1))


def _corner(rng: np.random.Generator, x: np.ndarray) -> Term:
    return random_subgroup(rng, x) * 1.0, 1.0


def _product(rng: np.random.Generator, x: np.ndarray) -> Term:
    return random_terms(rng, x, 1, paired=1)[:, 0].clip(-3, 3), 1.0


def _threefold(rng: np.random.Generator, x: np.ndarray) -> Term:
    """A slope that switches on past a threshold, and stops at a time."""
    return _switch(rng, x)[0], _stop(rng, x)[1]


INTERACTIONS: dict[str, Callable[[np.random.Generator, np.ndarray], Term]] = {
    "switch": _switch,
    "stop": _stop,
    "fade": _fade,
    "corner": _corner,
    "product": _product,
    "threefold": _threefold,
}


def random_hazard(seed: int, n: int | None = None) -> RandomHazard:
    """One to three interactions beside curved main effects, among 6 to 20 mixed covariates.

    People have one to six visits, at which some covariates change, and drop out at random.
    """
    rng = generator(seed, "hazard")
    size, p = int(rng.choice([2000, 5000])), int(rng.integers(6, 21))
    n, n_visits = n or size, int(rng.choice([1, 3, 6]))
    table, x = random_covariates(rng, n * n_visits + _POINTS, p)
    person = np.r_[np.tile(np.arange(n), n_visits), n * n_visits + np.arange(_POINTS)]
    for j in np.flatnonzero(rng.random(p) < 0.4):  # these stay as they were at the first visit
        table[f"x{j}"], x[:, j] = table[f"x{j}"].to_numpy()[person], x[person, j]
    kinds = list(INTERACTIONS)
    chosen = (kinds[seed % len(kinds)], *rng.choice(kinds, rng.integers(3)).tolist())
    by_row, by_time = _log_hazard(rng, x[:, : rng.integers(4, 7)].clip(-2.5, 2.5), chosen)
    t = rng.uniform(0, END, _POINTS)
    at = np.sum(by_row[-_POINTS:] * by_time.T[(t / END * _STEPS).astype(int)], axis=1)
    points = table[-_POINTS:].assign(t=t, hazard=np.exp(at)).reset_index(drop=True)
    return RandomHazard(chosen, _follow(rng, table, by_row, by_time, n, n_visits), points)


def _log_hazard(
    rng: np.random.Generator, x: np.ndarray, interactions: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices whose product is the log hazard, rows by times."""
    wave = rng.uniform(0, 0.4) * np.sin(rng.uniform(0.5, 2) * _TIMES + rng.uniform(0, 7))
    baseline = rng.uniform(-0.3, 0.5) * standardised(np.log(_TIMES + 0.3)) + wave
    terms: list[Term] = [
        (np.ones(len(x)), np.log(rng.uniform(0.08, 0.3)) + baseline),
        (rng.uniform(0.2, 0.5) * random_function(rng, x, int(rng.integers(1, 4)), paired=0), 1.0),
    ]
    for kind in interactions:
        by_row, by_time = INTERACTIONS[kind](rng, x)
        size = rng.choice([-1, 1]) * rng.uniform(0.35, 0.7) / np.sqrt(len(interactions))
        terms.append((size * by_row / (by_row.std() or 1.0), by_time))
    in_time = [np.broadcast_to(by_time, _STEPS) for _, by_time in terms]
    return np.column_stack([by_row for by_row, _ in terms]), np.array(in_time)


def _follow(
    rng: np.random.Generator,
    table: pd.DataFrame,
    by_row: np.ndarray,
    by_time: np.ndarray,
    n: int,
    n_visits: int,
) -> pd.DataFrame:
    leaves = rng.exponential(rng.uniform(1.5, 5) * END, n).clip(max=END)
    visits = np.c_[np.zeros(n), np.sort(rng.uniform(0, END, (n, n_visits - 1))), np.full(n, END)]
    edges, who, parts = np.linspace(0, END, _STEPS + 1), np.arange(n), []
    for k in range(n_visits):
        start, stop = visits[who, k], np.minimum(visits[who, k + 1], leaves[who])
        hazard, knots = np.exp(by_row[k * n + who] @ by_time), edges.clip(min=start[:, None])
        left = rng.exponential(size=(len(who), 1)) - np.cumsum(hazard * np.diff(knots), axis=1)
        at = np.arange(len(who)), (left < 0).argmax(axis=1)
        time = np.where(left[at] < 0, edges[at[1] + 1] + left[at] / hazard[at], np.inf)
        spell = {"start": start, "stop": np.minimum(stop, time), "event": (time <= stop) * 1}
        parts.append(table.iloc[k * n + who].assign(id=who, **spell))
        who = who[(time > stop) & (stop < leaves[who])]
    return pd.concat(parts).sort_values(["id", "start"], ignore_index=True)
