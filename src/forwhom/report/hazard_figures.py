"""Figures of a hazard model: profiles, discrimination, calibration and interactions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from forwhom.core.estimate import Estimate
from forwhom.hazard.answers import PathCurves
from forwhom.hazard.interactions import Interactions
from forwhom.hazard.measures import Calibration, OverTime
from forwhom.hazard.profiles import Profile
from forwhom.hazard.ratios import HazardRatios
from forwhom.hazard.validation import Validation
from forwhom.report import style
from forwhom.report.plots import draws

BASELINES = {"proportional": "Proportional hazards", "constant": "Constant hazard"}
_LINES = (style.BLUE, style.ORANGE, *style.ARMS[2:])


@draws(Profile)
def draw_profile(
    profile: Profile, ax: Axes, per: float = 1.0, label: str = "Hazard", along: str = ""
) -> None:
    """`per` scales the hazard, to events per so much time at risk."""
    names = profile.along.levels
    shown = np.unique([value for line in profile.lines for value in line.values])
    for k, (line, color) in enumerate(zip(profile.lines, _LINES, strict=False)):
        hazard, lower, upper = per * line.hazard, per * line.lower, per * line.upper
        # A leading space keeps matplotlib from dropping a label that starts with an underscore.
        name = f" {style.wrap(line.label, 45, 2)}"
        if names or len(line.values) < 5:
            x = np.searchsorted(shown, line.values) + 0.12 * (k - (len(profile.lines) - 1) / 2)
            ax.errorbar(x, hazard, [hazard - lower, upper - hazard], fmt="o", c=color, label=name)
            ticks = [names[int(value)] if names else f"{value:g}" for value in shown]
            ax.set_xticks(range(len(shown)), [style.wrap(tick, 14, 2) for tick in ticks])
            ax.tick_params(axis="x", labelrotation=90 * (len(shown) > 7))
            ax.set_xlim(-0.5, len(shown) - 0.5)
        else:
            style.curve(ax, line.values, hazard, lower, upper, color, label=name)
    ax.set(xlabel=style.wrap(along or profile.along.label, 80), ylabel=style.wrap(label, 34))
    if profile.lines:
        style.log_axis(ax, "y")
        low, high = ax.get_ylim()
        if high < 5 * low:  # so narrow a range may hold no round logarithm
            ax.yaxis.set_major_locator(MaxNLocator(5))
    if profile.lines and profile.by is not None:
        style.legend(ax, 2 if max(len(line.label) for line in profile.lines) > 28 else 3)


@draws(OverTime)
def draw_over_time(result: OverTime, ax: Axes, time: str = "Time") -> None:
    models = {"Boosted": result.boosted, BASELINES["proportional"]: result.proportional}
    for (name, estimates), color in zip(models.items(), _LINES, strict=False):
        x = list(estimates)
        y, lower, upper = _columns(list(estimates.values()))
        if len(x) == 1:
            ax.vlines(x, lower, upper, color)
        style.curve(ax, x, y, lower, upper, color, label=name, marker="o")
    if result.measure == "AUC":
        ax.axhline(0.5, color=style.GREY, linewidth=0.7)
    ax.set(xlabel=f"{time} of the forecast" if result.by == "landmark" else time)
    ax.set(ylabel=result.measure)
    style.legend(ax)


def _columns(estimates: Sequence[Estimate]) -> np.ndarray:
    return np.array([(e.estimate, e.lower, e.upper) for e in estimates]).reshape(-1, 3).T


@draws(Calibration)
def draw_calibration(calibration: Calibration, ax: Axes) -> None:
    x = 100 * np.array(calibration.predicted)
    y, lower, upper = 100 * _columns(calibration.observed)
    top = 1.05 * np.r_[x, upper].max(initial=1e-3)
    ax.plot([0, top], [0, top], color=style.GREY, linewidth=0.7)
    ax.errorbar(x, y, [y - lower, upper - y], fmt="o", color=style.BLUE)
    ax.set(xlim=(0, top), ylim=(0, top), xlabel="Forecast risk (%)", ylabel="Observed risk (%)")


@draws(Validation)
def draw_validation(validation: Validation, ax: Axes) -> None:
    left, right = style.panels(ax, 2, 2)
    draw_over_time(validation.auc_over_time, left)
    draw_calibration(validation.calibration, right)


@draws(HazardRatios)
def draw_ratios(found: HazardRatios, ax: Axes) -> None:
    rows = {f"{each.label}, {each.comparison}": each.estimate for each in found.ratios}
    style.forest(ax, rows, "Hazard ratio", null=1.0)
    if rows:
        style.log_axis(ax)


@draws(Interactions)
def draw_ranking(interactions: Interactions, ax: Axes, most: int = 10) -> None:
    strengths = {str(pair): pair.strength for pair in interactions.ranking[:most]}
    style.bars(ax, strengths, "Departure from additivity, in standard errors")


@draws(PathCurves)
def draw_path(curves: PathCurves, ax: Axes) -> None:
    order = np.argsort(curves.times)
    for cause, incidence in zip(curves.causes, curves.incidence, strict=True):
        ax.plot(curves.times[order], 100 * incidence[order], label=f"Event {cause}")
    ax.set(xlabel="Time", ylabel="Cumulative incidence (%)", ylim=(0, None))
    if len(curves.causes) > 1:
        style.legend(ax)
