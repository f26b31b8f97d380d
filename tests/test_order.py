"""The order of rows and of covariates changes no number."""

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.cohort.order import row_order
from forwhom.core.design import Design
from forwhom.data.features import Features

RNG = np.random.default_rng(0)
N = 320
X = pd.DataFrame(
    {
        "sex": RNG.choice(["f", "m"], N),
        "age": RNG.integers(40, 80, N),
        "grade": RNG.integers(1, 5, N),
        "ward": RNG.choice(list("abc"), N),
    }
)
TABLE = X.assign(w=RNG.random(N) < X.age / 120, site=RNG.integers(30, size=N))
TABLE = TABLE.assign(weight=RNG.uniform(1, 3, N), y=X.grade * TABLE.w + RNG.normal(size=N))
SHUFFLED, TURNED = TABLE.sample(frac=1, random_state=0), list(X)[::-1]


def test_analyze():
    roles = {"treatment": "w", "outcome": "y", "better": "higher", "jobs": 1}
    one, other = (
        fw.analyze(table, covariates=names, cluster="site", weights="weight", **roles)
        for table, names in ((TABLE, list(X)), (SHUFFLED, TURNED))
    )
    assert one.average == other.average
    assert one.heterogeneity.p_value == other.heterogeneity.p_value
    assert one.to_dict()["importance"] == other.to_dict()["importance"]
    assert one.sensitivity.result.to_frame().equals(other.sensitivity.result.to_frame())
    pd.testing.assert_frame_equal(one.effects, other.effects.sort_index())
    assert list(other.model.feature_names_in_) == TURNED


@pytest.mark.parametrize(
    "make", [lambda: fw.CausalForest(40), lambda: fw.DRLearner(outcome_model="linear")]
)
def test_effect_models(make):
    one, other = (
        make().set_params(n_jobs=1).fit(table[names], table.y, table.w)
        for table, names in ((TABLE, list(X)), (SHUFFLED, TURNED))
    )
    pd.testing.assert_frame_equal(one.effects_, other.effects_.sort_index())
    assert np.array_equal(one.predict(X[:20]), other.predict(X[:20]))
    assert one.scores_.average().estimate == pytest.approx(other.scores_.average().estimate)
    if hasattr(one, "feature_importances_"):
        assert np.array_equal(one.feature_importances_, other.feature_importances_[::-1])
        assert X.columns[one.feature_importances_.argmax()] == "grade"


@pytest.mark.parametrize("make", [lambda: fw.RegressionForest(40, n_jobs=1), fw.RiskModel])
def test_models_of_a_mean(make):
    one, other = (
        make().fit(table[names], table.y, cluster=table.site)
        for table, names in ((TABLE, list(X)), (SHUFFLED, TURNED))
    )
    assert np.array_equal(one.predict(X), other.predict(X))


def test_folds_do_not_follow_the_outcome_of_people_who_are_alike():
    y = np.arange(5000) < 2500
    order = row_order(Features.of(np.zeros((5000, 1))), [y])
    shares = np.bincount(Design.of(5000).folds(5, 0), y[order]) / 1000
    assert abs(shares - 0.5).max() < 0.05
