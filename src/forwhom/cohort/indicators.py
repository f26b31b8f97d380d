"""Covariates as a complete numeric matrix, for linear models, balance and users' learners."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.data.features import Features

MAX_LEVELS = 50


@dataclass(frozen=True, eq=False)
class Indicators:
    """Numbers as they are, with the mean in their gaps; an indicator for each level and each gap.

    A category keeps its `MAX_LEVELS` commonest levels. Output column k comes from input column
    `source[k]`, and flags the level `level[k]`: -1 stands for the number itself, -2 for a gap.
    """

    names: tuple[str, ...]
    source: np.ndarray
    level: np.ndarray
    fill: np.ndarray

    @classmethod
    def fit(cls, features: Features, drop_first: bool = False) -> Self:
        """With `drop_first`, each category's first level is the reference, and has no column."""
        terms: list[tuple[str, int, int]] = []
        fill = np.zeros(len(features.columns))
        for j, (column, values) in enumerate(zip(features.columns, features.values.T, strict=True)):
            present = values[~np.isnan(values)]
            if column.levels is None:
                fill[j] = present.mean() if len(present) else 0.0
                terms.append((column.label, j, -1))
            else:
                levels, counts = np.unique(present.astype(int), return_counts=True)
                kept = np.sort(levels[np.argsort(-counts, kind="stable")[:MAX_LEVELS]])
                terms += [(f"{column.label}: {column.levels[k]}", j, k) for k in kept[drop_first:]]
            if 0 < len(present) < len(values):
                terms.append((f"{column.label}: missing", j, -2))
        source, level = np.array([term[1:] for term in terms], int).reshape(-1, 2).T
        return cls(tuple(term[0] for term in terms), source, level, fill)

    @property
    def is_number(self) -> np.ndarray:
        return self.level == -1

    def transform(self, features: Features) -> np.ndarray:
        matrix = np.empty((len(features), len(self.names)), order="F")
        for k, (j, level) in enumerate(zip(self.source, self.level, strict=True)):
            values = features.values[:, j]
            if level == -1:
                matrix[:, k] = np.where(np.isnan(values), self.fill[j], values)
            else:
                matrix[:, k] = np.isnan(values) if level == -2 else values == level
        return matrix


def each_term(features: Features) -> Iterator[tuple[str, np.ndarray]]:
    """Each term's name and values, made one covariate at a time. Two levels need only one."""
    for column in features.columns:
        single = features.select([column.name])
        indicators = Indicators.fit(single, drop_first=len(column.levels or ()) == 2)
        yield from zip(indicators.names, indicators.transform(single).T, strict=True)
