"""From covariates, treatment and outcome to doubly robust scores."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from forwhom.adjust.crossfit import blend, choose_folds, cross_fit, held_out
from forwhom.adjust.kaplan_meier import round_down, with_horizon
from forwhom.adjust.linear import LinearLearner
from forwhom.adjust.models import BoostedLearner, OutsideLearner, as_learner
from forwhom.adjust.remainder import remainder
from forwhom.adjust.scores import Scores
from forwhom.adjust.survival import Forecasts, forecast
from forwhom.cohort.cohort import Outcome, Treatment
from forwhom.cohort.rules import number_text
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.seeds import derive
from forwhom.data.features import Column, Features
from forwhom.forest.grow import Binned, grow

BLEND = ("constant", "linear", "curved", "boosted", "forest")
QUICK_BLEND = ("constant", "linear", "forest")


@dataclass(frozen=True, eq=False)
class Adjuster:
    """The people, their folds and the seed: what every nuisance model of one sample shares."""

    features: Features
    treatment: Treatment
    design: Design
    folds: np.ndarray
    seed: int = 0
    n_jobs: int | None = -1
    forecasts: Forecasts | None = None  # kept by `supported`, for a time to event

    @classmethod
    def of(
        cls,
        features: Features,
        treatment: Treatment,
        design: Design,
        seed: int = 0,
        n_jobs: int | None = -1,
    ) -> Adjuster:
        folds = choose_folds(design, seed, None if treatment.is_dose else treatment.values)
        return cls(features, treatment, design, folds, seed, n_jobs)

    def predict(
        self, models: Any, target: np.ndarray, label: str, where: np.ndarray | None = None
    ) -> np.ndarray:
        """The held-out expectation of `target` given the covariates."""
        work: dict[str, Any] = {"seed": derive(self.seed, label), "n_jobs": self.n_jobs}
        sample = (self.features, target, self.design, self.folds)
        return cross_fit(models, *sample, where=where, label=label, **work)

    def propensity(self, model: Any = None) -> np.ndarray:
        """People by arms, from learners or from known chances. For a dose, see `Scores`."""
        model = BLEND if model is None else model
        received, n_arms = self.treatment.values, len(self.treatment.arms)
        if _is_known(model):
            return _known_propensity(np.asarray(model, float), self.treatment)
        if self.treatment.is_dose:
            dose = self.predict(model, received, "Modelling the dose")
            return np.column_stack([1 - dose, dose])
        arms = range(1 if n_arms == 2 else 0, n_arms)
        chances = [self.predict(model, (received == k) * 1.0, "Modelling treatment") for k in arms]
        chances = [1 - chances[0], *chances] if n_arms == 2 else chances
        shares = np.bincount(received.astype(int), self.design.weights) / len(received)
        bounded = np.maximum(np.column_stack(chances), least_chance(shares, len(received)))
        return bounded / bounded.sum(axis=1, keepdims=True)

    def by_treatment(
        self, models: Any, target: np.ndarray, settings: np.ndarray, label: str
    ) -> np.ndarray:
        """Held-out expectations, people by (1 + settings): as treated, then under each setting.

        Our learners pool the arms, with the treatment as one more column.
        """
        where = ~np.isnan(target)
        learners = [
            as_learner(m) for m in (models if isinstance(models, list | tuple) else [models])
        ]
        for learner in learners:
            if isinstance(learner, LinearLearner | BoostedLearner):
                learner.set_params(by_last=True)
        sample = (self._with_treatment(), target, self.design, self.folds, where)
        each = held_out(
            learners, *sample, list(settings), derive(self.seed, label), self.n_jobs, label
        )
        return blend(each, target, self.design, where).T

    def _with_treatment(self) -> Features:
        column = Column("(treatment)", "treatment", self.treatment.arms or None)
        return self.features.join(Features((column,), self.treatment.values[:, None]))

    def expected(self, model: Any, target: np.ndarray) -> np.ndarray:
        """People by arms: the outcome expected under each. A user's learner fits each arm alone."""
        arms, label = np.arange(len(self.treatment.arms)), "Modelling the outcome"
        if hasattr(model, "fit") and isinstance(as_learner(model), OutsideLearner):
            rows = (~np.isnan(target) & (self.treatment.values == arm) for arm in arms)
            return np.column_stack([self.predict(model, target, label, where) for where in rows])
        return self.by_treatment(model, target, arms, label)[:, 1:]

    def completed(self, target: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """A stand-in for outcomes with gaps, with the same mean if either model is right."""
        seen = ~np.isnan(target.reshape(len(target), -1)[:, 0])
        if seen.all():
            return target
        chance = self.by_treatment(QUICK_BLEND, seen * 1.0, np.empty(0), "Modelling missingness")
        chance = chance[:, 0].clip(least_chance(seen.mean(), len(seen)), 1)
        return expected + (np.nan_to_num(target - expected).T / chance).T

    def supported(self, outcome: Outcome, is_chosen: bool) -> tuple[Adjuster, Outcome]:
        """Refuse a horizon that some kinds of people never reach or, if we chose it, shorten it."""
        if outcome.kind != "time":
            return self, outcome
        forecasts = self._forecast(outcome)
        if forecasts.reach < forecasts.times[-1]:
            proposal = round_down(forecasts.reach or forecasts.times[0])
            if not is_chosen:
                raise InputError(
                    f"Follow-up does not support a horizon of {outcome.horizon:g}: people with "
                    "some covariates, such as late entrants, are almost never followed that long. "
                    f"Use --horizon {number_text(proposal)}, or leave those people out."
                )
            outcome = with_horizon(replace(outcome, horizon=proposal), self.treatment, self.design)
            forecasts = self._forecast(outcome)
        return replace(self, forecasts=forecasts), outcome

    def _forecast(self, outcome: Outcome) -> Forecasts:
        """For a time to event, with a stand-in for everyone."""
        sample = (self._with_treatment(), outcome, self.design, self.folds)
        found = forecast(*sample, derive(self.seed, "survival"), self.n_jobs)
        return replace(found, stand_in=self.completed(found.stand_in, self._own(found.expected)))

    def _own(self, by_arm: np.ndarray) -> np.ndarray:
        arm = 0 if self.treatment.is_dose else self.treatment.values.astype(int)
        return by_arm[np.arange(len(by_arm)), arm]

    def scores(
        self,
        outcome: Outcome,
        propensity: np.ndarray,
        model: Any = None,
    ) -> Scores:
        """A time to event is modelled by hazards, unless a `model` is given."""
        values, bounds = outcome.values, possible_range(outcome)
        models = BLEND if model is None else model
        forecasts = self.forecasts
        if outcome.kind == "time":
            forecasts = forecasts or self._forecast(outcome)
            values = forecasts.stand_in[:, 0].astype(float)
        if self.treatment.is_dose:
            scores = self._dose_scores(values, propensity, models, bounds)
        else:
            if forecasts and model is None:
                expected = forecasts.expected[:, :, 0].astype(float)
            else:
                expected = self.expected(models, values).clip(*bounds)
            values = self.completed(values, self._own(expected))
            rest = (propensity, self.design, self.folds, bounds)
            scores = Scores.of(values, self.treatment.values, expected, *rest)
        return replace(scores, kind=outcome.kind, missing=~outcome.observed)

    def pooled_scores(self, outcome: Outcome, propensity: np.ndarray, model: Any = None) -> Scores:
        """Scores with one mean for both arms, where that will do: it is all that centring needs.

        Once the effect is known, `Scores.parted_by` makes them fit for averages.
        """
        if len(self.treatment.arms) != 2 or outcome.kind == "time" or not outcome.observed.all():
            return self.scores(outcome, propensity, model)
        models = BLEND if model is None else model
        mean = self.predict(models, outcome.values, "Modelling the outcome")
        rest = (propensity, self.design, self.folds, possible_range(outcome))
        scores = Scores.of(
            outcome.values, self.treatment.values, np.column_stack([mean, mean]), *rest
        )
        return replace(scores, kind=outcome.kind)

    def _dose_scores(
        self, values: np.ndarray, propensity: np.ndarray, model: Any, bounds: tuple[float, float]
    ) -> Scores:
        """The slope of outcome on dose among like people, corrected for the models' errors."""
        dose = self.treatment.values
        if np.isnan(values).any():
            own = self.by_treatment(model, values, np.empty(0), "Modelling the outcome")[:, 0]
            values = self.completed(values, own)
        mean = self.predict(model, values, "Modelling the outcome")
        y, w = values - mean, dose - propensity[:, 1]
        work: dict[str, Any] = {"seed": derive(self.seed, "slope"), "n_jobs": self.n_jobs}
        forest = grow(
            Binned.of(self.features), y, self.design, treatment=w, n_trees=200, min_leaf=20, **work
        )
        slope = forest.out_of_bag(self.n_jobs).estimate
        expected = mean[:, None] + slope[:, None] * (np.arange(2) - propensity[:, 1:])
        parts = (propensity, dose, values, self.folds, self.design, bounds)
        scores, errors = Scores(expected, expected, *parts, is_dose=True), y - slope * w
        if model is BLEND:
            correction = self._dose_correction(errors, w, scores)
        else:
            correction = w * errors / self.dose_variance(w)
        return replace(scores, values=np.outer(slope + correction, [0, 1]))

    def _dose_correction(self, errors: np.ndarray, w: np.ndarray, scores: Scores) -> np.ndarray:
        """What each slope's residuals add to it, less what our own models shrank away."""
        both = np.column_stack([errors, w])
        errors, closer = (both - self._remainder(both, scores)).T
        # Unless the dose's model missed something large, its correction is mostly noise.
        w = min(w, closer, key=lambda each: np.average(each**2, weights=self.design.weights))
        spread = self.dose_variance(w)
        # The slope's error survives where the variance is misjudged, as if w * w were a dose.
        squared = replace(scores, received=w * w, propensity=np.c_[1 - spread, spread])
        missed = self._remainder(w * errors / spread, squared)
        return missed + w * (errors - missed * w) / spread

    def for_averages(self, scores: Scores, model: Any = None) -> Scores:
        """Trade a little noise for less bias. A user's outcome `model` is left as it is."""
        if model is not None or scores.is_dose:  # a dose's scores are made with the correction
            return scores
        errors = scores.outcome - self._own(scores.expected)
        return scores.with_remainder(self._remainder(errors, scores))

    def _remainder(self, errors: np.ndarray, scores: Scores) -> np.ndarray:
        seed, columns = derive(self.seed, "remainder"), errors.reshape(len(errors), -1)
        return remainder(self.features, columns, scores, seed).reshape(errors.shape)

    def dose_variance(self, residual: np.ndarray) -> np.ndarray:
        """How much the dose varies among like people."""
        squares = residual**2
        variance = self.predict(QUICK_BLEND, squares, "Modelling the dose's spread")
        return np.maximum(variance, 0.2 * np.average(squares, weights=self.design.weights))


def fit_scores(
    features: Features,
    treatment: Treatment,
    outcome: Outcome,
    design: Design,
    *,
    propensity_model: Any = None,
    outcome_model: Any = None,
    folds: np.ndarray | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Scores:
    """Cross-fit both nuisance models. By default each is a blend of linear models and trees."""
    adjuster = Adjuster.of(features, treatment, design, seed, n_jobs)
    if folds is not None:
        adjuster = replace(adjuster, folds=folds)
    scores = adjuster.scores(outcome, adjuster.propensity(propensity_model), outcome_model)
    return adjuster.for_averages(scores, outcome_model)


def possible_range(outcome: Outcome) -> tuple[float, float]:
    if outcome.kind == "continuous":
        return float(np.nanmin(outcome.values)), float(np.nanmax(outcome.values))
    return 0.0, outcome.horizon or 1.0


def least_chance(share: Any, n: int) -> Any:
    """The floor under an estimated chance, so that nobody's weight is huge.

    It falls with the sample size as 5 / (sqrt(n) log n), and stays far below a rare arm's share.
    """
    return np.minimum(5 / (np.sqrt(n) * np.log(n)), share / 25)


def _is_known(model: Any) -> bool:
    first = model[0] if isinstance(model, list | tuple) else model
    return isinstance(first, Real) or hasattr(first, "__array__")


def _known_propensity(chance: np.ndarray, treatment: Treatment) -> np.ndarray:
    n, n_arms = len(treatment.values), len(treatment.arms)
    if n_arms == 2 and chance.shape in ((), (n,)):
        chance = np.stack([1 - chance, chance], axis=-1)
    if chance.shape not in ((n_arms,), (n, n_arms)) or not np.allclose(chance.sum(axis=-1), 1):
        raise InputError(
            "A known propensity is the chance of treatment: one number, or one for each person. "
            f"With several arms, give a chance for each of {treatment.arms}, adding up to 1."
        )
    if not ((chance > 0) & (chance < 1)).all():
        raise InputError(
            "A known propensity must be above 0 and below 1, with no gaps. Correct it."
        )
    return np.broadcast_to(chance, (n, n_arms)).copy()
