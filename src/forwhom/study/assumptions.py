"""What the findings rest on."""

from forwhom.report.blocks import Section
from forwhom.report.framing import assumptions_section
from forwhom.study.analysis import Analysis
from forwhom.study.part import Part


def sections(assumed: dict[str, str], analysis: Analysis) -> list[Section]:
    return [assumptions_section(assumed, analysis.sample.cohort.design, analysis.is_trial)]


PART = Part("assumptions", lambda analysis: analysis.adjusted.scorer.assumptions, sections)
