"""The average effect of each contrast, with the figures that stand beside it."""

from dataclasses import replace

import numpy as np

from forwhom.adjust.average import Averages, average_effect
from forwhom.adjust.nuisance import Learners
from forwhom.adjust.scoring import scorer_of
from forwhom.cohort.checks import MIN_CLUSTERS, MIN_PEOPLE
from forwhom.cohort.cohort import Cohort
from forwhom.core.estimate import Estimate
from forwhom.core.seeds import derive
from forwhom.report import framing, population
from forwhom.report.average import average_section
from forwhom.report.blocks import Section
from forwhom.study.adjustment import adjusted_places, overlap_text, stand_in_text
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part, by_contrast


def run(analysis: Analysis) -> tuple[Averages, ...]:
    adjusted, target = analysis.adjusted, analysis.target
    overlap = adjusted.scorer.overlap
    is_extended = adjusted.is_trimmed and overlap.poor
    return tuple(
        Averages(
            crude,
            average_effect(analysed, target),
            untrimmed.average(target) if is_extended else None,
            with_outcomes,
            with_covariates,
            overlap.extrapolated,
        )
        for crude, analysed, untrimmed, with_outcomes, with_covariates in zip(
            adjusted.scorer.crude(*adjusted.population),
            adjusted.whole.scores.contrasts(),
            adjusted.untrimmed.scores.contrasts(),
            _with_outcomes(analysis),
            _with_covariates(analysis),
            strict=True,
        )
    )


def _with_outcomes(analysis: Analysis) -> list[Estimate | None]:
    cohort = analysis.sample.cohort
    if cohort.outcome.observed.all():
        return [None] * analysis.n_contrasts
    return _refitted(cohort.take(cohort.outcome.observed), analysis)


def _with_covariates(analysis: Analysis) -> list[Estimate | None]:
    """The effect in the people who have every covariate, standing for nobody else."""
    adjusted, cohort = analysis.adjusted, analysis.sample.cohort
    complete = ~np.isnan(cohort.features.values).any(axis=1)
    has_gaps = adjusted.scorer.stand_ins or not complete.all()
    if not has_gaps or not _are_enough(complete & cohort.outcome.observed, analysis):
        return [None] * analysis.n_contrasts
    if adjusted.scorer.stand_ins:
        as_sampled = replace(cohort, design=adjusted.sampled.take(adjusted.kept))
        return _refitted(as_sampled.take(complete), analysis)
    return [each.average(analysis.target, complete) for each in analysis.sample.scores.contrasts()]


def _are_enough(people: np.ndarray, analysis: Analysis) -> bool:
    cohort, least = analysis.sample.cohort, max(MIN_PEOPLE, analysis.options.min_cell)
    arms = [people & (cohort.treatment.values == k) for k in range(len(cohort.treatment.arms))]
    return all(
        each.sum() >= least and cohort.design.count_clusters(each) >= MIN_CLUSTERS
        for each in (people, *arms)
    )


def _refitted(cohort: Cohort, analysis: Analysis) -> list[Estimate | None]:
    seed = derive(analysis.options.seed, "complete cases")
    scores = scorer_of(cohort, Learners(), seed, analysis.options.jobs, is_part=True).scores
    return [each.average(analysis.target) for each in scores.contrasts()]


def sections(found: tuple[Averages, ...], analysis: Analysis) -> list[Section]:
    adjusted, wording, places = analysis.adjusted, analysis.wording, adjusted_places(analysis)
    differing = [name for name, place in places.items() if place.differs]
    caveats = [overlap_text(analysis), stand_in_text(analysis)]
    caveats += population.place_sentences(differing)
    methods = framing.adjustment_methods(
        adjusted.scorer,
        list(places),
        adjusted.sampled,
        analysis.is_trial,
        adjusted.is_trimmed,
        wording,
    )
    return [average_section(found, wording, list(filter(None, caveats)), methods)]


def entries(found: tuple[Averages, ...], analysis: Analysis) -> Entries:
    return by_contrast([each.to_dict() for each in found], analysis)


PART = Part("averages", run, sections, entries)
