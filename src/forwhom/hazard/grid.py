"""The candidate cuts in time and in the covariates, and follow-up laid on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from forwhom.cohort.bins import MAX_BINS, Bins, roundest
from forwhom.cohort.spells import Spells
from forwhom.core.errors import InputError
from forwhom.data.features import Features
from forwhom.files.columns import require_columns

MAX_PIECES = 50_000_000  # 400 MB; beyond it the time grid is thinned
_HEAP = 5  # fewer events at one time may be chance
TOLERANCE = 0.05  # the share of a forecast's time in which nobody need have been followed


@dataclass(frozen=True, eq=False)
class TimeGrid:
    """Bin b, counted from 1, is `edges[b - 1] < t <= edges[b]`. The outer bins have no end.

    A grid that was laid on follow-up also knows the stretches in which anyone was `followed`, as
    rows of start and end, and the `periods` to which each bin's times of events were rounded up.
    """

    edges: np.ndarray
    periods: np.ndarray | None = None
    followed: np.ndarray | None = None

    @classmethod
    def fit(cls, spells: Spells, max_bins: int = MAX_BINS, weighted: bool = False) -> Self:
        """Cuts at quantiles of the distinct times, or of time at risk."""
        times = np.unique(np.concatenate([spells.start, spells.stop]))
        heaps = _heaps(spells, max_bins // 2)
        if len(times) > max_bins + 1:
            progress, n_bins = np.arange(len(times), dtype=float), max_bins - len(heaps)
            if weighted:
                at_risk = cls(times).exposure(spells).by_bin(spells.design.weights)
                progress[1:] = at_risk[1:].cumsum()
            times = times[np.searchsorted(progress, progress[-1] * np.arange(1, n_bins) / n_bins)]
        return cls.at(spells, np.r_[heaps, _outside_periods(times, heaps, spells)])

    @classmethod
    def at(cls, spells: Spells, cuts: np.ndarray) -> Self:
        """Those of the cuts that fall inside follow-up."""
        low, high = spells.start.min(), spells.stop.max()
        edges = np.unique(np.r_[low, np.clip(cuts, low, high), high])
        return cls(edges, _periods(spells, edges), _followed(spells))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def bin_of(self, time: np.ndarray) -> np.ndarray:
        return 1 + np.searchsorted(self.edges[1:-1], time, "left")

    def bin_after(self, time: np.ndarray) -> np.ndarray:
        return 1 + np.searchsorted(self.edges[1:-1], time, "right")

    def exposure(self, spells: Spells) -> Exposure:
        start, stop = spells.start, spells.stop
        return Exposure(self, start, stop, self.bin_after(start), self.bin_of(stop))

    def continuous(self, rates: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """The hazards that give the right risks, from events per time at risk: causes first.

        Where times are whole periods, whoever has an event is counted at risk to the period's end.
        The rate is then the period's risk, and not its hazard.
        """
        if self.periods is None:
            return rates
        risk = (rates.sum(axis=0) * self.periods[bins - 1]).clip(min=1e-300)
        return rates * (-np.log1p(-risk.clip(max=0.999)) / risk)

    @property
    def stretches(self) -> np.ndarray:
        return self.edges[None, [0, -1]] if self.followed is None else self.followed

    def time_followed(self, start: Any, stop: Any) -> np.ndarray:
        """For how much of each interval somebody was followed."""
        ends = self.stretches.ravel()
        totals = np.r_[0, np.cumsum(np.diff(self.stretches))].repeat(2)[1:-1]
        return np.interp(stop, ends, totals) - np.interp(start, ends, totals)

    def was_followed(self, start: Any, stop: Any) -> np.ndarray:
        return self.time_followed(start, stop) >= (1 - TOLERANCE) * (stop - start)


def _heaps(spells: Spells, most: int) -> np.ndarray:
    """The times that many events share, such as day 0 or the yearly visits."""
    times, counts = np.unique(spells.stop[spells.event > 0], return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:most]
    return np.sort(times[largest[counts[largest] >= max(_HEAP, counts.sum() / 200)]])


def _outside_periods(cuts: np.ndarray, heaps: np.ndarray, spells: Spells) -> np.ndarray:
    """Without the cuts inside a period whose events, but for stragglers, are all at its end."""
    times = spells.stop[spells.event > 0]
    period = np.searchsorted(heaps, times)
    at_end = np.bincount(period, np.isin(times, heaps), len(heaps) + 1)
    is_whole = at_end > 0.8 * np.bincount(period, minlength=len(heaps) + 1)
    return cuts[~is_whole[np.searchsorted(heaps, cuts)]]


def _periods(spells: Spells, edges: np.ndarray) -> np.ndarray:
    """The smallest step between times, or if more, a bin's width times its share of tied pairs."""
    times, counts = np.unique(spells.stop[spells.event > 0], return_counts=True)
    bins, widths = np.searchsorted(edges[1:-1], times), np.diff(edges)
    tied = np.bincount(bins, counts**2 * (counts >= _HEAP), len(widths))
    pairs = np.bincount(bins, counts, len(widths)).clip(min=1) ** 2
    step = np.diff(np.unique(np.r_[edges[0], spells.stop])).min(initial=widths.min())
    return np.maximum(widths * tied / pairs, step)


def _followed(spells: Spells) -> np.ndarray:
    start, stop = np.sort(spells.start), np.sort(spells.stop)
    gaps = np.flatnonzero(start[1:] > stop[:-1])
    return np.column_stack([start[np.r_[0, gaps + 1]], stop[np.r_[gaps, -1]]])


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
class Binning:
    """Where trees may split. A covariate's code is 0 if it is missing, and its bin from 1.

    The covariates are in the order of their names, so that a table's own order changes no fit.
    """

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
        bins = by_name(replace(bins, maps=tuple(maps)))
        if time_cuts is not None:
            return cls(bins, TimeGrid.at(spells, _given(time_cuts, "time")))
        time = TimeGrid.fit(spells, max_bins, weighted)
        if len(spells) * len(time) > MAX_PIECES:
            pieces = np.sum(time.bin_of(spells.stop) - time.bin_after(spells.start))
            if pieces > MAX_PIECES:
                time = TimeGrid.fit(spells, max(8, int(len(time) * MAX_PIECES / pieces)), weighted)
        return cls(bins, time)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.bins.columns]

    @property
    def sizes(self) -> np.ndarray:
        """The number of bins of each covariate, then of time."""
        return np.append(self.bins.sizes, len(self.time)).astype(np.int64)

    def cells(self, features: Features) -> np.ndarray:
        """The codes, rows by columns."""
        positions = {name: j for j, name in enumerate(features.names)}
        codes = np.empty((len(self.names), len(features)), np.uint8)
        for j, name in enumerate(self.names):
            codes[j] = self.bins.codes(j, features.values[:, positions[name]])
        return np.ascontiguousarray(codes.T) + np.uint8(1)


def by_name(bins: Bins) -> Bins:
    order = sorted(range(len(bins.columns)), key=lambda j: bins.columns[j].name)
    columns, maps = tuple(bins.columns[j] for j in order), tuple(bins.maps[j] for j in order)
    return Bins(columns, maps, bins.gaps[order])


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
