"""Figures and tables of balance, and of propensity models side by side."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from forwhom.adjust.balance import BALANCED, Balance
from forwhom.adjust.comparison import PropensityComparison
from forwhom.core.errors import InputError
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Table
from forwhom.report.numbers import listing, number
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording

MOST_TERMS = 25
_STAGES = ("Before weighting", "After weighting")
_MEASURES = {
    "auc": "AUC",
    "mean_difference": "Mean SMD",
    "largest_difference": "Largest SMD",
    "ks": "KS",
    "overlap_index": "Overlapping index",
    "mean_stabilised_weight": "Mean stabilised weight",
    "effective_size": "Effective size",
    "upi": "UPI",
}


@draws(Balance)
def draw_balance(
    balance: Balance, ax: Axes, wording: Wording = NEUTRAL, kind: str = "love"
) -> None:
    """The Love plot, or with `kind="slope"` the slope plot."""
    drawings = {"love": _draw_love, "slope": _draw_slopes}
    if kind not in drawings:
        raise InputError(
            f"There is no figure {kind!r}. Choose 'love' or 'slope', or for a comparison of "
            "propensity models also 'scores' or 'box'."
        )
    drawings[kind](balance.without_rare(wording.disclosure.min_cell), ax)


@draws(PropensityComparison)
def draw_comparison(
    comparison: PropensityComparison, ax: Axes, wording: Wording = NEUTRAL, kind: str = "love"
) -> None:
    """A figure of the chosen model: "scores", "love", "slope" or "box"."""
    if kind == "scores":
        _draw_scores(comparison, ax, wording)
    elif kind == "box":
        _draw_boxes(comparison, ax, wording)
    else:
        draw_balance(comparison.balance, ax, wording, kind)


def love_figure(balance: Balance, wording: Wording, name: str = "balance") -> Figure:
    n_terms = len(balance.without_rare(wording.disclosure.min_cell).terms)
    note = f"A {balance.measure} under {BALANCED} (the dashed line) counts as balanced."
    if len(balance.arms) > 2:
        note += " Each point is the arm furthest from the reference."
    if n_terms > MOST_TERMS:
        note += f" Of {n_terms}, {MOST_TERMS} are shown: any still unbalanced, then the largest."
    if n_terms < len(balance.terms):
        note += " Levels that hold very few people are left out."
    height = style.rows_height(min(n_terms, MOST_TERMS), 0.17) + 0.2
    caption = "Covariate balance (Love plot)"
    return Figure(name, caption, lambda ax: draw_balance(balance, ax, wording), note, height)


def comparison_blocks(comparison: PropensityComparison, wording: Wording) -> list[Block]:
    """The table of models, and the four figures of the chosen one."""
    name, left = wording.treatment, comparison.balance.without_rare(wording.disclosure.min_cell)
    reason = "the highest UPI" if comparison.choose_by == "upi" else "the best weighted balance"
    blocks: list[Block] = [
        Paragraph(
            f"A propensity is a person's chance of treatment, given their covariates. "
            f"The {comparison.chosen} model of it was used: it has {reason}."
        )
    ]
    if left.unbalanced:
        text = (
            f"After weighting, the arms still differ in {listing(left.unbalanced, 4)} "
            f"(standardised difference up to {number(left.worst, 2)}). "
            "The effects lean on the outcome model to make up for that."
        )
        blocks.append(Paragraph(text, kind="warning"))
    frame = comparison.to_frame().round({"effective_size": 0}).astype({"effective_size": int})
    frame = frame.drop(columns="chosen").rename(columns={"model": "Model", **_MEASURES})
    note = (
        "Each person's propensity comes from a model that did not see them. SMD is the size of a "
        "standardised difference after weighting. UPI is our reconstruction of the Unified "
        "Performance Index: overlapping index / (mean SMD + KS + |1 − mean stabilised weight|). "
        "It favours a model that predicts little."
    )

    def panels(ax: Axes) -> None:
        for kind, each in zip(("scores", "box", "slope"), style.panels(ax, 3), strict=True):
            draw_comparison(comparison, each, wording, kind)
            each.set(title=style.wrap(each.get_ylabel(), 24), ylabel="")

    reading = (
        "Left: the arms' propensities, which should cover the same range. Middle: their quartiles "
        "and 10th and 90th percentiles, which weighting should bring level. Right: one line for "
        "each covariate, which should end under the dashed line."
    )
    return [
        *blocks,
        Table(f"propensity-models-{name}", "Propensity models", frame, note),
        Figure(f"propensity-{name}", "Propensities and the effect of weighting", panels, reading),
        love_figure(comparison.balance, wording, f"balance-{name}"),
    ]


def _sizes(balance: Balance) -> np.ndarray:
    return abs(np.array([balance.before, balance.after])).max(axis=2)


def _draw_love(balance: Balance, ax: Axes) -> None:
    sizes = _sizes(balance)
    # What weighting left unbalanced comes first, so that a long list cannot crowd it out.
    shown = np.lexsort((-sizes.max(axis=0), sizes[1] < BALANCED))[:MOST_TERMS]
    before, after = sizes[:, shown]
    rows = style.label_rows(ax, [balance.terms[k] for k in shown], width=44, lines=1)
    stages = _STAGES if balance.arms else ("Before adjustment", "After adjustment")
    ax.hlines(rows, before, after, style.LIGHT, linewidth=1)
    ax.plot(before, rows, "o", color=style.GREY, mfc="white", label=stages[0], clip_on=False)
    ax.plot(after, rows, "o", color=style.BLUE, label=stages[1], clip_on=False)
    ax.axvline(BALANCED, color=style.GREY, linewidth=0.7, linestyle="--")
    ax.set(xlim=(0, 1.08 * sizes.max(initial=BALANCED)), xlabel=f"Absolute {balance.measure}")
    style.legend(ax)


def _draw_slopes(balance: Balance, ax: Axes) -> None:
    sizes = _sizes(balance)
    still = sizes[1] >= BALANCED
    for rows, color in ((~still, style.BLUE), (still, style.RED)):
        if rows.any():
            ax.plot([0, 1], sizes[:, rows], color=color, alpha=0.55, linewidth=0.8)
    ax.axhline(BALANCED, color=style.GREY, linewidth=0.7, linestyle="--")
    ax.set_xticks([0, 1], ["Before", "After"])
    ax.set(xlim=(-0.15, 1.15), ylim=(0, None), ylabel=f"Absolute {balance.measure}")


def _draw_scores(comparison: PropensityComparison, ax: Axes, wording: Wording) -> None:
    samples = [comparison.propensity[comparison.treatment == arm] for arm in (0, 1)]
    edges, counts = wording.disclosure.histogram(samples)
    for arm, count in enumerate(counts):
        style.histogram(ax, edges, count, style.ARMS[arm], wording.arms[arm])
    ax.set_xlabel("Propensity")
    style.legend(ax)


def _draw_boxes(comparison: PropensityComparison, ax: Axes, wording: Wording) -> None:
    """Percentiles of the safe histogram stand in for the extremes, which are single people's."""
    chance, names = comparison.propensity, ("whislo", "q1", "med", "q3", "whishi")
    span = wording.disclosure.span(chance)
    edges = np.linspace(*span, 101)
    for arm in (0, 1):
        rows, boxes = comparison.treatment == arm, []
        for weights in (comparison.sample_weight, comparison.weights):
            mass = np.histogram(chance[rows].clip(*span), edges, weights=weights[rows])[0]
            below = np.append(0, mass.cumsum()) / mass.sum()
            levels = np.interp([0.1, 0.25, 0.5, 0.75, 0.9], below, edges)
            boxes.append(dict(zip(names, levels, strict=True)))
        look: dict[str, Any] = {
            f"{part}props": {"color": style.ARMS[arm]}
            for part in ("box", "whisker", "cap", "median")
        }
        ax.bxp(boxes, np.arange(2) + 0.36 * arm - 0.18, widths=0.28, showfliers=False, **look)
    ax.set_xticks([0, 1], ["Before", "After"])
    ax.set_ylabel("Propensity")
