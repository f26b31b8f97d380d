"""Follow-up in a few figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.cohort.spells import Spells
from forwhom.core.estimate import Estimate
from forwhom.hazard.answers import risks
from forwhom.hazard.model import LogHazard

_MOST_FORECASTS = 20_000


@dataclass(frozen=True, eq=False)
class FollowUp:
    """`events` counts each cause. `forecasts` has each cause's mean risk from each landmark."""

    n_subjects: int
    n_rows: int
    events: dict[str, int]
    left_out: dict[str, int]
    is_recurrent: bool
    is_weighted: bool
    time_at_risk: float
    rate: Estimate
    forecasts: dict[float, np.ndarray]

    @classmethod
    def of(
        cls, spells: Spells, models: Sequence[LogHazard], landmarks: list[float], horizon: float
    ) -> Self:
        design, lengths = spells.design, spells.stop - spells.start
        (events, of_events), (time, of_time) = map(design.linearize, (spells.event == 1, lengths))
        forecasts = {}
        for landmark in landmarks:
            rows = spells.in_force(landmark)
            rows = rows[:: 1 + len(rows) // _MOST_FORECASTS]
            chances = risks(models, spells.features.take(rows), landmark, horizon)
            forecasts[landmark] = np.average(chances, axis=1, weights=design.weights[rows])
        counts = np.bincount(spells.event, minlength=len(spells.causes) + 1)[1:].tolist()
        return cls(
            spells.n_subjects,
            len(spells),
            dict(zip(spells.causes, counts, strict=True)),
            dict(spells.left_out),
            spells.is_recurrent,
            design.is_weighted,
            float(lengths.sum()),
            design.estimate(np.log(spells.rate), of_events / events - of_time / time).exp(),
            forecasts,
        )

    @property
    def n_events(self) -> int:
        return next(iter(self.events.values()))
