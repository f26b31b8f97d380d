import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from forwhom.adjust.arm_scores import aipw_scores
from forwhom.cohort.rules import Rule
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate
from forwhom.data.features import Features
from forwhom.subgroups.scan_findings import Finding, HeldOut, Unusual, confirm, corrected
from forwhom.subgroups.scan_published import PUBLISHED, PublishedScan
from forwhom.subgroups.variation import variation_test


def study(seed, n=6000, effect=0.0, frailty=0.0, known=True, weights=None):
    """Those with a = x are frail, and those with b = x and c = x feel the `effect`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.choice(list("xyz"), (n, 4)), columns=list("abcd"))
    frail, inside = (X.a == "x").to_numpy(), ((X.b == "x") & (X.c == "x")).to_numpy()
    chance, risk = expit(frail - 0.5), 0.3 + frailty * frail
    w = (rng.random(n) < chance) * 1.0
    y = (rng.random(n) < risk + effect * inside * w) * 1.0
    model = np.tile(risk if known else np.full(n, y.mean()), (2, 1)).T
    pair, design = np.column_stack([1 - chance, chance]), Design.of(n, weights)
    return Features.of(X), aipw_scores(y, w, model, pair, design, bounds=(0, 1)), inside


def found(features, scores):
    return variation_test(scores, features, n_jobs=1).subgroups


@pytest.mark.parametrize("sign", [1, -1])
def test_the_effect_scan_finds_the_effect_and_not_the_frail(sign):
    features, scores, inside = study(0, effect=0.25 * sign, frailty=0.3)
    for each, way in ((scores, sign), (scores.contrast(0, 1), -sign)):
        [subgroup] = found(features, each)
        assert np.array_equal(subgroup.facing(way).members(features), inside)
        assert subgroup.facing(-way) is None


def test_frailty_that_the_outcome_model_missed_is_not_taken_for_an_effect():
    features, scores, inside = study(0, effect=0.25, frailty=0.3, known=False)
    assert np.array_equal(found(features, scores)[0].members(features), inside)


def test_a_large_study_gives_a_short_rule_even_with_a_poor_outcome_model():
    rng, n = np.random.default_rng(0), 20_000
    x, w = rng.normal(size=(n, 6)), rng.integers(0, 2, n) * 1.0
    y = rng.normal(size=n) + x[:, 1] + w * (2 * (x[:, 0] > 0) + 0.25 * x[:, 1:].sum(axis=1))
    scores = aipw_scores(y, w, np.tile([0.0, 1.0], (n, 1)), np.full((n, 2), 0.5), Design.of(n))
    assert str(found(x, scores)[0].facing(1).rule) == "x0 is 0 or more"


def test_people_of_no_weight_have_no_say():
    features, _, inside = study(0)
    pair = (study(0, effect=effect, weights=~inside * 7.0)[1] for effect in (0.0, 0.4))
    without, with_effect = (variation_test(scores, features, n_jobs=1) for scores in pair)
    assert with_effect.p_value == without.p_value


def test_a_rule_with_too_few_people_is_not_judged():
    features, scores, _ = study(0, effect=0.3)
    rule, few = found(features, scores)[0].rule, np.arange(100)
    assert confirm(rule, features.take(few), scores.take(few), 11) is None
    held_out = confirm(rule, features, scores, 11)
    assert held_out.difference.lower < 0.3 < held_out.difference.upper


def test_corrections_count_the_tests_made_and_the_treatments():
    def finding(towards, z):
        e = Estimate.from_se(z or 0, 1)
        held_out = z and HeldOut(Rule(), 50, 100, e, e, e)
        return Finding(
            "w", "cass", towards, Rule(), held_out, Unusual(50, 0.001, None, None, 0, None)
        )

    raw = Estimate.from_se(3, 1).p_value
    alone = corrected([finding("harm", 3), finding("benefit", None)], -1, 1)
    assert [each.effect_p_value for each in alone] == pytest.approx([raw, 1])
    both = corrected([finding("harm", 3), finding("benefit", 3)], -1, 3)
    assert (both[0].towards, both[0].effect_p_value) == ("harm", pytest.approx(6 * raw))
    assert both[0].confirmed and not both[1].confirmed
    [frail] = corrected([finding("harm", 0.5)], -1, 4)
    assert frail.p_value == pytest.approx(0.004) and not frail.confirmed


def test_each_published_baseline_follows_its_definition():
    features, scores, _ = study(0, frailty=0.3)
    y, control, frail = scores.outcome, scores.received == 0, features["a"] == 0
    scans = {method: PublishedScan(method, features, y, scores) for method in PUBLISHED}
    odds = scores.propensity[control, 1] / scores.propensity[control, 0]
    assert scans["cass"].expected(y) == pytest.approx(y[control].mean())
    assert scans["wcass"].expected(y) == pytest.approx(np.average(y[control], weights=odds))
    matched = np.where(frail, y[control & frail].mean(), y[control & ~frail].mean())
    assert scans["mcass"].expected(y) == pytest.approx(matched[scans["mcass"].rows], abs=0.003)
    nobody = scans["mcass"].expected(np.zeros(len(y)))
    assert (nobody > 0).all()


def test_cass_finds_the_frail_and_says_that_it_is_baseline_risk():
    features, scores, _ = study(0, frailty=0.3)
    scan = PublishedScan("cass", features, scores.outcome, scores, penalty=3)
    score, rule = scan.find(1, 0)
    excess = scan.excess(rule)
    assert str(rule) == "a is x" and scan.p_value(score, 1, 19, 0, 1) == 0.05
    assert excess.baseline_risk == pytest.approx(excess.risk_difference, abs=0.05)
    assert excess.risk_difference > 0.2 and excess.odds_ratio > excess.relative_risk > 1.5


def test_no_rule_singles_out_a_level_of_a_few_people():
    features, scores, _ = study(0, frailty=0.3)
    few = np.flatnonzero((scores.received == 1) & (scores.outcome == 0) & (features["a"] == 0))[:5]
    table = features.to_frame()[["a"]].assign(sex="recorded")
    table.loc[few, "sex"] = "unknown"
    for min_cell, rule in ((0, "a is x and sex is recorded"), (11, "a is x")):
        scan = PublishedScan("cass", Features.of(table), scores.outcome, scores, min_cell=min_cell)
        assert str(scan.find(1, 0)[1]) == rule


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("method", PUBLISHED)
def test_published_p_values_hold_with_few_controls_and_with_clusters(method, clustered):
    p_values = []
    for seed in range(30):
        rng, n = np.random.default_rng(seed), 400
        ward = np.arange(n) // 20
        X = pd.DataFrame({"a": ward % 4, "b": rng.integers(0, 3, n)}).astype(str)
        risk = expit(rng.normal(-0.5, 1.5 * clustered, 20))[ward]
        y, chance = (rng.random(n) < risk) * 1.0, rng.uniform(0.85, 0.95, n)
        pair = np.column_stack([1 - chance, chance])
        design = Design.of(n, cluster=ward if clustered else None)
        scores = aipw_scores(y, (rng.random(n) < chance) * 1.0, 0 * pair, pair, design)
        scan = PublishedScan(method, Features.of(X), y, scores)
        p_values.append(scan.p_value(scan.find(1, seed)[0], 1, 9, seed, 1))
    assert np.mean(p_values) > 0.42 and np.mean(np.array(p_values) <= 0.1) < 0.25
