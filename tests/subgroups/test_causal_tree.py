import numpy as np
import pytest
from known_scores import known_scores, old_in_a_or_c

from forwhom.subgroups.causal_tree import causal_tree


def test_it_finds_the_group_and_takes_its_effect_from_other_people():
    discovery = known_scores(3000, old_in_a_or_c)
    tree = causal_tree(discovery, known_scores(3000, old_in_a_or_c, 1), n_jobs=1)
    best = tree.to_frame().sort_values("estimate").iloc[-1]
    assert set(best["rule"].split(" and ")) == {"age is 60 or more", "(ward is A or C)"}
    assert best["lower"] < 2 < best["upper"] and tree.p_value < 1e-6
    assert min(each.same_split for each in tree.recurrence) > 0.9
    unconfirmed = causal_tree(discovery, known_scores(3000, lambda _: 0.0, 1), n_jobs=2)
    assert (unconfirmed.root, unconfirmed.recurrence) == (tree.root, tree.recurrence)
    assert unconfirmed.p_value > 0.05


def test_noise_is_mostly_pruned_away():
    samples = [known_scores(800, lambda _: 1.0, seed) for seed in range(21)]
    depths = [causal_tree(each, samples[0], n_jobs=1).root.depth for each in samples[1:]]
    assert depths.count(0) >= 16


def test_every_leaf_keeps_its_minimum_in_each_arm():
    table, scores = known_scores(2000, lambda table: table["age"] / 5)
    tree = causal_tree((table, scores), (table, scores), min_per_arm=120, n_jobs=1)
    counts = np.bincount(2 * tree.apply(table) + scores.received)
    assert len(counts) >= 8 and counts.min() >= 120


def test_it_splits_on_gaps_and_on_sets_of_many_levels():
    def effect(table):
        table["site"] = [f"site {k % 20}" for k in range(len(table))]
        return 3.0 * table["crp"].isna() + 2.0 * (np.arange(len(table)) % 20 % 3 == 0)

    table, scores = known_scores(4000, effect)
    leaves = causal_tree((table, scores), known_scores(4000, effect, 1), n_jobs=1).apply(table)
    assert effect(table).groupby(leaves).std().max() == 0


@pytest.mark.parametrize("scale", [1.0, 1000.0])
def test_weights_steer_the_search_and_their_scale_does_not(scale):
    first = np.arange(4000) < 2000

    def effect(table):
        return np.where(first, 3.0 * (table["noise"] > 0), 6.0 * (table["age"] > 50))

    sample = known_scores(4000, effect, weights=scale * np.where(first, 1, 0.01))
    tree = causal_tree(sample, sample, max_depth=1, n_jobs=1)
    assert str(tree.root.conditions[1]) == "noise is 0 or more"
