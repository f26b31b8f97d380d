import numpy as np
import pytest

from forwhom.adjust.linear import LinearLearner
from forwhom.adjust.pairs import clear_pairs, product_strength
from forwhom.core.design import Design
from forwhom.data.features import Features


@pytest.mark.parametrize("unit", [1e-25, 1.0, 1e25])
def test_strength_equals_a_sum_for_each_pair(unit):
    rng = np.random.default_rng(0)
    table, residuals = rng.normal(size=(4, 50)), rng.normal(size=50)
    terms = [[a * b * residuals for b in table] for a in table]
    twin = np.sum(terms, axis=2) ** 2 / np.sum(np.square(terms), axis=2)
    np.testing.assert_allclose(product_strength(table, unit * residuals), twin, atol=1e-4)


def test_noise_seldom_shows_a_pair():
    rng = np.random.default_rng(0)
    draws = ((rng.exponential(size=(40, 300)) - 1, rng.standard_t(3, 300)) for _ in range(100))
    assert sum(len(clear_pairs(product_strength(*each), range(40))) for each in draws) < 15


def test_the_curved_learner_finds_a_product_of_columns_that_do_nothing_alone():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, (2000, 60))
    truth = x[:, :8].sum(axis=1) + x[:, 31] * x[:, 52]
    y = truth[:1000] + rng.normal(size=1000)
    model = LinearLearner(curved=True).fit(Features.of(x[:1000]), y, Design.of(1000))
    assert model.pairs_[0].tolist() == [31, 52]
    assert np.mean((model.predict(Features.of(x[1000:])) - truth[1000:]) ** 2) < 0.25


def test_people_with_next_to_no_weight_choose_no_pair():
    rng = np.random.default_rng(0)
    x, counts = rng.uniform(-1.7, 1.7, (2000, 20)), np.arange(2000) < 1000
    y = x[:, :8].sum(axis=1) + ~counts * x[:, 11] * x[:, 15] + rng.normal(size=2000)
    design = Design.of(2000, np.where(counts, 1, 1e-6))
    assert not len(LinearLearner(curved=True).fit(Features.of(x), y, design).pairs_)
