"""A fitted log hazard: a curve for each column, surfaces for some pairs, and the trees' steps."""

from dataclasses import dataclass, replace

import numpy as np

from forwhom.data.features import Features
from forwhom.hazard import kernel
from forwhom.hazard.grid import Binning, TimeGrid
from forwhom.hazard.rows import Rows, column_codes, scratch
from forwhom.hazard.surface import Surface

_BLOCK = 200_000  # pieces at a time, so that they stay in cache while every box is applied


@dataclass(frozen=True, eq=False)
class LogHazard:
    """`curves` is columns by codes, with time last. `gains` credits the fit to the same columns."""

    binning: Binning
    curves: np.ndarray
    boxes: np.ndarray
    steps: np.ndarray
    gains: np.ndarray
    surfaces: tuple[Surface, ...] = ()

    def check_stored(self) -> None:
        """The kernels check no index, so boxes from a faulty file must not get as far as them."""
        largest = np.array([len(self.binning.sizes), kernel.ANY, kernel.ANY])
        fits = self.boxes.shape[::2] == (len(self.steps), 3) and self.boxes.shape[1] >= 2
        if not fits or ((self.boxes < 0) | (self.boxes > largest)).any():
            raise ValueError("a step of its hazard lies outside the columns")

    @classmethod
    def additive(cls, binning: Binning, curves: np.ndarray, gains: np.ndarray) -> LogHazard:
        return cls(binning, curves, np.empty((0, 2, 3), np.int32), np.empty(0), gains)

    @classmethod
    def constant(cls, rows: Rows) -> LogHazard:
        exposure, sizes = rows.exposure, rows.binning.sizes
        at_risk = np.sum(rows.weights * np.exp(rows.offset) * (exposure.stop - exposure.start))
        curves = np.zeros((len(sizes), sizes.max() + 1))
        # Half an event keeps the rate above zero where none was seen.
        curves[-1] = np.log((rows.events.sum() or 0.5) / at_risk)
        return cls.additive(rows.binning, curves, np.zeros(len(sizes)))

    def levelled(self, rows: Rows) -> LogHazard:
        """Raised or lowered so as to expect the rows' events."""
        curves = self.curves.copy()
        curves[-1] += np.log((rows.events.sum() or 0.5) / self.expected(rows).sum())
        return replace(self, curves=curves)

    @property
    def time(self) -> TimeGrid:
        return self.binning.time

    @property
    def time_curve(self) -> np.ndarray:
        return self.curves[-1, : len(self.time) + 1]

    def covariate_curves(self, codes: np.ndarray) -> np.ndarray:
        total = np.zeros(codes.shape[1])
        for j in np.flatnonzero(self.curves[:-1].any(axis=1)):
            total += self.curves[j].take(codes[j])
        return total

    def matrix(self, features: Features, offset: np.ndarray | None = None) -> np.ndarray:
        """The hazard, rows by time bins. A model fitted from an offset needs the rows' own."""
        hazard = self._runs(
            self.binning.cells(features), np.ones(len(features), int), len(self.time)
        )
        return hazard if offset is None else hazard * np.exp(offset)[:, None]

    def in_bins(self, features: Features, first: int, last: int) -> np.ndarray:
        """The hazard, rows by these time bins."""
        cells = self.binning.cells(features)
        return self._runs(cells, np.full(len(cells), first), last - first + 1)

    def at(self, time: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The hazard of each row of `binning.cells` at its own time."""
        return self._runs(cells, self.time.bin_of(time), 1)[:, 0]

    def _runs(self, cells: np.ndarray, first: np.ndarray, length: int) -> np.ndarray:
        hazard, size = np.empty((len(cells), length)), _BLOCK // length
        by_bin = np.lib.stride_tricks.sliding_window_view(np.exp(self.time_curve), length)
        for begin in range(0, len(cells), size):
            block = slice(begin, begin + size)
            codes = column_codes(cells[block], first[block], first[block] + length - 1)
            n = codes.shape[1]
            mass, factor = by_bin[first[block]], np.exp(self.covariate_curves(codes))
            origin = np.arange(n) * length - first[block]
            pieces = kernel.Pieces(
                codes, origin, mass.ravel(), factor, mass.sum(axis=1), np.zeros(n)
            )
            self._interact(pieces)
            hazard[block] = mass * factor[:, None]
        return hazard

    def pieces(self, rows: Rows) -> kernel.Pieces:
        """The events expected in each piece of the rows."""
        pieces = rows.pieces(rows.offset + self.covariate_curves(rows.codes), self.time_curve)
        self._interact(pieces)
        return pieces

    def _interact(self, pieces: kernel.Pieces) -> None:
        for surface in self.surfaces:
            surface.apply(pieces)
        mask, chosen = scratch(len(pieces.factor))
        kernel.apply(pieces, self.boxes, self.steps, mask, chosen)

    def expected(self, rows: Rows) -> np.ndarray:
        """The events expected in each row, weighted."""
        pieces = self.pieces(rows)
        return pieces.factor * pieces.total

    def log_likelihood(self, rows: Rows) -> np.ndarray:
        """Each row's share, weighted."""
        terms, ended = -self.expected(rows), rows.events > 0
        hazard = self.at(rows.exposure.stop[ended], rows.cells[ended])
        terms[ended] += rows.events[ended] * (np.log(hazard) + rows.offset[ended])
        return terms
