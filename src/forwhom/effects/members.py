"""What the members of the effect stack learn from, and the spline member."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from forwhom.adjust.scores import Contrast
from forwhom.cohort.indicators import Indicators
from forwhom.data.features import Features
from forwhom.effects.splines import Splines, fit_splines

MAX_COLUMNS = 150


class Evidence(NamedTuple):
    """What members learn from. A dose is rescaled to the spread of an even 0/1 treatment.

    `y` and `w` are the residuals of outcome and treatment. `errors` are what the outcome's model
    leaves once it knows the treatment. `weights` are 0 for people of other arms.
    """

    outcome: np.ndarray
    treatment: np.ndarray
    chance: np.ndarray
    y: np.ndarray
    w: np.ndarray
    errors: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, scores: Contrast) -> tuple[Self, float]:
        """The evidence, and how much of the real treatment one unit of its treatment is."""
        y, w = scores.residuals()
        chance, treatment, unit = scores.expected_treatment, np.nan_to_num(scores.received), 1.0
        if not scores.arms:
            unit = 2 * float(scores.received.std())
            chance = (chance - scores.received.mean()) / unit + 0.5
            treatment = chance + w / unit
        errors, weights = scores.outcome_errors(), scores.design.weights * scores.in_contrast
        return cls(scores.outcome, treatment, chance, y, w / unit, errors, weights), unit

    def take(self, rows: Any) -> Evidence:
        return Evidence(*(each[rows] for each in self))


@dataclass(frozen=True, eq=False)
class Standardiser:
    """Modifiers as a complete matrix in standard units, with wild values pulled in."""

    indicators: Indicators
    kept: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, features: Features, evidence: Evidence) -> Self:
        """Of very many columns, those that follow the outcome or the effect most closely stay."""
        indicators = Indicators.fit(_as_ordinal(features))
        matrix = indicators.transform(features)
        mean, scale = matrix.mean(axis=0), matrix.std(axis=0)
        scale[np.ptp(matrix, axis=0) == 0] = np.inf
        targets = np.array([evidence.outcome, evidence.y * evidence.w])
        targets -= targets.mean(axis=1, keepdims=True)
        closeness = abs(targets @ matrix) / scale / (targets.std(axis=1)[:, None] + 1e-300)
        kept = np.sort(np.argsort(-closeness.max(axis=0), kind="stable")[:MAX_COLUMNS])
        return cls(indicators, kept, mean[kept], scale[kept])

    def transform(self, features: Features) -> np.ndarray:
        matrix = (self.indicators.transform(features)[:, self.kept] - self.mean) / self.scale
        return matrix.clip(-5, 5).astype(np.float32)


def _as_ordinal(features: Features) -> Features:
    """Ordered categories as their ranks, so that one term can follow their order."""
    columns = tuple(replace(c, levels=None) if c.ordered else c for c in features.columns)
    return replace(features, columns=columns)


@dataclass(frozen=True, eq=False)
class SplineMember:
    """A model of the outcome: terms whose carriers are `intercepts + slopes * treatment`.

    `bounds` hold the terms' part of the effect to its range among the people fitted.
    """

    splines: Splines
    intercepts: np.ndarray
    slopes: np.ndarray
    level: float
    average: float
    per_chance: float
    bounds: tuple[float, float]

    @classmethod
    def fit(cls, matrix: np.ndarray, evidence: Evidence, seed: int) -> Self:
        """A term may act in everyone, in either arm, or on the contrast alone."""
        treatment = evidence.treatment
        intercepts, slopes = np.array([[1, 0, 1, -treatment.mean()], [0, 1, -1, 1]])
        carriers = intercepts[:, None] + slopes[:, None] * treatment
        # With the propensity as a regressor, confounding left by shrinkage is not taken for effect.
        fixed = np.array([carriers[0], treatment, evidence.chance])
        splines, (level, average, per_chance) = fit_splines(
            matrix, evidence.outcome, carriers, slopes != 0, fixed, evidence.weights, seed
        )
        # A product of lines runs wild at a mix of values that the fit never met.
        seen = splines.part(matrix, slopes)
        bounds = float(seen.min()), float(seen.max())
        return cls(splines, intercepts, slopes, level, average, per_chance, bounds)

    def effect(self, matrix: np.ndarray) -> np.ndarray:
        return self.average + self.splines.part(matrix, self.slopes).clip(*self.bounds)

    def untreated(self, matrix: np.ndarray, chance: np.ndarray) -> np.ndarray:
        return self.level + self.per_chance * chance + self.splines.part(matrix, self.intercepts)
