"""Whom the findings are for: who was set aside and why, and who stands in for whom."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from forwhom.adjust.exclusions import LEAST_CHANCE, MOST_CHANCE, Exclusion, Lack
from forwhom.cohort.cohort import Cohort
from forwhom.cohort.rules import Condition
from forwhom.report.numbers import listing, percent
from forwhom.report.wording import Wording

NEXT_TO_NONE = (
    f"Next to no chance means under {percent(MOST_CHANCE)}, and under {percent(LEAST_CHANCE)} of "
    "the average chance."
)


def population(target: str, wording: Wording) -> str:
    """Whose effect it is."""
    if target == "overlap":
        return "the overlap population"
    if target == "all":
        return wording.comparable
    if wording.arms == Wording.arms:
        return f"the {target}"
    if wording.has_several:
        return "those who had each arm"
    return f"those who had {wording.treated if target == 'treated' else wording.control}"


def with_population(wording: Wording, target: str, exclusions: Sequence[Exclusion]) -> Wording:
    if not exclusions:
        return replace(wording, people=population(target, wording))
    which = "who could be compared"
    if all(each.lack is Lack.ARM for each in exclusions):
        which = f"who could have had {'any' if wording.has_several else 'either'} arm"
    if others := _opposite(exclusions):
        which = f"for whom {others}"
    wording = replace(wording, comparable=f"people {which}")
    whose = population(target, wording)
    return replace(wording, people=whose if target in ("all", "overlap") else f"{whose} {which}")


def _opposite(exclusions: Sequence[Exclusion]) -> Condition | None:
    """The condition that those kept meet, if one range of a number says exactly who is not."""
    conditions = [c for each in exclusions for rule in each.rules for c in rule.conditions]
    if len(exclusions) > 1 or len(conditions) != 1 or exclusions[0].shares != (1, 0):
        return None
    only = conditions[0]
    if only.levels is not None or np.isfinite([only.low, only.high]).sum() != 1:
        return None
    low, high = (only.high, np.inf) if np.isinf(only.low) else (-np.inf, only.low)
    return Condition(only.column, low, high, missing=only.missing is False or None)


def counts_by_arm(people: np.ndarray, cohort: Cohort, wording: Wording) -> dict[str, int]:
    """Of those with an outcome."""
    received = cohort.treatment.values[people & cohort.outcome.observed]
    return {arm: int((received == k).sum()) for k, arm in enumerate(wording.arms)}


def exclusion_sentences(
    exclusions: Sequence[Exclusion], is_trimmed: bool, everyone: Cohort, wording: Wording
) -> str:
    parts, counted = [], np.zeros(len(everyone), bool)
    for each in exclusions:
        parts.append(each.people & ~counted)
        counted = counted | each.people

    def can_show(groups: list[np.ndarray]) -> bool:
        """Counts by arm are shown only if none of them, nor any of the rest, is small."""
        return not any(
            wording.disclosure.is_small(count)
            for people in (*groups, ~counted)
            for count in (people.sum(), *counts_by_arm(people, everyone, wording).values())
        )

    sentences, is_open = [], can_show(parts)
    if not is_open and can_show([counted]):
        sentences.append(f"In all, {_who(counted, everyone, wording)} could not be compared.")
    for each, people in zip(exclusions, parts, strict=True):
        is_seen = each.lack is not Lack.OUTCOME
        who = _who(people, everyone, wording) if is_seen else f"{people.sum():,} people"
        who = who if is_open else "some people"
        sentences.append(f"For {who} there was next to no chance of {_lacked(each, wording)}.")
        sentences += [_described(each)] * bool(each.rules)
    if is_trimmed:
        return " ".join([*sentences, "They are left out, and the findings do not apply to them."])
    return " ".join(
        [*sentences, "They are kept, as asked, so the estimate rests on extrapolation."]
    )


def _who(people: np.ndarray, everyone: Cohort, wording: Wording) -> str:
    counts = counts_by_arm(people, everyone, wording)
    by_arm = listing(f"{count:,} {_arm(name, wording)}" for name, count in counts.items())
    total = int((people & everyone.outcome.observed).sum())
    return f"{total:,} people ({by_arm})" if counts else f"{total:,} people"


def _arm(name: str, wording: Wording) -> str:
    return name.lower() if wording.arms == Wording.arms else f"with {name}"


def _lacked(exclusion: Exclusion, wording: Wording) -> str:
    if exclusion.lack is not Lack.ARM:
        return f"a recorded {'outcome' if exclusion.lack is Lack.OUTCOME else 'confounder'}"
    name = wording.arms[exclusion.arm]
    return f"being {name.lower()}" if wording.arms == Wording.arms else name


def _described(exclusion: Exclusion) -> str:
    if exclusion.shares == (1, 0):
        return f"They are those for whom {exclusion}."
    outside, inside = map(_roughly, exclusion.shares)
    return f"For {outside} of them, and {inside} of the others, {exclusion}."


def _roughly(share: float) -> str:
    """An exact share, beside its total, could give a small count away."""
    tenths = round(10 * share)
    return {0: "few or none", 10: "all or nearly all"}.get(tenths, f"about {10 * tenths}%")


def stand_in_sentences(labels: Sequence[str], count: str) -> str:
    names = " or ".join(labels)
    return (
        f"For {count} people, {names} is missing. Among the others it is tied to both treatment "
        "and outcome, so like people who have it stand in for them."
    )


def place_sentences(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    return [f"Treatment differed by {listing(names)}, so the estimate adjusts for that too."]


def thin_sentence(share: float, wording: Wording) -> str:
    return (
        f"For {_roughly(share)} of {wording.people} there was next to no chance of the "
        "other arm, so the estimate rests on the few like them who had it, and on extrapolation."
    )
