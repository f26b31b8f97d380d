"""Doubly robust scores: the currency of every average, subgroup effect, policy value and curve.

There are two types. A `Contrast` has one effect for each person, and `ArmScores` has one outcome
for each person and arm. The scores of two arms are both.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from forwhom.cohort.cohort import Kind, benefit_sign
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate

type Target = Literal["all", "treated", "untreated", "overlap"]
type Linearized = tuple[float, np.ndarray]  # an estimate, and each person's influence on it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scores:
    """What all scores know of their people. Every array has a row for each.

    `received` is the treatment. `outcome` has no gaps: where censoring or missingness hid some, it
    is the doubly robust pseudo-outcome, which may leave `bounds`, the range of a possible mean.
    `folds` are those of the cross-fitted models.
    """

    received: np.ndarray
    outcome: np.ndarray
    folds: np.ndarray
    design: Design
    bounds: tuple[float, float] = (-np.inf, np.inf)
    kind: Kind = "continuous"
    missing: np.ndarray | None = None  # who has no outcome of their own
    recorded: np.ndarray | None = None  # where some are missing, the outcomes with their gaps
    event_sizes: np.ndarray | None = None  # the time lost by each who had an event, else NaN

    def __len__(self) -> int:
        return len(self.received)

    @property
    def observed(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.missing is None else ~self.missing

    @property
    def own_outcome(self) -> np.ndarray:
        """For the people `observed`, the outcome before any weighting for the others."""
        return self.outcome if self.recorded is None else self.recorded

    @property
    def is_risk(self) -> bool:
        return self.kind == "binary"

    def benefit_sign(self, better: str) -> int:
        """+1 if a higher score is good. For a time to event, `better` speaks of the event."""
        return benefit_sign(better) * (-1 if self.kind == "time" else 1)

    def labelled(self, index: pd.Index | None) -> Self:
        """With the labels of the user's rows, against which later arguments are checked."""
        return replace(self, design=replace(self.design, index=index))

    @property
    def effect_bounds(self) -> tuple[float, float]:
        width = self.bounds[1] - self.bounds[0]
        return -width, width

    @property
    def assignment(self) -> np.ndarray:
        """The fitted model of who gets which treatment. It never saw an outcome."""
        raise NotImplementedError

    def contrasts(self) -> tuple[Contrast, ...]:
        """Each arm against the reference, or the only contrast that there is."""
        raise NotImplementedError

    def take(self, rows: np.ndarray) -> Self:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays: dict[str, Any] = {
            name: each[rows] for name, each in values.items() if isinstance(each, np.ndarray)
        }
        return replace(self, design=self.design.take(rows), **arrays)

    def degrees_of_freedom(self, where: np.ndarray | None = None) -> int:
        return self.design.degrees_of_freedom(where)

    def unseen_events(self, where: np.ndarray | None = None) -> float:
        """Variance that an effect has, and that its influence is too thin to show."""
        return 0.0


class Contrast(Scores):
    """The scores of one effect: one arm against another, or one more unit of a dose."""

    arms: ClassVar[tuple[str, ...]]  # as codes; a dose has none

    @property
    def effect(self) -> np.ndarray:
        """Each person's score, whose mean over any people is their effect."""
        raise NotImplementedError

    @property
    def baseline(self) -> np.ndarray:
        """The outcome that the models expect without treatment."""
        raise NotImplementedError

    @property
    def expected_effect(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def expected_treatment(self) -> np.ndarray:
        raise NotImplementedError

    @property
    def in_contrast(self) -> np.ndarray:
        """Who had one of the treatments compared, and not some third arm."""
        return ~np.isnan(self.received)

    def contrasts(self) -> tuple[Contrast, ...]:
        return (self,)

    def residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """Outcome and treatment less their expectations: y and w of the R-loss (y - effect w)^2.

        Both are 0 for people of other arms, who then count for nothing.
        """
        y = self.outcome - (self.baseline + self.expected_treatment * self.expected_effect)
        w = self.received - self.expected_treatment
        return np.where(self.in_contrast, y, 0.0), np.where(self.in_contrast, w, 0.0)

    def outcome_errors(self) -> np.ndarray:
        """Each outcome less its expectation under the treatment received. 0 for other arms."""
        y, w = self.residuals()
        return y - w * self.expected_effect

    def linearized(self, target: Target = "all", where: np.ndarray | None = None) -> Linearized:
        """The average effect in the target population, or in its part marked by `where`."""
        if target != "all":
            raise InputError(f"The target {target!r} needs two arms. Use 'all'.")
        return self.design.linearize(self.effect, where)

    def average(self, target: Target = "all", where: np.ndarray | None = None) -> Estimate:
        """The average effect in the target population, or in its part marked by `where`."""
        value, influence = self.linearized(target, where)
        return self.interval(value, influence, where, self.bias_allowance(target, where))

    def bias_allowance(self, target: Target = "all", where: np.ndarray | None = None) -> float:
        """Confounding by the covariates that adjustment may have left in the average."""
        return 0.0

    def interval(
        self,
        value: float,
        influence: np.ndarray,
        where: np.ndarray | None = None,
        bias: float = 0.0,
    ) -> Estimate:
        """The interval of an effect among the people `where`, however thin an arm is there."""
        variance = self.design.covariance(influence)[0, 0] + self.unseen_events(where) + bias**2
        found = Estimate.from_se(value, np.sqrt(variance), self.degrees_of_freedom(where))
        return found.within(*self.effect_bounds)

    def targets(self) -> tuple[Target, ...]:
        """The populations in which the effect can be averaged."""
        return ("all",)

    def levels(
        self, target: Target = "all", where: np.ndarray | None = None
    ) -> tuple[Estimate, ...]:
        """The mean outcome without treatment and with it, where there are just those two."""
        return ()

    def log_ratio(
        self, target: Target = "all", where: np.ndarray | None = None
    ) -> Linearized | None:
        """The log of the ratio of two risks, where there are two and the data limit it."""
        return None

    def ratio(self, target: Target = "all", where: np.ndarray | None = None) -> Estimate | None:
        """Risk if treated over risk if not, with its interval on the log scale."""
        if (found := self.log_ratio(target, where)) is None:
            return None
        se = np.sqrt(self.design.covariance(found[1])[0, 0])
        return Estimate.from_se(found[0], se, self.degrees_of_freedom(where)).exp()

    def weight_variance(self, target: Target = "all") -> Linearized:
        """The mean square of the weights that undo the choice of treatment."""
        spread, error = self.design.linearize(self.residuals()[1] ** 2)
        return 1 / spread, -error / spread**2

    def with_effects(self, effect: np.ndarray) -> Contrast:
        """These scores, improved by held-out effects if their own models gave none."""
        return self


def one_contrast(scores: Scores) -> Contrast:
    """What every function of one effect passes its scores through."""
    if isinstance(scores, Contrast):
        return scores
    remedy = "Choose two arms with scores.contrast(arm)" if isinstance(scores, Scores) else None
    raise InputError(
        f"This needs the scores of one contrast, and was given {scores!r:.60}. "
        f"{remedy or 'Pass the scores_ of a fitted model'}."
    )
