"""Clusters as a covariate, since hospitals that prescribe differently may also fare differently."""

import numpy as np

from forwhom.cohort.indicators import MAX_LEVELS
from forwhom.data.features import Column, Features
from forwhom.strategies.periods import Periods

LEAST_MIXED = 0.5  # of people, in clusters that hold both treated and untreated


def place_covariate(periods: Periods) -> Features | None:
    """The cluster itself if there are few, and otherwise how readily its other people start.

    Where the cluster all but decides the treatment, it cannot be adjusted for.
    """
    entrants, clusters = periods.entrants, periods.entrants.design.clusters
    begun = np.bincount(clusters, periods.treated[periods.slices[0]]) / np.bincount(clusters)
    ever = np.bincount(clusters, np.isfinite(entrants.started))
    if (
        not entrants.design.is_clustered
        or ((ever > 0) & (begun < 1))[clusters].mean() < LEAST_MIXED
    ):
        return None
    if len(begun) <= MAX_LEVELS:
        levels = tuple(map(str, range(len(begun))))
        return Features((Column("(cluster)", "the cluster", levels),), 1.0 * clusters[:, None])
    could = ~periods.was_treated
    starts, chances = (
        np.bincount(periods.person, each) for each in (could & periods.treated, could)
    )
    starts, chances = (np.bincount(clusters, own)[clusters] - own for own in (starts, chances))
    rate = (starts + 1) / (chances + chances.sum() / max(starts.sum(), 1))
    return Features((Column("(cluster)", "the cluster's rate of starting"),), np.log(rate)[:, None])
