"""Rules that pick people out, written in the data's own labels and units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.cohort.rare import RARE, shown_as
from forwhom.data.features import Column, Features

# A number with so few values is a code, and its mean would give the count of each away.
FEW_VALUES = 4


@dataclass(frozen=True)
class Condition:
    """`low <= value < high` for a number, or one of `levels` for a category.

    `missing` says whether a missing value passes. It is None where the data had no gaps: a gap
    in new rows then fails, and the text does not mention it.
    """

    column: Column
    low: float = -np.inf
    high: float = np.inf
    levels: tuple[str, ...] | None = None
    missing: bool | None = None

    def mask(self, features: Features) -> np.ndarray:
        values = features[self.column.name]
        if self.levels is None:
            inside = (values >= self.low) & (values < self.high)
        else:
            known = features.column(self.column.name).levels or ()
            inside = np.isin(values, [k for k, level in enumerate(known) if level in self.levels])
        return inside | (np.isnan(values) & bool(self.missing))

    def __and__(self, other: Condition) -> Condition:
        levels = self.levels and tuple(each for each in self.levels if each in (other.levels or ()))
        missing = self.missing and other.missing
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Condition(self.column, low, high, levels, missing)

    def describe_values(self) -> str:
        """What the value must be, such as "60 or more" or "A or C"."""
        allowed = self._allowed_levels() if self.levels is not None else self._allowed_range()
        if allowed is None:
            return "anything" if self.missing is not False else "recorded"
        if not allowed:
            return "missing"
        return f"{allowed}, or missing" if self.missing else allowed

    @property
    def has_alternatives(self) -> bool:
        return " or " in self.describe_values().replace(" or more", "")

    def _allowed_range(self) -> str | None:
        low, high = number_text(self.low), number_text(self.high)
        if self.low >= self.high:
            return ""
        if np.isinf(self.low):
            return None if np.isinf(self.high) else f"under {high}"
        return f"{low} or more" if np.isinf(self.high) else f"{low} to under {high}"

    def _allowed_levels(self) -> str | None:
        kept = self.levels or ()
        others = [level for level in self.column.levels or () if level not in kept]
        if not others:
            return None
        if len(kept) > max(3, len(others)):
            return f"other than {_either(others)}"
        return _either(list(kept))

    def __str__(self) -> str:
        return f"{self.column.label} is {self.describe_values()}"


@dataclass(frozen=True)
class Rule:
    """People who meet every condition. With none, that is everyone."""

    conditions: tuple[Condition, ...] = ()

    def __and__(self, added: Condition) -> Rule:
        """The rule with one more condition, merged with any on the same column."""
        if all(each.column != added.column for each in self.conditions):
            return Rule((*self.conditions, added))
        return Rule(tuple(c & added if c.column == added.column else c for c in self.conditions))

    def mask(self, features: Features) -> np.ndarray:
        inside = np.ones(len(features), bool)
        for condition in self.conditions:
            inside &= condition.mask(features)
        return inside

    def __str__(self) -> str:
        texts = [str(each) for each in self.conditions]
        if len(texts) > 1:
            # Without brackets, "A or B and C" could be read in two ways.
            pairs = zip(texts, self.conditions, strict=True)
            texts = [f"({text})" if each.has_alternatives else text for text, each in pairs]
        return " and ".join(texts) or "everyone"

    def __repr__(self) -> str:
        return f"Rule({str(self)!r})"


def number_text(value: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return np.format_float_positional(value + 0.0, trim="-")


def _either(levels: list[str]) -> str:
    levels = sorted(dict.fromkeys(map(shown_as, levels)), key=RARE.__eq__)
    return " or ".join(filter(None, [", ".join(levels[:-1]), *levels[-1:]]))


def as_levels_if_few(column: Column, values: np.ndarray) -> tuple[Column, np.ndarray]:
    """A number with very few values, as a category. Any other column stays as it is."""
    if column.levels is None:
        seen = pd.unique(values)
        seen = np.sort(seen[~np.isnan(seen)]) if len(seen) <= FEW_VALUES + 1 else ()
        if 0 < len(seen) <= FEW_VALUES:
            levels = tuple(map(number_text, seen))
            codes = np.where(np.isnan(values), np.nan, np.searchsorted(seen, values))
            return Column(column.name, column.label, levels, ordered=True), codes
    return column, values
