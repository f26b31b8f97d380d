import json

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.cli import main
from forwhom.data.simulate_feedback import FeedbackCohort

COHORT = FeedbackCohort(1, 4, "subgroup", competing=True)
SMALL = COHORT.table(600)


def near(estimate, truth):
    return abs(estimate.estimate - truth) < 2.5 * estimate.se


def emulate(table=SMALL, **options):
    return fw.emulate(table, **COHORT.options | {"jobs": 1} | options)


@pytest.fixture(scope="module")
def small():
    return emulate()


def test_the_report_and_results_of_a_trial_with_a_real_subgroup(tmp_path):
    trial = emulate(COHORT.table(5000), strategies="never,always,within 2", groups="diabetes")
    assert near(trial.risk.difference, COHORT.risk("always")[-1] - COHORT.risk("never")[-1])
    assert trial.heterogeneity.p_value < 0.05 and "diabetes" in str(trial.subgroups[0].rule)
    assert trial.report.sections[0].id == "protocol"
    assert "also avoided when event = 2 comes first" in trial.summary()
    results = json.loads((trial.save(tmp_path) / "results.json").read_text())
    keys = {"horizon", "reference", "treated", "difference", "ratio"}
    assert set(results["risk"]) == set(results["competing"]["2"]) == keys
    assert results["risk"]["difference"]["estimate"] == trial.risk.difference.estimate
    assert results["subgroups"] and results["policies"] and results["sensitivity"]["e_value"] > 1
    assert len(results["arms"]) == 2 and results["curves"]["times"] == [1, 2, 3, 4]
    assert all(row["followers"] % 15 == 0 for row in results["support"]["never"]["periods"])


def test_the_order_of_rows_and_columns_and_the_threads_change_nothing(small):
    shuffled = SMALL.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert emulate(shuffled, jobs=2).risk.difference == small.risk.difference


def test_visits_and_words_give_what_start_stop_rows_do(small):
    by_person = SMALL.groupby("id")
    visits = SMALL.assign(
        stop=by_person.stop.transform("max"), event=by_person.event.transform("max")
    )
    visits["treated"] = np.where(visits.treated, "statin", "none")
    found = emulate(visits, start=None, visit="start", treated="statin")
    assert found.risk.difference == small.risk.difference


def test_the_command_and_its_study_file_give_the_same(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SMALL.to_csv("rows.csv", index=False)
    flags = [f"--{name}={value}" for name, value in COHORT.options.items()]
    assert main(["emulate", "rows.csv", *flags, "--out", "one"]) == 0
    assert main(["run", "one", "--out", "two"]) == 0
    one, two = (json.loads((tmp_path / out / "results.json").read_text()) for out in ("one", "two"))
    assert one == two and one["risk"]["difference"] == small.risk.difference.to_dict()


def test_eligibility_sets_time_zero_and_earlier_users_are_left_out():
    table = COHORT.table(2000).assign(treated_before_entry=lambda t: 1 * (t.id < 100))
    trial = emulate(table, eligible="sbp >= 135", horizon=2)
    first = table[table.sbp >= 135].groupby("id").start.min()
    earlier = table[(table.treated == 1) & (table.start < table.id.map(first))].id
    assert trial.n == np.sum(~first.index.isin(earlier) & (first.index >= 100))
    assert sum(count.value for count in trial.to_dict()["left_out"].values()) == 2000 - trial.n


def test_what_only_a_few_people_have_stays_out_of_the_outputs():
    rivals = SMALL.index[SMALL.event == 2]
    table = SMALL.assign(event=SMALL.event.mask(SMALL.index.isin(rivals[3:]), 0))
    trial = emulate(table.assign(ward=np.where(table.id < 3, "leprosy", "general")))
    assert trial.competing == {} and "risk withheld" in trial.summary()
    assert "leprosy" not in trial.analysis.sample.cohort.features.column("ward").levels


def test_with_one_period_it_agrees_with_analyze():
    table = FeedbackCohort(2, 1).table(3000).drop(columns="kidney_disease")
    ours = emulate(table, horizon=1).risk.difference
    roles = {"treatment": "treated", "outcome": "event", "covariates": "age,diabetes,sbp"}
    theirs = fw.analyze(table, **roles, id="id", better="lower", jobs=1).average
    assert abs(ours.estimate - theirs.estimate) < 0.3 * theirs.se
    assert ours.se == pytest.approx(theirs.se, rel=0.1)


def test_a_strategy_that_nobody_keeps_to_for_long_is_pieced_together_and_says_so():
    cohort = FeedbackCohort(2, 7, switching=True)
    trial = fw.emulate(cohort.table(2500), **cohort.options, jobs=1)
    assert near(trial.risk.reference, cohort.risk("never")[-1])
    assert "pieced together" in trial.summary() and not trial.subgroups


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"strategies": "always"}, "two or more"),
        ({}, {"strategies": "never,when spb > 3"}, "Did you mean 'sbp'"),
        ({}, {"covariates": "age,treated"}, "cannot also be a covariate"),
        ({}, {"period": 0.001}, "limit"),
        ({"treated": SMALL.treated * (1 + SMALL.diabetes)}, {}, "strategies need two"),
        ({"treated": SMALL.treated * (SMALL.start > 0)}, {}, "Allow time to start"),
        ({"dose": 20 * SMALL.treated}, {}, "'dose' reproduces the treatment"),
        ({"ever": SMALL.groupby("id").treated.transform("max")}, {}, "'ever' reproduces"),
        ({"days": SMALL.groupby("id").stop.transform("max")}, {}, "'days' reproduces"),
    ],
)
def test_mistakes_are_named(changes, options, message):
    with pytest.raises(fw.InputError, match=message):
        emulate(SMALL.assign(**changes), **options)


def test_the_g_formulas_example(shared):
    table = pd.read_csv(shared / "data/gformula_example.csv.gz").assign(stop=lambda t: t.t0 + 1)
    roles = {"start": "t0", "event": "Y", "treatment": "A"}
    trial = emulate(table, **roles, horizon=7)
    assert near(trial.risk.reference, 0.733) and near(trial.risk.treated, 0.233)
    assert near(trial.curves.risks["as treated"][-1], 0.504)


def test_the_immortal_time_of_a_transplant_is_no_benefit(shared):
    people = pd.read_csv(shared / "data/myeloid.csv.gz")
    events = {"treated": people[["id", "txtime"]]}
    people = people[["id", "trt", "sex", "flt3", "futime", "death"]]
    rows = fw.timeline(people, id="id", stop="futime", event="death", events=events, time="txtime")
    trial = emulate(rows, event="death", horizon=1800)
    assert trial.naive.event_free_time.lower > 0 and trial.event_free_time.upper < 150
    assert trial.naive.hazard_ratio.estimate == pytest.approx(1.66, abs=0.01)


def test_a_strategy_with_a_few_events_leaves_only_a_rounded_effect(tmp_path):
    rng, drug = np.random.default_rng(0), np.arange(600) % 2
    died = np.where(drug, np.arange(600) < 6, rng.random(600) < 0.2) * 1
    table = pd.DataFrame({"stop": 1.0, "died": died, "drug": drug, "age": rng.normal(60, 9, 600)})
    roles = {"stop": "stop", "event": "died", "treatment": "drug", "covariates": "age"}
    trial = fw.emulate(table, **roles, better="lower", jobs=1)
    results = json.loads((trial.save(tmp_path) / "results.json").read_text())
    assert results["withheld"] and results["risk"] is results["curves"] is results["naive"] is None
    assert results["average"]["estimate"] != trial.average.estimate
    assert "lowers risk of death" in trial.summary() and trial.plot() == []
    paper = (tmp_path / "report.html").read_text()
    assert "risk observed" not in paper and "by risk ratios of" not in paper
