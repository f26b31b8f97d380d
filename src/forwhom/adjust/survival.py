"""Times to an event as complete outcomes, doubly robust to censoring and to late entry.

As follow-up goes on, the forecast of a person's outcome moves from its first value to the outcome
itself. Adding up the moves that were seen, each divided by the chance of being followed then, gives
a pseudo-outcome with the right mean if either the forecasts or those chances are right. Where
everyone is followed throughout, it is the outcome. Cross-fitted hazard models supply both.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from forwhom.adjust.clock import Clock, bin_edges, round_times
from forwhom.adjust.crossfit import with_last
from forwhom.adjust.exits import Exits
from forwhom.cohort.bins import Bins
from forwhom.cohort.spells import Spells
from forwhom.core.design import Design
from forwhom.core.estimate import ALPHA
from forwhom.core.parallel import parallel_stream
from forwhom.core.seeds import derive, sample_rows
from forwhom.data.features import Features
from forwhom.hazard.boosting import fit_quick
from forwhom.hazard.grid import TimeGrid
from forwhom.hazard.model import LogHazard
from forwhom.hazard.proportional import ProportionalHazards

LEAST_FOLLOWED = 0.03  # the floor under a person's chance of being followed
MOST_LOST = 0.05  # the share of people who may come near that floor
MANY_EVENTS = 500  # with fewer, trees are grown only where proportional hazards fit badly
TRAINING_ROWS = 60_000
BLOCK_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Forecasts:
    """For each cause, the time lost to it up to the horizon, and then its risk at each of `times`.

    `expected` is people by arms by causes by those. `pseudo_outcomes` has no axis of arms, and is
    NaN for a person without an outcome. `at_entry` is each one's chance of no event before they
    entered. Nearly everyone could be followed up to `followed_until`, and `unseen` is the share of
    the risk that falls before people like them had entered.
    """

    times: np.ndarray
    expected: np.ndarray
    pseudo_outcomes: np.ndarray
    at_entry: np.ndarray
    followed_until: float
    unseen: float

    def take(self, rows: np.ndarray) -> Forecasts:
        if rows.dtype == bool and rows.all():
            return self
        arrays = {name: getattr(self, name)[rows] for name in _PER_PERSON}
        return replace(self, **arrays)


_PER_PERSON = ("expected", "pseudo_outcomes", "at_entry")


def forecast(
    features: Features,
    exits: Exits,
    design: Design,
    folds: np.ndarray,
    seed: int,
    n_jobs: int | None,
) -> Forecasts:
    """The last column of `features` is the treatment. A dose is forecast only as it was taken."""
    course = Course.of(exits, design.weights)
    n, arms = len(design), range(len(features.columns[-1].levels or ()))
    shape = (exits.n_causes, 1 + len(course.times))
    expected = np.empty((n, max(len(arms), 1), *shape), np.float32)
    pseudo, extent = np.empty((n, *shape), np.float32), np.empty((n, 4))
    processes = course.processes()

    def one_fold(fold: int) -> list[tuple[np.ndarray, ...]]:
        train = np.flatnonzero(exits.seen & ((folds != fold) | (folds[exits.seen] == fold).all()))
        train = train[sample_rows(len(train), TRAINING_ROWS, derive(seed, fold))]
        models = [each.fit(features, design, train, derive(seed, fold)) for each in processes]
        test = np.flatnonzero(folds == fold)
        causes, others = models[: exits.n_causes], models[exits.n_causes :]
        blocks = np.array_split(test, len(test) // BLOCK_ROWS + 1)
        return [(rows, *one_block(rows, causes, *others)) for rows in blocks]

    def one_block(
        rows: np.ndarray, causes: list[_Hazard], loss: _Hazard, entry: _Hazard
    ) -> tuple[np.ndarray, ...]:
        people = features.take(rows)
        cases = [with_last(people, arm) for arm in arms] or [people]
        risks = np.stack([_risks(np.stack([m.by_bin(c) for m in causes], 1)) for c in cases], 1)
        own = risks[np.arange(len(rows)), people.values[:, -1].astype(int) if arms else 0]
        followed = course.followed(1 - own.sum(axis=1), loss.by_bin(people), entry.by_bin(people))
        return (
            course.summaries(risks).astype(np.float32),
            course.pseudo_outcomes(rows, own, followed.clip(min=LEAST_FOLLOWED)).astype(np.float32),
            course.extent(rows, 1 - own.sum(axis=1), followed),
        )

    label = "Modelling events and censoring"
    for blocks in parallel_stream(one_fold, np.unique(folds), n_jobs, label):
        for rows, *found in blocks:
            expected[rows], pseudo[rows], extent[rows] = found
    pseudo[~exits.seen] = np.nan
    at_entry, n_bins, unseen, risk = extent.T
    until = course.events.edges[int(np.quantile(n_bins, MOST_LOST, method="higher"))]
    share = float(unseen.sum() / risk.sum())
    return Forecasts(course.times, expected, pseudo, at_entry, float(until), share)


@dataclass(frozen=True, eq=False)
class _Hazard:
    """A booster that starts from proportional hazards, which few events already fit well."""

    factors: np.ndarray  # by bin, and zero where it never happens
    start: ProportionalHazards | None = None
    booster: LogHazard | None = None

    def by_bin(self, features: Features) -> np.ndarray:
        if self.start is None:
            return np.zeros((len(features), len(self.factors)))
        if self.booster is None:
            return self.start.matrix(features) * self.factors
        return self.booster.matrix(features, self.start.offset(features)) * self.factors

    def expected(self, spells: Spells) -> np.ndarray:
        """The events expected of each spell in each bin."""
        bins = np.arange(len(self.factors))
        start, stop = ((each[:, None] - bins).clip(0, 1) for each in (spells.start, spells.stop))
        return self.by_bin(spells.features) * (stop - start)

    def levelled(self, spells: Spells) -> Self:
        """Expecting each bin's own events. Both models smooth over time, which blurs a heap."""
        weights, last = spells.design.weights, spells.stop.astype(int)
        observed = np.bincount(last, weights * spells.event, len(self.factors) + 1)[:-1]
        ratio = (observed + 0.2) / (weights @ self.expected(spells) + 0.2)
        return replace(self, factors=self.factors * ratio)


@dataclass(frozen=True, eq=False)
class _Process:
    """One thing that can happen, with each person at risk of it between two places on a grid."""

    start: np.ndarray
    stop: np.ndarray
    happened: np.ndarray
    n_bins: int

    def fit(self, features: Features, design: Design, rows: np.ndarray, seed: int) -> _Hazard:
        is_open = np.bincount(self.stop[self.happened].astype(int), minlength=self.n_bins) > 0
        rows = rows[self.stop[rows] > self.start[rows]]
        if not self.happened[rows].any():
            return _Hazard(is_open)
        ends = self.start[rows], self.stop[rows], self.happened[rows].astype(int)
        spells = Spells(features.take(rows), *ends, np.arange(len(rows)), design.take(rows))
        grid = TimeGrid(np.arange(self.n_bins + 1.0))
        start = ProportionalHazards.fit(spells, grid)
        model = _Hazard(is_open, start).levelled(spells)
        if spells.n_events < MANY_EVENTS and _fits(model, spells):
            return model
        booster = fit_quick(spells, grid, seed, start.offset(spells.features))
        return _Hazard(is_open, start, booster).levelled(spells)


def _fits(model: _Hazard, spells: Spells) -> bool:
    """Whether events are as the model expects in every fifth, or level, of every covariate."""
    weights, expected = spells.design.weights, model.expected(spells).sum(axis=1)
    columns = Bins.fit(spells.features, 5).by_column(spells.features)
    for codes in columns:
        gaps = np.bincount(codes, weights * (spells.event - expected))
        variance = np.bincount(codes, weights**2 * expected)
        statistic, df = np.sum(gaps**2 / (variance + 1)), np.count_nonzero(variance) - 2
        if special.chdtrc(max(df, 1), statistic) < ALPHA / len(columns):
            return False
    return True


def _risks(hazards: np.ndarray) -> np.ndarray:
    """People by causes by edges: the cumulative incidence, from each bin's hazards."""
    total = hazards.sum(axis=1, keepdims=True)
    surviving = np.exp(-total.cumsum(axis=2)).clip(min=1e-6)
    return _running(-np.diff(surviving, prepend=1) * hazards / total.clip(min=1e-300))


def _running(steps: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(steps, axis=-1, include_initial=True)


@dataclass(frozen=True, eq=False)
class Course:
    """Everyone's follow-up on the clocks of `events` and of `losses`, which share their bins."""

    exits: Exits
    weights: np.ndarray
    times: np.ndarray
    events: Clock
    losses: Clock

    @classmethod
    def of(cls, exits: Exits, weights: np.ndarray) -> Self:
        weights, had = weights * exits.seen, exits.cause > 0
        times = round_times(exits.time[had], exits.horizon)
        edges = bin_edges(times, exits.time[had | exits.lost])
        events, losses = (
            Clock.of(edges, exits.curve(ended, weights)) for ended in (had, exits.lost)
        )
        return cls(exits, weights, times, events, losses)

    @property
    def n_bins(self) -> int:
        return len(self.events.edges) - 1

    def processes(self) -> list[_Process]:
        """Each cause, then loss to follow-up, and then entry, whose first bin is time zero."""
        exits, n_bins = self.exits, self.n_bins
        start, stop = _at_risk(self.events, exits, exits.cause > 0, inclusive=True)
        found = [_Process(start, stop, exits.cause == 1 + j, n_bins) for j in range(exits.n_causes)]
        # At a tie the events come first, so only those who pass it can be lost there.
        start, stop = _at_risk(self.losses, exits, exits.lost, inclusive=False)
        found.append(_Process(start, stop, exits.lost, n_bins))
        entered = exits.seen & (exits.entry < exits.horizon) & exits.is_late.any()
        k = np.where(entered, (1 + self.events.bin_of(exits.entry)) * exits.is_late, n_bins + 1)
        sizes = np.bincount(k, self.weights, n_bins + 2)
        hazard = -np.log1p(-(sizes / np.cumsum(sizes[::-1])[::-1].clip(min=1e-9)).clip(max=0.999))
        stop = k + entered / (2 + hazard[k] ** 1.5 / 3)
        return [*found, _Process(np.zeros(len(k)), stop, entered, n_bins + 1)]

    def followed(self, surviving: np.ndarray, loss: np.ndarray, entry: np.ndarray) -> np.ndarray:
        """The chance of being under observation in each bin, over that of having had no event."""
        lost_at, entered_at, entered_among_losses = self._shares
        waiting = np.exp(-entry.cumsum(axis=1)) if self.exits.is_late.any() else 0 * entry
        entering = -np.diff(waiting) / (surviving[:, :-1] + entered_at * np.diff(surviving))
        present, leaving, chance = 1 - waiting[:, 0], -np.expm1(-loss), np.empty_like(loss)
        for k in range(self.n_bins):
            early = leaving[:, k] * (1 - lost_at[k])
            chance[:, k] = present * (1 - early)
            chance[:, k] += entering[:, k] * (1 - entered_at[k]) * (1 - early / 2)
            present = present * (1 - leaving[:, k])
            present += entering[:, k] * (1 - leaving[:, k] * (1 - entered_among_losses[k]))
        return chance

    @cached_property
    def _shares(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        exits, weights = self.exits, self.weights
        late = weights * exits.is_late * (exits.entry < exits.horizon)
        return (
            self.events.mean_shares(exits.time, weights * exits.lost),
            self.events.mean_shares(exits.entry, late),
            self.losses.mean_shares(exits.entry, late),
        )

    def summaries(self, risks: np.ndarray) -> np.ndarray:
        """From risks at each edge to the time lost, followed by the risks at the round times."""
        columns = np.searchsorted(self.events.edges, self.times)
        return np.concatenate([self._time_lost(risks)[..., -1:], risks[..., columns]], axis=-1)

    def _time_lost(self, risks: np.ndarray) -> np.ndarray:
        return _running(np.diff(risks) * self._time_left)

    @cached_property
    def _time_left(self) -> np.ndarray:
        return self.exits.horizon - self.events.mean_times()

    def pseudo_outcomes(
        self, rows: np.ndarray, risks: np.ndarray, followed: np.ndarray
    ) -> np.ndarray:
        """The forecast of a risk at t is (F(t) - F(now)) / S(now), so two paths serve every t."""
        exits, edges = self.exits.take(rows), np.arange(self.n_bins + 1)
        start, last = self.events.place(exits.entry), self.events.bin_of(exits.time)
        stop = np.where(exits.cause > 0, last + 1, self.events.place(exits.time)).clip(min=start)
        now = edges.clip(start[:, None], stop[:, None])[:, None]
        is_over = ((exits.cause > 0)[:, None] & (edges > last[:, None]))[:, None]
        inverse = np.where(is_over, 0, 1 / (1 - _at(risks.sum(axis=1, keepdims=True), now)))
        causes = exits.cause[:, None] == 1 + np.arange(exits.n_causes)
        events = causes[:, :, None] * (edges[:-1] == last[:, None])[:, None]
        scale = 1 + _running(np.diff(inverse) / followed[:, None])

        def corrected(path: np.ndarray, at_event: np.ndarray) -> np.ndarray:
            moves = at_event - np.diff(_at(path, now) * inverse)
            return path * scale + _running(moves / followed[:, None])

        found = self.summaries(corrected(risks, events))
        left = (exits.horizon - exits.time)[:, None, None]
        found[..., 0] = corrected(self._time_lost(risks), events * left)[..., -1]
        return found

    def extent(self, rows: np.ndarray, surviving: np.ndarray, followed: np.ndarray) -> np.ndarray:
        """For each person: survival at entry, the bins followed, the risk unseen and all risk."""
        start = self.events.place(self.exits.entry[rows])
        is_past = np.arange(self.n_bins) >= followed.argmax(axis=1)[:, None]
        # Losing sight of someone who has almost surely had the event by then costs nothing.
        lost = is_past & (followed <= 2 * LEAST_FOLLOWED) & (surviving[:, :-1] > 2 * LEAST_FOLLOWED)
        unseen = -np.diff(surviving) * (~is_past & (followed < LEAST_FOLLOWED))
        n_bins = np.where(lost.any(axis=1), lost.argmax(axis=1), self.n_bins)
        at_entry = _at(surviving, start[:, None])[:, 0]
        return np.column_stack([at_entry, n_bins, unseen.sum(axis=1), 1 - surviving[:, -1]])


def _at_risk(
    clock: Clock, exits: Exits, ended: np.ndarray, inclusive: bool
) -> tuple[np.ndarray, np.ndarray]:
    start = clock.place(exits.entry)
    stop = np.where(ended, clock.exit_place(exits.time, start), clock.place(exits.time, inclusive))
    return start, stop


def _at(path: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A path that is known at the edges, at any places on the grid."""
    k = places.astype(np.intp).clip(max=path.shape[-1] - 2)
    before, after = (np.take_along_axis(path, each, axis=-1) for each in (k, k + 1))
    return before + (places - k) * (after - before)
