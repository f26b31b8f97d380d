"""The search for a subgroup whose effect departs from the average. It proves nothing by itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forwhom.adjust.scores import Contrast
from forwhom.cohort.cohort import is_binary
from forwhom.cohort.rules import Rule
from forwhom.core.seeds import generator
from forwhom.data.features import Features
from forwhom.subgroups.scan_search import RESTARTS, Evidence, Scanner

PENALTY = 1.5
# A subgroup needs enough of the rarer arm to be confirmed, and small ones are mostly luck.
LEAST_OF_RARER_ARM, LEAST_SHARE, AMPLE_SIZE = 40, 0.04, 2000
_MOST_RESTARTS, _RESTART_CELLS = 30, 10_000_000
# The scan between arms overrates small subgroups, where an effect also adds to the variance.
_BETWEEN_ARMS = 0.75
_PLENTY = 50.0


@dataclass(frozen=True, eq=False)
class EffectScan:
    """Scans of the discovery people, two arms or a dose.

    Setting the arms against each other within a subgroup is safe, but carries the noise of both.
    Setting one arm against the other's outcome model has half the noise, but would take that
    model's errors for effects. So all three are scanned, and a subgroup from one arm counts only
    if at least half of its departure remains between the arms.
    """

    features: Features
    scores: Contrast
    penalty: float = PENALTY
    min_size: int = 1
    min_cell: int = 0

    def find(self, sign: int, seed: int) -> Rule | None:
        """The best rule for an effect above the average (`sign` 1) or below it (-1)."""
        best, rule = 0.0, None
        for k, (evidence, way) in enumerate(self._views):
            score, kept = self._search(evidence, sign * way, generator(seed, k))
            score *= _BETWEEN_ARMS if k == 0 else 1.0
            if kept is not None and score > best:
                inside = self._scanner.mask(kept)
                between = sign * _departure(self._views[0][0], inside)
                if between > abs(_departure(evidence, inside)) / 2:
                    best, rule = score, self._scanner.rule(kept)
            if k == 0 and best > _PLENTY / 2:
                break  # the safe scan has all the evidence it needs
        return rule

    def _search(
        self, evidence: Evidence, sign: int, rng: np.random.Generator
    ) -> tuple[float, np.ndarray | None]:
        n, p = self.features.values.shape
        restarts = int(np.clip(_RESTART_CELLS / (n * p), RESTARTS // 2, _MOST_RESTARTS))
        size = max(testable_size(self.scores), self.min_size, self.min_cell)
        least = size * np.count_nonzero(evidence.weights) // n

        def search(penalty: float) -> tuple[float, np.ndarray | None]:
            entry = penalty * np.log(p) / 2  # more columns give luck more chances
            return self._scanner.search(evidence, sign, rng, penalty, least, restarts, entry)

        score, kept = search(self.penalty)
        # With plenty of evidence any trifle would pay for its condition, so the price rises too.
        shorter = search(self.penalty * score / _PLENTY)[1] if score > _PLENTY else None
        return score, kept if shorter is None else shorter

    @cached_property
    def _views(self) -> list[tuple[Evidence, int]]:
        """The evidence between arms, then within each; and which way a larger effect moves it."""
        scores = self.scores
        y, w = scores.residuals()
        precision = _precision(scores.outcome - y) if is_binary(scores.outcome) else 1.0
        views = [(_gaussian(y, w, scores.design.weights * precision), 1)]
        for arm in reversed(range(len(scores.arms))):
            own, other = (
                scores.received == arm,
                scores.baseline + (1 - arm) * scores.expected_effect,
            )
            weights = scores.design.weights * own
            if not weights.any():
                continue
            if is_binary(scores.outcome):
                evidence = _bernoulli(scores.outcome, other, weights)
            else:
                evidence = _gaussian(scores.outcome - other, own * 1.0, weights)
            views.append((evidence, 2 * arm - 1))
        return views

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner.of(self.features, min_cell=self.min_cell)


def testable_size(scores: Contrast) -> int:
    """The fewest discovery people for a subgroup that the confirmation people can judge."""
    n = len(scores)
    rarer = min((np.sum(scores.received == arm) for arm in range(len(scores.arms))), default=n)
    enough = min(LEAST_OF_RARER_ARM * n / max(rarer, 1), n / 3)
    return int(max(enough, min(LEAST_SHARE * n, AMPLE_SIZE)))


def _precision(risks: np.ndarray) -> np.ndarray:
    """One over the variance of an event, which a model's wild guess must not take near 0."""
    variances = risks * (1 - risks)
    return 1 / np.maximum(variances, max(variances.mean() / 3, 1e-9))


def _gaussian(y: np.ndarray, w: np.ndarray, weights: np.ndarray) -> Evidence:
    """Each row's slope y / w against the common one, scaled so that luck scores alike anywhere."""
    information = weights * w * w
    slope = np.sum(weights * w * y) / (information.sum() or 1.0)
    noise = np.sum((weights * w * (y - slope * w)) ** 2)
    scale = information.sum() / noise if noise > 0 else 0.0
    slopes = np.divide(y, w, out=np.zeros(len(y)), where=w != 0)
    return Evidence("gaussian", slopes, np.full(len(y), slope), information * scale)


def _bernoulli(y: np.ndarray, other_arm: np.ndarray, weights: np.ndarray) -> Evidence:
    """One arm's events against the other arm's risks, moved by the average effect."""
    risk = np.average(y, weights=weights)
    expected = other_arm + risk - np.average(other_arm, weights=weights)
    expected = expected.clip(risk / 10, 1 - (1 - risk) / 10)
    return Evidence("bernoulli", y, expected, weights * weights.sum() / np.sum(weights**2))


def _departure(evidence: Evidence, inside: np.ndarray) -> float:
    weights = evidence.weights * inside
    return float(np.sum(weights * (evidence.observed - evidence.expected)) / (weights.sum() or 1.0))
