"""The error of the stack's held-out effects: beside grf and BCF, and on awkward tables.

grf's and the Bayesian causal forest's errors on the 22 reference cases are stored figures. On the
other designs the yardstick is our own causal forest, which has grf's method. The stack's
defaults were chosen with the reference cases, and other draws of these designs, in view.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from effect_cases import FRESH, fresh_case, reference, reference_case
from harness import geometric_mean, publish

import forwhom as fw
from forwhom.core.errors import ForwhomWarning


def rmse(model, X, y, w, truth):
    effects = model.fit(X, y, treatment=w).effects_["estimate"]
    return float(np.sqrt(np.mean((effects - truth) ** 2)))


def reference_cases(jobs):
    peers = reference()
    table = peers[["family", "grf_rmse", "bcf_rmse"]].assign(
        rmse=[rmse(fw.EffectStack(n_jobs=jobs), *reference_case(name)) for name in peers.index]
    )
    table["over_grf"] = table["rmse"] / table["grf_rmse"]
    table["bcf_over_grf"] = table["bcf_rmse"] / table["grf_rmse"]
    ratios = ["over_grf", "bcf_over_grf"]
    means = table.groupby("family")[ratios].agg(geometric_mean)
    means.loc["all"] = table[ratios].apply(geometric_mean)
    return pd.concat([table, means.add_prefix("geometric mean: ", axis=0)]).reset_index(
        names="case"
    )


def fresh_cases(draws, jobs):
    rows = {}
    for name in FRESH:
        models = {"rmse": fw.EffectStack(n_jobs=jobs), "forest_rmse": fw.CausalForest(n_jobs=jobs)}
        studies = [fresh_case(name, seed) for seed in range(draws)]
        rows[name] = {k: np.mean([rmse(m, *each) for each in studies]) for k, m in models.items()}
    table = pd.DataFrame(rows).T
    table["over_forest"] = table["rmse"] / table["forest_rmse"]
    table.loc["geometric mean", "over_forest"] = geometric_mean(table["over_forest"])
    return table.reset_index(names="design").assign(draws=draws)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ForwhomWarning)
    publish("stack_accuracy", reference_cases(args.jobs))
    publish("stack_fresh_accuracy", fresh_cases(args.draws, args.jobs))
