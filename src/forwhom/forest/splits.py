"""The ways to split binned covariates in two, for the readable trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from forwhom.cohort.bins import MISSING, Bins
from forwhom.cohort.rules import Condition
from forwhom.core.jit import kernel
from forwhom.data.features import Features


@dataclass(frozen=True, eq=False)
class Grid:
    """Every bin of every column, a column's missing values among them, numbered as one of `cells`.

    Cell 0 is everyone, and column j has the cells from `starts[j]` up to `starts[j + 1]`.
    """

    bins: Bins
    starts: np.ndarray

    @classmethod
    def fit(cls, features: Features, max_bins: int) -> Self:
        bins = Bins.fit(features, max_bins, readable=True)
        return cls(bins, np.cumsum([1, *(bins.sizes + bins.gaps)]))

    @property
    def n_cells(self) -> int:
        return int(self.starts[-1])

    def cells(self, features: Features) -> np.ndarray:
        """Each row's cells: 0, then one for each column."""
        codes = self.bins.transform(features)
        cells = np.zeros((len(features), len(self.starts)), np.uint32)
        cells[:, 1:] = np.where(codes == MISSING, self.bins.sizes.astype(np.uint8), codes)
        cells[:, 1:] += self.starts[:-1].astype(np.uint32)
        return cells

    def totals(self, cells: np.ndarray, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The sums of the columns of `values` over these rows, by cell."""
        totals = np.zeros((self.n_cells, values.shape[1]))
        _add_rows(totals, cells, values, rows)
        return totals


@kernel
def _add_rows(totals: np.ndarray, cells: np.ndarray, values: np.ndarray, rows: np.ndarray) -> None:
    for i in rows:
        for j in range(cells.shape[1]):
            for c in range(values.shape[1]):
                totals[cells[i, j], c] += values[i, c]


@dataclass(frozen=True, eq=False)
class Splits:
    """Splits as the steps of walks, so that each one's sums follow from the last one's.

    A walk starts with no one on the left. Step s moves `cell[s]` to the left, or back if `sign[s]`
    is -1. Walk k has the steps from `bounds[k]` up to `bounds[k + 1]`. Step 0 is no split at all.
    For each category too wide to try every set of levels, `alone` lists the one-level steps.
    """

    grid: Grid
    cell: np.ndarray
    sign: np.ndarray
    bounds: np.ndarray
    alone: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, grid: Grid, max_levels: int, rankings: Sequence[np.ndarray] = ()) -> Self:
        """Every cut, with gaps on either side, and every set of up to `max_levels` levels.

        A wider category tries each level alone, and cuts along each of the `rankings` of cells.
        """
        walks, alone = [(np.zeros(1, int), np.ones(1))], []
        for j, first in enumerate(grid.starts[:-1]):
            size = grid.starts[j + 1] - first
            if not grid.bins.columns[j].is_nominal:
                own = [_cuts(size, grid.bins.gaps[j])]
            elif size <= max_levels:
                own = [_subsets(size)]
            else:
                alone.append(sum(len(moves) for moves, _ in walks) + np.arange(size))
                orders = (
                    np.argsort(each[first : first + size], kind="stable") for each in rankings
                )
                own = [(moves, np.ones(len(moves))) for moves in np.arange(size)[:, None]]
                own += [(order[:-1], np.ones(size - 1)) for order in orders]
            walks += [(moves + first, signs) for moves, signs in own if len(moves)]
        cell, sign = map(np.concatenate, zip(*walks, strict=True))
        bounds = np.cumsum([0, *(len(moves) for moves, _ in walks)])
        return cls(grid, cell.astype(np.uint32), sign, bounds.astype(np.uint32), tuple(alone))

    def __len__(self) -> int:
        return len(self.cell)

    @cached_property
    def column(self) -> np.ndarray:
        """Each step's column among the covariates, and -1 for step 0."""
        return np.searchsorted(self.grid.starts, self.cell, side="right") - 1

    @cached_property
    def first(self) -> np.ndarray:
        """The first step of each step's walk."""
        return np.repeat(self.bounds[:-1], np.diff(self.bounds)).astype(np.intp)

    def left_sums(self, totals: np.ndarray) -> np.ndarray:
        """From sums by cell, the sums on the left of each split."""
        running = np.zeros((len(self) + 1, totals.shape[1]))
        np.cumsum(totals[self.cell] * self.sign[:, None], axis=0, out=running[1:])
        return running[1:] - running[self.first]

    def left_cells(self, step: int) -> np.ndarray:
        steps = slice(self.first[step], step + 1)
        return np.bincount(self.cell[steps], self.sign[steps], self.grid.n_cells) > 0

    def divide(self, step: int, cells: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        left = self.left_cells(step)[cells[rows, self.column[step] + 1]]
        return [rows[left], rows[~left]]

    def conditions(self, step: int) -> tuple[Condition, Condition]:
        """The readable form of going left, and of going right."""
        j, bins, starts = self.column[step], self.grid.bins, self.grid.starts
        left = self.left_cells(step)[starts[j] : starts[j + 1]]
        size = len(left) - bins.gaps[j]
        one, other = (bins.condition(j, np.flatnonzero(s[:size]), s[-1]) for s in (left, ~left))
        return one, other


def _cuts(size: int, has_gaps: bool) -> tuple[np.ndarray, np.ndarray]:
    """Up through the bins; then, with the missing values (the last cell) on the left, back down."""
    if not has_gaps or size == 2:
        return np.arange(size - 1), np.ones(size - 1)
    # The gaps join, and then the top bin leaves: the step between has everyone on the left.
    moves = np.concatenate([np.arange(size), np.arange(size - 2, 0, -1)])
    return moves, np.where(np.arange(len(moves)) < size, 1.0, -1.0)


def _subsets(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The Gray code, which meets every set of all levels but the last by moving one at a time."""
    steps = np.arange(1, 2 ** (size - 1))
    moves = np.bitwise_count((steps & -steps) - 1).astype(int)
    return moves, np.where((steps ^ (steps >> 1)) >> moves & 1, 1.0, -1.0)
