"""Uplift, the comparison of learners, risk models and placebos."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import forwhom as fw
from forwhom.adjust.arm_scores import aipw_scores
from forwhom.core.design import Design
from forwhom.effects.comparison import compare_learners
from forwhom.effects.risk import RiskModel, auroc, risk_against_response
from forwhom.effects.stress import placebo
from forwhom.effects.uplift import uplift


def known_study(n, seed=0, design=None):
    """The effect is x0, and x1 both raises the outcome and confounds. The scores are exact."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2))
    chance = expit(0.7 * x[:, 1])
    w = (rng.random(n) < chance) * 1.0
    expected = np.column_stack([x[:, 1], x[:, 1] + x[:, 0]])
    y = x[:, 1] + w * x[:, 0] + rng.normal(size=n)
    chances = np.column_stack([1 - chance, chance])
    return x, aipw_scores(y, w, expected, chances, design or Design.of(n))


def papers_curve(scores, order, form):
    y, w, e = (each[order] for each in (scores.outcome, scores.received, scores.propensity[:, 1]))
    if form == "doubly robust":
        return np.cumsum(scores.effect[order])
    a, b = (w, 1 - w) if form == "unadjusted" else (w / e, (1 - w) / (1 - e))
    with np.errstate(invalid="ignore"):
        gap = np.cumsum(a * y) / np.cumsum(a) - np.cumsum(b * y) / np.cumsum(b)
    return np.nan_to_num(gap) * np.arange(1, len(y) + 1)


@given(st.integers(0, 1000))
def test_areas_are_the_papers_formulas(seed):
    x, scores = known_study(100, seed)
    found = uplift(scores, x[:, 0], "lower", draws=2, n_jobs=1)
    for form, area in found.auuc.items():
        f = papers_curve(scores, np.argsort(x[:, 0]), form)
        assert area.estimate == pytest.approx(f[-1] / 2 - f.mean())
        above = f[-1] * np.arange(1, 101) / 100 - f
        assert found.trimmed[form][0.3].estimate == pytest.approx(np.trapezoid(above[29:]) / 100)
    half_effect = scores.effect.mean() / 2
    assert found.auuc["doubly robust"].estimate == pytest.approx(
        100 * found.qini.estimate - half_effect
    )


def test_ties_are_averaged_and_the_sign_follows_better():
    x, scores = known_study(600)
    coarse, order = np.sign(x[:, 0]), np.random.default_rng(0).permutation(600)
    found = uplift(scores, coarse, "higher", draws=2)
    again = uplift(scores.take(order), coarse[order], "higher", draws=2)
    np.testing.assert_allclose(found.to_frame()["estimate"], again.to_frame()["estimate"])
    assert found.qini.lower > 0 > uplift(scores, -coarse, "higher", draws=2).qini.upper
    lower = uplift(scores, coarse, "lower", draws=2)
    assert lower.curves["unadjusted"][-1] == pytest.approx(-found.curves["unadjusted"][-1])
    with pytest.raises(fw.InputError, match="'lower' or 'higher'"):
        uplift(scores, coarse, "less")


def test_the_bootstrap_agrees_with_the_formula_and_follows_clusters_not_threads():
    x, scores = known_study(500)
    rows = np.repeat(np.arange(500), 4)
    found = uplift(scores.take(rows), x[rows, 0], "higher", draws=600, n_jobs=1)
    assert found.auuc["doubly robust"].se == pytest.approx(2000 * found.qini.se, rel=0.1)
    assert found.auuc == uplift(scores.take(rows), x[rows, 0], "higher", draws=600, n_jobs=2).auuc


def test_only_the_real_ranking_survives_the_correction():
    x, scores = known_study(1500)
    rankings = {"real": x[:, 0], "backwards": -x[:, 0], "noise": x[:, 1], "flat": np.ones(1500)}
    found = compare_learners(scores, rankings, "higher")
    assert [name for name in rankings if found.finds_responders(name)] == ["real"]
    assert found.corrected["real"] > 2 * found.qini["real"].p_value
    expected = pd.DataFrame(rankings).drop(columns="flat").corr()
    pd.testing.assert_frame_equal(found.agreement.correlations, expected)


def test_effect_beats_risk_where_they_are_unrelated_and_ties_where_they_are_one():
    x, scores = known_study(2000)
    apart = risk_against_response(scores, x[:, 0], x[:, 1], "higher")
    assert apart.difference.lower > 0 and abs(apart.correlation) < 0.1
    same = risk_against_response(scores, x[:, 0], -x[:, 0], "higher")
    assert same.difference.estimate == 0 and same.correlation == pytest.approx(1)


@given(st.integers(0, 1000))
def test_auroc_equals_scikit_learns_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    y, predicted, weights = np.arange(60) % 2, rng.integers(0, 6, 60), rng.random(60)
    found = auroc(y, predicted, Design.of(60, weights))
    assert found.estimate == pytest.approx(roc_auc_score(y, predicted, sample_weight=weights))
    assert 0 < found.lower < found.estimate < found.upper < 1


def test_aurocs_error_is_delongs():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 800)
    predicted = y + rng.normal(size=800)
    wins = predicted[y == 1][:, None] > predicted[y == 0]
    variance = sum(each.var(ddof=1) / len(each) for each in (wins.mean(0), wins.mean(1)))
    assert auroc(y, predicted).se == pytest.approx(np.sqrt(variance), rel=0.005)


def test_the_stepwise_risk_model_keeps_the_risk_factors():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 5))).add_prefix("x")
    risk = expit(X["x1"] - 0.7 * X["x3"] - 1)
    y = pd.Series(rng.random(2000) < risk, dtype=float).mask(X["x0"] > 1.5)
    model = RiskModel(stepwise=True).fit(X, y)
    assert model.selected_ == ["x1", "x3"] and abs(model.predict(X) - risk).mean() < 0.02


def test_a_placebo_has_no_effect_and_is_given_by_cluster_if_the_treatment_was():
    _, scores = known_study(4000)
    rng = np.random.default_rng(0)
    fake = placebo(scores, rng)
    assert abs(np.corrcoef(fake.received, scores.received)[0, 1]) < 0.05
    assert abs(fake.average().estimate) < 3 * fake.average().se
    wards = np.arange(4000) % 50 + 50 * scores.received
    _, scores = known_study(4000, design=Design.of(4000, cluster=wards))
    assert pd.Series(placebo(scores, rng).received).groupby(wards).nunique().max() == 1
