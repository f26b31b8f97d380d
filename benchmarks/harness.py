"""What the benchmarks share: timing, simulation with Monte Carlo errors and the manual's tables."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from peers.exchange import peak_megabytes as peak_megabytes
from peers.exchange import timed as timed

DOCS = Path(__file__).parents[1] / "docs"
SHARED = Path(__file__).parents[2] / "shared"


def peer(name, **arguments):
    """The answer of peers/NAME.py for these arrays and numbers, with its `peak_mb`.

    Peers need older libraries or another Python, so uv gives each the ones that it states.
    """
    script = Path(__file__).with_name("peers") / f"{name}.py"
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "arguments.npz"), allow_pickle=False, **arguments)
        subprocess.run(["uv", "run", "--quiet", "--script", script, folder], check=True)
        return json.loads(Path(folder, "answer.json").read_text())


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
