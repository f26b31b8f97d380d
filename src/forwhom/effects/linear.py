"""A linear model of the effect, with intervals: the default final stage of DML and DR."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.core.least_squares import inverse_gram
from forwhom.core.regression import INTERCEPT, Regression, least_squares
from forwhom.data.features import Features


@dataclass(frozen=True, eq=False)
class LinearEffect:
    """The effect is an intercept plus the `kept` indicators times their coefficients."""

    indicators: Indicators
    kept: np.ndarray
    regression: Regression

    @classmethod
    def fit(
        cls, features: Features, y: np.ndarray, w: np.ndarray, design: Design, ridge: bool = False
    ) -> Self:
        """Least squares of y on w times the terms."""
        indicators = Indicators.fit(features, drop_first=True)
        matrix, precision = indicators.transform(features), design.weights * w * w
        centre = precision @ matrix / precision.sum()
        # Centring keeps a column such as a calendar year from being mistaken for the intercept.
        terms = np.column_stack([w, (matrix - centre) * w[:, None]])
        terms[:, 1:][:, np.ptp(matrix[precision > 0], axis=0) == 0] = 0.0
        fit = least_squares(terms, y, design, [str(k) for k in range(terms.shape[1])], w != 0)
        kept = np.array(fit.names[1:], int) - 1
        terms, weights = terms[:, np.append(0, kept + 1)], design.weights * (w != 0)
        gram, noise = terms.T @ (terms * weights[:, None]), _noise(fit, terms, y, weights)
        # A term that rests on one person fits them exactly, and their residual hides its error.
        pull = terms * weights[:, None] @ inverse_gram(gram)
        alone = pull[np.einsum("ij,ij->i", pull, terms) > 1 - 1e-6]
        fit = replace(fit, covariance=fit.covariance + noise * alone.T @ alone)
        if ridge and len(kept):
            fit = _shrunk(fit, gram, noise)
        shift = np.eye(len(kept) + 1)
        shift[0, 1:] = -centre[kept]
        regression = Regression(
            (INTERCEPT, *(indicators.names[k] for k in kept)),
            shift @ fit.coefficients,
            shift @ fit.covariance @ shift.T,
            fit.df,
            tuple(indicators.names[int(k) - 1] for k in fit.dropped),
        )
        return cls(indicators, kept, regression)

    def predict(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Effects and their standard errors."""
        matrix = self.indicators.transform(features)[:, self.kept]
        terms = np.column_stack([np.ones(len(features)), matrix])
        variance = np.einsum("ij,ij->i", terms @ self.regression.covariance, terms)
        return terms @ self.regression.coefficients, np.sqrt(variance.clip(min=0))


def _noise(fit: Regression, terms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The residual variance. It leans on y's own where the terms leave few degrees of freedom."""
    left, whole = (np.average(r**2, weights=weights) for r in (y - terms @ fit.coefficients, y))
    n = np.count_nonzero(weights)
    return float((n * left + 2 * whole) / (n - len(fit.names) + 2))


def _shrunk(fit: Regression, gram: np.ndarray, noise: float) -> Regression:
    """Ridge regression on standardised slopes, its penalty averaged over what the data support.

    The covariance includes the bias that shrinkage is expected to cause.
    """
    size = np.sqrt(gram.diagonal()[1:])
    lengths, axes = np.linalg.eigh(gram[1:, 1:] / np.outer(size, size))
    to_axes, from_axes = axes.T * size, axes / size[:, None]
    slopes = to_axes @ fit.coefficients[1:]
    errors = np.maximum(noise / lengths, np.diag(to_axes @ fit.covariance[1:, 1:] @ to_axes.T))
    errors = errors + 1e-300
    priors = np.geomspace(1e-2, 1e6, 81)[:, None] * errors.min()
    # The prior on the slopes' spread is flat in its standard deviation.
    evidence = np.log(priors[:, 0]) - (np.log(priors + errors) + slopes**2 / (priors + errors)).sum(
        1
    )
    chance = np.exp((evidence - evidence.max()) / 2)
    keep = chance @ (priors / (priors + errors)) / chance.sum()
    smoother, bias = np.eye(len(gram)), np.zeros_like(gram)
    smoother[1:, 1:] = from_axes * keep @ to_axes
    bias[1:, 1:] = from_axes * (keep * (1 - keep) * errors) @ from_axes.T
    covariance = smoother @ fit.covariance @ smoother.T + bias
    return replace(fit, coefficients=smoother @ fit.coefficients, covariance=covariance)
