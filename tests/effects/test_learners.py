import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from effects.parity_study import parity_study
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import forwhom as fw
from forwhom.core.design import Design
from forwhom.data import simulate
from forwhom.data.features import Features
from forwhom.effects.linear import LinearEffect
from forwhom.effects.sensitivity import hidden_confounding
from forwhom.effects.stepwise import Subsets, select_stepwise

STORED = json.loads((Path(__file__).parents[1] / "stored" / "learners.json").read_text())
NUISANCES = {"outcome_model": Ridge(), "propensity_model": LogisticRegression(tol=1e-10)}
QUICK = {"outcome_model": "linear", "propensity_model": "linear", "n_jobs": 1}


def linear_study(n=2000, seed=0):
    """The effect is 1 + 0.5 a, and 1 more in ward C. Only `b` confounds."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    X["ward"] = rng.choice(["A", "B", "C"], n)
    w = (rng.random(n) < 1 / (1 + np.exp(-0.7 * X["b"]))) * 1
    effect = 1 + 0.5 * X["a"] + (X["ward"] == "C")
    return X, 2 * X["b"] + w * effect + rng.normal(size=n), w, effect


@pytest.mark.parametrize("name", ["DML ols", "DML Ridge", "DR ols", "DR Ridge"])
def test_estimates_equal_econmls(name):
    X, y, w, folds, new = parity_study()
    kind = fw.DMLLearner if name.startswith("DML") else fw.DRLearner
    model = kind("ols" if name.endswith("ols") else Ridge(20), modifiers=["x0", "x1"], **NUISANCES)
    found = model.fit(X, y, w, folds=folds).predict(new)
    np.testing.assert_allclose(found, STORED[name], atol=1e-8, rtol=0)


@pytest.mark.parametrize("target", ["all", "treated"])
def test_robustness_value_and_bounds_equal_doublemls(target):
    X, y, w, folds, _ = parity_study()
    scores = fw.DRLearner(**NUISANCES).fit(X, y, w, folds=folds).scores_
    found, stored = hidden_confounding(scores, target), STORED[target]
    cases = [each.estimate for each in found.bound.worst_cases(0.04, 0.03)]
    np.testing.assert_allclose(cases, stored["worst_cases"], atol=1e-8, rtol=0)
    # DoubleML's own search stops within 1e-5, and its limit is normal where ours is t.
    assert found.robustness == pytest.approx(stored["robustness"], abs=1e-5)
    assert found.robustness_of_limit == pytest.approx(stored["robustness_of_limit"], abs=1e-3)


@pytest.mark.parametrize("kind", [fw.DMLLearner, fw.DRLearner])
@pytest.mark.parametrize("final", ["ols", "ridge"])
def test_coefficients_find_the_truth_with_a_confounder_that_is_no_modifier(kind, final):
    X, y, w, _ = linear_study()
    model = kind(final, modifiers=["a", "ward"], **QUICK).fit(X, y, w)
    truth = {"(intercept)": 1, "a": 0.5, "ward: B": 0, "ward: C": 1}
    assert model.coefficients_.names == tuple(truth)
    for name, value in truth.items():
        found = model.coefficients_[name]
        assert abs(found.estimate - value) < 3 * found.se < 0.5
    new = model.predict_interval(pd.DataFrame({"a": [0.0], "ward": ["A"]}))
    assert new["se"][0] == pytest.approx(model.coefficients_["(intercept)"].se)


@pytest.mark.parametrize("ridge", [False, True])
def test_intervals_of_a_linear_stage_cover(ridge):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        x, w = rng.normal(size=(300, 6)), rng.choice([-0.5, 0.5], 300)
        effect = 1 + x @ rng.normal(0, 0.15, 6)
        y, features = w * effect + rng.normal(size=300), Features.of(x)
        found, se = LinearEffect.fit(features, y, w, Design.of(300), ridge).predict(features)
        covered.append(np.mean(abs(found - effect) < 1.96 * se))
    assert 0.92 < np.mean(covered) < 0.975


def test_a_level_of_one_person_and_more_columns_than_rows_get_wide_intervals():
    X, y, w, _ = linear_study(300)
    X.loc[0, "ward"] = "D"
    assert fw.DMLLearner(**QUICK).fit(X, y, w).coefficients_["ward: D"].se > 1
    rng = np.random.default_rng(0)
    wide, noise = Features.of(rng.normal(size=(30, 50))), rng.normal(size=30)
    for ridge, least in ((False, 0.9), (True, 0.2)):
        fit = LinearEffect.fit(wide, noise, np.ones(30), Design.of(30), ridge)
        assert fit.predict(wide)[1].min() > least * noise.std()


def test_held_out_effects_do_not_depend_on_their_own_folds_outcomes():
    X, y, w, _ = linear_study(600)
    model = fw.DRLearner(stepwise=True, **QUICK).fit(X, y, w)
    scores, before = model.scores_, model.effects_["estimate"]
    own = scores.folds == 0
    scores.values[own, 1] += 5 * X["c"][own]
    after = model.fit_scores(Features.of(X), scores).effects_["estimate"]
    np.testing.assert_allclose(after[own], before[own])
    assert not np.allclose(after[~own], before[~own])


def test_stepwise_keeps_the_real_modifiers_and_gives_no_interval():
    X, y, w, _ = linear_study()
    model = fw.DMLLearner(stepwise=True, **QUICK).fit(X, y, w)
    assert model.selected_ == ["a", "ward"]
    assert not hasattr(model, "coefficients_")
    with pytest.raises(fw.InputError, match="no intervals"):
        model.predict_interval(X[:3])


def test_stepwise_seldom_takes_noise():
    rng = np.random.default_rng(0)
    draws = [(Features.of(rng.normal(size=(300, 10))), rng.normal(size=300)) for _ in range(30)]
    assert np.mean([len(select_stepwise(*each, Design.of(300))) for each in draws]) < 1


def test_subset_loss_is_that_of_refitting_in_each_fold():
    rng = np.random.default_rng(1)
    x, design = rng.normal(size=(4000, 3)), Design.of(4000, cluster=np.arange(4000) // 800)
    y = x[:, 0] + rng.normal(size=4000)
    slow = 0.0
    for fold in range(5):
        own = design.clusters == fold
        slow += np.sum((y[own] - Ridge().fit(x[~own, :2], y[~own]).predict(x[own, :2])) ** 2)
    found = Subsets.of(Features.of(x), y, design).loss(np.array([True, True, False]))
    assert found == pytest.approx(slow / y.var(), rel=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        fw.ForestDML(200, **QUICK),
        fw.DMLLearner(HistGradientBoostingRegressor(max_iter=40, max_depth=2), **QUICK),
        fw.DRLearner(HistGradientBoostingRegressor(max_iter=40, max_depth=2), **QUICK),
    ],
)
def test_flexible_final_stages_follow_a_step(model):
    table = simulate.study("step", 2000, p=5)
    effects = model.fit(table.filter(regex="^x"), table["y"], table["w"]).effects_["estimate"]
    assert np.sqrt(np.mean((effects - table["tau"]) ** 2)) < 0.35 * table["tau"].std()


def test_the_published_preset_can_be_overridden():
    model = fw.DRLearner.as_published(modifiers=["a"], outcome_model="curved")
    chosen = (model.final_model, model.propensity_model, model.outcome_model)
    assert isinstance(model, fw.DRLearner) and chosen == ("ridge", "linear", "curved")


def test_an_unknown_final_model_is_refused():
    X, y, w, _ = linear_study(100)
    with pytest.raises(fw.InputError, match="'ols', 'ridge'"):
        fw.DMLLearner("lasso", **QUICK).fit(X, y, w)
