"""Caliper matching on the logit of the propensity, in O(n log n)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from forwhom.adjust.balance import arms_and_chances, effective_size
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order


@dataclass(frozen=True, eq=False, repr=False)
class Matching(Result):
    """Row `treated[i]` is matched with the rows `controls[start[i]:stop[i]]`.

    `controls` holds all the untreated in order of propensity, and `unmatched` the treated who had
    nobody within `width` on the logit scale.
    """

    treated: np.ndarray
    controls: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    unmatched: np.ndarray
    width: float
    sample_weight: np.ndarray

    def total(self, values: np.ndarray) -> np.ndarray:
        """For each matched treated person, the weighted sum of `values` over their controls."""
        running = np.cumsum(np.append(0.0, (self.sample_weight * values)[self.controls]))
        return running[self.stop] - running[self.start]

    @property
    def weights(self) -> np.ndarray:
        """For `balance`: the matched treated keep their weight, and their controls share it."""
        n, own = len(self.controls) + 1, self.sample_weight[self.treated]
        shares = own / self.total(np.ones(len(self.sample_weight)))

        def running(values: np.ndarray | None) -> np.ndarray:
            changes = np.bincount(self.start, values, n) - np.bincount(self.stop, values, n)
            return np.cumsum(changes)[:-1]

        weights = np.zeros(len(self.sample_weight))
        weights[self.treated] = 1.0
        weights[self.controls] = np.where(running(None) > 0, running(shares), 0.0)
        return weights * self.sample_weight

    def to_frame(self) -> pd.DataFrame:
        weights = self.weights
        arms = {"untreated": self.controls, "treated": np.append(self.treated, self.unmatched)}
        rows = [
            (name, len(rows), np.count_nonzero(weights[rows]), effective_size(weights[rows]))
            for name, rows in arms.items()
        ]
        return pd.DataFrame(rows, columns=["arm", "people", "matched", "effective_size"])


@serial_blas()
def match(
    treatment: Any,
    propensity: Any,
    neighbours: int = 1,
    caliper: float = 0.2,
    replace: bool = True,
    sample_weight: Any = None,
) -> Matching:
    """Give each treated person the nearest untreated, within `caliper` SDs of the logit.

    With replacement, controls tied with a chosen one are all taken. Without, pairs are formed
    greedily from the highest propensity down, where controls are scarcest.

    Parameters
    ----------
    treatment : array
        Each person's arm, from 0.
    propensity : array
        The chance of arm 1, or people by arms.
    neighbours : int, default 1
        The number of controls for each treated person.
    caliper : float, default 0.2
        The widest gap allowed, in standard deviations of the logit.
    replace : bool, default True
        Whether a control may serve more than once.
    sample_weight : array, optional
        Sampling weights.

    Returns
    -------
    Matching
        The matches, with `weights` for `balance`.

    Examples
    --------
    >>> matching = fw.match([0, 0, 1, 1], [0.2, 0.6, 0.21, 0.61])
    >>> matching.weights.shape
    (4,)
    """
    check_row_order(treatment=treatment, propensity=propensity, sample_weight=sample_weight)
    arm, chances = arms_and_chances(treatment, propensity)
    if chances.shape[1] != 2:
        raise InputError("Matching needs two arms. Keep the reference arm and one other.")
    if neighbours < 1 or not caliper > 0 or (neighbours > 1 and not replace):
        raise InputError(
            "Matching needs a caliper above 0 and at least 1 neighbour "
            "(exactly 1 without replacement)."
        )
    weights, position = Design.of(len(arm), sample_weight).weights, logit(chances[:, 1])
    # Rounding must not part people whose propensity is the same.
    width = caliper * max(float(np.cov(position, aweights=weights)) ** 0.5, 1e-9)
    order = np.argsort(position, kind="stable")
    controls, treated = (order[(arm[order] == k) & (weights[order] > 0)] for k in (0, 1))
    if not len(controls):
        raise InputError("No untreated person has a positive weight, so nobody can be matched.")
    offered, wanted = position[controls], position[treated]
    if replace:
        start, stop = _nearest(offered, wanted, min(neighbours, len(controls)), width)
    else:
        start, stop = _greedy_pairs(offered.tolist(), wanted.tolist(), width)
    found = stop > start
    windows = start[found], stop[found]
    return Matching(treated[found], controls, *windows, treated[~found], width, weights)


def _nearest(
    offered: np.ndarray, wanted: np.ndarray, k: int, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """A run of k moves up by one each time `wanted` passes the middle of its two ends."""
    first = np.searchsorted((offered[:-k] + offered[k:]) / 2, wanted)
    low = np.maximum(offered[first], wanted - width)
    high = np.minimum(offered[first + k - 1], wanted + width)
    return np.searchsorted(offered, low, "left"), np.searchsorted(offered, high, "right")


def _greedy_pairs(
    offered: list[float], wanted: list[float], width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Going down, the nearest free controls are the tops of two stacks, one on either side."""
    below, above = list(range(len(offered))), []
    start, stop = np.zeros((2, len(wanted)), np.intp)
    for i in reversed(range(len(wanted))):
        while below and offered[below[-1]] > wanted[i]:
            above.append(below.pop())
        up, down = (abs(offered[s[-1]] - wanted[i]) if s else np.inf for s in (above, below))
        if (above or below) and min(up, down) <= width:
            start[i] = (above if up < down else below).pop()
            stop[i] = start[i] + 1
    return start, stop
