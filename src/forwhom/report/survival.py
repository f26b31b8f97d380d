"""Survival curves by arm, and survival at the horizon."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.survival_curves import SurvivalCurves
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Section, Table
from forwhom.report.plots import draws
from forwhom.report.wording import Wording


@draws(SurvivalCurves)
def draw_survival(curves: SurvivalCurves, ax: Any, wording: Wording | None = None) -> None:
    wording = wording or Wording(arms=curves.arms, outcome="the event")
    times = np.append(0, curves.times)
    for arm, (name, color) in enumerate(zip(wording.arms, style.ARMS, strict=False)):
        rows = (curves.adjusted, curves.lower, curves.upper, curves.kaplan_meier)
        value, lower, upper, plain = (100 * np.append(1, each[arm]) for each in rows)
        style.curve(ax, times, value, lower, upper, color=color, label=style.wrap(name, 28, 1))
        shown = _in_steps(curves.events[arm], wording.disclosure.min_cell)
        style.curve(ax, times[shown], plain[shown], color=color, linestyle=":", linewidth=1.1)
    ax.plot([], [], ":", color=style.GREY, label="Kaplan-Meier")
    ax.set_xlim(0, times[-1])
    ax.set_ylim(max(ax.get_ylim()[0], 0), 100)
    ax.set_xlabel(", ".join(filter(None, ["Time since treatment began", wording.outcome_unit])))
    ax.set_ylabel(style.wrap(f"Free of {wording.outcome}, %", 44))
    style.legend(ax)


def _in_steps(events: np.ndarray, least: int) -> list[int]:
    """The start, and then only points so far apart that no drop stands for a few people."""
    counts, shown = np.append(0, events), [0]
    for k in range(1, len(counts)):
        if not any(
            0 < gap < least for gap in (counts[k] - counts[shown[-1]], counts[-1] - counts[k])
        ):
            shown.append(k)
    return shown


def section(curves: SurvivalCurves, wording: Wording, horizon_was_chosen: bool) -> Section:
    horizon = f"{curves.times[-1]:,g} {wording.outcome_unit or 'units of time'}"
    chance = replace(
        wording, kind="binary", benefit_sign=1, outcome=f"being free of {wording.outcome}"
    )
    answers = [
        f"At {horizon}, {wording.contrast(arm).comparison} {chance.change(effect.adjusted)}."
        for arm, effect in enumerate(curves.at_horizon, start=1)
    ]
    why = (
        "No horizon was given, so one was chosen that follow-up supports in every arm. "
        "Set another with --horizon."
    )
    blocks: list[Block] = [
        Paragraph(
            f"The headline effect is the area between these curves: the difference in time free of "
            f"{wording.outcome} up to {horizon}. It says nothing about what happens later. "
            + (why if horizon_was_chosen else "")
        ),
        Figure(
            "survival-curves",
            "Survival under each treatment",
            lambda ax: draw_survival(curves, ax, wording),
            "Solid lines are adjusted for the covariates and for loss to follow-up, with 95% "
            "intervals at each time. Dotted lines are the unadjusted Kaplan-Meier estimates.",
            height=3.4,
        ),
        Table(
            "survival-at-horizon",
            f"Free of {wording.outcome} at {horizon}",
            _table(curves, wording),
        ),
    ]
    methods = [
        f"The outcome was event-free time restricted to {horizon}. Cross-fitted boosted hazard "
        "models of the event and of censoring made the scores doubly robust to censoring that "
        "depends on the covariates; any competing event counted as censoring."
    ]
    return Section("survival", "Survival over time", blocks, answers, methods)


def _table(curves: SurvivalCurves, wording: Wording) -> pd.DataFrame:
    effects = curves.at_horizon
    means = [effects[0].means[0], *(effect.means[1] for effect in effects)]
    gaps = [None, *(effect.adjusted.scaled(100) for effect in effects)]
    return pd.DataFrame(
        {
            "Arm": wording.arms,
            "Kaplan-Meier, %": [
                None if wording.disclosure.is_small(count) else f"{100 * share:.1f}"
                for share, count in zip(
                    curves.kaplan_meier[:, -1], curves.events[:, -1], strict=True
                )
            ],
            "Adjusted, % (95% CI)": [mean.scaled(100) for mean in means],
            "Difference, percentage points (95% CI)": gaps,
        }
    )
