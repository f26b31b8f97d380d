"""Simulated hospital cohorts for the scan's benchmarks. Treatment `w`, outcome `y`."""

import numpy as np
import pandas as pd
from scipy.special import expit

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
