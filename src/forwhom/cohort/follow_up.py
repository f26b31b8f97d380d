"""From a table of follow-up to spells: start-stop rows, a row per visit, or a row per person."""

from dataclasses import replace

import numpy as np
import pandas as pd

from forwhom.cohort import coding
from forwhom.cohort.codes import WEIGHTS, screen_codes, telling_words
from forwhom.cohort.layout import Layout
from forwhom.cohort.order import row_order
from forwhom.cohort.repeats import COPY, check_unnamed_people, exact_copies
from forwhom.cohort.roles import choose_columns, kept_rows, read_weights
from forwhom.cohort.spell_roles import SpellRoles
from forwhom.cohort.spells import Spells
from forwhom.cohort.times import check_alike, days_since_first, is_calendar, time_since
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.questions import asking
from forwhom.data.features import Column, Features
from forwhom.files.columns import require_columns

MAX_CAUSES = 8
_NO_EVENT = ("0", "false", "no", "censored")


@asking()
def read_spells(
    table: pd.DataFrame,
    roles: SpellRoles,
    columns: tuple[Column, ...] | None = None,
    causes: tuple[str, ...] | None = None,
) -> Spells:
    """Check and encode the table. For new rows, give the `columns` and `causes` of the model."""
    require_columns(table.columns, [*roles.columns, *roles.categorical])
    copies = (
        exact_copies(table, roles.id) if roles.repeats == "drop" else np.zeros(len(table), bool)
    )
    if columns:
        features = Features.like(columns, table)
    else:
        names = _covariates(table, roles)
        table = _screened(table, roles, names, copies)
        features = Features.of(table[names], [name for name in roles.categorical if name in names])
    causes = causes or _causes(table[roles.event], roles)
    subject = _subjects(table, roles)
    start = _times(table, roles.begins, roles, subject) if roles.begins else np.zeros(len(table))
    stop = _times(table, roles.stop, roles, subject)
    flags = [k * coding.flags(table[roles.event], c) for k, c in enumerate(causes, start=1)]
    event = np.sum(flags, axis=0)
    if not roles.id:
        subject = _ranks_by_content(table, roles, features, [start, stop, event])
    faults = {
        COPY: copies,
        "identifier missing": subject < 0,
        "time missing": np.isnan(start + stop),
    }
    if not roles.visit:
        faults["event missing"] = np.isnan(event)
    rows, left_out = kept_rows(faults)
    rows, features = _known_by_then(features, roles, rows, subject, start)
    layout = Layout(table, roles, rows, subject[rows], start[rows], stop[rows], event[rows])
    layout = layout.at_risk()
    kept, more = kept_rows(layout.faults())
    spells = Spells(
        features if len(kept) == len(rows) else features.take(kept),
        layout.start[kept],
        layout.stop[kept],
        layout.event[kept].astype(np.int8),
        layout.subject[kept],
        _design(table, roles, rows[kept], layout.subject[kept]),
        causes,
        left_out + more,
    )
    layout.check_constant(spells.design.clusters, kept, roles.cluster, roles.strata)
    return spells


def read_moments(
    table: pd.DataFrame, roles: SpellRoles, features: Features, entry: float
) -> tuple[np.ndarray, np.ndarray, Features]:
    """Rows to forecast from, read as `read_spells` reads them, but with no need of outcomes.

    Returns the positions of the rows that have a time, those times, and what was known by them.
    Rows without an identifier are different people, and without a time column they are at `entry`.
    """
    person, origin = (name if name in table.columns else None for name in (roles.id, roles.origin))
    begins = roles.begins or "start"
    roles = replace(roles, id=person, origin=origin, start=None if roles.visit else begins)
    subject = _subjects(table, roles)
    subject = np.where(subject < 0, len(table) + np.arange(len(table)), subject)
    start = np.full(len(table), entry)
    if begins in table.columns and len(np.unique(subject)) < len(table):
        start = _times(table, begins, roles, subject)
    elif begins in table.columns:  # a lone date does not say when follow-up began
        start = time_since(table, begins, roles.origin)
    rows = np.flatnonzero(~np.isnan(start))
    rows, features = _known_by_then(features, roles, rows, subject, start)
    return rows, start[rows].clip(min=min(entry, 0)), features


def _known_by_then(
    features: Features, roles: SpellRoles, rows: np.ndarray, subject: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, Features]:
    """The rows by subject and time, and their covariates. A visit's gaps take earlier values."""
    who, when = np.diff(subject[rows]), np.diff(start[rows])
    if not np.all((who > 0) | ((who == 0) & (when > 0))):
        rows = rows[np.lexsort([start[rows], subject[rows]])]
    if not np.array_equal(rows, np.arange(len(features))):
        features = features.take(rows)
    if roles.visit:
        filled = pd.DataFrame(features.values, copy=False).groupby(subject[rows]).ffill()
        features = replace(features, values=np.asfortranarray(filled))
    return rows, features


def _subjects(table: pd.DataFrame, roles: SpellRoles) -> np.ndarray:
    return pd.factorize(table[roles.id], sort=True)[0] if roles.id else np.arange(len(table))


def _ranks_by_content(
    table: pd.DataFrame, roles: SpellRoles, features: Features, outcomes: list[np.ndarray]
) -> np.ndarray:
    """Numbers for people who have no identifier, which the order of the rows does not change."""
    design = [table[name] for name in (roles.weights, roles.cluster, roles.strata) if name]
    return np.argsort(row_order(features.select(sorted(features.names)), [*design, *outcomes]))


def _times(table: pd.DataFrame, name: str, roles: SpellRoles, subject: np.ndarray) -> np.ndarray:
    """Without an origin, dates count from each subject's first."""
    if roles.begins:
        check_alike(table, roles.begins, name)
        if roles.origin is None and is_calendar(table[name]):
            return days_since_first(table, name, roles.begins, subject)
    return time_since(table, name, roles.origin)


def _covariates(table: pd.DataFrame, roles: SpellRoles) -> list[str]:
    names = choose_columns(list(table.columns), roles.covariates, roles.exclude, roles.columns)
    if clash := [name for name in names if name in (roles.stop, roles.event, roles.id)]:
        raise InputError(
            f"The column {clash[0]!r} is the identifier, the event or the end of follow-up, and "
            "would give the outcome away. Remove it from the covariates."
        )
    return names


def _screened(
    table: pd.DataFrame, roles: SpellRoles, covariates: list[str], copies: np.ndarray
) -> pd.DataFrame:
    """Ask about codes and, where no identifier is named, about rows that are not people."""
    if not roles.id:
        rows = table[~copies] if copies.any() else table
        check_unnamed_people(rows, roles.columns, covariates, roles.cluster, roles.repeats)
    amounts = [name for name in covariates if name not in roles.categorical]
    amounts += filter(None, [roles.begins, roles.stop, roles.origin, roles.weights])
    outcomes = [roles.cause, roles.censored]
    if roles.cause is not None:  # then a third word, beside a yes and a no, is a competing cause
        outcomes += telling_words(table[roles.event])
    meant = {roles.event: outcomes, roles.weights: WEIGHTS}
    return screen_codes(table, amounts, [roles.event], roles.real, meant, roles.id)


def _causes(series: pd.Series, roles: SpellRoles) -> tuple[str, ...]:
    """The value of the event of interest, then those of the events that compete with it."""
    cause = coding.yes_level(series, roles.cause, "--cause")
    others = [level for level in coding.levels_of(series) if level != cause]
    if roles.censored is not None:
        nothing = [coding.find_level(series, roles.censored, "--censored")]
    else:
        nothing = [each for each in others if len(others) == 1 or each.casefold() in _NO_EVENT]
    if cause in nothing:
        raise InputError(f"--cause and --censored are both {cause!r}. Change one.")
    if (others and not nothing) or len(others) > MAX_CAUSES:
        raise InputError(
            f"The column {series.name!r} has the values {coding.listed([cause, *others])}. Say "
            "which means no event with --censored. The others count as competing causes, of "
            f"which there may be {MAX_CAUSES} in all."
        )
    return cause, *(level for level in others if level not in nothing)


def _design(
    table: pd.DataFrame, roles: SpellRoles, rows: np.ndarray, subject: np.ndarray
) -> Design:
    weights = read_weights(table[roles.weights].iloc[rows]) if roles.weights else None
    cluster = table[roles.cluster].iloc[rows] if roles.cluster else subject
    strata = table[roles.strata].iloc[rows] if roles.strata else None
    return Design.of(len(rows), weights, cluster, strata)
