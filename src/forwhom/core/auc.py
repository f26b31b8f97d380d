"""The area under the ROC curve, with DeLong's influence under the sampling design."""

import numpy as np

from forwhom.core.design import Design


def linearized_auc(
    risk: np.ndarray,
    cases: np.ndarray,
    controls: np.ndarray,
    design: Design,
    within: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """The chance that a case has more `risk` than a control, ties counting half, and its influence.

    `cases` and `controls` are masks, or further weights such as those for censoring. With `within`,
    only people of the same label are compared, as when each fold has a model of its own.
    """
    of_cases, of_controls = design.weights * cases, design.weights * controls
    outranks, outranked = np.empty((2, len(risk)))
    for rows in [slice(None)] if within is None else [within == k for k in np.unique(within)]:
        tier = np.unique(risk[rows], return_inverse=True)[1]
        outranks[rows] = _share_below(tier, of_controls[rows])
        outranked[rows] = 1 - _share_below(tier, of_cases[rows])
    area, influence = design.linearize(outranks, cases)
    return area, influence + design.linearize(outranked, controls)[1]


def _share_below(tier: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's mid-rank among the weights, as a share. It is a half if they are all 0."""
    mass = np.bincount(tier, weights)
    if not mass.any():
        return np.full(len(tier), 0.5)
    return ((np.cumsum(mass) - mass / 2) / mass.sum())[tier]
