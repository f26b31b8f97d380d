"""From cause-specific hazards to risks: over a horizon, or along a stated covariate path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.result import Result
from forwhom.data.features import Features
from forwhom.hazard.grid import TimeGrid
from forwhom.hazard.model import LogHazard

_BLOCK = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class PathCurves(Result):
    """What one covariate path implies. `cumulative_hazard` and `incidence` are causes by times."""

    times: np.ndarray
    causes: tuple[str, ...]
    cumulative_hazard: np.ndarray
    incidence: np.ndarray

    @property
    def survival(self) -> np.ndarray:
        """The chance of no event of any cause."""
        return np.exp(-self.cumulative_hazard.sum(axis=0))

    def to_frame(self) -> pd.DataFrame:
        frame = {"time": self.times, "survival": self.survival}
        for k, cause in enumerate(self.causes):
            suffix = f": {cause}" if len(self.causes) > 1 else ""
            frame[f"cumulative_hazard{suffix}"] = self.cumulative_hazard[k]
            frame[f"incidence{suffix}"] = self.incidence[k]
        return pd.DataFrame(frame)


def first_events(increments: np.ndarray) -> np.ndarray:
    """The chance that the first event comes in each step, from each cause.

    `increments` are the hazards integrated over steps in which they are constant, with causes on
    the first axis and steps on the last.
    """
    total = increments.sum(axis=0)
    reached = np.exp(total - np.cumsum(total, axis=-1))
    return increments * (reached * -np.expm1(-total) / np.maximum(total, 1e-300))


def risks(models: Sequence[LogHazard], features: Features, start: Any, horizon: Any) -> np.ndarray:
    """Causes by rows: the chance of a first event within the horizon, with covariates held.

    The models, one for each cause, share a time grid.
    """
    start, stop = (np.broadcast_to(each, len(features)) for each in (start, start + horizon))
    chances, time = np.empty((len(models), len(features))), models[0].time
    for rows in _blocks(len(features)):
        knots = _knots(time, start[rows].min(), stop[rows].max())
        lengths = np.diff(knots.clip(start[rows, None], stop[rows, None]))
        increments = _hazards(models, features.take(rows), knots) * lengths
        chances[:, rows] = first_events(increments).sum(axis=-1)
    return chances.clip(max=1.0)


def incidence(
    models: Sequence[LogHazard], features: Features, start: float, times: np.ndarray
) -> np.ndarray:
    """Causes by rows by `times`: the chance of a first event since `start`, covariates held."""
    knots = np.union1d(_knots(models[0].time, start, times.max(initial=start)), times)
    chances = np.empty((len(models), len(features), len(times)))
    for rows in _blocks(len(features)):
        increments = _hazards(models, features.take(rows), knots) * np.diff(knots)
        chances[:, rows] = _accumulated(first_events(increments), knots, times)
    return chances.clip(max=1.0)


def hazards_at(models: Sequence[LogHazard], times: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Causes by rows: the hazard of each row of `binning.cells` at its own time."""
    time = models[0].time
    rates = np.array([model.at(times, cells) for model in models])
    return time.continuous(rates, time.bin_of(times))


def along_path(
    models: Sequence[LogHazard], path: Features, changes: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cumulative hazard and incidence, if row k holds from `changes[k]` until the next."""
    binning = models[0].binning
    knots = np.unique(np.r_[changes, times, binning.time.edges.clip(min=changes[0])])
    cells = binning.cells(path)[np.searchsorted(changes, knots[1:]) - 1]
    increments = hazards_at(models, knots[1:], cells) * np.diff(knots)
    chances = _accumulated(first_events(increments), knots, times).clip(max=1.0)
    return _accumulated(increments, knots, times), chances


def _blocks(n: int) -> Iterator[np.ndarray]:
    return (np.arange(begin, min(begin + _BLOCK, n)) for begin in range(0, n, _BLOCK))


def _knots(time: TimeGrid, start: float, stop: float) -> np.ndarray:
    """From `start` to `stop`, by every cut between them."""
    return np.r_[start, time.edges[(start < time.edges) & (time.edges < stop)], stop]


def _hazards(models: Sequence[LogHazard], features: Features, knots: np.ndarray) -> np.ndarray:
    """Causes by rows by the steps between the knots."""
    time = models[0].time
    bins = time.bin_of(knots[1:])
    first, last = int(bins[0]), int(bins[-1])
    rates = np.array([model.in_bins(features, first, last) for model in models])
    return time.continuous(rates[..., bins - first], bins)


def _accumulated(steps: np.ndarray, knots: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(steps, axis=-1, include_initial=True)[..., knots.searchsorted(times)]
