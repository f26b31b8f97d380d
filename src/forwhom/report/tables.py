"""A report's table as the cells of a page, and as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.estimate import Estimate
from forwhom.report.numbers import decimals_for, decimals_of, interval, number


def column_text(cells: Sequence[Any], is_count: bool = False) -> list[str]:
    """One column's cells as text, all with the same number of decimal places."""
    places = decimals_of(*(cell for cell in cells if isinstance(cell, Estimate)))
    floats = [abs(float(c)) for c in cells if isinstance(c, float | np.floating) and np.isfinite(c)]
    most = 0 if is_count else decimals_for(max(floats, default=0.0))
    # Numbers that were rounded already gain no zeros, which would claim a precision they lack.
    float_places = next((k for k in range(most) if all(round(x, k) == x for x in floats)), most)

    def text(cell: Any) -> str:
        if isinstance(cell, Estimate):
            return interval(cell, places)
        if pd.isna(cell):
            return ""
        if isinstance(cell, bool | np.bool_):
            return "Yes" if cell else "No"
        if isinstance(cell, int | np.integer):
            return number(int(cell), 0)
        return (
            number(float(cell), float_places)
            if isinstance(cell, float | np.floating)
            else str(cell)
        )

    return [text(cell) for cell in cells]


def to_csv(frame: pd.DataFrame) -> str:
    """Numbers keep their precision, and an estimate becomes three columns."""
    columns: list[list[Any]] = []
    for name, cells in frame.items():
        if not any(isinstance(cell, Estimate) for cell in cells):
            columns.append([name, *cells])
            continue
        stem = str(name).replace(" (95% CI)", "")
        columns.append([stem, *(getattr(cell, "estimate", cell) for cell in cells)])
        for limit in ("lower", "upper"):
            columns.append(
                [f"{stem}: {limit}", *(getattr(_estimate(c), limit, None) for c in cells)]
            )
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_csv_cell, row) for row in zip(*columns, strict=True))
    return buffer.getvalue()


def _estimate(cell: Any) -> Estimate | None:
    return cell if isinstance(cell, Estimate) else None


def _csv_cell(cell: Any) -> Any:
    if pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:.10g}"
    if isinstance(cell, int | np.integer):
        return cell
    return as_text(str(cell).strip())


def as_text(text: str) -> str:
    """Text for a CSV file, which a spreadsheet will not run though it starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
