"""The people of one study: covariates, treatment, outcome and sampling design."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.data.features import Features

Kind = Literal["continuous", "binary", "time", "competing", "rate"]


def is_binary(target: np.ndarray) -> bool:
    return bool(((target == 0) | (target == 1)).all())


def benefit_sign(better: str) -> int:
    """Multiply a difference in the outcome by this, and positive means benefit."""
    if better not in ("lower", "higher"):
        raise InputError(f"better is {better!r}. Say which way is better: 'lower' or 'higher'.")
    return 1 if better == "higher" else -1


@dataclass(frozen=True, eq=False)
class Treatment:
    """`values` are positions among `arms`, the reference arm first. A dose has no arms."""

    name: str
    label: str
    arms: tuple[str, ...]
    values: np.ndarray

    @property
    def is_dose(self) -> bool:
        return not self.arms


@dataclass(frozen=True, eq=False)
class Outcome:
    """`values` are numbers, or 0 and 1 for an `event`, with NaN where the outcome is missing.

    A time to event also has the follow-up `time`, and is analysed as event-free time up to
    `horizon`. People with an `entry` were observed only from then. Where other events are
    `competing`, `cause` tells them apart, and the outcome is the time lost to the event. A rate's
    `values` are counts over an `exposure`, whose label is the `time_label`.
    """

    name: str
    label: str
    kind: Kind
    better: Literal["lower", "higher"]
    values: np.ndarray
    event: str | None = None
    time: np.ndarray | None = None
    time_label: str | None = None
    horizon: float | None = None
    entry: np.ndarray | None = None
    competing: tuple[str, ...] = ()
    cause: np.ndarray | None = None
    censored: str | None = None
    exposure: np.ndarray | None = None

    @property
    def benefit_sign(self) -> int:
        """Multiply an effect by this, and positive means benefit.

        Where fewer events are better, more event-free time is.
        """
        return benefit_sign(self.better) * (-1 if self.kind == "time" else 1)

    @property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def n_events(self) -> int:
        """Those after the horizon do not count."""
        in_time = self.follow_up <= self.horizon if self.horizon else True
        return int(((self.values == 1) & in_time).sum())

    @property
    def counts(self) -> dict[str, int]:
        """The counts that must not be small, by name. An amount has none."""
        if self.event is None:
            return {} if self.exposure is None else {"events": int(np.nansum(self.values))}
        without = {"people without the event": int((self.values == 0).sum())}
        return {"events": self.n_events} | (without if self.time is None else {})

    @property
    def follow_up(self) -> np.ndarray:
        """The `time` of an outcome that is known to have one."""
        assert self.time is not None
        return self.time

    @property
    def causes(self) -> np.ndarray:
        """What ended follow-up: 0 for no event, 1 for the event, and from 2 those that compete."""
        return (self.values == 1).astype(np.int8) if self.cause is None else self.cause

    def take(self, rows: np.ndarray) -> Outcome:
        arrays: dict[str, Any] = {
            name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, **arrays)


@dataclass(frozen=True, eq=False)
class Cohort:
    """`rows` are the people's positions in the table read; `left_out` counts the others by reason.

    `groups` holds the columns that name subgroups. They are among the covariates too. `listed` has
    the covariates' names as the user gave them, where `features` are in another order.
    """

    features: Features
    treatment: Treatment
    outcome: Outcome
    design: Design
    groups: Features
    rows: np.ndarray
    left_out: tuple[tuple[str, int], ...] = ()
    listed: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray, reason: str | None = None) -> Cohort:
        """Some of the people. With a `reason`, the others are counted as left out."""
        kept = self.rows[rows]
        lost = ((reason, len(self) - len(kept)),) if reason and len(kept) < len(self) else ()
        return replace(
            self,
            features=self.features.take(rows),
            treatment=replace(self.treatment, values=self.treatment.values[rows]),
            outcome=self.outcome.take(rows),
            design=self.design.take(rows),
            groups=self.groups.take(rows),
            rows=kept,
            left_out=self.left_out + lost,
        )

    def as_listed(self) -> Cohort:
        """With the covariates in the user's order, for tables."""
        return replace(self, features=self.features.select(self.listed or self.features.names))
