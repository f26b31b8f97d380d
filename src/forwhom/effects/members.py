"""The members of the effect stack. Each is fitted to some people and predicts effects for others.

Plug-in members model the outcome under each treatment. The others model the effect alone, from
residuals or scores, and so inherit the adjustment for confounders that are not modifiers.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from forwhom.adjust.models import BoostedLearner, fit_learner
from forwhom.adjust.scores import Contrast
from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.data.features import Features
from forwhom.effects.index_model import IndexModel, fit_index
from forwhom.effects.learners import residual_target
from forwhom.effects.splines import Splines, fit_splines

MAX_COLUMNS = 150
SEARCHED_ROWS = 25_000  # the spline and index members read no more than these


class Evidence(NamedTuple):
    """What members learn from. A dose is rescaled to the spread of an even 0/1 treatment."""

    outcome: np.ndarray
    treatment: np.ndarray
    chance: np.ndarray
    y: np.ndarray
    w: np.ndarray
    score: np.ndarray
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
        rest = (
            chance,
            y,
            w / unit,
            scores.effect * unit,
            scores.design.weights * scores.in_contrast,
        )
        return cls(scores.outcome, treatment, *rest), unit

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
        indicators = Indicators.fit(features)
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


class People(NamedTuple):
    features: Features
    matrix: np.ndarray


@dataclass(frozen=True, eq=False)
class SplineMember:
    """Terms whose carriers are `intercepts + slopes * treatment`, and three fixed coefficients."""

    splines: Splines
    intercepts: np.ndarray
    slopes: np.ndarray
    level: float
    average: float
    per_chance: float
    reach: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of_outcome(cls, people: People, evidence: Evidence, seed: int) -> Self:
        """A term may act in everyone, in either arm, or on the contrast alone."""
        matrix, e = people.matrix[:SEARCHED_ROWS], evidence.take(slice(SEARCHED_ROWS))
        intercepts, slopes = np.array([[1, 0, 1, -e.treatment.mean()], [0, 1, -1, 1]])
        carriers = intercepts[:, None] + slopes[:, None] * e.treatment
        # With the propensity as a regressor, confounding left by shrinkage is not taken for effect.
        fixed = np.array([carriers[0], e.treatment, e.chance])
        splines, own = fit_splines(matrix, e.outcome, carriers, slopes != 0, fixed, e.weights, seed)
        return cls(splines, intercepts, slopes, own[0], own[1], own[2])._held_to(matrix)

    @classmethod
    def of_residuals(cls, people: People, evidence: Evidence, seed: int) -> Self:
        matrix, e = people.matrix[:SEARCHED_ROWS], evidence.take(slice(SEARCHED_ROWS))
        w, one = e.w[None], np.ones(1)
        splines, own = fit_splines(matrix, e.y, w, one > 0, w, e.weights, seed)
        return cls(splines, 0 * one, one, 0.0, own[0], 0.0)._held_to(matrix)

    def _held_to(self, matrix: np.ndarray) -> Self:
        """A product of lines runs wild at a mix of values that the fit never met."""
        seen = self.splines.part(matrix, self.slopes)
        return replace(self, reach=(float(seen.min()), float(seen.max())))

    def effect(self, people: People) -> np.ndarray:
        return self.average + self.splines.part(people.matrix, self.slopes).clip(*self.reach)

    def untreated(self, people: People, chance: np.ndarray) -> np.ndarray:
        terms = self.splines.part(people.matrix, self.intercepts)
        return self.level + self.per_chance * chance + terms


@dataclass(frozen=True, eq=False)
class IndexMember:
    model: IndexModel

    def effect(self, people: People) -> np.ndarray:
        return np.diff(self.model.arms(people.matrix))[:, 0]

    def untreated(self, people: People, chance: np.ndarray) -> np.ndarray:
        return self.model.arms(people.matrix)[:, 0]


@dataclass(frozen=True, eq=False)
class ArmsMember:
    """The T-learner: one model for each arm."""

    control: Any
    treated: Any

    def effect(self, people: People) -> np.ndarray:
        return self.treated.predict(people.features) - self.control.predict(people.features)

    def untreated(self, people: People, chance: np.ndarray) -> np.ndarray:
        return self.control.predict(people.features)


@dataclass(frozen=True, eq=False)
class DirectMember:
    """A regression on something whose mean is the effect."""

    model: Any

    def effect(self, people: People) -> np.ndarray:
        return self.model.predict(people.features)


def _regress(model: Any, features: Features, target: Any, weights: Any, seed: int) -> Any:
    return fit_learner(model, features, target, Design.of(len(target), weights), seed)


def fit_plug_ins(people: People, evidence: Evidence, seed: int) -> dict[str, Any]:
    """The plug-in members that suit any treatment."""
    first = evidence.take(slice(SEARCHED_ROWS))
    index = fit_index(people.matrix[:SEARCHED_ROWS], first.outcome, first.treatment, first.weights)
    return {"splines": SplineMember.of_outcome(people, evidence, seed), "index": IndexMember(index)}


def fit_arms(people: People, evidence: Evidence, seed: int) -> ArmsMember:
    """Where a fold holds all of one arm, the other folds can only stand in for it."""
    models = []
    for arm in (0, 1):
        rows = (evidence.treatment == arm) | (evidence.treatment != arm).all()
        own = evidence.take(rows)
        models.append(
            _regress("curved", people.features.take(rows), own.outcome, own.weights, seed)
        )
    return ArmsMember(*models)


def fit_imputed(people: People, evidence: Evidence, imputer: Any, seed: int) -> DirectMember:
    """The X-learner: each outcome less the other arm's expectation, weighted by its chance."""
    treated = evidence.treatment == 1
    gap = evidence.outcome - imputer.untreated(people, evidence.chance)
    imputed = np.where(treated, gap, imputer.effect(people) - gap)
    weights = evidence.weights * abs(evidence.w)
    return DirectMember(_regress("curved", people.features, imputed, weights, seed))


def fit_direct(people: People, evidence: Evidence, seed: int) -> dict[str, Any]:
    target, precision = residual_target(evidence.y, evidence.w)
    residuals = (people.features, target, evidence.weights * precision, seed)
    scores = (people.features, evidence.score, evidence.weights, seed)
    return {
        "DML": DirectMember(_regress("linear", *residuals)),
        "DR": DirectMember(_regress("linear", *scores)),
        "boosted": DirectMember(_regress(BoostedLearner(0.15, 4), *residuals)),
        "residual splines": SplineMember.of_residuals(people, evidence, seed),
    }


def as_ordinal(features: Features) -> Features:
    """Ordered categories as their ranks, so that one term can follow their order."""
    columns = tuple(replace(c, levels=None) if c.ordered else c for c in features.columns)
    return replace(features, columns=columns)
