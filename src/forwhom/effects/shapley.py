"""Shapley values of any effect model, which add up to its real prediction.

A column that is "absent" takes the value of someone in the background population. Each draw picks
one such person and one order of the columns, and walks from them to the person explained in that
order and in its reverse. This is exact for any interaction of two columns, given that person.
Background people are picked to resemble the whole population, and what bias remains in a column is
removed by centring: over the population itself, every column's true values average zero.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from forwhom.cohort.fitting import row_labels
from forwhom.cohort.indicators import Indicators
from forwhom.core.arguments import check_count
from forwhom.core.design import Design
from forwhom.core.errors import ForwhomError, InputError
from forwhom.core.parallel import parallel_map, serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import RandomState, generator, sample_rows, to_seed
from forwhom.data.features import Features

PREDICTIONS = 300_000  # what the default number of draws aims to cost
FEWEST_DRAWS, MOST_DRAWS = 6, 400
BACKGROUND_ROWS = 1000
CELLS_PER_TASK = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Result):
    """How one person's columns take the effect from the population's `base` to their own."""

    base: float
    prediction: float
    table: pd.DataFrame
    quantity: str = "effect"

    def to_frame(self) -> pd.DataFrame:
        return self.table


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """`values` is people by columns. Each row plus `base` is that person's predicted `quantity`."""

    values: pd.DataFrame
    base: float
    predictions: np.ndarray
    features: Features
    weights: np.ndarray
    quantity: str = "effect"

    @property
    def importance(self) -> pd.Series:
        """Each column's mean absolute value, the largest first."""
        means = self.weights @ self.values.abs() / self.weights.sum()
        return means.sort_values(ascending=False, kind="stable").rename("importance")

    def person(self, position: int) -> Breakdown:
        """The row at this position among those explained, its largest contribution first."""
        if not -len(self.values) <= position < len(self.values):
            raise InputError(f"There are {len(self.values)} people. Count positions from 0.")
        own = self.features.take(np.array([position])).to_frame().astype(object).iloc[0]
        table = pd.DataFrame({"value": own, "contribution": self.values.iloc[position]})
        table = table.sort_values("contribution", key=abs, ascending=False, kind="stable")
        return Breakdown(self.base, float(self.predictions[position]), table, self.quantity)

    def to_frame(self) -> pd.DataFrame:
        return self.importance.to_frame()

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that library's plots."""
        try:
            import shap
        except ImportError:
            raise ForwhomError("to_shap needs the shap library: install forwhom[shap].") from None
        return shap.Explanation(
            self.values.to_numpy(copy=True),
            np.full(len(self.values), self.base),
            data=self.features.values,
            display_data=self.features.to_frame().to_numpy(),
            feature_names=[column.label for column in self.features.columns],
        )


@serial_blas()
def explain(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    sample_weight: Any = None,
    draws: int | None = None,
    n_jobs: int | None = -1,
    random_state: RandomState = 0,
) -> Explanation:
    """Shapley values: one for each row and each column, which add up to the prediction.

    Parameters
    ----------
    model : estimator
        A fitted model of one effect or mean, or a hazard model, whose risk is explained.
    X : DataFrame or array
        The people to explain.
    background : DataFrame or array, optional
        The people to compare them with. By default, X itself.
    sample_weight : array, optional
        Sampling weights of the rows of X.
    draws : int, optional
        More cost more, and bring the values closer to exact where columns interact.
    n_jobs : int, default -1
        Threads to use, or -1 for every core. It changes no number.
    random_state : int, default 0
        The same seed gives the same numbers.

    Returns
    -------
    Explanation
        The `values`, under the index of X, and each column's `importance`.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> model = fw.DMLLearner().fit(X, y, treatment=w)
    >>> fw.explain(model, X.head(10)).values.shape
    (10, 5)
    """
    check_row_order(X=X, sample_weight=sample_weight)
    check_is_fitted(model, "columns_")
    if getattr(model, "arm_models_", None):
        raise InputError("This model has several arms. Explain one of model.arm_models_.")
    features, seed = Features.like(model.columns_, X), to_seed(random_state)
    n, p = features.values.shape
    if n < (2 if background is None else 1):
        raise InputError("Give several rows, or a row and a background table to compare it with.")
    weights = Design.of(n, sample_weight).weights
    people, population = features, weights
    if background is not None:
        others = Features.like(model.columns_, background)
        kept = others.values[sample_rows(len(others), BACKGROUND_ROWS, seed)]
        people = replace(features, values=np.vstack([features.values, kept]))
        population = Design.of(len(people), np.arange(len(people)) >= n).weights
    if draws is None:
        draws = int(np.clip(PREDICTIONS // (2 * p * len(people)), FEWEST_DRAWS, MOST_DRAWS))
    check_count("draws", draws)
    predictions, rng = model.predict(people), generator(seed, "orders")
    starts = _representatives(people, predictions, population, draws)
    orders = np.array([rng.permutation(p) for _ in starts])
    values = _walks(model, people, predictions, starts, orders, n_jobs)
    values -= np.average(values, axis=0, weights=population)
    table = pd.DataFrame(values[:n], row_labels(X), features.names)
    base = float(np.average(predictions, weights=population))
    quantity = "risk" if hasattr(model, "risk") else "effect"
    return Explanation(table, base, predictions[:n], features, weights, quantity)


def _representatives(
    people: Features, predictions: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    """Rows picked one by one, each to bring the picks' moments nearest to the population's."""
    rows = np.flatnonzero(weights)
    rows = rows[:: -(-len(rows) // (5 * BACKGROUND_ROWS))]
    sample, share = people.take(rows), weights[rows] / weights[rows].sum()

    def standard(matrix: np.ndarray) -> np.ndarray:
        return (matrix - share @ matrix) / np.maximum(matrix.std(axis=0), 1e-12)

    plain = standard(np.column_stack([Indicators.fit(sample).transform(sample), predictions[rows]]))
    moments = np.hstack([plain, 0.3 * standard(plain**2)]) / np.sqrt(plain.shape[1])
    lengths, total = np.sum(moments**2, axis=1), np.zeros(moments.shape[1])
    uses, picks = np.zeros(len(rows)), []
    for turn in range(1, count + 1):
        # The last term spreads the picks, so that with enough draws everyone has their share.
        picks.append(np.argmin(lengths + 2 * moments @ total + 2 * (uses - turn * share)))
        total += moments[picks[-1]]
        uses[picks[-1]] += 1
    return rows[picks]


def _walks(
    model: Any,
    people: Features,
    predictions: np.ndarray,
    starts: np.ndarray,
    orders: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """Each column's mean step along the walks from the rows `starts` to everyone."""
    n, p = people.values.shape
    starts, orders = np.tile(starts, 2), np.vstack([orders, orders[:, ::-1]])
    ranks, origins = np.argsort(orders, axis=1), people.values[starts]

    def some(task: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """People by walks by steps, where a step switches one column to the person's own value."""
        rows, walks = task
        own, origin = people.values[rows][:, None], origins[walks]
        differs = (own != origin) & ~(np.isnan(own) & np.isnan(origin))
        moves = np.take_along_axis(differs, orders[walks][None], axis=2)
        person, walk, step = np.nonzero(moves)
        mixed = np.where(ranks[walks][walk] <= step[:, None], own[person, 0], origin[walk])
        reached = np.zeros((len(rows), len(walks), p + 1))
        reached[:, :, 0] = predictions[starts[walks]]
        if len(mixed):
            reached[person, walk, step + 1] = model.predict(replace(people, values=mixed))
        # A step that changes nothing needs no prediction: it repeats the last one.
        last = np.maximum.accumulate(moves * np.arange(1, p + 1), axis=2)
        path = np.take_along_axis(reached, last, axis=2)
        steps = np.diff(path, axis=2, prepend=reached[:, :, :1])
        return np.take_along_axis(steps, ranks[walks][None], axis=2).sum(axis=1)

    per_task = max(CELLS_PER_TASK // p**2, 1)
    groups = np.array_split(np.arange(len(starts)), -(-len(starts) // per_task))
    n_blocks = min(n, 2 * -(-n * len(groups[0]) // (2 * per_task)))
    tasks = [(rows, walks) for rows in np.array_split(np.arange(n), n_blocks) for walks in groups]
    values = np.zeros((n, p))
    for (rows, _), part in zip(tasks, parallel_map(some, tasks, n_jobs, "Explaining"), strict=True):
        values[rows] += part
    return values / len(starts)
