"""How each column of a file is read, and what about it may need attention."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort.checks import is_identifier
from forwhom.cohort.coding import listed
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.data.features import Column, Features
from forwhom.files.columns import label_of, settled
from forwhom.files.limits import MAX_LEVELS
from forwhom.files.reading import Reading
from forwhom.files.table import read_table


def describe(source: Any, **options: Any) -> pd.DataFrame:
    """A row for each column: its label, what it was read as, its gaps, its values and any note."""
    reading = Reading.parse(options)
    table = read_table(source, reading)
    rows = {}
    for name, series in table.items():
        kind, values, note = _summary(series, name in reading.categorical)
        label = "" if label_of(series) == name else label_of(series)
        missing = None if kind == "unclear" else int(series.isna().sum())
        rows[name] = label, kind, missing, values, note
    frame = pd.DataFrame(
        rows.values(), list(rows), ["label", "read as", "missing", "values", "note"]
    )
    frame.attrs = {"rows": len(table), "layout": table.attrs["layout"]}
    return frame.astype({"missing": "Int64"})


def _summary(series: pd.Series, categorical: bool) -> tuple[str, str, str]:
    """What the column was read as, its values in brief, and a note. Nobody's own value shows."""
    try:
        present = settled(series).dropna()
        if present.empty:
            return "empty", "", ""
        if present.dtype.kind == "M":
            return "date", f"{present.min().year} to {present.max().year}", ""
        if present.dtype.kind == "m":
            return "duration", "", ""
        if isinstance(present.dtype, pd.CategoricalDtype) and present.nunique() > MAX_LEVELS:
            return "text", f"{present.nunique():,} different", ""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ForwhomWarning)
            features = Features.of(present.to_frame(), [str(series.name)] * categorical)
    except InputError as fault:
        return "unclear", "", str(fault)
    column, values = features.columns[0], features.values[:, 0]
    if is_identifier(column, values):
        return "identifier", f"{present.nunique():,} different", ""
    if column.levels is not None:
        return "category", _levels(column), ""
    notes = [str(each.message) for each in caught] or _suspected_codes(column.name, values)
    low, high = column.span or (0, 0)
    return "number", f"{low:.10g} to {high:.10g}", " ".join(notes)


def _levels(column: Column) -> str:
    code_of = {label: f"{code} = {label}" for code, label in column.codes}
    levels = [code_of.get(level, level)[:40] for level in column.levels or ()]
    return f"{len(levels):,}: {listed(levels, 5)}"


def _suspected_codes(name: str, values: np.ndarray) -> list[str]:
    """Surveys write 99 or -9 for no answer. Such a value lies far from all the others."""
    distinct = np.unique(values)
    if len(distinct) < 4:
        return []
    ends = [f"{value:.10g}" for value in distinct[[0, -1]]]
    low, high = (bool(re.fullmatch(r"-(9+|8+|7+)|9{2,}[87]?|88+|77+", end)) for end in ends)
    inner = distinct[int(low) : len(distinct) - high]
    return [
        f"{end} lies far from the rest. If it means no answer, add --missing {name}={end}."
        for end, distance in zip(ends, abs(inner[[0, -1]] - distinct[[0, -1]]), strict=True)
        if distance > np.ptp(inner) / 2
    ]
