"""Whom to treat: the policies side by side, the recommendation, and the trees."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from forwhom.policy.targeting import SubgroupRule
from forwhom.policy.tree import PolicyRules, PolicyTree
from forwhom.policy.value import CURRENT, EVERYONE, NO_ONE, PolicyComparison
from forwhom.report import style
from forwhom.report.blocks import (
    Block,
    Bullets,
    Figure,
    Folded,
    Paragraph,
    Question,
    Section,
    Table,
)
from forwhom.report.diagrams import draw_tree, tree_height
from forwhom.report.numbers import listing, p_phrase, p_value, percent
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording

TITLE = "Whom to treat"


@draws(PolicyRules)
def draw_rules(result: PolicyRules, ax: Any) -> None:
    chosen = [leaf.action for _, leaf in result.root.leaves()]
    colors = [style.ARMS[k % len(style.ARMS)] for k in chosen]
    draw_tree(ax, result.root, [result.actions[k] for k in chosen], colors)


@draws(PolicyComparison)
def draw_policies(result: PolicyComparison, ax: Any, wording: Wording = NEUTRAL) -> None:
    names = [
        f"{_label(each.name, wording)} ({percent(each.share_treated)})" for each in result.policies
    ]
    colors = [
        style.BENEFIT
        if p.name == result.recommended
        else style.GREY
        if p.p_value is None
        else style.BLUE
        for p in result.policies
    ]
    gains = [each.gain_in_budget or each.gain for each in result.policies]
    over = _label(result.untargeted if result.budget else result.benchmark, wording)
    views = (
        ([each.value for each in result.policies], wording.level_label, None),
        (gains, f"{_gain_label(result, wording)} over “{over}”", 0.0),
    )
    for panel, (estimates, label, null) in zip(
        style.panels(ax, 2, share_y=True), views, strict=True
    ):
        rows = dict(zip(names, map(wording.scaled, estimates), strict=True))
        style.forest(panel, rows, style.wrap(label, 32), null, colors)
        panel.set_xlabel(style.wrap(label, 32))
        # The table has the numbers, and two panels leave no room for them.
        for text in list(panel.texts):
            text.remove()


def _label(name: str, wording: Wording) -> str:
    """Where the reference is a treatment too, giving it to all is not treating no one."""
    if wording.arms == NEUTRAL.arms or not name.startswith((NO_ONE, EVERYONE)):
        return name
    arm = wording.control if name == NO_ONE else name.partition(": ")[2] or wording.treated
    return f"Everyone gets {arm}"


def _gain_label(result: PolicyComparison, wording: Wording) -> str:
    label = "Gain net of cost" if any(result.costs) else "Gain"
    return f"{label}, {wording.unit}," if wording.unit else label


def action_names(wording: Wording) -> tuple[str, ...]:
    return ("do not treat", "treat") if wording.arms == NEUTRAL.arms else wording.arms


def describe(rules: PolicyRules) -> str:
    """A tree in brief: its commonest action is what is left when the others have been named."""
    leaves = rules.root.leaves()
    usual = max(range(len(rules.actions)), key=[leaf.action for _, leaf in leaves].count)
    pairs = zip(rules.sentences(), leaves, strict=True)
    named = [sentence for sentence, (_, leaf) in pairs if leaf.action != usual]
    return " ".join([*named, f"Otherwise: {rules.actions[usual]}."] if named else rules.sentences())


def describe_subgroups(rule: SubgroupRule, wording: Wording) -> str:
    actions, sentences = action_names(wording), []
    for met, unmet, arm in rule.exceptions():
        unless = f", unless {listing(map(str, unmet), last='or')}" if unmet else ""
        sentences.append(f"If {' and '.join(map(str, met))}{unless}: {actions[arm]}.")
    usual = f"{'Otherwise' if sentences else 'For everyone'}: {actions[rule.arms[0]]}."
    return " ".join([*sentences, usual])


def describe_ranking(threshold: float, has_cost: bool, wording: Wording) -> str:
    give = "Give the most promising treatment to" if wording.has_several else "Treat"
    above = wording.amount(threshold) if threshold else "zero"
    net = ", net of cost," if has_cost else ""
    return f"{give} those whose predicted benefit{net} is above {above}."


def dose_section() -> Section:
    why = "Policies choose among arms, so none is compared for a dose. See the dose-response curve."
    return Section("policies", TITLE, [Paragraph(why)], detail=True)


def section(
    result: PolicyComparison, descriptions: Mapping[str, str], on_later: bool, wording: Wording
) -> Section:
    """`descriptions` are the rules'. With `on_later`, only the later people valued them."""
    answer = _verdict(result, descriptions, on_later, wording)
    tried = [each.name for each in result.policies if each.name in descriptions]
    how = (
        "Rules were learnt on the earlier people, and the figures below are of the later ones "
        "alone."
        if on_later
        else "Policies are valued on everyone. A subgroup's rule is corrected for the search, and "
        "the score, from a smooth additive model, is judged on people left out of its fit."
    )
    figure = Figure(
        "policies",
        "What each policy would achieve",
        lambda ax: draw_policies(result, ax, wording),
        "With 95% intervals, and the share treated in brackets. Judge by the gains, which compare "
        "two policies in the same people. Targeted rules are blue, and a recommended one green.",
        style.rows_height(len(result.policies)) + 0.3,
    )
    rules = [Paragraph(descriptions[name], lead=f"{name}.") for name in tried]
    blocks: list[Block] = [
        Paragraph(answer),
        Paragraph(f"{how} {_terms(result, wording)}"),
        _table("policies", "Policies compared", result, wording),
        Folded("The policies in a figure, and the rules tried", [figure, *rules]),
    ]
    methods = [
        "Treatment rules followed from any confirmed subgroups and from a cross-validated additive "
        "model of the effect. A rule was recommended only if the effect was shown to vary and the "
        "rule's doubly robust value exceeded that of every untargeted policy, allowing for the "
        "search."
    ]
    is_detail = result.recommended is None  # then the answer says it all
    return Section("policies", TITLE, blocks, [answer], methods, Question.WHOM_TO_TREAT, is_detail)


def trees_section(
    result: PolicyComparison,
    trees: Mapping[str, PolicyTree],
    descriptions: Mapping[str, str],
    wording: Wording,
) -> Section:
    """Supporting detail: rules from the discovery people, valued on the confirmation people."""
    detail: list[Block] = [
        _table("policy-trees", "Policies on the confirmation people", result, wording)
    ]
    seen: dict[Any, str] = {}
    for name in (each.name for each in result.policies if each.name in descriptions):
        root = trees[name].rules_.root if name in trees else None
        if root is None or not root.children:
            detail.append(Paragraph(descriptions[name], lead=f"{name}."))
        elif (first := seen.setdefault(root, name)) != name:
            detail.append(Paragraph(f"It is the same as “{first}”.", lead=f"{name}."))
        else:
            detail += _tree_blocks(name, trees[name])
    introduction = (
        "These rules were learnt on the discovery people and valued on the confirmation people, so "
        "their figures are of half the study. They are for comparison, and recommend nothing."
    )
    methods = [
        "As a secondary analysis, policy trees of depth 1 to 3 and a ranking by predicted benefit "
        "were learnt on the discovery people and valued on the confirmation people."
    ]
    blocks: list[Block] = [Paragraph(introduction), Folded("The trees, and their values", detail)]
    return Section("policy-trees", "Policy trees", blocks, [], methods, detail=True)


def _verdict(
    result: PolicyComparison,
    descriptions: Mapping[str, str],
    on_later: bool,
    wording: Wording,
) -> str:
    if wording.no_advice:
        return wording.no_advice
    untargeted, runner_up = _label(result.untargeted, wording), _label(result.runner_up, wording)
    net = " net of cost" if any(result.costs) else ""
    if result.recommended:
        rule = result[result.recommended]
        gain = wording.effect(rule.gain_in_budget or rule.gain)
        whom = "people" if wording.people == "everyone" else wording.people
        return (
            f"Judged on {wording.outcome} alone, a targeted rule is recommended: “{rule.name}”, "
            f"which treats {percent(rule.share_treated)} of {whom}. It does better than "
            f"“{untargeted}” by {gain} per person{net} "
            f"({p_phrase(rule.p_value or 0)}). {descriptions[rule.name]}"
        )
    opening = "No targeted rule is recommended: none was confirmed to beat one choice for everyone."
    if not result.has_clear_lead:
        return opening
    people = "the later people" if on_later else wording.people
    return (
        f"{opening} In {people}, and judged on {wording.outcome} alone, “{untargeted}” does "
        f"better than “{runner_up}”, by {wording.effect(result.lead)}{net}."
    )


def _terms(result: PolicyComparison, wording: Wording) -> str:
    terms = ["The values weigh this one outcome only, and hold only if no confounder was missed."]
    if any(result.costs):
        costs = [wording.amount(c) + wording.for_arm(k) for k, c in enumerate(result.costs) if k]
        terms.append(f"Treating a person is taken to cost the equivalent of {listing(costs)}.")
    if result.budget:
        terms.append(
            f"At most {100 * result.budget:g}% may be treated, so a rule must beat both treating "
            "no one and giving out those places by lot."
        )
    return " ".join(terms)


def _table(name: str, caption: str, result: PolicyComparison, wording: Wording) -> Table:
    policies, gain = result.policies, _gain_label(result, wording)
    columns: dict[str, list[Any]] = {
        "Policy": [
            _label(each.name, wording)
            + ("" if each.affordable or each.name == CURRENT else " (over budget)")
            for each in policies
        ],
        "Treated": [percent(each.share_treated) for each in policies],
        f"{wording.level_label} (95% CI)": [wording.scaled(each.value) for each in policies],
        f"{gain} over “{_label(result.benchmark, wording)}” (95% CI)": [
            None if each.name == result.benchmark else wording.scaled(each.gain)
            for each in policies
        ],
    }
    if result.budget and result.untargeted != result.benchmark:
        columns[f"Over “{_label(result.untargeted, wording)}” (95% CI)"] = [
            None
            if each.name == result.untargeted
            else wording.scaled(each.gain_in_budget or each.gain)
            for each in policies
        ]
    columns["Corrected p"] = [None if p.p_value is None else p_value(p.p_value) for p in policies]
    note = (
        "A gain above zero is better. The p-values are for beating every untargeted policy that "
        "can be afforded, and allow for the rules tried."
    )
    return Table(name, caption, pd.DataFrame(columns), note)


def _tree_blocks(name: str, tree: PolicyTree) -> list[Block]:
    grid = "" if tree.exact_ else " and a grid of splits"
    limits = f"It is the best in discovery on {tree.n_features_in_} covariates{grid}."
    if any("look-ahead" in each for each in tree.caveats_):
        limits = "Under the budget, its third level was chosen by look-ahead."
    figure = Figure(
        f"policy-{name}",
        name,
        lambda ax: draw_rules(tree.rules_, ax),
        limits,
        tree_height(tree.rules_.root),
    )
    return [figure, Bullets(tree.rules_.sentences())]
