"""The models that are pooled over periods: of treatment, of censoring, and of each cause."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.strategies.history import History, Terms
from forwhom.strategies.learners import Chance


@dataclass(frozen=True, eq=False)
class Models:
    """The pooled models of one training fold. Each pair is for the untreated and the treated."""

    terms: Terms
    chance_terms: Terms
    first_start: Chance
    switch: list[Chance]
    lost_early: list[Chance]
    lost_late: list[Chance]
    hazards: list[list[Chance]]
    weights: np.ndarray

    @classmethod
    def fit(
        cls, history: History, for_chances: History, training: np.ndarray, rng: np.random.Generator
    ) -> Self:
        periods, rows = history.periods, np.flatnonzero(training)
        terms = Terms.fit(history, rows)
        chance_terms = terms if for_chances is history else Terms.fit(for_chances, rows)
        switched = periods.treated != periods.was_treated
        group = 2 * periods.period + periods.was_treated
        usual = np.bincount(group, switched) / np.maximum(np.bincount(group), 1)
        weights = periods.entrants.design.weights[periods.person]
        weights = weights * (1 - undecided(periods.due, usual[group]))

        def fit(seen: Terms, happened: np.ndarray, among: np.ndarray) -> Chance:
            rows = np.flatnonzero(training & among & (weights > 0))
            return Chance.fit(seen, rows, happened, weights, rng)

        def by_arm(seen: Terms, happened: np.ndarray, among: np.ndarray) -> list[Chance]:
            return [fit(seen, happened, among & (periods.treated == arm)) for arm in (0, 1)]

        later, stayed, cause = periods.period > 0, ~periods.lost_early, periods.cause
        return cls(
            terms,
            chance_terms,
            fit(chance_terms, switched, ~later),
            [fit(chance_terms, switched, later & (periods.was_treated == arm)) for arm in (0, 1)],
            by_arm(chance_terms, periods.lost_early, np.ones(len(periods), bool)),
            by_arm(chance_terms, periods.lost_late, stayed & (cause == 0)),
            [
                by_arm(terms, cause == k, stayed & ((cause == 0) | (cause >= k)))
                for k in range(1, len(periods.entrants.causes) + 1)
            ],
            weights,
        )

    def chances(
        self, rows: np.ndarray, period: int, matrix: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of a change of treatment, and of loss early and late. `matrix` is `terms` at `rows`."""
        periods = self.terms.history.periods
        seen = matrix if self.chance_terms is self.terms else self.chance_terms.at(rows)

        def chance(pair: list[Chance], arm: np.ndarray) -> np.ndarray:
            return np.where(arm, pair[1].predict(seen, period), pair[0].predict(seen, period))

        switch = self.switch if period else [self.first_start] * 2
        return (
            chance(switch, periods.was_treated[rows]),
            chance(self.lost_early, periods.treated[rows]),
            chance(self.lost_late, periods.treated[rows]),
        )

    def hazards_of(self, matrix: np.ndarray, period: int, arm: int) -> np.ndarray:
        """Each cause's chance. Its model is fitted among those spared the causes before it."""
        hazards = np.zeros((len(matrix), len(self.hazards)))
        for j, pair in enumerate(self.hazards):
            hazards[:, j] = (1 - hazards.sum(axis=1)) * pair[arm].predict(matrix, period)
        return hazards


def undecided(due: np.ndarray, switching: np.ndarray) -> np.ndarray:
    """The chance that no decision had been made, given that treatment had not yet changed."""
    return (1 - due) / np.maximum(1 - switching * due, 1e-9)
