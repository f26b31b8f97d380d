"""From a table and the roles of its columns to a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.data import coding
from forwhom.data.cohort import Cohort, Outcome, Treatment
from forwhom.data.features import Features, label_of, matching, numbers, require_columns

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
    weights: str | None = None
    cluster: str | None = None
    strata: str | None = None


def make_cohort(table: pd.DataFrame, roles: Roles) -> Cohort:
    """Check and encode the table. People with a missing outcome stay in, and are weighted for."""
    design_columns = [roles.weights, roles.cluster, roles.strata]
    taken = [name for name in [roles.treatment, roles.outcome, roles.time] if name]
    named = taken + [name for name in design_columns if name]
    require_columns(table.columns, [*named, *roles.groups, *roles.categorical])
    covariates = choose_columns(table.columns, roles.covariates, roles.exclude, named)
    if clash := [name for name in [*covariates, *roles.groups] if name in taken]:
        raise InputError(
            f"The column {clash[0]!r} is the treatment or the outcome. "
            "Remove it from the covariates and groups."
        )
    rows, left_out = _usable_rows(table, roles)
    table = table.iloc[rows]

    def encoded(names: Sequence[str]) -> Features:
        return Features.of(table[list(names)], [c for c in roles.categorical if c in names])

    return Cohort(
        encoded(covariates),
        read_treatment(table[roles.treatment], roles.treated, roles.control, roles.dose),
        _outcome(table, roles),
        Design.of(len(table), *(table[name] if name else None for name in design_columns)),
        encoded(roles.groups),
        rows,
        left_out,
    )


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


def _usable_rows(table: pd.DataFrame, roles: Roles) -> tuple[np.ndarray, tuple]:
    needed = {
        "treatment": roles.treatment,
        "weight": roles.weights,
        "cluster": roles.cluster,
        "stratum": roles.strata,
    }
    faults = {f"{role} missing": table[name].isna() for role, name in needed.items() if name}
    if roles.weights:
        faults["weight of zero"] = numbers(table[roles.weights]) == 0
    keep, left_out = np.ones(len(table), bool), []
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
    name, levels = str(series.name), coding.levels_of(series)
    if len(levels) < 2:
        raise InputError(
            f"Everyone has the same value of {name!r}: {coding.listed(levels)}. "
            "An effect needs both treated and untreated people."
        )
    if dose:
        return Treatment(name, label_of(series), (), numbers(series))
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


def _outcome(table: pd.DataFrame, roles: Roles) -> Outcome:
    series = table[roles.outcome]
    name, label, n_values = roles.outcome, label_of(series), series.nunique()
    if n_values < (1 if roles.time else 2):
        raise InputError(
            f"The outcome {name!r} is the same or missing for everyone. Choose one that varies."
        )
    if roles.horizon is not None and not roles.time:
        raise InputError("--horizon needs --time, the column with each person's follow-up time.")
    is_amount = types.is_numeric_dtype(series.infer_objects()) and n_values > 2
    if is_amount and roles.event is None and not roles.time:
        return Outcome(name, label, "continuous", roles.better, numbers(series))
    event = coding.yes_level(series, roles.event, "--event")
    values = coding.flags(series, event)
    if not roles.time:
        return Outcome(name, label, "binary", roles.better, values, event)
    time = numbers(table[roles.time])
    if (time < 0).any():
        raise InputError(
            f"The follow-up time {roles.time!r} has the negative value {np.nanmin(time):g}. "
            "Count it from the start of treatment."
        )
    values[np.isnan(time)] = np.nan
    time_label = label_of(table[roles.time])
    return Outcome(
        name, label, "time", roles.better, values, event, time, time_label, roles.horizon
    )
