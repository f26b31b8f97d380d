"""Times to an event as complete outcomes, doubly robust to censoring.

As follow-up goes on, the forecast of a person's outcome moves from its first value to the outcome
itself. Adding up the moves that were seen, each divided by the chance of still being followed then,
gives a pseudo-outcome with the right mean if either the forecasts or those chances are right.
Without censoring it is the outcome. Cross-fitted hazard boosters supply both.
"""

from dataclasses import dataclass

import numpy as np

from forwhom.adjust.crossfit import with_last
from forwhom.cohort.cohort import Outcome
from forwhom.cohort.spells import Spells
from forwhom.core.design import Design
from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import derive, sample_rows
from forwhom.data.features import Features
from forwhom.hazard.boosting import fit_quick
from forwhom.hazard.grid import TimeGrid
from forwhom.hazard.model import LogHazard
from forwhom.hazard.proportional import ProportionalHazards

TIME_BINS = 30
LEAST_FOLLOWED = 0.03  # the floor under a person's chance of being still followed
MOST_LOST = 0.05  # the share of people who may come near that floor
TRAINING_ROWS = 60_000
BLOCK_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Event-free time up to the horizon, then survival at each of `times`, in the last axis.

    `expected` is people by arms by those; `pseudo_outcomes` is people by those, and NaN for a
    person without an outcome. Nearly everyone could be followed up to `followed_until`.
    """

    times: np.ndarray
    expected: np.ndarray
    pseudo_outcomes: np.ndarray
    followed_until: float

    def take(self, rows: np.ndarray) -> Forecasts:
        return Forecasts(
            self.times, self.expected[rows], self.pseudo_outcomes[rows], self.followed_until
        )


@dataclass(frozen=True, eq=False)
class _Hazard:
    """A booster that starts from proportional hazards, which few events already fit well."""

    start: ProportionalHazards
    booster: LogHazard

    @classmethod
    def fit(cls, spells: Spells, grid: TimeGrid, seed: int) -> _Hazard:
        start = ProportionalHazards.fit(spells, grid)
        return cls(start, fit_quick(spells, grid, seed, start.offset(spells.features)))

    def matrix(self, features: Features) -> np.ndarray:
        return self.booster.matrix(features, self.start.offset(features))


def forecast(
    features: Features,
    outcome: Outcome,
    design: Design,
    folds: np.ndarray,
    seed: int,
    n_jobs: int | None,
) -> Forecasts:
    """The last column of `features` is the treatment. A dose is forecast only as it was taken."""
    seen, horizon = outcome.observed, outcome.horizon or np.inf
    time = np.where(seen, outcome.follow_up.clip(max=horizon), horizon)
    event = seen & (outcome.values == 1) & (outcome.follow_up <= horizon)
    events = Spells.of_people(features, time, event, design)
    losses = Spells.of_people(features, time, ~event & (time < horizon), design)
    grid = _grid(events, horizon)
    tied = bool(np.isin(events.stop, grid.edges).all())
    arms = range(len(features.columns[-1].levels or ()))

    def one_fold(fold: int) -> tuple[np.ndarray, ...]:
        train = np.flatnonzero(seen & ((folds != fold) | (folds[seen] == fold).all()))
        train = train[sample_rows(len(train), TRAINING_ROWS, derive(seed, fold))]
        models = [_Hazard.fit(s.take(train), grid, derive(seed, fold)) for s in (events, losses)]
        test = np.flatnonzero(folds == fold)
        blocks = [
            one_block(rows, *models) for rows in np.array_split(test, len(test) // BLOCK_ROWS + 1)
        ]
        return tuple(np.concatenate(each, dtype=np.float32) for each in zip(*blocks, strict=True))

    def one_block(rows: np.ndarray, risk: _Hazard, loss: _Hazard) -> tuple[np.ndarray, ...]:
        people = features.take(rows)
        cases = [with_last(people, arm) for arm in arms] or [people]
        paths = np.stack([_survival(risk.matrix(case), grid, tied) for case in cases], axis=1)
        own = paths[np.arange(len(rows)), people.values[:, -1].astype(int) if arms else 0]
        followed = _followed(loss.matrix(people), own, grid, tied)
        paths[..., 0] = _remaining_time(paths, grid, tied)[..., 0]
        pseudo = _pseudo_outcomes(
            own, followed, grid, tied, events.stop[rows], time[rows], event[rows]
        )
        # Losing sight of someone who has almost surely had the event by then costs nothing.
        lost = (followed <= 2 * LEAST_FOLLOWED) & (own[:, :-1] > 2 * LEAST_FOLLOWED)
        return paths, pseudo, np.where(lost.any(axis=1), lost.argmax(axis=1), len(grid))

    parts = parallel_map(one_fold, np.unique(folds), n_jobs, "Modelling events and censoring")
    back = np.argsort(np.argsort(folds, kind="stable"))
    expected, pseudo, n_bins = (np.concatenate(each)[back] for each in zip(*parts, strict=True))
    pseudo[~seen] = np.nan
    until = grid.edges[int(np.quantile(n_bins, MOST_LOST, method="higher"))]
    return Forecasts(grid.edges[1:], expected, pseudo, float(until))


def _grid(spells: Spells, horizon: float) -> TimeGrid:
    """Each distinct time if they are few. Otherwise quantiles, and no bin is very long."""
    times = np.unique(spells.stop)
    if len(times) > TIME_BINS:
        inside = spells.stop[spells.stop < horizon]
        shares = np.linspace(0, 1, 2 * TIME_BINS // 3 + 1)[1:-1]
        even = np.linspace(0, horizon, TIME_BINS // 3 + 1)
        times = np.append(np.quantile(inside, shares, method="inverted_cdf"), even)
    return TimeGrid(np.unique(np.r_[0, times, horizon]))


def _survival(hazard: np.ndarray, grid: TimeGrid, tied: bool) -> np.ndarray:
    """Survival at each edge. Where all times are on the edges, a bin's hazard is its risk."""
    amount = hazard * np.diff(grid.edges)
    passing = np.maximum(1 - amount if tied else np.exp(-amount), 1e-4)
    return np.column_stack([np.ones(len(hazard)), passing.cumprod(axis=1)])


def _followed(hazard: np.ndarray, survival: np.ndarray, grid: TimeGrid, tied: bool) -> np.ndarray:
    """The chance of being still followed during each bin."""
    if tied:
        # At a tie the events come first, so only those who pass it can be lost there.
        chance = _survival(hazard * survival[:, :-1] / survival[:, 1:], grid, tied)[:, :-1]
    else:
        edges = _survival(hazard, grid, tied)
        chance = (edges[:, :-1] + edges[:, 1:]) / 2
    return chance.clip(min=LEAST_FOLLOWED)


def _remaining_time(survival: np.ndarray, grid: TimeGrid, tied: bool) -> np.ndarray:
    """The expected further event-free time of someone who has reached each edge."""
    height = survival[..., :-1] if tied else (survival[..., :-1] + survival[..., 1:]) / 2
    areas = np.zeros_like(survival)
    areas[..., :-1] = np.cumsum((height * np.diff(grid.edges))[..., ::-1], axis=-1)[..., ::-1]
    return areas / survival


def _pseudo_outcomes(
    survival: np.ndarray,
    followed: np.ndarray,
    grid: TimeGrid,
    tied: bool,
    stop: np.ndarray,
    time: np.ndarray,
    event: np.ndarray,
) -> np.ndarray:
    people, last = np.arange(len(stop)), grid.bin_of(stop) - 1
    part = (stop - grid.edges[last]) / np.diff(grid.edges)[last]

    def weighted_moves(path: np.ndarray, at_event: np.ndarray | float) -> np.ndarray:
        """The moves in each bin of a forecast that follows `path` until the event."""
        moves = np.diff(path) * (np.arange(len(grid)) <= last[:, None])
        moves[people, last] = np.where(
            event, at_event - path[people, last], part * moves[people, last]
        )
        return moves / followed

    total_time = grid.edges + _remaining_time(survival, grid, tied)
    restricted = total_time[:, 0] + weighted_moves(total_time, time).sum(axis=1)
    # The forecast of surviving to t is survival(t) / survival(now), so one path serves every t.
    surviving = survival[:, 1:] * (1 + weighted_moves(1 / survival, 0.0).cumsum(axis=1))
    return np.column_stack([restricted, surviving])
