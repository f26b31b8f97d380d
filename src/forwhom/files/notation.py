"""How numbers are written as text. Most functions take a column of it."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

_SYMBOL = "[$€£¥]"
_WITH_UNIT = (
    rf"^(-?)({_SYMBOL}? ?)([-+]?\d(?:[\d.,' ]*\d)?)"
    rf"( ?%| ?{_SYMBOL}| ?[A-Za-zµμ°][A-Za-zµμ/²2 ]*|)$"
)
_SAMPLED_CELLS = 200_000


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


def _number_pattern(decimal: str | None) -> str:
    mark, group = {",": (",", "[. ']"), ".": (r"\.", "[, ']"), None: (r"\.", "[ ']")}[decimal]
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return rf"[-+]?(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"


_NUMBER = {mark: re.compile(_number_pattern(mark), re.I) for mark in ".,"}


def numbers(text: pd.Series, decimal: str | None) -> np.ndarray:
    """NaN where the text is no number. Until the decimal mark is known, 1,234 is none."""
    text = text.str.replace("−", "-").str.lower()
    fits = text.str.fullmatch(_number_pattern(decimal)).to_numpy(bool, na_value=False)
    bare = text[fits].str.replace("[. ']" if decimal == "," else "[, ']", "", regex=True)
    values = np.full(len(text), np.nan)
    values[fits] = bare.str.replace(",", ".").to_numpy(object).astype(float)
    return values


def marks_that_fit(cell: str) -> str:
    """The decimal marks under which one cell is a number: both for 12 and for 1.234."""
    bare = re.sub(r"\s", " ", cell.replace("−", "-")).strip(" $€£¥%")
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(bare))


def marks_shown(cells: Iterable[Any]) -> set[str]:
    """The decimal marks that one column's cells can only have. A list such as 1,2 shows none."""
    marked = {cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell)}
    shown = set(map(marks_that_fit, marked)) & {".", ","}
    return shown - {","} if "," in shown and could_be_lists(marked) else shown


def decimal_mark(rows: Sequence[Sequence[Any]]) -> str | None:
    """The mark that a table's first rows show, if they show one alone."""
    rows = rows[: max(20, _SAMPLED_CELLS // max(1, *map(len, rows[:1]), 1))]
    width = max(map(len, rows), default=0)
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    shown = {mark for column in columns for mark in marks_shown(column)}
    return shown.pop() if len(shown) == 1 else None


def could_be_lists(cells: Iterable[str]) -> bool:
    """Whether every cell with a comma is small rising numbers, as ticked boxes are exported."""
    lists = [cell.strip() for cell in cells if "," in cell]
    return bool(lists) and all(
        re.fullmatch(r"[1-9][0-9]?(,[1-9][0-9]?)+", cell)
        and all(a < b for a, b in pairwise(map(int, cell.split(","))))
        for cell in lists
    )


def are_lists(cells: Sequence[str]) -> bool:
    """Whether, besides, no program would write numbers so: 1,2,3, or 1,10 beside 1,2."""
    if not could_be_lists(cells):
        return False
    tails = [cell.partition(",")[2] for cell in cells if "," in cell]
    return any("," in tail for tail in tails) or ("10" in tails and min(map(len, tails)) == 1)


def has_other_mark(text: pd.Series) -> np.ndarray:
    """Whether the text is a number under one decimal mark or the other, and has a mark."""
    either = ~np.isnan(numbers(text, ".")) | ~np.isnan(numbers(text, ","))
    return either & text.str.contains("[.,]").to_numpy(bool)


def looks_like_amount(text: pd.Series) -> np.ndarray:
    """A number with something around it: 12 mg, $12, <5, (12) or 120/80."""
    pattern = r"[-+<>=≤≥~($€£¥ ]*[0-9][0-9.,:/' ]*(?:[^0-9]{0,12}|[^0-9]{1,8}[23])"
    return text.str.normalize("NFKC").str.fullmatch(pattern).to_numpy(bool)


def split_units(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The number in each cell such as $12 or 12 mg, still as text, and what stands beside it."""
    parts = text.str.replace("−", "-").str.extract(_WITH_UNIT)
    return (parts[0] + parts[2]).fillna(""), (parts[1] + parts[3]).str.strip()
