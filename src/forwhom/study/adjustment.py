"""Whether like could be compared with like: overlap, balance and correlations."""

from dataclasses import dataclass

import pandas as pd

from forwhom.adjust.balance import Balance
from forwhom.adjust.description import cohort_correlations
from forwhom.report import adjustment, covariates
from forwhom.report.blocks import Section
from forwhom.report.disclosure import Count
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part


@dataclass(frozen=True, eq=False)
class Adjustment:
    balance: Balance
    correlations: pd.DataFrame


def run(analysis: Analysis) -> Adjustment:
    cohort, scores = analysis.sample.cohort, analysis.sample.scores
    return Adjustment(
        analysis.adjusted.scorer.balance(cohort.features, scores, analysis.target),
        cohort_correlations(cohort, analysis.options.min_cell),
    )


def _outside(analysis: Analysis) -> tuple[int, int]:
    """How many people have no counterpart, and of how many."""
    observed = analysis.adjusted.untrimmed.cohort.outcome.observed
    comparable = analysis.adjusted.scorer.overlap.comparable
    return int((observed & ~comparable).sum()), int(observed.sum())


def outside_text(analysis: Analysis) -> str:
    return analysis.wording.count(*_outside(analysis))


def sections(found: Adjustment, analysis: Analysis) -> list[Section]:
    adjusted, wording = analysis.adjusted, analysis.wording
    overlap = adjustment.overlap_blocks(
        adjusted.scorer.overlap, outside_text(analysis), adjusted.is_trimmed, wording
    )
    figures = [
        covariates.distributions_figure(analysis.sample.cohort, found.balance, wording),
        covariates.correlations_figure(found.correlations),
    ]
    drawn = [figure for figure in figures if figure]
    return [adjustment.adjustment_section(overlap, found.balance, drawn, wording)]


def entries(found: Adjustment, analysis: Analysis) -> Entries:
    overlap = analysis.adjusted.scorer.overlap
    balance = found.balance.without_rare(analysis.options.min_cell)
    return {
        "overlap": {
            "poor": overlap.poor,
            "trimmed": analysis.adjusted.is_trimmed,
            "outside": Count(*_outside(analysis)),
            "marker": overlap.marker and str(overlap.marker),
        },
        "balance": balance.to_frame().round(3).to_dict("records"),
    }


PART = Part("adjustment", run, sections, entries)
