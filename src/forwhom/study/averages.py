"""The average effect of each contrast, with the figures that stand beside it."""

from forwhom.adjust.average import Averages, average_effect
from forwhom.adjust.nuisance import Learners
from forwhom.adjust.scoring import scorer_of
from forwhom.core.estimate import Estimate
from forwhom.core.seeds import derive
from forwhom.report import framing
from forwhom.report.adjustment import poor_overlap
from forwhom.report.average import average_section
from forwhom.report.blocks import Section
from forwhom.study.adjustment import outside_text
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part, by_contrast


def run(analysis: Analysis) -> tuple[Averages, ...]:
    adjusted, target = analysis.adjusted, analysis.target
    return tuple(
        Averages(
            crude,
            average_effect(analysed, target),
            untrimmed.average(target) if adjusted.is_trimmed else None,
            complete,
        )
        for crude, analysed, untrimmed, complete in zip(
            adjusted.scorer.crude(),
            adjusted.whole.scores.contrasts(),
            adjusted.untrimmed.scores.contrasts(),
            _in_complete_cases(analysis),
            strict=True,
        )
    )


def _in_complete_cases(analysis: Analysis) -> list[Estimate | None]:
    cohort, options = analysis.sample.cohort, analysis.options
    if cohort.outcome.observed.all():
        return [None] * analysis.n_contrasts
    seen, seed = cohort.take(cohort.outcome.observed), derive(options.seed, "complete cases")
    scores = scorer_of(seen, Learners(), seed, options.jobs, is_part=True).scores
    return [each.average(analysis.target) for each in scores.contrasts()]


def sections(found: tuple[Averages, ...], analysis: Analysis) -> list[Section]:
    adjusted, wording = analysis.adjusted, analysis.wording
    overlap, is_trimmed = adjusted.scorer.overlap, adjusted.is_trimmed
    caveats = [poor_overlap(overlap, outside_text(analysis), is_trimmed)] if overlap.poor else []
    methods = framing.adjustment_methods(
        adjusted.scorer,
        analysis.sample.cohort.design,
        analysis.target,
        analysis.is_trial,
        is_trimmed,
        wording,
    )
    return [average_section(found, wording, caveats, methods)]


def entries(found: tuple[Averages, ...], analysis: Analysis) -> Entries:
    return by_contrast([each.to_dict() for each in found], analysis)


PART = Part("averages", run, sections, entries)
