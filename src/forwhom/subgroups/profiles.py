"""The effect along a covariate or across two, and who is in each fifth of a ranking."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.adjust.scores import Scores
from forwhom.cohort.fitting import one_per_row
from forwhom.cohort.indicators import each_term
from forwhom.core.errors import InputError
from forwhom.core.multiplicity import Correction
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.weighted import mean_and_spread
from forwhom.data.features import Features
from forwhom.subgroups.compare import GroupEffects, compare_groups
from forwhom.subgroups.ranges import Grouping, by_column, by_rank

FIFTHS = ("Q1", "Q2", "Q3", "Q4", "Q5")
PEOPLE_PER_RANGE = 150


@dataclass(frozen=True, eq=False, repr=False)
class EffectProfile(Result):
    """Effects in the cells of one or two covariates' `levels`, the last running fastest.

    `averages` are among the people in each cell. `at_median` is a model's prediction for one
    made-up person in each, whose other covariates are all at their medians.
    """

    names: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]
    averages: GroupEffects
    at_median: pd.DataFrame | None

    def to_frame(self) -> pd.DataFrame:
        table = self.averages.to_frame()
        if self.at_median is None:
            return table
        return table.join(self.at_median.set_axis(table.index).add_prefix("at_median_"))


@serial_blas()
def effect_along(
    scores: Scores,
    X: Any,
    covariate: str,
    across: str | None = None,
    *,
    predict: Callable[[Features], pd.DataFrame] | None = None,
    min_size: int = 11,
) -> EffectProfile:
    """The effect in ranges of one covariate, or in the cells of two.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    X : DataFrame or array
        Covariates, a row for each person. Text columns are categories, and gaps may stay.
    covariate : str
        The column to follow.
    across : str, optional
        A second column.
    predict : callable, optional
        A model's `predict_interval`, to give also the effect at median covariates.
    min_size : int, default 11
        The fewest people for whom an effect is given.

    Returns
    -------
    EffectProfile
        The effects, with their intervals.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> table = fw.effect_along(scores, X, "x0").to_frame()
    """
    check_row_order(scores=scores, X=X)
    features, names = Features.of(X), [covariate] if across is None else [covariate, across]
    one_per_row(scores.outcome, features, "scores")
    if across == covariate:
        raise InputError(f"{covariate!r} is named twice. Name two covariates, or only one.")
    most = (8,) if across is None else (4, 3)
    room = max(int((len(scores) / PEOPLE_PER_RANGE) ** (1 / len(names))), 2)
    axes = [
        by_column(features, name, min(n, room), 2 * n, min_size)
        for name, n in zip(names, most, strict=True)
    ]
    shape = [len(axis.labels) for axis in axes]
    cells = list(np.ndindex(*shape))
    labels = [
        ", ".join(axis.labels[k] for axis, k in zip(axes, cell, strict=True)) for cell in cells
    ]
    codes = np.ravel_multi_index([axis.codes for axis in axes], shape)
    grouping = Grouping(", ".join(axis.name for axis in axes), tuple(labels), codes)
    averages = compare_groups(scores, grouping, "holm", min_size=min_size)
    at_median = None
    if predict is not None:
        weights, every = scores.design.weights, np.ones(len(scores), bool)
        people = np.tile(
            [_typical(features, n, weights, every) for n in features.names], (len(cells), 1)
        )
        for name, axis, positions in zip(names, axes, np.transpose(cells), strict=True):
            own = [
                _typical(features, name, weights, axis.codes == k) for k in range(len(axis.labels))
            ]
            people[:, features.position(name)] = np.take(own, positions)
        at_median = predict(replace(features, values=people))
    return EffectProfile(
        tuple(axis.name for axis in axes), tuple(axis.labels for axis in axes), averages, at_median
    )


def _typical(features: Features, name: str, weights: np.ndarray, where: np.ndarray) -> float:
    """The median, or the commonest level of a category without an order."""
    rows = where & ~np.isnan(features[name]) & (weights > 0)
    values, weights = features[name][rows], weights[rows]
    if not rows.any():
        return np.nan
    if features.column(name).is_nominal:
        return float(np.bincount(values.astype(int), weights).argmax())
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


@dataclass(frozen=True, eq=False, repr=False)
class Quintiles(Result):
    """People in fifths by predicted benefit, Q1 the most.

    `predicted` is each fifth's mean predicted effect. `means` are covariates by fifths, those that
    differ most first, with NaN for a figure that rests on a few people. `standardised` has the same
    as distances from the overall mean, in standard deviations.
    """

    effects: GroupEffects
    predicted: np.ndarray
    means: pd.DataFrame
    standardised: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        return self.effects.to_frame().assign(predicted=self.predicted)


@serial_blas()
def effect_quintiles(
    scores: Scores,
    X: Any,
    predicted: Any,
    folds: Any,
    better: Literal["lower", "higher"] | None = None,
    *,
    correction: Correction = "romano-wolf",
    seed: int = 0,
    min_size: int = 11,
) -> Quintiles:
    """The effect in each fifth of predicted benefit, and who is in it.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    X : DataFrame or array
        Covariates, a row for each person. Text columns are categories, and gaps may stay.
    predicted : array
        Effects predicted from other folds. NaN leaves a person out.
    folds : array
        Each person's fold, within which people are ranked.
    better : {"lower", "higher"}, optional
        Which way the outcome is better. For a time to event it speaks of the event, as in
        `analyze`. By default, the largest effects come first.
    correction : {"romano-wolf", "holm", "bonferroni"}, default "romano-wolf"
        How p-values allow for their number.
    seed : int, default 0
        The same seed gives the same numbers.
    min_size : int, default 11
        The fewest people for whom an effect is given.

    Returns
    -------
    Quintiles
        The fifths' effects and covariates.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> fifths = fw.effect_quintiles(scores, X, people["tau"], scores.folds, better="higher")
    """
    check_row_order(scores=scores, X=X, predicted=predicted, folds=folds)
    weights = scores.design.weights
    predicted = np.asarray(predicted, float)
    benefit = predicted * (1 if better is None else scores.benefit_sign(better))
    fifths = by_rank("Predicted benefit", FIFTHS, -benefit, np.asarray(folds), weights, seed)
    ranked = fifths.codes >= 0
    codes, weights, features = fifths.codes[ranked], weights[ranked], Features.of(X)
    totals = np.bincount(codes, weights, len(FIFTHS)).clip(min=1e-300)

    def by_fifth(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, weights * values, len(FIFTHS)) / totals

    means, standardised = {}, {}
    for term, everyone in each_term(features):
        values = everyone[ranked]
        centre, spread = mean_and_spread(values, weights)
        ends = (values > values.min(), values < values.max())
        if min(end.sum() for end in ends) >= max(min_size, 1) and spread > 0:
            counts = np.array([np.bincount(codes[end], minlength=len(FIFTHS)) for end in ends])
            few = ((counts > 0) & (counts < min_size)).any(axis=0)
            means[term] = np.where(few, np.nan, by_fifth(values))
            standardised[term] = (means[term] - centre) / spread
    tables = [pd.DataFrame(each, FIFTHS, dtype=float).T for each in (means, standardised)]
    order = (-(tables[1] ** 2).sum(axis=1)).argsort(kind="stable")
    effects = compare_groups(scores, fifths, correction, seed, min_size)
    return Quintiles(effects, by_fifth(predicted[ranked]), *(table.iloc[order] for table in tables))
