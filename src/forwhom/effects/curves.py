"""How well a ranking finds those who benefit: the TOC and Qini curves, and their areas.

`benefit` is a doubly robust score, signed so that more is better. `priority` ranks people, highest
first, and must come from other people's outcomes. People of equal priority share their mean.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import xlogy

from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.multiplicity import band_multiplier
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order

Area = Literal["qini", "autoc"]

POINTS = 20
# The mean of fewer scores than this has no usable interval, and says too much about each person.
MIN_PEOPLE = 30


@dataclass(frozen=True, eq=False, repr=False)
class TargetingCurves(Result):
    """What is gained by treating the top `shares` of a ranking, in the outcome's units.

    `toc` is the benefit among them less the `average` benefit. `qini` is that times the share:
    the gain per person over treating as many at random. Intervals hold at one share; `band`
    standard errors on either side hold at all of them together.
    """

    shares: np.ndarray
    toc: tuple[Estimate, ...]
    band: float
    average: Estimate
    autoc: Estimate
    qini_area: Estimate

    @property
    def qini(self) -> tuple[Estimate, ...]:
        return tuple(each.scaled(q) for each, q in zip(self.toc, self.shares, strict=True))

    def curve(self, kind: Literal["toc", "qini"]) -> pd.DataFrame:
        """One curve by share, with its pointwise interval and its simultaneous band."""
        table = estimates_frame(dict(zip(self.shares, getattr(self, kind), strict=True)))
        middle, margin = table["estimate"], self.band * table["se"]
        table = table.assign(band_lower=middle - margin, band_upper=middle + margin)
        return table.drop(columns="p_value").rename_axis("share")

    def to_frame(self) -> pd.DataFrame:
        return self.curve("toc").add_prefix("toc_").join(self.curve("qini").add_prefix("qini_"))


@serial_blas()
def targeting_curves(
    benefit: Any, priority: Any, design: Design | None = None, min_size: int = MIN_PEOPLE
) -> TargetingCurves:
    """The TOC and Qini curves of treating people in an order, with their bands.

    Parameters
    ----------
    benefit : array
        Doubly robust scores, such as `scores.effect`, signed so that more is better.
    priority : array
        The order of treating, highest first.
    design : Design, optional
        The weights, clusters and strata, such as `scores.design`.
    min_size : int, default 30
        The curves start at the first share that holds this many people.

    Returns
    -------
    TargetingCurves
        The curves and the areas under them.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> curves = fw.targeting_curves(scores.effect, people["tau"], scores.design)
    """
    check_row_order(benefit=benefit, priority=priority, design=design)
    ranking = _Ranking(benefit, priority, design)
    design = ranking.design
    shares = np.arange(1, POINTS + 1) / POINTS
    shares = shares[shares >= min(min_size / len(design), 1)]
    values, influence = np.zeros(len(shares)), np.zeros((len(design), len(shares)), order="F")
    for k, share in enumerate(shares[:-1]):
        values[k], influence[:, k] = ranking.toc(share)
    covariance, df = design.covariance(influence), design.degrees_of_freedom()
    errors = np.sqrt(np.diag(covariance))
    return TargetingCurves(
        shares,
        tuple(Estimate.from_se(*pair, df) for pair in zip(values, errors, strict=True)),
        band_multiplier(covariance, df),
        design.mean(ranking.benefit),
        design.estimate(*ranking.area("autoc")),
        design.estimate(*ranking.area("qini")),
    )


def linearized_area(
    benefit: Any, priority: Any, design: Design | None = None, kind: Area = "qini"
) -> tuple[float, np.ndarray]:
    """The area under the Qini or the TOC curve, and its influence for `Design.estimate`."""
    return _Ranking(benefit, priority, design).area(kind)


def area_difference(
    benefit: Any, first: Any, second: Any, design: Design | None = None, kind: Area = "qini"
) -> Estimate:
    """The first ranking's area less the second's, paired on the same people."""
    one, other = (_Ranking(benefit, priority, design) for priority in (first, second))
    (area, error), (other_area, other_error) = one.area(kind), other.area(kind)
    return one.design.estimate(area - other_area, error - other_error)


class _Ranking:
    """People in tiers of equal priority. Tier g spans the shares `edges[g]` to `edges[g + 1]`."""

    def __init__(self, benefit: Any, priority: Any, design: Design | None) -> None:
        self.benefit, priority = np.asarray(benefit, float), np.asarray(priority, float)
        self.design = Design.of(len(self.benefit)) if design is None else design
        for name, values in (("benefit", self.benefit), ("priority", priority)):
            if values.shape != (len(self.design),) or not np.isfinite(values).all():
                raise InputError(
                    f"The {name} must be one finite number for each of {len(self.design)} rows."
                )
        weights = self.design.weights / len(self.design)
        # People without weight join any tier, so that no tier is empty.
        priority = np.where(weights > 0, priority, priority[weights.argmax()])
        self.tier = np.unique(-priority, return_inverse=True)[1]
        self.mass = np.bincount(self.tier, weights)
        self.excess = self.design.linearize(self.benefit)[1]
        totals = np.bincount(self.tier, weights * self.excess)
        self.means = totals / self.mass
        self.edges = np.append(0.0, np.cumsum(self.mass) / self.mass.sum())
        self.gains = np.append(0.0, np.cumsum(totals))

    def area(self, kind: Area) -> tuple[float, np.ndarray]:
        """An area weighs each rank's mean benefit by `slope`, whose integral is `rise`."""
        if kind not in ("qini", "autoc"):
            raise InputError(f"There is no area {kind!r}. Use 'qini' or 'autoc'.")
        u, inner = self.edges.clip(max=1), self.edges[1:-1]
        u[-1] = 1.0
        rise = np.diff(u * (1 - u) / 2 if kind == "qini" else -xlogy(u, u))
        slope = 0.5 - inner if kind == "qini" else -np.log(inner) - 1
        # A person moves their own tier's mean, and pushes every later boundary along.
        own = (self.excess - self.means[self.tier]) * (rise / self.mass)[self.tier]
        push = -np.diff(self.means) * slope
        later = np.append(np.cumsum(push[::-1])[::-1], 0.0)
        return float(np.sum(self.means * rise)), own + later[self.tier] - np.sum(push * inner)

    def toc(self, share: float) -> tuple[float, np.ndarray]:
        if len(self.mass) == 1:
            return 0.0, np.zeros(len(self.tier))
        # The cut-off moves from sample to sample, trading people of about this benefit.
        bandwidth = min(share, 1 - share, len(self.tier) ** (-1 / 3) / 2)
        below, gain, above = np.interp(share + bandwidth * np.arange(-1, 2), self.edges, self.gains)
        marginal = (above - below) / (2 * bandwidth)
        inside = ((share - self.edges[:-1]) / self.mass).clip(0, 1)[self.tier]
        terms = (inside - share) * (self.excess - marginal)
        return gain / share, self.design.linearize(terms)[1] / share
