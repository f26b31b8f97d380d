"""A table's columns: found by name, with their labels, and as numbers."""

import difflib
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from forwhom.core.errors import InputError
from forwhom.core.questions import note
from forwhom.files.cells import LARGEST_EXACT, Hints, is_declared, tidy

_LARGEST = 1e30  # beyond this a number is a program's code for infinity, and its square overflows
_WHO = "pt|pat|patient|subj|usubj|subject|person|participant|case|record|rand|study|row|encounter"
_WHOSE = "respondent|response|child|id|nhs|bene|beneficiary|member|enrol|enrollee|patienten|indiv"
# Names of a column that tells people apart, and of one that tells anything apart.
PERSON_NAME = re.compile(
    rf"(?i:^[._]?(id|[peu]id|uuid|seqn|mrn|ssn|pnr|lopnr|hhidpn|({_WHO}|{_WHOSE})"
    r"[\W_]?(id|no|nr|nbr|num|number)|patient|subject|participant|person)$)"
)
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|[peu]id|uuid|seqn|mrn|ssn)($|[\W_]))|[a-z](Id|ID)$"
    rf"|(?i:^({_WHO})$)|{PERSON_NAME.pattern}"
)


def as_frame(X: Any) -> Any:
    """A Polars or Arrow table as a pandas frame. Anything else stays as it is."""
    X = X.collect() if hasattr(type(X), "collect") else X
    if not hasattr(type(X), "to_pandas"):
        return X
    if not hasattr(X, "columns") or not hasattr(X, "__arrow_c_stream__"):
        return X.to_pandas()
    table = pa.table(X)
    return pd.DataFrame({name: from_arrow(table[name]) for name in table.column_names})


def from_arrow(column: Any) -> pd.Series:
    """A gap turns whole numbers into floats, so those that floats would confuse become text."""
    if pa.types.is_integer(column.type) and column.null_count:
        ends = [end or 0 for end in pc.min_max(column).as_py().values()]
        if max(map(abs, ends)) >= LARGEST_EXACT:
            column = column.cast(pa.string())
    return column.to_pandas(date_as_object=False)


def require_columns(available: Iterable[str], wanted: Iterable[str]) -> None:
    """Refuse a name that is not there, and suggest the nearest that is."""
    present = list(available)
    known = set(present)
    for name in wanted:
        if name not in known:
            by_lower = {each.lower(): each for each in present}
            near = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
            listed = ", ".join(present[:12]) + (", ..." if len(present) > 12 else "")
            hint = f"Did you mean {by_lower[near[0]]!r}?" if near else f"Choose from: {listed}."
            raise InputError(f"There is no column {name!r}. {hint}")


def matching(available: Collection[str], pattern: str) -> list[str]:
    """The columns that a name, a glob or "all" stands for: at least one."""
    if pattern in available:
        return [pattern]
    found = [name for name in available if pattern == "all" or fnmatchcase(name, pattern)]
    if not found:
        require_columns(available, [pattern])
    return found


def label_of(series: pd.Series) -> str:
    return series.attrs.get("labels", {}).get(series.name, str(series.name))


def value_labels(series: pd.Series) -> dict[str, str]:
    """The label of each code, where the file had any."""
    return series.attrs.get("value_labels", {}).get(series.name, {})


def settled(series: pd.Series, hints: Hints | None = None) -> pd.Series:
    """The column tidied, with the reader's notes on it. One that it left unsettled raises."""
    hints, is_text = hints or Hints(), types.is_string_dtype(series.dtype)
    if is_text and hints.kind != "category" and series.name in series.attrs.get("faults", {}):
        raise InputError(series.attrs["faults"][series.name])
    assumed, notes = series.attrs.get("assumed", {}), list[str]()
    tidied = tidy(series, hints, notes)
    for text in [*assumed.get("", ()), *assumed.get(series.name, ())]:
        note(text, warn=False)
    for text in notes:
        note(text)
    if tidied is not series:
        tidied.attrs = series.attrs
    return tidied


def numbers(series: pd.Series) -> np.ndarray:
    """A column as finite floats, with NaN where it is missing. A labelled one gives its codes."""
    labels = value_labels(series) if is_declared(series) else {}
    series = settled(series, Hints("number", value_labels=labels))
    if not _is_amount(series):
        raise InputError(
            f"The column {series.name!r} must hold real numbers, but has {series.dtype} values. "
            "Turn it into a number, such as a count of days."
        )
    values = series.to_numpy(float, na_value=np.nan)
    if (bad := np.abs(values) > _LARGEST).any():
        raise InputError(
            f"The column {series.name!r} must hold finite numbers, but has {values[bad][0]:g}. "
            f"Correct that value, or count it as missing with --missing={values[bad][0]:g}."
        )
    return values


def _is_amount(series: pd.Series) -> bool:
    return types.is_numeric_dtype(series) and not types.is_complex_dtype(series)
