"""Propensity models side by side, judged by the balance that their weights achieve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.special import logit

from forwhom.adjust.arms_scorer import fit_propensity
from forwhom.adjust.balance import Balance, balance, propensity_weights
from forwhom.adjust.crossfit import choose_folds
from forwhom.adjust.nuisance import CrossFitter
from forwhom.adjust.scores import Target
from forwhom.cohort.cohort import Treatment
from forwhom.cohort.fitting import one_per_row
from forwhom.cohort.roles import read_treatment
from forwhom.core.auc import linearized_auc
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.parallel import serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import RandomState, to_seed
from forwhom.data.features import Features

Criterion = Literal["balance", "upi"]
MODELS = {"logistic": "curved", "boosted": "boosted", "forest": "forest"}
_GRID = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """One model's cross-fitted chances of treatment, the weights they give, and their measures."""

    propensity: np.ndarray
    weights: np.ndarray
    balance: Balance
    auc: float
    ks: float
    overlap_index: float
    mean_stabilised_weight: float

    @property
    def upi(self) -> float:
        """Our reconstruction of the Unified Performance Index, whose formula is not available."""
        faults = self.balance.mean + self.ks + abs(1 - self.mean_stabilised_weight)
        return self.overlap_index / max(faults, 1e-6)

    def to_dict(self) -> dict[str, float]:
        return {
            "auc": self.auc,
            "mean_difference": self.balance.mean,
            "largest_difference": self.balance.worst,
            "ks": self.ks,
            "overlap_index": self.overlap_index,
            "mean_stabilised_weight": self.mean_stabilised_weight,
            "effective_size": float(self.balance.effective_sizes.sum()),
            "upi": self.upi,
        }


@dataclass(frozen=True, eq=False, repr=False)
class PropensityComparison(Result):
    """`propensity`, `weights` and `balance` are those of the `chosen` model."""

    candidates: Mapping[str, Candidate]
    choose_by: Criterion
    treatment: np.ndarray
    sample_weight: np.ndarray

    @property
    def chosen(self) -> str:
        if self.choose_by == "upi":
            return max(self.candidates, key=lambda name: self.candidates[name].upi)
        # Squares, so that one badly balanced confounder outweighs many idle columns.
        return min(self.candidates, key=lambda n: np.sum(self.candidates[n].balance.after ** 2))

    @property
    def propensity(self) -> np.ndarray:
        return self.candidates[self.chosen].propensity

    @property
    def weights(self) -> np.ndarray:
        return self.candidates[self.chosen].weights

    @property
    def balance(self) -> Balance:
        return self.candidates[self.chosen].balance

    def to_frame(self) -> pd.DataFrame:
        rows = [{"model": name, **each.to_dict()} for name, each in self.candidates.items()]
        return pd.DataFrame(rows).assign(chosen=lambda frame: frame.model == self.chosen)


@serial_blas()
def compare_propensity_models(
    X: Any,
    treatment: Any,
    models: Mapping[str, Any] | Sequence[str] = tuple(MODELS),
    *,
    target: Target = "all",
    choose_by: Criterion = "balance",
    treated: Any = None,
    sample_weight: Any = None,
    cluster: Any = None,
    strata: Any = None,
    random_state: RandomState = 0,
    n_jobs: int = -1,
) -> PropensityComparison:
    """Cross-fit each model of a two-arm treatment on the same folds, and measure it.

    `models` lists "logistic", "boosted" and "forest", or maps names of your own to those, to
    scikit-learn classifiers (XGBoost's included), or to propensities that you already have.

    Parameters
    ----------
    X : DataFrame or array
        Covariates, a row for each person. Text columns are categories, and gaps may stay.
    treatment : array
        Each person's treatment, of two.
    models : list or dict, optional
        The models to compare.
    target : {"all", "treated", "untreated", "overlap"}, default "all"
        The population that the effect is for.
    choose_by : {"balance", "upi"}, default "balance"
        Choose the model with the best balance, or the highest UPI.
    treated : object, optional
        The value that means treated, unless it is 1, true or yes.
    sample_weight : array, optional
        Sampling weights.
    cluster : array, optional
        Each row's cluster, such as a hospital.
    strata : array, optional
        Each row's stratum in a survey.
    random_state : int, default 0
        The same seed gives the same numbers.
    n_jobs : int, default -1
        Threads to use, or -1 for every core. It changes no number.

    Returns
    -------
    PropensityComparison
        Each model's balance, AUC and overlap, and the one chosen.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> len(fw.compare_propensity_models(X, w, ["logistic", "forest"]).to_frame())
    2
    """
    check_row_order(
        X=X, treatment=treatment, sample_weight=sample_weight, cluster=cluster, strata=strata
    )
    features = Features.of(X)
    column = one_per_row(treatment, X, "treatment")
    if column.isna().any() or column.nunique() != 2:
        raise InputError(
            f"The treatment must have one of two values in each of the {len(features)} rows. "
            "Remove rows where it is missing, and compare further arms one at a time."
        )
    design = Design.of(len(features), sample_weight, cluster, strata)
    arms = read_treatment(column, treated)
    return compare(features, arms, design, models, target, choose_by, to_seed(random_state), n_jobs)


def compare(
    features: Features,
    treatment: Treatment,
    design: Design,
    models: Mapping[str, Any] | Sequence[str],
    target: Target,
    choose_by: Criterion,
    seed: int,
    n_jobs: int,
) -> PropensityComparison:
    if choose_by not in ("balance", "upi"):
        raise InputError(f"A model cannot be chosen by {choose_by!r}. Use 'balance' or 'upi'.")
    named = models if isinstance(models, Mapping) else {name: name for name in models}
    unknown = [model for model in named.values() if isinstance(model, str) and model not in MODELS]
    if unknown or not named or not all(isinstance(name, str) for name in named):
        raise InputError(
            f"The propensity models are {unknown or list(named)}. Choose from {', '.join(MODELS)}; "
            "in Python, give your own as a dictionary of names to classifiers."
        )
    folds = choose_folds(design, seed, treatment.values)
    fitter = CrossFitter.of(features, treatment, design, folds, seed, n_jobs)
    sampling, candidates = design.weights, {}
    for name, model in named.items():
        chance = fit_propensity(fitter, MODELS[model] if isinstance(model, str) else model)[:, 1]
        candidates[name] = _measure(features, treatment, chance, target, sampling)
    return PropensityComparison(candidates, choose_by, treatment.values, sampling)


def _measure(
    features: Features,
    treatment: Treatment,
    chance: np.ndarray,
    target: Target,
    sampling: np.ndarray,
) -> Candidate:
    arm = treatment.values
    weights = propensity_weights(arm, chance, target, sample_weight=sampling)
    stabilised = propensity_weights(arm, chance, stabilised=True, sample_weight=sampling)
    values, position = np.unique(chance, return_inverse=True)
    masses = np.array([np.bincount(position, sampling * (arm == k)) for k in (0, 1)])
    masses = masses / masses.sum(axis=1, keepdims=True)
    below = masses.cumsum(axis=1)
    return Candidate(
        chance,
        weights,
        balance(features, arm, weights, sampling, treatment.arms),
        auc=linearized_auc(chance, arm == 1, arm == 0, Design.of(len(arm), sampling))[0],
        ks=float(abs(below[1] - below[0]).max()),
        overlap_index=_overlap_index(logit(values), masses, len(arm)),
        mean_stabilised_weight=float(stabilised.mean()),
    )


def _overlap_index(values: np.ndarray, masses: np.ndarray, n: int) -> float:
    """The area under both kernel densities. It is the same on any scale, and smoother on logits."""
    if np.ptp(values) < 1e-9:
        return 1.0
    cell = np.rint((values - values[0]) / np.ptp(values) * (_GRID - 1)).astype(int)
    within = np.mean([np.cov(cell, aweights=mass, ddof=0) for mass in masses])
    bandwidth = max(0.9 * np.sqrt(within) * (n / 2) ** -0.2, 1.0)  # Silverman's rule
    densities = [gaussian_filter1d(np.bincount(cell, mass, _GRID), bandwidth) for mass in masses]
    return float(min(np.minimum(*densities).sum(), 1.0))
