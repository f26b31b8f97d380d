import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import forwhom as fw
from forwhom.core.design import Design
from forwhom.core.parallel import serial_blas
from forwhom.data import simulate
from forwhom.data.random_studies import random_study
from forwhom.effects import spline_kernels
from forwhom.effects.blend import _mode, blend_shares
from forwhom.effects.splines import Knots, fit_splines

QUICK = {"outcome_model": "curved", "propensity_model": "linear", "n_jobs": 1}
MODELS = [
    fw.EffectStack(**QUICK),
    fw.DMLLearner(**QUICK),
    fw.DRLearner("ridge", stepwise=True, **QUICK),
    fw.ForestDML(50, **QUICK),
]


def rmse(found, truth):
    return float(np.sqrt(np.mean((found - truth) ** 2)))


def parts(design, n, seed=0):
    table = simulate.study(design, n, seed, p=6)
    return table.filter(regex="^x"), table["y"], table["w"], table["tau"]


def test_it_beats_the_forest_held_out_and_on_new_rows():
    X, y, w, tau = parts("trial", 1500)
    new, _, _, new_tau = parts("trial", 500, seed=1)
    stack, forest = (m.fit(X, y, w) for m in (fw.EffectStack(**QUICK), fw.CausalForest(400)))
    assert rmse(stack.effects_["estimate"], tau) < 0.7 * rmse(forest.effects_["estimate"], tau)
    assert rmse(stack.predict(new), new_tau) < 0.7 * rmse(forest.predict(new), new_tau)
    assert sum(stack.weights_.values()) == pytest.approx(1)
    assert stack.feature_importances_[:2].sum() > 0.95


def test_it_is_flat_under_a_constant_effect():
    X, y, w, _ = parts("constant", 2000)
    effects = fw.EffectStack(**QUICK).fit(X, y, w).effects_["estimate"]
    assert effects.std() < 0.07 and abs(effects.mean() - 1) < 0.15


@pytest.mark.filterwarnings("ignore:Overlap is poor")
def test_it_stays_near_the_average_where_half_had_no_choice():
    errors = []
    for seed in range(3):
        study = random_study(seed, "no_choice", 1000, "continuous", "constant")
        stack = fw.EffectStack(n_jobs=1).fit(study.covariates, study.table["y"], study.table["w"])
        found = stack.effects_["estimate"], stack.scores_.average().estimate
        errors.append([rmse(each, study.truth["effect"]) for each in found])
    stack_error, constant_error = np.mean(errors, axis=0)
    assert stack_error < 1.1 * constant_error


@pytest.mark.parametrize("model", [fw.EffectStack(**QUICK), fw.CausalForest(400, n_jobs=1)])
def test_intervals_hold_an_effect_that_trees_smooth_away(model):
    X, y, w, tau = parts("unrelated", 2000)
    new, _, _, new_tau = parts("unrelated", 500, seed=1)
    for found, truth in (
        (model.fit(X, y, w).effects_, tau),
        (model.predict_interval(new), new_tau),
    ):
        assert truth.between(found["lower"], found["upper"]).mean() > 0.85
        assert (found["upper"] - found["lower"]).mean() < 5 * rmse(found["estimate"], truth)


def test_each_arm_has_intervals_in_a_file_of_predictions(tmp_path):
    X, y, _, _ = parts("constant", 300)
    arm = np.array(["none", "low", "high"])[np.arange(300) % 3]
    stack = fw.EffectStack(**QUICK).fit(X, y + 9 * (arm == "high"), arm, control="none")
    fw.save(stack, tmp_path / "stack.fw")
    X[:20].to_csv(tmp_path / "new.csv", index=False)
    fw.predict(tmp_path / "stack.fw", tmp_path / "new.csv", tmp_path / "effects.csv")
    found, expected = pd.read_csv(tmp_path / "effects.csv"), stack.predict_interval(X[:20])
    for end in ("lower", "upper"):
        np.testing.assert_allclose(found[f"high: {end}"], expected["high", end])
    assert (expected["high", "lower"] > expected["low", "upper"]).all()


def test_a_stack_from_the_first_release_says_that_it_has_no_intervals():
    folder = Path(__file__).parents[1] / "stored" / "models" / "0.1"
    with pytest.raises(fw.InputError, match=r"saved by forwhom 0\.1.*fit it again"):
        fw.load(folder / "stack.fw").predict_interval(pd.read_csv(folder / "new.csv"))


def test_noisy_outcomes_count_for_less():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(1500, 3)), rng.integers(0, 2, 1500)
    y = w * X[:, 0] + np.where(X[:, 1] > 0.8, 6, 0.3) * rng.normal(size=1500)
    found = fw.EffectStack(**QUICK).fit(X, y, w).effects_["estimate"]
    # Least squares on the true terms, with even weights, would be off by about 0.2.
    assert rmse(found, X[:, 0]) < 0.15


def test_a_confounder_that_is_no_modifier_is_still_adjusted_for():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "c"])
    w = (rng.random(2000) < 1 / (1 + np.exp(-X["b"] * (X["a"] > 0)))) * 1
    y = 2 * X["b"] + w * (1 + 0.5 * X["c"]) + rng.normal(size=2000)
    stack = fw.EffectStack(modifiers=["a", "c"], n_jobs=1).fit(X, y, w)
    assert rmse(stack.predict(X[["a", "c"]][:500]), 1 + 0.5 * X["c"][:500]) < 0.2


def test_a_dose_gets_its_slope_in_its_own_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    dose, slope = 200 + 20 * X[:, 0] + 50 * rng.normal(size=1000), 0.01 * (1 + X[:, 1])
    y = X[:, 0] + slope * (dose - 200) + rng.normal(size=1000)
    stack = fw.EffectStack(**QUICK).fit(X, y, dose, dose=True)
    assert rmse(stack.effects_["estimate"], slope) < 0.002


def test_weights_decide_whose_effect_is_learnt():
    rng = np.random.default_rng(0)
    X, w, counted = rng.normal(size=(800, 2)), rng.integers(0, 2, 800), rng.random(800) < 0.5
    y = w * np.where(counted, X[:, 0], -X[:, 0]) + 0.3 * rng.normal(size=800)
    stack = fw.EffectStack(**QUICK).fit(X, y, w, sample_weight=np.where(counted, 1, 0.01))
    assert rmse(stack.effects_["estimate"], X[:, 0]) < 0.2


@pytest.mark.parametrize("model", MODELS)
def test_threads_and_the_scale_of_weights_change_nothing_and_it_saves(model, tmp_path):
    X, y, w, _ = parts("binary", 300)
    weights, cluster = 1.0 + np.arange(300) % 3, np.arange(300) // 5
    first = model.set_params(n_jobs=1).fit(X, y, w, sample_weight=weights, cluster=cluster).effects_
    model.set_params(n_jobs=2).fit(X, y, w, sample_weight=8 * weights, cluster=cluster)
    pd.testing.assert_frame_equal(model.effects_, first, check_exact=True)
    wild = 100 * X[:50]
    fw.save(model, tmp_path / "model")
    with pytest.warns(fw.ForwhomWarning):
        effects, again = model.predict(wild), fw.load(tmp_path / "model").predict(wild)
    assert (abs(effects) <= 1).all()
    np.testing.assert_array_equal(again, effects)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("case", ["one event", "no noise", "three arms", "nothing varies"])
def test_awkward_tables_give_finite_effects(model, case):
    rng, n = np.random.default_rng(0), 45
    X = pd.DataFrame({"same": np.ones(n), "empty": np.nan})
    if case != "nothing varies":
        X = X.assign(x=rng.normal(size=n), rare=["a"] * (n - 1) + ["b"], tied=np.arange(n) % 2)
    w = np.arange(n) % 3 if case == "three arms" else (np.arange(n) % 3 == 0) * 1
    outcomes = {"one event": (np.arange(n) == 0) * 1, "no noise": 2.0 * w + np.arange(n) % 2}
    y = outcomes.get(case, rng.normal(size=n))
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        model.fit(X, y, w, control=0)
        assert np.isfinite(model.effects_).all(axis=None)
        assert np.isfinite(model.predict(X[:5])).all()


def spline_error(signal, seed):
    rng = np.random.default_rng(seed)
    x, one = rng.normal(size=(1500, 8)), np.ones((1, 1500))
    truth = signal * (x[:, 0] > 0.5) * x[:, 1]
    y = truth + rng.normal(size=1500)
    with serial_blas():
        splines, own = fit_splines(x, y, one, np.array([False]), one, one[0], seed)
        return rmse(splines.part(x, np.ones(1)) + own[0], truth)


def test_splines_recover_a_step_times_a_line():
    assert np.mean([spline_error(2, seed) for seed in range(10)]) < 0.15


def test_splines_take_less_from_noise_than_two_free_slopes_would():
    assert np.mean([spline_error(0, seed) for seed in range(10)]) < np.sqrt(3 / 1500)


@given(st.integers(0, 1000))
def test_scan_equals_least_squares_at_every_knot(seed):
    rng = np.random.default_rng(seed)
    x, parent, residual = rng.integers(0, 7, 80) * 1.0, rng.normal(size=80), rng.normal(size=80)
    columns = Knots.of(x[:, None])
    moments = np.column_stack([parent**2, parent * residual]).astype(np.float32)
    gains, _ = spline_kernels.scan(
        columns.codes, columns.centres, columns.cuts, columns.sizes, moments, 1e-9
    )

    def error(*factors):
        terms = np.column_stack([np.ones(80), *factors]) * parent[:, None]
        return np.sum((residual - terms @ np.linalg.lstsq(terms, residual)[0]) ** 2)

    knots = columns.cuts[0, : columns.sizes[0] - 1]
    step = max(error() - error(x >= knot) for knot in knots)
    hinge = max(error(x) - error(x, (x - knot).clip(min=0)) for knot in knots)
    np.testing.assert_allclose(gains[0, 0], [error() - error(x), step, hinge], atol=1e-3)


def test_the_sampler_reaches_the_exact_posterior_mean():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 4)) + rng.normal(size=(40, 1))
    table = np.column_stack([x, 0.4 * x[:, 0] + rng.normal(size=40)])
    ridge, log_odds = np.array([2.0, 3, 4, 5]), np.array([0.0, -1, 0.5, -0.5])
    gram = table.T @ table + np.diag([*ridge, 0])
    means, chances = np.zeros((16, 4)), np.zeros(16)
    for model in range(16):
        kept = np.flatnonzero(model >> np.arange(4) & 1)
        block = gram[np.ix_(kept, kept)]
        means[model, kept] = np.linalg.solve(block, gram[kept, 4])
        occam = np.log(ridge[kept]).sum() - np.linalg.slogdet(block)[1]
        chances[model] = np.exp((means[model] @ gram[:4, 4] + occam) / 2 + log_odds[kept].sum())
    draws = rng.random((20_000, 6))
    drawn = spline_kernels.sample(gram, ridge, log_odds, np.ones(4), np.full(6, -1), draws)
    np.testing.assert_allclose(drawn.mean(axis=0), chances @ means / chances.sum(), atol=0.005)


@given(st.integers(0, 1000))
def test_the_blends_mode_equals_a_general_optimisers(seed):
    rng = np.random.default_rng(seed)
    root, cross, prior = 3 * rng.normal(size=(3, 5)), 5 * rng.normal(size=5), rng.uniform(0.1, 1, 5)

    def loss(shares):
        return np.sum((root @ shares) ** 2) / 2 - cross @ shares - prior @ np.log(shares)

    slow = optimize.minimize(lambda z: loss(np.exp(z) / np.exp(z).sum()), np.zeros(5))
    assert loss(_mode(root.T @ root, cross, prior)) <= slow.fun + 1e-8


def test_the_blend_follows_strong_evidence_and_keeps_the_prior_under_weak():
    rng = np.random.default_rng(0)
    truth, w = rng.normal(size=2000), rng.choice([-0.5, 0.5], 2000)
    effects = np.column_stack([np.zeros(2000), truth, rng.normal(size=2000)])
    prior, noise = np.array([0.6, 0.2, 0.2]), rng.normal(size=2000)
    assert blend_shares(effects, w * truth + noise, w, prior, Design.of(2000))[1] > 0.9
    shares = blend_shares(effects, w * truth + 1000 * noise, w, prior, Design.of(2000))
    np.testing.assert_allclose(shares, prior, atol=0.02)
