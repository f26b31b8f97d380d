"""A file or a frame, in whatever state it comes, to one tidy table."""

import codecs
import csv
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyreadstat
from python_calamine import CalamineError

from forwhom.core.errors import InputError
from forwhom.files import grids, notation
from forwhom.files.cells import Hints, level_text, tidy
from forwhom.files.columns import as_frame, matching, require_columns
from forwhom.files.limits import check_size
from forwhom.files.reading import Reading
from forwhom.files.source import STATISTICAL, Source, open_frame, open_parquet, open_statistical

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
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


def read_table(
    source: Any, reading: Reading | None = None, used: Iterable[str | None] | None = None
) -> pd.DataFrame:
    """Read the columns `used` (names, globs or "all") of a file, or of a pandas or Polars frame.

    Each becomes numbers, dates or a Categorical, and `attrs` holds their `labels` and
    `value_labels`. A column that could be read in more than one way stays as it was, and its entry
    in `attrs["faults"]` is raised once it is used as more than an identifier.
    """
    reading = reading or Reading.parse({})
    wanted = ["all"] if used is None else [*filter(None, used), *reading.categorical]
    table = Table(source, reading, wanted)
    table.choose(wanted)
    parts: dict[str, list[pd.Series]] = {name: [] for name in table.positions}
    n_rows = 0
    for chunk in table.chunks():
        n_rows += len(next(iter(chunk.values())))
        check_size(n_rows, len(chunk))
        for name in parts:
            parts[name].append(chunk.pop(name))
    if not n_rows:
        raise InputError("The table has column names but no rows. Check the export that made it.")
    columns, faults = {}, {}
    for name in table.positions:
        column = pd.concat(parts.pop(name), ignore_index=True)
        try:
            columns[name] = tidy(column, table.hints(name))
        except InputError as fault:
            columns[name], faults[name] = column, str(fault)
        pa.default_memory_pool().release_unused()
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = {**table.attrs, "faults": _Shared(faults)}
    return frame


class Table:
    """An opened file or frame, and what is known of its columns before their cells are read."""

    def __init__(self, source: Any, reading: Reading, sought: Sequence[str]) -> None:
        """The names `sought` tell the right sheet and header row from others."""
        self.reading = reading
        self.title = str(source) if isinstance(source, str | os.PathLike) else "The table"
        with self._explained():
            self.source = _open(source, reading, sought)
        self.names = _clean(self.source.names)
        if not any(self.names):
            raise InputError(f"{self.title} has no column names. Give it a row of them.")
        require_columns(self.names, [*reading.categorical, *reading.numeric, *reading.label])
        self._replacements = _replacements(reading, self.names)
        self.positions: dict[str, int] = {}
        self.attrs: dict[str, Any] = {}

    def choose(self, wanted: Sequence[str]) -> None:
        """Settle which columns to read, and gather their labels as a frame's `attrs`."""
        self.positions = _choose(self.names, wanted, self.reading.duplicates)
        labels, value_labels = _Shared(), _Shared()
        for name, j in self.positions.items():
            if label := self.reading.label.get(name, self.source.labels.get(self.source.names[j])):
                labels[name] = " ".join(label.split())
            if codes := self.source.value_labels.get(self.source.names[j]):
                pairs = zip(_clean(codes), _clean(codes.values()), strict=True)
                value_labels[name] = {code: label for code, label in pairs if label}
        self.attrs = {"labels": labels, "value_labels": value_labels, "layout": self.source.layout}

    def chunks(self, size: int | None = None) -> Iterator[dict[str, pd.Series]]:
        """The cells as they are stored, about `size` rows at a time."""
        with self._explained():
            for chunk in self.source.chunks(list(self.positions.values()), size):
                yield {n: cells.rename(n) for n, cells in zip(self.positions, chunk, strict=True)}

    def hints(self, name: str) -> Hints:
        reading = self.reading
        hints = Hints(
            decimal=reading.decimal or self.source.decimal,
            date_order=reading.date_order,
            replace={**self._replacements.get(None, {}), **self._replacements.get(name, {})},
            value_labels=self.attrs["value_labels"].get(name, {}),
        )
        if name in reading.numeric:
            return replace(hints, kind="number")
        return replace(hints, kind="category") if name in reading.categorical else hints

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.title} is not {self.reading.encoding or 'UTF-8'} text. Name its encoding "
                "with --encoding: cp1252 is usual on Windows, and utf-16 for 'Unicode text'."
            ) from error
        except _DAMAGE as error:
            remedy = "Check that it is whole, and that its name ends as its format's should"
            if "encoding" in str(error):
                remedy = "Name its encoding, for example with --encoding cp1252"
            raise InputError(f"{self.title} could not be read ({error}). {remedy}.") from error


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
        codecs.lookup(reading.encoding or "utf-8")
    except LookupError:
        raise InputError(
            f"There is no encoding {reading.encoding!r}. Try --encoding cp1252 or utf-16."
        ) from None
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        return grids.open_workbook(path, reading, wanted)
    if suffix in _PARQUET:
        return open_parquet(path)
    if suffix in STATISTICAL:
        return open_statistical(path, reading.encoding)
    inner = Path(path.stem).suffix.lower() if suffix in grids.OPENERS else suffix
    if inner in _OTHER_FORMATS:
        raise InputError(
            f"forwhom does not read {inner} files. "
            "Export the table as CSV, Excel, Parquet, Stata, SPSS or SAS."
        )
    if inner in (*_WORKBOOKS, *_PARQUET, *STATISTICAL):
        raise InputError(f"{path} is compressed, which only CSV and TSV may be. Unpack it first.")
    return grids.open_text(path, reading, wanted)


def _clean(values: Iterable[Any]) -> list[str]:
    return notation.clean(pd.Series(map(level_text, values), dtype="string")).tolist()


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


def _replacements(reading: Reading, names: list[str]) -> dict[str | None, dict[str, str]]:
    """Old and new text by column, with None for every column. A missing code's new text is ""."""
    found: dict[str | None, dict[str, str]] = {}
    for entry in reading.missing:
        name, _, code = (part.strip() for part in entry.partition("="))
        if code and name not in ("", "<", ">"):
            require_columns(names, [name])
            found.setdefault(name, {})[code] = ""
        else:
            found.setdefault(None, {})[entry.strip()] = ""
    for entry in reading.recode:
        name, _, change = entry.partition(":")
        old, _, new = change.rpartition("=")
        if not old.strip():
            raise InputError(f"--recode is {entry!r}. Write it as COLUMN:OLD=NEW: 'crp:<5=2.5'.")
        require_columns(names, [name.strip()])
        found.setdefault(name.strip(), {})[old.strip()] = new.strip()
    return found
