"""The scores of a treatment that has arms."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from forwhom.adjust.scores import Contrast, Linearized, Scores, Target, one_contrast
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate

FEW_EVENTS, FEW_LARGE = 5, 20
LEFT_OVER = 0.3  # of what refining moved an estimate, as a standard deviation of its bias
LEAST_EVENTS = 1e-3  # a risk of fewer events than this is no basis for a ratio


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ArmScores(Scores):
    """One score for each person and arm, whose mean is the outcome if everyone had that arm.

    Arrays are people by arms, the reference arm first. `expected` and `propensity` are the
    cross-fitted models behind the `values`. `received` is the arm's position, or NaN in a
    `contrast` for people of another arm. `refinement` is the part of the `values` that the last
    steps against confounding added.
    """

    values: np.ndarray
    expected: np.ndarray
    propensity: np.ndarray
    refinement: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"Scores of {len(self):,} people in {self.n_arms} arms"

    @property
    def n_arms(self) -> int:
        return self.values.shape[1]

    @property
    def assignment(self) -> np.ndarray:
        return self.propensity

    @property
    def own_arm(self) -> np.ndarray:
        """People by arms: who had which."""
        return self.received[:, None] == np.arange(self.n_arms)

    def contrast(self, arm: int, reference: int = 0) -> TwoArms:
        """Two of the arms, still for everyone."""
        pair = [reference, arm]
        if arm == reference or not set(pair) <= set(range(self.n_arms)):
            raise InputError(f"A contrast needs two different arms, from 0 to {self.n_arms - 1}.")
        parts: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(self)}
        by_arm = ("values", "expected", "propensity", "refinement")
        parts |= {name: parts[name][:, pair] for name in by_arm if parts[name] is not None}
        parts["received"] = np.select([self.received == k for k in pair], [0.0, 1.0], np.nan)
        return TwoArms(**parts)

    def contrasts(self) -> tuple[Contrast, ...]:
        return tuple(self.contrast(arm) for arm in range(1, self.n_arms))

    def average(self, target: Target = "all", where: np.ndarray | None = None) -> Estimate:
        """Several arms have no one effect, so this asks for a `contrast`."""
        return one_contrast(self).average(target, where)

    def with_models(self, outcome: np.ndarray, expected: np.ndarray) -> ArmScores:
        """The scores from another model of the outcome, with the pseudo-outcomes that it gives."""
        values = _augmented(outcome, self.own_arm, expected, self.propensity)
        return replace(self, values=values, expected=expected, outcome=outcome)

    def with_remainder(self, shift: np.ndarray) -> ArmScores:
        """As if each arm's expectation moved by `shift`, though `expected` stays the best guess."""
        moved = shift[:, None] * (1 - self.own_arm / self.propensity)
        return replace(self, values=self.values + moved)

    def arm_mean(
        self, arm: int, target: Target = "all", where: np.ndarray | None = None
    ) -> Linearized:
        """The mean outcome under one arm in the target population, and its influence."""
        tilt, members = self.target_weights(target)
        if where is not None:
            tilt, members = tilt * where, members * where
        correction = self.values[:, arm] - self.expected[:, arm]
        terms = members * self.expected[:, arm] + tilt * correction
        size = np.mean(self.design.weights * members)
        mean = float(np.mean(self.design.weights * terms) / size)
        return mean, (terms - mean * members) / size

    def level(self, arm: int, target: Target = "all", where: np.ndarray | None = None) -> Estimate:
        """The mean outcome under one arm."""
        mean, influence = self.arm_mean(arm, target, where)
        variance = self.design.covariance(influence)[0, 0] + self.unseen_in_arm(arm, where)
        found = Estimate.from_se(mean, np.sqrt(variance), self._arm_df(arm, where))
        return found.within(*self.bounds)

    def target_weights(self, target: Target) -> tuple[np.ndarray, np.ndarray]:
        """A target weighs people by a function of the propensity, its tilt.

        The second array is the tilt's doubly robust counterpart, which allows for the propensity
        being estimated.
        """
        if target not in ("all", "treated", "untreated", "overlap"):
            raise InputError(
                f"There is no target {target!r}. Use 'all', 'treated', 'untreated' or 'overlap'."
            )
        if target == "all":
            return np.ones(len(self)), np.ones(len(self))
        untreated, treated = (self.received == 0) * 1.0, (self.received == 1) * 1.0
        if target == "treated":
            return self.propensity[:, 1], treated
        if target == "untreated":
            return self.propensity[:, 0], untreated
        chance = self.propensity[:, 1] / self.propensity[:, :2].sum(axis=1)
        members = treated * (1 - chance) ** 2 + untreated * chance**2
        return self.propensity[:, 0] * chance, members

    def degrees_of_freedom(self, where: np.ndarray | None = None) -> int:
        return min(self._arm_df(arm, where) for arm in range(self.n_arms))

    def _arm_df(self, arm: int, where: np.ndarray | None) -> int:
        """An arm that many clusters lack is known no better than its own clusters allow."""
        design, df = self.design, self.design.degrees_of_freedom(where)
        if not design.is_clustered:
            return df
        own = design.count_clusters(self._members(arm, where))
        present = design.n_clusters if where is None else design.count_clusters(where > 0)
        return max(min(df, own - 1), 1) if own < 0.75 * present else df

    def unseen_events(self, where: np.ndarray | None = None) -> float:
        return sum(self.unseen_in_arm(arm, where) for arm in range(self.n_arms))

    def unseen_in_arm(self, arm: int, where: np.ndarray | None = None) -> float:
        """The variance of two more events in an arm with few, whose data understate its error.

        An amount has events too if it is mostly zero or has a long tail: its rare large values.
        """
        rows, top = self._members(arm, where), self.bounds[1]
        if not (count := int(rows.sum())):
            return 0.0
        weights = self.design.weights[rows] / self.propensity[rows, arm]
        each = np.mean(weights**2) / weights.sum() ** 2
        if self.event_sizes is not None:
            had = ~np.isnan(self.event_sizes)
            if had[rows].sum() >= FEW_EVENTS:
                return 0.0
            return 2 * each * float(np.mean(self.event_sizes[had] ** 2) if had.any() else top**2)
        if self.kind == "continuous":
            return each * self._large_values(int(count), where)
        events = np.count_nonzero(self.own_outcome[rows] > top / 2)
        return 0.0 if min(events, count - events) >= FEW_EVENTS else 2 * top**2 * each

    def _large_values(self, count: int, where: np.ndarray | None) -> float:
        """The square of one of the large errors that all arms show, if `count` would hold few."""
        rows = self.observed & ~np.isnan(self.received) & (True if where is None else where > 0)
        errors = self.own_outcome[rows] - self.expected[rows, self.received[rows].astype(int)]
        squares = errors * errors
        variance = squares.mean()
        # One error in this many is large, beyond what a normal curve gives.
        rarity = np.mean((squares / variance) ** 2) - 3 if variance > 0 else 0.0
        return 0.0 if count >= FEW_LARGE * rarity else variance * min(rarity, count)

    def _members(self, arm: int, where: np.ndarray | None) -> np.ndarray:
        rows = (self.received == arm) & self.observed & (self.design.weights > 0)
        return rows if where is None else rows & (where > 0)


class TwoArms(ArmScores, Contrast):
    """The second arm against the first."""

    arms = ("0", "1")
    average = Contrast.average

    @property
    def effect(self) -> np.ndarray:
        return self.values[:, 1] - self.values[:, 0]

    @property
    def baseline(self) -> np.ndarray:
        return self.expected[:, 0]

    @property
    def expected_effect(self) -> np.ndarray:
        return self.expected[:, 1] - self.expected[:, 0]

    @property
    def expected_treatment(self) -> np.ndarray:
        """The chance of the second arm, given one of the two."""
        return self.propensity[:, 1] / self.propensity.sum(axis=1)

    def contrasts(self) -> tuple[Contrast, ...]:
        return (self,)

    def linearized(self, target: Target = "all", where: np.ndarray | None = None) -> Linearized:
        (base, base_error), (mean, error) = (self.arm_mean(arm, target, where) for arm in (0, 1))
        return mean - base, error - base_error

    def bias_allowance(self, target: Target = "all", where: np.ndarray | None = None) -> float:
        """Where the last steps still found confounding, some is likely to be left."""
        if self.refinement is None:
            return 0.0
        weights = self.design.weights * self.target_weights(target)[0]
        weights = weights if where is None else weights * where
        return LEFT_OVER * float(weights @ np.diff(self.refinement)[:, 0] / weights.sum())

    def targets(self) -> tuple[Target, ...]:
        return ("all", "treated", "untreated", "overlap")

    def levels(
        self, target: Target = "all", where: np.ndarray | None = None
    ) -> tuple[Estimate, ...]:
        return self.level(0, target, where), self.level(1, target, where)

    def log_ratio(
        self, target: Target = "all", where: np.ndarray | None = None
    ) -> Linearized | None:
        if not self.is_risk:
            return None
        rows = np.ones(len(self), bool) if where is None else where
        (base, base_error), (risk, error) = (self.arm_mean(arm, target, where) for arm in (0, 1))
        seen = (self.own_outcome[self._members(arm, where)].max(initial=0) for arm in (0, 1))
        if min(base, risk) * rows.sum() < LEAST_EVENTS or min(seen) < 0.5:
            return None
        return np.log(min(risk, 1) / min(base, 1)), error / risk - base_error / base

    def weight_variance(self, target: Target = "all") -> Linearized:
        design, (tilt, members) = self.design, self.target_weights(target)
        size = np.mean(design.weights * members)
        squares = (tilt * np.sum(self.own_arm / self.propensity, axis=1) / size) ** 2
        debiased = 2 * members * tilt * np.sum(1 / self.propensity, axis=1) / size**2 - squares
        # One wild weight can turn the debiased mean negative. The plain one errs on the large side.
        return design.linearize(debiased if design.weights @ debiased > 0 else squares)

    def on_their_own(self) -> TwoArms:
        """The scores of people who all had one of these two arms, as if there were no other."""
        chances = self.propensity / self.propensity.sum(axis=1, keepdims=True)
        values = _augmented(self.outcome, self.own_arm, self.expected, chances)
        return replace(self, values=values, propensity=chances)

    def with_effects(self, effect: np.ndarray) -> Contrast:
        if self.expected_effect.any():
            return self
        shift = effect[:, None] * (np.arange(2) - self.expected_treatment[:, None])
        expected = (self.expected + shift).clip(*self.bounds)
        return one_contrast(self.with_models(self.outcome, expected))


def aipw_scores(
    outcome: np.ndarray,
    received: np.ndarray,
    expected: np.ndarray,
    propensity: np.ndarray,
    design: Design,
    folds: np.ndarray | None = None,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> Any:
    """Augmented inverse probability weighting: `TwoArms` for two, and else `ArmScores`."""
    n_arms = expected.shape[1]
    return (TwoArms if n_arms == 2 else ArmScores)(
        values=_augmented(outcome, received[:, None] == np.arange(n_arms), expected, propensity),
        expected=expected,
        propensity=propensity,
        received=received,
        outcome=outcome,
        folds=design.folds(5, seed=0) if folds is None else folds,
        design=design,
        bounds=bounds,
        kind="binary" if bounds == (0, 1) else "continuous",
    )


def _augmented(
    outcome: np.ndarray, own_arm: np.ndarray, expected: np.ndarray, propensity: np.ndarray
) -> np.ndarray:
    return expected + own_arm * (outcome[:, None] - expected) / propensity


def of_arms(scores: Scores) -> ArmScores:
    """What every function of a choice among arms passes its scores through."""
    if isinstance(scores, ArmScores):
        return scores
    raise InputError(f"This needs the scores of a treatment with arms, not {scores!r:.60}.")
