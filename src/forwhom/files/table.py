"""A file or a frame, in whatever state it comes, to one tidy table."""

import csv
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
from python_calamine import CalamineError

from forwhom.core.errors import InputError
from forwhom.core.questions import ask, asking
from forwhom.core.signatures import takes_options
from forwhom.files.cells import Hints, as_text, is_declared, level_text, tidy
from forwhom.files.columns import ID_NAME, as_frame, matching, require_columns
from forwhom.files.dates import SPREADSHEET, could_be_serial
from forwhom.files.delimited import OPENERS, open_text
from forwhom.files.limits import check_size
from forwhom.files.reading import Reading, by_column
from forwhom.files.recoding import changes_of, recoded
from forwhom.files.source import Source, open_frame, open_parquet
from forwhom.files.statistical import STATISTICAL, open_statistical
from forwhom.files.workbook import WORKBOOKS, open_workbook

_PARQUET = (".parquet", ".pq")
_OTHER_FORMATS = (".rds", ".rda", ".rdata", ".json", ".jsonl", ".pkl", ".feather", ".pdf", ".tar")
_DAMAGE = (
    *(OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    *(pa.ArrowException, CalamineError, pyreadstat.ReadstatError, pyreadstat.PyreadstatError),
)


class _Shared(dict):
    """pandas copies `attrs` at every step, which on a wide labelled table would take minutes."""

    def __deepcopy__(self, memo: dict) -> Self:
        return self


@takes_options(Reading)
def read_table(
    source: Any,
    reading: Reading | None = None,
    used: Iterable[str | None] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Read a file, or tidy a frame, as every command does.

    Parameters
    ----------
    source : path or DataFrame
        Delimited text, Excel, Parquet, Stata, SPSS or SAS; or a pandas or Polars frame.
    reading : Reading, optional
        A study's options, in place of `options`.
    used : list of str, optional
        The columns to read: names, patterns such as "lab_*", or "all", which is the default.

    Returns
    -------
    DataFrame
        Each column is numbers, dates or a Categorical. `attrs` holds their `labels`, their
        `value_labels` and what was `assumed`. A column that could be read in more than one way
        stays text, and its entry in `attrs["faults"]` is raised when an analysis needs its values.

    Examples
    --------
    >>> import forwhom as fw, pandas as pd
    >>> table = pd.DataFrame({"age": ["61", "999", "N/A"], "cost": ["$40", "$1,200.50", ""]})
    >>> fw.read_table(table, missing="age=999")
        age    cost
    0  61.0    40.0
    1   NaN  1200.5
    2   NaN     NaN
    """
    wanted = ["all"] if used is None else list(filter(None, used))
    table = Table(source, reading or Reading.parse(options), wanted)
    frame = table.read(wanted)
    check_matched([table])
    return frame


class Table:
    """An opened file or frame, and what is known of its columns before their cells are read."""

    def __init__(self, source: Any, reading: Reading, sought: Sequence[str]) -> None:
        """The names `sought` tell the right sheet and header row from others."""
        self.reading = reading
        self.title = str(source) if isinstance(source, str | os.PathLike) else "The table"
        with self._explained():
            self.source = _open(source, reading, sought)
        self.names = as_text(self.source.names).tolist()
        if not any(self.names):
            raise InputError(f"{self.title} has no column names. Give it a row of them.")
        self.changes = changes_of(reading, self.names)
        self.matched: set[tuple[str | None, str]] = set()
        self._latest_years = _latest_years(reading, self.names)
        named = [*self.changes, *self._latest_years, *by_column(reading.real, self.names)]
        named += [*reading.categorical, *reading.numeric, *reading.dates, *reading.label]
        require_columns(self.names, filter(None, named))
        self.positions: dict[str, int] = {}
        self.attrs: dict[str, Any] = {}

    def read(self, wanted: Sequence[str]) -> pd.DataFrame:
        """The columns `wanted`, whole and tidy. Any that are read for a check stay raw."""
        also = [*self.reading.also_read(), *self.reading.categorical, *self.changes]
        wanted = [*wanted, *(each for each in also if isinstance(each, str))]
        untidied = [each for each in also if isinstance(each, re.Pattern)]
        tidied = _choose(self.names, wanted, self.reading.duplicates)
        extra = [n for n in self.names if any(pattern.search(n) for pattern in untidied)]
        self.choose([*wanted, *(name for name in extra if self.names.count(name) == 1)])
        check_size(self.source.n_rows or 0, len(self.positions))
        parts: dict[str, list[pd.Series]] = {name: [] for name in self.positions}
        n_rows = 0
        for chunk in self.chunks():
            n_rows += len(next(iter(chunk.values())))
            check_size(n_rows, len(chunk))
            for name in parts:
                parts[name].append(chunk.pop(name))
        if not n_rows:
            raise InputError(
                "The table has column names but no rows. Check the export that made it."
            )
        columns, faults = {}, _Shared()
        for name in self.positions:
            columns[name] = cells = pd.concat(parts.pop(name), ignore_index=True)
            try:
                columns[name] = self.tidy(cells, self.hints(name)) if name in tidied else cells
            except InputError as fault:
                columns[name], faults[name] = cells.astype("string"), str(fault)
            pa.default_memory_pool().release_unused()
        frame = pd.DataFrame(columns, copy=False)
        frame.attrs = {**self.attrs, "faults": faults}
        return frame

    def choose(self, wanted: Sequence[str]) -> None:
        """Settle which columns to read, and gather what is known of them as a frame's `attrs`."""
        self.positions = _choose(self.names, wanted, self.reading.duplicates)
        source, labels, value_labels = self.source, _Shared(), _Shared()
        assumed = _Shared({"": list(source.notes.get("", ()))})
        for name, j in self.positions.items():
            stored = source.names[j]
            assumed[name] = list(source.notes.get(stored, ()))
            if label := self.reading.label.get(name, source.labels.get(stored)):
                labels[name] = " ".join(label.split())
            if codes := source.value_labels.get(stored):
                pairs = zip(as_text(codes), as_text(codes.values()), strict=True)
                value_labels[name] = {code: label for code, label in pairs if label}
        self.attrs = {"labels": labels, "value_labels": value_labels, "assumed": assumed}
        self.attrs["layout"] = source.layout

    def chunks(self, size: int | None = None) -> Iterator[dict[str, pd.Series]]:
        """The cells as they are stored, about `size` rows at a time."""
        with self._explained():
            for chunk in self.source.chunks(list(self.positions.values()), size):
                yield {n: cells.rename(n) for n, cells in zip(self.positions, chunk, strict=True)}

    def hints(self, name: str) -> Hints:
        return Hints(
            kind=self.reading.kind_of(name),
            decimal=self.reading.decimal,
            usual_mark=self.source.decimal,
            semicolons=self.source.semicolons,
            date_order=self.reading.date_order,
            latest_year=self._latest_years.get(name, self._latest_years.get(None)),
            clock=self.source.clocks.get(self.source.names[self.positions[name]]),
            value_labels=self.attrs["value_labels"].get(name, {}),
        )

    def tidy(self, cells: pd.Series, hints: Hints) -> pd.Series:
        """Some or all of a chosen column's cells, with --missing and --recode applied."""
        name = str(cells.name)
        notes = list(self.attrs["assumed"][name])
        if changes := self.changes.get(None, {}) | self.changes.get(name, {}):
            cells, found = recoded(cells, changes, hints)
            self.matched |= {(each, old) for each in (None, name) for old in found}
            notes += [_change_note(name, old, new) for old, new in changes.items() if old in found]
        if name in self.reading.numeric and _is_ordered_words(cells) and not hints.value_labels:
            cells = self._ranks(cells)
            notes.append(f"The categories of {name!r} were scored 1, 2, 3 and so on, in order.")
        cells = tidy(cells, hints, notes)
        if cells.dtype.kind in "if" and hints.kind is None:
            cells = self._unless_dates(cells)
        self.attrs["assumed"][name] = list(dict.fromkeys(notes))
        return cells

    def _unless_dates(self, numbers: pd.Series) -> pd.Series:
        name, values = str(numbers.name), numbers.to_numpy(float, na_value=np.nan)
        if name in self.reading.dates:
            return pd.Series(SPREADSHEET.times(values, name), numbers.index, name=name)
        if not (self.source.is_typed or ID_NAME.search(name)) and could_be_serial(values):
            raise InputError(
                f"The column {name!r} has numbers such as {np.nanmin(values):g}, which is how a "
                f"spreadsheet counts dates. If they are dates, add --dates {name}. If they are "
                f"amounts, add --numeric {name}."
            )
        return numbers

    def _ranks(self, cells: pd.Series) -> pd.Series:
        """Each rank keeps its word as a label, by which a "Refused" among them gets noticed."""
        words = enumerate(cells.cat.categories, start=1)
        self.attrs["value_labels"][cells.name] = {str(k): level_text(word) for k, word in words}
        return (cells.cat.codes + 1.0).where(cells.notna()).rename(cells.name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.title} is not {self.reading.encoding or 'in one encoding throughout'}. "
                "Name its encoding with --encoding, or save it again as UTF-8."
            ) from error
        except _DAMAGE as error:
            raise InputError(
                f"{self.title} could not be read ({error}). Check that it is whole, and that its "
                "name ends as its format's should. If its text is at fault, name its --encoding."
            ) from error


@asking()
def check_matched(tables: Sequence[Table]) -> None:
    """Refuse a --missing or --recode that changed nothing, for what it meant is still there."""
    changes = {
        (k, old): new for t in tables for k in t.changes for old, new in t.changes[k].items()
    }
    for (name, old), new in changes.items():
        if not any((name, old) in table.matched for table in tables):
            place = f"The column {name!r} never has" if name else "No column in use has"
            ask(
                f"{place} the value {old!r}, which {'--recode' if new else '--missing'} names. "
                "Correct it or leave it out. forwhom describe shows each column's values."
            )


def _open(source: Any, reading: Reading, wanted: Sequence[str]) -> Source:
    if not isinstance(source, str | os.PathLike):
        if not isinstance(frame := as_frame(source), pd.DataFrame):
            raise InputError(
                f"The table is a {type(source).__name__}. "
                "Give the path of a file, or a pandas or Polars DataFrame."
            )
        return open_frame(frame)
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {source}. Check its name and folder.")
    try:
        "".encode(reading.encoding or "utf-8")
    except LookupError, ValueError:
        raise InputError(
            f"There is no encoding {reading.encoding!r}. Try --encoding cp1252 or utf-16."
        ) from None
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return open_workbook(path, reading, wanted)
    if suffix in _PARQUET:
        return open_parquet(path)
    if suffix in STATISTICAL:
        return open_statistical(path, reading.encoding)
    inner = Path(path.stem).suffix.lower() if suffix in OPENERS else suffix
    if inner in _OTHER_FORMATS:
        raise InputError(
            f"forwhom does not read {inner} files. "
            "Export the table as CSV, Excel, Parquet, Stata, SPSS or SAS."
        )
    if inner in (*WORKBOOKS, *_PARQUET, *STATISTICAL):
        raise InputError(f"{path} is compressed, which only CSV and TSV may be. Unpack it first.")
    return open_text(path, reading, wanted)


def _choose(names: list[str], wanted: Sequence[str], duplicates: str | None) -> dict[str, int]:
    """The position of each column that is wanted. A column without a name is nobody's."""
    places: dict[str, list[int]] = {}
    for j, name in enumerate(names):
        if name:
            places.setdefault(name, []).append(j)
    chosen = {name for pattern in wanted for name in matching(places, pattern)}
    for name in places:
        if name in chosen and len(places[name]) > 1 and duplicates is None:
            first, second = (j + 1 for j in places[name][:2])
            raise InputError(
                f"Columns {first} and {second} are both named {name!r}. Rename one, or choose "
                "with --duplicates first or --duplicates last."
            )
    return {name: places[name][-(duplicates == "last")] for name in places if name in chosen}


def _latest_years(reading: Reading, names: list[str]) -> dict[str | None, int]:
    found = by_column(reading.latest_year, names)
    if not all(len(each) == 1 and re.fullmatch("[12][0-9]{3}", each[0]) for each in found.values()):
        raise InputError(
            f"--latest-year is {','.join(reading.latest_year)!r}. "
            "Give one year such as 2025, or one for each column, as in dob=2005."
        )
    return {name: int(each[0]) for name, each in found.items()}


def _change_note(name: str, old: str, new: str) -> str:
    return f"In {name!r}, {old!r} was {f'read as {new!r}' if new else 'counted as missing'}."


def _is_ordered_words(cells: pd.Series) -> bool:
    if not is_declared(cells) or not cells.cat.ordered:
        return False
    return bool(pd.to_numeric(as_text(cells.cat.categories), errors="coerce").isna().any())
