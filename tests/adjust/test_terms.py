import numpy as np
import pytest

from forwhom.adjust.terms import TermsLearner
from forwhom.core.design import Design
from forwhom.data.features import Features


@pytest.mark.parametrize("unit", [1e-20, 1.0])
def test_a_bend_a_step_and_a_product_are_found(unit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 10))
    truth = abs(x[:, 0]) + (x[:, 1] > 0.7) + x[:, 2] * x[:, 3]
    y = truth[:1000] + rng.normal(size=1000)
    model = TermsLearner().fit(Features.of(unit * x[:1000]), unit * y, Design.of(1000))
    assert np.mean((model.predict(Features.of(unit * x[1000:])) / unit - truth[1000:]) ** 2) < 0.1


def test_people_with_next_to_no_weight_choose_no_term():
    rng = np.random.default_rng(0)
    x, counts = rng.normal(size=(1000, 5)), np.arange(1000) < 500
    y = x[:, 0] + ~counts * 3 * x[:, 1] * x[:, 2] + 0.3 * rng.normal(size=1000)
    model = TermsLearner().fit(Features.of(x), y, Design.of(1000, np.where(counts, 1, 1e-6)))
    assert np.mean((model.predict(Features.of(x)) - x[:, 0]) ** 2) < 0.05
