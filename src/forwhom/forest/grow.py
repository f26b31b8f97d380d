"""Growing an honest forest: standardise, hand pairs of trees to the kernel, predict out of bag."""

from functools import partial
from typing import NamedTuple

import numpy as np

from forwhom.cohort.bins import Bins
from forwhom.core.arguments import check_count
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.parallel import parallel_map
from forwhom.core.weighted import standardise
from forwhom.data.features import Features
from forwhom.forest import kernel
from forwhom.forest.trees import Prediction, Trees, nominal_splits

MIN_CLUSTERS = 4  # a half-sample must still part into splitting and honest rows
MIN_SHARE = 0.05  # of its parent, that each child must keep
CELLS_PER_TASK = 10_000_000  # some tens of milliseconds


class Binned(NamedTuple):
    """Covariates in bins, columns by rows. Several forests can grow on one of these."""

    bins: Bins
    codes: np.ndarray

    @classmethod
    def of(cls, features: Features) -> Binned:
        bins = Bins.fit(features)
        return cls(bins, bins.by_column(features))


class Grown(NamedTuple):
    """The trees, and which clusters each pair drew. Only out-of-bag prediction needs the latter."""

    trees: Trees
    codes: np.ndarray
    clusters: np.ndarray
    drawn: np.ndarray

    def out_of_bag(self, n_jobs: int | None, last: float | None = None) -> Prediction:
        """Predict the training rows, with their last column set to `last` if that is given."""
        codes = self.codes
        if last is not None:
            codes = codes.copy()
            codes[-1] = self.trees.bins.codes(-1, np.array([last]))
        return self.trees.predict_codes(codes, self.clusters, self.drawn, n_jobs)


def grow(
    binned: Binned,
    outcome: np.ndarray,
    design: Design,
    *,
    treatment: np.ndarray | None = None,
    where: np.ndarray | None = None,
    n_trees: int,
    min_leaf: int = 5,
    seed: int,
    n_jobs: int | None,
    label: str | None = None,
) -> Grown:
    """A regression forest or, given a centred `treatment`, a causal one.

    Trees learn from the rows `where` that have weight; every row gets an out-of-bag prediction.
    """
    check_settings(n_trees, min_leaf)
    _check_clusters(design)
    data, clusters, units = training_data(binned, outcome, design, treatment, where, min_leaf)
    seeds = np.random.SeedSequence(seed).generate_state(-(-n_trees // 2), np.uint64)
    step = int(
        np.clip(
            CELLS_PER_TASK // (len(data.members) * len(data.sizes)), 1, max(len(seeds) // 8, 25)
        )
    )
    batches = [seeds[first : first + step] for first in range(0, len(seeds), step)]
    parts = parallel_map(partial(_grow_batch, data), batches, n_jobs, label)
    nodes, roots, masks, drawn = _join([pair for part in parts for pair in part], data.nominal)
    return Grown(Trees(binned.bins, nodes, roots, masks, *units), binned.codes, clusters, drawn)


def training_data(
    binned: Binned,
    outcome: np.ndarray,
    design: Design,
    treatment: np.ndarray | None,
    where: np.ndarray | None,
    min_leaf: int,
) -> tuple[kernel.Training, np.ndarray, tuple[float, float, float]]:
    """The kernel's input, each row's cluster in its numbering, and the units of `Trees`."""
    used = design.weights > 0 if where is None else where & (design.weights > 0)
    weights = design.weights * used
    centre, y_scale, y = standardise(outcome, weights)
    if treatment is None:
        w, units = np.empty(0), (centre, y_scale, 0.0)
    else:
        _, w_scale, w = standardise(treatment, weights)
        units = (0.0, y_scale / w_scale, float(np.average(w * y, weights=weights)))
    clusters, layout = _cluster_layout(design, used)
    bins, p = binned.bins, len(binned.codes)
    columns = (binned.codes.reshape(-1), bins.sizes, nominal_splits(bins), bins.gaps)
    blocks_tried = int(np.ceil(min(np.sqrt(p) + 20, p) / kernel.LANES))
    settings = (int(min_leaf), MIN_SHARE, blocks_tried)
    return kernel.Training(*columns, y, w, weights, *layout, *settings), clusters, units


def check_settings(n_trees: int, min_leaf: int) -> None:
    check_count("n_trees", n_trees)
    check_count("min_leaf", min_leaf)


def _check_clusters(design: Design) -> None:
    if design.n_clusters < MIN_CLUSTERS:
        unit = "clusters" if design.is_clustered else "rows"
        raise InputError(
            f"There are {design.n_clusters} {unit}, and an honest forest needs at least "
            f"{MIN_CLUSTERS}. Add data or, for a few sites, make the site a covariate instead."
        )


def _cluster_layout(
    design: Design, used: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each row's cluster, renumbered in stratum order, and the kernel's lists of members."""
    clusters = np.argsort(np.argsort(design.cluster_strata, kind="stable"))[design.clusters]
    members = np.flatnonzero(used)[np.argsort(clusters[used], kind="stable")].astype(np.uint32)
    cluster_ends = np.bincount(clusters[used], minlength=design.n_clusters).cumsum()
    stratum_ends = np.bincount(design.cluster_strata).cumsum()
    return clusters, (members, np.append(0, cluster_ends), np.append(0, stratum_ends))


def _grow_batch(data: kernel.Training, seeds: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """For each pair: its nodes, its two trees' sizes, its masks, and its half-sample as bits."""
    most_leaves = min(len(data.members), kernel.MAX_SPLITTING_ROWS) // data.min_leaf + 1
    nodes, masks = np.zeros(4 * most_leaves, kernel.NODE), np.empty((2 * most_leaves, 4), np.uint64)
    drawn, (tree, lists) = np.empty(len(data.cluster_starts) - 1, bool), kernel.workspace(data)
    pairs: list[tuple[np.ndarray, ...]] = []
    for seed in seeds:
        *sizes, n_masks = kernel.grow_pair(data, seed, tree, lists, drawn, nodes, masks)
        # numpy copies and joins plain bytes far more quickly than records.
        grown, bits = nodes[: sum(sizes)].view(np.uint8), np.packbits(drawn, bitorder="little")
        pairs.append((grown.copy(), np.array(sizes), masks[:n_masks].copy(), bits[None]))
    return pairs


def _join(pairs: list[tuple[np.ndarray, ...]], nominal: np.ndarray) -> tuple[np.ndarray, ...]:
    raw, sizes, masks, drawn = (np.concatenate(each) for each in zip(*pairs, strict=True))
    nodes = raw.view(kernel.NODE)
    if len(masks):  # each pair has numbered its masks from 0
        counts = np.array([len(pair[2]) for pair in pairs])
        masked = (nodes["column"] != kernel.LEAF) & nominal[nodes["column"]]
        nodes["cut"][masked] += np.repeat(np.cumsum(counts) - counts, counts)
    return nodes, np.cumsum(sizes) - sizes, masks, drawn
