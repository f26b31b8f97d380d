"""Finding the table in delimited text and in workbooks, where titles and notes may surround it."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from python_calamine import CalamineWorkbook

from forwhom.core.errors import InputError
from forwhom.files import notation
from forwhom.files.cells import level_text, listed
from forwhom.files.reading import Reading
from forwhom.files.source import HEAD_ROWS, Chunk, Source

BLOCK_BYTES = 4 << 20
_MOST_TITLE_ROWS = 50
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        names = [name for name in names if not name.endswith("/")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unzip it and name the table.")
        return archive.open(names[0])


OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def _bytes(path: Path) -> Any:
    opener = OPENERS.get(path.suffix.lower())
    return opener(path) if opener else path.open("rb")


def open_text(path: Path, reading: Reading, names: Collection[str]) -> Source:
    encoding = reading.encoding or "utf-8"
    with io.TextIOWrapper(_bytes(path), encoding) as text:
        lines = list(islice(text, HEAD_ROWS + (reading.header_row or 0)))
    if "".join(lines[:2]).count("\0") > len("".join(lines[:2])) / 4:
        raise UnicodeError
    lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
    delimiter = _delimiter(lines, reading.delimiter)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, ends = [], []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    top = _header_position(rows, reading.header_row, names)
    body = [row for row in rows[top + 1 :] if any(cell.strip() for cell in row)]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(rows[top])
    header = rows[top] + [""] * (width - len(rows[top]))
    if any(cell.strip() for cell in header[width:]) or (len(header) - len(rows[top])) > 1:
        raise InputError(
            f"The header of {path} has {len(rows[top])} fields, but its rows have {width}. "
            "Name the header with --header-row, or the separator with --delimiter."
        )
    if width > len(rows[top]) and any(row[-1].strip() for row in body):
        header = ["", *rows[top]]  # R's write.table gives its row names no heading
    mark = _decimal_mark(body)
    layout = _Layout(path, encoding, delimiter, ends[top], width)
    # Between commas, a quoted "1,2" is as likely to be a list of answers as a number.
    mark = None if mark == delimiter else mark
    found = f"fields separated by {delimiter!r}, column names in row {top + 1}"
    return Source(header[:width], layout.chunks, decimal=mark, layout=found)


def _delimiter(lines: list[str], given: str | None) -> str:
    """The separator that gives the most rows of one width."""
    if given is not None:
        given = "\t" if given in ("tab", "\\t") else given
        if len(given) != 1 or not given.isascii() or given in '"\r\n':
            raise InputError(f"--delimiter is {given!r}. Give one character such as ';', or 'tab'.")
        return given

    def agreeing(delimiter: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter))
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max("\t;|,", key=agreeing)


class _Layout:
    """Where the cells of a delimited file are."""

    def __init__(self, path: Path, encoding: str, delimiter: str, skip: int, width: int) -> None:
        self.path, self.encoding, self.delimiter = path, encoding, delimiter
        self.skip, self.width = skip, width

    def chunks(self, positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        """Every cell as text, so that no chunk decides a column's type."""
        first = None
        for batch in self._batches():
            if len(batch := _without_empty_rows(batch)):
                first = batch.column(0)
                self._refuse_swallowed_rows(batch)
                yield [pd.Series(pd.arrays.ArrowExtensionArray(batch[j])) for j in positions]
        if first is not None:
            _refuse_totals(first[-20:].to_pylist())

    def _refuse_swallowed_rows(self, batch: pa.RecordBatch) -> None:
        """A stray quote makes one cell of all the rows up to the next, and no row looks ragged."""
        for column in batch.columns:
            if not (np.frombuffer(column.buffers()[2] or b"", np.uint8) == ord("\n")).any():
                continue
            cells = pc.utf8_rtrim_whitespace(column)
            lines, marks = (pc.count_substring(cells, c).to_numpy() for c in ("\n", self.delimiter))
            if (whole_rows := (lines > 0) & (marks == lines * (self.width - 1))).any():
                raise InputError(
                    f"A quote in {self.path} is not closed, and runs over the rows that follow: "
                    f"{cells[int(whole_rows.argmax())].as_py()[:60]!r}. Close or delete it."
                )

    def _batches(self) -> Iterator[pa.RecordBatch]:
        ragged = []

        def on_ragged(row: Any) -> str:
            if not row.text.strip(f' \t\x1a"{self.delimiter}'):
                return "skip"
            ragged.append(row)
            return "error"

        names = [str(j) for j in range(self.width)]
        with _bytes(self.path) as stream:
            try:
                yield from pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,
                        block_size=BLOCK_BYTES,
                        skip_rows=self.skip,
                        column_names=names,
                        encoding=self.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=on_ragged,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
            except pa.ArrowInvalid as error:
                if "invalid UTF8" in str(error):
                    raise UnicodeError from error
                if ragged:
                    raise InputError(
                        f"Row {ragged[0].number} of {self.path} has {ragged[0].actual_columns} "
                        f"fields where the others have {self.width}: {ragged[0].text[:60]!r}. "
                        f"Correct or delete that row. A value that holds {self.delimiter!r} "
                        "needs quotes, with no space before them."
                    ) from error
                if "Empty CSV" not in str(error) and "skip initial" not in str(error):
                    raise


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = np.ones(len(batch), bool)
    for column in batch.columns:
        empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if not empty.any():
            return batch
    return batch.filter(~empty)


def open_workbook(path: Path, reading: Reading, names: Collection[str]) -> Source:
    with CalamineWorkbook.from_path(path) as book:
        sheet = reading.sheet or _only_fitting_sheet(book, names)
        if sheet not in book.sheet_names:
            numbered = {str(k): name for k, name in enumerate(book.sheet_names, start=1)}
            if sheet not in numbered:
                choices = listed(book.sheet_names, 20)
                raise InputError(f"There is no sheet {sheet!r}. Set --sheet to one of: {choices}.")
            sheet = numbered[sheet]
        rows = _sheet_rows(book, sheet)
    top = _header_position(rows[: HEAD_ROWS + (reading.header_row or 0)], reading.header_row, names)
    body = [row for row in rows[top + 1 :] if _filled(row)]
    _refuse_totals([_filled(row)[0] for row in body[-20:]])

    def chunks(positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        yield [pd.Series([None if row[j] == "" else row[j] for row in body]) for j in positions]

    found = f"sheet {sheet!r}, column names in row {top + 1}"
    return Source(rows[top], chunks, decimal=_decimal_mark(body[:HEAD_ROWS]), layout=found)


def _sheet_rows(book: CalamineWorkbook, sheet: str, most: int | None = None) -> list[list[Any]]:
    cells = book.get_sheet_by_name(sheet, load_merged_cells=False)
    return cells.to_python(skip_empty_area=False, nrows=most)


def _only_fitting_sheet(book: CalamineWorkbook, names: Collection[str]) -> str:
    """The sheet with the most of the columns asked for. A sheet of one column is notes."""
    fits = {}
    for sheet in book.sheet_names:
        rows = _sheet_rows(book, sheet, _MOST_TITLE_ROWS)
        is_table = sum(len(_filled(row)) > 1 for row in rows) > 1
        fits[sheet] = max((_hits(row, names) for row in rows), default=0), is_table, bool(rows)
    best = [sheet for sheet, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"Several sheets could hold the table: {listed(best, 20)}. "
            "Name the one that does with --sheet."
        )
    return best[0]


def _filled(row: Sequence[Any]) -> list[Any]:
    return [cell for cell in row if not isinstance(cell, str) or cell.strip()]


def _hits(row: Sequence[Any], names: Collection[str]) -> int:
    return len({level_text(cell).strip() for cell in row}.intersection(names))


def _header_position(rows: list[list[Any]], given: int | None, names: Collection[str]) -> int:
    """The row that has most of the columns asked for, or else the first that is nearly full."""
    widest = max((len(_filled(row)) for row in rows), default=0)
    if widest == 0:
        raise InputError("The file is empty. Check the export that made it.")
    if given is not None:
        if given > len(rows):
            raise InputError(f"--header-row is {given}, but there are only {len(rows)} rows.")
        return given - 1

    def fit(k: int) -> tuple[int, bool]:
        filled = len(_filled(rows[k]))
        return _hits(rows[k], names), filled > 0.7 * widest or filled >= max(2, widest - 1)

    return max(range(min(len(rows), _MOST_TITLE_ROWS)), key=fit)


def _decimal_mark(rows: list[list[Any]]) -> str | None:
    typed = (cell for row in rows for cell in row if isinstance(cell, str))
    marked = [cell for cell in typed if "," in cell or "." in cell]
    return notation.decimal_mark(pd.Series(marked[:5000], dtype="string"))


def _refuse_totals(first_cells: list[Any]) -> None:
    """A row of totals would pass for a patient, if the column that says so is not in the study."""
    is_total = [str(cell).strip(" :").lower() in _TOTALS for cell in first_cells]
    if len(is_total) > 2 and is_total[-1] and not any(is_total[:-2]):
        raise InputError(
            f"The last row starts with {first_cells[-1]!r}, so it seems to sum up the others. "
            "Delete it from the file."
        )
