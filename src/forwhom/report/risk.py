"""Risk over time, as every study of a time to event draws it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from forwhom.report import style


def draw_risks(ax: Any, curves: Mapping[str, np.ndarray], event: str, time: str) -> None:
    """Each curve is rows of times, risks, lower and upper limits. It is drawn from zero."""
    colors = style.ARMS * len(curves)
    for (name, (times, *shares)), color in zip(curves.items(), colors, strict=False):
        risk, lower, upper = (100 * np.append(0, each) for each in shares)
        label = style.wrap(name, 28, 1)
        style.curve(ax, np.append(0, times), risk, lower, upper, color=color, label=label)
    ax.set(xlim=(0, 1.01 * max(each[0][-1] for each in curves.values())), xlabel=time)
    ax.set_ylim(bottom=0)
    ax.set_ylabel(style.wrap(f"Risk of {event}, %", 44))
