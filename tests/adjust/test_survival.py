from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.adjust.clock import round_times
from forwhom.adjust.exits import Exits
from forwhom.adjust.horizon import with_horizon
from forwhom.adjust.risk import far_enough_apart
from forwhom.adjust.survival import Course, _risks
from forwhom.cohort.cohort import Outcome, Treatment
from forwhom.core.cox import hazard_ratios
from forwhom.core.design import Design

STORED = Path(__file__).parents[1] / "stored" / "survival"


def timed(time, cause, horizon=None, entry=None):
    cause = np.asarray(cause, np.int8)
    outcome = Outcome("died", "died", "time", "lower", (cause == 1) * 1.0, "1", time, "days")
    competing = ("2",) * int(cause.max() > 1)
    return replace(outcome, horizon=horizon, entry=entry, cause=cause, competing=competing)


@pytest.fixture(scope="module")
def people():
    return {name: each.to_numpy(float) for name, each in pd.read_csv(STORED / "people.csv").items()}


@pytest.fixture(scope="module")
def from_r():
    return {
        k: e.to_numpy() for k, e in pd.read_csv(STORED / "answers.csv").groupby("ind")["values"]
    }


def test_cox_equals_r_with_ties_late_entry_weights_and_clusters(people, from_r):
    design = Design.of(150, people["weight"], people["site"])
    matrix = np.column_stack([people["arm"], people["age"]])
    found = hazard_ratios(people["entry"], people["time"], people["cause"] == 1, matrix, design)
    assert np.log([each.estimate for each in found]) == pytest.approx(from_r["slopes"], abs=1e-7)
    clusters = design.n_clusters  # R leaves out the factor for their number
    errors = from_r["errors"] * np.sqrt(clusters / (clusters - 1))
    assert [each.se / each.estimate for each in found] == pytest.approx(errors, rel=1e-6)


def test_cox_gives_no_ratio_where_an_arm_has_no_event(people):
    event = (people["cause"] == 1) & (people["arm"] == 0)
    arm = people["arm"][:, None]
    assert hazard_ratios(people["entry"], people["time"], event, arm, Design.of(150)) == [None]


def test_cumulative_incidence_equals_r(people, from_r):
    exits = Exits.of(timed(people["time"], people["cause"], 20, people["entry"]))
    for cause, name in enumerate(("event", "other"), start=1):
        found = exits.risk(exits.cause == cause, people["weight"], np.array([2, 5, 10, 20]))
        assert found == pytest.approx(from_r[name])


def test_the_influence_on_time_lost_is_its_derivative_in_each_weight(people):
    exits = Exits.of(timed(people["time"], people["cause"], 15, people["entry"]))
    where = people["arm"] == 1
    area, influence = exits.time_lost(Design.of(150), where)
    nudged = [exits.time_lost(Design.of(150, 1 + 1e-6 * row), where)[0] for row in np.eye(150)]
    assert 150e6 * (np.array(nudged) - area) == pytest.approx(influence, abs=1e-2)


def recorded(rng, times, tied):
    """At quarterly visits, but for a few stragglers."""
    return np.where(tied & (rng.random(len(times)) < 0.97), np.ceil(4 * times) / 4, times)


def pseudo_outcomes(exits, event_factor=1.0, loss_factor=1.0):
    """From the pooled hazards, made wrong by these factors."""
    n = len(exits.time)
    course = Course.of(exits, np.ones(n))

    def hazard(process):
        bins = np.arange(process.n_bins)
        exposure = (process.stop[:, None] - bins).clip(0, 1) - (process.start[:, None] - bins).clip(
            0, 1
        )
        events = np.bincount(process.stop[process.happened].astype(int), minlength=len(bins))
        return np.tile(events / exposure.sum(axis=0).clip(min=1e-9), (n, 1))

    *causes, loss, entry = map(hazard, course.processes())
    risks = _risks(event_factor * np.stack(causes, axis=1))
    followed = course.followed(1 - risks.sum(axis=1), loss_factor * loss, entry)
    return course.times, course.pseudo_outcomes(np.arange(n), risks, followed)


@pytest.mark.parametrize("tied", [False, True])
def test_without_censoring_the_pseudo_outcome_is_the_outcome(tied):
    rng = np.random.default_rng(0)
    time, cause = recorded(rng, rng.exponential(1, 300), tied), rng.integers(1, 3, 300)
    times, found = pseudo_outcomes(Exits.of(timed(time, cause, 1.5)), 0.4)
    for j in (0, 1):
        assert found[:, j, 0] == pytest.approx((cause == j + 1) * (1.5 - time).clip(min=0))
        had = (cause == j + 1)[:, None] & (time[:, None] <= times)
        assert found[:, j, 1:] == pytest.approx(1.0 * had)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("late", "factors"), [(0, (1, 0.2)), (0, (0.4, 1)), (1, (1, 0.2))])
def test_the_pseudo_outcome_is_right_if_either_hazard_is(tied, late, factors):
    rng, n = np.random.default_rng(0), 30_000
    time, cause = recorded(rng, rng.exponential(1, n), tied), 1 + (rng.random(n) < 0.3)
    entry = late * rng.uniform(-0.5, 1, n).clip(min=0)
    lost, seen = recorded(rng, entry + rng.exponential(1.5, n), tied), time > entry
    outcome = timed(np.minimum(time, lost), cause * (time <= lost), 1.5, entry).take(seen)
    exits = Exits.of(outcome)
    found = pseudo_outcomes(exits, *factors)[1].mean(axis=0)
    plain = exits.risk(exits.cause == 1, np.ones(seen.sum()), np.array([1.5]))
    assert found[0, -1] == pytest.approx(plain[0], abs=0.002)
    for j in (0, 1):
        own = cause == j + 1
        truth = [np.mean(own * (1.5 - time).clip(min=0)), np.mean(own & (time <= 1.5))]
        assert found[j, [0, -1]] == pytest.approx(truth, abs=0.012)


def test_curves_stand_on_round_times_with_no_small_step():
    events = np.random.default_rng(0).uniform(0, 365, 80)
    assert round_times(events, 365).tolist() == [*range(20, 360, 20), 365]
    assert far_enough_apart(np.array([0, 3, 12, 15, 30, 34]), 11) == [0, 2, 5]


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
