"""The causal forest beside grf and EconML: time, error, coverage and peak memory, on two threads.

Every fit runs in a process of its own, and includes the nuisance models, out-of-bag effects and
their variances. Reading the data and loading libraries are not timed. grf needs `Rscript`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import geometric_mean, peak_megabytes, peer, publish, timed
from scipy.special import expit, softmax

from forwhom.data import simulate

THREADS = 2
HORIZON = 2.0


def awkward(n):
    """The smooth design with text in five columns, gaps in ten, and weights."""
    table, rng = simulate.study("smooth", n), np.random.default_rng(1)
    for j in range(15, 20):
        table[f"x{j}"] = "level " + (table[f"x{j}"] * (3 * j - 40)).astype(int).astype(str)
    for j in range(5, 15):
        table[f"x{j}"] = table[f"x{j}"].mask(rng.random(n) < 0.15)
    return table.assign(weight=rng.uniform(0.5, 2, n))


def survival(n):
    """Exponential events and censoring, both tied to covariates. `tau` is in restricted means."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 20))
    w = rng.random(n) < expit(0.5 * x[:, 0] - 0.3 * x[:, 2])
    base = 0.5 * np.exp(0.5 * x[:, 0] + 0.4 * abs(x[:, 2]) - 0.3)
    rates = np.array([base, base * np.exp(-0.8 * (x[:, 1] > 0))])
    event = rng.exponential(1 / np.where(w, rates[1], rates[0]))
    lost = rng.exponential(1 / (0.2 * np.exp(0.4 * x[:, 0])))
    tau = np.diff((1 - np.exp(-rates * HORIZON)) / rates, axis=0)[0]
    columns = {"w": w * 1, "y": (event < lost) * 1, "time": np.minimum(event, lost), "tau": tau}
    # grf's cost grows with the number of distinct times, so they are as coarse as it advises.
    columns["time"] = np.ceil(columns["time"] * 50) / 50
    return pd.DataFrame(x).add_prefix("x").assign(**columns)


def three_arms(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 20))
    chances = softmax(np.column_stack([np.zeros(n), 0.5 * x[:, 0], -0.5 * x[:, 2]]), axis=1)
    w = (rng.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    tau, other = x[:, 1].clip(min=0), 0.5 - 0.5 * (x[:, 1] > 0) + 0.3 * x[:, 3]
    y = x[:, 0] + np.sin(x[:, 2]) + (w == 1) * tau + (w == 2) * other + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").assign(w=w, y=y, tau=tau, tau2=other)


BOTH = ("grf", "econml")
WORKLOADS = {
    "survey, 9,052 x 12": (lambda: simulate.study("survey", 9052), 2000, BOTH),
    "smooth, 10,000 x 20": (lambda: simulate.study("smooth", 10_000), 2000, BOTH),
    "smooth, 100,000 x 20": (lambda: simulate.study("smooth", 100_000), 200, BOTH),
    "smooth with text, gaps and weights, 10,000 x 20": (lambda: awkward(10_000), 2000, ()),
    "survival, 10,000 x 20": (lambda: survival(10_000), 2000, ("grf",)),
    "three arms, 10,000 x 20": (lambda: three_arms(10_000), 2000, ("grf",)),
}


def fit_forwhom(table, n_trees):
    import forwhom as fw

    extra = {"control": 0, "sample_weight": table.get("weight")}
    if "time" in table:
        extra |= {"time": table["time"], "horizon": HORIZON}
    forest = fw.CausalForest(n_trees, n_jobs=THREADS)
    effects = forest.fit(table.filter(regex="^x"), table["y"], table["w"], **extra).effects_
    names = effects.columns.get_level_values(-1)
    return [effects.loc[:, names == name].to_numpy() for name in ("estimate", "se")]


def accuracy(table, estimate, se):
    """The error, and the share of intervals that cover."""
    errors = estimate - table.filter(like="tau").to_numpy()
    return np.sqrt(np.mean(errors**2)), np.mean(abs(errors) < 1.96 * np.array(se))


def measure_here(path, n_trees):
    table = pd.read_csv(path)
    fit_forwhom(table[:500], 20)  # loads libraries and compiled code
    estimate, se = fit_forwhom(table, n_trees)
    peak = peak_megabytes()
    seconds = timed(lambda: fit_forwhom(table, n_trees), repeats=3)[1]
    print(json.dumps([seconds, *accuracy(table, estimate, se), peak]))


def measure_econml(table, n_trees):
    X, y, w = table.filter(regex="^x"), table["y"], table["w"]
    found = peer("econml_forest", X=X, y=y, w=w, n_trees=n_trees, threads=THREADS)
    rmse, coverage = accuracy(table, found["estimate"], found["se"])
    return {
        "seconds": found["seconds"],
        "rmse": rmse,
        "coverage": coverage,
        "peak_mb": found["peak_mb"],
    }


def measure(tool, path, n_trees, rscript):
    if tool == "econml":
        return measure_econml(pd.read_csv(path), n_trees)
    command = [sys.executable, __file__, "--one", path, n_trees]
    if tool == "grf":
        command = [
            rscript,
            Path(__file__).with_name("forest_grf.R"),
            path,
            n_trees,
            THREADS,
            HORIZON,
        ]
    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
    return dict(zip(("seconds", "rmse", "coverage", "peak_mb"), json.loads(output), strict=True))


def main(args):
    rows = []
    for name, (make, n_trees, peers) in WORKLOADS.items():
        if args.only and args.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            make().to_csv(path := Path(folder, "study.csv"), index=False)
            for tool in ("forwhom", *(each for each in peers if each not in args.skip)):
                found = measure(tool, path, n_trees, args.rscript)
                rows.append({"workload": name, "trees": n_trees, "tool": tool, **found})
                print(rows[-1], flush=True)
    table = pd.DataFrame(rows)
    table["times_forwhom"] = table["seconds"] / table.groupby("workload")["seconds"].transform(
        "first"
    )
    if not (args.only or args.skip):
        publish("forest_speed", table)
        main_three = table.loc[table["tool"] == "grf", "times_forwhom"][:3]
        print(
            f"Geometric mean over the first three workloads: {geometric_mean(main_three):.1f}x grf"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--only", help="run the workloads whose name holds this")
    parser.add_argument("--skip", nargs="*", default=[], choices=BOTH)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        measure_here(arguments.one[0], int(arguments.one[1]))
    else:
        main(arguments)
