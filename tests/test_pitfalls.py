"""Troubles that users of such methods often meet, and the default that spares ours each one."""

import json
import pickle
import re
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_scores import known_scores, old_in_a_or_c
from scipy import stats

import forwhom as fw
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.progress import listening
from forwhom.data import simulate
from forwhom.data.features import Features
from forwhom.effects.shapley import explain

TABLE = simulate.study("trial", 600, p=5)
X, Y, W = TABLE.filter(like="x"), TABLE["y"], TABLE["w"]
NEW = simulate.study("trial", 50, seed=1, p=5)
QUICK = {"propensity_model": 0.5, "outcome_model": "linear"}


def forest(n_trees=100, **settings):
    return fw.CausalForest(n_trees, **{"n_jobs": 1, **QUICK, **settings})


def same_for_all(table):
    return np.ones(len(table))


@pytest.fixture(scope="module")
def fitted():
    return forest().fit(X, Y, W)


@pytest.fixture(scope="module")
def strokes():
    """A drug that prevents strokes in ward A and causes them elsewhere, in a table with gaps."""
    rng, n = np.random.default_rng(0), 1500
    age, ward = rng.integers(40, 90, n), rng.choice(list("ABC"), n)
    drug = rng.random(n) < age / 130
    risk = 0.3 + age / 400 + drug * np.where(ward == "A", -0.38, 0.2)
    crp = np.where(rng.random(n) < 0.3, np.nan, rng.gamma(2, 5, n))
    table = {"age": age, "ward": ward, "crp": crp, "drug": drug, "stroke": rng.random(n) < risk}
    question = {"treatment": "drug", "outcome": "stroke", "better": "lower", "groups": "ward"}
    return fw.analyze(pd.DataFrame(table), covariates="all", budget=0.4, jobs=1, **question)


@pytest.fixture(scope="module")
def results(strokes, tmp_path_factory):
    folder = strokes.save(tmp_path_factory.mktemp("strokes"))
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


def test_a_long_fit_shows_how_far_it_has_come():
    steps = []
    with listening(lambda *step: steps.append(step)):
        forest(400).fit(X, Y, W)
    shares = [done / total for label, done, total in steps if "causal forest" in label]
    assert shares == sorted(shares)
    assert shares[0] <= 0.25
    assert shares[-1] == 1


def test_a_forest_is_as_large_as_its_leaves_not_its_rows():
    def size(n):
        people = simulate.study("trial", n, p=5)
        model = forest(20, min_leaf=n // 100).fit(people[list(X)], people["y"], people["w"])
        return len(pickle.dumps(model.trees_))

    assert size(20_000) < 1.5 * size(2_000)


def test_prediction_never_holds_trees_by_rows():
    model, many = forest(1000).fit(X, Y, W), simulate.study("trial", 10_000, p=5)
    model.predict(NEW)
    tracemalloc.start()
    model.predict_interval(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(many)  # not even one byte for each tree and row


def test_a_hopeless_policy_search_is_refused_with_its_cost_and_a_grid_is_declared():
    rng = np.random.default_rng(0)
    wide, rewards = rng.normal(size=(2000, 400)), rng.normal(size=(2000, 2))
    with pytest.raises(InputError, match=r"one core.*Lower the depth"):
        fw.PolicyTree(depth=3).fit(wide, rewards)
    tree = fw.PolicyTree(depth=2).fit(wide[:, :2], rewards)
    assert not tree.exact_
    assert set(tree.grid_) == {"x0", "x1"}


def test_noise_is_not_taken_for_variation():
    studies = (known_scores(400, same_for_all, seed) for seed in range(20))
    tests = [fw.variation_test(scores, table, n_jobs=1) for table, scores in studies]
    assert sum(each.p_value < 0.05 for each in tests) <= 3
    assert 0.3 < np.mean([each.p_value for each in tests]) < 0.75


def test_training_rows_get_held_out_intervals_and_a_warning_as_new_rows(fitted):
    assert list(fitted.effects_) == ["estimate", "se", "lower", "upper"]
    with pytest.warns(ForwhomWarning, match="training rows.*effects_"):
        inside = fitted.predict(X)
    residual = (2 * W - 1) * (Y - Y.groupby(W).transform("mean"))
    assert np.cov(inside - fitted.effects_["estimate"], residual)[0, 1] > 0


def test_copies_of_a_person_add_nothing_once_they_are_a_cluster(fitted):
    rows = np.repeat(np.arange(len(X)), 4)
    copies = [each.iloc[rows].reset_index(drop=True) for each in (X, Y, W)]
    naive, clustered = forest().fit(*copies, repeats="keep"), forest().fit(*copies, cluster=rows)
    honest = fitted.scores_.average().se
    assert naive.scores_.average().se < 0.6 * honest
    assert clustered.scores_.average().se == pytest.approx(honest, rel=0.1)
    assert np.ptp(clustered.scores_.folds.reshape(-1, 4), axis=1).max() == 0
    # A person's copies are held out of the same trees, so none of them sees their outcome.
    assert clustered.effects_["estimate"].groupby(rows).nunique().max() == 1


@pytest.mark.parametrize("target", ["all", "treated", "untreated", "overlap"])
def test_weights_reach_the_standard_error_of_every_target(target):
    keep = np.arange(2000) < 400
    scores = known_scores(2000, old_in_a_or_c, weights=np.where(keep, 1, 1e-9))[1]
    weighted, subset = scores.average(target), scores.take(keep).average(target)
    assert (weighted.estimate, weighted.se) == pytest.approx((subset.estimate, subset.se), rel=0.01)


def test_people_who_are_never_treated_give_no_nan_and_are_named():
    rng = np.random.default_rng(0)
    age = rng.integers(40, 90, 190)
    drug = (age < 75) & (rng.random(190) < 0.5)
    table = pd.DataFrame({"age": age, "drug": drug, "bp": rng.normal(age / 10 - drug)})
    study = fw.analyze(table, treatment="drug", outcome="bp", better="lower", covariates="age")
    assert study.average.lower < -1 < study.average.upper
    assert study.adjusted.is_trimmed
    assert str(study.adjusted.scorer.overlap.marker).startswith("age is 7")


def test_effects_on_a_risk_stay_possible_and_are_in_points(strokes):
    rng = np.random.default_rng(0)
    cured = W * (rng.random(len(W)) < 0.97)
    for model in (forest(), fw.DMLLearner(**QUICK), fw.DRLearner(**QUICK)):
        model.fit(X, cured, W)
        with pytest.warns(fw.ForwhomWarning, match="far outside"):
            found = pd.concat([model.effects_, model.predict_interval(NEW * 100)])
        assert found.drop(columns="se").abs().max(axis=None) <= 1
    assert "percentage points" in strokes.summary()


def test_the_number_of_threads_changes_no_digit():
    one, three = (fw.CausalForest(120, n_jobs=jobs).fit(X, Y, W) for jobs in (1, 3))
    pd.testing.assert_frame_equal(one.effects_, three.effects_, check_exact=True)
    assert one.scores_.average() == three.scores_.average()


def test_a_policy_avoids_a_bad_outcome_with_no_sign_to_flip(strokes, results):
    with pytest.raises(InputError, match="--better is required"):
        fw.analyze(TABLE, treatment="w", outcome="y", covariates="x*")
    (best,) = (each for each in results["policies"] if each["recommended"])
    treated = strokes.policies.assign(best["name"], strokes.adjusted.whole.cohort.features)
    wards = strokes.adjusted.whole.cohort.features.to_frame()["ward"].to_numpy()
    assert np.mean(np.asarray(treated == 1) == (wards == "A")) > 0.9


@pytest.mark.parametrize("average", [-5, 0, 5])
def test_a_qini_curve_is_in_the_outcomes_units_whatever_the_average(average):
    benefit = np.linspace(-1, 1, 1000)
    curves = fw.targeting_curves(benefit + average, benefit)
    assert curves.curve("qini").loc[0.5, "estimate"] == pytest.approx(0.25, abs=1e-3)
    assert curves.qini_area.estimate == pytest.approx(1 / 6, abs=1e-3)


def test_every_model_has_the_one_doubly_robust_average():
    models = (forest(), fw.DMLLearner(**QUICK), fw.DRLearner(**QUICK), fw.ForestDML(50, **QUICK))
    for model in models:
        effect = model.fit(X, Y, W).scores_.effect
        average = model.scores_.average()
        assert (average.estimate, average.se) == pytest.approx((effect.mean(), stats.sem(effect)))
        assert average.lower < TABLE["tau"].mean() < average.upper


def test_a_category_with_many_levels_goes_in_as_it_is_and_keeps_its_labels():
    rng = np.random.default_rng(0)
    code = rng.integers(0, 20, 2000)
    table = pd.DataFrame({"hospital": [f"Hospital {chr(65 + k)}" for k in code]})
    effect, treated = 2.0 * (code % 2), rng.integers(0, 2, 2000)
    model = forest().fit(table, rng.normal(effect * treated), treated)
    assert np.corrcoef(model.effects_["estimate"], effect)[0, 1] > 0.9
    tree = fw.PolicyTree(1).fit(table, np.column_stack([0 * effect + 1, effect]))
    assert "Hospital B" in str(tree.rules_)
    np.testing.assert_array_equal(tree.predict(table), code % 2)


def test_gaps_pass_through_every_stage_and_nobody_is_dropped(strokes):
    features = strokes.adjusted.whole.cohort.features.to_frame()
    assert strokes.n == len(strokes.effects.dropna()) == 1500
    gaps = features[:5].assign(age=np.nan, ward=None, crp=np.nan)  # two had no gap in fitting
    assert np.isfinite(strokes.model.predict(gaps)).all()
    tree = fw.PolicyTree(2).fit(features, -strokes.adjusted.whole.scores.values)
    assert set(tree.predict(gaps)) <= {0, 1}


def test_installing_needs_no_compiler_and_no_private_part_of_scikit_learn():
    files = list(Path(fw.__file__).parent.rglob("*"))
    assert not {file.suffix for file in files} & {".c", ".cpp", ".pyx", ".so", ".pyd"}
    code = "".join(file.read_text(encoding="utf-8") for file in files if file.suffix == ".py")
    imports = re.findall(r"^\s*(?:from|import) sklearn.*", code, re.M)
    assert imports
    assert not [line for line in imports if re.search(r"[. ]_\w", line)]


def test_a_saved_learner_is_arrays_and_json_and_loads(tmp_path):
    model = fw.DRLearner(**QUICK).fit(X, Y, W)
    fw.save(model, tmp_path / "model.fw")
    with zipfile.ZipFile(tmp_path / "model.fw") as archive:
        members = set(archive.namelist()) - {"checksum"}
        assert {Path(name).suffix for name in members} == {".json", ".npy"}
    np.testing.assert_array_equal(fw.load(tmp_path / "model.fw").predict(NEW), model.predict(NEW))


def test_a_ranking_that_is_upside_down_is_no_evidence(results):
    table, scores = known_scores(2000, old_in_a_or_c)
    right, wrong = (fw.calibration(scores, sign * old_in_a_or_c(table)) for sign in (1, -1))
    assert right.p_value < 0.001 < 0.999 < wrong.p_value
    quintiles = results["heterogeneity"]["quintiles"]
    assert results["heterogeneity"]["confirmed"]
    assert len(quintiles["predicted"]) == len(quintiles["groups"]) > 1


def test_one_summary_tree_whatever_the_seed_with_both_arms_in_each_leaf():
    discovery, confirmation = (known_scores(2000, old_in_a_or_c, seed) for seed in (0, 1))
    trees = [fw.causal_tree(discovery, confirmation, min_per_arm=60, seed=seed) for seed in (0, 1)]
    assert trees[0].root == trees[1].root
    assert trees[0].recurrence[0].same_covariate > 0.5
    features = Features.like(trees[0].columns, discovery[0])
    assert pd.crosstab(trees[0].root.assign(features), discovery[1].received).min(axis=None) >= 60


def test_risks_and_ratios_come_with_intervals_overall_and_by_group(results):
    wards = results["groups"]["named"]["ward"]["groups"]
    for found in (results, *wards):
        without, with_ = (each["estimate"] for each in found["arm_means"])
        assert found["ratio"]["estimate"] == pytest.approx(with_ / without)
        assert found["ratio"]["lower"] < with_ / without < found["ratio"]["upper"]
    assert wards[0]["ratio"]["upper"] < 1 < wards[1]["ratio"]["lower"]


def test_a_budget_is_kept_and_a_policy_is_valued_against_all_and_none(results):
    (best,) = (each for each in results["policies"] if each["recommended"])
    extremes = [each for each in results["policies"] if each["share_treated"] in (0, 1)]
    assert {each["share_treated"] for each in extremes} == {0, 1}
    assert best["share_treated"] <= 0.4
    assert all(best["value"]["estimate"] < each["value"]["estimate"] for each in extremes)


def test_shapley_values_add_up_to_the_forests_own_prediction(fitted):
    found = explain(fitted, NEW[:10], X[:50], n_jobs=1)
    np.testing.assert_allclose(found.base + found.values.sum(axis=1), fitted.predict(NEW[:10]))


def test_survival_follows_a_stated_path_of_a_changing_covariate():
    rng, n = np.random.default_rng(0), 3000
    first, second = rng.exponential(1 / 0.2, n), 1 + rng.exponential(1 / 0.8, n)
    falls = rng.integers(0, 2, n)  # those who fall at time 1 have four times the hazard from then
    time = np.where((first > 1) & (falls == 1), second, first)
    before = {"id": range(n), "start": 0, "stop": time.clip(max=1), "event": time < 1, "fell": 0}
    after = before | {"start": 1, "stop": time.clip(max=2), "event": time < 2, "fell": falls}
    rows = pd.concat([pd.DataFrame(before), pd.DataFrame(after)[time > 1]])
    model = fw.HazardBooster(1, 30, n_jobs=1).fit(rows)
    path = pd.DataFrame({"start": [0, 1], "fell": [0, 1]})
    assert model.survival([1, 2], path) == pytest.approx(np.exp([-0.2, -1]), abs=0.03)


def test_a_horizon_beyond_follow_up_is_answered_with_a_shorter_one_that_works():
    rng = np.random.default_rng(0)
    time, lost = rng.exponential(8, 190), rng.uniform(0, 5, 190)
    table = TABLE[:190].assign(years=np.minimum(time, lost), died=time < lost)
    question = {"treatment": "w", "outcome": "died", "time": "years", "better": "lower"}
    with pytest.raises(InputError, match=r"Use --horizon") as refusal:
        fw.analyze(table, covariates="x0", horizon=10, **question)
    proposed = float(re.search(r"--horizon ([\d.]+)", str(refusal.value))[1])
    assert proposed < 5
    assert fw.analyze(table, covariates="x0", horizon=proposed, **question).average.se > 0
