"""For whom does it work? The one verdict, from groups named in advance and one search."""

from dataclasses import replace

from forwhom.core.progress import announce
from forwhom.core.seeds import derive
from forwhom.policy.written import follow_rule
from forwhom.report import for_whom as report
from forwhom.study.analysis import Analysis
from forwhom.study.part import Part
from forwhom.subgroups.ranges import Grouping, by_column, by_cuts
from forwhom.subgroups.search import Settings
from forwhom.subgroups.verdict import TO_SEARCH, Verdict, reach_verdict

OWN_RULE = "Your rule"


def can_search(analysis: Analysis) -> bool:
    return TO_SEARCH.unmet_by(analysis.sample.cohort) is None


def run(analysis: Analysis) -> Verdict:
    sample, options, split = analysis.sample, analysis.options, None
    if options.test_after and (stage := analysis.split):
        earlier, later = stage.discovery, stage.confirmation
        split = (earlier.scores, earlier.modifiers), (later.scores, later.modifiers)
    announce("Searching for subgroups")
    verdict = reach_verdict(
        sample.scores,
        sample.modifiers if can_search(analysis) else None,
        _named(analysis),
        analysis.target,
        Settings(options.min_cell, seed=derive(options.seed, "search"), n_jobs=options.jobs),
        options.correction,
        split,
    )
    if verdict.search is None:
        return verdict
    subgroups = tuple(replace(each, reading=options) for each in verdict.subgroups)
    return replace(verdict, search=replace(verdict.search, subgroups=subgroups))


def _named(analysis: Analysis) -> dict[str, Grouping]:
    """A rule of the user's own is a claim that its groups differ, made in advance like the rest."""
    cohort, options = analysis.sample.cohort, analysis.options
    named = {
        name: by_cuts(cohort.groups, name, options.cuts[name])
        if name in options.cuts
        else by_column(cohort.groups, name, min_size=options.min_cell)
        for name in cohort.groups.names
    }
    if options.rule:
        arms = follow_rule(options.rule, cohort.features, cohort.treatment.arms)
        labels = tuple(f"those it assigns to “{arm}”" for arm in analysis.wording.arms)
        named[OWN_RULE] = Grouping("your rule", labels, arms)
    return named


TOO_SMALL = Part(
    "too_small",
    lambda analysis: TO_SEARCH.unmet_by(analysis.sample.cohort),
    lambda reason, analysis: [report.too_small_section(reason)] if reason else [],
    lambda reason, analysis: {"too_small": analysis.too_small},
)
PART = Part(
    "verdict",
    run,
    lambda verdict, analysis: [report.section(verdict, analysis.wording)],
    lambda verdict, analysis: report.entries(verdict, analysis.wording),
    lambda each: can_search(each) or bool(each.options.groups or each.options.rule),
    {"heterogeneity": {"p_value": None}, "subgroups": []},
)
