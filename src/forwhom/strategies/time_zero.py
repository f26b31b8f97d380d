"""Who enters the emulated trial, when, and for how long they are then followed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from forwhom.cohort.roles import kept_rows
from forwhom.cohort.spells import Spells
from forwhom.core.design import Design
from forwhom.data.features import Features


@dataclass(frozen=True, eq=False)
class Entrants:
    """People followed without a break from time zero, through the `rows` of `features`.

    The rows are in order of `person` and time, and their times count from time zero. `cause`
    is how each person's follow-up ended: 0 for censoring, and otherwise counted from 1.
    """

    features: Features
    rows: np.ndarray
    person: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    treated: np.ndarray
    cause: np.ndarray
    causes: tuple[str, ...]
    design: Design
    left_out: tuple[tuple[str, int], ...]
    n_interrupted: int

    @classmethod
    def of(
        cls,
        spells: Spells,
        features: Features,
        treated: np.ndarray,
        eligible: np.ndarray,
        treated_before: np.ndarray,
    ) -> Self:
        """Time zero is the start of each subject's first `eligible` spell.

        `treated` is NaN where it is unknown. Follow-up ends at the first event, at the first gap
        between spells, and where treatment is unknown.
        """
        first, n_rows = spells.first_rows, len(spells)
        last = np.append(first[1:], n_rows) - 1
        zero = first_from(eligible, first)
        found, zero = zero <= last, np.minimum(zero, last)
        people, left_out = kept_rows(
            {
                "never eligible": ~found,
                "event before time zero": first_from(spells.event > 0, first) < zero,
                "treated before time zero": (first_from(treated == 1, first) < zero)
                | treated_before[zero],
                "treatment missing at time zero": np.isnan(treated[zero]),
            }
        )
        zero, last = zero[people], last[people]
        gap = spells.start[1:] - spells.stop[:-1] > 1e-9 * (spells.stop - spells.start)[:-1]
        ends = np.append(gap | np.isnan(treated[1:]), True) | (spells.event > 0)
        final = np.minimum(first_from(ends, zero), last)
        sizes = final - zero + 1
        person = np.repeat(np.arange(len(zero)), sizes)
        rows = np.arange(len(person)) + (final + 1 - np.cumsum(sizes))[person]
        origin, cause = spells.start[zero][person], spells.event[final]
        return cls(
            features,
            rows,
            person,
            spells.start[rows] - origin,
            spells.stop[rows] - origin,
            treated[rows] == 1,
            cause,
            spells.causes,
            spells.design.take(zero),
            left_out,
            int(np.count_nonzero((final < last) & (cause == 0))),
        )

    def __len__(self) -> int:
        return len(self.cause)

    def take(self, people: np.ndarray) -> Self:
        """Some of the people, given in rising order."""
        kept = np.isin(self.person, people)
        return replace(
            self,
            rows=self.rows[kept],
            person=np.searchsorted(people, self.person[kept]),
            start=self.start[kept],
            stop=self.stop[kept],
            treated=self.treated[kept],
            cause=self.cause[people],
            design=self.design.take(people),
        )

    @cached_property
    def first(self) -> np.ndarray:
        """Where each person's rows begin."""
        return np.flatnonzero(np.diff(self.person, prepend=-1))

    @cached_property
    def time(self) -> np.ndarray:
        """How long each person was followed."""
        return np.maximum.reduceat(self.stop, self.first)

    @cached_property
    def baseline(self) -> Features:
        """The covariates at time zero."""
        return self.features.take(self.rows[self.first])

    @cached_property
    def started(self) -> np.ndarray:
        """When each person was first treated, or infinity."""
        return np.minimum.reduceat(np.where(self.treated, self.start, np.inf), self.first)


def first_from(marked: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The first marked row at or after each of `rows`, or one past the last row."""
    found = np.append(np.flatnonzero(marked), len(marked))
    return found[np.searchsorted(found, rows)]
