"""Which value means treated, and which means that the event happened. Never a guess."""

from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.data.features import level_text

_NO_YES = (("0", "1"), ("false", "true"), ("no", "yes"))


def levels_of(series: pd.Series) -> list[str]:
    present = pd.Categorical(series).remove_unused_categories()
    return list(dict.fromkeys(level_text(level) for level in present.categories))


def positions(series: pd.Series, levels: list[str]) -> np.ndarray:
    """Each row's position among `levels`, with NaN where it is missing."""
    codes, seen = pd.factorize(series)
    return np.array([*(levels.index(level_text(level)) for level in seen), np.nan])[codes]


def find_level(series: pd.Series, value: Any, option: str) -> str:
    """The level that the user means by `value`, whatever its case or number format."""
    levels, typed = levels_of(series), level_text(value).strip()
    if typed in levels:
        return typed
    number = pd.to_numeric(typed, errors="coerce")
    for level in levels:
        if level.casefold() == typed.casefold() or pd.to_numeric(level, errors="coerce") == number:
            return level
    raise InputError(
        f"The column {series.name!r} never has the value {typed!r}. "
        f"Set {option} to one of: {listed(levels)}."
    )


def yes_level(series: pd.Series, value: Any, option: str) -> str:
    """The level that counts as yes: the one named, or else 1, true or yes."""
    if value is not None:
        return find_level(series, value, option)
    levels = levels_of(series)
    for no, yes in _NO_YES:
        if {level.casefold() for level in levels} <= {no, yes}:
            return next((level for level in levels if level.casefold() == yes), yes)
    raise InputError(
        f"The column {series.name!r} has the values {listed(levels)}. "
        f"Say which one is meant with {option}, for example {option} {levels[-1]!r}."
    )


def flags(series: pd.Series, yes: str) -> np.ndarray:
    """1 where the column has the level `yes`, 0 where it has another, NaN where it is missing."""
    codes, seen = pd.factorize(series)
    return np.array([*(level_text(level) == yes for level in seen), np.nan], float)[codes]


def listed(levels: list[str], most: int = 8) -> str:
    return ", ".join(map(repr, levels[:most])) + (", ..." if len(levels) > most else "")
