"""A finished study: its results, its summary and its output folder."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.average import Averages
from forwhom.adjust.events import Events
from forwhom.adjust.rates import Rates
from forwhom.adjust.risk import Risk
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.core.result import Result
from forwhom.effects.negative_controls import NegativeControls
from forwhom.report import framing
from forwhom.report.blocks import Report
from forwhom.study.analysis import Analysis
from forwhom.study.groups import Groups
from forwhom.study.options import AnalyzeOptions
from forwhom.study.outcomes import own_entries
from forwhom.study.part import entries_of, sections_of
from forwhom.study.parts import PARTS
from forwhom.study.policies import Policies
from forwhom.study.prepare import Adjusted
from forwhom.study.published import Published
from forwhom.study.responders import Responders
from forwhom.study.scans import Scans
from forwhom.study.sensitivity import HiddenConfounding
from forwhom.study.shapes import Shapes
from forwhom.study.stage import Stage
from forwhom.study.study_file import StudyFile
from forwhom.study.variation import Variation
from forwhom.study.withholding import safe_entries, safe_sections
from forwhom.subgroups.variation import Subgroup


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """One arm against the reference. A study that is too small lacks some of the last four."""

    averages: Averages
    sensitivity: HiddenConfounding
    heterogeneity: Variation | None = None
    groups: Groups | None = None
    responders: Responders | None = None
    scans: Scans | None = None

    def to_frame(self) -> pd.DataFrame:
        return self.averages.to_frame()


@dataclass(frozen=True, eq=False, repr=False)
class Study(Published):
    """With several arms, `comparisons` has each against the reference; shortcuts give the first."""

    source: StudyFile
    analysis: Analysis

    @property
    def options(self) -> AnalyzeOptions:
        return self.analysis.options

    @property
    def adjusted(self) -> Adjusted:
        return self.analysis.adjusted

    @property
    def stage(self) -> Stage | None:
        return self.analysis.split

    @property
    def too_small(self) -> str | None:
        return self.analysis.too_small

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        absent = (None,) * self.analysis.n_contrasts
        found = (self.analysis.found[each.name] or absent for each in fields(Comparison))
        return tuple(map(Comparison, *found, strict=True))

    @property
    def shapes(self) -> Shapes:
        found, events = self.analysis.found, self.analysis.found["survival"]
        return Shapes(events and events.survival, found["pairs"], found["dose_response"])

    @property
    def events(self) -> Events | None:
        """For a time to event: each cause's curves, and each arm's risks and hazard ratio."""
        return self.analysis.found["survival"]

    @property
    def risk(self) -> Risk | None:
        """The cumulative incidence of the event at the horizon."""
        return self.events.comparisons[0].risk if self.events else None

    @property
    def hazard_ratio(self) -> Estimate | None:
        """Adjusted and marginal, up to the horizon."""
        return self.events.comparisons[0].hazard_ratio if self.events else None

    @property
    def competing(self) -> dict[str, Risk]:
        """The cumulative incidence of each competing event."""
        return self.events.comparisons[0].competing if self.events else {}

    @property
    def rate(self) -> Rates | None:
        """For counts over exposure: each arm's rate, with their difference and ratio."""
        return found[0] if (found := self.analysis.found["rates"]) else None

    @property
    def outcomes(self) -> dict[str, Study]:
        """Each outcome's study, by name. Only the first was searched for subgroups."""
        others = {name: Study(self.source, each) for name, each in self.analysis.others.items()}
        return {self.options.outcome: self, **others}

    @property
    def negative_controls(self) -> NegativeControls | None:
        return self.analysis.found["controls"]

    @property
    def policies(self) -> Policies | None:
        return self.analysis.found["policies"]

    @property
    def n(self) -> int:
        """The number of people with a treatment and an outcome."""
        return int(self.adjusted.untrimmed.cohort.outcome.observed.sum())

    @property
    def average(self) -> Estimate:
        return self.comparisons[0].averages.effect.adjusted

    @property
    def crude(self) -> Estimate:
        return self.comparisons[0].averages.crude

    @property
    def heterogeneity(self) -> Variation | None:
        return self.comparisons[0].heterogeneity

    @property
    def subgroups(self) -> tuple[Subgroup, ...]:
        """The confirmed subgroups, of every contrast. Empty if there is none."""
        verdict = self.analysis.found["verdict"]
        return verdict.subgroups if verdict else ()

    @property
    def groups(self) -> Groups | None:
        return self.comparisons[0].groups

    @property
    def responders(self) -> Responders | None:
        return self.comparisons[0].responders

    @property
    def scans(self) -> Scans | None:
        return self.comparisons[0].scans

    @property
    def sensitivity(self) -> HiddenConfounding:
        return self.comparisons[0].sensitivity

    @cached_property
    def model(self) -> Any:
        """The model of individual effects, fitted on everyone analysed."""
        if not self.analysis.is_primary:
            raise InputError("Only the first outcome has a model. List this one first.")
        if self.too_small:
            raise InputError(
                f"This study has {self.too_small}, too few for a model of individual effects. "
                "Use its average effect."
            )
        return self.analysis.model.in_table_order(self.adjusted.whole.cohort, self.analysis.labels)

    @property
    def effects(self) -> pd.DataFrame:
        """Each analysed person's held-out effect, under the table's index or else by position."""
        adjusted = self.adjusted
        effects = self.model.effects_.set_axis(np.sort(adjusted.whole.cohort.rows))
        if (others := adjusted.represented).any():
            cohort = adjusted.untrimmed.cohort
            predicted = self.model.predict_frame(cohort.features.take(others))
            effects = pd.concat([effects, predicted.set_axis(cohort.rows[others])])
        effects = effects.sort_index()
        return effects.set_axis(self.analysis.labels[effects.index])

    @cached_property
    def report(self) -> Report:
        wording = self.analysis.wording
        left_out = self.adjusted.excluded & self.adjusted.untrimmed.cohort.outcome.observed
        facts = framing.facts(self.adjusted.described, self.n, wording, int(left_out.sum()))
        sections = safe_sections(sections_of(PARTS, self.analysis), self.analysis)
        return Report(wording.question, sections, facts)

    def to_dict(self) -> dict[str, Any]:
        primary = self.analysis

        def entries(name: str, own: Analysis) -> dict[str, Any]:
            found = entries_of(PARTS, own)
            if several := primary.found["outcomes"]:
                found |= own_entries(several, name, primary)
            return safe_entries(found, own)

        each = {name: entries(name, own) for name, own in primary.outcomes.items()}
        return each[self.options.outcome] | ({"outcomes": each} if primary.others else {})
