"""Follow-up as spells: stretches of time at risk in which a subject's covariates hold still."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from forwhom.core.design import Design
from forwhom.data.features import Features


@dataclass(frozen=True, eq=False)
class Spells:
    """Intervals (start, stop], in order of `subject` and then of time.

    `event` says what ended each: 0 for nothing, and otherwise a position among `causes`, counted
    from 1. The first cause is the one of interest. No cluster of `design` divides a subject.
    """

    features: Features
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray
    subject: np.ndarray
    design: Design
    causes: tuple[str, ...] = ("1",)
    left_out: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of_people(
        cls, features: Features, time: np.ndarray, event: np.ndarray, design: Design
    ) -> Self:
        """One spell each from time 0. A time of 0 becomes half of the shortest other time."""
        time = np.asarray(time, float)
        shortest = time[time > 0].min() if time.any() else 1.0
        stop, people = np.maximum(time, shortest / 2), np.arange(len(time))
        return cls(features, np.zeros(len(time)), stop, np.asarray(event, int), people, design)

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Where each subject's spells begin."""
        return np.flatnonzero(np.diff(self.subject, prepend=-1))

    @property
    def n_subjects(self) -> int:
        return len(self.first_rows)

    @property
    def n_events(self) -> int:
        return int(np.count_nonzero(self.event == 1))

    @property
    def is_recurrent(self) -> bool:
        """Whether anyone is followed on after an event."""
        return bool(np.any((self.event[:-1] > 0) & (np.diff(self.subject) == 0)))

    @property
    def rate(self) -> float:
        """Events per unit of time at risk. Half an event keeps it above zero if none was seen."""
        weights = self.design.weights
        return (weights[self.event == 1].sum() or 0.5) / np.sum(weights * (self.stop - self.start))

    def n_event_clusters(self, cause: int = 1) -> int:
        return self.design.count_clusters(self.event == cause)

    def in_force(self, time: float) -> np.ndarray:
        """The spells that hold just after `time`: one for each subject then at risk."""
        return np.flatnonzero((self.start <= time) & (time < self.stop))

    def folds(self, n_folds: int, seed: int, cause: int = 1) -> np.ndarray:
        """Each spell's fold: whole subjects and clusters, with the events dealt evenly."""
        first, design = self.first_rows, self.design
        people = Design.of(len(first), None, design.clusters[first], design.strata[first])
        folds = people.folds(n_folds, seed, np.add.reduceat(1.0 * (self.event == cause), first))
        return np.repeat(folds, np.diff(first, append=len(self)))

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            features=self.features.take(rows),
            start=self.start[rows],
            stop=self.stop[rows],
            event=self.event[rows],
            subject=self.subject[rows],
            design=self.design.take(rows),
        )

    def split_at(self, times: Sequence[float]) -> Self:
        """The same follow-up, with the spells cut wherever they span one of the rising `times`."""
        first = np.searchsorted(times, self.start, "right")
        sizes = np.searchsorted(times, self.stop, "left") - first + 1
        parts = self.take(np.repeat(np.arange(len(self)), sizes))
        period = np.arange(len(parts)) + np.repeat(first - np.cumsum(sizes) + sizes, sizes)
        edges = np.r_[-np.inf, times, np.inf]
        start, stop = parts.start.clip(min=edges[period]), parts.stop.clip(max=edges[period + 1])
        return replace(parts, start=start, stop=stop, event=parts.event * (stop == parts.stop))
