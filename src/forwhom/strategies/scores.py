"""The scores of strategies, as those of arms, so that whatever takes scores takes these."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from forwhom.adjust.arm_scores import ArmScores, TwoArms
from forwhom.adjust.scores import Contrast, Linearized, Target


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StrategyScores(ArmScores):
    """One person may keep to several strategies or to none, so `follows` is people by arms.

    `propensity` is a follower's chance of having kept to the strategy to the end, and of having
    stayed. `received` is the first strategy that a person began by keeping to, and `outcome` their
    score as they were treated. `model_variance` goes by arm.
    """

    follows: np.ndarray
    model_variance: tuple[float, ...]

    @property
    def own_arm(self) -> np.ndarray:
        return self.follows

    def contrast(self, arm: int, reference: int = 0) -> TwoArms:
        pair = [reference, arm]
        parts: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(self)}
        parts |= {k: parts[k][:, pair] for k in ("values", "expected", "propensity", "follows")}
        parts["received"] = 1.0 * (self.received == arm)
        parts["model_variance"] = tuple(self.model_variance[k] for k in pair)
        return TwoStrategies(**parts)

    def unseen_in_arm(self, arm: int, where: np.ndarray | None = None) -> float:
        return super().unseen_in_arm(arm, where) + self.model_variance[arm]

    def _arm_df(self, arm: int, where: np.ndarray | None) -> int:
        return min(super()._arm_df(arm, where), self._df_of(self.values[:, arm], where))

    def _df_of(self, scores: np.ndarray, where: np.ndarray | None) -> int:
        """Satterthwaite's, which are few when a few large weights make up most of the variance."""
        squares = (self.design.weights * self.design.linearize(scores, where)[1]) ** 2
        return int(2 * squares.sum() ** 2 / (squares @ squares)) if squares.any() else len(self)

    def _members(self, arm: int, where: np.ndarray | None) -> np.ndarray:
        rows = self.follows[:, arm] & (self.design.weights > 0)
        return rows if where is None else rows & (where > 0)


class TwoStrategies(StrategyScores, TwoArms):
    """The second strategy against the first. No one decision is left to take residuals from."""

    @property
    def expected_treatment(self) -> np.ndarray:
        return np.zeros(len(self))

    def residuals(self) -> tuple[np.ndarray, np.ndarray]:
        return self.effect, np.ones(len(self))

    def outcome_errors(self) -> np.ndarray:
        """Each outcome less its expectation at time zero, under the strategy that was begun."""
        return self.own_outcome - np.where(self.received == 1, self.expected[:, 1], self.baseline)

    def degrees_of_freedom(self, where: np.ndarray | None = None) -> int:
        by_arm = (ArmScores._arm_df(self, arm, where) for arm in (0, 1))
        return min(*by_arm, self._df_of(self.effect, where))

    def targets(self) -> tuple[Target, ...]:
        return ("all",)

    def weight_variance(self, target: Target = "all") -> Linearized:
        return self.design.linearize(np.diff(self.follows / self.propensity)[:, 0] ** 2)

    def with_effects(self, effect: np.ndarray) -> Contrast:
        return self
