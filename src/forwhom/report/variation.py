"""Checks of a fitted model: its targeting curves, calibration, fifths and the projection."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from forwhom.effects.curves import TargetingCurves
from forwhom.effects.heterogeneity import Calibration, Projection
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Folded, Heading, Paragraph, Section, Table
from forwhom.report.diagrams import heat_map
from forwhom.report.disclosure import HIDDEN
from forwhom.report.groups import benefit_sign, contrasts_tables, effects_table
from forwhom.report.numbers import decimals_for, number, p_value
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording
from forwhom.subgroups.profiles import Quintiles

MOST_TERMS = 12


@draws(TargetingCurves)
def draw_curves(result: TargetingCurves, ax: Any, wording: Wording = NEUTRAL) -> None:
    titles = {"toc": "TOC: extra benefit among them", "qini": "Qini: gain over treating at random"}
    for panel, (kind, title) in zip(style.panels(ax, 2), titles.items(), strict=True):
        table = result.curve(kind) * wording.scale  # type: ignore[arg-type]
        panel.axhline(0, color=style.GREY, linewidth=0.7)
        band = table.index, table["band_lower"], table["band_upper"]
        panel.fill_between(*band, color=style.BLUE, alpha=0.1, linewidth=0)
        style.curve(panel, table.index, table["estimate"], table["lower"], table["upper"])
        panel.set(title=title, xlabel="Share taken, most promising first", ylabel=wording.unit)
        panel.set_xlim(0, 1)
        panel.xaxis.set_major_formatter(PercentFormatter(1))


@draws(Projection)
def draw_projection(result: Projection, ax: Any, wording: Wording = NEUTRAL) -> None:
    clearest = sorted(result.corrected_p, key=lambda name: result.fit[name].p_value)[:MOST_TERMS]
    rows = {
        _per(name, result.steps[name]): wording.scaled(result.fit[name].scaled(result.steps[name]))
        for name in clearest
    }
    colors = [style.BLUE if result.stands_out(name) else style.GREY for name in clearest]
    label = wording.effect_heading.replace("Effect", "Change in the effect", 1)[: -len(" (95% CI)")]
    style.forest(ax, rows, label, colors=colors, benefit_sign=benefit_sign(wording))


def _per(name: str, step: float) -> str:
    return name if step == 1 else f"{name}, per {number(step, decimals_for(step, 2))}"


@draws(Quintiles)
def draw_quintiles(result: Quintiles, ax: Any, wording: Wording = NEUTRAL) -> None:
    names = {"Q1": "Q1, most promising", "Q5": "Q5, least promising"}
    effects = result.effects.effects
    rows = {names.get(label, label): wording.scaled(each) for label, each in effects.items()}
    style.forest(ax, rows, wording.effect_label, benefit_sign=benefit_sign(wording))
    predicted = result.predicted[[bool(group.effect) for group in result.effects.groups]]
    heights = np.arange(len(rows)) + 0.25
    ax.plot(predicted * wording.scale, heights, "^", color=style.ORANGE, zorder=4)


def draw_profile(result: Quintiles, ax: Any) -> None:
    means, shades = result.means[:MOST_TERMS], result.standardised[:MOST_TERMS].to_numpy()
    texts = [
        [HIDDEN if np.isnan(x) else number(x, decimals_for(max(row.abs().max(), 1))) for x in row]
        for _, row in means.iterrows()
    ]
    heat_map(ax, shades, texts, list(means.index), list(means.columns))


def section(
    calibration: Calibration,
    projection: Projection,
    curves: TargetingCurves,
    quintiles: Quintiles,
    selected: bool,
    wording: Wording,
) -> Section:
    """`selected` says that the projection has only the covariates that discovery favoured."""
    blocks: list[Block] = [
        Paragraph(
            "These checks describe how well a fitted model ranks people. They are no second "
            "verdict."
        ),
        Figure(
            "targeting-curves",
            "What ranking people by predicted benefit would gain",
            lambda ax: draw_curves(curves, ax, wording),
            "A model of the discovery people ranks the confirmation people. Left: how much more "
            "those taken benefit than people do on average. Right: the same, per person in the "
            "whole population. A useless ranking stays at zero. The darker band is the 95% "
            "interval at each share, and the paler one holds for the whole curve.",
        ),
    ]
    detail = [
        _checks(calibration, curves, wording),
        *_quintile_blocks(quintiles, wording),
        *_projection_blocks(projection, selected, wording),
    ]
    title = "Calibration, fifths by predicted benefit and a straight-line summary"
    methods = ["Calibration, TOC and Qini curves and a best linear projection were secondary."]
    heading = wording.titled("How well a model ranks people")
    return Section("variation", heading, [*blocks, Folded(title, detail)], [], methods, detail=True)


def _checks(calibration: Calibration, curves: TargetingCurves, wording: Wording) -> Table:
    unit = f", {wording.unit}" if wording.unit else ""
    checks = {
        "Calibration of the mean prediction": (calibration.mean, "1"),
        "Calibration of predicted differences": (calibration.differences, "1"),
        f"Area under the TOC curve{unit}": (wording.scaled(curves.autoc), "above 0"),
        f"Area under the Qini curve{unit}": (wording.scaled(curves.qini_area), "above 0"),
    }
    rows = [
        (name, each, ideal, p_value(each.p_above_zero()))
        for name, (each, ideal) in checks.items()
        if each and each.se > 0
    ]
    slope = calibration.differences
    if slope is None:
        reading = "The model predicts the same effect for everyone."
    elif slope.lower <= 0:
        reading = "The predicted differences between people are not shown to be real."
    else:
        size = (
            "too large"
            if slope.upper < 1
            else "too small"
            if slope.lower > 1
            else "of a plausible size"
        )
        reading = f"The predicted differences between people point the right way, and are {size}."
    if calibration.mean and abs(calibration.mean.estimate) > 5:
        reading += " The first row is a ratio, and is large if the mean prediction is near zero."
    return Table(
        "variation-checks",
        "Checks of the predictions on the confirmation people",
        pd.DataFrame(rows, columns=["Check", "Estimate (95% CI)", "A good model", "p, above 0"]),
        f"{reading} These use half the people, uncorrected: the verdict above comes first.",
    )


def _quintile_blocks(result: Quintiles, wording: Wording) -> list[Block]:
    blocks: list[Block] = [
        Heading("Fifths by predicted benefit"),
        Figure(
            "quintiles",
            "The effect in each fifth",
            lambda ax: draw_quintiles(result, ax, wording),
            "Squares are the effects found, with 95% intervals; triangles are what was predicted. "
            "Each fold is ranked by a model of the earlier folds, so the first is left out.",
            style.rows_height(6),
        ),
        effects_table(
            "quintiles", "Fifths by predicted benefit", result.effects, wording, folded=True
        ),
        *contrasts_tables(
            "quintile-differences", "Differences between fifths", result.effects, wording
        ),
    ]
    if len(result.means):
        note = (
            "Means, or shares for a category, of the covariates that differ most. Orange is above "
            "the overall mean and blue below. This shows whom the model favours, even if it is "
            f"wrong, and not what causes a difference. {HIDDEN} marks a figure of too few people."
        )
        height = style.rows_height(min(len(result.means), MOST_TERMS), 0.24)
        caption = "Who is in each fifth"
        blocks.append(
            Figure("quintile-profile", caption, lambda ax: draw_profile(result, ax), note, height)
        )
    return blocks


def _projection_blocks(result: Projection, selected: bool, wording: Wording) -> list[Block]:
    names = list(result.corrected_p)
    if not names:
        return []
    frame = pd.DataFrame(
        {
            "Term": [_per(name, result.steps[name]) for name in names],
            wording.effect_heading.replace("Effect", "Change in effect", 1): [
                wording.scaled(result.fit[name].scaled(result.steps[name])) for name in names
            ],
            "p": [p_value(result.fit[name].p_value) for name in names],
            "Corrected p": [p_value(result.corrected_p[name]) for name in names],
        }
    )
    note = (
        "The best linear projection: how the effect changes with each covariate when the others "
        "are held fixed, per standard deviation of a number. The clearest come first; blue ones "
        f"survive correction for all {len(names)}."
    )
    if selected:
        note += " Discovery chose the covariates, and the confirmation people gave the slopes."
    return [
        Heading("Straight-line summary"),
        Figure(
            "projection",
            "Covariates that go with a different effect",
            lambda ax: draw_projection(result, ax, wording),
            note,
            style.rows_height(min(len(names), MOST_TERMS)),
        ),
        Table("projection", "The best linear projection", frame, folded=True),
    ]
