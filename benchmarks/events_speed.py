"""Adjusted risks with a competing event, beside `riskRegression::ate`, and memory at a million.

Both give the doubly robust risk of the event under each arm, with standard errors, at one horizon.
Ours also gives the competing event's, the curves and the hazard ratio. R needs `Rscript`.

python benchmarks/events_speed.py [--people 5000] [--patience SECONDS] [--million]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
from harness import peak_megabytes, publish

import forwhom as fw
from forwhom.data.random_events import HORIZON, random_event_study
from forwhom.data.random_studies import FIRST_SEALED_SEED
from forwhom.study import events, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions

AT = HORIZON - 4  # before follow-up ends for everyone, as R needs
LOADING = 10  # seconds allowed for R to load its packages


def ours(study):
    start, options = time.perf_counter(), AnalyzeOptions.parse(study.options | {"horizon": AT})
    found = events.SURVIVAL.run(Analysis(options, prepare.adjust(study.table, options)))
    seconds, risk = time.perf_counter() - start, found.comparisons[0].risk
    figures = (risk.reference, risk.treated, risk.difference)
    return [seconds, *[*(e.estimate, e.se) for e in figures]]


def theirs(study, patience):
    """If the errors take longer than `patience` seconds, the risks come from a run without them."""
    with tempfile.TemporaryDirectory() as folder:
        study.table.to_csv(path := Path(folder, "people.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("events_ate.R"), path, str(AT)]

        def run(with_errors, timeout=None):
            answer = subprocess.check_output([*command, with_errors], text=True, timeout=timeout)
            return [float(each) for each in answer.splitlines()[-1].split()]

        try:
            return run("TRUE", patience + LOADING)
        except subprocess.TimeoutExpired:
            return [f"over {patience}", *run("FALSE")[1:]]


def beside_r(people, patience):
    study = random_event_study(FIRST_SEALED_SEED, "competing", people)
    ours(study)  # compiles
    rows = [["forwhom", *ours(study)], ["riskRegression::ate", *theirs(study, patience)]]
    names = [*(name, f"{name}_se") for name in ("untreated", "treated", "difference")]
    return pd.DataFrame(rows, columns=["program", "seconds", *names])


def at_a_million():
    """The whole of `analyze`, on 25 slightly shifted copies of one sample."""
    study = random_event_study(FIRST_SEALED_SEED, "competing", 40_000)
    table = pd.concat([study.table] * 25, ignore_index=True)
    table["x0"] += table.index / 1e7
    fw.analyze(table, **study.options)
    print(f"{len(table):,} people: a peak of {peak_megabytes():,.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=5000)
    parser.add_argument("--patience", type=int, default=120)
    parser.add_argument("--million", action="store_true")
    arguments = parser.parse_args()
    if arguments.million:
        at_a_million()
    elif arguments.people == 5000:
        publish("events_speed", beside_r(5000, arguments.patience))
    else:
        print(beside_r(arguments.people, arguments.patience).to_string())
