import numpy as np
import pytest
from numpy.testing import assert_allclose

from forwhom.core.design import Design
from forwhom.core.regression import least_squares

sm = pytest.importorskip("statsmodels.api")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    terms = np.column_stack([np.ones(300), rng.normal(2000, 5, 300), rng.random(300) * 1e-6])
    outcome = terms[:, 1] * 0.1 + rng.normal(size=300) * rng.random(300)
    return terms, outcome, rng.gamma(2, size=300), rng.integers(0, 25, 300)


@pytest.mark.parametrize("clustered", [False, True])
def test_errors_equal_statsmodels(rows, clustered):
    terms, outcome, weights, cluster = rows
    fit = least_squares(
        terms, outcome, Design.of(300, weights, cluster if clustered else None), "abc"
    )
    options = {"cov_type": "cluster", "cov_kwds": {"groups": cluster}}
    oracle = sm.OLS(outcome * weights**0.5, terms * weights[:, None] ** 0.5).fit(
        use_t=True, **(options if clustered else {"cov_type": "HC3"})
    )
    assert_allclose(
        fit.to_frame()[["estimate", "se", "p_value"]].T,
        [oracle.params, oracle.bse, oracle.pvalues],
        rtol=1e-5,
    )


def test_a_mask_is_the_fit_on_those_rows(rows):
    terms, outcome, weights, _ = rows
    inside = np.arange(300) % 3 > 0
    masked = least_squares(terms, outcome, Design.of(300, weights), "abc", inside)
    alone = least_squares(terms[inside], outcome[inside], Design.of(200, weights[inside]), "abc")
    assert_allclose(masked.to_frame(), alone.to_frame(), rtol=1e-6)


def test_redundant_terms_are_dropped_by_name(rows):
    terms, outcome, *_ = rows
    padded = np.column_stack([terms[:, :2], terms[:, 1] - 7, np.zeros(300), terms[:, 2]])
    fit = least_squares(padded, outcome, Design.of(300), "abxyc")
    assert (fit.names, fit.dropped) == (tuple("abc"), tuple("xy"))
    assert_allclose(fit.to_frame(), least_squares(terms, outcome, Design.of(300), "abc").to_frame())
