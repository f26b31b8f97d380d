"""The stack beside grf's one forest, Shapley values and the AUUC bootstrap, on two threads.

The stack's time includes its nuisance models. grf needs `Rscript`.
"""

import json
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from harness import publish, timed

import forwhom as fw
from forwhom.core.errors import ForwhomWarning
from forwhom.data import simulate
from forwhom.effects.shapley import explain
from forwhom.effects.uplift import uplift

THREADS = 2


def simulated(design, n):
    """Covariates, outcome, treatment and true effect."""
    table = simulate.study(design, n)
    return table.filter(regex="^x"), table["y"], table["w"], table["tau"]


def grf_seconds(X, y, w, tau):
    table = pd.get_dummies(X, dtype=int).assign(y=y, w=w, tau=tau)
    script = Path(__file__).with_name("forest_grf.R")
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "study.csv", index=False)
        command = ["Rscript", script, path, "2000", str(THREADS), "0"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[0]


def stack_rows():
    for name, n in (("smooth", 750), ("binary", 4000), ("survey", 9052)):
        X, y, w, tau = simulated(name, n)
        seconds = timed(partial(fw.EffectStack(n_jobs=THREADS).fit, X, y, w))[1]
        task = f"stack on {name}, {X.shape[0]:,} x {X.shape[1]}"
        yield {"task": task, "seconds": seconds, "grf_seconds": grf_seconds(X, y, w, tau)}


def shapley_rows():
    X, y, w, _ = simulated("trial", 4000)
    for kind in (fw.EffectStack, fw.CausalForest, fw.ForestDML, fw.DMLLearner):
        model = kind(n_jobs=THREADS).fit(X, y, w)
        seconds = timed(partial(explain, model, X[:1000], n_jobs=THREADS))[1]
        yield {"task": f"Shapley values of {kind.__name__}, 1,000 x 20", "seconds": seconds}


def bootstrap_row():
    table = simulate.study("binary", 10_000)
    model = fw.DRLearner.as_published().fit(table.filter(regex="^x"), table["y"], table["w"])
    bootstrap = partial(uplift, model.scores_, table["x1"], "lower", n_jobs=THREADS)
    return {
        "task": "2,000 draws of AUUC, three forms, 10,000 rows",
        "seconds": timed(bootstrap, 3)[1],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ForwhomWarning)
    fw.EffectStack().fit(*simulated("trial", 500)[:3])  # compiles or loads the kernels
    publish("responders_speed", pd.DataFrame([*stack_rows(), *shapley_rows(), bootstrap_row()]))
