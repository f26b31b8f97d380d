"""Whom to treat: the policies side by side, the recommendation, and the trees."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from forwhom.policy.tree import PolicyRules, PolicyTree
from forwhom.policy.value import CURRENT, PolicyComparison
from forwhom.report import style
from forwhom.report.blocks import Block, Bullets, Figure, Folded, Paragraph, Section, Table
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
    names = [f"{each.name} ({percent(each.share_treated)})" for each in result.policies]
    colors = [
        style.BENEFIT
        if p.name == result.recommended
        else style.GREY
        if p.p_value is None
        else style.BLUE
        for p in result.policies
    ]
    gains = [each.gain_in_budget or each.gain for each in result.policies]
    over = result.untargeted if result.budget else result.benchmark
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


def describe_ranking(threshold: float, has_cost: bool, wording: Wording) -> str:
    give = "Give the most promising treatment to" if wording.has_several else "Treat"
    above = wording.amount(threshold) if threshold else "zero"
    net = ", net of cost," if has_cost else ""
    return f"{give} those whose predicted benefit{net} is above {above}."


def dose_section() -> Section:
    why = "Policies choose among arms, so none is compared for a dose. See the dose-response curve."
    return Section("policies", TITLE, [Paragraph(why)])


def section(
    result: PolicyComparison,
    overall: PolicyComparison,
    trees: Mapping[str, PolicyTree],
    descriptions: Mapping[str, str],
    wording: Wording,
) -> Section:
    """`overall` compares the untargeted policies in everyone. `descriptions` are the rules'."""
    answer = _verdict(result, overall, descriptions, wording)
    blocks: list[Block] = [
        Paragraph(answer),
        Paragraph(_terms(result, wording)),
        Figure(
            "policies",
            "What each policy would achieve",
            lambda ax: draw_policies(result, ax, wording),
            "With 95% intervals, and the share treated in brackets. Judge by the gains, which "
            "compare two policies in the same people. Targeted rules are blue, and a recommended "
            "one green.",
            style.rows_height(len(result.policies)) + 0.3,
        ),
        _table(result, wording),
    ]
    others: list[Block] = [
        Paragraph(text, lead=f"{name}.") for name, text in descriptions.items() if name not in trees
    ]
    seen: dict[Any, str] = {}
    for name, tree in trees.items():
        first = seen.setdefault(tree.rules_.root, name)
        if name == result.recommended:
            blocks += _tree_blocks(name, tree, "Recommended.")
        elif first != name or not tree.rules_.root.children:
            same = descriptions[name] if first == name else f"It is the same as “{first}”."
            others.append(Paragraph(same, lead=f"{name}."))
        else:
            others += _tree_blocks(name, tree, "Not recommended: shown for the record.")
    blocks.append(Folded("The rules that were tried", others))
    methods = [
        "Policies were learnt on the discovery people: a rule to treat those predicted to benefit, "
        "and policy trees of depth 1 to 3 by exhaustive search over binned covariates. Their "
        "doubly robust values were estimated on the confirmation people. A rule was recommended "
        "only if it beat every untargeted policy, with Romano-Wolf correction for the rules tried."
    ]
    return Section("policies", TITLE, blocks, [answer], methods)


def _verdict(
    result: PolicyComparison,
    overall: PolicyComparison,
    descriptions: Mapping[str, str],
    wording: Wording,
) -> str:
    net = " net of cost" if any(result.costs) else ""
    if result.recommended:
        rule = result[result.recommended]
        gain = wording.effect(rule.gain_in_budget or rule.gain)
        return (
            f"Judged on {wording.outcome} alone, a targeted rule is recommended: “{rule.name}”, "
            f"which treats {percent(rule.share_treated)} of people. It does better than "
            f"“{result.untargeted}” by {gain} per person{net}, confirmed on other people "
            f"({p_phrase(rule.p_value or 0)}). {descriptions[rule.name]}"
        )
    opening = "No targeted rule is recommended: none was confirmed to beat treating people alike."
    if overall.lead.lower <= 0:
        return opening
    return (
        f"{opening} In the whole study, and judged on {wording.outcome} alone, "
        f"“{overall.untargeted}” does better than “{overall.runner_up}”, by "
        f"{wording.effect(overall.lead)}{net}."
    )


def _terms(result: PolicyComparison, wording: Wording) -> str:
    terms = [
        "Rules were learnt on the discovery people, and the figures below are of the confirmation "
        "people alone, so they can differ from the whole study's. They weigh this one outcome "
        "only, and hold only if no confounder was missed."
    ]
    if any(result.costs):
        costs = [wording.amount(c) + wording.for_arm(k) for k, c in enumerate(result.costs) if k]
        terms.append(f"Treating a person is taken to cost the equivalent of {listing(costs)}.")
    if result.budget:
        terms.append(
            f"At most {100 * result.budget:g}% may be treated, so a rule must beat both treating "
            "no one and giving out those places by lot."
        )
    return " ".join(terms)


def _table(result: PolicyComparison, wording: Wording) -> Table:
    policies, gain = result.policies, _gain_label(result, wording)
    columns: dict[str, list[Any]] = {
        "Policy": [
            each.name + ("" if each.affordable or each.name == CURRENT else " (over budget)")
            for each in policies
        ],
        "Treated": [percent(each.share_treated) for each in policies],
        f"{wording.level_label} (95% CI)": [wording.scaled(each.value) for each in policies],
        f"{gain} over “{result.benchmark}” (95% CI)": [
            None if each.name == result.benchmark else wording.scaled(each.gain)
            for each in policies
        ],
    }
    if result.budget and result.untargeted != result.benchmark:
        columns[f"Over “{result.untargeted}” (95% CI)"] = [
            None
            if each.name == result.untargeted
            else wording.scaled(each.gain_in_budget or each.gain)
            for each in policies
        ]
    columns["Corrected p"] = [None if p.p_value is None else p_value(p.p_value) for p in policies]
    n_rules = sum(each.p_value is not None for each in policies)
    note = (
        f"A gain above zero is better. The p-values are for beating every untargeted policy that "
        f"can be afforded, and allow for the {n_rules} rules tried."
    )
    return Table("policies", "Policies compared", pd.DataFrame(columns), note)


def _tree_blocks(name: str, tree: PolicyTree, status: str) -> list[Block]:
    grid = "" if tree.exact_ else " and a grid of splits"
    limits = f" It is the best in discovery on {tree.n_features_in_} covariates{grid}."
    if any("look-ahead" in each for each in tree.caveats_):
        limits = " Under the budget, its third level was chosen by look-ahead."
    figure = Figure(
        f"policy-{name}",
        name,
        lambda ax: draw_rules(tree.rules_, ax),
        status + limits,
        tree_height(tree.rules_.root),
    )
    return [figure, Bullets(tree.rules_.sentences())]
