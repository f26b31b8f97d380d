"""The learners that predict a treatment or an outcome from covariates.

Each has `fit(features, target, design, seed)` and `predict(features)`. A target of 0s and 1s gets
a probability. Where a model is to predict under each treatment, the last column is the treatment
and `by_last` says so.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.data.bins import Bins
from forwhom.data.features import Features
from forwhom.data.indicators import MAX_LEVELS, Indicators
from forwhom.forest.grow import Binned, Grown, grow

LINEAR_ROWS, LINEAR_CELLS = 25_000, 6_000_000  # a linear fit reads a sample of at most this size
LEADERS = 6
BOOSTED_ROWS, BOOSTED_CELLS = 150_000, 6_000_000
PREDICTED_ROWS = 10_000  # at a time, to bound the expanded matrix


def is_binary(target: np.ndarray) -> bool:
    return bool(((target == 0) | (target == 1)).all())


def _mean_response(model: Any, matrix: Any) -> np.ndarray:
    return model.predict_proba(matrix)[:, 1] if is_classifier(model) else model.predict(matrix)


def _blocks(features: Features) -> Iterator[Features]:
    for first in range(0, len(features), PREDICTED_ROWS):
        yield replace(features, values=features.values[first : first + PREDICTED_ROWS])


def tuned_ridge(
    matrix: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray, float]:
    """The penalty with the least generalised cross-validation error, its slopes and intercept.

    One eigendecomposition serves every penalty, which is ten times as quick as `RidgeCV`.
    """
    centre, mean = weights @ matrix / weights.sum(), np.average(target, weights=weights)
    root = np.sqrt(weights)
    x, y = matrix - centre, (target - mean) * root
    x *= root[:, None]
    spread, axes = np.linalg.eigh(x.T @ x)
    along, penalties = axes.T @ (x.T @ y), np.geomspace(0.1, 30 * len(y), 25)
    inverse = 1 / (spread.clip(min=0) + penalties[:, None])
    errors = y @ y - (inverse * (2 - spread * inverse)) @ along**2
    # Plain GCV now and then overfits badly, and counting each parameter 1.4 times prevents that.
    free = weights.sum() ** 2 / (weights @ weights) - 1 - 1.4 * inverse @ spread
    best = np.argmin(np.where(free > 1, errors / free.clip(min=1) ** 2, np.inf)[::-1])
    slopes = axes @ (along * inverse[-1 - best])
    return float(penalties[-1 - best]), slopes, float(mean - centre @ slopes)


class LinearLearner(BaseEstimator):
    """Ridge or ridge-logistic regression.

    With `curved`, each number may bend at its tertiles, and the few columns most tied to the
    target interact in pairs and are shrunk less than the others.
    """

    def __init__(self, curved: bool = False, by_last: bool = False) -> None:
        self.curved = curved
        self.by_last = by_last

    def most_rows(self, features: Features) -> int:
        """Past this, more rows would only cost time and memory."""
        width = sum(min(len(column.levels or "1"), MAX_LEVELS) for column in features.columns)
        width *= 1 + 2 * self.curved + 2 * self.by_last
        return int(np.clip(LINEAR_CELLS // max(width, 1), 5000, LINEAR_ROWS))

    def fit(self, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        self.indicators_ = Indicators.fit(features)
        plain, weights = self.indicators_.transform(features), design.weights
        self._learn_scales(plain)
        self._learn_leaders(plain, target)
        matrix = self._expand(plain)
        del plain
        penalty, self.coef_, self.intercept_ = tuned_ridge(matrix, target, weights)
        # Where the columns say nothing at all, the mean stands, and Newton's method would complain.
        self.binary_ = is_binary(target) and np.ptp(matrix @ self.coef_) > 1e-6
        if self.binary_:
            # Near the mean, this penalty on log odds equals the one just tuned on probabilities.
            inverse = 1 / (penalty * target.var())
            logistic = LogisticRegression(C=inverse, solver="newton-cholesky", tol=1e-3)
            logistic.fit(matrix, target, sample_weight=weights)
            self.coef_, self.intercept_ = logistic.coef_[0], float(logistic.intercept_[0])
        return self

    def predict(self, features: Features) -> np.ndarray:
        matrices = (self._expand(self.indicators_.transform(part)) for part in _blocks(features))
        linear = np.concatenate([matrix @ self.coef_ for matrix in matrices]) + self.intercept_
        return expit(linear) if self.binary_ else linear

    def _learn_scales(self, plain: np.ndarray) -> None:
        number = self.indicators_.is_number
        self.low_, self.high_ = plain.min(axis=0), plain.max(axis=0)
        self.mean_ = plain.mean(axis=0)
        # An indicator keeps one scale, so that a rare level is shrunk more than a common one.
        many = ((plain > self.low_) & (plain < self.high_)).any(axis=0) & number
        spread = np.where(many, plain.std(axis=0), (self.high_ - self.low_) / 2)
        self.scale_ = np.where(spread > 0, spread, 1.0)
        self.bent_ = np.flatnonzero(many & self.curved)
        self.knots_ = np.quantile(plain[:, self.bent_], [1 / 3, 2 / 3], axis=0)

    def _learn_leaders(self, plain: np.ndarray, target: np.ndarray) -> None:
        self.leaders_, self.emphasis_ = np.arange(0), np.ones(plain.shape[1])
        if not self.curved:
            return
        standard = (plain - self.mean_) / self.scale_
        ties = np.zeros(plain.shape[1])
        for shape in (standard, abs(standard) * np.isin(np.arange(len(ties)), self.bent_)):
            spread = np.maximum(shape.var(axis=0), 1e-12)
            ties += ((target - target.mean()) @ shape) ** 2 / spread
        if self.by_last:
            ties[self.indicators_.source == len(self.indicators_.fill) - 1] = 0
        self.leaders_ = np.argsort(-ties, kind="stable")[:LEADERS]
        self.emphasis_ = np.full(len(ties), 0.5)
        self.emphasis_[self.leaders_] = 1.0

    def _expand(self, plain: np.ndarray) -> np.ndarray:
        # Beyond the training range a line is a guess, and one wild value would ruin the blend.
        plain.clip(self.low_, self.high_, out=plain)
        standard = (plain - self.mean_) / self.scale_
        bends = [abs(plain[:, self.bent_] - knot) / self.scale_[self.bent_] for knot in self.knots_]
        parts = [np.zeros((len(plain), 1)), standard * self.emphasis_]
        parts += [0.7 * self.emphasis_[self.bent_] * bend for bend in bends]
        one, other = (self.leaders_[k] for k in np.triu_indices(len(self.leaders_), 1))
        parts.append(0.4 * standard[:, one] * standard[:, other])
        if self.by_last:
            last = self.indicators_.source == len(self.indicators_.fill) - 1
            arms, others = standard[:, last], standard[:, ~last]
            # The treatment itself is all but free of the penalty, and its interactions are not.
            parts += [
                30 * arms,
                *(0.3 * arm[:, None] * others for arm in arms.T[-max(len(arms.T) - 1, 1) :]),
            ]
        return np.hstack(parts)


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
        self.bins_ = Bins.fit(features, max_bins=63)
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
        self.model_ = kind(
            learning_rate=self.learning_rate,
            max_iter=300 if rarest >= 20 else 10,
            max_leaf_nodes=self.leaves * (1 + (len(target) > 20_000)),
            min_samples_leaf=10,
            l2_regularization=3.0,
            max_bins=64,
            categorical_features=unordered if unordered.any() else None,
            early_stopping=bool(rarest >= 20),
            validation_fraction=0.15 if len(target) < 2000 else 0.1,
            n_iter_no_change=8,
            tol=0.0 if binary else 1e-5 * target.var(),
            random_state=seed,
        ).fit(self._matrix(features), target, design.weights if design.is_weighted else None)
        return self

    def predict(self, features: Features) -> np.ndarray:
        parts = [_mean_response(self.model_, self._matrix(part)) for part in _blocks(features)]
        return np.concatenate(parts) + (self.start_.predict(features) if self.start_ else 0.0)

    def _matrix(self, features: Features) -> np.ndarray:
        # Gaps get the top bin: the library fails if its own split leaves a column with no value.
        return self.bins_.transform(features).clip(max=63).astype(float)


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


class OutsideLearner(BaseEstimator):
    """Any scikit-learn learner. It sees numbers and indicators, with no gaps."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        self.indicators_ = Indicators.fit(features)
        self.model_ = model = clone(self.estimator)
        if is_classifier(model) and not is_binary(target):
            raise InputError(
                f"{model!r} is a classifier, but its target is an amount. Use a regressor."
            )
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, seed))
        weighting = {_weight_argument(model): design.weights} if design.is_weighted else {}
        target = target.astype(int) if is_classifier(model) else target
        model.fit(self.indicators_.transform(features), target, **weighting)
        return self

    def predict(self, features: Features) -> np.ndarray:
        return _mean_response(self.model_, self.indicators_.transform(features)).astype(float)


def _weight_argument(model: Any) -> str:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    if not has_fit_parameter(model, "sample_weight") and not has_fit_parameter(model, "params"):
        raise InputError(
            f"{type(model).__name__} takes no sample weights, and this study is weighted. "
            "Choose a learner that does."
        )
    return "sample_weight"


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
_OURS = (ConstantLearner, LinearLearner, BoostedLearner, ForestLearner, OutsideLearner)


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
    sample = np.random.default_rng(seed).choice(rows, count, replace=False)
    return np.union1d(sample, rows[[target[rows].argmin(), target[rows].argmax()]])
