"""Stepwise choice of columns for a linear model, by cross-validated squared error."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.core.least_squares import solve_normal
from forwhom.core.parallel import serial_blas
from forwhom.core.seeds import generator
from forwhom.data.features import Features

MAX_STEPS = 20
SHORTLIST = 60
MAX_CELLS = 2_000_000
# A step must gain this many residual variances. A column of noise then enters one time in twenty.
ENTRY_COST = 2.0


@dataclass(frozen=True, eq=False)
class Subsets:
    """Each fold's cross-products, from which any subset of columns is judged without the rows."""

    products: np.ndarray  # folds by terms by terms: the intercept first and the target last
    source: np.ndarray
    n_columns: int
    n_rows: int

    @classmethod
    def of(cls, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        indicators = Indicators.fit(features, drop_first=True)
        rows = generator(seed, "subsets").permutation(np.flatnonzero(design.weights))
        rows = rows[: max(MAX_CELLS // (len(indicators.names) + 1), 5000)]
        design, matrix = design.take(rows), indicators.transform(features.take(rows))
        matrix = np.column_stack([matrix, target[rows]])
        matrix = (matrix - matrix.mean(axis=0)) / np.maximum(matrix.std(axis=0), 1e-12)
        matrix = np.column_stack([np.ones(len(rows)), matrix]) * np.sqrt(design.weights)[:, None]
        folds = design.folds(5, seed)
        with serial_blas():
            products = np.array([matrix[folds == k].T @ matrix[folds == k] for k in range(5)])
        return cls(products, indicators.source, len(features.columns), len(rows))

    def loss(self, chosen: np.ndarray) -> float:
        """The held-out squared error of a lightly penalised fit on the columns marked `chosen`."""
        terms = np.flatnonzero(np.concatenate([[True], chosen[self.source], [True]]))
        held = self.products[:, terms[:, None], terms]
        train = held.sum(axis=0) - held
        fit = solve_normal(train[:, :-1, :-1], train[:, :-1, -1:], penalty=1.0)
        contrast = np.append(fit[..., 0], -np.ones((len(held), 1)), axis=1)
        return float(np.einsum("fi,fij,fj->", contrast, held, contrast))

    def toggled(self, chosen: np.ndarray) -> np.ndarray:
        """The loss after adding or dropping each column in turn."""
        with serial_blas():
            return np.array([self.loss(chosen ^ one) for one in np.eye(self.n_columns, dtype=bool)])


def shortlist(features: Features, targets: list[np.ndarray], design: Design, seed: int) -> Features:
    """Of a wide table, the columns that alone say most about all of the targets."""
    if len(features.columns) <= SHORTLIST:
        return features
    none, strength = np.zeros(len(features.columns), bool), np.ones(len(features.columns))
    for target in targets:
        subsets = Subsets.of(features, target, design, seed)
        gains = 1 - subsets.toggled(none) / (subsets.loss(none) + 1e-12)
        strength *= gains.clip(min=0) + 1 / len(features)
    kept = np.sort(np.argsort(-strength, kind="stable")[:SHORTLIST])
    return features.select([features.names[j] for j in kept])


def select_stepwise(
    features: Features, target: np.ndarray, design: Design, seed: int = 0
) -> list[str]:
    """Start from no column, and add or drop the one that helps most until none does."""
    features = shortlist(features, [target], design, seed)
    subsets = Subsets.of(features, target, design, seed)
    chosen = np.zeros(subsets.n_columns, bool)
    for _ in range(MAX_STEPS):
        loss = subsets.loss(chosen)
        cost = ENTRY_COST * loss / subsets.n_rows * np.where(chosen, -1, 1)
        gains = loss - subsets.toggled(chosen) - cost
        if not gains.max() > 1e-9 * subsets.n_rows:
            break
        chosen[gains.argmax()] ^= True
    return [name for name, keep in zip(features.names, chosen, strict=True) if keep]
