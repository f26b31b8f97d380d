import json
import signal
import subprocess
import sys
import warnings

import pandas as pd
import pytest

import forwhom as fw
from forwhom.cli import COMMANDS, main
from forwhom.data import examples, simulate

ROLES = ["--treatment", "qsmk", "--outcome", "wt82_71", "--better", "lower"]


def analyze(file, out, *more):
    usual = dict(zip(ROLES[::2], ROLES[1::2], strict=True)) | {"--out": str(out)}
    flags = [word for pair in usual.items() if pair[0] not in more for word in pair]
    return ["analyze", str(file), *flags, "--covariates", "age,sex", *more]


def numbers(folder):
    return json.loads((folder / "results.json").read_text("utf-8"))


@pytest.fixture
def small_file(tmp_path):
    examples.nhefs().head(150).to_csv(tmp_path / "people.csv", index=False)
    return tmp_path / "people.csv"


def test_the_demo_gives_the_published_answer(demo):
    results = numbers(demo)
    assert results["n"] == 1566
    assert results["crude"]["estimate"] == pytest.approx(2.5406, abs=1e-4)
    average = results["average"]
    assert 3.0 < average["estimate"] < 3.8
    assert (average["lower"], average["upper"]) == pytest.approx((2.4, 4.5), abs=0.25)
    assert 'data = "example:nhefs.parquet"' in (demo / "study.toml").read_text()
    assert numbers(demo / "hazard")["n_events"] > 0
    heart = numbers(demo / "emulate")
    assert heart["risk"]["difference"]["lower"] < 0 < heart["risk"]["difference"]["upper"]
    assert heart["naive"]["ever_against_never"] is None  # it would give away a count under 11


def test_the_shipped_table_is_the_public_one(shared):
    public, ours = pd.read_csv(shared / "data/nhefs.csv.gz"), examples.nhefs()
    for name, values in ours.items():
        codes = values.cat.codes + public[name].min() if values.dtype == "category" else values
        assert codes.tolist() == pytest.approx(public[name].tolist(), nan_ok=True)


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from forwhom.cli import main; main(['--help']); main(['analyze', '--help']);"
        "assert not {'numpy', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    assert main([name, "--help"]) == 0
    text = capsys.readouterr().out
    assert f"Usage: forwhom {name}" in text
    assert ("--scheduler" in text) == (name not in ("demo", "describe", "timeline"))


def test_run_repeats_a_study_from_anywhere_and_python_agrees(small_file, monkeypatch, capsys):
    monkeypatch.chdir(small_file.parent)
    assert main(analyze("people.csv", "out", "--covariates", "wt71", "--seed", "5")) == 0
    assert "95% CI" in capsys.readouterr().out
    first = small_file.parent / "out"
    monkeypatch.chdir(first / "tables")
    assert main(["run", "../study.toml", "--out", "../../again", "--jobs", "1"]) == 0
    for name in ("results.json", "report.html"):
        assert (first / name).read_bytes() == (first.parent / "again" / name).read_bytes()
    roles = {"treatment": "qsmk", "outcome": "wt82_71", "better": "lower"}
    study = fw.analyze(small_file, **roles, covariates=["age", "sex", "wt71"], seed=5, treated=1)
    assert study.average.to_dict() == numbers(first)["average"]


def test_run_analyses_changed_data_only_when_told_to(small_file, tmp_path, capsys):
    assert main(analyze(small_file, tmp_path / "out")) == 0
    before = numbers(tmp_path / "out")["n"]
    examples.nhefs().head(180).to_csv(small_file, index=False)
    assert main(["run", str(tmp_path / "out")]) == 2
    assert "has changed" in capsys.readouterr().err
    assert main(["run", str(tmp_path / "out"), "--data", str(small_file)]) == 0
    assert "numbers may differ" in capsys.readouterr().err
    assert numbers(tmp_path / "out")["n"] > before
    examples.nhefs().tail(150).to_csv(other := tmp_path / "other.csv", index=False)
    assert main(["run", str(tmp_path / "out"), "--data", str(other)]) == 2
    assert main(analyze(other, tmp_path / "out")) == 2
    assert capsys.readouterr().err.count("add --overwrite") == 2
    assert main(analyze(other, tmp_path / "out", "--overwrite")) == 0


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--groups", "sexx"], "Did you mean 'sex'"),
        (["--better", "best"], "'lower' or 'higher'"),
        (["--seed", "many"], "--seed"),
        (["--treated", "1", "--treated=0"], "--treated is given twice"),
        (["--jobs", "0"], "jobs"),
        (["--treated", "7"], "--treated"),
        (["--out", "people.csv"], "not a folder"),
        (["--save-model", "people.csv"], "people.csv"),
        (["--save-model", "model.fw"], "too few for a model"),
    ],
)
def test_a_fault_in_the_input_is_status_2_and_writes_nothing(
    small_file, monkeypatch, capsys, more, message
):
    monkeypatch.chdir(small_file.parent)
    assert main(analyze("people.csv", "out", *more)) == 2
    assert message in capsys.readouterr().err
    assert list(small_file.parent.iterdir()) == [small_file]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_cleanly(tmp_path):
    table = simulate.study("smooth", 20_000).rename(columns={"w": "qsmk", "y": "wt82_71"})
    table.to_parquet(tmp_path / "people.parquet")
    arguments = ["analyze", "people.parquet", *ROLES, "--covariates", "x*", "--out", "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "forwhom", *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would otherwise pass on its own deafness to the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith("Modelling"))
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130
    assert "Stopped" in said
    assert "Traceback" not in said
    assert not (tmp_path / "out").exists()


def test_run_repeats_a_hazard_study(demo, tmp_path):
    assert main(["run", str(demo / "hazard"), "--out", str(tmp_path)]) == 0
    assert numbers(tmp_path) == numbers(demo / "hazard")


def test_run_repeats_a_scan_in_place(tmp_path):
    scan = ["scan", *analyze(examples.NHEFS, tmp_path, "--propensity-models", "logistic")[1:]]
    assert main(scan) == 0
    first = numbers(tmp_path)
    (tmp_path / "results.json").unlink()
    assert main(["run", str(tmp_path / "study.toml")]) == 0
    assert numbers(tmp_path) == first


@pytest.mark.filterwarnings("always")
def test_a_warning_is_shown_once(monkeypatch, capsys):
    def command():
        for text in ("first", "second", "first"):
            warnings.warn(text, FutureWarning, stacklevel=1)

    monkeypatch.setattr("forwhom.cli.demo.command", command)
    assert main(["demo"]) == 0
    assert capsys.readouterr().err == "FutureWarning: first\nFutureWarning: second\n"
