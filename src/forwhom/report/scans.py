"""The effect scan's section of a report."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Folded, Paragraph, Section, Table
from forwhom.report.groups import benefit_sign
from forwhom.report.numbers import p_phrase, p_value, percent
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording
from forwhom.subgroups.scan_findings import Finding

_METHODS = (
    "Subgroups whose effect departs from the average were sought by penalised multidimensional "
    "subset scanning among the discovery people. Each subgroup's doubly robust effect was then "
    "compared with that of everyone else among the confirmation people, by one-sided tests "
    "corrected for the number of scans (Holm within a treatment, Bonferroni across treatments)."
)


def effect_section(findings: Sequence[Finding], wording: Wording) -> Section:
    judged = [each for each in findings if each.held_out]
    answers = [_confirmed(each, wording) for each in _headlines(findings)]
    nothing = (
        f"The subset scan confirmed no subgroup with a different effect of {wording.comparison}."
    )
    introduction = (
        "The scan searched some of the people for a short rule that picks out an unusually large "
        "or small effect. All figures here come from the other people. A subgroup is confirmed "
        "only if its effect differs from the rest's there too."
    )
    name = f"scan-{findings[0].treatment}"
    detail: list[Block] = [
        Paragraph(_account(f, wording), f"Towards {f.towards}.") for f in findings
    ]
    detail += [_table(name, judged, wording)] if judged else []
    blocks: list[Block] = [Paragraph(introduction)]
    if confirmed := [each for each in judged if each.confirmed]:
        note = "Effects among the confirmation people, with 95% intervals."
        height = style.rows_height(3 * len(confirmed), 0.32)
        caption = "Confirmed subgroups and the rest"
        blocks += [
            *detail,
            Figure(name, caption, lambda ax: _draw(confirmed, ax, wording), note, height),
        ]
    else:
        caution = (
            "That does not show that the effect is the same for everyone: a scan needs many "
            "people to find a modest difference."
        )
        blocks += [Paragraph(f"{nothing} {caution}"), Folded("What the scan tried", detail)]
    title = wording.titled("Groups found by a scan")
    return Section(name, title, blocks, answers or [nothing], [_METHODS])


@draws(Finding)
def draw_finding(finding: Finding, ax: Axes, wording: Wording = NEUTRAL) -> None:
    _draw([finding], ax, wording)


def _draw(findings: Sequence[Finding], ax: Axes, wording: Wording) -> None:
    rows: dict[str, Estimate | None] = {}
    for k, finding in enumerate(findings):
        verdict = "" if finding.confirmed else ", not confirmed"
        rows[f"Towards {finding.towards}{verdict}"] = None
        if held_out := finding.held_out:
            rows[str(held_out.rule)] = wording.scaled(held_out.effect)
            if held_out.rest:
                rows["Everyone else" + " " * k] = wording.scaled(held_out.rest)
    style.forest(ax, rows, wording.effect_label, benefit_sign=benefit_sign(wording))


def _headlines(findings: Sequence[Finding]) -> list[Finding]:
    """The confirmed. Two that are each other's rest say one thing, so only the smaller is kept."""
    confirmed = [each for each in findings if each.confirmed]
    pair = [each.held_out for each in confirmed if each.held_out]
    if len(pair) == 2 and pair[0].rest == pair[1].effect:
        return [confirmed[pair[1].people < pair[0].people]]
    return confirmed


def _confirmed(finding: Finding, wording: Wording) -> str:
    held_out = finding.held_out
    assert held_out and held_out.rest
    return (
        f"Where {held_out.rule}, {wording.comparison} {wording.change(held_out.effect)}. "
        f"In everyone else the change is {wording.effect(held_out.rest)}. The subset scan "
        f"confirmed this difference in held-out people ({p_phrase(finding.p_value)})."
    )


def _account(finding: Finding, wording: Wording) -> str:
    if not (held_out := finding.held_out):
        return "No subgroup stood out that held enough people, on both sides, to be tested."
    if not finding.confirmed:
        return (
            f"The search suggested people for whom {finding.rule}. This was not confirmed "
            f"({p_phrase(finding.p_value)}), and may well be chance. Do not act on it."
        )
    return (
        f"Confirmed ({p_phrase(finding.p_value)}): people for whom {finding.rule}, who are "
        f"{percent(held_out.people / held_out.total)} of those studied. Their effect is "
        f"{'more' if finding.towards == 'benefit' else 'less'} favourable than the rest's. Taken "
        f"alone it shows {wording.verdict(held_out.effect)}: {wording.effect(held_out.effect)}."
    )


def _table(name: str, findings: Sequence[Finding], wording: Wording) -> Table:
    rows = [
        {
            "Subgroup": str(held_out.rule),
            "Towards": finding.towards,
            "People": held_out.people,
            wording.effect_heading: wording.scaled(held_out.effect),
            "In the rest": wording.scaled(held_out.rest),
            "p": p_value(finding.p_value),
            "Confirmed": finding.confirmed,
        }
        for finding in findings
        if (held_out := finding.held_out) and held_out.rest
    ]
    note = (
        "Confirmation people only. The p-value compares the subgroup with the rest, and is "
        "corrected for the number of scans. The intervals are not."
    )
    return Table(name, "Subgroups that the scan put to the test", pd.DataFrame(rows), note)
