"""What leaves a study in which an arm has only a few events.

Hiding that count is not enough. The crude difference and the arms' sizes fix it, and each arm's
risk, a policy's value or a subgroup's effect would all but do so. So the outputs keep only what is
known to say nothing of it, and the effect itself in round figures.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from forwhom.cohort.cohort import Cohort
from forwhom.core.estimate import Estimate
from forwhom.report.blocks import Block, Section
from forwhom.report.disclosure import Disclosure
from forwhom.report.withheld import coarse, section
from forwhom.study.analysis import Analysis

_SECTIONS = ("participants", "outcomes", "adjustment", "negative-controls", "trust", "assumptions")
_TABLES = ("conventional",)  # in a trial, these are the crude difference again
_KEYS = {"n", "flow", "target", "overlap", "places", "gaps_stood_in_for", "balance", "too_small"}
_KEYS |= {"propensity_auroc", "trust", "negative_controls", "importance", "corrected_p_value"}
_KEYS |= {"left_out", "rows_left_out", "strategies", "period", "support"}
_KEYS |= {"propensity_model", "propensity_models"}


def has_few_events(analysis: Analysis) -> bool:
    return few_in_an_arm(analysis.adjusted.described, analysis.wording.disclosure)


def few_in_an_arm(cohort: Cohort, disclosure: Disclosure) -> bool:
    received, everyone = cohort.treatment.values, np.ones(len(cohort), bool)
    groups = [everyone, *(received == arm for arm in range(len(cohort.treatment.arms)))]
    counts = (cohort.outcome.take(rows).counts.values() for rows in groups)
    return any(disclosure.is_small(count) for each in counts for count in each)


def safe_sections(sections: Sequence[Section], analysis: Analysis) -> list[Section]:
    if not has_few_events(analysis):
        return list(sections)
    average = next(each for each in sections if each.id == "average")
    effects = [each.effect.adjusted for each in analysis.found["averages"]]
    first, *others = (each for each in sections if each.id in _SECTIONS)
    rest = [replace(each, blocks=_safe_blocks(each)) for each in others]
    return [first, section(effects, average.methods, analysis.wording), *rest]


def _safe_blocks(section: Section) -> list[Block]:
    return [each for each in section.blocks if getattr(each, "id", None) not in _TABLES]


def safe_entries(entries: dict[str, Any], analysis: Analysis) -> dict[str, Any]:
    return withheld_entries(entries) if has_few_events(analysis) else entries


def withheld_entries(entries: dict[str, Any]) -> dict[str, Any]:
    return _emptied(entries) | {"withheld": True}


def _emptied(entries: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {
        k: v if k in _KEYS else [] if isinstance(v, list) else None for k, v in entries.items()
    }
    average = entries["average"]
    found["average"] = coarse(average if isinstance(average, Estimate) else Estimate(**average))
    found["heterogeneity"] = {"p_value": None}
    found |= {"policies": []} if "policies" in found else {}
    if "arms" in entries:
        found["arms"] = {arm: _emptied(each) for arm, each in entries["arms"].items()}
    return found
