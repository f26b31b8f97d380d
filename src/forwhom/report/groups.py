"""Effects in groups that were chosen in advance, and the tables that all groups share."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Section, Table
from forwhom.report.disclosure import Counts
from forwhom.report.numbers import p_phrase, p_value
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording
from forwhom.subgroups.compare import MIN_CLUSTERS, MIN_PER_ARM, GroupEffects

MOST_CONTRASTS = 28


def benefit_sign(wording: Wording) -> int:
    """For marking an axis. A result plotted alone does not know which way is better."""
    return 0 if wording is NEUTRAL or wording.no_advice else wording.benefit_sign


@draws(GroupEffects)
def draw_groups(result: GroupEffects, ax: Any, wording: Wording = NEUTRAL) -> None:
    _draw_many([result], ax, wording)


def _draw_many(results: Sequence[GroupEffects], ax: Any, wording: Wording) -> None:
    rows: dict[str, Estimate | None] = {}
    for k, result in enumerate(results):
        # Trailing spaces keep apart the groups of two columns that share a label.
        rows[result.name + " " * k] = None
        rows |= {name + " " * k: wording.scaled(each) for name, each in result.effects.items()}
    style.forest(ax, rows, wording.effect_label, benefit_sign=benefit_sign(wording))


def effects_table(
    name: str, caption: str, result: GroupEffects, wording: Wording, folded: bool = False
) -> Table:
    groups = result.groups
    columns: dict[str, list[Any]] = {"People": [group.size for group in groups]}
    for arm, label in enumerate(wording.arms):
        heading = wording.terms.if_arm.format(arm=label)
        columns[heading] = [
            g.means[arm].estimate * wording.scale if g.means else None for g in groups
        ]
    columns[wording.effect_heading] = [g.effect and wording.scaled(g.effect) for g in groups]
    notes = []
    if wording.arms:
        notes.append(f"Each arm's column is the {wording.measure} if the whole group had that arm.")
    if result.p_value is not None:
        notes.append(f"Test of equal effects, in this table alone: {p_phrase(result.p_value)}.")
    if result.trend:
        step = wording.effect(result.trend)
        notes.append(f"Test of trend: {step} a group, {p_phrase(result.trend.p_value)}.")
    if result.has_ratios:
        columns["Ratio (95% CI)"] = [group.ratio for group in groups]
        if result.ratio_p_value is not None:
            notes.append(f"Test of equal ratios: {p_phrase(result.ratio_p_value)}.")
        if any(group.effect and not group.ratio for group in groups):
            notes.append("A ratio needs events in both arms.")
    if len(result.effects) < len(groups):
        notes.append(
            f"An estimate needs {MIN_PER_ARM} people in each arm and, with clusters, "
            f"{MIN_CLUSTERS} clusters."
        )
    frame = pd.DataFrame({"Group": [group.label for group in groups], **columns})
    return Table(name, caption, frame, " ".join(notes), counts=["People"], folded=folded)


def contrasts_tables(
    name: str, caption: str, result: GroupEffects, wording: Wording
) -> list[Table]:
    """The table of differences between groups, if there are any."""
    shown, note = list(result.contrasts), "Each interval stands alone."
    if len(shown) > 1:
        note += f" The p-values allow for all {len(shown)} pairs ({result.correction.title()})."
    if len(shown) > MOST_CONTRASTS:
        shown = sorted(shown, key=lambda each: each.difference.p_value)[:MOST_CONTRASTS]
        note += " These are the clearest; results.json has them all."
    frame = pd.DataFrame(
        {
            "Group": [each.first for each in shown],
            "Against": [each.second for each in shown],
            wording.effect_heading.replace("Effect", "Difference in effect", 1): [
                wording.scaled(each.difference) for each in shown
            ],
            "Corrected p": [p_value(each.corrected_p) for each in shown],
        }
    )
    return [Table(name, caption, frame, note, folded=True)] if shown else []


def as_dict(result: GroupEffects) -> dict[str, Any]:
    """For results.json."""
    return {
        "name": result.name,
        "p_value": result.p_value,
        "ratio_p_value": result.ratio_p_value,
        "trend": result.trend,
        "people": Counts([group.size for group in result.groups]),
        "groups": [
            {"label": g.label, "effect": g.effect, "arm_means": g.means, "ratio": g.ratio}
            for g in result.groups
        ],
        "correction": result.correction,
        "contrasts": [vars(each) for each in result.contrasts],
    }


def span(result: GroupEffects, link: str, wording: Wording) -> str:
    """Such as "from 1 kg (95% CI ...) for men to 3 kg (95% CI ...) for women"."""
    effects = result.effects
    low, *_, high = sorted(effects, key=lambda label: effects[label].estimate)
    return "from {} to {}".format(
        *(f"{wording.effect(effects[k])} {link} {k}" for k in (low, high))
    )


def named_section(named: Sequence[GroupEffects], wording: Wording) -> Section:
    """The detail behind the verdict, which has already said whether these groups differ."""
    figure = Figure(
        "named-groups",
        "The effect in each named group",
        lambda ax: _draw_many(named, ax, wording),
        "With 95% intervals. To judge whether groups differ, see the verdict above, and not "
        "whether each interval excludes zero.",
        style.rows_height(sum(len(result.effects) + 1 for result in named)),
    )
    blocks: list[Block] = [figure]
    for result in named:
        name, caption = f"groups-{result.name}", f"The effect by {result.name}"
        blocks.append(effects_table(name, caption, result, wording, folded=True))
        caption = f"Differences between groups of {result.name}"
        blocks += contrasts_tables(f"{name}-differences", caption, result, wording)
    methods = [
        "Effects in prespecified groups were means of the scores, compared by a Wald test for each "
        "variable and, if its groups were ordered, a test of trend (Holm-corrected across "
        f"variables), and in pairs with the {named[0].correction.title()} correction."
    ]
    return Section("named-groups", wording.titled("Groups chosen in advance"), blocks, [], methods)


def baseline_section(baseline: GroupEffects, wording: Wording) -> Section:
    risk = wording.terms.baseline[wording.is_good]
    quarters = (
        f"People are ranked by the {wording.measure} expected {wording.untreated}, from a model "
        "that never saw their own outcome."
    )
    blocks: list[Block] = [
        Figure(
            "baseline-risk",
            f"The effect by {risk}",
            lambda ax: _draw_baseline(baseline, ax, wording),
            quarters,
            style.rows_height(5),
        ),
        effects_table("baseline-risk", f"Quarters of {risk}", baseline, wording),
        *contrasts_tables(
            "baseline-risk-differences", "Differences between quarters", baseline, wording
        ),
    ]
    methods = ["Effects were also estimated by quartile of the cross-fitted baseline outcome."]
    title = wording.titled(f"The effect by {risk}")
    return Section("baseline-risk", title, blocks, [], methods, detail=True)


def _draw_baseline(result: GroupEffects, ax: Any, wording: Wording) -> None:
    rows = {name: wording.scaled(each) for name, each in result.effects.items()}
    style.forest(ax, rows, wording.effect_label, benefit_sign=benefit_sign(wording))
