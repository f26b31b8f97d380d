"""`forwhom hazard`: when is the risk, and what goes with it?"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import pandas as pd

from forwhom.cohort import checks
from forwhom.cohort.follow_up import read_spells
from forwhom.cohort.rare import without_rare_labels
from forwhom.cohort.spell_roles import SpellRoles
from forwhom.cohort.spells import Spells
from forwhom.cohort.times import has_dates, is_calendar
from forwhom.core.errors import InputError
from forwhom.core.parallel import serial_blas
from forwhom.core.questions import asking, note
from forwhom.core.signatures import takes_options
from forwhom.data import heart
from forwhom.files.columns import label_of
from forwhom.files.table import Table, read_table
from forwhom.hazard.booster import HazardBooster
from forwhom.hazard.interactions import Interactions, check_pairs
from forwhom.hazard.levels import time_column
from forwhom.hazard.measures import OverTime
from forwhom.hazard.profiles import Profile
from forwhom.hazard.ratios import HazardRatios
from forwhom.hazard.summary import FollowUp
from forwhom.hazard.validation import Validation
from forwhom.report import hazard as pages
from forwhom.report.blocks import Report
from forwhom.report.disclosure import Count, Counts, Disclosure
from forwhom.report.hazard_terms import Terms
from forwhom.study.hazard_options import HazardOptions
from forwhom.study.published import Published, keeps_notes
from forwhom.study.study_file import StudyFile

_SAFE_KEYS = ("n_subjects", "n_events", "rows_left_out", "importance")


@dataclass(frozen=True, eq=False, repr=False)
class HazardStudy(Published):
    """`timing` is the hazard over time, and `profiles` divide it and vary covariates."""

    model: HazardBooster
    follow_up: FollowUp
    validation: Validation
    hazard_ratios: HazardRatios
    interactions: Interactions
    timing: Profile
    profiles: tuple[Profile, ...]
    terms: Terms
    source: StudyFile

    @property
    def importance(self) -> pd.Series:
        return self.model.importance_

    @cached_property
    def report(self) -> Report:
        return pages.report(
            self.model,
            self.follow_up,
            self.validation,
            self.hazard_ratios,
            self.interactions,
            (self.timing, *self.profiles),
            self.terms,
        )

    def to_dict(self) -> dict[str, Any]:
        entries = self._entries()
        if not pages.has_few_events(self.follow_up, self.terms):
            return entries
        return {k: v if k in _SAFE_KEYS else None for k, v in entries.items()} | {"withheld": True}

    def _entries(self) -> dict[str, Any]:
        model, seen, judged = self.model, self.follow_up, self.validation
        shares = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
        return {
            "n_subjects": Count(seen.n_subjects),
            "n_events": Count(seen.n_events, None if seen.is_recurrent else seen.n_subjects),
            "rows_left_out": Counts(seen.left_out),
            "importance": {name: shares[name] for name in model.leading_covariates_},
            "time_importance": self.importance[time_column(model.columns_).name],
            "max_depth": model.max_depth_,
            "n_trees": model.n_trees_,
            "log_likelihood": judged.log_likelihood,
            "log_likelihood_gain": judged.gains,
            "horizon": judged.horizon,
            "auc": _records(judged.auc),
            "concordance": judged.concordance,
            "brier": _records(judged.brier),
            "auc_over_time": _records(judged.auc_over_time),
            "brier_over_time": _records(judged.brier_over_time),
            "hazard_ratios": [
                {"column": each.name, "comparison": each.comparison, "ratio": each.estimate}
                for each in self.hazard_ratios.ratios
            ],
            "calibration": judged.calibration.to_frame().to_dict("records"),
            "interactions": [
                {
                    "columns": check.pair.names,
                    "ratio": check.ratio,
                    "p_value": check.p_value,
                    "confirmed": check.confirmed,
                }
                for check in self.interactions.checks
            ],
        }


def _records(measure: OverTime) -> list[Any]:
    return measure.to_frame().reset_index().to_dict("records")


@keeps_notes
@serial_blas()
@takes_options(HazardOptions)
def analyze_hazard(data: Any, **options: Any) -> HazardStudy:
    """Fit, judge and explain a model of the hazard, with covariates that change over time.

    Parameters
    ----------
    data : DataFrame or path
        Follow-up as start-stop rows, a row for each visit, or a row for each person.

    Returns
    -------
    HazardStudy
        Its `model` and how well that forecasts. `save(folder)` writes the report.

    Examples
    --------
    >>> from forwhom.data import simulate_hazards
    >>> rows = simulate_hazards.follow_up(1, 150, 0)
    >>> times = {"id": "id", "start": "start", "stop": "stop", "event": "event"}
    >>> study = fw.analyze_hazard(rows, covariates="x*", max_depth=1, n_trees=5, **times)
    >>> study.model.n_subjects_
    150
    """
    chosen = HazardOptions.parse(options)
    study_file = StudyFile.of("hazard", chosen, data)
    spells, roles, terms = _read(data, chosen)
    pairs = [_pair(text, spells.features.names) for text in chosen.interactions]
    check_pairs(spells.features, pairs)
    settings = chosen.model_dump(include={"max_depth", "n_trees", "algorithm", "quantiles"})
    model = HazardBooster(**settings, n_jobs=chosen.jobs, random_state=chosen.seed)
    model.fit_spells(spells, roles, chosen.horizon)
    least = chosen.min_cell
    validation = model.validate(spells, at=chosen.landmarks or None, min_cell=least)
    interactions = model.interactions(spells, pairs, least)
    leaders = model.leading_covariates_
    time = time_column(model.columns_).name
    found = [check.pair.names for check in interactions.checks if check.confirmed]
    drawn: list[tuple[Any, Any]] = pairs or found or [(leaders[0], [*leaders, None][1])]
    bootstrap = model.bootstrap(spells)
    drawn = [(time, leaders[0]), *((b, a) if b == time else (a, b) for a, b in drawn)]
    return HazardStudy(
        model,
        FollowUp.of(spells, model.models_, list(validation.auc.boosted), model.horizon_),
        validation,
        model.hazard_ratios(spells, min_cell=least),
        interactions,
        bootstrap.profile(time, None, least),
        tuple(bootstrap.profile(along, by, least) for along, by in dict.fromkeys(drawn)),
        terms,
        study_file,
    )


hazard = analyze_hazard  # the command finds each study under its own name


def demo() -> HazardStudy:
    """Death after acceptance for a heart transplant, where having had one changes over time."""
    return analyze_hazard(heart.HEART, **heart.HEART_STUDY)


@asking()
def _read(data: Any, options: HazardOptions) -> tuple[Spells, SpellRoles, Terms]:
    named = options.model_dump(include={field.name for field in fields(SpellRoles)})
    roles = SpellRoles.of(named, Table(data, options, [options.stop, options.event]).names)
    listed = [*options.covariates, *options.exclude, *options.categorical]
    table = read_table(data, options, [*roles.columns, *listed])
    spells = read_spells(table, roles)
    features = without_rare_labels(spells.features, options.min_cell, spells.subject)
    spells = replace(spells, features=features)
    _check(spells, roles)
    if is_calendar(table[roles.stop]) and not roles.origin:
        note(
            f"Follow-up began at each person's first {roles.begins!r}. If some rows are from "
            "before entry, name the date of entry with --origin."
        )
    terms = Terms.of(
        label_of(table[roles.event]),
        spells.causes,
        label_of(table[roles.stop]),
        has_dates(table[roles.stop]),
        Disclosure(options.min_cell),
    )
    return spells, roles, terms


def _check(spells: Spells, roles: SpellRoles) -> None:
    if spells.n_subjects < checks.MIN_PEOPLE or spells.n_events < checks.MIN_EVENTS:
        raise InputError(
            f"Too few subjects or events: there are {spells.n_subjects:,} and {spells.n_events:,}, "
            f"and judging a model needs {checks.MIN_PEOPLE} and {checks.MIN_EVENTS}. "
            "Check --id, --event and --cause, and that the file is whole."
        )
    checks.check_clusters(spells.design)
    checks.check_weights(spells.design.weights[spells.first_rows])
    checks.check_identifiers(spells.features.take(spells.first_rows))
    checks.check_copies(spells.features, 1.0 * (spells.event == 1), "event", roles.event)
    checks.check_copies(spells.features, spells.stop, "end of the row", roles.stop)


def _pair(text: str, names: list[str]) -> tuple[str, str]:
    """Two names around a colon. The first may hold colons of its own."""
    known = [name for name in names if text.startswith(f"{name}:")]
    first = max(known, key=len) if known else text.partition(":")[0]
    if first == text:
        raise InputError(f"{text!r} is not a pair. Write --interactions as first:second.")
    return first, text[len(first) + 1 :].strip()
