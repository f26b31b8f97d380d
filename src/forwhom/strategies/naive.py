"""What was observed, and the two usual answers that ignore how markers prompt treatment."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from forwhom.cohort.indicators import Indicators
from forwhom.core.cox import hazard_ratios
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.kaplan_meier import KaplanMeier
from forwhom.core.result import Result
from forwhom.core.seeds import sample_rows
from forwhom.strategies.periods import Periods
from forwhom.strategies.time_zero import Entrants

COX_ROWS = 300_000
_EVENTS_PER_TERM, _MOST_TERMS = 5, 50


@dataclass(frozen=True, eq=False, repr=False)
class Naive(Result):
    """Those ever treated against those never treated, and Cox's regression.

    The first two are differences in risk and in event-free time. `hazard_ratio` is that of
    treatment as it changes, adjusted for the covariates as they change. `immortal_share` is the
    part of the ever-treated people's follow-up that came before their treatment.
    """

    risk_difference: Estimate | None
    event_free_time: Estimate | None
    hazard_ratio: Estimate | None
    immortal_share: float

    @classmethod
    def of(cls, periods: Periods, seed: int, min_cell: int = 0) -> Self:
        """Ever against never is left out where it would give away a count under `min_cell`."""
        entrants, horizon = periods.entrants, periods.horizon
        ever, design = np.isfinite(entrants.started), entrants.design
        time, ratio = periods.time.clip(max=horizon), _hazard_ratio(entrants, horizon, seed)
        event = (entrants.cause == 1) & (periods.time <= horizon)
        counts = np.bincount(2 * ever + event)
        is_thin = min(design.count_clusters(side) for side in (ever, ~ever)) < 2
        if is_thin or ((counts > 0) & (counts < min_cell)).any():
            return cls(None, None, ratio, 0.0)
        weights = _event_weights(periods, ever) + _event_weights(periods, ~ever)

        def difference(values: np.ndarray) -> Estimate:
            (one, its), (other, others) = (design.linearize(values, side) for side in (ever, ~ever))
            return design.estimate(one - other, its - others)

        waiting = (design.weights * np.minimum(entrants.started, time))[ever].sum()
        return cls(
            difference(weights * (entrants.cause == 1)),
            difference(weights * (time - horizon)),
            ratio,
            float(waiting / (design.weights * time)[ever].sum()),
        )

    def to_dict(self) -> dict[str, Estimate | None]:
        return {
            "ever_against_never": self.risk_difference,
            "ever_against_never_event_free_time": self.event_free_time,
            "hazard_ratio": self.hazard_ratio,
        }

    def to_frame(self) -> pd.DataFrame:
        return estimates_frame({name: each for name, each in self.to_dict().items() if each})


def observed_risks(periods: Periods, times: np.ndarray) -> np.ndarray:
    """The Aalen-Johansen risk of the event by each time."""
    entrants = periods.entrants
    weights = _event_weights(periods, np.ones(len(entrants), bool)) * (entrants.cause == 1)
    weights *= entrants.design.weights
    return np.array([weights[periods.time <= time].sum() for time in times]) / len(entrants)


def _event_weights(periods: Periods, among: np.ndarray) -> np.ndarray:
    """For those whose follow-up ends in an event by the horizon, 1 over their chance of staying."""
    entrants, time = periods.entrants, periods.time
    curve = KaplanMeier.of(time, entrants.cause > 0, entrants.design.weights * among)
    counts = among & (entrants.cause > 0) & (time <= periods.horizon)
    return counts / curve.uncensored_before(time).clip(min=1e-9)


def _hazard_ratio(entrants: Entrants, horizon: float, seed: int) -> Estimate | None:
    """In a very long table, from a sample of the people."""
    most = len(entrants) * COX_ROWS // len(entrants.rows)
    entrants = entrants.take(sample_rows(len(entrants), most, seed))
    rows = np.flatnonzero(entrants.start < horizon)
    person, stop = entrants.person[rows], entrants.stop[rows]
    event = (entrants.cause[person] == 1) & (stop == entrants.time[person]) & (stop <= horizon)
    features = entrants.features.take(entrants.rows[rows])
    terms = Indicators.fit(features, drop_first=True).transform(features)
    # A term that all who had the event share would have no finite ratio.
    terms = terms[:, np.ptp(terms[event], axis=0) > 0] if event.any() else terms[:, :0]
    terms = (terms - terms.mean(axis=0)) / terms.std(axis=0)
    room = min(event.sum() // _EVENTS_PER_TERM, _MOST_TERMS)
    leading = np.argsort(-abs(event @ terms), kind="stable")[:room]
    matrix = np.column_stack([entrants.treated[rows], terms[:, leading]])
    start, design = entrants.start[rows], entrants.design.take(person)
    return hazard_ratios(start, stop.clip(max=horizon), event, matrix, design)[0] if room else None
