"""From cause-specific hazards to risks: over a horizon, or along a stated covariate path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.result import Result
from forwhom.data.features import Features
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


def risks(models: Sequence[Any], features: Features, start: Any, horizon: Any) -> np.ndarray:
    """Causes by rows: the chance of a first event within the horizon, with covariates held.

    The models, one for each cause, share a time grid.
    """
    start, stop = (np.broadcast_to(each, len(features)) for each in (start, start + horizon))
    chances = np.empty((len(models), len(features)))
    for begin in range(0, len(features), _BLOCK):
        rows = np.arange(begin, min(begin + _BLOCK, len(features)))
        lengths, part = models[0].time.overlap(start[rows], stop[rows]), features.take(rows)
        increments = np.array([model.matrix(part) * lengths for model in models])
        chances[:, rows] = first_events(increments).sum(axis=-1)
    return chances.clip(max=1.0)


def along_path(
    models: Sequence[LogHazard],
    causes: tuple[str, ...],
    path: Features,
    changes: np.ndarray,
    times: np.ndarray,
) -> PathCurves:
    """Row k of the path holds from `changes[k]`, which rise, until the next."""
    grid = models[0].grid
    knots = np.unique(np.r_[changes, times, grid.time.edges.clip(min=changes[0])])
    cells = grid.cells(path)[np.searchsorted(changes, knots[1:]) - 1]
    increments = np.array([model.at(knots[1:], cells) * np.diff(knots) for model in models])

    def accumulated(steps: np.ndarray) -> np.ndarray:
        return np.pad(steps, ((0, 0), (1, 0))).cumsum(axis=1)[:, np.searchsorted(knots, times)]

    incidence = accumulated(first_events(increments)).clip(max=1.0)
    return PathCurves(times, causes, accumulated(increments), incidence)
