"""Whether the hazard study's checks and bands keep their promises.

Subjects have two spells and six correlated covariates. The log hazard is additive and curved, so
that any interaction confirmed is false; the last scenario adds a real one.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from harness import publish, simulate

import forwhom as fw


def hazard(x, strength, synergy):
    additive = 0.7 * x[:, 0] + 0.5 * np.abs(x[:, 1]) + 0.4 * x[:, 2]
    return 0.2 * np.exp(strength * additive + synergy * (x[:, 0] > 0) * (x[:, 2] > 0))


def study(n, strength, synergy, seed):
    rng = np.random.default_rng(seed)
    person = rng.normal(size=(n, 1)) * 0.6 + rng.normal(size=(n, 6)) * 0.7
    x = np.vstack([person, person]) + rng.normal(size=(2 * n, 6)) * 0.4
    lengths, waits = rng.uniform(0.5, 2, 2 * n), rng.exponential(1 / hazard(x, strength, synergy))
    start = np.r_[np.zeros(n), lengths[:n]]
    rows = pd.DataFrame(x).add_prefix("x").assign(id=np.tile(np.arange(n), 2), start=start)
    rows = rows.assign(stop=start + np.minimum(lengths, waits), event=waits < lengths)
    return rows[np.r_[np.ones(n, bool), (waits >= lengths)[:n]]]


def interactions(n, synergy, seed):
    rows = study(n, 1.0, synergy, seed)
    model = fw.HazardBooster(1, 0, algorithm="published", random_state=seed).fit(rows)
    searched, named = (model.interactions(rows, pairs).checks for pairs in ([], [("x0", "x2")]))
    return {
        "a searched interaction is confirmed": any(check.confirmed for check in searched),
        "a named interaction is confirmed": named[0].confirmed if named else np.nan,
    }


def noise(seed):
    rows = study(300, 0.0, 0.0, seed)
    model = fw.HazardBooster(n_jobs=1, random_state=seed).fit(rows)
    return {"standard deviation of the fitted log hazard": np.log(model.hazard(1, rows)).std()}


def bands(seed):
    rows = study(1000, 1.0, 0.0, seed)
    bootstrap = fw.HazardBooster(n_jobs=1, random_state=seed).fit(rows).bootstrap(rows)
    x, at_risk, covered = rows.filter(like="x").to_numpy(), rows["stop"] - rows["start"], {}
    for j, shape in ((0, "straight"), (1, "V-shaped"), (3, "flat")):
        (line,) = bootstrap.profile(f"x{j}", None, 11).lines
        settings = (np.where(np.arange(6) == j, value, x) for value in line.values)
        truth = np.array([np.average(hazard(s, 1.0, 0.0), weights=at_risk) for s in settings])
        covered[f"band covers a {shape} curve"] = np.mean(
            (line.lower < truth) & (truth < line.upper)
        )
    return covered


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=150, help="full fits use a fifth as many")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    scenarios = {
        "no interaction, 300 subjects": partial(interactions, 300, 0.0),
        "no interaction, 3,000 subjects": partial(interactions, 3000, 0.0),
        "hazard ratio of 2 in one corner, 3,000 subjects": partial(interactions, 3000, np.log(2)),
        "constant hazard, 300 subjects": noise,
        "additive hazard, 1,000 subjects": bands,
    }
    results = {
        name: simulate(one, args.studies // (5 if one in (bands, noise) else 1), args.jobs)
        for name, one in scenarios.items()
    }
    publish("hazard_calibration", pd.concat(results, names=["scenario"]).reset_index(level=0))
