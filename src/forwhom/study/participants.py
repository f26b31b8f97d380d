"""Who was studied: the flow of participants, and Table 1."""

from dataclasses import dataclass, replace

import numpy as np

from forwhom.adjust.description import Summary, summarise_cohort
from forwhom.report.blocks import Section, Table
from forwhom.report.disclosure import Count
from forwhom.report.flow import Flow
from forwhom.report.participants import (
    characteristics_table,
    covariates_table,
    participants_section,
)
from forwhom.report.population import counts_by_arm
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part
from forwhom.study.withholding import has_few_events


@dataclass(frozen=True, eq=False)
class Participants:
    """`summaries` have a column for each of the `groups`: arms, or thirds of a dose."""

    flow: Flow
    groups: tuple[str, ...]
    summaries: tuple[Summary, ...]
    is_weighted: bool


def run(analysis: Analysis) -> Participants:
    adjusted, wording = analysis.adjusted, analysis.wording
    everyone = replace(adjusted.untrimmed.cohort, design=adjusted.sampled).as_listed()
    seen, is_small = everyone.outcome.observed, wording.disclosure.is_small
    n, no_counterpart = int(seen.sum()), int((adjusted.excluded & seen).sum())
    # Describing only those who were kept would show, next to n, how few were not.
    is_hidden = is_small(n - int((adjusted.population[0] & seen).sum())) or is_small(no_counterpart)
    described = everyone if is_hidden else adjusted.described
    group, names = adjusted.scorer.columns_of_table_one(described.treatment)
    groups = names or wording.arms
    flow = Flow(
        everyone.left_out,
        len(everyone) - n,
        n,
        no_counterpart,
        counts_by_arm(np.ones(len(described), bool), described, wording),
        {} if is_hidden else counts_by_arm(adjusted.excluded, everyone, wording),
        int((adjusted.represented & seen).sum()),
    )
    summaries = summarise_cohort(described, group, len(groups), wording.outcome)
    return Participants(flow, groups, summaries, described.design.is_weighted)


def sections(found: Participants, analysis: Analysis) -> list[Section]:
    wording = analysis.wording
    summaries = list(found.summaries)
    if has_few_events(analysis):  # with the total, the effect would give the count away
        del summaries[len(analysis.sample.cohort.features.columns)]
    table = characteristics_table(summaries, found.groups, found.is_weighted, wording.disclosure)
    section = participants_section(found.flow, table, wording)
    eligible = analysis.options.eligible
    methods = [f"People were eligible if {eligible}."] if eligible else []
    return [replace(section, blocks=[*section.blocks, *_by_period(analysis)], methods=methods)]


def _by_period(analysis: Analysis) -> list[Table]:
    """Whether those who confirm a finding are like those in whom it was found."""
    if not (analysis.options.test_after and analysis.split):
        return []
    cohort = analysis.sample.cohort.as_listed()
    is_later = np.isin(cohort.rows, analysis.split.confirmation.cohort.rows) * 1
    names = ("characteristics-by-period", "The earlier and the later people")
    return [covariates_table(cohort, is_later, ("Earlier", "Later"), names, analysis.wording)]


def entries(found: Participants, analysis: Analysis) -> Entries:
    return {"n": Count(found.flow.n), "flow": found.flow.to_dict(analysis.wording.disclosure)}


PART = Part("participants", run, sections, entries)
