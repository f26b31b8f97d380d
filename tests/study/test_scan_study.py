import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import forwhom as fw
from forwhom.cli import main
from forwhom.data import simulate
from forwhom.report.disclosure import Disclosure
from forwhom.report.scans_published import shown_excesses
from forwhom.study import for_whom, prepare, scans
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions
from forwhom.study.part import run_parts, sections_of
from forwhom.subgroups.scan_findings import Unusual
from forwhom.subgroups.scan_published import Excess

ROLES = {"outcome": "died", "better": "lower", "covariates": "all", "jobs": 1}
QUICK = {"propensity_models": "logistic", "outcome_model": "linear", "replicates": 99}


def patients(n=6000, seed=0):
    """The frail get both drugs more and die more. Only `harmful` acts: on women at site a."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"frail": rng.choice(["no", "yes"], n), "sex": rng.choice(["F", "M"], n)})
    table = table.assign(site=rng.choice(list("abc"), n), age=rng.integers(40, 90, n))
    frail = table.frail == "yes"
    for drug in ("harmful", "idle"):
        table[drug] = (rng.random(n) < expit(frail - 0.7)) * 1
    risk = 0.1 + 0.25 * frail + 0.35 * table.harmful * (table.sex == "F") * (table.site == "a")
    return table.assign(died=(rng.random(n) < risk) * 1)


@pytest.fixture(scope="module")
def study():
    methods = "effect,cass,mcass,wcass"
    return fw.scan(patients(), treatment="harmful,idle", method=methods, **ROLES, **QUICK)


def finding(study, treatment, method):
    return next(
        each for each in study.scans if (each.treatment, each.method) == (treatment, method)
    )


def test_the_effect_scan_confirms_the_true_subgroup_only(study):
    found = finding(study, "harmful", "effect")
    assert str(found.rule) == "sex is F and site is a" and found.towards == "harm"
    assert found.confirmed and found.effect.lower < 0.35 < found.effect.upper
    assert not any(each.confirmed for each in study.scans if each.treatment == "idle")
    assert set(study.treatments["idle"].sample.modifiers.names) == {"frail", "sex", "site", "age"}


def test_published_scans_tell_frailty_from_harm(study):
    idle, harmful = finding(study, "idle", "cass"), finding(study, "harmful", "mcass")
    assert idle.p_value == pytest.approx(2 / 100) and "frail is yes" in str(idle.rule)
    assert idle.effect.lower < 0 < idle.effect.upper and not idle.confirmed
    assert harmful.confirmed and harmful.unusual.held_out.remainder > 0.2
    assert "baseline risk" in study.summary() and "does not confirm harm" in study.summary()


def test_the_output_folder_holds_the_fixed_keys_and_every_figure(study, tmp_path):
    study.save(tmp_path)
    entries = json.loads((tmp_path / "results.json").read_text())["scans"]
    assert [each["confirmed"] for each in entries] == list(study.to_frame().confirmed)
    assert {"treatment", "method", "rule", "effect", "p_value"} <= set(entries[0])
    assert entries[0]["effect"] == study.scans[0].effect.to_dict()
    excess = entries[2]["excess"]["subgroup"]
    assert excess["baseline_risk"] + excess["remainder"] == pytest.approx(excess["risk_difference"])
    figures = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert {"subgroups", "unusual-idle-overlap", "balance-idle", "propensity-idle"} <= figures
    assert "High risk is not harm" in (tmp_path / "report.html").read_text()


def test_two_subgroups_that_are_each_others_rest_give_one_answer():
    table = patients(1500)
    table["died"] = table.died + 2.0 * table.idle * (table.sex == "F")
    study = fw.scan(table, treatment="idle", **ROLES | QUICK | {"covariates": "sex,frail"})
    assert [each.confirmed for each in study.scans] == [True, True]
    assert study.summary().count("Where sex is") == 1


def test_results_can_be_plotted(study):
    from matplotlib import pyplot

    models = study.treatments["idle"].propensity_models
    labels = [models.plot(kind=kind) for kind in ("scores", "love", "slope", "box")]
    assert [ax.get_xlabel() or ax.get_ylabel() for ax in labels] == [
        "Propensity",
        *["Absolute standardised difference"] * 2,
        "Propensity",
    ]
    assert "sex is F and site is a" in [
        t.get_text() for t in study.scans[0].plot().get_yticklabels()
    ]
    pyplot.close("all")


def test_figures_that_give_away_a_small_count_are_withheld():
    def shown(people, events):
        unusual = Unusual(
            9, 0.1, Excess(people, events, 0, 0, 0), Excess(500, 100, 0, 0, 0), 0, None
        )
        return "subgroup" in shown_excesses(unusual, Disclosure(11))

    assert shown(60, 30) and shown(500, 100) and shown(40, 40)
    assert not (shown(60, 5) or shown(60, 55) or shown(300, 95) or shown(495, 100))


def test_the_command_runs_and_run_repeats_it_on_any_number_of_threads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients(1200).to_csv(tmp_path / "patients.csv", index=False)
    commands = [
        "scan patients.csv --treatment harmful,idle --outcome died --better lower --jobs 1 "
        "--covariates frail,sex,site --method effect,wcass --replicates 59 --out first",
        "run first/study.toml --out again --jobs 2",
    ]
    for command in commands:
        assert main(command.split()) == 0
    first, again = ((tmp_path / name / "results.json").read_text() for name in ("first", "again"))
    assert first == again and len(json.loads(first)["scans"]) == 6


def test_a_survey_with_gaps_and_a_users_model_ignores_the_scale_of_weights():
    rng, table = np.random.default_rng(0), patients(2000).drop(columns="idle")
    table = table.assign(weight=rng.uniform(1, 4, 2000), clinic=rng.integers(0, 60, 2000))
    table["died"] = table.died.mask(rng.random(2000) < 0.1)
    options = ROLES | QUICK | {"treatment": "harmful", "weights": "weight", "cluster": "clinic"}
    options |= {"method": "effect,mcass", "propensity_models": {"mine": LogisticRegression()}}
    one, other = (fw.scan(table.assign(weight=table.weight * k), **options) for k in (1, 1024))
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())
    gaps = (table.died.isna() & (table.harmful == 1)).sum()
    assert one.scans[-1].unusual.passed_over >= gaps > 0
    assert one.treatments["harmful"].propensity_models.chosen == "mine" and one.source.notes


@pytest.mark.parametrize(
    "options",
    [
        {"covariates": "same,empty"},
        {"covariates": "rare,gappy", "min_cell": 0, "towards": "both", "better": "higher"},
        {"min_size": 5000},
        {"penalty": 500},
        {"cluster": "ward", "strata": "sex"},
        {"outcome": "cost", "method": "effect", "penalty": 0},
    ],
    ids=str,
)
def test_awkward_small_studies_give_a_clean_report(options, tmp_path):
    rng, table = np.random.default_rng(0), patients(300)
    table = table.assign(same=1, empty=np.nan, rare=rng.zipf(2, 300).astype(str) + "x")
    table = table.assign(gappy=table.age.where(table.sex == "F"), ward=rng.integers(0, 8, 300))
    table["cost"] = rng.lognormal(8, 2, 300) * table.died
    usual = {"treatment": "idle", "covariates": "frail,age", "method": "effect,cass,mcass,wcass"}
    study = fw.scan(table, **ROLES | QUICK | usual | {"replicates": 39} | options)
    # Unless frailty is adjusted for, the published scans may rightly see more deaths on the drug.
    is_adjusted = "covariates" not in options
    assert not any(s.confirmed for s in study.scans if is_adjusted)
    assert all(s.p_value > 0.01 for s in study.scans if s.method == "effect")
    assert all((each.rule is None) == (each.effect is None) for each in study.scans[:2])
    study.save(tmp_path)
    assert not any("nan" in path.read_text() for path in (tmp_path / "tables").iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treatment": "site"}, "compares two"),
        ({"treatment": "harmfull"}, "Did you mean 'harmful'"),
        ({"method": "tess"}, "no 'tess'"),
        ({"method": "cass", "outcome": "age"}, "need an event"),
        ({"method": "cass", "towards": "both", "replicates": 19}, "39 or more"),
        ({"rows": 70}, "too few to find a subgroup"),
    ],
)
def test_bad_input_is_refused(options, message):
    options = ROLES | {"treatment": "harmful"} | options
    with pytest.raises(fw.InputError, match=message):
        fw.scan(patients(options.pop("rows", 400)), **options)


@pytest.mark.parametrize("kind", ["continuous", "dose", "arms", "time"])
def test_the_part_of_analyze_serves_every_kind_of_study(kind):
    rng, n = np.random.default_rng(0), 2000
    table = simulate.study("trial", n, p=5).assign(group=rng.choice(list("abc"), n))
    options = {"treatment": "w", "outcome": "y", "better": "higher", "covariates": "x0,x1,group"}
    if kind == "dose":
        table["w"], options["dose"] = rng.normal(size=n), True
    if kind == "arms":
        table["w"], options["control"] = rng.choice([0, 1, -1], n), "0"
    table["y"] = (
        table.x0 + rng.normal(size=n) + 2 * (table.group == "a") * table.w * (table.w != -1)
    )
    if kind == "time":
        table["t"], table["y"] = np.exp(table.y / 2), (rng.random(n) < 0.9) * 1
        options |= {"time": "t", "horizon": 4, "better": "lower"}
    chosen = AnalyzeOptions.parse(options | {"jobs": 1})
    parts = for_whom.PART, scans.PART
    analysis = run_parts(parts, Analysis(chosen, prepare.adjust(table, chosen)))
    arm = analysis.sample.cohort.treatment.arms.index("1") if kind == "arms" else 1
    part = analysis.found["scans"][arm - 1]
    found = next(each for each in part.findings if each.towards == "benefit")
    assert found.confirmed and "group is a" in str(found.rule)
    assert found.treatment == ("w = 1" if kind == "arms" else "w")
    [section] = sections_of(parts, analysis)
    assert any("group is a" in answer for answer in section.answers)


def test_the_example_builds_the_papers_cohort_and_finds_its_subgroup(shared):
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "diabetes.py")
    table = example["cohort"](shared / "data" / "diabetes130_raw.csv.gz")
    assert (len(table), table.readmitted_30d.sum()) == (69_990, 6_285)
    treated, y = table.thiazolidinediones == 1, table.readmitted_30d
    X, expected = table.loc[treated, example["MODIFIERS"]], y[~treated].mean()
    found = fw.scan_subsets(X, y[treated], expected)
    papers = X.query(
        "age_group == '60 or older' and race != 'Other' and discharge_disposition != 'Home' and "
        "primary_diagnosis != 'Musculoskeletal' and medical_specialty != 'Cardiology' and "
        "hba1c_result in ['Above 8', 'Not tested']"
    )
    assert len(papers) == 2014 and len(papers.index.symmetric_difference(X.index[found.mask])) <= 1
    odds = found.observed / (1 - found.observed) / (expected / (1 - expected))
    assert odds == pytest.approx(1.79, abs=0.01)


def test_a_treatment_with_a_few_events_in_an_arm_leaves_only_a_rounded_effect(tmp_path):
    table = patients(1500)
    table.loc[table.index[(table.idle == 1) & (table.died == 1)][8:], "died"] = 0
    study = fw.scan(table, treatment="harmful,idle", method="effect,cass", **ROLES, **QUICK)
    results = json.loads((study.save(tmp_path) / "results.json").read_text())
    idle = results["treatments"]["idle"]
    assert idle["withheld"] and idle["subgroups"] == []
    assert idle["average"]["estimate"] != study.treatments["idle"].average.estimate
    assert {each["treatment"] for each in results["scans"]} == {"harmful"}
    assert "In one arm of idle, fewer than 11 people" in study.summary()
