"""Covariates, checked and encoded once: one float matrix, and what each of its columns means."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from forwhom.core.errors import InputError


@dataclass(frozen=True)
class Column:
    """A covariate. With `levels` it is a category, and its values are positions among them."""

    name: str
    label: str
    levels: tuple[str, ...] | None = None
    ordered: bool = False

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
    def of(cls, X: Any, categorical: Collection[str] = ()) -> "Features":
        """Encode a table or an array. Text columns, and those named, become categories."""
        if isinstance(X, Features):
            return X
        table = as_table(X)
        require_columns(table.columns, categorical)
        labels = table.attrs.get("labels", {})
        columns = tuple(
            _describe(table[name], labels.get(name, name), name in categorical) for name in table
        )
        return cls.like(columns, table)

    @classmethod
    def like(cls, columns: tuple[Column, ...], X: Any) -> Self:
        """Encode new rows as a model's were, matching by name. An unseen level counts as missing."""
        names = [column.name for column in columns]
        if isinstance(X, cls) and set(columns) <= set(X.columns):
            return X.select(names)
        table = as_table(X, names)
        require_columns(table.columns, names)
        values = np.empty((len(table), len(columns)), order="F")
        for j, column in enumerate(columns):
            values[:, j] = _encode(table[column.name], column)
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
        return replace(self, values=np.asfortranarray(self.values[rows]))

    def select(self, names: Sequence[str]) -> Self:
        if list(names) == self.names:
            return self
        positions = [self.position(name) for name in names]
        columns = tuple(self.columns[j] for j in positions)
        return replace(self, columns=columns, values=self.values[:, positions])

    def join(self, other: "Features") -> Self:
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


def as_table(X: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """A pandas frame with text column names. An array's columns are `names`, or x0, x1, ..."""
    if isinstance(X, Features):
        return X.to_frame()
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        table = X.rename(columns=str)
        if len(twice := table.columns[table.columns.duplicated()]):
            raise InputError(f"Two columns are named {twice[0]!r}. Rename one of them.")
        return table
    if np.ndim(X) != 2:
        raise InputError("The covariates must be a table of rows by columns, such as a DataFrame.")
    table = pd.DataFrame(X, copy=False).infer_objects()
    if names is not None and len(names) != table.shape[1]:
        raise InputError(
            f"The array has {table.shape[1]} columns, but the model was fitted on {len(names)}. "
            "Pass the same columns in the same order, or a DataFrame with their names."
        )
    return table.set_axis(names or [f"x{j}" for j in range(table.shape[1])], axis=1)


def require_columns(available: Iterable[str], wanted: Iterable[str]) -> None:
    """Refuse a name that is not there, and suggest the nearest that is."""
    present = list(available)
    known = set(present)
    for name in wanted:
        if name not in known:
            by_lower = {each.lower(): each for each in present}
            near = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
            listed = ", ".join(present[:12]) + (", ..." if len(present) > 12 else "")
            hint = f"Did you mean {by_lower[near[0]]!r}?" if near else f"Choose from: {listed}."
            raise InputError(f"There is no column {name!r}. {hint}")


def level_text(value: Any) -> str:
    """A category's label: 2.0 and 2 are the same level."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def _describe(series: pd.Series, label: str, categorical: bool) -> Column:
    name = str(series.name)
    if types.is_datetime64_any_dtype(series) or types.is_timedelta64_dtype(series):
        raise InputError(
            f"The covariate {name!r} holds dates or durations. "
            "Turn it into a number, such as a year or an age, or leave it out."
        )
    series = series.infer_objects()
    if types.is_numeric_dtype(series) and not types.is_bool_dtype(series) and not categorical:
        return Column(name, label)
    present = pd.Categorical(series).remove_unused_categories()
    levels = tuple(dict.fromkeys(level_text(level) for level in present.categories))
    return Column(name, label, levels, bool(present.ordered))


def _encode(series: pd.Series, column: Column) -> np.ndarray:
    if column.levels is None:
        return numbers(series)
    codes, seen = pd.factorize(series)
    position = {level: k for k, level in enumerate(column.levels)}
    return np.array([*(position.get(level_text(level), np.nan) for level in seen), np.nan])[codes]


def numbers(series: pd.Series) -> np.ndarray:
    """A column as finite floats, with NaN where it is missing."""
    values = pd.to_numeric(series, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(values) & series.notna().to_numpy()).any():
        raise InputError(
            f"The column {series.name!r} must hold finite numbers, but has "
            f"{str(series[bad].iloc[0])!r}. Correct that value, or leave the cell empty."
        )
    return values
