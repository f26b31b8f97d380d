"""Studies with known individual effects: the 22 reference cases, and awkward tables."""

import numpy as np
import pandas as pd
from harness import SHARED
from scipy.special import expit

from forwhom.data import simulate


def reference():
    """The peers' errors on each case, with its family."""
    table = pd.read_csv(SHARED / "reference" / "accuracy.csv", index_col="case")
    family = [name.split("_")[0] if "_" in name else "designs" for name in table.index]
    return table.assign(family=family)


def reference_case(name):
    """Covariates, outcome, treatment and true effect."""
    family, _, number = name.partition("_")
    if family == "acic":
        rows = pd.read_csv(SHARED / "data" / "acic2016_outcomes.csv.gz")
        rows = rows[rows["instance"] == int(number)].reset_index(drop=True)
        X = pd.read_csv(SHARED / "data" / "acic2016_x.csv.gz")
        return X, rows["y"], rows["z"], rows["mu1"] - rows["mu0"]
    if family == "ihdp":
        rows = pd.read_csv(SHARED / "data" / "ihdp.csv.gz")
        rows = rows[rows["replication"] == int(number)].reset_index(drop=True)
        X = rows.filter(regex=r"^x\d")
        return X, rows["y_factual"], rows["treatment"], rows["mu1"] - rows["mu0"]
    rows = simulate.study(name, 9052 if name == "survey" else 4000)
    return rows.filter(regex=r"^x\d"), rows["y"], rows["w"], rows["tau"]


FRESH = ("wards", "gaps", "weak", "dense", "wave", "rare event", "costs", "no variation")


def fresh_case(name, seed=0, n=2000):
    """A hospital's table: categories, skewed and correlated numbers, and gaps that matter."""
    rng = np.random.default_rng([seed, FRESH.index(name)])
    z = 0.5 * rng.normal(size=(n, 1)) + np.sqrt(0.75) * rng.normal(size=(n, 10))
    ward, female, untested = rng.integers(0, 12, n), rng.random(n) < 0.5, rng.random(n) < 0.3
    X = pd.DataFrame(z[:, 2:]).add_prefix("lab")
    X = X.assign(age=(60 + 15 * z[:, 0]).round(), female=female, ward=[f"w{k}" for k in ward])
    X["crp"] = np.where(untested, np.nan, np.exp(z[:, 1]))
    X["lab7"] = X["lab7"].mask(rng.random(n) < 0.2)
    crp, by_ward = np.where(untested, 0, z[:, 1]), rng.normal(size=(2, 12))[:, ward]
    risk = 0.6 * z[:, 0] + 0.4 * crp + 0.4 * by_ward[0] + 0.3 * abs(z[:, 2]) - 0.3 * untested
    w = (rng.random(n) < expit(0.6 * risk - 0.4 + 0.3 * z[:, 3])) * 1
    effect = {
        "wards": 0.5 * by_ward[1] + 0.4 * female,
        "gaps": 0.8 * untested + 0.6 * (crp > 0.5),
        "weak": 0.3 + 0.12 * z[:, 0] + 0.15 * female,
        "dense": z[:, 2:9] @ rng.normal(0, 0.12, 7),
        "wave": np.sin(2 * z[:, 4]) * expit(2 * z[:, 0]),
        "rare event": expit(risk - 3.6) - expit(risk - 3),
        "costs": np.exp(0.6 * risk) * (np.exp(0.2 + 0.2 * female) - 1),
        "no variation": np.full(n, 0.5),
    }[name]
    if name == "rare event":
        y = (rng.random(n) < expit(risk - 3) + w * effect) * 1
    elif name == "costs":
        y = (np.exp(0.6 * risk) + w * effect) * rng.gamma(2, 0.5, n)
    else:
        y = risk + w * effect + rng.normal(size=n)
    return X, pd.Series(y), pd.Series(w), pd.Series(effect)
