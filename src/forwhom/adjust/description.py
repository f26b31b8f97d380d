"""The covariates as they are: summaries by group, and correlations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.cohort.cohort import Cohort, Outcome, Treatment
from forwhom.cohort.rules import as_levels_if_few
from forwhom.data.features import Column, Features

SKEWED = 1.5  # Beyond this skewness a mean describes few people, and may all but show an outlier.
MOST_CORRELATED_CELLS = 3_000_000


@dataclass(frozen=True, eq=False)
class Summary:
    """One column by group. Arrays have a column for each group, and a last one for everyone.

    `counts` and their weighted twin `mass` have a row for each level, or a single one for a
    number's recorded values, and then a row for the missing. Only a skewed number has
    `quartiles`, as groups by three.
    """

    column: Column
    counts: np.ndarray
    mass: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    quartiles: np.ndarray | None = None


def summarise(
    column: Column, values: np.ndarray, group: np.ndarray, n_groups: int, weights: np.ndarray
) -> Summary:
    column, values = as_levels_if_few(column, values)
    gap, n_rows = np.isnan(values), 1 + (1 if column.levels is None else len(column.levels))
    level = np.where(gap, n_rows - 1, 0 if column.levels is None else values).astype(np.intp)

    def total(terms: np.ndarray | None) -> np.ndarray:
        sums = np.bincount(level * n_groups + group, terms, n_rows * n_groups).reshape(n_rows, -1)
        return np.column_stack([sums, sums.sum(axis=1)])

    counts, mass = total(None), total(weights)
    if column.levels is not None or gap.all():
        return Summary(column, counts, mass, *np.zeros((2, n_groups + 1)))
    centre = np.nanmean(values)
    centred, size = np.nan_to_num(values - centre), np.maximum(mass[0], 1e-300)
    mean, square = (total(weights * centred**power)[0] / size for power in (1, 2))
    variance = np.maximum(square - mean**2, 0) * counts[0] / np.maximum(counts[0] - 1, 1)
    quartiles = None
    if abs(weights @ (centred * centred * centred)) / size[-1] > SKEWED * square[-1] ** 1.5:
        members = [*(~gap & (group == k) for k in range(n_groups)), ~gap]
        quartiles = np.array([_quartiles(values[rows], weights[rows]) for rows in members])
    return Summary(column, counts, mass, centre + mean, np.sqrt(variance), quartiles)


def _quartiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if not len(values):
        return np.zeros(3)
    return np.quantile(values, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")


def correlations(features: Features, weights: np.ndarray, least: int = 1) -> pd.DataFrame:
    """Weighted Pearson correlations, each among the people with both values.

    A category without an order is the indicator of its commonest level. A column is left out
    unless `least` people differ from its median. A very large table is thinned evenly.
    """
    step = -(-features.values.size // MOST_CORRELATED_CELLS)
    names, kept, weights = [], [], weights[::step]
    for column, values in zip(features.columns, features.values[::step].T, strict=True):
        present, name = values[~np.isnan(values)], column.label
        if column.levels and column.is_nominal and len(present):
            level = np.bincount(present.astype(int)).argmax() if len(column.levels) != 2 else 1
            name = f"{name}: {column.levels[level]}"
            values, present = (
                np.where(np.isnan(values), np.nan, values == level),
                1.0 * (present == level),
            )
        if (
            len(present)
            and (present != np.median(present)).sum() >= max(least, 1)
            and present.std()
        ):
            names.append(name)
            kept.append((values - present.mean()) / present.std())
    matrix = np.reshape(kept, (len(kept), len(weights)))
    seen, x = 1.0 * ~np.isnan(matrix), np.nan_to_num(matrix)
    size = np.maximum((seen * weights) @ seen.T, 1e-300)
    mean = (x * weights) @ seen.T / size
    spread = np.sqrt(np.maximum((x * x * weights) @ seen.T / size - mean**2, 1e-12))
    r = ((x * weights) @ x.T / size - mean * mean.T) / (spread * spread.T)
    return pd.DataFrame(np.where(seen @ seen.T >= max(least, 3), r.clip(-1, 1), 0.0), names, names)


def summarise_cohort(
    cohort: Cohort, group: np.ndarray, n_groups: int, event_name: str
) -> tuple[Summary, ...]:
    """Every covariate and then the outcome, among the people who have one."""
    outcome, seen = cohort.outcome, cohort.outcome.observed
    columns = list(zip(cohort.features.columns, cohort.features.values.T, strict=True))
    levels, label = (None, outcome.label) if outcome.event is None else (("no", "yes"), event_name)
    columns.append((Column(outcome.name, f"Outcome: {label}", levels), outcome.values))
    if outcome.time is not None:
        columns.append((Column("time", f"Follow-up: {outcome.time_label}"), outcome.time))
    if outcome.exposure is not None:
        columns.append((Column("time", f"Exposure: {outcome.time_label}"), outcome.exposure))
    group, weights = group[seen], cohort.design.weights[seen]
    return tuple(summarise(c, values[seen], group, n_groups, weights) for c, values in columns)


def cohort_correlations(cohort: Cohort, min_cell: int) -> pd.DataFrame:
    """Of the covariates, with the treatment and the outcome where each is a single number."""
    roles: list[Treatment | Outcome] = [cohort.treatment] if len(cohort.treatment.arms) < 3 else []
    if cohort.outcome.time is None:
        roles.append(cohort.outcome)
    columns = tuple(Column(role.name, role.label) for role in roles)
    values = np.reshape([role.values for role in roles], (len(roles), len(cohort))).T
    variables = cohort.features.join(Features(columns, values))
    arms = cohort.treatment.values.astype(np.intp) * bool(cohort.treatment.arms)
    shown = [
        c.name for c in variables.columns if not _has_few(c, variables[c.name], arms, min_cell)
    ]
    return correlations(variables.select(shown), cohort.design.weights, min_cell)


def _has_few(column: Column, values: np.ndarray, arm: np.ndarray, min_cell: int) -> bool:
    """Whether an arm has a few people of some level, whom a correlation would count."""
    column, values = as_levels_if_few(column, values)
    if column.levels is None:
        return False
    counts = np.bincount(arm + (arm.max() + 1) * np.nan_to_num(values + 1).astype(np.intp))
    return bool(((counts > 0) & (counts < min_cell)).any())
