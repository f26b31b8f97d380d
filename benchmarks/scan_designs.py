"""Simulated hospital cohorts for the scan's benchmarks. Treatment `w`, outcome `y`."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

ROLES = {"treatment": "w", "outcome": "y", "better": "lower", "covariates": "x*", "jobs": 1}


def categories(rng, n, sizes):
    letters = np.array(list("abcdefgh"))
    return pd.DataFrame({f"x{j}": letters[rng.integers(0, k, n)] for j, k in enumerate(sizes)})


def noise(seed, n=1000):
    """Treatment follows a covariate. The outcome follows nothing."""
    rng = np.random.default_rng(seed)
    table = categories(rng, n, [4] * 5)
    return table.assign(
        w=(rng.random(n) < 0.3 + 0.2 * (table.x0 == "a")) * 1, y=(rng.random(n) < 0.15) * 1
    )


def frail(seed, n=1500):
    """The drug does nothing. Frail patients, the old who were sent on to care, get it more."""
    rng = np.random.default_rng(seed)
    table = categories(rng, n, [2, 3, 4, 4]).assign(x4=rng.integers(30, 95, n))
    frailty = 1.0 * (table.x0 == "a") * (table.x4 >= 65) + (table.x4 - 62) / 40
    return table.assign(
        w=(rng.random(n) < expit(-0.7 + frailty)) * 1,
        y=(rng.random(n) < expit(-2 + 1.2 * frailty)) * 1,
    )


def planted(seed, columns, risk, n=20_000):
    """The drug adds 10 points of risk in a tenth of patients, picked out by two of eight columns.

    Another column confounds, and `risk` is that of an average untreated patient.
    """
    rng = np.random.default_rng(seed)
    if columns == "categories":
        table = categories(rng, n, [4, 5, 3, 2, 4, 6, 3, 4])
        inside = table.x0.isin(["a", "b"]) & (table.x1 == "b")
        frailty = table.x2.map({"a": -1.0, "b": 0.0, "c": 1.0})
    else:
        table = pd.DataFrame(rng.random((n, 8))).add_prefix("x")
        inside = (table.x0 > 1 - 0.1**0.5) & (table.x1 < 0.1**0.5)
        frailty = 3 * (table.x2 - 0.5)
    w = rng.random(n) < expit(-0.3 + 0.5 * frailty)
    y = rng.random(n) < expit(logit(risk) + 0.5 * frailty) + 0.1 * (inside & w)
    return table.assign(w=w * 1, y=y * 1), inside.to_numpy()
