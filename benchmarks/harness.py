"""What the benchmarks share: timing, simulation with Monte Carlo errors, and the results files."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

RESULTS = Path(__file__).parent / "results"
SHARED = Path(__file__).parents[2] / "shared"


def timed(function, repeats=1):
    """The result of `function()`, and the median of its wall-clock seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def peak_megabytes():
    """This process's largest resident size so far (Linux)."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def simulate(one_study, n_studies, jobs=1):
    """Average what `one_study(seed)` returns, a dict of rates or means, over seeds from 0."""
    rows = pd.DataFrame(Parallel(jobs)(delayed(one_study)(seed) for seed in range(n_studies)))
    rows = rows.astype(float)
    summary = {"value": rows.mean(), "monte_carlo_se": rows.sem(), "studies": rows.count()}
    return pd.DataFrame(summary).rename_axis("measure").reset_index()


def publish(name, table):
    """Print the table and keep it as the current figures, in `results/<name>.csv`."""
    print(table.to_string(index=False, float_format="{:.4g}".format), flush=True)
    table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4g")
