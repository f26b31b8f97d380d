"""A grown honest forest, of either kind: its trees, predictions, variances and importance."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from forwhom.cohort.bins import Bins
from forwhom.core.parallel import parallel_map
from forwhom.data.features import Features
from forwhom.forest import kernel

BLOCK_ROWS = 8192  # a block's bins and sums stay in the processor's cache
ROUTED_PER_CALL = 4_000_000  # rows times trees between two looks at Ctrl-C


class Prediction(NamedTuple):
    estimate: np.ndarray
    variance: np.ndarray


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees in pairs that share a half-sample. They hold leaf sums and no training rows.

    Leaf sums are in standard units: a prediction is `centre + scale * ratio`. `fallback` is the
    ratio over all training rows, for a row about which no tree has anything to say.
    """

    bins: Bins
    nodes: np.ndarray
    roots: np.ndarray
    masks: np.ndarray
    centre: float
    scale: float
    fallback: float

    def check_stored(self) -> None:
        """The kernels check no index, so trees from a faulty file must not get as far as them."""
        nodes, ends = self.nodes, np.append(self.roots[1:], len(self.nodes))
        if nodes.dtype != kernel.NODE or self.roots[0] != 0 or (ends <= self.roots).any():
            raise ValueError("its trees are out of order")
        sizes = ends - self.roots
        splits = np.flatnonzero(nodes["column"] != kernel.LEAF)
        column, child, cut = (nodes[name][splits] for name in ("column", "child", "cut"))
        root, size = (np.repeat(each, sizes)[splits] for each in (self.roots, sizes))
        if not ((splits - root < child) & (child < size - 1) & (column >= 0)).all():
            raise ValueError("a tree has a branch that leads nowhere")
        sets = cut[nominal_splits(self.bins)[column]]
        if ((sets < 0) | (sets >= len(self.masks))).any():
            raise ValueError("a tree splits by a set of levels that is not there")

    def predict(self, features: Features, n_jobs: int | None = None) -> Prediction:
        codes = self.bins.by_column(features)
        nobody = np.zeros((len(self.roots) // 2, 1), np.uint8)
        return self.predict_codes(codes, np.zeros(len(features), np.intp), nobody, n_jobs)

    def predict_codes(
        self, codes: np.ndarray, clusters: np.ndarray, drawn: np.ndarray, n_jobs: int | None
    ) -> Prediction:
        """Predict from bins (columns by rows), without the pairs that have `drawn` the row."""
        # An even number of blocks keeps two cores busy. Each row's sums are the same in any block.
        n_blocks = 2 * -(-len(clusters) // (2 * BLOCK_ROWS)) if len(clusters) > 256 else 1
        edges = np.linspace(0, len(clusters), n_blocks + 1).astype(int)
        blocks = [slice(*edges[k : k + 2]) for k in range(n_blocks)]
        parts = parallel_map(partial(self._predict_block, codes, clusters, drawn), blocks, n_jobs)
        ratio, variance = np.concatenate(parts, axis=1)
        return Prediction(self.centre + self.scale * ratio, self.scale**2 * variance)

    def _predict_block(
        self, codes: np.ndarray, clusters: np.ndarray, drawn: np.ndarray, rows: slice
    ) -> np.ndarray:
        block, clusters = codes[:, rows].flatten(), clusters[rows]
        sums = np.zeros((kernel.N_SUMS, len(clusters)))
        trees = (self.masks, nominal_splits(self.bins), block, clusters)
        step = ROUTED_PER_CALL // (2 * BLOCK_ROWS)
        for first in range(0, len(drawn), step):
            roots = self.roots[2 * first : 2 * (first + step)]
            kernel.add_pairs(self.nodes, roots, *trees, drawn[first : first + step], sums)
        return _ratio_and_variance(sums, self.fallback)

    def importance(self) -> np.ndarray:
        """Each column's share of the splits in the top four levels, weighted by 1 / depth^2."""
        p = len(self.bins.columns)
        top = self.nodes[(self.nodes["column"] != kernel.LEAF) & (self.nodes["depth"] < 4)]
        per_depth = np.bincount(top["depth"])[top["depth"]]
        shares = np.bincount(top["column"], 1 / (per_depth * (top["depth"] + 1.0) ** 2), p)
        return shares / shares.sum() if len(top) else np.zeros(p)


def nominal_splits(bins: Bins) -> np.ndarray:
    """The columns that split by sets of levels. Two levels need no sorting."""
    return bins.nominal & (bins.sizes > 2)


def _ratio_and_variance(sums: np.ndarray, fallback: float) -> np.ndarray:
    """The bootstrap of little bags: the spread between pairs, less the spread within them."""
    n_pairs = np.maximum(sums[0], 1)
    known = sums[2] > 1e-6 * n_pairs
    denominator = np.where(known, sums[2] / n_pairs, 1.0)
    ratio = np.where(known, sums[1] / n_pairs / denominator, fallback)
    between, within = (
        np.maximum(nn - 2 * ratio * nd + ratio**2 * dd, 0) / (n_pairs * denominator**2)
        for nn, nd, dd in (sums[3:6], sums[6:9])
    )
    # The difference can be negative by chance, so take its posterior mean under a flat prior.
    noise = np.maximum(np.maximum(between, within) * np.sqrt(2 / n_pairs), 1e-300)
    z = (between - within) / noise
    variance = noise * (z + np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2)))
    # With next to no trees behind it, a prediction is as unsure as a single observation.
    return np.array([ratio, np.where(known & (sums[0] > 2), variance + between / n_pairs, 1.0)])
