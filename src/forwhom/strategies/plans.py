"""Strategies set against what people did, and a period and horizon that enough of them support."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.core.kaplan_meier import KaplanMeier
from forwhom.strategies.periods import ROUNDING, Periods
from forwhom.strategies.strategy import FREE, Strategy
from forwhom.strategies.time_zero import Entrants

LEAST_FOLLOWERS, AMPLE_FOLLOWERS = 10, 50
USUAL_PERIODS, MOST_CHOSEN_PERIODS, MAX_PERIODS = 24, 60, 200
_ROUND = (1, 1.5, 2, 3, 5, 6)


@dataclass(frozen=True, eq=False)
class Plan:
    """What a strategy `asks` in each row, and how many `followers` are at risk in each period.

    Where people switch back and forth, hardly anyone keeps to a strategy for long, though many do
    in every period. Then its `restarts` are the periods in which those who have kept to it since
    the period before stand in for those who kept to it throughout.
    """

    strategy: Strategy
    asks: np.ndarray
    followers: np.ndarray
    restarts: tuple[int, ...] = ()

    @classmethod
    def of(cls, strategy: Strategy, periods: Periods, may_restart: bool = False) -> Self:
        asks = strategy.asks(periods)
        follows = ((asks == FREE) | (asks == periods.treated)) & ~periods.lost_early
        plan = cls(strategy, asks, periods.count(periods.running(follows, np.logical_and)))
        if not may_restart or not periods.n_periods / 3 <= plan.n_supported < periods.n_periods:
            return plan
        lately = follows & follows[periods.previous]
        kept, counts, restarts = follows.copy(), [plan.followers[0]], []
        for k, rows in enumerate(periods.slices[1:], start=1):
            kept[rows] &= kept[periods.previous[rows]]
            if kept[rows].sum() < AMPLE_FOLLOWERS <= lately[rows].sum():
                kept[rows] = lately[rows]
                restarts.append(k)
            counts.append(kept[rows].sum())
        if min(counts) < AMPLE_FOLLOWERS:
            return plan
        return cls(strategy, asks, np.array(counts), tuple(restarts))

    @property
    def n_supported(self) -> int:
        """The periods before the first in which too few are left."""
        return int(np.append(self.followers < LEAST_FOLLOWERS, True).argmax())


def usual_horizon(entrants: Entrants) -> float:
    """A round time by which a quarter of people would still be followed, but for their events."""
    curve = KaplanMeier.of(entrants.time, entrants.cause > 0, entrants.design.weights)
    limit = min(curve.follow_up_limit(0.25), np.quantile(entrants.time, 0.9))
    if step := _grid(entrants):
        return max(np.floor(limit / step + ROUNDING), 1) * step
    unit = 10 ** np.floor(np.log10(limit / 2))
    return float(limit // unit * unit)


def cut_into_periods(
    entrants: Entrants, strategies: Sequence[Strategy], length: float | None, horizon: float
) -> Periods:
    """With no `length` given: the table's own, or else the shortest with enough followers.

    The choice reads treatment and numbers at risk, and compares no outcomes.
    """
    graces = [each.grace for each in strategies if 0 < each.grace < np.inf]
    if length is not None:
        _check_length(length, horizon, graces)
        return Periods.of(entrants, length, horizon)
    best, most = None, -1.0
    for length in _lengths(entrants, horizon, graces):
        _check_length(length, horizon, graces)
        periods = Periods.of(entrants, length, horizon)
        merit = min(_merit(Plan.of(each, periods), periods) for each in strategies)
        if merit >= 1:
            return periods
        if merit > 1.5 * most:
            best, most = periods, merit
    assert best is not None
    return best


def _merit(plan: Plan, periods: Periods) -> float:
    """1 or more if 30 people always follow, and a tenth of those who must start do so in time.

    Short periods are truer to the records, but leave a few people to speak for everyone.
    """
    must_start = (plan.asks == 1) & ~periods.running(periods.was_treated, np.logical_or)
    must_start &= (periods.period == 0) | (plan.asks[periods.previous] != 1)
    in_time = periods.treated[must_start].mean() if must_start.any() else 1.0
    return min(in_time / 0.1, plan.followers.min() / 30)


def _lengths(entrants: Entrants, horizon: float, graces: list[float]) -> list[float]:
    """Rising round lengths that divide every time of grace, or one that suits the table's own."""
    step = _grid(entrants)
    if step and horizon / step <= MOST_CHOSEN_PERIODS and _divides(step, graces):
        return [min(step, horizon)]
    usual_row = float(np.median(entrants.stop - entrants.start))
    least = np.clip(usual_row, horizon / MOST_CHOSEN_PERIODS, horizon / USUAL_PERIODS)
    if graces:
        parts = (min(graces) / k for k in range(USUAL_PERIODS, 1, -1))
        lengths = [each for each in parts if _divides(each, graces) and round(each, 2) == each]
        lengths.append(min(graces))
    else:
        scale = step or 1.0
        powers = scale * 10.0 ** (np.arange(3) + np.floor(np.log10(least / scale)))
        lengths = [float(f"{each:.12g}") for each in np.outer(powers, _ROUND).flat]
        lengths = [each for each in lengths if not step or _divides(step, [each])]
    return [each for each in lengths if 0.999 * least <= each <= horizon / 3] or lengths[-1:]


def _grid(entrants: Entrants) -> float | None:
    """The length of the table's own periods, if most rows have it and begin at its multiples."""
    lengths = (entrants.stop - entrants.start)[:: -(-len(entrants.start) // 100_000)]
    commonest = pd.Series(lengths).round(9).mode()[0]
    alike = abs(lengths - commonest) < ROUNDING * commonest
    if alike.mean() < 0.5:
        return None
    step = float(f"{lengths[alike].mean():.9g}")
    return step if np.mean(_is_whole(entrants.start / step)) > 0.9 else None


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    return abs(numbers - np.round(numbers)) < 10 * ROUNDING


def _divides(length: float, graces: list[float]) -> bool:
    return bool(_is_whole(np.array(graces) / length).all())


def _check_length(length: float, horizon: float, graces: list[float]) -> None:
    if horizon / length > MAX_PERIODS:
        raise InputError(
            f"Periods of {length:g} make more than {MAX_PERIODS} up to the horizon, which is the "
            f"limit. Give --period {horizon / MAX_PERIODS:.3g} or more, or a shorter --horizon."
        )
    if not _divides(length, graces):
        raise InputError(
            f"A time of grace must be a whole number of periods, which last {length:g}. "
            "Change the strategy, or give a --period that divides it."
        )
