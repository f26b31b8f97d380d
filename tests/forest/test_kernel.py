"""The compiled forest against slow, obvious twins."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from forwhom.cohort.bins import MISSING
from forwhom.core.design import Design
from forwhom.data.features import Features
from forwhom.forest import kernel
from forwhom.forest.grow import Binned, grow, training_data


def awkward(seed, n=400, p=9):
    """Few enough values a column that a tree's grid is the data's own."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(0, rng.integers(2, 31, p), (n, p)) * 1.0).add_prefix("x")
    X["x1"] = X["x1"].mask(rng.random(n) < 0.2)
    X["ward"] = pd.Series(rng.choice(list("abcd"), n))
    w = rng.integers(0, 2, n) - rng.uniform(0.3, 0.7, n)
    signal = [X["x0"] > 3, X["x1"].isna(), X["ward"].isin(["a", "c"])][seed % 3]
    y = rng.normal(size=n) + signal.to_numpy() * (w + 0.5) * rng.uniform(0, 2)
    return Features.of(X), y, w, rng.uniform(0.3, 3, n)


def goes_right(trees, node, codes):
    if trees.bins.nominal[node["column"]] and trees.bins.sizes[node["column"]] > 2:
        bits = np.unpackbits(trees.masks[node["cut"]].view(np.uint8), bitorder="little")
        right = bits[codes] == 1
    else:
        right = codes >= node["cut"]
    return np.where(codes == MISSING, node["missing_right"] == 1, right)


def leaves(trees, tree, codes):
    nodes, at = trees.nodes[trees.roots[tree] :], np.zeros(codes.shape[1], int)
    for k in range(len(nodes)):  # children always come after their parent
        if nodes[k]["column"] != kernel.LEAF and (at == k).any():
            right = goes_right(trees, nodes[k], codes[nodes[k]["column"]])
            at = np.where(at == k, nodes[k]["child"] + right, at)
        if k >= at.max():
            return nodes[at], at


def first_tree_rows(data, seed):
    """Replay the first tree's draws."""
    random = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    half, splitting, honest = np.empty((3, 2 * len(data.members) + 1), np.uint32)
    half = half[: kernel._draw_half(data, random, np.empty(len(data.outcome), bool), half)]
    m, h = kernel._divide(data, half, random, splitting, honest)
    return splitting[:m], honest[:h]


def all_splits(binned, rows):
    for codes, size, nominal in zip(
        binned.codes[:, rows], binned.bins.sizes, binned.bins.nominal, strict=True
    ):
        sets = [range(cut, size) for cut in range(size + 1)]
        if nominal:
            sets = [each for k in range(1, size) for each in combinations(range(size), k)]
        for levels in sets:
            yield np.isin(codes, levels)
            yield np.isin(codes, levels) | (codes == MISSING)


def gain(right, y, w, g, causal):
    y = y - np.average(y, weights=g)
    w = w - np.average(w, weights=g) if causal else np.ones(len(y))
    slope = np.sum(g * w * y) / np.sum(g * w * w) if causal else 0.0
    pseudo = g * w * (y - slope * w)
    for side in [w >= 0, w < 0][: 1 + causal]:
        least = max(5, np.ceil(0.05 * side.sum()))
        if min((side & right).sum(), (side & ~right).sum()) < least:
            return 0.0
    return pseudo[right].sum() ** 2 / right.sum() + pseudo[~right].sum() ** 2 / (~right).sum()


@given(st.integers(0, 10_000), st.booleans())
def test_root_split_and_leaves_match_brute_force(seed, causal):
    features, y, w, g = awkward(seed)
    binned, design, treatment = Binned.of(features), Design.of(len(y), g), w if causal else None
    trees = grow(binned, y, design, treatment=treatment, n_trees=2, seed=seed, n_jobs=1).trees
    data = training_data(binned, y, design, treatment, None, 5)[0]
    splitting, honest = first_tree_rows(data, seed)
    assert not set(splitting) & set(honest)

    root, columns = trees.nodes[0], (y[splitting], w[splitting], g[splitting], causal)
    chosen = gain(goes_right(trees, root, binned.codes[root["column"], splitting]), *columns)
    candidates = list(all_splits(binned, splitting))
    # Sorting levels is exact only where the size limits do not bind; wards here are large.
    assert chosen == pytest.approx(max(gain(right, *columns) for right in candidates), rel=1e-3)

    found, at = leaves(trees, 0, binned.codes[:, honest])
    for leaf in np.unique(at):
        rows, node = honest[at == leaf], found[at == leaf][0]
        weights, outcome = design.weights[rows], data.outcome[rows]
        centred = 1.0
        if causal:
            centred = data.treatment[rows] - np.average(data.treatment[rows], weights=weights)
        assert node["numerator"] == pytest.approx(np.mean(weights * centred * outcome), abs=1e-5)
        assert node["denominator"] == pytest.approx(np.mean(weights * centred**2), abs=1e-5)
    first_tree = trees.nodes[: trees.roots[1]]
    assert (first_tree["column"] == kernel.LEAF).sum() == len(np.unique(at)), "no empty leaf"


@pytest.mark.parametrize("seed", range(3))
def test_out_of_bag_estimates_and_variances_match_the_formulas(seed):
    features, y, w, g = awkward(seed)
    design = Design.of(len(y), g, np.arange(len(y)) // 4, np.arange(len(y)) // 40)
    grown = grow(Binned.of(features), y, design, treatment=w, n_trees=60, seed=seed, n_jobs=1)
    found = np.array([leaves(grown.trees, tree, grown.codes)[0] for tree in range(60)])
    drawn = np.unpackbits(grown.drawn, axis=1, bitorder="little")[:, grown.clusters] == 1
    assert (drawn.reshape(30, 10, 40).sum(axis=2) == 20).all(), "half of every stratum"
    estimate, variance = grown.out_of_bag(1)
    for row in range(0, len(y), 7):
        pairs = found[:, row].reshape(30, 2)[~drawn[:, row]]
        top, bottom = pairs["numerator"].astype(float), pairs["denominator"].astype(float)
        ratio = top.sum() / bottom.sum()
        errors = (top - ratio * bottom) / bottom.mean()
        between = np.mean(errors.mean(axis=1) ** 2)
        within = np.mean(errors**2) - between
        spread = max(between, within) * np.sqrt(2 / len(pairs))
        z = (between - within) / spread
        expected = spread * (z + stats.norm.pdf(z) / stats.norm.cdf(z)) + between / len(pairs)
        assert estimate[row] == pytest.approx(grown.trees.scale * ratio, abs=1e-5)
        assert variance[row] == pytest.approx(grown.trees.scale**2 * expected, rel=1e-4)


def test_a_cluster_has_no_say_in_its_own_out_of_bag_prediction():
    features, y, _, _ = awkward(0)
    cluster = np.arange(len(y)) // 10
    design, binned = Design.of(len(y), cluster=cluster), Binned.of(features)
    # Shuffling keeps the outcome's mean and spread, on which the forest standardises.
    shuffled = np.r_[y[:10][::-1], y[10:]]
    one, two = (
        grow(binned, each, design, n_trees=50, seed=0, n_jobs=1).out_of_bag(1).estimate
        for each in (y, shuffled)
    )
    assert one[:10] == pytest.approx(two[:10], abs=1e-6)
    assert abs(one - two)[10:].max() > 1e-3


def test_more_splitting_rows_than_a_count_holds():
    rng = np.random.default_rng(0)
    x = rng.random((300_000, 2))
    design = Design.of(len(x), cluster=np.arange(len(x)) // 75_000)
    y = (x[:, 0] > 0.3) + rng.normal(size=len(x))
    grown = grow(Binned.of(Features.of(x)), y, design, n_trees=8, min_leaf=500, seed=0, n_jobs=1)
    at = grown.trees.predict(Features.of([[0.1, 0.5], [0.8, 0.5]])).estimate
    assert at == pytest.approx([0, 1], abs=0.08)


def test_each_kernel_compiles_once():
    features, y, w, _ = awkward(0)
    for treatment in (w, None):
        frozen = np.broadcast_to(y.astype(np.float32), y.shape)
        grown = grow(
            Binned.of(features),
            frozen,
            Design.of(len(y)),
            treatment=treatment,
            n_trees=2,
            seed=0,
            n_jobs=1,
        )
        grown.out_of_bag(1), grown.trees.predict(features.take(np.arange(1)))
    assert len(kernel.grow_pair.signatures) == len(kernel.add_pairs.signatures) == 1
