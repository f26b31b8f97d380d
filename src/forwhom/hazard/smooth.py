"""The smooth start: an additive log hazard, fitted from the same histograms as the trees.

Trees pay for a smooth curve with many noisy steps. Here each column gets a curve instead: the
posterior mean over a family of Gaussian priors, from none through a straight line to a flexible
spline, each weighted by its evidence. Columns take turns until the curves settle.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows

_WAVES = np.arange(2, 12)
# Beside its slope, each shape allows this much of a parabola and of each cosine wave.
_BENDS = np.array([0, 0, 1, 1, 1])[:, None] / np.r_[1, _WAVES] ** np.c_[[0, 0, 3, 3, 1]]
_VARIANCES = np.geomspace(0.1, 3.2, 6) ** 2  # of a curve over person-time, before seeing events
_LOG_PRIOR = np.log(len(_VARIANCES) * special.softmax(-np.sqrt(_VARIANCES)))
_MAX_SWEEPS = 20
_SETTLED = 0.05  # in units of log-likelihood
_NEGLIGIBLE = 0.02  # a curve less probable than this is left out


@dataclass(eq=False)
class _Term:
    """One column's priors (shapes by codes by coefficients), its events, and its current fit."""

    bases: np.ndarray
    events: np.ndarray
    curve: np.ndarray
    probability: float = 0.5

    def update(self, expected: np.ndarray, prior: float) -> np.ndarray:
        """One Newton step, given the events now expected at each code. Returns the change."""
        # Between observed and expected, the curvature keeps a step short from any start.
        weights = (expected + self.events) / 2
        share = weights / weights.sum()
        bases = self.bases - (share @ self.bases)[:, None]
        pull = weights * self.curve + self.events - expected
        information, turn = np.linalg.eigh(bases.mT @ (bases * weights[:, None]))
        score = (pull @ bases)[:, None] @ turn
        shrunk = 1 / (information[:, None] + 1 / _VARIANCES[:, None])
        evidence = 0.5 * (score**2 * shrunk + np.log(shrunk / _VARIANCES[:, None])).sum(axis=2)
        evidence += _LOG_PRIOR
        odds = np.exp(evidence - evidence.max())
        log_factor = evidence.max() + np.log(odds.mean())
        self.probability = float(special.expit(log_factor + special.logit(prior)))
        coefficients = turn @ (odds[:, None] @ (score * shrunk)).mT / odds.sum()
        kept = self.probability if self.probability > _NEGLIGIBLE else 0.0
        change = kept * (bases @ coefficients).sum(axis=0)[:, 0] - self.curve
        change /= max(1.0, np.abs(change).max() / 2)
        self.curve = self.curve + change
        return change


def fit_curves(rows: Rows) -> LogHazard:
    constant = LogHazard.constant(rows)
    if not rows.events.any():
        return constant
    # On a copy, the exposure's cached matrix is freed before the trees need the memory.
    rows = replace(rows, exposure=replace(rows.exposure))
    exposure, codes, total = rows.exposure, rows.codes, rows.events.sum()
    risk = rows.weights * np.exp(rows.offset + constant.curves[-1, 0])
    terms = _terms(rows, risk)
    time, prior = terms[-1], 0.5
    for sweep in range(_MAX_SWEEPS):
        expected = exposure.by_bin(risk).clip(min=0) * np.exp(time.curve)
        moved = time.events @ time.update(expected * total / expected.sum(), 0.5) ** 2
        length = exposure.by_row(np.exp(time.curve)).clip(min=1e-300)
        mass = risk * length
        for term, column in zip(terms[:-1], codes, strict=False):
            if term.probability < _NEGLIGIBLE and not term.curve.any() and sweep % 4 != 2:
                continue
            expected = np.bincount(column, mass, len(term.curve))
            change = term.update(expected * total / expected.sum(), prior)
            if change.any():
                mass *= np.exp(change).take(column)
                moved += term.events @ change**2
        risk = mass / length
        # The more covariates turn out to matter, the less evidence the next one needs.
        prior = (0.5 + sum(term.probability for term in terms[:-1])) / len(terms)
        if moved < 2 * _SETTLED and sweep >= 2:
            break
    curves = np.zeros_like(constant.curves)
    for curve, term in zip(curves, terms, strict=True):
        curve[: len(term.curve)] = term.curve
    curves[-1] += constant.curves[-1, 0] + np.log(total / mass.sum())
    return LogHazard.additive(rows.binning, curves, np.array([_gain(term) for term in terms]))


def _gain(term: _Term) -> float:
    """About the log-likelihood that is lost without the curve: half its variance over events."""
    centred = term.curve - np.average(term.curve, weights=term.events)
    return float(term.events @ centred**2 / 2)


def _terms(rows: Rows, risk: np.ndarray) -> list[_Term]:
    binning, exposure, ended = rows.binning, rows.exposure, np.flatnonzero(rows.events)
    mass, terms = risk * (exposure.stop - exposure.start), []
    for j, size in enumerate(binning.sizes):
        is_time = j == len(binning.bins.maps)
        events = np.bincount(rows.codes[j + is_time, ended], rows.events[ended], size + 1)
        if is_time:
            bases = _shapes(binning.time.edges, events + exposure.by_bin(risk).clip(min=0))
        else:
            weights = events + np.bincount(rows.codes[j], mass, size + 1)
            if binning.bins.nominal[j] or size <= 2:
                bases = np.eye(size + 1)[None][:, :, weights > 0]
            else:
                cuts = binning.bins.maps[j]
                bases = _shapes(
                    np.r_[2 * cuts[0] - cuts[1], cuts, 2 * cuts[-1] - cuts[-2]], weights
                )
        terms.append(_Term(bases, events, np.zeros(size + 1)))
    return terms


def _shapes(edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Lines and gentle splines in the column's units and in normal scores, and one rough spline."""
    share = weights[1:] + 1e-9 * weights.sum()
    share /= share.sum()
    ranks = np.cumsum(share) - share / 2
    values, scores = edges[:-1] / 2 + edges[1:] / 2, special.ndtri(ranks.clip(0.001, 0.999))
    positions = np.array([values, scores, values, scores, ranks])[:, :, None]
    unit = (positions - positions[:, :1]) / np.ptp(positions, axis=1, keepdims=True).clip(min=1e-99)
    bends = np.dstack([(2 * unit - 1) ** 2, np.cos(np.pi * unit * _WAVES)])
    bases = np.dstack([unit, bends * _BENDS[:, None]])
    bases -= (share @ bases)[:, None]
    bases /= np.sqrt((share @ bases**2).sum(axis=1)).clip(min=0.03)[:, None, None]
    # A missing value has a level of its own, and is average where none was seen.
    padded = np.zeros((len(bases), len(weights), bases.shape[2] + 1))
    padded[:, 1:, 1:], padded[:, 0, 0] = bases, weights[0] > 0
    return padded
