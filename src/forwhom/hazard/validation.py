"""How well a way of fitting hazards does on subjects that it did not see, tuning included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from forwhom.cohort.spells import Spells
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.core.parallel import parallel_map
from forwhom.core.result import Result
from forwhom.core.seeds import derive
from forwhom.hazard.answers import risks
from forwhom.hazard.landmarks import Calibration, Discrimination, Window
from forwhom.hazard.model import LogHazard
from forwhom.hazard.proportional import ProportionalHazards, event_grid
from forwhom.hazard.rows import Rows

MODELS = ("boosted", "proportional", "constant")
N_FOLDS = 5
_ENOUGH_EVENTS = 1_000  # further folds are not held out once this many events have been


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """`log_likelihood` is summed over held-out subjects. `gains` are over each baseline."""

    folds_held_out: int
    n_folds: int
    log_likelihood: dict[str, float]
    gains: dict[str, Estimate]
    auc: Discrimination
    calibration: Calibration

    def to_frame(self) -> pd.DataFrame:
        gains = {name: each.to_dict() for name, each in self.gains.items()}
        frame = pd.DataFrame(gains).T[["estimate", "lower", "upper"]].add_prefix("booster_gain_")
        return pd.Series(self.log_likelihood, name="log_likelihood").to_frame().join(frame)


def log_likelihood(model: LogHazard, spells: Spells) -> np.ndarray:
    """Each spell's share, unweighted."""
    rows = Rows.of(replace(spells, design=Design.of(len(spells))), model.grid)
    return rows.in_spell_order(model.log_likelihood(rows))


def validate(
    spells: Spells,
    fit: Callable[[Spells], Sequence[LogHazard]],
    landmarks: np.ndarray,
    horizon: float,
    least: int,
    seed: int,
    n_jobs: int | None,
) -> Validation:
    """`fit` gives a model for each cause. An AUC or observed risk needs `least` cases."""
    n_folds = min(N_FOLDS, spells.n_event_clusters())
    if n_folds < 2:
        raise InputError(
            "All events are in one subject or cluster, so none can be held out. Add subjects."
        )
    folds = spells.folds(n_folds, derive(seed, "validation"))
    n_held = min(n_folds, -(-_ENOUGH_EVENTS * n_folds // spells.n_events))
    held, held_folds = spells.take(np.flatnonzero(folds < n_held)), folds[folds < n_held]
    windows = {float(time): Window.of(held, time, horizon) for time in landmarks}
    windows = {time: window for time, window in windows.items() if window.has_enough(least)}

    def judge(fold: int) -> tuple[np.ndarray, dict[float, np.ndarray]]:
        train, here = spells.take(np.flatnonzero(folds != fold)), held_folds == fold
        test, boosted, proportional = held.take(here), fit(train), _proportional(train)
        constant = (test.event == 1) * np.log(train.rate) - train.rate * (test.stop - test.start)
        terms = log_likelihood(boosted[0], test), proportional[0].log_likelihood(test), constant
        forecasts = {}
        for time, window in windows.items():
            known = held.features.take(window.rows[here[window.rows]])
            both = [risks(models, known, time, horizon)[0] for models in (boosted, proportional)]
            forecasts[time] = np.array(both)
        return np.array(terms), forecasts

    label = "Judging the model on held-out subjects"
    # A single fold runs outside the map, which leaves the threads to its fit.
    judged = [judge(0)] if n_held == 1 else parallel_map(judge, range(n_held), n_jobs, label)
    terms, design = _unfolded([each for each, _ in judged], held_folds), held.design
    totals = dict(zip(MODELS, (terms * design.weights).sum(axis=1).tolist(), strict=True))
    gains = {MODELS[k]: design.mean(terms[0] - terms[k]).scaled(len(held)) for k in (1, 2)}
    auc, parts = Discrimination(horizon, {}, {}), []
    for time, window in windows.items():
        own = held_folds[window.rows], design.take(window.rows)
        boosted, proportional = _unfolded([each[time] for _, each in judged], own[0])
        auc.boosted[time] = window.auc(boosted, *own)
        auc.proportional[time] = window.auc(proportional, *own)
        parts.append((window.rows, window.is_case, window.weights, boosted))
    calibration = Calibration(horizon, (), ())
    if parts:
        rows, is_case, weights, risk = map(np.concatenate, zip(*parts, strict=True))
        pooled = Window(rows, is_case, weights)
        calibration = Calibration.of(pooled, risk, design.take(rows), horizon, least)
    return Validation(n_held, n_folds, totals, gains, auc, calibration)


def _unfolded(parts: list[np.ndarray], folds: np.ndarray) -> np.ndarray:
    """Each fold's columns, put back in the order of the rows."""
    return np.hstack(parts)[:, np.argsort(np.argsort(folds, kind="stable"))]


def _proportional(spells: Spells) -> list[ProportionalHazards]:
    time, causes = event_grid(spells), range(1, len(spells.causes) + 1)
    return [ProportionalHazards.fit(replace(spells, event=spells.event == k), time) for k in causes]
