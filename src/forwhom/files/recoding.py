"""--missing and --recode: which cells each of them means, and the cells once they are changed."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.files import notation, spelling
from forwhom.files.cells import Hints, as_text, distinct, is_declared, level_text
from forwhom.files.reading import Reading, by_column

Changes = dict[str | None, dict[str, str]]


def changes_of(reading: Reading, names: Collection[str]) -> Changes:
    """Old and new text by column, with None for every column. A missing code's new text is ""."""
    found = {k: dict.fromkeys(codes, "") for k, codes in by_column(reading.missing, names).items()}
    for entry in reading.recode:
        name = max((n for n in names if entry.startswith(f"{n}:")), key=len, default=None)
        name = name or entry.partition(":")[0]
        old, _, new = (part.strip() for part in entry[len(name) + 1 :].rpartition("="))
        if not old:
            raise InputError(f"--recode is {entry!r}. Write it as COLUMN:OLD=NEW: 'crp:<5=2.5'.")
        if found.setdefault(name.strip(), {}).setdefault(old, new) != new:
            raise InputError(f"{old!r} in {name!r} is given two new values. Keep one of them.")
    return found


def recoded(
    series: pd.Series, changes: Mapping[str, str], hints: Hints
) -> tuple[pd.Series, set[str]]:
    """The stored cells with these `changes` made, and the old values that were found."""
    if series.dtype.kind in "iuf":
        codes, values = pd.factorize(series)
        finder: Any = _Numbers(values.to_numpy(float), hints)
    else:
        codes, values = distinct(series)
        finder = _Texts(values, hints, is_declared(series))
    found = {old: hits for old in changes if (hits := finder.find(old)).any()}
    if not found:
        return series, set()
    if not any(changes[old] for old in found):
        gone = np.any(list(found.values()), axis=0)
        if is_declared(series):
            return series.cat.remove_categories(np.array(values, object)[gone]), set(found)
        return series.mask(np.append(gone, False)[codes]), set(found)
    cells = np.array([*values, None], object)
    for old, hits in found.items():
        cells[:-1][hits] = _as_stored(changes[old])
    changed: Any = cells[codes]
    if is_declared(series):
        levels = dict.fromkeys(level_text(each) for each in cells if each is not None)
        names = [None if each is None else level_text(each) for each in cells]
        changed = pd.Categorical(names, list(levels), series.cat.ordered)[codes]
    return pd.Series(changed, series.index, name=series.name), set(found)


def _as_stored(text: str) -> Any:
    """A number is stored as one, so that the column's decimal mark does not apply to it."""
    number = _number(text)
    return None if not text else number if level_text(number) == text else text


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def _same_text(typed: str, texts: pd.Series) -> np.ndarray:
    """Case counts in a code such as Aa, unless there is nothing to confuse it with."""
    exact = (texts == typed).to_numpy(bool, na_value=False)
    if exact.any() and not spelling.words_in(typed):
        return exact
    return (texts.str.lower() == typed.lower()).to_numpy(bool, na_value=False)


def _same_day(typed: str, times: Any) -> np.ndarray:
    day = pd.to_datetime(typed if "-" in typed[1:] else None, format="ISO8601", errors="coerce")
    return np.asarray(pd.DatetimeIndex(times).tz_localize(None).normalize() == day)


class _Numbers:
    def __init__(self, values: np.ndarray, hints: Hints) -> None:
        self.values, self.hints = values, hints

    def find(self, typed: str) -> np.ndarray:
        labels = pd.Series(self.hints.value_labels, dtype="string")
        meant = [_number(each) for each in (typed, *labels.index[_same_text(typed, labels)])]
        if (hits := np.isin(self.values, meant)).any():
            return hits
        if (clock := self.hints.clock) and clock.origin and np.isnan(meant[0]):
            return _same_day(typed, clock.times(self.values, "", or_missing=True))
        # Single precision stores 99.9 as 99.90000153.
        with np.errstate(over="ignore"):
            is_single = (self.values.astype(np.float32) == self.values).all()
            return is_single & (self.values == float(np.float32(meant[0])))


class _Texts:
    def __init__(self, values: list[Any], hints: Hints, has_labels: bool) -> None:
        self.values, self.text, self.hints = values, as_text(values), hints
        labels = hints.value_labels
        self.other_name = {v: k for k, v in labels.items()} if has_labels else labels

    def find(self, typed: str) -> np.ndarray:
        if self.values and isinstance(self.values[0], pd.Timestamp):
            return _same_day(typed, pd.to_datetime(self.values, errors="coerce"))
        hits = _same_text(typed, self.text)
        if self.other_name and not hits.any():
            hits = _same_text(typed, self.text.map(self.other_name).astype("string"))
        if np.isnan(number := _number(typed)):
            return hits | self.text.str.startswith(f"{typed} 00:00").to_numpy(bool)
        if hits.any() and self.hints.kind in ("category", "text"):
            return hits  # as codes, 250.1 and 250.10 differ
        shown = notation.marks_shown(self.text[:1000])
        mark = self.hints.decimal or (shown.pop() if len(shown) == 1 else self.hints.usual_mark)
        amounts = self.text.str.strip(" $€£¥%")
        return hits | (notation.numbers(amounts, mark) == number)
