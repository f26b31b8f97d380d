"""Weighted least squares whose errors allow for unequal variances and for the sampling design."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.core.design import Design
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.least_squares import independent_terms, inverse_gram
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result

INTERCEPT = "(intercept)"


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Result):
    """The coefficients of `names`. The `dropped` terms added nothing to those before them."""

    names: tuple[str, ...]
    coefficients: np.ndarray
    covariance: np.ndarray
    df: int
    dropped: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Estimate:
        k = self.names.index(name)
        return Estimate.from_se(self.coefficients[k], np.sqrt(self.covariance[k, k]), self.df)

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {name: self[name] for name in self.names}

    def to_frame(self) -> pd.DataFrame:
        return estimates_frame(self.estimates)


def least_squares(
    terms: np.ndarray,
    outcome: np.ndarray,
    design: Design,
    names: Sequence[str],
    where: np.ndarray | None = None,
) -> Regression:
    """Regress `outcome` on the columns of `terms`, adding no intercept.

    `where` is a mask of rows, or further weights. Errors are HC3 for independent rows, and the
    design's, with the usual (n - 1) / (n - k), where there are clusters or strata.
    """
    share = np.ones(len(design)) if where is None else where * 1.0
    weights = design.weights * share
    with serial_blas():
        gram = terms.T @ (terms * weights[:, None])
        kept = independent_terms(gram)
        terms = terms[:, kept]
        pull = terms @ inverse_gram(gram[np.ix_(kept, kept)])
        coefficients = (weights * outcome) @ pull
        residuals = outcome - terms @ coefficients
        n, k = int(np.count_nonzero(weights)), len(coefficients)
        if design.is_clustered or design.strata.any():
            pull *= (len(design) * share * residuals)[:, None]
            covariance = design.covariance(pull) * (n - 1) / max(n - k, 1)
        else:
            leverage = weights * np.einsum("ij,ij->i", pull, terms)
            pull *= (weights * residuals / np.maximum(1 - leverage, 1e-8))[:, None]
            covariance = pull.T @ pull
    return Regression(
        tuple(name for name, keep in zip(names, kept, strict=True) if keep),
        coefficients,
        covariance,
        max(min(design.degrees_of_freedom(weights > 0), n - k), 1),
        tuple(name for name, keep in zip(names, kept, strict=True) if not keep),
    )
