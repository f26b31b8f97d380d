"""What estimators share in taking `X` and the arrays that go with it."""

from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.data.features import Features


def row_labels(X: Any) -> pd.Index:
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))


def one_per_row(values: Any, X: Any, name: str) -> pd.Series:
    """An argument that goes with the rows of `X`, by position."""
    if np.shape(values) not in ((len(X),), (len(X), 1)):
        raise InputError(
            f"{name} has shape {np.shape(values)}, but X has {len(X)} rows. Give one value a row."
        )
    if not isinstance(values, pd.Series):
        return pd.Series(np.ravel(values), name=name).infer_objects()
    rows = row_labels(X)
    if (
        isinstance(X, pd.DataFrame)
        and not values.index.equals(rows)
        and values.index.isin(rows).all()
    ):
        raise InputError(
            f"{name} has the row labels of X in another order. Sort both alike, or pass "
            f"{name}.to_numpy() if they do match by position."
        )
    return values.rename(name if values.name is None else str(values.name))


def remember_columns(estimator: Any, features: Features) -> None:
    """Set the fitted attributes by which scikit-learn, and we, know a model's columns."""
    estimator.columns_ = features.columns
    estimator.feature_names_in_ = np.array(features.names, dtype=object)
    estimator.n_features_in_ = len(features.columns)
