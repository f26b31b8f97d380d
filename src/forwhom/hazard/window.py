"""What became of those at risk at a landmark, with weights that make up for those who were lost."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forwhom.cohort.spells import Spells
from forwhom.data.features import Column, Features
from forwhom.hazard.grid import Binning
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.smooth import fit_curves

_LEAST_FOLLOWED = 0.01  # so that no one person stands for more than a hundred


@dataclass(frozen=True, eq=False)
class Window:
    """The spells in force at a landmark, and what became of their subjects within the horizon.

    `weights` is 0 for those lost before then, and for the others, one over their chance of having
    been followed for long enough.
    """

    rows: np.ndarray
    is_case: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, spells: Spells, landmark: float, end: float, loss: np.ndarray) -> Self:
        """`loss` is each spell's relative hazard of being lost."""
        rows, ends = spells.in_force(landmark), np.flatnonzero(_ends_observation(spells))
        last = ends[np.searchsorted(ends, rows)]
        time = spells.stop[last]
        event = spells.event[last] * (time <= end)
        lost = (event == 0) & (time < end)
        followed = _chance_followed(spells, rows, last, lost, landmark, loss)
        return cls(rows, event == 1, ~lost / followed.clip(min=_LEAST_FOLLOWED))

    def has_enough(self, least: int, among: np.ndarray | bool = True) -> bool:
        """Whether this many are known to be cases, and this many known not to be."""
        known = (self.weights > 0) & among
        return min(np.sum(known & self.is_case), np.sum(known & ~self.is_case)) >= max(least, 1)


def relative_loss(spells: Spells, model: LogHazard, until: float) -> np.ndarray:
    """Each spell's relative hazard of loss before `until`, by its covariates and its own risk."""
    moment = np.full(len(spells), np.median(spells.stop[spells.event == 1]))
    risk = np.log(model.at(moment, model.binning.cells(spells.features)))
    name = max(spells.features.names, key=len) + " risk"  # longer than any covariate's
    features = spells.features.join(Features((Column(name, name),), risk[:, None]))
    is_lost = _ends_observation(spells) & (spells.event == 0) & (spells.stop < until)
    losses = replace(spells, features=features, event=is_lost * 1)
    binning = Binning.fit(losses, 32)
    return np.exp(fit_curves(Rows.of(losses, binning)).covariate_curves(binning.cells(features).T))


def _ends_observation(spells: Spells) -> np.ndarray:
    """Observation ends at the first event of any cause, or at a gap in follow-up."""
    gap = spells.start[1:] - spells.stop[:-1] > 1e-9 * (spells.stop - spells.start)[:-1]
    return (spells.event > 0) | np.r_[gap | (np.diff(spells.subject) != 0), True]


def _chance_followed(
    spells: Spells,
    first: np.ndarray,
    last: np.ndarray,
    lost: np.ndarray,
    landmark: float,
    loss: np.ndarray,
) -> np.ndarray:
    """Breslow's estimate along each subject's spells, from `first` to `last`.

    With equal hazards of loss it is Kaplan-Meier's, in which events come first at a tie.
    """
    moments, which = np.unique(spells.stop[last[lost]], return_inverse=True)
    sizes = last - first + 1
    person = np.repeat(np.arange(len(first)), sizes)
    rows = np.arange(sizes.sum()) + np.repeat(last + 1 - np.cumsum(sizes), sizes)
    low = np.searchsorted(moments, spells.start[rows].clip(min=landmark), "right")
    high = np.searchsorted(moments, spells.stop[rows], "right")
    ended = spells.event[rows] > 0
    high[ended] = np.searchsorted(moments, spells.stop[rows[ended]], "left")

    def at_risk(amounts: np.ndarray) -> np.ndarray:
        entering, leaving = (np.bincount(k, amounts, len(moments) + 1) for k in (low, high))
        return np.cumsum(entering - leaving)[:-1].clip(min=1e-12)

    weights = spells.design.weights
    people, hazards = at_risk(weights[rows]), at_risk(weights[rows] * loss[rows])
    share = np.bincount(which, weights[last[lost]], len(moments)) / people
    baseline = np.r_[0, np.cumsum(-np.log1p(-share.clip(max=1 - 1e-9)) * people / hazards)]
    return np.exp(-np.bincount(person, loss[rows] * (baseline[high] - baseline[low]), len(first)))
