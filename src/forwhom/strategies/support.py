"""Period by period, how many people speak for a strategy, and how like everyone they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from forwhom.adjust.balance import BALANCED, effective_size
from forwhom.core.result import Result
from forwhom.strategies.history import History
from forwhom.strategies.plans import LEAST_FOLLOWERS, Plan
from forwhom.strategies.sequential import LEAST_CHANCE, SequentialScores
from forwhom.strategies.strategy import FREE

MOST_WITHOUT_CHANCE = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Support(Result):
    """One strategy, with an entry for each period, which `ends` then.

    `effective` is the number of equally weighted people who would be worth as much as the
    followers at risk. `without_chance` is the share of everyone who, by then, would have had to do
    what people like them next to never did. `before` and `after` weighting, the followers differ
    from everyone who would be at risk by standardised differences, as periods by `covariates`.
    """

    plan: Plan
    ends: np.ndarray
    effective: np.ndarray
    without_chance: np.ndarray
    covariates: tuple[str, ...]
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def of(cls, history: History, plan: Plan, scores: SequentialScores, s: int) -> Self:
        periods, sampling = history.periods, history.periods.entrants.design.weights
        following = np.where(
            plan.asks == periods.was_treated, 1 - scores.switching, scores.switching
        )
        stuck = (following < LEAST_CHANCE) & (plan.asks != FREE)
        first_stuck = periods.running(stuck.astype(np.int16), np.add) * stuck == 1
        spread = history.values[:: -(-len(periods) // 50_000)].std(axis=0).clip(min=0.2)
        effective, without_chance, gaps = [], [], []
        for rows in periods.slices:
            own = sampling[periods.person[rows]]
            everyone, weights = own * scores.arriving[s, rows], own * scores.weights[s, rows]
            effective.append(effective_size(weights))
            without_chance.append(everyone @ first_stuck[rows] / len(sampling))
            groups = np.array([own * (weights > 0), weights, everyone], np.float32)
            means = groups @ history.values[rows] / groups.sum(axis=1, keepdims=True).clip(1e-9)
            gaps.append(abs(means[:2] - means[2]) / spread)
        labels = pd.Index([column.label for column in history.sources])
        before, after = (pd.DataFrame(g.T).groupby(labels).max().T for g in np.stack(gaps, 1))
        shares = np.cumsum(without_chance).clip(max=1)
        found = tuple(before.columns), before.to_numpy(), after.to_numpy()
        return cls(plan, periods.edges[1:], np.array(effective), shares, *found)

    @property
    def n_supported(self) -> int:
        """The periods before the first in which the estimate would rest on too little."""
        thin = (self.effective < LEAST_FOLLOWERS / 2) | (self.without_chance > MOST_WITHOUT_CHANCE)
        return int(np.append(thin, True).argmax())

    @property
    def unbalanced(self) -> list[str]:
        """The covariates that differ in some period by 0.1 more than chance would explain."""
        excess = (self.after - 2.5 / np.sqrt(self.effective)[:, None]).max(axis=0)
        return [self.covariates[j] for j in np.argsort(-excess) if excess[j] > BALANCED]

    def to_frame(self) -> pd.DataFrame:
        columns = {
            "followers": self.plan.followers,
            "effective": self.effective,
            "without_chance": self.without_chance,
            "imbalance_before": self.before.max(axis=1),
            "imbalance_after": self.after.max(axis=1),
        }
        return pd.DataFrame(columns, pd.Index(self.ends, name="time"))
