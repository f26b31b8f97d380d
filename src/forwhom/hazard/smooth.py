"""The smooth start: an additive log hazard, fitted from the same histograms as the trees.

Trees pay for a smooth curve with many noisy steps. Here each column gets a curve instead: the
posterior mean over a family of Gaussian priors, from none through a straight line to a flexible
spline, or else one step, each weighted by its evidence. Columns take turns until the curves settle.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from forwhom.cohort.curves import CurvePriors, curve_bases
from forwhom.hazard.grid import Binning
from forwhom.hazard.kernel import Pieces
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.surface import Surface

_VARIANCES = np.geomspace(0.1, 3.2, 6) ** 2  # of a curve over person-time, before seeing events
_LOG_PRIOR = np.log(len(_VARIANCES) * special.softmax(-np.sqrt(_VARIANCES)))
_STEP_ODDS, _STEP_VARIANCE = 0.2, 1.0  # of a curve that is one step, and of its height
_MAX_SWEEPS = 20
_SETTLED = 0.05  # in units of log-likelihood
_NEGLIGIBLE = 0.02  # a curve less probable than this is left out


@dataclass(eq=False)
class _Term:
    """One column's priors (shapes by codes by coefficients), its events, and its current fit.

    `mass` says how much of the follow-up each code has.
    """

    bases: np.ndarray
    events: np.ndarray
    mass: np.ndarray
    is_ordered: bool
    curve: np.ndarray
    probability: float = 0.5

    def update(self, expected: np.ndarray, prior: float) -> np.ndarray:
        """One Newton step, given the events now expected at each code. Returns the change."""
        # Between observed and expected, the curvature keeps a step short from any start.
        weights = (expected + self.events) / 2
        pull = weights * self.curve + self.events - expected
        posteriors = CurvePriors.of(self.bases, weights).posteriors(pull, _VARIANCES)
        evidence = posteriors.evidence + _LOG_PRIOR
        odds = np.exp(evidence - evidence.max())
        log_factor = evidence.max() + np.log(odds.mean())
        curve = posteriors.mean(odds / odds.sum())
        if self.is_ordered:
            log_step, step = _one_step(pull, weights)
            curve += special.expit(log_step - log_factor) * (step - curve)
            log_factor = np.logaddexp(log_factor, log_step) - np.log1p(_STEP_ODDS)
        self.probability = float(special.expit(log_factor + special.logit(prior)))
        kept = self.probability if self.probability > _NEGLIGIBLE else 0.0
        change = kept * curve - self.curve
        change /= max(1.0, np.abs(change).max() / 2)
        self.curve = self.curve + change
        return change


def _one_step(pull: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The evidence for a step at some cut, and the posterior mean. A gap stays at the average."""
    total = weights[1:].sum() + 1e-9
    below = np.cumsum(weights[1:-1]) / total
    score = below * pull[1:].sum() - np.cumsum(pull[1:-1])
    shrunk = 1 / (total * below * (1 - below) + 1 / _STEP_VARIANCE)
    evidence = 0.5 * (score**2 * shrunk + np.log(shrunk / _STEP_VARIANCE))
    odds = np.exp(evidence - evidence.max())
    heights = odds / odds.sum() * score * shrunk
    curve = np.r_[0, np.r_[0, np.cumsum(heights)] - heights @ (1 - below)]
    return evidence.max() + np.log(_STEP_ODDS * odds.mean()), curve


@dataclass(eq=False)
class Curves:
    """The state of the fit: a term for each covariate and then for time, and their `level`."""

    binning: Binning
    terms: list[_Term]
    level: float

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        curves = cls._flat(rows)
        curves._backfit(rows, rows.offset, curves.terms[:-1])
        return curves

    @classmethod
    def along_time(cls, rows: Rows, given: np.ndarray) -> Self:
        """Only time's curve is fitted. The covariates' are `given`, columns by codes."""
        curves, offset = cls._flat(rows, with_covariates=False), rows.offset.copy()
        for term, curve, column in zip(curves.terms, given, rows.codes, strict=False):
            term.curve = curve[: len(term.curve)]
            offset += curve.take(column)
        curves._backfit(rows, offset, [])
        return curves

    @classmethod
    def _flat(cls, rows: Rows, with_covariates: bool = True) -> Self:
        level = LogHazard.constant(rows).curves[-1, 0]
        risk = rows.weights * np.exp(rows.offset + level)
        return cls(rows.binning, _terms(rows, risk, with_covariates), level)

    def _backfit(self, rows: Rows, offset: np.ndarray, free: list[_Term]) -> None:
        # On a copy, the exposure's cached matrix is freed before the trees need the memory.
        exposure, total = replace(rows.exposure), rows.events.sum()
        risk, time, prior = rows.weights * np.exp(offset + self.level), self.terms[-1], 0.5
        for sweep in range(_MAX_SWEEPS):
            expected = exposure.by_bin(risk).clip(min=0) * np.exp(time.curve)
            moved = time.events @ time.update(expected * total / expected.sum(), 0.5) ** 2
            length = exposure.by_row(np.exp(time.curve)).clip(min=1e-300)
            mass = risk * length
            for term, column in zip(free, rows.codes, strict=False):
                if term.probability < _NEGLIGIBLE and not term.curve.any() and sweep % 4 != 2:
                    continue
                expected = np.bincount(column, mass, len(term.curve))
                change = term.update(expected * total / expected.sum(), prior)
                if change.any():
                    mass *= np.exp(change).take(column)
                    moved += term.events @ change**2
            risk, prior = mass / length, self._prior()
            if moved < 2 * _SETTLED and sweep >= 2:
                break
        self.level += np.log(total / mass.sum())

    def update_on(self, pieces: Pieces, columns: set[int]) -> None:
        """One sweep over these columns and the others in use, beside whatever `pieces` hold."""
        groups = np.array([np.zeros(256), np.arange(256)], np.uint8)
        for j, term in enumerate(self.terms):
            if j in columns or term.curve.any():
                line = Surface((0, j), groups, np.zeros((1, len(term.curve))))
                expected = line.totals(pieces)[0, 0]
                scale = term.events.sum() / expected.sum()
                change = term.update(expected * scale, self._prior())
                shift = np.log(term.events.sum() / (expected @ np.exp(change)))
                replace(line, values=change[None] + shift).apply(pieces)
                self.level += shift

    def _prior(self) -> float:
        """The more covariates turn out to matter, the less evidence the next one needs."""
        return (0.5 + sum(term.probability for term in self.terms[:-1])) / len(self.terms)

    def model(self) -> LogHazard:
        curves = np.zeros((len(self.terms), self.binning.sizes.max() + 1))
        for curve, term in zip(curves, self.terms, strict=True):
            curve[: len(term.curve)] = term.curve
        curves[-1] += self.level
        return LogHazard.additive(self.binning, curves, np.array(list(map(_gain, self.terms))))


def fit_curves(rows: Rows) -> LogHazard:
    return Curves.fit(rows).model() if rows.events.any() else LogHazard.constant(rows)


def bin_edges(binning: Binning, j: int) -> np.ndarray:
    """The edges of an ordered column's bins. The outer bins are as wide as their neighbours."""
    if j == len(binning.bins.maps):
        return binning.time.edges
    cuts = binning.bins.maps[j]
    return np.r_[2 * cuts[0] - cuts[1], cuts, 2 * cuts[-1] - cuts[-2]]


def _gain(term: _Term) -> float:
    """About the log-likelihood that is lost without the curve: half its variance over events."""
    centred = term.curve - np.average(term.curve, weights=term.events)
    return float(term.events @ centred**2 / 2)


def _terms(rows: Rows, risk: np.ndarray, with_covariates: bool) -> list[_Term]:
    binning, exposure, ended = rows.binning, replace(rows.exposure), np.flatnonzero(rows.events)
    by_row, terms = risk * (exposure.stop - exposure.start), []
    for j, size in enumerate(binning.sizes):
        is_time = j == len(binning.bins.maps)
        events = np.bincount(rows.codes[j + is_time, ended], rows.events[ended], size + 1)
        if is_time:
            mass, is_ordered = events + exposure.by_bin(risk).clip(min=0), True
        else:
            mass = events + np.bincount(rows.codes[j], by_row, size + 1)
            is_ordered = with_covariates and size > 2 and not binning.bins.nominal[j]
        if is_ordered:
            bases = curve_bases(bin_edges(binning, j), mass)
        else:
            bases = np.eye(size + 1, (size + 1) * with_covariates)[None]
            bases = bases[:, :, mass[: bases.shape[2]] > 0]
        terms.append(_Term(bases, events, mass, is_ordered and size > 2, np.zeros(size + 1)))
    return terms
