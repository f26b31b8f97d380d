"""`emulate` beside R's lmtp: python benchmarks/emulate_lmtp.py speed|accuracy [PEOPLE]

Both use five folds and one core. lmtp has its quickest settings: a plain regression for every
model, two folds within its learner, and one period of history.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import publish, timed

import forwhom as fw
from forwhom.data.random_studies import FIRST_SEALED_SEED
from forwhom.data.simulate_feedback import FeedbackCohort
from forwhom.strategies.risks import StrategyCurves
from forwhom.strategies.scorer import StrategyScorer
from forwhom.study.emulate_options import EmulateOptions
from forwhom.study.enrolment import enrol

STRATEGIES = "never", "always"


def wide(table):
    """lmtp's layout. Someone lost at a period's end is censored in the next, with old values."""
    columns = table.groupby("id")[["age", "diabetes"]].first()
    by_period = table.pivot(index="id", columns="start")
    for name in ("sbp", "kidney_disease", "treated"):
        columns = columns.join(by_period[name].ffill(axis=1).add_prefix(f"{name}_"))
    event = by_period["event"].mask(by_period["event"].fillna(0).cummax(axis=1) > 0, 1)
    return columns.join(event.add_prefix("event_")).join(event.notna().add_prefix("followed_") * 1)


def lmtp(tables, horizons, arms="0,1"):
    with tempfile.TemporaryDirectory() as folder:
        for k, table in enumerate(tables):
            wide(table).to_csv(Path(folder, f"wide{k:04}.csv"), index=False)
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script, folder, ",".join(map(str, horizons)), arms], check=True)
        return pd.read_csv(Path(folder, "answers.csv"))


def curves(table, cohort):
    """From the table to both curves, without the search for subgroups, which lmtp has not."""
    enrolment = enrol(table, EmulateOptions.parse(cohort.options))
    scorer = StrategyScorer.fit(enrolment.entrants, enrolment.strategies, 1, cohort.n_periods)
    return StrategyCurves.of(scorer, 0)


def speed(n=5000, n_periods=12):
    """lmtp fits each point of a curve afresh, so four of one curve's points are timed.

    The others are interpolated, and the total is doubled for the second curve.
    """
    cohort = FeedbackCohort(FIRST_SEALED_SEED, n_periods)
    table, horizons = cohort.table(n), [1, 4, 8, n_periods]
    fw.emulate(table, **cohort.options, jobs=1)
    ours = timed(lambda: curves(table, cohort), 3)[1]
    study = timed(lambda: fw.emulate(table, **cohort.options, jobs=1), 3)[1]
    measured = lmtp([table], horizons, "0")
    print(measured)
    theirs = 2 * np.interp(np.arange(1, n_periods + 1), horizons, measured.seconds).sum()
    rows = [
        ("lmtp, 4 of the 24 points, as timed", measured.seconds.sum(), None),
        ("lmtp, two curves, scaled from those", theirs, 1),
        ("forwhom, from the table to two curves", ours, theirs / ours),
        ("forwhom, the whole study with subgroups and policies", study, theirs / study),
    ]
    publish("emulate-speed", pd.DataFrame(rows, columns=["work", "seconds", "times as fast"]))


def accuracy(n=1500, n_periods=4, n_studies=16):
    seeds = range(FIRST_SEALED_SEED, FIRST_SEALED_SEED + n_studies)
    cohorts = [FeedbackCohort(seed, n_periods) for seed in seeds]
    tables = [cohort.table(n) for cohort in cohorts]
    truth = np.array([[cohort.risk(name)[-1] for name in STRATEGIES] for cohort in cohorts])
    found = (curves(table, cohort).risks for table, cohort in zip(tables, cohorts, strict=True))
    ours = np.array([[risks[name][-1].estimate for name in STRATEGIES] for risks in found])
    theirs = lmtp(tables, [n_periods]).risk.to_numpy().reshape(-1, 2)
    errors = {"forwhom": ours - truth, "lmtp": theirs - truth}
    rows = [(name, n_studies, *np.sqrt(np.mean(e**2, axis=0))) for name, e in errors.items()]
    columns = ["method", "studies", "error, never", "error, always"]
    gaps = np.mean(errors["forwhom"] ** 2 - errors["lmtp"] ** 2, axis=1)
    print(f"Difference in squared error: z = {gaps.mean() / gaps.std() * n_studies**0.5:.1f}")
    publish("emulate-accuracy", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    {"speed": speed, "accuracy": accuracy}[sys.argv[1]](*map(int, sys.argv[2:]))
