import numpy as np
import pandas as pd
import pytest
from effects.brute_shapley import brute_shapley

import forwhom as fw
from forwhom.effects.shapley import explain

QUICK = {"outcome_model": "curved", "propensity_model": 0.5, "n_jobs": 1}


@pytest.fixture(scope="module")
def study():
    rng, n = np.random.default_rng(0), 700
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"], index=np.arange(n) + 100)
    X["ward"], w = rng.choice(["A", "B", "C"], n), rng.integers(0, 2, n)
    y = w * (X["a"] * (1 + (X["b"] > 0)) + (X["ward"] == "C")) + 0.3 * rng.normal(size=n)
    return X.assign(c=X["c"].mask(X["c"] > 1)), y, w


@pytest.fixture(scope="module")
def forest(study):
    return fw.CausalForest(100, **QUICK).fit(*study)


@pytest.mark.parametrize(
    "kind", [fw.EffectStack, fw.DMLLearner, fw.DRLearner, fw.ForestDML, fw.CausalForest]
)
def test_values_add_up_and_are_close_to_brute_force(kind, study):
    model = kind(**QUICK, **({"n_trees": 100} if "Forest" in kind.__name__ else {})).fit(*study)
    X = study[0][:30]
    found = explain(model, X, n_jobs=1)
    assert list(found.values.columns) == list(X.columns) and found.values.index.equals(X.index)
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base, model.predict(X), atol=1e-6)
    exact = brute_shapley(model, X, X)
    assert np.linalg.norm(found.values - exact) < 0.01 * np.linalg.norm(exact)


def test_an_additive_model_is_exact_with_one_draw_and_weights(study):
    model, X = fw.DMLLearner(**QUICK).fit(*study), study[0][:50]
    weights = 1.0 + (X["a"] > 0)
    found = explain(model, X, sample_weight=weights, draws=1)
    slope = model.coefficients_["a"].estimate
    expected = slope * (X["a"] - np.average(X["a"], weights=weights))
    np.testing.assert_allclose(found.values["a"], expected, atol=1e-10)


def test_one_person_against_a_background_equals_the_shap_librarys_exact_values(study, forest):
    shap = pytest.importorskip("shap")
    X = study[0]
    found = explain(forest, X[:1], X[1:21], n_jobs=1)
    background = explain(forest, X[1:21], draws=1).features

    def predict(values):
        return forest.predict(type(background)(background.columns, values))

    exact = shap.KernelExplainer(predict, background.values)
    values = exact.shap_values(found.features.values, silent=True, l1_reg=False)
    np.testing.assert_allclose(found.values, values, atol=0.005)
    converted = found.to_shap()
    assert converted.feature_names == list(X.columns)
    assert converted.base_values[0] == pytest.approx(exact.expected_value)


def test_threads_change_nothing(study, forest):
    one, two = (explain(forest, study[0][:200], draws=5, n_jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.values, two.values, check_exact=True)


def test_a_breakdown_and_the_figures(study, forest):
    found = explain(forest, study[0][:60], draws=4)
    assert found.importance.index[0] == "a"
    person = found.person(3)
    assert person.base + person.table["contribution"].sum() == pytest.approx(person.prediction)
    assert person.table["value"]["ward"] == study[0]["ward"].iloc[3]
    assert len(person.plot().patches) == len(found.plot().patches) == 4
    assert [len(dots.get_offsets()) for dots in found.plot(kind="beeswarm").collections] == [60] * 4


def test_one_row_alone_is_refused(study, forest):
    with pytest.raises(fw.InputError, match="background"):
        explain(forest, study[0][:1])
