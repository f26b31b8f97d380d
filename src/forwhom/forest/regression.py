"""The honest regression forest as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import column_or_1d

from forwhom.cohort.fitting import TableEstimator, one_per_row, row_labels
from forwhom.cohort.order import row_order
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import intervals_frame
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import RandomState, to_seed
from forwhom.data.features import Features
from forwhom.files.columns import numbers
from forwhom.forest.grow import Binned, grow


class RegressionForest(RegressorMixin, TableEstimator):
    """An honest forest for a mean, with missing values, categories, weights and clusters.

    Parameters
    ----------
    n_trees : int, default 500
        The number of trees.
    min_leaf : int, default 5
        The fewest rows on either side of a split.
    oob_score : bool, default False
        Whether to keep the out-of-bag `oob_prediction_` and its R-squared, `oob_score_`.
    n_jobs : int, default -1
        Threads to use, or -1 for every core. It changes no number.
    random_state : int, default 0
        The same seed gives the same numbers.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X = people.filter(like="x")
    >>> model = fw.RegressionForest(n_trees=100).fit(X, people["y"])
    >>> list(model.predict_interval(X.head(3)))
    ['estimate', 'se', 'lower', 'upper']
    """

    def __init__(
        self,
        n_trees: int = 500,
        min_leaf: int = 5,
        oob_score: bool = False,
        n_jobs: int | None = -1,
        random_state: RandomState = 0,
    ) -> None:
        self.n_trees = n_trees
        self.min_leaf = min_leaf
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, cluster: Any = None, strata: Any = None
    ) -> Self:
        features = Features.of(X)
        if y is None:
            raise InputError("A forest requires y to be passed, but the target y is None.")
        if len(features) == 1:
            raise InputError("A forest cannot learn from one sample. Add rows.")
        check_row_order(X=X, sample_weight=sample_weight, cluster=cluster, strata=strata)
        target = numbers(one_per_row(y, X, "y"))
        column_or_1d(y, warn=True)  # scikit-learn's usual warning of a y with two dimensions
        if gaps := int(np.isnan(target).sum()):
            raise InputError(f"y is missing in {gaps} rows. Remove those rows.")
        design = Design.of(len(features), sample_weight, cluster, strata)
        features = self._choose_order(features)
        order = row_order(features, [design.weights, strata, cluster, target])
        grown = grow(
            Binned.of(features.take(order)),
            target[order],
            design.take(order),
            n_trees=self.n_trees,
            min_leaf=self.min_leaf,
            seed=to_seed(self.random_state),
            n_jobs=self.n_jobs,
        )
        self.trees_ = grown.trees
        self.feature_importances_ = self._as_given(grown.trees.importance())
        if self.oob_score:
            self.oob_prediction_ = grown.out_of_bag(self.n_jobs).estimate[np.argsort(order)]
            self.oob_score_ = r2_score(target, self.oob_prediction_, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_interval(X)["estimate"].to_numpy(copy=True)

    def predict_interval(self, X: Any) -> pd.DataFrame:
        """Estimate, standard error and 95% interval of the mean at each row."""
        features = self._new_rows(X)
        found = self.trees_.predict(self._in_fitted_order(features), self.n_jobs)
        return intervals_frame(found.estimate, np.sqrt(found.variance)).set_axis(row_labels(X))
