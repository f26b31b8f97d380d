"""Whole studies, on simulated data with known answers and on public data with published ones."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor
from stages import prepared

import forwhom as fw
from forwhom.data import examples
from forwhom.study import averages, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions

ROLES = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": "x*"}


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3))).add_prefix("x")
    return table.assign(w=(rng.random(n) < expit(table["x0"])) * 1, noise=rng.normal(size=n)), rng


def headline(table, **options):
    """The average effect alone, without the searches that follow it."""
    chosen = AnalyzeOptions.parse(options)
    adjusted = prepare.adjust(fw.read_table(table, chosen), chosen)
    return averages.run(Analysis(chosen, adjusted)), adjusted


def saved(study, folder):
    study.save(folder)
    return json.loads((folder / "results.json").read_text()), (folder / "report.html").read_text()


def holds(estimate, truth):
    return abs(estimate.estimate - truth) < 3 * estimate.se


def test_nhefs_agrees_with_hernan_and_robins(tmp_path):
    study = fw.analyze(examples.nhefs(), **examples.NHEFS_STUDY)
    results, _ = saved(study, tmp_path)
    assert results["n"] == study.n == 1566
    assert results["crude"]["estimate"] == pytest.approx(2.5406, abs=1e-4)
    assert 3.0 < results["average"]["estimate"] == study.average.estimate < 3.8
    assert (study.average.lower, study.average.upper) == pytest.approx((2.4, 4.5), abs=0.25)
    assert results["heterogeneity"]["p_value"] == study.heterogeneity.p_value
    assert {"name", "share_treated", "value"} <= set(results["policies"][0])
    assert {"treatment", "method", "rule", "effect", "p_value", "confirmed"} <= set(
        results["scans"][0]
    )
    assert len(study.effects) == 1629


def test_the_same_seed_gives_the_same_study_on_any_number_of_threads(tmp_path):
    table, _ = people(500)
    table["y"] = table["x0"] + table["w"] * table["x1"] + table["noise"]
    one, three = (saved(fw.analyze(table, **ROLES, jobs=k), tmp_path / str(k))[0] for k in (1, 3))
    assert one == three


def test_no_confirmation_outcome_reaches_the_search():
    table, _ = people(600)
    table["y"] = table["x0"] + table["w"] * table["x1"] + table["noise"]
    options = AnalyzeOptions.parse(ROLES)
    first = prepared(table, options)
    table.loc[first.confirmation.cohort.rows, "y"] = 100 * table["noise"]
    second = prepared(table, options)
    assert np.array_equal(first.discovery.scores.values, second.discovery.scores.values)
    assert first.effect_models[0].effects_.equals(second.effect_models[0].effects_)


def test_people_who_are_never_treated_are_left_out_and_named(tmp_path):
    table, _ = people(1500)
    barred = table["x1"] > 0.8
    table["w"] = table["w"].mask(barred, 0)
    table["y"] = table["x0"] + table["w"] * (1 + 10 * barred) + table["noise"]
    study = fw.analyze(table, **ROLES)
    assert holds(study.average, 1)
    assert not barred[study.adjusted.whole.cohort.rows].mean() > 0.01
    assert "x1 is 0.8" in saved(study, tmp_path)[1]
    assert study.n == 1500
    assert not headline(table, **ROLES, target="all")[1].is_trimmed
    assert not headline(table, **ROLES, target="treated")[1].is_trimmed


def test_a_few_people_who_are_never_treated_are_left_out_too():
    table, rng = people(4000)
    table["x3"] = np.where(rng.random(4000) < 0.06, "allergic", "not")
    table["w"] = table["w"].mask(table["x3"] == "allergic", 0)
    overlap = headline(table.assign(y=table["noise"]), **ROLES)[1].scorer.overlap
    assert overlap.poor
    # The few with the highest x0, who are nearly always treated, are named apart.
    assert [str(each) for each in overlap.exclusions if each.arm == 1] == ["x3 is allergic"]


def test_no_overlap_is_refused_with_the_column_that_separates():
    table, _ = people(800)
    with pytest.raises(fw.InputError, match="'x2'"):
        fw.analyze(table.assign(w=(table["x2"] > 0.2) * 1, y=table["noise"]), **ROLES)


def test_missing_outcomes_are_weighted_for():
    table, rng = people(5000)
    table["y"] = table["x0"] + table["w"] * (1 + table["x1"]) + table["noise"]
    table["y"] = table["y"].mask(rng.random(5000) < expit(1.5 * table["x1"] - 1))
    (found,), _ = headline(table, **ROLES)
    assert holds(found.effect.adjusted, 1)
    assert holds(found.complete_case, 1 + table["x1"][table["y"].notna()].mean())
    assert not holds(found.complete_case, 1)


def test_a_user_s_learner_and_a_trial_s_propensity():
    table, rng = people(150)
    table["w"] = (rng.random(150) < 0.3) * 1
    table["y"] = 2 * table["w"] + table["noise"]
    learner = RandomForestRegressor(10, min_samples_leaf=10)
    first, second = (
        fw.analyze(table, **ROLES, propensity=0.3, outcome_model=learner) for _ in "12"
    )
    assert (first.adjusted.whole.scores.propensity[:, 1] == 0.3).all()
    assert holds(first.average, 2)
    assert first.average == second.average
    assert first.too_small and first.heterogeneity.p_value > 0.05 and not first.subgroups
    with pytest.raises(fw.InputError, match="fewer than 200"):
        _ = first.model


def test_a_dose_has_a_slope_and_a_curve(tmp_path):
    table, rng = people(2000)
    table["w"] = 3 + 0.7 * table["x0"] + rng.normal(size=2000)
    table["y"] = 2 * table["x0"] + 0.25 * table["w"] ** 2 + table["noise"]
    study = fw.analyze(table, **ROLES, dose=True)
    assert holds(study.average, 1.5)
    assert not holds(study.crude, 1.5)
    curve = study.shapes.dose_response
    assert all(
        map(holds, curve.adjusted, 0.25 * curve.doses**2 + 2 * table["x0"].mean(), strict=True)
    )
    assert len(saved(study, tmp_path)[0]["dose_response"]) == len(curve.doses)


def test_three_arms_and_survival_together(tmp_path):
    table, rng = people(2400)
    table["w"] = np.array(["usual", "a", "b"])[
        np.digitize(0.6 * table["x0"] + table["noise"], [-0.5, 0.5])
    ]
    rates = 0.5 * np.exp(0.6 * table["x0"].to_numpy()) * np.array([[1], [1], [0.4]])
    event = rng.exponential(1 / np.where(table["w"] == "b", rates[2], rates[0]))
    lost = rng.exponential(4 * np.exp(-0.5 * table["x0"]))
    table = table.assign(y=(event < lost) * 1, t=np.minimum(event, lost))
    study = fw.analyze(table, **ROLES, control="usual", time="t", horizon=2)
    free, alive = (-np.expm1(-2 * rates) / rates).mean(axis=1), np.exp(-2 * rates).mean(axis=1)
    for arm, each in enumerate(study.comparisons, start=1):
        assert holds(each.averages.effect.adjusted, free[arm] - free[0])
        assert holds(study.shapes.survival.at_horizon[arm - 1].adjusted, alive[arm] - alive[0])
    assert (np.diff(study.shapes.survival.adjusted) <= 1e-12).all()
    assert (study.shapes.arms.corrected < 0.05).tolist() == [False, True, True]
    results, page = saved(study, tmp_path)
    assert list(results["arms"]) == ["a", "b"]
    assert "b does better than usual" in page


def test_colon_trial_agrees_with_kaplan_meier(shared):
    table = pd.read_csv(shared / "data/colon.csv.gz").query("etype == 2")
    roles = {"treatment": "rx", "control": "Obs", "outcome": "status", "time": "time"}
    found, _ = headline(
        table, **roles, better="lower", covariates="sex,age,obstruct,nodes,differ,extent"
    )
    assert all(
        abs(arm.effect.adjusted.estimate - arm.crude.estimate) < arm.crude.se for arm in found
    )
    assert found[1].effect.adjusted.lower > 0


@pytest.mark.parametrize("timed", [False, True])
def test_right_heart_catheterisation_runs_as_it_is(shared, timed):
    roles = {"treatment": "swang1", "treated": "RHC", "outcome": "dth30", "better": "lower"}
    later = "death,*dte,ptid,t3d30,adld3p,urin1"
    path, time = shared / "data/rhc.csv.gz", "t3d30" if timed else None
    (found,), adjusted = headline(path, **roles, covariates="all", exclude=later, time=time)
    assert len(adjusted.whole.cohort) == 5735
    if timed:
        assert -1.6 < found.effect.adjusted.estimate < -0.3
    else:
        assert found.crude.estimate == pytest.approx(830 / 2184 - 1088 / 3551)
        assert 0.02 < found.effect.adjusted.estimate < 0.07


def test_clustering_the_mindset_study_about_doubles_its_interval(shared):
    roles = {"treatment": "Z", "outcome": "Y", "better": "higher", "covariates": "all"}
    path = shared / "data/nslm_synthetic.csv.gz"
    alone, clustered = (
        headline(path, **roles, exclude="schoolid", cluster=by)[0][0].effect.adjusted
        for by in (None, "schoolid")
    )
    assert (alone.estimate, clustered.estimate) == pytest.approx((0.25, 0.25), abs=0.02)
    assert 1.4 < clustered.se / alone.se < 2.4


@pytest.mark.parametrize("timed", [False, True])
def test_no_events_in_a_small_arm_is_no_proof_of_benefit(timed):
    table, rng = people(1030)
    table = table.assign(w=table.index < 30, y=table.index >= 995, t=rng.uniform(1, 2, 1030))
    table.loc[table["y"], "t"] /= 5
    (found,), _ = headline(table, **ROLES, **({"time": "t", "horizon": 1} if timed else {}))
    assert min(found.effect.adjusted.p_value, found.crude.p_value) > 0.2


def test_a_named_group_is_adjusted_for():
    table, rng = people(2000)
    table["sex"] = rng.integers(0, 2, 2000)
    table["w"] = (rng.random(2000) < 0.2 + 0.6 * table["sex"]) * 1
    (found,), _ = headline(table.assign(y=3 * table["sex"] + table["noise"]), **ROLES, groups="sex")
    assert holds(found.effect.adjusted, 0)


def test_several_arms_share_one_population():
    table, rng = people(300)
    with pytest.raises(fw.InputError, match="two arms"):
        headline(
            table.assign(w=rng.integers(0, 3, 300), y=table["noise"]),
            **ROLES,
            control=0,
            target="treated",
        )


def test_late_entrants_shorten_the_horizon():
    table, rng = people(3000)
    table["x3"] = rng.random(3000) < 0.4
    event, lost = rng.exponential(6, 3000), np.where(table["x3"], rng.uniform(0.5, 1, 3000), 6)
    table = table.assign(y=event < lost, t=np.minimum(event, lost))
    assert 0.5 < headline(table, **ROLES, time="t")[1].whole.cohort.outcome.horizon < 1.3
    with pytest.raises(fw.InputError, match="late recruits"):
        headline(table, **ROLES, time="t", horizon=5)


def test_an_arm_in_few_clusters_gets_their_degrees_of_freedom_or_is_refused():
    table, _ = people(900)
    table = table.assign(site=table.index // 30, y=table["noise"])
    with pytest.raises(fw.InputError, match="in 2 clusters"):
        headline(table.assign(w=table["site"] < 2), **ROLES, cluster="site")
    found = headline(table.assign(w=table["site"] < 5), **ROLES, cluster="site")[0][
        0
    ].effect.adjusted
    assert (found.upper - found.estimate) / found.se == pytest.approx(2.776, abs=1e-3)


def test_matched_pairs_are_split_whole():
    table, _ = people(900)
    table = table.assign(site=table.index // 30, pair=table.index // 60, y=table["noise"])
    table["w"] = table["site"] % 2
    options = AnalyzeOptions.parse(ROLES | {"cluster": "site", "strata": "pair"})
    held = prepare.split(table, options, prepare.adjust(table, options).whole).confirmation
    assert held.scores.received.mean() == 0.5
    design = held.scores.design
    assert np.bincount(design.clusters).tolist() == [60] * design.n_clusters
