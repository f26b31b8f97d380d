"""The risk of an event by a horizon, under two treatments."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from forwhom.adjust.scores import Contrast, Target
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Risk(Result):
    """The cumulative incidence by the horizon. There is no `ratio` if either had no event."""

    horizon: float
    reference: Estimate
    treated: Estimate
    difference: Estimate
    ratio: Estimate | None

    @classmethod
    def of(cls, scores: Contrast, horizon: float, target: Target = "all") -> Self:
        """From the scores of having had the event by then."""
        reference, treated = scores.levels(target)
        return cls(horizon, reference, treated, scores.average(target), scores.ratio(target))

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def to_frame(self) -> pd.DataFrame:
        return estimates_frame({k: e for k, e in vars(self).items() if isinstance(e, Estimate)})


def far_enough_apart(counts: np.ndarray, least: int) -> list[int]:
    """The positions at which running counts may be shown, so that no step stands for a few people.

    `counts` start from zero, and are one series or several by times. The last is always shown.
    """
    counts = np.atleast_2d(counts)
    shown, before = [], np.zeros(len(counts))
    for k, now in enumerate(counts.T[:-1]):
        gaps = np.r_[now - before, counts[:, -1] - now]
        if not ((gaps > 0) & (gaps < least)).any():
            shown.append(k)
            before = now
    return [*shown, counts.shape[1] - 1]
