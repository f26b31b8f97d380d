"""What a fitted hazard model says about people: hazards, risks and survival curves."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from forwhom.cohort import coding
from forwhom.cohort.fitting import TableEstimator, row_labels
from forwhom.cohort.follow_up import read_moments
from forwhom.cohort.spell_roles import SpellRoles
from forwhom.cohort.times import is_calendar
from forwhom.core.errors import InputError
from forwhom.core.questions import note
from forwhom.data.features import Features, as_table
from forwhom.files.cells import level_text
from forwhom.hazard import answers
from forwhom.hazard.grid import TOLERANCE, TimeGrid
from forwhom.hazard.model import LogHazard


class HazardForecasts(TableEstimator):
    """The methods of `HazardBooster` that need no outcomes.

    Each gives NaN for times at which nobody was followed. Times are in the unit of the fit, which
    is days if it had dates. `cause` is a value of the event, by default that of interest.
    """

    models_: tuple[LogHazard, ...]
    causes_: tuple[str, ...]
    roles_: SpellRoles
    horizon_: float

    def hazard(self, t: Any, X: Any, cause: Any = None) -> np.ndarray:
        """Events per unit of time.

        Parameters
        ----------
        t : float or array
            One time, or one for each row.
        X : table
            The covariates. A single row serves every time.
        cause : optional
            The value of the event that is meant.
        """
        position, cells = self._position(cause), self.models_[0].binning.cells(self._new_rows(X))
        times = as_times(t, "t", len(cells) if len(cells) != 1 else None)
        cells = np.broadcast_to(cells, (len(times), cells.shape[1]))
        near = TOLERANCE * np.ptp(self._time.edges)
        is_known = self._time.time_followed(times - near, times + near) > 0
        return answers.hazards_at(self.models_, times, cells)[position] * self._only(is_known)

    def risk(
        self, X: Any, horizon: Any = None, landmark: Any = None, cause: Any = None
    ) -> np.ndarray:
        """The chance of an event within a horizon, allowing for competing causes.

        Parameters
        ----------
        X : table
            The covariates, which are held as they are.
        horizon : float or array, default `horizon_`
            How far ahead to look.
        landmark : float or array, default the start of follow-up
            The time until which each person has been free of events.
        cause : optional
            The value of the event that is meant.
        """
        position, features = self._position(cause), self._new_rows(X)
        start = as_times(self._landmark(landmark), "landmark", len(features))
        length = as_times(self.horizon_ if horizon is None else horizon, "horizon", len(features))
        if (length < 0).any():
            raise InputError(
                f"The horizon is {length.min():g}. Give a length of time of 0 or more."
            )
        chances = answers.risks(self.models_, features, start, length)[position]
        return chances * self._only(self._time.was_followed(start, start + length))

    def predict(self, X: Any) -> np.ndarray:
        """The `risk` within `horizon_` of the start of follow-up, which `fw.explain` explains.

        Parameters
        ----------
        X : table
            The covariates, which are held as they are.
        """
        return self.risk(X)

    def survival_curves(self, X: Any, times: Any, landmark: float | None = None) -> pd.DataFrame:
        """The chance of no event of any cause: a row for each person, and a column for each time.

        Parameters
        ----------
        X : table
            The covariates, which are held as they are.
        times : array
            The times at which the curves are read.
        landmark : float, default the start of follow-up
            The time until which everyone has been free of events.
        """
        return (1 - self._incidence(X, times, landmark, slice(None))).clip(lower=0)

    def incidence_curves(
        self, X: Any, times: Any, landmark: float | None = None, cause: Any = None
    ) -> pd.DataFrame:
        """One cause's cumulative incidence: a row for each person, and a column for each time.

        Parameters
        ----------
        X, times, landmark
            As for `survival_curves`.
        cause : optional
            The value of the event that is meant.
        """
        return self._incidence(X, times, landmark, [self._position(cause)])

    def along(self, path: Any, times: Any) -> answers.PathCurves:
        """Survival, cumulative hazard and incidence for one person whose covariates change.

        Parameters
        ----------
        path : table
            Each row holds from its start time until the next row's. One row needs no start time.
        times : array
            The times at which the curves are read.
        """
        check_is_fitted(self, "models_")
        table, times = as_table(path, [c.name for c in self.columns_]), as_times(times, "times")
        if self.roles_.id:
            table = table.assign(**{self.roles_.id: 0})
        rows, changes, features = self._moments(table)
        order = np.argsort(changes, kind="stable")
        changes, features = changes[order], features.take(order)
        begins = self.roles_.begins or "start"
        is_distinct = len(table) == 1 or (begins in table and table[begins].is_unique)
        if not 0 < len(rows) == len(table) or not is_distinct:
            raise InputError(
                f"A path is one person's rows, with distinct {begins!r}. For many people with "
                "fixed covariates, use survival_curves(X, times) or risk(X, horizon)."
            )
        if (times < changes[0]).any():
            raise InputError(
                f"The time {times.min():g} is before the path starts, at {changes[0]:g}. "
                "Values are never carried back: start the path earlier."
            )
        hazards, chances = answers.along_path(self.models_, features, changes, times)
        known = self._only(self._time.was_followed(changes[0], times))
        return answers.PathCurves(times, self.causes_, hazards * known, chances * known)

    def survival(self, times: Any, path: Any) -> np.ndarray:
        """The chance of no event of any cause, from `along(path, times)`."""
        return self.along(path, times).survival

    def cumulative_hazard(self, times: Any, path: Any, cause: Any = None) -> np.ndarray:
        """One cause's integrated hazard, from `along(path, times)`."""
        return self.along(path, times).cumulative_hazard[self._position(cause)]

    def cumulative_incidence(self, times: Any, path: Any, cause: Any = None) -> np.ndarray:
        """The chance that the first event is of this cause, from `along(path, times)`."""
        return self.along(path, times).incidence[self._position(cause)]

    def predict_table(self, table: pd.DataFrame, horizon: float | None = None) -> pd.DataFrame:
        """Each row's hazard at its start time, and its risk over the horizon from then.

        Parameters
        ----------
        table : DataFrame
            Rows laid out as in the fit, with no need of outcomes. An empty cell at a visit takes
            that person's last earlier value.
        horizon : float, default `horizon_`
            How far ahead to look.
        """
        check_is_fitted(self, "models_")
        labels, horizon = row_labels(table), horizon or self.horizon_
        rows, times, features = self._moments(as_table(table))
        # A row's covariates hold just after its start time, which may itself be a cut.
        hazard = self.hazard(np.nextafter(times, np.inf), features)
        risk = self.risk(features, horizon, times)
        frame = pd.DataFrame({"time": times, "hazard": hazard, "horizon": 0, "risk": risk}, rows)
        return frame.reindex(range(len(labels))).assign(horizon=horizon).set_axis(labels)

    def looks_back(self, table: pd.DataFrame) -> bool:
        """Whether `predict_table` reads such a row together with the same person's earlier ones."""
        roles = self.roles_
        if roles.begins not in table.columns:
            return False
        return bool(roles.visit or (is_calendar(table[roles.begins]) and not roles.origin))

    @property
    def _time(self) -> TimeGrid:
        return self.models_[0].time

    def _moments(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, Features]:
        return read_moments(table, self.roles_, self._new_rows(table), self._time.edges[0])

    def _landmark(self, given: Any) -> Any:
        return self._time.edges[0] if given is None else given

    def _position(self, cause: Any) -> int:
        check_is_fitted(self, "models_")
        if cause is not None and level_text(cause) not in self.causes_:
            choices = coding.listed(list(self.causes_))
            raise InputError(f"There is no cause {level_text(cause)!r}. Choose from: {choices}.")
        return 0 if cause is None else self.causes_.index(level_text(cause))

    def _incidence(self, X: Any, times: Any, landmark: Any, causes: Any) -> pd.DataFrame:
        features, times = self._new_rows(X), as_times(times, "times")
        (start,) = as_times(self._landmark(landmark), "landmark", 1)
        if landmark is not None and (times < start).any():
            raise InputError(
                f"The time {times.min():g} is before the landmark, {start:g}. Give later times."
            )
        start = min(start, times.min(initial=start))
        chances = answers.incidence(self.models_, features, start, times)[causes].sum(axis=0)
        chances *= self._only(self._time.was_followed(start, times))
        return pd.DataFrame(chances, row_labels(X), pd.Index(times, name="time"))

    def _only(self, is_known: np.ndarray) -> np.ndarray | float:
        """A factor that is NaN for the answers that would be guesses, with a note if any is."""
        if is_known.all():
            return 1.0
        first, last = self._time.edges[[0, -1]]
        gaps = "" if len(self._time.stretches) == 1 else ", with gaps"
        text = f"Some of these times lie outside follow-up (about {first:.3g} to {last:.3g}{gaps})."
        if self._time.followed is None:  # saved without a record of its gaps
            note(f"{text} The hazard there is taken to be as it was at the nearest time.")
            return 1.0
        note(f"{text} Nobody was followed then, so those answers are missing.")
        return np.where(is_known, 1.0, np.nan)


def as_times(given: Any, name: str, n: int | None = None) -> np.ndarray:
    """Finite numbers, and `n` of them if that is given."""
    array = np.atleast_1d(given)
    times = pd.to_numeric(array.ravel(), errors="coerce")
    if array.dtype.kind in "mM" or not np.isfinite(times).all():
        raise InputError(
            f"{name} must be finite numbers, in days if the model was fitted on dates."
        )
    if n is not None and len(times) not in (1, n):
        raise InputError(f"{name} has {len(times)} values for {n} rows. Give one, or one a row.")
    return np.broadcast_to(times, len(times) if n is None else n).astype(float)
