"""Questions and notes, from the command to the study file, the report and the summary."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import forwhom as fw
from forwhom.cli import main
from forwhom.cohort.follow_up import read_spells
from forwhom.cohort.spell_roles import SpellRoles
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions

N = 120
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": RNG.integers(30, 80, N),
        "cost": RNG.choice(["$100", "$250", "$1200"], N),
        "drug": RNG.integers(0, 2, N),
        "y": np.where(np.arange(N) < 6, -999, RNG.normal(size=N).round(3)),
        "days": RNG.exponential(300, N).round(1),
        "died": RNG.integers(0, 2, N),
    }
)
ROLES = {"treatment": "drug", "outcome": "y", "better": "lower", "covariates": "age,cost"}
HAZARD = {"stop": "days", "event": "died", "covariates": "age,y"}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(name, roles, *more):
    flags = [f"--{option}={value}" for option, value in roles.items()]
    return main([name, "people.csv", *flags, "--jobs=1", "--out=out", *more])


@pytest.mark.parametrize(
    ("name", "roles"), [("analyze", ROLES), ("scan", ROLES), ("hazard", HAZARD)]
)
def test_every_study_asks_its_questions_together(name, roles, capsys):
    pd.concat([PEOPLE, PEOPLE]).to_csv("people.csv", index=False)
    assert command(name, roles) == 2
    said = capsys.readouterr().err
    assert "--repeats drop" in said
    assert "--missing y=-999" in said
    assert not Path("out").exists()


def test_the_answers_are_recorded_and_what_was_assumed_is_said(capsys):
    pd.concat([PEOPLE, PEOPLE]).to_csv("people.csv", index=False)
    assert command("analyze", ROLES, "--repeats=drop", "--missing=y=-999") == 0
    options = tomllib.loads(Path("out/study.toml").read_text())["options"]
    assert (options["repeats"], options["missing"]) == ("drop", ["y=-999"])
    for text in (capsys.readouterr().out, Path("out/report.html").read_text("utf-8")):
        assert "was counted as missing" in " ".join(text.split())
        assert "were read without their" in " ".join(text.split())
    assert main(["run", "out"]) == 0


def test_follow_up_with_an_identifier_that_nobody_named(capsys):
    people = PEOPLE[6:].assign(patient=range(N - 6), start=0)
    later = people.assign(start=people["days"], days=people["days"] + 9)
    pd.concat([people.assign(died=0), later]).to_csv("people.csv", index=False)
    assert command("hazard", HAZARD) == 2
    assert "add --id patient" in capsys.readouterr().err


def test_one_old_person_on_many_rows_is_no_code():
    people = PEOPLE.assign(id=range(N), age=np.append(88, 40 + np.arange(N - 1) % 45))
    rows = people.loc[people.index.repeat(6)].assign(start=np.tile(range(6), N))
    rows = rows.assign(stop=rows["start"] + 1, event=rows["died"] * (rows["start"] == 5))
    roles = SpellRoles("stop", "event", "id", "start", covariates=["age"])
    assert read_spells(rows, roles).n_subjects == N


@pytest.mark.parametrize(
    ("rows", "covariates", "message", "answer"),
    [
        (PEOPLE, ["age"], "'y' has '-999'", {"real": "y=-999"}),
        (pd.concat([PEOPLE[6:]] * 2, ignore_index=True), ["age"], "twice", {"repeats": "keep"}),
        (PEOPLE[6:].assign(twin=PEOPLE["y"].round(1)), ["twin"], "'twin' reproduces", None),
    ],
)
def test_an_estimator_asks_too(rows, covariates, message, answer):
    model = fw.CausalForest(10, propensity_model=0.5, outcome_model=LinearRegression(), n_jobs=1)
    with pytest.raises(fw.InputError, match=message):
        model.fit(rows[covariates], rows["y"], rows["drug"])
    if answer:
        model.fit(rows[covariates], rows["y"], rows["drug"], **answer)
        assert len(model.effects_) == len(rows)


def test_a_split_by_date_goes_by_the_day_in_the_columns_time_zone():
    days = pd.date_range("2020-01-01 00:30", periods=600, tz="Asia/Tokyo")
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=["age", "cost", "y"])
    table = fw.read_table(table.assign(drug=np.arange(600) % 2, admitted=days))
    cohort = prepare.cohort_of(table, AnalyzeOptions.parse(ROLES))
    later = prepare._later(table.iloc[cohort.rows], "admitted=2020-09-01", cohort)
    assert (~later).sum() == pd.Timestamp("2020-09-01").day_of_year
