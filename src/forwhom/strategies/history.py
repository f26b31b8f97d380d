"""What is known at each decision, as the terms of a linear model."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from forwhom.cohort.indicators import Indicators
from forwhom.core.errors import InputError
from forwhom.data.features import Column, Features
from forwhom.strategies.periods import Periods

MAX_CELLS = 600_000_000
MOST_CHANGING, MOST_BENT, MOST_PAIRED = 20, 10, 6
_SAMPLE = 50_000
# Terms of one group are shrunk together.
TREATMENT, PAST_TREATMENT, CURRENT, EARLIER, BENDS, PAIRS = range(6)


@dataclass(frozen=True, eq=False)
class History:
    """The one copy of the covariates that every model, strategy and horizon reads.

    `values` has a standardised column for each number, level and gap of the `sources`, and a row
    for each row of `periods`. `past` says how each person was treated before the period.
    """

    periods: Periods
    sources: tuple[Column, ...]
    values: np.ndarray
    past: np.ndarray
    is_number: np.ndarray
    changes: np.ndarray

    @classmethod
    def of(cls, periods: Periods, fixed: Features | None = None) -> Self:
        """`fixed` are further covariates, with a row for each person."""
        tables = [(periods.entrants.features, periods.source)]
        tables += [(fixed, periods.person)] if fixed else []
        coders = [
            (table, rows, c, Indicators.fit(table.select([c.name]), len(c.levels or ()) == 2))
            for table, rows in tables
            for c in table.columns
        ]
        sources = tuple(column for _, _, column, coder in coders for _ in coder.names)
        if len(sources) * len(periods) > MAX_CELLS:
            raise InputError(
                f"{len(periods):,} periods of follow-up with {len(sources):,} terms are more than "
                f"the limit of {MAX_CELLS:,} values. Give a longer --period or fewer --covariates."
            )
        values = np.empty((len(periods), len(sources)), np.float32)
        is_number, changes = np.zeros((2, len(sources)), bool)
        terms = (
            term[rows]
            for table, rows, column, coder in coders
            for term in coder.transform(table.select([column.name])).T
        )
        for j, term in enumerate(terms):
            values[:, j], is_number[j] = _standardised(term)
            changes[j] = (term != term[periods.previous]).any()
        return cls(periods, sources, values, _past_treatment(periods), is_number, changes)

    def without(self, names: Collection[str]) -> History:
        kept = np.array([column.name not in names for column in self.sources], bool)
        sources, values = tuple(compress(self.sources, kept)), self.values[:, kept]
        return History(
            self.periods, sources, values, self.past, self.is_number[kept], self.changes[kept]
        )


@dataclass(frozen=True, eq=False)
class Terms:
    """Current values, their change since the last period and since baseline, bends and products.

    In a wide table, only the columns most tied to treatment or to the event get more than a line.
    """

    history: History
    changing: np.ndarray
    bent: np.ndarray
    knots: np.ndarray
    pairs: np.ndarray

    @classmethod
    def fit(cls, history: History, rows: np.ndarray) -> Self:
        periods, rows = history.periods, rows[:: -(-len(rows) // _SAMPLE)]
        values, ties = history.values[rows], np.zeros(len(history.sources))
        for target in (periods.treated != periods.was_treated, periods.cause == 1):
            centred = (target[rows] - target[rows].mean()).astype(np.float32)
            for shape in (values, abs(values) * history.is_number):
                ties += (
                    (centred @ shape) ** 2 / (centred @ centred + 1) / (shape.var(axis=0) + 1e-3)
                )
        order = np.argsort(-ties, kind="stable")
        changing = order[history.changes[order]][:MOST_CHANGING]
        bent = order[history.is_number[order]][:MOST_BENT]
        knots = np.quantile(values[:, bent], [1 / 3, 2 / 3], axis=0).astype(np.float32)
        pairs = order[np.array(np.triu_indices(min(len(order), MOST_PAIRED), 1))]
        return cls(history, changing, bent, knots, pairs)

    @property
    def groups(self) -> np.ndarray:
        sizes = {
            TREATMENT: 1,
            PAST_TREATMENT: self.history.past.shape[1] - 1,
            CURRENT: len(self.history.sources),
            EARLIER: 2 * len(self.changing),
            BENDS: self.knots.size,
            PAIRS: self.pairs.shape[1],
        }
        return np.repeat(list(sizes), list(sizes.values()))

    def at(self, rows: np.ndarray) -> np.ndarray:
        history, periods = self.history, self.history.periods
        values = history.values.take(rows, axis=0)
        now, bent = values[:, self.changing], values[:, self.bent]
        # Everyone is in the first period, so a person's number is their baseline row.
        earlier = (each[rows] for each in (periods.previous, periods.person))
        parts = [history.past.take(rows, axis=0), values]
        parts += [history.values.take(each, axis=0)[:, self.changing] - now for each in earlier]
        parts += [abs(bent - knot) for knot in self.knots]
        parts.append(values[:, self.pairs[0]] * values[:, self.pairs[1]])
        return np.concatenate(parts, axis=1, dtype=float)


def _standardised(term: np.ndarray) -> tuple[np.ndarray, bool]:
    """An indicator keeps one scale, so that a rare level is shrunk more than a common one."""
    low, high = term.min(), term.max()
    if not ((term > low) & (term < high)).any():
        return 2 * (term - term.mean()) / (high - low or 1), False
    # One wild value would set the scale of the others, and a line out there is a guess.
    inner = term.clip(*np.quantile(term[:: -(-len(term) // _SAMPLE)], [0.001, 0.999]))
    term = inner if np.ptp(inner) else term
    return (term - term.mean()) / term.std(), True


def _past_treatment(periods: Periods) -> np.ndarray:
    """Treated in the last period, in the one before, ever, and for how much of the time."""
    last = periods.was_treated
    count = periods.running(last.astype(np.float32), np.add)
    share = count / np.maximum(periods.period, 1)
    columns = [last, last[periods.previous], count > 0, share, 2 * count / periods.n_periods]
    return np.column_stack(columns).astype(np.float32)
