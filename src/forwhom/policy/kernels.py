"""The loops of the exact search. Two levels of a tree need only sums over pairs of splits.

Sums have one channel for each action after the first, holding its reward less the first one's.
With a minimum leaf size, the last channel counts rows.
"""

import numpy as np

from forwhom.core.jit import kernel


@kernel
def add_pairs(
    pairs: np.ndarray, cells: np.ndarray, values: np.ndarray, rows: np.ndarray, sign: float,
    low: int, high: int, skipped: int,
) -> None:  # fmt: skip
    """Add rows to `pairs[cell, channel, cell]`, or take them out, for every two of their cells.

    The first cell is 0 or of a column from `low` up to `high`, numbered without those `skipped`.
    """
    for i in rows:
        own = cells[i]
        for c in range(values.shape[1]):
            value = sign * values[i, c]
            for j in range(low, high + 1):
                line = pairs[0 if j == low else np.int64(own[j]) - skipped, c]
                for k in range(len(own)):
                    line[own[k]] += value


@kernel
def fill_corners(
    corners: np.ndarray, pairs: np.ndarray, own_cell: np.ndarray, own_sign: np.ndarray,
    starts_walk: np.ndarray, cell: np.ndarray, sign: np.ndarray, bounds: np.ndarray,
) -> None:  # fmt: skip
    """`corners[s, channel, t]` becomes the sum over people left of both own split s and split t."""
    left = np.empty(pairs.shape[2])
    for c in range(pairs.shape[1]):
        for s in range(len(own_cell)):
            if starts_walk[s]:
                left[:] = 0.0
            moved, direction, line = pairs[own_cell[s], c], own_sign[s], corners[s, c]
            for u in range(len(left)):
                left[u] += direction * moved[u]
            for other in range(len(bounds) - 1):
                total = 0.0
                for t in range(np.uint64(bounds[other]), np.uint64(bounds[other + 1])):
                    total += sign[t] * left[cell[t]]
                    line[t] = total


@kernel
def best_stumps(corners: np.ndarray, min_leaf: int) -> np.ndarray:
    """The reward of the best single split of the left, and of the right, of each first split.

    The inner loops run across first splits, which are independent, so that they vectorise.
    An empty leaf is allowed: it stands for a split not made.
    """
    n_channels, n_splits = corners.shape[1:]
    n_rewards = n_channels - (min_leaf > 1)
    best = np.full((2, n_splits), -np.inf)
    leaves = np.empty((4, n_splits))
    left, right = best[0], best[1]
    ll, lr, rl, rr = leaves[0], leaves[1], leaves[2], leaves[3]
    for s in range(len(corners)):
        if n_channels == 1:
            both, first = corners[s, 0], corners[0, 0]
            second, rest = both[0], first[0] - both[0]
            for t in range(n_splits):
                a, b = both[t], first[t] - both[t]
                left[t] = _max(left[t], _max(a, 0.0) + _max(b, 0.0))
                right[t] = _max(right[t], _max(second - a, 0.0) + _max(rest - b, 0.0))
            continue
        leaves[:] = 0.0
        for c in range(n_rewards):
            both, first = corners[s, c], corners[0, c]
            second, rest = both[0], first[0] - both[0]
            for t in range(n_splits):
                a, b = both[t], first[t] - both[t]
                ll[t], lr[t] = _max(ll[t], a), _max(lr[t], b)
                rl[t], rr[t] = _max(rl[t], second - a), _max(rr[t], rest - b)
        both, first = corners[s, n_channels - 1], corners[0, n_channels - 1]
        second, rest = both[0], first[0] - both[0]
        least = float(min_leaf) if min_leaf > 1 else 0.0
        for t in range(n_splits):
            a, b = both[t], first[t] - both[t]
            bad_left = _small(a, least) | _small(b, least)
            bad_right = _small(second - a, least) | _small(rest - b, least)
            left[t] = _max(left[t], (ll[t] + lr[t]) + (-np.inf if bad_left else 0.0))
            right[t] = _max(right[t], (rl[t] + rr[t]) + (-np.inf if bad_right else 0.0))
    return best


@kernel
def best_two(rewards: np.ndarray) -> tuple[int, int]:
    """The two columns that earn the most when each row takes the better of them."""
    best, chosen = -np.inf, (0, 0)
    totals = np.empty(rewards.shape[1])
    for one in range(len(totals)):
        totals[:] = 0.0
        for row in range(len(rewards)):
            line, own = rewards[row], rewards[row, one]
            for other in range(one + 1):
                totals[other] += _max(line[other], own)
        for other in range(one + 1):
            if totals[other] > best:
                best, chosen = totals[other], (one, other)
    return chosen


@kernel
def _max(a: float, b: float) -> float:
    # Unlike the built-in, this compiles to one vector instruction.
    return a if a > b else b


@kernel
def _small(count: float, least: float) -> bool:
    return (count > 0) & (count < least)
