"""What the differences found so far leave unexplained, summed over blocks of people.

With y and w the centred outcome and treatment, and b a person's effect as known so far,
u = precision * w * (y - b w) has mean zero whatever the covariates if nothing is left to find. Any
rule or trend f is judged by the sum of u f, once f is freed of what is known.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.linear_model import GammaRegressor

from forwhom.adjust.scores import Contrast
from forwhom.core.design import Design
from forwhom.core.jit import kernel
from forwhom.core.weighted import standardise
from forwhom.subgroups.additive import AdditiveModel
from forwhom.subgroups.axes import Axis, axis_of_values, most_related
from forwhom.subgroups.compare import MIN_PER_ARM, arm_members

LEAST_SHARE, AMPLE_SIZE = 0.05, 2000  # of a subgroup: smaller ones are mostly luck
NOISE_AXES, NOISE_FLOOR = 30, 0.1
# Skewness pulls a sum's tail one way if it is divided by its own spread, and half as far the other
# way if by the modelled spread. At this share of the first, the two cancel.
OWN_SPREAD = 1 / 3
LEAST_RELEVANCE, CLEAR_RELEVANCE = 0.3, 5.0  # the belief in any covariate; a clear z squared


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums over the cells of an axis or two: of u by block, and of the residuals' `channels`."""

    sums: np.ndarray
    totals: np.ndarray


@dataclass(frozen=True, eq=False)
class Sums:
    """Several terms' sums, blocks by terms, and their `modelled` variances.

    `shared` is each term's z for what the outcome's model missed in both arms alike.
    """

    by_block: np.ndarray
    modelled: np.ndarray
    shared: np.ndarray | float = 0.0

    @property
    def standardised(self) -> np.ndarray:
        """Each column adds up to a z. Its divisor is the same whatever the blocks' signs."""
        return self.by_block / self._spread(np.einsum("bt,bt->t", self.by_block, self.by_block))

    @property
    def z(self) -> np.ndarray:
        """For choosing among terms, where a real difference must not count as noise."""
        total = self.by_block.sum(axis=0)
        squares = np.einsum("bt,bt->t", self.by_block, self.by_block)
        return total / self._spread(squares - total**2 / len(self.by_block))

    def _spread(self, squares: np.ndarray) -> np.ndarray:
        variance = OWN_SPREAD * squares + (1 - OWN_SPREAD) * self.modelled
        return np.sqrt(np.where(self.modelled > 0, variance, np.inf))


@dataclass(frozen=True, eq=False)
class Residuals:
    """One contrast, as the search sees it. Make one with `Residuals.of`.

    `known` is people by the terms along which the effect is known to vary, the constant first.
    `relevance` is the belief that each axis starts with.
    `arms` marks, for each side of the contrast, the people who speak for it. `baseline` is the
    outcome expected without treatment. A rule must hold `least` people, and leave as many out.
    """

    y: np.ndarray
    w: np.ndarray
    precision: np.ndarray
    design: Design
    blocks: np.ndarray
    arms: np.ndarray
    baseline: Axis
    least: int
    known: np.ndarray
    relevance: dict[Axis, float]
    design_effect: float = 1.0

    @classmethod
    def of(cls, scores: Contrast, axes: list[Axis], blocks: np.ndarray, min_size: int) -> Residuals:
        (y, w), design = scores.residuals(), scores.design
        informs = (w != 0) & (design.weights > 0)
        slope = np.sum(design.weights * w * y) / (np.sum(design.weights * w * w) or 1.0)
        # A model of the untreated alone has their noise in it, which would pass for a trend.
        shared = scores.baseline + scores.expected_treatment * (scores.expected_effect - slope)
        baseline = axis_of_values(shared)
        errors = y - slope * w
        precision = _precision(errors, w * w * informs, [baseline, *axes], blocks)
        arms = arm_members(scores)
        least = max(min_size, int(min(LEAST_SHARE * arms.any(axis=0).sum(), AMPLE_SIZE)))
        found = cls(
            y,
            w,
            precision,
            design,
            blocks,
            arms,
            baseline,
            least,
            np.ones((len(y), 1)),
            _relevance(axes, shared + errors, errors, informs, blocks),
        )
        return replace(found, design_effect=found._design_effect(axes))

    def given(self, terms: list[np.ndarray]) -> Residuals:
        """What is left once the effect is allowed to vary along these terms."""
        return replace(self, known=np.column_stack([np.ones(len(self.y)), *terms]))

    @cached_property
    def information(self) -> np.ndarray:
        return self.design.weights * self.precision * self.w**2

    @cached_property
    def slopes(self) -> np.ndarray:
        """Each person's own estimate of their effect, times its `information`."""
        return self.design.weights * self.precision * self.w * self.y

    @cached_property
    def u(self) -> np.ndarray:
        left = self.slopes - self.information * self._fitted
        # Where the known terms fit exactly, rounding error is no evidence of anything.
        return left * (left @ left > 1e-18 * (self.slopes @ self.slopes))

    @cached_property
    def variance(self) -> np.ndarray:
        """What each person's u should add to the variance of a sum."""
        shape = self.design.weights * self.information
        return shape * (self.design_effect * (self.u @ self.u) / (shape.sum() or 1.0))

    @cached_property
    def channels(self) -> np.ndarray:
        """Variance and information times each known term; the `_misfits`; and counts of people."""
        weighted = [self.known * each[:, None] for each in (self.variance, self.information)]
        return np.ascontiguousarray(
            np.column_stack([*weighted, *self._misfits, *self.arms, self.arms.any(axis=0)])
        )

    def tally(self, cells: np.ndarray, size: int, within: np.ndarray | None = None) -> Tally:
        """People who are not `within` are in no cell."""
        cells = np.asarray(cells if within is None else np.where(within, cells, size), np.uint16)
        sums = np.zeros((self._known_sums.shape[0], size + 1))
        totals = np.zeros((size + 1, self.channels.shape[1]))
        _add_up(cells, self.blocks, self.u, self.channels, sums, totals)
        return Tally(sums[:, :size], totals[:size])

    def sums(self, tally: Tally, terms: np.ndarray) -> Sums:
        """For `terms` by cells: rules as 0 and 1, or any numbers."""
        k, terms = self.known.shape[1], np.asarray(terms, float)
        totals = terms @ tally.totals
        overlap = totals[:, k : 2 * k] @ self._inverse
        plain = terms**2 @ tally.totals[:, 0]
        modelled = plain + np.sum(overlap * (overlap @ self._spread - 2 * totals[:, :k]), axis=1)
        by_block = tally.sums @ terms.T - self._known_sums @ overlap.T
        size, shared = totals[:, 2 * k : 2 * k + 2].T
        spread = terms**2 @ tally.totals[:, 2 * k] - size**2
        is_new = (modelled > 1e-9 * plain) & (spread > 1e-12)
        spread = np.where(is_new, spread, np.inf)
        return Sums(by_block, modelled * is_new, shared / np.sqrt(spread))

    def shares(self, tally: Tally, sets: np.ndarray) -> np.ndarray:
        """The share of the people in each set of cells, or 0 if it or the rest are too few."""
        inside = sets @ tally.totals[:, -3:]
        fewest = np.minimum(inside, self._people - inside)
        enough = (fewest >= [MIN_PER_ARM, MIN_PER_ARM, self.least]).all(axis=1)
        return enough * inside[:, -1] / max(self._people[-1], 1)

    def freed(self, term: np.ndarray) -> np.ndarray:
        """The part of a term, given for each person, that the known ones do not explain."""
        return term - self.known @ (self._inverse @ ((self.information * term) @ self.known))

    def z(self, term: np.ndarray) -> float:
        free = self.freed(term * 1.0)
        modelled, plain = self.variance @ free**2, self.variance @ term**2
        by_block = np.bincount(self.blocks, self.u * free)[:, None]
        return float(Sums(by_block, np.array([modelled * (modelled > 1e-9 * plain)])).z[0])

    @cached_property
    def _misfits(self) -> list[np.ndarray]:
        """Weights that sum to 1; and the outcome's residuals, standardised and freed of u."""
        weights = self.design.weights * self.precision * (self.w != 0)
        total = weights.sum() or 1.0
        errors = self.y - self.w * self._fitted
        outcome = weights * (errors - weights @ errors / total)
        shared = outcome - self.u * (self.u @ outcome) / (self.u @ self.u or 1.0)
        shared -= weights * shared.sum() / total
        length = np.linalg.norm(shared)
        shared = shared / length if length > 1e-6 * np.linalg.norm(outcome) else 0 * shared
        return [weights / total, shared]

    @cached_property
    def _fitted(self) -> np.ndarray:
        return self.known @ (self._inverse @ (self.slopes @ self.known))

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.pinv(self.known.T @ (self.known * self.information[:, None]), 1e-10)

    @cached_property
    def _spread(self) -> np.ndarray:
        return self.known.T @ (self.known * self.variance[:, None])

    @cached_property
    def _known_sums(self) -> np.ndarray:
        return np.column_stack([np.bincount(self.blocks, self.u * each) for each in self.known.T])

    @cached_property
    def _people(self) -> np.ndarray:
        return self.channels[:, -3:].sum(axis=0)

    def _design_effect(self, axes: list[Axis]) -> float:
        """How many times the variance of a typical sum exceeds that of independent people."""
        if not self.design.is_clustered:
            return 1.0
        ratios = []
        for axis in axes:
            sums = self.sums(self.tally(axis.cells, axis.size), axis.straight_terms)
            if sums.modelled.any():
                ratios.append(np.sum(sums.by_block**2) / sums.modelled.sum())
        return float(np.median(ratios)) if ratios else 1.0


@kernel
def _add_up(
    cells: np.ndarray,
    blocks: np.ndarray,
    u: np.ndarray,
    channels: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
) -> None:
    for i in range(len(u)):
        sums[np.uint64(blocks[i]), cells[i]] += u[i]
        for k in range(channels.shape[1]):
            totals[cells[i], k] += channels[i, k]


def _relevance(
    axes: list[Axis],
    outcome: np.ndarray,
    errors: np.ndarray,
    informs: np.ndarray,
    blocks: np.ndarray,
) -> dict[Axis, float]:
    """How much belief each covariate starts with, about 1 on average.

    What changes an effect changes the outcome in at least one arm, so covariates that predict the
    outcome get more. The pooled outcome is all but independent of the differences tested.
    """
    if not axes:
        return {}
    weights = informs * 1.0
    leading = most_related(axes, outcome, weights)
    model = AdditiveModel.fit(leading, weights * outcome, weights, blocks)
    noise = np.average(errors**2, weights=weights) or 1.0
    tables = dict(zip(model.axes, model.tables, strict=True))
    squares = np.array([a.counts @ tables[a] ** 2 / noise if a in tables else 0 for a in axes])
    found = LEAST_RELEVANCE + squares / (squares + CLEAR_RELEVANCE)
    return dict(zip(axes, found / found.mean(), strict=True))


def _precision(
    errors: np.ndarray, weights: np.ndarray, axes: list[Axis], blocks: np.ndarray
) -> np.ndarray:
    """One over each person's variance, as other people's errors predict it from covariates.

    Logarithms give a ranking that outliers cannot sway, and a regression of the squares then gives
    it a scale. The floor keeps a wrong guess from making anybody's weight huge.
    """
    rows = weights > 0
    if not (typical := np.mean(abs(errors[rows])) if rows.any() else 0.0):
        return np.ones(len(errors))
    sizes = np.log(abs(errors) / typical + 0.3)
    leading = most_related(axes, sizes, weights)[:NOISE_AXES]
    ranking = AdditiveModel.fit(leading, weights * sizes, weights, blocks).held_out
    terms = np.column_stack([standardise(ranking, weights)[2], axes[0].trend[axes[0].cells]])
    squares = (errors[rows] / typical) ** 2
    squares = squares.clip(1e-6, np.quantile(squares, 0.998))
    model = GammaRegressor(alpha=20 / rows.sum(), solver="newton-cholesky")
    variance = model.fit(terms[rows], squares, weights[rows]).predict(terms.clip(-3, 3))
    return 1 / (variance / np.average(variance, weights=weights) + NOISE_FLOOR)
