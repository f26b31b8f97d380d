"""Who could have had either treatment, and what sets the others apart."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from forwhom.cohort.bins import MISSING, Bins
from forwhom.cohort.cohort import Treatment
from forwhom.cohort.rules import Condition
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.result import Result
from forwhom.data.features import Features

# A person has next to no chance of an arm if it is below this part of the arm's share:
# 5% where two arms are equal.
LEAST_CHANCE = 0.1
POOR_SHARE = 0.1  # overlap is poor when this share of people have next to no chance of an arm,
EMPTY_SHARE = 0.02  # or when this share do, and next to none of them had that arm
LEAST_SHARE = 0.1  # with fewer people than this left, there is no overlap
LEAST_PER_ARM = 5
MIN_DOSE_SPREAD = 0.02  # of the dose's variance, that covariates must leave unexplained


@dataclass(frozen=True, repr=False, eq=False)
class Overlap(Result):
    """`comparable` marks the people who could have had another treatment than they `received`.

    Where overlap is `poor`, `marker` is the one condition that best picks out the others, and
    `marker_shares` are the shares of them, and of the comparable people, who meet it.
    """

    received: np.ndarray
    comparable: np.ndarray
    poor: bool = False
    marker: Condition | None = None
    marker_shares: tuple[float, float] = (0.0, 0.0)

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
    features: Features, treatment: Treatment, design: Design, propensity: np.ndarray
) -> ArmOverlap:
    found = partial(ArmOverlap, treatment.values, propensity=propensity, arms=treatment.arms)
    own = treatment.values[:, None] == np.arange(len(treatment.arms))
    shares = np.average(own, axis=0, weights=design.weights)
    no_chance = propensity < LEAST_CHANCE * shares
    either = ~no_chance.any(axis=1)
    if (
        np.average(either, weights=design.weights) < LEAST_SHARE
        or (own[either].sum(axis=0) < np.minimum(LEAST_PER_ARM, own.sum(axis=0) / 2)).any()
    ):
        raise _no_overlap(features, treatment, own[:, shares.argmin()], design)
    outside = no_chance.sum(axis=1) > 0
    share = np.average(outside, weights=design.weights)
    # Were their chances even a third of the limit, this many would have had the arm all the same.
    expected = (no_chance * shares).sum() * LEAST_CHANCE / 3
    empty = (no_chance & own).sum() < expected / 4 and expected > 1
    if not (share > POOR_SHARE or (share > EMPTY_SHARE and empty)):
        return found(~outside)
    scarcest = no_chance.sum(axis=0).argmax()
    marker = _widest_without(features, own[:, scarcest], design.weights)
    if marker and marker.mask(features)[outside].mean() > 0.5:
        # A plain rule keeps people from the arm. Models blur its edge, so the rule itself decides.
        outside |= marker.mask(features)
    else:
        marker = _best_marker(features, outside, design.weights)
    meets = marker.mask(features) if marker else np.zeros(len(design))
    left, kept = (design.linearize(meets, rows)[0] for rows in (outside, ~outside))
    return found(~outside, True, marker, (left, kept))


def _best_marker(features: Features, marked: np.ndarray, weights: np.ndarray) -> Condition | None:
    """The condition that best tells the marked people from the rest."""
    centred, total = weights * (marked - np.average(marked, weights=weights)), weights.sum()

    def contrast(excess: np.ndarray, size: np.ndarray) -> np.ndarray:
        return excess / np.sqrt(np.maximum(size * (total - size), 1e-6))

    return _best_condition(features, centred, weights, contrast)


def _widest_without(features: Features, had: np.ndarray, weights: np.ndarray) -> Condition | None:
    """The condition met by the most people, and by nobody who `had` the arm."""
    return _best_condition(features, had * 1.0, weights, lambda count, size: size * (count == 0))


def _best_condition(
    features: Features,
    values: np.ndarray,
    weights: np.ndarray,
    score: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> Condition | None:
    """The condition on one column with the best `score` of its people's two sums."""
    bins, best, best_score = Bins.fit(features, readable=True), None, 0.0
    for j, codes in enumerate(bins.by_column(features)):
        sums = np.array([np.bincount(codes, each, 256) for each in (values, weights)])
        order = np.arange(bins.sizes[j])
        if bins.nominal[j]:
            order = np.argsort(sums[0, order] / np.maximum(sums[1, order], 1e-12))
        for run, missing in product((order, order[::-1]), (False, True)):
            scores = score(*np.column_stack([missing * sums[:, MISSING], sums[:, run]]).cumsum(1))
            if scores.max() > best_score + 1e-6:
                best, best_score = bins.condition(j, run[: scores.argmax()], missing), scores.max()
    return best


def _no_overlap(
    features: Features, treatment: Treatment, marked: np.ndarray, design: Design
) -> InputError:
    marker = _best_marker(features, marked, design.weights)
    column = marker.column.name if marker else features.names[0]
    return InputError(
        f"There is no overlap: the covariates all but decide {treatment.name!r}, so there are no "
        f"like people to compare. The column {column!r} separates the groups most. If it is not a "
        "cause of the outcome, or follows treatment, leave it out of the covariates. Otherwise "
        "these data cannot answer the question."
    )


def overlap_of_doses(
    features: Features, treatment: Treatment, design: Design, expected: np.ndarray
) -> DoseOverlap:
    dose, weights = treatment.values, design.weights
    mean = np.average(dose, weights=weights)
    if weights @ (dose - expected) ** 2 < MIN_DOSE_SPREAD * (weights @ (dose - mean) ** 2):
        raise _no_overlap(features, treatment, dose > mean, design)
    return DoseOverlap(dose, np.ones(len(dose), bool), expected=expected)
