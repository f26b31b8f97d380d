"""The one least-squares solver. For coefficients with standard errors, see `regression`."""

import numpy as np

type Penalty = float | np.ndarray


def fit_least_squares(
    terms: np.ndarray, target: np.ndarray, weights: np.ndarray, penalty: Penalty = 0.0
) -> np.ndarray:
    """The coefficients of the columns of `terms`, with no intercept, for one target or more."""
    weighted = terms.T * weights
    return solve_normal(weighted @ terms, weighted @ target, penalty)


def solve_normal(gram: np.ndarray, moments: np.ndarray, penalty: Penalty = 0.0) -> np.ndarray:
    """The coefficients from X'WX and X'Wy, with a ridge `penalty` for all terms or for each.

    Where every term is penalised, `gram` and `moments` may be stacks. Otherwise a term that adds
    nothing to those before it gets 0.
    """
    gram = gram + penalty * np.eye(gram.shape[-1])
    if np.all(penalty):
        return np.linalg.solve(gram, moments)
    kept, coefficients = independent_terms(gram), np.zeros(moments.shape)
    scale = np.sqrt(gram.diagonal()[kept])  # so that the terms' units do not matter
    scaled = gram[np.ix_(kept, kept)] / np.outer(scale, scale)
    coefficients[kept] = (np.linalg.solve(scaled, (moments[kept].T / scale).T).T / scale).T
    return coefficients


def inverse_gram(gram: np.ndarray, penalty: Penalty = 0.0) -> np.ndarray:
    """The inverse of X'WX, with zeros for the terms that add nothing."""
    return solve_normal(gram, np.eye(len(gram)), penalty)


def independent_terms(gram: np.ndarray) -> np.ndarray:
    """Which columns are not combinations of earlier ones."""
    left, kept = gram.astype(float), np.zeros(len(gram), bool)
    for j in range(len(gram)):
        if left[j, j] > 1e-10 * gram[j, j]:
            kept[j] = True
            left[j:, j:] -= np.outer(left[j, j:], left[j, j:]) / left[j, j]
    return kept
