"""Readable ways to divide follow-up by one covariate, or by time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from forwhom.cohort.bins import Bins
from forwhom.cohort.rules import Condition, as_levels_if_few
from forwhom.data.features import Column, Features

FEW = 4


def time_column(columns: Sequence[Column]) -> Column:
    """Time as a column, under a name that no covariate has."""
    name = "time"
    while any(name in (column.name, column.label) for column in columns):
        name = f"follow-up {name}"
    return Column(name, name)


def as_levels(features: Features, name: str) -> Features:
    """One covariate. A number with few values becomes a category, to read "sex is 2"."""
    column, values = as_levels_if_few(features.column(name), features[name])
    return Features((column,), values[:, None])


def groups(one: Features) -> list[Condition]:
    """Thirds of a number, or a category's commonest levels and the rest."""
    bins = Bins.fit(one, 3 if one.columns[0].levels is None else FEW, readable=True)
    return [_recorded(bins, [k]) for k in range(bins.sizes[0])]


def halvings(one: Features) -> list[tuple[Condition, Condition]]:
    """Pairs of sides: below and above each quartile, or the other levels and one level."""
    bins = Bins.fit(one, 2 * FEW if one.columns[0].is_nominal else FEW, readable=True)
    every = list(range(bins.sizes[0]))
    if bins.nominal[0] and len(every) > 2:
        return [(_recorded(bins, every[:k] + every[k + 1 :]), _recorded(bins, [k])) for k in every]
    return [(_recorded(bins, every[:k]), _recorded(bins, every[k:])) for k in every[1:]]


def _recorded(bins: Bins, kept: list[int]) -> Condition:
    return replace(bins.condition(0, np.array(kept), False), missing=None)
