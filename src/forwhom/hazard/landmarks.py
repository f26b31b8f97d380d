"""Forecasts judged as they would be made: at a landmark time, from what was known by then."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from forwhom.cohort.bins import round_between
from forwhom.cohort.spells import Spells
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result

MAX_LANDMARKS = 4


def busy_period(spells: Spells) -> tuple[float, float]:
    """From when half of the subjects have entered until nine in ten of the events are over."""
    entries, end = spells.start[spells.first_rows], np.quantile(spells.stop[spells.event == 1], 0.9)
    begin = np.median(entries) if np.median(entries) < end else entries.min()
    if np.mean(entries == begin) < 0.25:  # not a common time of entry, but somebody's own
        begin = round_between(begin, begin + (end - begin) / 10)
    return float(begin), float(end)


def usual_horizon(spells: Spells) -> float:
    begin, end = busy_period(spells)
    return round_between(0.2 * (end - begin), (end - begin) / MAX_LANDMARKS)


def checked_horizon(spells: Spells, horizon: float | None) -> float:
    longest = spells.stop.max() - spells.start.min()
    if horizon is not None and not 0 < horizon <= longest:
        raise InputError(
            f"Follow-up does not support a horizon of {horizon:g}: it spans about {longest:.3g} "
            f"in all. Use --horizon {usual_horizon(spells):g}, or another within that."
        )
    return horizon or usual_horizon(spells)


def usual_landmarks(spells: Spells, horizon: float) -> np.ndarray:
    """A whole number of horizons apart, so that no event is counted twice."""
    begin, end = busy_period(spells)
    windows = max(int((end - begin) / horizon), 1)
    steps = np.arange(min(windows, MAX_LANDMARKS)) * max(windows // MAX_LANDMARKS, 1)
    return np.array([float(f"{time:.12g}") for time in begin + horizon * steps]).clip(min=begin)


@dataclass(frozen=True, eq=False)
class Window:
    """The spells in force at a landmark, and what became of their subjects within the horizon.

    `weights` is 0 for those lost before then, and makes up for them among the others.
    """

    rows: np.ndarray
    is_case: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, spells: Spells, landmark: float, horizon: float) -> Self:
        rows = spells.in_force(landmark)
        # Observation ends at the first event of any cause, or at a gap in follow-up.
        gap = spells.start[1:] - spells.stop[:-1] > 1e-9 * horizon
        ends = np.flatnonzero(
            (spells.event > 0) | np.r_[gap | (np.diff(spells.subject) != 0), True]
        )
        last = ends[np.searchsorted(ends, rows)]
        time, end = spells.stop[last], landmark + horizon
        event = spells.event[last] * (time <= end)
        lost = (event == 0) & (time < end)
        _, position = np.unique(np.minimum(time, end), return_inverse=True)
        weights = spells.design.weights[rows]
        leaving, lost_then = np.bincount(position, weights), np.bincount(position, weights * lost)
        staying = np.cumsum(leaving[::-1])[::-1] - leaving
        followed = np.r_[1, np.cumprod(1 - lost_then / np.maximum(staying + lost_then, 1e-300))]
        return cls(rows, event == 1, ~lost / followed[position])

    def has_enough(self, least: int, among: np.ndarray | bool = True) -> bool:
        """Whether this many are known to be cases, and this many known not to be."""
        known = (self.weights > 0) & among
        return min(np.sum(known & self.is_case), np.sum(known & ~self.is_case)) >= max(least, 1)

    def auc(self, risk: np.ndarray, folds: np.ndarray, design: Design) -> Estimate:
        """The chance that a case was given more risk than a non-case by the same fold's model."""
        weights, ahead = self.weights * design.weights, np.full(len(risk), 0.5)
        for fold in np.unique(folds):
            for side, sign in ((self.is_case, 1), (~self.is_case, -1)):
                these, others = side & (folds == fold), ~side & (folds == fold)
                if weights[others].any():
                    ahead[these] = _share_below(sign * risk, weights, these, others)
        value, of_cases = design.linearize(ahead, self.weights * self.is_case)
        _, of_others = design.linearize(ahead, self.weights * ~self.is_case)
        return design.estimate(value, of_cases + of_others).within(0, 1)


def _share_below(
    values: np.ndarray, weights: np.ndarray, these: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """For each of these, the weighted share of the others that is lower. Ties count half."""
    order = np.argsort(values[others])
    ranked, mass = values[others][order], np.r_[0, np.cumsum(weights[others][order])]
    low, high = (mass[np.searchsorted(ranked, values[these], side)] for side in ("left", "right"))
    return (low + high) / (2 * mass[-1])


@dataclass(frozen=True, eq=False, repr=False)
class Discrimination(Result):
    """The AUC at each landmark, for the booster and for proportional hazards."""

    horizon: float
    boosted: dict[float, Estimate]
    proportional: dict[float, Estimate]

    def to_frame(self) -> pd.DataFrame:
        frame = estimates_frame(self.boosted).drop(columns="p_value", errors="ignore")
        others = [each.estimate for each in self.proportional.values()]
        return frame.assign(proportional=others).rename_axis("landmark")


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """Predicted and observed risk over the horizon, in groups of rising predicted risk."""

    horizon: float
    predicted: tuple[float, ...]
    observed: tuple[Estimate, ...]

    @classmethod
    def of(
        cls, window: Window, risk: np.ndarray, design: Design, horizon: float, least: int
    ) -> Self:
        """Up to five groups with like numbers of cases, so that each is as well known."""
        among_cases = np.sort(risk[window.is_case])
        n_groups = int(np.clip(len(among_cases) // max(least, 20), 1, 5))
        cuts = among_cases[np.arange(1, n_groups) * len(among_cases) // n_groups]
        group = np.searchsorted(cuts, risk, "right")
        predicted, observed = [], []
        for inside in (group == k for k in range(n_groups)):
            known = window.weights * inside
            if window.has_enough(least, inside):
                predicted.append(design.linearize(risk, inside)[0])
                observed.append(design.mean(1.0 * window.is_case, known).within(0, 1))
        return cls(horizon, tuple(predicted), tuple(observed))

    def to_frame(self) -> pd.DataFrame:
        frame = estimates_frame(dict(zip(self.predicted, self.observed, strict=True)))
        frame = frame.drop(columns="p_value", errors="ignore").rename_axis("predicted")
        return frame.rename(columns={"estimate": "observed"}).reset_index()
