"""Error of the estimated hazard on simulated follow-up of 5,000 subjects, over three seeds.

BoXHED 2.0's errors were measured once on the same draws, at its authors' depth and tree count.
"""

import argparse

import numpy as np
import pandas as pd
from harness import geometric_mean, publish

import forwhom as fw
from forwhom.data import simulate_hazards

# hazard: depth, and for 0, 20 and 40 noise covariates, the tree count and BoXHED's error
BOXHED = {
    1: (1, (300, 200, 250), (0.1212, 0.1347, 0.1631)),
    2: (1, (300, 250, 250), (0.1583, 0.2022, 0.2084)),
    3: (2, (150, 50, 50), (0.0463, 0.0474, 0.0509)),
    4: (1, (300, 150, 200), (0.0448, 0.0676, 0.0678)),
}


def errors(design, noise, jobs, **settings):
    """The mean RMSE of the published algorithm with these settings, and of the default."""
    points, found = simulate_hazards.truth(design, noise), []
    for seed in range(3):
        rows = simulate_hazards.follow_up(design, 5000, noise, seed)
        for options in ({"algorithm": "published", **settings}, {}):
            fitted = fw.HazardBooster(**options, n_jobs=jobs).fit(rows).hazard(points["t"], points)
            found.append(np.sqrt(np.mean((fitted - points["hazard"]) ** 2)))
    return np.mean(found[::2]), np.mean(found[1::2])


def main(jobs):
    cells = []
    for design, (depth, counts, references) in BOXHED.items():
        for noise, n_trees, boxhed in zip((0, 20, 40), counts, references, strict=True):
            published, tuned = errors(design, noise, jobs, max_depth=depth, n_trees=n_trees)
            cells.append(
                (design, noise, boxhed, published, tuned, published / boxhed, tuned / boxhed)
            )
    ratios = [geometric_mean([cell[k] for cell in cells]) for k in (-2, -1)]
    cells.append(("geometric mean", None, None, None, None, *ratios))
    columns = ["hazard", "noise", "boxhed_rmse", "published_rmse", "default_rmse"]
    ratio_columns = ["published_over_boxhed", "default_over_boxhed"]
    publish("hazard_accuracy", pd.DataFrame(cells, columns=columns + ratio_columns))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=-1)
    main(parser.parse_args().jobs)
