"""Events over exposure, under two treatments."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import TwoArms
from forwhom.adjust.scores import Target
from forwhom.cohort.cohort import Outcome
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Rates(Result):
    """Adjusted rates. The `events`, the people `affected` and the `exposure` are as observed."""

    reference: Estimate
    treated: Estimate
    difference: Estimate
    ratio: Estimate | None
    events: tuple[int, ...]
    affected: tuple[int, ...]
    exposure: tuple[float, ...]

    @classmethod
    def of(cls, scores: TwoArms, outcome: Outcome, target: Target = "all") -> Self:
        assert outcome.exposure is not None
        members = scores.own_arm.T & outcome.observed
        events = tuple(int(outcome.values[own].sum()) for own in members)
        (base, base_error), (rate, error) = (scores.arm_mean(arm, target) for arm in (0, 1))
        ratio = None
        if all(events) and min(base, rate) > 0:
            se = np.sqrt(scores.design.covariance(error / rate - base_error / base)[0, 0])
            ratio = Estimate.from_se(np.log(rate / base), se, scores.degrees_of_freedom()).exp()
        reference, treated = scores.levels(target)
        affected = tuple(int(np.count_nonzero(outcome.values[own])) for own in members)
        exposure = tuple(float(outcome.exposure[own].sum()) for own in members)
        return cls(reference, treated, scores.average(target), ratio, events, affected, exposure)

    def to_dict(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("reference", "treated", "difference", "ratio")
        }

    def to_frame(self) -> pd.DataFrame:
        return estimates_frame({name: each for name, each in self.to_dict().items() if each})
