"""Ways to put people in a few groups: by a column's values, or by their rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from forwhom.cohort.bins import Bins
from forwhom.cohort.rules import Condition, number_text
from forwhom.core.errors import InputError
from forwhom.data.features import Features

MAX_LEVELS = 20


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each person's position among `labels`, or -1 for none. The first `n_ordered` are ranked."""

    name: str
    labels: tuple[str, ...]
    codes: np.ndarray
    n_ordered: int = 0


def by_column(
    features: Features,
    name: str,
    n_ranges: int = 4,
    max_levels: int = MAX_LEVELS,
    min_size: int = 11,
) -> Grouping:
    """A group for each level or for each of a few numbers, and otherwise ranges with round ends.

    Missing values are a group. Values that are rare, or beyond the commonest `max_levels`, are
    pooled, so that no label belongs to a few people.
    """
    column, values = features.column(name), features[name]
    gaps = np.isnan(values)
    distinct, codes = np.unique(values[~gaps], return_inverse=True)
    is_even = np.bincount(codes).min(initial=len(codes)) >= len(codes) / (8 * n_ranges)
    if column.levels is not None:
        labels = [column.levels[int(k)] for k in distinct]
    elif len(distinct) <= n_ranges or (len(distinct) <= 2 * n_ranges and is_even):
        labels = [number_text(value) for value in distinct]
    else:
        bins = Bins.fit(features.select([name]), n_ranges, readable=True)
        codes = np.searchsorted(bins.maps[0], values[~gaps], side="right")
        each = (bins.condition(0, np.array([k]), False) for k in range(bins.sizes[0]))
        labels = [condition.describe_values() for condition in each]
    sizes = np.bincount(codes, minlength=len(labels))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:max_levels])
    kept = largest[sizes[largest] >= min_size]
    position = np.full(len(labels), len(kept))
    position[kept] = np.arange(len(kept))
    group = np.full(len(values), len(kept) + 1)
    group[~gaps] = position[codes]
    names = [*(labels[k] for k in kept), "(other values)", "(missing)"]
    present, group = np.unique(group, return_inverse=True)
    n_ordered = 0 if column.is_nominal else len(kept)
    return Grouping(column.label, tuple(names[k] for k in present), group, n_ordered)


def by_cuts(features: Features, name: str, cuts: Sequence[float]) -> Grouping:
    """A group from each cut up to the next, and one for missing values."""
    column, values = features.column(name), features[name]
    if column.levels is not None:
        raise InputError(f"--cuts needs a number, and {name!r} is a category. Name it in --groups.")
    edges = [-np.inf, *sorted(set(cuts)), np.inf]
    codes = np.where(np.isnan(values), len(edges) - 1, np.digitize(values, edges[1:-1]))
    names = [*(Condition(column, a, b).describe_values() for a, b in pairwise(edges)), "(missing)"]
    present, codes = np.unique(codes, return_inverse=True)
    n_ordered = int(np.sum(present < len(edges) - 1))
    if n_ordered < 2:
        raise InputError(f"--cuts leaves everyone on one side for {name!r}. Check its units.")
    return Grouping(column.label, tuple(names[k] for k in present), codes, n_ordered)


def by_rank(
    name: str,
    labels: tuple[str, ...],
    values: np.ndarray,
    folds: np.ndarray,
    weights: np.ndarray,
    seed: int = 0,
) -> Grouping:
    """Groups of equal weight, lowest first, ranked within each fold. NaN is in no group.

    Each fold's predictions come from a model of its own, whose level says something about the
    outcomes that it left out. Ties are broken at random.
    """
    order = np.lexsort([np.random.default_rng(seed).random(len(values)), values])
    order = order[~np.isnan(values[order])]
    weight = pd.Series(weights[order]).groupby(folds[order])
    rank = (weight.cumsum() - weights[order] / 2) / weight.transform("sum")
    codes = np.full(len(values), -1)
    codes[order] = np.minimum(rank.fillna(0) * len(labels), len(labels) - 1).astype(int)
    return Grouping(name, labels, codes, len(labels))
