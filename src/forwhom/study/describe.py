"""How each column of a file is read, and what about it may need attention."""

from typing import Any

import pandas as pd

from forwhom.cohort.checks import is_identifier
from forwhom.cohort.codes import find_codes, question
from forwhom.cohort.coding import listed
from forwhom.core.errors import InputError
from forwhom.core.questions import noting
from forwhom.core.signatures import takes_options
from forwhom.data.features import Column, Features
from forwhom.files.columns import label_of, settled
from forwhom.files.limits import MAX_LEVELS
from forwhom.files.reading import Reading, values_for
from forwhom.files.table import read_table


@takes_options(Reading)
def describe(source: Any, **options: Any) -> pd.DataFrame:
    """Show how each column of a table is read, and what a study would ask about it.

    Parameters
    ----------
    source : path or DataFrame
        The table.

    Returns
    -------
    DataFrame
        A row for each column: its label, what it was read as, its gaps, its values and any note.
        `attrs` holds the count of `rows`, and the file's `layout`, with its encoding.

    Examples
    --------
    >>> import forwhom as fw, pandas as pd
    >>> table = pd.DataFrame({"smoker": ["yes", "no", "N/A"], "cost": ["$40", "$95", "$70"]})
    >>> fw.describe(table)[["read as", "missing", "values"]]
             read as  missing          values
    smoker  category        1  2: 'no', 'yes'
    cost      number        0        40 to 95
    """
    reading = Reading.parse(options)
    table = read_table(source, reading)
    assumed, rows = table.attrs["assumed"], {}
    for name, series in table.items():
        try:
            with noting():
                kind, values = _summary(settled(series).dropna(), name in reading.categorical)
            real = values_for(name, reading.real)
            codes = find_codes(series, real) if kind in ("number", "date") else {}
            notes = [*assumed[name], *([question(series, codes, True)] if codes else [])]
            missing = int(series.isna().sum())
        except InputError as fault:
            kind, values, notes, missing = "unclear", "", [str(fault)], None
        label = "" if label_of(series) == name else label_of(series)
        rows[name] = label, kind, missing, values, " ".join(notes)
    frame = pd.DataFrame(
        rows.values(), list(rows), ["label", "read as", "missing", "values", "note"]
    )
    frame.attrs = {"rows": len(table), "layout": table.attrs["layout"], "notes": assumed[""]}
    return frame.astype({"missing": "Int64"})


def _summary(present: pd.Series, categorical: bool) -> tuple[str, str]:
    """What the column was read as, and its values in brief."""
    if present.empty:
        return "empty", ""
    if present.dtype.kind == "M":
        return "date", f"{present.min().year} to {present.max().year}"
    if present.dtype.kind == "m":
        hours = present.dt.total_seconds() / 3600
        return "duration", f"{round(hours.min(), 1):.10g} to {round(hours.max(), 1):.10g} hours"
    if isinstance(present.dtype, pd.CategoricalDtype) and present.nunique() > MAX_LEVELS:
        return "text", f"{present.nunique():,} different"
    features = Features.of(present.to_frame(), [str(present.name)] * categorical)
    column, values = features.columns[0], features.values[:, 0]
    if is_identifier(column, values):
        return "identifier", f"{present.nunique():,} different"
    if column.levels is not None:
        return "category", _levels(column)
    low, high = column.span or (0, 0)
    return "number", f"{low:.10g} to {high:.10g}"


def _levels(column: Column) -> str:
    code_of = {label: f"{code} = {label}" for code, label in column.codes}
    levels = [code_of.get(level, level)[:40] for level in column.levels or ()]
    return f"{len(levels):,}: {listed(levels, 5)}"
