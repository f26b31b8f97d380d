"""Error of the default on sealed random hazards with interactions, beside the published algorithm.

The published algorithm gets the depth and tree count that suit each hazard's test points best.
"""

import argparse

import numpy as np
import pandas as pd
from harness import geometric_mean, publish
from joblib import Parallel, delayed

import forwhom as fw
from forwhom.cohort.follow_up import SpellRoles, read_spells
from forwhom.data.features import Features
from forwhom.data.random_hazards import INTERACTIONS, random_hazard
from forwhom.data.random_studies import FIRST_SEALED_SEED
from forwhom.hazard.grid import Binning
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.trees import Growth, Run, with_trees


def rmse(hazard, points):
    return np.sqrt(np.mean((hazard - points["hazard"].to_numpy()) ** 2))


def published_at_its_best(table, points):
    """The least error over depths 1 to 5 and 10 to 300 trees, in steps of 10."""
    spells = read_spells(table, SpellRoles.of({"stop": "stop", "event": "event"}, table.columns))
    rows = Rows.of(spells, Binning.fit(spells))
    cells = rows.binning.cells(Features.like(spells.features.columns, points))
    start, t, errors = LogHazard.constant(rows), points["t"].to_numpy(), []
    flat = start.at(t, cells)
    for depth in range(1, 6):
        run, hazard = Run(rows, start, Growth(), depth, 0), flat
        for _ in range(30):
            more = with_trees(start, [run.grow() for _ in range(10)], Growth(), depth)
            hazard = hazard * more.at(t, cells) / flat
            errors.append(rmse(hazard, points))
    return min(errors)


def one_hazard(seed):
    drawn = random_hazard(seed)
    rows, points = drawn.rows, drawn.points
    default = rmse(fw.HazardBooster(n_jobs=1).fit(rows).hazard(points["t"], points), points)
    return drawn.interactions, default / published_at_its_best(rows, points)


def summary(name, ratios):
    margin = 1.96 * np.log(ratios).std(ddof=1) / np.sqrt(len(ratios))
    mean = geometric_mean(ratios)
    return name, len(ratios), mean, mean / np.exp(margin), mean * np.exp(margin), max(ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hazards", type=int, default=48)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    seeds = range(FIRST_SEALED_SEED, FIRST_SEALED_SEED + args.hazards)
    found = Parallel(args.jobs)(delayed(one_hazard)(seed) for seed in seeds)
    rows = [summary(k, [ratio for kinds, ratio in found if k in kinds]) for k in INTERACTIONS]
    rows.append(summary("all", [ratio for _, ratio in found]))
    columns = ["interaction", "hazards", "default_over_published", "lower", "upper", "worst"]
    publish("hazard_random_accuracy", pd.DataFrame(rows, columns=columns))
