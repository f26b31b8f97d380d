"""Mistakes that would give a confident wrong answer, caught before anything is fitted."""

import numpy as np

from forwhom.cohort.cohort import Cohort, Outcome, Treatment
from forwhom.cohort.copies import check_copies
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.questions import ask
from forwhom.data.features import Column, Features
from forwhom.files.columns import ID_NAME

MIN_PEOPLE = 20
MIN_PER_ARM = 5
MIN_EVENTS = 5
MIN_CLUSTERS = 4

_SCREENED_ROWS = 50_000


def check_cohort(cohort: Cohort) -> None:
    check_identifiers(cohort.groups, "--groups")
    check_identifiers(cohort.features)
    features, treatment, outcome = cohort.features, cohort.treatment, cohort.outcome
    check_copies(features, treatment.values, "treatment", treatment.name, coarsened=True)
    check_copies(features, outcome.values, "outcome", outcome.name, coarsened=True)
    if outcome.time is not None:
        label, ended = outcome.time_label or "", outcome.values == 1
        check_copies(features, outcome.time, "follow-up time", label)
        check_copies(features, np.where(ended, outcome.time, np.nan), "follow-up time", label, True)
    check_numbers(treatment, outcome, cohort.design)
    for k in range(len(treatment.arms) or 1):
        own = outcome.observed & (treatment.values == k) if treatment.arms else outcome.observed
        check_weights(cohort.design.weights[own], "an arm" if treatment.arms else "the study")


def check_weights(weights: np.ndarray, whole: str = "the study") -> None:
    """Refuse weights, one a person, under which every figure would be one person's record."""
    if len(weights) >= MIN_PER_ARM and (share := weights.max() / weights.sum()) > 0.5:
        raise InputError(
            f"One person holds {min(share, 0.99):.0%} of the weight of {whole}, so the results "
            "would be that person's record. Correct or trim that weight, make it missing with "
            "--missing if it is a code, or leave out --weights."
        )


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
        rarer = min(events, seen.sum() - events) if outcome.kind == "binary" else events
        if rarer < MIN_EVENTS:
            found = f"is {outcome.event!r} in {events:,} of"
            found = found if outcome.event else f"counts {events} in"
            raise InputError(
                f"Too few {'events' if rarer == events else 'people without the event'}: "
                f"{outcome.name!r} {found} {seen.sum():,} rows, and "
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
            ask(
                f"The column {column.name!r} looks like an identifier: it names people rather "
                f"than describes them. Remove it from {option}, name it with --id, or add "
                f"--exclude {column.name}. If it marks people who belong together, name it with "
                "--cluster."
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
