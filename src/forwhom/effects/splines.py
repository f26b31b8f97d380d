"""Regression on a few spline terms, averaged over the sets of terms that the data support.

A term is a *carrier*, such as the treatment, times up to three factors, each a line, hinge, step
or ramp in one column. Each round scans the residuals for promising terms, pools them with the
current ones and their near variants, and samples models from that pool under a prior that makes
every factor pay for the search that found it. Noise therefore brings almost no terms in.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.cohort.bins import Bins
from forwhom.core.least_squares import fit_least_squares
from forwhom.data.features import Features
from forwhom.effects import spline_kernels as kernels

Factor = tuple[int, int, int]  # column, shape, knot
Term = tuple[int, tuple[Factor, ...]]  # carrier, factors

LINE, STEP, HINGE, RAMP = 0, 1, 3, 5  # the shape after each of the last three is its mirror image
_SHAPES = np.array(  # slope, value at the knot, least and greatest value
    [
        (1, 0, -np.inf, np.inf),
        (1e7, 1, 0, 1),
        (-1e7, 0, 0, 1),
        (1, 0, 0, np.inf),
        (-1, 0, 0, np.inf),
        (1.25, 0.5, 0, 1),
        (-1.25, 0.5, 0, 1),
    ]
)
MAX_FACTORS = 3
MAX_TERMS = 120
N_BINS = 128
LEAST_SUPPORT = 8  # people on whom a term must rest
ROUNDS, DISCARDED_ROUNDS, PASSES = 8, 3, 8
NEW_TERMS, FREE_SLOTS = 40, 20  # in each round
# The prior. Costs are in units of log odds, beyond that of choosing a factor's column.
FACTOR_COST, KNOT_COST = 0.7, 3.0
UNUSED_COLUMNS = 2.0  # together, they are as likely as this many columns that are used once
FIRST_TERMS = np.array([1.0, 0.15])  # the odds of a first term in the baseline, and in the effect
FIRST_SIZE = 0.2  # of a term, in standard deviations of the noise, until some have been seen


@dataclass(frozen=True, eq=False)
class Knots:
    """Standardised columns (columns by rows), their bins, and each bin's upper cut and mean."""

    x: np.ndarray
    codes: np.ndarray
    cuts: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        features = Features.of(matrix)
        bins = Bins.fit(features, N_BINS)
        codes = np.ascontiguousarray(bins.transform(features).T)
        cuts, centres = np.zeros((2, len(codes), N_BINS))
        for j, edges in enumerate(bins.maps):
            cuts[j, : len(edges)] = edges
            counts = np.bincount(codes[j], minlength=N_BINS)
            centres[j] = np.bincount(codes[j], matrix[:, j], N_BINS) / np.maximum(counts, 1)
        return cls(_by_column(matrix), codes, cuts, centres, bins.sizes.astype(np.int64))

    def encode(self, terms: list[Term]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The carriers, columns and curves of the terms, as the kernel reads them."""
        padded = [(*factors, *[(-1, 0, 0)] * (MAX_FACTORS - len(factors))) for _, factors in terms]
        column, shape, knot = (
            np.array(padded, np.int64).reshape(-1, MAX_FACTORS, 3).transpose(2, 0, 1)
        )
        knots = np.where(shape == LINE, 0.0, self.cuts[column, knot])
        curves = np.dstack([knots, _SHAPES[shape]]).astype(np.float32)
        return np.array([carrier for carrier, _ in terms], np.int64), column.copy(), curves


@dataclass(frozen=True, eq=False)
class Splines:
    """A fitted sum of terms."""

    carrier: np.ndarray
    columns: np.ndarray
    curves: np.ndarray
    coefficients: np.ndarray

    def part(self, matrix: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """The sum when carrier c is `scale[c]` for everyone. Terms scaled to zero cost nothing."""
        used = np.flatnonzero(scale[self.carrier])
        terms = np.zeros(len(used), np.int64), self.columns[used], self.curves[used]
        coefficients = (self.coefficients * scale[self.carrier])[used]
        sums = []
        for start in range(0, len(matrix), 1024):
            x = _by_column(matrix[start : start + 1024])
            sums.append(coefficients @ kernels.evaluate(x, np.ones_like(x[:1]), *terms))
        return np.concatenate(sums)


def _by_column(matrix: np.ndarray) -> np.ndarray:
    return np.array(matrix.T, np.float32, order="C")


def fit_splines(
    matrix: np.ndarray,
    y: np.ndarray,
    carriers: np.ndarray,
    is_effect: np.ndarray,
    fixed: np.ndarray,
    weights: np.ndarray,
    seed: int,
) -> tuple[Splines, np.ndarray]:
    """Regress y on sampled terms and on the rows of `fixed`, whose coefficients come second.

    `carriers` is carriers by rows. Those marked `is_effect` have a prior of their own, so that a
    rich baseline does not make a rich effect look likely.
    """
    root, rng = np.sqrt(weights / weights.mean()), np.random.default_rng(seed)
    unit = float(np.sqrt(np.mean((root * (y - y.mean())) ** 2))) or 1.0
    search = _Search(Knots.of(matrix), y * root / unit, carriers * root, is_effect, fixed * root)
    total: dict[Term, float] = {}
    for turn in range(ROUNDS):
        means = search.advance(rng)
        if turn >= DISCARDED_ROUNDS:
            for term, mean in means.items():
                total[term] = total.get(term, 0.0) + mean / (ROUNDS - DISCARDED_ROUNDS)
    terms, coefficients = list(total), np.array(list(total.values()))
    rest = search.y - coefficients @ search.evaluate(terms)
    own = fit_least_squares((fixed * root).T, rest, np.ones(len(y)))
    return Splines(*search.knots.encode(terms), coefficients * unit), own * unit


class _Search:
    """The chain's state: the active terms with their coefficients, and what they leave over."""

    def __init__(
        self,
        knots: Knots,
        y: np.ndarray,
        carriers: np.ndarray,
        is_effect: np.ndarray,
        fixed: np.ndarray,
    ) -> None:
        self.knots, self.y, self.is_effect = knots, y, is_effect
        self.carriers = np.array(carriers, np.float32, order="C")
        _, lengths, axes = np.linalg.svd(fixed, full_matrices=False)
        self.fixed = axes[lengths > 1e-6 * lengths[0]].astype(np.float32)
        self.target = self._free(y[None].astype(np.float32))[0]
        self.residual = self.target
        self.active: list[Term] = []
        self.shares = np.empty((0, len(y)), np.float32)  # each active term's part of the fit

    def evaluate(self, terms: list[Term]) -> np.ndarray:
        return kernels.evaluate(self.knots.x, self.carriers, *self.knots.encode(terms))

    def _free(self, values: np.ndarray) -> np.ndarray:
        """What the fixed regressors cannot explain."""
        return values - (values @ self.fixed.T) @ self.fixed

    @property
    def noise(self) -> float:
        df = max(len(self.y) - len(self.active) - len(self.fixed), 1)
        return max(float(self.residual @ self.residual) / df, 1e-4)

    def advance(self, rng: np.random.Generator) -> dict[Term, float]:
        """One round. Returns the mean coefficient of each term that was sampled."""
        n, n_active = len(self.y), len(self.active)
        pool = list(dict.fromkeys([*self.active, *self._scanned(rng), *self._variants(rng)]))
        values = self.evaluate(pool)
        squares = values * values
        mass = squares.sum(axis=1) + 1e-20
        support = mass**2 / (np.einsum("ij,ij->i", squares, squares) + 1e-20)
        # A term that sits on a few wild outcomes, or heavy weights, is judged by their variance.
        precision = 1 / np.maximum(squares @ self.residual**2 / mass, self.noise)
        values = self._free(values)
        gram = np.zeros((len(pool) + 1, len(pool) + 1))
        gram[:-1, :-1] = values @ values.T
        gram[-1, :-1] = gram[:-1, -1] = values @ self.target
        length = gram.diagonal()[:-1].copy()
        usable = (length > 1e-4 * mass) & (support >= LEAST_SUPPORT)
        scale = np.append(usable * np.sqrt(n / np.maximum(length, 1e-20)), 1.0)
        gram *= scale * scale[:, None]
        ridge = self._ridge(pool)
        gram[np.diag_indices(len(pool))] += ridge
        slots = np.arange(min(n_active + FREE_SLOTS, MAX_TERMS))
        slots[n_active:] = -1
        log_odds = np.where(usable, self._log_odds(pool), -1e30)
        draws = rng.random((PASSES, len(slots)))
        drawn = kernels.sample(gram, ridge, log_odds, precision.astype(float), slots, draws)
        drawn *= scale[:-1]
        kept = slots[slots >= 0]
        self.active = [pool[k] for k in kept]
        self.shares = values[kept] * drawn[-1, kept, None].astype(np.float32)
        self.residual = self.target - self.shares.sum(axis=0)
        means = drawn[1:].mean(axis=0)
        return {pool[k]: means[k] for k in np.flatnonzero(means)}

    def _ridge(self, pool: list[Term]) -> np.ndarray:
        """Each term's prior precision, from the size of the active terms of its kind."""
        kinds = self.is_effect[[carrier for carrier, _ in pool]].astype(int)
        active = kinds[: len(self.active)]
        sizes = np.bincount(active, np.mean(self.shares**2, axis=1) / self.noise, 2)
        ridge = (np.bincount(active, minlength=2) + 1) / (sizes + FIRST_SIZE**2)
        return np.maximum(ridge, 2e-5 * len(self.y))[kinds]

    def _log_odds(self, pool: list[Term]) -> np.ndarray:
        """The prior: few terms of few factors, on columns that other terms already use."""
        carrier, columns, curves = self.knots.encode(pool)
        kinds, present = self.is_effect[carrier].astype(int), columns >= 0
        n_active, n_columns = len(self.active), len(self.knots.x)
        own = np.arange(len(pool)) < n_active
        first = present & (np.diff(columns, prepend=-1) != 0)
        uses = np.bincount(columns[:n_active][first[:n_active]], minlength=n_columns)
        others = np.sqrt(np.maximum(uses[columns] - own[:, None], 0))
        share = (others + UNUSED_COLUMNS / n_columns) / (np.sqrt(uses).sum() + UNUSED_COLUMNS)
        has_knot = np.isfinite(curves[..., 3]) & (self.knots.sizes[columns] > 2)
        cost = FACTOR_COST - np.log(share) + has_knot * KNOT_COST
        peers = np.bincount(kinds[:n_active], minlength=2)[kinds] - own
        rate = (FIRST_TERMS[kinds] + peers / 2) / np.bincount(self.is_effect, minlength=2)[kinds]
        return np.log(rate) + FACTOR_COST - (cost * present).sum(axis=1)

    def _scanned(self, rng: np.random.Generator) -> list[Term]:
        """The best new factors for the active terms, and the best stand-in for each of theirs."""
        carriers = range(len(self.carriers))
        grown = [
            (carrier, factors)
            for own, factors in self.active
            if len(factors) < MAX_FACTORS
            for carrier in (own, int(rng.integers(len(carriers))))
        ]
        parents = list(dict.fromkeys([*((carrier, ()) for carrier in carriers), *grown]))
        n_grown = len(parents)
        parents += [(c, _without(f, int(rng.integers(len(f))))) for c, f in self.active]
        values = self.evaluate(parents)
        pulls = values * self.residual
        pulls[n_grown:] += values[n_grown:] * self.shares
        moments = np.ascontiguousarray(np.vstack([values * values, pulls]).T)
        knots = self.knots
        gains, best_knots = kernels.scan(
            knots.codes,
            knots.centres,
            knots.cuts,
            knots.sizes,
            moments,
            LEAST_SUPPORT / len(self.y),
        )
        depth = np.array([len(factors) for _, factors in parents])
        merit = gains / self.noise / 2 - 2 * depth[:, None] - KNOT_COST * np.array([0, 1, 1])
        merit[gains == 0] = -np.inf
        merit[knots.sizes == 2, :, 0] = -np.inf
        merit[knots.sizes == 2, :, 1] += KNOT_COST
        new = merit[:, :n_grown]
        leaders = np.argsort(-new, axis=None, kind="stable")[:NEW_TERMS]
        picks = list(zip(*np.unravel_index(leaders, new.shape), strict=True))
        for k in range(n_grown, len(parents)):
            column, shape = divmod(merit[:, k].argmax(), 3)
            picks.append((column, k, shape))
        terms = []
        for column, k, best in picks:
            carrier, factors = parents[k]
            for shape in ((LINE,), (STEP, STEP + 1), (HINGE, HINGE + 1))[best]:
                factor = int(column), shape, int(best_knots[column, k, best])
                terms.append((carrier, tuple(sorted((*factors, factor)))))
        return terms

    def _variants(self, rng: np.random.Generator) -> list[Term]:
        """Each active term on the other carriers, with a factor less, and with one changed."""
        terms = []
        for own, factors in self.active:
            terms += [(carrier, factors) for carrier in range(len(self.carriers))]
            for f, (column, shape, knot) in enumerate(factors):
                rest, last = _without(factors, f), self.knots.sizes[column] - 2
                if rest:
                    terms.append((own, rest))
                if last < 1:
                    continue
                changed = [(column, LINE, 0)]
                changed += [(column, *_jittered(shape, knot, last, rng)) for _ in range(2)]
                terms += [(own, tuple(sorted((*rest, factor)))) for factor in changed]
        return terms


def _jittered(shape: int, knot: int, last: int, rng: np.random.Generator) -> tuple[int, int]:
    """A bend anywhere for a line. Otherwise a near knot, and perhaps another shape as well."""
    if shape == LINE:
        return int(rng.integers(HINGE, RAMP + 2)), int(rng.integers(last + 1))
    moved = knot + round(rng.standard_cauchy() * max(last / 40, 0.7))
    if rng.random() < 0.5:
        shape = (STEP, HINGE, RAMP)[rng.integers(3)] + (shape - STEP) % 2
    return shape, int(min(max(moved, 0), last))


def _without(factors: tuple[Factor, ...], f: int) -> tuple[Factor, ...]:
    return factors[:f] + factors[f + 1 :]
