import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import forwhom as fw
from forwhom.adjust.arm_scores import aipw_scores
from forwhom.adjust.remainder import MOST_NOISE, arms_remainder
from forwhom.core.design import Design
from forwhom.data.features import Features

CONFOUNDERS = {
    "a product": lambda t: 2 * np.sin(np.pi * t["a"] * t["b"]) - 1,
    "a level": lambda t: 2.0 * (t["ward"] == "c") - 0.5,
    "a gap": lambda t: 2.0 * t["lab"].isna() - 0.6,
    "a slope within some levels": lambda t: 5 * (t["a"] - 0.5) * (t["ward"] < "f"),
}


def half_adjusted(confounder, n=20_000, **design):
    """The true effect is 1, and both models have learnt just half of the confounding."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((n, 6)), columns=["u", "v", "a", "b", "lab", "z"])
    table["lab"] = table["lab"].mask(rng.random(n) < 0.3)
    table["ward"] = rng.choice(list("abcdefgh"), n)
    frail = np.asarray(CONFOUNDERS[confounder](table))
    w = (rng.random(n) < expit(1.5 * frail)) * 1.0
    y, chance = 2 * frail + w + rng.normal(size=n), expit(0.75 * frail)
    models = frail[:, None] + np.arange(2), np.column_stack([1 - chance, chance])
    scores = aipw_scores(y, w, *models, Design.of(n, **design))
    return Features.of(table), scores.outcome_errors()[:, None], scores


@pytest.mark.parametrize("confounder", CONFOUNDERS)
@pytest.mark.parametrize("target", ["all", "treated", "overlap"])
def test_it_removes_what_both_models_shrank_away(confounder, target):
    features, errors, scores = half_adjusted(confounder)
    before = scores.average(target)
    after = scores.with_remainder(arms_remainder(features, errors, scores, 0)[:, 0]).average(target)
    assert before.estimate - 1 > 10 * before.se
    assert abs(after.estimate - 1) < 3 * after.se


@pytest.mark.parametrize("target", ["all", "treated", "untreated", "overlap"])
def test_it_is_the_same_as_moving_the_expectations(target):
    _, _, scores = half_adjusted("a level", 200)
    shift = np.random.default_rng(1).normal(size=200)
    moved = scores.expected + shift[:, None]
    twin = aipw_scores(scores.outcome, scores.received, moved, scores.propensity, scores.design)
    found = scores.with_remainder(shift).average(target)
    assert found.to_dict() == pytest.approx(twin.average(target).to_dict())


def test_a_cluster_learns_nothing_from_its_own_outcomes():
    site = np.arange(2000) // 20
    features, errors, scores = half_adjusted("a product", 2000, cluster=site)
    both = np.column_stack([errors, errors[:, 0] + (site == 7)])
    plain, changed = arms_remainder(features, both, scores, 0).T
    assert changed[site == 7] == pytest.approx(plain[site == 7])
    assert changed.mean() > plain.mean()


def test_a_few_clusters_cannot_make_it_wild():
    site = np.arange(2000) // 250
    features, errors, scores = half_adjusted("a product", 2000, cluster=site)
    features.values[:, 2:4] = np.random.default_rng(2).random((8, 2))[site]
    errors += 3 * np.sin(site**2)[:, None]
    left = errors - arms_remainder(features, errors, scores, 0)
    assert (left**2).sum() <= (1 + MOST_NOISE + 1e-9) * (errors**2).sum()


def test_a_trial_is_left_alone():
    features, errors, scores = half_adjusted("a product", 500)
    scores.propensity[:] = 0.5
    assert not arms_remainder(features, errors, scores, 0).any()


@pytest.mark.parametrize(("dose", "model"), [(False, None), (True, None), (True, "linear")])
def test_columns_that_confound_only_together_are_adjusted_for(dose, model):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, (1500, 100))
    frail = 0.6 * x[:, 0] + 0.8 * x[:, 77] * x[:, 94]
    w = frail + rng.normal(size=1500) if dose else rng.random(1500) < expit(frail)
    forest = fw.CausalForest(200, propensity_model=model)
    found = forest.fit(x, frail + w + rng.normal(size=1500), w, dose=dose).scores_.average()
    # The interval also allows for what the correction may have missed, so it can be wider.
    assert abs(found.estimate - 1) < min(2.5 * found.se, 0.25)


def test_the_outcomes_of_people_with_no_weight_change_nothing():
    counts = np.arange(2000) < 1000
    features, errors, scores = half_adjusted("a level", 2000, weights=counts * 1.0)
    product = (features["u"] - 0.5) * (features["z"] - 0.5)
    changed = errors + (50 * ~counts * product)[:, None]
    before, after = (arms_remainder(features, each, scores, 0) for each in (errors, changed))
    assert after == pytest.approx(before)
