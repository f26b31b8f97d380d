"""Survival under each arm: adjusted curves with bands, beside Kaplan-Meier's."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.isotonic import isotonic_regression

from forwhom.adjust.arm_scores import ArmScores, aipw_scores
from forwhom.adjust.average import AverageEffect, average_effect
from forwhom.adjust.kaplan_meier import KaplanMeier
from forwhom.adjust.remainder import arms_remainder
from forwhom.adjust.scores import Target
from forwhom.adjust.survival import Forecasts
from forwhom.cohort.cohort import Cohort
from forwhom.core.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalCurves(Result):
    """Arrays are arms by `times`, with pointwise 95% limits.

    `at_horizon` compares each arm's survival at the last time with the reference's.
    """

    arms: tuple[str, ...]
    times: np.ndarray
    adjusted: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    kaplan_meier: np.ndarray
    events: np.ndarray  # how many people have had one by then
    at_horizon: tuple[AverageEffect, ...]

    def to_frame(self) -> pd.DataFrame:
        names = ("adjusted", "lower", "upper", "kaplan_meier")
        index = pd.MultiIndex.from_product([self.arms, self.times], names=["arm", "time"])
        return pd.DataFrame({name: getattr(self, name).ravel() for name in names}, index)


def survival_curves(
    cohort: Cohort, scores: ArmScores, forecasts: Forecasts, target: Target = "all", seed: int = 0
) -> SurvivalCurves:
    """`forecasts` must have a pseudo-outcome for everyone."""
    design, arms = scores.design, range(scores.n_arms)
    own = forecasts.expected[np.arange(len(scores)), scores.received.astype(int)]
    shifts = arms_remainder(cohort.features, forecasts.pseudo_outcomes - own, scores, seed)

    def scores_at(j: int) -> ArmScores:
        outcome, expected = (
            forecasts.pseudo_outcomes[:, j],
            forecasts.expected[:, :, j].astype(float),
        )
        rest = (scores.propensity, design, scores.folds, (0.0, 1.0))
        found = aipw_scores(outcome.astype(float), scores.received, expected, *rest)
        return replace(found.with_remainder(shifts[:, j]), missing=scores.missing)

    points = []
    for each in map(scores_at, range(1, len(forecasts.times) + 1)):
        means = (each.level(arm, target) for arm in arms)
        points.append([(mean.estimate, mean.lower, mean.upper) for mean in means])
    # Each time is estimated alone, so a curve could rise by chance. The nearest falling one cannot.
    adjusted, lower, upper = np.apply_along_axis(
        isotonic_regression, 2, np.transpose(points), increasing=False
    )
    plain = (KaplanMeier.of(cohort.outcome, design, scores.received == arm) for arm in arms)
    times, had = cohort.outcome.follow_up, cohort.outcome.values == 1
    return SurvivalCurves(
        cohort.treatment.arms,
        forecasts.times,
        adjusted,
        lower,
        upper,
        np.array([curve.survival(forecasts.times) for curve in plain]),
        np.array(
            [
                np.sort(times[had & (scores.received == arm)]).searchsorted(
                    forecasts.times, "right"
                )
                for arm in arms
            ]
        ),
        tuple(average_effect(each.contrast(arm), target) for arm in arms[1:]),
    )
