"""The honest causal tree: grown and pruned on some people's scores, and judged on others'."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from forwhom.adjust.scores import Contrast, Scores, one_contrast
from forwhom.cohort.fitting import one_per_row
from forwhom.cohort.tree import Node
from forwhom.core.multiplicity import Correction
from forwhom.core.parallel import parallel_map, serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import derive, generator
from forwhom.data.features import Column, Features
from forwhom.forest.splits import Grid, Splits
from forwhom.subgroups.compare import GroupEffects, arm_members, compare_groups
from forwhom.subgroups.ranges import Grouping

MAX_BINS, MAX_LEVELS = 32, 5
FOLDS, RESAMPLES = 5, 50
SAME_SPLIT = 0.25  # two splits are alike if they disagree on less of the smaller side than this
# Penalties for each split, as shares of the best split's gain. The first leaves only the root.
PENALTIES = np.append(np.inf, np.geomspace(1.0, 1e-3, 31) * 0.999)


@dataclass(frozen=True)
class Recurrence:
    """The share of resamples whose tree splits the same covariate, and at much the same place."""

    split: str
    same_covariate: float
    same_split: float


@dataclass(frozen=True, eq=False, repr=False)
class CausalTree(Result):
    """`leaves` has the confirmation people's effects, in the order of `root.leaves()`."""

    root: Node
    columns: tuple[Column, ...]
    leaves: GroupEffects
    recurrence: tuple[Recurrence, ...]

    @property
    def p_value(self) -> float:
        """The smallest corrected p-value of a difference between two leaves."""
        return min((each.corrected_p for each in self.leaves.contrasts), default=1.0)

    def apply(self, X: Any) -> np.ndarray:
        return self.root.assign(Features.like(self.columns, X))

    def to_frame(self) -> pd.DataFrame:
        return self.leaves.to_frame().assign(rule=[str(rule) for rule, _ in self.root.leaves()])


@serial_blas()
def causal_tree(
    discovery: tuple[Any, Scores],
    confirmation: tuple[Any, Scores],
    *,
    max_depth: int = 3,
    min_per_arm: int = 25,
    min_size: int = 11,
    correction: Correction = "romano-wolf",
    seed: int = 0,
    n_jobs: int | None = -1,
) -> CausalTree:
    """Grow a tree of subgroups on some people, and estimate their effects on others.

    Parameters
    ----------
    discovery : tuple
        The covariates and scores on which the tree is grown.
    confirmation : tuple
        Those of other people, whom no model behind the first has seen.
    max_depth : int, default 3
        The most splits between the root and a leaf.
    min_per_arm : int, default 25
        The fewest people of each arm in a leaf.
    min_size : int, default 11
        The fewest people for whom an effect is given.
    correction : {"romano-wolf", "holm", "bonferroni"}, default "romano-wolf"
        How p-values allow for their number.
    seed : int, default 0
        The same seed gives the same numbers.
    n_jobs : int, default -1
        Threads to use, or -1 for every core. It changes no number.

    Returns
    -------
    CausalTree
        The leaves' rules and effects.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> model = fw.DRLearner(propensity_model=0.5)
    >>> first = X[:150], model.fit(X[:150], y[:150], w[:150]).scores_
    >>> second = X[150:], model.fit(X[150:], y[150:], w[150:]).scores_
    >>> tree = fw.causal_tree(first, second)
    """
    for X, own in (discovery, confirmation):
        check_row_order(scores=own, X=X)
    features = Features.of(discovery[0])
    scores, (held_out, held_scores) = one_contrast(discovery[1]), confirmation
    held_out = Features.like(features.columns, held_out)
    one_per_row(scores.outcome, features, "The discovery scores")
    one_per_row(held_scores.outcome, held_out, "The confirmation scores")
    caution = 1 + len(scores) / len(held_scores)
    grower = _Grower.of(features, scores, max_depth, max(min_per_arm, min_size / 2, 1), caution)
    tree = grower.cross_validated(seed, n_jobs)
    root = tree.node()
    labels = tuple(f"Group {k + 1}" for k in range(len(root.leaves())))
    grouping = Grouping("Leaf", labels, root.assign(held_out))
    leaves = compare_groups(held_scores, grouping, correction, seed, min_size)
    return CausalTree(root, features.columns, leaves, grower.recurrence(tree, seed, n_jobs))


@dataclass(frozen=True, eq=False)
class _Branch:
    """A node as grown. `gain` is what its split adds to the honest criterion, per person."""

    size: int
    mean: float
    gain: float = 0.0
    split: tuple[Splits, int] | None = None
    children: tuple[_Branch, ...] = ()

    def inner(self) -> list[_Branch]:
        return [self, *(b for child in self.children for b in child.inner())] if self.split else []

    def pruned(self, penalty: float) -> _Branch:
        """The subtree with the most gain, when each split costs `penalty`."""
        tree = replace(self, children=tuple(child.pruned(penalty) for child in self.children))
        pays = sum(branch.gain - penalty for branch in tree.inner()) > 0
        return tree if pays else _Branch(self.size, self.mean)

    def predict(self, cells: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
        if self.split is None:
            out[rows] = self.mean
            return
        splits, step = self.split
        for child, side in zip(self.children, splits.divide(step, cells, rows), strict=True):
            child.predict(cells, side, out)

    def node(self) -> Node:
        conditions = self.split[0].conditions(self.split[1]) if self.split else ()
        return Node(self.size, 0, conditions, tuple(child.node() for child in self.children))


@dataclass(frozen=True, eq=False)
class _Grower:
    scores: Contrast
    excess: np.ndarray
    arms: np.ndarray
    splits: Splits
    cells: np.ndarray
    max_depth: int
    min_per_arm: float
    caution: float

    @classmethod
    def of(cls, features: Features, scores: Contrast, *settings: Any) -> Self:
        grid, excess = Grid.fit(features, MAX_BINS), scores.design.linearize(scores.effect)[1]
        splits = Splits.of(grid, MAX_LEVELS)
        return cls(scores, excess, arm_members(scores), splits, grid.cells(features), *settings)

    def grow(self, weights: np.ndarray) -> _Branch:
        w, y = weights / (weights.sum() or 1.0), self.excess
        values = np.column_stack([w, w * y, w * w, w * w * y, (w * y) ** 2, *self.arms])
        return self._branch(np.ascontiguousarray(values), np.flatnonzero(weights), self.max_depth)

    def _branch(self, values: np.ndarray, rows: np.ndarray, depth: int) -> _Branch:
        leaf = _Branch(len(rows), values[rows, 1].sum() / (values[rows, 0].sum() or 1.0))
        if depth == 0 or len(rows) < 4 * self.min_per_arm:
            return leaf
        splits, totals = self.splits, self.splits.grid.totals(self.cells, values, rows)
        if splits.alone:
            means = totals[:, 1] / np.where(totals[:, 0] > 0, totals[:, 0], 1.0)
            splits = Splits.of(splits.grid, MAX_LEVELS, [means])
        left = splits.left_sums(totals)
        right = left[0] - left
        steps = np.flatnonzero(np.minimum(left, right)[:, -2:].min(axis=1) >= self.min_per_arm)
        gains = self._worth(left[steps]) + self._worth(right[steps]) - self._worth(left[:1])
        if not gains.max(initial=0.0) > 0:
            return leaf
        step = int(steps[gains.argmax()])
        sides = splits.divide(step, self.cells, rows)
        children = tuple(self._branch(values, side, depth - 1) for side in sides)
        return replace(leaf, gain=gains.max(), split=(splits, step), children=children)

    def _worth(self, sums: np.ndarray) -> np.ndarray:
        """A leaf's squared effect, less what its noise adds here and will cost on other people."""
        weight, total, w2, w2y, w2y2 = sums.T[:5]
        mean = total / weight
        return weight * mean**2 - self.caution * (w2y2 - 2 * mean * w2y + mean**2 * w2) / weight

    def cross_validated(self, seed: int, n_jobs: int | None) -> _Branch:
        """The simplest pruning with a held-out error within half a standard error of the least."""
        design = self.scores.design
        whole = self.grow(design.weights)
        if whole.split is None:
            return whole
        penalties = PENALTIES * max(branch.gain for branch in whole.inner())
        folds = design.folds(FOLDS, derive(seed, "pruning"))
        trees = parallel_map(
            lambda k: self.grow(design.weights * (folds != k)), range(FOLDS), n_jobs
        )
        predicted = np.empty((len(penalties), len(folds)))
        for k, tree in enumerate(trees):
            for penalty, out in zip(penalties, predicted, strict=True):
                tree.pruned(penalty).predict(self.cells, np.flatnonzero(folds == k), out)
        losses = (self.excess - predicted) ** 2
        least = losses[np.argmin((losses * design.weights).sum(axis=1))]
        shortfalls = (design.mean(loss - least) for loss in losses)
        chosen = next(k for k, each in enumerate(shortfalls) if each.estimate <= each.se / 2)
        return whole.pruned(penalties[chosen])

    def recurrence(self, tree: _Branch, seed: int, n_jobs: int | None) -> tuple[Recurrence, ...]:
        """Regrow on bootstrap resamples, to at most as many splits, and look for each split."""
        own = [branch.split for branch in tree.inner() if branch.split]
        if not own:
            return ()
        sizes = np.bincount(self.cells.ravel(), minlength=self.splits.grid.n_cells)

        def found(draw: int) -> np.ndarray:
            other = self.grow(self.scores.design.resample(generator(seed, "resample", draw)))
            penalty = 1e-3 * other.gain
            while len(other.inner()) > len(own):
                other = other.pruned(penalty := 1.2 * penalty)
            again = [branch.split for branch in other.inner() if branch.split]
            return np.array(
                [min((_apart(a, b, sizes) for b in again), default=np.inf) for a in own]
            )

        best = np.array(parallel_map(found, range(RESAMPLES), n_jobs))
        texts = (str(splits.conditions(step)[1]) for splits, step in own)
        shares = (best < np.inf).mean(axis=0).tolist(), (best < SAME_SPLIT).mean(axis=0).tolist()
        return tuple(Recurrence(*each) for each in zip(texts, *shares, strict=True))


def _apart(one: tuple[Splits, int], other: tuple[Splits, int], sizes: np.ndarray) -> float:
    """The people whom two splits of a column part differently, over the first's smaller side."""
    if one[0].column[one[1]] != other[0].column[other[1]]:
        return np.inf
    left, other_left = one[0].left_cells(one[1]), other[0].left_cells(other[1])
    differ, side = sizes[left != other_left].sum(), sizes[left].sum()
    return min(differ, sizes[0] - differ) / min(side, sizes[0] - side)
