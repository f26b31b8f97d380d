"""The dose-response curve."""

from typing import Any

import pandas as pd

from forwhom.adjust.dose_response import DoseResponse
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Section, Table
from forwhom.report.numbers import decimals_for, number
from forwhom.report.plots import draws
from forwhom.report.wording import DoseWording, Wording

_NEUTRAL = DoseWording("Dose", arms=())


@draws(DoseResponse)
def draw_dose_response(result: DoseResponse, ax: Any, wording: Wording = _NEUTRAL) -> None:
    frame = result.to_frame() * wording.scale
    style.curve(
        ax, result.doses, frame["estimate"], frame["lower"], frame["upper"], label="Adjusted"
    )
    style.curve(ax, result.doses, frame["crude"], color=style.GREY, linestyle=":", label="Crude")
    ax.set_xlabel(style.wrap(_dose_label(wording), 70))
    ax.set_ylabel(style.wrap(wording.level_label, 44))
    style.legend(ax)


def section(result: DoseResponse, wording: Wording) -> Section:
    places = decimals_for(result.doses[-1] - result.doses[0])
    table = pd.DataFrame(
        {
            _dose_label(wording): [number(dose, places) for dose in result.doses],
            f"{wording.level_label} (95% CI)": [wording.scaled(each) for each in result.adjusted],
        }
    )
    blocks: list[Block] = [
        Paragraph(
            "The effect per unit is an average slope. Where the curve bends, a change of dose does "
            "more at some doses than at others, and the curve is the better guide."
        ),
        Figure(
            "dose-response",
            "The outcome if everyone took each dose",
            lambda ax: draw_dose_response(result, ax, wording),
            "With 95% intervals at each dose, over the middle 95% of the doses taken. The curve is "
            "smoothed, so it understates a sharp bend.",
            height=3.2,
        ),
        Table("dose-response", "The dose-response curve", table),
    ]
    methods = [
        "The dose-response curve was a spline regression of doubly robust pseudo-outcomes on dose."
    ]
    return Section("dose-response", "Outcome by dose", blocks, methods=methods)


def _dose_label(wording: Wording) -> str:
    return ", ".join(filter(None, [wording.treatment, wording.dose_unit]))
