"""The candidate cuts in time and in the covariates, and follow-up laid on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from forwhom.cohort.bins import MAX_BINS, Bins, roundest
from forwhom.cohort.spells import Spells
from forwhom.core.errors import InputError
from forwhom.data.features import Features
from forwhom.files.columns import require_columns

MAX_PIECES = 50_000_000  # 400 MB; beyond it the time grid is thinned


@dataclass(frozen=True, eq=False)
class TimeGrid:
    """Bin b, counted from 1, is `edges[b - 1] < t <= edges[b]`. The outer bins have no end."""

    edges: np.ndarray

    @classmethod
    def fit(cls, spells: Spells, max_bins: int = MAX_BINS, weighted: bool = False) -> Self:
        """Cuts at quantiles of the distinct times, or of time at risk."""
        times = np.unique(np.concatenate([spells.start, spells.stop]))
        if len(times) <= max_bins + 1:
            return cls(times)
        progress = np.arange(len(times), dtype=float)
        if weighted:
            progress[1:] = cls(times).exposure(spells).by_bin(spells.design.weights)[1:].cumsum()
        inner = np.searchsorted(progress, progress[-1] * np.arange(1, max_bins) / max_bins)
        return cls(np.unique(times[np.r_[0, inner, -1]]))

    @classmethod
    def at(cls, spells: Spells, cuts: np.ndarray) -> Self:
        """Those of the cuts that fall inside follow-up."""
        low, high = spells.start.min(), spells.stop.max()
        return cls(np.unique(np.r_[low, np.clip(cuts, low, high), high]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def bin_of(self, time: np.ndarray) -> np.ndarray:
        return 1 + np.searchsorted(self.edges[1:-1], time, "left")

    def bin_after(self, time: np.ndarray) -> np.ndarray:
        return 1 + np.searchsorted(self.edges[1:-1], time, "right")

    def exposure(self, spells: Spells) -> Exposure:
        start, stop = spells.start, spells.stop
        return Exposure(self, start, stop, self.bin_after(start), self.bin_of(stop))

    def overlap(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """How long each interval spends in each bin: intervals by bins."""
        ends = np.r_[-np.inf, self.edges[1:-1], np.inf]
        return np.diff(np.clip(ends, start[:, None], stop[:, None]))


@dataclass(frozen=True, eq=False)
class Exposure:
    """The spells-by-bins matrix of time at risk, as its products. Bin 0 is unused."""

    time: TimeGrid
    start: np.ndarray
    stop: np.ndarray
    first: np.ndarray
    last: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Exposure:
        parts = (self.start, self.stop, self.first, self.last)
        return Exposure(self.time, *(part[rows] for part in parts))

    @cached_property
    def _ends(self) -> sparse.csr_array:
        """Takes (integral up to each bin, rate in each bin) to the integral over each spell."""
        n, width, edges = len(self.start), len(self.time) + 1, self.time.edges
        into_last, into_first = self.stop - edges[self.last - 1], self.start - edges[self.first - 1]
        values = np.column_stack([np.ones(n), -np.ones(n), into_last, -into_first])
        places = [self.last - 1, self.first - 1, width + self.last, width + self.first]
        indices = np.stack(places, axis=1, dtype=np.int32).ravel()
        pointers = np.arange(0, 4 * n + 1, 4, dtype=np.int32)
        return sparse.csr_array((values.ravel(), indices, pointers), (n, 2 * width))

    def by_row(self, rate: np.ndarray) -> np.ndarray:
        """Each spell's integral of a rate that is constant in each bin."""
        integral = np.r_[0, np.cumsum(rate[1:] * np.diff(self.time.edges))]
        return self._ends @ np.r_[integral, rate]

    def by_bin(self, weights: np.ndarray) -> np.ndarray:
        """Each bin's time at risk, with the spells weighted by each column of `weights`."""
        whole, partial = np.split((self._ends.T @ weights).T, 2, axis=-1)
        passing = np.cumsum(whole[..., :0:-1], axis=-1)[..., ::-1]
        partial[..., 1:] += passing * np.diff(self.time.edges)
        return partial.T


@dataclass(frozen=True, eq=False)
class Grid:
    """Where trees may split. A covariate's code is 0 if it is missing, and its bin from 1."""

    bins: Bins
    time: TimeGrid

    @classmethod
    def fit(
        cls,
        spells: Spells,
        max_bins: int = MAX_BINS,
        weighted: bool = False,
        cuts: Mapping[str, Sequence[float]] | None = None,
        time_cuts: Sequence[float] | None = None,
    ) -> Self:
        """Quantiles, plain or `weighted` by time at risk, except where cuts are given."""
        features, cuts = spells.features, cuts or {}
        require_columns(features.names, cuts)
        bins = Bins.fit(features, max_bins)
        maps, at_risk = list(bins.maps), (spells.stop - spells.start) * spells.design.weights
        for j, column in enumerate(features.columns):
            if column.name in cuts and column.levels is not None:
                raise InputError(f"{column.name!r} is a category. Give cuts for numbers only.")
            if column.name in cuts:
                maps[j] = _given(cuts[column.name], repr(column.name))
            elif weighted and column.levels is None and len(maps[j]):
                maps[j] = _weighted_cuts(features.values[:, j], at_risk, max_bins)
        if time_cuts is not None:
            return cls(
                replace(bins, maps=tuple(maps)), TimeGrid.at(spells, _given(time_cuts, "time"))
            )
        time = TimeGrid.fit(spells, max_bins, weighted)
        if len(spells) * len(time) > MAX_PIECES:
            pieces = np.sum(time.bin_of(spells.stop) - time.bin_after(spells.start))
            if pieces > MAX_PIECES:
                time = TimeGrid.fit(spells, max(8, int(len(time) * MAX_PIECES / pieces)), weighted)
        return cls(replace(bins, maps=tuple(maps)), time)

    @property
    def sizes(self) -> np.ndarray:
        """The number of bins of each covariate, then of time."""
        return np.append(self.bins.sizes, len(self.time)).astype(np.int64)

    def cells(self, features: Features) -> np.ndarray:
        return self.bins.transform(features) + np.uint8(1)


def _given(cuts: Sequence[float], name: str) -> np.ndarray:
    distinct = np.unique(np.asarray(cuts, float))
    if len(distinct) >= MAX_BINS or not np.isfinite(distinct).all():
        raise InputError(f"Give at most {MAX_BINS - 1} cuts for {name}, all finite numbers.")
    return distinct


def _weighted_cuts(values: np.ndarray, weights: np.ndarray, max_bins: int) -> np.ndarray:
    present = ~np.isnan(values)
    distinct, which = np.unique(values[present], return_inverse=True)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > max_bins:
        mass = np.bincount(which, weights[present]).cumsum()
        below = np.searchsorted(mass, mass[-1] * np.arange(1, max_bins) / max_bins)
        below = np.unique(below.clip(max=len(distinct) - 2))
    return roundest(distinct[below], distinct[below + 1])
