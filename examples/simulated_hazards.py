"""The four simulated hazards of the BoXHED slides, beside three other kinds of estimator.

    python examples/simulated_hazards.py [--subjects 5000] [--noise 0 20 40]

As in the slides, each rival gets the bandwidth, family or tree count that suits the test points
best, while the booster tunes itself on the training rows. Needs lifelines and xgboost.
"""

import argparse

import lifelines
import numpy as np
import pandas as pd
import xgboost
from scipy import stats
from sklearn.metrics.pairwise import rbf_kernel

import forwhom as fw
from forwhom.data import simulate_hazards


def booster(rows, points):
    yield fw.HazardBooster().fit(rows).hazard(points["t"], points)


def kernel_smoother(rows, points):
    """Smoothed events over smoothed time at risk, with Gaussian kernels."""
    x, end, events = rows.filter(like="x").to_numpy(), rows["stop"].max(), rows["event"] == 1
    at = np.c_[points["t"] / end, points.filter(like="x")]
    middles = np.c_[(rows["start"] + rows["stop"]) / 2 / end, x]
    ends, lengths = np.c_[rows["stop"] / end, x][events], (rows["stop"] - rows["start"]).to_numpy()
    for width in (0.03, 0.05, 0.1, 0.2, 0.4):
        gamma = 0.5 / width**2
        at_risk = [rbf_kernel(part, middles, gamma) @ lengths for part in np.array_split(at, 10)]
        yield rbf_kernel(at, ends, gamma).sum(axis=1) / np.concatenate(at_risk).clip(min=1e-300)


def parametric(rows, points):
    """Weibull and log-normal regressions, in which each row enters late at its own start."""
    t = points["t"].to_numpy()
    for family in (lifelines.WeibullAFTFitter, lifelines.LogNormalAFTFitter):
        model = family().fit(rows.drop(columns="id"), "stop", "event", entry_col="start")
        yield np.diag(model.predict_hazard(points.filter(like="x"), times=t))


def static_booster(rows, points):
    """Boosted log-normal survival times, from the covariates at entry alone."""
    first, last = rows.groupby("id").first(), rows.groupby("id").last()
    upper = np.where(last["event"], last["stop"], np.inf)
    data = xgboost.DMatrix(
        first.filter(like="x"), label_lower_bound=last["stop"], label_upper_bound=upper
    )
    at = xgboost.DMatrix(points.filter(like="x"))
    for spread in (0.5, 1.0):
        settings = {"objective": "survival:aft", "aft_loss_distribution_scale": spread}
        model = xgboost.train(settings | {"max_depth": 2, "eta": 0.1}, data, 100)
        for n_trees in (10, 30, 100):
            times = stats.lognorm(spread, scale=model.predict(at, iteration_range=(0, n_trees)))
            yield times.pdf(points["t"]) / times.sf(points["t"])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--subjects", type=int, default=5000)
parser.add_argument("--noise", type=int, nargs="+", default=[0, 20, 40])
args = parser.parse_args()

errors = {}
for design in (1, 2, 3, 4):
    for noise in args.noise:
        rows = simulate_hazards.follow_up(design, args.subjects, noise)
        points = simulate_hazards.truth(design, noise, n=1000).sort_values("t")
        truth = points["hazard"].to_numpy()
        errors[design, noise] = {
            method.__name__: min(
                np.sqrt(np.mean((each - truth) ** 2)) for each in method(rows, points)
            )
            for method in (booster, kernel_smoother, parametric, static_booster)
        }
print("Root mean squared error of the hazard")
print(pd.DataFrame(errors).T.rename_axis(["hazard", "noise"]).round(3))
