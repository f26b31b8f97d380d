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
from harness import geometric_mean, peak_megabytes, publish, timed

from forwhom.data import simulate_hazards

WORKLOADS = [(5_000, 20, 1, 150), (5_000, 40, 3, 300), (50_000, 20, 3, 300)]
FIVE_MILLION_ROWS = (375_000, 20, None, None)


def stand_in(rows, depth, n_trees):
    import lightgbm

    start, stop = rows["start"].to_numpy(), rows["stop"].to_numpy()
    edges = np.quantile(np.unique(np.r_[start, stop]), np.linspace(0, 1, 257))
    first, last = np.searchsorted(edges, start, "right"), np.searchsorted(edges, stop)
    sizes = last - first + 1
    row = np.repeat(np.arange(len(rows)), sizes)
    piece = np.arange(len(row)) - np.repeat(np.cumsum(sizes) - sizes - first, sizes)
    length = np.minimum(edges[piece], stop[row]) - np.maximum(edges[piece - 1], start[row])
    event = rows["event"].to_numpy()[row] * (piece == last[row])
    x = np.column_stack([edges[piece].astype("f4"), rows.filter(like="x").to_numpy("f4")[row]])
    rate = event.sum() / length.sum()
    data = lightgbm.Dataset(x, event, init_score=np.log(length * rate))
    settings = {"objective": "poisson", "max_depth": depth, "num_leaves": 2**depth}
    settings |= {"learning_rate": 0.1, "num_threads": 2, "verbose": -1}
    model = lightgbm.train(settings, data, n_trees)
    return lambda t, points: rate * model.predict(np.c_[t, points.filter(like="x")])


def measure(method, subjects, noise, depth, n_trees):
    import forwhom as fw

    def fit(rows):
        if method == "stand-in":
            return stand_in(rows, depth, n_trees)
        return fw.HazardBooster(depth, n_trees, algorithm=method, n_jobs=2).fit(rows).hazard

    fit(simulate_hazards.follow_up(1, 50, noise))  # loads the compiled code
    rows, points = simulate_hazards.follow_up(1, subjects, noise), simulate_hazards.truth(1, noise)
    repeats = 3 if method != "stand-in" and subjects == 5_000 else 1
    hazard, seconds = timed(lambda: fit(rows), repeats)
    error = np.sqrt(np.mean((hazard(points["t"], points) - points["hazard"]) ** 2))
    size = f"depth {depth}, {n_trees} trees" if depth else "self-tuned"
    workload = f"{len(rows):,} rows x {noise + 1}, {size}"
    figures = {"seconds": seconds, "rmse": error, "peak_mb": peak_megabytes()}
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
