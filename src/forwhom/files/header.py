"""Finding the table in a grid of cells, where titles, extra headings and totals may surround it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from forwhom.core.errors import InputError
from forwhom.files import dates, notation
from forwhom.files.cells import GAP_KEYS, level_text

MOST_TITLE_ROWS = 50
_MOST_HEADINGS = 2
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}

Row = Sequence[Any]


@dataclass(frozen=True)
class Header:
    """The positions of the row of names and of the last row before the data."""

    names: int
    last: int

    @classmethod
    def find(cls, rows: Sequence[Row], given: int | None, sought: Collection[str]) -> Self:
        """`given` is --header-row. With it, only Qualtrics's own rows count as further headings."""
        top = last = _row_of_names(rows, given, sought)
        below = range(top + 1, min(top + 1 + _MOST_HEADINGS, len(rows)))
        for k in below:
            if any(str(cell).startswith('{"ImportId"') for cell in rows[k]):
                return cls(top, k)
        for k in below:
            if given is not None or not _is_heading(rows[k], rows[k + 1 :]):
                break
            last = k
        return cls(top, last)

    @property
    def layout(self) -> str:
        data = f", data from row {self.last + 2}" if self.last > self.names else ""
        return f"column names in row {self.names + 1}{data}"

    @property
    def notes(self) -> list[str]:
        if self.last == self.names:
            return []
        return [f"The file's rows before row {self.last + 2} were read as headings, not as people."]


def filled(row: Row) -> list[Any]:
    return [cell for cell in row if not isinstance(cell, str) or cell.strip()]


def count_names(row: Row, sought: Collection[str]) -> int:
    return len({level_text(cell).strip() for cell in row}.intersection(sought))


def refuse_totals(first_cells: list[Any]) -> None:
    """A row of totals would pass for a patient, if the column that says so is not in the study."""
    is_total = [str(cell).strip(" :").lower() in _TOTALS for cell in first_cells]
    if len(is_total) > 2 and is_total[-1] and not any(is_total[:-2]):
        raise InputError(
            f"The last row starts with {first_cells[-1]!r}, so it seems to sum up the others. "
            "Delete it from the file."
        )


def _row_of_names(rows: Sequence[Row], given: int | None, sought: Collection[str]) -> int:
    """The row that has most of the columns asked for, or else the first that is nearly full."""
    widest = max((len(filled(row)) for row in rows), default=0)
    if widest == 0:
        raise InputError("The file is empty. Check the export that made it.")
    if given is not None:
        if given > len(rows):
            raise InputError(f"--header-row is {given}, but there are only {len(rows)} rows.")
        return given - 1

    def fit(k: int) -> tuple[int, bool]:
        count = len(filled(rows[k]))
        return count_names(rows[k], sought), count > 0.7 * widest or count >= max(2, widest - 1)

    return max(range(min(len(rows), MOST_TITLE_ROWS)), key=fit)


def _is_heading(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row of labels or units has words over numbers, and nothing that a person has."""
    if any(map(_is_figure, row)):
        return False
    over_figures = over_categories = 0
    for j, cell in enumerate(row):
        if cell.strip().upper() in GAP_KEYS:
            continue
        column = filled([each[j] for each in below if j < len(each)])
        if cell in column or re.match(r"\s*[<>≤≥]", cell):
            return False
        over_figures += len(column) > 2 and sum(map(_is_figure, column[:20])) > len(column[:20]) / 2
        over_categories += len(set(column)) < len(column) / 2 and not _is_figure(column[0])
    return over_figures > 0 and over_figures + over_categories > 1


def _is_figure(cell: Any) -> bool:
    """Whether it is a number or a date."""
    if not isinstance(cell, str):
        return True
    return bool(notation.marks_that_fit(cell) or re.fullmatch(dates.DATE, cell.strip(), re.I))
