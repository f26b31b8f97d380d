"""Confounded studies whose scores come from the true models, so that a test fits none."""

import numpy as np
import pandas as pd
from scipy.special import expit

from forwhom.adjust.arm_scores import aipw_scores
from forwhom.core.design import Design


def known_scores(n, effect, seed=0, risk=None, **design):
    """Covariates and scores. `effect` is a function of the table, and `risk` makes y binary."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(20, 90, n),
            "ward": rng.choice(list("ABCD"), n),
            "crp": np.where(rng.random(n) < 0.2, np.nan, rng.gamma(2, 10, n)),
            "noise": rng.normal(size=n),
        }
    )
    age = (table["age"].to_numpy() - 55) / 20
    chance = expit(0.5 * age)
    base = age if risk is None else risk * 2 * expit(age)
    expected = np.column_stack([base, base + effect(table)])
    received = (rng.random(n) < chance) * 1
    mean = expected[np.arange(n), received]
    outcome = rng.normal(mean) if risk is None else (rng.random(n) < mean) * 1.0
    propensity = np.column_stack([1 - chance, chance])
    bounds = (-np.inf, np.inf) if risk is None else (0, 1)
    people = Design.of(n, **design)
    return table, aipw_scores(outcome, received, expected, propensity, people, bounds=bounds)


def old_in_a_or_c(table):
    return 2.0 * ((table["age"] >= 60) & table["ward"].isin(["A", "C"])).to_numpy()
