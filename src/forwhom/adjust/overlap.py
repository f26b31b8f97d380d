"""Who could have had another treatment and a recorded outcome, and who could not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.exclusions import (
    POOR_SHARE,
    Exclusion,
    Lack,
    Need,
    best_marker,
    exclusion,
    is_poor,
)
from forwhom.adjust.nuisance import CrossFitter
from forwhom.adjust.scores import Target
from forwhom.cohort.cohort import Cohort
from forwhom.core.errors import InputError
from forwhom.core.result import Result

LEAST_SHARE = 0.1  # with fewer people than this left, there is no overlap
LEAST_PER_ARM = 5
MIN_DOSE_SPREAD = 0.02  # of the dose's variance, that covariates must leave unexplained


@dataclass(frozen=True, repr=False, eq=False)
class Overlap(Result):
    """`comparable` marks the people who could have had another treatment than they `received`.

    Where overlap is poor, the `exclusions` say who the others are and what they lack. Overlap
    may serve one target and not another, whose effect is then `extrapolated`. People with no
    counterpart may be few in the study, yet many in its target: `thin` is their share of that.
    """

    received: np.ndarray
    comparable: np.ndarray
    exclusions: tuple[Exclusion, ...] = ()
    extrapolated: tuple[Target, ...] = ()
    thin: float = 0.0

    @property
    def poor(self) -> bool:
        return bool(self.exclusions)

    @property
    def marker(self) -> str | None:
        """The rules that describe the people without a counterpart."""
        return "; or ".join(filter(None, map(str, self.exclusions))) or None

    @property
    def n_outside(self) -> int:
        return int((~self.comparable).sum())


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class DoseOverlap(Overlap):
    expected: np.ndarray

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"received": self.received, "expected": self.expected}).describe()


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ArmOverlap(Overlap):
    propensity: np.ndarray
    arms: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """For each arm, its people and how many of them have no counterpart in another."""
        own = [self.received == arm for arm in range(len(self.arms))]
        counts = [(rows.sum(), (rows & ~self.comparable).sum()) for rows in own]
        return pd.DataFrame(counts, index=list(self.arms), columns=["people", "outside"])


def overlap_of_arms(
    cohort: Cohort, fitter: CrossFitter, propensity: np.ndarray, target: Target = "all"
) -> ArmOverlap:
    """The effect in the treated needs only a chance of the reference arm, and vice versa."""
    treatment, weights = cohort.treatment, cohort.design.weights
    own = treatment.values[:, None] == np.arange(len(treatment.arms))
    every = [
        Need(chance, had, weights > 0) for chance, had in zip(propensity.T, own.T, strict=True)
    ]
    arms = {"treated": [0], "untreated": [1]}.get(target, list(range(len(every))))
    needs = [every[arm] for arm in arms]
    comparable, found = ~np.any([need.unmet(weights) for need in needs], axis=0), []
    if is_poor(needs, weights):
        for arm, need in zip(arms, needs, strict=True):
            if need.unmet(weights).any():
                described = fitter.places.describing(cohort.features, need.had, "had that arm")
                found.append(exclusion(described, [need], weights, Lack.ARM, arm))
        comparable = _in_none(found, len(weights))
    population = own[:, 1 - arms[0]] if len(arms) == 1 else np.ones(len(weights), bool)
    outside = float(np.average(~comparable, weights=weights * population))
    if (
        1 - outside < LEAST_SHARE
        or (own[comparable].sum(axis=0) < np.minimum(LEAST_PER_ARM, own.sum(axis=0) / 2)).any()
    ):
        raise _no_overlap(cohort, fitter, own[:, own.sum(axis=0).argmin()], found)
    comparable, exclusions = _with_outcomes(cohort, fitter, comparable, found, own.T)
    is_narrow = len(needs) < len(every) and is_poor([every[1 - arms[0]]], weights)
    others: tuple[Target, ...] = ("all", "untreated" if target == "treated" else "treated")
    return ArmOverlap(
        treatment.values,
        comparable,
        exclusions,
        others * is_narrow,
        outside if outside > POOR_SHARE and not found else 0.0,
        propensity=propensity,
        arms=treatment.arms,
    )


def overlap_of_doses(cohort: Cohort, fitter: CrossFitter, expected: np.ndarray) -> DoseOverlap:
    dose, weights = cohort.treatment.values, cohort.design.weights
    mean, everyone = np.average(dose, weights=weights), np.ones(len(dose), bool)
    if weights @ (dose - expected) ** 2 < MIN_DOSE_SPREAD * (weights @ (dose - mean) ** 2):
        raise _no_overlap(cohort, fitter, dose > mean, [])
    comparable, exclusions = _with_outcomes(cohort, fitter, everyone, [], [everyone])
    return DoseOverlap(dose, comparable, exclusions, expected=expected)


def _with_outcomes(
    cohort: Cohort,
    fitter: CrossFitter,
    comparable: np.ndarray,
    found: list[Exclusion],
    arms: Any,
) -> tuple[np.ndarray, tuple[Exclusion, ...]]:
    """Also set aside the people whose outcome is next to never recorded, in any of the `arms`."""
    seen, weights = cohort.outcome.observed, cohort.design.weights
    if seen.all():
        return comparable, tuple(found)
    chances = fitter.chance_recorded(seen).T[-len(arms) :]
    needs = [Need(chance, seen & arm, arm) for chance, arm in zip(chances, arms, strict=True)]
    if not is_poor(needs, weights):
        return comparable, tuple(found)
    described = fitter.places.describing(cohort.features, seen, "have an outcome")
    found = [*found, exclusion(described, needs, weights, Lack.OUTCOME)]
    comparable = _in_none(found, len(seen))
    if min((comparable & seen & arm).sum() for arm in arms) < LEAST_PER_ARM:
        raise InputError(
            f"The outcome {cohort.outcome.name!r} is next to never recorded in one of the arms "
            f"where {found[-1]}, which leaves too few people to compare. Recover their outcomes."
        )
    return comparable, tuple(found)


def _in_none(exclusions: Sequence[Exclusion], n: int) -> np.ndarray:
    return ~np.any([np.zeros(n, bool), *(each.people for each in exclusions)], axis=0)


def _no_overlap(
    cohort: Cohort, fitter: CrossFitter, marked: np.ndarray, found: Sequence[Exclusion]
) -> InputError:
    treatment = cohort.treatment
    features = fitter.places.describing(cohort.features, marked, "had it")
    marker = best_marker(features, marked, cohort.design.weights)
    name = marker.column.name if marker else features.names[0]
    who = "".join(
        f" Next to nobody has {treatment.name!r} = {treatment.arms[each.arm]!r} where {each}."
        for each in found
        if each.rules
    )
    column = f"The column {name!r}" if name in cohort.features.names else f"The {name.strip('()')}"
    return InputError(
        f"There is no overlap: the covariates all but decide {treatment.name!r}, so there are no "
        f"like people to compare.{who} {column} separates the groups most. If it is not a cause of "
        "the outcome, or follows treatment, leave it out of the covariates. Otherwise these data "
        "cannot answer the question."
    )
