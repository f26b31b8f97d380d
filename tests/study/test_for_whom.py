"""The parts of `analyze` that ask whether the effect varies, for whom, and whom to treat."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from stages import prepared

from forwhom import InputError
from forwhom.data.simulate_survey import health_survey
from forwhom.report.blocks import Report
from forwhom.report.disclosure import Disclosure
from forwhom.report.page import render
from forwhom.report.wording import Wording
from forwhom.study import groups, policies, variation
from forwhom.study.options import AnalyzeOptions
from forwhom.study.output import plain

ROLES = {"treatment": "exercise", "outcome": "bmi", "better": "lower", "jobs": 1}


def stage_of(table, covariates="age,sex,area,drinks,region", **options):
    return prepared(table, AnalyzeOptions.parse({**ROLES, "covariates": covariates, **options}))


def changed(stage, **options):
    return replace(stage, options=stage.options.model_copy(update=options))


def written(stage):
    """The results of all three parts, as JSON would hold them, and their page."""
    wording, pair = Wording.of(stage.whole.cohort), stage.contrast(1)
    parts = {"variation": variation.run(pair), "groups": groups.run(pair)}
    sections = [
        section for part in parts.values() for section in part.sections(wording.contrast(1))
    ]
    parts["policies"] = policies.run(stage)
    report = Report("Title", sections + parts["policies"].sections(wording))
    results = json.loads(json.dumps(plain(parts, Disclosure()), allow_nan=False))
    return results, render(report, Disclosure())


@pytest.fixture(scope="module")
def survey():
    table = health_survey(3000)
    return table.assign(bmi=table["bmi"] + 3 * (table["effect"] + 0.9) * table["exercise"])


@pytest.fixture(scope="module")
def stage(survey):
    return stage_of(survey, groups="sex,age")


def test_real_differences_are_found_and_reported(stage):
    results, files = written(stage)
    assert results["variation"]["p_value"] < 1e-6
    named, tree = results["groups"]["named"], results["groups"]["tree"]
    assert named["sex"]["corrected_p"] < 0.001 < named["age"]["corrected_p"]
    assert tree["confirmed"] and "area advantage decile is 7 or more" in tree["rules"][-1]
    assert [each["name"] for each in results["policies"]] == [
        *("Current practice", "Treat no one", "Treat everyone", "Coin flip"),
        *("Tree of depth 1", "Tree of depth 2", "Tree of depth 3", "Treat if benefit"),
    ]
    assert sum(each["recommended"] for each in results["policies"]) == 1
    assert "a targeted rule is recommended" in files["report.html"]
    for name in ("targeting-curves", "quintile-profile", "causal-tree", "policy-tree-of-depth-2"):
        assert f"figures/{name}.svg" in files


def test_no_rule_or_tree_depends_on_a_confirmation_outcome(survey, stage):
    held = survey.index.isin(stage.confirmation.cohort.rows)
    shuffled = survey.copy()
    shuffled.loc[held, "bmi"] = np.random.default_rng(0).permutation(survey["bmi"][held])
    other = stage_of(shuffled)
    one, two = policies.run(stage), policies.run(other)
    assert [t.rules_.root for t in one.trees.values()] == [
        t.rules_.root for t in two.trees.values()
    ]
    assert groups.find_tree(stage).root == groups.find_tree(other).root
    assert two.comparison.recommended is None


@pytest.mark.parametrize("budget", [0.001, 0.1, 0.3])
def test_a_budget_holds_in_both_halves(stage, budget):
    found = policies.run(changed(stage, budget=budget))
    for name in [*found.trees, policies.RANKING]:
        assert found.comparison[name].share_treated <= budget
        assert found.assign(name, stage.discovery.cohort.features).mean() <= budget
    assert found.comparison[policies.RANKING].share_treated > budget * 0.7 - 0.01


def test_the_choice_for_everyone_agrees_with_the_average_effect(stage):
    overall, average = policies.run(stage).overall, stage.whole.scores.average()
    assert overall.untargeted == "Treat everyone"
    assert overall.lead.lower == pytest.approx(-average.upper)


def test_a_cost_above_any_benefit_means_treating_no_one(stage):
    found = policies.run(changed(stage, cost=40.0)).comparison
    assert found.untargeted == "Treat no one" and found["Tree of depth 3"].share_treated == 0


@pytest.mark.parametrize("fault", [{"cost": {"aspirin": 1.0}}, {"rule": "aspirin = 1"}])
def test_a_faulty_cost_or_rule_is_refused_from_the_cohort_alone(stage, fault):
    with pytest.raises(InputError, match="aspirin"):
        policies.check(stage.whole.cohort, changed(stage, **fault).options)


def test_a_users_rule_is_valued_alike_in_every_form(survey, stage):
    text = "sex = female and area >= 7"
    found = policies.run(changed(stage, rule=text))

    def function(table):
        return (table["sex"] == "female") & (table["area"] >= 7)

    for rule in (text, function, function(survey), function(survey).map({True: "1", False: "0"})):
        assert found.evaluate(rule)["Your rule"].value == found.comparison["Your rule"].value
    tree = found.evaluate(found.trees["Tree of depth 2"])["Your rule"]
    assert tree.value == found.comparison["Tree of depth 2"].value
    assert found.evaluate(text, everyone=True)["Your rule"].share_treated == function(survey).mean()


def test_every_result_draws_itself(stage):
    varied, grouped, chosen = variation.run(stage), groups.run(stage), policies.run(stage)
    results = [varied.curves, varied.projection, varied.quintiles, grouped.named["sex"]]
    results += [grouped.tree, *grouped.profiles, chosen.comparison, chosen.trees["Tree of depth 1"]]
    for result in results:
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
    stage = stage_of(table, "age,sex,area,region,same", groups="region,area", **options)
    results, files = written(stage)
    assert 0 <= results["variation"]["p_value"] <= 1
    assert (
        "island" not in files["report.html"] + str(results)
        and ">nan" not in files["report.html"].lower()
    )
    people = pd.Series(results["groups"]["named"]["region"]["people"], dtype=float)
    assert people.isna().sum() >= 2 and people.min() > 10
    assert sum(results["groups"]["baseline_risk"]["people"]) == stage.whole.scores.observed.sum()
    assert (results["policies"] == []) == (kind == "dose")
    for each in results["policies"]:
        assert 0 <= each["share_treated"] <= 1 and each["value"]["lower"] < each["value"]["upper"]
