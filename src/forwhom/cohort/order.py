"""One order for people and one for columns, from their content, so that the table's own has no say.

Folds, samples and trees are drawn by position. Put people and columns in these orders first, and
map what belongs to each person back with `np.argsort(order)`.
"""

from collections.abc import Iterable
from dataclasses import fields, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort.cohort import Cohort
from forwhom.data.features import Features


def in_order(cohort: Cohort, others: Iterable[Any] = ()) -> tuple[Cohort, np.ndarray]:
    """The cohort with its people and covariates in order, and where each person was before.

    `others` are any further values that people have, such as the labels of their clusters.
    """
    features, outcome = cohort.features.select(column_order(cohort.features)), cohort.outcome
    outcomes = (getattr(outcome, each.name) for each in fields(outcome))
    keys = [cohort.treatment.values, cohort.design.weights, *others]
    order = row_order(features, [*keys, *(v for v in outcomes if isinstance(v, np.ndarray))])
    return replace(cohort, features=features, listed=tuple(cohort.features.names)).take(
        order
    ), order


def column_order(features: Features) -> list[str]:
    """The columns' names, those with the most values first. Names decide only between twins."""

    def key(j: int) -> tuple[int, float, str]:
        values = np.sort(features.values[:, j])
        values = values[: np.searchsorted(values, np.nan)]
        if not len(values) or values[0] == values[-1]:
            return 0, 0.0, features.columns[j].name
        # Where the mean lies within the range is the same in any unit.
        centre = np.mean((values - values[0]) / (values[-1] - values[0]))
        return -int(np.count_nonzero(np.diff(values))), round(centre, 9), features.columns[j].name

    return [name for *_, name in sorted(map(key, range(len(features.columns))))]


def row_order(features: Features, others: Iterable[Any]) -> np.ndarray:
    """Positions of the rows: sorted by `features`, then by `others`, and shuffled in a fixed way.

    Give the columns in their `column_order`, and the outcome last among the `others`, which may
    include None. It then tells apart only people who are alike in all else, and the shuffle keeps
    it from deciding their folds.
    """
    n = len(features)
    rank, size = np.zeros(n, np.int64), 1
    tables = (np.asarray(each).reshape(n, -1).T for each in others if each is not None)
    for values in chain(features.values.T, chain.from_iterable(tables)):
        codes, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
        if size * len(distinct) >= 2**62:
            rank, seen = pd.factorize(rank, sort=True)
            if (size := len(seen)) == n:
                break
        rank, size = rank * len(distinct) + codes, size * len(distinct)
        if len(distinct) == n:
            break
    return np.argsort(rank, kind="stable")[np.random.default_rng(0).permutation(n)]
