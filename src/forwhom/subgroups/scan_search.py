"""One table made ready for many scans, and the evidence that a scan weighs."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from forwhom.cohort.bins import Bins
from forwhom.cohort.rules import Rule
from forwhom.data.features import Features
from forwhom.subgroups import scan_kernel as kernels

Family = Literal["bernoulli", "gaussian", "poisson"]
KINDS = {"bernoulli": kernels.BERNOULLI, "gaussian": kernels.GAUSSIAN, "poisson": kernels.POISSON}
RESTARTS = 10
MAX_BINS = 20
_LEAST_RISK = 1e-7
_INTERPOLATION_ERROR = 1e-8


@dataclass(frozen=True, eq=False)
class Evidence:
    """What each row showed and what was expected of it. A row of weight 0 is not there.

    For the Gaussian score, the weights include the precision.
    """

    family: Family
    observed: np.ndarray
    expected: np.ndarray
    weights: np.ndarray

    def totals(self, cells: np.ndarray, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
        """The kernel's totals for each cell, and the risks that they refer to."""
        columns = [np.bincount(cells, values, n_cells) for values in self._terms()]
        if self.family != "bernoulli" or np.ptp(self.expected) == 0:
            return np.column_stack(columns), self._risks()[:1]
        log_odds = logit(self._risks())
        nodes, factors = _chebyshev_nodes(log_odds.min(), log_odds.max())
        totals = np.zeros((n_cells, 2 + len(nodes)))
        totals[:, 0], totals[:, 1] = columns[:2]
        kernels.spread(cells, log_odds, self.weights, nodes, factors, totals)
        return totals, expit(nodes)

    def _terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        observed = self.observed - self.expected if self.family == "gaussian" else self.observed
        expected = self.weights * self.expected if self.family == "poisson" else self.weights
        return self.weights > 0, self.weights * observed, expected

    def _risks(self) -> np.ndarray:
        return self.expected.clip(_LEAST_RISK, 1 - _LEAST_RISK)


def _chebyshev_nodes(low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Log odds that can stand in for all those from `low` to `high`, and barycentric factors.

    A row's term of the score is analytic within pi of the real line whatever the shift, so the
    error falls geometrically with the number of nodes, and a step never has to revisit the rows.
    """
    half = max((high - low) / 2, 1e-6)
    n = int(np.ceil(-np.log(_INTERPOLATION_ERROR) / np.arcsinh(np.pi / half)))
    angles = np.pi * (np.arange(n) + 0.5) / n
    return (low + high) / 2 + half * np.cos(angles), (-1.0) ** np.arange(n) * np.sin(angles)


@dataclass(frozen=True, eq=False)
class Scanner:
    """Rows collapsed to cells of equal covariates. The arrays are those of `kernels.search`."""

    bins: Bins
    cells: np.ndarray
    codes: np.ndarray
    members: np.ndarray
    edges: np.ndarray
    shapes: np.ndarray

    @classmethod
    def of(cls, features: Features, max_bins: int = MAX_BINS, min_cell: int = 0) -> Self:
        """Levels of fewer than `min_cell` people are pooled, so that no rule singles them out."""
        bins = _bins(features, max_bins, min_cell)
        sizes = bins.sizes
        rows = np.minimum(bins.by_column(features), sizes.astype(np.uint8)[:, None])
        cells = _equal_rows(rows, sizes + 1)
        codes = np.empty((len(rows), cells.max() + 1), np.uint8)
        codes[:, cells] = rows
        edges = np.concatenate([[0], np.cumsum(sizes + bins.gaps)])
        members = np.zeros((edges[-1], -(-codes.shape[1] // 64) * 8), np.uint8)
        for column, low, high in zip(codes, edges, edges[1:], strict=False):
            flags = column == np.arange(high - low, dtype=np.uint8)[:, None]
            packed = np.packbits(flags, axis=1, bitorder="little")
            members[low:high, : packed.shape[1]] = packed
        shapes = np.where(bins.nominal, kernels.NOMINAL, kernels.ORDERED + bins.gaps)
        return cls(bins, cells, codes, members.view("<u8"), edges, shapes)

    def search(
        self,
        evidence: Evidence,
        sign: int,
        rng: np.random.Generator,
        penalty: float = 0.0,
        min_size: int = 1,
        restarts: int = RESTARTS,
        entry: float = 0.0,
    ) -> tuple[float, np.ndarray | None]:
        """The best penalised score and the levels it keeps, or 0 and None if nothing scores."""
        if np.count_nonzero(evidence.weights) < max(min_size, 1):
            return 0.0, None
        totals, risks = evidence.totals(self.cells, self.codes.shape[1])
        starts, orders = self._starts(2 * restarts, rng)  # as many shakes as fresh starts
        model = KINDS[evidence.family], float(sign), risks
        table = self.codes, self.members, self.edges, self.shapes
        limits = float(penalty), float(entry), max(int(min_size), 1)
        score, winner = kernels.search(model, totals, *table, *limits, starts, orders)
        return (score, starts[winner]) if score > 1e-9 else (0.0, None)

    def rule(self, kept: np.ndarray) -> Rule:
        sizes = self.bins.sizes
        conditions = [
            self.bins.condition(j, np.flatnonzero(levels[: sizes[j]]), any(levels[sizes[j] :]))
            for j, levels in self._restricted(kept)
        ]
        return Rule(tuple(conditions))

    def mask(self, kept: np.ndarray) -> np.ndarray:
        bits = np.full(self.members.shape[1], 2**64 - 1, "<u8")
        for j, levels in self._restricted(kept):
            bits &= np.bitwise_or.reduce(self.members[self.edges[j] : self.edges[j + 1]][levels])
        return np.unpackbits(bits.view(np.uint8), bitorder="little").view(bool)[self.cells]

    def _restricted(self, kept: np.ndarray) -> list[tuple[int, np.ndarray]]:
        choices = (kept[low:high] for low, high in pairwise(self.edges))
        return [(j, levels) for j, levels in enumerate(choices) if not levels.all()]

    def _starts(self, restarts: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Everyone first. Then random levels or ranges of one or two columns, visited last."""
        p, sizes = len(self.shapes), np.diff(self.edges)
        column = np.repeat(np.arange(p), sizes)
        position = (np.arange(len(column)) - self.edges[column] + 0.5) / sizes[column]
        centre, share, rank = rng.random((3, restarts, p))
        inside = np.where(
            self.shapes[column] == kernels.NOMINAL,
            rng.random((restarts, len(column))) < share[:, column],
            abs(position - centre[:, column]) < share[:, column] / 2,
        )
        orders = np.argsort(rank)
        n_free = p - rng.integers(1, 3, (restarts, 1))
        starts = inside | (np.argsort(orders) < n_free)[:, column]
        starts[0] = True
        return np.ascontiguousarray(starts), orders


def _bins(features: Features, max_bins: int, min_cell: int) -> Bins:
    """Only ordered columns are coarsened: a category keeps its levels."""
    fitted = [
        Bins.fit(features.select([c.name]), 255 if c.is_nominal else max_bins, readable=True)
        for c in features.columns
    ]
    gaps = np.concatenate([each.gaps for each in fitted])
    maps = tuple(
        _pooled(each, values, min_cell) if each.nominal[0] and min_cell else each.maps[0]
        for each, values in zip(fitted, features.values.T, strict=True)
    )
    return Bins(features.columns, maps, gaps)


def _pooled(single: Bins, values: np.ndarray, min_cell: int) -> np.ndarray:
    """Rare levels share a bin. If they are few even together, it is the commonest level's."""
    counts = np.bincount(single.codes(0, values), minlength=256)[: single.sizes[0]]
    rare = counts < min_cell
    home = rare.argmax() if counts[rare].sum() >= min_cell else counts.argmax()
    bins = np.unique(np.where(rare, home, np.arange(len(counts))), return_inverse=True)[1]
    return bins[single.maps[0]]


def _equal_rows(columns: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Number the distinct rows, reading each as one integer for as long as it fits in one."""
    keys, span = np.zeros(columns.shape[1], np.int64), 1
    for column, size in zip(columns, sizes.tolist(), strict=True):
        if span * size >= 2**63:
            keys, span = pd.factorize(keys)[0], len(keys)
        keys, span = keys * size + column, span * size
    return pd.factorize(keys)[0]
