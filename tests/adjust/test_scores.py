import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from forwhom.adjust.arm_scores import aipw_scores
from forwhom.adjust.average import NumberNeeded, average_effect
from forwhom.adjust.crossfit import blend_weights, cross_fit
from forwhom.adjust.dose_scorer import crude_slope
from forwhom.adjust.linear import tuned_ridge
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.data.features import Features


def known(seed, n, wrong=None):
    """Scores from the true models, with one of them spoilt, and each target's true effect."""
    rng = np.random.default_rng(seed)
    x = rng.choice([-1.0, 0.0, 2.0], n)
    chance, risks = expit(x), np.column_stack([0.3 + 0.1 * x, 0.4 + 0.25 * x])
    w = (rng.random(n) < chance) * 1.0
    y = (rng.random(n) < risks[np.arange(n), w.astype(int)]) * 1.0
    risks = 0 * risks + 0.5 if wrong == "outcome" else risks
    chance = 0 * chance + 0.5 if wrong == "propensity" else chance
    return aipw_scores(
        y, w, risks, np.column_stack([1 - chance, chance]), Design.of(n), bounds=(0, 1)
    )


X = np.array([-1.0, 0.0, 2.0])
TILTS = {
    "all": X * 0 + 1,
    "treated": expit(X),
    "untreated": expit(-X),
    "overlap": expit(X) * expit(-X),
}
TRUTH = {name: np.average(0.1 + 0.15 * X, weights=tilt) for name, tilt in TILTS.items()}


@pytest.mark.parametrize("target", TRUTH)
def test_each_target_is_unbiased_with_the_right_error(target):
    found = [known(seed, 500).average(target) for seed in range(400)]
    z = np.array([(each.estimate - TRUTH[target]) / each.se for each in found])
    assert abs(z.mean()) < 0.15
    assert z.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("wrong", ["outcome", "propensity"])
@pytest.mark.parametrize("target", ["all", "treated", "untreated"])
def test_one_right_model_is_enough(wrong, target):
    assert known(0, 200_000, wrong).average(target).estimate == pytest.approx(
        TRUTH[target], abs=0.008
    )


def test_risks_ratio_and_number_needed_match_a_two_by_two_table():
    w, y = (
        np.repeat([0.0, 0, 1, 1], [52, 255, 27, 268]),
        np.repeat([1.0, 0, 1, 0], [52, 255, 27, 268]),
    )
    models = (np.tile(each, (602, 1)) for each in ([52 / 307, 27 / 295], [307 / 602, 295 / 602]))
    found = average_effect(aipw_scores(y, w, *models, Design.of(602), bounds=(0, 1)))
    assert [mean.estimate for mean in found.means] == pytest.approx([52 / 307, 27 / 295])
    katz = np.sqrt(1 / 27 - 1 / 295 + 1 / 52 - 1 / 307)
    assert found.ratio.estimate == pytest.approx(27 / 295 * 307 / 52)
    assert found.ratio.se / found.ratio.estimate == pytest.approx(katz, rel=1e-3)
    assert found.number_needed.estimate == pytest.approx(1 / (52 / 307 - 27 / 295))


def test_a_number_needed_that_may_go_either_way_has_no_upper_limit():
    found = NumberNeeded.of(Estimate(-0.1, 0.08, -0.25, 0.05, 0.2))
    assert (found.estimate, found.lower, found.upper, found.opposite) == (10, 4, None, 20)


def test_no_ratio_without_an_event_in_each_arm():
    w = np.arange(100) % 2 * 1.0
    scores = aipw_scores(
        w * (np.arange(100) < 20), w, np.full((100, 2), 0.1), np.full((100, 2), 0.5), Design.of(100)
    )
    assert average_effect(scores).ratio is None


def test_the_crude_slope_is_least_squares():
    dose, noise = np.random.default_rng(0).normal(size=(2, 50))
    found = crude_slope(dose + noise, dose, Design.of(50))
    assert found.estimate == pytest.approx(np.polyfit(dose, dose + noise, 1)[0])


def test_blend_weights_are_the_best_on_the_simplex():
    rng = np.random.default_rng(0)
    target, weights = rng.normal(size=200), rng.uniform(0.5, 2, 200)
    columns = target[:, None] * [0.9, 0.5, -1] + rng.normal(size=(200, 3))
    best = minimize(
        lambda shares: weights @ (columns @ shares - target) ** 2,
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
    )
    assert blend_weights(columns, target, weights) == pytest.approx(best.x, abs=1e-4)


@pytest.mark.parametrize("n", [8, 300])
def test_tuned_ridge_is_scikit_learn_s_at_its_penalty(n):
    rng = np.random.default_rng(0)
    matrix, weights = rng.normal(size=(n, 12)), rng.uniform(0.5, 1.5, n)
    target = matrix[:, 0] + rng.normal(size=n)
    penalty, slopes, intercept = tuned_ridge(matrix, target, weights)
    ridge = Ridge(penalty).fit(matrix, target, sample_weight=weights)
    assert [*slopes, intercept] == pytest.approx([*ridge.coef_, ridge.intercept_])


@pytest.mark.parametrize("model", ["linear", "curved", "boosted", "forest", KNeighborsRegressor(1)])
def test_cross_fitting_cannot_learn_a_cluster_from_itself(model):
    rng = np.random.default_rng(0)
    cluster = np.arange(600) // 10
    features, target = Features.of(rng.normal(size=(60, 8))[cluster]), rng.normal(size=60)[cluster]
    design = Design.of(600, cluster=cluster)
    held_out = cross_fit(model, features, target, design, design.folds(5, 0))
    assert np.corrcoef(held_out, target)[0, 1] < 0.3


def test_weights_reach_a_user_s_learner_or_it_is_refused():
    target, features = np.arange(40) % 2 * 3.0, Features.of(pd.DataFrame({"x": np.zeros(40)}))
    design, folds = Design.of(40, 1 + target), np.arange(40) // 20
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    assert cross_fit(pipeline, features, target, design, folds) == pytest.approx(2.4)
    with pytest.raises(InputError, match="takes no sample weights"):
        cross_fit(KNeighborsRegressor(), features, target, design, folds)
