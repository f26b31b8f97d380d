"""Whether like could be compared with like: overlap, balance and the covariates' correlations."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from forwhom.adjust.balance import BALANCED, Balance
from forwhom.adjust.overlap import ArmOverlap, DoseOverlap
from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.balance import love_figure
from forwhom.report.blocks import Block, Figure, Folded, Paragraph, Section, Table
from forwhom.report.numbers import interval, listing, number, percent
from forwhom.report.plots import draws
from forwhom.report.population import NEXT_TO_NONE
from forwhom.report.wording import NEUTRAL, Wording

_MERGED = "Bins that held very few people are merged with their neighbours."


@draws(DoseOverlap)
def draw_doses(overlap: DoseOverlap, ax: Axes, wording: Wording = NEUTRAL) -> None:
    doses = {"Dose received": overlap.received, "Dose expected": overlap.expected}
    for (label, dose), color in zip(doses.items(), style.ARMS, strict=False):
        edges, counts = wording.disclosure.histogram([dose], 20)
        style.histogram(ax, edges, counts[0], color, label)
    ax.set_xlabel(style.wrap(f"{wording.treatment} {wording.dose_unit}", 70))
    style.legend(ax)


@draws(ArmOverlap)
def draw_propensity(overlap: ArmOverlap, ax: Axes, wording: Wording = NEUTRAL) -> None:
    """Histograms of the chance of each arm, among people who had it and people who did not."""
    disclosure, chances = wording.disclosure, overlap.propensity
    names = wording.arms if len(wording.arms) == len(overlap.arms) else overlap.arms
    is_pair = len(names) == 2
    axes = {1: ax} if is_pair else dict(enumerate(style.panels(ax, len(names))))
    for arm, each in axes.items():
        had, color = overlap.received == arm, style.ARMS[arm if is_pair else 1]
        labels = names[::-1] if is_pair else ("Had this arm", "Had another")
        for rows, shade, label, sign in zip(
            (had, ~had), (color, style.ORANGE), labels, (1, -1), strict=True
        ):
            edges, counts = disclosure.histogram([chances[rows, arm]], 40, (0, 1))
            style.histogram(each, edges, counts[0], shade, label, sign)
        each.set(xlim=(0, 1), xlabel=style.wrap(_chance_of(names, arm), 70 if is_pair else 30, 1))
    style.legend(next(iter(axes.values())))


def _chance_of(names: tuple[str, ...], arm: int) -> str:
    if len(names) > 2:
        return f"Chance of {names[arm]}"
    return f"Propensity score: the chance of {'treatment' if names == Wording.arms else names[1]}"


def adjustment_section(
    overlap: list[Block], balance: Balance, detail: list[Block], is_trial: bool, wording: Wording
) -> Section:
    shown = balance.without_rare(wording.disclosure.min_cell)
    paper: list[Block] = [each for each in overlap if not isinstance(each, Figure)]
    more: list[Block] = [*(each for each in overlap if isinstance(each, Figure)), *detail]
    if shown.terms and not is_trial:
        paper += [_balance_paragraph(shown, wording), love_figure(balance, wording)]
    if withheld := balance.withheld_covariates(wording.disclosure.min_cell):
        text = f"Small counts keep {listing(withheld, 5)} out of the balance table and figure."
        paper.append(Paragraph(f"{text} The verdict on balance allows for them.", kind="note"))
    more += [_balance_table(shown, wording)] if shown.terms else []
    blocks = [*paper, Folded("In more detail", more)] if more else paper
    return Section("adjustment", "Overlap and balance", blocks, detail=is_trial)


@singledispatch
def overlap_blocks(overlap: Any, n_outside: str, warning: str, wording: Wording) -> list[Block]:
    """`n_outside` is the count of people without a counterpart, as it may be shown.

    `warning` describes them where overlap is poor.
    """
    if np.ptp(overlap.propensity, axis=0).max() < 1e-9:
        chances = listing(percent(chance) for chance in overlap.propensity[0])
        return [
            Paragraph(f"Everyone had the same chances of the arms: {chances}.", "Overlap."),
            *_poor(warning),
        ]
    text = (
        "An effect can be learnt only where people who were alike had different treatments. "
        "The propensity score is a person's chance of a treatment, given their covariates. "
    )
    if overlap.extrapolated:
        text += (
            f"Some people outside {wording.people} had next to no chance of the other arm. That "
            "does not bear on the effect asked for, but the effect in everyone is extrapolation."
        )
    elif overlap.comparable.all():
        text += "Here it was never so near zero as to leave someone without a counterpart."
    elif not overlap.poor and not overlap.thin:
        text += (
            f"Here {n_outside} people had next to no chance of one arm. They are a small "
            "share of the study, and were kept."
        )
    figure = Figure(
        "propensity",
        "Propensity scores, by arm",
        lambda ax: draw_propensity(overlap, ax, wording),
        f"Each group has the same area. They should cover the same range. {_MERGED}",
        max(2.5, 1.9 * -(-len(overlap.arms) // 3)),
    )
    return [Paragraph(text, "Overlap."), *_poor(warning), figure]


@overlap_blocks.register
def _dose_blocks(
    overlap: DoseOverlap, n_outside: str, warning: str, wording: Wording
) -> list[Block]:
    text = (
        "A dose's effect can be learnt only from like people who had different doses. The more "
        "the doses received spread beyond those expected from the covariates, the better."
    )
    caption = "Doses received and expected"
    figure = Figure(
        "propensity", caption, lambda ax: draw_doses(overlap, ax, wording), _MERGED, 2.5
    )
    return [Paragraph(text, "Overlap."), *_poor(warning), figure]


def _poor(warning: str) -> list[Block]:
    return [Paragraph(f"{warning} {NEXT_TO_NONE}", "Overlap is poor.", "warning")] * bool(warning)


def auroc_notes(aurocs: Sequence[Estimate], wording: Wording) -> list[Block]:
    areas = listing(interval(e, 2) + wording.for_arm(k) for k, e in enumerate(aurocs, start=1))
    text = (
        f"The propensity score's AUROC is {areas}. Near 0.5 the arms were alike to begin with, and "
        "near 1 they barely overlap. Judge the model by the balance that it gives, not by this."
    )
    return [Paragraph(text)] if aurocs else []


def _balance_paragraph(balance: Balance, wording: Wording) -> Paragraph:
    before, after = number(float(abs(balance.before).max()), 2), number(balance.worst, 2)
    text = f"{wording.adjusting} took the largest {balance.measure} from {before} to {after}."
    if balance.unbalanced:
        text += (
            f" It is still {BALANCED} or more for {listing(balance.unbalanced, 4)}, so the "
            "estimate leans on the model of the outcome to make up for that."
        )
    else:
        text += f" All are then under {BALANCED}, the usual mark of good balance."
    if balance.arms and (lost := 1 - (balance.effective_sizes / balance.sizes).min()) > 0.05:
        text += f" Unequal weights cost up to {percent(lost)} of an arm's effective size."
    return Paragraph(text, "Balance.")


def _balance_table(balance: Balance, wording: Wording) -> Table:
    columns: dict[str, object] = {"Covariate": balance.terms}
    for k in range(balance.before.shape[1]):
        arm = f"{wording.arms[k + 1]}: " if wording.has_several else ""
        columns[f"{arm}before" if arm else "Before"] = balance.before[:, k].round(3)
        columns[f"{arm}after" if arm else "After"] = balance.after[:, k].round(3)
    note = "Each is an arm's mean minus the reference arm's, in standard deviations."
    caption = f"Each covariate's {balance.measure}, before and after adjustment"
    return Table(
        "balance", caption, pd.DataFrame(columns), note if balance.arms else "", folded=True
    )
