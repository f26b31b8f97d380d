"""Uplift curves, their areas, and the stress tests of the ranking behind them."""

from typing import Any

import pandas as pd
from matplotlib.ticker import PercentFormatter

from forwhom.effects.stress import Repeats
from forwhom.effects.uplift import TRIMS, Uplift
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Heading, Paragraph, Table
from forwhom.report.numbers import decimals_of, interval, number, percent
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording


@draws(Uplift)
def draw_uplift(result: Uplift, ax: Any, wording: Wording = NEUTRAL) -> None:
    panels = style.panels(ax, len(result.curves), share_y=True)
    for panel, (form, curve) in zip(panels, result.curves.items(), strict=True):
        panel.plot([0, 1], [0, curve[-1]], color=style.GREY, linestyle=":", linewidth=1)
        panel.plot(result.shares, curve, color=style.BLUE)
        panel.set(title=form.capitalize(), xlabel="Share treated", xticks=[0, 0.5, 1])
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel(_total(wording))


def _total(wording: Wording) -> str:
    if events := wording.terms.total:
        return events[wording.is_good]
    return f"Total benefit, {wording.unit}" if wording.unit else "Total benefit"


def qini_label(wording: Wording) -> str:
    return f"Qini per person, {wording.unit}" if wording.unit else "Qini per person"


@draws(Repeats)
def draw_repeats(result: Repeats, ax: Any, wording: Wording = NEUTRAL, **bars: Any) -> None:
    ax.hist(result.values * wording.scale, "sqrt", alpha=0.55, **bars)
    ax.locator_params(axis="y", integer=True)
    ax.set(xlabel=qini_label(wording), ylabel="Repeats")


def uplift_blocks(result: Uplift, wording: Wording) -> list[Block]:
    rows = [
        {
            "Form": form.capitalize(),
            "AUUC (95% CI)": area,
            **{f"From {percent(share)} on": result.trimmed[form][share] for share in TRIMS},
        }
        for form, area in result.auuc.items()
    ]
    return [
        Heading("Uplift"),
        Figure(
            "uplift-curves",
            "Benefit from treating the stack's most promising people first",
            lambda ax: draw_uplift(result, ax, wording),
            "Totals among the confirmation people. The dotted line is treating as many at random, "
            "and a useful ranking rises above it. "
            + (
                "A dose has no arms to compare, so only this form applies."
                if len(result.auuc) == 1
                else "The unadjusted curve is confounded, unless treatment was randomised."
            ),
            height=2.3,
        ),
        Table(
            "uplift-areas",
            f"Area under the uplift curve ({_total(wording).lower()})",
            pd.DataFrame(rows),
            f"Intervals are from {result.draws:,} bootstrap draws. The AUUC grows with the number "
            "of people, so compare studies by the Qini per person. The last two columns leave out "
            "the start of the curve, where few people make it unsteady.",
        ),
    ]


def stress_blocks(part: Any, wording: Wording) -> list[Block]:
    """`part` has the `uplift`, and the `placebos`, `splits` and `left_out` that were asked for."""
    blocks: list[Block] = [Heading("Stress tests")]
    qini = wording.scaled(part.uplift.qini)
    if left := part.left_out:
        text = (
            f"Without the {wording.count(left.count, left.of)} people with {left.text}, a new "
            f"stack has a Qini of {wording.effect(left.qini)}. With them it was {interval(qini)}."
        )
        blocks.append(Paragraph(text, "A subset left out."))
    if part.placebos is None:
        text = (
            "Placebo treatments and fresh splits refit the stack many times, and were not run. "
            "Ask for them with --stress 200, and leave out a subset with --leave-out COLUMN=VALUE."
        )
        return [*blocks, Paragraph(text, kind="note")]

    def spread(summary: dict[str, float]) -> str:
        shown = [summary[key] * wording.scale for key in ("median", "lower", "upper")]
        median, lower, upper = (number(each, decimals_of(qini)) for each in shown)
        return f"the median Qini was {median} (middle 95%: {lower} to {upper})"

    def draw(ax: Any) -> None:
        draw_repeats(part.placebos, ax, wording, color=style.GREY, label="Placebo treatments")
        draw_repeats(part.splits, ax, wording, color=style.BLUE, label="Fresh splits")
        ax.axvline(qini.estimate, color=style.ORANGE, label="This study's split")
        style.legend(ax)

    placebos, splits = part.placebos.summary(), part.splits.summary()
    return [
        *blocks,
        Paragraph(
            f"With {placebos['repeats']:,} coin tosses for a treatment, {spread(placebos)}. "
            f"Its interval held zero in {percent(placebos['share_holding_zero'])} of them, where "
            "about 95% is right.",
            "Placebos.",
        ),
        Paragraph(
            f"Over {splits['repeats']:,} fresh random splits, {spread(splits)}. Its interval was "
            f"above zero in {percent(splits['share_above_zero'])} of them. They reuse the same "
            "people, so they show how much the split matters, and are no replication.",
            "Fresh splits.",
        ),
        Figure("stress-tests", "The Qini under placebos and fresh splits", draw, height=2.2),
    ]
