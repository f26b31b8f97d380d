from functools import cache
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import forwhom as fw
from forwhom.data.features import Features
from forwhom.data.simulate import study


def every_split(table):
    """Each way to send rows left, as a bit mask."""
    sides = []
    for _, column in table.items():
        values = sorted(column.dropna().unique())
        if column.dtype.kind == "f":
            sets = [values[:k] for k in range(len(values) + 1)]
        else:
            sets = [each for k in range(len(values) + 1) for each in combinations(values, k)]
        sides += [
            column.isin(each) | (column.isna() & gap) for each in sets for gap in (False, True)
        ]
    return {sum(1 << int(i) for i in np.flatnonzero(side)) for side in sides}


def brute_force(table, rewards, depth, min_leaf=1, weights=None, limit=None):
    """The best total reward of any tree. Subtrees are kept by the weight that they treat."""
    splits = every_split(table)
    weights = np.ones(len(table)) if weights is None else weights

    @cache
    def best(rows, depth):
        inside = [i for i in range(len(table)) if rows >> i & 1]
        totals = weights[inside] @ rewards[inside]
        found = [(0, totals[0]), (weights[inside].sum() if limit else 0, totals[1:].max())]
        for left in {min(rows & split, rows & ~split) for split in splits} if depth else ():
            if min(left.bit_count(), (rows - left).bit_count()) >= min_leaf:
                one, other = best(left, depth - 1), best(rows - left, depth - 1)
                found += [(a + b, x + y) for a, x in one for b, y in other]
        return tuple(dict(sorted(each for each in found if each[0] <= (limit or 0))).items())

    return max(reward for _, reward in best(2 ** len(table) - 1, depth))


def awkward(seed, n, n_actions):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(0, 5, n) * 1.5,
            "crp": rng.choice([0.1, 2, 7, np.nan], n),
            "ward": rng.choice(["A", "B", "C", None], n),
            "same": rng.choice([1.0, np.nan]),
        }
    )
    return table, rng.normal(size=(n, n_actions)).round(1), rng.integers(1, 4, n)


def earned(tree, table, rewards, weights=1):
    return np.sum(weights * rewards[np.arange(len(table)), tree.predict(table)])


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(2, 4), st.sampled_from([1, 1, 2, 5]))
def test_it_equals_brute_force(seed, depth, n_actions, min_leaf):
    table, rewards, weights = awkward(seed, 30, n_actions)
    tree = fw.PolicyTree(depth, min_leaf_size=min_leaf).fit(table, rewards, weights)
    best = brute_force(table, rewards, depth, min_leaf, weights)
    assert earned(tree, table, rewards, weights) == pytest.approx(best)
    assert tree.exact_ and tree.rules_.root.depth <= depth
    assert np.bincount(tree.apply(table)).min() >= min_leaf
    masks = [rule.mask(Features.of(table)) for rule, _ in tree.rules_.root.leaves()]
    assert (np.array(masks) == (tree.apply(table) == np.arange(len(masks))[:, None])).all()


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(2, 3), st.floats(0.02, 0.7))
def test_a_budget_holds_and_is_spent_best(seed, depth, n_actions, budget):
    table, rewards, weights = awkward(seed, 25, n_actions)
    rewards[:, 1] += 0.5
    min_leaf = 1 + seed % 3
    tree = fw.PolicyTree(depth, budget=budget, min_leaf_size=min_leaf).fit(table, rewards, weights)
    assert np.average(tree.predict(table) > 0, weights=weights) <= budget + 1e-11
    assert np.bincount(tree.apply(table)).min() >= min_leaf
    best = brute_force(table, rewards, min(depth, 2), min_leaf, weights, budget * weights.sum())
    found = earned(tree, table, rewards, weights)
    assert found == pytest.approx(best) if depth <= 2 else found >= best - 1e-9


@given(st.integers(0, 10**6), st.integers(1, 2), st.integers(2, 3), st.sampled_from([2, None]))
def test_a_category_is_exact_with_or_without_trying_every_set(seed, depth, n_actions, max_levels):
    table, rewards, _ = awkward(seed, 50, n_actions)
    table = table[["age", "crp"]].assign(ward=[f"ward {k % 6}" for k in range(50)])
    tree = fw.PolicyTree(depth, max_levels=max_levels).fit(table, rewards)
    assert tree.exact_
    assert earned(tree, table, rewards) == pytest.approx(brute_force(table, rewards, depth))


@pytest.mark.parametrize("n_actions", [2, 3])
def test_a_wide_category_is_split_best_above_the_leaves(n_actions):
    rng = np.random.default_rng(0)
    ward, sex = rng.integers(0, 30, 3000), rng.integers(0, 2, 3000)
    best = rng.integers(0, 2, (2, 30))[sex, ward] + sex * (n_actions - 2)
    table = pd.DataFrame(
        {"noise": rng.random(3000), "ward": [f"ward {k}" for k in ward], "sex": sex}
    )
    tree = fw.PolicyTree(2).fit(table, np.eye(n_actions)[best])
    assert (tree.predict(table) == best).all()
    assert not tree.exact_ and list(tree.grid_) == ["noise"]


@pytest.mark.parametrize("depth", [2, 3])
def test_a_wide_category_can_decide_which_covariate_matters(depth):
    rng = np.random.default_rng(0)
    ward, x = rng.integers(0, 32, 3000), rng.integers(0, 10, (2, 3000))
    best = x[rng.integers(0, 2, 32)[ward], np.arange(3000)] >= 5
    table = pd.DataFrame({"ward": [f"ward {k}" for k in ward], "age": x[0], "crp": x[1]})
    tree = fw.PolicyTree(depth).fit(table, np.eye(2)[best * 1])
    assert (tree.predict(table) == best).all() and tree.exact_ == (depth == 2)


@pytest.mark.parametrize(
    ("design", "n", "optima"),
    [("survey", 9052, (2920.605491, 3833.267355)), ("smooth", 10_000, (1144.502621, 1600.583433))],
)
def test_it_reaches_the_optima_of_policytree_and_streed(design, n, optima):
    table = study(design, n)
    X = np.floor(table.filter(like="x") * (32 if design == "smooth" else 1))
    gain = 4 * (table["w"] - 0.5) * (table["y"] - table["y"].mean())
    rewards = np.column_stack([np.zeros(n), gain - gain.mean()])
    found = [
        fw.PolicyTree(depth, n_jobs=1).fit(X, rewards).score(X, rewards) * n for depth in (2, 3)
    ]
    assert found == pytest.approx(optima, abs=1e-6)


def test_deeper_is_never_worse_and_threads_change_nothing():
    rng = np.random.default_rng(0)
    X, rewards = rng.random((500, 12)), rng.normal(size=(500, 2))
    trees = [fw.PolicyTree(depth, n_jobs=1).fit(X, rewards) for depth in (3, 4)]
    assert trees[0].score(X, rewards) < trees[1].score(X, rewards)
    assert "look-ahead" in trees[1].caveats_[-1]
    assert clone(trees[0]).set_params(n_jobs=3).fit(X, rewards).rules_.root == trees[0].rules_.root


def test_rules_read_in_the_datas_own_words():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.integers(4, 18, 900) * 5, "ward": rng.choice(list("ABCD"), 900)}
    )
    helped = (table["age"] >= 60) & table["ward"].isin(["A", "C"])
    rewards = pd.DataFrame({"wait": 0.0, "operate": np.where(helped, 1.0, -1.0)})
    tree = fw.PolicyTree(3).fit(table, rewards)
    assert "If age is 60 or more and (ward is A or C): operate." in repr(tree.rules_)
    assert len(tree.rules_.to_frame()) == 3
    new = pd.DataFrame({"ward": ["A", "A", "Z"], "age": [61, np.nan, 20]})
    with pytest.warns(fw.ForwhomWarning, match="never saw, such as 'Z'"):
        assert tree.predict(new).tolist() == [1, 0, 0]
    assert repr(fw.PolicyTree(cost=1.5).fit(table, rewards).rules_) == "For everyone: wait."


def test_a_saved_tree_gives_the_same_rules(tmp_path):
    table, rewards, _ = awkward(0, 100, 3)
    tree = fw.PolicyTree(3).fit(table, rewards)
    fw.save(tree, tmp_path / "tree.fw")
    loaded = fw.load(tmp_path / "tree.fw")
    assert repr(loaded.rules_) == repr(tree.rules_)
    assert (loaded.predict(table) == tree.predict(table)).all()


@given(st.integers(0, 10**6), st.integers(2, 3), st.sampled_from([1, 150]), st.booleans())
def test_bands_of_columns_give_the_tree_of_one_table(seed, n_actions, band_pairs, has_budget):
    table, rewards, weights = awkward(seed, 60, n_actions)
    table = table.assign(site=[f"site {k % 7}" for k in range(60)]).sample(
        frac=1, axis=1, random_state=seed
    )
    tree = fw.PolicyTree(
        max_levels=4, min_leaf_size=1 + seed % 3, budget=0.3 if has_budget else None
    )
    whole = str(tree.fit(table, rewards, weights).rules_)
    with patch("forwhom.policy.bands.BAND_PAIRS", band_pairs):
        assert str(tree.fit(table, rewards, weights).rules_) == whole


def test_500_columns_are_searched_at_the_defaults():
    X = np.random.default_rng(0).random((400, 500)).round(1)
    X[:, 1:-1] += np.random.default_rng(1).random((400, 498))
    helped = (X[:, 0] > 0.45) ^ (X[:, -1] > 0.35)
    assert (fw.PolicyTree().fit(X, np.eye(2)[helped * 1]).predict(X) == helped).all()


def test_a_finer_grid_finds_a_cut_between_quantiles():
    X = np.arange(200.0)[:, None]
    rewards = np.column_stack([np.zeros(200), np.where(X[:, 0] >= 103, 1, -1)])
    coarse, fine = (fw.PolicyTree(1, max_bins=bins).fit(X, rewards) for bins in (4, 200))
    assert coarse.grid_["x0"].tolist() == [50, 100, 150] and fine.exact_
    assert coarse.score(X, rewards) < fine.score(X, rewards) == 97 / 200


def test_a_hopeless_search_is_refused_with_its_length():
    X = np.random.default_rng(0).random((300, 250))
    with pytest.raises(fw.InputError, match=r"about \d+ minutes.*Lower the depth"):
        fw.PolicyTree(3).fit(X, X[:, :2])


@pytest.mark.parametrize(
    ("settings", "rewards", "words"),
    [
        ({}, [1.0, 2.0], "column for each"),
        ({}, [[1.0, np.nan], [0, 1]], "missing in 1 rows"),
        ({}, [[1.0, np.inf], [0, 1]], "finite"),
        ({"depth": 1.5}, np.eye(2), "depth is 1.5"),
        ({"budget": 20}, np.eye(2), "share"),
        ({"cost": [1, 2, 3]}, np.eye(2), "cost"),
    ],
)
def test_faults_are_named(settings, rewards, words):
    with pytest.raises(fw.InputError, match=words):
        fw.PolicyTree(**settings).fit(np.eye(2), rewards)


def test_an_array_with_no_columns_is_refused_as_scikit_learn_asks():
    with pytest.raises(fw.InputError, match="0 feature"):
        fw.PolicyTree().fit(np.empty((4, 0)), np.ones((4, 2)))


@pytest.mark.parametrize("X", [np.ones((1, 2)), np.full((4, 2), np.nan)])
def test_with_nothing_to_split_on_everyone_gets_the_best_action(X):
    rewards = np.tile([0.0, 2.0, 1.0], (len(X), 1))
    assert (fw.PolicyTree(3, min_leaf_size=9).fit(X, rewards).predict(X) == 1).all()
    for depth in (0, 3):
        assert (fw.PolicyTree(depth, budget=0.5).fit(X, rewards).predict(X) == 0).all()
