import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from forwhom import InputError
from forwhom.core.multiplicity import band_multiplier, correct, joint_test, romano_wolf

P = np.array([0.04, 0.004, 0.3, 0.02])


@pytest.mark.parametrize(
    ("method", "oracle", "slack"),
    [("holm", "holm", 0), ("bonferroni", "bonferroni", 0), ("romano-wolf", "holm-sidak", 0.006)],
)
def test_independent_tests_match_statsmodels(method, oracle, slack):
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    expected = multitest.multipletests(P, method=oracle)[1]
    assert_allclose(correct(P, np.diag([1.0, 4, 9, 0.1]), method), expected, atol=slack + 1e-12)


@pytest.mark.parametrize("one_sided", [False, True])
def test_copies_of_one_test_cost_nothing(one_sided):
    assert_allclose(romano_wolf([0.03] * 5, np.ones((5, 5)), 0, one_sided), 0.03, atol=0.005)


def test_pairwise_differences_follow_the_studentized_range():
    pairs = np.array([np.eye(4)[a] - np.eye(4)[b] for a in range(4) for b in range(a)])
    tukey = stats.studentized_range.ppf(0.95, 4, np.inf) / np.sqrt(2)
    assert band_multiplier(pairs @ pairs.T, np.inf) == pytest.approx(tukey, abs=0.04)


def test_the_joint_test_is_hotellings():
    sample = np.random.default_rng(0).normal(0.3, 1, (20, 3))
    mean, covariance = sample.mean(axis=0), np.cov(sample.T) / 20
    statistic = mean @ np.linalg.solve(covariance, mean) * 17 / (3 * 19)
    assert joint_test(mean, covariance, 19) == pytest.approx(stats.f.sf(statistic, 3, 17))
    twice = [0, 1, 2, 2]
    again = joint_test(mean[twice], covariance[np.ix_(twice, twice)], 19)
    assert again == pytest.approx(joint_test(mean, covariance, 19))


def test_an_unknown_correction_is_refused():
    with pytest.raises(InputError, match="holm"):
        correct(P, np.eye(4), "fdr")
