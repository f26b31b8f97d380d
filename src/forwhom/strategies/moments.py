"""When in its period each decision was made, where treatment changes between periods' edges.

A change of treatment shows its moment. A decision to carry on leaves no trace, so it borrows the
moment of someone who did change in that period. Otherwise those who changed would differ from the
others just by having fresher measurements, and by having lived long enough.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forwhom.core.kaplan_meier import KaplanMeier
from forwhom.strategies.time_zero import Entrants, first_from

_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over the unit interval, in any stretch
_SLACK = 1e-6


@dataclass(frozen=True, eq=False)
class Moments:
    """`start` is that of the entrants' rows. The other arrays have a place for each person-period.

    Such a period `begins` and has one of the `lengths`. Of the entrants' rows, `opening` is in
    force as it begins and, if treatment `switched`, `change` is the one that did so.
    """

    entrants: Entrants
    start: np.ndarray
    begins: np.ndarray
    lengths: np.ndarray
    opening: np.ndarray
    change: np.ndarray
    switched: np.ndarray

    def settle(
        self, groups: np.ndarray, ending: np.ndarray, had_event: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row known at each decision, and the share of decisions made before each event.

        People borrow within their `groups`. `ending` is how far into the period follow-up ended.
        """
        moment = (self.start[self.change] - self.begins).clip(min=0) / self.lengths
        until = np.where(self.switched, moment, ending.clip(max=1))
        donor, due = np.arange(len(groups)), np.ones(len(groups), np.float32)
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            changed, others = rows[self.switched[rows]], rows[~self.switched[rows]]
            if len(changed):
                changed = changed[np.argsort(moment[changed], kind="stable")]
                donor[others] = changed[(others * _GOLDEN % 1 * len(changed)).astype(int)]
                waiting = KaplanMeier.of(until[rows], self.switched[rows], np.ones(len(rows)))
                unsure = others[had_event[others]]
                made = 1 - waiting.survival(np.append(until[unsure] - _SLACK, 1))
                due[unsure] = made[:-1] / made[-1]
        time = self.begins + self.lengths * (moment[donor] + _SLACK)
        at_visit = (self.change > self.opening)[donor] & self._updated[self.change[donor]]
        source = self._in_force(time)
        source = np.where(at_visit, self._nearest_update(source, time), source)
        return np.where(self.switched, self.change, source), due

    @cached_property
    def _updated(self) -> np.ndarray:
        """Whether each of the entrants' rows brings a new value of any covariate."""
        updated = np.zeros(len(self.start), bool)
        for column in self.entrants.features.values.T:
            values = column[self.entrants.rows]
            updated[1:] |= (values[1:] != values[:-1]) & ~np.isnan(values[1:])
        updated[self.entrants.first] = False
        return updated

    def _in_force(self, time: np.ndarray) -> np.ndarray:
        person, span = self.entrants.person, 2 * max(self.start.max(), time.max())
        return np.searchsorted(person * span + self.start, person[self.opening] * span + time) - 1

    def _nearest_update(self, rows: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Where a change came with a measurement, the decision to carry on came with one too."""
        person, last = self.entrants.person, len(self.start) - 1
        later = first_from(self._updated, rows + 1)
        is_own = (later <= last) & (person[later.clip(max=last)] == person[rows])
        then = np.where(is_own, self.start[later.clip(max=last)], np.inf)
        latest = np.maximum.accumulate(np.where(self._updated, np.arange(last + 1), 0))[rows]
        is_fresh = self._updated[latest] & (person[latest] == person[rows])
        since = np.where(
            is_fresh & (self.start[latest] >= self.begins), self.start[latest], -np.inf
        )
        is_nearer = (then < self.begins + self.lengths) & (then - time < time - since)
        return np.where(is_nearer, later, rows)
