"""The average effect's error on five ACIC 2016 cases (Dorie and others, 2019).

In some of them a part of the people is never treated. The default headline leaves those out, so it
is set against the truth in the people that it is about. `target="all"` extrapolates to everyone.
"""

import argparse
from pathlib import Path

import pandas as pd
from harness import SHARED, publish

from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions

OPTIONS = AnalyzeOptions(treatment="z", outcome="y", better="higher", covariates="x*")


def errors(table):
    adjusted, effect = prepare.adjust(table, OPTIONS), (table["mu1"] - table["mu0"]).to_numpy()
    headline, kept = adjusted.whole.scores.average().estimate, adjusted.whole.cohort.rows
    return {
        "error_in_everyone": adjusted.everyone.scores.average().estimate - effect.mean(),
        "headline_error": headline - effect[kept].mean(),
        "share_left_out": 1 - len(kept) / len(table),
        "treated_among_left_out": table["z"].drop(kept).sum(),
        "headline_less_truth_in_everyone": headline - effect.mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data")
    folder = parser.parse_args().data
    covariates = pd.read_csv(folder / "acic2016_x.csv.gz").filter(like="x_")
    cases = pd.read_csv(folder / "acic2016_outcomes.csv.gz").groupby("instance")
    rows = {
        str(k): errors(covariates.join(case.set_index("row").sort_index().reset_index()))
        for k, case in cases
    }
    table = pd.DataFrame(rows).T
    table.loc["mean absolute"] = table.abs().mean()
    publish("average_accuracy", table.rename_axis("case").reset_index())
