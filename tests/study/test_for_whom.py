"""The parts of `analyze` that ask whether the effect varies, for whom, and whom to treat."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from forwhom import Estimate, InputError
from forwhom.data.simulate_survey import health_survey
from forwhom.report.blocks import Report
from forwhom.report.disclosure import Disclosure
from forwhom.report.for_whom import section
from forwhom.report.page import render
from forwhom.study import for_whom, groups, policies, prepare, scans, variation
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions
from forwhom.study.output import plain
from forwhom.study.part import entries_of, run_parts, sections_of

ROLES = {"treatment": "exercise", "outcome": "bmi", "better": "lower", "jobs": 1}

PARTS = (for_whom.TOO_SMALL, for_whom.PART, groups.PART, variation.PART, scans.PART, policies.PART)


def analysed(table, covariates="age,sex,area,drinks,region", split=False, **options):
    """The parts alone and, unless a `split` is asked for, without their supporting detail."""
    options = AnalyzeOptions.parse({**ROLES, "covariates": covariates, **options})
    adjusted = prepare.adjust(table, options)
    stage = prepare.split(table, options, adjusted.targeted) if split else None
    analysis = Analysis(options, adjusted, split=stage and prepare.with_effect_models(stage))
    return run_parts(PARTS, analysis)


def policies_with(analysis, **options):
    options = analysis.options.model_copy(update=options)
    stage = analysis.split and replace(analysis.split, options=options)
    return policies.run(replace(analysis, options=options, split=stage))


def results_of(analysis):
    entries = plain(entries_of(PARTS, analysis), Disclosure())
    return json.loads(json.dumps(entries, allow_nan=False))


def report_of(analysis):
    return Report("Title", sections_of(PARTS, analysis))


@pytest.fixture(scope="module")
def survey():
    table = health_survey(3000)
    return table.assign(bmi=table["bmi"] + 3 * (table["effect"] + 0.9) * table["exercise"])


@pytest.fixture(scope="module")
def study(survey):
    return analysed(survey, split=True, groups="sex", cuts="age=35,50,65")


def test_real_differences_get_one_answer(survey, study):
    results, report = results_of(study), report_of(study)
    named = results["groups"]["named"]
    assert named["sex"]["corrected_p"] < 0.001 < named["age"]["corrected_p"]
    assert results["heterogeneity"]["p_value"] == named["sex"]["corrected_p"]
    assert named["age"]["groups"][1]["label"] == "35 to under 50" and named["age"]["trend"]
    first, found = results["subgroups"][0], study.found["verdict"].subgroups[0]
    assert {"rule", "share", "effect", "effect_in_rest", "p_value"} <= set(first)
    assert "area advantage decile" in first["rule"] == results["scans"][0]["rule"]
    assert found.members(survey[["area", "sex", "drinks"]]).mean() == pytest.approx(first["share"])
    assert "area advantage decile is 7 or more" in results["groups"]["tree"]["rules"][-1]
    [advice] = [each for each in results["policies"] if each["recommended"]]
    assert advice["valued_on"] == "everyone" and len(results["policies"]) == 10
    assert [each.id for each in report.sections if each.answers] == ["for-whom", "policies"]
    files = render(report, Disclosure())
    assert "a targeted rule is recommended" in files["report.html"]
    for name in ("subgroups", "targeting-curves", "causal-tree", "policy-tree-of-depth-2"):
        assert f"figures/{name}.svg" in files


def test_a_constant_effect_gets_no_claim_but_the_size_that_could_be_missed(survey):
    flat = survey.assign(bmi=survey["age"] / 20 + np.random.default_rng(0).normal(size=3000))
    study = analysed(flat, rule="sex = female")
    results, summary = results_of(study), report_of(study).summary()
    assert results["subgroups"] == [] and not any(each["confirmed"] for each in results["scans"])
    verdict = results["heterogeneity"]["p_value"]
    assert all(
        each["p_value"] is None or each["p_value"] >= verdict for each in results["policies"]
    )
    assert "no evidence" in summary and "could have been missed" in summary


def test_a_subgroup_that_only_gains_less_makes_no_rule(survey):
    noise = np.random.default_rng(0).normal(size=3000)
    study = analysed(survey.assign(bmi=noise - survey["exercise"] * (1 + (survey["age"] >= 60))))
    assert study.found["verdict"].subgroups and not study.found["policies"].comparison.recommended
    costly = policies_with(study, cost=1.5)
    assert costly.comparison.recommended == "Treat by subgroup"
    assert np.mean(costly.assign("Treat by subgroup", survey) == (survey["age"] >= 60)) > 0.98


def test_a_constant_risk_ratio_is_variation_and_is_said_to_be_in_the_risks():
    rng, table = np.random.default_rng(0), health_survey(5000)
    risk = np.where(table["sex"] == "female", 0.6, 0.1) * 0.5 ** table["exercise"]
    study = analysed(table.assign(bmi=(rng.random(5000) < risk) * 1), "sex,region")
    assert "The risk ratio is not shown to differ" in report_of(study).summary()


@pytest.mark.parametrize(("n", "is_searched"), [(130, True), (60, False)])
def test_a_small_study_is_searched_without_a_split(n, is_searched):
    rng = np.random.default_rng(0)
    table = health_survey(n).assign(exercise=np.arange(n) % 2)
    table["bmi"] = rng.normal(size=n) + 3 * table["exercise"] * (table["sex"] == "female")
    study = analysed(table, propensity=0.5)
    assert [each["rule"] for each in results_of(study)["subgroups"]] == [
        "sex is female"
    ] * is_searched
    assert ("too small" in report_of(study).summary()) != is_searched


@pytest.mark.parametrize("lasts", [True, False])
def test_later_people_alone_confirm(survey, lasts):
    table = survey[:1200].assign(year=np.arange(1200) % 2)
    gain = 2 * (table["sex"] == "female") * ((table["year"] == 0) | lasts) - 1
    table["bmi"] = np.random.default_rng(0).normal(size=1200) - gain * table["exercise"]
    study = analysed(table, "age,sex", split=True, test_after="year=0")
    verdict = study.found["verdict"]
    assert verdict.confirmed == bool(study.found["policies"].comparison.recommended) == lasts
    assert [each.total for each in verdict.subgroups] == [600] * lasts


def test_members_reads_a_table_as_the_study_did(survey):
    from forwhom.files.table import read_table

    coded = survey.assign(age=survey["age"].mask(survey.index % 5 == 0, -7))
    coded["bmi"] += 9 * coded["exercise"] * coded["age"].between(0, 35)
    options = AnalyzeOptions.parse({**ROLES, "covariates": "age,sex", "missing": "age=-7"})
    study = analysed(read_table(coded, options), "age,sex", missing="age=-7", never_taken="age")
    members = study.found["verdict"].subgroups[0].members(coded[["age"]])
    assert np.mean(members == coded["age"].between(0, 35)) > 0.98


@pytest.mark.parametrize("budget", [0.001, 0.3])
def test_a_budget_holds_for_every_rule(study, budget):
    found = policies_with(study, budget=budget)
    assert all(
        p.share_treated <= budget for p in found.comparison.policies if p.p_value is not None
    )
    for name in [*found.trees, policies.RANKING]:
        assert found.assign(name, study.split.discovery.cohort.features).mean() <= budget
    assert found.comparison["Treat by score"].share_treated > budget * 0.9 - 0.01


def test_the_choice_for_everyone_agrees_with_the_average_effect(study):
    overall, average = study.found["policies"].comparison, study.sample.scores.average()
    assert overall.untargeted == "Treat everyone"
    assert overall.lead.lower == pytest.approx(-average.upper)


@pytest.mark.parametrize("target", ["all", "treated"])
def test_a_thin_arm_leads_by_no_more_than_the_average_allows(target):
    rng, table = np.random.default_rng(0), health_survey(400)
    table["exercise"] = 1 * (np.arange(400) < 30)
    table["bmi"] = rng.lognormal(0, 1.5, 400) * (1 - 0.6 * table["exercise"])
    study = analysed(table, "age,sex", target=target)
    lead, average = study.found["policies"].comparison.lead, study.sample.scores.average(target)
    assert (lead.lower, lead.upper) == pytest.approx((-average.upper, -average.lower))


@pytest.mark.parametrize("most", [1, 2])
def test_an_arm_too_thin_to_expect_events_is_not_searched(most):
    table = health_survey(1000).assign(exercise=1 * (np.arange(1000) < 40))
    study = analysed(table.assign(bmi=np.repeat([0, 1, most], [962, 35, 3])), "age,sex,area")
    assert study.found["verdict"] is None and "in its smallest arm" in report_of(study).summary()


def test_no_missed_difference_exceeds_the_whole_range_of_a_risk():
    table = health_survey(90).assign(exercise=1 * (np.arange(90) < 26), bmi=np.arange(90) % 2)
    study = analysed(table, "age,sex,area")
    assert results_of(study)["heterogeneity"]["detectable_difference"] == [None]
    assert "percentage points between" not in report_of(study).summary()


def test_a_subgroup_whose_difference_may_be_nothing_says_so(study):
    verdict = study.found["verdict"]
    vague = replace(verdict.subgroups[0], difference=Estimate.from_se(1.0, 1.0))
    vague = replace(verdict, search=replace(verdict.search, subgroups=(vague,)))
    said = [" ".join(section(each, study.wording).answers) for each in (verdict, vague)]
    assert ["How far the two differ is uncertain" in text for text in said] == [False, True]


def test_a_cost_above_any_benefit_means_treating_no_one(study):
    found = policies_with(replace(study, split=None), cost=40.0).comparison
    assert found.untargeted == "Treat no one" and found["Treat by subgroup"].share_treated == 0


@pytest.mark.parametrize("fault", [{"cost": {"aspirin": 1.0}}, {"rule": "aspirin = 1"}])
def test_a_faulty_cost_or_rule_is_refused_from_the_cohort_alone(study, fault):
    with pytest.raises(InputError, match="aspirin"):
        policies.check(study.sample.cohort, study.options.model_copy(update=fault))


def test_a_users_rule_is_valued_alike_in_every_form(survey, study):
    text, found = "sex = female and area >= 7", study.found["policies"]
    own = policies_with(replace(study, split=None), rule=text).comparison["Your rule"]

    def function(table):
        return (table["sex"] == "female") & (table["area"] >= 7)

    for rule in (text, function, function(survey), function(survey).map({True: "1", False: "0"})):
        assert found.evaluate(rule, everyone=True)["Your rule"].value == own.value
    tree = found.evaluate(found.trees["Tree of depth 2"])["Your rule"]
    assert tree.value == found.comparison["Tree of depth 2"].value
    assert own.share_treated == function(survey).mean()


def test_every_result_draws_itself(study):
    [varied], [grouped], chosen = (study.found[k] for k in ("heterogeneity", "groups", "policies"))
    results = [varied.verdict, varied.verdict.subgroups[0], varied.curves, varied.projection]
    results += [varied.quintiles, grouped.named["sex"], grouped.tree, *grouped.profiles]
    for result in [*results, chosen.comparison, chosen.trees["Tree of depth 1"]]:
        assert all(ax.has_data() for ax in np.ravel(result.plot())) and repr(result)
        pyplot.close("all")


def awkward(kind):
    rng = np.random.default_rng(0)
    table = health_survey(360).assign(
        same=1.0,
        site=np.arange(360) % 13,
        weight=rng.integers(0, 4, 360),
        years=rng.exponential(5, 360),
    )
    table.loc[::9, "area"], table.loc[::50, "region"] = np.nan, "<b>island</b>"
    event = (rng.random(360) < 0.12) * 1
    return {
        "rare event, few clusters": (
            table.assign(bmi=event),
            {"cluster": "site", "weights": "weight"},
        ),
        "missing outcomes": (
            table.assign(bmi=table["bmi"].mask(event == 1)),
            {"modifiers": "region"},
        ),
        "survival in three arms": (
            table.assign(exercise=rng.choice(list("ABC"), 360), bmi=1 - event),
            {"time": "years", "horizon": 4, "control": "A", "cost": "B=0.1", "budget": 0.4},
        ),
        "dose": (table.assign(exercise=rng.gamma(3, size=360)), {"dose": True}),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["rare event, few clusters", "missing outcomes", "survival in three arms", "dose"]
)
def test_awkward_small_studies_give_a_whole_and_safe_report(kind):
    table, options = awkward(kind)
    study = analysed(table, "age,sex,area,region,same", True, groups="region,area", **options)
    results, files = results_of(study), render(report_of(study), Disclosure())
    pages = files["report.html"] + files.get("supplement.html", "")
    assert 0 <= results["heterogeneity"]["p_value"] <= 1
    assert "island" not in pages + str(results) and ">nan" not in pages.lower()
    people = pd.Series(results["groups"]["named"]["region"]["people"], dtype=float)
    assert people.isna().sum() >= 2 and people.min() > 10
    assert sum(results["groups"]["baseline_risk"]["people"]) == study.sample.scores.observed.sum()
    assert (results["policies"] == []) == (kind == "dose")
    for each in results["policies"]:
        assert 0 <= each["share_treated"] <= 1 and each["value"]["lower"] < each["value"]["upper"]
