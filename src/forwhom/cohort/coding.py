"""Which value means treated, and which means that the event happened. Never a guess."""

import re
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.core.questions import ask
from forwhom.files.cells import level_text, listed
from forwhom.files.columns import settled, value_labels

_NO_YES = (("0", "1"), ("false", "true"), ("no", "yes"))


def levels_of(series: pd.Series) -> list[str]:
    if series.name in series.attrs.get("faults", {}):
        settled(series)
    present = pd.Categorical(series).remove_unused_categories()
    return list(dict.fromkeys(level_text(level) for level in present.categories))


def positions(series: pd.Series, levels: list[str]) -> np.ndarray:
    """Each row's position among `levels`, with NaN where it is missing."""
    codes, seen = pd.factorize(series)
    return np.array([*(levels.index(level_text(level)) for level in seen), np.nan])[codes]


def find_level(series: pd.Series, value: Any, option: str) -> str:
    """The level that the user means by `value`: its label or its code, in any case or format."""
    levels, typed = levels_of(series), " ".join(level_text(value).split())
    if typed in levels:
        return typed
    number = pd.to_numeric(typed, errors="coerce")
    for names in (levels, *_labels_and_codes(series, levels)):
        for level, name in zip(levels, names, strict=True):
            if name.casefold() == typed.casefold() or pd.to_numeric(name, "coerce") == number:
                return level
    raise InputError(
        f"The column {series.name!r} never has the value {typed!r}. "
        f"Set {option} to one of: {listed(levels)}."
    )


def yes_level(series: pd.Series, value: Any, option: str) -> str:
    """The level that counts as yes: the one named, or else 1, true or yes. Labels outrank codes."""
    if value is not None:
        return find_level(series, value, option)
    levels = levels_of(series)
    labels, codes = _labels_and_codes(series, levels)
    label = dict(zip(codes, labels, strict=True))
    reversed_ = re.match(r"(?i)(no|not|none|false)\b", label.get("1", "")) or re.match(
        r"(?i)(yes|true)\b", label.get("0", "")
    )
    for names in [labels] if reversed_ else [labels, codes]:
        meaning = dict(zip(map(str.casefold, names), levels, strict=True))
        for no, yes in _NO_YES:
            if set(meaning) <= {no, yes}:
                return meaning.get(yes, yes)
    example = f", for example {option} {levels[-1]!r}" if len(levels) <= 8 else ""
    may_be_scale = len(levels) > 2 and codes != levels
    scale = f" If its codes are a scale, add --numeric {series.name}." if may_be_scale else ""
    question = (
        f"The column {series.name!r} has the values {listed(levels)}. "
        f"Say which one is meant with {option}{example}.{scale}"
    )
    if len(levels) != 2:
        raise InputError(question)
    ask(question)
    return levels[-1]


def _labels_and_codes(series: pd.Series, levels: list[str]) -> tuple[list[str], list[str]]:
    """Both names of each level. Without value labels, both are the level itself."""
    label_of = value_labels(series)
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return [label_of.get(level, level) for level in levels], levels
    code_of = {label: code for code, label in label_of.items()}
    return levels, [code_of.get(level, level) for level in levels]


def flags(series: pd.Series, yes: str) -> np.ndarray:
    """1 where the column has the level `yes`, 0 where it has another, NaN where it is missing."""
    codes, seen = pd.factorize(series)
    return np.array([*(level_text(level) == yes for level in seen), np.nan], float)[codes]
