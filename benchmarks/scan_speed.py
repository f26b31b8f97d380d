"""The scan beside AIF360's `bias_scan`: the same table, 10 restarts, no penalty, one thread.

Both times include encoding the table's text columns. The last two columns are for the whole test
of CASS or, where expectations vary, mCASS: one scan and 999 more, each with a fresh baseline.
"""

import numpy as np
import pandas as pd
from harness import SHARED, peer, publish, timed

import forwhom as fw
from forwhom.adjust.crossfit import cross_fit
from forwhom.adjust.scores import Scores
from forwhom.core.design import Design
from forwhom.data.features import Features
from forwhom.subgroups.scan_published import PublishedScan

WORKLOADS = [("thiazolidinediones", False), ("insulin", False), ("thiazolidinediones", True)]


def compare(cohort, drug, varying):
    table = cohort.loc[:, "race":"medical_specialty"].drop(columns="hba1c")
    features, design = Features.of(table), Design.of(len(table))
    outcome, arm = cohort.readmitted_30d.to_numpy(float), cohort[drug].to_numpy(float)
    folds = design.folds(3, seed=0)
    chance = cross_fit("linear", features, arm, design, folds)
    risk = cross_fit("linear", features, outcome, design, folds, where=arm == 0)

    X = table[arm == 1].reset_index(drop=True)
    y = pd.Series(outcome[arm == 1].astype(int))
    expected = pd.Series(risk[arm == 1] if varying else outcome[arm == 0].mean(), index=y.index)
    fw.scan_subsets(X[:200], y[:200], expected[:200] + np.linspace(0, 0.1, 200))  # compiles
    ours, seconds = timed(lambda: fw.scan_subsets(X, y, expected, restarts=10), repeats=9)
    theirs = peer("aif360_scan", X=X.to_numpy(str), y=y, expected=expected, restarts=10)
    their_score, their_seconds = theirs["score"], theirs["seconds"]

    pairs = np.column_stack([risk, risk]), np.column_stack([1 - chance, chance])
    scores = Scores.of(outcome, arm, *pairs, design)

    def test():
        scan = PublishedScan("mcass" if varying else "cass", features, outcome, scores)
        return scan.p_value(scan.find(1, seed=0)[0], 1, replicates=999, seed=0, n_jobs=1)

    test_seconds = timed(test)[1]
    return {
        "workload": f"{drug}, {'a risk for each row' if varying else 'one risk'}",
        "rows": len(X),
        "score": f"{ours.score:.3f}",
        "aif360_score": f"{their_score:.3f}",
        "seconds": seconds,
        "aif360_seconds": their_seconds,
        "speedup": their_seconds / seconds,
        "test_seconds": test_seconds,
        "test_in_aif360_scans": test_seconds / their_seconds,
    }


if __name__ == "__main__":
    cohort = pd.read_csv(SHARED / "data" / "diabetes130_cohort.csv.gz")
    publish("scan_speed", pd.DataFrame([compare(cohort, *each) for each in WORKLOADS]))
