import numpy as np
import pandas as pd
import pytest
from trials import entrants_of

from forwhom import InputError
from forwhom.strategies.periods import Periods
from forwhom.strategies.plans import Plan, cut_into_periods
from forwhom.strategies.strategy import FREE, Strategy


def table(*rows):
    return pd.DataFrame(rows, columns=["id", "start", "stop", "event", "treated", "sbp"])


def seen(periods, person):
    rows = periods.person == person
    sbp = periods.entrants.features["sbp"][periods.source]
    return sbp[rows].tolist(), periods.treated[rows].tolist()


def test_a_decision_sees_what_was_recorded_with_it_and_nothing_later():
    rows = table(
        *[(1, 0, 3, 0, 0, 130), (1, 3, 6, 0, 1, 160), (1, 6, 20, 0, 1, 120)],
        *[(2, 0, 4, 0, 0, 125), (2, 4, 8, 0, 0, 135), (2, 8, 20, 0, 0, 150)],
    )
    periods = Periods.of(entrants_of(rows), 10, 20)
    assert seen(periods, 0) == ([160, 120], [True, True])
    # Like the change, the decision to carry on came with a measurement: the nearest in time.
    assert seen(periods, 1) == ([135, 150], [False, False])


def test_time_zero_is_the_first_eligible_row_and_earlier_users_are_counted():
    rows = table(
        *[(1, 0, 5, 0, 0, 130), (1, 5, 9, 1, 1, 150)],
        *[(2, 0, 5, 0, 1, 130), (2, 5, 9, 0, 0, 150)],
        *[(3, 0, 9, 0, 0, 120)],
        *[(4, 0, 2, 1, 0, 120), (4, 2, 9, 0, 0, 150)],
        *[(5, 1, 3, 0, 0, 150), (5, 4, 9, 1, 0, 150)],
    )
    entrants = entrants_of(rows, eligible=rows.sbp.to_numpy() >= 140)
    reasons = ["never eligible", "event before time zero", "treated before time zero"]
    assert dict(entrants.left_out) == dict.fromkeys(reasons, 1)
    assert entrants.time.tolist() == [4, 2] and entrants.cause.tolist() == [1, 0]
    assert entrants.started.tolist() == [0, np.inf] and entrants.n_interrupted == 1


def test_what_each_strategy_asks():
    rows = table(*[(1, k, k + 1, 0, 0, sbp) for k, sbp in enumerate([130, 130, 140, 120])])
    periods = Periods.of(entrants_of(rows), 1, 4)
    asked = {"Never": [0] * 4, "always": [1] * 4, "within  2": [FREE, 1, 1, 1]}
    for text, expected in (asked | {"when sbp >= 140": [0, 0, 1, 1]}).items():
        assert Strategy.parse(text).asks(periods).tolist() == expected
    assert Plan.of(Strategy.parse("when sbp >= 140"), periods).followers.tolist() == [1, 1, 0, 0]
    with pytest.raises(InputError, match="no strategy 'sometimes'"):
        Strategy.parse("sometimes")


def test_months_typed_to_four_places_are_the_tables_own_periods():
    edges = np.round(np.arange(13) / 12, 4)
    rows = [(i, edges[k], edges[k + 1], k == 11, i % 2, k) for i in range(9) for k in range(12)]
    entrants = entrants_of(table(*rows).astype({"event": int}))
    periods = cut_into_periods(entrants, [Strategy.parse("never")], None, 1.0)
    assert periods.n_periods == 12 and len(periods) == 108
    assert seen(periods, 0)[0] == list(range(12)) and (periods.cause[-9:] == 1).all()
    with pytest.raises(InputError, match="whole number of periods"):
        cut_into_periods(entrants, [Strategy.parse("within 0.3")], 0.25, 1.0)
