"""Follow-up to the horizon as it was observed: Aalen-Johansen's estimate and Cox's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forwhom.adjust.scores import Linearized
from forwhom.cohort.cohort import Outcome
from forwhom.core.cox import hazard_ratios
from forwhom.core.design import Design
from forwhom.core.estimate import Estimate
from forwhom.core.kaplan_meier import KaplanMeier


@dataclass(frozen=True, eq=False)
class Exits:
    """People are at risk in (`entry`, `time`], where those there from the start enter below zero.

    `cause` is 0 for no event, 1 for the event, and more for each that competes. People who were
    not `seen` have no outcome, and their other values mean nothing.
    """

    entry: np.ndarray
    time: np.ndarray
    cause: np.ndarray
    seen: np.ndarray
    horizon: float
    n_causes: int

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        seen, horizon = outcome.observed, outcome.horizon or np.inf
        time = np.where(seen, outcome.follow_up, horizon)
        cause = np.where(seen & (time <= horizon), outcome.causes, 0).astype(np.int8)
        entry = np.zeros(len(time)) if outcome.entry is None else np.where(seen, outcome.entry, 0)
        # Whoever leaves on the day of entry was at risk on that day.
        entry = np.where(entry > 0, np.minimum(entry, np.nextafter(time, -1)), -1.0)
        return cls(entry, time.clip(max=horizon), cause, seen, horizon, 1 + len(outcome.competing))

    @property
    def lost(self) -> np.ndarray:
        return (self.cause == 0) & (self.time < self.horizon)

    @property
    def is_late(self) -> np.ndarray:
        return self.entry > 0

    def take(self, rows: np.ndarray) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in ("entry", "time", "cause", "seen")}
        return replace(self, **arrays)

    def person_time(self, begin: float = 0.0, end: float = np.inf) -> np.ndarray:
        """Each person's time at risk within a stretch."""
        return self.seen * (self.time.clip(max=end) - self.entry.clip(min=begin)).clip(min=0)

    def curve(self, ended: np.ndarray, weights: np.ndarray) -> KaplanMeier:
        counted = weights * self.seen * (self.entry < self.time)
        return KaplanMeier.of(self.time, ended, counted, self.entry)

    def risk(self, counted: np.ndarray, weights: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Aalen-Johansen's cumulative incidence of the events that are `counted`."""
        curve, steps = self._steps(counted, weights)
        return np.append(0, np.cumsum(steps))[np.searchsorted(curve.times, times, "right")]

    def _steps(self, counted: np.ndarray, weights: np.ndarray) -> tuple[KaplanMeier, np.ndarray]:
        curve = self.curve(self.cause > 0, weights)
        before = np.append(1, curve.survival(curve.times)[:-1])
        return curve, before * self.curve(counted, weights).events / curve.at_risk

    def time_lost(self, design: Design, where: np.ndarray) -> Linearized:
        """The area under the event's cumulative incidence, and its influence."""
        curve, steps = self._steps(self.cause == 1, design.weights * where)
        left, size = self.horizon - curve.times, curve.at_risk
        later = np.append(np.cumsum((steps * left)[::-1])[::-1][1:], 0)
        # An event adds the time left, and any exit takes its share of what would be lost later.
        adds = np.append(1, curve.survival(curve.times)[:-1]) * left / size
        takes = later / np.maximum(size - curve.events, 1e-12)
        usual = np.append(0, np.cumsum((steps * left - takes * curve.events) / size))
        first, beyond = (np.searchsorted(curve.times, t, "right") for t in (self.entry, self.time))
        own = (self.cause == 1) * adds[beyond - 1] - (self.cause > 0) * takes[beyond - 1]
        influence = (own - usual[np.maximum(beyond, first)] + usual[first]) * (where & self.seen)
        return float(steps @ left), len(design) * influence

    def hazard_ratio(self, received: np.ndarray, design: Design) -> Estimate | None:
        """Cox's, of the event in arm 1 against arm 0, without adjustment."""
        is_in = self.seen & ~np.isnan(received) & (self.entry < self.time)
        start, event = np.where(is_in, self.entry, self.time), is_in & (self.cause == 1)
        if not event.any():
            return None
        return hazard_ratios(start, self.time, event, np.nan_to_num(received)[:, None], design)[0]
