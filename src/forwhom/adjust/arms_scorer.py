"""The scorer of a treatment with two or more arms."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from forwhom.adjust.arm_scores import ArmScores, aipw_scores
from forwhom.adjust.balance import Balance, balance, propensity_weights
from forwhom.adjust.crossfit import blend_weights
from forwhom.adjust.known import is_known, known_propensity
from forwhom.adjust.models import OutsideLearner, as_learner
from forwhom.adjust.nuisance import BLEND, CrossFitter, Learners, least_chance
from forwhom.adjust.overlap import Overlap, overlap_of_arms
from forwhom.adjust.remainder import arms_remainder
from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scores import Scores, Target
from forwhom.adjust.terms import TermsLearner
from forwhom.cohort.cohort import Treatment
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate
from forwhom.core.seeds import derive
from forwhom.data.features import Features

_OUTCOME, _TERMS = "Modelling the outcome", "Choosing terms for the outcome"


class ArmsScorer(Scorer):
    """`assignment` is the propensity, as people by arms."""

    estimator = "augmented inverse probability weighting"
    assignment_name = "propensity score"
    own_assumptions: ClassVar[dict[str, str]] = {
        "Overlap.": (
            "People like each person could have had any of the arms. See Overlap and balance."
        )
    }

    @classmethod
    def fold_labels(cls, treatment: Treatment) -> np.ndarray:
        return treatment.values

    @classmethod
    def fit_assignment(cls, fitter: CrossFitter, learners: Learners) -> np.ndarray:
        model = learners.default if learners.treatment is None else learners.treatment
        return fit_propensity(fitter, model)

    def for_averages(self, scores: ArmScores) -> Scores:
        """A user's own model of the outcome is left as it is."""
        if self.learners.outcome is not None:
            return scores
        refined = self._with_terms(scores)
        if not np.ptp(self.assignment, axis=0).any():  # a trial, in which nothing confounds
            return refined
        errors = refined.outcome - self.fitter.as_treated(refined.expected)
        seed = derive(self.fitter.seed, "remainder")
        refined = refined.with_remainder(
            arms_remainder(self.fitter.features, errors, refined, seed)
        )
        return replace(refined, refinement=refined.values - scores.values)

    def _with_terms(self, scores: ArmScores) -> ArmScores:
        """Blend in one more learner, unless the outcome has its own model or the blend is quick."""
        fitter, response = self.fitter, self.response
        if response.expected is not None or self.learners.default is not BLEND:
            return scores
        arms, seen = np.arange(scores.n_arms), ~np.isnan(response.values)
        learnt = fitter.by_treatment(TermsLearner(by_last=True), response.values, arms, _TERMS)
        both = np.array([scores.expected, learnt.clip(*response.bounds)])
        own = np.column_stack([fitter.as_treated(each) for each in both])
        shares = blend_weights(own[seen], response.values[seen], fitter.design.weights[seen])
        outcome = fitter.completed(response.values, own @ shares)
        return scores.with_models(outcome, np.tensordot(shares, both, 1))

    def crude(self, where: np.ndarray, design: Design) -> tuple[Estimate, ...]:
        seen, found = self.people.outcome.observed & where, []
        response = replace(self.response, fitter=replace(self.fitter, design=design))
        for contrast in replace(self.scores, design=design).contrasts():
            rows = [seen & (contrast.received == arm) for arm in (0, 1)]
            (base, base_error), (mean, error) = map(response.crude_mean, rows)
            found.append(contrast.interval(mean - base, error - base_error, rows[0] | rows[1]))
        return tuple(found)

    def balance(self, features: Features, scores: ArmScores, target: Target) -> Balance:
        sampling = scores.design.weights
        weights = propensity_weights(scores.received, scores.propensity, target, False, sampling)
        return balance(features, scores.received, weights, sampling, self.people.treatment.arms)

    def _overlap(self) -> Overlap:
        return overlap_of_arms(self.people, self.fitter, self.assignment, self.target)

    def _scores(self) -> Scores:
        fitter, response = self.fitter, self.response
        expected = self._expected()
        values = fitter.completed(response.values, fitter.as_treated(expected))
        received = fitter.treatment.values
        return aipw_scores(
            values,
            received,
            expected,
            self.assignment,
            fitter.design,
            fitter.folds,
            response.bounds,
        )

    def _expected(self) -> np.ndarray:
        """People by arms: the outcome expected under each."""
        fitter, response, learners = self.fitter, self.response, self.learners
        values, arms = response.values, np.arange(len(fitter.treatment.arms))
        if learners.outcome is None and response.expected is not None:
            return self._with_places(response.expected)
        model = learners.default if learners.outcome is None else learners.outcome
        is_plain = response.expected is None and response.outcome.observed.all()
        if learners.pooled and is_plain and len(arms) == 2:
            return np.tile(fitter.mean(model, values, _OUTCOME)[:, None], 2)
        if hasattr(model, "fit") and isinstance(as_learner(model), OutsideLearner):
            own = (~np.isnan(values) & (fitter.treatment.values == arm) for arm in arms)
            by_arm = [fitter.predict(model, values, _OUTCOME, rows) for rows in own]
            return self._with_places(np.column_stack(by_arm))
        return fitter.by_treatment(model, values, arms, _OUTCOME).clip(*response.bounds)

    def _with_places(self, expected: np.ndarray) -> np.ndarray:
        errors = self.response.values - self.fitter.as_treated(expected)
        found = self.fitter.places.expected(expected, errors, np.arange(expected.shape[1]))
        return found.clip(*self.response.bounds)


def fit_propensity(fitter: CrossFitter, model: Any) -> np.ndarray:
    """People by arms, from learners or from known chances."""
    received, n_arms = fitter.treatment.values, len(fitter.treatment.arms)
    if is_known(model):
        return known_propensity(np.asarray(model, float), fitter.treatment)

    def chance(arm: int) -> np.ndarray:
        return fitter.chance(model, received == arm, "Modelling treatment")

    others = [chance(arm) for arm in range(1, n_arms)]
    chances = np.column_stack([1 - others[0] if n_arms == 2 else chance(0), *others])
    shares = np.bincount(received.astype(int), fitter.design.weights) / len(received)
    bounded = np.maximum(chances, least_chance(shares, len(received)))
    return bounded / bounded.sum(axis=1, keepdims=True)
