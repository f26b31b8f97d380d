"""Survival under each arm: adjusted curves with bands, beside the unadjusted ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.isotonic import isotonic_regression

from forwhom.adjust.arm_scores import ArmScores, aipw_scores
from forwhom.adjust.average import AverageEffect, average_effect
from forwhom.adjust.exits import Exits
from forwhom.adjust.remainder import arms_remainder
from forwhom.adjust.scores import Target
from forwhom.adjust.survival import Forecasts
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate
from forwhom.core.multiplicity import band_multiplier
from forwhom.core.result import Result
from forwhom.data.features import Features


@dataclass(frozen=True, eq=False)
class Incidence:
    """Makes the scores of any set of causes, at any time, for the people of `scores`."""

    scores: ArmScores
    forecasts: Forecasts
    exits: Exits
    shifts: np.ndarray

    @classmethod
    def of(
        cls, features: Features, scores: ArmScores, forecasts: Forecasts, exits: Exits, seed: int
    ) -> Self:
        """`forecasts` must have a pseudo-outcome for everyone."""
        people, shifts = np.arange(len(scores)), np.empty_like(forecasts.pseudo_outcomes)
        for cause in range(exits.n_causes):
            own = forecasts.expected[people, scores.received.astype(int), cause]
            errors = forecasts.pseudo_outcomes[:, cause] - own
            shifts[:, cause] = arms_remainder(features, errors, scores, seed)
        return cls(scores, forecasts, exits, shifts)

    def counted(self, causes: slice) -> np.ndarray:
        """Who had one of these events by the horizon."""
        return np.isin(self.exits.cause - 1, np.arange(self.exits.n_causes)[causes])

    def risk(self, causes: slice, k: int = -1) -> ArmScores:
        """Of having had one of these events by the k-th time."""
        had = self.counted(causes) & (self.exits.time <= self.forecasts.times[k])
        column = 1 + k % len(self.forecasts.times)
        return replace(self._column(causes, column, 1.0), recorded=had * 1.0)

    def time_lost(self, causes: slice) -> ArmScores:
        exits = self.exits
        sizes = np.where(self.counted(causes), exits.horizon - exits.time, np.nan)
        return replace(self._column(causes, 0, exits.horizon), kind="competing", event_sizes=sizes)

    def _column(self, causes: slice, column: int, most: float) -> ArmScores:
        scores, forecasts = self.scores, self.forecasts
        outcome, expected, shift = (
            each[..., causes, column].sum(axis=-1, dtype=float)
            for each in (forecasts.pseudo_outcomes, forecasts.expected, self.shifts)
        )
        found = aipw_scores(
            outcome,
            scores.received,
            expected,
            scores.propensity,
            scores.design,
            scores.folds,
            (0.0, most),
        )
        return replace(found.with_remainder(shift), missing=scores.missing)


@dataclass(frozen=True, eq=False)
class RiskPath:
    """The risk of some causes under each arm, at each time. `influence` has the people last."""

    causes: slice
    levels: list[list[Estimate]]
    means: np.ndarray
    influence: np.ndarray

    @classmethod
    def of(cls, incidence: Incidence, causes: slice, target: Target) -> Self:
        shape = (incidence.scores.n_arms, len(incidence.forecasts.times))
        means, influence = np.empty(shape), np.empty((*shape, len(incidence.scores)), np.float32)
        levels: list[list[Estimate]] = [[] for _ in means]
        for k in range(shape[1]):
            scores = incidence.risk(causes, k)
            for arm, own in enumerate(levels):
                means[arm, k], influence[arm, k] = scores.arm_mean(arm, target)
                own.append(scores.level(arm, target))
        return cls(causes, levels, means, influence)


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalCurves(Result):
    """The share who have not had an event. Arrays are arms by `times`.

    `lower` and `upper` are 95% limits at each time, and `band` is the two limits that hold an arm's
    whole curve. `kaplan_meier` is unadjusted: for one of several causes, it is from Aalen-Johansen.
    `at_horizon` compares each arm's share at the last time with the reference's.
    """

    arms: tuple[str, ...]
    times: np.ndarray
    adjusted: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    band: np.ndarray
    kaplan_meier: np.ndarray
    events: np.ndarray  # how many people have had one by then
    at_horizon: tuple[AverageEffect, ...]

    def to_frame(self) -> pd.DataFrame:
        columns = {n: getattr(self, n) for n in ("adjusted", "lower", "upper", "kaplan_meier")}
        columns |= {"band_lower": self.band[0], "band_upper": self.band[1]}
        index = pd.MultiIndex.from_product([self.arms, self.times], names=["arm", "time"])
        return pd.DataFrame({name: each.ravel() for name, each in columns.items()}, index)


def survival_curves(
    incidence: Incidence,
    path: RiskPath,
    arms: tuple[str, ...],
    sampled: Design,
    target: Target,
    seed: int,
) -> SurvivalCurves:
    """`sampled` is the design of the unadjusted curves."""
    scores, exits, times = incidence.scores, incidence.exits, incidence.forecasts.times
    points = [[(e.estimate, e.lower, e.upper, e.se) for e in own] for own in path.levels]
    risk, lower, upper, se = np.moveaxis(np.array(points), 2, 0)
    df = scores.degrees_of_freedom()
    widths = [band_multiplier(scores.design.covariance(own.T), df, seed) for own in path.influence]
    # On the arcsine scale, the error of a risk is nearly normal even where events are few.
    angle = np.arcsin(np.sqrt(risk))
    margin = (
        np.array(widths)[:, None] * se / (2 * np.sqrt(np.maximum(risk * (1 - risk), se + 1e-12)))
    )
    least, most = (np.sin((angle + side * margin).clip(0, np.pi / 2)) ** 2 for side in (-1, 1))
    limits = [risk, upper, lower, np.maximum(most, upper), np.minimum(least, lower)]
    adjusted, lower, upper, *band = 1 - np.apply_along_axis(_rising, 2, np.array(limits))
    had, members = incidence.counted(path.causes), scores.own_arm.T
    last = incidence.risk(path.causes)
    free = replace(last, values=1 - last.values, expected=1 - last.expected)
    free = replace(free, outcome=1 - last.outcome, recorded=1 - last.own_outcome)
    return SurvivalCurves(
        arms,
        times,
        adjusted,
        lower,
        upper,
        np.array(band),
        1 - np.array([exits.risk(had, sampled.weights * own, times) for own in members]),
        np.array([np.sort(exits.time[had & own]).searchsorted(times, "right") for own in members]),
        tuple(average_effect(each, target) for each in free.contrasts()),
    )


def _rising(risks: np.ndarray) -> np.ndarray:
    """Each time is estimated alone, so a risk could fall by chance. The last stands as it is."""
    return np.append(np.minimum(isotonic_regression(risks), risks[-1])[:-1], risks[-1])
