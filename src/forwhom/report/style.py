"""One look for every figure, and the drawings that several of them share."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler
from matplotlib.transforms import ScaledTranslation

from forwhom.core.estimate import Estimate
from forwhom.report.numbers import decimals_of, interval

INK, GREY, LIGHT, PALE = "#1d2329", "#69737d", "#c5ccd2", "#eef1f4"
BLUE, ORANGE, GREEN, RED = "#1f5a85", "#d08326", "#2a8572", "#b0403a"
SKY = "#6ba3c9"
BENEFIT, HARM = GREEN, RED
# By arm, the reference first. Neighbours stay apart in grey print and for colour-blind readers.
ARMS = (ORANGE, BLUE, GREEN, "#8a5a9e", RED, SKY, "#7a6a3a", GREY)
FONT_SIZE = 9.0

_RC = {
    "font.size": FONT_SIZE,
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "text.color": INK,
    "text.parse_math": False,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, *ARMS[2:]]),
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": FONT_SIZE,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # An automatic position would measure every artist.
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 9),
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": FONT_SIZE - 0.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "forwhom",
    **{f"{axis}tick.color": GREY for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.labelsize": FONT_SIZE - 0.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.major.size": 3 for axis in "xy"},
}


@contextmanager
def journal() -> Iterator[None]:
    """Draw in the report's style, and leave the user's own settings as they were."""
    with matplotlib.style.context(_RC, after_reset=True):
        yield


def wrap(text: str, width: int = 38, lines: int = 3) -> str:
    """A label that fits. A long one loses its middle, since its end may name a level or a unit."""
    wrapped, kept = textwrap.wrap(text, width), width * lines
    while len(wrapped) > lines and kept > 2:
        kept -= 1
        head, tail = text[: kept - kept // 2].rstrip(), text[len(text) - kept // 2 :].lstrip()
        wrapped = textwrap.wrap(f"{head}…{tail}", width)
    return "\n".join(wrapped)


def rows_height(n_rows: int, row: float = 0.26) -> float:
    """The height in inches of a figure with one labelled row for each item."""
    return 0.8 + row * max(n_rows, 2)


def label_rows(ax: Axes, labels: Sequence[str], width: int = 38, lines: int = 2) -> np.ndarray:
    """Name the rows of a chart, the first at the top, and return their positions."""
    positions = np.arange(len(labels))
    ax.set_yticks(positions, [wrap(label, width, lines) for label in labels], linespacing=0.95)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return positions


def forest(
    ax: Axes,
    estimates: Mapping[str, Estimate | None],
    label: str = "",
    null: float | None = 0.0,
    colors: Sequence[str] | None = None,
    benefit_sign: int = 0,
) -> None:
    """A forest plot with its numbers at the right. A row without an estimate is a heading."""
    label_rows(ax, list(estimates), width=46)
    rows = {y: each for y, each in enumerate(estimates.values()) if each is not None}
    for y, text in enumerate(ax.get_yticklabels()):
        text.set_fontweight("normal" if y in rows else "bold")
    shades = [BLUE if colors is None else colors[y] for y in rows]
    shown = list(rows.values())
    if null is not None:
        ax.axvline(null, color=GREY, linewidth=0.7)
    ax.hlines(list(rows), [e.lower for e in shown], [e.upper for e in shown], shades, linewidth=1.3)
    ax.scatter([e.estimate for e in shown], list(rows), 24, shades, marker="s", zorder=3)
    places, beside = decimals_of(*shown), ax.get_yaxis_transform()
    for y, each in rows.items():
        ax.text(1.03, y, interval(each, places), transform=beside, va="center", fontsize=8.5)
    ax.set_xlabel(wrap(label, 70))
    if benefit_sign:
        mark_benefit(ax, benefit_sign)


def mark_benefit(ax: Axes, benefit_sign: int) -> None:
    """Say, above the axes, which way along x is better."""
    left, right = ("harm", "benefit")[::benefit_sign]
    for x, text, align in ((0, f"← towards {left}", "left"), (1, f"towards {right} →", "right")):
        ax.text(x, 1.01, text, transform=ax.transAxes, ha=align, va="bottom", color=GREY, size=8)


def curve(
    ax: Axes,
    x: Any,
    y: Any,
    lower: Any = None,
    upper: Any = None,
    color: str = BLUE,
    step: bool = False,
    **line: Any,
) -> None:
    """A line with its band. With `step`, each value holds until the next x."""
    if lower is not None:
        kind: Any = "post" if step else None
        ax.fill_between(x, lower, upper, color=color, alpha=0.16, linewidth=0, step=kind)
    ax.plot(x, y, color=color, drawstyle="steps-post" if step else "default", **line)


def bars(ax: Axes, values: Mapping[str, float], label: str = "", color: Any = BLUE) -> None:
    """Named horizontal bars, the first at the top."""
    positions = label_rows(ax, list(values), lines=1)
    ax.barh(positions, list(values.values()), height=0.62, color=color)
    ax.set_xlabel(label)


def histogram(
    ax: Axes, edges: np.ndarray, mass: np.ndarray, color: str, label: str = "", sign: int = 1
) -> None:
    """A density, since bins that were merged for privacy differ in width."""
    density = sign * mass / np.diff(edges) / (mass.sum() or 1)
    ax.stairs(density, edges, fill=True, fc=(color, 0.22), ec=color, lw=1, label=wrap(label, 26, 1))
    if len(ax.patches) > 2:  # More than two shades on top of each other turn to mud.
        for each in ax.patches:
            each.set_fill(False)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def legend(ax: Axes, columns: int = 4) -> None:
    """A key above the axes and their title, where it can cover nothing."""
    lift = 1.6 * len(ax.get_title("left").splitlines()) * FONT_SIZE / 72
    above = ax.transAxes + ScaledTranslation(0, lift, ax.figure.dpi_scale_trans)
    place: dict[str, Any] = {"bbox_to_anchor": (0, 1), "bbox_transform": above, "borderaxespad": 0}
    longest = max(map(len, ax.get_legend_handles_labels()[1]), default=0)
    ax.legend(loc="lower left", ncols=max(min(columns, 100 // (longest + 9)), 1), **place)


def log_axis(ax: Axes, axis: str = "x") -> None:
    """A logarithmic axis with plain numbers. matplotlib's own labels need `$` to be markup."""
    ax.set(**{f"{axis}scale": "log"})
    chosen = getattr(ax, f"{axis}axis")
    low, high = sorted(chosen.get_view_interval())
    chosen.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    chosen.set_major_formatter("{x:g}")
    chosen.set_minor_locator(ticker.NullLocator())


def panels(ax: Axes, n: int, columns: int = 3, share_y: bool = False) -> list[Axes]:
    """Replace the axes by a grid of `n` small ones. Each costs as much as a small figure."""
    figure: Any = ax.figure
    place: Any = ax.get_subplotspec()
    columns = min(columns, n)
    grid = place.subgridspec(-(-n // columns), columns, wspace=0.12 if share_y else 0.3, hspace=0.6)
    ax.remove()
    made: list[Axes] = []
    for k in range(n):
        made.append(figure.add_subplot(grid[k], sharey=made[0] if share_y and k else None))
        made[k].locator_params(nbins=4)
        made[k].tick_params(labelleft=not share_y or k % columns == 0)
    return made
