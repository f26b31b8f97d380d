"""Ridge and ridge-logistic regression, with a penalty for each group of terms set by the evidence.

Each step needs only the terms' cross-products, so tuning reads the data no more than fitting does,
and one factorisation serves any number of targets.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from forwhom.core.least_squares import inverse_gram, solve_normal
from forwhom.strategies.history import Terms

MOST_ROWS = 30_000  # of each outcome, in a model of chances
_PERIOD_PENALTY = 0.25
# The slope that each group of terms is imagined to have had once, which steadies small fits.
_USUAL_SLOPE = np.array([0.7, 0.1, 0.3, 0.05, 0.05, 0.03])


@dataclass(frozen=True, eq=False)
class Chance:
    """The chance of something in a period, pooled over periods with an intercept for each.

    The intercept of a period in which it happened to nobody, or to everybody, is infinite.
    """

    intercepts: np.ndarray
    slopes: np.ndarray

    @classmethod
    def fit(
        cls,
        terms: Terms,
        rows: np.ndarray,
        happened: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """`happened` and `weights` are those of every row, and the fit reads `rows`."""
        periods, groups = terms.history.periods, terms.groups
        period, y = periods.period[rows], happened[rows]
        yes, no = (np.bincount(period, weights[rows] * s, periods.n_periods) for s in (y, ~y))
        intercepts = logit(yes / np.where(yes + no > 0, yes + no, 1))
        varied = np.isfinite(intercepts)
        if not varied.any():
            return cls(intercepts, np.zeros(len(groups)))
        rows, offset = _case_control(rows[varied[period]], y[varied[period]], rng)
        period, matrix = periods.period[rows], terms.at(rows)
        centre = matrix.mean(axis=0)
        matrix -= centre
        indicators = period[:, None] == np.flatnonzero(varied)
        found = _logistic(
            np.hstack([matrix, indicators]),
            happened[rows],
            weights[rows] / weights[rows].mean(),
            intercepts[period] + offset,
            groups,
        )
        slopes, shifts = np.split(found, [len(groups)])
        intercepts[varied] += shifts - centre @ slopes
        return cls(intercepts, slopes)

    def predict(self, matrix: np.ndarray, period: int) -> np.ndarray:
        return expit(matrix @ self.slopes + self.intercepts[period])


def ridge(
    matrix: np.ndarray, targets: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and intercepts of every target, with the penalties that suit the first."""
    weights = weights / weights.mean()
    centre, means = weights @ matrix / len(matrix), weights @ targets / len(matrix)
    root = np.sqrt(weights)
    matrix, first = (matrix - centre) * root[:, None], (targets[:, 0] - means[0]) * root
    gram, moments = matrix.T @ matrix, matrix.T @ (targets * root[:, None])
    # Slopes of a risk are about a fifth of those of its log odds.
    noise, usual = first @ first / len(first) + 1e-6, _USUAL_SLOPE / 5
    penalty = 1 / usual[groups] ** 2
    for _ in range(3):
        inverse = inverse_gram(gram / noise, penalty)
        penalty = _evidence(inverse @ moments[:, 0] / noise, inverse, penalty, groups, usual)
    slopes = solve_normal(gram, moments, penalty * noise)
    return slopes, means - centre @ slopes


def _evidence(
    slopes: np.ndarray,
    inverse: np.ndarray,
    penalty: np.ndarray,
    groups: np.ndarray,
    usual: np.ndarray,
) -> np.ndarray:
    """MacKay's update: each group's effective number of slopes, over their sum of squares."""
    used = np.bincount(groups, 1 - penalty * inverse.diagonal()[: len(groups)], len(usual))
    squares = np.bincount(groups, slopes[: len(groups)] ** 2, len(usual))
    return ((used + 1) / (squares + usual**2))[groups]


def _logistic(
    matrix: np.ndarray, y: np.ndarray, weights: np.ndarray, offset: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Newton's method. The columns past those of `groups` are the periods' indicators."""
    found, tuned = np.zeros(matrix.shape[1]), slice(len(groups))
    penalty = np.full(len(found), _PERIOD_PENALTY)
    penalty[tuned] = 1 / _USUAL_SLOPE[groups] ** 2
    linear, rough = offset, matrix.astype(np.float32)
    for _ in range(25):
        chance = expit(linear)
        # The curvature sets only the pace, so single precision costs the answer nothing.
        scaled = rough * np.sqrt(weights * chance * (1 - chance), dtype=np.float32)[:, None]
        gram = (scaled.T @ scaled).astype(float)
        moments = gram @ found + (weights * (y - chance)) @ matrix
        inverse = inverse_gram(gram, penalty)
        penalty[tuned] = _evidence(inverse @ moments, inverse, penalty[tuned], groups, _USUAL_SLOPE)
        step = solve_normal(gram, moments, penalty) - found
        change = matrix @ step
        # Where outcomes all but separate, a full step overshoots.
        pace = min(1.0, 4 / max(np.quantile(abs(change[:: -(-len(y) // 2000)]), 0.99), 1e-9))
        found, linear = found + pace * step, linear + pace * change
        if step @ gram @ step < 0.5:
            break
    return found


def _case_control(
    rows: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """A sample of the rows, and what sampling by outcome adds to the log odds."""
    yes, no = np.count_nonzero(y), np.count_nonzero(~y)
    most = np.clip(10 * min(yes, no), 5000, MOST_ROWS)
    share_yes, share_no = min(most / yes, 1), min(most / no, 1)
    kept = rng.random(len(rows)) < np.where(y, share_yes, share_no)
    return rows[kept], float(np.log(share_yes / share_no))
