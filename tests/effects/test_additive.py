import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from forwhom.cohort.curves import CurvePriors
from forwhom.data.features import Features
from forwhom.effects.additive import bases_of, fit_additive
from forwhom.forest.grow import Binned


def fitted(table, y, w):
    binned = Binned.of(Features.of(table))
    model = fit_additive(binned.codes, bases_of(binned), y, w, np.ones(len(y)))
    return model.predict(binned.codes), model.variance(binned.codes)


@given(st.integers(0, 1000))
def test_a_curves_posterior_equals_that_of_a_gaussian_process(seed):
    rng = np.random.default_rng(seed)
    bases, information, seen = rng.normal(size=(1, 6, 3)), rng.uniform(1, 9, 6), rng.normal(size=6)
    found = CurvePriors.of(bases, information).posteriors(information * seen, np.array([0.7]))
    centred = bases[0] - np.average(bases[0], axis=0, weights=information)
    prior, noise = 0.7 * centred @ centred.T, np.diag(1 / information)
    gain, certain = prior @ np.linalg.inv(prior + noise), np.ones((1, 1))
    np.testing.assert_allclose(found.mean(certain), gain @ seen, atol=1e-9)
    np.testing.assert_allclose(found.variance(certain), np.diag(prior - gain @ prior), atol=1e-9)
    curved, flat = (stats.multivariate_normal.logpdf(seen, cov=c) for c in (prior + noise, noise))
    np.testing.assert_allclose(found.evidence, curved - flat, atol=1e-9)


def test_it_recovers_a_curve_a_category_and_a_gap_within_its_own_error():
    rng, n = np.random.default_rng(0), 4000
    x, ward, gap = rng.normal(size=(n, 6)), rng.integers(0, 5, n), rng.random(n) < 0.3
    table = pd.DataFrame(x).add_prefix("x").assign(ward=np.array(list("abcde"))[ward])
    table["x1"] = table["x1"].mask(gap)
    truth, w = np.sin(1.5 * x[:, 0]) + (ward == 2) + gap, rng.choice([-0.5, 0.5], n)
    found, variance = fitted(table, truth * w + rng.normal(size=n), w)
    assert np.sqrt(np.mean((found - truth) ** 2)) < 0.18
    assert 0.3 < np.mean((found - truth) ** 2) / variance.mean() < 3


def test_it_takes_less_from_noise_than_one_free_slope_would():
    spreads = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        w = rng.choice([-0.5, 0.5], 1000)
        spreads.append(fitted(rng.normal(size=(1000, 10)), w + rng.normal(size=1000), w)[0].std())
    assert np.mean(spreads) < 2 / np.sqrt(1000)
