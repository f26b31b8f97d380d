"""The study on which EconML's and DoubleML's answers were stored."""

import numpy as np

from forwhom.data import simulate


def parity_study():
    """Covariates, outcome, treatment, folds, and new rows."""
    table = simulate.study("step", 1005, seed=3, p=5)
    X, y, w = table.filter(regex=r"^x"), table["y"] - 2.2 * table["w"], table["w"]
    return X[:1000], y[:1000], w[:1000], np.arange(1000) % 4, X[1000:]
