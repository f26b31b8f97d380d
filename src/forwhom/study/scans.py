"""The findings of scans: the search's subgroups by direction, and the published scans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort.rules import Rule
from forwhom.core.estimate import ALPHA
from forwhom.core.result import Result
from forwhom.report.blocks import Section
from forwhom.report.disclosure import Count, Disclosure
from forwhom.report.scans_published import published_section, shown_excesses
from forwhom.report.wording import Wording
from forwhom.study.analysis import Analysis
from forwhom.study.for_whom import can_search
from forwhom.study.part import Entries, by_contrast, for_each_contrast
from forwhom.study.stage import Stage
from forwhom.subgroups.scan_findings import (
    Finding,
    HeldOut,
    Towards,
    Unusual,
    confirm,
    corrected,
    effect_findings,
    sign_of,
    testable_size,
)
from forwhom.subgroups.scan_published import PUBLISHED, Excess, PublishedScan

BOTH: tuple[Towards, ...] = ("harm", "benefit")


@dataclass(frozen=True, eq=False, repr=False)
class Scans(Result):
    """`overlaps` counts, for each direction, the treated in each set of the published scans."""

    findings: tuple[Finding, ...]
    min_cell: int
    overlaps: Mapping[str, np.ndarray] = field(default_factory=dict)

    def to_dict(self) -> list[dict[str, Any]]:
        """The entries of results.json's `scans`."""
        return [_entry(each, Disclosure(self.min_cell)) for each in self.findings]

    def to_frame(self) -> pd.DataFrame:
        return pd.concat([each.to_frame() for each in self.findings], ignore_index=True)

    def sections(self, wording: Wording) -> list[Section]:
        """The effect scan's findings are the verdict's, and are in its section."""
        published = [each for each in self.findings if each.unusual]
        return [published_section(published, self.overlaps, wording)] if published else []


def run(analysis: Analysis) -> Scans:
    cohort, name = analysis.sample.cohort, analysis.sample.cohort.treatment.name
    own = [
        each for each in analysis.found["verdict"].subgroups if each.contrast + 1 == analysis.arm
    ]
    if analysis.n_contrasts > 1:
        name = f"{name} = {cohort.treatment.arms[analysis.arm or 1]}"
    findings = effect_findings(name, own, BOTH, cohort.outcome.benefit_sign)
    return Scans(findings, analysis.options.min_cell)


def published_findings(
    stage: Stage,
    methods: Sequence[str],
    directions: Sequence[Towards] = ("harm",),
    penalty: float = 0.0,
    min_size: int = 1,
    replicates: int = 999,
) -> tuple[tuple[Finding, ...], dict[str, np.ndarray]]:
    """The findings of the `methods`, and how the subgroups of all three published scans overlap."""
    findings: list[Finding] = []
    sets = {towards: np.zeros(len(stage.whole.cohort), np.intp) for towards in directions}
    settings = penalty, min_size, stage.options.min_cell
    for bit, method in enumerate(PUBLISHED):
        scans = [
            PublishedScan(method, s.modifiers, s.cohort.outcome.values, s.scores, *settings)
            for s in (stage.whole, stage.discovery, stage.confirmation)
        ]
        own = []
        for towards in directions:
            score, rule = scans[0].find(
                sign_of(towards, stage.benefit_sign), stage.seed(method, towards)
            )
            sets[towards] += scans[0].members(rule) << bit if rule else 0
            if method in methods:
                own.append(_examine(stage, scans, towards, score, rule, replicates))
        findings += corrected(own, stage.benefit_sign, _n_comparisons(stage))
    return tuple(findings), {key: np.bincount(each, minlength=8) for key, each in sets.items()}


def _examine(
    stage: Stage,
    scans: Sequence[PublishedScan],
    towards: Towards,
    score: float,
    rule: Rule | None,
    replicates: int,
) -> Finding:
    """Test a scan of everyone. Then repeat it on the discovery people, for an honest effect."""
    (whole, search, check), options, sign = (
        scans,
        stage.options,
        sign_of(towards, stage.benefit_sign),
    )
    seed = stage.seed(whole.method, towards)
    p_value = whole.p_value(score, sign, replicates, seed, options.jobs) if rule else 1.0
    testable = testable_size(search.scores) * len(search.rows) // len(search.scores)
    search = replace(search, min_size=max(search.min_size, testable))
    held_out = _confirm(stage, rule and search.find(sign, seed)[1])
    unusual = Unusual(
        score,
        p_value,
        subgroup=whole.excess(rule) if rule else None,
        everyone=whole.excess(Rule()),
        passed_over=int(np.sum(whole.scores.received == 1)) - len(whole.rows),
        held_out=check.excess(held_out.rule) if held_out else None,
    )
    return Finding(
        stage.whole.cohort.treatment.name, whole.method, towards, rule, held_out, unusual
    )


def _confirm(stage: Stage, rule: Rule | None) -> HeldOut | None:
    sample = stage.confirmation.modifiers, stage.confirmation.scores
    return confirm(rule, *sample, stage.options.min_cell) if rule else None


def _n_comparisons(stage: Stage) -> int:
    return round(ALPHA / stage.alpha)


def _entry(finding: Finding, disclosure: Disclosure) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "treatment": finding.treatment,
        "method": finding.method,
        "towards": finding.towards,
        "rule": finding.rule and str(finding.rule),
        "effect_rule": finding.effect_rule,
        "effect": finding.effect,
        "p_value": finding.p_value,
        "confirmed": finding.confirmed,
    }
    if held_out := finding.held_out:
        entry["held_out"] = {
            "people": Count(held_out.people, held_out.total),
            "effect": held_out.effect,
            "effect_in_rest": held_out.rest,
            "difference": held_out.difference,
            "p_value": finding.effect_p_value,
        }
    if unusual := finding.unusual:
        shown = shown_excesses(unusual, disclosure)
        entry["score"] = unusual.score if "subgroup" in shown else None
        entry["passed_over"] = Count(unusual.passed_over)
        entry["excess"] = {name: _excess(each, name != "everyone") for name, each in shown.items()}
    return entry


def _excess(excess: Excess, exact: bool) -> dict[str, float]:
    """The exact count of everyone scanned would give away how many were passed over."""
    names = ["risk", "expected", "risk_difference", "relative_risk", "odds_ratio"]
    figures = {name: getattr(excess, name) for name in [*names, "baseline_risk", "remainder"]}
    if exact:
        return {"people": excess.people, "events": excess.events, **figures}
    return {name: round(value, 3) for name, value in figures.items()}


def _entries(found: tuple[Scans | None, ...], analysis: Analysis) -> Entries:
    """Unlike other parts, the top level lists the findings of every contrast."""
    lists = [each.to_dict() if each else [] for each in found]
    everything = [entry for each in lists for entry in each]
    return {**by_contrast([{"scans": each} for each in lists], analysis), "scans": everything}


PART = replace(for_each_contrast("scans", run, can_search), entries=_entries)
