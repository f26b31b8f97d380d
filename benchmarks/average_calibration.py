"""How often the headline interval holds the true average effect, in sealed random studies.

Each study runs the part of `analyze` that gives the headline, at its defaults. The truth is the
population's mean effect or, after trimming, that of the people kept. With `--released`, version 0.1
analyses the first of the same studies, for its coverage and the width of its intervals.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import geometric_mean, publish
from joblib import Parallel, delayed

from forwhom.core.parallel import serial_blas
from forwhom.data.random_studies import FAMILIES, FIRST_SEALED_SEED, random_study
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions


def options_of(study, seed):
    return study.options | {"seed": seed, "jobs": 1}


def judged(study, found, rows=None, weights=None):
    """`rows` are the people kept, if any were left out."""
    truth = study.average
    if rows is not None:
        truth = np.average(study.truth["effect"].iloc[rows], weights=weights)
    return {
        "family": study.family,
        "covers": found["lower"] <= truth <= found["upper"],
        "error": abs(found["estimate"] - truth),
        "width": found["upper"] - found["lower"],
    }


@serial_blas()
def one_study(seed):
    study = random_study(seed)
    adjusted = prepare.adjust(study.table, AnalyzeOptions.parse(options_of(study, seed)))
    found, kept = adjusted.whole.scores.average().to_dict(), adjusted.whole.cohort
    return judged(study, found, kept.rows if adjusted.is_trimmed else None, kept.design.weights)


def released(source, seeds):
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            study = random_study(seed)
            saved = pickle.dumps((study.table, options_of(study, seed)))
            (Path(folder) / f"{seed}.pickle").write_bytes(saved)
        command = [sys.executable, Path(__file__).with_name("average_released.py"), folder]
        lines = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": source})
    rows = {}
    for found in map(json.loads, lines.splitlines()):
        study, kept = random_study(found["seed"]), found["rows"]
        weights = study.table["weight"].iloc[kept] if kept and "weight" in study.table else None
        rows[found["seed"]] = judged(study, found, kept, weights)
    return pd.DataFrame.from_dict(rows, orient="index")


def summary(now, before):
    covers = now["covers"].astype(float)
    row = {"studies": len(now), "covers": covers.mean(), "monte_carlo_se": covers.sem()}
    if before is None:
        return row
    before = before.loc[before.index.intersection(now.index)]
    same = now.loc[before.index]
    return row | {
        "studies_with_0.1": len(before),
        "0.1_covers": before["covers"].mean(),
        "width_against_0.1": geometric_mean(same["width"] / before["width"]),
    }


def table_of(now, before):
    rows = {name: summary(now[now["family"] == name], before) for name in FAMILIES}
    rows["all"] = summary(now, before)
    table = pd.DataFrame.from_dict(rows, orient="index").round(3)
    return table.rename_axis("family").reset_index()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=600)
    parser.add_argument("--first", type=int, default=FIRST_SEALED_SEED, help="0 to develop on")
    parser.add_argument("--released", help="the src folder of a checkout of version 0.1")
    parser.add_argument("--compared", type=int, default=120, help="studies that 0.1 analyses too")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.studies)
    now = pd.DataFrame(Parallel(args.jobs)(map(delayed(one_study), seeds)), index=seeds)
    table = table_of(now, args.released and released(args.released, seeds[: args.compared]))
    if args.first >= FIRST_SEALED_SEED:
        publish("average_calibration", table)
    else:
        print(table.to_string(index=False))
