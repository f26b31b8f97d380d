"""The baseline, the landmark measures, profiles and interactions, against oracles and truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

import forwhom as fw
from forwhom.cohort.follow_up import SpellRoles, read_spells
from forwhom.cohort.spells import Spells
from forwhom.core.design import Design
from forwhom.core.seeds import derive
from forwhom.data import simulate_hazards
from forwhom.data.features import Features
from forwhom.hazard import measures, proportional
from forwhom.hazard.grid import TimeGrid
from forwhom.hazard.proportional import ProportionalHazards, Regression
from forwhom.hazard.window import Window


def spells_of(rows, **roles):
    return read_spells(
        rows, SpellRoles.of({"stop": "stop", "event": "event"} | roles, rows.columns)
    )


def people(n, log_hazard, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    table["sex"] = rng.choice(["f", "m"], n)
    wait, lost = rng.exponential(np.exp(-log_hazard(table))), rng.uniform(0, 3, n)
    return table.assign(stop=np.minimum(wait, lost), event=wait < lost)


def test_the_regression_equals_a_poisson_model_on_split_rows():
    rows = simulate_hazards.follow_up("synergy", 3000)
    spells = spells_of(rows.assign(w=1 + 4 * (rows["id"] % 2)), weights="w")
    matrix = spells.features.values - 0.5
    found = Regression(spells, TimeGrid.at(spells, [1, 2]), matrix, 1e-9).contrast(np.r_[1, -1, 0])
    parts = spells.split_at([1, 2])
    X = np.c_[parts.features.values, np.eye(3)[np.searchsorted([1, 2], parts.stop)]]
    options = {"exposure": parts.stop - parts.start, "var_weights": parts.design.weights}
    oracle = sm.GLM(parts.event, X, sm.families.Poisson(), **options).fit()
    contrast = np.r_[1, -1, 0, 0, 0, 0]
    influence = oracle.model.score_obs(oracle.params) @ oracle.cov_params() @ contrast
    assert found.estimate == pytest.approx(oracle.params @ contrast, abs=1e-4)
    assert found.se == pytest.approx(
        np.linalg.norm(np.bincount(parts.subject, influence)), rel=1e-3
    )


def test_the_regression_is_the_cox_model_when_time_counts_deaths(shared, monkeypatch):
    monkeypatch.setattr(proportional, "_TIE", 1e-6)
    pbc = pd.read_csv(shared / "data" / "pbc_startstop.csv.gz")
    deaths = np.unique(pbc["tstop"][pbc["death"] == 1])
    pbc[["tstart", "tstop"]] = np.searchsorted(deaths, pbc[["tstart", "tstop"]], "right")
    pbc[["bili", "protime"]] = np.log(pbc[["bili", "protime"]])
    spells = spells_of(
        pbc, start="tstart", stop="tstop", event="death", covariates=["bili", "protime"]
    )
    matrix = spells.features.values - spells.features.values.mean(axis=0)
    slopes = Regression(spells, TimeGrid.fit(spells), matrix, 1e-6).slopes
    np.testing.assert_allclose(slopes, [1.2412, 3.9834], rtol=0.01)  # Efron's ties there


def test_the_baseline_recovers_slopes_and_shrinks_noise():
    spells = spells_of(people(4000, lambda t: 0.7 * t["a"] + 0.5 * (t["sex"] == "m")))
    a, b, c, female, male = ProportionalHazards.fit(spells).slopes
    np.testing.assert_allclose([a, b, c, male - female], [0.7, 0, 0, 0.5], atol=0.08)


def test_auc_without_loss_is_the_usual_one():
    rng = np.random.default_rng(0)
    risk, design = rng.integers(0, 9, 500), Design.of(500, rng.random(500))
    time = rng.exponential(5 / (1 + risk))
    spells = Spells.of_people(Features.of(risk[:, None]), time, np.ones(500), design)
    window = Window.of(spells, 0.2, 1.2, np.ones(500))
    rows = window.rows
    found = measures.auc(window, risk[rows], np.zeros(len(rows)), design.take(rows))
    usual = roc_auc_score(time[rows] <= 1.2, risk[rows], sample_weight=design.weights[rows])
    assert found.estimate == pytest.approx(usual)
    draws = [design.resample(rng)[rows] for _ in range(200)]
    spread = np.std([roc_auc_score(window.is_case, risk[rows], sample_weight=w) for w in draws])
    assert found.se == pytest.approx(spread, rel=0.15)


def test_window_weights_give_kaplan_meier_with_ties():
    table = people(400, lambda t: 0 * t["a"])
    table["stop"] = np.ceil(table["stop"] * 5) / 5
    window = Window.of(spells_of(table), 0, 1.0, np.ones(400))
    curve = sm.SurvfuncRight(table["stop"], table["event"])
    expected = 1 - curve.surv_prob[curve.surv_times <= 1][-1]
    assert np.average(window.is_case, weights=window.weights) == pytest.approx(expected)


def test_a_window_ends_at_a_gap_and_a_competing_event_is_no_case():
    rows = pd.DataFrame(
        [(1, 0, 2, 0), (1, 3, 4, 1), (2, 0, 2, 0), (2, 2, 4, 1), (3, 0, 3, 2), (4, 2, 3, 1)],
        columns=["id", "start", "stop", "event"],
    )
    window = Window.of(spells_of(rows.assign(x=0), cause=1), 1, 5, np.ones(6))
    assert window.is_case.tolist() == [False, True, False]
    assert window.weights.tolist() == pytest.approx([0, 1.5, 1.5])


def test_forecasts_do_not_look_into_the_future():
    rows = simulate_hazards.follow_up(4, 1200).assign(x0=lambda t: t["event"] * (t["start"] > 1.0))
    model = fw.HazardBooster(1, 0, n_jobs=1).fit(rows)
    judged = model.validate(rows, horizon=1, at=[0.9])
    assert judged.gains["constant"].lower > 500
    assert judged.auc.boosted[0.9].estimate == pytest.approx(0.5)


def test_held_out_forecasts_are_calibrated_and_flexible_fits_beat_the_baseline():
    table = people(3000, lambda t: 0.6 * t["a"] + 0.8 * abs(t["b"]) - 1)
    judged = fw.HazardBooster(n_jobs=1).fit(table).validate(table, horizon=0.5)
    frame = judged.calibration.to_frame()
    assert len(frame) == 5
    assert (abs(frame["observed"] - frame["predicted"]) < 3 * frame["se"]).all()
    assert judged.gains["proportional"].lower > 0
    assert judged.auc.boosted[0].estimate > judged.auc.proportional[0].estimate
    assert list(judged.to_frame().index) == ["boosted", "proportional", "constant"]


def test_a_profile_follows_the_truth_within_each_level():
    table = people(3000, lambda t: 0.8 * t["a"] * (t["sex"] == "m"))
    bootstrap = fw.HazardBooster(n_jobs=1).fit(table).bootstrap(table)
    women, men = bootstrap.profile("a", "sex", 11).lines
    assert (women.label, men.label) == ("sex is f", "sex is m")
    for line, slope in ((women, 0.0), (men, 0.8)):
        truth = np.exp(slope * line.values)
        assert np.mean((line.lower < truth) & (truth < line.upper)) > 0.7
        assert np.polyfit(line.values, np.log(line.hazard), 1)[0] == pytest.approx(slope, abs=0.15)
    assert list(bootstrap.profile("sex", None, 11).to_frame()["value"]) == ["f", "m"]


def test_clusters_widen_bands_and_checks():
    table = people(150, lambda t: t["a"] / 2)
    copies = table.loc[table.index.repeat(9)].rename_axis("family").reset_index()
    copies["id"] = copies.index
    widths, errors = [], []
    for roles in ({"exclude": "family"}, {"cluster": "family"}):
        model = fw.HazardBooster(1, 0, n_jobs=1).fit(copies, **roles)
        (line,) = model.profile(copies, "a").lines
        widths.append(np.log(line.upper / line.lower).mean())
        ratio = model.interactions(copies, [("a", "sex")]).checks[0].ratio
        errors.append(ratio.se / ratio.estimate)
    assert widths[1] > 1.5 * widths[0]
    assert errors[1] > 1.5 * errors[0]


def test_a_real_interaction_is_ranked_first_and_confirmed():
    table = people(5000, lambda t: 0.5 * t["c"] + np.log(3) * (t["a"] > 0) * (t["sex"] == "m"))
    table["id"] = range(5000)
    found = fw.HazardBooster(1, 0).fit(table).interactions(table)
    check = found.checks[0]
    assert check.pair.names == ("a", "sex")
    assert [each.confirmed for each in found.checks] == [True, False, False]
    assert check.within[0].lower < 1 < check.within[0].upper
    assert check.ratio.lower < 3 < check.ratio.upper
    assert found.to_frame().loc["a × sex", "confirmed"]


def test_an_effect_that_fades_interacts_with_time():
    rows = simulate_hazards.follow_up("fading", 6000)
    (check,) = fw.HazardBooster(1, 0).fit(rows).interactions(rows, [("x0", "time")]).checks
    assert check.confirmed
    assert check.ratio.upper < 1


def test_related_covariates_that_add_do_not_seem_to_interact():
    rng = np.random.default_rng(0)
    a = rng.normal(size=30_000)
    table = pd.DataFrame({"a": a, "b": 0.8 * a + 0.6 * rng.normal(size=30_000), "event": 1})
    table["stop"] = rng.exponential(np.exp(-0.6 * abs(table["a"]) - 0.5 * table["b"]))
    (check,) = fw.HazardBooster(1, 0).fit(table).interactions(table, [("a", "b")]).checks
    assert not check.confirmed


def test_confirmation_outcomes_have_no_part_in_the_ranking():
    table = people(2000, lambda t: t["a"] * t["b"]).assign(id=range(2000))
    model = fw.HazardBooster(1, 0).fit(table)
    held = spells_of(table).folds(2, derive(0, "interactions")) == 1
    changed = table.assign(stop=np.where(held, table["stop"][::-1], table["stop"]))
    assert model.interactions(changed).ranking == model.interactions(table).ranking
