import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate


def survey(seed, n=240):
    rng = np.random.default_rng(seed)
    cluster = rng.integers(0, 24, n)
    return Design.of(n, rng.uniform(0.2, 4, n), cluster, cluster % 3), rng.normal(
        size=n
    ) + cluster % 5


def test_a_plain_mean_is_the_t_test():
    values = np.random.default_rng(0).normal(0.4, 1, 12)
    found, test = Design.of(12).mean(values), stats.ttest_1samp(values, 0)
    assert found.p_value == pytest.approx(test.pvalue)
    assert (found.lower, found.upper) == pytest.approx(tuple(test.confidence_interval()))


@given(st.integers(0, 1000), st.integers(2, 6))
def test_folds_keep_clusters_whole_and_are_even(seed, n_folds):
    design, _ = survey(seed)
    folds = design.folds(n_folds, seed)
    pairs = np.unique(np.column_stack([design.clusters, folds]), axis=0)
    assert len(pairs) == design.n_clusters
    assert np.ptp(np.bincount(pairs[:, 1])) <= 1


def test_folds_share_out_a_rare_arm():
    arm = (np.arange(200) < 10) * 1.0
    assert np.bincount(Design.of(200).folds(5, 0, arm), arm).tolist() == [2] * 5


def test_the_bootstrap_agrees_with_the_formula():
    design, values = survey(0)
    rng = np.random.default_rng(0)
    draws = [np.average(values, weights=design.resample(rng)) for _ in range(2000)]
    assert np.std(draws) == pytest.approx(design.mean(values).se, rel=0.07)


def test_cluster_numbers_count_within_their_stratum():
    assert Design.of(8, cluster=[1, 1, 2, 2] * 2, strata=[7] * 4 + [9] * 4).n_clusters == 4


@pytest.mark.parametrize("weights", [[1, -1], [1, np.inf], [1, None], [0, 0], [1], ["a", 1]])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(InputError, match="weight"):
        Design.of(2, weights)


def test_estimates_change_scale_with_their_intervals():
    estimate = Estimate.from_se(0.5, 0.1)
    assert estimate.scaled(-2).lower == pytest.approx(-2 * estimate.upper)
    assert estimate.exp().lower == pytest.approx(np.exp(0.5 - 1.959964 * 0.1))
    assert estimate.within(0, 0.6).upper == 0.6
    assert Estimate.from_se(0, 0).p_value == 1
