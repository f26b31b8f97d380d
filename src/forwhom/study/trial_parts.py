"""The parts of `emulate`, in the order in which they run and stand in the report."""

from dataclasses import dataclass, replace

import numpy as np

from forwhom.adjust.description import summarise_cohort
from forwhom.core.questions import note
from forwhom.report import protocol as protocol_report
from forwhom.report import strategies as report
from forwhom.report import support as support_report
from forwhom.report import trust
from forwhom.report.blocks import Section
from forwhom.report.disclosure import Count
from forwhom.report.participants import characteristics_table
from forwhom.report.protocol import Protocol, TrialWording
from forwhom.report.wording import Wording
from forwhom.strategies.naive import Naive
from forwhom.strategies.risks import Outcomes, StrategyCurves
from forwhom.study import for_whom, groups, policies, sensitivity
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part, by_contrast


def protocol_of(analysis: Analysis) -> Protocol:
    return analysis.found["protocol"]


class TrialAnalysis(Analysis):
    @property
    def wording(self) -> Wording:
        """With the competing events, so that no rule is advised for letting those come first."""
        competing = protocol_of(self).terms.causes[1:]
        return TrialWording(**vars(replace(super().wording, competing=competing)))


@dataclass(frozen=True, eq=False)
class Risks:
    curves: StrategyCurves
    comparisons: dict[str, Outcomes]


def _protocol_entries(protocol: Protocol, analysis: Analysis) -> Entries:
    scorer, entrants = protocol.scorer, protocol.scorer.periods.entrants
    return {
        "n": Count(len(entrants)),
        "strategies": [each.name for each in scorer.strategies],
        "period": scorer.periods.edges[1],
        "left_out": {reason: Count(count) for reason, count in entrants.left_out},
        "rows_left_out": {reason: Count(count) for reason, count in protocol.unusable_rows},
    }


def _protocol_sections(protocol: Protocol, analysis: Analysis) -> list[Section]:
    cohort, wording = analysis.sample.cohort, analysis.wording
    periods, groups = protocol.scorer.periods, ("Did not start", "Started")
    begun = periods.treated[periods.slices[0]].astype(int)
    summaries = summarise_cohort(cohort, begun, len(groups), wording.outcome)[:-1]
    table = characteristics_table(summaries, groups, cohort.design.is_weighted, wording.disclosure)
    return [protocol_report.section(protocol), protocol_report.participants(protocol, table)]


def _risks(analysis: Analysis) -> Risks:
    scorer = protocol_of(analysis).scorer
    periods, disclosure = scorer.periods, analysis.wording.disclosure
    causes = periods.entrants.causes
    counts = np.bincount(periods.cause, minlength=len(causes) + 1)[1:]
    if few := [cause for cause, n in zip(causes, counts, strict=True) if disclosure.is_small(n)]:
        note("A competing event that only a few people had is allowed for, and its risk withheld.")
    comparisons = {}
    for arm, strategy in enumerate(scorer.strategies[1:], start=1):
        found = Outcomes.of(scorer, arm)
        shown = {cause: risk for cause, risk in found.competing.items() if cause not in few}
        comparisons[strategy.name] = replace(found, competing=shown)
    return Risks(StrategyCurves.of(scorer, disclosure.min_cell), comparisons)


def _risk_entries(found: Risks, analysis: Analysis) -> Entries:
    each = [{**vars(one), "average": one.risk.difference} for one in found.comparisons.values()]
    return {**by_contrast(each, analysis), "curves": found.curves}


def has_few_events(analysis: Analysis) -> bool:
    """Among those who kept to some strategy, whose risk times their number is that count."""
    scores = protocol_of(analysis).scorer.scores
    events = (scores.follows & (scores.own_outcome[:, None] > 0)).sum(axis=0)
    return bool(analysis.wording.disclosure.is_small(events).any())


def _trust_sections(protocol: Protocol, analysis: Analysis) -> list[Section]:
    effects = [each.risk.difference for each in analysis.found["risks"].comparisons.values()]
    hidden, few = [each.result for each in analysis.found["sensitivity"]], has_few_events(analysis)
    checks = [
        support_report.check(protocol),
        trust.size_check(effects, analysis.wording, few),
        trust.confounding_check(hidden, False, few),
    ]
    return [trust.section(checks, protocol_report.CAVEAT)]


def _unless_restarted(part: Part) -> Part:
    """Where nobody keeps to a strategy throughout, a difference between people is the models'."""
    return replace(part, applies=lambda each: not protocol_of(each).restarts and part.applies(each))


_FOR_WHOM: tuple[Part, ...] = (for_whom.TOO_SMALL, for_whom.PART, groups.PART, policies.PART)
PARTS: tuple[Part, ...] = (
    Part("protocol", protocol_of, _protocol_sections, _protocol_entries),
    Part(
        "risks",
        _risks,
        lambda found, each: report.risk_sections(
            found.curves, list(found.comparisons.values()), protocol_of(each), each.wording
        ),
        _risk_entries,
    ),
    Part(
        "naive",
        lambda each: Naive.of(
            protocol_of(each).scorer.periods, each.options.seed, each.options.min_cell
        ),
        lambda found, each: [report.naive_section(found, protocol_of(each), each.wording)],
        lambda found, each: {"naive": found},
    ),
    Part(
        "support",
        protocol_of,
        lambda found, each: [support_report.section(found, each.found["risks"].curves)],
        lambda found, each: {"support": support_report.entries(found)},
    ),
    *map(_unless_restarted, _FOR_WHOM),
    sensitivity.WITHOUT_BENCHMARKS,
    Part("trust", protocol_of, _trust_sections),
    Part("assumptions", protocol_of, lambda found, each: [protocol_report.assumptions(found)]),
)
