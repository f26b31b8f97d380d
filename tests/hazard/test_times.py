"""Times as they are really recorded: before entry, on day 0, in whole periods, and with gaps."""

import importlib

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import forwhom as fw
from forwhom.cohort.follow_up import SpellRoles, read_spells
from forwhom.core.errors import ForwhomWarning
from forwhom.core.questions import noting


def read(rows, columns, **roles):
    table = pd.DataFrame(rows, columns=columns.split())
    with noting() as notes:
        spells = read_spells(
            table, SpellRoles.of({"stop": "stop", "event": "event"} | roles, table)
        )
    return spells, " ".join(notes)


def listed(spells):
    return np.c_[spells.start, spells.stop, spells.event, spells.features["x"]].tolist()


def fitted(table, **roles):
    with noting():
        return fw.HazardBooster(n_jobs=1).fit(table, **roles)


def kaplan_meier_risk(table, times):
    curve = sm.SurvfuncRight(table["stop"], table["event"])
    return 1 - curve.surv_prob[np.searchsorted(curve.surv_times, times, "right") - 1]


def test_visits_before_entry_give_the_baseline_and_no_time_at_risk():
    rows = [(1, -90, 9, 1, 5), (1, 0, 9, 1, None), (2, -40, 6, 0, 1), (2, -7, 6, 0, 2)]
    spells, notes = read([*rows, (2, 4, 6, 0, 3)], "id day stop event x", visit="day")
    assert listed(spells) == [[0, 9, 1, 5], [0, 4, 0, 2], [4, 6, 0, 3]]
    assert spells.left_out == (("before entry", 2),)
    assert "runs from time 0" in notes


def test_start_stop_rows_before_entry_are_no_time_at_risk():
    spells, _ = read([(1, -9, -2, 0, 1), (1, -2, 5, 1, 2)], "id start stop event x")
    assert listed(spells) == [[0, 5, 1, 2]]


def test_dated_visits_before_the_origin_give_the_baseline():
    entry, day = pd.Timestamp("2020-03-01"), pd.Timedelta(days=1)
    rows = [(1, entry, entry + k * day, entry + 20 * day, 1, k) for k in (-300, -5, 8)]
    spells, _ = read(rows, "id entry day stop event x", visit="day", origin="entry")
    assert listed(spells) == [[0, 8, 0, -5], [8, 20, 1, 8]]


@pytest.mark.parametrize("begins", ["start", "visit"])
def test_a_negative_age_is_refused(begins):
    rows = [(1, *pd.to_datetime(["2055-08-23", "2016-05-12", "2020-05-22"]), 0, 1.0)]
    with pytest.raises(fw.InputError, match=r"before 'born'.*two-digit years"):
        read(rows, "id born entry stop event x", origin="born", **{begins: "entry"})


@pytest.mark.parametrize("roles", [{"start": "day"}, {"visit": "day"}])
def test_those_who_leave_as_they_enter_count(roles):
    rows = [(1, 0, 0, 1, 1), (2, 0, 0, 0, 2), (3, 0, 2, 0, 3), (4, 7, 7, 1, 4)]
    spells, notes = read(rows, "id day stop event x", **roles)
    assert listed(spells) == [[0, 1, 1, 1], [0, 1, 0, 2], [0, 2, 0, 3], [7, 8, 1, 4]]
    assert "They and their events count" in notes


def test_a_death_on_day_zero_has_the_values_known_by_then():
    rows = [
        (1, -5, 0, 1, 1),
        (1, 0, 0, 1, None),
        (1, 3, 0, 1, 9),
        (2, -1, 0, 1, 2),
        (3, 0, 8, 0, 3),
    ]
    spells, _ = read(rows, "id day stop event x", visit="day")
    assert listed(spells) == [[0, 4, 1, 1], [0, 4, 1, 2], [0, 8, 0, 3]]


@pytest.mark.parametrize("recorded", [np.ceil, np.positive])
def test_deaths_on_day_zero_are_in_the_risk(recorded):
    rng = np.random.default_rng(0)
    days = recorded(rng.exponential(300, 1500)) * (rng.random(1500) > 0.1)
    table = pd.DataFrame({"stop": days.clip(max=90), "event": days <= 90, "x": rng.random(1500)})
    model = fitted(table)
    assert model.n_events_ == table["event"].sum()
    risks = model.incidence_curves(table, [1, 30]).mean()
    np.testing.assert_allclose(risks, kaplan_meier_risk(table, [1, 30]), atol=0.012)


@pytest.mark.parametrize(
    ("ends", "stragglers"), [([1, 2, 3, 4], 0), ([30, 60, 90, 120], 0.03), ([3, 6, 12, 24], 0)]
)
def test_whole_periods_give_each_periods_risk(ends, stragglers):
    rng = np.random.default_rng(0)
    period = rng.geometric(0.4, 2000) - 1
    stop = np.take(ends, period, mode="clip") - (rng.random(2000) < stragglers) * rng.random(2000)
    table = pd.DataFrame({"stop": stop, "event": period < 4, "x": rng.normal(size=2000)})
    model, expected = fitted(table), kaplan_meier_risk(table, ends)
    np.testing.assert_allclose([model.risk(table, t).mean() for t in ends], expected, atol=0.02)
    assert model.survival(ends[1], table[:1]) == pytest.approx(1 - model.risk(table[:1], ends[1]))
    judged = model.validate(table, horizon=ends[0], at=[0], refit=False).calibration
    assert np.mean(judged.predicted) == pytest.approx(expected[0], abs=0.02)


def test_whole_periods_share_the_risk_among_competing_causes():
    rng = np.random.default_rng(0)
    period, cause = rng.geometric(0.5, 4000), rng.choice([1, 2], 4000, p=[0.6, 0.4])
    table = pd.DataFrame({"stop": period.clip(max=3), "event": cause * (period <= 3), "x": 0})
    curves = fitted(table, cause=1).incidence_curves(table[:1], [1, 2, 3], cause=2)
    np.testing.assert_allclose(curves.iloc[0], [0.2, 0.3, 0.35], atol=0.02)


def test_no_answer_is_given_for_times_at_which_nobody_was_followed():
    rng = np.random.default_rng(0)
    start = rng.choice([50, 80], 400) + rng.uniform(0, 5, 400)
    wait = rng.exponential(20, 400)
    table = pd.DataFrame({"start": start, "stop": start + wait.clip(max=10), "event": wait < 10})
    model, one = fitted(table.assign(x=0)), pd.DataFrame({"x": [0] * 5})
    with pytest.warns(ForwhomWarning, match="Nobody was followed"):
        risks = model.risk(one, 10, landmark=[30, 50, 62, 82, 90])
    assert np.isnan(risks).tolist() == [True, False, True, False, True]
    with noting():
        assert np.isnan(model.hazard([30, 55, 72, 120], one[:1])).tolist() == [1, 0, 1, 1]
        assert model.survival_curves(one, [60, 85]).iloc[0].isna().tolist() == [False, True]
        assert np.isnan(model.survival([60], one[:1].assign(start=30))).all()
        assert model.predict_table(one.assign(start=30))["risk"].isna().all()


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    lab = rng.normal(size=400)
    wait = rng.exponential(10 * np.exp(-lab))
    people = pd.DataFrame({"id": range(400), "stop": wait.clip(max=9), "event": wait < 9})
    table = pd.concat([people.assign(day=-3, lab=lab), people.assign(day=2, lab=np.nan)])
    with pytest.warns(ForwhomWarning, match="visit at or after the end"):
        return table.sample(frac=1, random_state=0), fitted(table, visit="day")


def test_forecasts_carry_values_forward_as_the_fit_did(visits):
    table, model = visits
    found = model.predict_table(table[["id", "day", "lab"]], 4)
    filled = table.assign(lab=table.groupby("id")["lab"].transform("max"))
    np.testing.assert_allclose(found["risk"], model.risk(filled, 4, table["day"].clip(lower=0)))
    survival = model.survival([2, 6], table[table["id"] == 7])
    later = found["risk"][((table["id"] == 7) & (table["day"] == 2)).to_numpy()]
    assert later.item() == pytest.approx(1 - survival[1] / survival[0])


def test_forecasts_count_dates_from_the_first_row_as_the_fit_did(visits):
    table, model = visits
    table = table.assign(day=table["day"].clip(lower=0))
    entry = pd.Timestamp("2020-01-01") + pd.to_timedelta(table["id"], "D")
    dated = table.assign(day=entry + pd.to_timedelta(table["day"], "D"))
    pd.testing.assert_frame_equal(model.predict_table(dated), model.predict_table(table))
    with pytest.raises(fw.InputError, match="nothing says when follow-up began"):
        model.predict_table(dated.drop_duplicates("id"))


def test_the_command_carries_values_forward_across_the_parts_of_a_file(
    visits, tmp_path, monkeypatch
):
    table, model = visits
    monkeypatch.setattr(importlib.import_module("forwhom.study.predict"), "CHUNK_CELLS", 300)
    table.to_csv(tmp_path / "new.csv", index=False)
    table.rename(columns={"id": "who"}).to_csv(tmp_path / "renamed.csv", index=False)
    for name, options in (("new.csv", {}), ("renamed.csv", {"id": "who"})):
        fw.predict(model, tmp_path / name, tmp_path / "out.csv", horizon=4, **options)
        found = pd.read_csv(tmp_path / "out.csv")["risk"]
        np.testing.assert_allclose(found, model.predict_table(table, 4)["risk"])
