"""The weighted product-limit estimate, of survival and of staying under observation."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """Sums of weights at each of the distinct `times`. At a tie, events come before censoring."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray

    @classmethod
    def of(
        cls,
        time: np.ndarray,
        event: np.ndarray,
        weights: np.ndarray,
        entry: np.ndarray | None = None,
    ) -> Self:
        """`event` is true where follow-up ended in the event, and false where it was censored.

        People with an `entry` are at risk only after it.
        """
        counts = weights > 0
        times, position = np.unique(time[counts], return_inverse=True)
        weights, happened = weights[counts], event[counts] > 0
        events, censored = (np.bincount(position, weights * side) for side in (happened, ~happened))
        joining = events + censored
        if entry is not None:
            joining -= np.bincount(
                np.searchsorted(times, entry[counts], "right"), weights, len(times) + 1
            )[1:]
        at_risk = np.maximum(np.cumsum(joining[::-1])[::-1], events + censored)
        return cls(times, at_risk, events, censored)

    def survival(self, times: np.ndarray) -> np.ndarray:
        """The chance of no event up to and at each time."""
        steps = np.append(1, np.cumprod(1 - self.events / self.at_risk))
        return steps[np.searchsorted(self.times, times, "right")]

    def uncensored_before(self, times: np.ndarray) -> np.ndarray:
        """The chance of no censoring before each time, whose inverse is the censoring weight."""
        return np.append(1, self._uncensored())[np.searchsorted(self.times, times)]

    def follow_up_limit(self, least: float) -> float:
        """The time at which the chance of being still followed falls below `least`."""
        is_beyond = np.append(self._uncensored() < least, True)
        return float(np.append(self.times, np.inf)[is_beyond.argmax()])

    def _uncensored(self) -> np.ndarray:
        could_leave = np.maximum(self.at_risk - self.events, self.censored)
        return np.cumprod(1 - self.censored / np.where(could_leave > 0, could_leave, 1))
