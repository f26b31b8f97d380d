"""Weights, clusters and strata act in every estimator, curve, scan and policy.

Each case gives its estimates under a design. The parts of a study keep the same scores and split
throughout, so a figure that moves has been moved by the design alone.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import forwhom as fw
from forwhom.core.design import Design
from forwhom.report.disclosure import Disclosure
from forwhom.study import (
    averages,
    events,
    for_whom,
    groups,
    policies,
    prepare,
    responders,
    scans,
    sensitivity,
    shapes,
    variation,
)
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions
from forwhom.study.output import plain


def survey(n=640):
    """The effect is larger where the weights are, and varies by site, mostly between regions."""
    rng = np.random.default_rng(0)
    site, heavy, treated = np.arange(n) % 32, rng.random(n) < 0.5, rng.integers(0, 2, n)
    age, sex = rng.integers(30, 80, n), rng.choice(["F", "M"], n)
    effect = 2 * heavy + 1.5 * (site % 4 - 1.5) + rng.normal(0, 0.2, 32)[site] + (age > 55) * 4 - 2
    amount = (treated - 0.5) * effect + rng.normal(0, 0.5, n)
    time = rng.exponential(np.exp(-0.5 * treated * effect))
    return pd.DataFrame(
        {"age": age, "sex": sex, "treated": treated, "amount": amount, "effect": effect}
        | {"event": (amount + rng.normal(size=n) > 0) * 1, "arm": rng.choice(list("ABC"), n)}
        | {"time": time.clip(max=2), "died": (time < 2) * 1, "dose": rng.random(n)}
        | {"weight": (1 + 8 * heavy) * rng.uniform(0.8, 1.2, n), "site": site, "region": site % 4}
    )


PEOPLE = survey()
X = PEOPLE[["age", "sex"]]
FULL = {"sample_weight": PEOPLE["weight"], "cluster": PEOPLE["site"], "strata": PEOPLE["region"]}
QUESTIONS = {
    "event": {"treatment": "treated", "outcome": "event", "groups": ["sex"], "budget": 0.4},
    "time": {"treatment": "treated", "outcome": "died", "time": "time", "horizon": 1},
    "arms": {"treatment": "arm", "control": "A", "outcome": "amount"},
    "dose": {"treatment": "dose", "dose": True, "outcome": "amount"},
}
SHARED = {"covariates": list(X), "better": "higher", "jobs": 1}
COLUMNS = {"weights": "weight", "cluster": "site", "strata": "region"}


@cache
def adjusted(question):
    options = AnalyzeOptions.parse(QUESTIONS[question] | SHARED | COLUMNS)
    return prepare.adjust(PEOPLE, options), options


@cache
def stage():
    found, options = adjusted("event")
    return prepare.with_effect_models(prepare.split(PEOPLE, options, found.whole))


def design_of(arguments):
    return Design.of(len(PEOPLE), *map(arguments.get, FULL))


def redesigned(sample, arguments):
    design = design_of(arguments).take(sample.cohort.rows)
    cohort, scores = (replace(each, design=design) for each in (sample.cohort, sample.scores))
    return replace(sample, cohort=cohort, scores=scores)


def on_everyone(part, question):
    def figures(design):
        found, options = adjusted(question)
        whole = redesigned(found.whole, design)
        scorer = found.scorer
        fitter = replace(scorer.fitter, design=whole.cohort.design)
        again = replace(scorer, people=whole.cohort, fitter=fitter)
        vars(again).update(scores=whole.scores, response=replace(scorer.response, fitter=fitter))
        samples = {"untrimmed": whole, "whole": whole, "sampled": whole.cohort.design}
        analysis = Analysis(options, replace(found, scorer=again, **samples))
        return part.entries(part.run(analysis), analysis)

    return figures


def on_the_split(part):
    def figures(design):
        samples = {s: redesigned(getattr(stage(), s), design) for s in ("whole", "confirmation")}
        return part(replace(stage(), **samples))

    return figures


def after_the_verdict(part):
    def figures(split):
        found = replace(adjusted("event")[0], whole=split.whole)
        analysis = Analysis(split.options, found, split=split, arm=1)
        return part(replace(analysis, found={"verdict": for_whom.run(analysis)}))

    return on_the_split(figures)


def subgroup_effects(analysis):
    return [[each.effect, each.effect_in_rest] for each in analysis.found["verdict"].subgroups]


def effect_model(model):
    def figures(design):
        model.set_params(propensity_model=0.5, outcome_model="linear", n_jobs=1)
        model.fit(X, PEOPLE["amount"], PEOPLE["treated"], **design)
        return {"average": model.scores_.average(), "effects": model.effects_.to_dict("records")}

    return figures


def regression_forest(design):
    forest = fw.RegressionForest(60, n_jobs=1).fit(X, PEOPLE["effect"], **design)
    return forest.predict_interval(X[:20]).to_dict("records")


def hazard(design):
    rows = PEOPLE[["age", "treated", "time", "died"]]
    model = fw.HazardBooster(1, 5, max_bins=8, n_jobs=1)
    model.fit(rows, stop="time", event="died", **design)
    rows = rows.assign(**design)
    judged, profile = model.validate(rows), model.profile(rows, "age")
    curves = (each.to_frame().to_dict("records") for each in (judged.auc, profile))
    return [judged.log_likelihood, *curves]


def published_scans(stage):
    found, _ = scans.published_findings(
        stage, ["cass", "mcass", "wcass"], ["benefit"], replicates=19
    )
    return scans.Scans(found, 11)


def point(figure):
    """What only searches or matches has no interval, and so takes weights alone."""
    return lambda design: {"estimate": float(figure(design.get("sample_weight")))}


REWARDS = np.column_stack([np.zeros(len(X)), PEOPLE["effect"] + 0.5])
CHANCE = 0.3 + PEOPLE["age"] / 250
POINTS = {
    "PolicyTree": lambda w: fw.PolicyTree(2).fit(X, REWARDS, w).predict(X).mean(),
    "scan_subsets": lambda w: fw.scan_subsets(X, PEOPLE["event"], sample_weight=w).score,
    "balance": lambda w: (
        fw.balance(
            X,
            PEOPLE["treated"],
            fw.propensity_weights(PEOPLE["treated"], CHANCE, sample_weight=w),
            w,
        ).worst
    ),
}
CASES = {
    "CausalForest": effect_model(fw.CausalForest(60)),
    "DMLLearner": effect_model(fw.DMLLearner()),
    "DRLearner": effect_model(fw.DRLearner()),
    "ForestDML": effect_model(fw.ForestDML(60)),
    "EffectStack": effect_model(fw.EffectStack()),
    "RegressionForest": regression_forest,
    "HazardBooster": hazard,
    **{f"averages, {each}": on_everyone(averages.PART, each) for each in QUESTIONS},
    "survival curves": on_everyone(events.SURVIVAL, "time"),
    "pairs of arms": on_everyone(shapes.ARMS, "arms"),
    "dose response": on_everyone(shapes.DOSE_RESPONSE, "dose"),
    "sensitivity": on_everyone(sensitivity.PART, "event"),
    "variation and targeting curves": after_the_verdict(variation.run),
    "groups and tree": after_the_verdict(groups.run),
    "uplift and risk": on_the_split(responders.run),
    "subgroups": after_the_verdict(subgroup_effects),
    "published scans": on_the_split(published_scans),
    "policies": after_the_verdict(policies.run),
    **{name: point(figure) for name, figure in POINTS.items()},
}


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))
    else:
        yield path, value


def flat(result):
    return dict(leaves(plain(result, Disclosure())))


def moved(first, second):
    """The figures that differ by more than rounding, with both values."""

    def same(a, b):
        are_floats = isinstance(a, float) and isinstance(b, float)
        return math.isclose(a, b, rel_tol=1e-7, abs_tol=1e-10) if are_floats else a == b

    pairs = {key: (first.get(key), second.get(key)) for key in first | second}
    return {key: pair for key, pair in pairs.items() if not same(*pair)}


@pytest.mark.parametrize("case", CASES)
def test_each_part_of_the_design_acts_and_the_scale_of_weights_does_not(case):
    full = flat(CASES[case](FULL))
    rescaled = flat(CASES[case](FULL | {"sample_weight": PEOPLE["weight"] * 1234.567}))
    assert not moved(full, rescaled)
    moved_by = {"sample_weight": "estimate", "cluster": "upper", "strata": "upper"}
    for argument in ["sample_weight"] if case in POINTS else moved_by:
        other = flat(CASES[case]({name: each for name, each in FULL.items() if name != argument}))
        # No design moves a policy's gain over itself, a constant's AUROC, or a risk's ceiling.
        shared = [key for key in other if key[-1] == moved_by[argument] and full.get(key)]
        keys = [key for key in shared if round(full[key], 12) not in (0, 0.5, 1)]
        assert keys, argument
        assert not set(keys) - set(moved(full, other)), argument


@pytest.mark.parametrize("case", list(CASES)[:5])
def test_they_act_in_the_right_direction(case):
    designs = [{name: FULL[name] for name in list(FULL)[:k]} for k in range(4)]
    bare, weighted, clustered, stratified = (CASES[case](design) for design in designs)
    for found, weights in ((bare, None), (weighted, PEOPLE["weight"])):
        truth = np.average(PEOPLE["effect"], weights=weights)
        individual = np.mean([each["estimate"] for each in found["effects"]])
        assert [found["average"].estimate, individual] == pytest.approx([truth] * 2, abs=0.3)
    assert clustered["average"].se > 1.5 * max(weighted["average"].se, stratified["average"].se)


@pytest.mark.parametrize(
    ("study", "options"),
    [
        (fw.analyze, QUESTIONS["event"] | SHARED),
        (fw.scan, {"treatment": "treated", "outcome": "amount"} | SHARED),
        (fw.analyze_hazard, {"stop": "time", "event": "died", "covariates": list(X), "jobs": 1}),
    ],
    ids=["analyze", "scan", "hazard"],
)
def test_rescaling_the_weights_changes_no_result_of_a_whole_study(study, options):
    tables = (PEOPLE.assign(weight=PEOPLE["weight"] * scale) for scale in (1, 1234.567))
    first, second = (flat(study(table, **options, **COLUMNS)) for table in tables)
    assert not moved(first, second)


def test_few_clusters_get_a_t_interval():
    table = PEOPLE.assign(site=PEOPLE["site"] % 6)
    study = fw.analyze(table, treatment="treated", outcome="amount", cluster="site", **SHARED)
    found = study.average
    assert found.upper - found.estimate == pytest.approx(stats.t.ppf(0.975, 5) * found.se)
    assert "too small" in study.summary()
