import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import forwhom as fw
from forwhom.core.estimate import Estimate
from forwhom.effects.benchmarking import with_benchmarks
from forwhom.effects.sensitivity import EValues, e_value, hidden_confounding

QUICK = {"outcome_model": "linear", "propensity_model": "linear", "n_jobs": 1}


def twins(n=8000, dose=False):
    """Two equally strong confounders, `seen` and `hidden`. The true effect is 0.2."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=["noise", "seen", "prognosis", "hidden"])
    push = 0.5 * (X["seen"] + X["hidden"])
    w = push + rng.normal(size=n) if dose else (rng.random(n) < expit(push)) * 1
    return X, 0.2 * w + push + X["prognosis"] + rng.normal(size=n), w


def test_e_values_of_a_harm_a_benefit_and_an_interval_across_one():
    assert e_value(4) == e_value(0.25) == pytest.approx(4 + np.sqrt(12))
    protective = EValues.of(Estimate(0.5, 0.1, 0.3, 0.8, 0.01))
    assert (protective.estimate, protective.limit) == (e_value(2), e_value(1.25))
    assert EValues.of(Estimate(1.2, 0.2, 0.9, 1.6, 0.2)).limit == 1


@pytest.mark.parametrize("dose", [False, True])
def test_a_twins_benchmark_is_near_the_bias_that_the_hidden_twin_causes(dose):
    X, y, w = twins(dose=dose)
    X = X.drop(columns="hidden")
    scores = fw.DRLearner(**QUICK).fit(X, y, w, dose=dose).scores_
    found = with_benchmarks(hidden_confounding(scores), X, scores, n_jobs=1)
    strongest = found.benchmarks[0]
    assert found.effect.lower > 0.3 and strongest.name == "seen" and strongest.shift > 0.1
    bias = found.effect.estimate - 0.2
    assert found.effect.estimate - strongest.lowest.estimate == pytest.approx(bias, rel=0.3)


def test_the_bound_at_the_hidden_confounders_true_shares_reaches_the_true_effect():
    X, y, w = twins(dose=True)
    scores = fw.DRLearner(**QUICK).fit(X.drop(columns="hidden"), y, w, dose=True).scores_
    # It has 0.25 of the dose's unexplained variance of 1.25, and 0.2 of the outcome's 1.2.
    lowest, _ = hidden_confounding(scores).bound.worst_cases(0.2 / 1.2, 0.25 / 1.25)
    assert lowest.lower < 0.2 < lowest.upper


def test_the_robustness_value_is_where_the_worst_case_is_zero():
    X, y, w = twins(2000)
    found = hidden_confounding(fw.DRLearner(**QUICK).fit(X, -y - w, w).scores_)
    assert found.bound.worst_cases(found.robustness, found.robustness)[1].estimate == pytest.approx(
        0, abs=1e-9
    )
    limit = found.bound.worst_cases(found.robustness_of_limit, found.robustness_of_limit)[1]
    assert limit.p_value == pytest.approx(0.1) and found.robustness_of_limit < found.robustness


def test_a_standardised_difference_is_converted_whatever_its_unit():
    X, y, w = twins(1000)
    one, other = (
        hidden_confounding(fw.DRLearner(**QUICK).fit(X, k * y, w).scores_) for k in (1, 50)
    )
    ratio = np.exp(0.91 * abs(one.effect.estimate) / np.std(y))
    assert one.e_values.approximate and one.e_values.estimate == pytest.approx(e_value(ratio))
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())


def test_an_arm_without_events_has_no_e_value():
    X, y, w = twins(300)
    scores = fw.DRLearner(**QUICK).fit(X, (y > 1) * w, w).scores_
    assert hidden_confounding(scores).e_values is None
