"""The exact search for the tree whose leaves' best actions earn the most."""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, permutations

import numpy as np

from forwhom.cohort.tree import Node
from forwhom.core.parallel import parallel_map, parallel_stream
from forwhom.forest.splits import Grid, Splits
from forwhom.policy.bands import Band
from forwhom.policy.kernels import best_stumps, best_two

EXACT_DEPTH = 3

Rankings = tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class Search:
    """`gains` are each row's weighted rewards for the actions after the first, less the first's."""

    grid: Grid
    cells: np.ndarray
    gains: np.ndarray
    min_leaf: int
    max_levels: int
    n_jobs: int | None

    @cached_property
    def values(self) -> np.ndarray:
        """The channels that the kernels sum."""
        counts = np.ones((len(self.gains), int(self.min_leaf > 1)))
        return np.ascontiguousarray(np.hstack([self.gains, counts]))

    @cached_property
    def tolerance(self) -> float:
        """Rewards this close differ by rounding alone, and the simpler tree wins."""
        return 1e-13 * float(abs(self.gains).sum())

    def tree(self, rows: np.ndarray, depth: int, rankings: Rankings = ()) -> Node:
        """Fix the first split by looking three levels ahead, then solve each side."""
        if depth == 0:
            return self.leaf(rows)
        rankings = self.rank_levels(rows, rankings)
        splits = Splits.of(self.grid, self.max_levels, rankings)
        if depth > 1 and splits.alone:
            rankings = (*rankings, self._rank_by_subtree(splits, rows))
            splits = Splits.of(self.grid, self.max_levels, rankings)
        for horizon in range(min(depth, EXACT_DEPTH), 0, -1):
            worth = (self._one_level, self._two_levels, self._three_levels)[horizon - 1](
                splits, rows
            )
            if step := int(np.argmax(worth >= worth.max() - self.tolerance)):
                sides = splits.divide(step, self.cells, rows)
                children = (self.tree(side, depth - 1, rankings) for side in sides)
                return Node.join(splits.conditions(step), *children)
        return self.leaf(rows)

    def leaf(self, rows: np.ndarray) -> Node:
        totals = np.append(0.0, self.gains[rows].sum(axis=0))
        return Node(len(rows), int(np.argmax(totals >= totals.max() - self.tolerance)))

    def rank_levels(self, rows: np.ndarray, inherited: Rankings = ()) -> Rankings:
        """Add, for each two actions, each cell's mean gain from one over the other in these rows.

        Wide categories are cut along these. A node keeps its parent's, which its parent counted on.
        """
        if not (np.diff(self.grid.starts)[self.grid.bins.nominal] > self.max_levels).any():
            return ()
        totals = self.grid.totals(self.cells, self.values, rows)[:, : self.gains.shape[1]]
        sizes = np.bincount(self.cells[rows].ravel(), minlength=len(totals)).clip(min=1)
        means = [np.zeros(len(sizes)), *(totals.T / sizes)]
        return (*inherited, *(one - other for one, other in combinations(means, 2)))

    def _rank_by_subtree(self, splits: Splits, rows: np.ndarray) -> np.ndarray:
        """An order of each wide category in which one cut is its best first split of two levels.

        Given the subtree on each side, every level simply joins the side that serves it better.
        So pairs of subtrees are tried, instead of the far more numerous sets of levels.
        """
        ranking = np.zeros(self.grid.n_cells)
        for band in filter(Band.alone, Band.covering(splits)):
            corners = self._corners(band, rows)
            for own in band.alone():
                ranking[splits.cell[band.steps[own]]] = _leaning(corners[own], self.gains.shape[1])
        return ranking

    def _corners(self, band: Band, rows: np.ndarray) -> np.ndarray:
        return band.sums(self.cells, self.values, rows, self.n_jobs)

    def allows(self, counts: np.ndarray) -> np.ndarray:
        """Whether leaves of these sizes may stand. An empty one is a split not made."""
        return (counts == 0) | (counts >= self.min_leaf) | (self.min_leaf == 1)

    def _one_level(self, splits: Splits, rows: np.ndarray) -> np.ndarray:
        left = splits.left_sums(self.grid.totals(self.cells, self.values, rows))
        sides = np.array([left, left[0] - left])
        worth = sides[..., : self.gains.shape[1]].max(axis=2, initial=0.0).sum(axis=0)
        return np.where(self.allows(sides[..., -1]).all(axis=0), worth, -np.inf)

    def _two_levels(self, splits: Splits, rows: np.ndarray) -> np.ndarray:
        def within(band: Band) -> np.ndarray:
            return self._sides(band, self._corners(band, rows))

        bands = Band.covering(splits)
        # A single band runs outside the map, which leaves the threads to its rows.
        each = (
            map(within, bands) if len(bands) == 1 else parallel_stream(within, bands, self.n_jobs)
        )
        return reduce(np.maximum, each).sum(axis=0)

    def _three_levels(self, splits: Splits, rows: np.ndarray) -> np.ndarray:
        """Slide the first split along each walk, moving only the rows that cross it."""
        band = Band.whole(splits)
        whole = self._corners(band, rows)

        def best(corners: np.ndarray) -> float:
            return float(self._sides(band, corners).sum(axis=0).max())

        def slide(walk: int) -> list[float]:
            steps = range(splits.bounds[walk], splits.bounds[walk + 1])
            own = self.cells[rows, splits.column[steps[0]] + 1]
            pairs, corners = band.no_pairs(whole.shape[1]), np.empty_like(whole)
            worth: list[float] = []
            for step in steps:
                crossing = rows[own == splits.cell[step]]
                if len(crossing) or not worth:
                    band.add(pairs, self.cells, self.values, crossing, splits.sign[step])
                    left = best(band.corners(pairs, corners))
                    right = best(np.subtract(whole, corners, out=corners))
                worth.append(left + right)
            return worth

        walks = parallel_map(slide, range(1, len(splits.bounds) - 1), self.n_jobs, "Policy tree")
        return np.concatenate([[best(whole)], *walks])

    def _sides(self, band: Band, corners: np.ndarray) -> np.ndarray:
        """The reward of the band's best split of the left, and the right, of each first split."""
        best = best_stumps(corners, self.min_leaf)
        for own in band.alone():
            left = corners[own]
            best = np.maximum(best, self._by_level(np.array([left, left[..., :1] - left])))
        return best

    def _by_level(self, sums: np.ndarray) -> np.ndarray:
        """The best last split of a wide category: each level takes the better of two actions.

        `sums` are by side, level, channel and first split.
        """
        gains = [np.zeros(()), *(sums[:, :, c] for c in range(self.gains.shape[1]))]
        counts, best = sums[:, :, -1], np.full_like(sums[:, 0, 0], -np.inf)
        for one, other in combinations(gains, 2):
            chosen = (counts * (one > other)).sum(axis=1)
            fits = self.allows(chosen) & self.allows(counts.sum(axis=1) - chosen)
            best = np.maximum(best, np.where(fits, np.maximum(one, other).sum(axis=1), -np.inf))
        return best


def _leaning(corners: np.ndarray, n_gains: int) -> np.ndarray:
    """What each level earns under one of the best two subtrees, less under the other."""
    left, actions = np.insert(corners, 0, 0.0, axis=1), range(n_gains + 1)
    whole = left[..., :1]
    stumps = [left[:, a] + (whole - left)[:, b] for a, b in permutations(actions, 2)]
    by_level = [np.maximum(whole[:, a], whole[:, b]) for a, b in combinations(actions, 2)]
    rewards = np.ascontiguousarray(np.hstack(stumps + by_level))
    one, other = best_two(rewards)
    return rewards[:, one] - rewards[:, other]
