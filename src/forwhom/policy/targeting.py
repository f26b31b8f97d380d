"""Rules for whom to treat that follow from the search of everyone, and are valued on everyone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from forwhom.cohort.rules import Rule
from forwhom.data.features import Features
from forwhom.policy.ranking import benefit_threshold, treat_above


@dataclass(frozen=True, eq=False)
class SubgroupRule:
    """An arm for each combination of subgroups. Bit k of a position in `arms` is subgroup k."""

    subgroups: tuple[Rule, ...]
    arms: np.ndarray
    is_seen: np.ndarray

    @classmethod
    def fit(
        cls,
        subgroups: Sequence[Rule],
        features: Features,
        rewards: np.ndarray,
        weights: np.ndarray,
        budget: float | None,
        least: int,
    ) -> SubgroupRule:
        """`rewards` are people by arms, net of cost. Under a budget, those who gain most go first.

        A combination of fewer than `least` people counts as its first subgroup alone.
        """
        cells, n_cells = _cells(subgroups, features), 2 ** len(subgroups)
        every = np.arange(n_cells)
        is_seen = np.bincount(cells, minlength=n_cells) >= max(least, 1)
        counted = np.where(is_seen, every, every & -every)
        sizes = np.bincount(counted[cells], weights, n_cells)
        gains = [
            np.bincount(counted[cells], weights * (r - rewards[:, 0]), n_cells) for r in rewards.T
        ]
        benefits = np.transpose(gains)[:, 1:] / sizes.clip(min=1e-300)[:, None]
        arms = treat_above(benefits, benefit_threshold(benefits, sizes, budget))
        return cls(tuple(subgroups), arms[counted], is_seen)

    @property
    def n_choices(self) -> int:
        """Of which combinations to set apart. With two, the difference leaves no choice."""
        return max(int(self.is_seen.sum()) - 1, 1)

    def predict(self, X: Any) -> np.ndarray:
        columns = dict.fromkeys(c.column for rule in self.subgroups for c in rule.conditions)
        return self.arms[_cells(self.subgroups, Features.like(tuple(columns), X))]

    def exceptions(self) -> list[tuple[list[Rule], list[Rule], int]]:
        """Who gets another arm than those in no subgroup: rules met, rules not met, and the arm."""
        found: list[tuple[list[Rule], list[Rule], int]] = []
        every = np.arange(len(self.arms))
        left = self.is_seen & (self.arms != self.arms[0])
        for k, rule in enumerate(self.subgroups):
            inside = (every >> k) % 2 == 1
            if len(arms := set(self.arms[inside & self.is_seen])) == 1 and left[inside].any():
                found.append(([rule], [], int(arms.pop())))
                left &= ~inside
        for cell in np.flatnonzero(left):
            met = [rule for k, rule in enumerate(self.subgroups) if cell >> k & 1]
            found.append((met, [r for r in self.subgroups if r not in met], int(self.arms[cell])))
        return found


@dataclass(frozen=True, eq=False)
class ScoreRule:
    """Treat those whose benefit, net of `costs`, is above the `threshold`.

    `models` predict each treatment's effect against the reference.
    """

    models: tuple[Any, ...]
    benefit_sign: int
    costs: np.ndarray
    threshold: float = 0.0

    def benefits(self, effects: list[np.ndarray]) -> np.ndarray:
        """People by treatments."""
        return self.benefit_sign * np.transpose(effects) - self.costs[1:]

    def effects(self, X: Any) -> list[np.ndarray]:
        return [model.predict(X) for model in self.models]

    def within(
        self, budget: float | None, effects: list[np.ndarray], weights: np.ndarray
    ) -> ScoreRule:
        """With a threshold high enough that the budget holds for people with these effects."""
        needed = benefit_threshold(self.benefits(effects), weights, budget)
        return replace(self, threshold=max(self.threshold, needed))

    def choose(self, effects: list[np.ndarray]) -> np.ndarray:
        return treat_above(self.benefits(effects), self.threshold)

    def predict(self, X: Any) -> np.ndarray:
        return self.choose(self.effects(X))


def without_few(arms: np.ndarray, min_cell: int) -> np.ndarray:
    """A few people whom a rule singles out get its commonest arm: its figures would expose them."""
    sizes = np.bincount(arms)
    return np.where(sizes[arms] < min_cell, sizes.argmax(), arms)


def _cells(subgroups: Sequence[Rule], features: Features) -> np.ndarray:
    return np.sum([rule.mask(features) * 2**k for k, rule in enumerate(subgroups)], axis=0)
