"""How far to trust it: each check that the study allows, with its verdict."""

from forwhom.adjust.conventional import Conventional, conventional_estimates
from forwhom.core.seeds import derive
from forwhom.report import trust as report
from forwhom.report.blocks import Section
from forwhom.report.framing import CAVEAT
from forwhom.study.adjustment import differing_places, outside_count
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part, by_contrast
from forwhom.study.withholding import has_few_events

type Found = tuple[dict[str, Conventional], ...]


def run(analysis: Analysis) -> Found:
    seed, features = derive(analysis.options.seed, "conventional"), analysis.sample.cohort.features
    contrasts, places = analysis.sample.scores.contrasts(), differing_places(analysis)
    return tuple(
        conventional_estimates(features, c, analysis.target, seed, places) for c in contrasts
    )


def checks(conventional: Found, analysis: Analysis) -> list[report.Check]:
    found, adjusted, wording = analysis.found, analysis.adjusted, analysis.wording
    overlap, is_trial = adjusted.scorer.overlap, analysis.is_trial
    names = [own.wording.outcome for own in analysis.controls.values()]
    effects, few = [each.effect.adjusted for each in found["averages"]], has_few_events(analysis)
    return [
        report.overlap_check(overlap, adjusted.is_trimmed, outside_count(analysis), is_trial),
        report.balance_check(found["adjustment"].balance, is_trial, wording),
        report.gaps_check(adjusted.untrimmed.cohort, bool(adjusted.scorer.stand_ins), wording),
        report.size_check(effects, wording, few),
        report.controls_check(found["controls"], names, wording),
        report.confounding_check([each.result for each in found["sensitivity"]], is_trial, few),
        report.conventional_check(conventional, wording),
    ]


def sections(found: Found, analysis: Analysis) -> list[Section]:
    table = report.conventional_table(found, analysis.wording)
    caveat = report.TRIAL if analysis.is_trial else CAVEAT
    return [report.section(checks(found, analysis), caveat, table)]


def entries(found: Found, analysis: Analysis) -> Entries:
    verdicts = {each.name.lower(): each.verdict for each in checks(found, analysis)}
    return {**by_contrast([{"conventional": each} for each in found], analysis), "trust": verdicts}


PART = Part("trust", run, sections, entries)
