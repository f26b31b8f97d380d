"""The evidence of every rule, trend and model at once, in the data and in null replicates.

A replicate gives each block of people a random sign, so repeating the whole search is a product of
matrices whose cost does not grow with the people. Rules are not judged by the best of them but by
their average likelihood ratio, which is more powerful and hardly feels where a grid's cuts fall.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import special

from forwhom.core.parallel import parallel_map
from forwhom.subgroups.additive import Basis
from forwhom.subgroups.axes import Axis, most_related
from forwhom.subgroups.residuals import Residuals, Sums, Tally

# Each kind's share of the chance of a false alarm, so that simple differences do not pay for the
# number of complex ones.
SHARES = {
    "trend": 0.19,
    "baseline": 0.05,
    "product": 0.03,
    "dense": 0.09,
    "smooth": 0.03,
    "one": 0.22,
    "range": 0.09,
    "two": 0.3,
    "within": 0.25,
}
RULES = ("one", "range", "two", "within")
PAIRED_AXES = 40
SHRINK = 0.9  # the share of a real difference's z squared that is expected to be signal
STRENGTHS = (1.5, 3.0, 6.0)
_LARGEST = 75.0  # of a log likelihood ratio in single precision

type Conjunction = dict[Axis, np.ndarray]  # the cells that a rule keeps of each of its axes


@dataclass(frozen=True, eq=False)
class Shape:
    """The rules of one kind on one axis or two, and only among people who meet `within`."""

    kind: str
    contrast: int
    axes: tuple[Axis, ...]
    within: tuple[tuple[Axis, np.ndarray], ...] = ()


@dataclass(frozen=True, eq=False)
class Candidates:
    """A shape's rules that are large enough to judge. `sets` has, for each axis, rules by cells."""

    sums: Sums
    prior: np.ndarray
    sets: tuple[np.ndarray, ...]

    @cached_property
    def log_posterior(self) -> np.ndarray:
        return np.log(self.prior) + SHRINK * self.sums.z**2 / 2


@dataclass(frozen=True, eq=False)
class Piece:
    """One shape's likelihood `ratios`, in the data and then in each replicate.

    `largest` is the largest z squared in each. `log_ratio` is the data's, free of any ceiling.
    """

    shape: Shape
    ratios: np.ndarray
    largest: np.ndarray
    log_ratio: float


@dataclass(frozen=True, eq=False)
class Evidence:
    pieces: list[Piece]

    @cached_property
    def by_kind(self) -> dict[str, np.ndarray]:
        """Each kind's share times its mean ratio, on a scale on which luck does alike in all."""
        found = {}
        for kind in self._counts:
            own = [piece.ratios for piece in self.pieces if piece.shape.kind == kind]
            ratios = np.sum(own, axis=0, dtype=float)
            found[kind] = SHARES[kind] * ratios / (np.quantile(ratios, 0.98) or 1.0)
        return found

    def total(self, kinds: tuple[str, ...] = tuple(SHARES)) -> np.ndarray:
        parts = [each for kind, each in self.by_kind.items() if kind in kinds]
        return np.sum(parts, axis=0) if parts else np.ones(1)

    def p_value(self, kinds: tuple[str, ...] = tuple(SHARES)) -> float:
        """Rounding must not break a tie in the data's favour."""
        total = self.total(kinds)
        return float(np.mean(total >= total[0] * (1 - 1e-4)))

    def log_prior(self, shape: Shape) -> float:
        return float(np.log(SHARES[shape.kind] / self._counts[shape.kind]))

    def likeliest(self, kinds: tuple[str, ...] = tuple(SHARES)) -> list[Shape]:
        pieces = [each for each in self.pieces if each.shape.kind in kinds]
        pieces.sort(key=lambda each: -np.float32(each.log_ratio + self.log_prior(each.shape)))
        return [each.shape for each in pieces]

    def luckiest_z(self, alpha: float) -> float:
        """The z that the best of all rules exceeds, by luck alone, with the chance `alpha`."""
        largest = [each.largest[1:] for each in self.pieces if each.shape.kind in RULES]
        if not largest:
            return float(-special.ndtri(alpha / 2))
        return float(np.sqrt(np.quantile(np.max(largest, axis=0), 1 - alpha)))

    @cached_property
    def _counts(self) -> dict[str, int]:
        kinds = [each.shape.kind for each in self.pieces]
        return {kind: kinds.count(kind) for kind in SHARES if kind in kinds}


@dataclass(frozen=True, eq=False)
class Searcher:
    """`signs` are replicates by blocks. The first row is all ones: the data as they are."""

    axes: list[Axis]
    signs: np.ndarray
    n_jobs: int | None

    def weigh(self, contrasts: list[Residuals], within: list[Shape], gradual: bool) -> Evidence:
        """All rules, those `within` earlier subgroups and, if asked, `gradual` variation."""
        shapes = list(within)
        for k, residuals in enumerate(contrasts):
            shapes += self._shapes(k, residuals, gradual)

        def weigh_one(shape: Shape) -> list[Piece]:
            return list(self._pieces(shape, contrasts[shape.contrast], gradual))

        found = parallel_map(weigh_one, shapes, self.n_jobs)
        return Evidence([piece for pieces in found for piece in pieces])

    def ranked(self, residuals: Residuals) -> list[Axis]:
        """Where not all axes can be used, those that say most of the baseline come first.

        The order owes nothing to who responds, so the replicates need not repeat it.
        """
        if len(self.axes) <= PAIRED_AXES:
            return self.axes
        baseline = residuals.baseline
        return most_related(self.axes, baseline.trend[baseline.cells], residuals.design.weights)

    def _shapes(self, k: int, residuals: Residuals, gradual: bool) -> Iterator[Shape]:
        axes = self.ranked(residuals)
        if gradual and axes:
            yield from (Shape(kind, k, tuple(axes)) for kind in ("dense", "smooth"))
            yield Shape("baseline", k, (residuals.baseline,))
        yield from (Shape("one", k, (axis,)) for axis in axes)
        yield from (Shape("two", k, pair) for pair in combinations(axes[:PAIRED_AXES], 2))

    def _pieces(self, shape: Shape, residuals: Residuals, gradual: bool) -> Iterator[Piece]:
        """Shapes on the same axes share one pass over the people."""
        if shape.kind in ("dense", "smooth"):
            yield self._model(shape, residuals)
            return
        tally, first = _tally(shape, residuals), shape.axes[0]
        kinds = {"baseline": (), "one": ("one", "range")}.get(shape.kind, (shape.kind,))
        for kind in kinds:
            own = Shape(kind, shape.contrast, shape.axes, shape.within)
            if found := candidates(own, residuals, tally):
                yield self._piece(own, found.sums, found.prior)
        if not gradual:
            return
        kind = {"one": "trend", "two": "product"}.get(shape.kind, shape.kind)
        own = Shape(kind, shape.contrast, shape.axes)
        if kind == "trend" and not first.trend.any():
            yield self._model(own, residuals)
            return
        term = first.trend
        if kind == "product":
            term = np.outer(first.coarse.trend, shape.axes[1].coarse.trend).ravel()
        # A yes-or-no column's trend is a rule too, and needs as many people as one.
        is_usable = residuals.shares(tally, term[None] > 0).any()
        if is_usable and (sums := residuals.sums(tally, term[None])).modelled.any():
            yield self._piece(
                own, sums, np.prod([[residuals.relevance.get(a, 1.0)] for a in own.axes], axis=0)
            )

    def _piece(self, shape: Shape, sums: Sums, prior: np.ndarray) -> Piece:
        scaled = (sums.standardised * np.sqrt(SHRINK / 2)).astype(np.float32)
        exponents = scaled.T @ self.signs.T
        np.square(exponents, out=exponents)
        largest = exponents.max(axis=0)
        if largest.max() > _LARGEST:
            np.minimum(exponents, _LARGEST, out=exponents)
        ratios = prior.astype(np.float32) @ np.exp(exponents, out=exponents)
        own = np.logaddexp.reduce(np.log(prior) + SHRINK * sums.z**2 / 2)
        return Piece(shape, ratios, largest * (2 / SHRINK), float(own + np.log(1 - SHRINK) / 2))

    def _model(self, shape: Shape, residuals: Residuals) -> Piece:
        bends = shape.kind == "smooth"
        basis = Basis.of(list(shape.axes), residuals.information, residuals.blocks, bends)
        each = [
            residuals.sums(residuals.tally(axis.cells, axis.size), terms).by_block
            for axis, terms in zip(basis.axes, basis.terms, strict=True)
        ]
        noise = residuals.variance.sum() / residuals.information.sum()
        sums = Sums(np.hstack(each) @ basis.directions, basis.sizes * noise)
        squares = np.vstack([self.signs @ sums.standardised, sums.z]) ** 2
        logs = np.logaddexp.reduce(basis.log_evidence(squares, STRENGTHS), axis=1)
        logs -= np.log(len(STRENGTHS))
        if shape.kind == "trend":
            logs += np.log(residuals.relevance[shape.axes[0]] * shape.axes[0].breadth)
        return Piece(shape, np.exp(logs[:-1].clip(max=_LARGEST)), np.empty(0), float(logs[-1]))


def candidates(shape: Shape, residuals: Residuals, tally: Tally | None = None) -> Candidates | None:
    tally = tally or _tally(shape, residuals)
    if shape.kind == "two":
        one, other = (axis.coarse for axis in shape.axes)
        sets = (one.sets[:, None, :, None] & other.sets[None, :, None, :]).reshape(
            -1, len(tally.totals)
        )
        prior = np.outer(one.prior, other.prior).ravel()
    elif shape.kind == "range":
        sets = shape.axes[0].ranges()
        prior = np.ones(len(sets))
    else:
        sets, prior = shape.axes[0].sides()
    shares = residuals.shares(tally, sets)
    if not len(kept := np.flatnonzero(shares)):
        return None
    # A difference of a given size is harder to see in few people, so they get less belief.
    prior = (prior * shares * (1 - shares))[kept]
    by_axis: tuple[np.ndarray, ...] = (sets[kept],)
    if shape.kind == "two":
        by_axis = one.fine[kept // len(other.sets)], other.fine[kept % len(other.sets)]
    sums = residuals.sums(tally, sets[kept])
    # An effect in one arm alone also leaves a step in the pooled outcome, which a smooth model
    # misses. Rules that show such a step get more belief, up to a limit.
    hint = 0.4 + 0.26 * np.exp(np.minimum(0.4 * sums.shared**2, 4.5))
    weight = np.prod([residuals.relevance[axis] * axis.breadth for axis in shape.axes])
    return Candidates(sums, weight * hint * prior / prior.sum(), by_axis)


def members_of(rule: Conjunction, n: int) -> np.ndarray:
    inside = np.ones(n, bool)
    for axis, kept in rule.items():
        inside &= kept[axis.cells]
    return inside


def _tally(shape: Shape, residuals: Residuals) -> Tally:
    if shape.kind == "two":
        one, other = (axis.coarse for axis in shape.axes)
        cells = one.cells * np.uint16(len(other.trend)) + other.cells
        return residuals.tally(cells, len(one.trend) * len(other.trend))
    within = members_of(dict(shape.within), len(residuals.y)) if shape.within else None
    return residuals.tally(shape.axes[0].cells, shape.axes[0].size, within)
