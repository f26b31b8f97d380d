"""The share of people whose true effect lies in the causal forest's 95% interval."""

import argparse
import warnings
from functools import partial

from harness import publish, simulate

import forwhom as fw
from forwhom.data.simulate import DESIGNS, study


def one_study(n, seed):
    warnings.simplefilter("ignore", fw.ForwhomWarning)
    covered = {}
    for design in DESIGNS:
        table = study(design, n, seed)
        forest = fw.CausalForest(n_jobs=1, random_state=seed)
        found = forest.fit(table.filter(like="x"), table["y"], table["w"]).effects_
        covered[f"covers: {design}, {n:,} rows"] = (
            table["tau"].between(found["lower"], found["upper"]).mean()
        )
    return covered


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    publish("forest_calibration", simulate(partial(one_study, 4000), args.studies, args.jobs))
