"""A user's own scikit-learn learner, made to serve where ours do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from forwhom.cohort.cohort import is_binary
from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.data.features import Features

_REFUSED_IN_NAMES = re.compile(r'[\[\]{}<>",:]')  # by XGBoost or LightGBM


class OutsideLearner(BaseEstimator):
    """Any scikit-learn learner. It sees a frame of numbers and indicators, with no gaps.

    They are named as "age", "ward_East" and "crp_missing". A category that one of its
    `ColumnTransformer`s asks for by name comes as it is, for that transformer to encode.
    """

    names_: list[str] | None = None  # a learner that version 0.1 saved was fitted on an array

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        with self._explained("be fitted"):
            self.model_ = model = clone(self.estimator)
            _check_kind(model, target)
            parameters = model.get_params()
            seeds = (name for name in parameters if name.endswith("random_state"))
            model.set_params(**{name: seed for name in seeds if parameters[name] is None})
            asked = _asked_by_name([model, *parameters.values()])
            self.indicators_ = Indicators.fit(features)
            self.names_ = _term_names(features, self.indicators_, asked)
            self.categories_ = [c.name for c in features.columns if c.levels and c.name in asked]
            weighting = {_weight_argument(model): design.weights} if design.is_weighted else {}
            target = target.astype(int) if is_classifier(model) else target
            with config_context(enable_metadata_routing=False):  # we address the weights ourselves
                model.fit(self._table(features), target, **weighting)
        return self

    def predict(self, features: Features) -> np.ndarray:
        with self._explained("predict"):
            model, X = self.model_, self._table(features)
            is_chance = hasattr(model, "predict_proba")
            mean = model.predict_proba(X)[:, 1] if is_chance else model.predict(X)
            mean = np.asarray(mean, float).reshape(len(features))
            if not np.isfinite(mean).all():
                raise ValueError("some of its predictions are missing or infinite")
        return mean

    def _table(self, features: Features) -> np.ndarray | pd.DataFrame:
        matrix = self.indicators_.transform(features)
        if self.names_ is None:
            return matrix
        table = pd.DataFrame(matrix, columns=self.names_, copy=False)
        if not self.categories_:
            return table
        as_given = np.isin(features.names, self.categories_)[self.indicators_.source]
        return table.loc[:, ~as_given].join(features.select(self.categories_).to_frame())

    @contextmanager
    def _explained(self, act: str) -> Iterator[None]:
        try:
            yield
        except InputError, MemoryError:
            raise
        except Exception as error:  # other people's code may fail in any way
            given = f" Its columns are {', '.join(self.names_):.200}." if self.names_ else ""
            raise InputError(
                f"Your {type(self.estimator).__name__} could not {act}: {str(error).strip():.400}\n"
                f"Correct it, or choose another learner.{given}"
            ) from error


def _check_kind(model: Any, target: np.ndarray) -> None:
    name = type(model).__name__
    if is_classifier(model) and not is_binary(target):
        raise InputError(f"{name} is a classifier, but its target is an amount. Use a regressor.")
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        raise InputError(
            f"{name} gives classes but no probabilities (it has no predict_proba). Wrap it in "
            "scikit-learn's CalibratedClassifierCV, or choose another classifier."
        )


def _asked_by_name(parts: list[Any]) -> set[str]:
    transformers = (part for part in parts if isinstance(part, ColumnTransformer))
    selections = (columns for each in transformers for _, _, columns in each.transformers)
    return {name for each in selections for name in np.ravel(each) if isinstance(name, str)}


def _term_names(features: Features, indicators: Indicators, asked: set[str]) -> list[str]:
    names: dict[str, None] = {}
    for j, level in zip(indicators.source, indicators.level, strict=True):
        column = features.columns[j]
        name = column.name
        if level != -1:
            name += f"_{column.levels[level]}" if column.levels and level >= 0 else "_missing"
        name = name if name in asked else _REFUSED_IN_NAMES.sub("_", name)
        while name in names or (level != -1 and name in features.names):
            name += "_"
        names[name] = None
    return list(names)


def _weight_argument(model: Any) -> str:
    """The name under which `fit` passes weights down to the learner inside."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    passes_on = any(has_fit_parameter(model, name) for name in ("params", "fit_params"))
    if not passes_on:
        raise InputError(
            f"{type(model).__name__} takes no sample weights, and this fit is weighted. "
            "Choose a learner that does."
        )
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    return "sample_weight" if inner is None else _weight_argument(inner)
