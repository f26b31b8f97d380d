"""The trees of a fitted histogram booster as plain arrays, which outlive scikit-learn's classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import expit

from forwhom.core.jit import kernel

N_CODES = 64  # so that one integer holds a bit for each
_BLOCK_ROWS = 256


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """Trees that read bin numbers under `N_CODES`, with the nodes of all in one list.

    A node sends code c of its `column` to `children[node, bit c of goes_right]`. A leaf is its own
    child, so that every row can take the same number of steps, the tree's depth, with no branch.
    """

    roots: np.ndarray
    depths: np.ndarray
    column: np.ndarray
    goes_right: np.ndarray
    children: np.ndarray
    value: np.ndarray
    baseline: float
    is_log_odds: bool

    @classmethod
    def of(cls, booster: Any) -> Self:
        """From scikit-learn's booster, or its attributes as a format 1 model file holds them.

        It has no public view of its trees. The tests compare our predictions with its own.
        """
        trees = [tree for (tree,) in booster._predictors]
        columns, seen = _columns_and_categories(booster)
        sizes = [len(tree.nodes) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = np.concatenate([tree.nodes for tree in trees])
        is_leaf = nodes["is_leaf"] > 0
        children = np.column_stack([nodes["left"], nodes["right"]]) + roots.repeat(sizes)[:, None]
        children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
        if children.max() >= len(nodes):
            raise ValueError("a tree points past its nodes")
        left = np.concatenate([_goes_left(tree, seen) for tree in trees])
        return cls(
            roots.astype(np.uint32),
            np.maximum.reduceat(nodes["depth"], roots).astype(np.uint32),
            columns[nodes["feature_idx"]].astype(np.uint32),
            np.packbits(~left, axis=1, bitorder="little").view("<u8").ravel(),
            children.astype(np.uint32),
            nodes["value"].astype(float),
            float(booster._baseline_prediction.item()),
            booster.loss == "log_loss",
        )

    def predict(self, codes: np.ndarray) -> np.ndarray:
        """The mean, from bin numbers as bytes, rows by columns."""
        if self.column.max() >= codes.shape[1]:
            raise ValueError("a tree reads a column that is not there")
        total = np.full(len(codes), self.baseline)
        nodes = (self.column, self.goes_right, self.children, self.value)
        _add_trees(codes, self.roots, self.depths, nodes, total)
        return expit(total) if self.is_log_odds else total


def _columns_and_categories(booster: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    """The booster puts its categorical columns first, and numbers the codes that it saw in each."""
    if booster.is_categorical_ is None:
        return np.arange(booster.n_features_in_), []
    encoder = booster._preprocessor.transformers_[0][1]
    return np.argsort(~booster.is_categorical_, kind="stable"), encoder.categories_


def _goes_left(tree: Any, seen: list[np.ndarray]) -> np.ndarray:
    """Nodes by codes."""
    nodes = tree.nodes
    left = np.arange(N_CODES) <= nodes["num_threshold"][:, None]
    for k in np.flatnonzero(nodes["is_categorical"]):
        codes = seen[nodes["feature_idx"][k]].astype(int)
        words = tree.raw_left_cat_bitsets[nodes["bitset_idx"][k]].astype("<u4")
        left[k] = nodes["missing_go_to_left"][k]  # where a code that it never saw goes
        left[k, codes] = np.unpackbits(words.view(np.uint8), bitorder="little")[: len(codes)]
    return left


@kernel
def _add_trees(
    codes: np.ndarray, roots: np.ndarray, depths: np.ndarray, nodes: tuple, total: np.ndarray
) -> None:
    column, goes_right, children, value = nodes
    at = np.empty(_BLOCK_ROWS, np.uint32)
    for first in range(0, len(codes), _BLOCK_ROWS):
        block, sums = codes[first : first + _BLOCK_ROWS], total[first : first + _BLOCK_ROWS]
        for tree in range(len(roots)):
            at[:] = roots[tree]
            for _ in range(depths[tree]):
                for i in range(len(block)):
                    node = at[i]
                    side = goes_right[node] >> np.uint64(block[i, column[node]]) & np.uint64(1)
                    at[i] = children[node, side]
            for i in range(len(block)):
                sums[i] += value[at[i]]
