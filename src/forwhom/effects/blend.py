"""The blend of a stack's members: their shares, the level, and each person's standard error."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forwhom.adjust.scores import Contrast
from forwhom.core.design import Design
from forwhom.core.least_squares import solve_normal
from forwhom.data.features import Features
from forwhom.effects.bias import steering
from forwhom.effects.stacking import CrossFit, Members, Opinions

# Where the data cannot tell the members apart, their shares stay near these proportions.
PRIOR = {"constant": 0.3, "splines": 1.0, "additive": 1.0, "forest": 1.0}
# The share of the loss that is the members' own, not the blend's. It keeps two wild members from
# being rewarded for cancelling each other (Q-aggregation).
OWN_LOSS = 0.5
# What the variances of the level, the splines and the additive model add to a person's. They
# overlap, so these are not shares: they gave the best interval score on the development studies.
LEVEL_DOUBT, MEMBER_DOUBTS = 1.5, np.array([0.5, 0.7])
CONFOUNDING = 1.5  # further variances of the level, for each unit of `steering`


@dataclass(frozen=True, eq=False)
class Blend:
    """An effect is `level` plus the `shares` of the members' departures from it, over `unit`."""

    members: Members
    shares: np.ndarray
    level: float
    level_variance: float
    unit: float

    @classmethod
    def of(cls, fitted: CrossFit, scores: Contrast) -> Self:
        evidence, effects = fitted.evidence, fitted.held_out.effects
        y, w, design = evidence.y, evidence.w, replace(scores.design, weights=evidence.weights)
        information = design.weights * w * w
        level = float(design.weights * w @ y / information.sum())
        prior = np.array(list(PRIOR.values()))
        with_constant = np.column_stack([np.zeros(len(y)), effects])
        shares = blend_shares(with_constant, y - level * w, w, prior, design)[1:]

        departures = effects @ shares
        influence = w * (y - (level + departures) * w) / information.mean()
        variance = design.covariance(influence)[0, 0] + scores.unseen_events()
        shares = shares * _credence(np.average(departures**2, weights=information), variance)
        unit = fitted.unit
        level += unit * _shift(scores, (level + effects @ shares) / unit, variance / unit**2)
        doubt = (LEVEL_DOUBT + CONFOUNDING * steering(scores)) * float(variance)
        return cls(fitted.members, shares, level, doubt, unit)

    @property
    def weights(self) -> dict[str, float]:
        return dict(zip(PRIOR, [float(1 - self.shares.sum()), *self.shares.tolist()], strict=True))

    def predict(self, features: Features, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        return self.combine(self.members.opinions(features, n_jobs))

    def combine(self, opinions: Opinions) -> tuple[np.ndarray, np.ndarray]:
        """Effects and their standard errors."""
        variance = self.level_variance + opinions.doubts @ MEMBER_DOUBTS
        effect = self.level + opinions.effects @ self.shares
        return effect / self.unit, np.sqrt(variance) / self.unit


def _credence(variation: float, level_variance: float) -> float:
    """How much of the variation to keep. What is finer than the average's own error is noise."""
    return float((variation / (np.hypot(variation, level_variance) or 1.0)) ** 2)


def _shift(scores: Contrast, effects: np.ndarray, variance: float) -> float:
    """How far to move all the `effects` towards the study's doubly robust average.

    That average has less bias than the residuals' own, whose `variance` is given. But it rests on
    inverse weights, and so counts for less the noisier it is and the thinner the overlap.
    """
    design = scores.design
    gap = design.mean(scores.effect - effects)
    spread = np.average(scores.residuals()[1] ** 2, weights=design.weights)
    overlap = 1 / (spread * scores.weight_variance()[0])
    return float(gap.estimate * min(1.0, overlap, variance / gap.se**2 if gap.se else 1.0))


def blend_shares(
    effects: np.ndarray, y: np.ndarray, w: np.ndarray, prior: np.ndarray, design: Design
) -> np.ndarray:
    """Shares of the columns of `effects` under the loss (y - effect w)^2.

    The loss counts as a log-likelihood and `prior` as a Dirichlet distribution, so the shares stay
    near the prior where the data are too weak to tell the members apart.
    """
    terms = effects * w[:, None]
    gram = np.array([(design.weights * term) @ terms for term in terms.T])
    cross = (design.weights * y) @ terms
    own = gram.diagonal()
    left = y - terms[:, np.argmin(own - 2 * cross)]
    # The noise as the design sees it: clusters and uneven weights or variances all raise it.
    variances = np.array([design.covariance(len(y) * term * left)[0, 0] for term in terms.T])
    varied = own > 1e-12 * (design.weights @ y**2)
    noise = np.median(variances[varied] / own[varied]) if varied.any() else 0.0
    noise = max(noise, 1e-9 * own.max()) or 1.0
    return _mode((1 - OWN_LOSS) * gram / noise, (cross - OWN_LOSS * own / 2) / noise, prior)


def _mode(gram: np.ndarray, cross: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Minimise a'Ga / 2 - c'a - sum(prior log a) over shares a that sum to 1, by Newton steps."""
    shares = prior / prior.sum()
    for _ in range(200):
        gradient = gram @ shares - cross - prior / shares
        targets = np.column_stack([-gradient, np.ones(len(prior))])
        free, tie = solve_normal(gram, targets, prior / shares**2).T
        step = free - tie * free.sum() / tie.sum()
        shares = shares + step / max(1, (-step / shares).max() / 0.9)
        if abs(step).max() < 1e-9:
            break
    return shares / shares.sum()
