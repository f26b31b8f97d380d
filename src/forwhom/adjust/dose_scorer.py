"""The scorer of a dose: the slope of outcome on dose among like people."""

from typing import ClassVar

import numpy as np

from forwhom.adjust.balance import Balance, dose_balance
from forwhom.adjust.dose_bend import shared_bend
from forwhom.adjust.dose_scores import DoseSlope
from forwhom.adjust.known import is_known
from forwhom.adjust.nuisance import BLEND, QUICK_BLEND, CrossFitter, Learners
from forwhom.adjust.overlap import Overlap, overlap_of_doses
from forwhom.adjust.remainder import remainder
from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scores import Scores, Target
from forwhom.cohort.bins import Bins
from forwhom.cohort.cohort import Treatment
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.core.seeds import derive
from forwhom.data.features import Column, Features
from forwhom.forest.grow import Binned, grow

_OUTCOME = "Modelling the outcome"


class DoseScorer(Scorer):
    """`assignment` is the expected dose.

    A slope is only as good as the models behind it, so no quicker default replaces the full blend.
    """

    estimator = "doubly robust scores"
    assignment_name = "expected dose"
    own_assumptions: ClassVar[dict[str, str]] = {
        "Overlap.": "People like each person could have had other doses. See Overlap and balance.",
        "A straight line.": (
            "The effect per unit is an average slope over the doses that people had. It may not "
            "hold at any one dose, nor beyond them."
        ),
    }

    @classmethod
    def fit_assignment(cls, fitter: CrossFitter, learners: Learners) -> np.ndarray:
        model = BLEND if learners.treatment is None else learners.treatment
        if is_known(model):
            raise InputError("A dose has no known propensity. Leave out --propensity.")
        return fitter.mean(model, fitter.treatment.values, "Modelling the dose")

    def crude(self, where: np.ndarray, design: Design) -> tuple[Estimate, ...]:
        outcome = np.where(where, self.response.values, np.nan)
        return (crude_slope(outcome, self.people.treatment.values, design),)

    def balance(self, features: Features, scores: DoseSlope, target: Target) -> Balance:
        return dose_balance(features, scores.received, scores.expected_dose, scores.design.weights)

    def columns_of_table_one(self, treatment: Treatment) -> tuple[np.ndarray, tuple[str, ...]]:
        dose = Features((Column(treatment.name, treatment.label),), treatment.values[:, None])
        thirds = Bins.fit(dose, max_bins=3, readable=True)
        ranges = (thirds.condition(0, np.array([k]), False) for k in range(thirds.sizes[0]))
        names = tuple(f"Dose {each.describe_values()}" for each in ranges)
        return thirds.by_column(dose)[0].astype(np.intp), names

    def dose_variance(self, residual: np.ndarray) -> np.ndarray:
        """How much the dose varies among like people."""
        squares = residual**2
        variance = self.fitter.predict(QUICK_BLEND, squares, "Modelling the dose's spread")
        return np.maximum(variance, 0.2 * np.average(squares, weights=self.people.design.weights))

    def _overlap(self) -> Overlap:
        return overlap_of_doses(self.people, self.fitter, self.assignment)

    def _scores(self) -> Scores:
        fitter, values, dose = self.fitter, self.response.values, self.people.treatment.values
        model = BLEND if self.learners.outcome is None else self.learners.outcome
        if np.isnan(values).any():
            own = fitter.by_treatment(model, values, np.empty(0), _OUTCOME)[:, 0]
            values = fitter.completed(values, own)
        w, errors = dose - self.assignment, values - fitter.mean(model, values, _OUTCOME)
        bend = shared_bend(fitter, errors, self.assignment, 1 / self.dose_variance(w))
        mean = fitter.mean(model, values - bend, _OUTCOME) if bend.any() else values - errors
        y = values - bend - mean
        slope = self._slope(y, w)
        errors = y - slope * w
        if self.learners.outcome is None:
            correction = self._correction(errors, w)
        else:
            correction = w * errors / self.dose_variance(w)
        return DoseSlope(
            values=slope + correction,
            expected_dose=self.assignment,
            expected_outcome=mean,
            expected_slope=slope,
            bend=bend,
            received=dose,
            outcome=values,
            folds=fitter.folds,
            design=fitter.design,
            bounds=self.response.bounds,
        )

    def _slope(self, y: np.ndarray, w: np.ndarray) -> np.ndarray:
        fitter = self.fitter
        forest = grow(
            Binned.of(fitter.features),
            y,
            fitter.design,
            treatment=w,
            n_trees=200,
            min_leaf=20,
            seed=derive(fitter.seed, "slope"),
            n_jobs=fitter.n_jobs,
        )
        return forest.out_of_bag(fitter.n_jobs).estimate

    def _correction(self, errors: np.ndarray, w: np.ndarray) -> np.ndarray:
        """What each slope's residuals add to it, less what our own models shrank away."""
        both, weights = np.column_stack([errors, w]), self.people.design.weights
        errors, closer = (both - self._remainder(both, self.assignment, w)).T
        # Unless the dose's model missed something large, its correction is mostly noise.
        w = min(w, closer, key=lambda each: np.average(each**2, weights=weights))
        spread = self.dose_variance(w)
        # The slope's error survives where the variance is misjudged, as if w * w were a dose.
        missed = self._remainder(w * errors / spread, spread, w * w - spread)
        return missed + w * (errors - missed * w) / spread

    def _remainder(self, errors: np.ndarray, expected: np.ndarray, w: np.ndarray) -> np.ndarray:
        fitter, seed = self.fitter, derive(self.fitter.seed, "remainder")
        steering, surprises = expected[:, None], w[:, None]
        return remainder(fitter.features, errors, steering, surprises, fitter.design, seed)


def crude_slope(outcome: np.ndarray, dose: np.ndarray, design: Design) -> Estimate:
    """The least-squares slope of the outcome on the dose, among people who have an outcome."""
    seen = ~np.isnan(outcome)
    y, w = (design.linearize(values, seen)[1] for values in (outcome, dose))
    spread = np.mean(design.weights * w * w)
    slope = np.mean(design.weights * w * y) / spread
    return design.estimate(slope, w * (y - slope * w) / spread, seen)
