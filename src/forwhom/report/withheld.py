"""The effect in round figures, where more would give away a small count of events."""

import math
from collections.abc import Sequence

from forwhom.cohort.bins import round_between
from forwhom.core.estimate import ALPHA, Estimate
from forwhom.report.blocks import Paragraph, Question, Section
from forwhom.report.wording import Wording

_REMEDY = "For your own eyes, run the study again with --min-cell 0."


def coarse(effect: Estimate) -> Estimate:
    """In round steps of about half an error. The limits go outwards, but never across zero."""
    if not effect.se > 0:
        return effect
    step = round_between(effect.se / 4, effect.se)
    lower, upper = math.floor(effect.lower / step) * step, math.ceil(effect.upper / step) * step
    if effect.excludes_zero:
        lower, upper = lower or float(f"{effect.lower:.1g}"), upper or float(f"{effect.upper:.1g}")
    figures = (round(effect.estimate / step) * step, lower, upper)
    estimate, lower, upper = (float(f"{each:.6g}") for each in figures)
    return Estimate(estimate, float(f"{effect.se:.1g}"), lower, upper, coarse_p(effect.p_value))


def coarse_p(p_value: float) -> float:
    """To one figure, on its own side of 0.05."""
    rounded = float(f"{p_value:.1g}")
    return min(rounded, 0.04) if p_value < ALPHA else max(rounded, 0.06)


def section(effects: Sequence[Estimate], methods: Sequence[str], wording: Wording) -> Section:
    answers = []
    for arm, effect in enumerate(map(coarse, effects), start=1):
        words = wording.contrast(arm)
        among = "On average" if words.people == "everyone" else f"Among {words.people}"
        change = f"{among}, {words.comparison} {words.change(effect)}"
        answers.append(f"{change}: on this outcome, {words.verdict(effect)}.")
    why = reason(wording)
    blocks = [*map(Paragraph, answers), Paragraph(why, "Some results are withheld.", "warning")]
    return Section("average", "Average effect", blocks, [*answers, why], methods, Question.WORKS)


def reason(wording: Wording, arm: str = "one arm") -> str:
    return (
        f"In {arm}, fewer than {wording.disclosure.min_cell} people had the event, or fewer "
        "than that were spared it. So the effect is rounded, and the crude difference, the risks, "
        "and any subgroups or rules for treating are withheld, since they would give that count "
        f"away. {_REMEDY}"
    )


def of_a_treatment(wording: Wording) -> Section:
    """In place of what a scan found."""
    why = reason(wording, f"one arm of {wording.treatment}")
    blocks = [Paragraph(why, kind="warning")]
    return Section("withheld", "Subgroups", blocks, [why], (), Question.FOR_WHOM)


def of_a_model(min_cell: int) -> Section:
    """In place of all that a hazard model says, since its rates and its fit follow the count."""
    why = (
        f"With fewer than {min_cell} events, the model's results are withheld, since they would "
        f"give that count away. {_REMEDY}"
    )
    return Section("withheld", "What is withheld?", [Paragraph(why, kind="warning")], [why])
