"""The hazard report: who was followed, whether the model predicts, and what it says."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from forwhom.core.estimate import Estimate
from forwhom.hazard.interactions import Interactions
from forwhom.hazard.profiles import Profile
from forwhom.hazard.ratios import HazardRatios
from forwhom.hazard.summary import FollowUp
from forwhom.hazard.validation import Validation
from forwhom.report import hazard_findings as findings
from forwhom.report import hazard_performance, withheld
from forwhom.report.blocks import Block, Bullets, Paragraph, Report, Section, Table
from forwhom.report.hazard_terms import Terms
from forwhom.report.numbers import interval


def report(
    model: Any,
    seen: FollowUp,
    validation: Validation,
    ratios: HazardRatios,
    interactions: Interactions,
    profiles: Sequence[Profile],
    terms: Terms,
) -> Report:
    """The first of the `profiles` is the hazard over time."""
    predicts = validation.gains["constant"].lower > 0
    curves = findings.profiles(profiles[0], profiles[1:], seen, terms)
    sections = [
        _follow_up(seen, terms),
        hazard_performance.section(validation, seen, terms),
        findings.importance(model, predicts),
        findings.ratios(ratios, len(model.columns_)),
        replace(curves, answers=[*curves.answers, *findings.for_whom(ratios) * predicts]),
        findings.interactions(interactions),
        _limits(seen),
    ]
    if has_few_events(seen, terms):
        sections[1:-1] = [withheld.of_a_model(terms.disclosure.min_cell)]
    facts = {
        "People": terms.disclosure.count(seen.n_subjects),
        "Events": _events(seen, terms),
        "Covariates": str(len(model.columns_)),
    }
    return Report(f"When is the risk of {terms.causes[0]} highest, and for whom?", sections, facts)


def has_few_events(seen: FollowUp, terms: Terms) -> bool:
    return terms.disclosure.is_small(seen.n_events)


def _events(seen: FollowUp, terms: Terms) -> str:
    return terms.disclosure.count(seen.n_events, None if seen.is_recurrent else seen.n_subjects)


def _follow_up(seen: FollowUp, terms: Terms) -> Section:
    count, (per, per_text) = terms.disclosure.count, terms.scale(seen.rate.estimate)
    answer = f"There were {_events(seen, terms)} events in {count(seen.n_subjects)} people"
    text = "Each person was at risk only within their own rows."
    # A rate and the time at risk would give a hidden count away.
    if _events(seen, terms)[0].isdigit():
        answer += f", a {'weighted ' * seen.is_weighted}rate of {_stated(seen.rate.scaled(per))}"
        answer += f" {per_text}"
        text += f" That came to {terms.length(float(f'{seen.time_at_risk:.3g}'))} in all."
    if seen.n_rows == seen.n_subjects:
        text += " Every row was taken to be a different person: if that is wrong, give --id."
    if seen.is_recurrent:
        text += " People could have more than one event."
    blocks: list[Block] = [Paragraph(f"{answer}. {text}")]
    if not terms.unit:
        advice = "To name the unit of time, label the stop column: --label 'COLUMN=time (days)'."
        blocks.append(Paragraph(advice, kind="note"))
    if len(seen.events) > 1:
        ends = dict(zip(terms.causes, seen.events.values(), strict=True))
        ends |= {} if seen.is_recurrent else {"no event": seen.n_subjects - sum(ends.values())}
        frame = pd.DataFrame(ends.items(), columns=["Outcome", "Count"])
        note = "The first is the event of interest. Each competing cause has a model of its own."
        blocks.append(Table("causes", "Events by cause", frame, note, counts=["Count"]))
    if seen.left_out:
        reasons = [(reason.capitalize(), n) for reason, n in seen.left_out.items()]
        frame = pd.DataFrame([("Analysed", seen.n_rows), *reasons], columns=["Rows", "Count"])
        blocks.append(Table("rows", "Rows analysed and left out", frame, counts=["Count"]))
    method = "Covariates were taken as known at the start of each interval, and carried forward."
    return Section("follow-up", "Follow-up", blocks, [f"{answer}."], [method])


def _stated(estimate: Estimate) -> str:
    return interval(estimate).replace("(", "(95% CI ")


def _limits(seen: FollowUp) -> Section:
    items = [
        "These are associations. Changing a covariate need not change the risk as a curve does.",
        "Every covariate must have been known when its row began. One that was recorded later, or "
        "because of the event, makes the model look better than it is.",
        "Loss to follow-up is taken to be unrelated to risk among people with the same covariates.",
    ]
    if len(seen.events) == 1:
        items.append(
            "No competing cause was named. If other events, such as other deaths, end follow-up, "
            "then forecast risks are those of a world without them, and are too high."
        )
    return Section("limits", "What this cannot show", [Bullets(items)])
