"""CASS, mCASS and wCASS (Ogallo et al. 2021): where treated people's outcomes are unusual.

They set the treated of a subgroup against untreated people who are not in it, so what they find
is baseline risk as much as effect. Every result is therefore split into the two.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from forwhom.adjust.arm_scores import TwoArms
from forwhom.adjust.balance import propensity_weights
from forwhom.adjust.matching import Matching, match
from forwhom.cohort.rules import Rule
from forwhom.core.seeds import generator
from forwhom.data.features import Features
from forwhom.subgroups.scan import null_scores, rank_p_value
from forwhom.subgroups.scan_search import Evidence, Scanner

Published = Literal["cass", "mcass", "wcass"]
PUBLISHED: tuple[Published, ...] = ("cass", "mcass", "wcass")
# One neighbour would give risks of exactly 0 or 1, and with them infinite scores.
NEIGHBOURS, PRIOR_PEOPLE = 200, 10
_BLOCK = 50


@dataclass(frozen=True)
class Excess:
    """Some treated people's `risk`, and the risk that the scan `expected`.

    The gap is `baseline_risk` plus a `remainder`: the treatment's effect in them and, if the
    search saw their outcomes, its luck.
    """

    people: int
    events: int
    risk: float
    expected: float
    remainder: float

    @property
    def risk_difference(self) -> float:
        return self.risk - self.expected

    @property
    def baseline_risk(self) -> float:
        """The part of the risk difference that these people would have had without treatment."""
        return self.risk_difference - self.remainder

    @property
    def relative_risk(self) -> float:
        return self.risk / self.expected

    @property
    def odds_ratio(self) -> float:
        others = (1 - self.risk) / (1 - self.expected)
        return self.relative_risk / others if others > 0 else np.inf


@dataclass(frozen=True, eq=False)
class PublishedScan:
    """One method on one sample. `outcome` is 0, 1, or NaN for people whom the scan passes over."""

    method: Published
    features: Features
    outcome: np.ndarray
    scores: TwoArms
    penalty: float = 0.0
    min_size: int = 1
    min_cell: int = 0

    @cached_property
    def rows(self) -> np.ndarray:
        """The people scanned: the treated with an outcome and, for mCASS, with a match."""
        if self.method == "mcass":
            return self._matching.treated
        return np.flatnonzero((self.scores.received == 1) & (self._weights > 0))

    def expected(self, outcome: np.ndarray) -> np.ndarray:
        """The risk that the method expects of each scanned person, from the untreated."""
        controls = self._control_weights
        least = 0.5 / np.count_nonzero(controls)
        mean = np.clip(np.average(outcome, weights=controls), least, 1 - least)
        if self.method != "mcass":
            return np.full(len(self.rows), mean)
        events, people = self._matching.total(outcome), self._matching.total(np.ones(len(outcome)))
        return (events + PRIOR_PEOPLE * mean) / (people + PRIOR_PEOPLE)

    def find(self, sign: int, seed: int) -> tuple[float, Rule | None]:
        """The best score, and its rule."""
        score, kept = self._search(self._events, sign, generator(seed, "search"))
        return score, None if kept is None else self._scanner.rule(kept)

    def p_value(self, score: float, sign: int, replicates: int, seed: int, n_jobs: int) -> float:
        """Shuffle the outcomes of both arms, estimate the baseline afresh, and search again."""
        order, blocks = self._exchangeable()
        events = self._events[order]

        def one(rng: np.random.Generator) -> float:
            shuffled = np.zeros(len(self.outcome))
            shuffled[order] = events[np.argsort(blocks + rng.random(len(order)))]
            return self._search(shuffled, sign, rng)[0]

        return rank_p_value(score, null_scores(one, replicates, seed, n_jobs))

    def members(self, rule: Rule) -> np.ndarray:
        """A mask of the scanned people who meet the rule."""
        return rule.mask(self.features) & (np.bincount(self.rows, minlength=len(self.outcome)) > 0)

    def excess(self, rule: Rule) -> Excess | None:
        inside = rule.mask(self.features)
        if not (own := inside[self.rows]).any():
            return None
        events, weights = self._events[self.rows][own], self._weights[self.rows][own]
        risk = float(np.average(events, weights=weights))
        expected = float(np.average(self.expected(self._events)[own], weights=weights))
        # Without treatment the risk would still have been between 0 and 1.
        effect = float(np.clip(self.scores.average("treated", inside).estimate, risk - 1, risk))
        return Excess(int(own.sum()), int(events.sum()), risk, expected, effect)

    def _search(
        self, outcome: np.ndarray, sign: int, rng: np.random.Generator
    ) -> tuple[float, np.ndarray | None]:
        if not len(self.rows):
            return 0.0, None
        weights = self._weights[self.rows]
        data = Evidence(
            "bernoulli", outcome[self.rows], self.expected(outcome), weights / weights.mean()
        )
        return self._scanner.search(
            data, sign, rng, self.penalty, max(self.min_size, self.min_cell)
        )

    def _exchangeable(self) -> tuple[np.ndarray, np.ndarray]:
        """People in order of the blocks within which they may swap outcomes, and those blocks.

        A block stays inside a cluster or stratum, whose outcomes may be alike. mCASS lets risk
        follow the propensity, so its blocks also hold people of like propensity.
        """
        design, people = self.scores.design, np.flatnonzero(self._weights > 0)
        group = design.clusters if design.is_clustered else design.strata
        order = people[np.lexsort([self.scores.expected_treatment[people], group[people]])]
        starts = np.diff(group[order], prepend=-1) != 0
        if self.method == "mcass":
            starts[::_BLOCK] = True
        return order, np.cumsum(starts)

    @cached_property
    def _events(self) -> np.ndarray:
        return np.nan_to_num(self.outcome)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self.scores.design.weights * ~np.isnan(self.outcome)

    @cached_property
    def _control_weights(self) -> np.ndarray:
        arm, weights = self.scores.received, self._weights
        if self.method != "cass":
            weights = propensity_weights(arm, self.scores.propensity, "treated", False, weights)
        return weights * (arm == 0)

    @cached_property
    def _matching(self) -> Matching:
        arm, chance = self.scores.received, self.scores.expected_treatment
        return match(arm, chance, NEIGHBOURS, sample_weight=self._weights)

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner.of(self.features.take(self.rows), min_cell=self.min_cell)
