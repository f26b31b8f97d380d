"""A part of a study: when it applies, what it finds, and where that is written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from forwhom.report.blocks import Section
from forwhom.study.analysis import Analysis

type Entries = Mapping[str, Any]


def _always(analysis: Analysis) -> bool:
    return True


@dataclass(frozen=True)
class Part[Found]:
    """`entries` go into results.json, or `otherwise` where the part does not apply."""

    name: str
    run: Callable[[Analysis], Found]
    sections: Callable[[Found, Analysis], Sequence[Section]]
    entries: Callable[[Found, Analysis], Entries] = lambda found, analysis: {}
    applies: Callable[[Analysis], bool] = _always
    otherwise: Entries = field(default_factory=dict)


def for_each_contrast(
    name: str,
    run: Callable[[Analysis], Any],
    applies: Callable[[Analysis], bool] = _always,
    otherwise: Any = None,
) -> Part[tuple[Any, ...]]:
    """A part that is run on each contrast. Its results have `to_dict()` and `sections(wording)`."""

    def run_each(analysis: Analysis) -> tuple[Any, ...]:
        return tuple(run(each) if applies(each) else None for each in analysis.contrasts())

    def sections(found: tuple[Any, ...], analysis: Analysis) -> list[Section]:
        pairs = zip(found, analysis.contrasts(), strict=True)
        return [s for result, each in pairs if result for s in result.sections(each.wording)]

    def entries(found: tuple[Any, ...], analysis: Analysis) -> Entries:
        return by_contrast([{name: each or otherwise} for each in found], analysis)

    return Part(name, run_each, sections, entries)


def by_contrast(entries: Sequence[Entries], analysis: Analysis) -> Entries:
    """The first contrast's entries and, if there are several, each one's under `arms`."""
    if len(entries) == 1:
        return entries[0]
    arms = analysis.sample.cohort.treatment.arms[1:]
    return {**entries[0], "arms": dict(zip(arms, entries, strict=True))}


def primary_only(part: Part) -> Part:
    """The part, left out for any outcome but the first."""
    return replace(part, applies=lambda analysis: analysis.is_primary and part.applies(analysis))


def run_parts(parts: Sequence[Part], analysis: Analysis) -> Analysis:
    """The analysis with what each part `found`. A part may read what earlier ones did."""
    for part in parts:
        found = part.run(analysis) if part.applies(analysis) else None
        analysis = replace(analysis, found=analysis.found | {part.name: found})
    return analysis


def sections_of(parts: Sequence[Part], analysis: Analysis) -> list[Section]:
    ran = (part for part in parts if part.applies(analysis))
    return [section for p in ran for section in p.sections(analysis.found[p.name], analysis)]


def entries_of(parts: Sequence[Part], analysis: Analysis) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for part in parts:
        found = analysis.found[part.name]
        entries = dict(part.entries(found, analysis) if part.applies(analysis) else part.otherwise)
        for arm, own in entries.pop("arms", {}).items():
            results.setdefault("arms", {}).setdefault(arm, {}).update(own)
        results |= entries
    return results
