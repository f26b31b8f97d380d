"""The rules that may be recommended: the user's own, the subgroups', and the smooth model's."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from forwhom.data.features import Features
from forwhom.policy.targeting import ScoreRule, SubgroupRule, without_few
from forwhom.policy.value import PolicyComparison, Searched, compare_policies
from forwhom.subgroups.verdict import Verdict

BY_SUBGROUP, BY_SCORE = "Treat by subgroup", "Treat by score"


@dataclass(frozen=True, eq=False)
class Choice:
    """What a choice among arms is made on. `costs` are each arm's, beyond the reference's."""

    arms: tuple[str, ...]
    better: Literal["lower", "higher"]
    benefit_sign: int
    costs: np.ndarray
    budget: float | None = None
    min_cell: int = 11
    seed: int = 0

    def compare(
        self, scores: Any, rules: dict[str, np.ndarray], searched: Searched | None = None
    ) -> PolicyComparison:
        return compare_policies(
            scores,
            rules,
            self.better,
            arms=self.arms,
            cost=self.costs,
            budget=self.budget,
            seed=self.seed,
            searched=searched,
        )


@dataclass(frozen=True, eq=False)
class Advice:
    comparison: PolicyComparison
    by_subgroup: SubgroupRule | None = None
    by_score: ScoreRule | None = None


def advise(
    verdict: Verdict,
    choice: Choice,
    people: tuple[Any, Features],
    fixed: dict[str, np.ndarray],
    earlier: tuple[Any, Features] | None = None,
) -> Advice:
    """Value the `fixed` rules and the verdict's on these `people`: their scores and modifiers.

    Where the search saw only `earlier` people, the rules are learnt from those alone.
    """
    (scores, features), rules, search = people, dict(fixed), verdict.search
    by_subgroup = by_score = None
    if verdict.subgroups:
        seen, columns = earlier or people
        by_subgroup = SubgroupRule.fit(
            [each.rule for each in verdict.subgroups],
            columns,
            choice.benefit_sign * seen.values - choice.costs,
            seen.design.weights,
            choice.budget,
            max(choice.min_cell, 20),
        )
        rules[BY_SUBGROUP] = by_subgroup.predict(features)
    if search:
        by_score = ScoreRule(search.models, choice.benefit_sign, choice.costs)
        # Each person is judged by a model of the others, and the final model is of them all.
        effects = by_score.effects(features) if earlier else [m.held_out for m in search.models]
        by_score = by_score.within(choice.budget, effects, scores.design.weights)
        rules[BY_SCORE] = without_few(by_score.choose(effects), choice.min_cell)

    def bias(name: str, influence: np.ndarray) -> float:
        picked = [each.selection for each in verdict.subgroups] if name == BY_SUBGROUP else []
        return sum(each.bias(influence, scores.design) for each in picked if each)

    choices = {BY_SUBGROUP: by_subgroup.n_choices} if by_subgroup and not earlier else {}
    searched = Searched(1.0 if verdict.p_value is None else verdict.p_value, bias, choices)
    return Advice(choice.compare(scores, rules, searched), by_subgroup, by_score)
