import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

import forwhom as fw
from forwhom.adjust import survival
from forwhom.adjust.kaplan_meier import KaplanMeier, restricted_mean, with_horizon
from forwhom.cohort.cohort import Outcome, Treatment
from forwhom.core.design import Design
from forwhom.hazard.grid import TimeGrid


def timed(time, event, horizon=None):
    return Outcome("died", "died", "time", "lower", event * 1.0, "1", time, "days", horizon)


def followed(seed, n, step=None):
    rng = np.random.default_rng(seed)
    event, lost = rng.exponential(1, n), rng.exponential(1.5, n)
    if step:
        event, lost = np.ceil(event / step) * step, np.ceil(lost / step) * step
    return np.minimum(event, lost), event <= lost, event


def test_kaplan_meier_equals_statsmodels():
    time, event, _ = followed(0, 300, 0.1)
    weights = np.random.default_rng(0).integers(1, 4, 300)
    oracle = SurvfuncRight(time, event * 1, freq_weights=weights)
    curve = KaplanMeier.of(timed(time, event), Design.of(300, weights), np.ones(300, bool))
    assert curve.survival(oracle.surv_times) == pytest.approx(oracle.surv_prob)


def test_the_restricted_mean_s_influence_is_its_derivative_in_each_weight():
    time, event, _ = followed(1, 60, 0.2)
    outcome, where = timed(time, event, 1.5), np.arange(60) % 3 > 0
    area, influence = restricted_mean(outcome, Design.of(60), where)
    nudged = [
        restricted_mean(outcome, Design.of(60, 1 + 1e-6 * row), where)[0] for row in np.eye(60)
    ]
    assert 60e6 * (np.array(nudged) - area) == pytest.approx(influence, abs=1e-3)


def pseudo_outcomes(time, event, step, event_rate, loss_rate):
    """With constant hazards, right or wrong, up to a horizon of 1.5."""
    grid, tied = TimeGrid(np.linspace(0, 1.5, 7 if step else 31)), bool(step)
    risk, loss = np.full((2, len(time), len(grid)), [[[event_rate]], [[loss_rate]]])
    if tied:  # a booster's estimates: events, and losses of those without one, over time at risk
        risk, loss = (
            -np.expm1(-risk * step) / step,
            -np.expm1(-loss * step) * np.exp(-risk * step) / step,
        )
    path = survival._survival(risk, grid, tied)
    ends = (time.clip(max=1.5), time.clip(max=1.5), event & (time <= 1.5))
    return survival._pseudo_outcomes(
        path, survival._followed(loss, path, grid, tied), grid, tied, *ends
    )


@pytest.mark.parametrize("step", [None, 0.25])
def test_without_censoring_the_pseudo_outcome_is_the_outcome(step):
    time = followed(0, 200, step)[2]
    found = pseudo_outcomes(time, np.ones(200, bool), step, 0.4, 0.0)
    assert found[:, 0] == pytest.approx(time.clip(max=1.5))
    assert found[:, -1] == pytest.approx(1.0 * (time > 1.5))


@pytest.mark.parametrize("step", [None, 0.25])
@pytest.mark.parametrize("rates", [(1, 0.1), (0.3, 1 / 1.5)])
def test_the_pseudo_outcome_is_right_if_either_hazard_is(step, rates):
    time, event, complete = followed(0, 100_000, step)
    found = pseudo_outcomes(time, event, step, *rates).mean(axis=0)
    assert found[[0, -1]] == pytest.approx([complete.clip(max=1.5).mean(), np.exp(-1.5)], abs=0.005)


def test_a_horizon_is_chosen_or_refused_by_the_arm_with_least_follow_up():
    rng = np.random.default_rng(0)
    arm = np.arange(1000) % 2 * 1.0
    event, lost = rng.exponential(500, 1000), rng.uniform(0, np.where(arm, 100, 900))
    time, rest = np.minimum(event, lost), (Treatment("w", "w", ("a", "b"), arm), Design.of(1000))
    chosen = with_horizon(timed(time, event < lost), *rest).horizon
    assert chosen in (60, 70)
    with pytest.raises(fw.InputError, match=f"--horizon {chosen:g}"):
        with_horizon(timed(time, event < lost, 365), *rest)


def test_the_forest_finds_who_gains_time():
    rng = np.random.default_rng(0)
    X, w = pd.DataFrame(rng.normal(size=(4000, 3))), rng.integers(0, 2, 4000)
    event = rng.exponential(np.where(w & (X[0] > 0), 4.0, 1.0))
    lost = rng.exponential(3 * np.exp(0.5 * X[0]))
    forest = fw.CausalForest(200).fit(X, event < lost, w, time=np.minimum(event, lost), horizon=2)
    gain = 4 * (1 - np.exp(-0.5)) - (1 - np.exp(-2))
    assert forest.effects_["estimate"].groupby(X[0] > 0).mean().tolist() == pytest.approx(
        [0, gain], abs=0.12
    )
