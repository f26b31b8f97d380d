"""The mean outcome if everyone took each dose, doubly robust (Kennedy and others, 2017)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import SplineTransformer

from forwhom.adjust.dose_scorer import DoseScorer
from forwhom.adjust.nuisance import BLEND
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.least_squares import inverse_gram
from forwhom.core.result import Result

POINTS = 15
TAIL = 0.025  # of the doses at each end, where the curve would rest on too few people
MOST_WEIGHT = 20.0


@dataclass(frozen=True, repr=False, eq=False)
class DoseResponse(Result):
    """`adjusted` has pointwise intervals. `crude` is the same smooth of the plain outcomes."""

    doses: np.ndarray
    adjusted: tuple[Estimate, ...]
    crude: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        frame = estimates_frame(dict(zip(self.doses, self.adjusted, strict=True)))
        return frame.drop(columns="p_value").assign(crude=self.crude).rename_axis("dose")


def dose_response(scorer: DoseScorer) -> DoseResponse:
    """A smooth of each person's weighted residual plus everyone's expectation at that dose."""
    scores, model = scorer.scores, scorer.learners.outcome
    design, dose, outcome = scores.design, scores.received, scores.outcome
    doses = _shown_doses(dose)
    inside = (dose >= doses[0]) & (dose <= doses[-1])
    models = BLEND if model is None else model
    label = "Modelling the dose response"
    expected = scorer.fitter.by_treatment(models, outcome, doses, label)
    marginal = np.average(expected, axis=0, weights=design.weights)
    place = np.interp(dose, doses, np.arange(len(doses)))
    near = np.maximum(1 - abs(place[:, None] - np.arange(len(doses))), 0)
    ratio = _density_ratio(scorer, doses, place.round().astype(int), inside)
    pseudo = near @ marginal + ratio * (outcome - (near * expected).sum(axis=1))

    basis, at_doses = _basis(dose, doses, int(inside.sum()))
    weighted = basis * (design.weights * inside)[:, None]
    inverse = inverse_gram(basis.T @ weighted)
    coefficients = inverse @ weighted.T @ pseudo
    leverage = ((weighted @ inverse) * basis).sum(axis=1).clip(max=0.9)
    residuals = len(dose) * inside * (pseudo - basis @ coefficients) / (1 - leverage)
    # The second term is the error of averaging over these people's covariates.
    errors = residuals[:, None] * (basis @ (inverse @ at_doses.T)) + expected - marginal
    points = zip(at_doses @ coefficients, errors.T, strict=True)
    adjusted = tuple(design.estimate(*point).within(*scores.bounds) for point in points)
    crude = at_doses @ inverse @ weighted.T @ outcome
    return DoseResponse(doses, adjusted, crude.clip(*scores.bounds))


def _shown_doses(dose: np.ndarray) -> np.ndarray:
    doses = np.quantile(dose, np.linspace(TAIL, 1 - TAIL, POINTS), method="inverted_cdf")
    return np.unique(doses if doses[0] < doses[-1] else [dose.min(), dose.max()])


def _basis(dose: np.ndarray, doses: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Quadratic splines, with more knots for more people. A few doses each get their own mean."""
    n_knots = int(np.clip(0.9 * n**0.2, 3, 8))
    if len(doses) <= n_knots + 1:
        splines = SplineTransformer(knots=doses[:, None], degree=1)
    else:
        knots = doses[np.linspace(0, len(doses) - 1, n_knots).round().astype(int)]
        splines = SplineTransformer(knots=knots[:, None], degree=2)
    return splines.fit_transform(dose[:, None]), splines.transform(doses[:, None])


def _density_ratio(
    scorer: DoseScorer, doses: np.ndarray, band: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """How much likelier a person's band of doses is for anyone than for people like them.

    Doses are taken to scatter around their expectation in one shape, with a spread of their own.
    """
    scores = scorer.scores
    expected, weights = scorer.assignment, scores.design.weights * inside
    spread = np.sqrt(scorer.dose_variance(scores.received - expected))
    scatter = np.sort((scores.received - expected) / spread)
    padded = np.r_[2 * doses[0] - doses[1], doses, 2 * doses[-1] - doses[-2]]
    edges = (padded[:-1] + padded[1:]) / 2
    low, high = (np.searchsorted(scatter, (edges[band + k] - expected) / spread) for k in (0, 1))
    ratio = 1 / (high - low + 1.0)
    for _ in range(2):  # within a band the ratios average 1, before and after the cap
        means = np.bincount(band, weights * ratio) / np.bincount(band, weights).clip(min=1e-12)
        ratio = np.minimum(ratio / means[band].clip(min=1e-12), MOST_WEIGHT)
    return ratio
