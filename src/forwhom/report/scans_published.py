"""The section on CASS, mCASS and wCASS, worded to keep baseline risk apart from effect."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from forwhom.cohort.rules import Rule
from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Question, Section, Table
from forwhom.report.disclosure import HIDDEN, Disclosure
from forwhom.report.numbers import listing, number, p_phrase, p_value, percent
from forwhom.report.wording import Wording
from forwhom.subgroups.scan_findings import Finding, Unusual
from forwhom.subgroups.scan_published import Excess

NAMES = {"cass": "CASS", "mcass": "mCASS", "wcass": "wCASS"}
_BASELINES = {
    "cass": "the risk of all the untreated (CASS)",
    "mcass": "the risk of the untreated nearest in propensity (mCASS)",
    "wcass": "the risk of the untreated, weighted to resemble all the treated (wCASS)",
}
_WARNING = (
    "These scans compare the treated people of a subgroup with untreated people outside it. People "
    "who would fare unusually with or without the treatment stand out just as much as people whom "
    "it affects. The risk difference, relative risk and odds ratio of a subgroup are therefore not "
    "effects of the treatment, and the scan's p-value is no evidence of one."
)


class _Split(NamedTuple):
    """Only a held-out row has an `effect`, and one with small counts has no `excess`."""

    label: str
    excess: Excess | None
    effect: Estimate | None = None


def shown_excesses(unusual: Unusual, disclosure: Disclosure) -> dict[str, Excess]:
    """Those of a scan's figures that give away no small count, alone or by subtraction."""
    shown, whole = {}, unusual.everyone
    for name in ("everyone", "subgroup", "held_out"):
        if whole and (part := getattr(unusual, name)):
            counts = np.array([part.events, part.people - part.events])
            totals = np.array([whole.events, whole.people - whole.events])
            if not disclosure.is_small(counts, totals).any():
                shown[name] = part
    return shown


def published_section(
    findings: Sequence[Finding], overlaps: Mapping[str, np.ndarray], wording: Wording
) -> Section:
    """`overlaps` has, for each direction, how many treated are in each set of the three scans."""
    name = f"unusual-{findings[0].treatment}"
    blocks: list[Block] = [Paragraph(_WARNING, "High risk is not harm.", "warning")]
    blocks += [Paragraph(_account(each, wording), f"{_label(each)}.") for each in findings]
    rules = {_label(each): each.rule for each in findings if each.rule}
    blocks += _rules_table(f"{name}-rules", "Who is in each subgroup", rules)
    blocks += [_paper_table(name, findings, wording), _split_table(name, findings, wording)]
    rules = {_label(each): each.held_out.rule for each in findings if each.held_out}
    caption = "Who is in each held-out subgroup"
    blocks += _rules_table(f"{name}-held-out-rules", caption, rules, folded=True)
    parts = [row for row in _splits(findings, wording) if row.excess]
    if parts:
        note = (
            "The grey part would be there without the treatment. The hatched part is swollen by "
            "the search, so only the held-out rows measure the treatment's effect."
        )
        caption, height = "Baseline risk and treatment effect", style.rows_height(len(parts), 0.3)
        blocks.append(
            Figure(f"{name}-split", caption, lambda ax: _draw_split(parts, ax), note, height + 0.2)
        )
    note = (
        "Treated people in the subgroup that each method finds, to the nearest ten. "
        f"Areas are not to scale, and {HIDDEN} stands for a count too small to show."
    )

    def overlap(ax: Axes) -> None:
        for each, (towards, counts) in zip(
            style.panels(ax, len(overlaps)), overlaps.items(), strict=True
        ):
            _draw_overlap(counts, each, wording.disclosure)
            each.set_title(f"{_outcomes(towards).capitalize()} outcomes", loc="center")

    blocks.append(
        Figure(f"{name}-overlap", "How the three scans' subgroups overlap", overlap, note)
    )
    baselines = listing(dict.fromkeys(_BASELINES[each.method] for each in findings))
    methods = (
        f"Following Ogallo et al. (2021), the treated were scanned against {baselines}. P-values "
        "came from repeating the whole search, baseline included, on shuffled outcomes, and were "
        "corrected for the number of treatments and directions. To tell effect from baseline risk, "
        "the scan was repeated on a random two thirds of the people, and its subgroup's doubly "
        "robust effect was estimated on the rest."
    )
    title = "Unusual outcomes among the treated"
    return Section(name, title, blocks, _answers(findings, wording), [methods], Question.FOR_WHOM)


def _outcomes(towards: str) -> str:
    return "worse" if towards == "harm" else "better"


def _label(finding: Finding) -> str:
    return f"{NAMES[finding.method]}, {_outcomes(finding.towards)} outcomes"


def _shown(finding: Finding, wording: Wording) -> dict[str, Excess]:
    return shown_excesses(finding.unusual, wording.disclosure) if finding.unusual else {}


def _answers(findings: Sequence[Finding], wording: Wording) -> list[str]:
    """One for each direction, from the first method that finds something there."""
    leading = {each.towards: each for each in reversed(findings) if each.is_unusual}
    answers = [
        f"For {wording.comparison}, {NAMES[each.method]} found treated people with "
        f"{_outcomes(each.towards)} outcomes than expected ({p_phrase(each.p_value)}). "
        f"{_meaning(each, wording)}"
        for each in leading.values()
    ]
    names = listing(dict.fromkeys(NAMES[each.method] for each in findings))
    return answers or [f"For {wording.comparison}, {names} found nothing beyond chance."]


def _meaning(finding: Finding, wording: Wording) -> str:
    split = ""
    if part := _shown(finding, wording).get("subgroup"):
        gap, baseline = (number(100 * v, 1) for v in (part.risk_difference, part.baseline_risk))
        split = (
            f"Of the risk difference of {gap} percentage points, {baseline} is baseline risk, "
            "which these people would have had without the treatment. The remainder mixes the "
            "treatment's effect with the luck of the search. "
        )
    if not (effect := finding.effect):
        return f"{split}Too few held-out people were left to estimate the treatment's own effect."
    verdict = (
        f"confirms {finding.towards}"
        if finding.confirmed
        else f"does not confirm {finding.towards}"
    )
    return (
        f"{split}When the scan is repeated on some people and its subgroup is measured on the "
        f"others, the treatment's own effect is {wording.effect(effect)}, "
        f"which {verdict} (corrected {p_phrase(finding.effect_p_value)})."
    )


def _account(finding: Finding, wording: Wording) -> str:
    if finding.rule is None:
        return (
            f"No subgroup of the treated had {_outcomes(finding.towards)} outcomes than expected."
        )
    p = p_phrase(finding.p_value)
    text = f"The subgroup is no more unusual than what a search finds by chance ({p})."
    if finding.is_unusual:
        text = (
            f"The subgroup is more unusual than chance allows ({p}). {_meaning(finding, wording)}"
        )
    if finding.unusual and (lost := finding.unusual.passed_over):
        reason = "no outcome or no match" if finding.method == "mcass" else "no outcome"
        text += f" The scan passed over {wording.count(lost)} treated people with {reason}."
    return text


def _rules_table(
    name: str, caption: str, rules: Mapping[str, Rule], folded: bool = False
) -> list[Table]:
    """The rules side by side, a covariate to a row, since without a penalty they are long."""
    values = {
        label: {each.column.label: each.describe_values() for each in rule.conditions}
        for label, rule in rules.items()
    }
    frame = pd.DataFrame(values, dtype=object).fillna("any")
    frame = pd.DataFrame("any", ["all"], list(rules)) if frame.empty else frame
    frame = frame.rename_axis("Covariate").reset_index()
    note = "A person must meet every condition in a column."
    return [Table(name, caption, frame, note, folded=folded)] if rules else []


def _paper_table(name: str, findings: Sequence[Finding], wording: Wording) -> Table:
    columns = ["Treated", "Risk", "Expected", "Risk difference", "Relative risk", "Odds ratio"]

    def cells(part: Excess | None) -> list[str]:
        if part is None:
            return [HIDDEN] * len(columns)
        risks = [percent(part.risk, 1), percent(part.expected, 1)]
        ratios = [number(part.relative_risk, 2), number(part.odds_ratio, 2)]
        return [f"{part.people:,}", *risks, number(100 * part.risk_difference, 1), *ratios]

    rows = []
    for each in findings:
        shown = _shown(each, wording)
        found = cells(shown.get("subgroup")) if each.rule else [None] * len(columns)
        rows.append([_label(each), *found, p_value(each.p_value)])
        rows.append(["  all the treated", None, *cells(shown.get("everyone"))[1:], None])
    note = (
        "Risk differences are in percentage points. The search picked each subgroup for being "
        "extreme, so its figures are too, and they have no valid interval."
    )
    frame = pd.DataFrame(rows, columns=["Subgroup", *columns, "p"], dtype=object)
    return Table(name, "Risk against expectation (not an effect of treatment)", frame, note)


def _splits(findings: Sequence[Finding], wording: Wording) -> list[_Split]:
    rows = []
    for each in findings:
        shown = _shown(each, wording)
        if each.rule:
            rows.append(_Split(_label(each), shown.get("subgroup")))
        if each.effect:
            rows.append(_Split(f"{_label(each)}, held out", shown.get("held_out"), each.effect))
    return rows


def _split_table(name: str, findings: Sequence[Finding], wording: Wording) -> Table:
    rows = []
    for label, part, effect in _splits(findings, wording):
        values = [part.risk_difference, part.baseline_risk, part.remainder] if part else []
        cells = [number(100 * value, 1) for value in values] or [HIDDEN] * 3
        rows.append([label, *cells, effect and wording.scaled(effect)])
    columns = ["Subgroup", "Risk difference", "Baseline risk", "Remainder", "Effect (95% CI)"]
    note = (
        "In percentage points. The remainder is the treatment's effect in the treated, plus the "
        "luck of the search. A held-out row has no such luck: the scan was repeated on the "
        "discovery people, and the subgroup that it found there was measured on the others. Its "
        "last column is the treatment's effect in all of that subgroup."
    )
    caption = "Each risk difference, split into baseline risk and treatment effect"
    return Table(f"{name}-split", caption, pd.DataFrame(rows, columns=columns, dtype=object), note)


def _draw_split(parts: Sequence[_Split], ax: Axes) -> None:
    rows = style.label_rows(ax, [part.label for part in parts], lines=1)
    pairs = [(part.baseline_risk, part.remainder) for _, part, _ in parts if part]
    baseline, rest = 100 * np.transpose(pairs)
    start = np.where(baseline * rest > 0, baseline, 0)
    held = np.array([part.effect is not None for part in parts])
    ax.barh(rows, baseline, 0.6, color=style.LIGHT, label="Baseline risk")
    for these, label, color in (
        (~held, "Effect and luck of the search", "white"),
        (held, "Effect, held out", style.BLUE),
    ):
        if these.any():
            bars = rows[these], rest[these], 0.6, start[these]
            ax.barh(*bars, ec=style.BLUE, lw=0.5, fc=color, hatch="////", label=label)
    ax.axvline(0, color=style.GREY, linewidth=0.7)
    ax.set_xlabel("Difference from the expected risk, percentage points")
    style.legend(ax)


def _draw_overlap(counts: np.ndarray, ax: Axes, disclosure: Disclosure) -> None:
    """`counts[k]` is of the people in exactly the subgroups whose bits are set in k."""
    centres = 0.55 * np.array([[-0.87, 0.5], [0.87, 0.5], [0.0, -1.0]])
    for centre, name, color in zip(centres, NAMES.values(), style.ARMS, strict=False):
        ax.add_patch(Circle(centre, 1, facecolor=(color, 0.15), edgecolor=color))
        ax.text(
            3.7 * centre[0],
            3.2 * centre[1],
            name,
            color=color,
            ha="center",
            va="center",
            weight="bold",
        )
    for k in range(1, 8):
        # Rounding keeps a hidden count from being worked out from the subgroups' sizes.
        rounded = max(round(counts[k], -1), min(counts[k], 10))
        place = centres[[bool(k >> bit & 1) for bit in range(3)]].sum(axis=0)
        text = HIDDEN if disclosure.is_small(min(counts[k], rounded)) else f"{rounded:,}"
        x, y = place * (1.9 if k.bit_count() == 1 else 1.3)
        ax.text(x, y, text, ha="center", va="center")
    ax.set(xlim=(-2.2, 2.2), ylim=(-1.95, 1.4), aspect="equal")
    ax.set_axis_off()
