"""Unadjusted survival, and how far follow-up reaches."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forwhom.cohort.bins import round_between
from forwhom.cohort.checks import MIN_EVENTS
from forwhom.cohort.cohort import Outcome, Treatment
from forwhom.cohort.rules import number_text
from forwhom.core.design import Design
from forwhom.core.errors import InputError

# The chance, in every arm, of being still followed at the horizon if no event came first:
LEAST_FOLLOWED = 0.1  # below this a horizon is refused
WELL_FOLLOWED = 0.3  # and a horizon that we choose keeps this much


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """The weighted product-limit estimate. Sums are at each of the distinct `times`."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray

    @classmethod
    def of(cls, outcome: Outcome, design: Design, where: np.ndarray) -> Self:
        where = where & outcome.observed & (design.weights > 0)
        times, position = np.unique(outcome.follow_up[where], return_inverse=True)
        weights, event = design.weights[where], outcome.values[where]
        events, censored = (np.bincount(position, weights * each) for each in (event, 1 - event))
        return cls(times, np.cumsum((events + censored)[::-1])[::-1], events, censored)

    def survival(self, times: np.ndarray) -> np.ndarray:
        steps = np.append(1, np.cumprod(1 - self.events / self.at_risk))
        return steps[np.searchsorted(self.times, times, "right")]

    def reach(self, least: float) -> float:
        """The time at which the chance of being still followed falls below `least`."""
        could_leave = np.maximum(self.at_risk - self.events, 1e-12)
        followed = np.cumprod(1 - self.censored / could_leave)
        return float(np.append(self.times, np.inf)[np.append(followed < least, True).argmax()])


def restricted_mean(
    outcome: Outcome, design: Design, where: np.ndarray
) -> tuple[float, np.ndarray]:
    """The area under the Kaplan-Meier curve up to the horizon, and its influence."""
    curve, where = KaplanMeier.of(outcome, design, where), where & outcome.observed
    starts = np.append(0, curve.times)
    widths = np.diff(np.append(starts, np.inf).clip(max=outcome.horizon or np.inf))
    area, *later = np.cumsum((widths * np.append(1, curve.survival(curve.times)))[::-1])[::-1]
    # One more event at a time costs the area beyond it, shared among those who got past it.
    cost = np.array(later) / np.maximum(curve.at_risk - curve.events, 1e-12)
    expected_cost = np.cumsum(cost * curve.events / curve.at_risk)
    last = np.searchsorted(curve.times, outcome.follow_up[where]).clip(max=len(cost) - 1)
    influence = np.zeros(len(design))
    influence[where] = len(design) * (expected_cost[last] - outcome.values[where] * cost[last])
    return float(area), influence


def round_down(time: float) -> float:
    return round_between(0.85 * time, time)


def with_horizon(outcome: Outcome, treatment: Treatment, design: Design) -> Outcome:
    """Choose a horizon that follow-up supports in every arm, or check the one that was given."""
    if outcome.kind != "time":
        return outcome
    arms = [treatment.values == k for k in range(len(treatment.arms))] or [outcome.observed]
    curves = [KaplanMeier.of(outcome, design, rows) for rows in arms]
    times = outcome.follow_up[outcome.observed]
    good = min(np.quantile(times, 0.9), *(curve.reach(WELL_FOLLOWED) for curve in curves))
    if not good > 0:
        raise InputError(
            f"The follow-up time {outcome.time_label!r} is 0 for most people in an arm. "
            "Check that it counts from the start of treatment."
        )
    proposal = round_down(good)
    horizon = outcome.horizon or proposal
    limit = min(times.max(), *(curve.reach(LEAST_FOLLOWED) for curve in curves))
    if not 0 < horizon <= limit:
        raise InputError(
            f"Follow-up does not support a horizon of {horizon:g}: beyond {limit:g}, too few "
            f"people in an arm are still observed. Use --horizon {number_text(proposal)}, or "
            f"another up to {limit:g}."
        )
    outcome = replace(outcome, horizon=float(horizon))
    if outcome.n_events < MIN_EVENTS:
        raise InputError(
            f"Too few events: {outcome.name!r} happens {outcome.n_events} times by {horizon:g}, "
            f"and an effect needs {MIN_EVENTS}. Check --event, or give a later --horizon."
        )
    return outcome
