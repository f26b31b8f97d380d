"""Follow-up laid on bins of time, in a way that is right whether times are tied or not.

A place on the grid is a bin's number plus the share of that bin's hazard that has passed. So
someone who is lost just before the yearly visit at which all events are found has met none of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.core.kaplan_meier import KaplanMeier

ROUND_TIMES, QUANTILES = 20, 12


def round_times(events: np.ndarray, horizon: float) -> np.ndarray:
    """Even, round steps across the stretch in which the events fall, and then the horizon."""
    first = float(np.quantile(events, 0.02)) if len(events) else 0.0
    width = (horizon - (first if first < horizon else 0.0)) / ROUND_TIMES
    power = int(np.floor(np.log10(width)))
    step = next(each for each in np.array([1, 2, 2.5, 5, 10]) * 10.0**power if each >= width)
    steps = np.arange(max(np.ceil(first / step) - 1, 1), horizon / step - 0.3)
    return np.append(np.round(steps * step, 1 - power), horizon)


def bin_edges(times: np.ndarray, exits: np.ndarray) -> np.ndarray:
    """Zero, the round `times`, and further cuts where follow-up ends for many."""
    shares = np.arange(1, QUANTILES) / QUANTILES
    cuts = np.quantile(exits, shares, method="inverted_cdf") if len(exits) else exits
    return np.unique(np.r_[0, cuts, times])


@dataclass(frozen=True, eq=False)
class Clock:
    """The pooled cumulative `hazard` of one kind of exit, from zero and at each of its `times`."""

    edges: np.ndarray
    times: np.ndarray
    hazard: np.ndarray

    @classmethod
    def of(cls, edges: np.ndarray, curve: KaplanMeier) -> Self:
        return cls(edges, curve.times, np.append(0, np.cumsum(curve.events / curve.at_risk)))

    @property
    def at_edges(self) -> np.ndarray:
        return np.append(0, self.hazard[np.searchsorted(self.times, self.edges[1:], "right")])

    @property
    def by_bin(self) -> np.ndarray:
        return np.diff(self.at_edges)

    def bin_of(self, time: np.ndarray) -> np.ndarray:
        """A bin holds its right edge, and the first holds zero too."""
        return np.searchsorted(self.edges[1:-1], time)

    def place(self, time: np.ndarray, inclusive: bool = True) -> np.ndarray:
        """Where each time stands, after the exits at that very time or else before them."""
        k = self.bin_of(time)
        passed = self.hazard[np.searchsorted(self.times, time, "right" if inclusive else "left")]
        share, size = (time - self.edges[k]) / np.diff(self.edges)[k], self.by_bin[k]
        np.divide(passed - self.at_edges[k], size, out=share, where=size > 0)
        return k + share.clip(0, 1)

    def exit_place(self, time: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Where in its bin an exit falls on average, were the hazard even across the bin."""
        k = self.bin_of(time)
        begin = np.maximum(start, k).clip(max=k + 0.99)
        return begin + (k + 1 - begin) / (2 + self.by_bin[k] / 2)

    def mean_times(self) -> np.ndarray:
        """When each bin's exits happen, on average."""
        middles = (self.edges[:-1] + self.edges[1:]) / 2
        return self.bin_means(self.times, self.times, np.diff(self.hazard), middles)

    def bin_means(
        self, time: np.ndarray, values: np.ndarray, weights: np.ndarray, otherwise: np.ndarray
    ) -> np.ndarray:
        k, n_bins = self.bin_of(time), len(self.edges) - 1
        total, size = np.bincount(k, values * weights, n_bins), np.bincount(k, weights, n_bins)
        return np.where(size > 0, total / np.where(size > 0, size, 1), otherwise)

    def mean_shares(self, time: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each bin, the mean share of its hazard that had passed at those of these times."""
        shares = self.place(time) - self.bin_of(time)
        return self.bin_means(time, shares, weights, np.full(len(self.edges) - 1, 0.5))
