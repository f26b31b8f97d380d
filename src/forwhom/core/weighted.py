"""The centre and spread of weighted values. For a mean with an interval, see `Design`."""

import numpy as np


def mean_and_spread(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean and standard deviation."""
    mean = float(np.average(values, weights=weights))
    return mean, float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))


def standardise(values: np.ndarray, weights: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The centre, the scale, and the values in those units. A constant has a scale of 1."""
    centre, spread = mean_and_spread(values, weights)
    scale = spread or 1.0
    return centre, scale, (np.asarray(values, float) - centre) / scale
