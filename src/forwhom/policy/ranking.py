"""Treat whoever is predicted to benefit, the most promising first if a budget binds."""

import numpy as np


def benefit_threshold(benefits: np.ndarray, weights: np.ndarray, budget: float | None) -> float:
    """The benefit that a person must exceed for at most `budget` of the weight to be treated.

    `benefits` are people by treatments, net of cost. People tied at the edge all go without.
    """
    best = benefits.max(axis=1)
    order = np.argsort(-best, kind="stable")
    over = np.cumsum(weights[order]) > (budget or np.inf) * weights.sum() * (1 + 1e-12)
    return max(float(best[order[over.argmax()]]), 0.0) if over.any() else 0.0


def treat_above(benefits: np.ndarray, threshold: float) -> np.ndarray:
    """Each person's arm: the best treatment if it exceeds the threshold, and otherwise none."""
    return np.where(benefits.max(axis=1) > threshold, benefits.argmax(axis=1) + 1, 0)
