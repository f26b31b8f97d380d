"""What estimators share in taking `X` and the arrays that go with it."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from forwhom.cohort.order import column_order
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.row_order import check_row_order
from forwhom.data.features import Column, Features, as_table
from forwhom.files.cells import Hints, tidy


class UnfamiliarValuesWarning(ForwhomWarning):
    """New rows hold categories that a model never saw, or numbers far from any that it saw."""


class TableEstimator(BaseEstimator):
    """An estimator that reads a table as it comes, with text and gaps."""

    columns_: tuple[Column, ...]  # those that prediction needs
    fitted_order_: tuple[str, ...] = ()  # their names as they were learnt from, if in another order

    def _choose_order(self, features: Features) -> Features:
        """Remember the columns as given, and give them back in the order to learn from."""
        remember_columns(self, features)
        self.fitted_order_ = tuple(column_order(features))
        return self._in_fitted_order(features)

    def _in_fitted_order(self, features: Features) -> Features:
        return features.select(self.fitted_order_ or features.names)

    def _as_given(self, by_column: np.ndarray) -> np.ndarray:
        """One value for each column, from the fitted order to that of `columns_`."""
        place = {name: k for k, name in enumerate(self.fitted_order_)}
        return by_column[[place[c.name] for c in self.columns_]] if place else by_column

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _new_rows(self, X: Any) -> Features:
        """`X` encoded as the training rows were, with a warning if it is unlike them."""
        check_is_fitted(self, "columns_")
        if isinstance(X, Features):
            return Features.like(self.columns_, X)
        table = as_table(X, [column.name for column in self.columns_], type(self).__name__)
        features = Features.like(self.columns_, table)
        if found := " ".join(_unfamiliar(table, features)):
            warnings.warn(found, UnfamiliarValuesWarning, stacklevel=3)
        return features


def _unfamiliar(table: pd.DataFrame, features: Features) -> Iterator[str]:
    for column, values in zip(features.columns, features.values.T, strict=True):
        if column.levels is not None and (unmatched := np.isnan(values)).any():
            unseen = tidy(table[column.name][unmatched], Hints("text")).dropna()
            if len(unseen):
                yield (
                    f"{column.name!r} has a category that the model never saw, such as "
                    f"{str(unseen.iloc[0])!r}, in {len(unseen):,} rows. It counts as missing."
                )
        elif column.span is not None:
            low, high = column.span
            # Some new people always lie a little outside. A whole range away is another matter.
            far = values[(values < 2 * low - high) | (values > 2 * high - low)]
            if len(far):
                yield (
                    f"{column.name!r} is far outside the training range, {low:g} to {high:g}, in "
                    f"{len(far):,} rows, such as {far[0]:g}. Check its unit and codes for missing."
                )


def row_labels(X: Any) -> pd.Index:
    """The frame's index, or else positions."""
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(_n_rows(X))


def _n_rows(X: Any) -> int:
    return len(X if hasattr(X, "__len__") else as_table(X))


def one_per_row(values: Any, X: Any, name: str) -> pd.Series:
    """An argument that goes with the rows of `X`, by position."""
    check_row_order(**{"X": X, name: values})
    values = values.to_pandas() if hasattr(type(values), "to_pandas") else values
    values, n = values if isinstance(values, pd.Series) else np.asarray(values), _n_rows(X)
    if values.shape not in ((n,), (n, 1)):
        raise InputError(
            f"{name} has shape {values.shape}, but X has {n} rows. Give one value a row."
        )
    if not isinstance(values, pd.Series):
        return pd.Series(np.ravel(values), name=name).infer_objects()
    return values.rename(name if values.name is None else str(values.name))


def chosen_columns(features: Features, chosen: Any, name: str) -> Features:
    """The columns that the argument `name` asks for: one name, any collection, or None for all."""
    if chosen is None:
        return features
    if isinstance(chosen, str):
        chosen = [chosen] if chosen in features.names else map(str.strip, chosen.split(","))
    names = list(dict.fromkeys(map(str, sorted(chosen) if isinstance(chosen, set) else chosen)))
    if not names:
        raise InputError(f"{name} is empty. Name at least one column, or leave it out for all.")
    return features.select(names)


def remember_columns(estimator: Any, features: Features) -> None:
    """Set the fitted attributes by which scikit-learn, and we, know a model's columns."""
    estimator.columns_ = features.columns
    estimator.feature_names_in_ = np.array(features.names, dtype=object)
    estimator.n_features_in_ = len(features.columns)
