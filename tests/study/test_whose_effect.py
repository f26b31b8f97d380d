import numpy as np
import pandas as pd
import pytest
from scipy import special

import forwhom as fw
from forwhom.adjust.arm_scores import aipw_scores
from forwhom.adjust.exclusions import Exclusion, Lack
from forwhom.adjust.nuisance import Learners
from forwhom.core.design import Design
from forwhom.effects.sensitivity import e_values
from forwhom.report.population import exclusion_sentences
from forwhom.report.trust import overlap_check
from forwhom.report.wording import Wording
from forwhom.study import averages, prepare, trust
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions

ROLES = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": "age,z", "jobs": 1}


def people(n=1500):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(40, 90, n), "z": rng.normal(size=n)})
    table["w"] = 1 * (rng.random(n) < special.expit(table.z))
    return table.assign(y=table.age / 10 + table.z - 2 * table.w + rng.normal(size=n))


def analysed(table, **options):
    chosen = AnalyzeOptions.parse(ROLES | options)
    analysis = Analysis(chosen, prepare.adjust(table, chosen))
    found = averages.run(analysis)
    return analysis, found[0], " ".join(averages.sections(found, analysis)[0].answers)


def test_crude_and_adjusted_are_for_the_same_people_and_each_cause_has_its_rule():
    table = people()
    table["w"] = table.w.mask(table.age >= 80, 0).mask(table.age < 48, 1)
    _, found, text = analysed(table)
    kept = table.query("48 <= age < 80")
    assert found.crude.estimate == pytest.approx(kept.groupby("w").y.mean().diff()[1], abs=0.05)
    assert "age is 80 or more" in text
    assert "age is under 48" in text
    assert "untreated and 0 treated)" in text


def test_the_head_of_the_report_counts_the_people_kept():
    table = people(190)
    study = fw.analyze(table.assign(w=table.w.mask(table.age >= 70, 0)), **ROLES)
    assert study.report.facts["People"] == f"{study.adjusted.kept.sum()} of 190"
    assert study.adjusted.kept.sum() < 150


def test_a_small_count_by_cause_leaves_the_totals_by_arm():
    table = people(400).assign(w=np.repeat([0, 1, 0, 1], [50, 50, 150, 150]))
    cohort = prepare.cohort_of(table, AnalyzeOptions.parse(ROLES))
    causes = {1: cohort.rows < 52, 0: (cohort.rows >= 52) & (cohort.rows < 100)}
    left_out = [Exclusion(Lack.ARM, arm, rows, (), (0, 0)) for arm, rows in causes.items()]
    text = exclusion_sentences(left_out, True, cohort, Wording())
    assert text.startswith("In all, 100 people (50 untreated and 50 treated)")
    assert "52" not in text


def test_untreated_people_with_no_counterpart_are_no_reason_to_trim_the_treated():
    table = people(800)
    table["w"] = table.w.mask(table.age >= 70, 0)
    analysis, found, _ = analysed(table, target="treated")
    assert analysis.adjusted.kept.all()
    assert found.without_overlap == ("all", "untreated")
    assert found.effect.adjusted.estimate == pytest.approx(-2, abs=0.3)
    targeted = analysis.adjusted.targeted.cohort
    assert np.average(targeted.features["age"] >= 70, weights=targeted.design.weights) < 0.05


def test_treated_people_with_no_counterpart_are_reckoned_among_the_treated():
    table, rng = people(), np.random.default_rng(1)
    table["w"] = 1 * (rng.random(1500) < np.where(table.age >= 87, 0.98, 0.1))
    analysis, _, text = analysed(table, target="treated")
    assert analysis.adjusted.kept.all() and analysis.adjusted.scorer.overlap.thin > 0.2
    assert "% of the treated there was next to no chance of the other arm" in text
    assert overlap_check(analysis.adjusted.scorer.overlap, False, "90", False).verdict == "Thin"


def test_conventional_estimates_adjust_for_the_places_that_ours_does():
    table, rng = people(800).assign(site=np.arange(800) % 20), np.random.default_rng(1)
    level = rng.normal(size=20)[table.site]
    table["w"] = 1 * (rng.random(800) < special.expit(level))
    analysis, _, _ = analysed(table.assign(y=2 * level + rng.normal(size=800)), cluster="site")
    assert abs(trust.run(analysis)[0]["regression"].estimate.estimate) < 0.25


def test_people_whose_outcome_is_never_recorded_have_no_overlap():
    table = people(1000)
    _, _, text = analysed(table.assign(y=table.y.mask(table.age >= 75)))
    assert text.startswith("Among people for whom age is under 75")


def test_a_refusal_names_who_and_which_column():
    table = people(400)
    with pytest.raises(fw.InputError, match=r"Next to nobody .* where age is.*The column 'age'"):
        analysed(table.assign(w=1 * (table.age.between(50, 74))))


def test_a_stated_chance_that_the_arms_contradict_is_refused():
    table = people(400).assign(w=1 * (np.arange(400) % 4 > 0))
    with pytest.raises(fw.InputError, match="a chance of 50%, but 75% had it"):
        analysed(table, propensity=0.5)
    with pytest.raises(fw.InputError, match="a chance of 50%, but 75% had it"):
        fw.DRLearner(propensity_model=0.5).fit(table[["z"]], table.y, table.w)


def test_a_thin_arm_with_no_falls_is_no_proof():
    w, falls = np.arange(1000) < 40, np.repeat([0.0, 1, 2], [962, 35, 3])
    expected, chances = np.tile([0.04, 0], (1000, 1)), np.tile([0.96, 0.04], (1000, 1))
    found = aipw_scores(falls, w * 1.0, expected, chances, Design.of(1000)).average()
    assert found.lower < 0 < found.upper


def test_missing_outcomes_do_not_change_the_spread_behind_an_e_value():
    table, chosen = people(), AnalyzeOptions.parse(ROLES)
    ratios = []
    for y in (table.y, table.y.mask(np.arange(1500) % 3 > 0)):
        scores = prepare.adjust(
            table.assign(y=y), chosen, Learners("linear", "linear")
        ).whole.scores
        ratios.append(np.log(e_values(scores).ratio.estimate) / scores.average().estimate)
    assert ratios[1] == pytest.approx(ratios[0], rel=0.07)


@pytest.mark.parametrize("varies", [False, True])
def test_a_bend_that_all_share_is_no_difference_between_people(varies):
    table, rng = people(), np.random.default_rng(1)
    table["w"] = 5 + 1.5 * table.z + rng.normal(size=1500)
    curve = table.w * (1 + table.z) if varies else -0.3 * (table.w - 5) ** 2
    table["y"] = curve + table.z + rng.normal(size=1500)
    chosen = AnalyzeOptions.parse(ROLES | {"dose": True})
    whole = prepare.adjust(table, chosen, Learners("linear", "curved")).whole
    slope = np.polyfit(whole.cohort.features["z"], whole.scores.effect, 1)[0]
    assert slope == pytest.approx(varies * 1.0, abs=0.2), "the bend alone would give -0.9"
