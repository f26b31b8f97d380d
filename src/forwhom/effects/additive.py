"""An effect that is a sum of one curve for each column, fitted to residuals.

Each curve is the posterior mean over shapes and sizes, no curve at all among them. The columns
take turns, and each takes its prior from what the others have shown. So one clear modifier is
found at nearly its full size, many faint ones are shrunk as by ridge regression, and noise is
left flat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from forwhom.cohort.curves import CurvePosteriors, CurvePriors, column_bases
from forwhom.forest.grow import Binned

SIZES = np.geomspace(0.05, 6.4, 8)  # of a curve, in standard deviations of the noise
SIZE_PRIOR = softmax(-0.4 * np.log(SIZES))
PRIOR_COLUMNS = 2.0  # the prior counts as this many columns, beside those of the table
MAX_SWEEPS = 12
SETTLED = 0.05  # in units of log-likelihood
N_CODES = 256


@dataclass(frozen=True, eq=False)
class Additive:
    """A `level`, and each column's curve and its posterior variance, as columns by bins."""

    level: float
    curves: np.ndarray
    variances: np.ndarray

    @classmethod
    def mean_of(cls, models: Sequence[Additive]) -> Self:
        return cls(
            float(np.mean([model.level for model in models])),
            np.mean([model.curves for model in models], axis=0),
            np.mean([model.variances for model in models], axis=0),
        )

    def predict(self, codes: np.ndarray) -> np.ndarray:
        """`codes` are bins, columns by rows."""
        return self.level + _look_up(self.curves, codes)

    def variance(self, codes: np.ndarray) -> np.ndarray:
        return _look_up(self.variances, codes)


def _look_up(tables: np.ndarray, codes: np.ndarray) -> np.ndarray:
    total = np.zeros(codes.shape[1])
    for table, column in zip(tables, codes, strict=True):
        total += table.take(column)
    return total


def bases_of(binned: Binned) -> list[np.ndarray]:
    """Each column's priors. They follow the covariates alone, so every fold can share them."""
    columns = zip(_gaps_first(binned.codes), binned.bins.sizes, strict=True)
    return [
        column_bases(binned.bins, j, np.bincount(codes, minlength=size + 1) * 1.0)
        for j, (codes, size) in enumerate(columns)
    ]


def _gaps_first(codes: np.ndarray) -> np.ndarray:
    return codes + np.uint8(1)  # the last bin, that of missing values, wraps round to 0


def fit_additive(
    codes: np.ndarray, bases: list[np.ndarray], y: np.ndarray, w: np.ndarray, weights: np.ndarray
) -> Additive:
    """Regress y on w times a sum of curves."""
    codes, lever = _gaps_first(codes), weights * w
    curves, variances = np.zeros((2, len(codes), N_CODES))
    if not lever.any():
        return Additive(0.0, curves, variances)
    level = float(lever @ y / (lever @ w))
    rest = y - level * w
    spread = np.sqrt(np.average(rest**2, weights=weights))
    if not spread > 1e-12 * abs(level):
        return Additive(level, curves, variances)
    # The sandwich's noise allows for uneven weights. On this scale, it is 1.
    lever *= (lever @ w) / max(np.sum((lever * rest) ** 2), 1e-6 * spread**2 * (lever @ lever))
    terms = [_Term(column, basis, lever * w) for column, basis in zip(codes, bases, strict=True)]
    _backfit(terms, rest, w, lever, (spread * SIZES) ** 2)
    for j, term in enumerate(terms):
        curves[j, : len(term.curve)] = term.curve
        variances[j, : len(term.curve)] = term.posteriors.variance(term.chances)
    return Additive(level, np.roll(curves, -1, axis=1), np.roll(variances, -1, axis=1))


class _Term:
    """One column's curve. `belief` is the chance of no curve, and then of each size."""

    posteriors: CurvePosteriors
    chances: np.ndarray

    def __init__(self, codes: np.ndarray, bases: np.ndarray, information: np.ndarray) -> None:
        self.codes = codes
        self.information = np.bincount(codes, information, bases.shape[1])
        self.priors = CurvePriors.of(bases, self.information)
        self.curve, self.belief = np.zeros(bases.shape[1]), np.zeros(len(SIZES) + 1)

    def update(self, pulls: np.ndarray, variances: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Refit, given each row's pull on the present fit. Returns the change in the curve."""
        pull = np.bincount(self.codes, pulls, len(self.curve)) + self.information * self.curve
        self.posteriors = self.priors.posteriors(pull, variances)
        evidence = self.posteriors.evidence
        top = max(evidence.max(), 0.0)
        odds, flat = np.exp(evidence - top) * prior[1:] / len(evidence), prior[0] * np.exp(-top)
        self.chances = odds / (flat + odds.sum())
        self.belief = np.append(flat, odds.sum(axis=0)) / (flat + odds.sum())
        change = self.posteriors.mean(self.chances) - self.curve
        self.curve += change
        return change


def _backfit(
    terms: list[_Term], rest: np.ndarray, w: np.ndarray, lever: np.ndarray, variances: np.ndarray
) -> None:
    matters = min(0.5, 1 / len(terms))  # before the data, one column is expected to
    prior = PRIOR_COLUMNS * np.append(1 - matters, matters * SIZE_PRIOR)
    pulls, information = lever * rest, lever * w
    beliefs = np.zeros(len(prior))
    for sweep in range(MAX_SWEEPS):
        moved = 0.0
        for term in terms:
            beliefs -= term.belief
            change = term.update(pulls, variances, prior + beliefs.clip(min=0) * (sweep > 0))
            beliefs += term.belief
            pulls -= information * change.take(term.codes)
            moved += term.information @ change**2
        if moved < SETTLED and sweep >= 2:
            break
