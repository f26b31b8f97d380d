"""A table's columns: found by name, with their labels, and as numbers."""

import difflib
import re
import warnings
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.files.cells import Hints, tidy

_LARGEST = 1e30  # beyond this a number is a program's code for infinity, and its square overflows
_NO_ANSWER = re.compile(
    r"(?i)missing|refus|unknown|(n.t|not) (know|appl|answ|record|ask)|no answer"
)


def as_frame(X: Any) -> Any:
    """A Polars or Arrow table as a pandas frame. Anything else stays as it is."""
    X = X.collect() if hasattr(type(X), "collect") else X
    return X.to_pandas() if hasattr(type(X), "to_pandas") else X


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
    """The column tidied. One that the reader could not settle raises the reader's message."""
    hints, is_text = hints or Hints(), types.is_string_dtype(series.dtype)
    if is_text and hints.kind != "category" and series.name in series.attrs.get("faults", {}):
        raise InputError(series.attrs["faults"][series.name])
    tidied = tidy(series, hints)
    if tidied is not series:
        tidied.attrs = series.attrs
    return tidied


def numbers(series: pd.Series) -> np.ndarray:
    """A column as finite floats, with NaN where it is missing. A labelled one gives its codes."""
    code_of = {label: code for code, label in value_labels(series).items()}
    series = settled(series, Hints("number", replace={} if _is_amount(series) else code_of))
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
    for label, code in code_of.items():
        if _NO_ANSWER.search(label) and (values == pd.to_numeric(code, "coerce")).any():
            warnings.warn(
                f"In {series.name!r}, {code} is labelled {label!r} but counts as an amount. "
                f"If it is none, add --missing {series.name}={code}.",
                ForwhomWarning,
                stacklevel=2,
            )
    return values


def _is_amount(series: pd.Series) -> bool:
    return types.is_numeric_dtype(series) and not types.is_complex_dtype(series)
