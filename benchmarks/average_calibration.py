"""How often the headline interval holds the true average effect, in studies of many kinds.

Each study runs the part of `analyze` that gives the headline, at its defaults. Every design is
confounded. The truth is the mean effect in two million people from the same population.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from harness import publish, simulate
from scipy import special

from forwhom.adjust.survival_curves import survival_curves
from forwhom.data.simulate import study as simulated_study
from forwhom.study import averages, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions

HORIZON = 2.0


def people(rng, n):
    x = rng.normal(size=(n, 6))
    frail = 0.7 * x[:, 0] + 0.5 * (x[:, 1] > 0) + 0.3 * abs(x[:, 2])
    return x, frail - 0.5


def table(x, **columns):
    return pd.DataFrame(x).add_prefix("x").assign(**columns)


def continuous(rng, n, strength=1.0, noise=None):
    x, frail = people(rng, n)
    w, tau = rng.random(n) < special.expit(strength * frail), 1 + 0.5 * x[:, 3]
    error = rng.normal(size=n) if noise is None else noise(rng, n)
    return table(x, w=w, y=1.5 * frail + 0.5 * x[:, 3] * x[:, 4] + w * tau + error, tau=tau)


def interaction(rng, n):
    """Chances from 10% to 90%, and the outcome, both follow the sine of a product."""
    return simulated_study("smooth", n, rng.integers(2**31), p=10)


def masked(rng, n):
    """Two pairs of columns confound together, and none of the four alone."""
    x = rng.normal(size=(n, 12))
    frail = 0.5 * x[:, 0] + 0.5 * x[:, 7] * x[:, 9] + 0.4 * np.sign(x[:, 2]) * x[:, 5]
    w, tau = rng.random(n) < special.expit(frail), 1 + 0.5 * x[:, 3]
    return table(x, w=w, y=0.7 * frail + w * tau + rng.normal(size=n), tau=tau)


def diffuse(rng, n):
    """Forty covariates, each a slight confounder."""
    x = rng.normal(size=(n, 40))
    frail = x @ np.linspace(0.2, 0.05, 40)
    w, tau = rng.random(n) < special.expit(frail), 1 + 0.5 * x[:, 39]
    return table(x, w=w, y=frail + 0.5 * frail.clip(min=0) + w * tau + rng.normal(size=n), tau=tau)


def drawn_at_random(rng, n):
    """Each study has six confounding terms of its own: a shape in one column, or in each of two."""
    x = rng.normal(size=(n, 15))
    x[:, 1:] += 0.3 * x[:, :-1]
    shapes = [np.positive, np.abs, np.tanh, np.sin, lambda v: v > 0.7, lambda v: v.clip(min=0)]
    terms = []
    for size in rng.choice([1, 2], 6, p=[0.7, 0.3]):
        columns = rng.choice(14, size, replace=False)
        term = np.prod([shapes[rng.integers(6)](x[:, j]) for j in columns], axis=0)
        terms.append((term - term.mean()) / term.std())
    steering = rng.uniform(0.1, 0.5, 6) @ np.array(terms)
    w, tau = rng.random(n) < 0.05 + 0.9 * special.expit(steering), np.ones(n)
    y = rng.uniform(0.1, 0.7, 6) @ np.array(terms) + w * tau + rng.normal(size=n)
    return table(x, w=w, y=y, tau=tau)


def binary(rng, n, base=-1.0):
    x, frail = people(rng, n)
    w = rng.random(n) < special.expit(frail)
    without, with_ = special.expit(base + frail), special.expit(base + frail - 0.5)
    return table(x, w=w, y=rng.random(n) < np.where(w, with_, without), tau=with_ - without)


def messy(rng, n):
    """An event. The confounding is a slope in some wards only, and whether a test was done."""
    x, ward, untested = rng.normal(size=(n, 5)), rng.integers(0, 8, n), rng.random(n) < 0.3
    frail = 1.2 * x[:, 0] * (ward < 3) + 0.8 * untested + 0.5 * (ward % 2) - 0.5
    x[untested, 1], w = np.nan, rng.random(n) < special.expit(frail)
    without, with_ = special.expit(1.5 * frail - 0.5), special.expit(1.5 * frail - 1)
    y = rng.random(n) < np.where(w, with_, without)
    return table(x, x_ward=np.array(list("abcdefgh"))[ward], w=w, y=y, tau=with_ - without)


def survey(rng, n, size=25):
    """Clusters differ in outcome, effect and uptake. Sampling favours people who gain most."""
    x, frail = people(rng, 2 * n)
    cluster = np.arange(2 * n) // (2 * size)
    level, gain, uptake = rng.normal(size=(3, cluster[-1] + 1))[:, cluster]
    hidden = rng.normal(size=2 * n)
    w, tau = rng.random(2 * n) < special.expit(frail + 0.3 * uptake), 1 + 0.3 * gain + 0.5 * hidden
    chance = np.where(hidden > 0, 0.75, 0.25)
    y = frail + 0.5 * level + w * tau + rng.normal(size=2 * n)
    everyone = table(x, w=w, y=y, tau=1.0, site=cluster, weight=1 / chance)
    return everyone[rng.random(2 * n) < chance]


def survival(rng, n, step=None):
    """Weibull events; the frail and the treated are lost sooner."""
    x, frail = people(rng, n)
    w, draw = rng.random(n) < special.expit(frail), rng.exponential(size=n)
    without, with_ = (
        (draw / (0.3 * np.exp(frail - k * (0.5 + 0.2 * x[:, 3])))) ** (1 / 1.3) for k in (0, 1)
    )
    lost = np.minimum(rng.exponential(1 / (0.2 * np.exp(0.8 * x[:, 0] + 0.4 * w))), 3)
    if step:
        without, with_, lost = (np.ceil(t / step) * step for t in (without, with_, lost))
    event = np.where(w, with_, without)
    tau = with_.clip(max=HORIZON) - without.clip(max=HORIZON)
    alive = (with_ > HORIZON) * 1.0 - (without > HORIZON)
    return table(x, w=w, y=event <= lost, t=np.minimum(event, lost), tau=tau, tau_alive=alive)


def arms(rng, n):
    x, frail = people(rng, n)
    chances = special.softmax(
        np.column_stack([0 * frail, 0.8 * frail, 0.5 * x[:, 3] - 0.5 * frail]), axis=1
    )
    w = (rng.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    tau = 1 + 0.5 * x[:, 3]
    y = 1.5 * frail + (w == 1) * tau - (w == 2) * 0.5 * x[:, 0] + rng.normal(size=n)
    return table(x, w=w, y=y, tau=tau)


def dose(rng, n):
    x, frail = people(rng, n)
    w, tau = 2 + frail + rng.normal(size=n) * (0.8 + 0.4 * (x[:, 3] > 0)), 0.5 + 0.25 * x[:, 3]
    return table(x, w=w, y=1.5 * frail + w * tau + rng.normal(size=n), tau=tau)


def uneven_dose(rng, n):
    """Doses vary most where they matter most. Two columns confound together, and not apart."""
    x = rng.uniform(-1, 1, (n, 8))
    frail, tau = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2], 1 + 0.6 * x[:, 3] + 0.4 * x[:, 4]
    w = 3 + frail + rng.normal(size=n) * np.exp(0.4 * x[:, 3] + 0.3 * x[:, 4])
    return table(x, w=w, y=frail + w * tau + 2 * rng.normal(size=n), tau=tau)


def missing(rng, n):
    """Those who gain most are the likeliest to have no outcome."""
    study = continuous(rng, n)
    lost = rng.random(n) < special.expit(
        -1.2 + 0.8 * study["x3"] + 0.4 * study["x0"] + 0.3 * study["w"]
    )
    return study.assign(y=study["y"].mask(lost))


TIMED = {"time": "t", "horizon": HORIZON}
SURVEYED = {"cluster": "site", "weights": "weight"}
CASES = {
    "continuous outcome": (continuous, 1000, {}),
    "100 people": (continuous, 100, {}),
    "heavy tails": (partial(continuous, noise=lambda rng, n: rng.standard_t(2.5, n)), 1000, {}),
    "weak overlap": (partial(continuous, strength=2.5), 1000, {}),
    "strong confounding by an interaction": (interaction, 1000, {}),
    "interactions with no main effects": (masked, 1000, {}),
    "40 slight confounders": (diffuse, 1000, {}),
    "binary outcome": (binary, 1000, {}),
    "binary outcome, text and gaps": (messy, 1000, {}),
    "rare outcome (3%)": (partial(binary, base=-3.5), 1000, {}),
    "40 clusters, weighted": (survey, 1000, SURVEYED),
    "10 clusters, weighted": (partial(survey, size=100), 1000, SURVEYED),
    "time to event": (survival, 1000, TIMED),
    "time to event, 8 tied times": (partial(survival, step=0.25), 1000, TIMED),
    "three arms": (arms, 1000, {"control": 0}),
    "dose": (dose, 1000, {"dose": True}),
    "dose, with an uneven spread": (uneven_dose, 1000, {"dose": True}),
    "missing outcomes": (missing, 1000, {}),
    "confounding drawn at random": (drawn_at_random, 1000, {}),
}


def truth(case):
    return CASES[case][0](np.random.default_rng(10**6), 2_000_000).filter(like="tau").mean()


def one_study(case, truths, seed):
    make, n, extra = CASES[case]
    roles = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": "x*"}
    options = AnalyzeOptions.parse(roles | extra | {"seed": seed, "jobs": 1})
    study = make(np.random.default_rng(seed), n)
    adjusted = prepare.adjust(study, options)
    found, whole = averages.run(Analysis(options, adjusted))[0].effect.adjusted, adjusted.whole
    # Overlap fails along covariates that do not modify the effect, so trimming keeps the truth.
    true = truths["tau"]
    result = {
        "covers": found.lower <= true <= found.upper,
        "bias in errors": (found.estimate - true) / found.se,
    }
    if adjusted.forecasts:
        alive = (
            survival_curves(whole.cohort, whole.scores, adjusted.forecasts).at_horizon[0].adjusted
        )
        result["covers survival at the horizon"] = alive.lower <= truths["tau_alive"] <= alive.upper
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    rows = {}
    for case in CASES:
        rows[case] = simulate(partial(one_study, case, truth(case)), args.studies, args.jobs)
        print(case, rows[case], sep="\n", flush=True)
    publish("average_calibration", pd.concat(rows, names=["case"]).reset_index(level=0))
