import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from forwhom.adjust.comparison import compare_propensity_models
from forwhom.core.errors import InputError


def two_normals(n):
    """The arms' covariate is N(0, 1) and N(1, 1), so every measure has a known value."""
    rng = np.random.default_rng(0)
    w = rng.integers(0, 2, n)
    X = pd.DataFrame({"x": rng.normal(w), "site": rng.choice(list("abc"), n)})
    return X, w, expit(X.x.to_numpy() - 0.5)


def test_measures_equal_their_oracles():
    X, w, e = two_normals(20_000)
    found = compare_propensity_models(X, w, {"true": e}).candidates["true"]
    assert found.auc == pytest.approx(roc_auc_score(w, e))
    assert found.ks == pytest.approx(stats.ks_2samp(e[w == 0], e[w == 1]).statistic)
    assert found.overlap_index == pytest.approx(2 * stats.norm.cdf(-0.5), abs=0.015)
    assert found.mean_stabilised_weight == pytest.approx(1, abs=0.01)
    weights = np.random.default_rng(1).uniform(1, 9, len(w))
    found = compare_propensity_models(X, w, {"true": e}, sample_weight=weights).candidates["true"]
    assert found.auc == pytest.approx(roc_auc_score(w, e, sample_weight=weights))


def test_the_index_prefers_a_model_that_knows_nothing_and_balance_does_not():
    X, w, e = two_normals(4000)
    models = {"true": e, "coin": 0.5}
    assert compare_propensity_models(X, w, models).chosen == "true"
    assert compare_propensity_models(X, w, models, choose_by="upi").chosen == "coin"


def test_our_models_and_the_users_are_cross_fitted_side_by_side():
    X, w, e = two_normals(1500)
    models = {name: name for name in ("logistic", "boosted", "forest")}
    models["mine"] = LogisticRegression()
    labelled = np.where(w, "drug", "none")
    found = compare_propensity_models(X, labelled, models, treated="drug", n_jobs=1)
    table = found.to_frame()
    assert list(table.model) == list(models) and table.chosen.sum() == 1
    assert table.auc.between(0.7, roc_auc_score(w, e) + 0.01).all()
    assert found.balance.worst < 0.1 and found.balance.arms == ("none", "drug")


def test_xgboost_is_accepted():
    xgboost = pytest.importorskip("xgboost")
    X, w, _ = two_normals(1500)
    model = xgboost.XGBClassifier(n_estimators=30, max_depth=2, n_jobs=1)
    assert compare_propensity_models(X, w, {"xgboost": model}).balance.worst < 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [({"models": ["svm"]}, "Choose from logistic"), ({"choose_by": "auc"}, "'balance' or 'upi'")],
)
def test_bad_options_are_refused(options, message):
    X, w, _ = two_normals(50)
    with pytest.raises(InputError, match=message):
        compare_propensity_models(X, w, **options)
