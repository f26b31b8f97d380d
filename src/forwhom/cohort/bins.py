"""Covariates as one byte a cell, which is what the kernels read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.cohort.rules import Condition
from forwhom.core.jit import kernel
from forwhom.data.features import Column, Features

MISSING = 255
MAX_BINS = 255


@dataclass(frozen=True, eq=False)
class Bins:
    """Each column's bins.

    For an ordered column, `maps` holds the cuts, and bin k is `cuts[k - 1] <= value < cuts[k]`.
    For a nominal one it holds each level's bin. `gaps` says which columns had missing values.
    """

    columns: tuple[Column, ...]
    maps: tuple[np.ndarray, ...]
    gaps: np.ndarray

    @classmethod
    def fit(cls, features: Features, max_bins: int = MAX_BINS, readable: bool = False) -> Self:
        """A bin for each value where `max_bins` allows, and quantiles or pooled rare levels beyond.

        With `readable`, a quantile may move by up to a third of a bin to reach a round number.
        """
        maps = []
        for column, values in zip(features.columns, features.values.T, strict=True):
            present = values[~np.isnan(values)]
            if column.is_nominal:
                maps.append(_level_bins(present, len(column.levels or ()), max_bins))
            else:
                maps.append(_cuts(present, max_bins, readable))
        return cls(features.columns, tuple(maps), np.isnan(features.values).any(axis=0))

    @property
    def nominal(self) -> np.ndarray:
        return np.array([column.is_nominal for column in self.columns], bool)

    @property
    def sizes(self) -> np.ndarray:
        """The number of bins of each column, not counting the one for missing values."""
        pairs = zip(self.nominal, self.maps, strict=True)
        return np.array([m.max(initial=0) + 1 if nominal else len(m) + 1 for nominal, m in pairs])

    def transform(self, features: Features) -> np.ndarray:
        """Bin numbers, rows by columns in row-major order, with `MISSING` for a gap."""
        return np.ascontiguousarray(self.by_column(features).T)

    def by_column(self, features: Features) -> np.ndarray:
        """Bin numbers, columns by rows."""
        codes = np.empty(features.values.shape[::-1], np.uint8)
        for j, values in enumerate(features.values.T):
            codes[j] = self.codes(j, values)
        return codes

    def codes(self, j: int, values: np.ndarray) -> np.ndarray:
        if self.columns[j].is_nominal:
            return np.append(self.maps[j], MISSING)[np.nan_to_num(values, nan=-1).astype(int)]
        cuts, codes = np.full(MAX_BINS, np.nan), np.empty(len(values), np.uint8)
        cuts[: len(self.maps[j])] = self.maps[j]
        _search(cuts, np.array(values, float), codes)
        return codes

    def condition(self, j: int, kept: np.ndarray, missing: bool) -> Condition:
        """The readable form of keeping these bins of column j: for a number, one run of them."""
        column, mapping = self.columns[j], self.maps[j]
        gap = bool(missing) if self.gaps[j] else None
        if column.levels is not None:
            positions = np.arange(len(column.levels))
            bins = mapping if column.is_nominal else np.searchsorted(mapping, positions, "right")
            levels = tuple(column.levels[k] for k in positions[np.isin(bins, kept)])
            return Condition(column, levels=levels, missing=gap)
        if len(kept) == 0:
            return Condition(column, np.inf, -np.inf, missing=gap)
        edges = np.concatenate([[-np.inf], mapping, [np.inf]])
        return Condition(column, float(edges[min(kept)]), float(edges[max(kept) + 1]), missing=gap)


@kernel
def _search(cuts: np.ndarray, values: np.ndarray, codes: np.ndarray) -> None:
    """Bisection without a branch, which is several times as quick as `searchsorted`."""
    for i in range(len(values)):
        code = 0
        for level in range(8):
            step = 128 >> level
            code += step * (values[i] >= cuts[np.uint64(code + step - 1)])
        codes[i] = MISSING if np.isnan(values[i]) else code


def _level_bins(codes: np.ndarray, n_levels: int, max_bins: int) -> np.ndarray:
    if n_levels <= max_bins:
        return np.arange(n_levels)
    counts = np.bincount(codes.astype(int), minlength=n_levels)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(rank, max_bins - 1)


def _cuts(values: np.ndarray, max_bins: int, readable: bool) -> np.ndarray:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= max_bins:
        return roundest(distinct[:-1], distinct[1:])
    # A heap of ties, such as zero cigarettes, should take one bin and leave the rest their share.
    mass = np.cumsum(np.minimum(counts, len(values) / max_bins))
    step = mass[-1] / max_bins
    targets, slack = step * np.arange(1, max_bins), step / 3 if readable else 0.0
    below = np.searchsorted(mass, targets - slack).clip(max=len(distinct) - 2)
    above = np.searchsorted(mass, targets + slack).clip(max=len(distinct) - 2) + 1
    return np.unique(roundest(distinct[below], distinct[above]))


def roundest(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """For each pair, the number with the fewest digits that is above `low` and at most `high`."""
    if len(low) == 0:
        return np.empty(0)
    first = -np.floor(np.log10(np.maximum(abs(low), abs(high)))) - 1
    decimals = np.clip(first + np.arange(16)[:, None], -22, 22)
    up, down = 10.0 ** decimals.clip(min=0), 10.0 ** (-decimals).clip(min=0)
    # The multiple nearest to the middle is inside whenever any is, except for a tie on `high`.
    nearest = np.round((low / 2 + high / 2) * up / down)
    tried = (nearest[:, None] + np.arange(2)[:, None]) * down[:, None] / up[:, None]
    tried = np.vstack([tried.reshape(-1, len(low)), high])
    return tried[((tried > low) & (tried <= high)).argmax(axis=0), np.arange(len(low))]


def round_between(low: float, high: float) -> float:
    return float(roundest(np.array([low]), np.array([high]))[0])
