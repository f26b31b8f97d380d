"""How numbers and dates are written. Each function takes a column of text."""

import re

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_EITHER_WAY = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b"
_DATE = (
    r"(?:\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d{2})"
    rf"|\d{{1,2}}[-/ ]?{_MONTH}[-/ ]?(?:\d{{4}}|\d{{2}})|{_MONTH} \d{{1,2}},? \d{{4}})"
    r"(?:[ T]\d{1,2}:\d{2}.*)?"
)
_WITH_UNIT = r"^([$€£¥]? ?)([-+]?\d(?:[\d.,' ]*\d)?)( ?[%$€£¥]| ?[A-Za-zµμ°][A-Za-zµμ/²2 ]*|)$"


def clean(text: pd.Series) -> pd.Series:
    """One form for each accent, no invisible characters, and single spaces between words."""
    unusual = text.str.contains(r"[^!-~]").to_numpy(bool)
    cleaned = (
        text[unusual]
        .str.normalize("NFC")
        .str.replace("[\x00\u200b\ufeff]", "", regex=True)
        .str.replace("[\\s\u00a0\u202f\u2009\u3000]+", " ", regex=True)
        .str.strip()
    )
    return text.mask(unusual, cleaned)


def is_word(text: str, may_have_digits: bool) -> bool:
    """Whether one cell is already clean, and is neither a number nor a date."""
    if not re.fullmatch(r"[!-~]+(?: [!-~]+)*", text):
        return False
    if re.fullmatch(rf"(?i)[-+]?(?:[\d.,' ]+(?:e[-+]?\d+)?|inf|infinity)|{_DATE}", text):
        return False
    return may_have_digits or not re.search(r"\d", text)


def _number_pattern(decimal: str | None) -> str:
    mark, group = {",": (",", "[. ']"), ".": (r"\.", "[, ']"), None: (r"\.", "[ ']")}[decimal]
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return rf"[-+]?(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"


def numbers(text: pd.Series, decimal: str | None) -> np.ndarray:
    """NaN where the text is no number. Until the decimal mark is known, 1,234 is none."""
    text = text.str.replace("−", "-").str.lower()
    fits = text.str.fullmatch(_number_pattern(decimal)).to_numpy(bool, na_value=False)
    bare = text[fits].str.replace("[. ']" if decimal == "," else "[, ']", "", regex=True)
    values = np.full(len(text), np.nan)
    values[fits] = bare.str.replace(",", ".").to_numpy(object).astype(float)
    return values


def decimal_mark(text: pd.Series) -> str | None:
    """The mark that the cells show to be the decimal one. 1.234 and 1,234 show nothing."""
    text = clean(text)
    point, comma = (~np.isnan(numbers(text, mark)) for mark in ".,")
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return "," if commas > points else "." if points and not commas else None


def has_other_mark(text: pd.Series) -> np.ndarray:
    """Whether the text is a number under one decimal mark or the other, and has a mark."""
    either = ~np.isnan(numbers(text, ".")) | ~np.isnan(numbers(text, ","))
    return either & text.str.contains("[.,]").to_numpy(bool)


def too_long(values: np.ndarray) -> bool:
    """Whether these are codes with so many digits that floats would confuse two of them."""
    present = np.abs(values[np.isfinite(values)])
    return bool(len(present)) and np.median(present[:1000]) > 2**53


def looks_like_amount(text: pd.Series) -> np.ndarray:
    """A number with something around it: 12 mg, $12, <5, (12) or 120/80."""
    pattern = r"[-+<>=≤≥~($€£¥ ]*[0-9][0-9.,:/' ]*(?:[^0-9]{0,12}|[^0-9]{1,8}[23])"
    return text.str.normalize("NFKC").str.fullmatch(pattern).to_numpy(bool)


def split_units(text: pd.Series, decimal: str | None) -> tuple[np.ndarray, pd.Series]:
    """The number of each cell such as $12 or 12 mg, and what is written beside it."""
    parts = text.str.extract(_WITH_UNIT)
    return numbers(parts[1], decimal), (parts[0] + parts[2]).str.strip()


def looks_like_date(text: pd.Series) -> np.ndarray:
    return text.str.fullmatch(_DATE, case=False).to_numpy(bool, na_value=False)


def dates(text: pd.Series, order: str | None, name: str) -> np.ndarray:
    """NaT where the text is no date. Day and month come in the `order` that the column shows."""
    text = text.where(looks_like_date(text))
    first, second = (text.str.extract(_EITHER_WAY)[k].astype(float) for k in (0, 1))
    shown = {"dmy": first > 12, "mdy": second > 12}
    fitting = [each for each, rows in shown.items() if rows.any()]
    if order is None and len(fitting) != 1 and (unclear := (first - second).abs() > 0).any():
        raise InputError(
            f"The column {name!r} has dates such as {text[unclear].iloc[0]!r}, which could have "
            "the day or the month first. Say which with --date-order dmy or --date-order mdy."
        )
    day_first = (order or (*fitting, "mdy")[0]) == "dmy"
    text = text.mask(shown["mdy" if day_first else "dmy"])
    text = text.str.replace(_EITHER_WAY, r"\2/\1/\3" if day_first else r"\1/\2/\3", regex=True)
    found = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return found.dt.tz_localize(None).to_numpy("datetime64[us]")
