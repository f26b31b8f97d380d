"""Proportional hazards with a piecewise-constant baseline: the conventional model to beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from forwhom.cohort.indicators import Indicators
from forwhom.cohort.spells import Spells
from forwhom.core.estimate import Estimate
from forwhom.data.features import Features
from forwhom.hazard.grid import TimeGrid

_TIE = 1.0  # precision of the step between neighbouring time bins, which keeps empty ones finite
_BLOCK = 100_000


@dataclass(frozen=True, eq=False)
class ProportionalHazards:
    """The log hazard is `baseline[bin] + (indicators - centre) @ slopes`, within the range seen."""

    time: TimeGrid
    indicators: Indicators
    centre: np.ndarray
    slopes: np.ndarray
    baseline: np.ndarray
    limits: tuple[float, float]

    @classmethod
    def fit(cls, spells: Spells, time: TimeGrid | None = None) -> Self:
        """A ridge fit, whose penalty the evidence chooses."""
        time = time or event_grid(spells)
        indicators = Indicators.fit(spells.features)
        matrix = indicators.transform(spells.features)
        centre, spread = standardise(matrix, spells, indicators.is_number)
        fit = Regression(spells, time, matrix)
        offset = matrix @ fit.slopes
        limits = float(offset.min()), float(offset.max())
        return cls(time, indicators, centre, fit.slopes / spread, fit.baseline, limits)

    def offset(self, features: Features) -> np.ndarray:
        """Each row's log hazard ratio."""
        ratio = self.indicators.transform(features) @ self.slopes - self.centre @ self.slopes
        return ratio.clip(*self.limits)

    def matrix(self, features: Features) -> np.ndarray:
        """The hazard, rows by time bins."""
        return np.exp(self.offset(features)[:, None] + self.baseline[1:])


def event_grid(spells: Spells) -> TimeGrid:
    """Up to 20 time bins with equal numbers of events, and 15 or more in each."""
    times = spells.stop[spells.event == 1]
    n_bins = int(np.clip(len(times) // 15, 1, 20))
    return TimeGrid.at(spells, np.sort(times)[np.arange(1, n_bins) * len(times) // n_bins])


def standardise(
    matrix: np.ndarray, spells: Spells, is_number: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Centre the columns over person-time and scale the numbers, in place. Returns both."""
    share = spells.design.weights * (spells.stop - spells.start)
    share /= share.sum()
    centre, spread = share @ matrix, np.ones(matrix.shape[1])
    matrix -= centre
    for k in np.flatnonzero(is_number):
        spread[k] = np.sqrt(share @ matrix[:, k] ** 2) if np.ptp(matrix[:, k]) else np.inf
    matrix /= spread
    return centre, spread


class Regression:
    """Penalised maximum likelihood by Newton's method, on centred columns of like scale."""

    def __init__(
        self, spells: Spells, time: TimeGrid, matrix: np.ndarray, ridge: float | None = None
    ) -> None:
        self._spells, self._matrix, self._exposure = spells, matrix, time.exposure(spells)
        self._ended, self._weights = spells.event == 1, spells.design.weights
        self._n_bins, k = len(time) + 1, matrix.shape[1]
        events = self._weights * self._ended
        self._observed = np.r_[
            np.bincount(self._exposure.last, events, self._n_bins), events @ matrix
        ]
        self._theta = np.r_[np.full(self._n_bins, np.log(spells.rate)), np.zeros(k)]
        differences = np.diff(np.eye(self._n_bins), axis=0)
        precision = ridge or 10.0
        for _ in range(50 if events.any() else 0):
            penalty = linalg.block_diag(_TIE * differences.T @ differences, precision * np.eye(k))
            expected, information = self._moments()
            self._inverse = np.linalg.inv(information + penalty)
            gradient = self._observed - expected - penalty @ self._theta
            step = self._inverse @ gradient
            self._advance(step, penalty)
            if step @ gradient < (1e-8 if ridge else 1e-3):
                break
            if ridge is None:  # MacKay's update, steadied by one imagined slope of 0.3
                used = k - precision * np.trace(self._inverse[self._n_bins :, self._n_bins :])
                precision = (used + 1) / (self.slopes @ self.slopes + 0.1)

    @property
    def baseline(self) -> np.ndarray:
        return self._theta[: self._n_bins]

    @property
    def slopes(self) -> np.ndarray:
        return self._theta[self._n_bins :]

    def contrast(self, weights: np.ndarray) -> Estimate:
        """A weighted sum of the slopes, with the sandwich interval of the spells' design."""
        by_bin, by_column = np.split(self._inverse[:, self._n_bins :] @ weights, [self._n_bins])
        risk, rate = np.exp(self._matrix @ self.slopes), np.exp(self.baseline)
        residual = self._ended - risk * self._exposure.by_row(rate)
        influence = (
            residual * (self._matrix @ by_column) + self._ended * by_bin[self._exposure.last]
        )
        influence -= risk * self._exposure.by_row(rate * by_bin)
        design = self._spells.design
        sandwich = design.covariance(influence * len(influence))[0, 0]
        # With few events the sandwich is often too small, so the model's own variance is a floor.
        se = np.sqrt(max(sandwich, weights @ by_column))
        return Estimate.from_se(weights @ self.slopes, se, design.degrees_of_freedom())

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The expected value of `_observed`, and the information matrix."""
        matrix, rate = self._matrix, np.exp(self.baseline)
        risk = self._weights * np.exp(matrix @ self.slopes)
        mass, by_bin = risk * self._exposure.by_row(rate), rate * self._exposure.by_bin(risk)
        cross, square = np.zeros((len(rate), matrix.shape[1])), np.zeros((matrix.shape[1],) * 2)
        for begin in range(0, len(matrix), _BLOCK):
            block = slice(begin, begin + _BLOCK)
            exposure = self._exposure if len(matrix) <= _BLOCK else self._exposure.take(block)
            cross += rate[:, None] * exposure.by_bin(matrix[block] * risk[block, None])
            square += matrix[block].T @ (matrix[block] * mass[block, None])
        return np.r_[by_bin, mass @ matrix], np.block([[np.diag(by_bin), cross], [cross.T, square]])

    def _advance(self, step: np.ndarray, penalty: np.ndarray) -> None:
        """Take the step, halved until it does no harm."""

        def objective(theta: np.ndarray) -> float:
            baseline, slopes = np.split(theta, [self._n_bins])
            with np.errstate(over="ignore", invalid="ignore"):
                mass = np.exp(self._matrix @ slopes) * self._exposure.by_row(np.exp(baseline))
                return self._observed @ theta - self._weights @ mass - theta @ penalty @ theta / 2

        before = objective(self._theta)
        step = step / max(1.0, np.abs(step).max() / 3)
        for _ in range(30):
            if before <= objective(self._theta + step) < np.inf:
                self._theta = self._theta + step
                return
            step = step / 2
