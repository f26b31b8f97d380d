"""All that a study of a time to event says beside its headline."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.adjust.hazard_ratio import HazardRatio, hazard_ratio
from forwhom.adjust.risk import Risk
from forwhom.adjust.scores import Target
from forwhom.adjust.survival_curves import Incidence, RiskPath, SurvivalCurves, survival_curves
from forwhom.cohort.cohort import Cohort
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.kaplan_meier import KaplanMeier
from forwhom.core.result import Result

ANY = slice(None)


@dataclass(frozen=True, eq=False, repr=False)
class EventComparison(Result):
    """One arm against the reference. Times are differences, up to the horizon."""

    risk: Risk
    competing: dict[str, Risk]
    any_event: Risk
    time_lost: Estimate
    event_free_time: Estimate
    hazards: HazardRatio | None

    @property
    def hazard_ratio(self) -> Estimate | None:
        return self.hazards.adjusted if self.hazards else None

    @property
    def reading(self) -> Literal["unclear", "real", "displaced"]:
        """Whether the event's change is its own, or may come of other events taking its place.

        It is its own if events of all kinds move the same way: clearly so, if any that competes
        clearly moves the other way.
        """
        changes = [each for each in (self.time_lost, self.risk.difference) if each.excludes_zero]
        if not changes:
            return "unclear"
        sign, overall = np.sign(changes[0].estimate), self.event_free_time
        others = (each.difference for each in self.competing.values())
        is_opposed = any(each.excludes_zero and each.estimate * sign < 0 for each in others)
        agrees = overall.estimate * sign < 0 and (overall.excludes_zero or not is_opposed)
        return "real" if agrees else "displaced"

    def to_dict(self) -> dict[str, Any]:
        hazards = self.hazards
        found: dict[str, Any] = {"risk": self.risk, "hazard_ratio": self.hazard_ratio}
        found |= {"competing": self.competing, "crude_hazard_ratio": hazards and hazards.crude}
        found["proportional_hazards_p_value"] = hazards and hazards.p_value
        if self.competing:
            found |= {"any_event": self.any_event, "event_free_time": self.event_free_time}
        return found

    def to_frame(self) -> pd.DataFrame:
        rows = {"risk difference": self.risk.difference, "risk ratio": self.risk.ratio}
        rows |= {"hazard ratio": self.hazard_ratio, "event-free time": self.event_free_time}
        rows |= {f"risk difference of {name}": e.difference for name, e in self.competing.items()}
        return estimates_frame({name: each for name, each in rows.items() if each})


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Unweighted, by arm. `endings` are arms by: each cause, lost before the horizon, the rest.

    `exits` counts who had left by each of the curves' times, and `entries` who had entered late.
    """

    endings: np.ndarray
    person_time: np.ndarray
    median: float | None
    at_start: np.ndarray
    entries: np.ndarray
    exits: np.ndarray


@dataclass(frozen=True, eq=False)
class Events:
    """`survival` is of any event. `by_cause` has the event first, and is empty if none competes."""

    survival: SurvivalCurves
    by_cause: tuple[SurvivalCurves, ...]
    comparisons: tuple[EventComparison, ...]
    follow_up: FollowUp


def events(cohort: Cohort, incidence: Incidence, target: Target = "all", seed: int = 0) -> Events:
    arms, sampled, horizon = cohort.treatment.arms, cohort.design, incidence.exits.horizon
    names = cohort.outcome.competing
    causes = [slice(j, j + 1) for j in range(1 + len(names))]

    def curves(path: RiskPath) -> SurvivalCurves:
        return survival_curves(incidence, path, arms, sampled, target, seed)

    rivals = [curves(RiskPath.of(incidence, each, target)) for each in causes[1:]]
    every = RiskPath.of(incidence, ANY, target)
    own = RiskPath.of(incidence, causes[0], target) if names else every

    def compare(arm: int) -> EventComparison:
        risk, *competing, any_event = (
            Risk.of(incidence.risk(each).contrast(arm), horizon, target) for each in (*causes, ANY)
        )
        lost, lost_to_any = (
            incidence.time_lost(each).contrast(arm).average(target) for each in (causes[0], ANY)
        )
        hazards = hazard_ratio(incidence, own, every, arm, sampled)
        named = dict(zip(names, competing, strict=True))
        return EventComparison(risk, named, any_event, lost, lost_to_any.scaled(-1), hazards)

    return Events(
        curves(every),
        (curves(own), *rivals) if names else (),
        tuple(map(compare, range(1, len(arms)))),
        _follow_up(cohort, incidence),
    )


def _follow_up(cohort: Cohort, incidence: Incidence) -> FollowUp:
    outcome, exits, times = cohort.outcome, incidence.exits, incidence.forecasts.times
    members, causes = incidence.scores.own_arm.T & exits.seen, outcome.causes
    ending = np.where(causes > 0, causes - 1, exits.n_causes + ~exits.lost)
    time = outcome.follow_up
    # The reverse Kaplan-Meier estimate: how long people would be followed if they had no event.
    median = KaplanMeier.of(time, causes > 0, exits.seen * 1.0).follow_up_limit(0.5)
    return FollowUp(
        np.array([np.bincount(ending[own], minlength=exits.n_causes + 2) for own in members]),
        np.array([(time - exits.entry.clip(min=0))[own].sum() for own in members]),
        median if np.isfinite(median) else None,
        (members & ~exits.is_late).sum(axis=1),
        np.array([np.sort(exits.entry[m & exits.is_late]).searchsorted(times) for m in members]),
        np.array([np.sort(time[own]).searchsorted(times) for own in members]),
    )
