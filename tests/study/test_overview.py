import json
import re

import numpy as np
import pandas as pd
import pytest

from forwhom.adjust.description import correlations, summarise
from forwhom.adjust.nuisance import Learners
from forwhom.data.features import Column, Features
from forwhom.report import framing
from forwhom.report.blocks import Report, Table
from forwhom.report.disclosure import Disclosure
from forwhom.report.page import render
from forwhom.report.participants import characteristics_table
from forwhom.study import adjustment, assumptions, averages, participants, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions
from forwhom.study.output import plain
from forwhom.study.part import entries_of, run_parts, sections_of


def people(n=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(60, 10, n), "sex": rng.choice(["f", "m"], n)})
    table["w"] = 1.0 * (rng.random(n) < 0.3 + 0.4 * (table["age"] > 60))
    table["y"] = table["age"] / 10 - 2 * table["w"] + rng.normal(size=n)
    table["event"] = 1 * (rng.random(n) < 0.6 - 0.3 * table["w"])
    table["days"] = rng.exponential(100, n)
    table["arm"] = rng.choice(["A", "B", "C"], n)
    table["mg"] = rng.gamma(5, 2, n)
    return table


def overview_of(table, **options):
    """The overview's files, its summary and its numbers, as they would be written."""
    roles = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": "age,sex"}
    options = AnalyzeOptions.parse(roles | options | {"jobs": 1})
    adjusted = prepare.adjust(table, options, Learners("linear", "linear"))
    parts = [each.PART for each in (participants, averages, adjustment, assumptions)]
    analysis = run_parts(parts, Analysis(options, adjusted))
    facts = framing.facts(
        adjusted.described, analysis.found["participants"].flow.n, analysis.wording
    )
    report = Report(analysis.wording.question, sections_of(parts, analysis), facts)
    disclosure = analysis.wording.disclosure
    return render(report, disclosure), report, plain(entries_of(parts, analysis), disclosure)


def visible(html):
    return re.sub(r"<style.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["w lowers mean y by", "a benefit", "Adjusted, in the treated"]),
        ({"better": "higher", "target": "treated"}, ["Among the treated, w lowers", "a harm"]),
        ({"outcome": "event"}, ["percentage points", "Risk ratio", "to benefit one"]),
        ({"treatment": "arm", "control": "B"}, ["set against arm = B"]),
        ({"treatment": "mg", "dose": True}, ["each extra unit of mg", "A straight line"]),
        (
            {"outcome": "event", "time": "days", "horizon": 90},
            [
                "time free of the event in the first 90 days",
                "more is better",
                "Independent censoring",
            ],
        ),
        ({"propensity": 0.5}, ["assigned at random", "same chances"]),
    ],
)
def test_each_kind_of_study_is_put_in_its_own_words(options, expected):
    files = overview_of(people(), **options)[0]
    text = visible(files["report.html"] + files["supplement.html"])
    assert [phrase for phrase in expected if phrase not in text] == []
    assert not re.search(r"\b(nan|None|inf)\b", text)


def test_no_total_gives_away_a_few_missing_outcomes_or_treatments():
    table = people(437)
    table.loc[:2, "y"] = table.loc[3:6, "w"] = np.nan
    files, _, numbers = overview_of(table)
    assert numbers["n"] == sum(numbers["flow"]["arms"].values()) == 430
    text = visible(files["report.html"]) + json.dumps(numbers)
    assert not re.search(r"(?<![\d.])43[1-9]\b", text)
    assert "Fewer than 11 without an outcome" in text
    shown = overview_of(table, min_cell=0)[2]["flow"]
    assert (shown["rows"], shown["outcome_missing"]) == (437, 3)


def test_poor_overlap_says_who_was_left_out():
    table = people(1500)
    table["frail"] = np.where(np.arange(1500) < 400, "yes", "no")
    table.loc[:399, "w"] = 0
    _, report, numbers = overview_of(table, covariates="age,sex,frail")
    assert "Among people who could have had either arm" in report.summary()
    assert re.search("frail is yes.*They are left out", report.summary())
    left_out = numbers["flow"]["without_counterpart"]
    assert left_out == pytest.approx(400, abs=10)
    assert report.named(Table)["characteristics"].frame.iloc[0, -1] == f"{1500 - left_out:,}"
    assert "extrapolation" in overview_of(table, covariates="age,frail", target="all")[1].summary()


def test_a_covariate_with_nothing_safe_to_draw_is_passed_over():
    table = people().assign(seldom=np.nan)
    table.loc[:7, "seldom"] = np.arange(8.0)
    table["flag"] = np.where(np.arange(400) < 3, 7, 0)
    files = overview_of(table, covariates="flag,seldom,age")[0]
    assert re.findall(r">(\w+), before<", files["figures/covariate-distributions.svg"]) == ["age"]


def table_one(frame, group):
    features = Features.of(frame)
    columns = zip(features.columns, features.values.T, strict=True)
    summaries = [summarise(*each, group, 2, np.ones(len(frame))) for each in columns]
    table = characteristics_table(summaries, ["No", "Yes"], False, Disclosure())
    return {row[0].strip(): list(row[1:]) for row in table.frame.itertuples(index=False)}


def test_table_one_counts_gaps_pools_rare_levels_and_hides_few():
    group = np.arange(200) % 2
    frame = pd.DataFrame(
        {
            "age": np.where(np.arange(200) < 40, np.nan, np.arange(200)),
            "site": ["north"] * 100 + ["south"] * 70 + [f"clinic {k}" for k in range(30)],
            "rare": np.arange(200) < 6,
            "one": np.where(np.arange(200) < 8, np.arange(200), np.nan),
        }
    )
    rows = table_one(frame[["age", "site", "rare"]].astype({"rare": float}), group)
    assert rows["age"] == ["119.0 (46.5)", "120.0 (46.5)", "119.5 (46.3)"]
    assert rows["missing"] == ["20 (20.0)", "20 (20.0)", "40 (20.0)"]
    assert rows["other values"] == ["15 (15.0)", "15 (15.0)", "30 (15.0)"]
    assert rows["rare = 1"] == ["*"] * 3
    skewed = pd.DataFrame({"crp": [*range(199), 1e6], "ward": ["a"] * 120 + ["b"] * 77 + ["c"] * 3})
    rows = table_one(skewed, group)
    assert (rows["crp"][-1], rows["b, or rarer"][-1]) == ("99 [49 to 149]", "80 (40.0)")
    rows = table_one(frame[["one"]], group)
    assert rows["one"] == rows["missing"] == ["*"] * 3
    assert table_one(frame[["age"]], 1 * (np.arange(200) > 194))["People"] == ["200"]


def test_weights_act_as_copies_of_rows_in_summaries_and_correlations():
    rng = np.random.default_rng(1)
    values = rng.normal(size=(80, 3)) @ rng.normal(size=(3, 3)) + 1e6
    values[rng.random(values.shape) < 0.2] = np.nan
    weights = rng.integers(1, 4, 80)
    copies = pd.DataFrame(values.repeat(weights, axis=0))
    np.testing.assert_allclose(correlations(Features.of(values), weights / 7), copies.corr())
    summary = summarise(Column("x", "x"), values[:, 0], np.zeros(80, int), 1, weights / 7)
    assert summary.means[-1] == pytest.approx(copies[0].mean(), abs=1e-8)
    assert summary.deviations[-1] == pytest.approx(copies[0].std(), rel=0.01)
