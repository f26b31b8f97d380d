"""Any small table gets finite results or our own error from every command: no traceback, no NaN.

Each seed takes the next oddity of each list in turn, so a few seeds cover them all, and more seeds
cover their combinations.
"""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from forwhom.cli import main

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COVARIATES = {
    "constant": lambda rng, n: np.full(n, 3.0),
    "all missing": lambda rng, n: np.full(n, np.nan),
    "one level": lambda rng, n: np.full(n, "same"),
    "ties": lambda rng, n: rng.choice([0, 1, 50], n, p=[0.9, 0.08, 0.02]),
    "rare levels": lambda rng, n: np.array([f"kind {k}" for k in rng.zipf(2, n)]),
    "one odd person": lambda rng, n: np.where(np.arange(n) == 7, "odd", "usual"),
    "seldom measured": lambda rng, n: np.where(np.arange(n) < 2, rng.random(n), np.nan),
    "gaps": lambda rng, n: rng.choice(["yes", "no", ""], n),
    "wild": lambda rng, n: rng.standard_cauchy(n) * 1e9,
    "minute": lambda rng, n: 1 + rng.normal(size=n) * 1e-12,
    "ordinary": lambda rng, n: rng.normal(size=n),
}
EVENTS = {
    "ordinary": lambda rng, w: rng.random(len(w)) < 0.4,
    "one event": lambda rng, w: np.arange(len(w)) == 3,
    "none among the treated": lambda rng, w: (rng.random(len(w)) < 0.5) & (w == 0),
    "few": lambda rng, w: np.arange(len(w)) < 6,
    "nearly all": lambda rng, w: rng.random(len(w)) < 0.85,
}
AMOUNTS = {
    "ordinary": lambda rng, w: rng.normal(w),
    "ties": lambda rng, w: rng.choice([0, 1, 2], len(w), p=[0.9, 0.07, 0.03]),
    "one outlier": lambda rng, w: np.append(1e9, rng.normal(size=len(w) - 1)),
    "constant in one arm": lambda rng, w: rng.normal(size=len(w)) * (w == 0),
    "gaps": lambda rng, w: np.where(rng.random(len(w)) < 0.3, np.nan, rng.normal(w)),
}
DESIGNS = [
    "",
    "--weights weight",
    "--cluster site",
    "--weights weight --cluster site --strata region",
    "--strata site",
    "--cluster region",
    "",
]
SIZES = [330, 24, 420, 60, 300, 360, 9, 400]
FIGURES = {"estimate", "se", "lower", "upper", "p_value"}


def pick(choices, turn):
    choices = list(choices.values() if isinstance(choices, dict) else choices)
    return choices[turn % len(choices)]


def write_table(seed):
    rng, n = np.random.default_rng(seed), pick(SIZES, seed)
    w = (rng.random(n) < pick([0.5, 0.5, 0.25], seed)) * 1
    table = {f"x{j}": pick(COVARIATES, 3 * seed + j)(rng, n) for j in range(rng.integers(1, 5))}
    table |= {
        "w": w,
        "arm": rng.choice(["A", "B", "C"], n, p=[0.5, 0.3, 0.2]),
        "dose": w * rng.choice([1, 2, 10], n),
        "event": pick(EVENTS, seed + seed // 5)(rng, w) * 1,
        "amount": pick(AMOUNTS, seed + seed // 5)(rng, w),
        "time": pick([rng.exponential(size=n), rng.integers(0, 3, n), np.ones(n)], seed // 2),
        "weight": rng.lognormal(0, 1.5, n) * (rng.random(n) > 0.03),
        "site": rng.zipf(1.3, n) % 40,
    }
    pd.DataFrame(table).assign(region=table["site"] % 5).to_csv("table.csv", index=False)


def estimates(value):
    if isinstance(value, dict) and value.keys() >= FIGURES:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from estimates(each)


def run(command, capsys):
    """Whether the command gave results. If it did not, it gave one message."""
    status, said = main(command.split()), capsys.readouterr()
    assert status in (0, 2), command
    assert (status == 2) == bool(re.search(r"^Error: .*\. .*[.?]$", said.err, re.M)), command
    assert not re.search(r"\b(nan|inf)\b", said.out), command
    return status == 0


def check_study(command, seed, capsys):
    write_table(seed)
    command += f" table.csv --covariates x* {pick(DESIGNS, seed)} --jobs 1 --out out"
    if not run(command, capsys):
        assert not Path("out").exists()
        return
    for each in estimates(json.loads(Path("out/results.json").read_text(encoding="utf-8"))):
        assert None not in map(each.get, FIGURES), command
        assert each["lower"] <= each["estimate"] <= each["upper"], command
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert not re.search(r"[\s>(−](nan|NaN|inf)\b", page), command
    if Path("model.fw").exists():
        assert run("predict model.fw table.csv --out new.csv", capsys), command
        assert np.isfinite(pd.read_csv("new.csv")).all(axis=None), command


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


QUESTIONS = [
    "--treatment w --outcome event",
    "--treatment w --outcome amount",
    "--treatment w --outcome event --time time",
    "--treatment arm --control A --outcome amount",
    "--treatment dose --dose --outcome event",
    "--treatment w --outcome amount --groups x0 --budget 0.2",
    "--treatment w --outcome event --groups x0 --target treated",
    "--treatment dose --dose --outcome amount",
    "--treatment arm --control C --outcome event --time time",
]


@pytest.mark.parametrize("seed", range(9))
def test_analyze_and_predict(seed, capsys):
    saving = "--save-model model.fw" if pick(SIZES, seed) > 350 else ""
    check_study(f"analyze {pick(QUESTIONS, seed)} --better lower {saving}", seed, capsys)


@pytest.mark.parametrize("seed", range(6))
def test_scan(seed, capsys):
    question = pick(["event --method effect,cass,mcass,wcass --replicates 19", "amount"], seed // 3)
    check_study(f"scan --treatment w --better lower --outcome {question}", seed, capsys)


@pytest.mark.parametrize("seed", range(6))
def test_hazard_and_predict(seed, capsys):
    check_study("hazard --stop time --event event --save-model model.fw", seed, capsys)


@pytest.mark.parametrize("seed", range(8))
def test_describe(seed, capsys):
    write_table(seed)
    assert run("describe table.csv", capsys)
