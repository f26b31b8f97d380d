import numpy as np
import pandas as pd
import pytest
from scipy import special

import forwhom as fw
from forwhom.adjust.nuisance import Learners
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions

ROLES = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": "all", "jobs": 1}


def pressures(n=3000, was_taken=True):
    """The drug lowers pressure by 3 in everyone. A quarter have no baseline on record."""
    rng = np.random.default_rng(0)
    age, baseline = rng.normal(65, 10, n), rng.normal(150, 15, n)
    gap = rng.random(n) < special.expit(-1.2 + (age - 65) / 20)
    seen = baseline if was_taken else np.where(gap, 140, baseline)
    w = rng.random(n) < special.expit((seen - 150) / 18)
    y = 0.8 * baseline + 0.2 * age - 5 * gap * (not was_taken) - 3 * w + rng.normal(0, 6, n)
    return pd.DataFrame({"age": age, "baseline": np.where(gap, np.nan, baseline), "w": w, "y": y})


def adjusted(table, **options):
    chosen = AnalyzeOptions.parse(ROLES | options)
    return prepare.adjust(table, chosen, Learners(default=("constant", "linear")))


@pytest.mark.parametrize("was_taken", [True, False])
def test_the_default_is_right_for_both_kinds_of_gap(was_taken):
    found = adjusted(pressures(was_taken=was_taken)).whole.scores.average()
    assert abs(found.estimate + 3) < 2.5 * found.se < 1


def test_a_gap_said_to_be_never_taken_is_a_level():
    found = adjusted(pressures(), never_taken="baseline")
    assert found.kept.all()
    assert found.whole.scores.average().estimate > -1.5, "these were lost, so it misleads"


def test_a_gap_passes_for_no_subgroup_and_everyone_is_counted():
    table = pressures(900)
    study = fw.analyze(table, **ROLES)
    assert not study.subgroups
    assert study.n == len(study.effects) == 900
    assert study.crude.estimate == pytest.approx(table.groupby("w").y.mean().diff().iloc[1])
    assert f"For {table.baseline.isna().sum()} people, baseline is missing" in study.summary()
    complete = study.comparisons[0].averages.complete_covariates
    assert complete.lower < -3 < complete.upper


def test_estimators_give_people_with_a_gap_the_right_effect():
    table = pressures()
    forest = fw.CausalForest(100, n_jobs=1).fit(table[["age", "baseline"]], table.y, table.w)
    assert forest.effects_.estimate[table.baseline.isna()].mean() == pytest.approx(-3, abs=1.5)


def test_gaps_in_harmless_columns_cost_nobody():
    rng, table = np.random.default_rng(1), pressures().dropna()
    for name, values in {"noise": 0, "steers": table.w * 0.5, "foretells": None}.items():
        column = rng.normal(size=len(table)) + (0 if values is None else values)
        table["y"] += 3 * column * (name == "foretells")
        table[name] = np.where(rng.random(len(table)) < 0.3, np.nan, column)
    assert adjusted(table).kept.all()


def test_people_for_whom_nobody_can_stand_in_are_left_out_and_named():
    table = pressures()
    found = adjusted(table.assign(baseline=table.baseline.mask(table.age >= 75)))
    (left_out,) = found.exclusions
    assert str(left_out).startswith("age is 7")
    assert left_out.people[found.untrimmed.cohort.features["age"] > 76].all()
