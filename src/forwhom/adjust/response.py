"""The outcome's side of a scorer: one number for each person, whose mean is the outcome's."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from forwhom.adjust.kaplan_meier import restricted_mean, round_down, with_horizon
from forwhom.adjust.nuisance import CrossFitter
from forwhom.adjust.scores import Linearized
from forwhom.adjust.survival import Forecasts, forecast
from forwhom.cohort.cohort import Cohort, Outcome
from forwhom.cohort.rules import number_text
from forwhom.core.errors import InputError
from forwhom.core.seeds import derive


@dataclass(frozen=True, eq=False)
class Response:
    """An amount, which stands as it was recorded."""

    outcome: Outcome
    fitter: CrossFitter

    assumptions: ClassVar[dict[str, str]] = {}

    @classmethod
    def check(cls, cohort: Cohort) -> Cohort:
        """Refuse what can be refused before any fitting, and settle what was left to us."""
        return cohort

    @classmethod
    def fit(cls, outcome: Outcome, fitter: CrossFitter) -> Self:
        return cls(outcome, fitter)

    def within_follow_up(self, horizon_was_given: bool) -> Self:
        return self

    @property
    def values(self) -> np.ndarray:
        """NaN for a person whose outcome is still to be allowed for."""
        return self.outcome.values

    @property
    def expected(self) -> np.ndarray | None:
        """People by arms, from an outcome that brings a model of its own."""
        return None

    @property
    def bounds(self) -> tuple[float, float]:
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))

    def crude_mean(self, where: np.ndarray) -> Linearized:
        return self.fitter.design.linearize(self.values, where)


class Event(Response):
    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0


@dataclass(frozen=True, eq=False)
class TimeToEvent(Response):
    """Event-free time up to the horizon, as pseudo-outcomes that are doubly robust to censoring."""

    forecasts: Forecasts

    assumptions: ClassVar[dict[str, str]] = {
        "Independent censoring.": (
            "Given the covariates and the treatment, people who left follow-up early had the same "
            "outlook as those who stayed. A competing event is counted as censoring."
        )
    }

    @classmethod
    def check(cls, cohort: Cohort) -> Cohort:
        outcome = with_horizon(cohort.outcome, cohort.treatment, cohort.design)
        return replace(cohort, outcome=outcome)

    @classmethod
    def fit(cls, outcome: Outcome, fitter: CrossFitter) -> Self:
        features, seed = fitter.with_treatment(), derive(fitter.seed, "survival")
        found = forecast(features, outcome, fitter.design, fitter.folds, seed, fitter.n_jobs)
        completed = fitter.completed(found.pseudo_outcomes, fitter.as_treated(found.expected))
        return cls(outcome, fitter, replace(found, pseudo_outcomes=completed))

    def within_follow_up(self, horizon_was_given: bool) -> Self:
        """Refuse a horizon that some kinds of people never reach or, if we chose it, shorten it."""
        times, limit = self.forecasts.times, self.forecasts.followed_until
        if limit >= times[-1]:
            return self
        proposal = round_down(limit or times[0])
        if horizon_was_given:
            raise InputError(
                f"Follow-up does not support a horizon of {self.outcome.horizon:g}: people with "
                "some covariates, such as late entrants, are almost never followed that long. "
                f"Use --horizon {number_text(proposal)}, or leave those people out."
            )
        shorter, fitter = replace(self.outcome, horizon=proposal), self.fitter
        return self.fit(with_horizon(shorter, fitter.treatment, fitter.design), fitter)

    @property
    def values(self) -> np.ndarray:
        return self.forecasts.pseudo_outcomes[:, 0].astype(float)

    @property
    def expected(self) -> np.ndarray:
        return self.forecasts.expected[:, :, 0].astype(float)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, float(self.forecasts.times[-1])

    def crude_mean(self, where: np.ndarray) -> Linearized:
        return restricted_mean(self.outcome, self.fitter.design, where)


RESPONSES: dict[str, type[Response]] = {
    "continuous": Response,
    "binary": Event,
    "time": TimeToEvent,
}
