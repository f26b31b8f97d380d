"""Who was studied: the flow of participants, and Table 1."""

from dataclasses import dataclass

from forwhom.adjust.description import Summary, summarise_cohort
from forwhom.report.blocks import Section
from forwhom.report.disclosure import Count
from forwhom.report.flow import Flow
from forwhom.report.participants import characteristics_table, participants_section
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part


@dataclass(frozen=True, eq=False)
class Participants:
    """`summaries` have a column for each of the `groups`: arms, or thirds of a dose."""

    flow: Flow
    groups: tuple[str, ...]
    summaries: tuple[Summary, ...]


def run(analysis: Analysis) -> Participants:
    untrimmed, cohort, wording = (
        analysis.adjusted.untrimmed.cohort,
        analysis.sample.cohort,
        analysis.wording,
    )
    n = int(untrimmed.outcome.observed.sum())
    no_counterpart = n - int(cohort.outcome.observed.sum())
    # Describing only those who were kept would show, next to n, how few were not.
    described = untrimmed if wording.disclosure.is_small(no_counterpart) else cohort
    received = described.treatment.values[described.outcome.observed]
    sizes = {arm: int((received == k).sum()) for k, arm in enumerate(wording.arms)}
    group, names = analysis.adjusted.scorer.columns_of_table_one(described.treatment)
    groups = names or wording.arms
    return Participants(
        Flow(untrimmed.left_out, len(untrimmed) - n, n, no_counterpart, sizes),
        groups,
        summarise_cohort(described, group, len(groups), wording.outcome),
    )


def sections(found: Participants, analysis: Analysis) -> list[Section]:
    wording, is_weighted = analysis.wording, analysis.sample.cohort.design.is_weighted
    table = characteristics_table(found.summaries, found.groups, is_weighted, wording.disclosure)
    return [participants_section(found.flow, table, wording)]


def entries(found: Participants, analysis: Analysis) -> Entries:
    return {"n": Count(found.flow.n), "flow": found.flow.to_dict(analysis.wording.disclosure)}


PART = Part("participants", run, sections, entries)
