"""Follow-up cut into periods, each with one decision about treatment and what was known for it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from forwhom.strategies.moments import Moments
from forwhom.strategies.time_zero import Entrants, first_from

# Times this near a period's edge, as a share of its length, are on it: a month may be 0.0833.
ROUNDING = 2e-3


@dataclass(frozen=True, eq=False)
class Periods:
    """A row for each person and period at risk, in order of `period` and then of `person`.

    Within a period come the covariates, which are those of the row `source` of the entrants'
    features, then the decision to be `treated`, then any `cause` that ends follow-up. Someone
    censored before most of a period's events is `lost_early`, and their outcome in it is unknown.
    Someone censored later is `lost_late`, and counts as free of events until its end.

    Where treatment changes within periods, an event may come before the decision was made, and
    then belongs to every strategy alike. `due` is the share of the period's changes that had been
    made by the time of such an event, and 1 in every other row.
    """

    entrants: Entrants
    edges: np.ndarray
    time: np.ndarray
    period: np.ndarray
    person: np.ndarray
    previous: np.ndarray
    source: np.ndarray
    treated: np.ndarray
    cause: np.ndarray
    lost_early: np.ndarray
    lost_late: np.ndarray
    due: np.ndarray

    @classmethod
    def of(cls, entrants: Entrants, length: float, horizon: float) -> Self:
        edges = period_edges(length, horizon)
        start, stop = (_snapped(times, edges) for times in (entrants.start, entrants.stop))
        time = np.maximum(_snapped(entrants.time, edges), 1e-9 * edges[1])
        stop[np.append(entrants.first[1:], len(stop)) - 1] = time
        period, opening = _in_force(start, stop, edges)
        person = entrants.person[opening]
        previous = _previous(period, person, len(entrants))
        treated, change = _decisions(entrants, start, edges, period, opening)
        switched = treated != (treated[previous] & (period > 0))
        left = time[person] <= edges[period + 1]
        cause = entrants.cause[person] * left
        lengths = np.diff(edges)[period]
        ending = (time[person] - edges[period]) / lengths  # as a share of the period
        usual = np.median(ending[cause > 0]) if cause.any() else 0.5
        lost_early = left & (cause == 0) & (ending < usual - ROUNDING)
        source, due = opening, np.ones(len(period), np.float32)
        if (change > opening).any():
            moments = Moments(entrants, start, edges[period], lengths, opening, change, switched)
            source, due = moments.settle(2 * period + (treated != switched), ending, cause > 0)
        return cls(
            entrants,
            edges,
            time,
            period,
            person,
            previous,
            entrants.rows[source],
            treated,
            cause,
            lost_early,
            left & (cause == 0) & ~lost_early & (period < len(edges) - 2),
            due,
        )

    def __len__(self) -> int:
        return len(self.period)

    @property
    def n_periods(self) -> int:
        return len(self.edges) - 1

    @property
    def horizon(self) -> float:
        return float(self.edges[-1])

    @cached_property
    def slices(self) -> list[slice]:
        """The rows of each period."""
        bounds = np.searchsorted(self.period, np.arange(self.n_periods + 1))
        return [slice(a, b) for a, b in pairwise(bounds)]

    @cached_property
    def was_treated(self) -> np.ndarray:
        return self.treated[self.previous] & (self.period > 0)

    def count(self, values: np.ndarray) -> np.ndarray:
        """The sum over each period's rows."""
        return np.array([values[rows].sum() for rows in self.slices])

    def running(self, values: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Each row's value combined with those of the person's earlier periods."""
        totals = values.copy()
        for rows in self.slices[1:]:
            totals[rows] = combine(totals[self.previous[rows]], values[rows])
        return totals


def period_edges(length: float, horizon: float) -> np.ndarray:
    """From 0 to the horizon. The last period may be shorter than the others."""
    count = max(int(np.ceil(horizon / length - 10 * ROUNDING)), 1)
    return np.append(np.arange(count) * length, horizon)


def _snapped(times: np.ndarray, edges: np.ndarray) -> np.ndarray:
    nearest = edges[np.searchsorted((edges[1:] + edges[:-1]) / 2, times)]
    return np.where(abs(times - nearest) <= ROUNDING * edges[1], nearest, times)


def _in_force(
    start: np.ndarray, stop: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each period of each person, and the entrants' row in force as it opens."""
    first = np.searchsorted(edges[:-1], start)
    sizes = np.searchsorted(edges[:-1], stop) - first
    rows = np.repeat(np.arange(len(start)), sizes)
    period = (np.arange(len(rows)) + (first + sizes - np.cumsum(sizes))[rows]).astype(np.int16)
    order = np.argsort(period, kind="stable")
    return period[order], rows[order]


def _previous(period: np.ndarray, person: np.ndarray, n_people: int) -> np.ndarray:
    """The person's row of the period before. A first period's is itself."""
    key = period.astype(int) * n_people + person
    return np.searchsorted(key, np.where(period > 0, key - n_people, key))


def _decisions(
    entrants: Entrants,
    start: np.ndarray,
    edges: np.ndarray,
    period: np.ndarray,
    opening: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each period's treatment, and the row that first changed it, or else the opening row."""
    person, last = entrants.person[opening], len(start) - 1
    later = first_from(np.diff(entrants.treated, prepend=False), opening + 1)
    within = (later <= last) & (entrants.person[later.clip(max=last)] == person)
    within &= start[later.clip(max=last)] < edges[period + 1]
    state, change = np.zeros(len(entrants), bool), opening.copy()
    for rows in np.split(np.arange(len(period)), np.flatnonzero(np.diff(period)) + 1):
        unchanged = entrants.treated[opening[rows]] == state[person[rows]]
        change[rows] = np.where(unchanged & within[rows], later[rows], opening[rows])
        state[person[rows]] = entrants.treated[change[rows]]
    return entrants.treated[change], change
