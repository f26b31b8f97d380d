"""What the benchmarks share: timing, simulation with Monte Carlo errors and the manual's tables."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

DOCS = Path(__file__).parents[1] / "docs"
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
    """Print the table, and write it into the manual between `<!-- name -->` and `<!-- end -->`."""
    rows = [[str(column).replace("_", " ") for column in table.columns], ["---"] * table.shape[1]]
    rows += [[_cell(value) for value in row] for row in table.itertuples(index=False)]
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    print(text, flush=True)
    page = DOCS / ("calibration.md" if name.endswith("calibration") else "benchmarks.md")
    before, after = page.read_text("utf-8").split(start := f"<!-- {name} -->\n")
    page.write_text(f"{before}{start}\n{text}\n{after[after.index('<!-- end -->') :]}", "utf-8")


def _cell(value):
    if pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if abs(value) >= 1000 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.3g}"
