"""Sequentially doubly robust scores (Díaz, Williams, Hoffman and Schenck 2021).

From the last period backwards, a person's score under a strategy is

    F = Q + r (Z - Q),    Z = the period's outcome, or else the next period's F,

where Q is the expectation of Z among those who follow the strategy, and r is 1 over the chance of
following it and staying under observation, or 0 for those who do not. The mean of the first
period's F is right if, in each period, either Q or r is. Q is put together from the hazard of each
cause, which is pooled over periods, and a regression of the next F among those who go on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import generator
from forwhom.strategies.history import History
from forwhom.strategies.learners import ridge
from forwhom.strategies.models import Models, undecided
from forwhom.strategies.periods import Periods
from forwhom.strategies.plans import Plan
from forwhom.strategies.strategy import FREE

LEAST_CHANCE = 0.01  # of one decision, or of staying for one period
MOST_TIMES = 24  # on a curve


@dataclass(frozen=True, eq=False)
class Targets:
    """What is estimated, a column each.

    Column j counts the `causes[j]` that come by `times[j]`. The first is the event of interest by
    the horizon, and then come the other causes, and then the earlier times. A last column holds
    the share of the horizon that is lost to any cause.
    """

    causes: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, periods: Periods) -> Self:
        step, n_causes = -(-periods.n_periods // MOST_TIMES), len(periods.entrants.causes)
        earlier = periods.edges[step:-1:step]
        causes = np.append(np.arange(1, n_causes + 1), np.ones(len(earlier), int))
        return cls(causes, np.append(np.full(n_causes, periods.horizon), earlier))

    def __len__(self) -> int:
        return len(self.causes) + 1

    def of_events(self, cause: np.ndarray, time: np.ndarray) -> np.ndarray:
        counted = (cause[:, None] == self.causes) & (time[:, None] <= self.times)
        return np.column_stack([counted, 1 - time / self.times[0]])


@dataclass(frozen=True, eq=False)
class SequentialScores:
    """Held-out results, by strategy and then by person or by row of the periods.

    `values` has a score for each of the `targets`, and `expected` is what the models expect of the
    first. A row's weight is `arriving` as its period opens, and `weights` once it has followed the
    strategy and stayed. `switching` is the row's chance of a change of treatment.

    A strategy that restarts leans on the models of the outcome, whose error its scores do not
    show. `model_variance` is that error for each target, by the jackknife over folds.
    """

    targets: Targets
    values: np.ndarray
    expected: np.ndarray
    arriving: np.ndarray
    weights: np.ndarray
    switching: np.ndarray
    model_variance: np.ndarray


def sequential_scores(
    history: History,
    plans: Sequence[Plan],
    folds: np.ndarray,
    seed: int = 0,
    n_jobs: int = 1,
    for_chances: History | None = None,
) -> SequentialScores:
    """The whole recursion runs within each training fold, and is applied to the people left out.

    The models of treatment and censoring see `for_chances`, if that is given.
    """
    periods, labels = history.periods, np.unique(folds)
    task = partial(_score_fold, history, for_chances or history, plans, folds, seed)
    steps = list(chain(*parallel_map(task, labels, n_jobs, "Following the strategies")))
    factors = np.zeros((len(plans), len(periods)), np.float32)
    staying, switching = np.zeros((2, len(periods)), np.float32)
    for step in steps:
        factors[:, step.rows] = step.factors
        staying[step.rows], switching[step.rows] = step.staying, step.switching
    arriving = np.array(
        [_arriving(periods, plan, factors[s], staying) for s, plan in enumerate(plans)]
    )
    targets, expected = Targets.of(periods), np.zeros((len(plans), len(folds)))
    values = np.zeros((len(plans), len(folds), len(targets)))
    for step in steps:
        people = periods.person[step.rows]
        for s, score in step.scores.items():
            values[s, people] += arriving[s, step.rows, None] * score
        for s, guess in step.expected.items():
            expected[s, people] = guess
    means = np.array([step.means for step in steps if step.means])
    variance = (len(means) - 1) * means.var(axis=0) * [[bool(plan.restarts)] for plan in plans]
    weights = arriving * factors
    return SequentialScores(targets, values, expected, arriving, weights, switching, variance)


def _arriving(periods: Periods, plan: Plan, factors: np.ndarray, staying: np.ndarray) -> np.ndarray:
    """The product of each person's r so far. At a restart, the last r alone, to the same total."""
    arriving, sampling = np.ones(len(periods), np.float32), periods.entrants.design.weights
    for k, rows in enumerate(periods.slices[1:], start=1):
        before = periods.previous[rows]
        last = factors[before] * staying[before]
        arriving[rows] = arriving[before] * last
        if k in plan.restarts:
            weights = sampling[periods.person[rows]]
            arriving[rows] = last * (weights @ arriving[rows]) / (weights @ last)
    return arriving


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """One period's held-out `rows`. A strategy has `scores` where it starts or restarts."""

    rows: np.ndarray
    staying: np.ndarray
    switching: np.ndarray
    factors: list[np.ndarray] = field(default_factory=list)
    scores: dict[int, np.ndarray] = field(default_factory=dict)
    expected: dict[int, np.ndarray] = field(default_factory=dict)
    means: list[np.ndarray] = field(default_factory=list)  # of what is expected of everyone


def _score_fold(
    history: History,
    for_chances: History,
    plans: Sequence[Plan],
    folds: np.ndarray,
    seed: int,
    fold: int,
) -> list[_HeldOut]:
    periods, found = history.periods, []
    training, targets = folds[periods.person] != fold, Targets.of(periods)
    models = Models.fit(history, for_chances, training, generator(seed, "chances", fold))
    following = np.zeros((len(plans), len(folds), len(targets)))
    for k in reversed(range(periods.n_periods)):
        rows = np.arange(periods.slices[k].start, periods.slices[k].stop)
        step, shown = _Step(periods, models, targets, k, rows, training[rows]), ~training[rows]
        found.append(out := _HeldOut(rows[shown], step.staying[shown], step.switching[shown]))
        for s, plan in enumerate(plans):
            expected, error, factor = step.back(plan.asks[rows], following[s, step.person])
            out.factors.append(factor[shown])
            if k in plan.restarts:  # the errors count with weights of their own
                following[s, step.person], out.scores[s] = expected, error[shown]
            else:
                following[s, step.person] = expected + error
            if k == 0:
                out.scores[s], out.expected[s] = following[s, shown], expected[shown, 0]
                out.means.append(periods.entrants.design.weights @ expected / len(folds))
    return found


class _Step:
    """One period of the recursion: what all strategies share, and the step back for each."""

    def __init__(
        self,
        periods: Periods,
        models: Models,
        targets: Targets,
        k: int,
        rows: np.ndarray,
        training: np.ndarray,
    ) -> None:
        self.person, self.treated = periods.person[rows], periods.treated[rows]
        self.matrix, self.groups = models.terms.at(rows), models.terms.groups
        self.weights, cause = models.weights[rows], periods.cause[rows]
        self.switching, early, late = models.chances(rows, k, self.matrix)
        stays = self.treated == periods.was_treated[rows]
        self.choosing = _inverse(np.where(stays, 1 - self.switching, self.switching))
        self.observing = ~periods.lost_early[rows] * _inverse(1 - early)
        self.staying = ~periods.lost_late[rows] * _inverse(1 - late)
        self.undecided = undecided(periods.due[rows], self.switching)
        self.ended = np.flatnonzero(cause > 0)
        self.outcomes = targets.of_events(cause[self.ended], periods.time[self.person[self.ended]])
        went_on = (cause == 0) & ~periods.lost_early[rows] & ~periods.lost_late[rows]
        self.teaches = training & went_on & (k < periods.n_periods - 1)
        self.hazards = [models.hazards_of(self.matrix, k, arm) for arm in (0, 1)]
        times = periods.time[self.person[self.ended[training[self.ended]]]]
        usual = np.full(len(models.hazards), times.mean() if len(times) else periods.edges[k + 1])
        self.payoffs = targets.of_events(
            np.arange(len(usual)) + 1, usual.clip(max=periods.edges[k + 1])
        )

    def back(
        self, wanted: np.ndarray, following: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Q, r (Z - Q) and r, from the next period's F."""
        is_free = wanted == FREE
        arm = np.where(is_free, self.treated, wanted == 1)
        follows = arm == self.treated
        future = self._future(arm, follows, following)
        hazards = np.where(arm[:, None], self.hazards[1], self.hazards[0])
        expected = hazards @ self.payoffs + (1 - hazards.sum(axis=1))[:, None] * future
        outcome = future + self.staying[:, None] * (following - future)
        outcome[self.ended] = self.outcomes
        decided = (1 - self.undecided) * follows * self.choosing
        factor = self.observing * np.where(is_free, 1, self.undecided + decided)
        return expected, factor[:, None] * (outcome - expected), factor

    def _future(self, arm: np.ndarray, follows: np.ndarray, following: np.ndarray) -> np.ndarray:
        """The next period's score, as expected of those who get through this one."""
        future = np.zeros(following.shape)
        for side in (arm, ~arm):
            if (taught := np.flatnonzero(side & follows & self.teaches)).size:
                weights, where = self.weights[taught], slice(None) if side.all() else side
                slopes, means = ridge(self.matrix[taught], following[taught], weights, self.groups)
                future[where] = self.matrix[where] @ slopes + means
        return future.clip(0, 1, out=future)


def _inverse(chance: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(chance, LEAST_CHANCE)
