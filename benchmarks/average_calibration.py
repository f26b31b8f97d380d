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
from functools import partial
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
        "width": found["upper"] - found["lower"],
    }


@serial_blas()
def one_study(seed):
    study = random_study(seed)
    adjusted = prepare.adjust(study.table, AnalyzeOptions.parse(options_of(study, seed)))
    found, kept = adjusted.whole.scores.average().to_dict(), adjusted.whole.cohort
    rows = kept.rows if adjusted.is_trimmed else None
    return {"seed": seed, **judged(study, found, rows, kept.design.weights)}


def released(source, seeds):
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            study = random_study(seed)
            saved = pickle.dumps((study.table, options_of(study, seed)))
            (Path(folder) / f"{seed}.pickle").write_bytes(saved)
        command = [sys.executable, Path(__file__).with_name("average_released.py"), folder]
        lines = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": source})
    for found in map(json.loads, lines.splitlines()):
        study, kept = random_study(found["seed"]), found["rows"]
        weights = study.table["weight"].iloc[kept] if kept and "weight" in study.table else None
        yield {"seed": found["seed"], **judged(study, found, kept, weights)}


def resumed(path, seeds, run):
    """What `run` gives for each seed, kept in a file so that a stopped run can go on."""
    with path.open("a+") as file:
        file.seek(0)
        rows = {row["seed"]: row for row in map(json.loads, file)}
        for row in run([seed for seed in seeds if seed not in rows]):
            rows[row["seed"]] = row
            print(json.dumps(row, default=float), file=file, flush=True)
    return pd.DataFrame(rows[seed] for seed in seeds).set_index("seed")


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
    parser.add_argument("--folder", type=Path, help="keep each study's result here, and resume")
    args = parser.parse_args()
    seeds, pool = (
        range(args.first, args.first + args.studies),
        Parallel(args.jobs, return_as="generator"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        now = resumed(folder / "now.jsonl", seeds, lambda new: pool(map(delayed(one_study), new)))
        old = partial(released, args.released)
        before = args.released and resumed(folder / "released.jsonl", seeds[: args.compared], old)
    table = table_of(now, before)
    if args.first >= FIRST_SEALED_SEED:
        publish("average_calibration", table)
    else:
        print(table.to_string(index=False))
