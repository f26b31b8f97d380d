"""The best tree that treats no more than a given weight of people.

Any action but the first is a treatment. Two levels are solved exactly. A deeper tree starts from
those, and each side in turn is solved again with what the other leaves of the budget.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forwhom.cohort.tree import Node
from forwhom.data.features import Features
from forwhom.forest.splits import Splits
from forwhom.policy.bands import Band
from forwhom.policy.search import Search

EXACT_DEPTH = 2

# Whom a last split treats: neither part, its left, its right, or both.
_CHOICES = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


@dataclass(frozen=True, eq=False)
class BudgetSearch:
    search: Search
    features: Features
    weights: np.ndarray

    @cached_property
    def values(self) -> np.ndarray:
        """The channels: each treatment's gain, then weight, then a count of rows."""
        columns = [self.search.gains, self.weights, np.ones(len(self.weights))]
        return np.ascontiguousarray(np.column_stack(columns))

    def spent(self, tree: Node, rows: np.ndarray) -> float:
        return float(self.weights[rows[tree.actions(self.features)[rows] > 0]].sum())

    def tree(self, rows: np.ndarray, depth: int, limit: float) -> Node:
        if depth == 0:  # Only a tree over budget comes here, and a lone leaf has one way down.
            return Node(len(rows))
        if depth <= EXACT_DEPTH:
            return self._exact(rows, depth, limit)
        start = self.tree(rows, depth - 1, limit)
        if not start.children:
            return start
        goes_left = start.goes_left(self.features)[rows]
        sides, children = (rows[goes_left], rows[~goes_left]), list(start.children)
        for k in (0, 1):
            rest = limit - self.spent(children[1 - k], sides[1 - k])
            tried = children[k], self.tree(sides[k], depth - 1, max(rest, 0.0))
            children[k] = max(tried, key=lambda tree: self._earned(tree, sides[k]))
        return Node.join(start.conditions, *children)

    def _earned(self, tree: Node, rows: np.ndarray) -> float:
        actions = tree.actions(self.features)[rows]
        return float(self.search.gains[rows[actions > 0], actions[actions > 0] - 1].sum())

    def _exact(self, rows: np.ndarray, depth: int, limit: float) -> Node:
        search = self.search
        splits = Splits.of(search.grid, search.max_levels, search.rank_levels(rows))
        if depth == 1:
            left = splits.left_sums(search.grid.totals(search.cells, self.values, rows))
            option, _, gain = self._options(left.T, limit)
            return self._stump(splits, rows, option[gain.argmax()])
        best, chosen = -np.inf, (0, 0, 0)
        for band in Band.covering(splits):
            corners = band.sums(search.cells, self.values, rows, search.n_jobs)
            for step, left in zip(band.steps, corners, strict=True):
                total, one, other = self._share_out(left, corners[0] - left, limit)
                if total > best + search.tolerance:
                    best, chosen = total, (step, one, other)
        step, *options = chosen
        if step == 0:
            return self._stump(splits, rows, options[0])
        sides = zip(splits.divide(step, search.cells, rows), options, strict=True)
        return Node.join(splits.conditions(step), *(self._stump(splits, *side) for side in sides))

    def _options(self, left: np.ndarray, limit: float) -> tuple[np.ndarray, ...]:
        """Number, cost and gain of each affordable last split, from sums by channel and split."""
        parts = np.array([left, left[:, :1] - left])
        cost = (parts[:, -2].T @ _CHOICES.T).ravel()
        gain = (parts[:, :-2].max(axis=1).T @ _CHOICES.T).ravel()
        allowed = self.search.allows(parts[:, -1]).all(axis=0).repeat(len(_CHOICES))
        useful = gain > self.search.tolerance
        useful[0] = True
        kept = np.flatnonzero(allowed & useful & (cost <= limit))
        return kept, cost[kept], gain[kept]

    def _share_out(
        self, left: np.ndarray, right: np.ndarray, limit: float
    ) -> tuple[float, int, int]:
        """The best gain from an option on each side within one budget, and those two options."""
        (one, cost, gain), (other, other_cost, other_gain) = (
            self._options(side, limit) for side in (left, right)
        )
        if not len(one) or not len(other):
            return -np.inf, 0, 0
        order = np.argsort(other_cost, kind="stable")
        affordable = np.searchsorted(other_cost[order], limit - cost, side="right")
        total = gain + np.maximum.accumulate(other_gain[order])[affordable - 1]
        k = total.argmax()
        within = order[: affordable[k]]
        return total[k], one[k], other[within[other_gain[within].argmax()]]

    def _stump(self, splits: Splits, rows: np.ndarray, option: int) -> Node:
        step, choice = divmod(option, len(_CHOICES))
        leaves = [
            Node(len(part), int(treated * (1 + self.search.gains[part].sum(axis=0).argmax())))
            for part, treated in zip(
                splits.divide(step, self.search.cells, rows), _CHOICES[choice], strict=True
            )
        ]
        return Node.join(splits.conditions(step), *leaves) if step else leaves[0]
