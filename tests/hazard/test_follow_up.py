import importlib.util

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.cohort.follow_up import SpellRoles, read_spells
from forwhom.core.errors import ForwhomWarning
from forwhom.data import simulate_hazards

ROWS = pd.DataFrame(
    [("bo", 5, 9, 1, 2.0), ("al", 2, 4, 0, 3.0), ("bo", 0, 3, 1, np.nan), ("al", 4, 8, 0, np.nan)],
    columns=["id", "start", "stop", "event", "x"],
)
VISITS = pd.DataFrame(
    [
        (1, 0, 10, 1, np.nan),
        (1, 7, 10, 1, np.nan),
        (1, 3, 10, 1, 5),
        (1, 10, 10, 1, 9),
        (2, 1, 6, 0, np.nan),
        (2, 8, 6, 0, 7),
    ],
    columns=["id", "day", "stop", "event", "x"],
)


def read(table, **roles):
    return read_spells(
        table, SpellRoles.of({"stop": "stop", "event": "event"} | roles, table.columns)
    )


def listed(spells):
    return np.c_[spells.start, spells.stop, spells.event].tolist()


def test_rows_in_any_order_with_gaps_late_entry_and_recurrence():
    spells = read(ROWS)
    assert listed(spells) == [[2, 4, 0], [4, 8, 0], [0, 3, 1], [5, 9, 1]]
    np.testing.assert_array_equal(spells.features["x"], [3, np.nan, np.nan, 2])
    assert (spells.n_subjects, spells.n_events, spells.is_recurrent) == (2, 2, True)


def test_visits_carry_values_forward_and_never_back():
    spells = read(VISITS, visit="day")
    assert listed(spells) == [[0, 3, 0], [3, 7, 0], [7, 10, 1], [1, 6, 0]]
    np.testing.assert_array_equal(spells.features["x"], [np.nan, 5, 5, np.nan])
    assert spells.left_out == (("visit at or after the end of follow-up", 2),)


def test_a_visit_table_may_mark_the_event_on_the_last_visit_only():
    for marks in ([0, 0, 0, 1, 0, 0], [None, None, None, 1, None, 0]):
        assert listed(read(VISITS.assign(event=marks), visit="day"))[2] == [7, 10, 1]


@pytest.mark.parametrize(
    "form", [lambda d: d, lambda d: d.astype(str), lambda d: d.dt.tz_localize("UTC")]
)
def test_dates_count_days_from_entry_or_from_an_origin(form):
    born = pd.Timestamp("2020-02-27")
    dates = {c: form(born + pd.to_timedelta(ROWS[c], "D")) for c in ("start", "stop")}
    table = ROWS.assign(**dates)
    assert listed(read(table)) == [[0, 2, 0], [2, 6, 0], [0, 3, 1], [5, 9, 1]]
    table["born"] = form(pd.Series([born] * 4))
    assert listed(read(table, origin="born")) == listed(read(ROWS))


def test_a_row_per_person_counts_those_without_time_at_risk():
    table = pd.DataFrame({"stop": [3, 0, np.nan, 2, 4], "event": ["yes", "no", "no", None, "no"]})
    with pytest.warns(
        ForwhomWarning, match="time missing: 1; event missing: 1; no time at risk: 1"
    ):
        model = fw.HazardBooster().fit(table.assign(x=1))
    assert model.hazard(1, [[1]]) == pytest.approx(-np.log(1 - 1 / 7))  # times are whole


@pytest.mark.parametrize(
    ("table", "roles", "message"),
    [
        (ROWS.assign(start=[2, 2, 0, 4]), {}, r"'bo' has overlapping intervals \(rows 1 and 3"),
        (ROWS.assign(stop=[9, 4, 3, 1]), {}, r"'al' has a reversed interval.*\(row 4,"),
        (pd.concat([ROWS, ROWS[:1]]), {}, r"'bo' has overlapping intervals \(rows 1 and 5"),
        (ROWS.assign(stop=[5, 4, 3, 8]), {}, "'bo' has an event in an interval of no length"),
        (ROWS.drop(columns="start"), {}, "--start or --visit"),
        (ROWS.assign(site=[1, 1, 2, 1]), {"cluster": "site"}, "'bo' changes its 'site'"),
        (ROWS.assign(site=[1, 1, 2, 1]), {"strata": "site"}, "'bo' changes its 'site'"),
        (ROWS.assign(stop=pd.Timestamp("2020-01-01")), {}, "both as dates"),
        (ROWS.assign(event=[1, 2, 1, 2]), {}, "--cause"),
        (ROWS.assign(event=[1, 2, 3, 2]), {"cause": 1}, "--censored"),
        (ROWS, {"covariates": ["x", "stop"]}, "give the outcome away"),
        (ROWS, {"begin": "start"}, "no option 'begin'"),
        (VISITS.assign(stop=[10, 11, 10, 10, 6, 6]), {"visit": "day"}, "two different ends"),
        (VISITS.assign(day=[0, 3, 3, 9, 1, 2]), {"visit": "day"}, r"same 'day' \(rows 2 and 3"),
        (VISITS.assign(event=[1, 0, 0, 0, 0, 0]), {"visit": "day"}, "gone or different"),
    ],
)
def test_faults_name_the_subject_and_the_rows(table, roles, message):
    with pytest.raises(fw.InputError, match=message):
        read(table, **roles)


def test_other_values_of_the_event_compete():
    table = ROWS.assign(event=["dead", "alive", "moved", "alive"])
    spells = read(table, cause="dead", censored="alive")
    assert (spells.causes, spells.event.tolist()) == (("dead", "moved"), [0, 0, 2, 1])


def test_a_third_word_beside_yes_and_no_competes_unless_it_means_no_answer():
    table = ROWS.assign(event=["yes", "no", "other death", "no"])
    assert read(table, cause="yes").causes == ("yes", "other death")
    with pytest.raises(fw.InputError, match="no answer"):
        read(table.replace("other death", "unknown"), cause="yes")


def test_folds_keep_subjects_whole_and_splitting_keeps_follow_up():
    spells = read(simulate_hazards.follow_up(1, 200))
    folds = spells.folds(5, 0)
    assert pd.Series(folds).groupby(spells.subject).nunique().max() == 1
    assert np.ptp(np.bincount(folds, spells.event)) <= 1
    parts = spells.split_at([0.2, 0.21, 0.7])
    assert (parts.n_events, parts.rate) == (spells.n_events, pytest.approx(spells.rate))
    assert not ((parts.start < 0.21) & (parts.stop > 0.21)).any()


def test_framingham_visits_give_the_published_start_stop_table(shared):
    exams = pd.read_csv(shared / "data" / "framingham.csv.gz")
    expected = pd.read_csv(shared / "data" / "framingham_cvd_startstop.csv.gz")
    exams = exams[exams["RANDID"].isin(expected["RANDID"])]
    roles = {"id": "RANDID", "visit": "TIME", "stop": "TIMECVD", "event": "CVD"}
    spells = read(exams, **roles, covariates="SYSBP")
    assert listed(spells) == listed(read(expected, id="RANDID"))
    np.testing.assert_array_equal(spells.features["SYSBP"], expected["SYSBP"])


@pytest.mark.parametrize("design", [1, 2, 3, 4])
def test_the_simulator_gives_the_reference_draws(shared, design):
    spec = importlib.util.spec_from_file_location("designs", shared / "reference" / "designs.py")
    reference = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(reference)
    ours, theirs = (
        simulate_hazards.follow_up(design, 100, 2, 1),
        reference.hazard(design, 100, 2, 1),
    )
    pd.testing.assert_frame_equal(ours, theirs)
    pd.testing.assert_frame_equal(
        simulate_hazards.truth(design, 2), reference.hazard_test_points(design, 2)
    )


@pytest.mark.parametrize("design", list(simulate_hazards.END))
def test_simulated_events_follow_the_true_hazard(design):
    rows = simulate_hazards.follow_up(design, 3000)
    t = np.random.default_rng(0).uniform(rows["start"], rows["stop"])
    hazard = simulate_hazards.true_hazard(design, t, rows.filter(like="x").to_numpy())
    expected = np.sum(hazard * (rows["stop"] - rows["start"]))
    assert abs(rows["event"].sum() - expected) < 3.5 * np.sqrt(expected)
