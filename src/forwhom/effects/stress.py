"""Stress tests of a ranking: placebo treatments, and what many repeats of its test add up to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from forwhom.adjust.arm_scores import aipw_scores
from forwhom.adjust.scores import Contrast
from forwhom.core.estimate import LEVEL, Estimate, estimates_frame
from forwhom.core.result import Result
from forwhom.data.features import Features
from forwhom.effects.curves import linearized_area


@dataclass(frozen=True, eq=False, repr=False)
class Repeats(Result):
    """The Qini per person in each repeat. Repeats share people, so they are no new evidence."""

    qini: tuple[Estimate, ...]

    @property
    def values(self) -> np.ndarray:
        return np.array([each.estimate for each in self.qini])

    def summary(self) -> dict[str, float]:
        """The middle 95% of the repeats, and the shares whose interval is above or holds zero."""
        lower, median, upper = np.quantile(self.values, [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2])
        return {
            "repeats": len(self.qini),
            "median": float(median),
            "lower": float(lower),
            "upper": float(upper),
            "share_above_zero": float(np.mean([each.lower > 0 for each in self.qini])),
            "share_holding_zero": float(np.mean([e.lower <= 0 <= e.upper for e in self.qini])),
        }

    def to_frame(self) -> pd.DataFrame:
        return estimates_frame(dict(enumerate(self.qini)))


def retest(
    model: Any, learn: tuple[Features, Contrast], judge: tuple[Features, Contrast], sign: int
) -> Estimate:
    """The Qini of a fresh copy of the model. Each sample is its modifiers and its scores."""
    (modifiers, scores), fitted = judge, clone(model).fit_scores(*learn)
    area = linearized_area(sign * scores.effect, sign * fitted.predict(modifiers), scores.design)
    return scores.design.estimate(*area)


def placebo(scores: Contrast, rng: np.random.Generator) -> Contrast:
    """The scores of a coin toss in place of the treatment, by cluster if that was given by cluster.

    A coin changes nobody's expected outcome, so no model has to be fitted again.
    """
    design, n = scores.design, len(scores)
    share = float(np.mean(scores.received)) if scores.arms else 0.5
    of_cluster = np.zeros(design.n_clusters)
    of_cluster[design.clusters] = scores.received
    units = design.clusters if (of_cluster[design.clusters] == scores.received).all() else slice(n)
    heads = (rng.random(n)[units] < share) * 1.0
    expected = np.tile((scores.outcome - scores.residuals()[0])[:, None], 2)
    chances = np.tile([1 - share, share], (n, 1))
    return aipw_scores(
        scores.outcome, heads, expected, chances, design, scores.folds, scores.bounds
    )
