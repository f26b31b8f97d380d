"""A learner that picks a few bends, steps and products of two, one after another.

Trees need many people to trace a slope or a product, and a penalised regression on a fixed basis
shrinks its few real terms with all the idle ones. Choosing terms as Friedman's (1991) adaptive
splines do leaves less of the outcome, and so less confounding, unexplained.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from forwhom.adjust.linear import row_blocks, strength_of_ties
from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.core.least_squares import fit_least_squares
from forwhom.core.seeds import sample_rows
from forwhom.data.features import Features

MOST_ROWS, CHOOSING_ROWS, MOST_CELLS = 25_000, 4000, 6_000_000
MOST_COLUMNS, MOST_TERMS, MOST_FAMILIES, KNOTS = 30, 60, 16, 16
BATCH, TRIED = 6, 30  # terms taken, and tried, between two searches of all the candidates
# The squared z that a term needs. The more there are of its kind, the higher.
LINE_PRICE, SHAPE_PRICE, PRODUCT_PRICE = 3.0, 7.0, 12.0
_CLIP, _STEP, _VEE = range(3)

type Term = tuple[int, ...]  # the factors that are multiplied


@dataclass(frozen=True, eq=False)
class _Factors:
    """Functions of one column each. The `plain` ones are tried in every product."""

    column: np.ndarray
    shape: np.ndarray
    limits: np.ndarray
    plain: np.ndarray
    price: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, columns: np.ndarray) -> Self:
        found = [(j, *each) for j in columns for each in _shapes(table[:, j])]
        column, shape, low, high, plain, price = map(np.array, zip(*found, strict=True))
        return cls(column, shape, np.column_stack([low, high]), plain, price)

    def values(self, table: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Factors by people."""
        found = np.empty((len(which), len(table)))
        for line, k in zip(found, which, strict=True):
            x, (low, high) = table[:, self.column[k]], self.limits[k]
            if self.shape[k] == _STEP:
                line[:] = x > low
            else:
                line[:] = (
                    x.clip(low, high) if self.shape[k] == _CLIP else abs(x - low).clip(max=high)
                )
        return found


def _shapes(x: np.ndarray) -> list[tuple[int, float, float, bool, float]]:
    # Beyond the training range a line is a guess, so every shape levels off there.
    low, high, *quartiles = np.quantile(x, [0.002, 0.998, 0.25, 0.5, 0.75])
    if not ((x > x.min()) & (x < x.max())).any() or low == high:
        return [(_CLIP, x.min(), x.max(), True, LINE_PRICE)]
    first, median, third = quartiles
    plain = [
        (_CLIP, *np.quantile(x, [0.1, 0.9])),
        (_VEE, median, high - low),
        (_CLIP, median, high),
    ]
    plain += [(_STEP, first, 0), (_STEP, third, 0)]
    knots = np.unique(np.quantile(x, np.arange(1, KNOTS) / KNOTS))
    fine = [(_STEP, knot, 0) for knot in knots] + [(_CLIP, knot, high) for knot in knots]
    return [
        (_CLIP, low, high, True, LINE_PRICE),
        *((shape, a, b, True, SHAPE_PRICE) for shape, a, b in plain),
        *((shape, a, b, False, SHAPE_PRICE) for shape, a, b in fine),
    ]


class TermsLearner(BaseEstimator):
    """Least squares on terms chosen by forward selection. With `by_last`, that column is kept."""

    def __init__(self, by_last: bool = False) -> None:
        self.by_last = by_last

    def most_rows(self, features: Features) -> int:
        return int(np.clip(MOST_CELLS // len(features.columns), CHOOSING_ROWS, MOST_ROWS))

    def fit(self, features: Features, target: np.ndarray, design: Design, seed: int = 0) -> Self:
        self.indicators_ = Indicators.fit(features)
        table = self.indicators_.transform(features)
        is_kept = (self.indicators_.source == len(features.columns) - 1) & self.by_last
        ties = np.where(is_kept, np.inf, strength_of_ties(table, target))
        self.factors_ = _Factors.of(table, np.argsort(-ties, kind="stable")[:MOST_COLUMNS])
        rows = sample_rows(len(table), CHOOSING_ROWS, seed)
        values = self.factors_.values(table[rows], np.arange(len(self.factors_.column)))
        self.centre_, spread = values.mean(axis=1), values.std(axis=1)
        self.scale_ = np.where(spread > 1e-9 * abs(self.centre_), spread, np.inf)
        standard = (values - self.centre_[:, None]) / self.scale_[:, None]
        search = _Search(self.factors_, standard, target[rows], design.weights[rows])
        kept = np.flatnonzero(is_kept[self.factors_.column] & (self.factors_.price == LINE_PRICE))
        self.terms_ = search.run(kept, min(MOST_TERMS, len(rows) // 10))
        self.mean_ = np.average(target, weights=design.weights)
        # A penalty of one row's worth only keeps terms that repeat each other solvable.
        self.coef_ = fit_least_squares(
            self._matrix(table), target - self.mean_, design.weights, 1.0
        )
        self.range_ = target.min(), target.max()
        return self

    def predict(self, features: Features) -> np.ndarray:
        tables = (self.indicators_.transform(part) for part in row_blocks(features))
        fitted = np.concatenate([self._matrix(table) @ self.coef_ for table in tables])
        return (fitted + self.mean_).clip(*self.range_)

    def _matrix(self, table: np.ndarray) -> np.ndarray:
        used = np.unique([k for term in self.terms_ for k in term]).astype(int)
        values = self.factors_.values(table, used) - self.centre_[used, None]
        values /= self.scale_[used, None]
        products = (values[np.searchsorted(used, term)].prod(axis=0) for term in self.terms_)
        return np.array([np.ones(len(table)), *products]).T


class _Search:
    """Forward selection. Candidates are kept orthogonal to the terms that have been taken."""

    def __init__(
        self, factors: _Factors, values: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> None:
        self.factors, self.values = factors, values.astype(np.float32)
        self.root = np.sqrt(weights / weights.mean()).astype(np.float32)
        self.basis = np.empty((0, len(target)), np.float32)
        self.errors = ((target - target.mean()) / target.std()).astype(np.float32) * self.root
        self.terms: list[Term] = [(k,) for k in range(len(values))]
        self.candidates, self.prices = self.values * self.root, factors.price
        self.plain = np.flatnonzero(factors.plain)
        self.simple = self.values[self.plain]
        self.sizes = ((self.simple * self.root) ** 2 @ self.simple.T**2).clip(min=0.1)
        self.families: set[tuple[int, int]] = set()

    def run(self, kept: np.ndarray, count: int) -> list[Term]:
        chosen: list[Term] = [(int(k),) for k in kept]
        for line in (self.root, *self.candidates[kept]):
            self._take(self._beyond(line[None], self.basis)[0])
        known = 0
        while len(chosen) < count and self.errors @ self.errors > 1e-8 * len(self.errors):
            self.candidates, known = (
                self._beyond(self.candidates, self.basis[known:]),
                len(self.basis),
            )
            if not (taken := self._batch()):
                break
            chosen += taken
            for term in taken:
                self._add_families(term)
        return chosen

    def _batch(self) -> list[Term]:
        best = np.argsort(-self._merit(self.candidates, self.prices), kind="stable")[:TRIED]
        pairs = self._likeliest_pairs()
        products = self.values[pairs].prod(axis=1) * self.root
        terms = [*(self.terms[k] for k in best), *map(tuple, pairs.tolist())]
        tried = np.vstack([self.candidates[best], self._beyond(products, self.basis)])
        prices, taken = np.append(self.prices[best], np.full(len(pairs), PRODUCT_PRICE)), []
        for _ in range(BATCH):
            merit = self._merit(tried, prices)
            if merit.max() <= 0:
                break
            taken.append(terms[merit.argmax()])
            self._take(tried[merit.argmax()])
            tried = self._beyond(tried, self.basis[-1:])
        return taken

    def _likeliest_pairs(self) -> np.ndarray:
        column = self.factors.column[self.plain]
        ties = ((self.simple * (self.errors * self.root)) @ self.simple.T) ** 2 / self.sizes
        ties = (ties * np.less.outer(column, column)).ravel()
        best = np.argpartition(-ties, min(TRIED, len(ties)) - 1)[:TRIED]
        return self.plain[np.column_stack(np.divmod(best[ties[best] > 0], len(column)))]

    def _add_families(self, term: Term) -> None:
        """Once two columns interact, each factor may join any shape of the other's column."""
        for own, other in (term, term[::-1]) if len(term) == 2 else ():
            family = (own, int(self.factors.column[other]))
            is_new = self.factors.plain[own] and family not in self.families
            if is_new and len(self.families) < MOST_FAMILIES:
                self.families.add(family)
                partners = np.flatnonzero(self.factors.column == family[1])
                products = self.values[own] * self.values[partners] * self.root
                self.terms += [(own, int(k)) for k in partners]
                self.candidates = np.vstack([self.candidates, self._beyond(products, self.basis)])
                self.prices = np.append(self.prices, np.full(len(partners), SHAPE_PRICE + 1))

    def _merit(self, lines: np.ndarray, prices: np.ndarray) -> np.ndarray:
        sizes = np.einsum("ij,ij->i", lines, lines).clip(min=0.1)
        return (lines @ self.errors) ** 2 / sizes / max(np.mean(self.errors**2), 1e-9) - prices

    def _take(self, line: np.ndarray) -> None:
        if (size := np.linalg.norm(line)) > 0.01:
            self.basis = np.vstack([self.basis, line / size])
            self.errors = self._beyond(self.errors[None], self.basis[-1:])[0]

    @staticmethod
    def _beyond(lines: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return lines - (lines @ basis.T) @ basis
