"""One column's cells, as people store and type them, to numbers, dates or categories."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from operator import itemgetter
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from forwhom.core.errors import InputError
from forwhom.files import dates, notation, spelling

# "None" is not here: in clinical data it is an answer, as in "no test was done".
GAPS = ("", ".", "?", "NA", "N/A", "NaN", "NULL", "<NA>")
_SPREADSHEET_ERRORS = ("#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?")
GAP_KEYS = [code.upper() for code in GAPS] + list(_SPREADSHEET_ERRORS)
GAP_KEYS += [f".{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]  # as Stata and SAS export
LARGEST_EXACT = 2**53  # beyond this, floats confuse whole numbers
_BAND = r"\d+ ?(\+|[-–] ?\d+|or more|[A-Da-d])"
_FEW_VALUES = 20
_MOST_SPELLINGS = 5_000
_GLANCE = 100


@dataclass(frozen=True)
class Hints:
    """What the file and the user say about one column.

    A "category" keeps its numbers as they are written, and "text" its spellings too. `decimal` is
    the user's mark, and `usual_mark` the one that the file's other columns show.
    """

    kind: Literal["number", "category", "text"] | None = None
    decimal: str | None = None
    usual_mark: str | None = None
    semicolons: bool = False
    date_order: str | None = None
    latest_year: int | None = None
    clock: dates.Clock | None = None
    value_labels: Mapping[str, str] = field(default_factory=dict)
    rows_before: int = 0


def level_text(value: Any) -> str:
    """A category's label: 2.0 and 2 are the same level."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def listed(levels: list[str], most: int = 8) -> str:
    return ", ".join(map(repr, levels[:most])) + (", ..." if len(levels) > most else "")


def tidy(series: pd.Series, hints: Hints = Hints(), notes: list[str] | None = None) -> pd.Series:
    """Numbers, dates or a Categorical. Raises where the cells could mean more than one thing.

    Whatever had to be converted or assumed is added to `notes`.
    """
    if series.dtype == object and types.infer_dtype(series.iloc[:_GLANCE]) != "string":
        inferred = series.infer_objects()
        is_lossy = inferred.dtype.kind == "f" and (inferred.abs() >= LARGEST_EXACT).any()
        series = inferred if inferred.dtype.kind in "biufmM" and not is_lossy else series
    if series.dtype.kind in "mM":
        return series
    if hints.value_labels and is_declared(series):
        # A table that is read a second time holds labels, some of which may look like codes.
        if hints.kind == "number":
            code_of = {label: code for code, label in hints.value_labels.items()}
            series = series.astype(object).map(lambda label: code_of.get(label, label))
        hints = replace(hints, value_labels={})
    read: Any = _quickly(series, hints)
    if read is None:
        cells = _Cells(series, hints)
        read = cells.read()
        if notes is not None:
            notes += cells.notes
    return read if read is series else pd.Series(read, series.index, name=series.name, copy=False)


def distinct(series: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the values that occur, with -1 for none, and those values."""
    try:
        codes, values = pd.factorize(series, sort=is_declared(series))
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"The column {series.name!r} has lists or records in its cells. "
            "Give each cell one value, or leave the column out."
        ) from error
    return codes, values.tolist()


def as_text(values: Any) -> pd.Series:
    return notation.clean(pd.Series([level_text(value) for value in values], dtype="string"))


def is_declared(series: pd.Series) -> bool:
    return isinstance(series.dtype, pd.CategoricalDtype)


def _quickly(series: pd.Series, hints: Hints) -> Any:
    """The column, if it is as programs write them and needs no judgement."""
    if types.is_numeric_dtype(series) and hints.clock and hints.kind != "number":
        return hints.clock.times(series.to_numpy(float, na_value=np.nan), str(series.name))
    if hints.value_labels:
        return None
    if types.is_numeric_dtype(series):
        return series
    if (plain := _plain_numbers(series, hints)) is not None:
        return plain
    if hints.kind == "number" or not _are_plain_words(distinct(series.iloc[:_GLANCE])[1]):
        return None
    codes, values = distinct(series)
    if not _are_plain_words(values):
        return None
    return _categorical(series, codes, dict(sorted(enumerate(values), key=itemgetter(1))))


def _plain_numbers(series: pd.Series, hints: Hints) -> np.ndarray | None:
    if not isinstance(series.dtype, pd.ArrowDtype | pd.StringDtype) or series.dtype.type is not str:
        return None
    text = pa.array(series.array)
    text = pc.if_else(pc.is_in(text, pa.array(GAPS)), None, text)
    as_written = hints.kind in ("category", "text")
    if (whole := _cast(text, pa.int64())) is not None:
        # Only digits are sure to be a number: the cast also takes 0x1F.
        pattern = "^(0|-?[1-9][0-9]*)$" if as_written else "^-?[0-9]+$"
        if pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py():
            return None if whole.dtype.kind == "f" and _is_inexact(whole) else whole
    shown = notation.marks_shown(text[:_GLANCE].to_pylist())
    if as_written or len(shown) != 1 or hints.decimal not in (None, *shown):
        return None
    if shown == {","}:
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    return _cast(text, pa.float64())


def _cast(text: Any, kind: pa.DataType) -> np.ndarray | None:
    try:
        text[:_GLANCE].cast(kind)  # a cast is slow to fail, so try a few cells first
        return text.cast(kind).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _is_inexact(values: np.ndarray) -> bool:
    return bool((np.abs(values) >= LARGEST_EXACT).any())


def _are_plain_words(values: list[Any]) -> bool:
    """Whether these are categories that need no cleaning and could be nothing else."""
    if not 0 < len(values) <= _MOST_SPELLINGS or not all(type(each) is str for each in values):
        return False
    plain = r"[A-Za-z][!-~]*(?: [!-~]+)*"
    other = rf"(?i)inf|infinity|{dates.DATE}"
    return len(spelling.alike(values)) == len(values) and all(
        re.fullmatch(plain, each) and not re.fullmatch(other, each) and each.upper() not in GAP_KEYS
        for each in values
    )


def _categorical(series: pd.Series, codes: np.ndarray, names: dict[int, str]) -> pd.Categorical:
    """`names` gives the level of each code that is no gap. A declared order outranks theirs."""
    pairs = sorted(names.items()) if is_declared(series) else names.items()
    levels: dict[str, int] = {}
    lookup = np.full(codes.max(initial=0) + 2, -1, np.int32)
    for code, name in pairs:
        lookup[code] = levels.setdefault(name, len(levels))
    dtype = pd.CategoricalDtype(list(levels), bool(getattr(series.dtype, "ordered", False)))
    return pd.Categorical.from_codes(lookup[codes], dtype=dtype, validate=False)


class _Cells:
    """A column as its distinct values, which are cleaned once each, and each row's `codes`."""

    def __init__(self, series: pd.Series, hints: Hints) -> None:
        self.series, self.hints, self.name = series, hints, str(series.name)
        self.notes: list[str] = []
        self.codes, self.values = distinct(series)
        self.text = as_text(self.values)
        self.counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.text))
        self.present = ~self.text.str.upper().isin(GAP_KEYS).to_numpy()
        # A stored number is itself, whatever decimal mark the typed cells around it use.
        self.stored = np.array([v if _is_number(v) else np.nan for v in self.values], float)
        self.typed = self.present & np.isnan(self.stored)
        self.numbers = self._numbers(self.text, hints.decimal)

    def read(self) -> Any:
        kind = self.hints.kind
        labelled = self.present & self.text.isin(list(self.hints.value_labels)).to_numpy()
        is_labelled = labelled.sum() > 2 / 3 * self.present.sum()
        if kind != "number" and (kind or is_labelled or is_declared(self.series)):
            return self._categories()
        if kind is None and (other := self._other_than_amounts()) is not None:
            return other
        amounts, units = notation.split_units(self.text[self.typed])
        unit = units.iloc[0] if units.notna().all() and units.nunique() == 1 else ""
        is_many = self.present.sum() > _FEW_VALUES or kind == "number"
        if unit and not self.present[~self.typed].any() and (is_many or unit in "$€£¥%"):
            self.text = amounts.reindex(self.text.index, fill_value="")
            self.notes.append(f"The values of {self.name!r} were read without their {unit!r}.")
        self.numbers = self._numbers(self.text, self._decimal_mark())
        if (words := self.present & np.isnan(self.numbers)).any():
            return self._mixed(words)
        return np.append(self.numbers, np.nan)[self.codes]

    def _numbers(self, text: pd.Series, mark: str | None) -> np.ndarray:
        return np.where(self.typed, notation.numbers(text, mark), self.stored)

    def _other_than_amounts(self) -> Any:
        """Dates, durations, ticked boxes, or whole numbers too long to be anything but codes."""
        text = self.text[self.present]
        if len(text) and self._share(dates.looks_like_date(self.text)) > 0.5:
            order, latest = self.hints.date_order, self.hints.latest_year
            found, self.notes = dates.typed_dates(self.text, order, latest, self.name)
            if (odd := self.present & np.isnat(found)).any():
                raise self._fault("dates", odd)
            return np.append(found, np.datetime64("NaT", "us"))[self.codes]
        lengths = [v if isinstance(v, datetime.timedelta) else None for v in self.values]
        if len(text) and sum(each is not None for each in lengths) == len(text):
            return pd.to_timedelta([*lengths, None]).to_numpy()[self.codes]
        if notation.are_lists(text.tolist()):
            self.notes.append(f"Values such as 1,2 in {self.name!r} were read as ticked boxes.")
            return self._categories()
        if _is_inexact(self.numbers) and text.str.fullmatch("-?[0-9]+").all():
            return self._categories()
        return None

    def _decimal_mark(self) -> str | None:
        """The user's, or the column's own, or that of the rest of the file. Never a guess."""
        typed, usual = self.text[self.typed], self.hints.usual_mark
        marked = typed[typed.str.contains("[.,]")].tolist()
        if self.hints.decimal or not marked:
            return self.hints.decimal
        if shown := notation.marks_shown(marked):
            return shown.pop() if len(shown) == 1 else None
        if not all(map(notation.marks_that_fit, marked)):
            return usual
        has_points = all("." in cell for cell in marked)
        # A program that writes 1.056 for a fraction does not write 285 beside it.
        has_hundreds = typed.str.fullmatch(r"-?[0-9]{3}").any()
        if (
            has_points
            and usual != ","
            and not has_hundreds
            and (usual or not self.hints.semicolons)
        ):
            return "."
        if usual is None or (
            has_points and usual == "." and self.hints.semicolons and has_hundreds
        ):
            unclear = self.typed & self.text.str.contains("[.,]").to_numpy(bool)
            raise self._fault("numbers", unclear)
        name = {".": "point", ",": "comma"}[usual]
        self.notes.append(f"The decimal mark of {self.name!r} is a {name}, as in other columns.")
        return usual

    def _mixed(self, words: np.ndarray) -> Any:
        """Words are categories, unless they stand among numbers."""
        is_number = self.present & ~words
        near = is_number | (self.present & notation.looks_like_amount(self.text))
        if self.hints.kind == "number" or (near.sum() > _FEW_VALUES and self._share(near) > 0.5):
            raise self._fault("numbers", words)
        if self.text[words].str.fullmatch(_BAND).all() and is_number.sum() <= _FEW_VALUES:
            return self._categories()
        unread = words & notation.has_other_mark(self.text)
        is_censored = is_number.any() and self.text[words].str.match(r"[<>≤≥]=? ?[\d.,]").all()
        if is_censored or is_number.sum() > _FEW_VALUES or self._share(is_number | unread) > 0.1:
            raise self._fault("numbers", words)
        return self._categories()

    def _categories(self) -> pd.Categorical:
        """Levels are in the order of their codes."""
        levels = pd.DataFrame({"text": self.text, "number": self.numbers, "n": self.counts})
        levels = levels[self.present].sort_values(["number", "text"])
        names = levels["text"]
        if names.str.fullmatch(r"-?[0-9]+\.0").all():  # as a column with gaps is often exported
            names = names.str.removesuffix(".0")
        if self.hints.value_labels:
            names = names.map(self.hints.value_labels).fillna(names)
        if self.hints.kind != "text" and len(levels) <= _MOST_SPELLINGS:
            commonest = levels["n"].sort_values(ascending=False, kind="stable").index
            merged = self._merges(names[commonest].tolist())
            names = names.map(merged).fillna(names) if merged else names
        return _categorical(self.series, self.codes, names.to_dict())

    def _merges(self, names: list[str]) -> dict[str, str]:
        """Spellings of one word become its commonest, unless most rows have a name of their own."""
        repeats = len(names) <= max(_FEW_VALUES, self.counts.sum() / 5)
        merged = spelling.merges(names) if repeats else {}
        if merged:
            self.notes.append(f"Spellings of one word in {self.name!r} were merged.")
        left = set(names) - set(merged)
        if repeats and len(spelling.alike(left)) < len(left) and not is_declared(self.series):
            self.notes.append(f"Codes in {self.name!r} that differ only in case were kept apart.")
        return merged

    def _share(self, marked: np.ndarray) -> float:
        return self.counts[marked & self.present].sum() / self.counts[self.present].sum()

    def _fault(self, holds: str, odd: np.ndarray) -> InputError:
        rows = np.flatnonzero(np.append(odd, False)[self.codes])
        name, value = self.name, self.text.iloc[self.codes[rows[0]]]
        others = f" (the first of {len(rows):,} such rows)" if len(rows) > 1 else ""
        if notation.marks_that_fit(value) and re.search("[.,]", value):
            remedy = "Say which mark is the decimal one, with --decimal , or --decimal ."
        else:
            remedy = (
                f"Replace it with --recode '{name}:{value[:40]}=VALUE', or count it as missing "
                f"with --missing '{name}={value[:40]}'."
            )
        if self.hints.kind is None:
            remedy += f" If the values are codes or ticked boxes, add --categorical {name}."
        row = self.hints.rows_before + rows[0] + 1
        return InputError(
            f"The column {name!r} holds {holds}, but data row {row:,} has "
            f"{value[:40]!r}{others}. {remedy}"
        )


def _is_number(value: Any) -> bool:
    return types.is_float(value) or types.is_integer(value) or isinstance(value, Decimal)
