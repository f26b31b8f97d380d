"""The outcome's side of a scorer: one number for each person, whose mean is the outcome's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from forwhom.adjust.exits import Exits
from forwhom.adjust.horizon import round_down, with_horizon
from forwhom.adjust.nuisance import QUICK_BLEND, CrossFitter
from forwhom.adjust.scores import Linearized, Scores
from forwhom.adjust.survival import Forecasts, forecast
from forwhom.cohort.cohort import Cohort, Outcome
from forwhom.cohort.rules import number_text
from forwhom.core.errors import InputError
from forwhom.core.seeds import derive

MOST_UNSEEN = 0.25  # the share of the risk that may rest on the models alone
MOST_STOOD_FOR = 20.0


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

    def finished(self, scores: Scores) -> Scores:
        """The scores, with whatever else this kind of outcome knows of their people."""
        return scores


class Event(Response):
    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0


@dataclass(frozen=True, eq=False)
class Rate(Response):
    """Events per unit of exposure, weighted so that a short exposure gives no wild value.

    Among like people the mean of `rates` is their events over their exposure, if either of those
    is modelled well.
    """

    rates: np.ndarray

    assumptions: ClassVar[dict[str, str]] = {
        "Exposure does not follow the events.": (
            "Given the covariates and the treatment, people who were observed for longer had the "
            "same rate as the rest. That fails if those with many events leave or die sooner."
        )
    }

    @classmethod
    def fit(cls, outcome: Outcome, fitter: CrossFitter) -> Self:
        exposure = np.where(outcome.observed, outcome.exposure, np.nan)  # type: ignore[arg-type]

        def as_treated(target: np.ndarray, label: str) -> np.ndarray:
            return fitter.by_treatment(QUICK_BLEND, target, np.empty(0), label)[:, 0]

        usual = as_treated(exposure, "Modelling exposure")
        usual = usual.clip(min=max(np.nanmin(exposure), np.nanmean(exposure) / 10))
        rate = as_treated(outcome.values / usual, "Modelling the rate").clip(min=0)
        return cls(outcome, fitter, rate + (outcome.values - rate * exposure) / usual)

    @property
    def values(self) -> np.ndarray:
        return self.rates

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, float(np.nanmax(self.rates))

    def crude_mean(self, where: np.ndarray) -> Linearized:
        exposure = np.where(where, self.outcome.exposure, 1.0)  # type: ignore[arg-type]
        return self.fitter.design.linearize(self.outcome.values / exposure, where * exposure)

    def finished(self, scores: Scores) -> Scores:
        return replace(scores, kind="continuous")


@dataclass(frozen=True, eq=False)
class TimeLost(Response):
    """Time lost to the event by the horizon, as pseudo-outcomes that allow for censoring."""

    forecasts: Forecasts

    assumptions: ClassVar[dict[str, str]] = {
        "One time zero.": (
            "Each person's treatment was settled when their time began to count. If some began it "
            "later, they had to survive until then, which makes it look better than it is."
        ),
        "Independent censoring.": (
            "Given the covariates and the treatment, people who left follow-up early, or entered "
            "it late, had the same outlook as the rest. An event that prevents this one, such as "
            "death from another cause, must not be recorded as censoring."
        ),
    }

    @classmethod
    def check(cls, cohort: Cohort) -> Cohort:
        outcome = with_horizon(cohort.outcome, cohort.treatment, cohort.design)
        return replace(cohort, outcome=outcome)

    @classmethod
    def fit(cls, outcome: Outcome, fitter: CrossFitter) -> Self:
        features, seed = fitter.with_treatment(), derive(fitter.seed, "survival")
        exits, arms = Exits.of(outcome), np.arange(len(fitter.treatment.arms))
        found = forecast(features, exits, fitter.design, fitter.folds, seed, fitter.n_jobs)
        for column in np.ndindex(found.expected.shape[2:]) if len(arms) else ():
            expected = found.expected[..., *column]
            errors = found.pseudo_outcomes[..., *column] - fitter.as_treated(expected)
            expected[:] = fitter.places.expected(expected, errors, arms)
        completed = fitter.completed(found.pseudo_outcomes, fitter.as_treated(found.expected))
        return cls(outcome, fitter, replace(found, pseudo_outcomes=completed))

    def within_follow_up(self, horizon_was_given: bool) -> Self:
        """Refuse a horizon that some kinds of people never reach or, if we chose it, shorten it."""
        times, limit = self.forecasts.times, self.forecasts.followed_until
        if self.forecasts.unseen > MOST_UNSEEN:
            raise InputError(
                "Too few people are observed soon after time zero to give a risk from then: "
                "those with some covariates all enter later. Count --time and --entry from a "
                "later point, or count --time from entry and adjust for the time before it."
            )
        if limit >= times[-1]:
            return self
        proposal = round_down(limit or times[0])
        if horizon_was_given:
            raise InputError(
                f"Follow-up does not support a horizon of {self.outcome.horizon:g}: people with "
                "some covariates, such as late recruits, are almost never followed that long. "
                f"Use --horizon {number_text(proposal)}, or leave those people out."
            )
        shorter, fitter = replace(self.outcome, horizon=proposal), self.fitter
        return self.fit(with_horizon(shorter, fitter.treatment, fitter.design), fitter)

    @cached_property
    def exits(self) -> Exits:
        return Exits.of(self.outcome)

    def _from_time_lost(self, lost: np.ndarray) -> np.ndarray:
        return lost.astype(float)

    @property
    def values(self) -> np.ndarray:
        return self._from_time_lost(self.forecasts.pseudo_outcomes[:, 0, 0])

    @property
    def expected(self) -> np.ndarray:
        return self._from_time_lost(self.forecasts.expected[:, :, 0, 0])

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, self.exits.horizon

    def crude_mean(self, where: np.ndarray) -> Linearized:
        return self.exits.time_lost(self.fitter.design, where)

    def finished(self, scores: Scores) -> Scores:
        """People who enter late stand also for those like them who had an event before entry."""
        exits, design = self.exits, scores.design
        if exits.is_late.any():
            stands_for = 1 / self.forecasts.at_entry.clip(min=1 / MOST_STOOD_FOR)
            shares = self.fitter.predict(QUICK_BLEND, stands_for, "Modelling entry", exits.seen)
            weights = design.weights * shares.clip(1, MOST_STOOD_FOR)
            design = replace(design, weights=weights / weights.mean())
        sizes = np.where(exits.cause == 1, exits.horizon - exits.time, np.nan)
        return replace(scores, design=design, event_sizes=sizes)


class EventFreeTime(TimeLost):
    """Where nothing competes, what is not lost to the event is time alive and free of it."""

    def _from_time_lost(self, lost: np.ndarray) -> np.ndarray:
        return self.exits.horizon - lost.astype(float)

    def crude_mean(self, where: np.ndarray) -> Linearized:
        lost, influence = super().crude_mean(where)
        return self.exits.horizon - lost, -influence


RESPONSES: dict[str, type[Response]] = {
    "continuous": Response,
    "binary": Event,
    "rate": Rate,
    "time": EventFreeTime,
    "competing": TimeLost,
}
