"""`timeline`: read the tables, join them, and write the rows."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from forwhom.cohort.records import Kind, People, RecordRoles, Records, join_records
from forwhom.core.atomic import check_replaceable, replacing
from forwhom.core.errors import InputError
from forwhom.core.progress import announce
from forwhom.core.signatures import takes_options
from forwhom.files.cells import tidy
from forwhom.files.columns import require_columns
from forwhom.files.reading import Reading
from forwhom.files.table import Table, check_matched
from forwhom.study.table_file import check_format, write_parts
from forwhom.study.timeline_options import TimelineOptions

_WHAT = "to be replaced without --overwrite"
# The character that ends a column's name in each option that may name one.
_BY_COLUMN = {
    "missing": "=",
    "real": "=",
    "latest_year": "=",
    "recode": ":",
    "categorical": None,
    "numeric": None,
}


@takes_options(TimelineOptions)
def timeline(
    people: Any,
    *,
    measurements: Any = None,
    events: Any = None,
    episodes: Any = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Join a table of people and long tables of their records into start-stop rows.

    Values from before entry become the baseline. Values are carried forward, and never back.
    Times are all numbers or all dates. Dates become days since entry.

    Parameters
    ----------
    people : DataFrame or path
        One row for each person. Its other columns are copied to each of the person's rows.
    measurements, events, episodes : table, list of tables, or dict
        Values that hold until the next; events that switch a flag on for good; and episodes that
        switch one on for a while. A dict names the one kind of record in each of its tables.
        Without a `name`, each column of a table of measurements is a measurement.
    out : path, optional
        A .csv or .parquet file to write the rows to.
    overwrite : bool
        Whether `out` may replace a file.

    Returns
    -------
    DataFrame
        The rows, for `analyze_hazard` and `emulate`. `attrs["counts"]` says, table by table, how
        many records were not used and why.

    Examples
    --------
    >>> import forwhom as fw, pandas as pd
    >>> people = pd.DataFrame({"id": [1], "days": [90], "died": [1]})
    >>> labs = pd.DataFrame({"id": [1, 1], "day": [-5, 30], "sbp": [150, 135]})
    >>> fw.timeline(people, id="id", stop="days", event="died", measurements=labs, time="day")
       id  start  stop  died    sbp
    0   1    0.0  30.0     0  150.0
    1   1   30.0  90.0     1  135.0
    """
    chosen = TimelineOptions.parse(options)
    given: dict[Kind, Any] = {"measurements": measurements, "events": events, "episodes": episodes}
    sources = [(kind, *each) for kind, tables in given.items() for each in _listed(tables)]
    path = None if out is None else Path(out).expanduser()
    if path:
        _check_out(path, overwrite, [people, *(source for _, _, source in sources)])
    rows = _joined(people, sources, chosen)
    if path:
        announce("Writing the rows")
        with replacing(path, lambda _: overwrite, _WHAT) as file:
            write_parts(file, [rows], path.suffix)
    return rows


def summary(rows: pd.DataFrame) -> str:
    lines = [f"{len(rows):,} rows for {rows.iloc[:, 0].nunique():,} people."]
    for title, counts in rows.attrs["counts"].items():
        lines += [f"{title}:", *(f"  {n:>11,}  {reason}" for reason, n in counts.items())]
    return "\n".join(lines)


def _joined(
    people: Any, sources: list[tuple[Kind, str | None, Any]], options: TimelineOptions
) -> pd.DataFrame:
    announce("Reading the tables")
    roles = RecordRoles(**{each.name: getattr(options, each.name) for each in fields(RecordRoles)})
    files = [people, *(source for _, _, source in sources)]
    if _has_leading_zeros(Table(people, _readings(files, options)[0], [options.id]), options.id):
        options = options.model_copy(update={"categorical": [*options.categorical, options.id]})
    readings = _readings(files, options)
    opened = [Table(file, how, [options.id]) for file, how in zip(files, readings, strict=True)]
    table = opened[0].read([options.id, "all"])
    cohort = People.of(table, roles)
    tables = [
        _records(kind, f"table {k + 1} ({kind})", variable, source, opened[k + 1], options.id)
        for k, (kind, variable, source) in enumerate(sources)
    ]
    check_matched(opened)
    announce("Joining")
    rows = join_records(cohort, tables)
    counts = {"people": {"records": len(table), **dict(cohort.left_out)}}
    counts |= {each.title: {"records": each.counts["records"], **+each.counts} for each in tables}
    counts |= {"ties": ties} if (ties := rows.attrs["ties"]) else {}
    unit = {} if cohort.origin is None else {"stop": "time since entry (days)"}
    rows.attrs = {"counts": counts, "labels": {**table.attrs["labels"], **unit, **options.label}}
    return rows


def _has_leading_zeros(people: Table, id: str) -> bool:
    """Whether identifiers such as 007 must stay text. Others are much quicker as numbers."""
    people.choose([id])
    return any(chunk[id].astype("string").str.match(r"0\d").any() for chunk in people.chunks())


def _records(
    kind: Kind, title: str, variable: str | None, source: Any, opened: Table, id: str
) -> Records:
    def tidied(cells: pd.Series) -> pd.Series:
        if cells.name not in table.attrs["faults"]:
            cells = cells.astype("string")  # its categories are those of other names too
            return tidy(cells)
        return opened.tidy(cells, opened.hints(str(cells.name)))

    table = opened.read([id, "all"])
    title = str(source) if isinstance(source, str | os.PathLike) else title
    return Records(kind, title, table, tidied, variable)


def _listed(tables: Any) -> list[tuple[str | None, Any]]:
    """Each table, after the name of its records if it was given one."""
    if isinstance(tables, Mapping):
        return [(str(name), table) for name, table in tables.items()]
    if isinstance(tables, list | tuple):
        return [pair for each in tables for pair in _listed(each)]
    if isinstance(tables, str) and "=" in tables and not Path(tables).exists():
        name, _, path = tables.partition("=")
        return [(name.strip(), path)]
    return [] if tables is None else [(None, tables)]


def _readings(sources: list[Any], options: TimelineOptions) -> list[Reading]:
    """How to read each table. An option that names a column goes to the tables that have it."""
    shared = options.model_dump(include=set(Reading.model_fields) - {"label", *_BY_COLUMN})
    column = {
        (option, entry): entry if mark is None else entry.partition(mark)[0].strip()
        for option, mark in _BY_COLUMN.items()
        for entry in getattr(options, option)
        if mark is None or mark in entry
    }
    if not column:
        return [Reading.parse(shared | options.model_dump(include=set(_BY_COLUMN)))] * len(sources)
    names = [Table(source, Reading.parse(shared), [options.id]).names for source in sources]
    require_columns([name for each in names for name in each], column.values())
    return [
        Reading.parse(
            shared
            | {
                option: [
                    e for e in getattr(options, option) if column.get((option, e), own[0]) in own
                ]
                for option in _BY_COLUMN
            }
        )
        for own in names
    ]


def _check_out(path: Path, overwrite: bool, sources: list[Any]) -> None:
    check_format(path)
    inputs = [Path(s).expanduser().resolve() for s in sources if isinstance(s, str | os.PathLike)]
    if path.resolve() in inputs:
        raise InputError(f"--out is {path}, one of the tables to be read. Choose another name.")
    check_replaceable(path, lambda _: overwrite, _WHAT)
