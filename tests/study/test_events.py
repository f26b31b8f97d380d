import json

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.cohort.time_zero import check_time_zero
from forwhom.core.cox import hazard_ratios
from forwhom.core.design import Design
from forwhom.data.random_events import random_event_study
from forwhom.effects.sensitivity import e_value
from forwhom.report.blocks import Table
from forwhom.study import events, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions

ROLES = {"treatment": "drug", "outcome": "status", "better": "lower", "covariates": "age"}
TIMED = ROLES | {"time": "years", "jobs": 1}
STROKE = TIMED | {"event": "stroke", "censored": "alive", "horizon": 4}


def trial(n, stroke=(0.2, 0.2), death=(0.05, 0.05), seed=0):
    rng = np.random.default_rng(seed)
    drug = rng.integers(0, 2, n)
    times = [
        rng.uniform(2, 9, n),
        *(rng.exponential(1 / np.take(r, drug)) for r in (stroke, death)),
    ]
    status = np.array(["alive", "stroke", "death"])[np.argmin(times, axis=0)]
    columns = {"drug": drug, "status": status, "years": np.min(times, axis=0)}
    return pd.DataFrame({"age": rng.normal(60, 9, n), **columns})


def cohort(table, **options):
    return prepare.cohort_of(table, AnalyzeOptions.parse(options))


def averages(table, **options):
    options = AnalyzeOptions.parse(options)
    return Analysis(options, prepare.adjust(table, options))


@pytest.fixture(scope="module")
def deadly():
    """The drug does nothing to the hazard of stroke. It kills."""
    return fw.analyze(trial(500, death=(0.03, 0.5)), **STROKE)


def test_a_fall_that_comes_of_dying_first_is_no_benefit(deadly):
    assert deadly.risk.difference.upper < 0 < deadly.competing["death"].difference.lower
    assert deadly.hazard_ratio.lower < 1 < deadly.hazard_ratio.upper
    summary = deadly.summary()
    assert "benefit" not in summary
    assert "no gain in itself" in summary
    assert "No rule is recommended" in summary


def test_the_results_hold_each_risk_and_the_e_value_of_the_ratio(deadly, tmp_path):
    deadly.save(tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    keys = {"horizon", "reference", "treated", "difference", "ratio"}
    assert set(results["risk"]) == set(results["competing"]["death"]) == keys
    assert results["sensitivity"]["e_value"] == pytest.approx(e_value(deadly.risk.ratio.estimate))
    risks = [results[key]["treated"]["estimate"] for key in ("risk", "any_event")]
    assert risks[1] - risks[0] == pytest.approx(deadly.competing["death"].treated.estimate)
    assert (tmp_path / "figures" / "risk-curves.svg").exists()


def test_numbers_at_risk_differ_by_no_small_count(deadly):
    frame = deadly.report.named(Table)["numbers-at-risk"].frame.set_index("Arm")
    steps = -frame.replace("*", np.nan).astype(float).diff(axis=1).to_numpy()
    assert frame.shape[1] > 2
    assert not ((steps > 0) & (steps < 11)).any()


def test_where_covariates_say_nothing_the_answers_are_aalen_johansen_s_and_cox_s():
    table = trial(1500, stroke=(0.3, 0.15))
    found = events.SURVIVAL.run(averages(table, **STROKE, propensity=0.5))
    for curves in found.by_cause:
        assert curves.adjusted == pytest.approx(curves.kaplan_meier, abs=0.005)
    event = ((table["status"] == "stroke") & (table["years"] <= 4)).to_numpy()
    stop, arm = table["years"].clip(upper=4).to_numpy(), table[["drug"]].to_numpy(float)
    (cox,) = hazard_ratios(np.zeros(1500), stop, event, arm, Design.of(1500))
    own = found.comparisons[0]
    assert own.hazards.crude.estimate == pytest.approx(cox.estimate)
    assert own.hazard_ratio.estimate == pytest.approx(cox.estimate, rel=0.01)
    assert own.hazard_ratio.se == pytest.approx(cox.se, rel=0.05)
    assert own.reading == "real"
    assert not own.hazards.is_changing


def test_late_entry_gives_the_risks_of_everyone_who_began():
    study = random_event_study(1, "late_entry", 1500)
    risk = events.SURVIVAL.run(averages(study.table, **study.options)).comparisons[0].risk
    for name in ("reference", "difference"):
        found = getattr(risk, name)
        assert found.estimate == pytest.approx(study.truth[name], abs=3 * found.se)


def test_an_effect_that_stops_is_said_not_to_be_proportional():
    rng, drug = np.random.default_rng(0), np.arange(800) % 2
    years = rng.exponential(3, 800) + drug * (rng.random(800) < 0.8)
    table = pd.DataFrame({"age": rng.normal(size=800), "drug": drug, "status": 1, "years": years})
    found = events.SURVIVAL.run(averages(table, **TIMED, horizon=6, propensity=0.5))
    assert found.comparisons[0].hazards.is_changing


def test_late_events_do_not_widen_the_interval():
    rng, drug = np.random.default_rng(0), np.arange(180) % 2
    weeks = rng.normal(38 + drug, 1.4)
    table = pd.DataFrame({"age": rng.normal(size=180), "drug": drug, "status": weeks < 41})
    table["years"] = weeks.clip(max=41)
    found = averages(table, **TIMED, horizon=41, propensity=0.5).sample.scores.average()
    assert found.se == pytest.approx(0.2, abs=0.04)


def test_counts_over_exposure_give_a_rate_difference_and_ratio():
    study = random_event_study(4, "exposure", 800)
    (rates,) = events.RATES.run(averages(study.table, **study.options))
    for found, name in ((rates.difference, "average"), (rates.ratio, "rate_ratio")):
        assert found.estimate == pytest.approx(study.truth[name], abs=3 * found.se)


def test_estimators_take_the_same_codings():
    table = trial(400, death=(0.03, 0.5))
    given = {"time": table["years"], "entry": table["years"] * (table.index % 9 == 0) / 2}
    X, codes = table[["age"]], {"event": "stroke", "censored": "alive", "horizon": 4}
    forest = fw.CausalForest(20).fit(X, table["status"], table["drug"], **given, **codes)
    assert forest.scores_.average().upper < 0
    counts = np.random.default_rng(0).poisson(table["years"] * (1 + table["drug"]))
    forest = fw.CausalForest(20).fit(X, counts, table["drug"], exposure=table["years"])
    assert forest.scores_.average().estimate == pytest.approx(1, abs=0.35)


def flagged(table):
    return table.assign(status=(table["status"] != "alive") * 1)


def in_stretches(table):
    first = flagged(table).assign(start=0.0, years=table["years"] / 2, status=0)
    return pd.concat([first, flagged(table).assign(start=table["years"] / 2)], ignore_index=True)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"event": "stroke"}, "--censored 'alive'"),
        (lambda t: t, {"censored": "alive"}, "--event any"),
        (lambda t: t, {"event": "alive", "censored": "alive"}, "are both"),
        (lambda t: flagged(t).assign(CNSR=lambda f: 1 - f.status), {"outcome": "CNSR"}, "--cens"),
        (lambda t: flagged(t).assign(years=lambda f: f.years.where(f.status == 1)), {}, "Everyone"),
        (lambda t: flagged(t).assign(came=3.0), {"entry": "came"}, "after the end"),
        (lambda t: flagged(t).assign(days=1.0), {"exposure": "days"}, "one or the other"),
        (in_stretches, {}, "stretches of follow-up"),
        (in_stretches, {"entry": "start"}, "stretches of follow-up"),
    ],
)
def test_what_would_mislead_is_asked_about(change, options, message):
    with pytest.raises(fw.InputError, match=message):
        cohort(change(trial(200)), **TIMED | options)


def test_stretches_are_found_in_a_file_whose_starts_were_not_named(tmp_path):
    in_stretches(trial(200)).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(fw.InputError, match="stretches of follow-up"):
        fw.analyze(tmp_path / "rows.csv", **TIMED)


def test_any_event_and_a_flag_of_the_censored_mean_the_same():
    table = trial(200)
    every = cohort(table, **TIMED, event="any", censored="alive").outcome
    flag = cohort(table.assign(status=1 - flagged(table)["status"]), **TIMED, censored=1).outcome
    assert every.kind == flag.kind == "time"
    assert np.array_equal(every.values, flag.values)


def test_a_treatment_that_one_must_live_to_get_is_asked_about():
    table = flagged(trial(1200, seed=1))
    waiting = np.random.default_rng(0).uniform(0.5, 1.5, 1200)
    table["drug"] *= table["years"] > waiting
    with pytest.raises(fw.InputError, match=r"forwhom emulate.*--treated-at-start"):
        fw.analyze(table, **TIMED)
    assert check_time_zero(cohort(flagged(trial(1200, (0.5, 0.02), (0.01, 0.01))), **TIMED)) is None


def test_a_transplant_given_months_later_is_asked_about(shared):
    roles = {"treatment": "transplant", "outcome": "death", "time": "futime", "better": "lower"}
    with pytest.raises(fw.InputError, match="immortal time"):
        fw.analyze(shared / "data" / "myeloid.csv.gz", **roles, covariates="trt,sex,flt3")
