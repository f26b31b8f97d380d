"""Risk under each strategy, and the naive answers beside it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.risk import Risk
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Question, Section, Table
from forwhom.report.numbers import interval, number, percent
from forwhom.report.plots import draws
from forwhom.report.protocol import Protocol
from forwhom.report.risk import draw_risks
from forwhom.report.wording import Wording
from forwhom.strategies.naive import Naive
from forwhom.strategies.risks import Outcomes, StrategyCurves


@draws(StrategyCurves)
def draw_curves(
    curves: StrategyCurves, ax: Any, event: str = "the event", time: str = "Time"
) -> None:
    *compared, (_, as_treated) = curves.risks.items()
    bands = {
        name: np.vstack(
            [curves.times, np.transpose([(e.estimate, e.lower, e.upper) for e in risks])]
        )
        for name, risks in compared
    }
    draw_risks(ax, bands, event, time)
    modelled = [0, *(100 * each.estimate for each in as_treated)]
    ax.plot([0, *curves.times], modelled, "--", color=style.GREY, label="as treated")
    ax.plot(curves.times, 100 * curves.observed, ".", color=style.INK, label="observed")
    ax.set_ylim(top=max(ax.get_ylim()[1], 1.05 * max(modelled)))
    style.legend(ax)


def risk_sections(
    curves: StrategyCurves, comparisons: Sequence[Outcomes], protocol: Protocol, wording: Wording
) -> list[Section]:
    terms, pairs = protocol.terms, list(enumerate(comparisons, start=1))
    answers = [
        f"{_risk_sentence(each.risk, wording.contrast(arm))} "
        f"On this outcome, that is {wording.verdict(each.risk.difference)}."
        for arm, each in pairs
    ]
    blocks: list[Block] = [
        Figure(
            "risk-curves",
            "Risk under each strategy",
            lambda ax: draw_curves(curves, ax, terms.causes[0], terms.time),
            "Bands are 95% intervals at each time. The dashed line leaves treatment as it was, and "
            "should run close to the dots, which are the risks observed.",
            height=3.2,
        ),
        _risk_table("risks", [each.risk for each in comparisons], wording),
        _event_free_table(curves, comparisons, protocol, wording),
        _curves_table(curves, terms.time),
    ]
    sections = [Section("risks", "Does it work?", blocks, answers, (), Question.WORKS)]
    for cause in comparisons[0].competing:
        k = protocol.scorer.periods.entrants.causes.index(cause)
        own = replace(wording, outcome=f"{terms.causes[k]} by {protocol.horizon}")
        risks = [each.competing[cause] for each in comparisons]
        said = [_risk_sentence(risk, own.contrast(arm)) for arm, risk in enumerate(risks, start=1)]
        table, title = _risk_table(f"competing-{k}", risks, own), f"Competing: {terms.causes[k]}"
        sections.append(Section(f"competing-{k}", title, [table], said, (), Question.HARM))
    return sections


def _risk_sentence(risk: Risk, wording: Wording) -> str:
    levels = (percent(each.estimate, 1) for each in (risk.treated, risk.reference))
    text = f"{wording.comparison} {wording.change(risk.difference)}: {' against '.join(levels)}."
    return text[0].upper() + text[1:]


def _risk_table(name: str, risks: Sequence[Risk], wording: Wording) -> Table:
    levels = [risks[0].reference, *(each.treated for each in risks)]
    frame = {
        "Strategy": wording.arms,
        "Risk, % (95% CI)": [each.scaled(100) for each in levels],
        "Difference, percentage points (95% CI)": [
            None,
            *(r.difference.scaled(100) for r in risks),
        ],
        "Ratio (95% CI)": [None, *(each.ratio for each in risks)],
    }
    return Table(name, f"Risk of {wording.outcome}", pd.DataFrame(frame))


def _event_free_table(
    curves: StrategyCurves, comparisons: Sequence[Outcomes], protocol: Protocol, wording: Wording
) -> Table:
    unit = f", {protocol.terms.unit}" if protocol.terms.unit else ""
    frame = {
        "Strategy": wording.arms,
        f"Mean{unit} (95% CI)": list(curves.event_free_time.values())[:-1],
        f"Difference{unit} (95% CI)": [None, *(each.event_free_time for each in comparisons)],
    }
    caption = f"Time free of any event, up to {protocol.horizon}"
    return Table("event-free-time", caption, pd.DataFrame(frame))


def _curves_table(curves: StrategyCurves, time: str) -> Table:
    frame: dict[str, Any] = {time: curves.times}
    for name, risks in curves.risks.items():
        frame[f"{name}, % (95% CI)"] = [each.scaled(100) for each in risks]
    frame["observed, %"] = 100 * curves.observed
    return Table("risk-curves", "Risk over time", pd.DataFrame(frame), folded=True)


def naive_section(naive: Naive, protocol: Protocol, wording: Wording) -> Section:
    unit = protocol.terms.unit or "units of time"
    ever, risk = "Ever treated against never treated", naive.risk_difference
    found = [
        (ever, "Difference in risk, percentage points", risk and wording.scaled(risk)),
        (ever, f"Difference in event-free time, {unit}", naive.event_free_time),
        ("Cox regression, all as it changes", "Hazard ratio", naive.hazard_ratio),
    ]
    rows = [(analysis, measure, interval(each)) for analysis, measure, each in found if each]
    frame = pd.DataFrame(rows, columns=["Analysis", "Measure", "Estimate (95% CI)"])
    immortal = (
        " It also credits treatment with the time that people had to survive in order to get it, "
        f"which is {number(100 * naive.immortal_share, 0)}% of their follow-up."
    )
    why = (
        "Ever against never compares people who differed to begin with, and ignores why each was "
        f"treated.{immortal * (naive.immortal_share >= 0.005)} The regression holds the covariates "
        "fixed as they change, so it leaves out any effect that treatment has through them. "
        "Neither says what a strategy would do."
    )
    table = Table("naive-answers", "Answers that should not be trusted", frame)
    return Section("naive", "What would the usual analyses say?", [Paragraph(why), table])
