"""A user's tree ensemble, read from a file that another version of scikit-learn wrote.

Its private classes change between versions, but the arrays in them still say what it predicts.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_AVERAGED = ("RandomForestRegressor", "ExtraTreesRegressor")


@dataclass(frozen=True, eq=False)
class PlainTrees:
    """A `baseline` plus a sum of trees, each a column, threshold, children and value by node."""

    trees: list[tuple[np.ndarray, ...]]
    baseline: float = 0.0
    precision: str = "float32"  # in which values are compared with thresholds

    @classmethod
    def of(cls, name: str, learner: Any) -> Self | None:
        """From the attributes of the regressor of this class, if it is one that we can read."""
        if name == "DecisionTreeRegressor":
            return cls([_exact_tree(learner, 1.0)])
        if name in _AVERAGED:
            share = 1 / len(learner.estimators_)
            return cls([_exact_tree(each, share) for each in learner.estimators_])
        if name == "GradientBoostingRegressor" and learner.init is None:
            trees = [_exact_tree(each, learner.learning_rate) for (each,) in learner.estimators_]
            return cls(trees, learner.init_.constant_.item())
        if name == "HistGradientBoostingRegressor" and learner.is_categorical_ is None:
            trees = [_histogram_tree(each.nodes) for (each,) in learner._predictors]
            is_a_sum = learner.loss in ("squared_error", "absolute_error", "quantile")
            return cls(trees, learner._baseline_prediction.item(), "float64") if is_a_sum else None
        return None

    def predict(self, X: Any) -> np.ndarray:
        X, total = np.asarray(X, self.precision), np.full(len(X), self.baseline)
        for column, threshold, left, right, value in self.trees:
            node, rows = np.zeros(len(X), int), np.arange(len(X))
            for _ in left:  # no path is longer, whatever the file holds
                if not len(rows := rows[left[node[rows]] > 0]):
                    break
                at = node[rows]
                node[rows] = np.where(X[rows, column[at]] <= threshold[at], left[at], right[at])
            total += value[node]
        return total


def _exact_tree(learner: Any, share: float) -> tuple[np.ndarray, ...]:
    fields = ("feature", "threshold", "left_child", "right_child")
    return *(learner.tree_.nodes[f].copy() for f in fields), share * learner.tree_.values.ravel()


def _histogram_tree(nodes: np.ndarray) -> tuple[np.ndarray, ...]:
    fields = ("feature_idx", "num_threshold", "left", "right", "value")
    return tuple(nodes[field].copy() for field in fields)
