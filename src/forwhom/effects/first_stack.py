"""Prediction from the stacks that version 0.1 saved. Nothing fits their other members any more."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import exprel

from forwhom.adjust.linear import row_blocks
from forwhom.core.parallel import parallel_map
from forwhom.data.features import Features
from forwhom.effects.members import SplineMember, Standardiser
from forwhom.forest.trees import Trees


@dataclass(frozen=True, eq=False)
class IndexModel:
    """One linear index, held within `bounds`, and an exponential curve of it in each arm."""

    direction: np.ndarray
    curves: np.ndarray
    bounds: tuple[float, float]

    def effect(self, matrix: np.ndarray) -> np.ndarray:
        index = np.clip(matrix @ self.direction, *self.bounds)[:, None]
        level, slope, bend = self.curves
        return np.diff(level + slope * (index * exprel(np.clip(index * bend, -30, 30))))[:, 0]


@dataclass(frozen=True, eq=False)
class FirstStack:
    """A member is splines, an index, a learner of the effect, or a pair of learners of the arms."""

    standardiser: Standardiser
    members: dict[str, Any]
    trees: Trees | None
    weights: dict[str, float]
    offset: float
    unit: float

    def predict(self, features: Features, n_jobs: int | None) -> tuple[np.ndarray, None]:
        effect = np.concatenate(parallel_map(self._block, row_blocks(features), n_jobs))
        if self.trees is not None:
            effect += self.weights["forest"] * self.trees.predict(features, n_jobs).estimate
        return effect / self.unit, None

    def _block(self, features: Features) -> np.ndarray:
        matrix, total = self.standardiser.transform(features), np.full(len(features), self.offset)
        for name, member in self.members.items():
            match member:
                case SplineMember() | IndexModel():
                    effect = member.effect(matrix)
                case (control, treated):
                    effect = treated.predict(features) - control.predict(features)
                case _:
                    effect = member.predict(features)
            total += self.weights[name] * effect
        return total
