"""The scores of a dose."""

from dataclasses import dataclass

import numpy as np

from forwhom.adjust.scores import Contrast


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DoseSlope(Contrast):
    """One score for each person, whose mean is the effect of one more unit.

    `received` is the dose. The `expected` arrays are the cross-fitted models behind the `values`.
    They are of the outcome less the `bend` of the curve that all share, at each person's dose.
    """

    values: np.ndarray
    expected_dose: np.ndarray
    expected_outcome: np.ndarray
    expected_slope: np.ndarray
    bend: np.ndarray | float = 0.0

    arms = ()

    def __repr__(self) -> str:
        return f"Scores of {len(self):,} people for one more unit of a dose"

    @property
    def effect(self) -> np.ndarray:
        return self.values

    @property
    def effect_bounds(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @property
    def baseline(self) -> np.ndarray:
        return self.expected_outcome - self.expected_slope * self.expected_dose

    @property
    def expected_effect(self) -> np.ndarray:
        return self.expected_slope

    @property
    def expected_treatment(self) -> np.ndarray:
        return self.expected_dose

    def residuals(self) -> tuple[np.ndarray, np.ndarray]:
        return self.outcome - self.bend - self.expected_outcome, self.received - self.expected_dose

    @property
    def assignment(self) -> np.ndarray:
        return self.expected_dose
