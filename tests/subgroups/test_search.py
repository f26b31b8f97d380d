"""The search of everyone, on scores from the true models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from known_scores import known_scores, old_in_a_or_c
from numpy.testing import assert_allclose, assert_array_equal

import forwhom as fw
from forwhom.adjust.arm_scores import aipw_scores
from forwhom.core.design import Design
from forwhom.data.features import Features
from forwhom.subgroups.compare import compare_groups
from forwhom.subgroups.evidence import Shape, candidates, members_of
from forwhom.subgroups.ranges import by_column, by_cuts
from forwhom.subgroups.search import Search, Settings
from forwhom.subgroups.verdict import reach_verdict

ONE_THREAD = Settings(n_jobs=1)


def searched(effect, n=2000, seed=0, **options):
    table, scores = known_scores(n, lambda t: np.asarray(effect(t), float), seed, **options)
    return table, fw.variation_test(scores, table, n_jobs=1)


def overlap(one, other):
    return np.sum(one & other) / np.sum(one | other)


def trial(table, outcome, arm, n_arms=2):
    """Scores that know only the chances."""
    n = len(table)
    chances = np.full((n, n_arms), 1 / n_arms)
    return aipw_scores(np.asarray(outcome), arm, np.zeros((n, n_arms)), chances, Design.of(n))


TRUTHS = {
    "a cut": lambda t: t.age >= 70,
    "a range": lambda t: t.age.between(45, 59),
    "a level": lambda t: t.ward == "B",
    "a gap": lambda t: t.crp.isna(),
    "a cut or a gap": lambda t: ~(t.crp < 35),
    "levels and a cut": lambda t: old_in_a_or_c(t) > 0,
    "three conditions": lambda t: (t.age >= 50) & (t.ward != "D") & (t.noise > 0),
}


@pytest.mark.parametrize("kind", TRUTHS)
def test_each_kind_of_subgroup_is_named_once_with_its_effects(kind):
    table, found = searched(lambda t: 0.3 + 2 * TRUTHS[kind](t))
    [subgroup] = found.subgroups
    assert overlap(subgroup.members(table), TRUTHS[kind](table)) > 0.93
    assert found.p_value <= subgroup.p_value < 0.01
    assert subgroup.effect.estimate == pytest.approx(2.3, abs=0.3)
    assert subgroup.effect_in_rest.estimate == pytest.approx(0.3, abs=0.2)


def test_two_subgroups_are_both_named():
    found = searched(lambda t: 2.0 * (t.age >= 70) - 1.5 * (t.ward == "B"))[1]
    assert [str(each.rule) for each in found.subgroups] == ["age is 70 or more", "ward is B"]


def test_a_cut_comes_with_the_range_in_which_it_may_lie():
    cuts = [
        searched(lambda t: 0.9 * (t.noise > 0.5), seed=s)[1].subgroups[0].cuts[0] for s in range(6)
    ]
    assert sum(cut.lower <= 0.5 <= cut.upper for cut in cuts) >= 5
    assert all(cut.above and cut.upper - cut.lower < 1 for cut in cuts)


def test_a_straight_trend_is_called_gradual_and_not_cut_into_steps():
    found = searched(lambda t: t.age / 25, n=4000)[1]
    assert [each.is_gradual for each in found.subgroups] == [True]
    assert (found.pattern.kind, found.pattern.covariates) in [("trend", ("age",)), ("baseline", ())]


def test_a_little_of_every_covariate_is_found():
    rng = np.random.default_rng(0)
    table, arm = pd.DataFrame(rng.normal(size=(1500, 16))).add_prefix("x"), rng.integers(0, 2, 1500)
    outcome = rng.normal(size=1500) + (arm - 0.5) * 0.1 * table.sum(axis=1)
    found = fw.variation_test(trial(table, outcome, arm), table, n_jobs=1)
    assert found.p_value < 0.01 and found.pattern.kind in ("dense", "smooth")
    assert np.corrcoef(found.models[0].predict(table), table.sum(axis=1))[0, 1] > 0.5


def test_precise_people_show_a_difference_that_noisy_ones_would_drown():
    rng = np.random.default_rng(0)
    table, arm = pd.DataFrame(rng.normal(size=(3000, 3))).add_prefix("x"), rng.integers(0, 2, 3000)
    outcome = np.exp(1.5 * table.x0) * rng.normal(size=3000) + (arm - 0.5) * 0.5 * (table.x1 > 0)
    scores = trial(table, outcome, arm)
    assert fw.group_effects(scores, table.x1 > 0).p_value > 0.05
    assert fw.variation_test(scores, table, n_jobs=1).p_value < 0.01


def test_a_subgroup_belongs_to_its_arm():
    rng, table = np.random.default_rng(1), known_scores(2400, lambda _: 0)[0]
    arm = rng.integers(0, 3, 2400)
    outcome = rng.normal(size=2400) + 1.5 * (arm == 2) * (table.ward == "A")
    [found] = fw.variation_test(trial(table, outcome, arm, 3), table, n_jobs=1).subgroups
    assert (str(found.rule), found.contrast) == ("ward is A", 1)


@pytest.mark.parametrize(
    "design",
    [{}, {"risk": 0.04}, {"cluster": np.arange(600) % 12, "weights": 1 + np.arange(600) % 5}],
    ids=["amount", "rare event", "12 clusters, weighted"],
)
def test_the_p_value_is_uniform_under_a_constant_effect(design):
    studies = (known_scores(600, lambda _: 0.02, seed, **design) for seed in range(40))
    p = np.array(
        [Search.of(s, Features.of(t[["age", "ward"]]), ONE_THREAD).p_value for t, s in studies]
    )
    assert (p < 0.05).sum() <= 5 and 0.4 < p.mean() < 0.66


def test_the_sums_of_a_pairs_rules_equal_those_made_person_by_person():
    table, scores = known_scores(700, old_in_a_or_c, weights=1 + np.arange(700) % 3)
    search = Search.of(scores, Features.of(table), ONE_THREAD)
    residuals = search.contrasts[0].given([(table.noise > 0).to_numpy() * 1.0])
    shape = Shape(
        "two", 0, tuple(a for a in search.searcher.axes if a.column.name in ("crp", "ward"))
    )
    found = candidates(shape, residuals)
    for k in range(0, len(found.prior), 17):
        rule = {axis: sets[k] for axis, sets in zip(shape.axes, found.sets, strict=True)}
        inside = members_of(rule, 700)
        written = [axis.condition(kept).mask(Features.of(table)) for axis, kept in rule.items()]
        assert_array_equal(inside, np.all(written, axis=0))
        root = np.sqrt(residuals.information)
        known = residuals.known
        free = inside - known @ np.linalg.lstsq(known * root[:, None], inside * root)[0]
        plain = np.bincount(residuals.blocks, residuals.u * free)
        own = found.sums.by_block[:, k]
        assert_allclose(own - own.mean(), plain - plain.mean(), atol=1e-9)
        assert found.sums.modelled[k] == pytest.approx(residuals.variance @ free**2)


def test_threads_units_and_the_order_of_columns_change_nothing():
    table, scores = known_scores(900, lambda t: 0.5 * old_in_a_or_c(t))
    scaled = {name: 1000 * getattr(scores, name) for name in ("values", "expected", "outcome")}
    one = fw.variation_test(scores, table, n_jobs=1)
    other = fw.variation_test(replace(scores, **scaled), table.iloc[:, ::-1], n_jobs=2)
    assert one.p_value == other.p_value and one.subgroups[0].rule == other.subgroups[0].rule
    assert other.subgroups[0].effect.lower == pytest.approx(1000 * one.subgroups[0].effect.lower)


def test_the_winners_bias_is_mostly_gone():
    naive, left = [], []
    for seed in range(16):
        table, scores = known_scores(1000, lambda t: 0.35 * old_in_a_or_c(t), seed)
        for each in fw.variation_test(scores, table, n_jobs=1).subgroups[:1]:
            inside, sign = each.members(table), np.sign(each.difference.estimate)
            truth = 0.35 * old_in_a_or_c(table)[inside].mean()
            naive.append(sign * (scores.average(where=inside).estimate - truth))
            left.append(sign * (each.effect.estimate - truth))
    assert len(naive) > 7 and abs(np.mean(left)) < 0.5 * np.mean(naive)


def test_no_rule_names_a_rare_level():
    rng = np.random.default_rng(0)
    site = rng.choice(list("abcdefghijkl"), 3000).astype(object)
    site[:6], arm = "island", rng.integers(0, 2, 3000)
    table = pd.DataFrame({"site": site})
    for chosen in (["a", "b", "island"], [*"abcdefg", "island"]):
        outcome = rng.normal(size=3000) + 3 * arm * table.site.isin(chosen)
        [found] = fw.variation_test(trial(table, outcome, arm), table, n_jobs=1).subgroups
        assert "island" not in f"{found.rule} {found.opposite}"
        assert overlap(found.facing(1).members(table), table.site.isin(chosen)) > 0.98


def test_nothing_to_search_or_nothing_but_a_constant_is_no_evidence():
    table, scores = known_scores(300, old_in_a_or_c)
    assert fw.variation_test(scores, pd.DataFrame({"same": [1] * 300}), n_jobs=1).p_value == 1
    assert fw.variation_test(scores, table, ["noise", "crp"], n_jobs=1).p_value > 0.05
    exact = trial(table, 2 * (scores.received - 0.5), scores.received)
    assert fw.variation_test(exact, table, n_jobs=1).p_value == 1
    with pytest.raises(fw.InputError, match="50 rows"):
        fw.variation_test(scores, table[:50])


def test_a_difference_of_the_detectable_size_is_usually_found():
    [size] = searched(lambda _: 0, n=1000)[1].detectable
    found = [searched(lambda t: size * (t.noise > 0.674), 1000, s)[1].confirmed for s in range(8)]
    assert sum(found) >= 6 and size < 0.9


def test_named_groups_have_half_of_the_level_and_a_test_of_trend():
    table, scores = known_scores(1500, lambda t: t.age.to_numpy() / 100)
    features = Features.of(table)
    groups = by_cuts(features, "age", [65, 35, 50])
    assert groups.labels == ("under 35", "35 to under 50", "50 to under 65", "65 or more")
    verdict = reach_verdict(scores, features, {"age": groups}, settings=ONE_THREAD)
    [named] = verdict.named
    assert named.effects.trend.lower < 0.18 < named.effects.trend.upper
    assert named.corrected_p == pytest.approx(2 * named.effects.either_p_value)
    alone = reach_verdict(scores, features, {}, settings=ONE_THREAD)
    assert verdict.p_value == pytest.approx(min(named.corrected_p, 2 * alone.p_value))
    assert compare_groups(scores, by_column(features, "ward")).trend is None
    with pytest.raises(fw.InputError, match="one side"):
        by_cuts(features, "age", [500])


def test_subgroups_follow_the_target():
    table, scores = known_scores(3000, lambda t: (3 + t.age / 20).to_numpy() * (t.ward == "A"))
    found = fw.variation_test(scores, table, ["ward"], target="treated", n_jobs=1).subgroups[0]
    inside = found.members(table)
    assert found.effect.estimate == pytest.approx(
        scores.average("treated", inside).estimate, abs=0.01
    )
    assert found.share == pytest.approx(inside[scores.received == 1].mean())
