"""How well a way of fitting hazards does on subjects that it did not see, tuning included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.core.parallel import parallel_map
from forwhom.core.result import Result
from forwhom.core.seeds import derive
from forwhom.data.spells import Spells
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
    """`log_likelihood` is summed over held-out subjects. `gains` are the booster's over the rest."""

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
    """`fit` gives a model for each cause. An AUC or observed risk needs `least` cases and others."""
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
    terms = np.empty((len(MODELS), len(held)))
    forecasts = {time: np.empty((2, len(window.rows))) for time, window in windows.items()}

    def judge(fold: int) -> None:
        train, here = spells.take(np.flatnonzero(folds != fold)), held_folds == fold
        test, boosted, proportional = held.take(here), fit(train), _proportional(train)
        terms[:, here] = (
            log_likelihood(boosted[0], test),
            proportional[0].log_likelihood(test),
            (test.event == 1) * np.log(train.rate) - train.rate * (test.stop - test.start),
        )
        for time, window in windows.items():
            inside = here[window.rows]
            known = held.features.take(window.rows[inside])
            for k, models in enumerate((boosted, proportional)):
                forecasts[time][k, inside] = risks(models, known, time, horizon)[0]

    if n_held == 1:
        judge(0)  # outside the map, which leaves the threads to the fit
    else:
        parallel_map(judge, range(n_held), n_jobs, "Judging the model on held-out subjects")
    design = held.design
    totals = dict(zip(MODELS, (terms * design.weights).sum(axis=1).tolist(), strict=True))
    gains = {MODELS[k]: design.mean(terms[0] - terms[k]).scaled(len(held)) for k in (1, 2)}
    boosted, proportional = (
        {
            t: w.auc(forecasts[t][k], held_folds[w.rows], design.take(w.rows))
            for t, w in windows.items()
        }
        for k in range(2)
    )
    auc, calibration = Discrimination(horizon, boosted, proportional), Calibration(horizon, (), ())
    if windows:
        parts = ((w.rows, w.is_case, w.weights, forecasts[t][0]) for t, w in windows.items())
        rows, is_case, weights, risk = map(np.concatenate, zip(*parts, strict=True))
        pooled = Window(rows, is_case, weights)
        calibration = Calibration.of(pooled, risk, design.take(rows), horizon, least)
    return Validation(n_held, n_folds, totals, gains, auc, calibration)


def _proportional(spells: Spells) -> list[ProportionalHazards]:
    time, causes = event_grid(spells), range(1, len(spells.causes) + 1)
    return [ProportionalHazards.fit(replace(spells, event=spells.event == k), time) for k in causes]
