"""`emulate`: a trial of strategies over time, emulated from records."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from forwhom.adjust.risk import Risk
from forwhom.cohort.checks import MIN_EVENTS
from forwhom.cohort.cohort import Cohort, Outcome, Treatment
from forwhom.cohort.rare import without_rare_labels
from forwhom.cohort.roles import choose_columns
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.core.parallel import serial_blas
from forwhom.core.progress import announce
from forwhom.core.signatures import takes_options
from forwhom.report import framing, withheld
from forwhom.report.blocks import Report, Section
from forwhom.report.protocol import Protocol
from forwhom.strategies.naive import Naive
from forwhom.strategies.risks import Outcomes, StrategyCurves
from forwhom.strategies.scorer import StrategyScorer
from forwhom.strategies.support import Support
from forwhom.study import policies
from forwhom.study.analysis import Analysis
from forwhom.study.emulate_options import EmulateOptions
from forwhom.study.enrolment import Enrolment, enrol
from forwhom.study.groups import Groups
from forwhom.study.options import AnalyzeOptions, ForWhomOptions
from forwhom.study.part import entries_of, run_parts, sections_of
from forwhom.study.policies import Policies
from forwhom.study.prepare import Adjusted
from forwhom.study.published import Published, keeps_notes
from forwhom.study.sensitivity import HiddenConfounding
from forwhom.study.stage import Sample
from forwhom.study.study_file import StudyFile
from forwhom.study.trial_parts import PARTS, TrialAnalysis, has_few_events, protocol_of
from forwhom.study.withholding import withheld_entries
from forwhom.subgroups.variation import Subgroup
from forwhom.subgroups.verdict import Verdict

_SAFE_SECTIONS = ("protocol", "participants", "trust", "assumptions")


@dataclass(frozen=True, eq=False, repr=False)
class EmulatedTrial(Published):
    """`comparisons` has each strategy against the reference, and the shortcuts give the first."""

    source: StudyFile
    analysis: Analysis

    @property
    def n(self) -> int:
        return len(self.analysis.sample.cohort)

    @property
    def scores(self) -> Any:
        """A score for each person, in order of identifier, and each strategy."""
        return self.analysis.sample.scores

    @property
    def period(self) -> float:
        return float(protocol_of(self.analysis).scorer.periods.edges[1])

    @property
    def comparisons(self) -> dict[str, Outcomes]:
        return self.analysis.found["risks"].comparisons

    @property
    def risk(self) -> Risk:
        return self._first.risk

    @property
    def average(self) -> Estimate:
        """The difference in risk."""
        return self.risk.difference

    @property
    def competing(self) -> dict[str, Risk]:
        return self._first.competing

    @property
    def event_free_time(self) -> Estimate:
        """The difference in mean time free of any event, up to the horizon."""
        return self._first.event_free_time

    @property
    def curves(self) -> StrategyCurves:
        return self.analysis.found["risks"].curves

    @property
    def naive(self) -> Naive:
        return self.analysis.found["naive"]

    @property
    def support(self) -> dict[str, Support]:
        return {each.plan.strategy.name: each for each in protocol_of(self.analysis).scorer.support}

    @property
    def heterogeneity(self) -> Verdict | None:
        """Whether the difference in risk varies. None if no search could be made."""
        return self.analysis.found["verdict"]

    @property
    def subgroups(self) -> tuple[Subgroup, ...]:
        return self.heterogeneity.subgroups if self.heterogeneity else ()

    @property
    def groups(self) -> Groups | None:
        return (self.analysis.found["groups"] or [None])[0]

    @property
    def policies(self) -> Policies | None:
        return self.analysis.found["policies"]

    @property
    def sensitivity(self) -> HiddenConfounding:
        return self.analysis.found["sensitivity"][0]

    @property
    def _first(self) -> Outcomes:
        return next(iter(self.comparisons.values()))

    @cached_property
    def report(self) -> Report:
        protocol, wording = protocol_of(self.analysis), self.analysis.wording
        facts = framing.facts(self.analysis.sample.cohort, self.n, wording)
        sections = sections_of(PARTS, self.analysis)
        return Report(protocol.question, self._safe(sections), facts)

    def to_dict(self) -> dict[str, Any]:
        entries = entries_of(PARTS, self.analysis)
        return withheld_entries(entries) if has_few_events(self.analysis) else entries

    def _safe(self, sections: list[Section]) -> list[Section]:
        if not has_few_events(self.analysis):
            return sections
        effects = [each.risk.difference for each in self.comparisons.values()]
        protocol, people, *rest = (each for each in sections if each.id in _SAFE_SECTIONS)
        return [protocol, people, withheld.section(effects, (), self.analysis.wording), *rest]


@keeps_notes
@serial_blas()
@takes_options(EmulateOptions)
def emulate(table: Any, **options: Any) -> EmulatedTrial:
    """Compare strategies of treatment over time, and find for whom they work.

    Parameters
    ----------
    table : DataFrame or path
        Start-stop rows, such as `timeline` makes, or a row for each visit.

    Returns
    -------
    EmulatedTrial
        With `risk`, `curves`, `competing`, `event_free_time`, `naive`, `support`,
        `heterogeneity`, `subgroups`, `policies` and `sensitivity`, and `save(folder)`.

    Examples
    --------
    >>> from forwhom.data.heart import stanford_heart
    >>> heart = stanford_heart()
    >>> trial = fw.emulate(
    ...     heart, stop="stop", event="event", treatment="transplant", covariates="age,surgery",
    ...     better="lower", strategies="never,within 30", horizon=90,
    ... )
    >>> trial.risk.difference.lower < 0 < trial.risk.difference.upper
    True
    """
    chosen = EmulateOptions.parse(options)
    source = StudyFile.of("emulate", chosen, table)
    announce("Reading the table")
    enrolment = enrol(table, chosen)
    shared = AnalyzeOptions(
        **chosen.model_dump(include={*ForWhomOptions.model_fields, "treatment", "better"}),
        outcome=chosen.event,
    )
    cohort = _cohort(enrolment, chosen)
    policies.check(cohort, shared)
    modifiers = choose_columns(cohort.features.names, chosen.modifiers or ["all"], (), ())
    scorer = StrategyScorer.fit(
        enrolment.entrants,
        enrolment.strategies,
        chosen.period,
        chosen.horizon,
        chosen.seed,
        chosen.jobs,
    )
    cohort = _as_followed(cohort, scorer, enrolment)
    sample = Sample(cohort, scorer.scores, cohort.features.select(sorted(modifiers)))
    protocol = Protocol(
        scorer,
        enrolment.treatment_label,
        enrolment.terms,
        chosen.eligible,
        enrolment.unusable_rows,
        horizon_was_given=chosen.horizon is not None,
        period_was_given=chosen.period is not None,
    )
    # Of the scorer, the parts that `analyze` shares read only the target.
    adjusted = Adjusted(
        cast(Any, scorer), sample, np.ones(len(cohort), bool), sample, cohort.design
    )
    analysis = TrialAnalysis(shared, adjusted, found={"protocol": protocol})
    return EmulatedTrial(source, run_parts(PARTS, analysis))


def _cohort(enrolment: Enrolment, options: EmulateOptions) -> Cohort:
    """The people at time zero, with the strategies as the arms."""
    entrants, nobody = enrolment.entrants, np.full(len(enrolment.entrants), np.nan)
    arms = tuple(strategy.label for strategy in enrolment.strategies)
    baseline = without_rare_labels(entrants.baseline, options.min_cell)
    return Cohort(
        baseline,
        Treatment(options.treatment, enrolment.treatment_label, arms, nobody),
        Outcome(options.event, "", "binary", options.better, nobody, event="1"),
        entrants.design,
        baseline.select(options.groups),
        np.arange(len(entrants)),
    )


def _as_followed(cohort: Cohort, scorer: StrategyScorer, enrolment: Enrolment) -> Cohort:
    """Someone who kept to several strategies is counted in the least followed of them."""
    scores, terms = scorer.scores, enrolment.terms
    rarity = scores.follows / scores.follows.sum(axis=0)
    arm = np.where(scores.follows.any(axis=1), rarity.argmax(axis=1), np.nan)
    least = max(MIN_EVENTS, terms.disclosure.min_cell)  # the observed risk would give fewer away
    if (n_events := int(scores.own_outcome.sum())) < least:
        raise InputError(
            f"Too few events: {n_events} come before the horizon, and a report needs {least}. "
            "Give a longer --horizon, or a lower --min-cell."
        )
    label = f"{terms.causes[0]} by {terms.moment(scorer.periods.horizon)}"
    outcome = replace(cohort.outcome, label=label, values=scores.own_outcome)
    return replace(cohort, treatment=replace(cohort.treatment, values=arm), outcome=outcome)
