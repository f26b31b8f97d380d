"""A table of people and long tables of their records, checked and joined into start-stop rows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from forwhom.cohort import coding
from forwhom.cohort.roles import kept_rows
from forwhom.cohort.timeline import (
    Changes,
    Variable,
    covered,
    start_stop_rows,
    with_expiries,
    without_ties,
)
from forwhom.core.errors import InputError
from forwhom.files.cells import level_text, listed
from forwhom.files.columns import numbers, require_columns, settled

type Kind = Literal["measurements", "events", "episodes"]

MAX_VARIABLES = 500
# The ending of the column that says whether an episode began before the person's entry.
BEFORE_ENTRY = "_before_entry"
_NO_EVENT = ("0", "false", "no", "censored")
_DAY = 86_400


@dataclass(frozen=True)
class RecordRoles:
    """Which column is which. Of each list, a long table uses the column that it has."""

    id: str
    stop: str
    event: str
    entry: str | None = None
    censored: str | None = None
    time: Sequence[str] = ()
    name: Sequence[str] = ()
    value: Sequence[str] = ()
    end: Sequence[str] = ()
    supply: Sequence[str] = ()
    keep: Sequence[str] = ()
    gap: float = 0.0
    max_age: float | Mapping[str, float] | None = None


@dataclass(frozen=True, eq=False)
class Records:
    """A long table. `variable` is the name given to one that holds a single kind of record.

    `tidy` reads some of a column's cells, so that numbers and words can share a column of values.
    """

    kind: Kind
    title: str
    table: pd.DataFrame
    tidy: Callable[[pd.Series], pd.Series]
    variable: str | None = None
    counts: Counter[str] = field(default_factory=Counter)

    def column(self, names: Sequence[str], option: str) -> str | None:
        found = [name for name in names if name in self.table]
        if len(found) > 1:
            raise InputError(
                f"{self.title} has both {found[0]!r} and {found[1]!r} of {option}, and can use "
                "only one. Rename or remove the other."
            )
        return found[0] if found else None

    def require(self, names: Sequence[str], option: str, meaning: str) -> str:
        if (found := self.column(names, option)) is None:
            raise InputError(
                f"Which column of {self.title} holds {meaning}? Add it to {option}. "
                f"Its columns are {listed(list(self.table.columns), 12)}."
            )
        return found


@dataclass(frozen=True, eq=False)
class People:
    """Those with some follow-up, in order of identifier. Dates count in days from `origin`."""

    table: pd.DataFrame
    roles: RecordRoles
    entry: np.ndarray
    end: np.ndarray
    origin: np.ndarray | None
    left_out: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, table: pd.DataFrame, roles: RecordRoles) -> Self:
        require_columns(
            table.columns, filter(None, [roles.id, roles.stop, roles.event, roles.entry])
        )
        ids, has_dates = table[roles.id], settled(table[roles.stop]).dtype.kind == "M"
        if (twice := ids.duplicated() & ids.notna()).any():
            raise InputError(
                f"The table of people has {level_text(ids[twice].iloc[0])!r} more than once in "
                f"{roles.id!r}. Give it one row a person, and put what changes in --measurements."
            )
        if has_dates and not roles.entry:
            raise InputError(
                f"The column {roles.stop!r} holds dates, and nothing says when follow-up began. "
                "Name the column of entry dates with --entry."
            )
        end = _clock(table[roles.stop], has_dates)
        entry = _clock(table[roles.entry], has_dates) if roles.entry else np.zeros(len(table))
        rows, left_out = kept_rows(
            {
                "identifier missing": ids.isna(),
                "time missing": np.isnan(entry + end),
                "event missing": table[roles.event].isna(),
                "no time at risk": end <= entry,
            }
        )
        rows = rows[np.argsort(pd.factorize(ids.iloc[rows], sort=True)[0])]
        table, entry, end = table.iloc[rows], entry[rows], end[rows]
        if has_dates:
            return cls(table, roles, np.zeros(len(rows)), (end - entry) / _DAY, entry, left_out)
        return cls(table, roles, entry, end, None, left_out)

    def positions(self, ids: pd.Series) -> np.ndarray:
        """Whose each record is, with -1 for nobody's. One file may hold as text another's 17."""
        own = self.table[self.roles.id]
        if own.dtype == ids.dtype and ids.dtype.kind in "iu":
            return pd.Index(own).get_indexer(ids)
        codes, seen = pd.factorize(ids)
        known, sought = (pd.Index(map(level_text, each.tolist())) for each in (own, seen))
        found = known.get_indexer(sought)
        # A spreadsheet drops leading zeros. That does no harm unless they tell people apart.
        if (bare := known.str.lstrip("0")).is_unique:
            found = bare.get_indexer(sought.str.lstrip("0"))
        return np.append(found, -1)[codes]

    def times(self, series: pd.Series, person: np.ndarray) -> np.ndarray:
        clock = _clock(series, self.origin is not None)
        return clock if self.origin is None else (clock - self.origin[person]) / _DAY


def join_records(people: People, tables: Sequence[Records]) -> pd.DataFrame:
    """The start-stop rows. What was not used of each table is added to its `counts`."""
    roles = people.roles
    variables: dict[str, tuple[Variable, Kind]] = {}
    parts: dict[str, list[Changes]] = {"measurements": [], "events": [], "episodes": []}
    for records in tables:
        parts[records.kind].append(_Reader(records, people, variables).changes())
    known, shared = [variable for variable, _ in variables.values()], Counter[str]()
    _check_names(people, known)
    changes = [_none()]
    if dated := parts["measurements"] + parts["events"]:
        changes.append(with_expiries(without_ties(Changes.join(dated), known, shared), known))
    if parts["episodes"]:
        episodes = Changes.join(parts["episodes"])  # whose values are their ends
        changes.append(covered(replace(episodes, value=np.ones(len(episodes))), episodes.value))
    begun = Changes.join([_none(), *parts["events"], *parts["episodes"]])
    earlier = _before_entry(people, begun, variables)
    person, start, stop, columns = start_stop_rows(
        people.entry, people.end, Changes.join(changes), known
    )
    fixed = people.table.drop(columns=list({roles.stop, roles.event, roles.entry} - {None}))
    fixed = fixed.assign(**earlier).iloc[person].reset_index(drop=True)
    event = _events(people, person, stop == people.end[person])
    frame = {roles.id: fixed.pop(roles.id), "start": start, "stop": stop, roles.event: event}
    rows = pd.DataFrame(frame | dict(fixed.items()) | dict(columns), copy=False)
    rows.attrs = {"ties": dict(+shared)}
    return rows


class _Reader:
    """One long table as changes. `variables` gathers the columns of all tables, by name."""

    def __init__(
        self, records: Records, people: People, variables: dict[str, tuple[Variable, Kind]]
    ) -> None:
        self.records, self.people, self.variables = records, people, variables
        self.roles, self.table = people.roles, records.table
        records.require([self.roles.id], "--id", "the identifier")
        self.when = records.require(self.roles.time, "--time", "the time of each record")
        self.name = None if records.variable else records.column(self.roles.name, "--name")
        self.person = people.positions(self.table[self.roles.id])
        if (self.person < 0).all():
            raise InputError(
                f"No {self.roles.id!r} in {records.title} belongs to anyone in the table of "
                "people. Check that both write their identifiers in the same way."
            )
        self.time = people.times(self.table[self.when], self.person)

    def changes(self) -> Changes:
        if self.records.kind != "measurements":
            return self._flags()
        taken = (self.roles.id, self.when, self.name)
        others = [name for name in self.table if name not in taken]
        named = [name for name in self.roles.value if name in others]
        if self.name or self.records.variable:
            choices = others if len(others) == 1 else named
            return self._long(self.table[self.records.require(choices, "--value", "the values")])
        if not named:
            self._ask_if_long(others)
        return Changes.join([_none(), *(self._wide(name) for name in named or others)])

    def _ask_if_long(self, others: list[str]) -> None:
        if words := [name for name in others if self.table[name].dtype.kind not in "biuf"]:
            raise InputError(
                f"Does {words[0]!r} in {self.records.title} say what was measured? If so, add it "
                f"to --name. If each column is a measurement, say --value {','.join(others)}."
            )

    def _wide(self, name: str) -> Changes:
        if self.roles.keep and name not in self.roles.keep:
            return _none()
        code, values = self._measured(name, settled(self.table[name]))
        rows = np.flatnonzero(~np.isnan(values))  # an empty cell is no record
        return self._usable(rows, np.full(len(rows), code), values[rows])

    def _long(self, cells: pd.Series) -> Changes:
        codes, names = self._names()
        if cells.dtype.kind in "biuf":
            values = numbers(cells)
            lookup = [self._declare(name) if name else -1 for name in names]
        else:
            values, lookup = np.full(len(cells), np.nan), [-1] * len(names)
            for k, rows in pd.Series(codes).groupby(codes).indices.items():
                if k >= 0 and names[k]:
                    own = self.records.tidy(cells.iloc[rows])
                    lookup[k], values[rows] = self._measured(names[k], own)
        return self._usable(np.arange(len(cells)), np.array([*lookup, -1])[codes], values)

    def _flags(self) -> Changes:
        if not (self.name or self.records.variable):
            raise InputError(
                f"Which column of {self.records.title} says what each record is? Add it to --name. "
                f"If all are of one kind, name the table instead: --{self.records.kind} NAME=FILE."
            )
        codes, names = self._names()
        variable = np.array([*(self._declare(name) if name else -1 for name in names), -1])[codes]
        values = self._ends() if self.records.kind == "episodes" else np.ones(len(codes))
        return self._usable(np.arange(len(codes)), variable, values)

    def _ends(self) -> np.ndarray:
        """Each episode lasts for the gap past its end, whether or not another follows.

        To bridge only the gaps that a refill closes would let the future decide the present.
        """
        ends = np.full(len(self.table), np.inf)
        end = self.records.column(self.roles.end, "--end")
        if not end or self.records.column(self.roles.supply, "--supply"):
            meaning = "the days' supply (or name the end with --end)"
            supply = self.records.require(self.roles.supply, "--supply", meaning)
            ends = self.time + numbers(self.table[supply])
        if end:
            stated = self.people.times(self.table[end], self.person)
            ends = np.where(np.isnan(stated), ends, stated)
            self.records.counts["without an end, so still going on"] = int(np.isinf(ends).sum())
        return np.where(ends < self.time, -np.inf, ends + self.roles.gap)

    def _names(self) -> tuple[np.ndarray, list[str | None]]:
        """Each record's position among the names. A name that is not wanted is None."""
        if self.name is None:
            return np.zeros(len(self.table), int), [self.records.variable]
        codes, seen = pd.factorize(self.table[self.name], sort=True)
        names, keep = map(level_text, seen), self.roles.keep
        return codes, [name if not keep or name in keep else None for name in names]

    def _measured(self, name: str, cells: pd.Series) -> tuple[int, np.ndarray]:
        if cells.dtype.kind in "biufmM":
            return self._declare(name), numbers(cells)
        before = self.variables[name][0].levels or () if name in self.variables else ()
        levels = list(dict.fromkeys([*before, *coding.levels_of(cells)]))
        return self._declare(name, tuple(levels)), coding.positions(cells, levels)

    def _declare(self, name: str, levels: tuple[str, ...] | None = None) -> int:
        kind, ages = self.records.kind, self.roles.max_age
        if name in self.variables:
            before, its_kind = self.variables[name]
            if its_kind != kind or (before.levels is None) != (levels is None):
                raise InputError(
                    f"{name!r} in {self.records.title} is a different kind of record in another "
                    "table. Rename it in one of them."
                )
        age = (ages.get(name) if isinstance(ages, Mapping) else ages) or np.inf
        measured = Variable(name, levels, max_age=age)
        self.variables[name] = measured if kind == "measurements" else Variable(name, None, 0), kind
        if len(self.variables) > MAX_VARIABLES:
            raise InputError(
                f"The records have more than {MAX_VARIABLES} names, each of which would be a "
                "column. Choose those that you need with --keep."
            )
        return list(self.variables).index(name)

    def _usable(self, rows: np.ndarray, variable: np.ndarray, values: np.ndarray) -> Changes:
        changes = Changes(self.person[rows], self.time[rows], variable, values)
        faults = {
            "of nobody in the table of people": changes.person < 0,
            "name missing or not kept": variable < 0,
            "time missing": np.isnan(changes.time),
            "value missing": np.isnan(values),
            "at or after the end of follow-up": changes.time >= self.people.end[changes.person],
        }
        if self.records.kind == "episodes":
            faults["ends before it begins, or lasts no time"] = values <= changes.time
            faults["exact duplicate"] = pd.DataFrame(vars(changes)).duplicated().to_numpy()
        keep = np.ones(len(rows), bool)
        for reason, fault in faults.items():
            self.records.counts[reason] += int(np.count_nonzero(keep & fault))
            keep &= ~fault
        self.records.counts["records"] += len(rows)
        return changes if keep.all() else changes.take(keep)


def _none() -> Changes:
    return Changes(np.zeros(0, int), np.zeros(0), np.zeros(0, int), np.zeros(0))


def _clock(series: pd.Series, dates: bool) -> np.ndarray:
    """Numbers as they are, and dates in seconds, in which differences are exact."""
    series = settled(series)
    if series.isna().all():
        return np.full(len(series), np.nan)
    if (series.dtype.kind == "M") != dates:
        raise InputError(
            f"The column {series.name!r} {'does not hold' if dates else 'holds'} dates, unlike "
            "the end of follow-up. Give every time as a date, or every time as a number."
        )
    if dates:
        return (series - pd.Timestamp(0, tz=series.dt.tz)).dt.total_seconds().to_numpy(float)
    if series.dtype.kind == "m":
        return series.dt.total_seconds().to_numpy(float) / _DAY
    return numbers(series)


def _check_names(people: People, variables: Sequence[Variable]) -> None:
    roles, names = people.roles, [variable.name for variable in variables]
    own = [name for name in people.table if name not in (roles.stop, roles.entry)]
    for name, count in Counter([*own, "start", "stop", *names]).items():
        if count > 1:
            raise InputError(
                f"The timeline would have two columns named {name!r}. Rename that column of the "
                "table of people, or leave the records out with --keep."
            )
    aged = list(roles.max_age) if isinstance(roles.max_age, Mapping) else []
    if unknown := [name for name in [*roles.keep, *aged] if name not in names]:
        raise InputError(f"No record is named {unknown[0]!r}. Choose from: {listed(names, 12)}.")


def _before_entry(
    people: People, begun: Changes, variables: Mapping[str, tuple[Variable, Kind]]
) -> dict[str, np.ndarray]:
    """Who had each episode or event before entry, which the rows from entry on could not show."""
    earlier = begun.take(begun.time < people.entry[begun.person])
    everyone = np.arange(len(people.entry))
    return {
        name + BEFORE_ENTRY: np.isin(everyone, earlier.person[earlier.variable == k]).astype(
            np.int8
        )
        for k, (name, (_, kind)) in enumerate(variables.items())
        if kind == "episodes" or k in earlier.variable
    }


def _events(people: People, person: np.ndarray, is_last: np.ndarray) -> Any:
    """How follow-up ended, in each person's last row, and no event in the others."""
    series, censored = settled(people.table[people.roles.event]), people.roles.censored
    levels = coding.levels_of(series)
    if censored is not None:
        nothing = coding.find_level(series, censored, "--censored")
    elif usual := [level for level in levels if level.casefold() in _NO_EVENT]:
        nothing = usual[0]
    elif levels == ["1"]:
        nothing, levels = "0", ["0", "1"]
    else:
        raise InputError(
            f"The column {series.name!r} has the values {listed(levels)}. "
            "Say which means no event with --censored."
        )
    codes = np.where(is_last, coding.positions(series, levels)[person], levels.index(nothing))
    if series.dtype.kind in "iuf":
        return pd.to_numeric(levels)[codes.astype(int)]
    return pd.Categorical.from_codes(codes.astype(int), levels)
