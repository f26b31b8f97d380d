"""The linear learner: ridge or ridge-logistic regression that tunes itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from forwhom.cohort.cohort import is_binary
from forwhom.cohort.indicators import MAX_LEVELS, Indicators
from forwhom.core.design import Design
from forwhom.data.features import Features

LINEAR_ROWS, LINEAR_CELLS = 25_000, 6_000_000  # a fit reads a sample of at most this size
LEADERS, MOST_SHAPED = 6, 100
PREDICTED_ROWS, EXPANDED_ROWS = 10_000, 2000  # at a time, to bound the matrices


def row_blocks(features: Features, size: int = PREDICTED_ROWS) -> Iterator[Features]:
    for first in range(0, len(features), size):
        yield replace(features, values=features.values[first : first + size])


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


def strength_of_ties(plain: np.ndarray, target: np.ndarray) -> np.ndarray:
    """How much of the target each column explains alone, by a line and by a V."""
    centred, ties = plain - plain.mean(axis=0), np.zeros(plain.shape[1])
    for shape in (centred, abs(centred) * _has_many_values(plain)):
        spread = shape.var(axis=0)
        ties += ((target - target.mean()) @ shape) ** 2 / np.where(spread > 0, spread, np.inf)
    return ties


def _has_many_values(plain: np.ndarray) -> np.ndarray:
    return ((plain > plain.min(axis=0)) & (plain < plain.max(axis=0))).any(axis=0)


class LinearLearner(BaseEstimator):
    """Ridge or ridge-logistic regression.

    With `curved`, each number may bend at its tertiles, and the few columns most tied to the
    target interact in pairs and are shrunk less than the others.
    """

    def __init__(
        self, curved: bool = False, by_last: bool = False, max_rows: int = LINEAR_ROWS
    ) -> None:
        self.max_rows = max_rows
        self.curved = curved
        self.by_last = by_last

    def most_rows(self, features: Features) -> int:
        """Past this, more rows would only cost time and memory."""
        width = sum(min(len(column.levels or "1"), MAX_LEVELS) for column in features.columns)
        width += min(width, MOST_SHAPED) * 2 * (self.curved + self.by_last)
        return int(np.clip(LINEAR_CELLS // max(width, 1), 5000, self.max_rows))

    def fit(self, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        self.indicators_ = Indicators.fit(features)
        plain, weights = self.indicators_.transform(features), design.weights
        self._learn_scales(plain)
        self._learn_shapes(plain, target)
        matrix = self._expand(plain)
        penalty, self.coef_, self.intercept_ = tuned_ridge(matrix, target, weights)
        del plain
        # Where the columns say nothing at all, the mean stands, and Newton's method would complain.
        self.binary_ = is_binary(target) and np.ptp(matrix @ self.coef_) > 1e-6
        if self.binary_:
            # Near the mean, this penalty on log odds equals the one just tuned on probabilities.
            alpha = penalty * target.var()
            logistic = LogisticRegression(alpha=alpha, solver="newton-cholesky", tol=1e-3)
            logistic.fit(matrix, target, sample_weight=weights)
            self.coef_, self.intercept_ = logistic.coef_[0], float(logistic.intercept_[0])
        return self

    def predict(self, features: Features) -> np.ndarray:
        parts = row_blocks(features, EXPANDED_ROWS)
        matrices = (self._expand(self.indicators_.transform(part)) for part in parts)
        linear = np.concatenate([matrix @ self.coef_ for matrix in matrices]) + self.intercept_
        return expit(linear) if self.binary_ else linear

    def _learn_scales(self, plain: np.ndarray) -> None:
        self.low_, self.high_ = plain.min(axis=0), plain.max(axis=0)
        self.mean_ = plain.mean(axis=0)
        # An indicator keeps one scale, so that a rare level is shrunk more than a common one.
        spread = np.where(_has_many_values(plain), plain.std(axis=0), (self.high_ - self.low_) / 2)
        self.scale_ = np.where(spread > 0, spread, 1.0)

    def _learn_shapes(self, plain: np.ndarray, target: np.ndarray) -> None:
        """Which columns bend and interact. In a wide table, only those most tied to the target."""
        source, width = self.indicators_.source, plain.shape[1]
        self.is_arm_ = (source == len(self.indicators_.fill) - 1) & self.by_last
        order = np.arange(width)
        if self.curved or (self.by_last and width > MOST_SHAPED):
            order = np.argsort(-strength_of_ties(plain, target), kind="stable")
        order = order[~self.is_arm_[order]]
        self.shaped_, leaders = np.sort(order[:MOST_SHAPED]), order[: LEADERS * self.curved]
        self.pairs_ = leaders[np.column_stack(np.triu_indices(len(leaders), 1))]
        self.pair_emphasis_ = np.full(len(self.pairs_), 0.4)
        self.emphasis_ = np.full(width, 0.5 if self.curved else 1.0)
        self.emphasis_[leaders] = 1.0
        bent = np.union1d(self.shaped_, np.flatnonzero(self.is_arm_))
        self.bent_ = bent[_has_many_values(plain[:, bent]) & self.curved]
        self.knots_ = np.quantile(plain[:, self.bent_], [1 / 3, 2 / 3], axis=0)

    def _expand(self, plain: np.ndarray) -> np.ndarray:
        # Beyond the training range a line is a guess, and one wild value would ruin the blend.
        plain.clip(self.low_, self.high_, out=plain)
        standard = (plain - self.mean_) / self.scale_
        bends = [abs(plain[:, self.bent_] - knot) / self.scale_[self.bent_] for knot in self.knots_]
        parts = [np.zeros((len(plain), 1)), standard * self.emphasis_]
        parts += [0.7 * self.emphasis_[self.bent_] * bend for bend in bends]
        parts.append(
            self.pair_emphasis_ * standard[:, self.pairs_[:, 0]] * standard[:, self.pairs_[:, 1]]
        )
        if self.by_last:
            arms, others = standard[:, self.is_arm_], standard[:, self.shaped_]
            # The treatment itself is all but free of the penalty, and its interactions are not.
            parts += [
                30 * arms,
                *(0.3 * arm[:, None] * others for arm in arms.T[-max(len(arms.T) - 1, 1) :]),
            ]
        return np.hstack(parts)
