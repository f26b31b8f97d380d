"""One column's cells, as people store and type them, to numbers, dates or categories."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from forwhom.core.errors import InputError
from forwhom.files import notation

# "None" is not here: in clinical data it is an answer, as in "no test was done".
GAPS = ("", ".", "?", "NA", "N/A", "NaN", "NULL", "<NA>")
_SPREADSHEET_ERRORS = ("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?")
_GAP_KEYS = [code.upper() for code in GAPS] + list(_SPREADSHEET_ERRORS)
_GAP_KEYS += [f".{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]  # as Stata and SAS export
_BAND = r"\d+ ?(\+|[-–] ?\d+|or more|[A-Da-d])"
_FEW_VALUES = 20
_MOST_SPELLINGS = 5_000


@dataclass(frozen=True)
class Hints:
    """What the file and the user say about one column. `replace` maps a missing code to ""."""

    kind: Literal["number", "category", "text"] | None = None
    decimal: str | None = None
    date_order: str | None = None
    replace: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, str] = field(default_factory=dict)
    rows_before: int = 0


def level_text(value: Any) -> str:
    """A category's label: 2.0 and 2 are the same level."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def spelling_key(text: str) -> str:
    """What spellings of one value share. In the genotypes AA, Aa and aa, case is the meaning."""
    text = unicodedata.normalize("NFKC", text).removesuffix(".")
    return text if re.fullmatch(r"(?i)(\w)\1", text) else text.casefold()


def tidy(series: pd.Series, hints: Hints = Hints()) -> pd.Series:
    """Numbers, dates or a Categorical. Raises where the cells could mean more than one thing."""
    if series.dtype.kind in "mM":
        return series
    if hints.value_labels and _is_declared(series):
        hints = _already_labelled(hints)
    is_plain = not (hints.replace or hints.value_labels)
    if is_plain and hints.kind != "text":
        if types.is_numeric_dtype(series):
            return series
        if (plain := _plain_numbers(series, hints.decimal)) is not None:
            return pd.Series(plain, series.index, name=series.name)
    if series.dtype == object and types.infer_dtype(series.iloc[:100]) != "string":
        inferred = series.infer_objects()
        if inferred.dtype.kind in "biufmM":
            return tidy(inferred, hints)
    codes, values = _distinct(series)
    if is_plain and hints.kind != "number" and _are_plain_words(values):
        read = _categorical(series, codes, dict(sorted(enumerate(values), key=itemgetter(1))))
    else:
        read = _Cells(series, codes, values, hints).read()
    return pd.Series(read, series.index, name=series.name, copy=False)


def _already_labelled(hints: Hints) -> Hints:
    """A table that is read a second time holds labels, some of which may look like codes."""
    labels = hints.value_labels
    changes = {label: code for code, label in labels.items()} if hints.kind == "number" else {}
    changes |= {labels.get(old, old): new for old, new in hints.replace.items()}
    return replace(hints, replace=changes, value_labels={})


def _plain_numbers(series: pd.Series, decimal: str | None) -> np.ndarray | None:
    """The quick way, for text that is all numbers and gaps as programs write them."""
    dtype = series.dtype
    if not isinstance(dtype, pd.ArrowDtype | pd.StringDtype) or dtype.type is not str:
        return None
    # A cast is slow to fail, so try a few cells first.
    if len(series) > 100 and _plain_numbers(series.iloc[:100], decimal) is None:
        return None
    text = pa.array(series.array)
    text = pc.if_else(pc.is_in(text, pa.array(GAPS)), None, text)
    if decimal == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    for kind in (pa.int64(), pa.float64()):
        try:
            text[:100].cast(kind)
            values = text.cast(kind).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            continue
        return None if values.dtype.kind == "f" and notation.too_long(values) else values
    return None


def _are_plain_words(values: list[Any]) -> bool:
    """The quick way, for categories that need no cleaning and could be nothing else."""
    if not 0 < len(values) <= _MOST_SPELLINGS or not all(type(each) is str for each in values):
        return False
    few = len(values) <= _FEW_VALUES
    if not all(notation.is_word(each, few) and each.upper() not in _GAP_KEYS for each in values):
        return False
    return len(set(map(spelling_key, values))) == len(values)


def _distinct(series: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """The values that occur, and each row's position among them, with -1 for none."""
    try:
        codes, distinct = pd.factorize(series, sort=_is_declared(series))
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"The column {series.name!r} has lists or records in its cells. "
            "Give each cell one value, or leave the column out."
        ) from error
    return codes, distinct.tolist()


def _is_declared(series: pd.Series) -> bool:
    return isinstance(series.dtype, pd.CategoricalDtype)


def _categorical(series: pd.Series, codes: np.ndarray, names: dict[int, str]) -> pd.Categorical:
    """`names` gives the level of each code that is no gap. A declared order outranks theirs."""
    pairs = sorted(names.items()) if _is_declared(series) else names.items()
    levels: dict[str, int] = {}
    lookup = np.full(codes.max(initial=0) + 2, -1, np.int32)
    for code, name in pairs:
        lookup[code] = levels.setdefault(name, len(levels))
    dtype = pd.CategoricalDtype(list(levels), bool(getattr(series.dtype, "ordered", False)))
    return pd.Categorical.from_codes(lookup[codes], dtype=dtype, validate=False)


class _Cells:
    """A column as its distinct values, which are cleaned once each, and each row's `codes`."""

    def __init__(self, series: pd.Series, codes: np.ndarray, values: list, hints: Hints) -> None:
        self.series, self.codes, self.hints, self.name = series, codes, hints, str(series.name)
        text = notation.clean(pd.Series([level_text(value) for value in values], dtype="string"))
        # A stored number is itself, whatever decimal mark the typed cells around it use.
        stored = np.array([value if _is_number(value) else np.nan for value in values], float)
        self.numbers = np.where(np.isnan(stored), notation.numbers(text, hints.decimal), stored)
        self.text = self._replaced(text)
        self.counts = np.bincount(codes[codes >= 0], minlength=len(text))
        self.present = ~self.text.str.upper().isin(_GAP_KEYS).to_numpy()
        self.numbers[~self.present] = np.nan

    def _replaced(self, text: pd.Series) -> pd.Series:
        labels = text.map(self.hints.value_labels).astype("string")
        spellings, before = (text.str.lower(), labels.str.lower()), self.numbers.copy()
        for old, new in self.hints.replace.items():
            found = before == pd.to_numeric(old, errors="coerce")
            for spelling in spellings:
                found |= spelling.isin([old.lower()]).to_numpy()
            text = text.mask(found, new)
            self.numbers[found] = pd.to_numeric(new, errors="coerce")
        return text

    def read(self) -> Any:
        kind, words = self.hints.kind, self.present & np.isnan(self.numbers)
        labelled = self.present & self.text.isin(list(self.hints.value_labels)).to_numpy()
        is_labelled = labelled.sum() > 2 / 3 * self.present.sum()
        if kind == "text" or (kind != "number" and (is_labelled or _is_declared(self.series))):
            return self._categories()
        if not words.any():
            long_codes = kind != "number" and notation.too_long(self.numbers)
            return self._categories() if long_codes else self._spread(self.numbers)
        if kind == "category":
            return self._categories()
        if kind is None and self._share(notation.looks_like_date(self.text)) > 0.5:
            found = notation.dates(self.text.where(self.present), self.hints.date_order, self.name)
            if (odd := self.present & np.isnat(found)).any():
                raise self._fault("dates", odd)
            return np.append(found, np.datetime64("NaT", "s"))[self.codes]
        return self._mixed(words)

    def _mixed(self, words: np.ndarray) -> Any:
        """Words are categories, unless they are amounts with a unit or stand among numbers."""
        is_number = self.present & ~words
        amounts, units = notation.split_units(self.text, self.hints.decimal)
        near = self.present & notation.looks_like_amount(self.text)
        many = (near | is_number).sum() > _FEW_VALUES and self._share(near | is_number) > 0.5
        if many or self.hints.kind == "number":
            if units[self.present].nunique() == 1 and not np.isnan(amounts[self.present]).any():
                return self._spread(amounts)
            raise self._fault("numbers", words)
        if self.text[words].str.fullmatch(_BAND).all() and is_number.sum() <= _FEW_VALUES:
            return self._categories()
        unread = words & notation.has_other_mark(self.text)
        is_censored = is_number.any() and self.text[words].str.match(r"[<>≤≥]=? ?[\d.,]").all()
        if is_censored or is_number.sum() > _FEW_VALUES or self._share(is_number | unread) > 0.1:
            raise self._fault("numbers", words)
        return self._categories()

    def _categories(self) -> pd.Categorical:
        """Spellings of one value become its commonest. Levels are in the order of their codes."""
        levels = pd.DataFrame({"text": self.text, "number": self.numbers, "n": self.counts})
        levels = levels[self.present].sort_values(["number", "text"])
        names = levels["text"]
        if self.hints.value_labels:
            names = names.map(self.hints.value_labels).fillna(names)
        if len(levels) <= _MOST_SPELLINGS and self.hints.kind != "text":
            commonest = names[levels["n"].sort_values(ascending=False, kind="stable").index]
            names = commonest.groupby(commonest.map(spelling_key)).transform("first")[names.index]
        return _categorical(self.series, self.codes, names.to_dict())

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return np.append(np.where(self.present, values, np.nan), np.nan)[self.codes]

    def _share(self, marked: np.ndarray) -> float:
        return self.counts[marked & self.present].sum() / self.counts[self.present].sum()

    def _fault(self, holds: str, odd: np.ndarray) -> InputError:
        rows = np.flatnonzero(np.append(odd, False)[self.codes])
        name, value = self.name, self.text.iloc[self.codes[rows[0]]]
        others = f" (the first of {len(rows):,} such rows)" if len(rows) > 1 else ""
        if notation.has_other_mark(pd.Series([value], dtype="string"))[0]:
            remedy = "Say which mark is the decimal one, with --decimal , or --decimal ."
        else:
            remedy = (
                f"Replace it with --recode '{name}:{value[:40]}=VALUE', or count it as missing "
                f"with --missing '{name}={value[:40]}'."
            )
        if self.hints.kind is None:
            remedy += f" If the values are codes, add --categorical {name}."
        row = self.hints.rows_before + rows[0] + 1
        return InputError(
            f"The column {name!r} holds {holds}, but data row {row:,} has "
            f"{value[:40]!r}{others}. {remedy}"
        )


def _is_number(value: Any) -> bool:
    return types.is_float(value) or types.is_integer(value)


def listed(levels: list[str], most: int = 8) -> str:
    return ", ".join(map(repr, levels[:most])) + (", ..." if len(levels) > most else "")
