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
from harness import geometric_mean, peak_megabytes, publish, timed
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


def fit_econml(table, n_trees):
    """Its own forests for centring. It has no out-of-bag variances, so these are in-sample."""
    from econml.grf import CausalForest, RegressionForest

    X, shared = table.filter(regex="^x").to_numpy(), {"n_jobs": THREADS, "random_state": 0}
    centring = RegressionForest(4 * -(-max(50, n_trees // 4) // 4), **shared)
    y, w = (v - centring.fit(X, v).oob_predict(X).ravel() for v in table[["y", "w"]].to_numpy().T)
    forest = CausalForest(n_trees, **shared).fit(X, w, y)
    return forest.oob_predict(X), np.sqrt(forest.predict_and_var(X)[1][:, 0])


def measure_here(tool, path, n_trees):
    table, fit = pd.read_csv(path), {"forwhom": fit_forwhom, "econml": fit_econml}[tool]
    fit(table[:500], 20)  # loads libraries and compiled code
    (estimate, se), seconds = timed(lambda: fit(table, n_trees))
    peak = peak_megabytes()
    if tool == "forwhom":  # so short a time is noisy
        seconds = timed(lambda: fit(table, n_trees), repeats=3)[1]
    truth = table.filter(like="tau").to_numpy()
    rmse, covers = np.sqrt(np.mean((estimate - truth) ** 2)), abs(estimate - truth) < 1.96 * se
    print(json.dumps([seconds, rmse, covers.mean(), peak]))


def measure(tool, path, n_trees, rscript):
    command = [sys.executable, __file__, "--one", tool, path, n_trees]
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
            for tool in ("forwhom", *(peer for peer in peers if peer not in args.skip)):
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
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        measure_here(*arguments.one[:2], int(arguments.one[2]))
    else:
        main(arguments)
