"""The figure of one scan's finding."""

from matplotlib.axes import Axes

from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.groups import benefit_sign
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording
from forwhom.subgroups.scan_findings import Finding


@draws(Finding)
def draw_finding(finding: Finding, ax: Axes, wording: Wording = NEUTRAL) -> None:
    verdict = "" if finding.confirmed else ", not confirmed"
    rows: dict[str, Estimate | None] = {f"Towards {finding.towards}{verdict}": None}
    if held_out := finding.held_out:
        rows[str(held_out.rule)] = wording.scaled(held_out.effect)
        if held_out.rest:
            rows["Everyone else"] = wording.scaled(held_out.rest)
    style.forest(ax, rows, wording.effect_label, benefit_sign=benefit_sign(wording))
