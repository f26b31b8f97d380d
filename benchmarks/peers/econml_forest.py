# /// script
# requires-python = ">=3.11,<3.15"
# dependencies = ["econml"]
# ///
"""EconML's causal forest, centred by its own forests. Its variances are in-sample."""

import numpy as np
from econml.grf import CausalForest, RegressionForest
from exchange import serve, timed


def fit(X, y, w, n_trees, threads):
    shared = {"n_jobs": threads, "random_state": 0}
    centring = RegressionForest(4 * -(-max(50, n_trees // 4) // 4), **shared)
    y, w = (v - centring.fit(X, v).oob_predict(X).ravel() for v in (y, w))
    forest = CausalForest(n_trees, **shared).fit(X, w, y)
    return forest.oob_predict(X), np.sqrt(forest.predict_and_var(X)[1][:, 0])


def measure(X, y, w, n_trees, threads):
    fit(X[:500], y[:500], w[:500], 20, threads)  # loads libraries
    (estimate, se), seconds = timed(lambda: fit(X, y, w, n_trees, threads))
    return {"estimate": estimate, "se": se, "seconds": seconds}


serve(measure)
