"""Could something unmeasured explain the result? E-values, robustness values and benchmarks."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from forwhom.core.estimate import Estimate
from forwhom.effects.sensitivity import EValues, Sensitivity
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Section, Table
from forwhom.report.numbers import decimals_of, number, percent
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording


@draws(Sensitivity)
def draw_sensitivity(result: Sensitivity, ax: Any, wording: Wording = NEUTRAL) -> None:
    """The effects that remain possible as a confounder grows, equally strong on both sides."""
    shares = np.linspace(0, min(max(1.6 * result.robustness, 0.05), 0.9), 41)
    cases = [[wording.scaled(e) for e in result.bound.worst_cases(s, s)] for s in shares]
    inner = np.array([(low.estimate, high.estimate) for low, high in cases]).T
    outer = np.array([(low.lower, high.upper) for low, high in cases]).T
    for band, shade in ((outer, 0.12), (inner, 0.3)):
        ax.fill_between(shares, *band, color=style.BLUE, alpha=shade, linewidth=0)
    ax.axhline(0, color=style.INK, linewidth=0.7)
    if result.robustness <= shares[-1]:
        ax.plot(result.robustness, 0, "o", color=style.ORANGE, label="Robustness value")
        style.legend(ax)
    ax.set(xlim=(0, shares[-1]), ylabel=style.wrap(wording.effect_label, 32))
    ax.set_xlabel("Share of what is unexplained, in outcome and treatment, that it accounts for")
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def section(result: Sensitivity, wording: Wording) -> Section:
    opening = (
        "Adjustment deals only with what was measured. The figures here say how strong something "
        "unmeasured would have to be. They cannot say whether it exists."
    )
    blocks: list[Block] = [
        Paragraph(opening),
        Paragraph(_e_value_text(result.e_values, wording), "E-value."),
        Paragraph(_robustness_text(result), "Robustness value."),
        Figure(
            "hidden-confounding",
            "Effects that a hidden confounder would leave possible",
            lambda ax: draw_sensitivity(result, ax, wording),
            "The darker fan is the range of estimates in the worst case. The paler one adds "
            "their 95% intervals.",
            height=2.4,
        ),
    ]
    if result.benchmarks:
        blocks += [
            Paragraph(_benchmark_text(result, wording), "Benchmark."),
            _table(result, wording),
        ]
    methods = [
        "Sensitivity to unmeasured confounding was summarised by E-values and by omitted-variable "
        "bounds with their robustness value"
        + (", benchmarked by refitting without measured covariates." if result.benchmarks else ".")
    ]
    title = wording.titled("Could something unmeasured explain it?")
    return Section("sensitivity", title, blocks, [], methods, detail=True)


def _e_value_text(values: EValues | None, wording: Wording) -> str:
    if values is None:
        return "There is none, as the events in one arm are too few to give a risk ratio."
    text = (
        "To explain the estimate away, a confounder would have to be linked to both treatment and "
        f"outcome by a risk ratio of {number(values.estimate, 2)}, beyond the covariates. "
    )
    text += (
        f"A ratio of {number(values.limit, 2)} would make the interval include no effect."
        if values.limit > 1
        else "The interval includes no effect as it is, so its own E-value is 1."
    )
    if not wording.arms:
        return f"{text} This is approximate, for a rise in the dose of one standard deviation."
    rough = " This is approximate: the difference in means was converted to a risk ratio."
    return text + rough * values.approximate


def _robustness_text(result: Sensitivity) -> str:
    text = (
        f"A confounder that accounted for {percent(result.robustness, 1)} of what is left "
        "unexplained, in both the outcome and the choice of treatment, could bring the estimate "
        "to zero. A weaker one could not."
    )
    if not result.robustness_of_limit:
        return text
    limit = percent(result.robustness_of_limit, 1)
    return f"{text} At {limit}, the one-sided 95% limit would reach zero."


def _benchmark_text(result: Sensitivity, wording: Wording) -> str:
    worst = result.benchmarks[0]
    low, high = worst.lowest, worst.highest
    if low.estimate == high.estimate:
        return (
            "No single covariate added to the prediction of both outcome and treatment, given the "
            "others. So they offer no yardstick, which does not make a hidden confounder weak."
        )
    places = decimals_of(wording.scaled(result.effect))
    span = number(low.estimate * wording.scale, places), wording.amount(high.estimate, places)
    if worst.explains_effect:
        meaning = "It could account for the whole estimate."
    elif worst.explains_with_chance:
        meaning = "Allowing for chance as well, no effect at all would be possible."
    else:
        meaning = "The direction of the effect would stand, even allowing for chance."
    return (
        f"A hidden confounder as strong as {worst.label}, the strongest of those tried, would put "
        f"the effect between {span[0]} and {span[1]}. {meaning}"
    )


def _bound(found: Estimate, wording: Wording) -> Estimate | str:
    """A bound whose whole interval lies beyond the possible effects rules nothing out."""
    return "Any that is possible" if found.lower == found.upper else wording.scaled(found)


def _table(result: Sensitivity, wording: Wording) -> Table:
    unit = f", {wording.unit}" if wording.unit else ""
    rows = [
        {
            "As strong as": each.label,
            "Of the outcome, %": round(100 * each.outcome_share, 1),
            "Of the treatment, %": round(100 * each.treatment_share, 1),
            f"Lowest effect{unit} (95% CI)": _bound(each.lowest, wording),
            f"Highest effect{unit} (95% CI)": _bound(each.highest, wording),
        }
        for each in result.benchmarks
    ]
    note = (
        "The two shares are what the covariate explains beyond all the others, so one with a close "
        "relative among them looks weak. The effects are the worst cases in either direction."
    )
    return Table(
        "confounder-benchmarks", "Measured covariates as yardsticks", pd.DataFrame(rows), note
    )
