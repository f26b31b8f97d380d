"""How far follow-up reaches, and the horizon that it supports."""

from dataclasses import replace

import numpy as np

from forwhom.cohort.bins import round_between
from forwhom.cohort.checks import MIN_EVENTS
from forwhom.cohort.cohort import Outcome, Treatment
from forwhom.cohort.rules import number_text
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.kaplan_meier import KaplanMeier

# The chance, in every arm, of being still followed at the horizon if no event came first:
LEAST_FOLLOWED = 0.1  # below this a horizon is refused
WELL_FOLLOWED = 0.3  # and a horizon that we choose keeps this much


def round_down(time: float) -> float:
    return round_between(0.85 * time, time)


def with_horizon(outcome: Outcome, treatment: Treatment, design: Design) -> Outcome:
    """Choose a horizon that follow-up supports in every arm, or check the one that was given."""
    arms = [treatment.values == k for k in range(len(treatment.arms))] or [outcome.observed]
    weights, had = design.weights * outcome.observed, outcome.causes > 0
    curves = [KaplanMeier.of(outcome.follow_up, had, weights * rows) for rows in arms]
    times = outcome.follow_up[outcome.observed]
    good = min(np.quantile(times, 0.9), *(curve.follow_up_limit(WELL_FOLLOWED) for curve in curves))
    if not good > 0:
        raise InputError(
            f"The follow-up time {outcome.time_label!r} is 0 for most people in an arm. "
            "Check that it counts from the start of treatment."
        )
    proposal = round_down(good)
    horizon = outcome.horizon or proposal
    limit = min(times.max(), *(curve.follow_up_limit(LEAST_FOLLOWED) for curve in curves))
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
