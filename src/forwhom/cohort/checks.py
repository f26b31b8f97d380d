"""Mistakes that would give a confident wrong answer, caught before anything is fitted."""

import re

import numpy as np

from forwhom.cohort.cohort import Cohort, Outcome, Treatment
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.seeds import sample_rows
from forwhom.data.features import Column, Features

MIN_PEOPLE = 20
MIN_PER_ARM = 5
MIN_EVENTS = 5
MIN_CLUSTERS = 4

_SCREENED_ROWS = 50_000
_SLIPS = 0.02  # a copy may differ in this share of the rarer class, as retyped columns do
_WHO = "pt|pat|patient|subj|usubj|subject|person|participant|case|record|rand|study|row|encounter"
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|[peu]id|uuid|seqn|mrn|ssn)($|[\W_]))|[a-z](Id|ID)$"
    rf"|(?i:^({_WHO})[\W_]?(id|no|nr|nbr|num|number)?$)"
)


def check_cohort(cohort: Cohort) -> None:
    check_numbers(cohort.treatment, cohort.outcome, cohort.design)
    check_identifiers(cohort.groups, "--groups")
    check_identifiers(cohort.features)
    treatment, outcome = cohort.treatment, cohort.outcome
    check_copies(cohort.features, treatment.values, "treatment", treatment.name)
    check_copies(cohort.features, outcome.values, "outcome", outcome.name)
    if outcome.time is not None:
        check_copies(cohort.features, outcome.time, "follow-up time", outcome.time_label or "")


def check_numbers(treatment: Treatment, outcome: Outcome, design: Design) -> None:
    """Refuse too few people, events or clusters for an interval to mean anything."""
    seen = outcome.observed
    if seen.sum() < MIN_PEOPLE:
        raise InputError(
            f"Too few rows: {seen.sum()} have both {treatment.name!r} and {outcome.name!r}, and "
            f"an effect needs at least {MIN_PEOPLE}. Check that the file is whole, or add people."
        )
    check_clusters(design)
    for k, arm in enumerate(treatment.arms):
        own = seen & (treatment.values == k)
        if own.sum() < MIN_PER_ARM:
            raise InputError(
                f"Too few people have {treatment.name!r} = {arm!r} and a known outcome: "
                f"{own.sum()}, where each arm needs {MIN_PER_ARM}. Correct that value if it is a "
                "slip, or else merge the arm with another or remove its rows."
            )
        if (count := design.count_clusters(own)) < MIN_CLUSTERS:
            place = "one cluster" if count == 1 else f"{count} clusters"
            raise InputError(
                f"Everyone with {treatment.name!r} = {arm!r} is in {place}, so the treatment "
                f"cannot be told from the place. Each arm needs {MIN_CLUSTERS}: add clusters, or "
                "name smaller ones with --cluster."
            )
    if outcome.kind != "continuous":
        events = int(np.nansum(outcome.values))
        rarer = events if outcome.kind == "time" else min(events, seen.sum() - events)
        if rarer < MIN_EVENTS:
            raise InputError(
                f"Too few {'events' if rarer == events else 'people without the event'}: "
                f"{outcome.name!r} is {outcome.event!r} in {events:,} of {seen.sum():,} rows, and "
                f"an effect needs {MIN_EVENTS} of each kind. Check --event, or widen the outcome."
            )


def check_clusters(design: Design) -> None:
    n_strata = design.strata.max() + 1
    if design.is_clustered and design.n_clusters < MIN_CLUSTERS:
        raise InputError(
            f"Too few clusters: there are {design.n_clusters}, and an interval needs at least "
            f"{MIN_CLUSTERS}. Leave out --cluster, and adjust for that column as a category."
        )
    if n_strata > 1 and design.n_clusters == n_strata:
        raise InputError(
            "Every stratum holds a single cluster or person, which leaves nothing to measure "
            "variation by. Check --strata and --cluster, or merge strata in pairs."
        )


def check_identifiers(features: Features, option: str = "--covariates") -> None:
    """Refuse a column that names people. Give one row for each person."""
    for column, values in zip(features.columns, features.values.T, strict=True):
        if is_identifier(column, values[~np.isnan(values)]):
            raise InputError(
                f"The column {column.name!r} looks like an identifier: it names people rather "
                f"than describes them. Remove it from {option}, or add --exclude {column.name}. "
                "If it marks people who belong together, name it with --cluster."
            )


def is_identifier(column: Column, values: np.ndarray) -> bool:
    """A measurement may differ in everyone, too. It is no run of integers, and is not called id."""
    if len(values) < MIN_PEOPLE or (values[:_SCREENED_ROWS] % 1).any():
        return False
    n, is_named = len(values), bool(ID_NAME.search(column.name))
    if column.levels is None and not is_named and not n - 1 <= np.ptp(values) < 1.5 * n:
        return False
    share = len(np.unique(values)) / n
    return share > 0.5 if is_named else share == 1 if column.levels is None else share > 0.8


def check_copies(features: Features, target: np.ndarray, role: str, name: str) -> None:
    """Refuse a covariate that is the `target` in another form, whose effect it would absorb."""
    rows = np.flatnonzero(~np.isnan(target))
    rows = rows[sample_rows(len(rows), _SCREENED_ROWS, 0)]
    target = target[rows]
    kinds, counts = np.unique(target, return_counts=True)
    if len(kinds) < 2 or len(rows) < MIN_PEOPLE:
        return
    is_discrete = len(kinds) <= 8 and counts.min() >= MIN_EVENTS
    for column, values in zip(features.columns, features.values.T, strict=True):
        values = values[rows]
        if _is_rescaled(values, target) or (
            is_discrete and all(_tells(column, values, target == kind) for kind in kinds[1:])
        ):
            why = "no overlap between the arms" if role == "treatment" else "no effect to find"
            raise InputError(
                f"The covariate {column.name!r} reproduces the {role} {name!r}, which leaves "
                f"{why}. Remove it, for example with --exclude {column.name}: covariates should "
                "be only what was known before treatment."
            )


def _is_rescaled(values: np.ndarray, target: np.ndarray) -> bool:
    """Whether the one is the other in new units or on a new scale, such as its logarithm."""
    both = ~np.isnan(values)
    x, y = values[both], target[both]
    if len(x) < max(MIN_PEOPLE, len(target) / 2) or np.ptp(x) == 0 or np.ptp(y) == 0:
        return False
    if min((y != np.median(y)).sum(), (x != np.median(x)).sum()) < MIN_EVENTS:
        return False
    x, y = x - x.mean(), y - y.mean()
    strength = abs((x * y).sum()) / np.sqrt((x * x).sum() * (y * y).sum())
    if strength < 0.3:
        return False
    ranks = [np.unique(each, return_inverse=True)[1] for each in (x, y)]
    return bool(abs(np.ravel(np.corrcoef(ranks))[1]) > 0.9999) or (
        strength > 0.9999 and np.abs(x).max() < 0.5 * np.sqrt((x * x).sum())  # not by one outlier
    )


def _tells(column: Column, values: np.ndarray, flag: np.ndarray) -> bool:
    """Whether a set of levels or a threshold, with the gaps on either side, picks out the flag."""
    gap = np.isnan(values)
    codes = np.unique(values[~gap], return_inverse=True)[1]
    yes, no = np.bincount(codes, flag[~gap]), np.bincount(codes, ~flag[~gap])
    if column.is_nominal:
        # A level of one or two people would fit anything.
        rare = yes + no < 3
        slips = np.minimum(yes, no)[~rare].sum() + min(yes[rare].sum(), no[rare].sum())
    else:
        above_means_yes = np.append(0, np.cumsum(yes - no)) + no.sum()
        slips = min(above_means_yes.min(), len(codes) - above_means_yes.max())
    slips += min(flag[gap].sum(), (~flag[gap]).sum())
    return bool(slips <= _SLIPS * min(flag.sum(), (~flag).sum()))
