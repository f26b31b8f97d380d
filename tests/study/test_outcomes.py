"""Eligibility, several outcomes, negative controls and the table of checks."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import forwhom as fw
from forwhom.cohort.eligibility import as_domain
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate
from forwhom.effects.negative_controls import EmpiricalNull
from forwhom.effects.several_outcomes import CorrectedEffects
from forwhom.report import outcomes
from forwhom.report.wording import Wording
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions
from forwhom.study.outcome_list import OutcomeList

ROLES = {"treatment": "drug", "better": "lower", "covariates": ["age", "sex"], "jobs": 1}


def people(n=1200, seed=0, hidden=0.0):
    """The drug lowers pain from 60 on and raises it before, makes people bleed, and no more."""
    rng = np.random.default_rng(seed)
    age, frail = rng.uniform(10, 90, n).round(), rng.normal(size=n)
    drug = (rng.random(n) < expit((age - 50) / 40 + hidden * frail)) * 1
    return pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["f", "m"], n),
            "nodes": rng.poisson(2, n),
            "drug": drug,
            "pain": age / 30 + drug * np.where(age >= 60, -2, 0.7) + frail / 2 + rng.normal(size=n),
            "bleed": (rng.random(n) < 0.15 + 0.15 * drug) * 1,
            "sleep": age / 50 + rng.normal(size=n),
            "falls": (rng.random(n) < expit(frail - 1 + age / 100)) * 1,
        }
    )


def cohort_of(table, **options):
    return prepare.cohort_of(table, AnalyzeOptions.parse(ROLES | {"outcome": "pain"} | options))


def test_each_criterion_is_counted_and_the_rest_is_the_study_of_those_rows():
    table = people()
    table.loc[:19, "nodes"] = np.nan
    found = cohort_of(table, eligible="age >= 18 and nodes > 0")
    adult, kept = table["age"] >= 18, (table["age"] >= 18) & (table["nodes"] > 0)
    assert dict(found.left_out) == {
        "did not meet age >= 18": (~adult).sum(),
        "did not meet nodes > 0": (adult & ~kept).sum(),
    }
    assert sorted(found.rows) == list(np.flatnonzero(kept))
    np.testing.assert_array_equal(found.outcome.values, cohort_of(table[kept]).outcome.values)


def test_eligibility_takes_dates_and_never_the_outcome():
    table = people().assign(day=pd.date_range("2020-01-01", periods=1200))
    assert len(cohort_of(table, eligible="day < 2021-01-01")) == 366
    with pytest.raises(fw.InputError, match="follows treatment"):
        cohort_of(table, eligible="pain > 0")


@pytest.mark.parametrize("cluster", ["psu", None])
def test_an_eligible_domain_has_the_variance_that_it_has_in_the_whole_survey(cluster):
    rng = np.random.default_rng(0)
    survey = pd.DataFrame({"psu": rng.integers(0, 4, 200), "region": rng.integers(0, 5, 200)})
    y, weights = rng.normal(size=200) + survey["region"].to_numpy(), rng.uniform(1, 3, 200)
    inside = ((survey["psu"] + survey["region"]) % 3 > 0).to_numpy()
    labels = survey[cluster] if cluster else None
    whole = Design.of(200, weights, labels, survey["region"])
    domain = as_domain(whole.take(inside), survey, np.flatnonzero(inside), cluster, "region")
    assert domain.mean(y[inside]).se == pytest.approx(whole.mean(y, inside).se)
    assert whole.take(inside).mean(y[inside]).se != pytest.approx(domain.mean(y[inside]).se, 0.02)


@pytest.fixture(scope="module")
def several():
    outcomes = {"outcome": ["pain", "bleed", "sleep"], "better": "lower,lower,higher"}
    return fw.analyze(people(), **(ROLES | outcomes), negative_controls="falls")


def test_several_outcomes_share_one_model_of_treatment_and_each_gets_its_effect(several, tmp_path):
    bleed, sleep = (several.outcomes[name] for name in ("bleed", "sleep"))
    assert bleed.adjusted.scorer.assignment is several.adjusted.scorer.assignment
    assert bleed.average.lower < 0.15 < bleed.average.upper and not sleep.average.excludes_zero
    results = json.loads((several.save(tmp_path) / "results.json").read_text())
    assert results["average"] == results["outcomes"]["pain"]["average"]
    own = results["outcomes"]["bleed"]
    assert own["average"]["p_value"] < own["corrected_p_value"] < 0.05
    assert own["subgroups"][0]["rule"] == results["subgroups"][0]["rule"]
    effect, change = own["subgroups"][0]["effect"], own["change_under_rule"]
    assert effect["lower"] < 0.15 < effect["upper"]
    table = people()
    truth = 0.15 * ((table["age"] >= 60).mean() - table["drug"].mean())
    assert change["lower"] < truth < change["upper"]
    assert results["trust"]["negative controls"] == "Passed"


def test_the_answers_are_the_five_questions(several):
    answers = several.report.answers()
    assert list(answers) == [
        *("Does it work?", "For whom?", "Whom to treat?", "At what harm?", "How far to trust it?")
    ]
    harm = " ".join(answers["At what harm?"])
    assert "raises risk of bleed" in harm and "a harm" in harm and "on sleep" in harm


def test_a_control_that_shows_an_effect_changes_the_first_answer():
    table = people(seed=1, hidden=1.5).assign(pain=lambda t: t["pain"] + 3 * t["drug"])
    study = fw.analyze(table, **ROLES, outcome="pain", negative_controls=["sleep", "falls"])
    assert study.negative_controls.alarms == ["falls"]
    first = study.report.answers()["Does it work?"][0]
    assert "appears to raise" in first and "may be bias" in first and "a harm" not in first


def test_many_controls_recover_their_bias_and_its_spread():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.05, 0.3, 2000)
    null = EmpiricalNull.fit(rng.normal(0.2, np.hypot(0.1, errors)), errors)
    assert (null.mean, null.spread) == pytest.approx((0.2, 0.1), abs=0.015)
    calibrated = null.calibrate(fw.Estimate.from_se(0.2, 0.05).exp())
    assert calibrated.lower < 1 < calibrated.upper


def listed(table=None, **options):
    chosen = AnalyzeOptions.parse(ROLES | options)
    return OutcomeList.of(chosen, people(30) if table is None else table)


def test_options_go_to_their_own_outcomes():
    found = listed(outcome="pain,bleed", time=["age2", None], horizon=5, covariates="all")
    assert (found.primary.time, found.primary.horizon) == ("age2", 5)
    assert (found.others["bleed"].time, found.others["bleed"].horizon) == (None, None)
    assert {"pain", "bleed", "age2"} <= set(found.others["bleed"].exclude)
    assert not listed(people(30).rename(columns={"pain": "a, b"}), outcome="a, b").others


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "pain,bleed,sleep", "better": "lower,higher"}, "2 values for 3 outcomes"),
        ({"outcome": "pain,bleed", "time": "nodes"}, "needs a column for each"),
        ({"outcome": "pain,age"}, "two roles"),
        ({"outcome": "pain", "negative_controls": "pain"}, "two roles"),
        ({"outcome": "pain", "better": "less"}, "'lower' or 'higher'"),
    ],
)
def test_an_unclear_list_is_refused(options, message):
    with pytest.raises(fw.InputError, match=message):
        listed(**options)


def test_conventional_estimates_agree_where_lines_will_do_and_differ_where_they_will_not(several):
    assert all(each.agrees for each in several.analysis.found["trust"][0].values())
    rng = np.random.default_rng(0)
    age = rng.normal(size=1500)
    drug = (rng.random(1500) < expit(np.minimum(age**2, 2.5) - 1)) * 1
    table = pd.DataFrame({"age": age, "drug": drug, "pain": age**2 + rng.normal(size=1500)})
    study = fw.analyze(table, **(ROLES | {"covariates": "age"}), outcome="pain")
    assert not study.average.excludes_zero
    assert study.to_dict()["trust"]["conventional estimates"] == "Differ"


@pytest.mark.parametrize(
    ("change", "opening"), [(-1, "No harm was"), (1, "Drug raises"), (0.2, "There is a sign")]
)
def test_the_answer_on_harm_opens_with_a_harm_or_with_its_absence(change, opening):
    effects = {"pain": -1, "fever": -1, "itch": 0, "cough": change}
    words = {name: Wording("drug", outcome=name, benefit_sign=-1) for name in effects}
    found = CorrectedEffects.of({(k, 1): Estimate.from_se(v, 0.1) for k, v in effects.items()})
    assert outcomes.section(found, [], {}, {}, words).answers[0].startswith(opening)
