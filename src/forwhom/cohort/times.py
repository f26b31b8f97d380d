"""Columns of dates, durations or numbers as times since an origin."""

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.files.columns import numbers, require_columns, settled

DAY = 86_400


def has_dates(series: pd.Series) -> bool:
    return settled(series).dtype.kind in "mM"


def time_since(table: pd.DataFrame, name: str, origin: str | None) -> np.ndarray:
    """A column of times as numbers: as it is, or counted from `origin`, in days for dates."""
    require_columns(table.columns, filter(None, [name, origin]))
    series = settled(table[name])
    if origin is not None:
        check_alike(table, name, origin)
        return (seconds(series) - seconds(table[origin])) / (DAY if has_dates(series) else 1)
    if series.dtype.kind == "M":
        raise InputError(
            f"The column {name!r} holds dates, and nothing says when follow-up began. Name the "
            "column of entry dates with --origin, or give the days since entry instead."
        )
    return seconds(series) / (DAY if has_dates(series) else 1)


def seconds(series: pd.Series) -> np.ndarray:
    """Dates and durations in seconds, in which differences are exact. Numbers stay as they are."""
    series = settled(series)
    if series.dtype.kind == "M":
        series = series - pd.Timestamp(0, tz=series.dt.tz)
    return series.dt.total_seconds().to_numpy(float) if has_dates(series) else numbers(series)


def check_alike(table: pd.DataFrame, first: str, second: str) -> None:
    kinds = [settled(table[name]).dtype.kind for name in (first, second)]
    if kinds[0] != kinds[1] and {"m", "M"} & set(kinds):
        raise InputError(
            f"The times {first!r} and {second!r} are of different kinds. "
            "Give both as dates, or both as numbers."
        )


def is_calendar(series: pd.Series) -> bool:
    return settled(series).dtype.kind == "M"


def days_since_first(table: pd.DataFrame, name: str, first: str, subject: np.ndarray) -> np.ndarray:
    """A column of dates, counted from each subject's earliest date in the column `first`."""
    entry = pd.Series(seconds(table[first])).groupby(subject).transform("min").to_numpy()
    return (seconds(table[name]) - entry) / DAY
