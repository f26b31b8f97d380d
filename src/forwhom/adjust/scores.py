"""Doubly robust scores: the currency of every average, subgroup effect, policy value and curve."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from forwhom.cohort.cohort import Kind
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate

Target = Literal["all", "treated", "untreated", "overlap"]
FEW_EVENTS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """One score for each person and arm, whose mean is the outcome if everyone had that arm.

    Arrays are people by arms, the reference arm first. `expected` and `propensity` are the
    cross-fitted models behind the scores, and `folds` their folds. `outcome` has no gaps: where
    censoring or missingness hid some, it is the doubly robust stand-in, which may leave `bounds`,
    the range of a possible mean. `received` is the arm's position, or NaN in a `contrast` for
    people of another arm.

    A dose is two notional arms, a dose of 0 and of 1, so that `effect` is the effect per unit.
    `received` is then the dose, and `propensity[:, 1]` the expected dose.
    """

    values: np.ndarray
    expected: np.ndarray
    propensity: np.ndarray
    received: np.ndarray
    outcome: np.ndarray
    folds: np.ndarray
    design: Design
    bounds: tuple[float, float] = (-np.inf, np.inf)
    is_dose: bool = False
    kind: Kind = "continuous"
    missing: np.ndarray | None = None  # who has only a stand-in for an outcome

    @classmethod
    def of(
        cls,
        outcome: np.ndarray,
        received: np.ndarray,
        expected: np.ndarray,
        propensity: np.ndarray,
        design: Design,
        folds: np.ndarray | None = None,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> Self:
        """Augmented inverse probability weighting."""
        own = received[:, None] == np.arange(expected.shape[1])
        values = expected + own * (outcome[:, None] - expected) / propensity
        folds = design.folds(5, seed=0) if folds is None else folds
        kind: Kind = "binary" if bounds == (0, 1) else "continuous"
        return cls(
            values, expected, propensity, received, outcome, folds, design, bounds, kind=kind
        )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Scores of {len(self):,} people in {self.n_arms} arms"

    @property
    def n_arms(self) -> int:
        return self.values.shape[1]

    @property
    def observed(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.missing is None else ~self.missing

    @property
    def effect(self) -> np.ndarray:
        """Each person's score for the second arm minus the first."""
        return self.values[:, 1] - self.values[:, 0]

    @property
    def effect_bounds(self) -> tuple[float, float]:
        width = np.inf if self.is_dose else self.bounds[1] - self.bounds[0]
        return -width, width

    @property
    def treated_chance(self) -> np.ndarray:
        """The chance of the second arm, given one of the first two."""
        return self.propensity[:, 1] / self.propensity[:, :2].sum(axis=1)

    def residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """Outcome and treatment less their expectations: y and w of the R-loss (y - effect w)^2.

        Both are 0 for people of other arms, who then count for nothing.
        """
        chance = self.treated_chance
        mean = self.expected[:, 0] + chance * (self.expected[:, 1] - self.expected[:, 0])
        inside = self.is_dose | (self.received <= 1)
        y, w = self.outcome - mean, self.received - chance
        return np.where(inside, y, 0.0), np.where(inside, w, 0.0)

    def outcome_errors(self) -> np.ndarray:
        """Each outcome less its expectation under the treatment received. 0 for other arms."""
        y, w = self.residuals()
        return y - w * (self.expected[:, 1] - self.expected[:, 0])

    def contrast(self, arm: int, reference: int = 0) -> Scores:
        """Two of several arms, still for everyone."""
        if self.n_arms == 2 and (arm, reference) == (1, 0):
            return self
        pair = [reference, arm]
        return replace(
            self,
            values=self.values[:, pair],
            expected=self.expected[:, pair],
            propensity=self.propensity[:, pair],
            received=np.select([self.received == k for k in pair], [0.0, 1.0], np.nan),
        )

    def parted_by(self, effect: np.ndarray) -> Scores:
        """New scores, from expectations that had one mean for both arms and now differ."""
        shift = effect[:, None] * (np.arange(2) - self.treated_chance[:, None])
        expected = (self.expected + shift).clip(*self.bounds)
        rest = (self.propensity, self.design, self.folds, self.bounds)
        return replace(Scores.of(self.outcome, self.received, expected, *rest), kind=self.kind)

    def with_remainder(self, shift: np.ndarray) -> Scores:
        """As if each arm's expectation moved by `shift`, though `expected` stays the best guess."""
        own = self.received[:, None] == np.arange(self.n_arms)
        return replace(self, values=self.values + shift[:, None] * (1 - own / self.propensity))

    def take(self, rows: np.ndarray) -> Scores:
        names = ("values", "expected", "propensity", "received", "outcome", "folds")
        arrays = {name: getattr(self, name)[rows] for name in names}
        return replace(self, design=self.design.take(rows), missing=~self.observed[rows], **arrays)

    def arm_mean(
        self, arm: int, target: Target = "all", where: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """The mean outcome under one arm in the target population, and its influence.

        A target weighs people by a function of the propensity (`tilt`). `members` is its doubly
        robust counterpart, which allows for the propensity being estimated.
        """
        tilt, members = self.target_weights(target)
        if where is not None:
            tilt, members = tilt * where, members * where
        correction = self.values[:, arm] - self.expected[:, arm]
        terms = members * self.expected[:, arm] + tilt * correction
        size = np.mean(self.design.weights * members)
        mean = float(np.mean(self.design.weights * terms) / size)
        return mean, (terms - mean * members) / size

    def average(self, target: Target = "all", where: np.ndarray | None = None) -> Estimate:
        """The average effect in the target population, or in its part marked by `where`."""
        (base, base_error), (mean, error) = (self.arm_mean(arm, target, where) for arm in (0, 1))
        return self.estimate(mean - base, error - base_error, (0, 1), where)

    def level(self, arm: int, target: Target = "all", where: np.ndarray | None = None) -> Estimate:
        """The mean outcome under one arm."""
        return self.estimate(*self.arm_mean(arm, target, where), (arm,), where)

    def estimate(
        self,
        value: float,
        influence: np.ndarray,
        arms: tuple[int, ...],
        where: np.ndarray | None = None,
    ) -> Estimate:
        """The interval of one arm's mean, or of a difference of two, however thin an arm is."""
        variance = self.design.covariance(influence)[0, 0] + self.unseen_events(arms, where)
        found = Estimate.from_se(value, np.sqrt(variance), self.degrees_of_freedom(arms, where))
        return found.within(*(self.bounds if len(arms) == 1 else self.effect_bounds))

    def degrees_of_freedom(self, arms: tuple[int, ...], where: np.ndarray | None = None) -> int:
        """An arm that many clusters lack is known no better than its own clusters allow."""
        design, df = self.design, self.design.degrees_of_freedom(where)
        if self.is_dose or not design.is_clustered:
            return df
        own = min(design.count_clusters(self._members(arm, where)) for arm in arms)
        present = design.n_clusters if where is None else design.count_clusters(where > 0)
        return max(min(df, own - 1), 1) if own < 0.75 * present else df

    def unseen_events(self, arms: tuple[int, ...], where: np.ndarray | None = None) -> float:
        """The variance of two more events in each arm with few, whose data understate its error."""
        if self.kind == "continuous" or self.is_dose:
            return 0.0
        extra, top = 0.0, self.bounds[1]
        for arm in arms:
            rows = self._members(arm, where)
            events = np.count_nonzero(self.outcome[rows] > top / 2)
            if rows.any() and min(events, rows.sum() - events) < FEW_EVENTS:
                weights = self.design.weights[rows] / self.propensity[rows, arm]
                extra += 2 * top**2 * np.mean(weights**2) / weights.sum() ** 2
        return extra

    def _members(self, arm: int, where: np.ndarray | None) -> np.ndarray:
        rows = (self.received == arm) & self.observed & (self.design.weights > 0)
        return rows if where is None else rows & (where > 0)

    def target_weights(self, target: Target) -> tuple[np.ndarray, np.ndarray]:
        if target == "all":
            return np.ones(len(self)), np.ones(len(self))
        if target not in ("treated", "untreated", "overlap") or self.is_dose:
            choices = "'all'" if self.is_dose else "'all', 'treated', 'untreated' or 'overlap'"
            raise InputError(f"The target {target!r} does not apply here. Use {choices}.")
        untreated, treated = (self.received == 0) * 1.0, (self.received == 1) * 1.0
        if target == "treated":
            return self.propensity[:, 1], treated
        if target == "untreated":
            return self.propensity[:, 0], untreated
        chance = self.treated_chance
        members = treated * (1 - chance) ** 2 + untreated * chance**2
        return self.propensity[:, 0] * chance, members
