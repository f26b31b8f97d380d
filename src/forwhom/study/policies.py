"""Whom to treat: rules learnt on the discovery people, valued on the confirmation people."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import ArmScores
from forwhom.cohort.cohort import Cohort
from forwhom.core.errors import InputError
from forwhom.policy.ranking import benefit_threshold, treat_above
from forwhom.policy.tree import PolicyTree, action_costs
from forwhom.policy.value import PolicyComparison, compare_policies
from forwhom.policy.written import follow_rule
from forwhom.report import policies as report
from forwhom.report.blocks import Section
from forwhom.report.wording import Wording
from forwhom.study.analysis import is_split
from forwhom.study.leading import searched_columns, thinned
from forwhom.study.options import AnalyzeOptions
from forwhom.study.part import Part
from forwhom.study.stage import Sample, Stage

RANKING, OWN = "Treat if benefit", "Your rule"
_DOSE = "A rule, cost or budget needs a choice of arms, and this treatment is a dose. Leave it out."
COLUMNS = {1: 200, 2: 30, 3: 12}  # by depth, how many of the leading modifiers a tree reads


@dataclass(frozen=True, eq=False, repr=False)
class Policies:
    """A dose has no `comparison`. The ranking rule treats predicted benefits above `threshold`."""

    stage: Stage
    comparison: PolicyComparison | None
    trees: dict[str, PolicyTree]
    threshold: float = 0.0
    overall: PolicyComparison | None = None  # the untargeted policies, which need no split

    def __repr__(self) -> str:
        return repr(self.comparison) if self.comparison else "No policies: the treatment is a dose."

    def evaluate(self, rule: Any, everyone: bool = False) -> PolicyComparison:
        """Value a rule of your own beside the untargeted policies, on the confirmation people.

        `rule` is text such as "age >= 60 and ward = A|C", a function of the covariates' DataFrame,
        a fitted `PolicyTree`, or one arm for each row of the study's table. Use `everyone` only
        for a rule that was fixed before you saw any results.
        """
        sample = self.stage.whole if everyone else self.stage.confirmation
        return _compare(self.stage, sample, {OWN: _follow(rule, self.stage, sample)})

    def assign(self, name: str, X: Any) -> np.ndarray:
        """The arm, as a position, that a learnt rule gives each new person."""
        if name in self.trees:
            return self.trees[name].predict(X)
        if name != RANKING or not self.trees:
            raise InputError(f"There is no learnt rule {name!r}. Take a name from the table.")
        return treat_above(_net_benefits(self.stage, X), self.threshold)

    def to_dict(self) -> list[dict[str, Any]]:
        if self.comparison is None:
            return []
        rules = self._descriptions(Wording.of(self.stage.whole.cohort))
        advice = self.comparison.recommended
        return [
            {**each.to_dict(), "recommended": each.name == advice, "rule": rules.get(each.name)}
            for each in self.comparison.policies
        ]

    def sections(self, wording: Wording) -> list[Section]:
        if self.comparison is None or self.overall is None:
            return [report.dose_section()]
        rules = self._descriptions(wording)
        return [report.section(self.comparison, self.overall, self.trees, rules, wording)]

    def _descriptions(self, wording: Wording) -> dict[str, str]:
        options = self.stage.options
        own = {OWN: f"{options.rule}."} if options.rule else {}
        trees = {name: report.describe(tree.rules_) for name, tree in self.trees.items()}
        ranking = report.describe_ranking(self.threshold, bool(options.cost), wording)
        return {**own, **trees, RANKING: ranking}


def check(cohort: Cohort, options: AnalyzeOptions) -> None:
    """Refuse a faulty rule or cost before anything is fitted."""
    if options.rule or options.cost or options.budget:
        _costs(options.cost, _arms(cohort))
    if options.rule:
        follow_rule(options.rule, cohort.features, cohort.treatment.arms)


def _arms(cohort: Cohort) -> tuple[str, ...]:
    if cohort.treatment.is_dose:
        raise InputError(_DOSE)
    return cohort.treatment.arms


def run(stage: Stage) -> Policies:
    if not isinstance(stage.whole.scores, ArmScores):
        return Policies(stage, None, {})
    held, options = stage.confirmation, stage.options
    found = thinned(stage.discovery, stage.seed("policies"))
    rules = {OWN: _follow(options.rule, stage, held)} if options.rule else {}
    trees = {f"Tree of depth {depth}": _tree(stage, found, depth) for depth in COLUMNS}
    rules |= {name: tree.predict(held.modifiers) for name, tree in trees.items()}
    benefits = [_net_benefits(stage, sample.cohort.features) for sample in (found, held)]
    threshold = max(
        benefit_threshold(each, sample.scores.design.weights, options.budget)
        for each, sample in zip(benefits, (found, held), strict=True)
    )
    rules[RANKING] = treat_above(benefits[1], threshold)
    rules = {name: _without_few(arms, options.min_cell) for name, arms in rules.items()}
    overall = _compare(stage, stage.whole, {})
    return Policies(stage, _compare(stage, held, rules), trees, threshold, overall)


def _compare(stage: Stage, sample: Sample, rules: dict[str, np.ndarray]) -> PolicyComparison:
    return compare_policies(
        sample.scores,
        rules,
        stage.benefit_sign,
        arms=Wording.of(sample.cohort).arms,
        cost=_costs(stage.options.cost, sample.cohort.treatment.arms),
        budget=stage.options.budget,
        seed=stage.seed("policies"),
    )


def _costs(cost: float | dict[str, float], arms: tuple[str, ...]) -> np.ndarray:
    """Each arm's cost beyond the reference's."""
    if not isinstance(cost, dict):
        return action_costs(cost, len(arms))
    if unknown := [name for name in cost if name not in arms]:
        raise InputError(f"--cost names {unknown[0]!r}, which is no arm. Use: {', '.join(arms)}.")
    return np.array([cost.get(arm, 0.0) - cost.get(arms[0], 0.0) for arm in arms])


def _tree(stage: Stage, found: Sample, depth: int) -> PolicyTree:
    """Under a budget, tighten until it holds for the confirmation people's covariates too."""
    options, held = stage.options, stage.confirmation
    features = searched_columns(stage, found, COLUMNS[depth])
    names = report.action_names(Wording.of(found.cohort))
    rewards = pd.DataFrame(stage.benefit_sign * found.scores.values, columns=names)
    tree = PolicyTree(
        depth,
        min_leaf_size=max(25, options.min_cell, len(features) // 50),
        cost=_costs(options.cost, found.cohort.treatment.arms),
        budget=options.budget,
        max_bins=16 if depth == 3 and len(features) < 4000 else 32,
        max_levels=5,
        n_jobs=options.jobs,
    )
    while True:
        tree.fit(features, rewards, found.scores.design.weights)
        own, other = (
            s.scores.design.linearize(tree.predict(s.modifiers) > 0)[0] for s in (found, held)
        )
        if options.budget is None or other <= options.budget + 1e-12:
            return tree
        tree.set_params(budget=own * min(options.budget / other, 0.98))


def _net_benefits(stage: Stage, X: Any) -> np.ndarray:
    effects = np.transpose([model.predict(X) for model in stage.effect_models])
    costs = _costs(stage.options.cost, stage.whole.cohort.treatment.arms)
    return stage.benefit_sign * effects - costs[1:]


def _without_few(arms: np.ndarray, min_cell: int) -> np.ndarray:
    """A few people whom a rule singles out get its commonest arm: its figures would expose them."""
    sizes = np.bincount(arms)
    return np.where(sizes[arms] < min_cell, sizes.argmax(), arms)


def _follow(rule: Any, stage: Stage, sample: Sample) -> np.ndarray:
    """What a user's rule gives each of these people."""
    cohort, whole = sample.cohort, stage.whole.cohort
    arms, n_rows = _arms(cohort), len(whole) + sum(n for _, n in whole.left_out)
    if isinstance(rule, str):
        return follow_rule(rule, cohort.features, arms)
    if hasattr(rule, "predict") or callable(rule):
        given = np.asarray(getattr(rule, "predict", rule)(cohort.features.to_frame()))
    elif np.ndim(rule) and len(rule) == n_rows:
        given = np.asarray(rule)[cohort.rows]
    else:
        raise InputError(f"Give the rule as text, a function, or an arm for each of {n_rows} rows.")
    is_names = given.ndim == 1 and all(isinstance(each, str) for each in given)
    return pd.Index(arms).get_indexer(given) if is_names else given


PART = Part(
    "policies",
    lambda analysis: run(analysis.stage),
    lambda found, analysis: found.sections(analysis.wording),
    lambda found, analysis: {"policies": found},
    is_split,
    {"policies": []},
)
