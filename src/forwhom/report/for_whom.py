"""For whom does it work? The one answer, and the subgroups that go with it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from forwhom.cohort.rules import number_text
from forwhom.core.estimate import Estimate
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Paragraph, Question, Section, Table
from forwhom.report.disclosure import Count
from forwhom.report.groups import benefit_sign, span
from forwhom.report.numbers import decimals_for, interval, listing, p_phrase, p_value, percent
from forwhom.report.plots import draws
from forwhom.report.wording import NEUTRAL, Wording
from forwhom.subgroups.naming import Cut
from forwhom.subgroups.search import Pattern
from forwhom.subgroups.variation import Subgroup, VariationTest
from forwhom.subgroups.verdict import Named, Verdict

TITLE = "For whom does it work?"
_SEARCH = (
    "Variation in the effect was sought among rules of one and two conditions, trends along each "
    "covariate and along baseline risk, and ridge models of all covariates, using "
    "precision-weighted residuals of outcome and treatment."
)
_ON_EVERYONE = (
    "Their average likelihood ratio gave one p-value, by repeating the whole search on 1,999 "
    "random sign changes of blocks of people. Further subgroups were tested in sequence. A "
    "subgroup's effects were corrected for its selection by its estimated covariance with the "
    "noise."
)
_ON_LATER = (
    "The search saw the earlier people only. Its best rule and its ridge model were tested on the "
    "later people, who also gave the subgroups' effects."
)
_NAMED = "Groups named in advance had half of the 5% error rate, and the search the other half."


@draws(Subgroup)
def draw_subgroup(result: Subgroup, ax: Any, wording: Wording = NEUTRAL) -> None:
    draw_subgroups([result], ax, wording)


@draws(Verdict)
@draws(VariationTest)
def draw_verdict(result: Verdict | VariationTest, ax: Any, wording: Wording = NEUTRAL) -> None:
    if result.subgroups:
        draw_subgroups(result.subgroups, ax, wording)
    else:
        ax.text(0.5, 0.5, "No subgroup was confirmed.", ha="center", transform=ax.transAxes)
        ax.set_axis_off()


def draw_subgroups(subgroups: Sequence[Subgroup], ax: Any, wording: Wording) -> None:
    rows: dict[str, Estimate | None] = {}
    for k, each in enumerate(subgroups):
        # Trailing spaces keep apart rows that share a label.
        if wording.has_several:
            rows[wording.contrast(each.contrast + 1).comparison + " " * k] = None
        rows[f"{each.rule} ({percent(each.share)}){' ' * k}"] = wording.scaled(each.effect)
        rest = f"everyone else ({percent(1 - each.share)}){' ' * k}"
        rows[rest] = wording.scaled(each.effect_in_rest)
    colors = [style.GREY if name.startswith("everyone else") else style.BLUE for name in rows]
    style.forest(ax, rows, wording.effect_label, colors=colors, benefit_sign=benefit_sign(wording))


def headline(verdict: Verdict) -> str:
    if verdict.p_value is None:
        return "The study is too small to tell whether the effect varies."
    p = p_phrase(verdict.p_value)
    if verdict.confirmed:
        return f"The effect differs between people ({p})."
    among = "with these covariates" if verdict.search else "between the groups named"
    return f"There is no evidence that the effect varies {among} ({p})."


def section(verdict: Verdict, wording: Wording) -> Section:
    answers = [headline(verdict), *_named(verdict, wording)]
    answers += [_subgroup(each, wording) for each in verdict.subgroups]
    answers += _closing(verdict, wording)
    blocks: list[Block] = [Paragraph(text) for text in answers]
    if subgroups := verdict.subgroups:
        note = (
            "From the later people alone, who had no part in the search."
            if verdict.on_later_people
            else "A group that is picked for standing out looks more unusual than it is, so these "
            "effects are corrected for that, and their 95% intervals allow for the search."
        )
        overlap = " Subgroups can overlap." if len(subgroups) > 1 else ""
        blocks += [
            Figure(
                "subgroups",
                "The effect in each subgroup, and in everyone else",
                lambda ax: draw_subgroups(subgroups, ax, wording),
                note + overlap,
                style.rows_height((2 + wording.has_several) * len(subgroups), 0.42),
            ),
            _table(subgroups, wording),
        ]
    if verdict.search:
        blocks.append(Paragraph(_reading(verdict), kind="note"))
    methods = [_SEARCH, _ON_LATER if verdict.on_later_people else _ON_EVERYONE]
    methods = [*methods, *[_NAMED] * bool(verdict.named)] if verdict.search else []
    return Section("for-whom", TITLE, blocks, answers, methods, Question.FOR_WHOM)


def too_small_section(reason: str) -> Section:
    answer = f"This study is too small to look for subgroups: it has {reason}."
    why = "That is no evidence that the effect is the same for everyone."
    blocks = [Paragraph(f"{answer} {why}")]
    return Section("too-small", TITLE, blocks, [answer], question=Question.FOR_WHOM)


def entries(verdict: Verdict, wording: Wording) -> dict[str, Any]:
    """The `heterogeneity` and `subgroups` of results.json."""
    search = verdict.search
    return {
        "heterogeneity": {
            "p_value": verdict.p_value,
            "confirmed": verdict.confirmed,
            "pattern": search and search.pattern and vars(search.pattern),
            "detectable_difference": search.detectable if search else (),
        },
        "subgroups": [_entry(each, wording) for each in verdict.subgroups],
    }


def _entry(subgroup: Subgroup, wording: Wording) -> dict[str, Any]:
    ratios = subgroup.ratios
    return {
        "rule": str(subgroup.rule),
        "share": subgroup.share,
        "effect": subgroup.effect,
        "effect_in_rest": subgroup.effect_in_rest,
        "p_value": subgroup.p_value,
        "people": Count(subgroup.people, subgroup.total),
        "difference": subgroup.difference,
        "comparison": wording.contrast(subgroup.contrast + 1).comparison,
        "cuts": [vars(each) for each in subgroup.cuts],
        "gradual": subgroup.is_gradual,
        "ratio": ratios and ratios.inside,
        "ratio_in_rest": ratios and ratios.rest,
        "ratio_p_value": ratios and ratios.p_value,
    }


def _subgroup(subgroup: Subgroup, wording: Wording) -> str:
    own = wording.contrast(subgroup.contrast + 1)
    sentences = [
        f"Where {subgroup.rule} ({percent(subgroup.share)} of {wording.people}), {own.comparison} "
        f"{own.change(subgroup.effect)}. In everyone else it {own.change(subgroup.effect_in_rest)}."
    ]
    if not subgroup.difference.excludes_zero:
        sentences.append(f"How far the two differ is uncertain: {own.effect(subgroup.difference)}.")
    if subgroup.is_gradual:
        sentences.append("The change may well be gradual, so take the cut as a rough guide.")
    else:
        sentences += [_cut(each) for each in subgroup.cuts if each.is_uncertain]
    if ratios := subgroup.ratios:
        pair = f"{interval(ratios.inside, 2)} against {interval(ratios.rest, 2)}"
        sentences.append(
            f"The risk ratio differs too: {pair}."
            if ratios.differ
            else f"The risk ratio is not shown to differ, {pair}, so it may be only their risks "
            "without treatment that do."
        )
    return " ".join(sentences)


def _cut(cut: Cut) -> str:
    lower, upper = (None if end is None else number_text(end) for end in (cut.lower, cut.upper))
    if lower and upper:
        where = f"anywhere from {lower} to {upper}"
    else:
        where = (
            f"anywhere from {lower} up" if lower else f"anywhere {f'up to {upper}' * bool(upper)}"
        )
    value = number_text(cut.value)
    return f"The cut in {cut.covariate} is at about {value}, and could be {where.strip()}."


def _named(verdict: Verdict, wording: Wording) -> list[str]:
    sentences = [_differing(each, wording) for each in verdict.named if each.differs]
    alike: dict[str, float] = {}
    for each in verdict.alike:
        alike[each.effects.name] = min(each.corrected_p, alike.get(each.effects.name, 1.0))
    if alike and (verdict.search or verdict.confirmed):
        names = listing((f"{name} ({p_phrase(p)})" for name, p in alike.items()), last="or")
        sentences.append(f"Of the groups named in advance, it is not shown to differ by {names}.")
    tested = {each.name for each in verdict.named if each.effects.p_value is not None}
    if untested := {each.effects.name: 0 for each in verdict.named if each.name not in tested}:
        sentences.append(f"Too few groups of {listing(untested)} are large enough to compare.")
    return sentences


def _differing(named: Named, wording: Wording) -> str:
    own = wording.contrast(named.contrast + 1)
    subject = f"The effect of {own.comparison}" if wording.has_several else "It"
    return (
        f"{subject} differs by {named.effects.name}, which was named in advance "
        f"({p_phrase(named.corrected_p)}), {span(named.effects, 'for', own)}."
    )


def _closing(verdict: Verdict, wording: Wording) -> list[str]:
    search = verdict.search
    if search is None:
        return []
    if search.subgroups:
        source = "are from the later people" if verdict.on_later_people else "allow for the search"
        return [*_baseline(verdict, wording), f"These figures {source}."]
    if search.confirmed:
        how = _baseline(verdict, wording) or [_pattern(search.pattern)]
        return [*how, "No short rule was confirmed to pick out a subgroup."]
    if verdict.confirmed:
        return ["The search of all covariates confirmed no other difference."]
    if not search.detectable:
        return ["That does not show it to be the same for everyone."]
    sizes = [size for size in search.detectable if size is not None]
    if len(sizes) < len(search.detectable):
        return ["In a study of this size, even a very large difference could have been missed."]
    size = max(sizes)
    return [
        "A difference of up to about "
        f"{wording.amount(size, decimals_for(size * wording.scale, 2))} between a quarter of the "
        "people and the rest could have been missed."
    ]


def _pattern(pattern: Pattern | None) -> str:
    if pattern is None:
        return "A smooth model of the earlier people told which later ones would gain more."
    if not pattern.covariates:
        return "It seems to change a little with each of several covariates."
    return f"The likeliest explanation is that it changes with {listing(pattern.covariates)}."


def _baseline(verdict: Verdict, wording: Wording) -> list[str]:
    quarters = verdict.by_baseline
    if quarters is None:
        return []
    risk = wording.terms.baseline[wording.is_good]
    runs = f", {span(quarters, 'in the', wording)}" if len(quarters.effects) > 1 else ""
    sentences = [f"The likeliest explanation is that it changes with {risk}{runs}."]
    if quarters.ratio_p_value is not None:
        sentences.append(
            "The risk ratio differs too."
            if quarters.ratios_differ
            else "The risk ratio is not shown to differ, so it may be only the risks that do."
        )
    return sentences


def _reading(verdict: Verdict) -> str:
    if verdict.confirmed:
        return (
            "A difference between groups says for whom the treatment works, and not why: a "
            "covariate in a rule may only go with the true cause. Confounding that is stronger in "
            "some people than in others would also show as a difference."
        )
    return (
        "Differences in an effect take far more people to detect than the effect itself. Any "
        "other look at variation, here or in the supplement, has its own chance of a false alarm, "
        "so read what stands out there as a lead to test in other data."
    )


def _table(subgroups: Sequence[Subgroup], wording: Wording) -> Table:
    rows = [
        {
            "Subgroup": f"{each.rule}{wording.for_arm(each.contrast + 1)}",
            "People": wording.count(each.people, each.total),
            wording.effect_heading: wording.scaled(each.effect),
            "In everyone else (95% CI)": wording.scaled(each.effect_in_rest),
            "Difference (95% CI)": wording.scaled(each.difference),
            "p": p_value(each.p_value),
        }
        for each in subgroups
    ]
    note = (
        "The p-value allows for the search. It counts people by how precise their outcomes are, "
        "and the effects do not, so it can be small where the difference's interval is wide."
    )
    return Table("subgroups", "Confirmed subgroups", pd.DataFrame(rows), note)
