"""A ridge regression on every covariate's trend, bend and levels, fitted from sums over cells.

Its evidence is a marginal likelihood. That is the score of predicting each person from those
before them, which for this model comes out the same in every order of the people.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from forwhom.data.features import Features
from forwhom.subgroups.axes import Axis

MOST_TERMS, GRAM_CELLS = 1200, 5_000_000
FOLDS = 20
BEND = 0.6  # how large a bend is expected to be, beside a trend


@dataclass(frozen=True, eq=False)
class Basis:
    """Each axis's centred `terms` by cells, and the `directions` and `sizes` of their products."""

    axes: list[Axis]
    terms: list[np.ndarray]
    directions: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, axes: list[Axis], weights: np.ndarray, blocks: np.ndarray, bends: bool) -> Basis:
        """The first axes that fit in `MOST_TERMS`. A large table gives a sample of its rows."""
        terms = [_terms(axis, weights, bends) for axis in axes]
        room = int(np.searchsorted(np.cumsum([len(each) for each in terms]), MOST_TERMS, "right"))
        axes, terms = axes[:room], terms[:room]
        share = GRAM_CELLS / (len(blocks) * sum(map(len, terms)))
        rows = np.flatnonzero((blocks <= share * blocks.max()) & (weights > 0))
        rows = rows if len(rows) else np.flatnonzero(weights)
        matrix = np.vstack([t[:, a.cells[rows]] for a, t in zip(axes, terms, strict=True)])
        matrix *= np.sqrt(weights[rows] * weights.sum() / weights[rows].sum())
        sizes, directions = np.linalg.eigh(matrix @ matrix.T)
        real = sizes > 1e-6 * sizes[-1]
        return cls(axes, terms, directions[:, real], sizes[real])

    def log_evidence(self, squares: np.ndarray, strengths: tuple[float, ...]) -> np.ndarray:
        """For each row of the directions' squared z, under priors of several `strengths`."""
        shrunk = self.shrinkage(strengths)
        return (squares @ shrunk + np.log1p(-shrunk).sum(axis=0)) / 2

    def shrinkage(self, strengths: tuple[float, ...]) -> np.ndarray:
        """Directions by priors. A strength is the expected signal, in standard errors."""
        signal = np.outer(self.sizes / np.sqrt(2 * np.sum(self.sizes**2) + 1e-300), strengths)
        return signal / (1 + signal)


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """`tables` hold what each cell of each axis adds to `mean`. `held_out` is for its people."""

    axes: list[Axis]
    tables: list[np.ndarray]
    mean: float
    held_out: np.ndarray

    @classmethod
    def fit(
        cls, axes: list[Axis], weighted: np.ndarray, weights: np.ndarray, blocks: np.ndarray
    ) -> AdditiveModel:
        """`weighted` is the target times its weight. The penalty is the likeliest one."""
        mean, folds = weighted.sum() / weights.sum(), blocks % FOLDS
        if not axes:
            return cls([], [], mean, np.full(len(weights), mean))
        basis, centred = Basis.of(axes, weights, blocks, bends=True), weighted - mean * weights
        pairs = list(zip(basis.axes, basis.terms, strict=True))
        sums = np.hstack([_by_fold(axis, centred, folds) @ terms.T for axis, terms in pairs])
        sums = sums @ basis.directions
        noise = basis.sizes * (centred @ centred / weights.sum() or 1.0)
        strengths = tuple(2.0 ** np.arange(-2, 16))
        likeliest = basis.log_evidence(sums.sum(axis=0) ** 2 / noise, strengths).argmax()
        pull = basis.shrinkage(strengths)[:, likeliest] / basis.sizes
        # Each fold is left out in turn, and then none is.
        slopes = (
            pull * np.vstack([sums.sum(axis=0) - sums, sums.sum(axis=0)])
        ) @ basis.directions.T
        ends = np.cumsum([len(terms) for terms in basis.terms])[:-1]
        tables = [own @ t for own, t in zip(np.hsplit(slopes, ends), basis.terms, strict=True)]
        held_out = np.full(len(weights), mean)
        for axis, table in zip(basis.axes, tables, strict=True):
            held_out += table[folds, axis.cells]
        return cls(basis.axes, [table[-1] for table in tables], mean, held_out)

    def predict(self, X: Any) -> np.ndarray:
        features = Features.like(tuple(axis.column for axis in self.axes), X)
        found = np.full(len(features), self.mean)
        for axis, table in zip(self.axes, self.tables, strict=True):
            found += table[axis.cells_of(features)]
        return found


def _terms(axis: Axis, weights: np.ndarray, bends: bool) -> np.ndarray:
    terms = axis.straight_terms
    if bends and axis.bend.any():
        terms = np.vstack([terms, BEND * axis.bend])
    return terms - (terms @ np.bincount(axis.cells, weights, axis.size) / weights.sum())[:, None]


def _by_fold(axis: Axis, values: np.ndarray, folds: np.ndarray) -> np.ndarray:
    sums = np.bincount(folds * axis.size + axis.cells, values, FOLDS * axis.size)
    return sums.reshape(FOLDS, axis.size)
