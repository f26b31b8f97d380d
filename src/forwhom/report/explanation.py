"""Shapley values as bars, as a beeswarm, and as one person's breakdown."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from forwhom.core.errors import InputError
from forwhom.data.features import Column, level_text
from forwhom.effects.shapley import Breakdown, Explanation
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Heading, Paragraph
from forwhom.report.numbers import number
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording

MOST_COLUMNS = 8
LOW_TO_HIGH = LinearSegmentedColormap.from_list("", [style.BLUE, style.LIGHT, style.ORANGE])


@draws(Explanation)
def draw_explanation(
    result: Explanation, ax: Any, wording: Wording = NEUTRAL, kind: str = "bar"
) -> None:
    """`kind` is "bar" or "beeswarm". The beeswarm has a dot for each person: do not publish it."""
    if kind not in ("bar", "beeswarm"):
        raise InputError(f"There is no figure {kind!r}. Use 'bar' or 'beeswarm'.")
    if kind == "bar":
        _bars(result, ax, wording)
    else:
        _swarm(result, ax, wording, people_per_dot=1)


def _leading(result: Explanation) -> list[Column]:
    return [result.features.column(name) for name in result.importance.index[:MOST_COLUMNS]]


def _axis_label(text: str, wording: Wording) -> str:
    return f"{text}, {wording.unit}" if wording.unit else text


def _bars(result: Explanation, ax: Any, wording: Wording) -> None:
    columns = _leading(result)
    positions = style.label_rows(ax, [column.label for column in columns], lines=1)
    ax.barh(positions, result.importance.iloc[: len(columns)] * wording.scale, height=0.62)
    ax.set_xlabel(_axis_label(f"Mean size of its contribution to the {result.quantity}", wording))


def _swarm(result: Explanation, ax: Any, wording: Wording, people_per_dot: int) -> None:
    """A dot is the mean of people with like contributions."""
    columns = _leading(result)
    style.label_rows(ax, [_with_ends(column) for column in columns], lines=2)
    ax.axvline(0, color=style.GREY, linewidth=0.7, zorder=0)
    width = np.ptp(result.values.to_numpy()) * wording.scale / 80 or 1.0
    size = 7 if people_per_dot == 1 else 20
    for row, column in enumerate(columns):
        values = result.values[column.name].to_numpy() * wording.scale
        ranks = pd.Series(result.features[column.name]).rank(pct=True)
        shades = (ranks - ranks.min()) / (ranks.max() - ranks.min() or 1.0)
        if column.is_nominal and len(column.levels or ()) > 2:
            shades *= np.nan
        order = np.argsort(values, kind="stable")
        dot = np.arange(len(order)) * (len(order) // people_per_dot) // len(order)
        groups = pd.DataFrame({"x": values, "shade": shades}).iloc[order].groupby(dot)
        x = groups["x"].mean().to_numpy()
        shade = groups["shade"].mean().where(groups["shade"].count() >= people_per_dot).to_numpy()
        colors = LOW_TO_HIGH.with_extremes(bad=style.INK)(shade)
        ax.scatter(x, row + _piled(x // width), size, colors, linewidths=0)
    ax.set_xlabel(
        _axis_label(
            f"Contribution to the {result.quantity} (blue: low value; orange: high)", wording
        )
    )


def _with_ends(column: Column) -> str:
    """Two levels have no low and high until they are named."""
    if column.levels is None or len(column.levels) != 2:
        return column.label
    return f"{column.label} (orange: {column.levels[1]})"


def _piled(bins: np.ndarray) -> np.ndarray:
    """Heights that pile the dots of each bin outwards from the row's middle."""
    place = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    heights = (place + 1) // 2 * np.where(place % 2, 1, -1)
    return heights * min(0.14, 0.38 / max(abs(heights).max(), 1))


@draws(Breakdown)
def draw_breakdown(result: Breakdown, ax: Any, wording: Wording = NEUTRAL) -> None:
    """A waterfall from the population's mean effect to this person's."""
    shown, rest = result.table.iloc[:MOST_COLUMNS], result.table["contribution"].iloc[MOST_COLUMNS:]
    steps = {f"{name} = {_text(row.value)}": row.contribution for name, row in shown.iterrows()}
    if len(rest):
        steps[f"{len(rest)} more"] = rest.sum()
    sizes = np.array(list(steps.values()), float) * wording.scale
    base, own = result.base * wording.scale, result.prediction * wording.scale
    colors = np.where(sizes > 0, style.ORANGE, style.BLUE)
    ax.use_sticky_edges = False
    positions = style.label_rows(ax, list(steps), lines=1)
    ax.barh(positions, sizes, 0.62, base + np.cumsum(sizes) - sizes, color=colors)
    ax.axvline(base, color=style.GREY, linestyle=":", label=f"Population: {number(base)}")
    ax.axvline(own, color=style.INK, linewidth=0.9, label=f"This person: {number(own)}")
    ax.set_xlabel(wording.effect_label if result.quantity == "effect" else "Predicted risk")
    style.legend(ax)


def _text(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    return f"{value:.4g}" if isinstance(value, float) else level_text(value)


def blocks(result: Explanation, confirmed: bool, wording: Wording) -> list[Block]:
    heading = Heading("What the stack's predictions rest on")
    per_dot = max(wording.disclosure.min_cell, len(result.values) // 40, 2)
    if not np.ptp(result.predictions) or len(result.values) < 2 * per_dot:
        return [heading, Paragraph("The predictions differ too little, or among too few, to show.")]
    caution = (
        "They describe the model, and do not show that a covariate causes the difference."
        if confirmed
        else "As this ranking was not confirmed, they may describe nothing but noise."
    )
    height = style.rows_height(len(_leading(result)))
    return [
        heading,
        Paragraph(
            "Shapley values share out the gap between a person's predicted effect and the average "
            f"prediction among that person's covariates. {caution}"
        ),
        Figure(
            "shapley-importance",
            "The covariates that move predictions most",
            lambda ax: _bars(result, ax, wording),
            "Mean absolute Shapley value, among confirmation people. This stack saw only the "
            "discovery people, and that under Individual effects saw everyone. Trust no "
            "covariate that leads in just one of the two.",
            height,
        ),
        Figure(
            "shapley-beeswarm",
            "Which way each covariate moves them",
            lambda ax: _swarm(result, ax, wording, per_dot),
            f"Each dot is the mean of at least {per_dot} people with like contributions. Dark dots "
            "are missing values, or categories without an order. "
            f"Towards benefit is to the {'right' if wording.benefit_sign > 0 else 'left'}.",
            height * 1.25,
        ),
    ]
