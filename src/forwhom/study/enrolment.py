"""From a table of follow-up to the people who enter an emulated trial."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort import checks, coding
from forwhom.cohort.codes import screen_codes
from forwhom.cohort.copies import check_copies
from forwhom.cohort.follow_up import read_spells
from forwhom.cohort.rare import without_rare_labels
from forwhom.cohort.records import BEFORE_ENTRY
from forwhom.cohort.roles import choose_columns
from forwhom.cohort.spell_roles import SpellRoles
from forwhom.cohort.times import has_dates
from forwhom.cohort.written import meets_rule, rule_columns
from forwhom.core.errors import InputError
from forwhom.core.questions import asking
from forwhom.data.features import Features
from forwhom.files.cells import listed
from forwhom.files.columns import label_of
from forwhom.files.table import Table, read_table
from forwhom.report.disclosure import Disclosure
from forwhom.report.hazard_terms import Terms
from forwhom.strategies.strategy import Strategy
from forwhom.strategies.time_zero import Entrants
from forwhom.study.emulate_options import EmulateOptions


@dataclass(frozen=True, eq=False)
class Enrolment:
    """`unusable_rows` counts, by reason, the rows that were set aside before anyone entered."""

    entrants: Entrants
    strategies: tuple[Strategy, ...]
    treatment_label: str
    terms: Terms
    unusable_rows: tuple[tuple[str, int], ...]


@asking()
def enrol(data: Any, options: EmulateOptions) -> Enrolment:
    strategies = _strategies(options.strategies)
    available = Table(data, options, [options.stop, options.event]).names
    named = options.model_dump(include={each.name for each in fields(SpellRoles)})
    roles, treatment = SpellRoles.of(named, available), options.treatment
    before = [name for name in available if name == treatment + BEFORE_ENTRY]
    covariates = _covariates(available, roles, options, strategies, before)
    eligibility = rule_columns(options.eligible) if options.eligible else []
    columns = list(dict.fromkeys([*covariates, *eligibility, *before, treatment]))
    table = read_table(data, options, [*roles.columns, *columns])
    table = screen_codes(table, [], [treatment], options.real, {treatment: [options.treated]})
    categorical = [name for name in roles.categorical if name in table and name != treatment]
    spells = read_spells(
        table.assign(**{treatment: _treated(table[treatment], options.treated)}),
        replace(roles, covariates=columns, exclude=(), categorical=categorical),
    )
    read, nobody = spells.features, np.zeros(len(spells), bool)
    adjusted_for = Features(read.columns[: len(covariates)], read.values[:, : len(covariates)])
    entrants = Entrants.of(
        spells,
        without_rare_labels(adjusted_for, options.min_cell, spells.subject),
        read[treatment],
        meets_rule(options.eligible, read) if options.eligible else ~nobody,
        read[before[0]] == 1 if before else nobody,
    )
    _check(entrants, roles, treatment)
    stop, disclosure = table[roles.stop], Disclosure(options.min_cell)
    event = label_of(table[roles.event])
    terms = Terms.of(event, spells.causes, label_of(stop), has_dates(stop), disclosure)
    return Enrolment(entrants, strategies, label_of(table[treatment]), terms, spells.left_out)


def _strategies(texts: Sequence[str]) -> tuple[Strategy, ...]:
    strategies = tuple(map(Strategy.parse, texts))
    if len(set(strategies)) != len(strategies) or len(strategies) < 2:
        raise InputError("Give two or more different strategies, as in --strategies never,always.")
    return strategies


def _covariates(
    available: list[str],
    roles: SpellRoles,
    options: EmulateOptions,
    strategies: Sequence[Strategy],
    before: list[str],
) -> list[str]:
    """With whatever a strategy or a named group depends on, and in one order however listed."""
    taken = [*roles.columns, options.treatment, *before]
    names = choose_columns(list(filter(None, available)), roles.covariates, roles.exclude, taken)
    names += [*options.groups, *(name for each in strategies for name in each.columns)]
    if options.treatment in names:
        raise InputError(
            f"The treatment {options.treatment!r} cannot also be a covariate, a group or part of a "
            "strategy's rule. Remove it there: past treatment is always adjusted for."
        )
    return sorted(set(names))


def _treated(series: pd.Series, value: str | None) -> np.ndarray:
    if len(levels := coding.levels_of(series)) > 2:
        raise InputError(
            f"The treatment {series.name!r} has the values {listed(levels)}, and strategies need "
            "two: treated and not. Merge them with --recode, or make a column of 0 and 1."
        )
    return coding.flags(series, coding.yes_level(series, value, "--treated"))


def _check(entrants: Entrants, roles: SpellRoles, treatment: str) -> None:
    n_events = int(np.count_nonzero(entrants.cause == 1))
    if len(entrants) < checks.MIN_PEOPLE or n_events < checks.MIN_EVENTS:
        raise InputError(
            f"Too few people or events: {len(entrants):,} enter and {n_events:,} have the event, "
            f"and a comparison needs {checks.MIN_PEOPLE} and {checks.MIN_EVENTS}. "
            "Check --id, --event, --cause and --eligible."
        )
    checks.check_clusters(entrants.design)
    checks.check_identifiers(entrants.baseline)
    sample = entrants.take(np.arange(0, len(entrants), -(-len(entrants.rows) // 50_000)))
    features, is_last = sample.features.take(sample.rows), sample.stop == sample.time[sample.person]
    check_copies(features, 1.0 * sample.treated, "treatment", treatment)
    check_copies(features, 1.0 * is_last * (sample.cause[sample.person] == 1), "event", roles.event)
    # What is written on every row may have been learnt only later.
    check_copies(entrants.baseline, 1.0 * (entrants.cause == 1), "event", roles.event)
    check_copies(entrants.baseline, entrants.time, "end of follow-up", roles.stop)
    check_copies(entrants.baseline, 1.0 * np.isfinite(entrants.started), "treatment", treatment)
