"""Curves of one binned column: Gaussian priors from a line to a rough spline, and their posterior.

Additive models of the hazard and of the effect are built from these. A column's codes are its
bins plus one, and 0 for a missing value.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from forwhom.cohort.bins import Bins

_WAVES = np.arange(2, 12)
# Beside its slope, each shape allows this much of a parabola and of each cosine wave.
_BENDS = np.array([0, 0, 1, 1, 1])[:, None] / np.r_[1, _WAVES] ** np.c_[[0, 0, 3, 3, 1]]


def column_bases(bins: Bins, j: int, weights: np.ndarray) -> np.ndarray:
    """Column j's priors, as shapes by codes by coefficients, given the weight at each code."""
    if bins.columns[j].is_nominal or len(weights) <= 3:
        return np.eye(len(weights))[None][:, :, weights > 0]
    cuts = bins.maps[j]
    return curve_bases(np.r_[2 * cuts[0] - cuts[1], cuts, 2 * cuts[-1] - cuts[-2]], weights)


def curve_bases(edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Lines and gentle splines in the column's units and in normal scores, and one rough spline."""
    share = weights[1:] + 1e-9 * weights.sum()
    share /= share.sum()
    ranks = np.cumsum(share) - share / 2
    values, scores = edges[:-1] / 2 + edges[1:] / 2, special.ndtri(ranks.clip(0.001, 0.999))
    positions = np.array([values, scores, values, scores, ranks])[:, :, None]
    unit = (positions - positions[:, :1]) / np.ptp(positions, axis=1, keepdims=True).clip(min=1e-99)
    bends = np.dstack([(2 * unit - 1) ** 2, np.cos(np.pi * unit * _WAVES)])
    bases = np.dstack([unit, bends * _BENDS[:, None]])
    bases -= (share @ bases)[:, None]
    bases /= np.sqrt((share @ bases**2).sum(axis=1)).clip(min=0.03)[:, None, None]
    # A missing value has a level of its own, and is average where none was seen.
    padded = np.zeros((len(bases), len(weights), bases.shape[2] + 1))
    padded[:, 1:, 1:], padded[:, 0, 0] = bases, weights[0] > 0
    return padded


@dataclass(frozen=True, eq=False)
class CurvePriors:
    """Centred `bases`, turned so that the data give each coefficient `information` of its own."""

    bases: np.ndarray
    information: np.ndarray

    @classmethod
    def of(cls, bases: np.ndarray, information: np.ndarray) -> Self:
        """`information` is the curvature of the log-likelihood at each code."""
        bases = bases - (information / information.sum() @ bases)[:, None]
        along, turn = np.linalg.eigh(bases.mT @ (bases * information[:, None]))
        return cls(bases @ turn, along.clip(min=0))

    def posteriors(self, pull: np.ndarray, variances: np.ndarray) -> CurvePosteriors:
        """`pull` is the log-likelihood's slope at a flat curve. `variances` scale each prior."""
        score = (pull @ self.bases)[:, None]
        spread = 1 / (self.information[:, None] + 1 / variances[:, None])
        evidence = 0.5 * (score**2 * spread + np.log(spread / variances[:, None])).sum(axis=2)
        return CurvePosteriors(self.bases, evidence, score * spread, spread)


@dataclass(frozen=True, eq=False)
class CurvePosteriors:
    """For each shape and variance: the log Bayes factor over no curve, and the coefficients."""

    bases: np.ndarray
    evidence: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def mean(self, chances: np.ndarray) -> np.ndarray:
        """The curve at each code. What `chances` leave of 1 is the chance of no curve."""
        return (self.bases @ (chances[:, None] @ self.means).mT).sum(axis=0)[:, 0]

    def variance(self, chances: np.ndarray) -> np.ndarray:
        squares = (self.bases @ self.means.mT) ** 2 + self.bases**2 @ self.variances.mT
        return (np.einsum("sv,scv->c", chances, squares) - self.mean(chances) ** 2).clip(min=0)
