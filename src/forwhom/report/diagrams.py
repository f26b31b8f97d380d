"""Trees and heat maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgb

from forwhom.cohort.tree import Node
from forwhom.report import style

MOST_LINES = 6


def tree_height(root: Node) -> float:
    """Inches, with room for the longest condition."""
    texts = (str(each) for _, node in root.walk() for each in node.conditions)
    lines = (style.wrap(text, _width(root), MOST_LINES).count("\n") + 1 for text in texts)
    return 0.3 + len(root.leaves()) * (0.22 + 0.14 * max([2, *lines]))


def _width(root: Node) -> int:
    """Characters in a line of a box."""
    return int(100 / (root.depth + 1.5))


def draw_tree(ax: Any, root: Node, leaves: Sequence[str], colors: Sequence[str]) -> None:
    """From left to right, so that long conditions fit. Each leaf has its own text and colour."""
    columns = root.depth + 1.5
    width, rows = _width(root), iter(range(len(leaves)))

    def box(x: float, y: float, text: str, color: str = style.GREY, shade: float = 0.07) -> None:
        face = 1 - shade * (1 - np.array(to_rgb(color)))
        frame = {"boxstyle": "round,pad=0.35", "fc": face, "ec": color, "lw": 0.7}
        ax.text(x, y, text, ha="left", va="center", size=8, bbox=frame, zorder=3)

    def place(node: Node, x: float, text: str) -> float:
        """Draw the node's box at x, and return its height."""
        after = x + (1 if x else 0.55)
        if not node.children:
            k = next(rows)
            y, end = float(k), columns - 0.95
            ax.plot([x, end], [y, y], color=style.LIGHT, lw=1)
            lines = (style.wrap(line, width + 3, 2) for line in leaves[k].splitlines())
            box(end, y, "\n".join(lines), colors[k], 0.2)
        else:
            pairs = zip(node.children, node.conditions, strict=True)
            top, bottom = (place(child, after, str(condition)) for child, condition in pairs)
            y, fork = (top + bottom) / 2, after - 0.08
            path = [x, fork, fork, after, fork, fork, after], [y, y, top, top, top, bottom, bottom]
            ax.plot(*path, color=style.LIGHT, lw=1)
        box(x, y, style.wrap(text, width, MOST_LINES))
        return y

    place(root, 0, "Everyone")
    ax.set(xlim=(-0.05, columns + 0.05), ylim=(len(leaves) - 0.5, -0.5))
    ax.set_axis_off()


def heat_map(
    ax: Any,
    shades: np.ndarray,
    texts: Sequence[Sequence[str]],
    rows: Sequence[str],
    columns: Sequence[str],
    ends: tuple[str, str] = (style.BLUE, style.ORANGE),
) -> None:
    """`shades` run from -1, the first of the `ends`, through white to 1. NaN is left blank."""
    colors = LinearSegmentedColormap.from_list("", [ends[0], "white", ends[1]])
    edges = (np.arange(n + 1) - 0.5 for n in shades.shape[::-1])
    # The full colours would drown the text.
    ax.pcolormesh(*edges, 0.65 * shades.clip(-1, 1), cmap=colors, vmin=-1, vmax=1, ec="white", lw=1)
    for i, j in np.ndindex(shades.shape):
        ax.text(j, i, texts[i][j], ha="center", va="center", size=8)
    style.label_rows(ax, rows, lines=1)
    ax.set_xticks(range(len(columns)), [style.wrap(each, 14, 2) for each in columns])
    ax.tick_params(length=0)
    ax.spines["bottom"].set_visible(False)
