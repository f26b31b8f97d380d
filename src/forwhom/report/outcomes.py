"""Several outcomes in one table and one figure, and what the further ones add: at what harm?"""

from collections.abc import Mapping, Sequence

import pandas as pd

from forwhom.core.estimate import Estimate
from forwhom.effects.several_outcomes import CorrectedEffects
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Question, Section, Table
from forwhom.report.numbers import interval, listing, p_value
from forwhom.report.wording import Wording

type Within = Mapping[str, Sequence[tuple[Estimate | None, Estimate | None]]]

_TOO_FEW = "Too few to say"


def section(
    found: CorrectedEffects,
    subgroups: Sequence[tuple[str, int]],
    within: Within,
    under_rule: Mapping[str, Estimate],
    words: Mapping[str, Wording],
) -> Section:
    """`subgroups` are each one's rule and contrast. The first of `words` is the primary's."""
    note = "The first outcome is primary. Intervals stand alone, and the corrected p-values allow "
    note += "for every row (Holm)."
    blocks: list[Block] = [
        effects_table("outcomes", "The effect on each outcome", found, words, note),
        _figure(found, words),
    ]
    if within and (subgroups or under_rule):
        blocks.append(_targeted_table(subgroups, within, under_rule, words))
    methods = [
        f"The {len(words)} outcomes shared the model of treatment, and their p-values were "
        "corrected by Holm's method. Only the primary outcome was searched for subgroups."
    ]
    answers = _answers(found, words)
    return Section("outcomes", "Other outcomes", blocks, answers, methods, Question.HARM)


def _answers(found: CorrectedEffects, words: Mapping[str, Wording]) -> list[str]:
    primary, *others = words
    clear = [key for key in found.clear if key[0] != primary]

    def is_harm(key: tuple[str, int]) -> bool:
        return words[key[0]].direction(found.effects[key].estimate) == "harm"

    alone = [k for k, e in found.effects.items() if k[0] != primary and e.excludes_zero]
    sentences = []
    if hints := {words[k[0]].outcome: k for k in alone if is_harm(k) and k not in clear}:
        sentences.append(f"There is a sign of harm in {listing(hints)}, which may be chance.")
    elif not any(map(is_harm, clear)):
        sentences.append("No harm was shown in the other outcomes that were studied.")
    for name, arm in sorted(clear, key=is_harm, reverse=True):
        wording, effect = words[name].contrast(arm), found.effects[name, arm]
        cause = wording.comparison
        sentences.append(
            f"{cause[0].upper()}{cause[1:]} {wording.change(effect)}: {wording.verdict(effect)}."
        )
    shown = {name for name, _ in found.clear} | {key[0] for key in hints.values()}
    if unclear := listing((words[name].outcome for name in others if name not in shown), 6, "or"):
        sentences.append(
            f"Allowing for the number of outcomes, no effect is shown on {unclear}. That does not "
            "rule one out."
        )
    if all(key[0] != primary for key in found.clear) and found.effects[primary, 1].excludes_zero:
        sentences.append("The primary outcome's effect would not survive the same correction.")
    return sentences


def _label(name: str, arm: int, words: Mapping[str, Wording]) -> str:
    wording = words[name]
    text = ", ".join(filter(None, [wording.measure, wording.unit]))
    return f"{text[0].upper()}{text[1:]}{wording.for_arm(arm)}"


def effects_table(
    name: str, caption: str, found: CorrectedEffects, words: Mapping[str, Wording], note: str
) -> Table:
    rows = [
        [
            _label(outcome, arm, words),
            interval(words[outcome].scaled(effect)),
            p_value(effect.p_value),
            p_value(found.corrected[outcome, arm]),
        ]
        for (outcome, arm), effect in found.effects.items()
    ]
    frame = pd.DataFrame(rows, columns=["Outcome", "Effect (95% CI)", "p", "Corrected p"])
    return Table(name, caption, frame, note)


def _figure(found: CorrectedEffects, words: Mapping[str, Wording]) -> Figure:
    """Outcomes in unlike units can share an axis only as standard errors."""
    rows = {
        _label(name, arm, words) + " " * k: effect.scaled(words[name].benefit_sign / effect.se)
        for k, ((name, arm), effect) in enumerate(found.effects.items())
        if effect.se > 0
    }
    label = "Standard errors from no effect"
    return Figure(
        "outcomes",
        "The evidence of benefit or harm in each outcome",
        lambda ax: style.forest(ax, rows, label, benefit_sign=1),
        "This shows how clear each effect is, and not how large: the table has the sizes.",
        style.rows_height(len(rows)) + 0.1,
    )


def _targeted_table(
    subgroups: Sequence[tuple[str, int]],
    within: Within,
    under_rule: Mapping[str, Estimate],
    words: Mapping[str, Wording],
) -> Table:
    rows = []
    for name, effects in within.items():
        wording, own = words[name], {}
        for (rule, arm), (inside, rest) in zip(subgroups, effects, strict=True):
            own[f"Effect{wording.for_arm(arm)} where {rule}"] = inside
            own[f"Effect{wording.for_arm(arm)} in the rest{' ' * len(own)}"] = rest
        if name in under_rule:
            own["Change from current practice, under the recommended rule"] = under_rule[name]
        rows.append([_label(name, 0, words).removesuffix(wording.for_arm(0)), ""])
        rows += [
            [f"  {label}", interval(wording.scaled(each)) if each else _TOO_FEW]
            for label, each in own.items()
        ]
    return Table(
        "outcomes-targeted",
        "The other outcomes, where the primary one's effect differs",
        pd.DataFrame(rows, columns=["Outcome", "Estimate (95% CI)"]),
        "The subgroups and the rule were chosen on the primary outcome. These intervals do not "
        "allow for that, so an outcome that is closely tied to it may look clearer than it is.",
    )
