"""Whom to treat: the advice that follows from the verdict, and policy trees on a split."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import ArmScores, of_arms
from forwhom.cohort.cohort import Cohort
from forwhom.core.errors import InputError
from forwhom.core.result import Result
from forwhom.core.seeds import derive
from forwhom.policy.targeting import ScoreRule, without_few
from forwhom.policy.tree import PolicyTree, action_costs
from forwhom.policy.value import PolicyComparison, untargeted_gain
from forwhom.policy.written import follow_rule
from forwhom.report import policies as report
from forwhom.report.blocks import Section
from forwhom.report.wording import Wording
from forwhom.study.advice import BY_SCORE, BY_SUBGROUP, Advice, Choice, advise
from forwhom.study.analysis import Analysis
from forwhom.study.for_whom import OWN_RULE, can_search
from forwhom.study.leading import searched_columns, thinned
from forwhom.study.options import AnalyzeOptions
from forwhom.study.part import Part
from forwhom.study.stage import Sample, Stage

RANKING = "Treat if benefit"
_DOSE = "A rule, cost or budget needs a choice of arms, and this treatment is a dose. Leave it out."
COLUMNS = {1: 200, 2: 30, 3: 12}  # by depth, how many of the leading modifiers a tree reads


@dataclass(frozen=True, eq=False)
class OnSplit:
    """Rules learnt on the discovery people, and valued on the confirmation people."""

    comparison: PolicyComparison
    trees: dict[str, PolicyTree]
    ranking: ScoreRule


@dataclass(frozen=True, eq=False, repr=False)
class Policies(Result):
    """A dose has no `advice`, and a small study nothing `on_split`."""

    analysis: Analysis
    advice: Advice | None = None
    on_split: OnSplit | None = None

    @property
    def comparison(self) -> PolicyComparison | None:
        """Every policy. Those learnt on a split come last, and are never the one recommended."""
        if self.advice is None or self.on_split is None:
            return self.advice.comparison if self.advice else None
        split = (self.on_split.comparison[name] for name in (*self.trees, RANKING))
        return replace(self.advice.comparison, policies=(*self.advice.comparison.policies, *split))

    @property
    def trees(self) -> dict[str, PolicyTree]:
        return self.on_split.trees if self.on_split else {}

    def to_frame(self) -> pd.DataFrame:
        return self.comparison.to_frame() if self.comparison else pd.DataFrame()

    def __repr__(self) -> str:
        return repr(self.comparison) if self.comparison else "No policies: the treatment is a dose."

    def evaluate(self, rule: Any, everyone: bool = False) -> PolicyComparison:
        """Value a rule of your own beside the untargeted policies, on the confirmation people.

        `rule` is text such as "age >= 60 and ward = A|C", a function of the covariates' DataFrame,
        a fitted `PolicyTree`, or one arm for each row of the study's table. Use `everyone` only
        for a rule that was fixed before you saw any results. A study with no split uses everyone.
        """
        whole, split = self.analysis.adjusted.targeted, self.analysis.split
        sample = whole if everyone or split is None else split.confirmation
        rules = {OWN_RULE: _follow(rule, whole.cohort, sample.cohort)}
        return _choice(self.analysis).compare(sample.scores, rules)

    def assign(self, name: str, X: Any) -> np.ndarray:
        """The arm, as a position, that a learnt rule gives each new person."""
        rules: dict[str, Any] = {**self.trees, RANKING: self.on_split and self.on_split.ranking}
        if self.advice:
            rules |= {BY_SUBGROUP: self.advice.by_subgroup, BY_SCORE: self.advice.by_score}
        if rules.get(name) is None:
            raise InputError(f"There is no learnt rule {name!r}. Take a name from the table.")
        return rules[name].predict(X)

    def to_dict(self) -> list[dict[str, Any]]:
        if self.comparison is None:
            return []
        rules, advice = self._descriptions(self.analysis.wording), self.comparison.recommended
        halved = {*self.trees, RANKING}
        return [
            {
                **each.to_dict(),
                "recommended": each.name == advice,
                "rule": rules.get(each.name),
                "valued_on": "confirmation"
                if each.name in halved or self._is_later
                else "everyone",
            }
            for each in self.comparison.policies
        ]

    def sections(self, wording: Wording) -> list[Section]:
        if self.advice is None:
            return [report.dose_section()]
        rules = self._descriptions(wording)
        sections = [report.section(self.advice.comparison, rules, self._is_later, wording)]
        if self.on_split:
            sections.append(
                report.trees_section(self.on_split.comparison, self.trees, rules, wording)
            )
        return sections

    @property
    def _is_later(self) -> bool:
        return self.analysis.found["verdict"].on_later_people

    def _descriptions(self, wording: Wording) -> dict[str, str]:
        options, advice = self.analysis.options, self.advice
        found = {OWN_RULE: f"{options.rule}."} if options.rule else {}
        if advice and advice.by_subgroup:
            found[BY_SUBGROUP] = report.describe_subgroups(advice.by_subgroup, wording)
        scored = {
            BY_SCORE: advice and advice.by_score,
            RANKING: self.on_split and self.on_split.ranking,
        }
        for name, rule in scored.items():
            if rule:
                found[name] = report.describe_ranking(rule.threshold, bool(options.cost), wording)
        return found | {name: report.describe(tree.rules_) for name, tree in self.trees.items()}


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


def run(analysis: Analysis) -> Policies:
    whole, verdict, options = (
        analysis.adjusted.targeted,
        analysis.found["verdict"],
        analysis.options,
    )
    if not isinstance(whole.scores, ArmScores):
        return Policies(analysis)
    choice, sample, earlier = _choice(analysis), whole, None
    if verdict.on_later_people:
        discovery, sample = analysis.stage.discovery, analysis.stage.confirmation
        earlier = discovery.scores, discovery.modifiers
    own = {OWN_RULE: _follow(options.rule, whole.cohort, sample.cohort)} if options.rule else {}
    own = {name: without_few(arms, options.min_cell) for name, arms in own.items()}
    advice = advise(verdict, choice, (sample.scores, sample.modifiers), own, earlier)
    if analysis.target != "all" and not verdict.on_later_people:
        advice = replace(advice, comparison=_with_targets_lead(advice.comparison, analysis))
    if analysis.wording.no_advice:
        advice = replace(advice, comparison=replace(advice.comparison, recommended=None))
    return Policies(analysis, advice, _on_split(analysis.split, choice) if analysis.split else None)


def _with_targets_lead(found: PolicyComparison, analysis: Analysis) -> PolicyComparison:
    """Weights only approximate a target's average, which the summary must not contradict."""
    moved = np.subtract(found[found.untargeted].shares, found[found.runner_up].shares)
    scores = of_arms(analysis.sample.scores)
    lead = untargeted_gain(scores, moved, found.benefit_sign, found.costs, analysis.target)
    return replace(found, lead=lead)


def recommended_arms(found: Policies, sample: Sample) -> np.ndarray | None:
    """What the recommended rule gives each of these people, if there is one."""
    if found.advice is None or (name := found.advice.comparison.recommended) is None:
        return None
    cohort = sample.cohort
    if name == OWN_RULE:
        return _follow(found.analysis.options.rule, cohort, cohort)
    return found.assign(name, cohort.features)


def _choice(analysis: Analysis) -> Choice:
    cohort, options = analysis.sample.cohort, analysis.options
    return Choice(
        analysis.wording.arms,
        cohort.outcome.better,
        cohort.outcome.benefit_sign,
        _costs(options.cost, _arms(cohort)),
        options.budget,
        options.min_cell,
        derive(options.seed, "policies"),
    )


def _on_split(stage: Stage, choice: Choice) -> OnSplit:
    held, found = stage.confirmation, thinned(stage.discovery, stage.seed("policies"))
    trees = {f"Tree of depth {depth}": _tree(stage, found, depth) for depth in COLUMNS}
    rules = {name: tree.predict(held.modifiers) for name, tree in trees.items()}
    ranking = ScoreRule(stage.effect_models, choice.benefit_sign, choice.costs)
    for sample in (found, held):
        effects = ranking.effects(sample.cohort.features)
        ranking = ranking.within(choice.budget, effects, sample.scores.design.weights)
    rules[RANKING] = ranking.choose(effects)
    rules = {name: without_few(arms, choice.min_cell) for name, arms in rules.items()}
    comparison = replace(choice.compare(held.scores, rules), recommended=None)
    return OnSplit(comparison, trees, ranking)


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


def _follow(rule: Any, whole: Cohort, cohort: Cohort) -> np.ndarray:
    """What a user's rule gives each person of the `cohort`, which is part of the `whole`."""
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
    run,
    lambda found, analysis: found.sections(analysis.wording),
    lambda found, analysis: {"policies": found},
    can_search,
    {"policies": []},
)
