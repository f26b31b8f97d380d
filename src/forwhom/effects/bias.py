"""How far individual effects may be off for other reasons than noise.

A forest's variance says how its answer would move in another sample, not what it smooths away.
An additive model of what it leaves in the residuals estimates that, and how much could be hidden.
The multipliers here gave about the best interval score on the development studies.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.adjust.scores import Contrast
from forwhom.core.seeds import sample_rows
from forwhom.effects.additive import Additive, bases_of, fit_additive
from forwhom.forest.grow import Binned

SAMPLED_CELLS = 2_000_000
# What the estimated bias squared and its posterior variance add to the forest's variance. The
# second also stands for the interactions that an additive model cannot see.
SEEN, UNSEEN = 0.75, 2.25
CONFOUNDING = 5.0  # variances of the average, for each unit of `steering`
MOST_STEERING = 2.0


@dataclass(frozen=True, eq=False)
class ForestBias:
    """What the trees smoothed away, and a variance for the `confounding` that centring left."""

    smoothing: Additive
    confounding: float

    @classmethod
    def fit(cls, binned: Binned, scores: Contrast, effects: np.ndarray, seed: int) -> Self:
        """`effects` are the forest's, out of bag."""
        (y, w), design = scores.residuals(), scores.design
        rest, rows = y - effects * w, np.flatnonzero(design.weights * w)
        rows = rows[sample_rows(len(rows), max(SAMPLED_CELLS // len(binned.codes), 5000), seed)]
        sample = Binned(binned.bins, binned.codes[:, rows])
        smoothing = fit_additive(
            sample.codes, bases_of(sample), rest[rows], w[rows], design.weights[rows]
        )
        influence = w * rest / np.mean(design.weights * w * w)
        variance = float(design.covariance(influence)[0, 0])
        return cls(smoothing, CONFOUNDING * steering(scores) * variance)

    def variance(self, codes: np.ndarray) -> np.ndarray:
        """`codes` are bins, columns by rows."""
        seen, unseen = self.smoothing.predict(codes) ** 2, self.smoothing.variance(codes)
        return SEEN * seen + UNSEEN * unseen + self.confounding


def steering(scores: Contrast) -> float:
    """The treatment's variance that covariates explain, over the rest. In a trial it is 0.

    The larger it is, the more the errors of the nuisance models shift every effect alike.
    """
    weights, expected = scores.design.weights * scores.in_contrast, scores.expected_treatment
    explained = weights @ (expected - np.average(expected, weights=weights)) ** 2
    return min(float(explained / (weights @ scores.residuals()[1] ** 2)), MOST_STEERING)
