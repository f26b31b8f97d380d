"""Covariates, checked and encoded once: one float matrix, and what each of its columns means."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types
lazy from sklearn.utils import check_array

from forwhom.core.errors import InputError
from forwhom.files.cells import Hints, level_text, tidy
from forwhom.files.columns import (
    as_frame,
    label_of,
    numbers,
    require_columns,
    settled,
    value_labels,
)
from forwhom.files.limits import check_levels, check_size
from forwhom.files.spelling import spelling_key

_RANGE = re.compile(r"([<>≤≥]?=?)[\s\[(]*(\d+\.?\d*)(?:\s*(?:[-–+]|to).*)?")
_SIDES = {"<": -1, "≤": -1, ">": 1}


@dataclass(frozen=True)
class Column:
    """A covariate. With `levels` it is a category, and its values are positions among them.

    For checking new rows, `span` holds round numbers just outside a numeric column's values, and
    `codes` the pairs of code and label of a column whose file had value labels.
    """

    name: str
    label: str
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    span: tuple[float, float] | None = field(default=None, compare=False, repr=False)
    codes: tuple[tuple[str, str], ...] = field(default=(), compare=False, repr=False)

    @property
    def is_nominal(self) -> bool:
        """Whether the values have no order, so that a split may take any set of them."""
        return self.levels is not None and not self.ordered


@dataclass(frozen=True, eq=False)
class Features:
    """Rows by columns, with NaN for a missing value."""

    columns: tuple[Column, ...]
    values: np.ndarray

    @classmethod
    def of(cls, X: Any, categorical: Collection[str] = ()) -> Features:
        """Encode a table or an array. Text columns, and those named, become categories."""
        if isinstance(X, Features):
            return X
        table = as_table(X)
        require_columns(table.columns, categorical)
        if not len(table):
            raise InputError("The table has no rows. Check the filter or export that made it.")
        check_size(*table.shape)
        columns, values = [], np.empty(table.shape, order="F")
        for j, name in enumerate(table):
            column, values[:, j] = _describe(table[name], name in categorical)
            columns.append(column)
        return cls(tuple(columns), values)

    @classmethod
    def like(cls, columns: tuple[Column, ...], X: Any) -> Self:
        """Encode new rows as a model's were, matching by name. An unseen level is missing."""
        names = [column.name for column in columns]
        if isinstance(X, cls) and set(columns) <= set(X.columns):
            return X.select(names)
        table = as_table(X, names)
        require_columns(table.columns, names)
        values = np.empty((len(table), len(columns)), order="F")
        for j, column in enumerate(columns):
            values[:, j] = encode(table[column.name], column)
        return cls(columns, values)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[:, self.position(name)]

    def position(self, name: str) -> int:
        require_columns(self.names, [name])
        return self.names.index(name)

    def column(self, name: str) -> Column:
        return self.columns[self.position(name)]

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values.T.take(np.arange(len(self))[rows], axis=1).T)

    def select(self, names: Sequence[str]) -> Self:
        if list(names) == self.names:
            return self
        positions = [self.position(name) for name in names]
        columns = tuple(self.columns[j] for j in positions)
        return replace(self, columns=columns, values=self.values[:, positions])

    def join(self, other: Features) -> Self:
        values = np.asfortranarray(np.column_stack([self.values, other.values]))
        return replace(self, columns=self.columns + other.columns, values=values)

    def to_frame(self) -> pd.DataFrame:
        """The columns with their own names and levels."""
        decoded = {}
        for column, values in zip(self.columns, self.values.T, strict=True):
            if column.levels is not None:
                codes = np.nan_to_num(values, nan=-1).astype(int)
                values = pd.Categorical.from_codes(codes, column.levels, column.ordered)
            decoded[column.name] = values
        return pd.DataFrame(decoded)


def as_table(X: Any, names: Sequence[str] | None = None, reader: str = "the model") -> pd.DataFrame:
    """A pandas frame with text column names. An array's columns are `names`, or x0, x1, ..."""
    if isinstance(X, Features):
        return X.to_frame()
    if isinstance(X := as_frame(X), pd.DataFrame):
        table = X if all(type(name) is str for name in X.columns) else X.rename(columns=str)
        if len(twice := table.columns[table.columns.duplicated()]):
            raise InputError(f"Two columns are named {twice[0]!r}. Rename one of them.")
        return table
    try:
        array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    except (TypeError, ValueError) as error:
        cause = str(error).split("\n")[0].rstrip(":.")
        raise InputError(
            "The covariates must be a dense table of rows by columns, such as a DataFrame. "
            f"{cause}. Reshape your data, or convert them."
        ) from None
    # A list's own cells, since an array of numbers and text would hold text alone.
    table = pd.DataFrame(X if isinstance(X, list) else array, copy=False).infer_objects()
    if names is not None and len(names) != table.shape[1]:
        raise InputError(
            f"X has {table.shape[1]} features, but {reader} is expecting {len(names)} features as "
            "input. Pass the same columns in the same order, or a DataFrame with their names."
        )
    return table.set_axis(names or [f"x{j}" for j in range(table.shape[1])], axis=1)


def _describe(series: pd.Series, categorical: bool) -> tuple[Column, np.ndarray]:
    name, label, codes = str(series.name), label_of(series), tuple(value_labels(series).items())
    series = settled(series, Hints("category" if categorical else None))
    if types.is_datetime64_any_dtype(series) or types.is_timedelta64_dtype(series):
        raise InputError(
            f"The covariate {name!r} holds dates or durations. "
            "Turn it into a number, such as a year or an age, or leave it out."
        )
    if types.is_numeric_dtype(series) and not types.is_bool_dtype(series) and not categorical:
        values = numbers(series)
        return Column(name, label, span=_span(values)), values
    present = series.array if series.dtype == "category" else pd.Categorical(series)
    check_levels(name, len(present.categories))
    present = present if present.ordered else _ranges_in_order(present)
    levels = tuple(level_text(level) for level in present.categories.tolist())
    column = Column(name, label, levels, bool(present.ordered), codes=codes)
    return column, np.append(np.arange(len(levels)), np.nan)[present.codes]


def _ranges_in_order(values: pd.Categorical) -> pd.Categorical:
    """Levels such as <=20, 20-50 and >50, which the alphabet would put in another order."""
    found = [_RANGE.fullmatch(str(level)) for level in values.categories]
    keys = [(float(each[2]), _SIDES.get(each[1][:1], 0)) for each in found if each]
    if len(keys) < len(found):
        return values
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return values.reorder_categories(values.categories[order])


def _span(values: np.ndarray) -> tuple[float, float] | None:
    """The range, rounded outwards so that a saved model holds nobody's exact value."""
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    if np.isnan(low):
        return None
    step = 10 ** np.floor(np.log10(max(high - low, 1e-9))) / 10
    return float(min(np.floor(low / step) * step, low)), float(
        max(np.ceil(high / step) * step, high)
    )


def encode(series: pd.Series, column: Column) -> np.ndarray:
    """New cells as a model's column has them: by label, by another spelling of it, or by code."""
    if column.levels is None:
        return numbers(series)
    exact = {level: k for k, level in enumerate(column.levels)}
    loose = {_loose(code): exact[label] for code, label in column.codes if label in exact}
    keys = Counter(map(_loose, exact))  # what could be 250.1 or 250.10 is neither
    loose |= {_loose(level): k for level, k in exact.items() if keys[_loose(level)] == 1}
    code_of = {label: code for code, label in value_labels(series).items()}

    def position(text: str) -> float:
        if text in exact:
            return exact[text]
        return loose.get(_loose(text), exact.get(code_of.get(text, ""), np.nan))

    found = tidy(series, Hints("text")).astype("category").cat
    return np.array([*(position(level_text(text)) for text in found.categories), np.nan])[
        found.codes
    ]


def _loose(text: str) -> str:
    try:
        return level_text(float(text.replace(",", ".")))
    except ValueError:
        return spelling_key(text)
