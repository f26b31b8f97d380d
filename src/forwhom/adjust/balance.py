"""Propensity weights, and how alike they make the arms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.scores import Target
from forwhom.cohort.indicators import MAX_LEVELS, each_term
from forwhom.cohort.rules import FEW_VALUES
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.weighted import standardise
from forwhom.data.features import Column, Features

BALANCED = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Balance(Result):
    """Standardised differences from the reference arm, as terms by the other arms.

    Both columns are divided by the spread before weighting, so weights cannot look good by
    inflating it. For a dose (no `arms`) they are correlations: with the dose, and with the part
    of it that the covariates do not predict. `sizes` and `effective_sizes` go by arm. `rarest` is
    the smallest count, other than 0, behind each term, and `covariates` are the terms' labels.
    """

    terms: tuple[str, ...]
    arms: tuple[str, ...]
    before: np.ndarray
    after: np.ndarray
    sizes: np.ndarray
    effective_sizes: np.ndarray
    rarest: np.ndarray
    weights: np.ndarray | None = None  # those behind `after`, if it is by weighting
    covariates: tuple[str, ...] = ()

    @property
    def measure(self) -> str:
        return "standardised difference" if self.arms else "correlation with the dose"

    @property
    def worst(self) -> float:
        return float(abs(self.after).max(initial=0))

    @property
    def mean(self) -> float:
        return float(abs(self.after).mean()) if self.terms else 0.0

    @property
    def unbalanced(self) -> list[str]:
        """The terms that are still 0.1 or more apart, the worst first."""
        gaps = abs(self.after).max(axis=1)
        return [self.terms[k] for k in np.argsort(-gaps, kind="stable") if gaps[k] >= BALANCED]

    def unbalanced_covariates(self, min_cell: int) -> list[str]:
        """By their labels. A level of a few people is bound to be uneven, and does not count."""
        gaps = abs(self.after).max(axis=1, initial=0) * (self.rarest >= min_cell)
        order = np.argsort(-gaps, kind="stable")
        return list(dict.fromkeys(self._owners[k] for k in order if gaps[k] >= BALANCED))

    def withheld_covariates(self, min_cell: int) -> list[str]:
        shown = set(self.without_rare(min_cell)._owners)
        return [name for name in dict.fromkeys(self._owners) if name not in shown]

    def without_rare(self, min_cell: int) -> Balance:
        """Leave out the terms from which a count under `min_cell` could be worked out.

        A category's other levels would give it away together, so they all go.
        """
        owners, terms = np.array(self._owners, object), np.array(self.terms, object)
        is_rare, is_level = self.rarest < min_cell, terms != owners
        kept = ~is_rare & ~(is_level & np.isin(owners, owners[is_rare]))
        return replace(
            self,
            terms=tuple(terms[kept]),
            covariates=tuple(owners[kept]),
            before=self.before[kept],
            after=self.after[kept],
            rarest=self.rarest[kept],
        )

    @property
    def _owners(self) -> tuple[str, ...]:
        return self.covariates or self.terms

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame({"term": np.repeat(self.terms, self.before.shape[1])})
        if len(self.arms) > 2:
            frame["arm"] = np.tile(self.arms[1:], len(self.terms))
        return frame.assign(before=self.before.ravel(), after=self.after.ravel())


@serial_blas()
def propensity_weights(
    treatment: Any,
    propensity: Any,
    target: Target = "all",
    stabilised: bool = False,
    sample_weight: Any = None,
) -> np.ndarray:
    """Weights that make every arm resemble the target: "all" for the ATE, "treated" for the ATT.

    Parameters
    ----------
    treatment : array
        Each person's arm, from 0.
    propensity : array
        The chance of arm 1, or people by arms.
    target : {"all", "treated", "untreated", "overlap"}, default "all"
        The population that the effect is for.
    stabilised : bool, default False
        Whether to multiply by the arm's share, so that they average 1 if the model is right.
    sample_weight : array, optional
        Sampling weights.

    Returns
    -------
    ndarray
        The weights, which include `sample_weight`.

    Examples
    --------
    >>> fw.propensity_weights([0, 1], [0.5, 0.25])
    array([2., 4.])
    """
    check_row_order(treatment=treatment, propensity=propensity, sample_weight=sample_weight)
    arm, chances = arms_and_chances(treatment, propensity)
    tilts = {
        "all": 1.0,
        "treated": chances[:, 1],
        "untreated": chances[:, 0],
        "overlap": 1 / (1 / chances).sum(axis=1),
    }
    if target not in tilts:
        raise InputError(f"There is no target {target!r}. Choose from: {', '.join(tilts)}.")
    sampling = Design.of(len(arm), sample_weight).weights
    weights = sampling * tilts[target] / chances[np.arange(len(arm)), arm]
    return weights * np.bincount(arm, sampling)[arm] / len(arm) if stabilised else weights


def effective_size(weights: np.ndarray) -> float:
    """The number of equally weighted people who would give the same precision (Kish)."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


@serial_blas()
def balance(
    X: Any, treatment: Any, weights: Any, sample_weight: Any = None, arms: Sequence[str] = ()
) -> Balance:
    """Compare the arms under `sample_weight` alone, then under `weights`, which include it.

    The weights may come from `propensity_weights`, from a matching, or from anywhere else.

    Parameters
    ----------
    X : DataFrame or array
        Covariates, a row for each person. Text columns are categories, and gaps may stay.
    treatment : array
        Each person's arm, from 0.
    weights : array
        The weights to judge.
    sample_weight : array, optional
        Sampling weights.
    arms : list of str, optional
        The arms' names.

    Returns
    -------
    Balance
        Standardised differences before and after.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> weights = fw.propensity_weights(w, [0.5] * 300)
    >>> len(fw.balance(X, w, weights).to_frame())
    5
    """
    check_row_order(X=X, treatment=treatment, weights=weights, sample_weight=sample_weight)
    features = Features.of(X)
    arm = _arms(treatment, len(features))
    members = arm == np.arange(arm.max() + 1)[:, None]
    raw, weighted = (members * Design.of(len(arm), w).weights for w in (sample_weight, weights))
    if not (raw.any(axis=1) & weighted.any(axis=1)).all():
        raise InputError("An arm has nobody with a positive weight, so it cannot be compared.")
    effective = np.array([effective_size(each) for each in weighted])
    raw, weighted = (w / w.sum(axis=1, keepdims=True) for w in (raw, weighted))
    unbiased = 1 / np.maximum(1 - (raw**2).sum(axis=1), 1e-12)
    terms, owners, gaps, rarest = [], [], [], []
    for term, owner, values, is_flag in _terms(features, arm > 0):
        means = np.array([(raw * values).sum(axis=1), (weighted * values).sum(axis=1)])
        variances = (raw * (values - means[0, :, None]) ** 2).sum(axis=1)
        variances *= 1 if is_flag else unbiased
        spread = np.sqrt((variances[0] + variances[1:]) / 2)
        # A term that is constant within each arm has only its spread between them.
        spread = np.where(spread > 1e-9 * values.std(), spread, values.std())
        terms.append(term)
        owners.append(owner)
        gaps.append((means[:, 1:] - means[:, :1]) / spread)
        rarest.append(_rarest(values, arm))
    before, after = np.reshape(gaps, (-1, 2, len(members) - 1)).transpose(1, 0, 2)
    names = tuple(arms) or tuple(map(str, range(len(members))))
    sizes = members.sum(axis=1)
    return Balance(
        tuple(terms),
        names,
        before,
        after,
        sizes,
        effective,
        np.array(rarest),
        np.asarray(weights, float),
        tuple(owners),
    )


def arms_and_chances(treatment: Any, propensity: Any) -> tuple[np.ndarray, np.ndarray]:
    """Checked arm numbers, and propensities as people by arms."""
    chances = np.asarray(propensity, float)
    if chances.ndim == 1:
        chances = np.column_stack([1 - chances, chances])
    if not ((chances > 0) & (chances < 1)).all():
        raise InputError(
            "Every propensity must lie strictly between 0 and 1. "
            "Bound them, or leave out the people who could only have had one arm."
        )
    arm = _arms(treatment, len(chances))
    if arm.max() >= chances.shape[1]:
        raise InputError(f"There are {arm.max() + 1} arms. Give a column of propensities for each.")
    return arm, chances


def _arms(treatment: Any, n: int) -> np.ndarray:
    values = np.asarray(treatment)
    arms = pd.unique(values.ravel())
    if values.shape != (n,) or len(arms) < 2 or set(arms) != set(range(len(arms))):
        raise InputError(
            f"The treatment must give an arm for each of the {n} rows: 0 for the untreated, 1 for "
            "the treated (2, 3, ... for further arms), with somebody in each."
        )
    return values.astype(np.intp)


def dose_balance(
    features: Features, dose: np.ndarray, expected: np.ndarray, weights: np.ndarray
) -> Balance:
    doses = np.array([standardise(each, weights)[2] for each in (dose, dose - expected)])
    terms, owners, correlations, rarest = [], [], [], []
    for term, owner, values, _ in _terms(features, dose):
        terms.append(term)
        owners.append(owner)
        products = doses * standardise(values, weights)[2]
        correlations.append(np.average(products, axis=1, weights=weights))
        rarest.append(_rarest(values, 0))
    before, after = np.reshape(correlations, (-1, 2, 1)).transpose(1, 0, 2)
    sizes, effective = np.array([len(dose)]), np.array([effective_size(weights)])
    return Balance(
        tuple(terms), (), before, after, sizes, effective, np.array(rarest), None, tuple(owners)
    )


def rate_in_place(label: str, codes: np.ndarray, treatment: np.ndarray) -> Features:
    """The mean treatment of the other people in each person's place, as a covariate.

    It sums up every level of a large category, each of which is too small to show an imbalance.
    """
    others, total = np.bincount(codes)[codes] - 1, np.bincount(codes, treatment)[codes] - treatment
    rate = np.where(others > 0, total / others.clip(min=1), np.mean(treatment))
    name = f"{label}: treatment of the others there"
    return Features((Column(name, name),), rate[:, None])


def _terms(
    features: Features, treatment: np.ndarray
) -> Iterator[tuple[str, str, np.ndarray, bool]]:
    """Each term that varies, with its covariate's label, and whether it has just two values."""
    for column in features.columns:
        if column.is_nominal and len(column.levels or ()) > MAX_LEVELS:
            codes = pd.factorize(features[column.name], use_na_sentinel=False)[0]
            features = features.join(rate_in_place(column.label, codes, treatment * 1.0))
    for column in features.columns:
        for name, values in each_term(features.select([column.name])):
            low, high = values.min(), values.max()
            if high - low > 1e-12 * abs(high):
                yield name, column.label, values, bool(((values == low) | (values == high)).all())


def _rarest(values: np.ndarray, arm: np.ndarray | int) -> int:
    """Of a term with a few values. The mean of one with many fixes no count."""
    codes, distinct = pd.factorize(values)
    if len(distinct) > FEW_VALUES + 1:
        return len(values)
    counts = np.bincount(len(distinct) * arm + codes)
    return int(counts[counts > 0].min())
