"""Effects in groups that were chosen in advance, and the tables that all groups share."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Heading, Paragraph, Section, Table
from forwhom.report.disclosure import Counts
from forwhom.report.numbers import listing, p_phrase, p_value
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording
from forwhom.subgroups.compare import MIN_CLUSTERS, MIN_PER_ARM, GroupEffects

MOST_CONTRASTS = 28


def benefit_sign(wording: Wording) -> int:
    """For marking an axis. A result plotted alone does not know which way is better."""
    return 0 if wording is NEUTRAL else wording.benefit_sign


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
        "people": Counts([group.size for group in result.groups]),
        "groups": [
            {"label": g.label, "effect": g.effect, "arm_means": g.means, "ratio": g.ratio}
            for g in result.groups
        ],
        "correction": result.correction,
        "contrasts": [vars(each) for each in result.contrasts],
    }


def _span(result: GroupEffects, link: str, wording: Wording) -> str:
    """Such as "from 1 kg (95% CI ...) for men to 3 kg (95% CI ...) for women"."""
    effects = result.effects
    low, *_, high = sorted(effects, key=lambda label: effects[label].estimate)
    return "from {} to {}".format(
        *(f"{wording.effect(effects[k])} {link} {k}" for k in (low, high))
    )


def section(
    named: Sequence[GroupEffects],
    corrected_p: Sequence[float],
    baseline: GroupEffects,
    alpha: float,
    wording: Wording,
) -> Section:
    blocks: list[Block] = []
    answers = [_named_verdict(named, corrected_p, alpha)] if named else []
    methods = []
    if named:
        rows = sum(len(result.effects) + 1 for result in named)
        blocks += [
            Paragraph(" ".join([answers[0], *_named_details(named, corrected_p, alpha, wording)])),
            Figure(
                "named-groups",
                "The effect in each named group",
                lambda ax: _draw_many(named, ax, wording),
                "With 95% intervals. To judge whether groups differ, use the tests below, and not "
                "whether each interval excludes zero.",
                style.rows_height(rows),
            ),
        ]
        methods.append(
            "Effects in prespecified groups were means of the scores, compared by a Wald test for "
            "each variable (Holm-corrected across variables) and in pairs with the "
            f"{named[0].correction.title()} correction."
        )
    for result in named:
        name = f"groups-{result.name}"
        blocks.append(effects_table(name, f"The effect by {result.name}", result, wording))
        caption = f"Differences between groups of {result.name}"
        blocks += contrasts_tables(f"{name}-differences", caption, result, wording)
    risk = wording.terms.baseline[wording.is_good]
    verdict = _baseline_verdict(baseline, risk, alpha, wording)
    quarters = (
        f"People are ranked by the {wording.measure} expected "
        f"{wording.untreated}, from a "
        "model that never saw their own outcome."
    )
    blocks += [
        *([Heading(f"By {risk}")] if named else []),
        Paragraph(verdict),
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
    methods.append("Effects were also estimated by quartile of the cross-fitted baseline outcome.")
    if not named or (baseline.p_value is not None and baseline.p_value < alpha):
        answers.append(verdict)
    return Section(
        "named-groups", wording.titled("Groups chosen in advance"), blocks, answers, methods
    )


def _draw_baseline(result: GroupEffects, ax: Any, wording: Wording) -> None:
    rows = {name: wording.scaled(each) for name, each in result.effects.items()}
    style.forest(ax, rows, wording.effect_label, benefit_sign=wording.benefit_sign)


def _named_verdict(
    named: Sequence[GroupEffects], corrected_p: Sequence[float], alpha: float
) -> str:
    pairs = [(r, p) for r, p in zip(named, corrected_p, strict=True) if r.p_value is not None]
    differ = listing(f"{r.name} ({p_phrase(p)})" for r, p in pairs if p < alpha)
    alike = listing((f"{r.name} ({p_phrase(p)})" for r, p in pairs if p >= alpha), last="or")
    untested = listing(result.name for result in named if result.p_value is None)
    sentences = (
        differ and f"The effect differs by {differ}.",
        alike
        and f"There is no evidence that {'it' if differ else 'the effect'} differs by {alike}.",
        untested and f"Too few groups of {untested} are large enough to compare.",
    )
    return " ".join(filter(None, sentences))


def _named_details(
    named: Sequence[GroupEffects], corrected_p: Sequence[float], alpha: float, wording: Wording
) -> list[str]:
    allowing = [f"These p-values allow for testing {len(named)} columns."] * (len(named) > 1)
    clear = (result for result, p in zip(named, corrected_p, strict=True) if p < alpha)
    return allowing + [f"By {r.name}, the effect runs {_span(r, 'for', wording)}." for r in clear]


def _baseline_verdict(result: GroupEffects, risk: str, alpha: float, wording: Wording) -> str:
    if result.p_value is None:
        return f"There are too few people to compare quarters of {risk}."
    p = p_phrase(result.p_value)
    if result.p_value >= alpha:
        verdict = f"There is no evidence that the effect differs by {risk} ({p})."
    else:
        span = _span(result, "in the", wording)
        verdict = f"The effect differs by {risk} ({p}), {span}."
    if result.ratio_p_value is None:
        return verdict
    shown = "differs" if result.ratio_p_value < alpha else "is not shown to differ"
    return f"{verdict} As a ratio, it {shown} ({p_phrase(result.ratio_p_value)})."
