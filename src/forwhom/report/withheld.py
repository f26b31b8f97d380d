"""The effect in round figures, where more would give away a small count of events."""

import math
from collections.abc import Sequence

from forwhom.cohort.bins import round_between
from forwhom.core.estimate import Estimate
from forwhom.report.blocks import Paragraph, Question, Section
from forwhom.report.wording import Wording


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
    p_value = float(f"{effect.p_value:.1g}")
    p_value = min(p_value, 0.04) if effect.excludes_zero else p_value
    return Estimate(estimate, float(f"{effect.se:.1g}"), lower, upper, p_value)


def section(effects: Sequence[Estimate], methods: Sequence[str], wording: Wording) -> Section:
    answers = []
    for arm, effect in enumerate(map(coarse, effects), start=1):
        words = wording.contrast(arm)
        among = "On average" if words.people == "everyone" else f"Among {words.people}"
        change = f"{among}, {words.comparison} {words.change(effect)}"
        answers.append(f"{change}: on this outcome, {words.verdict(effect)}.")
    why = (
        f"In one arm, fewer than {wording.disclosure.min_cell} people had the event, or fewer "
        "than that were spared it. So the effect is rounded, and the crude difference, the risks, "
        "the subgroups and the policies are withheld, since they would give that count away. For "
        "your own eyes, run the study again with --min-cell 0."
    )
    blocks = [*map(Paragraph, answers), Paragraph(why, "Some results are withheld.", "warning")]
    return Section("average", "Average effect", blocks, [*answers, why], methods, Question.WORKS)
