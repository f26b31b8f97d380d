import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from forwhom import InputError
from forwhom.core.design import Design
from forwhom.effects.curves import area_difference, linearized_area, targeting_curves


def draw(seed, n=400, tied=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return 1 + 2 * x + rng.normal(size=n), np.round(x) if tied else x, rng


@pytest.mark.parametrize("tied", [False, True])
def test_curves_and_areas_follow_their_definitions(tied):
    benefit, priority, _ = draw(0, 2000, tied)
    shared = pd.Series(benefit).groupby(priority).transform("mean").to_numpy()
    k = np.arange(1, 2001)
    toc = np.cumsum(shared[np.argsort(-priority)]) / k - benefit.mean()
    curves = targeting_curves(benefit, priority)
    assert_allclose(curves.curve("toc")["estimate"], toc[99::100], atol=1e-10)
    assert curves.qini_area.estimate == pytest.approx(np.mean(toc * k / 2000))
    assert curves.autoc.estimate == pytest.approx(toc.mean(), rel=0.002)


def test_a_weight_counts_as_that_many_rows():
    benefit, priority, rng = draw(1, 1000, tied=True)
    copies = rng.integers(0, 4, 1000)
    weighted = targeting_curves(benefit, priority, Design.of(1000, copies))
    repeated = targeting_curves(benefit.repeat(copies), priority.repeat(copies))
    assert_allclose(weighted.curve("qini")["estimate"], repeated.curve("qini")["estimate"])
    assert weighted.autoc.estimate == pytest.approx(repeated.autoc.estimate)


@pytest.mark.parametrize("tied", [False, True])
def test_errors_match_the_spread_over_clustered_weighted_studies(tied):
    found = []
    for seed in range(250):
        benefit, priority, rng = draw(seed, 300, tied)
        design = Design.of(600, rng.uniform(0.5, 2, 600), np.arange(600) // 2)
        benefit, priority, noise = benefit.repeat(2), priority.repeat(2), rng.normal(size=600)
        curves = targeting_curves(benefit, priority, design)
        paired = area_difference(benefit, priority, priority + noise, design)
        figures = curves.autoc, curves.qini_area, curves.toc[3], curves.toc[12], paired
        found.append([(each.estimate, each.se) for each in figures])
    estimates, errors = np.transpose(found)
    assert_allclose(errors.mean(axis=1), estimates.std(axis=1), rtol=0.13)


def test_a_flat_ranking_gains_nothing():
    curves = targeting_curves(draw(0)[0], np.zeros(400))
    assert not curves.to_frame().to_numpy().any()
    assert curves.qini_area.p_value == curves.autoc.p_value == 1


def test_a_priority_with_gaps_is_refused():
    with pytest.raises(InputError, match="priority"):
        linearized_area([1.0, 2.0], [1.0, np.nan])
