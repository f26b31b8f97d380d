"""How often a planted subgroup is recovered, by `fw.scan` and by the honest tree.

Both get the same scores and the same split. The tree is credited with whichever leaf is closest
to the truth, and with a finding whenever any two of its leaves differ.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from harness import publish, simulate
from scan_designs import ROLES, planted

import forwhom as fw
from forwhom.subgroups.causal_tree import causal_tree

DESIGNS = [("categories", 0.1), ("categories", 0.2), ("numbers", 0.1)]


def jaccard(one, other):
    return (one & other).sum() / (one | other).sum()


def one_study(columns, risk, seed):
    table, truth = planted(seed, columns, risk)
    study = fw.scan(table, **ROLES, seed=seed)
    stage = study.treatments["w"].stage
    features = stage.whole.modifiers
    found = next(each for each in study.scans if each.towards == "harm")
    samples = ((each.modifiers, each.scores) for each in (stage.discovery, stage.confirmation))
    tree = causal_tree(*samples, seed=seed, n_jobs=1)
    leaves = tree.apply(features)
    results = {
        "scan": (jaccard(found.rule.mask(features), truth) if found.rule else 0, found.confirmed),
        "tree": (max(jaccard(leaves == k, truth) for k in np.unique(leaves)), tree.p_value <= 0.05),
    }
    measures = {}
    for name, (likeness, confirmed) in results.items():
        measures[f"{name}: recovered (Jaccard 0.8 or more)"] = likeness >= 0.8
        measures[f"{name}: confirms a difference (power)"] = confirmed
        measures[f"{name}: both"] = confirmed and likeness >= 0.8
        measures[f"{name}: mean Jaccard"] = likeness
    return measures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=30)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    tables = {
        f"{columns}, {risk:.0%} baseline risk": simulate(
            partial(one_study, columns, risk), arguments.studies, arguments.jobs
        )
        for columns, risk in DESIGNS
    }
    publish("scan_accuracy", pd.concat(tables, names=["design"]).reset_index(level=0))
