"""What the findings rest on, with any concern that the study's own checks raised."""

from forwhom.report.blocks import Section
from forwhom.report.framing import assumptions_section
from forwhom.study.analysis import Analysis
from forwhom.study.part import Part


def run(analysis: Analysis) -> list[str]:
    """The covariates that adjustment left unbalanced. In a trial that is only chance."""
    balance = analysis.found["adjustment"].balance.without_rare(analysis.options.min_cell)
    return [] if analysis.is_trial else balance.unbalanced


def sections(unbalanced: list[str], analysis: Analysis) -> list[Section]:
    assumed, design = analysis.adjusted.scorer.assumptions, analysis.sample.cohort.design
    return [assumptions_section(assumed, design, analysis.is_trial, unbalanced)]


PART = Part("assumptions", run, sections)
