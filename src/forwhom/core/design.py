"""The sampling design: weights, clusters and strata, and the one variance routine."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Design:
    """How the rows were sampled. Make one with `Design.of`.

    Weights average 1. Clusters and strata are codes from 0; without clusters, each row is its own.
    """

    weights: np.ndarray
    clusters: np.ndarray
    strata: np.ndarray
    index: pd.Index | None = None  # the labels of the user's rows, if they had any
    empty_clusters: np.ndarray | None = None  # by row: its stratum's clusters with no one eligible

    @classmethod
    def of(cls, n: int, weights: Any = None, cluster: Any = None, strata: Any = None) -> Self:
        """Cluster labels count within their stratum, as national surveys number them."""
        stratum = np.zeros(n, np.intp) if strata is None else _codes(strata, n, "strata")
        unit = np.arange(n) if cluster is None else _codes(cluster, n, "cluster")
        if strata is not None:
            unit = pd.factorize(stratum * n + unit)[0]
        return cls(np.ones(n) if weights is None else _weights(weights, n), unit, stratum)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def n_clusters(self) -> int:
        return int(self.clusters.max(initial=-1)) + 1

    @cached_property
    def cluster_strata(self) -> np.ndarray:
        """The stratum of each cluster."""
        strata = np.zeros(self.n_clusters, np.intp)
        strata[self.clusters] = self.strata
        return strata

    @property
    def is_clustered(self) -> bool:
        return self.n_clusters < len(self)

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights) > 0)

    def take(self, rows: np.ndarray) -> Design:
        """The design of a subsample. For a subgroup's interval, use `where=` instead."""
        weights = self.weights[rows]
        taken = Design.of(len(weights), weights, self.clusters[rows], self.strata[rows])
        index, empty = self.index, self.empty_clusters
        return replace(
            taken,
            index=None if index is None else index[rows],
            empty_clusters=None if empty is None else empty[rows],
        )

    def count_clusters(self, where: np.ndarray) -> int:
        """How many clusters hold any of these rows."""
        return int(np.count_nonzero(np.bincount(self.clusters[where])))

    def degrees_of_freedom(self, where: np.ndarray | None = None) -> int:
        """Clusters less strata, among those that hold any of the rows."""
        present = np.ones(self.n_clusters, bool)
        if where is not None:
            present = np.bincount(self.clusters[where], minlength=self.n_clusters) > 0
        n_strata = np.count_nonzero(np.bincount(self.cluster_strata[present]))
        return max(int(present.sum() - n_strata), 1)

    def covariance(self, influence: np.ndarray) -> np.ndarray:
        """Covariance of estimates whose errors are the weighted means of `influence`'s columns.

        This is the with-replacement variance between clusters within strata. A stratum's only
        cluster is compared with zero, the overall mean, which errs on the wide side.
        """
        totals = influence.reshape(len(self), -1) * (self.weights / len(self))[:, None]
        if self.is_clustered:
            totals = _sum_by(self.clusters, totals)
        strata = self.cluster_strata if self.is_clustered else self.strata
        if self.empty_clusters is not None:
            empty = np.zeros(strata.max() + 1, np.intp)
            empty[self.strata] = self.empty_clusters
            strata = np.append(strata, np.repeat(np.arange(len(empty)), empty))
            totals = np.pad(totals, [(0, empty.sum()), (0, 0)])
        sizes = np.bincount(strata)[:, None]
        means = np.where(sizes > 1, _sum_by(strata, totals) / sizes, 0.0)
        spread = (totals - means[strata]) * np.sqrt(sizes / np.maximum(sizes - 1, 1))[strata]
        return spread.T @ spread

    def estimate(
        self, value: float, influence: np.ndarray, where: np.ndarray | None = None
    ) -> Estimate:
        """A t interval around `value`. `where` marks the rows that inform it."""
        se = np.sqrt(self.covariance(influence)[0, 0])
        return Estimate.from_se(value, se, self.degrees_of_freedom(where))

    def linearize(
        self, values: np.ndarray, where: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """The weighted mean over the rows `where` (a mask, or further weights), and its influence.

        Influences add and scale like the means themselves, which gives differences and ratios.
        """
        share = np.ones(len(self)) if where is None else where / np.mean(self.weights * where)
        values = np.where(share != 0, values, 0.0)
        mean = float(np.mean(self.weights * share * values))
        return mean, share * (values - mean)

    def mean(self, values: np.ndarray, where: np.ndarray | None = None) -> Estimate:
        return self.estimate(*self.linearize(values, where), None if where is None else where > 0)

    def folds(self, n_folds: int, seed: int, balance: np.ndarray | None = None) -> np.ndarray:
        """Deal whole clusters into folds, evenly within strata and within the `balance` labels.

        Many small strata, such as matched pairs, are dealt whole. Parting them would leave no
        variation within a stratum to measure, and could part the arms.
        """
        rng, n_strata = np.random.default_rng(seed), self.strata.max() + 1
        if n_strata >= 2 * n_folds and self.n_clusters < 4 * n_strata:
            return (rng.permutation(n_strata) % n_folds)[self.strata]
        keys = [rng.random(self.n_clusters), self.cluster_strata]
        if balance is not None:
            level = np.bincount(self.clusters, balance) / np.bincount(self.clusters)
            keys.insert(1 if self.is_clustered else 2, level)
        fold = np.empty(self.n_clusters, np.intp)
        fold[np.lexsort(keys)] = np.arange(self.n_clusters) % n_folds
        return fold[self.clusters]

    def resample(self, rng: np.random.Generator) -> np.ndarray:
        """Row weights of one Rao-Wu bootstrap draw: all but one cluster, within each stratum."""
        members, first, size = self._draws
        picked = members[first + (rng.random(len(size)) * size).astype(np.intp)]
        factor = np.bincount(picked, size / np.maximum(size - 1, 1), self.n_clusters)
        return self.weights * factor[self.clusters]

    @cached_property
    def _draws(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Clusters in stratum order, and for each bootstrap draw its stratum's start and size."""
        sizes = np.bincount(self.cluster_strata)
        draws = np.maximum(sizes - 1, 1)
        members = np.argsort(self.cluster_strata, kind="stable")
        return members, np.repeat(np.cumsum(sizes) - sizes, draws), np.repeat(sizes, draws)


def _sum_by(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def _one_per_row(values: Any, n: int, role: str) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != (n,):
        raise InputError(
            f"The {role} has shape {array.shape}. Give one value for each of {n} rows."
        )
    if gaps := int(pd.isna(array).sum()):
        raise InputError(f"The {role} is missing in {gaps} rows. Fill it in or remove those rows.")
    return array


def _codes(labels: Any, n: int, role: str) -> np.ndarray:
    return pd.factorize(_one_per_row(labels, n, f"{role} label"))[0]


def _weights(values: Any, n: int) -> np.ndarray:
    weights = pd.to_numeric(_one_per_row(values, n, "weight"), errors="coerce").astype(float)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(
            f"The weight {np.asarray(values)[bad][0]} is not usable ({bad.sum()} rows like it). "
            "Weights must be finite numbers of 0 or more: correct or remove those rows."
        )
    if not weights.any():
        raise InputError("Every weight is zero. Give positive weights, or none.")
    # An exact sum does not depend on the order of the rows.
    return weights / (math.fsum(weights) / n) if np.ptp(weights) > 0 else np.ones(n)
