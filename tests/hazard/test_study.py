import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import forwhom as fw
from forwhom.data import heart, simulate_hazards
from forwhom.study.hazard import analyze_hazard, demo

ROLES = {"id": "id", "start": "start", "stop": "stop", "event": "event", "covariates": "all"}
QUICK = {"max_depth": 1, "n_trees": 0, "jobs": 1}


def command(*arguments):
    words = [sys.executable, "-m", "forwhom", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_command_writes_a_folder_that_repeats_and_a_model_that_predicts(tmp_path):
    rows, file, out = (
        simulate_hazards.follow_up("synergy", 500, 1),
        tmp_path / "a.csv",
        tmp_path / "a",
    )
    rows.assign(id="p" + rows["id"].astype(str)).sample(frac=1, random_state=0).to_csv(
        file, index=False
    )
    flags = [word for name, value in ROLES.items() for word in (f"--{name}", value)]
    flags += ["--interactions", "x0:x1,x0:time", "--landmarks", "0.5,1", "--horizon", 1]
    done = command(
        "hazard", file, *flags, "--max-depth", 2, "--out", out, "--save-model", tmp_path / "m.fw"
    )
    assert done.returncode == 0, done.stderr
    found = results(out)
    assert (found["n_subjects"], found["n_events"]) == (500, rows["event"].sum())
    assert sum(found["importance"].values()) == pytest.approx(1)
    assert found["importance"]["x3"] < 0.05
    assert [each["landmark"] for each in found["auc"]] == [0.5, 1]
    assert command("run", out, "--out", tmp_path / "b", "--jobs", 1).returncode == 0
    assert results(tmp_path / "b") == found
    assert command("predict", tmp_path / "m.fw", file, "--out", tmp_path / "p.csv").returncode == 0
    table, predicted = pd.read_csv(file), pd.read_csv(tmp_path / "p.csv")
    early = table["start"] < 4
    expected = fw.load(tmp_path / "m.fw").risk(table[early], 1, table["start"][early])
    np.testing.assert_allclose(predicted["risk"][early], expected)


def test_the_demo_reports_on_the_shipped_table(tmp_path):
    study = demo()
    found = results(study.save(tmp_path))
    assert (len(heart.stanford_heart()), found["n_subjects"], found["n_events"]) == (172, 103, 75)
    assert "better than a constant hazard" in study.summary()
    assert "Hazard by time" in (tmp_path / "report.html").read_text()
    path = study.model.along(heart.stanford_heart()[:1], [10, 100])
    for result in (study.validation, study.timing, study.interactions, path):
        assert result.plot() is not None
        assert type(result).__name__ in repr(result)
    pyplot.close("all")


def test_columns_called_id_and_start_need_not_be_named():
    study = analyze_hazard(heart.HEART, stop="stop", event="event", covariates="age", **QUICK)
    assert (study.follow_up.n_subjects, study.model.roles_.start) == (103, "start")


def test_small_counts_and_rare_levels_stay_out_of_the_outputs(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"stop": rng.uniform(1, 9, 200), "event": np.r_[[1] * 7, [2] * 40, [0] * 153]}
    )
    table["ward"] = np.r_[["<b>secret</b>"] * 4, rng.choice(["east", "west"], 196)]
    table.loc[197:, "stop"] = np.nan
    options = {"stop": "stop", "event": "event", "cause": 1, "covariates": "ward"}
    study = analyze_hazard(table, **options, **QUICK)
    found = results(study.save(tmp_path))
    assert found["n_events"] is None
    assert found["rows_left_out"] == {"time missing": None}
    assert "fewer than 11 events" in study.summary()
    assert "rate of" not in study.summary()
    assert found["withheld"] and found["log_likelihood"] is None and study.plot() == []
    assert not any(b"secret" in f.read_bytes() for f in tmp_path.rglob("*.*") if f.is_file())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(4))
def test_awkward_tables_get_a_whole_report(tmp_path, seed):
    rng, n = np.random.default_rng(seed), [24, 60, 300, 400][seed]
    table = pd.DataFrame({"stop": rng.integers(1, 2 + seed**2, n), "event": rng.random(n) < 0.5})
    table = table.assign(same=1, empty=np.nan, time=rng.normal(size=n), w=rng.random(n))
    table["kind"] = rng.choice([*"abcdefghijk", None], n)
    table["site"], table["gappy"] = (
        np.arange(n) % 5,
        np.where(rng.random(n) < 0.5, np.nan, table["w"]),
    )
    design = {"weights": "w", "cluster": "site"} if seed % 2 else {}
    pairs = ["kind:gappy", "same:empty", "gappy:time", "time:follow-up time"]
    options = {"stop": "stop", "event": "event", "covariates": "all", "interactions": pairs}
    study = analyze_hazard(table, **options, **design, **QUICK)
    study.save(tmp_path)
    assert np.isfinite(list(study.validation.log_likelihood.values())).all()
    assert "nan" not in study.summary()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(died=t["event"]), {}, "'died' reproduces the event"),
        (lambda t: t.assign(years=t["stop"] / 365), {}, "'years' reproduces"),
        (lambda t: t.assign(mrn=t["id"] + 5000), {}, "looks like an identifier"),
        (lambda t: t[t["id"] < 5], {}, "Too few subjects"),
        (lambda t: t, {"horizon": 50}, "Use --horizon"),
        (lambda t: t, {"interactions": "x0"}, "not a pair"),
        (lambda t: t, {"interactions": [("x0", "x7")]}, "no column 'x7'"),
    ],
)
def test_studies_that_would_mislead_are_refused(change, options, message):
    with pytest.raises(fw.InputError, match=message):
        analyze_hazard(change(simulate_hazards.follow_up(1, 60)), **ROLES, **options)
