"""The AUC, the Kaplan-Meier curve and the solver, each against an outside oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from statsmodels.duration.survfunc import SurvfuncRight

from forwhom.core.auc import linearized_auc
from forwhom.core.design import Design
from forwhom.core.kaplan_meier import KaplanMeier
from forwhom.core.least_squares import fit_least_squares

RNG = np.random.default_rng(0)
TIED, IS_CASE, WEIGHTS = RNG.integers(1, 12, 200) * 1.0, RNG.random(200) < 0.4, RNG.random(200)


def test_auc_with_ties_and_weights():
    area, _ = linearized_auc(TIED, IS_CASE, ~IS_CASE, Design.of(200, WEIGHTS))
    assert area == pytest.approx(roc_auc_score(IS_CASE, TIED, sample_weight=WEIGHTS))


def test_auc_influence_is_the_effect_of_one_weight():
    area, influence = linearized_auc(TIED, IS_CASE, ~IS_CASE, Design.of(200))
    moved = roc_auc_score(IS_CASE, TIED, sample_weight=1 + 1e-6 * (np.arange(200) == 7))
    assert influence[7] / 200 == pytest.approx((moved - area) / 1e-6, rel=1e-4)


def test_auc_within_folds_ignores_their_levels():
    folds = np.arange(200) % 2
    areas = [
        linearized_auc(TIED + shift * folds, IS_CASE, ~IS_CASE, Design.of(200), folds)[0]
        for shift in (0, 50)
    ]
    assert areas[0] == pytest.approx(areas[1])


def test_kaplan_meier_and_its_censoring_weights():
    curve = KaplanMeier.of(TIED, IS_CASE, WEIGHTS)
    oracle = SurvfuncRight(TIED, IS_CASE, freq_weights=WEIGHTS)
    assert_allclose(curve.survival(oracle.surv_times), oracle.surv_prob)
    # Weighting each event by the inverse chance of having been followed gives the same curve.
    mass = WEIGHTS * IS_CASE / curve.uncensored_before(TIED) / WEIGHTS.sum()
    assert_allclose([1 - mass[t >= TIED].sum() for t in oracle.surv_times], oracle.surv_prob)


@pytest.mark.parametrize("penalty", [0.0, 3.0])
def test_least_squares(penalty):
    terms, targets = RNG.normal(size=(200, 3)), RNG.normal(size=(200, 2))
    oracle = Ridge(penalty, fit_intercept=False).fit(terms, targets, sample_weight=WEIGHTS)
    assert_allclose(fit_least_squares(terms, targets, WEIGHTS, penalty), oracle.coef_.T)


def test_a_repeated_or_empty_term_gets_nothing_whatever_the_units():
    x = TIED * 1e-9
    terms = np.column_stack([np.full(200, 1e6), x, np.zeros(200), 2 * x])
    assert_allclose(fit_least_squares(terms, 1 + TIED, WEIGHTS), [1e-6, 1e9, 0, 0])
