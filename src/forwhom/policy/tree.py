"""The policy tree: a few readable rules for who gets which action."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from forwhom.cohort.bins import MAX_BINS
from forwhom.cohort.fitting import TableEstimator, remember_columns
from forwhom.cohort.order import column_order
from forwhom.cohort.tree import Node
from forwhom.core.arguments import check_count
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.data.features import Features, as_table
from forwhom.files.columns import as_frame, numbers
from forwhom.forest.splits import Grid
from forwhom.policy import budget, search
from forwhom.policy.effort import MAX_LEVELS, Effort


@dataclass(frozen=True, eq=False, repr=False)
class PolicyRules(Result):
    """A fitted tree and the names of its actions. As text, it is one sentence for each leaf."""

    root: Node
    actions: tuple[str, ...]

    def sentences(self) -> list[str]:
        if not self.root.children:
            return [f"For everyone: {self.actions[self.root.action]}."]
        return [f"If {rule}: {self.actions[leaf.action]}." for rule, leaf in self.root.leaves()]

    def to_frame(self) -> pd.DataFrame:
        leaves = self.root.leaves()
        rows = [(str(rule), self.actions[leaf.action], leaf.size) for rule, leaf in leaves]
        return pd.DataFrame(rows, columns=["rule", "action", "rows"])

    def __repr__(self) -> str:
        return "\n".join(self.sentences())


class PolicyTree(TableEstimator):
    """The tree with the highest total reward: exact to depth 3, and by look-ahead beyond.

    Parameters
    ----------
    depth : int, default 2
        The most splits between the root and a leaf.
    min_leaf_size : int, default 1
        The fewest rows in a leaf.
    cost : float or list of float, default 0.0
        Taken from the reward of every action but the first; or one figure for each action.
    budget : float, optional
        The largest weighted share of the rows that may get any action but the first. Where it
        binds, the tree is exact to depth 2.
    max_bins : int, default 32
        A column with more values than this is cut at as many quantiles.
    max_levels : int, optional
        A category with up to this many levels is split in every possible way. By default it is as
        many as add little to the wait, and at least 5. A wider category tries the sets that are
        best one or two levels above the leaves, and each level alone.
    max_seconds : float, default 600.0
        A search that would take longer on one core is refused at once.
    n_jobs : int, default -1
        Threads to use, or -1 for every core. It changes no number.

    Attributes
    ----------
    rules_ : PolicyRules
        The tree, as sentences, a table and a diagram.
    exact_ : bool
        Whether no tree on the data's own values does better. If not, `caveats_` says why.
    grid_ : dict
        The cuts tried, for each column that has more than `max_bins` values.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"age": [40, 50, 70, 80]})
    >>> rewards = pd.DataFrame({"wait": 0, "treat": [-1, -1, 2, 2]})
    >>> fw.PolicyTree(depth=1).fit(X, rewards).predict(X)
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        depth: int = 2,
        *,
        min_leaf_size: int = 1,
        cost: Any = 0.0,
        budget: float | None = None,
        max_bins: int = 32,
        max_levels: int | None = None,
        max_seconds: float = 600.0,
        n_jobs: int | None = -1,
    ) -> None:
        self.depth = depth
        self.min_leaf_size = min_leaf_size
        self.cost = cost
        self.budget = budget
        self.max_bins = max_bins
        self.max_levels = max_levels
        self.max_seconds = max_seconds
        self.n_jobs = n_jobs

    def fit(self, X: Any, rewards: Any, sample_weight: Any = None) -> Self:
        """`rewards` are rows by actions, larger being better. Column names name the actions."""
        self._check_settings()
        check_row_order(X=X, rewards=rewards, sample_weight=sample_weight)
        given = Features.of(X)
        features = given.select(column_order(given))  # which decides between equally good trees
        actions, net = self._net_rewards(rewards, len(features))
        weights = Design.of(len(features), sample_weight).weights
        rows, grid = np.flatnonzero(weights), Grid.fit(features, self.max_bins)
        channels = len(actions) - 1 + (2 if self.budget else self.min_leaf_size > 1)
        effort = Effort(grid, len(rows), self.depth, channels, len(actions))
        levels = self.max_levels or effort.affordable_levels()
        threads = effort.threads(levels, self.max_seconds, self.n_jobs)
        gains = (net[:, 1:] - net[:, :1]) * weights[:, None]
        least = min(int(self.min_leaf_size), len(rows))
        free = search.Search(grid, grid.cells(features), gains, least, levels, threads)
        root = free.tree(rows, self.depth)
        bound = budget.BudgetSearch(free, features, weights)
        # The margin forgives rounding, so that a budget of 0.3 admits 3 people of 10.
        limit = (self.budget or np.inf) * len(weights) * (1 + 1e-12)
        if binds := self.budget is not None and bound.spent(root, rows) > limit:
            root = bound.tree(rows, self.depth, limit)
        self.rules_ = PolicyRules(root, actions)
        remember_columns(self, given)
        self._state_limits(features, grid, levels, binds)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's action, as a position among the columns of the rewards."""
        features = self._new_rows(X)
        return self.rules_.root.actions(features)

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf, as a position among the rules."""
        features = self._new_rows(X)
        return self.rules_.root.assign(features)

    def score(self, X: Any, rewards: Any, sample_weight: Any = None) -> float:
        """The mean reward, less costs. On the rows that the tree was fitted on, it flatters."""
        check_row_order(X=X, rewards=rewards, sample_weight=sample_weight)
        chosen = self.predict(X)
        net = self._net_rewards(rewards, len(chosen))[1]
        weights = Design.of(len(chosen), sample_weight).weights
        return float(np.mean(weights * net[np.arange(len(chosen)), chosen]))

    def plot(self, ax: Any = None) -> Any:
        check_is_fitted(self)
        return self.rules_.plot(ax)

    def _check_settings(self) -> None:
        check_count("depth", self.depth, 0, 20)
        check_count("min_leaf_size", self.min_leaf_size)
        check_count("max_bins", self.max_bins, 2, MAX_BINS)
        if self.max_levels is not None:
            check_count("max_levels", self.max_levels, 2, MAX_LEVELS)
        if self.budget is not None and not (isinstance(self.budget, Real) and 0 < self.budget <= 1):
            raise InputError(f"The budget is {self.budget!r}. Give a share above 0 and up to 1.")

    def _net_rewards(self, rewards: Any, n_rows: int) -> tuple[tuple[str, ...], np.ndarray]:
        shape = np.shape(rewards := as_frame(rewards))
        if len(shape) != 2 or shape[0] != n_rows or shape[1] < 2 or not n_rows:
            raise InputError(
                f"The rewards have shape {shape}, and X has {n_rows} rows. Give one row for each "
                "person and a column for each of two or more actions."
            )
        table = as_table(rewards, [f"action {k}" for k in range(shape[1])])
        values = np.column_stack([numbers(table[name]) for name in table])
        if gaps := int(np.isnan(values).any(axis=1).sum()):
            raise InputError(f"Rewards are missing in {gaps} rows. Give one for every action.")
        return tuple(table.columns), values - action_costs(self.cost, shape[1])

    def _state_limits(self, features: Features, grid: Grid, levels: int, binds: bool) -> None:
        self.grid_, caveats = {}, []
        wide = grid.bins.nominal & (np.diff(grid.starts) > levels)
        # Unconstrained, the best set of levels is found without trying each, up to a point.
        is_solved = self.depth <= 1 or (self.depth == 2 and wide.sum() == 1)
        wide &= not is_solved or self.min_leaf_size > 1 or binds
        for j, column in enumerate(features.columns):
            values = features.values[:, j]
            if len(pd.unique(values)) - grid.bins.gaps[j] > self.max_bins:
                self.grid_[column.name] = grid.bins.maps[j]
                caveats.append(
                    f"{column.label} was put in at most {self.max_bins} bins (max_bins)."
                )
            if wide[j]:
                caveats.append(f"Not every set of {column.label}'s levels was tried (max_levels).")
        if self.depth > (exact_to := (budget if binds else search).EXACT_DEPTH):
            caveats.append(f"Beyond depth {exact_to}, splits were chosen by look-ahead.")
        self.caveats_, self.exact_ = tuple(caveats), not caveats


def action_costs(cost: Any, n_actions: int) -> np.ndarray:
    """One cost for each action. A single figure applies to every action but the first."""
    costs = pd.to_numeric(np.ravel(cost), errors="coerce").astype(float)
    if np.ndim(cost) == 0:
        costs = np.append(0.0, costs.repeat(n_actions - 1))
    if len(costs) != n_actions or not np.isfinite(costs).all():
        raise InputError(f"The cost is {cost!r}. Give one number, or one for each of {n_actions}.")
    return costs
