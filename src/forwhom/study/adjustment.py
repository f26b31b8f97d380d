"""Whether like could be compared with like: overlap, balance and correlations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.adjust.balance import Balance, rate_in_place
from forwhom.adjust.description import cohort_correlations
from forwhom.adjust.places import Place
from forwhom.core.estimate import Estimate
from forwhom.data.features import Features
from forwhom.effects.risk import auroc
from forwhom.report import adjustment, covariates, population
from forwhom.report.blocks import Section
from forwhom.report.disclosure import Count
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part


@dataclass(frozen=True, eq=False)
class Adjustment:
    balance: Balance
    correlations: pd.DataFrame
    aurocs: tuple[Estimate, ...]  # of each contrast's propensity


def run(analysis: Analysis) -> Adjustment:
    adjusted, cohort = analysis.adjusted, analysis.sample.cohort.as_listed()
    features = _with_places(cohort.features, analysis)
    contrasts = () if analysis.is_trial else analysis.sample.scores.contrasts()
    return Adjustment(
        adjusted.scorer.balance(features, analysis.sample.scores, analysis.target),
        cohort_correlations(cohort, analysis.options.min_cell),
        tuple(auroc(c.received, c.expected_treatment, c.design) for c in contrasts if c.arms),
    )


def _with_places(features: Features, analysis: Analysis) -> Features:
    """The covariates, and the rate of treatment in each place that was adjusted for besides."""
    adjusted, treatment = analysis.adjusted, analysis.adjusted.untrimmed.cohort.treatment
    taken = (treatment.values > 0) * 1.0 if treatment.arms else treatment.values
    for name, place in adjusted_places(analysis).items():
        if place.differs and name not in features.names:
            features = features.join(rate_in_place(name, place.codes, taken).take(adjusted.kept))
    return features


def differing_places(analysis: Analysis) -> list[np.ndarray]:
    """The analysed people's codes in each kind of place whose rate of treatment differs."""
    adjusted, places = analysis.adjusted, analysis.adjusted.scorer.fitter.places
    found = {place.name: place for place in (*places.each, *places.of_design.values())}
    return [place.codes[adjusted.kept] for place in found.values() if place.differs]


def adjusted_places(analysis: Analysis) -> dict[str, Place]:
    """The cluster and the stratum, by their columns' names, where they were adjusted for."""
    options, found = analysis.options, analysis.adjusted.scorer.fitter.places.of_design
    names = {"cluster": options.cluster or options.strata, "stratum": options.strata}
    return {str(names[role]): place for role, place in found.items()}


def overlap_text(analysis: Analysis) -> str:
    adjusted, overlap, wording = (
        analysis.adjusted,
        analysis.adjusted.scorer.overlap,
        analysis.wording,
    )
    texts = [population.thin_sentence(overlap.thin, wording)] if overlap.thin else []
    if exclusions := adjusted.exclusions or overlap.exclusions:
        everyone, is_trimmed = adjusted.untrimmed.cohort, adjusted.is_trimmed
        texts.append(population.exclusion_sentences(exclusions, is_trimmed, everyone, wording))
    return " ".join(texts)


def stand_in_text(analysis: Analysis) -> str:
    adjusted, everyone = analysis.adjusted, analysis.adjusted.untrimmed.cohort
    if not adjusted.scorer.stand_ins:
        return ""
    labels = [everyone.features.column(name).label for name in adjusted.scorer.stand_ins.columns]
    count = int((adjusted.represented & everyone.outcome.observed).sum())
    return population.stand_in_sentences(labels, analysis.wording.count(count)) if count else ""


def _outside(analysis: Analysis) -> tuple[int, int]:
    """How many people have no counterpart, and of how many."""
    observed = analysis.adjusted.untrimmed.cohort.outcome.observed
    comparable = analysis.adjusted.scorer.overlap.comparable & ~analysis.adjusted.excluded
    return int((observed & ~comparable).sum()), int(observed.sum())


def outside_count(analysis: Analysis) -> str:
    return analysis.wording.count(*_outside(analysis))


def sections(found: Adjustment, analysis: Analysis) -> list[Section]:
    adjusted, wording = analysis.adjusted, analysis.wording
    overlap = adjustment.overlap_blocks(
        adjusted.scorer.overlap, outside_count(analysis), overlap_text(analysis), wording
    )
    cohort, figures = analysis.sample.cohort, [covariates.correlations_figure(found.correlations)]
    if not analysis.is_trial:
        figures.insert(0, covariates.distributions_figure(cohort, found.balance, wording))
    drawn = [*adjustment.auroc_notes(found.aurocs, wording), *filter(None, figures)]
    return [
        adjustment.adjustment_section(overlap, found.balance, drawn, analysis.is_trial, wording)
    ]


def entries(found: Adjustment, analysis: Analysis) -> Entries:
    overlap, stand_ins = analysis.adjusted.scorer.overlap, analysis.adjusted.scorer.stand_ins
    balance = found.balance.without_rare(analysis.options.min_cell)
    return {
        "overlap": {
            "poor": overlap.poor,
            "trimmed": analysis.adjusted.is_trimmed,
            "outside": Count(*_outside(analysis)),
            "marker": overlap.marker,
            "population": analysis.wording.people,
        },
        "propensity_auroc": found.aurocs,
        "places": list(adjusted_places(analysis)),
        "gaps_stood_in_for": list(stand_ins.columns) if stand_ins else [],
        "balance": balance.to_frame().round(3).to_dict("records"),
    }


PART = Part("adjustment", run, sections, entries)
