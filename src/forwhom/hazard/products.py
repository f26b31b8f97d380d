"""Interactions in the smooth start: products of a shape in one column and a shape in another.

Trees need many noisy steps for a slope that switches on past a threshold, or an effect that stops
at a time. Here such a term has one coefficient. Each term is the posterior mean over all products
of steps, lines and hinges in its two columns, so a threshold is as sharp as the events can place
it. Terms and curves take turns, as in a sum of single effects.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import special

from forwhom.hazard import kernel
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.smooth import Curves, bin_edges
from forwhom.hazard.surface import Surface

type Pairs = list[tuple[int, int]]

_GROUPS, _COARSE = 64, 8  # of a column's bins, in a term and in the search for pairs
_LEADERS, _ROUNDS, _TRIED, _SWEEPS = 6, 3, 4, 3
_PROMISING = 8.0  # the squared score of a pair that is worth a term
_UNLIKELY = 0.05  # a term less probable than this is dropped
_VARIANCE = 0.7  # of a term's coefficient, before seeing events
_FEW = 8  # with no more values than these, a column's own curve can take any form


@dataclass(frozen=True, eq=False)
class _Axis:
    """One column's `groups` of codes. The other arrays have a row for each group, 0 for a gap.

    `shapes` are the factors that a product may have, and `smooth` spans what the column's own
    curve could mimic, which is no evidence of an interaction.
    """

    groups: np.ndarray
    shapes: np.ndarray
    log_prior: np.ndarray
    smooth: np.ndarray


@dataclass(eq=False)
class _Product:
    surface: Surface
    axes: tuple[_Axis, _Axis]
    log_odds: float

    def update(self, pieces: kernel.Pieces, curves: Curves) -> bool:
        """One Newton step. Returns whether the term is worth keeping."""
        (first, second), before = self.axes, self.surface.values
        expected, observed = self.surface.totals(pieces)
        weights = (expected + observed) / 2
        down, across = _orthonormal_margins(first.smooth, second.smooth, weights)
        margins = down[:, :, None] + across[:, None]
        pull = weights * before + observed - expected
        pull -= weights * np.tensordot(np.tensordot(margins, pull), margins, 1)
        a, b = first.shapes, second.shapes
        shared = a.T @ (margins * weights) @ b
        information = (a.T**2 @ weights @ b**2 - np.einsum("kij,kij->ij", shared, shared)).clip(0)
        score, shrunk = a.T @ pull @ b, 1 / (information + 1 / _VARIANCE)
        evidence = 0.5 * (score**2 * shrunk + np.log(shrunk / _VARIANCE))
        evidence += first.log_prior[:, None] + second.log_prior
        odds = np.exp((evidence - evidence.max()).clip(min=-50))
        probability = special.expit(evidence.max() + np.log(odds.sum()) + self.log_odds)
        kept = probability * (probability > _UNLIKELY)
        change = kept / odds.sum() * (a @ (odds * score * shrunk) @ b.T) - before
        change /= max(1.0, np.abs(change).max() / 3)
        self.surface = replace(self.surface, values=before + change)
        # The two curves give up the part of the change that they had been standing in for.
        taken = np.tensordot(margins, weights * change)
        for j, axis, part in zip(self.surface.columns, self.axes, (down, across), strict=True):
            curve = curves.terms[j].curve
            curve -= (taken @ part)[axis.groups[: len(curve)]]
        replace(self.surface, values=change - np.tensordot(taken, margins, 1)).apply(pieces)
        return bool(kept > 0 or np.abs(self.surface.values).max() > 1e-9)


def with_products(rows: Rows, curves: Curves, pairs: Pairs | None = None) -> LogHazard:
    """The `curves`, refitted beside the products that the events support, of these or any pairs."""
    pieces, axis = curves.model().pieces(rows), cache(lambda j: _axis(rows, curves, j))
    products: list[_Product] = []
    for _ in range(_ROUNDS if pairs is None else 1):
        n_before, gains = len(products), _gains(curves, products, pieces)
        relevance = 0.05 + np.array([term.probability for term in curves.terms])
        for j, k in _promising_pairs(rows, pieces, gains) if pairs is None else pairs:
            axes = axis(j), axis(k)
            empty = np.zeros([len(each.shapes) for each in axes])
            surface = Surface((j, k), np.array([each.groups for each in axes]), empty)
            odds = relevance[j] * relevance[k] / relevance.sum() ** 2
            product = _Product(surface, axes, np.log(2 * odds))
            if product.update(pieces, curves):
                products.append(product)
        if len(products) == n_before:
            break
        for _ in range(_SWEEPS):
            products = [each for each in products if each.update(pieces, curves)]
            curves.update_on(pieces, {j for each in products for j in each.surface.columns})
    surfaces = tuple(each.surface for each in products)
    return replace(curves.model(), surfaces=surfaces, gains=_gains(curves, products, pieces))


def _gains(curves: Curves, products: list[_Product], pieces: kernel.Pieces) -> np.ndarray:
    """Each column's gain from its curve, and half of that from each of its products."""
    gains = curves.model().gains
    for surface in (each.surface for each in products):
        events = surface.totals(pieces)[1]
        centred = surface.values - np.average(surface.values, weights=events)
        gains[list(surface.columns)] += np.sum(events * centred**2) / 4
    return gains


def _orthonormal_margins(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sums of a function of each column that are orthonormal under the weights, as two halves."""
    cross = first.T @ weights @ second
    own = (first.T * weights.sum(axis=1)) @ first, (second.T * weights.sum(axis=0)) @ second
    sizes, turn = np.linalg.eigh(np.block([[own[0], cross], [cross.T, own[1]]]))
    # The added event keeps a function on which hardly anyone is at risk from growing large.
    whiten = (turn / np.sqrt(sizes.clip(min=0) + 0.1)).T[sizes > 1e-6]
    return whiten[:, : first.shape[1]] @ first.T, whiten[:, first.shape[1] :] @ second.T


def _grouping(size: int, most: int) -> np.ndarray:
    """The group of each possible code. Neighbours share a group, and a gap stays at 0."""
    codes = np.arange(256).clip(max=size)
    return ((codes * min(size, most) + size - 1) // size).astype(np.uint8)


def _axis(rows: Rows, curves: Curves, j: int) -> _Axis:
    size, term = int(rows.binning.sizes[j]), curves.terms[j]
    groups, n = _grouping(size, _GROUPS), min(size, _GROUPS)
    mass = np.bincount(groups[: size + 1], term.mass)
    if np.append(rows.binning.bins.nominal, False)[j] or size <= 2:
        levels = np.eye(n + 1)[:, mass > 0]
        # Each level, the rest, and the two in contrast.
        families = [(0.4, levels), (0.4, 1 - levels), (0.2, levels - mass @ levels / mass.sum())]
        smooth = levels if n <= 2 * _FEW else np.ones((n + 1, 1))
    else:
        edges = bin_edges(rows.binning, j)
        middles = np.bincount(groups[1 : size + 1], edges[:-1] / 2 + edges[1:] / 2)[1:]
        families, smooth = _ordered_shapes(middles / np.bincount(groups[1 : size + 1])[1:], mass)
    log_prior = [np.full(each.shape[1], np.log(share / each.shape[1])) for share, each in families]
    shapes = np.hstack([each for _, each in families])
    return _Axis(groups, shapes, np.concatenate(log_prior), smooth)


def _ordered_shapes(
    values: np.ndarray, mass: np.ndarray
) -> tuple[list[tuple[float, np.ndarray]], np.ndarray]:
    """Families of shapes, each with its prior share, and the smooth functions."""
    share = mass[1:] + 1e-9 * mass.sum()
    share /= share.sum()
    ranks = np.cumsum(share) - share / 2
    scales = np.c_[values, special.ndtri(ranks.clip(0.005, 0.995))]
    scales -= share @ scales
    scales = (scales / np.sqrt(share @ scales**2).clip(min=1e-99)).clip(-3, 3) / 2
    knots = scales[np.searchsorted(ranks, np.linspace(0.02, 0.98, 7)).clip(max=len(ranks) - 1)]
    lines = (scales[:, None] - knots).reshape(len(values), -1)
    steps, inner = np.tri(len(values), len(values) - 1, -1), lines[:, 2:-2]
    families = [
        (0.4, np.c_[steps, 1 - steps]),
        (0.35, lines),
        (0.25, np.c_[inner.clip(min=0), inner.clip(max=0), abs(inner[:, 4:6]), np.tanh(3 * inner)]),
    ]
    smooth = np.c_[scales[:, 0], np.polynomial.legendre.legvander(2 * ranks - 1, 3)]
    smooth = np.eye(len(values)) if len(values) <= _FEW else smooth
    padded = [(each, np.pad(shapes, ((1, 0), (0, 0)))) for each, shapes in families]
    is_gap = np.eye(len(values) + 1, 1)
    if mass[0] > 0:
        padded.append((0.1, np.c_[is_gap, 1 - is_gap]))
    return padded, np.c_[is_gap[:, : int(mass[0] > 0)], np.pad(smooth, ((1, 0), (0, 0)))]


def _promising_pairs(rows: Rows, pieces: kernel.Pieces, gains: np.ndarray) -> Pairs:
    """The few pairs, of a leading covariate and any column, that depart most from the fit."""
    sizes, nominal = rows.binning.sizes, np.append(rows.binning.bins.nominal, False)
    groups = np.array([_grouping(size, _COARSE) for size in sizes])
    members = np.eye(_COARSE + 1)[groups[:, : sizes.max() + 1]]
    ordered = np.c_[np.tri(_COARSE + 1, _COARSE, -1), np.arange(_COARSE + 1)]
    ordered = np.c_[ordered, abs(ordered[:, -1] - (_COARSE + 1) / 2)]
    shapes = np.where(nominal[:, None, None], np.eye(*ordered.shape), ordered)
    ranked = np.argsort(-gains[:-1], kind="stable")[:_LEADERS]
    strength = np.zeros((len(sizes), len(sizes)))
    for j in ranked[: max(2, np.sum(gains[:-1] > 1))]:
        histograms = np.zeros((_COARSE + 1, 2, len(sizes), sizes.max() + 1))
        group, everywhere = groups[j].take(rows.codes[j]), kernel.everywhere(len(sizes) - 1, 0)
        for g, histogram in enumerate(histograms):
            inside = np.flatnonzero(group == g).astype(np.uint32)
            kernel.tally(pieces, rows.cells, everywhere, inside, histogram)
        expected, observed = histograms.transpose(1, 2, 0, 3) @ members
        share = expected.sum(axis=1, keepdims=True) / expected[0].sum()
        centred = shapes - share @ shapes
        score = centred[j].T @ (observed - expected) @ centred
        variance = centred[j].T ** 2 @ (expected + observed) @ centred**2 / 2
        strength[j] = (score**2 / (variance + 0.5)).max(axis=(1, 2))
    strength = np.triu(np.maximum(strength, strength.T), 1)
    best = np.argsort(-strength, axis=None, kind="stable")[:_TRIED]
    return [divmod(int(k), len(sizes)) for k in best if strength.flat[k] > _PROMISING]
