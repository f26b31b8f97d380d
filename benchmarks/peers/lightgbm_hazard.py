# /// script
# requires-python = ">=3.11"
# dependencies = ["lightgbm"]
# ///
"""A boosted hazard from LightGBM's Poisson loss, on rows cut at 255 time quantiles."""

import lightgbm
import numpy as np
from exchange import serve, timed


def fit(start, stop, event, X, depth, n_trees):
    edges = np.quantile(np.unique(np.r_[start, stop]), np.linspace(0, 1, 257))
    first, last = np.searchsorted(edges, start, "right"), np.searchsorted(edges, stop)
    sizes = last - first + 1
    row = np.repeat(np.arange(len(X)), sizes)
    piece = np.arange(len(row)) - np.repeat(np.cumsum(sizes) - sizes - first, sizes)
    length = np.minimum(edges[piece], stop[row]) - np.maximum(edges[piece - 1], start[row])
    event = event[row] * (piece == last[row])
    rate = event.sum() / length.sum()
    pieces = np.column_stack([edges[piece].astype("f4"), X.astype("f4")[row]])
    data = lightgbm.Dataset(pieces, event, init_score=np.log(length * rate))
    settings = {"objective": "poisson", "max_depth": depth, "num_leaves": 2**depth}
    settings |= {"learning_rate": 0.1, "num_threads": 2, "verbose": -1}
    return rate, lightgbm.train(settings, data, n_trees)


def measure(start, stop, event, X, depth, n_trees, points):
    """`points` are where to give the hazard: a time, then the covariates."""
    (rate, model), seconds = timed(lambda: fit(start, stop, event, X, depth, n_trees))
    return {"hazard": rate * model.predict(points), "seconds": seconds}


serve(measure)
