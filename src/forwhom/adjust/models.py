"""The learners that predict a treatment or an outcome from covariates.

Each has `fit(features, target, design, seed)` and `predict(features)`. A target of 0s and 1s gets
a probability. Where a model is to predict under each treatment, the last column is the treatment
and `by_last` says so.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from forwhom.adjust.boosted_trees import N_CODES, BoostedTrees
from forwhom.adjust.linear import LinearLearner, row_blocks
from forwhom.adjust.outside import OutsideLearner
from forwhom.adjust.terms import TermsLearner
from forwhom.cohort.bins import Bins
from forwhom.cohort.cohort import is_binary
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.seeds import sample_rows
from forwhom.data.features import Features
from forwhom.forest.grow import Binned, Grown, grow

BOOSTED_ROWS, BOOSTED_CELLS = 150_000, 6_000_000  # a fit reads a sample of at most this size


class BoostedLearner(BaseEstimator):
    """scikit-learn's histogram booster, stopped early on a held-out share of the rows.

    An amount is boosted from a linear fit. Trees alone would shrink the treatment's effect, and
    are slow to build a straight line.
    """

    def __init__(self, learning_rate: float = 0.15, leaves: int = 8, by_last: bool = False) -> None:
        self.by_last = by_last
        self.learning_rate = learning_rate
        self.leaves = leaves

    def most_rows(self, features: Features) -> int:
        return int(np.clip(BOOSTED_CELLS // len(features.columns), 20_000, BOOSTED_ROWS))

    def fit(self, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        self.bins_ = Bins.fit(features, max_bins=N_CODES - 1)
        binary = is_binary(target)
        self.start_ = None
        if not binary:
            line = LinearLearner(by_last=self.by_last)
            self.start_ = fit_learner(line, features, target, design, seed)
            target = target - self.start_.predict(features)
        kind = HistGradientBoostingClassifier if binary else HistGradientBoostingRegressor
        rarest = min(target.sum(), len(target) - target.sum()) if binary else len(target)
        # A few levels are parted as well by two cuts, and much more quickly.
        unordered = self.bins_.nominal & (self.bins_.sizes > 4)
        booster = kind(
            learning_rate=self.learning_rate,
            max_iter=300 if rarest >= 20 else 10,
            max_leaf_nodes=self.leaves * (1 + (len(target) > 20_000)),
            min_samples_leaf=10,
            l2_regularization=3.0,
            max_bins=N_CODES,
            categorical_features=unordered if unordered.any() else None,
            early_stopping=bool(rarest >= 20),
            validation_fraction=0.15 if len(target) < 2000 else 0.1,
            n_iter_no_change=8,
            tol=0.0 if binary else 1e-5 * target.var(),
            random_state=seed,
        )
        weights = design.weights if design.is_weighted else None
        booster.fit(self._codes(features).astype(float), target, sample_weight=weights)
        self.trees_ = BoostedTrees.of(booster)
        return self

    def predict(self, features: Features) -> np.ndarray:
        parts = [self.trees_.predict(self._codes(part)) for part in row_blocks(features)]
        return np.concatenate(parts) + (self.start_.predict(features) if self.start_ else 0.0)

    def _codes(self, features: Features) -> np.ndarray:
        # Gaps get the top bin: the library fails if its own split leaves a column with no value.
        return self.bins_.transform(features).clip(max=N_CODES - 1)


class ForestLearner(BaseEstimator):
    """Our honest regression forest. Cross-fitting uses its out-of-bag predictions, not folds."""

    def __init__(self, n_trees: int = 200) -> None:
        self.n_trees = n_trees

    def grow(
        self,
        features: Features,
        target: np.ndarray,
        design: Design,
        seed: int,
        where: np.ndarray | None = None,
        n_jobs: int | None = 1,
    ) -> Grown:
        # With more rows, larger leaves predict as well and grow much more quickly.
        min_leaf = int(np.clip(np.sqrt(len(target)) / 10, 5, 25))
        size: dict[str, Any] = {"n_trees": self.n_trees, "min_leaf": min_leaf}
        binned = Binned.of(features)
        return grow(binned, target, design, where=where, seed=seed, n_jobs=n_jobs, **size)

    def fit(self, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        self.trees_ = self.grow(
            features, target, Design.of(len(design), design.weights), seed
        ).trees
        return self

    def predict(self, features: Features) -> np.ndarray:
        return self.trees_.predict(features).estimate


class ConstantLearner(BaseEstimator):
    """The weighted mean."""

    def fit(self, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        self.mean_ = float(np.average(target, weights=design.weights))
        return self

    def predict(self, features: Features) -> np.ndarray:
        return np.full(len(features), self.mean_)


_NAMED = {
    "constant": ConstantLearner(),
    "linear": LinearLearner(),
    "curved": LinearLearner(curved=True),
    "boosted": BoostedLearner(),
    "forest": ForestLearner(),
}
_OURS = (
    ConstantLearner,
    LinearLearner,
    TermsLearner,
    BoostedLearner,
    ForestLearner,
    OutsideLearner,
)


def as_learner(model: Any) -> Any:
    """A fresh learner from one of ours, its name, or a scikit-learn estimator."""
    if isinstance(model, str) and model in _NAMED:
        return clone(_NAMED[model])
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise InputError(
            f"{model!r} is not a learner. Give a scikit-learn estimator, such as "
            f"LogisticRegression(), or one of: {', '.join(_NAMED)}."
        )
    return clone(model) if isinstance(model, _OURS) else OutsideLearner(model)


def fit_learner(
    model: Any,
    features: Features,
    target: np.ndarray,
    design: Design,
    seed: int = 0,
    where: np.ndarray | None = None,
) -> Any:
    """A copy of the learner fitted to the rows `where`: just their mean, if too few or alike."""
    rows = np.arange(len(target)) if where is None else np.flatnonzero(where)
    learner = as_learner(model if len(rows) >= 4 and np.ptp(target[rows]) > 0 else "constant")
    if hasattr(learner, "most_rows"):
        rows = _at_most(learner.most_rows(features), rows, target, seed)
    if len(rows) < len(target):
        features, target, design = features.take(rows), target[rows], design.take(rows)
    return learner.fit(features, target, design, seed)


def _at_most(count: int, rows: np.ndarray, target: np.ndarray, seed: int) -> np.ndarray:
    """A random sample in which the target still varies."""
    if len(rows) <= count:
        return rows
    sample = rows[sample_rows(len(rows), count, seed)]
    return np.union1d(sample, rows[[target[rows].argmin(), target[rows].argmax()]])
