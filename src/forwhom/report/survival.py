"""A time to event: risks at the horizon, the hazard ratio, competing events and the curves."""

from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.events import EventComparison, Events
from forwhom.adjust.risk import Risk, far_enough_apart
from forwhom.adjust.survival_curves import SurvivalCurves
from forwhom.core.estimate import Estimate
from forwhom.report import follow_up, style
from forwhom.report.blocks import Block, Figure, Paragraph, Question, Section, Table
from forwhom.report.numbers import decimals_of, interval, limits, listing, number, p_phrase
from forwhom.report.plots import draws
from forwhom.report.risk import draw_risks
from forwhom.report.wording import Wording


@draws(SurvivalCurves)
def draw_survival(curves: SurvivalCurves, ax: Any, wording: Wording | None = None) -> None:
    wording = wording or Wording(arms=curves.arms, outcome="the event")
    for (name, rows), color in zip(_shown(curves, wording).items(), style.ARMS, strict=False):
        times, (value, lower, upper, plain) = (
            np.append(0, rows[0]),
            100 * np.c_[np.ones(4), rows[1:]],
        )
        style.curve(ax, times, value, lower, upper, color=color, label=style.wrap(name, 28, 1))
        style.curve(ax, times, plain, color=color, linestyle=":", linewidth=1.1)
    ax.plot([], [], ":", color=style.GREY, label="Kaplan-Meier")
    ax.set_xlim(0, curves.times[-1])
    ax.set_ylim(max(ax.get_ylim()[0], 0), 100)
    ax.set_xlabel(_time_label(wording))
    ax.set_ylabel(style.wrap(f"Free of {wording.outcome}, %", 44))
    style.legend(ax)


def _draw_causes(found: Events, ax: Any, wording: Wording) -> None:
    axes = style.panels(ax, len(found.by_cause), share_y=True)
    names, top = (wording.outcome, *wording.competing), 0.0
    for own, curves, name in zip(axes, found.by_cause, names, strict=True):
        shown = _shown(curves, wording)
        risks = {arm: np.vstack([rows[0], 1 - rows[[1, 3, 2]]]) for arm, rows in shown.items()}
        draw_risks(own, risks, name, _time_label(wording))
        for rows, color in zip(shown.values(), style.ARMS, strict=False):
            plain = 100 * np.append(0, 1 - rows[4])
            style.curve(
                own, np.append(0, rows[0]), plain, color=color, linestyle=":", linewidth=1.1
            )
        own.set(title=style.wrap(_capital(name), 30, 1), ylabel="Risk, %" if own is axes[0] else "")
        top = max(top, 1 - curves.band.min(), 1 - curves.kaplan_meier.min())
    axes[0].set_ylim(0, 105 * top)
    axes[0].legend(loc="best")


def _shown(curves: SurvivalCurves, wording: Wording) -> dict[str, np.ndarray]:
    """For each arm: times, the curve, its band and the crude curve, with no step of a few."""
    shown = {}
    for arm, name in enumerate(wording.arms):
        rows = [curves.times, curves.adjusted[arm], *curves.band[:, arm], curves.kaplan_meier[arm]]
        if wording.disclosure.is_small(curves.events[arm, -1]):
            rows[-1] = np.full(len(curves.times), np.nan)
        least = wording.disclosure.min_cell
        shown[name] = np.array(rows)[:, far_enough_apart(curves.events[arm], least)]
    return shown


def _time_label(wording: Wording) -> str:
    return ", ".join(filter(None, ["Time since treatment began", wording.outcome_unit]))


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def sections(
    found: Events, wording: Wording, horizon_was_chosen: bool, is_late: bool
) -> list[Section]:
    horizon = wording.moment(found.survival.times[-1])
    pairs = [(each, wording.contrast(k)) for k, each in enumerate(found.comparisons, start=1)]
    opening = (
        f"The headline effect, the difference in {wording.measure}, is the area between the curves"
        f"{f' of {wording.outcome}' * bool(wording.competing)}. Nothing here speaks of later times."
    )
    if horizon_was_chosen:
        opening += (
            " No horizon was given, so one was chosen that follow-up supports in every arm. "
            "Set another with --horizon."
        )
    blocks: list[Block] = [
        Paragraph(opening),
        _figure(found, wording),
        follow_up.at_risk_table(found, wording),
        _risk_table(pairs, wording, horizon),
        *_hazard_blocks(pairs, wording),
        follow_up.endings_table(found, wording, horizon),
    ]
    answers = [text for pair in pairs for text in _answers(*pair, horizon)]
    methods = _methods(wording, horizon, is_late)
    return [Section("survival", "Risk over time", blocks, answers, methods, Question.WORKS)]


def _figure(found: Events, wording: Wording) -> Figure:
    note = (
        "Solid lines are adjusted for the covariates and for loss to follow-up. Each band holds "
        "its whole curve with 95% confidence. Dotted lines are the unadjusted {} estimates. Lines "
        "join round times, far enough apart that no step stands for a few people."
    )
    if wording.competing:
        return Figure(
            "risk-curves",
            "Cumulative incidence of each event under each treatment",
            lambda ax: _draw_causes(found, ax, wording),
            note.format("Aalen-Johansen"),
            height=3.0 if len(found.by_cause) <= 3 else 5.4,
        )
    return Figure(
        "survival-curves",
        "Survival under each treatment",
        lambda ax: draw_survival(found.survival, ax, wording),
        note.format("Kaplan-Meier"),
        height=3.2,
    )


def _against(risk: Risk) -> str:
    places = min(max(decimals_of(risk.difference.scaled(100)), 0), 2)
    treated, reference = (number(100 * e.estimate, places) for e in (risk.treated, risk.reference))
    gap = risk.difference.scaled(100)
    change = f"difference {number(gap.estimate, places)} points, 95% CI {limits(gap, places)}"
    return f"{treated}% against {reference}% ({change})"


def _ratio(ratio: Estimate) -> str:
    return f"{number(ratio.estimate, 2)} (95% CI {limits(ratio, 2)})"


def _answers(found: EventComparison, wording: Wording, horizon: str) -> list[str]:
    among = "By" if wording.people == "everyone" else f"Among {wording.people}, by"
    text = f"{among} {horizon}, the risk of {wording.outcome} with {wording.comparison} is "
    text += _against(found.risk)
    if hazards := found.hazards:
        text += f", and the hazard ratio is {_ratio(hazards.adjusted)}"
        text += ", but hazards are not proportional" * hazards.is_changing
    if not found.competing:
        return [f"{text}."]
    risks = [*found.competing.values(), found.any_event]
    named = zip((*wording.competing, "any of these events"), risks, strict=True)
    others = "; ".join(f"of {name}, {_against(risk)}" for name, risk in named)
    return [f"{text}.", f"The risk {others.replace(', ', ' is ', 1)}.", _reading(found, wording)]


def _reading(found: EventComparison, wording: Wording) -> str:
    free, rivals = found.event_free_time, listing(wording.competing, last="or")
    verb, sign = ("rises", 1) if free.estimate > 0 else ("falls", -1)
    verb, sign = (verb, sign) if free.excludes_zero else ("changes", 1)
    overall = f"Time free of all of them {verb} by {wording.effect(free.scaled(sign))}"
    change = found.time_lost if found.time_lost.excludes_zero else found.risk.difference
    if found.reading == "unclear":
        return f"{overall}."
    if not wording.no_advice or found.reading == "real":
        if wording.doubted_by:
            return f"{overall}."
        return (
            f"{overall}. With {listing(wording.competing)} taken into account, the "
            f"{'rise' if change.estimate > 0 else 'fall'} in {wording.outcome} is a "
            f"{wording.direction(change.estimate)}."
        )
    if change.estimate < 0:
        return (
            f"{overall}, so the fall in {wording.outcome} is no gain in itself: people in whom "
            f"{rivals} comes first cannot have it."
        )
    return (
        f"{overall}, so the rise in {wording.outcome} need not be a loss: people who are spared "
        f"{rivals} stay at risk of it."
    )


def _risk_table(
    pairs: list[tuple[EventComparison, Wording]], words: Wording, horizon: str
) -> Table:
    names = [words.outcome, *words.competing, *["any event"] * bool(words.competing)]
    rows: list[list[Any]] = []
    for k, name in enumerate(names):
        risks = [[e.risk, *e.competing.values(), e.any_event][k] for e, _ in pairs]
        indent = "  " * bool(words.competing)
        rows += [[_capital(name), None, None, None]] * bool(words.competing)
        rows.append([indent + words.control, risks[0].reference.scaled(100), *["Reference"] * 2])
        for arm, risk in zip(words.arms[1:], risks, strict=True):
            ratio = interval(risk.ratio, 2) if risk.ratio else "Not estimable"
            rows.append(
                [indent + arm, risk.treated.scaled(100), risk.difference.scaled(100), ratio]
            )
    columns = ["Arm", "Risk, % (95% CI)", "Difference, points (95% CI)", "Risk ratio (95% CI)"]
    caption = f"Adjusted risk of {'each event' if words.competing else words.outcome} by {horizon}"
    return Table("survival-at-horizon", caption, pd.DataFrame(rows, columns=columns))


def _hazard_blocks(pairs: list[tuple[EventComparison, Wording]], wording: Wording) -> list[Block]:
    sentences = []
    for found, words in pairs:
        if (hazards := found.hazards) is None:
            sentences.append(f"For {words.comparison} the events are too few to give one.")
            continue
        text = f"For {words.comparison} it is {_ratio(hazards.adjusted)}"
        text += f", and {_ratio(hazards.crude)} without adjustment." if hazards.crude else "."
        if hazards.is_changing and hazards.split and hazards.p_value is not None:
            early, late = map(_ratio, hazards.halves)
            text += (
                f" Hazards are not proportional ({p_phrase(hazards.p_value)}): it is {early} "
                f"up to {wording.moment(hazards.split)} and {late} after, so rely on the risks."
            )
        elif hazards.p_value is not None:
            text += f" It shows no clear change over time ({p_phrase(hazards.p_value)})."
        sentences.append(text)
    if wording.competing:
        sentences.append(f"This is the rate of {wording.outcome} among people with no event yet.")
    return [Paragraph(" ".join(sentences), "Hazard ratio.")]


def _methods(wording: Wording, horizon: str, is_late: bool) -> list[str]:
    sentences = [
        f"Follow-up was restricted to {horizon}. Cross-fitted hazard models of each event "
        "and of censoring made the scores doubly robust to censoring that follows the covariates."
    ]
    if wording.competing:
        sentences.append(
            f"We treated {listing(wording.competing)} as competing with {wording.outcome}, and "
            "estimated cumulative incidence and restricted mean time lost."
        )
    if is_late:
        sentences.append(
            "People were at risk from their entry, which was modelled too, and were weighted to "
            "represent those who had an event before they could enter."
        )
    kind = "cause-specific " * bool(wording.competing)
    return [
        *sentences,
        f"The marginal {kind}hazard ratio solved Cox's equation on the adjusted curves.",
    ]
