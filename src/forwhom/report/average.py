"""The average effect: the headline, beside the crude difference and the other populations."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from forwhom.adjust.average import AverageEffect, Averages, NumberNeeded
from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Question, Section, Table
from forwhom.report.groups import benefit_sign
from forwhom.report.numbers import decimals_of, interval, number, p_phrase, p_value
from forwhom.report.plots import draws
from forwhom.report.population import population
from forwhom.report.wording import NEUTRAL, Wording

_SEVERAL = (
    "Each arm is set against the reference. The crude differences ignore how the arms differed "
    "beforehand, and the adjusted ones allow for it. Each interval here is for one comparison, "
    "with no allowance for there being several."
)


@draws(AverageEffect)
def draw_targets(effect: AverageEffect, ax: Axes, wording: Wording = NEUTRAL) -> None:
    """The effect in each target population."""
    rows = {f"In {population(k, wording)}": wording.scaled(e) for k, e in effect.targets.items()}
    style.forest(ax, rows, wording.effect_label)


def average_section(
    averages: Sequence[Averages], wording: Wording, caveats: list[str], methods: list[str]
) -> Section:
    """`caveats` say whom the headline leaves out."""
    pairs = [(each, wording.contrast(arm)) for arm, each in enumerate(averages, start=1)]
    blocks: list[Block] = [Paragraph(_finding(*pairs[0]) if len(pairs) == 1 else _SEVERAL)]
    blocks.append(_figure(pairs, wording))
    if averages[0].effect.means:
        blocks.append(_levels_table(pairs, wording))
    blocks.append(_table(pairs, wording))
    answers = [_answer(*pairs[0]) if len(pairs) == 1 else _headline_of_several(pairs, wording)]
    return Section("average", "Average effect", blocks, answers + caveats, methods, Question.WORKS)


def _whose(averages: Averages, wording: Wording) -> str:
    target = averages.effect.target
    return population(target, wording) if wording.people == "everyone" else wording.people


def _headline(averages: Averages, wording: Wording) -> str:
    adjusted, whose = averages.effect.adjusted, _whose(averages, wording)
    among = "On average" if whose == "everyone" else f"Among {whose}"
    change = f"{among}, {wording.comparison} {wording.change(adjusted)}"
    return f"{change}: on this outcome, {wording.verdict(adjusted)}."


def _headline_of_several(pairs: list[tuple[Averages, Wording]], wording: Wording) -> str:
    whose = _whose(*pairs[0])
    among = "On average" if whose == "everyone" else f"Among {whose}"
    effects = ((each.effect.adjusted, words) for each, words in pairs)
    changes = "; ".join(f"{w.treated} {w.change(e)}, {w.verdict(e)}" for e, w in effects)
    return f"{among}, and set against {wording.control}: {changes}."


def _answer(averages: Averages, wording: Wording) -> str:
    effect, sentences = averages.effect, [_headline(averages, wording)]
    if effect.is_risk:
        base, risk = (number(100 * each.estimate, _risk_places(effect)) for each in effect.means)
        sentences.append(f"That is {risk}% against {base}%.")
    places = decimals_of(wording.scaled(effect.adjusted))
    crude = averages.crude.estimate
    change = f"a {'fall' if crude < 0 else 'rise'} of {wording.amount(abs(crude), places)}"
    same = "the data" if wording.comparable == "everyone" else "the people kept"
    return " ".join([*sentences, f"Without adjustment, {same} show {change}."])


def _risk_places(effect: AverageEffect) -> int:
    return max(decimals_of(effect.adjusted.scaled(100)), 1)


def _finding(averages: Averages, wording: Wording) -> str:
    adjusted, needed = averages.effect.adjusted, averages.effect.number_needed
    text = (
        f"After adjustment, {wording.comparison} {wording.change(adjusted)} in "
        f"{_whose(averages, wording)}, with {p_phrase(adjusted.p_value)}. The crude difference, "
        f"{wording.effect(averages.crude)}, ignores how {wording.unlike} differed beforehand."
    )
    if not adjusted.excludes_zero:
        return f"{text} An interval that includes zero does not show that there is no effect."
    if needed:
        more = "more" if adjusted.estimate > 0 else "fewer"
        text += (
            f" There is one {more} event for about every {_people(needed.estimate)} people treated."
        )
    return text


def _rows(averages: Averages, wording: Wording, brief: bool = False) -> dict[str, Estimate]:
    """The crude estimate, the headline, and then those that stand beside it."""
    effect = averages.effect
    rows = {"Crude": averages.crude, f"Adjusted, in {_whose(averages, wording)}": effect.adjusted}
    for target, each in {} if brief else effect.targets.items():
        if target != effect.target:
            how = "Extrapolated" if target in averages.without_overlap else "Adjusted"
            rows[f"{how}, in {population(target, wording)}"] = each
    if averages.extrapolated and not brief:
        rows["Extrapolated to include those left out"] = averages.extrapolated
    if averages.complete_case and not brief:
        rows["Adjusted, complete outcomes only"] = averages.complete_case
    if averages.complete_covariates and not brief:
        rows["Adjusted, complete covariates only"] = averages.complete_covariates
    return {name: wording.scaled(each) for name, each in rows.items()}


def _figure(pairs: list[tuple[Averages, Wording]], wording: Wording) -> Figure:
    rows: dict[str, Estimate | None] = {}
    colors = []
    for k, (averages, words) in enumerate(pairs):
        own = _rows(averages, words, brief=len(pairs) > 1)
        if len(pairs) > 1:
            rows[f"{words.treated} against {words.control}"] = None
            colors.append(style.INK)
        # The spaces keep apart the keys of different arms, and are not drawn.
        rows |= {name + " " * k: each for name, each in own.items()}
        colors += [style.GREY, style.BLUE, *[style.SKY] * (len(own) - 2)]
    return Figure(
        "average-effect",
        "Crude and adjusted effects",
        lambda ax: style.forest(ax, rows, wording.effect_label, 0, colors, benefit_sign(wording)),
        "Squares are estimates, and lines their 95% intervals. The main estimate is in dark blue. "
        + (wording.meaning if len(pairs) == 1 else ""),
        style.rows_height(len(rows)) + 0.1,
    )


def _table(pairs: list[tuple[Averages, Wording]], wording: Wording) -> Table:
    rows: list[list[Any]] = []
    for averages, words in pairs:
        if len(pairs) > 1:
            rows.append([f"{words.treated} against {words.control}", None, None])
        indent = "  " if len(pairs) > 1 else ""
        rows += [[indent + k, e, p_value(e.p_value)] for k, e in _rows(averages, words).items()]
    frame = pd.DataFrame(rows, columns=["Estimate", wording.effect_heading, "p"])
    caption = "The average effect in each population, with p-values"
    return Table("average-effect", caption, frame, wording.meaning, folded=True)


def _levels_table(pairs: list[tuple[Averages, Wording]], wording: Wording) -> Table:
    """The adjusted outcome under each arm and, for a risk, the other scales of the effect."""
    is_risk, rows = pairs[0][0].effect.is_risk, []
    for k, (averages, words) in enumerate(pairs):
        effect = averages.effect
        base, mean = map(wording.scaled, effect.means)
        if k == 0 or effect.target in ("treated", "overlap"):
            rows.append([words.control, base, *["Reference"] * 2 * is_risk])
        ratio = interval(effect.ratio, 2) if effect.ratio else "Not estimable"
        needed = _needed(effect.number_needed, effect.adjusted, words)
        rows.append([words.treated, mean, *[ratio, needed] * is_risk])
    scales = ["Risk ratio (95% CI)", "Number needed to treat (95% CI)"] * is_risk
    frame = pd.DataFrame(rows, columns=["Arm", f"{wording.level_label} (95% CI)", *scales])
    is_shared = len(pairs) == 1 or pairs[0][0].effect.target == "all"
    whose = _whose(*pairs[0]) if is_shared else "the people of each comparison"
    note = f"What the outcome would be under each arm, adjusted, in {whose}."
    if is_risk and not all(each.effect.adjusted.excludes_zero for each, _ in pairs):
        note += " Where there may be no effect, the number needed has no upper limit."
    return Table("outcome-by-arm", "The outcome under each arm", frame, note)


def _people(count: float) -> str:
    return number(count, 1 if count < 10 else 0)


def _needed(needed: NumberNeeded | None, difference: Estimate, wording: Wording) -> str:
    if needed is None:
        return "Not estimable"
    own, other = (wording.direction(sign * difference.estimate) for sign in (1, -1))
    reach = f"{_people(needed.lower)} to {_people(needed.upper) if needed.upper else '∞'}"
    if needed.opposite:
        reach = f"from {_people(needed.lower)} to {own} one, through ∞, to "
        reach += f"{_people(needed.opposite)} to {other} one"
    return f"{_people(needed.estimate)} to {own} one ({reach})"
