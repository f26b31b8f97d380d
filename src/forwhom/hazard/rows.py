"""The spells of one fit, binned, with one cause as the event."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from forwhom.cohort.spells import Spells
from forwhom.hazard import kernel
from forwhom.hazard.grid import Binning, Exposure


@dataclass(frozen=True, eq=False)
class Rows:
    """`events` holds the weight of each event, and `order` each row's place among the spells."""

    binning: Binning
    cells: np.ndarray
    exposure: Exposure
    weights: np.ndarray
    events: np.ndarray
    offset: np.ndarray
    order: np.ndarray

    @classmethod
    def of(
        cls, spells: Spells, binning: Binning, cause: int = 1, offset: np.ndarray | None = None
    ) -> Rows:
        exposure, n = binning.time.exposure(spells), len(spells)
        ended, weights = spells.event == cause, spells.design.weights
        if weights[ended].any():
            # Penalties are in units of evidence, so events must weigh their effective number.
            weights = weights * weights[ended].sum() / np.square(weights[ended]).sum()
        offset = np.zeros(n) if offset is None else offset
        cells = binning.cells(spells.features)
        rows = cls(binning, cells, exposure, weights, weights * ended, offset, np.arange(n))
        # With like rows side by side, the kernel's branches and reads are predictable.
        keys = exposure.first, exposure.last - exposure.first, ended
        return rows.take(np.lexsort([key.astype(np.uint8) for key in keys]))

    def __len__(self) -> int:
        return len(self.order)

    def take(self, rows: np.ndarray, factor: np.ndarray | float = 1.0) -> Self:
        """The rows at these positions, with their weights multiplied by `factor`."""
        return type(self)(
            self.binning,
            self.cells.take(rows, axis=0),
            self.exposure.take(rows),
            self.weights[rows] * factor,
            self.events[rows] * factor,
            self.offset[rows],
            self.order[rows],
        )

    def in_spell_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.empty_like(values)
        ordered[self.order] = values
        return ordered

    @cached_property
    def codes(self) -> np.ndarray:
        return column_codes(self.cells, self.exposure.first, self.exposure.last)

    def pieces(self, by_row: np.ndarray, by_bin: np.ndarray) -> kernel.Pieces:
        """Expected events in each piece, under a log hazard that is `by_row + by_bin`."""
        exposure = self.exposure
        ends = np.cumsum(exposure.last - exposure.first + 1)
        origin, factor = ends - 1 - exposure.last, self.weights * np.exp(by_row)
        mass, total = np.empty(ends[-1]), np.empty(len(self))
        pieces = kernel.Pieces(self.codes, origin, mass, factor, total, self.events)
        kernel.fill(pieces, exposure.start, exposure.stop, self.binning.time.edges, np.exp(by_bin))
        return pieces


def column_codes(cells: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    codes = np.empty((cells.shape[1] + 2, len(cells)), np.uint8)
    for begin in range(0, len(cells), 4096):  # a transpose is quick only while it stays in cache
        codes[:-2, begin : begin + 4096] = cells[begin : begin + 4096].T
    codes[-2], codes[-1] = first, last
    return codes


def scratch(n: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's row mask, in whole words, and its list of chosen rows."""
    padded = 8 * (n // 8 + 1)
    return np.zeros(padded, np.uint8), np.empty(padded, np.uint32)
