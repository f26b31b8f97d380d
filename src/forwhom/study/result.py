"""A finished study: its results, its summary and its output folder."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.report.blocks import Paragraph, Report, Section
from forwhom.report.wording import Wording
from forwhom.study.averages import Averages
from forwhom.study.groups import Groups
from forwhom.study.options import AnalyzeOptions
from forwhom.study.overview import Overview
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

_ONLY_LEADS = (
    "A narrower search below did find a difference. Each search has its own chance of a false "
    "alarm, so unless its p-value is under 0.01, take that as a lead to test in other data."
)


@dataclass(frozen=True, eq=False)
class Comparison:
    """One arm against the reference. The last four are None in a study too small to split."""

    averages: Averages
    sensitivity: HiddenConfounding
    heterogeneity: Variation | None = None
    groups: Groups | None = None
    responders: Responders | None = None
    scans: Scans | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.averages.to_dict(),
            "heterogeneity": self.heterogeneity or {"p_value": None},
            "groups": self.groups,
            "responders": self.responders,
            "scans": self.scans or [],
            "sensitivity": self.sensitivity,
        }

    def search_sections(self, wording: Wording) -> list[Section]:
        parts = (self.heterogeneity, self.groups, self.responders, self.scans)
        sections = [section for part in parts if part for section in part.sections(wording)]
        if self._has_only_leads():
            sections[0] = replace(sections[0], answers=[*sections[0].answers, _ONLY_LEADS])
        return sections

    def _has_only_leads(self) -> bool:
        """Whether a narrower search found something that the overall test did not."""
        if not (self.heterogeneity and self.groups and self.groups.tree and self.scans):
            return False
        alpha = self.heterogeneity.alpha
        narrower = (self.groups.tree.p_value, self.groups.baseline_risk.p_value)
        found = any(p is not None and p < alpha for p in narrower)
        found |= any(finding.confirmed for finding in self.scans.findings)
        return found and self.heterogeneity.p_value >= alpha


@dataclass(frozen=True, eq=False, repr=False)
class Study(Published):
    """With several arms, `comparisons` has each against the reference; shortcuts give the first."""

    options: AnalyzeOptions
    source: StudyFile
    adjusted: Adjusted
    stage: Stage | None
    too_small: str | None
    effect_model: Any
    overview: Overview
    shapes: Shapes
    comparisons: tuple[Comparison, ...]
    policies: Policies | None

    @property
    def n(self) -> int:
        """The number of people with a treatment and an outcome."""
        return int(self.adjusted.everyone.cohort.outcome.observed.sum())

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

    @property
    def model(self) -> Any:
        """The model of individual effects, fitted on everyone analysed."""
        if self.too_small:
            raise InputError(
                f"This study has {self.too_small}, too few for a model of individual effects. "
                "Use its average effect."
            )
        return self.effect_model

    @property
    def effects(self) -> pd.DataFrame:
        """Each analysed person's held-out effect, by their row's position in the table."""
        return self.model.effects_.set_axis(self.adjusted.whole.cohort.rows)

    @cached_property
    def report(self) -> Report:
        wording = Wording.of(self.adjusted.whole.cohort, self.options.min_cell)
        pairs = [
            (each, wording.contrast(arm)) for arm, each in enumerate(self.comparisons, start=1)
        ]
        sections = self.overview.sections(wording)
        sections[2:2] = self.shapes.sections(wording)  # after the participants and the average
        if self.too_small:
            sections.append(_too_small_section(self.too_small))
        sections += [section for each, words in pairs for section in each.search_sections(words)]
        sections += self.policies.sections(wording) if self.policies else []
        sections += [s for each, words in pairs for s in each.sensitivity.sections(words)]
        sections += self.overview.closing_sections(wording)
        return self.overview.report(wording, sections)

    def to_dict(self) -> dict[str, Any]:
        results = {
            **self.overview.to_dict(),
            **self.comparisons[0].to_dict(),
            **self.shapes.to_dict(),
        }
        results |= {"policies": self.policies or [], "too_small": self.too_small}
        if len(self.comparisons) > 1:
            arms = self.adjusted.whole.cohort.treatment.arms[1:]
            results["arms"] = dict(zip(arms, self.comparisons, strict=True))
            results["scans"] = [
                s for each in self.comparisons if each.scans for s in each.scans.to_dict()
            ]
        return results


def _too_small_section(reason: str) -> Section:
    answer = f"This study is too small to look for subgroups: it has {reason}."
    why = (
        "A subgroup must be found on some people and confirmed on others, and half of these would "
        "be too few for either. That is no evidence that the effect is the same for everyone."
    )
    return Section("too-small", "For whom does it work?", [Paragraph(f"{answer} {why}")], [answer])
