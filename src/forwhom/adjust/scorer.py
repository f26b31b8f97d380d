"""What a kind of study must supply: its scores, crude estimate, diagnostics and Methods."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from forwhom.adjust.balance import Balance
from forwhom.adjust.gaps import StandIns
from forwhom.adjust.nuisance import CrossFitter, Learners
from forwhom.adjust.overlap import Overlap
from forwhom.adjust.response import RESPONSES, Response
from forwhom.adjust.scores import Scores, Target
from forwhom.cohort.cohort import Cohort, Treatment
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate
from forwhom.data.features import Features

_BLEND = "a blend of penalised regression, gradient boosting and an honest random forest"


@dataclass(frozen=True, eq=False)
class Scorer:
    """Turns a cohort into scores. Make one with `scoring.scorer_of`.

    `assignment` is the fitted model of treatment. Everything else is fitted when first asked for,
    so ask for `overlap`, which may refuse the study, before `scores`. `horizon_was_given` is None
    for part of a study whose horizon is settled. The weights of `people` include those of any
    `stand_ins`. Overlap is judged for the `target`.
    """

    people: Cohort
    learners: Learners
    fitter: CrossFitter
    assignment: np.ndarray
    horizon_was_given: bool | None = None
    stand_ins: StandIns | None = None
    target: Target = "all"

    estimator: ClassVar[str]
    assignment_name: ClassVar[str]
    own_assumptions: ClassVar[dict[str, str]]

    @classmethod
    def fold_labels(cls, treatment: Treatment) -> np.ndarray | None:
        """What to spread evenly over folds."""
        return None

    @classmethod
    def fit_assignment(cls, fitter: CrossFitter, learners: Learners) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def overlap(self) -> Overlap:
        """Judged without the outcome's values. A study with none is refused."""
        return self._overlap()

    @cached_property
    def response(self) -> Response:
        outcome = self.people.outcome
        fitted = RESPONSES[outcome.kind].fit(outcome, self.fitter)
        if self.horizon_was_given is None:
            return fitted
        return fitted.within_follow_up(self.horizon_was_given)

    @property
    def cohort(self) -> Cohort:
        """The people, with the horizon that their follow-up supports."""
        return replace(self.people, outcome=self.response.outcome)

    @cached_property
    def scores_for_models(self) -> Scores:
        """The least noisy scores, for models of who responds to learn from."""
        outcome = self.response.outcome
        missing = ~outcome.observed
        recorded = self.response.values if missing.any() else None
        scores = replace(self._scores(), kind=outcome.kind, missing=missing, recorded=recorded)
        return self.response.finished(scores)

    @cached_property
    def scores(self) -> Scores:
        return self.for_averages(self.scores_for_models)

    def for_averages(self, scores: Any) -> Scores:
        """Trade a little noise for less bias."""
        return scores

    def crude(self, where: np.ndarray, design: Design) -> tuple[Estimate, ...]:
        """Each contrast without adjustment, among the people `where` who have an outcome."""
        raise NotImplementedError

    def balance(self, features: Features, scores: Any, target: Target) -> Balance:
        """What adjustment does to the covariates of the people of `scores`."""
        raise NotImplementedError

    def columns_of_table_one(self, treatment: Treatment) -> tuple[np.ndarray, tuple[str, ...]]:
        """Each person's column, and the columns' names unless they are the arms."""
        return treatment.values.astype(np.intp), ()

    def _overlap(self) -> Overlap:
        raise NotImplementedError

    def _scores(self) -> Scores:
        raise NotImplementedError

    @property
    def assumptions(self) -> dict[str, str]:
        """What this kind of study assumes, by name."""
        found = dict(self.own_assumptions)
        if not self.people.outcome.observed.all():
            found["Outcomes missing at random."] = (
                "Given the covariates and the treatment, whether an outcome was recorded did not "
                "depend on what it was."
            )
        if self.stand_ins:
            found["Covariates missing at random."] = (
                f"The treatment works the same in people who lack {self._gap_names()} as in "
                "otherwise like people who do not, and the gap did not follow from the outcome."
            )
        return found | self.response.assumptions

    def methods(self, is_trial: bool) -> list[str]:
        """How the scores were made, as sentences for a paper."""
        n_folds = len(np.unique(self.fitter.folds))
        sentences = [f"{self._models_sentence(is_trial)}, with {n_folds}-fold cross-fitting."]
        if self.learners.outcome is None and not is_trial:
            sentences.append(
                "A second-order bias correction regressed the outcome's residuals, out of fold, on "
                "the covariates that most predicted treatment, and on products of covariates that "
                "predicted the residuals."
            )
        if places := [place.name.strip("()") for place in self.fitter.places.each]:
            sentences.append(
                f"Each {' and each '.join(places)} had effects of its own in both models, "
                "estimated from its other people. Where the rate of treatment differed between "
                "them, the effects on the outcome were not shrunk."
            )
        if self.stand_ins:
            sentences.append(
                f"People who lacked {self._gap_names()} were represented by those who did not, "
                "weighted by the inverse chance of that given treatment and the other covariates."
            )
        if np.isnan(self.people.features.values[self.people.design.weights > 0]).any():
            sentences.append(
                f"People with {'other ' * bool(self.stand_ins)}missing covariates were kept, with "
                "missingness as a value."
            )
        if not self.people.outcome.observed.all():
            sentences.append(
                "Missing outcomes were handled by augmented weighting on the chance of being "
                "observed."
            )
        return sentences

    def _gap_names(self) -> str:
        names = self.stand_ins.columns if self.stand_ins else ()
        return " or ".join(self.people.features.column(name).label for name in names)

    def _models_sentence(self, is_trial: bool) -> str:
        treatment, outcome = _name(self.learners.treatment), _name(self.learners.outcome)
        known, name = "The chance of treatment was known.", self.assignment_name
        if self.response.expected is not None:  # that model is described with its own results
            return (
                f"{known} Scores were made"
                if is_trial
                else f"The {name} was modelled by {treatment}"
            )
        if is_trial:
            return f"{known} The outcome was modelled by {outcome}"
        if treatment == outcome:
            return f"The {name} and the outcome were each modelled by {outcome}"
        return f"The outcome was modelled by {outcome}, and the {name} by {treatment}"


def _name(learner: Any) -> str:
    match learner:
        case None:
            return _BLEND
        case str():
            return f"a {learner} model"
        case [first, *_] if not isinstance(first, float):
            return f"a blend of {' and '.join(map(_name, learner))}"
    return type(learner).__name__ if hasattr(learner, "fit") else "values that the analyst supplied"
