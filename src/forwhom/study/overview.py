"""The opening and closing parts of an analysis: who was studied, the average, and its footing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.balance import Balance, balance_of_scores, propensity_weights
from forwhom.adjust.description import Summary, correlations, summarise
from forwhom.adjust.scores import Target
from forwhom.cohort.bins import Bins
from forwhom.cohort.cohort import Cohort, Outcome, Treatment
from forwhom.data.features import Column, Features
from forwhom.report import adjustment, covariates, framing
from forwhom.report.average import average_section
from forwhom.report.blocks import Report, Section
from forwhom.report.disclosure import Count, Disclosure
from forwhom.report.flow import Flow
from forwhom.report.individual import individual_section
from forwhom.report.numbers import listing
from forwhom.report.participants import characteristics_table, participants_section
from forwhom.report.wording import Wording
from forwhom.study.averages import Averages
from forwhom.study.options import AnalyzeOptions
from forwhom.study.prepare import Adjusted


@dataclass(frozen=True, eq=False)
class Overview:
    """`effects` is people by arms after the reference, or None where no model was fitted."""

    adjusted: Adjusted
    averages: tuple[Averages, ...]
    setting: framing.Setting
    disclosure: Disclosure
    flow: Flow
    dose_groups: tuple[str, ...]
    summaries: tuple[Summary, ...]
    balance: Balance
    correlations: pd.DataFrame
    effects: np.ndarray | None
    importance: dict[Column, float]

    def to_dict(self) -> dict[str, Any]:
        overlap = self.adjusted.overlap
        balance = self.balance.without_rare(self.disclosure.min_cell)
        return {
            "n": Count(self.flow.n),
            "flow": self.flow.to_dict(self.disclosure),
            "overlap": {
                "poor": overlap.poor,
                "trimmed": self.adjusted.is_trimmed,
                "outside": Count(self._n_outside, self.flow.n),
                "marker": overlap.marker and str(overlap.marker),
            },
            "balance": balance.to_frame().round(3).to_dict("records"),
            "importance": {column.name: share for column, share in self.importance.items()},
        }

    def report(self, wording: Wording, sections: list[Section]) -> Report:
        """The whole study's report, with its question and facts."""
        facts = framing.facts(self.setting, self.flow.n, wording)
        return Report(framing.question(wording), sections, facts)

    def sections(self, wording: Wording) -> list[Section]:
        """Participants, average effect, overlap and balance, and any individual effects."""
        design, groups = self.adjusted.whole.cohort.design, self.dose_groups or wording.arms
        table = characteristics_table(self.summaries, groups, design.is_weighted, self.disclosure)
        methods = framing.adjustment_methods(self.setting, self.adjusted.is_trimmed, wording)
        overlap, outside = self.adjusted.overlap, wording.count(self._n_outside, self.flow.n)
        warning = adjustment.poor_overlap(overlap, outside, self.adjusted.is_trimmed)
        caveats = [warning] if overlap.poor else []
        sections = [
            participants_section(self.flow, table, wording),
            average_section(self.averages, wording, caveats, methods),
            self._adjustment(outside, wording),
        ]
        if self.effects is not None:
            importance = {column.label: share for column, share in self.importance.items()}
            individual = individual_section(self.effects, design.weights, importance, wording)
            sections.append(framing.with_split(individual, self.setting))
        return sections

    def closing_sections(self, wording: Wording) -> list[Section]:
        concerns = []
        unbalanced = self.balance.without_rare(self.disclosure.min_cell).unbalanced
        if unbalanced and not self.setting.is_trial:
            concerns.append(f"Weighting left some imbalance in {listing(unbalanced, 3)}.")
        return [framing.assumptions_section(self.setting, concerns, wording)]

    @property
    def _n_outside(self) -> int:
        observed = self.adjusted.everyone.cohort.outcome.observed
        return int((observed & ~self.adjusted.overlap.comparable).sum())

    def _adjustment(self, outside: str, wording: Wording) -> Section:
        adjusted = self.adjusted
        overlap = adjustment.overlap_blocks(adjusted.overlap, outside, adjusted.is_trimmed, wording)
        figures = [covariates.correlations_figure(self.correlations)]
        if not wording.is_dose:
            cohort, scores = adjusted.whole.cohort, adjusted.whole.scores
            target: Target = self.averages[0].effect.target
            weights = propensity_weights(
                scores.received, scores.propensity, target, sample_weight=scores.design.weights
            )
            figures.insert(
                0, covariates.distributions_figure(cohort, self.balance, weights, wording)
            )
        drawn = [figure for figure in figures if figure]
        return adjustment.adjustment_section(overlap, self.balance, drawn, wording)


def run(
    adjusted: Adjusted,
    averages: tuple[Averages, ...],
    model: Any,
    options: AnalyzeOptions,
    propensity_model: Any = None,
    outcome_model: Any = None,
) -> Overview:
    """`model` was fitted on `adjusted.whole`, or is None. The last two are the user's learners."""
    cohort, scores = adjusted.whole.cohort, adjusted.whole.scores
    target, disclosure = options.target or "all", Disclosure(options.min_cell)
    learners = (_name(propensity_model), _name(outcome_model))
    n_folds, is_trial = len(np.unique(scores.folds)), options.propensity is not None
    n = int(adjusted.everyone.cohort.outcome.observed.sum())
    no_counterpart = n - int(cohort.outcome.observed.sum())
    # Describing only those who were kept would show, next to n, how few were not.
    described = adjusted.everyone.cohort if disclosure.is_small(no_counterpart) else cohort
    group, dose_groups = _groups(described)
    return Overview(
        adjusted,
        averages,
        framing.Setting(cohort, target, n_folds, is_trial, options.test_after, learners),
        disclosure,
        _flow(adjusted.everyone.cohort, described, no_counterpart),
        dose_groups,
        _summaries(described, group, len(dose_groups or cohort.treatment.arms)),
        balance_of_scores(cohort.features, scores, target, cohort.treatment.arms),
        correlations(_variables(cohort), cohort.design.weights, options.min_cell),
        None if model is None else _effects(model),
        {} if model is None else dict(zip(model.columns_, model.feature_importances_, strict=True)),
    )


def _variables(cohort: Cohort) -> Features:
    """The covariates, with the treatment and the outcome where each is a single number."""
    roles: list[Treatment | Outcome] = [cohort.treatment] if len(cohort.treatment.arms) < 3 else []
    if cohort.outcome.kind != "time":
        roles.append(cohort.outcome)
    columns = tuple(Column(role.name, role.label) for role in roles)
    values = np.reshape([role.values for role in roles], (len(roles), len(cohort))).T
    return cohort.features.join(Features(columns, values))


def _name(learner: Any) -> str | None:
    if isinstance(learner, list | tuple):
        return f"a blend of {listing(_name(each) or '' for each in learner)}"
    if isinstance(learner, str):
        return f"a {learner} model"
    if hasattr(learner, "fit"):
        return type(learner).__name__
    return None if learner is None else "values that the analyst supplied"


def _effects(model: Any) -> np.ndarray:
    models = model.arm_models_.values() or [model]
    return np.column_stack([each.effects_["estimate"] for each in models])


def _flow(everyone: Cohort, described: Cohort, no_counterpart: int) -> Flow:
    n, arms = int(everyone.outcome.observed.sum()), Wording.of(described).arms
    received = described.treatment.values[described.outcome.observed]
    sizes = {arm: int((received == k).sum()) for k, arm in enumerate(arms)}
    return Flow(everyone.left_out, len(everyone) - n, n, no_counterpart, sizes)


def _groups(cohort: Cohort) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each person's column in Table 1: their arm, or their third of the dose, with its name."""
    treatment = cohort.treatment
    if not treatment.is_dose:
        return treatment.values.astype(np.intp), ()
    dose = Features((Column(treatment.name, treatment.label),), treatment.values[:, None])
    thirds = Bins.fit(dose, max_bins=3, readable=True)
    ranges = (thirds.condition(0, np.array([k]), False) for k in range(thirds.sizes[0]))
    names = tuple(f"Dose {each.describe_values()}" for each in ranges)
    return thirds.by_column(dose)[0].astype(np.intp), names


def _summaries(cohort: Cohort, group: np.ndarray, n_groups: int) -> tuple[Summary, ...]:
    """Every covariate and then the outcome, among the people who have one."""
    outcome, seen = cohort.outcome, cohort.outcome.observed
    columns = list(zip(cohort.features.columns, cohort.features.values.T, strict=True))
    levels, label = None, outcome.label
    if outcome.kind != "continuous":
        levels, label = ("no", "yes"), Wording.of(cohort).outcome
    columns.append((Column(outcome.name, f"Outcome: {label}", levels), outcome.values))
    if outcome.time is not None:
        columns.append((Column("time", f"Follow-up: {outcome.time_label}"), outcome.time))
    group, weights = group[seen], cohort.design.weights[seen]
    return tuple(summarise(c, values[seen], group, n_groups, weights) for c, values in columns)
