from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_scores import known_scores, old_in_a_or_c

from forwhom import InputError
from forwhom.data.features import Features
from forwhom.policy.ranking import benefit_threshold, treat_above
from forwhom.policy.value import compare_policies
from forwhom.policy.written import follow_rule


def test_values_and_paired_gains_follow_their_definitions():
    table, scores = known_scores(1000, old_in_a_or_c)
    rule = (table["age"] >= 60).to_numpy()
    found = compare_policies(scores, {"old": rule}, "higher", cost=0.1)
    assert found["old"].value.estimate == pytest.approx(
        np.where(rule, *scores.values.T[::-1]).mean()
    )
    paired = (rule - 1.0) * (scores.effect - 0.1)
    assert found.benchmark == "Treat everyone"
    assert found["old"].gain.estimate == pytest.approx(paired.mean())
    assert found["old"].gain.se == pytest.approx(paired.std(ddof=1) / np.sqrt(1000))
    assert found["Current practice"].value.estimate == pytest.approx(scores.outcome.mean())
    assert found["Coin flip"].value.estimate == pytest.approx(scores.values.mean())


def test_a_rule_that_only_beats_a_coin_is_not_recommended():
    table, scores = known_scores(3000, lambda _: -1.0)
    found = compare_policies(scores, {"most": table["age"] > 30}, "lower")
    assert found["most"].value.upper < found["Coin flip"].value.lower
    assert (found.recommended, found.untargeted) == (None, "Treat everyone")


def test_the_simplest_rule_wins_unless_another_is_clearly_better():
    table, scores = known_scores(4000, lambda table: old_in_a_or_c(table) - 0.5)
    best = old_in_a_or_c(table) > 0
    rules = {"rough": table["age"] >= 60, "right": best, "fussy": best ^ (table["noise"] > 2.7)}
    assert compare_policies(scores, rules, "higher").recommended == "right"
    assert compare_policies(scores, {"rough": rules["rough"]}, "higher").recommended == "rough"
    mirrored = replace(scores, values=-scores.values, outcome=-scores.outcome)
    assert compare_policies(mirrored, rules, "lower").recommended == "right"


def test_trying_many_rules_on_noise_seldom_gives_a_recommendation():
    alarms = 0
    for seed in range(60):
        table, scores = known_scores(300, lambda _: 0.0, seed)
        rules = {f"{k}": (table["age"] // k) % 2 for k in range(1, 13)}
        alarms += compare_policies(scores, rules, "higher").recommended is not None
    assert alarms <= 3


def test_under_a_budget_a_rule_must_fit_and_beat_the_lottery():
    table, scores = known_scores(4000, lambda table: 1 + old_in_a_or_c(table))
    rules = {
        "wide": table["age"] > 40,
        "blind": table["noise"] > 0.7,
        "good": old_in_a_or_c(table) > 0,
    }
    found = compare_policies(scores, rules, "higher", budget=0.25)
    assert (found.untargeted, found.recommended) == ("Lottery within the budget", "good")
    assert found["good"].gain.upper < 0 < found["good"].gain_in_budget.lower
    assert not found["wide"].affordable and found["blind"].p_value > 0.05


def test_a_gain_in_a_few_clusters_is_not_confirmed():
    cluster = np.arange(1000) // 50
    _, scores = known_scores(1000, lambda _: np.where(cluster < 2, 5.0, -1.0), cluster=cluster)
    assert compare_policies(scores, {"two sites": cluster < 2}, "higher").recommended is None


@pytest.mark.parametrize("rule", [[1, 0], [2] * 50, [np.nan] * 50, ["yes"] * 50])
def test_a_rule_that_is_no_assignment_is_refused(rule):
    with pytest.raises(InputError, match="each of 50 people"):
        compare_policies(known_scores(50, old_in_a_or_c)[1], {"mine": rule}, "higher")


@given(st.integers(0, 10**6), st.floats(0.01, 1))
def test_the_ranking_rule_fills_its_budget_and_no_more(seed, budget):
    rng = np.random.default_rng(seed)
    benefits, weights = rng.normal(size=(60, 2)).round(1), rng.random(60)
    threshold = benefit_threshold(benefits, weights, budget)
    assert np.average(treat_above(benefits, threshold) > 0, weights=weights) <= budget + 1e-11
    more = np.average(treat_above(benefits, threshold - 0.01) > 0, weights=weights)
    assert threshold == 0 or more > budget


PEOPLE = Features.of(
    pd.DataFrame({"age": [30, 60, 75, np.nan], "ward": ["A", "B", "ear and eye", None]})
)


@pytest.mark.parametrize(
    ("text", "arms", "expected"),
    [
        ("age >= 60 and ward = A|B", "01", [0, 1, 0, 0]),
        ("age<60; ward == 'B';", "01", [1, 1, 0, 0]),
        ("ward != A|B", "01", [0, 0, 1, 0]),
        ("ward = ear and eye and age > 70", "01", [0, 0, 1, 0]),
        ("z if age > 70; y if age > 40", "xyz", [0, 1, 2, 0]),
    ],
)
def test_written_rules(text, arms, expected):
    assert follow_rule(text, PEOPLE, tuple(arms)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("agee > 3", "Did you mean 'age'"),
        ("age > 3 or ward = A", "';' between"),
        ("ward > A", "no order"),
        ("ward = Z", "one of A, B"),
        ("age", "cannot be read"),
        ("q if age > 3", "does not name an arm"),
    ],
)
def test_faults_in_written_rules_are_named(text, words):
    with pytest.raises(InputError, match=words):
        follow_rule(text, PEOPLE, ("0", "1"))
