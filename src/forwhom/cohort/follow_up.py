"""From a table of follow-up to spells: start-stop rows, a row per visit, or a row per person."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort import coding
from forwhom.cohort.roles import choose_columns, design_faults, kept_rows, read_weights
from forwhom.cohort.spells import Spells
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.data.features import Column, Features
from forwhom.files.cells import level_text
from forwhom.files.columns import numbers, require_columns, settled

MAX_CAUSES = 8
_NO_EVENT = ("0", "false", "no", "censored")
_DAY = 86_400


@dataclass(frozen=True)
class SpellRoles:
    """Which column is which. The names are those of the command's options."""

    stop: str
    event: str
    id: str | None = None
    start: str | None = None
    visit: str | None = None
    origin: str | None = None
    cause: Any = None
    censored: Any = None
    covariates: Sequence[str] = ("all",)
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weights: str | None = None
    cluster: str | None = None
    strata: str | None = None

    @property
    def begins(self) -> str | None:
        """The column that says from when a row holds."""
        return self.visit or self.start

    @property
    def columns(self) -> list[str]:
        """The columns that have a role other than covariate."""
        times = self.begins, self.stop, self.origin
        design = self.weights, self.cluster, self.strata
        return [name for name in (self.id, *times, self.event, *design) if name]

    @classmethod
    def of(cls, named: Mapping[str, Any], columns: Collection[str]) -> SpellRoles:
        """Columns called "id" and "start" take those roles if no others were named."""
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in named if name not in known]:
            raise InputError(f"There is no option {unknown[0]!r}. Choose from: {', '.join(known)}.")
        given = {name: value for name, value in named.items() if value is not None}
        for name in {"covariates", "exclude", "categorical"} & set(given):
            names = [given[name]] if isinstance(given[name], str) else given[name]
            given[name] = tuple(map(str, names))
        if "start" in given and "visit" in given:
            raise InputError("Give --start for start-stop rows or --visit for visits, not both.")
        usual = ["id"] if "visit" in given else ["id", "start"]
        roles = cls(**{name: name for name in usual if name in columns} | given)
        if roles.visit and not roles.id:
            raise InputError("--visit needs --id, the column that says whose visit each row is.")
        return roles


def read_spells(
    table: pd.DataFrame,
    roles: SpellRoles,
    columns: tuple[Column, ...] | None = None,
    causes: tuple[str, ...] | None = None,
) -> Spells:
    """Check and encode the table. For new rows, give the `columns` and `causes` of the model."""
    design_names = [roles.weights, roles.cluster, roles.strata]
    require_columns(table.columns, [*roles.columns, *roles.categorical])
    features = Features.like(columns, table) if columns else _covariates(table, roles)
    causes = causes or _causes(table[roles.event], roles)
    people = table[roles.id] if roles.id else np.arange(len(table))
    subject = pd.factorize(people, sort=True)[0]
    start, stop = _times(table, roles, subject)
    flags = [k * coding.flags(table[roles.event], c) for k, c in enumerate(causes, start=1)]
    event = np.sum(flags, axis=0)
    faults = {"identifier missing": subject < 0, "time missing": np.isnan(start + stop)}
    if not roles.visit:
        faults["event missing"] = np.isnan(event)
    rows, left_out = kept_rows(faults)
    rows = _in_order(rows, subject, start)
    layout = _Layout(table, roles, rows, subject[rows], start[rows], stop[rows], event[rows])
    if len(rows) < len(table) or (np.diff(rows) < 0).any():
        features = features.take(rows)
    if roles.visit:
        layout, features = layout.between_visits(), carried_forward(features, layout.subject)
    layout.check()
    kept, more = kept_rows(layout.faults())
    by_design = [table[name].iloc[rows[kept]] if name else None for name in design_names]
    spells = Spells(
        features if len(kept) == len(rows) else features.take(kept),
        layout.start[kept],
        layout.stop[kept],
        layout.event[kept].astype(np.int8),
        layout.subject[kept],
        _design(layout.subject[kept], *by_design),
        causes,
        left_out + more,
    )
    layout.check_constant(spells.design.clusters, kept, roles.cluster, roles.strata)
    return spells


def carried_forward(features: Features, subject: np.ndarray) -> Features:
    """Gaps filled from the same subject's earlier rows, never from later ones."""
    filled = pd.DataFrame(features.values, copy=False).groupby(subject).ffill()
    return replace(features, values=np.asfortranarray(filled))


def has_dates(series: pd.Series) -> bool:
    return settled(series).dtype.kind in "mM"


def time_since(table: pd.DataFrame, name: str, origin: str | None) -> np.ndarray:
    """A column of times as numbers: as it is, or counted from `origin`, in days for dates."""
    require_columns(table.columns, filter(None, [name, origin]))
    series = settled(table[name])
    if origin is not None:
        _check_alike(table, name, origin)
        return (_seconds(series) - _seconds(table[origin])) / (_DAY if has_dates(series) else 1)
    if series.dtype.kind == "M":
        raise InputError(
            f"The column {name!r} holds dates, and nothing says when follow-up began. Name the "
            "column of entry dates with --origin, or give the days since entry instead."
        )
    return _seconds(series) / (_DAY if has_dates(series) else 1)


def _seconds(series: pd.Series) -> np.ndarray:
    """Dates and durations in seconds, in which differences are exact. Numbers stay as they are."""
    series = settled(series)
    if series.dtype.kind == "M":
        series = series - pd.Timestamp(0, tz=series.dt.tz)
    return series.dt.total_seconds().to_numpy(float) if has_dates(series) else numbers(series)


def _check_alike(table: pd.DataFrame, first: str, second: str) -> None:
    kinds = [settled(table[name]).dtype.kind for name in (first, second)]
    if kinds[0] != kinds[1] and {"m", "M"} & set(kinds):
        raise InputError(
            f"The times {first!r} and {second!r} are of different kinds. "
            "Give both as dates, or both as numbers."
        )


def _times(
    table: pd.DataFrame, roles: SpellRoles, subject: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """When rows begin and end. Without an origin, dates count from each subject's first."""
    if roles.begins is None:
        return np.zeros(len(table)), time_since(table, roles.stop, roles.origin)
    _check_alike(table, roles.begins, roles.stop)
    if roles.origin is None and settled(table[roles.stop]).dtype.kind == "M":
        start, stop = _seconds(table[roles.begins]), _seconds(table[roles.stop])
        entry = pd.Series(start).groupby(subject).transform("min").to_numpy()
        return (start - entry) / _DAY, (stop - entry) / _DAY
    start, stop = (time_since(table, name, roles.origin) for name in (roles.begins, roles.stop))
    return start, stop


def _in_order(rows: np.ndarray, subject: np.ndarray, start: np.ndarray) -> np.ndarray:
    who, when = np.diff(subject[rows]), np.diff(start[rows])
    if np.all((who > 0) | ((who == 0) & (when > 0))):
        return rows
    return rows[np.lexsort([start[rows], subject[rows]])]


def _covariates(table: pd.DataFrame, roles: SpellRoles) -> Features:
    names = choose_columns(list(table.columns), roles.covariates, roles.exclude, roles.columns)
    if clash := [name for name in names if name in (roles.stop, roles.event, roles.id)]:
        raise InputError(
            f"The column {clash[0]!r} is the identifier, the event or the end of follow-up, and "
            "would give the outcome away. Remove it from the covariates."
        )
    return Features.of(table[names], [name for name in roles.categorical if name in names])


def _causes(series: pd.Series, roles: SpellRoles) -> tuple[str, ...]:
    """The value of the event of interest, then those of the events that compete with it."""
    cause = coding.yes_level(series, roles.cause, "--cause")
    others = [level for level in coding.levels_of(series) if level != cause]
    if roles.censored is not None:
        nothing = [coding.find_level(series, roles.censored, "--censored")]
    else:
        nothing = [each for each in others if len(others) == 1 or each.casefold() in _NO_EVENT]
    if cause in nothing:
        raise InputError(f"--cause and --censored are both {cause!r}. Change one.")
    if (others and not nothing) or len(others) > MAX_CAUSES:
        raise InputError(
            f"The column {series.name!r} has the values {coding.listed([cause, *others])}. Say "
            "which means no event with --censored. The others count as competing causes, of "
            f"which there may be {MAX_CAUSES} in all."
        )
    return cause, *(level for level in others if level not in nothing)


def _design(subject: np.ndarray, weights: Any, cluster: Any, strata: Any) -> Design:
    weights = None if weights is None else read_weights(weights)
    return Design.of(len(subject), weights, subject if cluster is None else cluster, strata)


@dataclass(frozen=True, eq=False)
class _Layout:
    """The table's `rows` in order of subject and time, and the faults that they can have."""

    table: pd.DataFrame
    roles: SpellRoles
    rows: np.ndarray
    subject: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray

    def between_visits(self) -> _Layout:
        """Each visit holds until the next one, or until the end of follow-up."""
        roles, continues = self.roles, np.append(np.diff(self.subject) == 0, False)
        self._refuse(
            continues[:-1] & (np.diff(self.stop) != 0),
            f"has two different ends of follow-up in {roles.stop!r}",
            "With --visit, every row of a subject needs the same one.",
        )
        self._refuse(
            continues[:-1] & (np.diff(self.start) == 0),
            f"has two visits at the same {roles.visit!r}",
            "Merge them, or remove one.",
        )
        self._refuse(
            continues[:-1] & (self.event[:-1] > 0) & (np.diff(self.event) != 0),
            f"has an event in {roles.event!r} that is gone or different at the next visit",
            "With --visit it says how follow-up ended. For repeated events, use start-stop rows.",
        )
        outcome = self.event[~continues][np.cumsum(~continues) - ~continues]
        stop = np.where(continues, np.minimum(np.roll(self.start, -1), self.stop), self.stop)
        event = outcome * ((stop == self.stop) & (self.start < stop))
        return replace(self, stop=np.maximum(stop, self.start), event=event)

    def check(self) -> None:
        begins = repr(self.roles.begins) if self.roles.begins else "the start of follow-up"
        self._refuse(
            self.stop < self.start,
            f"has a reversed interval: {self.roles.stop!r} is before {begins}",
            "Correct the times.",
            span=1,
        )
        if self.roles.start:
            self._refuse(
                (self.stop == self.start) & (self.event > 0),
                "has an event in an interval of no length",
                "Move the event to the subject's row that ends then, or lengthen the interval.",
                span=1,
            )
        lasting = np.flatnonzero(self.stop > self.start)
        start, stop = self.start[lasting], self.stop[lasting]
        slack = 1e-9 * (stop - start)[:-1]  # times that were computed may differ by rounding
        remedy = "One row must end before the next begins: correct the times, or remove a copy."
        self._refuse(
            (np.diff(self.subject[lasting]) == 0) & (start[1:] < stop[:-1] - slack),
            "has overlapping intervals",
            remedy if self.roles.begins else "Say when each row begins, with --start or --visit.",
            among=lasting,
        )

    def check_constant(self, clusters: np.ndarray, kept: np.ndarray, *names: str | None) -> None:
        self._refuse(
            (np.diff(self.subject[kept]) == 0) & (np.diff(clusters) != 0),
            f"changes its {' or '.join(repr(name) for name in names if name)}",
            "A subject must stay in one cluster and stratum: use those of the first row.",
            among=kept,
        )

    def faults(self) -> dict[str, np.ndarray]:
        roles, empty = self.roles, self.stop == self.start
        reason = "visit at or after the end of follow-up" if roles.visit else "no time at risk"
        faults = {"event missing": np.isnan(self.event), reason: empty}
        of_design = design_faults(self.table, roles.weights, roles.cluster, roles.strata)
        return faults | {name: marked[self.rows] for name, marked in of_design.items()}

    def _refuse(
        self, bad: np.ndarray, fault: str, remedy: str, span: int = 2, among: Any = slice(None)
    ) -> None:
        """Name the first bad row, and with a `span` of 2 the row that follows it in time."""
        if not bad.any():
            return
        rows = np.sort(self.rows[among][bad.argmax() :][:span])
        who = "A subject"
        if self.roles.id:
            who = f"Subject {level_text(self.table[self.roles.id].iloc[rows[0]])!r}"
        where = f"row{'s' * (span - 1)} {' and '.join(str(row + 1) for row in rows)}"
        others = f", the first of {bad.sum():,} such faults" if bad.sum() > 1 else ""
        raise InputError(f"{who} {fault} ({where}, counting from 1{others}). {remedy}")
