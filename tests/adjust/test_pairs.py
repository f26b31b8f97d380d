import numpy as np
import pytest

from forwhom.adjust.pairs import clear_pairs, product_strength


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
