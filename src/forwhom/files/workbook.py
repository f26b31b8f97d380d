"""Excel and OpenDocument workbooks."""

import datetime
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook

from forwhom.core.errors import InputError
from forwhom.files import notation
from forwhom.files.cells import listed
from forwhom.files.header import MOST_TITLE_ROWS, Header, count_names, filled, refuse_totals
from forwhom.files.reading import Reading
from forwhom.files.source import HEAD_ROWS, Chunk, Source

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_workbook(path: Path, reading: Reading, sought: Collection[str]) -> Source:
    has_merges = path.suffix.lower() != ".ods"  # the library cannot tell those of OpenDocument
    with CalamineWorkbook.from_path(path) as book:
        name = _named_sheet(book, reading.sheet) if reading.sheet else _fitting_sheet(book, sought)
        sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
        rows = sheet.to_python(skip_empty_area=False)
        merged = sheet.merged_cell_ranges if has_merges else []
    for (top, left), (bottom, _) in merged:
        _spread(rows, top, left, bottom, left)
    header = Header.find(rows[: HEAD_ROWS + (reading.header_row or 0)], reading.header_row, sought)
    merged = [each for each in merged if each[0][0] > header.last]
    for (top, left), (bottom, right) in merged:
        if any(filled(row[:left] + row[right + 1 :]) for row in rows[top : top + 1]):  # no footnote
            _spread(rows, top, left, bottom, right)
    body = [row for row in rows[header.last + 1 :] if filled(row)]
    refuse_totals([filled(row)[0] for row in body[-20:]])

    def chunks(positions: Sequence[int], size: int | None) -> Iterator[Chunk]:
        yield [pd.Series([_value(row[j]) for row in body]) for j in positions]

    spread = ["A merged cell's value was given to each cell that it covers."] if merged else []
    return Source(
        rows[header.names],
        chunks,
        notes={"": [*header.notes, *spread]},
        n_rows=len(body),
        decimal=notation.decimal_mark(body[:HEAD_ROWS]),
        is_typed=False,
        layout=f"sheet {name!r}, {header.layout}",
    )


def _spread(rows: list[list[Any]], top: int, left: int, bottom: int, right: int) -> None:
    """A merged cell is stored in its first corner alone."""
    for row in rows[top : bottom + 1]:
        for j in range(left, min(right + 1, len(row))):
            row[j] = rows[top][left]


def _value(cell: Any) -> Any:
    """A duration under a day comes as a time of day, in some formats."""
    if isinstance(cell, datetime.time):
        return datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    return None if cell == "" else cell


def _named_sheet(book: CalamineWorkbook, given: str) -> str:
    known = {str(k): name for k, name in enumerate(book.sheet_names, start=1)}
    known |= {name: name for name in book.sheet_names}
    if given not in known:
        choices = listed(book.sheet_names, 20)
        raise InputError(f"There is no sheet {given!r}. Set --sheet to one of: {choices}.")
    return known[given]


def _fitting_sheet(book: CalamineWorkbook, sought: Collection[str]) -> str:
    """The sheet with the most of the columns asked for. A sheet of one column is notes."""
    fits = {}
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, nrows=MOST_TITLE_ROWS)
        is_table = sum(len(filled(row)) > 1 for row in rows) > 1
        fits[name] = (
            max((count_names(row, sought) for row in rows), default=0),
            is_table,
            bool(rows),
        )
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"Several sheets could hold the table: {listed(best, 20)}. "
            "Name the one that does with --sheet."
        )
    return best[0]
