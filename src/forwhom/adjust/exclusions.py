"""Who had next to no chance of something that a comparison needs, and rules that describe them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from forwhom.cohort.bins import MISSING, Bins
from forwhom.cohort.rules import Condition, Rule
from forwhom.data.features import Features

# Next to no chance is under this part of the average chance, and under `MOST_CHANCE`.
LEAST_CHANCE, MOST_CHANCE = 0.1, 0.05
POOR_SHARE = 0.1  # overlap is poor when this share of people have next to no chance,
EMPTY_SHARE = 0.02  # or when this share do, and next to none of them had it all the same
MOST_RULES, NEARLY_ALL = 4, 0.9


class Lack(Enum):
    """What some people had next to no chance of."""

    ARM = "arm"
    OUTCOME = "recorded outcome"
    COVARIATE = "recorded covariate"


class Need(NamedTuple):
    """Something that each person needs a `chance` of, and who `had` it, `among` those who could."""

    chance: np.ndarray
    had: np.ndarray
    among: np.ndarray

    def limit(self, weights: np.ndarray) -> float:
        share = np.average(self.had, weights=weights * self.among)
        return min(LEAST_CHANCE * float(share), MOST_CHANCE)

    def unmet(self, weights: np.ndarray) -> np.ndarray:
        return (self.chance < self.limit(weights)) & (weights > 0)


@dataclass(frozen=True, eq=False)
class Exclusion:
    """The `people` with next to no chance of what they `lack`, which may be one `arm`.

    `shares` are those of these people, and of the others, who meet any of the `rules`.
    """

    lack: Lack
    arm: int
    people: np.ndarray
    rules: tuple[Rule, ...]
    shares: tuple[float, float]

    def __str__(self) -> str:
        return "; or ".join(map(str, self.rules))


def is_poor(needs: Sequence[Need], weights: np.ndarray) -> bool:
    """Whether so many people lack a chance, or so plainly, that they must be set aside."""
    unmet = [need.unmet(weights) for need in needs]
    share = np.average(np.any(unmet, axis=0), weights=weights)
    pairs = list(zip(needs, unmet, strict=True))
    # Were their chances even a third of the limit, this many would have had it all the same.
    expected = sum((rows & need.among).sum() * need.limit(weights) / 3 for need, rows in pairs)
    is_empty = sum((rows & need.had).sum() for need, rows in pairs) < expected / 4 and expected > 1
    return bool(share > POOR_SHARE or (share > EMPTY_SHARE and is_empty))


def exclusion(
    features: Features, needs: Sequence[Need], weights: np.ndarray, lack: Lack, arm: int = 0
) -> Exclusion:
    """The people who lack any of these `needs`."""
    finder = _Finder(features, weights)
    people = np.zeros(len(features), bool)
    rules: dict[Any, Any] = {}
    for need in needs:
        found, plain = finder.without_chance(need)
        people |= found
        rules |= {str(rule): rule for rule in plain}
    described = tuple(rules.values())
    if finder.share(finder.meeting(described), people) < NEARLY_ALL:
        described = finder.describing(people)
    meets = finder.meeting(described)
    shares = finder.share(meets, people), finder.share(meets, ~people)
    return Exclusion(lack, arm, people, described, shares)


def best_marker(features: Features, marked: np.ndarray, weights: np.ndarray) -> Condition | None:
    """The one condition that best tells the marked people from the rest."""
    return _Finder(features, weights).marker(marked, np.ones(len(marked), bool))


class _Finder:
    """Searches for conditions, on covariates that are binned once."""

    def __init__(self, features: Features, weights: np.ndarray) -> None:
        self.features, self.weights = features, weights
        self.bins = Bins.fit(features, readable=True)
        self.codes = self.bins.by_column(features)

    def share(self, marked: np.ndarray, among: np.ndarray) -> float:
        return float(self.weights @ (marked & among) / (self.weights @ among or 1))

    def meeting(self, rules: Sequence[Rule]) -> np.ndarray:
        nobody = np.zeros(len(self.weights), bool)
        return np.any([nobody, *(rule.mask(self.features) for rule in rules)], axis=0)

    def without_chance(self, need: Need) -> tuple[np.ndarray, list[Rule]]:
        """Where plain rules keep people from it, the rules decide, for models blur their edges."""
        unmet, rules = need.unmet(self.weights), list[Rule]()
        while len(rules) < MOST_RULES and (left := unmet & ~self.meeting(rules)).any():
            rule = self._never(need.had, left)
            if rule is None or self.share(rule.mask(self.features) & left, unmet) < 0.15:
                break
            meets = rule.mask(self.features)
            if np.mean(need.chance[meets]) > 4 * need.limit(self.weights):  # it holds by chance
                break
            rules.append(rule)
        ruled = self.meeting(rules)
        if self.share(ruled, unmet) <= 0.5:
            return unmet, []
        blurred = unmet & ~ruled
        is_mistaken = self.share(need.had, blurred & need.among) >= need.limit(self.weights)
        is_few = self.share(blurred, unmet) < 1 - NEARLY_ALL
        return (ruled if is_mistaken or is_few else ruled | blurred), rules

    def describing(self, marked: np.ndarray) -> tuple[Rule, ...]:
        """Rules of one or two conditions, added until nearly all of the marked meet one."""
        rules: list[Rule] = []
        while (
            len(rules) < MOST_RULES and self.share(met := self.meeting(rules), marked) < NEARLY_ALL
        ):
            if (first := self.marker(marked, ~met)) is None:
                break
            rule, inside = Rule((first,)), first.mask(self.features) & ~met
            if second := self.marker(marked, inside):
                passes = second.mask(self.features)
                if (
                    self.share(passes, inside & marked)
                    > 0.8
                    > 2 * self.share(passes, inside & ~marked)
                ):
                    rule &= second
            rules.append(rule)
        return tuple(rules)

    def marker(self, marked: np.ndarray, among: np.ndarray) -> Condition | None:
        """The condition that holds for the most of the marked and the fewest of the others."""
        ones, others = self.weights * (among & marked), self.weights * (among & ~marked)
        if not ones.any() or not others.any():
            return None
        return self._best(ones / ones.sum(), others / others.sum(), lambda yes, no: yes - no)

    def _never(self, had: np.ndarray, wanted: np.ndarray) -> Rule | None:
        """A rule that nobody who `had` it meets, and many of the `wanted` do."""

        def widest(rule: Rule) -> Rule | None:
            inside = rule.mask(self.features)
            # Among conditions that take in the same wanted people, the widest is the true edge.
            sizes = self.weights * inside * (wanted + 0.01)
            found = self._best(sizes, (had & inside) * 1.0, lambda size, count: size * (count == 0))
            return rule & found if found else None

        def coverage(rule: Rule | None) -> float:
            return self.share(rule.mask(self.features), wanted) if rule else 0.0

        first = self.marker(wanted, np.ones(len(had), bool))
        single, pair = widest(Rule()), widest(Rule((first,))) if first else None
        return pair if coverage(pair) > 2 * coverage(single) else single

    def _best(
        self,
        ones: np.ndarray,
        others: np.ndarray,
        score: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> Condition | None:
        """The condition on one column with the best `score` of its people's two sums."""
        best, best_score, bins = None, 0.0, self.bins
        for j, codes in enumerate(self.codes):
            sums = np.array([np.bincount(codes, each, 256) for each in (ones, others)])
            order = np.arange(bins.sizes[j])
            if bins.nominal[j]:
                order = np.argsort(sums[1, order] / np.maximum(sums[0, order], 1e-12))
            for run, missing in product((order, order[::-1]), (False, True)):
                totals = np.column_stack([missing * sums[:, MISSING], sums[:, run]]).cumsum(1)
                if (scores := score(totals[0], totals[1])).max() > best_score + 1e-9:
                    best = bins.condition(j, run[: scores.argmax()], missing)
                    best_score = scores.max()
        return best
