"""The model's effect for each person, and the covariates that it relies on."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Section
from forwhom.report.numbers import decimals_for, listing, number
from forwhom.report.wording import Wording

MOST_IMPORTANT = 12


def individual_section(
    effects: np.ndarray, weights: np.ndarray, importance: Mapping[str, float], wording: Wording
) -> Section:
    """`effects` is people by arms after the reference, each from models that did not see them."""
    title, shown = "Individual effects", effects * wording.scale
    if np.ptp(effects, axis=0).max() <= 0.01 * abs(effects).max():
        text = "The model found no pattern worth keeping, and gives everyone about the same effect."
        return Section("individual", title, [Paragraph(text)], detail=True)
    ranges = (_range(each, weights, wording, k) for k, each in enumerate(shown.T, start=1))
    text = (
        "The model estimates the average effect among people like each person, without using that "
        f"person's own outcome. The middle 80% of these estimates run {listing(ranges)}. "
        "Estimates spread out even when the true effect is the same for everyone, so this is no "
        "evidence that it differs. The paper puts that to the test, under “For whom?”."
    )
    blocks: list[Block] = [
        Paragraph(text),
        Figure(
            "individual-effects",
            "Distribution of estimated individual effects",
            lambda ax: _draw_effects(shown, weights, ax, wording),
            "The outermost few people are counted in the end bins.",
            2.4,
        ),
    ]
    ranked = sorted(importance.items(), key=lambda pair: -pair[1])[:MOST_IMPORTANT]
    if len(ranked) > 1 and ranked[0][1] > 0:
        shares = {name: 100 * share for name, share in ranked}
        note = (
            "How much the model uses each covariate to tell effects apart. Some covariate comes "
            "first even in pure noise, and importance says nothing about direction or cause."
        )
        blocks.append(
            Figure(
                "importance",
                "Importance of each covariate to the estimated effects",
                lambda ax: style.bars(ax, shares, "Share of importance, %"),
                note,
                style.rows_height(len(shares), 0.19),
            )
        )
    return Section("individual", title, blocks, detail=True)


def _range(effects: np.ndarray, weights: np.ndarray, wording: Wording, arm: int) -> str:
    low, high = np.quantile(effects, [0.1, 0.9], weights=weights, method="inverted_cdf")
    places = decimals_for(max(abs(low), abs(high)), 2)
    text = f"from {number(low, places)} to {number(high, places)} {wording.unit}".rstrip()
    return text + wording.for_arm(arm)


def _draw_effects(effects: np.ndarray, weights: np.ndarray, ax: Axes, wording: Wording) -> None:
    for arm, values in enumerate(effects.T, start=1):
        edges = wording.disclosure.histogram([values])[0]
        mass = np.histogram(values.clip(*edges[[0, -1]]), edges, weights=weights)[0]
        style.histogram(
            ax, edges, mass, style.ARMS[arm], wording.for_arm(arm).removeprefix(" for ")
        )
    ax.axvline(0, color=style.GREY, linewidth=0.7)
    ax.set_xlabel(style.wrap(wording.effect_label, 90))
    if effects.shape[1] > 1:
        style.legend(ax)
    else:
        style.mark_benefit(ax, wording.benefit_sign)
