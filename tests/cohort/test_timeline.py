import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.cli import main

ROLES = {"id": "id", "stop": "days", "event": "died", "time": "day", "name": "what"}
PEOPLE = pd.DataFrame({"id": [2, 1], "days": [50, 100], "died": [0, 1], "age": [60, 70]})


def table(columns, *rows):
    return pd.DataFrame(rows, columns=columns.split())


def random_tables(seed):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"id": range(8), "in": rng.integers(0, 5, 8), "died": np.arange(8) % 2})
    people["days"] = people["in"] + rng.integers(1, 25, 8)

    def records(n, names):
        drawn = {"id": rng.integers(0, 9, n), "day": rng.integers(-8, 30, n)}
        return pd.DataFrame({**drawn, "what": rng.choice(names, n)})

    labs = records(80, ["a", "b"]).assign(value=rng.integers(0, 4, 80) * 1.0)
    return people, labs, records(10, ["c"]), records(20, ["d"]).assign(n=rng.integers(1, 6, 20))


@pytest.mark.parametrize("seed", range(5))
def test_every_day_holds_what_a_look_back_through_the_records_finds(seed):
    people, labs, events, drugs = random_tables(seed)
    options = {**ROLES, "entry": "in", "supply": "n", "gap": 2, "max_age": {"a": 6}}
    rows = fw.timeline(people, measurements=labs, events=events, episodes=drugs, **options)
    assert (rows.stop - rows.start).sum() == (people.days - people["in"]).sum()
    assert rows.died.tolist() == (~rows.id.duplicated(keep="last") * (rows.id % 2)).tolist()
    for row in rows.itertuples():
        for day in range(int(row.start), int(row.stop)):
            lab, event, drug = (t[(t.id == row.id) & (t.day <= day)] for t in (labs, events, drugs))
            for name, age in (("a", 6), ("b", 99)):
                own = lab[(lab.what == name) & (lab.day > day - age)]
                expected = own[own.day == own.day.max()].value.drop_duplicates().mean()
                assert getattr(row, name) == pytest.approx(expected, nan_ok=True)
            assert row.c == (len(event) > 0)
            assert row.d == (drug.day + drug.n + 2 > day).any()
        assert row.d_before_entry == (drug.day < people["in"][row.id]).any()
    people, labs, events, drugs = (t.sample(frac=1, random_state=0) for t in random_tables(seed))
    again = fw.timeline(people, measurements=labs, events=events, episodes=drugs, **options)
    pd.testing.assert_frame_equal(rows, again)


def test_an_event_before_entry_is_told_from_one_at_entry():
    operations = table("id day", (1, -3), (2, 0))
    rows = fw.timeline(PEOPLE, events={"operated": operations}, **ROLES).set_index("id")
    assert rows.operated[[1, 2]].tolist() == [1, 1]
    assert rows.operated_before_entry[[1, 2]].tolist() == [1, 0]


def test_what_is_not_used_is_counted():
    rows = [(1, 5, 1), (1, 5, 1), (1, 9, 1), (1, 9, 3), (7, 1, 1), (2, 50, 1), (2, None, 1)]
    labs = table("id day value", *rows, (2, 3, None))
    people = pd.concat([PEOPLE, table("id days died", (3, 0, 1))])
    counts = fw.timeline(people, measurements={"sbp": labs}, **ROLES).attrs["counts"]
    assert counts["people"] == {"records": 3, "no time at risk": 1}
    assert list(counts["table 1 (measurements)"].values()) == [8, 1, 1, 1, 1]
    assert counts["ties"] == {"exact duplicate": 1, "averaged with another at the same time": 1}


def test_numbers_and_words_share_a_column_and_a_wide_table_gives_the_same():
    rows = [(1, 0, "sbp", "150"), (1, 0, "smokes", "now"), (1, 9, "smokes", "once")]
    long = fw.timeline(PEOPLE, measurements=table("id day what value", *rows), **ROLES)
    wide = table("id day sbp smokes", (1, 0, 150, "now"), (1, 9, None, "once"))
    with pytest.raises(fw.InputError, match="--value sbp,smokes"):
        fw.timeline(PEOPLE, measurements=wide, **ROLES)
    wide = fw.timeline(PEOPLE, measurements=wide, value="sbp,smokes", **ROLES)
    pd.testing.assert_frame_equal(long, wide)
    assert long.sbp.tolist()[:2] == [150, 150] and long.smokes.tolist()[:2] == ["now", "once"]


@pytest.mark.parametrize(
    ("people", "options", "message"),
    [
        (pd.concat([PEOPLE, PEOPLE]), {}, "more than once"),
        (PEOPLE.assign(died=[1, 2]), {}, "--censored"),
        (PEOPLE, {"events": table("id day what", (9, 1, "mi"))}, "identifiers in the same way"),
        (PEOPLE, {"events": table("id day what", (1, 1, "age"))}, "two columns named 'age'"),
        (PEOPLE, {"events": table("id day what", (1, "2020-01-01", "mi"))}, "every time as a"),
        (PEOPLE, {"events": table("id when what", (1, 1, "mi"))}, "--time"),
        (PEOPLE, {"events": table("id day code", (1, 1, "mi"))}, "NAME=FILE"),
        (PEOPLE, {"episodes": table("id day what", (1, 1, "x"))}, "--supply"),
        (PEOPLE, {"events": table("id day what", (1, 1, "mi")), "keep": "MI"}, "No record is"),
    ],
)
def test_faults_are_named(people, options, message):
    with pytest.raises(fw.InputError, match=message):
        fw.timeline(people, **ROLES, **options)


def test_the_command_joins_dated_files_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text("id,in,out,end\nA,2020-01-01,2020-03-01,censored\n")
    (tmp_path / "l.csv").write_text("id,date,sbp\nA,2019-12-01,150\nA,2020-01-05,999\n")
    (tmp_path / "d.csv").write_text("id,from,to\nA,2020-01-11,2020-01-21\nA,2020-02-01,\n")
    line = "timeline q.csv --id id --entry in --stop out --event end --measurements l.csv "
    line += "--episodes drug=d.csv --time date,from --end to --missing sbp=999 --out rows.csv"
    assert main(line.split()) == 0
    rows = pd.read_csv("rows.csv")
    assert rows.stop.tolist() == [10, 20, 31, 60] and rows.drug.tolist() == [0, 1, 0, 1]
    assert set(rows.sbp) == {150}
    assert main(line.split()) == 2 and "--overwrite" in capsys.readouterr().err
    assert main([*line.split(), "--overwrite"]) == 0
    assert main([*line.replace("rows.csv", "l.csv").split(), "--overwrite"]) == 2


def test_identifiers_keep_their_zeros_and_still_find_their_records(tmp_path):
    (people := tmp_path / "people.csv").write_text("id,days,died\n007,5,1\n010,6,0\n")
    rows = fw.timeline(people, measurements=table("id day sbp", (7, 0, 150)), **ROLES)
    assert rows.id.tolist() == ["007", "010"] and rows.sbp.notna().tolist() == [True, False]


TMERGE = """
library(survival); read <- function(x) read.csv(file.path(commandArgs(TRUE)[1], x))
people <- read("nafld_people.csv.gz"); labs <- read("nafld_labs.csv.gz")
events <- read("nafld_events.csv.gz")
rows <- tmerge(people[c("id", "age")], people, id = id, status = event(futime, status))
add <- function(records, name, term) {
  do.call(tmerge, c(list(rows, records, id = quote(id)), setNames(list(term), name)))
}
for (x in unique(labs$test)) rows <- add(labs[labs$test == x, ], x, quote(tdc(days, value)))
for (x in unique(events$event)) rows <- add(events[events$event == x, ], x, quote(tdc(days)))
write.csv(rows, commandArgs(TRUE)[2], row.names = FALSE)
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with the survival package")
def test_equal_to_tmerge_on_the_nafld_tables(shared, tmp_path):
    (tmp_path / "join.R").write_text(TMERGE)
    data, theirs = shared / "data", tmp_path / "rows.csv"
    subprocess.run(["Rscript", tmp_path / "join.R", data, theirs], check=True)
    expected = pd.read_csv(theirs).rename(columns={"tstart": "start", "tstop": "stop"})
    rows = fw.timeline(
        data / "nafld_people.csv.gz",
        id="id",
        stop="futime",
        event="status",
        measurements=data / "nafld_labs.csv.gz",
        events=data / "nafld_events.csv.gz",
        time="days",
        name="test,event",
    )
    assert expected.shape[1] == 21
    pd.testing.assert_frame_equal(rows[expected.columns], expected, check_dtype=False)
