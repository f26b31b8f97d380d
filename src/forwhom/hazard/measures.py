"""Measures of forecasts: AUC, Brier score, calibration and concordance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from forwhom.cohort.spells import Spells
from forwhom.core.auc import linearized_auc
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result
from forwhom.core.seeds import derive, sample_rows
from forwhom.hazard.grid import TimeGrid
from forwhom.hazard.window import Window

type By = Literal["landmark", "time"]

_MOST_CASES, _MOST_COMPARED, _BLOCK = 5_000, 10_000, 200


@dataclass(frozen=True, eq=False, repr=False)
class OverTime(Result):
    """A measure of the booster and of proportional hazards, at each of several times.

    By "landmark", each time has a forecast of its own, for one horizon ahead. By "time", the one
    forecast from the first landmark is judged at each.
    """

    measure: Literal["AUC", "Brier score"]
    by: By
    boosted: dict[float, Estimate]
    proportional: dict[float, Estimate]

    def to_frame(self) -> pd.DataFrame:
        frame = estimates_frame(self.boosted).drop(columns="p_value", errors="ignore")
        others = [each.estimate for each in self.proportional.values()]
        return frame.assign(proportional=others).rename_axis(self.by)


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


def brier(window: Window, risk: np.ndarray, design: Design) -> Estimate:
    return design.mean((window.is_case - risk) ** 2, window.weights).within(0, 1)


def auc(window: Window, risk: np.ndarray, folds: np.ndarray, design: Design) -> Estimate:
    """The chance that a case was given more risk than a non-case by the same fold's model."""
    cases, controls = window.weights * window.is_case, window.weights * ~window.is_case
    value, influence = linearized_auc(risk, cases, controls, design, folds)
    return design.estimate(value, influence).within(0, 1)


def concordant_pairs(
    spells: Spells, time: TimeGrid, hazard: Callable[[np.ndarray, float], np.ndarray], seed: int
) -> np.ndarray:
    """For each spell, the weight of its partners in pairs that are in order, and in all pairs.

    A pair is someone who has the event and someone else who is then at risk and does not.
    `hazard(rows, t)` must be constant within a bin of `time`. Large tables give a sample of pairs.
    """
    cases, weights = np.flatnonzero(spells.event == 1), spells.design.weights
    cases = cases[sample_rows(len(cases), _MOST_CASES, derive(seed, "cases"))]
    chosen = spells.first_rows[sample_rows(spells.n_subjects, _MOST_COMPARED, seed)]
    compared = np.flatnonzero(np.isin(spells.subject, spells.subject[chosen]))
    start, stop = spells.start[compared], spells.stop[compared]
    # Having the event at the same time makes no pair, but being lost then does.
    stop = np.where(spells.event[compared] == 1, np.nextafter(stop, -np.inf), stop)
    totals, bins = np.zeros((2, len(spells))), time.bin_of(spells.stop[cases])
    for b in np.unique(bins):
        for these in np.array_split(cases[bins == b], np.sum(bins == b) // _BLOCK + 1):
            t = spells.stop[these, None]
            near = (start < t.max()) & (stop >= t.min())
            others = compared[near]
            own, theirs = np.split(hazard(np.r_[these, others], t.max()), [len(these)])
            paired = (start[near] < t) & (t <= stop[near])
            pairs = np.array([paired * (1 + np.sign(own[:, None] - theirs)) / 2, paired])
            totals[:, these] += pairs @ weights[others]
            totals[:, others] += weights[these] @ pairs
    return totals


def concordance(pairs: np.ndarray, design: Design) -> Estimate:
    """Harrell's C, from `concordant_pairs`. Each pair stands there twice."""
    in_order, paired = pairs
    if not paired.any():
        return Estimate(0.5, 0.5, 0.0, 1.0, 1.0)
    value, influence = design.linearize(in_order / paired.clip(min=1e-300), paired)
    return design.estimate(value, 2 * influence).within(0, 1)
