"""Cox's regression on start-stop rows, with Efron's rule for ties and a design-based variance."""

import numpy as np

from forwhom.core.design import Design
from forwhom.core.estimate import Estimate
from forwhom.core.least_squares import inverse_gram

_ENDLESS = 15.0  # a log hazard ratio this large is one that the data do not limit


def hazard_ratios(
    start: np.ndarray, stop: np.ndarray, event: np.ndarray, matrix: np.ndarray, design: Design
) -> list[Estimate | None]:
    """One for each column, or None where it is endless. Rows are at risk in (start, stop].

    The design's clusters must hold all of a person's rows.
    """
    likelihood = _PartialLikelihood(start, stop, event > 0, matrix, design.weights)
    slopes = np.zeros(matrix.shape[1])
    for _ in range(40):
        residuals, information = likelihood.derivatives(slopes)
        inverse = inverse_gram(information)
        step = inverse @ (design.weights @ residuals)
        if abs(step).max() < 1e-9 or abs(slopes).max() > _ENDLESS:
            break
        slopes += step / max(1.0, abs(step).max())
    influence = len(design) * residuals @ inverse
    return [
        design.estimate(slope, own).exp() if abs(slope) < _ENDLESS - 2 and own.any() else None
        for slope, own in zip(slopes, influence.T, strict=True)
    ]


class _PartialLikelihood:
    def __init__(
        self,
        start: np.ndarray,
        stop: np.ndarray,
        event: np.ndarray,
        matrix: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self._event, self._weights = event & (weights > 0), weights
        self._terms = np.column_stack([np.ones(len(stop)), matrix - matrix.mean(axis=0)])
        times, self._at, self._ties = np.unique(
            stop[self._event], return_inverse=True, return_counts=True
        )
        self._first, self._beyond = (np.searchsorted(times, t, "right") for t in (start, stop))
        # Efron: the l-th of d tied events meets a risk set that has lost l / d of each of them.
        rank = np.argsort(np.argsort(self._at, kind="stable"))
        before = np.cumsum(self._ties) - self._ties
        self._gone = ((rank - before[self._at]) / self._ties[self._at])[:, None]
        self._shares = (np.bincount(self._at, weights[self._event]) / self._ties)[self._at, None]

    def derivatives(self, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score residual, unweighted, and the information."""
        event, at, x = self._event, self._at, self._terms[:, 1:]
        risk = np.exp(x @ slopes)[:, None]
        terms = self._terms * risk * self._weights[:, None]
        joining = self._by_time(self._beyond, terms) - self._by_time(self._first, terms)
        at_risk = np.cumsum(joining[::-1], axis=0)[::-1][1:]
        sums = at_risk[at] - self._gone * self._by_time(at, terms[event])[at]
        means = sums / sums[:, :1]
        steps = means * self._shares / sums[:, :1]  # of the hazard, and of it times the mean
        running = np.cumsum(self._by_time(at + 1, steps), axis=0)
        met = running[self._beyond] - running[self._first]
        met[event] -= self._by_time(at, steps * self._gone)[at]
        residuals = risk * (met[:, 1:] - x * met[:, :1])
        residuals[event] += x[event] - self._by_time(at, means[:, 1:])[at] / self._ties[at, None]
        information = (x * terms[:, :1] * met[:, :1]).T @ x
        return residuals, information - (means[:, 1:] * self._shares).T @ means[:, 1:]

    def _by_time(self, position: np.ndarray, values: np.ndarray) -> np.ndarray:
        size = len(self._ties) + 1
        return np.column_stack([np.bincount(position, column, size) for column in values.T])
