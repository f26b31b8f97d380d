"""When each row of a table of follow-up is at risk, and what can be wrong with its times."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort.roles import design_faults
from forwhom.cohort.spell_roles import SpellRoles
from forwhom.core.errors import InputError
from forwhom.core.questions import note
from forwhom.files.cells import level_text


@dataclass(frozen=True, eq=False)
class Layout:
    """The table's `rows` in order of subject and time, and the faults that they can have."""

    table: pd.DataFrame
    roles: SpellRoles
    rows: np.ndarray
    subject: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray
    is_history: np.ndarray | bool = False  # whether a row began before entry

    def at_risk(self) -> Layout:
        """The time at risk in each row. It is empty for a row that only passes its values on."""
        if self.roles.visit:
            self._check_visits()
        else:
            self._check_intervals()
        self._check_after_zero()
        if (self.start < 0).any():
            note(
                f"Follow-up runs from time 0. Rows with an earlier {self.roles.begins!r} give the "
                "values at entry, and no time at risk."
            )
        layout = replace(self, start=self.start.clip(min=0), stop=self.stop.clip(min=0))
        layout = replace(layout, is_history=self.start < 0)
        layout = layout._between_visits() if self.roles.visit else layout
        return layout._with_same_day_exits(self.stop)

    @property
    def _is_last(self) -> np.ndarray:
        return np.append(np.diff(self.subject) != 0, True)

    @property
    def _person(self) -> np.ndarray:
        """Each row's subject, counted from 0 without gaps."""
        return np.cumsum(self._is_last) - self._is_last

    def _between_visits(self) -> Layout:
        """Each visit holds until the next one, or until the end of follow-up."""
        is_last, following = self._is_last, np.roll(self.start, -1)
        stop = np.where(is_last, self.stop, np.minimum(following, self.stop))
        # Where follow-up ends as it begins, the event falls to the last visit of that moment.
        is_brief = self.stop == self.start[np.roll(is_last, 1)][self._person]
        is_final = (self.start == self.stop) & (is_last | (following > self.stop))
        ends = np.where(is_brief, is_final, (stop == self.stop) & (self.start < stop))
        event = self.event[is_last][self._person] * ends
        return replace(self, stop=np.maximum(stop, self.start), event=event)

    def _with_same_day_exits(self, recorded_stop: np.ndarray) -> Layout:
        """Those who leave as they enter get a moment at risk, if any of them had an event.

        Dropping them would lose the sickest people, such as those who die on the day of admission.
        """
        person = self._person
        followed = np.bincount(person, self.stop - self.start)
        brief = np.flatnonzero((followed[person] == 0) & (self.start == recorded_stop))
        brief = brief[np.diff(person[brief], append=-1) != 0]
        layout = self
        if (self.event[brief] > 0).any():
            moment = followed[followed > 0].min() / 2 if followed.any() else 0.5
            layout = replace(self, stop=self.stop.copy())
            layout.stop[brief] += moment
            note(
                "Some people's follow-up ended at the time at which it began. They and their "
                "events count, with half of the shortest other follow-up as their time at risk."
            )
        self._refuse(
            (layout.stop == layout.start) & (layout.event > 0),
            "has an event in an interval of no length",
            "Move the event to the subject's row that ends then, or lengthen the interval.",
            span=1,
        )
        return layout

    def _check_after_zero(self) -> None:
        zero = repr(self.roles.origin) if self.roles.origin else "time 0"
        self._refuse(
            (self.stop < 0) & (self._is_last | (self.event > 0)),
            f"has an event or an end of follow-up in {self.roles.stop!r} that is before {zero}",
            "Follow-up runs from then. Correct the times, write any two-digit years in full, or "
            "name an earlier time zero with --origin.",
            span=1,
        )

    def _check_visits(self) -> None:
        roles, continues = self.roles, np.diff(self.subject) == 0
        self._refuse(
            continues & (np.diff(self.stop) != 0),
            f"has two different ends of follow-up in {roles.stop!r}",
            "With --visit, every row of a subject needs the same one.",
        )
        self._refuse(
            continues & (np.diff(self.start) == 0),
            f"has two visits at the same {roles.visit!r}",
            "Merge them, or remove one.",
        )
        self._refuse(
            continues & (self.event[:-1] > 0) & (np.diff(self.event) != 0),
            f"has an event in {roles.event!r} that is gone or different at the next visit",
            "With --visit it says how follow-up ended. For repeated events, use start-stop rows.",
        )

    def _check_intervals(self) -> None:
        begins = repr(self.roles.begins) if self.roles.begins else "the start of follow-up"
        self._refuse(
            self.stop < self.start,
            f"has a reversed interval: {self.roles.stop!r} is before {begins}",
            "Correct the times.",
            span=1,
        )
        lasting = np.flatnonzero(self.stop > self.start)
        start, stop = self.start[lasting], self.stop[lasting]
        slack = 1e-9 * (stop - start)[:-1]  # times that were computed may differ by rounding
        remedy = "One row must end before the next begins: correct the times, or remove a copy."
        self._refuse(
            (np.diff(self.subject[lasting]) == 0) & (start[1:] < stop[:-1] - slack),
            "has overlapping intervals",
            remedy if self.roles.begins else "Say when each row begins, with --start or --visit.",
            among=lasting,
        )

    def check_constant(self, clusters: np.ndarray, kept: np.ndarray, *names: str | None) -> None:
        self._refuse(
            (np.diff(self.subject[kept]) == 0) & (np.diff(clusters) != 0),
            f"changes its {' or '.join(repr(name) for name in names if name)}",
            "A subject must stay in one cluster and stratum: use those of the first row.",
            among=kept,
        )

    def faults(self) -> dict[str, np.ndarray]:
        roles, empty = self.roles, self.stop == self.start
        reason = "visit at or after the end of follow-up" if roles.visit else "no time at risk"
        history = {"before entry": empty & self.is_history}
        faults = {"event missing": np.isnan(self.event), **history, reason: empty}
        of_design = design_faults(self.table, roles.weights, roles.cluster, roles.strata)
        return faults | {name: marked[self.rows] for name, marked in of_design.items()}

    def _refuse(
        self, bad: np.ndarray, fault: str, remedy: str, span: int = 2, among: Any = slice(None)
    ) -> None:
        """Name the first bad row, and with a `span` of 2 the row that follows it in time."""
        if not bad.any():
            return
        rows = np.sort(self.rows[among][bad.argmax() :][:span])
        who = "A subject"
        if self.roles.id:
            who = f"Subject {level_text(self.table[self.roles.id].iloc[rows[0]])!r}"
        where = f"row{'s' * (span - 1)} {' and '.join(str(row + 1) for row in rows)}"
        others = f", the first of {bad.sum():,} such faults" if bad.sum() > 1 else ""
        raise InputError(f"{who} {fault} ({where}, counting from 1{others}). {remedy}")
