"""From a table and the roles of its columns to a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.cohort import coding
from forwhom.cohort.checks import check_cohort
from forwhom.cohort.codes import WEIGHTS, screen_codes
from forwhom.cohort.cohort import Cohort, Outcome, Treatment
from forwhom.cohort.eligibility import as_domain, ineligible
from forwhom.cohort.event_times import read_rate, read_time_to_event
from forwhom.cohort.rare import without_rare_labels
from forwhom.cohort.repeats import COPY, Repeats, check_repeats, exact_copies
from forwhom.cohort.time_zero import check_rows_are_people
from forwhom.cohort.written import rule_columns
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.questions import asking
from forwhom.data.features import Features
from forwhom.files.columns import label_of, matching, numbers, require_columns, settled

MAX_ARMS = 8


@dataclass(frozen=True)
class Roles:
    """Which column is which. The names are those of the command's options."""

    treatment: str
    outcome: str
    better: Literal["lower", "higher"]
    covariates: Sequence[str]
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    groups: Sequence[str] = ()
    treated: Any = None
    control: Any = None
    dose: bool = False
    event: Any = None
    time: str | None = None
    horizon: float | None = None
    censored: Any = None
    entry: str | None = None
    exposure: str | None = None
    weights: str | None = None
    cluster: str | None = None
    strata: str | None = None
    id: str | None = None
    repeats: Repeats = None
    real: Sequence[str] = ()
    eligible: str | None = None
    min_cell: int = 0


@asking()
def make_cohort(table: pd.DataFrame, roles: Roles) -> Cohort:
    """Check and encode the table. People with a missing outcome stay in, and are weighted for."""
    design_columns = [roles.weights, roles.cluster, roles.strata]
    lengths = [roles.time, roles.entry, roles.exposure]
    taken = [name for name in [roles.treatment, roles.outcome, *lengths] if name]
    named = taken + [name for name in [*design_columns, roles.id] if name]
    require_columns(table.columns, [*named, *roles.groups, *roles.categorical])
    covariates = choose_columns(table.columns, roles.covariates, roles.exclude, named)
    # An effect within a group is confounded unless the models know who is in it.
    covariates += [name for name in dict.fromkeys(roles.groups) if name not in covariates]
    if len(set(taken)) < len(taken):
        raise InputError(
            f"The column {max(taken, key=taken.count)!r} has two roles. "
            "Name different columns for the treatment, the outcome and its times."
        )
    if clash := [name for name in [*covariates, *roles.groups] if name in taken]:
        raise InputError(
            f"The column {clash[0]!r} is the treatment or the outcome. "
            "Remove it from the covariates and groups."
        )
    faults = {COPY: exact_copies(table, roles.id)} if roles.repeats == "drop" else {}
    faults |= _ineligible(table, roles)
    entered, left_out = kept_rows(faults) if faults else (np.arange(len(table)), ())
    survey, table = table, table.iloc[entered] if left_out else table
    _check_rows(table, roles, covariates)
    table = _screened(table, roles, covariates)
    unusable = {"treatment missing": table[roles.treatment].isna()}
    rows, lost = kept_rows(unusable | design_faults(table, *design_columns))
    table, rows, left_out = table.iloc[rows] if lost else table, entered[rows], left_out + lost
    design = Design.of(len(table), *(table[name] if name else None for name in design_columns))
    if roles.eligible and (roles.cluster or roles.strata):
        design = as_domain(design, survey, rows, roles.cluster, roles.strata)

    def encoded(names: Sequence[str]) -> Features:
        features = Features.of(table[list(names)], [c for c in roles.categorical if c in names])
        return without_rare_labels(features, roles.min_cell)

    cohort = Cohort(
        encoded(covariates),
        read_treatment(table[roles.treatment], roles.treated, roles.control, roles.dose),
        read_outcome(
            table[roles.outcome],
            roles.better,
            roles.event,
            table[roles.time] if roles.time else None,
            roles.horizon,
            roles.censored,
            table[roles.entry] if roles.entry else None,
            table[roles.exposure] if roles.exposure else None,
        ),
        design,
        encoded(roles.groups),
        rows,
        left_out,
    )
    check_cohort(cohort)
    return cohort


def _ineligible(table: pd.DataFrame, roles: Roles) -> dict[str, np.ndarray]:
    if roles.eligible is None:
        return {}
    if later := {roles.outcome, roles.time} & set(rule_columns(roles.eligible)):
        raise InputError(
            f"--eligible names {later.pop()!r}, which follows treatment. Choosing people by their "
            "outcome biases the effect, so use only what was known beforehand."
        )
    require_columns(table.columns, names := rule_columns(roles.eligible))
    # A code would let people in or keep them out: an age of 999 is over 65.
    amounts = [name for name in names if name not in roles.categorical]
    return ineligible(screen_codes(table, amounts, real=roles.real), roles.eligible)


def _check_rows(table: pd.DataFrame, roles: Roles, covariates: list[str]) -> None:
    if roles.time and roles.repeats != "keep":
        check_rows_are_people(table, roles.time, roles.entry)
    lengths = [roles.time, roles.entry, roles.exposure]
    others = [*covariates, *filter(None, [*lengths, roles.weights, roles.strata])]
    check_repeats(
        table, roles.treatment, roles.outcome, others, roles.id, roles.cluster, roles.repeats
    )


def _screened(table: pd.DataFrame, roles: Roles, covariates: list[str]) -> pd.DataFrame:
    amounts = [name for name in covariates if name not in roles.categorical]
    amounts += filter(None, [roles.time, roles.entry, roles.exposure, roles.weights])
    meant = {
        roles.treatment: [roles.treated, roles.control],
        roles.outcome: [roles.event, roles.censored],
        roles.weights: WEIGHTS,
    }
    answers, final = [roles.treatment, roles.outcome], None if roles.time else roles.outcome
    return screen_codes(table, amounts, answers, roles.real, meant, final=final)


def choose_columns(
    available: Sequence[str], wanted: Sequence[str], exclude: Sequence[str], taken: Sequence[str]
) -> list[str]:
    """Expand names, globs and "all". Only a column's own name picks one that is `taken`."""

    def expand(pattern: str) -> list[str]:
        found = matching(available, pattern)
        return [name for name in found if name == pattern or name not in taken]

    dropped = {name for pattern in exclude for name in expand(pattern)}
    chosen = dict.fromkeys(name for pattern in wanted for name in expand(pattern))
    if not (kept := [name for name in chosen if name not in dropped]):
        raise InputError("No covariate is left. Name at least one with --covariates.")
    return kept


def design_faults(
    table: pd.DataFrame, weights: str | None, cluster: str | None, strata: str | None
) -> dict[str, np.ndarray]:
    """For each reason, the rows that have no place in the sampling design."""
    needed = {"weight": weights, "cluster": cluster, "stratum": strata}
    faults = {f"{role} missing": table[n].isna().to_numpy() for role, n in needed.items() if n}
    if weights:
        faults["weight of zero"] = read_weights(table[weights]) == 0
    return faults


def kept_rows(faults: dict[str, Any]) -> tuple[np.ndarray, tuple[tuple[str, int], ...]]:
    """The rows that no mask marks, and the count of the others under their first reason."""
    keep, left_out = np.ones(len(next(iter(faults.values()))), bool), []
    for reason, fault in faults.items():
        if count := int((keep & np.asarray(fault)).sum()):
            left_out.append((reason, count))
            keep &= ~np.asarray(fault)
    if not keep.any():
        reasons = "; ".join(f"{reason}: {count}" for reason, count in left_out) or "it has no rows"
        raise InputError(f"No row of the table can be analysed ({reasons}). Check the file.")
    return np.flatnonzero(keep), tuple(left_out)


def read_treatment(
    series: pd.Series, treated: Any = None, control: Any = None, dose: bool = False
) -> Treatment:
    """A complete column as two arms, several arms or a dose."""
    series = settled(series)
    name = str(series.name)
    if gaps := int(series.isna().sum()):
        raise InputError(f"The treatment {name!r} is missing in {gaps} rows. Remove those rows.")
    if dose and series.nunique() > 1:
        return Treatment(name, label_of(series), (), numbers(series))
    if len(levels := coding.levels_of(series)) < 2:
        raise InputError(
            f"There is only one arm: everyone has {name!r} = {coding.listed(levels)}. An effect "
            "needs both treated and untreated people. Check --treatment and the file."
        )
    if len(levels) > MAX_ARMS:
        raise InputError(
            f"The treatment {name!r} has {len(levels)} different values, and {MAX_ARMS} arms is "
            "the limit. If it is an amount, add --dose. Otherwise combine arms."
        )
    if control is not None:
        reference = coding.find_level(series, control, "--control")
        if treated is not None and coding.find_level(series, treated, "--treated") == reference:
            raise InputError(f"--treated and --control are both {reference!r}. Change one.")
    elif len(levels) == 2:
        reference = levels[1 - levels.index(coding.yes_level(series, treated, "--treated"))]
    else:
        raise InputError(
            f"The treatment {name!r} has the values {coding.listed(levels)}. Name the reference "
            "arm with --control to compare them all, or add --dose if it is an amount."
        )
    arms = [reference, *(level for level in levels if level != reference)]
    return Treatment(name, label_of(series), tuple(arms), coding.positions(series, arms))


def read_outcome(
    series: pd.Series,
    better: Literal["lower", "higher"],
    event: Any = None,
    time: pd.Series | None = None,
    horizon: float | None = None,
    censored: Any = None,
    entry: pd.Series | None = None,
    exposure: pd.Series | None = None,
) -> Outcome:
    """A column as an amount or an event, as a `time` to event, or as counts over `exposure`."""
    series = settled(series)
    name, label, n_values = str(series.name), label_of(series), series.nunique()
    if n_values < (2 if time is None else 1):
        raise InputError(
            f"The outcome {name!r} is the same or missing for everyone. Choose one that varies."
        )
    if exposure is not None and (time is not None or event is not None):
        raise InputError(
            "--exposure is for counts of events, and --time and --event for the first one. "
            "Give one or the other."
        )
    if time is not None:
        return read_time_to_event(series, better, event, censored, time, entry, horizon)
    for option, given in {"--horizon": horizon, "--censored": censored, "--entry": entry}.items():
        if given is not None:
            raise InputError(
                f"{option} needs --time, the column with each person's follow-up time."
            )
    if exposure is not None:
        return read_rate(series, better, exposure)
    is_amount = n_values > 2 and not isinstance(series.dtype, pd.CategoricalDtype)
    if is_amount and event is None:
        return Outcome(name, label, "continuous", better, numbers(series))
    event = coding.yes_level(series, event, "--event")
    return Outcome(name, label, "binary", better, coding.flags(series, event), event)


def read_weights(series: pd.Series) -> np.ndarray:
    weights = numbers(series)
    if (weights < 0).any():
        raise InputError(
            f"The column {series.name!r} has the negative weight {np.nanmin(weights):g}. "
            "Correct it or, if it is a code for a missing weight, name it with --missing."
        )
    return weights
