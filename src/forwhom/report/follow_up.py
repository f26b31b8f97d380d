"""How long people were followed: numbers at risk, events, person-time and rates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from forwhom.adjust.events import Events
from forwhom.adjust.rates import Rates
from forwhom.adjust.risk import far_enough_apart
from forwhom.report.blocks import Question, Section, Table
from forwhom.report.disclosure import HIDDEN
from forwhom.report.numbers import decimals_of, interval, limits, number
from forwhom.report.wording import Wording

_COLUMNS = 5


def _rounded(value: float, figures: int) -> str:
    """So that neither a median nor a sum gives away anyone's own time."""
    return f"{float(f'{value:.{figures}g}'):,.10g}"


def _person_time(wording: Wording) -> str:
    return f"Person-{wording.outcome_unit or 'time'}"


def at_risk_table(found: Events, wording: Wording) -> Table:
    """Only at times between which no arm gains or loses a few people."""
    followed, times, disclosure = found.follow_up, found.survival.times, wording.disclosure
    stride = max(round(len(times) / _COLUMNS), 1)
    wanted = np.append(np.arange(stride - 1, len(times) - 1 - stride // 2, stride), len(times) - 1)
    people = followed.endings.sum(axis=1)
    moves = np.c_[followed.exits[:, wanted], people]
    moves = np.r_[moves, np.c_[followed.entries[:, wanted], people - followed.at_start]]
    shown = wanted[far_enough_apart(moves, disclosure.min_cell)[:-1]]
    # With the table of endings, the last would give the events that came after the horizon.
    later = followed.endings[:, :-2].sum(axis=1) - found.survival.events[:, -1]
    shown = shown[shown < len(times) - disclosure.is_small(later).any()]
    change = (followed.entries - followed.exits)[:, shown]
    counts = followed.at_start[:, None] + np.c_[np.zeros(len(people), int), change]
    cells = np.where(disclosure.is_small(counts), HIDDEN, np.vectorize("{:,}".format)(counts))
    cells[disclosure.is_small(people - followed.at_start), 0] = HIDDEN
    frame = pd.DataFrame(cells, columns=[f"{time:,g}" for time in (0, *times[shown])])
    frame.insert(0, "Arm", wording.arms)
    caption = f"People at risk, by {wording.outcome_unit or 'time'} since treatment began"
    return Table("numbers-at-risk", caption, frame)


def endings_table(found: Events, wording: Wording, horizon: str) -> Table:
    followed = found.follow_up
    events = [f"Ended in {name}" for name in (wording.outcome, *wording.competing)]
    names = [*events, f"No event, left before {horizon}", "No event, followed longer"]
    frame = pd.DataFrame(followed.endings, columns=names)
    frame.insert(0, "Arm", wording.arms)
    frame[_person_time(wording)] = [_rounded(each, 3) for each in followed.person_time]
    note = "Over all of follow-up, without weights."
    if followed.median is not None:
        median = f"{_rounded(followed.median, 2)} {wording.outcome_unit}".rstrip()
        note += f" Median follow-up, by the reverse Kaplan-Meier method, was {median}."
    caption = "How follow-up ended"
    return Table("follow-up", caption, frame, note, counts=names, adds_up=names)


def rates_section(found: Sequence[Rates], wording: Wording) -> Section:
    def row(name: str, rates: Rates, k: int) -> list[object]:
        is_few = wording.disclosure.is_small(rates.affected[k])
        ratio = interval(rates.ratio, 2) if rates.ratio else "Not estimable"
        compared = [rates.treated, ratio] if k else [rates.reference, "Reference"]
        events = HIDDEN if is_few else f"{rates.events[k]:,}"
        return [name, events, _rounded(rates.exposure[k], 3), *compared]

    rows = [row(wording.control, found[0], 0)]
    rows += [row(name, each, 1) for name, each in zip(wording.arms[1:], found, strict=True)]
    columns = ["Arm", "Events", "Exposure", "Adjusted rate (95% CI)", "Rate ratio (95% CI)"]
    answers = []
    for arm, each in enumerate(found, start=1):
        places = decimals_of(each.difference)
        rates = " against ".join(number(e.estimate, places) for e in (each.treated, each.reference))
        text = f"The rate{wording.for_arm(arm)} is {rates} {wording.outcome_unit}"
        if each.ratio:
            text += (
                f", a ratio of {number(each.ratio.estimate, 2)} (95% CI {limits(each.ratio, 2)})"
            )
        answers.append(f"{text}.")
    table = Table("rates", wording.level_label, pd.DataFrame(rows, columns=columns))
    methods = [
        "The outcome was events over exposure among like people, averaged over the people studied. "
        "Intervals did not assume a Poisson variance."
    ]
    return Section("rates", "Rates", [table], answers, methods, Question.WORKS)
