"""The bend of a dose's curve that everyone shares.

People differ in the doses that they take. If the curve bends, their slopes then differ although
the dose works alike in all of them. Taking the shared bend out of the outcome leaves only the
differences that belong to people.
"""

import numpy as np

from forwhom.adjust.nuisance import CrossFitter
from forwhom.core.least_squares import fit_least_squares

KNOTS = (0.0, 0.2, 0.5, 0.8)  # quantiles of the dose
CLEAR = 0.01  # the p-value under which one curve does not serve everyone


def shared_bend(
    fitter: CrossFitter, errors: np.ndarray, expected_dose: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """The shared curve at each person's dose, less the line that has its average slope.

    `errors` are the outcome less its expectation given the covariates, and `precision` is 1 over
    the variance of the dose among like people.
    """
    dose, weights = fitter.treatment.values, fitter.design.weights
    bends = _bends(dose)
    if not bends.shape[1]:
        return np.zeros(len(dose))
    surprise = dose - expected_dose
    # What the bends are expected to be follows from the dose's own mean and variance.
    moments = [np.ones(len(dose)), expected_dose, 1 / precision]
    level = np.column_stack([*moments, _bends(expected_dose)])
    residuals = bends - level @ fit_least_squares(level, bends, weights)
    shared = np.column_stack([residuals, surprise, level])
    # Slopes that truly follow the expected dose can pass for a bend, unless they get a term too.
    own = surprise * (expected_dose - np.average(expected_dose, weights=weights))
    terms = np.column_stack([shared, own]) if _adds(own, shared, errors, fitter) else shared
    sizes = fit_least_squares(terms, errors, weights)[: bends.shape[1]]
    tilt = weights * precision * surprise
    curve = bends @ sizes - dose * (tilt @ residuals @ sizes) / (tilt @ surprise)
    return curve - np.average(curve, weights=weights)


def _bends(values: np.ndarray) -> np.ndarray:
    """A quadratic spline's terms beyond the straight line, as many as the values can bear."""
    knots = np.unique(np.quantile(values, KNOTS, method="inverted_cdf"))
    knots = knots[knots < values.max()][: max(len(np.unique(values)) - 2, 0)]
    return ((values[:, None] - knots).clip(min=0) / (values.std() or 1)) ** 2


def _adds(term: np.ndarray, others: np.ndarray, target: np.ndarray, fitter: CrossFitter) -> bool:
    """Whether the `term` clearly predicts the `target` beyond the `others`."""
    both = np.column_stack([term, target])
    both -= others @ fit_least_squares(others, both, fitter.design.weights)
    return fitter.design.mean(both.prod(axis=1)).p_value < CLEAR
