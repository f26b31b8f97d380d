"""The four simulated hazards of the BoXHED slides, beside three other kinds of estimator.

    python examples/simulated_hazards.py [--subjects 5000] [--noise 0 20 40] [--figure auc.png]

As in the slides, each rival gets the bandwidth, family or tree count that suits the test points
best, while the boosters tune themselves on the training rows. It prints each error with its 95%
interval, and draws the AUC over time on the first hazard.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy import optimize, special
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

import forwhom as fw
from forwhom.data import simulate_hazards

LANDMARKS = np.linspace(0.15, 0.75, 5)

# Each estimator yields its candidates, as functions of times and covariates.


def boosted(rows, algorithm="regularised"):
    yield fw.HazardBooster(algorithm=algorithm).fit(rows).hazard


def published(rows):
    return boosted(rows, "published")


def kernel_smoother(rows):
    """Smoothed events over smoothed time at risk, with Gaussian kernels."""
    x, end, events = rows.filter(like="x").to_numpy(), rows["stop"].max(), rows["event"] == 1
    middles = np.c_[(rows["start"] + rows["stop"]) / 2 / end, x].astype(np.float32)
    ends, lengths = np.c_[rows["stop"] / end, x][events], (rows["stop"] - rows["start"]).to_numpy()

    def hazard(t, X, gamma):
        at = np.c_[t / end, X].astype(np.float32)
        at_risk = [rbf_kernel(part, middles, gamma) @ lengths for part in np.array_split(at, 10)]
        return rbf_kernel(at, ends, gamma).sum(axis=1) / np.concatenate(at_risk).clip(min=1e-30)

    for width in (0.03, 0.06, 0.12) if x.shape[1] == 1 else (0.25, 0.5, 1.0):
        yield lambda t, X, width=width: hazard(t, X, 0.5 / width**2)


def extreme_value(z):
    """The log hazard and cumulative hazard of standardised log time, and the former's slope."""
    return z, np.exp(z), 1.0


def normal(z):
    log_hazard = -(z**2) / 2 - np.log(2 * np.pi) / 2 - special.log_ndtr(-z)
    return log_hazard, -special.log_ndtr(-z), np.exp(log_hazard) - z


def parametric(rows):
    """Weibull and log-normal regressions, in which each row enters late at its own start."""
    x, events = np.c_[np.ones(len(rows)), rows.filter(like="x") - 0.5], rows["event"].to_numpy()
    log_times = np.log(rows[["start", "stop"]].to_numpy().T)

    def loss(theta, family):
        z = (log_times - x @ theta[1:]) * np.exp(theta[0])
        log_hazard, total, slope = family(z)
        by_z = np.exp(log_hazard) * [[-1], [1]] - [[0], [1]] * (events * slope)
        value = np.sum(total[1] - total[0] - events * (log_hazard[1] + theta[0]))
        gradient = np.r_[np.sum(by_z * z) - events.sum(), -np.exp(theta[0]) * by_z.sum(axis=0) @ x]
        return value / events.sum(), gradient / events.sum()

    def hazard(t, X, theta, family):
        z = (np.log(t) - theta[1] - (X - 0.5) @ theta[2:]) * np.exp(theta[0])
        return np.exp(family(z)[0] + theta[0]) / t

    for family in (extreme_value, normal):
        theta = optimize.minimize(loss, np.zeros(x.shape[1] + 1), (family,), "L-BFGS-B", True).x
        yield lambda t, X, theta=theta, family=family: hazard(t, X, theta, family)


def static_booster(rows):
    """Boosted Weibull regressions on the covariates at entry alone."""
    first, last = rows.groupby("id").first().filter(like="x"), rows.groupby("id").last()
    for shape in (1.0, 1.5, 2.0):
        exposure = last["stop"] ** shape
        trees = HistGradientBoostingRegressor(loss="poisson", max_depth=2, warm_start=True)
        for n_trees in (10, 30, 100):
            trees.set_params(max_iter=n_trees).fit(first.values, last["event"] / exposure, exposure)
            yield lambda t, X, trees=trees, k=shape: trees.predict(X) * k * t ** (k - 1)


ESTIMATORS = {
    "Default": boosted,
    "Published": published,
    "Kernel smoother": kernel_smoother,
    "Parametric": parametric,
    "Time-static booster": static_booster,
}


def stated_error(squares):
    """The root mean square, with an interval that reflects the draw of the test points."""
    error = np.sqrt(squares.mean())
    margin = 1.96 * squares.std() / (2 * error * np.sqrt(len(squares)))
    return f"{error:.3f} ({error - margin:.3f} to {error + margin:.3f})"


def best_estimates(estimator, rows, points, visits):
    """The best candidate's squared errors at the points, and its hazards at the visits."""
    best = np.full(len(points), np.inf), None
    for hazard in estimator(rows):
        squares = (hazard(*coordinates(points)) - points["hazard"].to_numpy()) ** 2
        if squares.mean() < best[0].mean():
            best = squares, hazard(*coordinates(visits)) if len(visits) else None
    return best


def coordinates(points):
    return points["t"].to_numpy(), points.filter(like="x").to_numpy()


def visits_of(design, noise):
    """New people's rows that are in force at each landmark `t`."""
    rows = simulate_hazards.follow_up(design, 3000, noise, seed=1)
    at_risk = (rows[(rows["start"] <= t) & (t < rows["stop"])].assign(t=t) for t in LANDMARKS)
    return pd.concat(at_risk)


def draw_auc(ax, visits, hazards, title):
    """Does the hazard at a landmark single out those who have the event before their next visit?"""
    for name, hazard in hazards.items():
        then = (visits["t"].to_numpy() == t for t in LANDMARKS)
        auc = [roc_auc_score(visits["event"][at], hazard[at]) for at in then]
        ax.plot(LANDMARKS, auc, "o-", label=name, markersize=3)
    ax.set(title=title, xlabel="Time")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--subjects", type=int, default=5000)
parser.add_argument("--noise", type=int, nargs="+", default=[0, 20, 40])
parser.add_argument("--figure", default="auc.png")
args = parser.parse_args()

size = 3.6 * len(args.noise), 3
figure, axes = pyplot.subplots(1, len(args.noise), sharey=True, squeeze=False, figsize=size)
errors = {}
for design in (1, 2, 3, 4):
    for noise, ax in zip(args.noise, axes[0], strict=True):
        rows = simulate_hazards.follow_up(design, args.subjects, noise)
        points = simulate_hazards.truth(design, noise, n=1000)
        visits = visits_of(design, noise) if design == 1 else points[:0]
        found = {name: best_estimates(f, rows, points, visits) for name, f in ESTIMATORS.items()}
        errors[design, noise] = {name: stated_error(each[0]) for name, each in found.items()}
        if design == 1:
            hazards = {name: each[1] for name, each in found.items()}
            draw_auc(ax, visits, hazards, f"{noise} irrelevant covariates")
axes[0, 0].set_ylabel("AUC")
lines, names = axes[0, 0].get_legend_handles_labels()
figure.legend(lines, names, loc="upper center", ncols=5, frameon=False, bbox_to_anchor=(0.5, 1.08))
figure.savefig(args.figure, dpi=130, bbox_inches="tight")
print("Root mean squared error of the hazard (95% CI)")
print(pd.DataFrame(errors).T.rename_axis(["hazard", "noise"]).to_string())
