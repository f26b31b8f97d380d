"""Covariates as the search reads them: each person's cell, and the sets of cells worth trying."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from uuid import UUID, uuid4

import numpy as np
from scipy import special

from forwhom.cohort.bins import MISSING, Bins
from forwhom.cohort.rules import FEW_VALUES, Condition, number_text
from forwhom.core.weighted import mean_and_spread
from forwhom.data.features import Column, Features

MOST_BINS, MOST_LEVELS = 200, 40
PEOPLE_PER_BIN = 10
# The grid: equal parts of a number, and the most levels of which every set is tried.
PARTS, SET_LEVELS = 16, 10
PARTS_IN_PAIRS, SET_LEVELS_IN_PAIRS = 8, 5
GAP, UNNAMED = -2, -1  # the last two cells of every axis


@dataclass(frozen=True)
class Equals(Condition):
    """A range that holds one value of a coded number, and so reads better as that value."""

    value: float = 0.0

    def _allowed_range(self) -> str:
        return number_text(self.value)


@dataclass(frozen=True, eq=False)
class Coarse:
    """An axis with fewer cells, for pairs. `fine` has its `sets` in the axis's own cells."""

    cells: np.ndarray
    sets: np.ndarray
    fine: np.ndarray
    prior: np.ndarray
    trend: np.ndarray


@dataclass(frozen=True, eq=False)
class Axis:
    """One covariate. `cells` are its bins or common levels, then `GAP`, then `UNNAMED`.

    Levels and gaps that too few people have are `UNNAMED`, and meet no condition. A number's bin k
    runs from `edges[k]` to `edges[k + 1]`, around `centres[k]`. `level_cells` has each level's
    cell, or -1 for one that may not be named.
    """

    column: Column
    cells: np.ndarray
    counts: np.ndarray
    centres: np.ndarray
    edges: np.ndarray
    level_cells: np.ndarray
    # A copy that was sent to a worker, or came back from one, is still the same axis.
    identity: UUID = field(default_factory=uuid4, init=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    @classmethod
    def of(cls, features: Features, name: str, min_cell: int) -> Axis:
        column, values = features.column(name), features[name]
        gaps, edges, level_cells = np.isnan(values), np.empty(0), np.empty(0, int)
        if column.levels is None:
            most = np.clip(len(values) // max(min_cell, PEOPLE_PER_BIN), FEW_VALUES, MOST_BINS)
            bins = Bins.fit(features.select([name]), int(most), readable=True)
            edges = np.concatenate([[-np.inf], bins.maps[0], [np.inf]])
            cells, n_values = bins.codes(0, values), len(edges) - 1
        else:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            level_cells = _level_cells(codes[~gaps], len(column.levels), min_cell, column.ordered)
            n_values = level_cells.max(initial=-1) + 1
            named = np.where(level_cells < 0, n_values + 1, level_cells)
            cells = np.append(named, MISSING)[codes].astype(np.uint8)
        cells[gaps] = n_values if gaps.sum() >= max(min_cell, PEOPLE_PER_BIN) else n_values + 1
        counts = np.bincount(cells, minlength=n_values + 2)
        sums = np.bincount(cells, np.nan_to_num(values), n_values + 2)
        return cls(column, cells, counts, (sums / counts.clip(min=1))[:GAP], edges, level_cells)

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def n_values(self) -> int:
        return self.size - 2

    @property
    def is_ordered(self) -> bool:
        return not self.column.is_nominal

    @property
    def breadth(self) -> float:
        """How many covariates this one counts as: a category can differ in more ways."""
        return 1.0 if self.is_ordered else float(np.clip(self.n_values / 2, 1, 3))

    @property
    def has_gaps(self) -> bool:
        return bool(self.counts[GAP])

    def cells_of(self, features: Features) -> np.ndarray:
        """The cells of other people, whose columns are encoded as these were."""
        values = features[self.column.name]
        if self.column.levels is None:
            cells = np.searchsorted(self.edges[1:-1], values, side="right")
        else:
            cells = np.append(self.level_cells, -1)[np.nan_to_num(values, nan=-1).astype(int)]
        return np.where(np.isnan(values), GAP if self.has_gaps else UNNAMED, cells) % self.size

    def run(self, low: int, high: int, gap: bool = False) -> np.ndarray:
        """The set of the cells from `low` up to, but not including, `high`."""
        kept = np.zeros(self.size, bool)
        kept[low:high], kept[GAP] = True, gap
        return kept

    def cuts(self, n_parts: int) -> np.ndarray:
        """The first cell of each of about `n_parts` equal parts, after the first."""
        if self.n_values <= n_parts:
            return np.arange(1, self.n_values)
        below = np.cumsum(self.counts[:GAP])
        targets = below[-1] * np.arange(1, n_parts) / n_parts
        return np.unique(abs(below[:-1] - targets[:, None]).argmin(axis=1)) + 1

    def sides(
        self, n_parts: int = PARTS, most_levels: int = SET_LEVELS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Single conditions, as conditions by cells, and how much belief each starts with."""
        if not self.is_ordered:
            return self._level_sets(most_levels)
        gaps, end = (False, True)[: 1 + self.has_gaps], self.n_values
        runs = [run for cut in self.cuts(n_parts) for run in ((0, cut), (cut, end))]
        sets = [self.run(low, high, gap) for low, high in runs for gap in gaps]
        prior = [1.0] * len(sets)
        if self.has_gaps:
            prior += [max(len(sets) / 8, 1)] * 2
            sets += [self.run(0, 0, gap=True), self.run(0, end)]
        return np.array(sets, bool).reshape(-1, self.size), np.array(prior)

    @cached_property
    def coarse(self) -> Coarse:
        fine, prior = self.sides(PARTS_IN_PAIRS, SET_LEVELS_IN_PAIRS)
        sets, merged = np.unique(fine, axis=1, return_inverse=True)
        counts = np.bincount(merged, self.counts).clip(min=1)
        trend = np.bincount(merged, self.counts * self.trend) / counts
        return Coarse(merged.astype(np.uint8)[self.cells], sets, fine, prior, trend)

    def ranges(self) -> np.ndarray:
        """Conditions with two ends, by cells."""
        cuts = self.cuts(PARTS) if self.is_ordered else ()
        sets = [self.run(low, high) for low in cuts for high in cuts if low < high]
        return np.array(sets, bool).reshape(-1, self.size)

    def _level_sets(self, most_levels: int) -> tuple[np.ndarray, np.ndarray]:
        """Every set of a few levels. Of many, each common one alone, and all but it."""
        present = np.flatnonzero(self.counts[:UNNAMED])
        n = len(present)
        if n <= most_levels:
            # All the named levels together are a condition only if some others are left over.
            numbers = np.arange(1, 2**n - (self.counts[UNNAMED] == 0))
            chosen = (numbers[:, None] >> np.arange(n)) % 2 == 1
        else:
            alone = np.eye(n, dtype=bool)[np.argsort(-self.counts[present], kind="stable")[:20]]
            chosen = np.vstack([alone, ~alone])
        sets = np.zeros((len(chosen), self.size), bool)
        sets[:, present], sizes = chosen, chosen.sum(axis=1)
        return sets, 1 / (special.comb(n, sizes) * np.minimum(sizes, n - sizes).clip(min=1))

    @cached_property
    def trend(self) -> np.ndarray:
        """Each cell's place along the axis, standardised; 0 throughout if there is no order.

        It lies halfway between value and rank, so that a long tail cannot decide a test.
        """
        counts, found = self.counts[:GAP], np.zeros(self.size)
        if self.n_values >= 2 and (self.is_ordered or self.n_values == 2):
            ranks = np.cumsum(counts) - counts / 2
            ends = np.interp([0.02, 0.98], ranks / counts.sum(), self.centres)
            both = _standardised(ranks, counts) + _standardised(self.centres.clip(*ends), counts)
            found[:GAP] = _standardised(both, counts)
        return found

    @cached_property
    def straight_terms(self) -> np.ndarray:
        """Terms by cells, as a linear model has them: a trend or the levels, and a gap."""
        shares = self.counts / self.counts.sum()
        marks = np.eye(self.size) - shares[:, None]
        if self.trend.any():
            terms = self.trend[None]
        else:
            terms = marks[:GAP] / np.sqrt(max(shares[:GAP] @ (1 - shares[:GAP]), 0.25))
        return np.vstack([terms, marks[GAP]]) if self.has_gaps else terms

    @cached_property
    def bend(self) -> np.ndarray:
        """What a parabola adds to the trend, standardised; 0 throughout if it can add nothing."""
        counts, line, found = self.counts[:GAP], self.trend[:GAP], np.zeros(self.size)
        if self.is_ordered and self.n_values >= 3:
            slope = np.average(line**3, weights=counts)
            found[:GAP] = _standardised(line**2 - slope * line, counts)
        return found

    def condition(self, kept: np.ndarray) -> Condition:
        """The readable form of a set of cells: for a number, one run of them."""
        gap = bool(kept[GAP]) if self.has_gaps else None
        if self.column.levels is not None:
            return self._level_condition(kept, gap)
        if not len(run := np.flatnonzero(kept[:GAP])):
            return Condition(self.column, np.inf, -np.inf, missing=gap)
        low, high = float(self.edges[run[0]]), float(self.edges[run[-1] + 1])
        if len(run) == 1 and self.n_values <= FEW_VALUES and self.centres[run[0]].is_integer():
            return Equals(self.column, low, high, missing=gap, value=float(self.centres[run[0]]))
        return Condition(self.column, low, high, missing=gap)

    def _level_condition(self, kept: np.ndarray, gap: bool | None) -> Condition:
        levels, chosen = self.column.levels or (), kept[self.level_cells]
        condition = Condition(self.column, levels=tuple(compress(levels, chosen)), missing=gap)
        if condition.describe_values().startswith("other than"):
            # That wording lists the levels left out, and would name the rare ones among them.
            return replace(
                condition, levels=tuple(compress(levels, chosen | (self.level_cells < 0)))
            )
        return condition


def axes_of(features: Features, min_cell: int) -> list[Axis]:
    """Those that can tell people apart, by name, so that the order of columns changes nothing."""
    axes = (Axis.of(features, name, min_cell) for name in sorted(features.names))
    return [axis for axis in axes if np.count_nonzero(axis.counts[:UNNAMED]) >= 2]


def axis_of_values(values: np.ndarray) -> Axis:
    return Axis.of(Features((Column("values", "values"),), values[:, None]), "values", 0)


def most_related(axes: list[Axis], values: np.ndarray, weights: np.ndarray) -> list[Axis]:
    """The axes in order of how much of the spread of `values` each explains."""
    centred = weights * (values - np.average(values, weights=weights))

    def explained(axis: Axis) -> float:
        terms = np.vstack([axis.straight_terms, axis.bend])
        return float(np.sum((terms @ np.bincount(axis.cells, centred, axis.size)) ** 2))

    return sorted(axes, key=lambda axis: -np.float32(explained(axis)))


def _level_cells(codes: np.ndarray, n_levels: int, min_cell: int, ordered: bool) -> np.ndarray:
    counts = np.bincount(codes, minlength=n_levels)
    common = counts >= max(min_cell, 1)
    common[np.argsort(-counts, kind="stable")[MOST_BINS if ordered else MOST_LEVELS :]] = False
    return np.where(common, np.cumsum(common) - 1, -1)


def _standardised(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    centre, spread = mean_and_spread(values, counts)
    return (values - centre) / spread if spread > 1e-12 * abs(centre) else np.zeros(len(values))
