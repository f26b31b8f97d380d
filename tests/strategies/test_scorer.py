import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from trials import entrants_of

from forwhom import InputError, timeline
from forwhom.data.simulate_feedback import PLANS, FeedbackCohort
from forwhom.strategies.history import History
from forwhom.strategies.naive import Naive
from forwhom.strategies.risks import Outcomes, StrategyCurves
from forwhom.strategies.scorer import StrategyScorer
from forwhom.strategies.sequential import sequential_scores
from forwhom.strategies.strategy import Strategy

COHORT = FeedbackCohort(3, n_periods=5, competing=True)
TWO = [Strategy.parse("never"), Strategy.parse("always")]


def near(estimate, truth, errors=3):
    return abs(estimate.estimate - truth) < errors * estimate.se


@pytest.fixture(scope="module")
def scorer():
    strategies = [Strategy.parse(name) for name in list(PLANS)[:-1]]
    return StrategyScorer.fit(entrants_of(COHORT.table(10_000)), strategies, horizon=5)


def test_every_kind_of_strategy_has_its_true_curve(scorer):
    curves = StrategyCurves.of(scorer, 11)
    assert curves.times.tolist() == [1, 2, 3, 4, 5]
    for name, risks in curves.risks.items():
        assert all(map(near, risks, COHORT.risk(name), strict=True)), name
    truth = COHORT.risk("always")[-1] / COHORT.risk("never")[-1]
    assert Naive.of(scorer.periods, 0).hazard_ratio.lower > truth
    assert all(each.after.max() < each.before.max() / 2 for each in scorer.support[:2])


@pytest.mark.parametrize("wrong", ["outcome", "chances", "both"])
def test_either_set_of_models_may_be_wrong(scorer, wrong):
    right = History.of(scorer.periods)
    blind = right.without(scorer.periods.entrants.features.names)
    seen = [blind if wrong in (each, "both") else right for each in ("outcome", "chances")]
    plans = [scorer.support[0].plan]
    scores = sequential_scores(seen[0], plans, scorer.folds, for_chances=seen[1]).values[0, :, 0]
    risk = scorer.periods.entrants.design.mean(scores)
    assert near(risk, COHORT.risk("never")[-1]) == (wrong != "both")


def test_with_nobody_lost_the_scores_as_treated_are_the_outcomes():
    table = FeedbackCohort(1, 3, competing=True).table(800)
    ends = table.groupby("id").last()
    ends = ends[(ends.event > 0) | (ends.stop == 3)]
    scorer = StrategyScorer.fit(entrants_of(table[table.id.isin(ends.index)]), TWO, horizon=3)
    values = scorer.fitted.values[-1]
    assert values[:, 0] == pytest.approx(1.0 * (ends.event == 1), abs=1e-9)
    assert values[:, 1] == pytest.approx(1.0 * (ends.event == 2), abs=1e-9)
    assert 3 * (1 - values[:, -1]) == pytest.approx(ends.stop, abs=1e-9)
    assert list(Outcomes.of(scorer, 1).competing) == ["2"]


@pytest.mark.parametrize("period", [None, 1, 4])
def test_waiting_for_a_useless_treatment_is_no_benefit(period):
    rng, n = np.random.default_rng(0), 4000
    x = rng.normal(size=n)
    death, start, loss = (rng.exponential(np.exp(-0.5 * x) / rate) for rate in (0.25, 0.5, 0.1))
    end = np.minimum(death, loss)
    whole = pd.DataFrame({"id": range(n), "start": 0.0, "stop": end, "event": 1 * (death < loss)})
    before = whole.assign(stop=np.minimum(start, end), event=whole.event * (end < start), treated=0)
    rows = pd.concat([before, whole.assign(start=start, treated=1)[start < end]])
    rows = rows.assign(x=x[rows.id]).sort_values(["id", "start"])
    scorer = StrategyScorer.fit(entrants_of(rows), TWO, period, 4)
    found = Outcomes.of(scorer, 1)
    assert near(found.risk.difference, 0) and near(found.event_free_time, 0)
    assert near(found.risk.reference, np.mean(death <= 4))
    assert Naive.of(scorer.periods, 0).event_free_time.lower > 0.5


def test_a_relapse_within_a_period_that_prompts_a_useless_treatment_makes_no_effect():
    rng, n = np.random.default_rng(0), 6000
    relapse = rng.exponential(1.5, n)

    def first(before, after):
        early = rng.exponential(1 / before, n)
        return np.where(early < relapse, early, relapse + rng.exponential(1 / after, n))

    death, start = first(0.05, 0.6), first(0.3, 1.0)
    people = pd.DataFrame({"id": range(n), "end": death.clip(max=3), "event": 1 * (death < 3)})
    times = {"relapse": relapse, "treated": start}
    events = {name: pd.DataFrame({"id": range(n), "at": at}) for name, at in times.items()}
    rows = timeline(people, id="id", stop="end", event="event", events=events, time="at")
    scorer = StrategyScorer.fit(entrants_of(rows), TWO, 0.5, 3)
    assert all(near(scorer.scores.level(arm), np.mean(death < 3)) for arm in (0, 1))


def test_periods_without_an_event_or_a_change_work():
    table = FeedbackCohort(2, 3).table(1500)
    halves = [table.assign(stop=table.start + 0.5, event=0), table.assign(start=table.start + 0.5)]
    split = pd.concat(halves).sort_values(["id", "start"])
    fine, coarse = (StrategyScorer.fit(entrants_of(t), TWO, horizon=3) for t in (split, table))
    assert (fine.periods.n_periods, coarse.periods.n_periods) == (6, 3)
    assert near(
        fine.scores.contrast(1).average(), coarse.scores.contrast(1).average().estimate, 0.5
    )


def test_a_horizon_that_nobody_speaks_for_is_shortened_or_refused():
    table = FeedbackCohort(2, 6).table(1500)
    entrants = entrants_of(table.assign(treated=table.treated | (table.start >= 4)))
    assert StrategyScorer.fit(entrants, TWO).periods.horizon == 4
    with pytest.raises(InputError, match=r"keep to 'never'\. Try --horizon 4"):
        StrategyScorer.fit(entrants, TWO, horizon=6)
    with pytest.raises(InputError, match="Nobody was followed"):
        StrategyScorer.fit(entrants, TWO, horizon=60)
    decided = entrants_of(table.assign(treated=table.treated | (table.age > 65)))
    with pytest.raises(InputError, match="no overlap"):
        StrategyScorer.fit(decided, TWO, horizon=3)


@pytest.mark.parametrize("n_places", [20, 100])
def test_hospitals_that_prescribe_more_and_fare_worse_show_no_harm(n_places):
    rng, n = np.random.default_rng(0), 5000
    place = rng.integers(n_places, size=n)
    habit = rng.normal(size=n_places)[place]
    treated, event = (1 * (rng.random(n) < expit(shift + habit)) for shift in (0, -1))
    columns = {"treated": treated, "event": event, "place": place, "x": rng.normal(size=n)}
    table = pd.DataFrame({"id": range(n), "start": 0, "stop": 1, **columns})
    scorer = StrategyScorer.fit(entrants_of(table, cluster="place"), TWO)
    assert abs(scorer.scores.contrast(1).average().estimate) < 0.04
    assert Naive.of(scorer.periods, 0).risk_difference.estimate > 0.07


def test_sampling_weights_count():
    table = COHORT.table(8000)
    rng = np.random.default_rng(0)
    chance = np.where(table.groupby("id").event.max() == 1, 1, 0.3)
    table = table.assign(weight=1 / chance[table.id])[(rng.random(8000) < chance)[table.id]]
    scorer = StrategyScorer.fit(entrants_of(table, weights="weight"), TWO, horizon=5)
    assert all(near(scorer.scores.level(k), COHORT.risk(s.name)[-1]) for k, s in enumerate(TWO))
