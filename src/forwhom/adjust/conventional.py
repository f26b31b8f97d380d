"""The estimates that a reviewer will ask for beside ours: regression, weighting and matching.

Each uses the covariates' main terms alone, as is usual, and the outcome behind the scores. A place
enters by its mean treatment, which in a regression does the work of an indicator for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.adjust.balance import propensity_weights
from forwhom.adjust.matching import match
from forwhom.adjust.models import fit_learner
from forwhom.adjust.scores import Contrast, Target
from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate, critical_value
from forwhom.core.regression import least_squares
from forwhom.core.seeds import sample_rows
from forwhom.data.features import Column, Features

MOST_CELLS = 5_000_000  # a larger table is sampled
PEOPLE_PER_TERM, MOST_TERMS = 5, 300


@dataclass(frozen=True)
class Conventional:
    """One method's `estimate`, and `ours` for the same `target`."""

    estimate: Estimate
    ours: Estimate
    target: Target

    @property
    def agrees(self) -> bool:
        """Whether either estimate lies within the other's margin of error."""
        margin = critical_value() * max(self.estimate.se, self.ours.se)
        return abs(self.estimate.estimate - self.ours.estimate) <= margin

    def to_dict(self) -> dict[str, object]:
        return {**vars(self), "agrees": self.agrees}


def conventional_estimates(
    features: Features,
    scores: Contrast,
    target: Target,
    seed: int,
    places: Sequence[np.ndarray] = (),
) -> dict[str, Conventional]:
    """Those of the three that these data allow. A dose has only regression.

    `places` are each person's codes in whatever places ours adjusts for.
    """
    for k, codes in enumerate(places):
        means = pd.Series(scores.received).groupby(codes).transform("mean").to_numpy()
        features = features.join(Features((Column(f"(place {k})", "place"),), means[:, None]))
    rows = np.flatnonzero(scores.in_contrast)
    rows = rows[sample_rows(len(rows), max(MOST_CELLS // len(features.columns), 10_000), seed)]
    features, design = features.take(rows), scores.design.take(rows)
    outcome, received, ours = scores.outcome[rows], scores.received[rows], scores.average(target)
    found = {}
    if slope := _regression(features, outcome, received, design):
        found["regression"] = Conventional(slope, ours, target)
    if not scores.arms or np.ptp(received) == 0:
        return found
    chance = fit_learner("linear", features, received, design, seed).predict(features)
    chance = chance.clip(1e-3, 1 - 1e-3)
    weighted = _difference(outcome, received, propensity_weights(received, chance, target), design)
    found["weighting"] = Conventional(weighted, ours, target)
    if len((pairs := match(received, chance, sample_weight=design.weights)).treated) > 1:
        uses = pairs.weights / np.where(design.weights > 0, design.weights, 1)
        matched = _difference(outcome, received, uses, design)
        found["matching"] = Conventional(matched, scores.average("treated"), "treated")
    return found


def _regression(
    features: Features, outcome: np.ndarray, received: np.ndarray, design: Design
) -> Estimate | None:
    indicators = Indicators.fit(features, True)
    if len(indicators.names) > min(len(design) / PEOPLE_PER_TERM, MOST_TERMS):
        return None
    terms = np.column_stack([np.ones(len(design)), indicators.transform(features), received])
    names = [*map(str, range(terms.shape[1] - 1)), "treatment"]
    return least_squares(terms, outcome, design, names).estimates.get("treatment")


def _difference(
    outcome: np.ndarray, received: np.ndarray, weights: np.ndarray, design: Design
) -> Estimate:
    """Of weighted means. The weights are taken as fixed, as is usual."""
    (base, base_error), (mean, error) = (
        design.linearize(outcome, weights * (received == arm)) for arm in (0, 1)
    )
    return design.estimate(mean - base, error - base_error)
