import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import forwhom as fw
from forwhom.adjust.nuisance import Learners
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions

ROLES = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": "age", "jobs": 1}


def hospitals(n=1200, count=30, seed=0):
    """The drug does nothing. Hospitals that use it more have longer stays."""
    rng = np.random.default_rng(seed)
    place, habit, age = rng.integers(count, size=n), rng.normal(size=count), rng.normal(60, 9, n)
    w = rng.random(n) < special.expit(habit[place] + (age - 60) / 20)
    y = 1.5 * habit[place] + age / 10 + rng.normal(size=n)
    return pd.DataFrame({"hospital": [f"H{k}" for k in place], "age": age, "w": w, "y": y})


def adjusted(table, **options):
    chosen = AnalyzeOptions.parse(ROLES | options)
    return prepare.adjust(table, chosen, Learners(default=("constant", "linear")))


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (30, {"cluster": "hospital"}),
        (30, {"cluster": "hospital", "covariates": "age,hospital"}),
        (4, {"strata": "hospital", "covariates": "all"}),
        (40, {"strata": "hospital"}),
        (300, {"covariates": "age,hospital"}),
    ],
)
def test_places_are_adjusted_for_however_they_are_named(count, options):
    table = hospitals(3000, count)
    found = adjusted(table, **options).whole.scores.average()
    assert table.groupby("w").y.mean().diff().iloc[1] > 0.4
    assert abs(found.estimate) < 3 * found.se < 0.2


def test_the_report_says_so_and_shows_the_balance():
    study = fw.analyze(hospitals(190, 14), **ROLES, cluster="hospital")
    assert "Treatment differed by hospital" in study.summary()
    (term,) = (row for row in study.to_dict()["balance"] if row["term"].startswith("hospital"))
    assert abs(term["after"]) < term["before"] / 2


def test_estimators_adjust_for_the_cluster():
    table = hospitals()
    forest = fw.CausalForest(100, n_jobs=1)
    forest.fit(table[["age"]], table.y, table.w, cluster=table.hospital)
    assert abs(forest.scores_.average().estimate) < 0.2
    assert abs(forest.effects_.estimate.mean()) < 0.2


def test_a_cluster_that_decides_the_treatment_is_left_alone():
    table = hospitals()
    table["w"] = table.hospital.str[1:].astype(int) % 2
    found = adjusted(table.assign(y=table.y + 2 * table.w), cluster="hospital")
    assert not found.scorer.fitter.places.each
    average = found.whole.scores.average()
    assert average.lower < 2 < average.upper
    assert average.se > 0.35


def test_pairs_given_as_strata_agree_with_a_paired_test():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"pair": np.arange(160) // 2, "w": np.arange(160) % 2})
    table["age"] = rng.normal(50, 10, 160)
    table["y"] = 3 * rng.normal(size=80)[table.pair] + 0.7 * table.w + rng.normal(size=160)
    found = adjusted(table, strata="pair", propensity=0.5).whole.scores.average()
    paired = stats.ttest_rel(table.y[1::2], table.y[::2]).confidence_interval()
    assert (found.lower, found.upper) == pytest.approx(paired, abs=0.06)


def test_balance_counts_every_level_of_a_large_category():
    table = hospitals(4000, 200)
    found = fw.balance(table[["hospital"]], table.w * 1, np.ones(4000))
    assert found.unbalanced[0] == "hospital: treatment of the others there"
