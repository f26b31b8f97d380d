"""How well a hazard model does on subjects that it did not see, beside simpler models."""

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
from forwhom.hazard import blend, measures
from forwhom.hazard.answers import incidence
from forwhom.hazard.grid import Binning
from forwhom.hazard.landmarks import usual_times
from forwhom.hazard.measures import Calibration, OverTime
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.window import Window, relative_loss

MODELS = ("boosted", "proportional", "constant")
N_FOLDS = 5
_ENOUGH_EVENTS = 1_000  # further folds are not refitted once this many events have been held out

type Fit = Callable[[Spells], Sequence[LogHazard]]
type Span = tuple[float, float]  # a landmark, and the time by which risk is forecast


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """`log_likelihood` is summed over held-out subjects. `gains` are over each baseline.

    If `refitted`, the booster was fitted again without each fold. The baselines always are.
    """

    refitted: bool
    folds_held_out: int
    n_folds: int
    horizon: float
    log_likelihood: dict[str, float]
    gains: dict[str, Estimate]
    concordance: dict[str, Estimate]
    auc: OverTime
    brier: OverTime
    auc_over_time: OverTime
    brier_over_time: OverTime
    calibration: Calibration

    def to_frame(self) -> pd.DataFrame:
        frame = pd.Series(self.log_likelihood, name="log_likelihood").to_frame()
        columns = {"booster_gain_": self.gains, "concordance_": self.concordance}
        for prefix, estimates in columns.items():
            table = pd.DataFrame({name: each.to_dict() for name, each in estimates.items()}).T
            frame = frame.join(table[["estimate", "lower", "upper"]].add_prefix(prefix))
        return frame


@dataclass(frozen=True, eq=False)
class _Judged:
    """Arrays of models by spells, and for `risks`, of models by those at risk at the landmark."""

    log_likelihood: np.ndarray
    pairs: np.ndarray
    risks: dict[Span, np.ndarray]


def log_likelihood(model: LogHazard, spells: Spells) -> np.ndarray:
    """Each spell's share, unweighted."""
    rows = Rows.of(replace(spells, design=Design.of(len(spells))), model.binning)
    return rows.in_spell_order(model.log_likelihood(rows))


def validate(
    spells: Spells,
    models: Sequence[LogHazard],
    refit: Fit | None,
    landmarks: np.ndarray,
    horizon: float,
    least: int,
    seed: int,
    n_jobs: int | None,
) -> Validation:
    """Judge the fitted `models`, or what `refit` gives. A measure needs `least` cases."""
    n_folds = min(N_FOLDS, spells.n_event_clusters())
    if n_folds < 2:
        raise InputError(
            "All events are in one subject or cluster, so none can be held out. Add subjects."
        )
    folds = spells.folds(n_folds, derive(seed, "validation"))
    n_held = min(n_folds, -(-_ENOUGH_EVENTS * n_folds // spells.n_events)) if refit else n_folds
    held, held_folds = spells.take(np.flatnonzero(folds < n_held)), folds[folds < n_held]
    by_landmark, by_time = _windows(held, models[0], landmarks, horizon, least)
    spans = list(by_landmark | by_time)

    def judge(fold: int) -> _Judged:
        train, test = (spells.take(np.flatnonzero(part)) for part in (folds != fold, folds == fold))
        return _judge(refit(train) if refit else models, train, test, spans, seed)

    label = "Judging the model on held-out subjects"
    # A single fold runs outside the map, which leaves the threads to its fit.
    parts = [judge(0)] if n_held == 1 else parallel_map(judge, range(n_held), n_jobs, label)
    judged, design = _joined(parts, held, held_folds), held.design
    groups = np.array([held_folds, held_folds])  # only one model's forecasts are compared
    if not refit:
        judged.pairs[0], groups[0] = _pairs(models[0], held, seed), 0
    terms = judged.log_likelihood
    auc, brier = _over_time("landmark", by_landmark, judged, groups, design)
    auc_over_time, brier_over_time = _over_time("time", by_time, judged, groups, design)
    return Validation(
        refitted=refit is not None,
        folds_held_out=n_held,
        n_folds=n_folds,
        horizon=horizon,
        log_likelihood=dict(zip(MODELS, (terms @ design.weights).tolist(), strict=True)),
        gains={MODELS[k]: design.mean(terms[0] - terms[k]).scaled(len(held)) for k in (1, 2)},
        concordance={MODELS[k]: measures.concordance(judged.pairs[k], design) for k in (0, 1)},
        auc=auc,
        brier=brier,
        auc_over_time=auc_over_time,
        brier_over_time=brier_over_time,
        calibration=_calibration(by_landmark, judged, design, horizon, least),
    )


def _windows(
    spells: Spells, model: LogHazard, landmarks: np.ndarray, horizon: float, least: int
) -> tuple[dict[Span, Window], dict[Span, Window]]:
    """A horizon ahead of each landmark, and ever further from the first of them."""
    last = max(landmarks.max() + horizon, usual_times(spells, landmarks.min(), horizon)[-1])
    loss = relative_loss(spells, model, min(last, spells.stop.max()))

    def usable(spans: list[Span]) -> dict[Span, Window]:
        known = [span for span in spans if model.time.was_followed(*span)]
        windows = {(start, end): Window.of(spells, start, end, loss) for start, end in known}
        return {span: window for span, window in windows.items() if window.has_enough(least)}

    by_landmark = usable([(time, time + horizon) for time in landmarks.tolist()])
    first = min((start for start, _ in by_landmark), default=float(landmarks.min()))
    ends = usual_times(spells, first, horizon).tolist()
    return by_landmark, usable([(first, end) for end in ends])


def _judge(
    boosted: Sequence[LogHazard], train: Spells, test: Spells, spans: list[Span], seed: int
) -> _Judged:
    linear = _proportional(train)
    constant = (test.event == 1) * np.log(train.rate) - train.rate * (test.stop - test.start)
    terms = log_likelihood(boosted[0], test), log_likelihood(linear[0], test), constant
    pairs = [_pairs(models[0], test, seed) for models in (boosted, linear)]
    risks: dict[Span, np.ndarray] = {}
    for landmark in {start for start, _ in spans}:
        ends = np.array([end for start, end in spans if start == landmark])
        known = test.features.take(test.in_force(landmark))
        both = np.array([incidence(each, known, landmark, ends)[0] for each in (boosted, linear)])
        risks |= {(landmark, end): both[..., k] for k, end in enumerate(ends.tolist())}
    return _Judged(np.array(terms), np.array(pairs), risks)


def _proportional(spells: Spells) -> list[LogHazard]:
    """For each cause. The baseline is as smooth as the booster's, so only the covariates differ."""
    binning = Binning.fit(spells)
    typical = blend.typical_values(spells.features, binning)
    causes = range(1, len(spells.causes) + 1)
    return [blend.proportional(spells, Rows.of(spells, binning, k), typical) for k in causes]


def _pairs(model: LogHazard, spells: Spells, seed: int) -> np.ndarray:
    cells = model.binning.cells(spells.features)

    def hazard(rows: np.ndarray, time: float) -> np.ndarray:
        # Rounding parts people whose hazards are equal, by the order of the factors.
        return np.log(model.at(np.full(len(rows), time), cells[rows])).round(10)

    return measures.concordant_pairs(spells, model.time, hazard, seed)


def _joined(parts: list[_Judged], spells: Spells, folds: np.ndarray) -> _Judged:
    """Each fold's columns, put back in the order of the spells."""

    def join(arrays: list[np.ndarray], folds: np.ndarray) -> np.ndarray:
        return np.concatenate(arrays, -1)[..., np.argsort(np.argsort(folds, kind="stable"))]

    risks = {
        span: join([part.risks[span] for part in parts], folds[spells.in_force(span[0])])
        for span in parts[0].risks
    }
    terms = join([part.log_likelihood for part in parts], folds)
    return _Judged(terms, join([part.pairs for part in parts], folds), risks)


def _over_time(
    by: measures.By,
    windows: dict[Span, Window],
    judged: _Judged,
    groups: np.ndarray,
    design: Design,
) -> tuple[OverTime, OverTime]:
    auc, brier = OverTime("AUC", by, {}, {}), OverTime("Brier score", by, {}, {})
    for span, window in windows.items():
        time, own = span[by == "time"], design.take(window.rows)
        (boosted, linear), (ours, theirs) = judged.risks[span], groups[:, window.rows]
        auc.boosted[time] = measures.auc(window, boosted, ours, own)
        auc.proportional[time] = measures.auc(window, linear, theirs, own)
        brier.boosted[time] = measures.brier(window, boosted, own)
        brier.proportional[time] = measures.brier(window, linear, own)
    return auc, brier


def _calibration(
    windows: dict[Span, Window], judged: _Judged, design: Design, horizon: float, least: int
) -> Calibration:
    if not windows:
        return Calibration(horizon, (), ())
    parts = [(w.rows, w.is_case, w.weights, judged.risks[span][0]) for span, w in windows.items()]
    rows, is_case, weights, risk = map(np.concatenate, zip(*parts, strict=True))
    return Calibration.of(Window(rows, is_case, weights), risk, design.take(rows), horizon, least)
