"""Risk under each strategy: its curve, its differences and ratios, and event-free time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from forwhom.adjust.risk import Risk, far_enough_apart
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result
from forwhom.strategies.naive import observed_risks
from forwhom.strategies.scorer import StrategyScorer


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One strategy against the reference. `event_free_time` is the difference in it."""

    risk: Risk
    competing: dict[str, Risk]
    event_free_time: Estimate

    @classmethod
    def of(cls, scorer: StrategyScorer, arm: int) -> Self:
        causes, horizon = scorer.periods.entrants.causes, scorer.periods.horizon
        risks = [Risk.of(scorer.scores_of(k).contrast(arm), horizon) for k in range(len(causes))]
        lost = scorer.scores_of(-1).contrast(arm).average()
        return cls(risks[0], dict(zip(causes[1:], risks[1:], strict=True)), lost.scaled(-horizon))


@dataclass(frozen=True, eq=False, repr=False)
class StrategyCurves(Result):
    """The `risks` of each strategy, by name, at each of the `times`, and the risk `observed`.

    No time is given that would single out fewer than `min_cell` events, but for the horizon.
    """

    times: np.ndarray
    risks: dict[str, list[Estimate]]
    observed: np.ndarray
    event_free_time: dict[str, Estimate]

    @classmethod
    def of(cls, scorer: StrategyScorer, min_cell: int) -> Self:
        periods, targets = scorer.periods, scorer.fitted.targets
        event_times = np.sort(periods.time[periods.entrants.cause == 1])
        every = np.append(np.flatnonzero(targets.times < periods.horizon), 0)
        counts = np.searchsorted(event_times, targets.times[every], "right")
        shown = every[far_enough_apart(counts, min_cell)]
        times = targets.times[shown]
        scores, lost = [scorer.scores_of(j) for j in shown], scorer.scores_of(-1)
        names, horizon = [each.plan.strategy.name for each in scorer.support], periods.horizon
        risks = {name: [each.level(s) for each in scores] for s, name in enumerate(names)}
        free = {name: _complement(lost.level(s)).scaled(horizon) for s, name in enumerate(names)}
        return cls(times, risks, observed_risks(periods, times), free)

    def to_dict(self) -> dict[str, Any]:
        return {"times": self.times, "risks": self.risks, "observed": self.observed}

    def to_frame(self) -> pd.DataFrame:
        rows = {
            (name, time): risk
            for name, risks in self.risks.items()
            for time, risk in zip(self.times, risks, strict=True)
        }
        return estimates_frame(rows).drop(columns="p_value").rename_axis(["strategy", "time"])


def _complement(share: Estimate) -> Estimate:
    return Estimate(1 - share.estimate, share.se, 1 - share.upper, 1 - share.lower, np.nan)
