"""Fitting time and peak memory of the hazard booster, from a table in memory, on two threads.

BoXHED does not build from its package, so the stand-in is LightGBM's Poisson loss on rows cut at
255 time quantiles, which ran a little faster than BoXHED 2.0 when both were measured. Each fit has
a process of its own, whose peak includes the simulated table.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from harness import geometric_mean, peak_megabytes, peer, publish, timed

import forwhom as fw
from forwhom.data import simulate_hazards

WORKLOADS = [(5_000, 20, 1, 150), (5_000, 40, 3, 300), (50_000, 20, 3, 300)]
FIVE_MILLION_ROWS = (375_000, 20, None, None)


def stand_in(rows, points, depth, n_trees):
    times = {name: rows[name] for name in ("start", "stop", "event")}
    X, points = rows.filter(like="x"), np.c_[points["t"], points.filter(like="x")]
    return peer("lightgbm_hazard", **times, X=X, depth=depth, n_trees=n_trees, points=points)


def measure(method, subjects, noise, depth, n_trees):
    def fit(rows):
        return fw.HazardBooster(depth, n_trees, algorithm=method, n_jobs=2).fit(rows)

    rows, points = simulate_hazards.follow_up(1, subjects, noise), simulate_hazards.truth(1, noise)
    if method == "stand-in":
        found = stand_in(rows, points, depth, n_trees)
        hazard, seconds, peak = found["hazard"], found["seconds"], found["peak_mb"]
    else:
        fit(simulate_hazards.follow_up(1, 50, noise))  # loads the compiled code
        model, seconds = timed(lambda: fit(rows), 3 if subjects == 5_000 else 1)
        hazard, peak = model.hazard(points["t"], points), peak_megabytes()
    error = np.sqrt(np.mean((hazard - points["hazard"]) ** 2))
    size = f"depth {depth}, {n_trees} trees" if depth else "self-tuned"
    workload = f"{len(rows):,} rows x {noise + 1}, {size}"
    figures = {"seconds": seconds, "rmse": error, "peak_mb": peak}
    return {"workload": workload, "method": method, **figures}


def apart(*arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def compare():
    methods = ("stand-in", "published", "regularised")
    table = pd.DataFrame([apart(method, *each) for each in WORKLOADS for method in methods])
    table["speed_up"] = table.groupby("workload")["seconds"].transform("first") / table["seconds"]
    means = table.groupby("method", sort=False)["speed_up"].agg(geometric_mean).reset_index()
    publish("hazard_speed", pd.concat([table, means[1:].assign(workload="geometric mean")]))


def scale():
    workloads = [(5_000, 20, None, None), (50_000, 20, None, None), FIVE_MILLION_ROWS]
    publish("hazard_scale_speed", pd.DataFrame([apart("regularised", *each) for each in workloads]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale", action="store_true", help="self-tuned fits, up to 5 million rows"
    )
    scale() if parser.parse_args().scale else compare()
