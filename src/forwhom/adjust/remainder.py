"""What the outcome's model left unexplained, along the covariates that steer the treatment.

Flexible models shrink, and whatever both nuisance models shrink away stays in the estimate as
confounding. A regression of the residuals that shrinks nothing is too noisy to predict with, but
its noise averages out of a mean while the bias goes. This is a second-order correction in the
sense of Robins, Li, Tchetgen and van der Vaart (2008).
"""

from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from forwhom.adjust.arm_scores import ArmScores
from forwhom.adjust.pairs import SCREENED_COLUMNS, SCREENED_ROWS, clear_pairs, product_strength
from forwhom.cohort.bins import MISSING
from forwhom.core.design import Design
from forwhom.core.least_squares import solve_normal
from forwhom.core.parallel import serial_blas
from forwhom.core.seeds import sample_rows
from forwhom.data.features import Features
from forwhom.forest.grow import Binned, grow

MOST_TERMS, MOST_DEGREE = 150, 6
PAIRED_COLUMNS, PAIRED_FACTORS = 6, 12
SCREENED_FACTORS, NEARBY_FACTORS = 150, 3
BLOCK_ROWS, FOLDS = 5000, 20
MOST_NOISE = 0.25  # the share that the correction may add to the residuals' variance


@dataclass(frozen=True, eq=False)
class _Factor:
    """A function of one column, as its value in each bin. The likelier to matter, the `weight`."""

    column: int
    values: np.ndarray
    weight: float


Term = tuple[_Factor, ...]


def arms_remainder(
    features: Features, errors: np.ndarray, scores: ArmScores, seed: int
) -> np.ndarray:
    chances = scores.propensity
    log_odds, surprises = np.log(chances[:, 1:] / chances[:, :1]), (scores.own_arm - chances)[:, 1:]
    return remainder(features, errors, log_odds, surprises, scores.design, seed)


@serial_blas()
def remainder(
    features: Features,
    errors: np.ndarray,
    steering: np.ndarray,
    surprises: np.ndarray,
    design: Design,
    seed: int,
) -> np.ndarray:
    """Each person's expected `errors`, of one outcome or several, as learnt from other clusters.

    `steering` is what the model of treatment predicts, and `surprises` are its residuals, each as
    people by contrasts. Every outcome gets the same terms, and only the first has a say in them.
    """
    n_terms = int(min(1.6 * np.sqrt(len(design)), len(design) / 6, MOST_TERMS))
    if n_terms == 0 or not np.ptp(steering, axis=0).any():  # as in a trial
        return np.zeros_like(errors)
    shape, errors = errors.shape, errors.reshape(len(errors), -1)
    rows = sample_rows(len(design), SCREENED_ROWS, seed)
    binned = Binned.of(features.take(rows))
    relevance = _relevance(binned, steering[rows], seed)
    order = np.argsort(-relevance, kind="stable")[:SCREENED_COLUMNS]
    factors = [_factors(binned, j, relevance[j])[:n_terms] for j in order]
    weights = design.weights[rows]
    missed = _missed(binned, factors, surprises[rows] * weights[:, None], errors[rows, 0] * weights)
    terms = list(dict.fromkeys(missed[: n_terms // 2] + _likeliest(factors)[:n_terms]))
    used = {factor.column for term in terms for factor in term}
    codes = {j: binned.bins.codes(j, features.values[:, j]) for j in used}
    fitted = _held_out(terms, codes, errors, design, seed)
    return (fitted * _affordable(fitted, errors, design.weights)).reshape(shape)


def _relevance(binned: Binned, steering: np.ndarray, seed: int) -> np.ndarray:
    work: dict[str, Any] = {"n_trees": 50, "min_leaf": 10, "seed": seed, "n_jobs": 1}
    forests = (grow(binned, index, Design.of(len(index)), **work) for index in steering.T)
    return np.sqrt(np.mean([each.trees.importance() for each in forests], axis=0) + 1e-3)


def _likeliest(factors: list[list[_Factor]]) -> list[Term]:
    """Single factors and products of two, in order of how much they seem to steer the treatment."""
    terms: list[Term] = [(factor,) for each in factors for factor in each]
    for one, other in combinations(factors[:PAIRED_COLUMNS], 2):
        terms += product(one[:PAIRED_FACTORS], other[:PAIRED_FACTORS])
    return sorted(terms, key=lambda term: -np.prod([factor.weight for factor in term]))


def _missed(
    binned: Binned, factors: list[list[_Factor]], surprises: np.ndarray, errors: np.ndarray
) -> list[Term]:
    """Products that still predict the residuals of treatment and outcome, the clearest first."""
    pool = [f for each in factors for f in each[: max(SCREENED_FACTORS // len(factors), 1)]]
    table = np.array([factor.values[binned.codes[factor.column]] for factor in pool])
    table = table.reshape(len(pool), len(errors))
    by_arm = [product_strength(table, each) for each in surprises.T]
    strength = product_strength(table, errors) + np.max(by_arm, axis=0)
    leading = {each[0].column: each[:NEARBY_FACTORS] for each in factors if each}
    terms: list[Term] = []
    for one, other in clear_pairs(strength, [factor.column for factor in pool]):
        a, b = pool[one], pool[other]
        terms += [(a, b), *product(leading[a.column], leading[b.column])]
    return list(dict.fromkeys(terms))


def _factors(binned: Binned, j: int, relevance: float) -> list[_Factor]:
    """Polynomials in a number's rank, and an indicator for each level or for a gap."""
    shares = np.bincount(binned.codes[j], minlength=MISSING + 1) / binned.codes.shape[1]
    marked, found = np.argsort(-shares, kind="stable")[1:], []
    if not binned.bins.columns[j].is_nominal:
        marked, known = np.array([MISSING]), np.append(shares[:MISSING], 0)
        degree = int(np.clip(np.count_nonzero(known) - 1, 0, MOST_DEGREE))
        rank = (np.cumsum(known) - known / 2) / (known.sum() or 1)
        curves = legvander(2 * rank - 1, degree) * (np.arange(MISSING + 1) < MISSING)[:, None]
        found = [(np.sqrt(2 * k + 1) * curves[:, k], k**-1.5) for k in range(1, degree + 1)]
    for code in marked[shares[marked] > 0]:
        spread = np.sqrt(shares[code] * (1 - shares[code]))
        found.append((2.0 * (np.arange(MISSING + 1) == code), 2 * spread))
    factors = (_Factor(j, values - shares @ values, relevance * weight) for values, weight in found)
    return sorted(factors, key=lambda factor: -factor.weight)


def _held_out(
    terms: list[Term],
    codes: dict[int, np.ndarray],
    errors: np.ndarray,
    design: Design,
    seed: int,
) -> np.ndarray:
    """Least squares without each fold in turn, from sums that are made once."""

    def matrix(rows: np.ndarray) -> np.ndarray:
        found, own = np.ones((len(terms) + 1, len(rows))), {j: codes[j][rows] for j in codes}
        for line, term in zip(found[1:], terms, strict=True):
            for factor in term:
                line *= factor.values.take(own[factor.column])
        return found

    folds, root = design.folds(FOLDS, seed), np.sqrt(design.weights)
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    blocks = [np.array_split(rows, len(rows) // BLOCK_ROWS + 1) for rows in members]
    k = len(terms) + 1
    sums = np.zeros((len(blocks), k + errors.shape[1], k + errors.shape[1]))
    for own, parts in zip(sums, blocks, strict=True):
        for rows in parts:
            both = np.vstack([matrix(rows), errors[rows].T]) * root[rows]
            own += both @ both.T
    fitted = np.empty_like(errors)
    for others, parts in zip(sums.sum(axis=0) - sums, blocks, strict=True):
        # A penalty of one row's worth only keeps terms that repeat each other solvable.
        slopes = solve_normal(others[:k, :k], others[:k, k:], penalty=1.0)
        for rows in parts:
            fitted[rows] = matrix(rows).T @ slopes
    return fitted


def _affordable(fitted: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The largest share of each fit within `MOST_NOISE`. Few clusters can make a fit wild."""
    size, tie = weights @ fitted**2, weights @ (fitted * errors)
    most = tie + np.sqrt(tie**2 + size * MOST_NOISE * (weights @ errors**2))
    return np.divide(most, size, out=np.ones(len(size)), where=most < size)
