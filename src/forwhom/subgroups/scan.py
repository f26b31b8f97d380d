"""The subset scan alone: where do outcomes depart most from what was expected?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.cohort.cohort import is_binary
from forwhom.cohort.fitting import one_per_row
from forwhom.cohort.rules import Rule
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.parallel import parallel_map, serial_blas
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import RandomState, generator, to_seed
from forwhom.data.features import Features
from forwhom.files.columns import numbers
from forwhom.subgroups.scan_search import KINDS, MAX_BINS, RESTARTS, Evidence, Family, Scanner

_SIGNS = {"higher": 1, "lower": -1}
_BATCH = 20


@dataclass(frozen=True, eq=False, repr=False)
class Subset(Result):
    """The highest-scoring subgroup. Where nothing scores above 0, `rule` is None and `mask` empty.

    `score` is the log-likelihood ratio less the penalty. `observed` and `expected` are means, and
    the search has pushed them apart. `others` are the next best: each holds the rows that meet its
    rule and belong to no earlier subgroup.
    """

    score: float
    mask: np.ndarray
    rule: Rule | None = None
    observed: float | None = None
    expected: float | None = None
    p_value: float | None = None
    others: tuple[Subset, ...] = ()

    @property
    def size(self) -> int:
        return int(self.mask.sum())

    def to_frame(self) -> pd.DataFrame:
        names = ["rule", "size", "observed", "expected", "score", "p_value"]
        found = [each for each in (self, *self.others) if each.rule is not None]
        frame = pd.DataFrame([[getattr(each, n) for n in names] for each in found], columns=names)
        return frame.astype({"rule": str}).dropna(axis=1)


@serial_blas()
def scan_subsets(
    X: Any,
    y: Any,
    expected: Any = None,
    *,
    direction: Literal["higher", "lower"] = "higher",
    score: Family | None = None,
    restarts: int = RESTARTS,
    penalty: float = 0.0,
    min_size: int = 1,
    n_subsets: int = 1,
    replicates: int = 0,
    variance: Any = None,
    sample_weight: Any = None,
    max_bins: int = MAX_BINS,
    random_state: RandomState = 0,
    n_jobs: int = -1,
) -> Subset:
    """Find the subgroup whose `y` is most surely higher, or lower, than `expected`.

    `expected` is one number or one for each row, such as a risk model's predictions; by default it
    is the mean of `y`. The `score` is "bernoulli" for a `y` of 0 and 1, and otherwise "gaussian"
    (with `variance`, by default the mean squared residual); ask for "poisson" for counts.

    A category may keep any of its levels, each at the cost of `penalty`. A number or an ordered
    category keeps one range of its `max_bins` bins, at that cost for each end. Missing is a level.

    With `replicates`, such as 999, the whole search is repeated on outcomes drawn from `expected`,
    for a p-value. That takes the rows as independent and `expected` as made from other data.

    Parameters
    ----------
    X : DataFrame or array
        Covariates, a row for each person. Text columns are categories, and gaps may stay.
    y : array
        Each row's outcome.
    expected : float or array, optional
        What `y` is expected to be.
    direction : {"higher", "lower"}, default "higher"
        Which way to look.
    score : {"bernoulli", "gaussian", "poisson"}, optional
        The likelihood.
    restarts : int, default 10
        The number of starts of the search.
    penalty : float, default 0.0
        More gives shorter rules.
    min_size : int, default 1
        The fewest rows in a subgroup.
    n_subsets : int, default 1
        How many subgroups to find, each among the rows that the earlier ones left.
    replicates : int, default 0
        The number of null searches behind a p-value.
    variance : float or array, optional
        The variance of `y`, for the Gaussian score.
    sample_weight : array, optional
        Sampling weights.
    max_bins : int, default 20
        The most bins for a number.
    random_state : int, default 0
        The same seed gives the same numbers.
    n_jobs : int, default -1
        Threads to use, or -1 for every core. It changes no number.

    Returns
    -------
    Subset
        The subgroup's `rule` and `score`.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"ward": ["East", "West"] * 20})
    >>> print(fw.scan_subsets(X, [1, 0] * 20).rule)
    ward is East
    """
    check_row_order(X=X, y=y, expected=expected, variance=variance, sample_weight=sample_weight)
    features = Features.of(X)
    if not features.values.size:
        raise InputError("The covariates are empty. Give at least one row and one column.")
    if direction not in _SIGNS:
        raise InputError(f"There is no direction {direction!r}. Use 'higher' or 'lower'.")
    _require_at_least(1, restarts=restarts, n_subsets=n_subsets)
    _require_at_least(0, penalty=penalty, min_size=min_size, replicates=replicates)
    if not 2 <= max_bins <= 255:
        raise InputError(f"max_bins is {max_bins}. Give a whole number from 2 to 255.")
    weights = Design.of(len(features), sample_weight).weights
    if min_size > np.count_nonzero(weights):
        raise InputError(f"min_size is {min_size}, which is more than all the rows. Lower it.")
    evidence, noise = _evidence(X, y, expected, score, variance, weights)
    scanner, sign, seed = Scanner.of(features, max_bins), _SIGNS[direction], to_seed(random_state)

    def search(data: Evidence, rng: np.random.Generator) -> tuple[float, np.ndarray | None]:
        return scanner.search(data, sign, rng, penalty, min_size, restarts)

    def null_score(rng: np.random.Generator) -> float:
        return search(replace(evidence, observed=_draw(evidence, noise, rng)), rng)[0]

    null = null_scores(null_score, replicates, seed, n_jobs)
    found, free = [], np.ones(len(features), bool)
    for rank in range(n_subsets):
        rest = replace(evidence, weights=evidence.weights * free)
        value, kept = search(rest, generator(seed, "search", rank))
        if kept is None:
            break
        mask = scanner.mask(kept) & free
        pair = evidence.observed, evidence.expected
        observed, mean = (float(np.average(v[mask], weights=weights[mask])) for v in pair)
        p_value = rank_p_value(value, null) if replicates else None
        found.append(Subset(value, mask, scanner.rule(kept), observed, mean, p_value))
        free &= ~mask
    if not found:
        return Subset(0.0, ~free, p_value=1.0 if replicates else None)
    return replace(found[0], others=tuple(found[1:]))


def null_scores(
    one: Callable[[np.random.Generator], float], replicates: int, seed: int, n_jobs: int
) -> np.ndarray:
    """The best score of each null replicate, with a random stream of its own."""

    def batch(first: int) -> list[float]:
        last = min(first + _BATCH, replicates)
        return [one(generator(seed, "replicate", k)) for k in range(first, last)]

    if not replicates:
        return np.empty(0)
    label = "Repeating the scan on null data"
    return np.concatenate(parallel_map(batch, range(0, replicates, _BATCH), n_jobs, label))


def rank_p_value(score: float, null: np.ndarray) -> float:
    """Rounding must not break a tie in the data's favour."""
    return float(1 + np.sum(null >= score * (1 - 1e-7))) / (1 + len(null))


def _require_at_least(least: int, **options: float) -> None:
    for name, value in options.items():
        if not least <= value < np.inf:
            raise InputError(f"{name} is {value}. Give {least} or more.")


def _per_row(values: Any, X: Any, name: str) -> np.ndarray:
    values = np.full(len(X), values) if np.ndim(values) == 0 else values
    checked = numbers(one_per_row(values, X, name))
    if gaps := int(np.isnan(checked).sum()):
        raise InputError(f"{name} is missing in {gaps} rows. Fill it in or remove those rows.")
    return checked


def _evidence(
    X: Any, y: Any, expected: Any, family: Family | None, variance: Any, weights: np.ndarray
) -> tuple[Evidence, np.ndarray]:
    """The checked evidence, and each row's standard deviation under the Gaussian score."""
    y = _per_row(y, X, "y")
    mean = _per_row(np.average(y, weights=weights) if expected is None else expected, X, "expected")
    family = family or ("bernoulli" if is_binary(y) and variance is None else "gaussian")
    if family not in KINDS:
        raise InputError(f"There is no score {family!r}. Choose from: {', '.join(KINDS)}.")
    if family == "gaussian":
        pooled = np.average((y - mean) ** 2, weights=weights) or 1.0
        variance = _per_row(pooled if variance is None else variance, X, "variance")
        if (variance <= 0).any():
            raise InputError("A variance is 0 or less. Give positive variances, or none.")
        return Evidence(family, y, mean, weights / variance), np.sqrt(variance)
    if variance is not None:
        raise InputError("A variance belongs to the Gaussian score. Use that, or leave it out.")
    if family == "poisson" and ((y < 0).any() or (mean <= 0).any()):
        raise InputError("The Poisson score needs counts of 0 or more and expected counts above 0.")
    if family == "bernoulli":
        if not is_binary(y) or mean.min() < 0 or mean.max() > 1:
            raise InputError("The Bernoulli score needs a y of 0 or 1, and risks from 0 to 1.")
        if impossible := int(np.sum(abs(y - mean) == 1)):
            raise InputError(
                f"In {impossible} rows the expected risk is exactly 0 or 1 and the opposite "
                "happened, which makes the score infinite. Smooth or recalibrate the risks first: "
                "clipping them leaves large false scores."
            )
    return Evidence(family, y, mean, weights), np.ones(len(y))


def _draw(evidence: Evidence, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Outcomes for which the expectations are right. Gaussian errors keep their real shape."""
    if evidence.family == "bernoulli":
        return (rng.random(len(noise)) < evidence.expected) * 1.0
    if evidence.family == "poisson":
        return rng.poisson(evidence.expected) * 1.0
    errors = ((evidence.observed - evidence.expected) / noise)[evidence.weights > 0]
    return evidence.expected + noise * rng.choice(errors - errors.mean(), len(noise))
