"""The scorer of treatment over time: periods and a horizon that the data support, then scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from forwhom.adjust.scores import Target
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.seeds import derive
from forwhom.strategies.history import History
from forwhom.strategies.periods import ROUNDING, Periods
from forwhom.strategies.places import place_covariate
from forwhom.strategies.plans import (
    AMPLE_FOLLOWERS,
    LEAST_FOLLOWERS,
    Plan,
    cut_into_periods,
    usual_horizon,
)
from forwhom.strategies.scores import StrategyScores
from forwhom.strategies.sequential import SequentialScores, sequential_scores
from forwhom.strategies.strategy import AS_TREATED, Strategy
from forwhom.strategies.support import MOST_WITHOUT_CHANCE, Support
from forwhom.strategies.time_zero import Entrants

N_FOLDS = 5


@dataclass(frozen=True, eq=False)
class StrategyScorer:
    """`support` has each strategy's diagnostics, and last those of people as they were treated."""

    periods: Periods
    folds: np.ndarray
    fitted: SequentialScores
    support: tuple[Support, ...]
    adjusts_for_cluster: bool

    target: ClassVar[Target] = "all"

    @classmethod
    def fit(
        cls,
        entrants: Entrants,
        strategies: Sequence[Strategy],
        period: float | None = None,
        horizon: float | None = None,
        seed: int = 0,
        n_jobs: int = 1,
    ) -> Self:
        """A horizon that too few people support is shortened, or refused if it was given."""
        if horizon and horizon > (longest := entrants.time.max()) * (1 + ROUNDING):
            raise InputError(
                f"Nobody was followed up to the horizon, {horizon:g}: the longest follow-up is "
                f"about {longest:.2g}. Try --horizon {usual_horizon(entrants):g}."
            )
        periods = cut_into_periods(entrants, strategies, period, horizon or usual_horizon(entrants))
        while True:
            plans = [Plan.of(each, periods, bool(horizon)) for each in (*strategies, AS_TREATED)]
            supported, reason = _enough_followers(plans, is_chosen=not horizon)
            if supported == periods.n_periods:
                scorer = cls.of(periods, plans, seed, n_jobs)
                supported, reason = _enough_weight(scorer.support)
                if supported == periods.n_periods:
                    return scorer
            if horizon or not supported:
                raise _refusal(periods, supported, reason)
            periods = Periods.of(entrants, periods.edges[1], periods.edges[supported])

    @classmethod
    def of(cls, periods: Periods, plans: Sequence[Plan], seed: int, n_jobs: int) -> Self:
        place, design = place_covariate(periods), periods.entrants.design
        # A model can learn how a cluster differs only if it has seen some of its people.
        units = Design.of(len(design)) if place else design
        folds = units.folds(N_FOLDS, derive(seed, "folds"), periods.treated[periods.slices[0]] * 1)
        history = History.of(periods, place)
        fitted = sequential_scores(history, plans, folds, seed, n_jobs)
        support = tuple(Support.of(history, plan, fitted, s) for s, plan in enumerate(plans))
        return cls(periods, folds, fitted, support, place is not None)

    @property
    def strategies(self) -> list[Strategy]:
        """Those that are compared, the reference first."""
        return [each.plan.strategy for each in self.support[:-1]]

    @cached_property
    def scores(self) -> StrategyScores:
        """Of the event of interest by the horizon."""
        return scores_of(self.periods, self.fitted, self.folds, 0, slice(-1))

    def scores_of(self, target: int) -> StrategyScores:
        """Of any of the targets, with people as they were treated for a last arm."""
        return scores_of(self.periods, self.fitted, self.folds, target, slice(None))


def scores_of(
    periods: Periods, fitted: SequentialScores, folds: np.ndarray, target: int, arms: slice
) -> StrategyScores:
    weights = np.zeros((len(folds), len(fitted.values)))
    is_final = (periods.cause > 0) | (periods.period == periods.n_periods - 1)
    weights[periods.person[is_final]] = fitted.weights[:, is_final].T
    weights, cause = weights[:, arms], periods.entrants.cause * (periods.time <= periods.horizon)
    return StrategyScores(
        values=fitted.values[arms, :, target].T,
        expected=fitted.expected[arms].T,
        propensity=1 / np.where(weights > 0, weights, 1),
        follows=weights > 0,
        model_variance=tuple(fitted.model_variance[arms, target]),
        received=1.0 * np.argmax(fitted.weights[arms, periods.slices[0]] > 0, axis=0),
        outcome=fitted.values[-1, :, target],
        recorded=fitted.targets.of_events(cause, periods.time)[:, target] * (cause > 0),
        folds=folds,
        design=periods.entrants.design,
        bounds=(0, 1),
        kind="binary",
    )


def _enough_followers(plans: Sequence[Plan], is_chosen: bool) -> tuple[int, str]:
    """The periods that all strategies have followers for. Our own horizon is held to more."""

    def supported(plan: Plan) -> int:
        ample = min(AMPLE_FOLLOWERS, plan.followers[0] / 3) if is_chosen else 0
        return min(plan.n_supported, int(np.append(plan.followers < ample, True).argmax()))

    worst = min(reversed(plans), key=supported)
    who = "are followed" if worst is plans[-1] else f"keep to {worst.strategy.name!r}"
    return supported(worst), f"fewer than {LEAST_FOLLOWERS} people at risk {who}"


def _enough_weight(support: Sequence[Support]) -> tuple[int, str]:
    worst = min(support, key=lambda each: each.n_supported)
    name, at = worst.plan.strategy.name, min(worst.n_supported, len(worst.ends) - 1)
    if worst.without_chance[at] > MOST_WITHOUT_CHANCE:
        return worst.n_supported, (
            f"{worst.without_chance[at]:.0%} of people have next to no chance of keeping to "
            f"{name!r}, going by those like them, so there is no overlap"
        )
    return worst.n_supported, f"a handful of people carry nearly all the weight of {name!r}"


def _refusal(periods: Periods, supported: int, reason: str) -> InputError:
    last, length = periods.edges[supported], periods.edges[1]
    if supported:
        return InputError(
            f"Too few people speak for the strategies up to {periods.horizon:g}: after {last:g}, "
            f"{reason}. Try --horizon {last:g} --period {length:g}, or other --strategies."
        )
    return InputError(
        f"Too few people speak for the strategies: in the first period, of {length:g}, {reason}. "
        f"Allow time to start, as in --strategies 'never,within {4 * length:g}', or narrow the "
        "question with --eligible. Check too that no covariate gives away the treatment."
    )
