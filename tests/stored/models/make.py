"""Write a small model of each kind, with its answers, for later versions to open.

Run `python tests/stored/models/make.py FOLDER` for a release whose models hold something new, with
a new folder such as 0.2. Never rewrite the folder of a version that was released.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import forwhom as fw

COVARIATES = ["age", "crp", "ward"]


def people(n=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "patient_id": [f"{k:05}" for k in range(n)],
            "age": rng.integers(30, 90, n),
            "crp": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(2, 4, n).round(2)),
            "ward": rng.choice(["East", "North", "West"], n),
            "treated": rng.integers(0, 2, n),
            "arm": rng.choice(["A", "B", "usual"], n),
        }
    )
    effect = 2.0 * (table["age"] > 60) - (table["ward"] == "West")
    time = rng.exponential(np.exp((60 - table["age"]) / 20))
    return table.assign(
        effect=effect,
        change=table["age"] / 30 + table["treated"] * effect + rng.normal(size=n),
        start=0.0,
        stop=np.minimum(time, 2),
        died=(time < 2) * 1,
    )


def _effects(model, table):
    return model.fit(table[COVARIATES], table["change"], treatment=table["treated"])


KINDS = {
    "causal_forest": lambda t: _effects(fw.CausalForest(n_trees=20, n_jobs=1), t),
    "several_arms": lambda t: fw.CausalForest(n_trees=20, n_jobs=1).fit(
        t[COVARIATES], t["change"], treatment=t["arm"], control="usual"
    ),
    "regression_forest": lambda t: fw.RegressionForest(10, oob_score=True, n_jobs=1).fit(
        t[COVARIATES], t["change"]
    ),
    "dml_learner": lambda t: _effects(fw.DMLLearner(n_jobs=1), t),
    "dr_learner": lambda t: _effects(fw.DRLearner(n_jobs=1), t),
    "forest_dml": lambda t: _effects(fw.ForestDML(n_trees=20, n_jobs=1), t),
    "stack": lambda t: _effects(fw.EffectStack(n_jobs=1), t),
    "policy_tree": lambda t: fw.PolicyTree(depth=2, n_jobs=1).fit(
        t[COVARIATES], pd.DataFrame({"wait": 0.5, "treat": t["effect"]})
    ),
    "hazard": lambda t: fw.HazardBooster(max_depth=2, n_trees=10, n_jobs=1).fit(
        t[["patient_id", "start", "stop", "died", *COVARIATES]],
        id="patient_id",
        start="start",
        stop="stop",
        event="died",
    ),
}


if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    folder.mkdir(exist_ok=True)
    people(12, seed=1)[["patient_id", "start", *COVARIATES]].to_csv(folder / "new.csv", index=False)
    for kind, fit in KINDS.items():
        fw.save(fit(people()), folder / f"{kind}.fw")
        fw.predict(folder / f"{kind}.fw", folder / "new.csv", folder / f"{kind}.csv")
