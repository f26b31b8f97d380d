from dataclasses import replace

import numpy as np
import pytest
from known_scores import known_scores, old_in_a_or_c
from numpy.testing import assert_allclose, assert_array_equal

from forwhom import InputError
from forwhom.effects.heterogeneity import calibration, linear_projection, sequential_effects

sm = pytest.importorskip("statsmodels.api")

DESIGNS = {
    "plain": {},
    "weights": {"weights": 1 + np.arange(900) % 3},
    "clusters": {"cluster": np.arange(900) // 9},
}


def oracle(terms, outcome, design):
    root = np.sqrt(design.weights)
    model = sm.OLS(outcome * root, np.asarray(terms, float) * root[:, None])
    if design.is_clustered:
        return model.fit(cov_type="cluster", cov_kwds={"groups": design.clusters})
    return model.fit(cov_type="HC3")


@pytest.mark.parametrize("design", DESIGNS)
def test_calibration_equals_statsmodels(design):
    table, scores = known_scores(900, old_in_a_or_c, **DESIGNS[design])
    predicted = old_in_a_or_c(table)
    (y, w), mean = scores.residuals(), np.average(predicted, weights=scores.design.weights)
    fit = oracle(np.column_stack([w * mean, w * (predicted - mean)]), y, scores.design)
    found = calibration(scores, predicted)
    assert_allclose(found.to_frame()[["estimate", "se"]].T, [fit.params, fit.bse], rtol=1e-9)
    assert found.differences.lower < 1 < found.differences.upper


@pytest.mark.parametrize("design", DESIGNS)
def test_projection_equals_statsmodels(design):
    table, scores = known_scores(900, lambda table: table["age"] / 20, **DESIGNS[design])
    fit = oracle(sm.add_constant(table[["age", "noise"]]), scores.effect, scores.design)
    found = linear_projection(scores, table[["age", "noise"]]).to_frame()
    assert_allclose(found[["estimate", "se"]].T, [fit.params, fit.bse], rtol=1e-9)
    assert found["corrected_p"]["age"] < 0.001 < found["corrected_p"]["noise"]


def test_projection_leaves_out_terms_that_a_few_people_decide():
    table, scores = known_scores(900, old_in_a_or_c)
    table = table.assign(rare=np.arange(900) < 3, same=7.0, sex=["f", "m", "m"] * 300)
    found = linear_projection(scores, table[["rare", "same", "sex", "crp"]])
    assert list(found.corrected_p) == ["sex: f (against m)", "crp", "crp: missing"]


def test_a_constant_prediction_has_no_slope():
    found = calibration(known_scores(300, lambda _: 0.7)[1], np.full(300, 0.7))
    assert found.differences is None and found.p_value == 1


def test_a_folds_ranking_owes_nothing_to_its_own_or_later_outcomes():
    table, scores = known_scores(600, old_in_a_or_c)
    first, folds = sequential_effects(scores, table, n_jobs=1)
    outcome = np.where(folds >= 2, -scores.outcome, scores.outcome)
    changed = replace(scores, outcome=outcome, expected=scores.expected[::-1])
    second = sequential_effects(changed, table, n_jobs=2)[0]
    assert_array_equal(first[folds <= 2], second[folds <= 2])
    assert (first != second)[folds > 2].all()


def test_covariates_of_other_people_are_refused():
    table, scores = known_scores(100, old_in_a_or_c)
    with pytest.raises(InputError, match="50 rows"):
        sequential_effects(scores, table[:50])
