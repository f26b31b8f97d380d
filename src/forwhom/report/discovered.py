"""Groups that the data suggested: the honest tree, and the effect along covariates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.blocks import Block, Bullets, Figure, Folded, Paragraph, Section, Table
from forwhom.report.diagrams import draw_tree, heat_map, tree_height
from forwhom.report.groups import benefit_sign, contrasts_tables, effects_table
from forwhom.report.numbers import decimals_of, interval, number, p_phrase, percent
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording
from forwhom.subgroups.causal_tree import RESAMPLES, CausalTree
from forwhom.subgroups.profiles import EffectProfile


@draws(CausalTree)
def draw_causal_tree(result: CausalTree, ax: Any, wording: Wording = NEUTRAL) -> None:
    places = decimals_of(*map(wording.scaled, result.leaves.effects.values()))
    texts, colors = [], []
    for group in result.leaves.groups:
        effect = group.effect
        shown = interval(wording.scaled(effect), places) if effect else "too few people"
        texts.append(f"{group.label}\n{shown}")
        clear = effect and effect.lower * effect.upper > 0
        way = np.sign(effect.estimate) * benefit_sign(wording) if effect and clear else 0
        colors.append({1: style.BENEFIT, -1: style.HARM, 0: style.GREY}[way])
    draw_tree(ax, result.root, texts, colors)


@draws(EffectProfile)
def draw_effect_profile(result: EffectProfile, ax: Any, wording: Wording = NEUTRAL) -> None:
    (_draw_along if len(result.names) == 1 else _draw_across)(result, ax, wording)


def _series(result: EffectProfile, wording: Wording) -> dict[str, list[Estimate | None]]:
    """The effects to show, by kind. A cell with too few people has neither kind."""
    averages = [group.effect and wording.scaled(group.effect) for group in result.averages.groups]
    series = {"Average among such people": averages}
    if result.at_median is not None:
        rows = (result.at_median[["estimate", "se", "lower", "upper"]] * wording.scale).to_numpy()
        series["At median covariates"] = [
            average and Estimate(*row, p_value=1.0)  # type: ignore[misc]
            for average, row in zip(averages, rows.tolist(), strict=True)
        ]
    return series


def _draw_along(result: EffectProfile, ax: Any, wording: Wording) -> None:
    style.label_rows(ax, result.levels[0])
    ax.axvline(0, color=style.GREY, linewidth=0.7)
    looks = ((style.BLUE, "s", -0.13), (style.ORANGE, "o", 0.13))
    for (name, effects), (color, marker, shift) in zip(
        _series(result, wording).items(), looks, strict=False
    ):
        shown = {y + shift: each for y, each in enumerate(effects) if each}
        ends = [e.lower for e in shown.values()], [e.upper for e in shown.values()]
        ax.hlines(list(shown), *ends, color, linewidth=1.3)
        ax.plot([e.estimate for e in shown.values()], list(shown), marker, color=color, label=name)
    ax.set(xlabel=style.wrap(wording.effect_label, 70), ylabel=style.wrap(result.names[0], 24, 2))
    style.legend(ax)


def _is_crowded(result: EffectProfile) -> bool:
    """Whether the names of a grid's columns would run into each other, unless slanted."""
    return any(len(names) * min(max(map(len, names)), 14) > 42 for names in result.levels[1:])


def _draw_across(result: EffectProfile, ax: Any, wording: Wording) -> None:
    series, shape = _series(result, wording), tuple(map(len, result.levels))
    found = [each for effects in series.values() for each in effects if each]
    places, largest = decimals_of(*found), max((abs(each.estimate) for each in found), default=0)
    for k, (panel, name) in enumerate(
        zip(style.panels(ax, len(series), share_y=True), series, strict=True)
    ):
        effects = series[name]
        shades = [
            e.estimate * wording.benefit_sign / (largest or 1) if e else np.nan for e in effects
        ]
        texts = [
            f"{number(e.estimate, places)}\n({number(e.se, places)})" if e else "" for e in effects
        ]
        ends = (style.HARM, style.BENEFIT) if benefit_sign(wording) else (style.BLUE, style.ORANGE)
        heat_map(
            panel,
            np.reshape(shades, shape),
            np.reshape(texts, shape).tolist(),
            result.levels[0],
            result.levels[1],
            ends,
        )
        if _is_crowded(result):
            names = [style.wrap(level, 22, 1) for level in result.levels[1]]
            panel.set_xticks(
                range(shape[1]), names, rotation=40, ha="right", rotation_mode="anchor"
            )
        panel.set(title=name, xlabel=style.wrap(result.names[1], 40, 2))
        panel.set_ylabel("" if k else style.wrap(result.names[0], 30, 2))


def section(tree: CausalTree, profiles: Sequence[EffectProfile], wording: Wording) -> Section:
    blocks: list[Block] = [Paragraph(_account(tree))]
    if tree.root.children:
        blocks.append(Folded("The tree and its groups", _tree_blocks(tree, wording)))
    if profiles:
        how = Paragraph(
            "The discovery people chose these covariates, and the figures are from the "
            "confirmation people. The average among such people is what treating that group "
            "would do. The figure at median covariates is a forest's prediction for one "
            "made-up person, whose other covariates are all typical; its interval leaves out "
            "the error of smoothing. None of these intervals is corrected for the others."
        )
        along = [how, *(block for each in profiles for block in _profile_blocks(each, wording))]
        title = "The effect along the leading covariates"
        blocks.append(Folded(title, along))
    methods = [
        "As a secondary analysis, an honest causal tree was grown on the discovery people's scores "
        "and pruned by cross-validation. Its leaves' effects were estimated on the confirmation "
        f"people, and compared in pairs with the {tree.leaves.correction.title()} correction."
    ]
    return Section(
        "causal-tree", wording.titled("Groups found by a tree"), blocks, [], methods, detail=True
    )


def _account(tree: CausalTree) -> str:
    if not tree.root.children:
        return "An honest causal tree, grown on half of the people, kept no split."
    return (
        f"An honest causal tree, grown on half of the people, made {len(tree.leaves.groups)} "
        "groups. In the other half, the clearest difference between two of them has "
        f"{p_phrase(tree.p_value)}. This is supporting detail, and no second verdict."
    )


def _rules(tree: CausalTree) -> dict[str, str]:
    pairs = zip(tree.leaves.groups, tree.root.leaves(), strict=True)
    return {group.label: str(rule) for group, (rule, _) in pairs}


def _tree_blocks(tree: CausalTree, wording: Wording) -> list[Block]:
    recurrence = pd.DataFrame(
        [(r.split, percent(r.same_covariate), percent(r.same_split)) for r in tree.recurrence],
        columns=["Split", "Same covariate", "Much the same split"],
    )
    return [
        Figure(
            "causal-tree",
            "The honest causal tree",
            lambda ax: draw_causal_tree(tree, ax, wording),
            f"{wording.effect_label}, with its 95% interval, among the confirmation people, who "
            "had no part in growing the tree. Green is a clear benefit, red a clear harm.",
            tree_height(tree.root),
        ),
        Bullets([f"{label}: {rule}." for label, rule in _rules(tree).items()]),
        effects_table("tree-leaves", "The tree's groups", tree.leaves, wording),
        *contrasts_tables(
            "tree-differences", "Differences between the tree's groups", tree.leaves, wording
        ),
        Table(
            "tree-stability",
            "How often each split recurs",
            recurrence,
            f"In trees regrown to the same size on {RESAMPLES} resamples of the discovery people. "
            "A split that seldom recurs may part real differences, but others would do as well.",
        ),
    ]


def _profile_blocks(result: EffectProfile, wording: Wording) -> list[Block]:
    name, along = result.averages.name, len(result.names) == 1
    caption = f"The effect by {' and '.join(result.names)}"
    groups = result.averages.groups
    frame = pd.DataFrame({"Group": [g.label for g in groups], "People": [g.size for g in groups]})
    for kind, effects in _series(result, wording).items():
        frame[f"{kind} (95% CI)"] = pd.Series(effects, dtype=object)
    note = (
        "With 95% intervals."
        if along
        else f"{wording.effect_label}, and its standard error. Green is benefit, red harm."
    )
    return [
        Figure(
            f"effect-by-{name}",
            caption,
            lambda ax: draw_effect_profile(result, ax, wording),
            f"{note} A blank has too few people."
            if len(result.averages.effects) < len(groups)
            else note,
            style.rows_height(len(result.levels[0]), 0.28 if along else 0.42)
            + (1.1 if _is_crowded(result) else 0.2),
        ),
        # A grid's margins could give a hidden count away, so only a list shows its counts.
        Table(
            f"effect-by-{name}",
            caption,
            frame if along else frame.drop(columns="People"),
            f"{wording.effect_label}.",
            counts=["People"] * along,
            folded=True,
        ),
    ]
