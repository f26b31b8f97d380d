"""Dated records laid along each person's follow-up, as start-stop rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from forwhom.files.limits import check_size


@dataclass(frozen=True)
class Variable:
    """A column of the timeline. It is `initial` until its first record."""

    name: str
    levels: tuple[str, ...] | None = None
    initial: float = np.nan
    max_age: float = np.inf


@dataclass(frozen=True, eq=False)
class Changes:
    """From `time` on, the `variable` of a `person` has `value`. Both of those are positions."""

    person: np.ndarray
    time: np.ndarray
    variable: np.ndarray
    value: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Changes]) -> Self:
        return cls(
            np.concatenate([part.person for part in parts]),
            np.concatenate([part.time for part in parts]),
            np.concatenate([part.variable for part in parts]),
            np.concatenate([part.value for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.person)

    def take(self, rows: np.ndarray) -> Changes:
        return Changes(self.person[rows], self.time[rows], self.variable[rows], self.value[rows])

    def in_order(self) -> Changes:
        """By person, time and variable. One integer sorts several times as fast as three keys."""
        rank, times = pd.factorize(self.time, sort=True)
        width = int(self.variable.max(initial=0)) + 1
        return self.take(np.argsort((self.person * len(times) + rank) * width + self.variable))

    def of_each_variable(self, n_variables: int) -> list[np.ndarray]:
        """The positions of each variable's changes, in their present order."""
        order = np.argsort(self.variable.astype(np.int16), kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.variable, minlength=n_variables))[:-1])


def without_ties(changes: Changes, variables: Sequence[Variable], counts: Counter[str]) -> Changes:
    """The changes in order, with one value for a person's variable at any one time.

    The order of a file's rows says nothing about which came last, so numbers that disagree are
    averaged, and categories that disagree are set aside.
    """
    changes = changes.in_order()
    first = _differs(changes.person) | _differs(changes.time) | _differs(changes.variable)
    if first.all():
        return changes
    tied = np.flatnonzero(~first | np.append(~first[1:], False))
    pairs = pd.DataFrame({"tie": np.cumsum(first)[tied] - 1, "value": changes.value[tied]})
    values = pairs.drop_duplicates().sort_values(["tie", "value"]).groupby("tie")["value"]
    mean, size = values.mean(), values.size().to_numpy()
    single, ties = changes.take(first), mean.index.to_numpy()
    single.value[ties] = mean
    is_category = np.array([each.levels is not None for each in variables])[single.variable[ties]]
    unknown = is_category & (size > 1)
    counts["exact duplicate"] += len(tied) - int(size.sum())
    counts["averaged with another at the same time"] += int((size - 1)[~is_category].sum())
    counts["contradicted by another at the same time"] += int(size[unknown].sum())
    return single.take(np.delete(np.arange(len(single)), ties[unknown]))


def with_expiries(changes: Changes, variables: Sequence[Variable]) -> Changes:
    """Ordered changes, and a change to missing wherever a value outlives its greatest age."""
    parts = [changes]
    for variable, rows in zip(variables, changes.of_each_variable(len(variables)), strict=True):
        if np.isfinite(variable.max_age) and len(rows):
            own = changes.take(rows)
            expiry = own.time + variable.max_age
            renewed = np.append((np.diff(own.person) == 0) & (own.time[1:] <= expiry[:-1]), False)
            parts.append(replace(own, time=expiry, value=np.full(len(own), np.nan)).take(~renewed))
    return Changes.join(parts)


def covered(starts: Changes, ends: np.ndarray) -> Changes:
    """Episodes as changes to 1 and back to 0. Those that touch or overlap become one."""
    order = np.lexsort([starts.time, starts.variable, starts.person])
    starts, ends = starts.take(order), ends[order]
    first = _differs(starts.person) | _differs(starts.variable)
    covered = pd.Series(ends).groupby(np.cumsum(first)).cummax().to_numpy()
    opens = first | (starts.time > np.roll(covered, 1))
    closes = np.roll(opens, -1)
    off = replace(starts, time=covered, value=np.zeros(len(starts))).take(
        closes & (covered < np.inf)
    )
    return Changes.join([starts.take(opens), off])


def start_stop_rows(
    entry: np.ndarray, end: np.ndarray, changes: Changes, variables: Sequence[Variable]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Mapping[str, Any]]:
    """Each row's person, start and stop, and the variables' columns.

    A row begins at entry and at every later change. A value recorded at a row's start holds in
    that row, and one from before entry holds from entry.
    """
    people, n_variables = np.arange(len(entry)), len(variables)
    entries = Changes(people, entry, np.full(len(entry), n_variables), np.zeros(len(entry)))
    changes = Changes.join([changes.take(changes.time < end[changes.person]), entries]).in_order()
    time = np.maximum(changes.time, entry[changes.person])
    begins = _differs(changes.person) | _differs(time)
    person, start, row = changes.person[begins], time[begins], np.cumsum(begins) - 1
    check_size(len(person), n_variables)
    first = _differs(person)
    stop = np.where(np.roll(first, -1), end[person], np.roll(start, -1))
    columns = {}
    for variable, own in zip(variables, changes.of_each_variable(n_variables + 1), strict=False):
        own = own[np.roll(_differs(row[own]), -1)]  # the latest of those before entry
        values, is_set = np.full(len(person), variable.initial), first.copy()
        values[row[own]], is_set[row[own]] = changes.value[own], True
        held = np.flatnonzero(is_set)
        values = np.repeat(values[held], np.diff(held, append=len(person)))
        columns[variable.name] = _column(values, variable)
    return person, start, stop, columns


def _column(values: np.ndarray, variable: Variable) -> Any:
    if variable.levels is not None:
        return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), variable.levels)
    return values if np.isnan(variable.initial) else values.astype(np.int8)


def _differs(values: np.ndarray) -> np.ndarray:
    """Whether each value is the first, or unlike the one before."""
    return np.append(np.ones(min(len(values), 1), bool), values[1:] != values[:-1])
