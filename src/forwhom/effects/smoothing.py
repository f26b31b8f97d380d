"""How far a forest's effects may be off because it averages over unlike people.

A forest's variance says how its answer would move in another sample, not what it smooths away.
An additive model of what it leaves in the residuals estimates that, and how much could be hidden.
"""

import numpy as np

from forwhom.core.seeds import sample_rows
from forwhom.effects.additive import Additive, bases_of, fit_additive
from forwhom.forest.grow import Binned

SAMPLED_CELLS = 2_000_000
# What the estimated bias squared and its posterior variance add to the forest's variance. The
# second is doubled, for the interactions that an additive model cannot see.
BIAS, DOUBT = 0.75, 2.0


def fit_bias(
    binned: Binned, rest: np.ndarray, w: np.ndarray, weights: np.ndarray, seed: int
) -> Additive:
    """`rest` is the outcome's residual, less the out-of-bag effect times the treatment's, `w`."""
    rows = np.flatnonzero(weights * w)
    rows = rows[sample_rows(len(rows), max(SAMPLED_CELLS // len(binned.codes), 5000), seed)]
    codes = binned.codes[:, rows]
    bases = bases_of(Binned(binned.bins, codes))
    return fit_additive(codes, bases, rest[rows], w[rows], weights[rows])


def smoothing_variance(bias: Additive, codes: np.ndarray) -> np.ndarray:
    return BIAS * bias.predict(codes) ** 2 + DOUBT * bias.variance(codes)
