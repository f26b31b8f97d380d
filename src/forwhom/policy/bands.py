"""The table of sums over pairs of splits, in bands of columns so that a wide one fits in memory."""

from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from forwhom.core.parallel import parallel_stream
from forwhom.forest.splits import Splits
from forwhom.policy.kernels import add_pairs, fill_corners

BAND_PAIRS = 2**22
BLOCK_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Band:
    """Step 0 and the `steps` of the columns from `low` up to `high`, each against every split."""

    splits: Splits
    low: int
    high: int
    steps: np.ndarray

    @classmethod
    def of(cls, splits: Splits, low: int, high: int) -> Self:
        first, last = np.searchsorted(splits.column, [low, high])
        return cls(splits, low, high, np.r_[0, first:last])

    @classmethod
    def whole(cls, splits: Splits) -> Self:
        return cls.of(splits, 0, len(splits.grid.starts) - 1)

    @classmethod
    def covering(cls, splits: Splits) -> list[Self]:
        """Bands of about `BAND_PAIRS` pairs, or of one column if it has more."""
        n_columns = len(splits.grid.starts) - 1
        before = np.searchsorted(splits.column, np.arange(max(n_columns, 1)))
        lows = np.unique(before * len(splits) // BAND_PAIRS, return_index=True)[1]
        return [cls.of(splits, *ends) for ends in zip(lows, [*lows[1:], n_columns], strict=True)]

    @property
    def n_cells(self) -> int:
        return int(self.splits.grid.starts[self.high]) - self._skipped

    @property
    def _skipped(self) -> int:
        """The cells between cell 0 and the band's own."""
        return int(self.splits.grid.starts[self.low]) - 1

    def alone(self) -> list[np.ndarray]:
        """For each wide category in the band, where its one-level steps are among `steps`."""
        inside = [s for s in self.splits.alone if self.low <= self.splits.column[s[0]] < self.high]
        return [np.searchsorted(self.steps, steps) for steps in inside]

    def no_pairs(self, n_channels: int) -> np.ndarray:
        return np.zeros((self.n_cells, n_channels, self.splits.grid.n_cells))

    def add(
        self, pairs: np.ndarray, cells: np.ndarray, values: np.ndarray, rows: np.ndarray, by: float
    ) -> None:
        add_pairs(pairs, cells, values, rows, by, int(self.low), int(self.high), self._skipped)

    def corners(self, pairs: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Sums over the people left of both splits, by own step, channel and any step."""
        splits, steps = self.splits, self.steps
        out = np.empty((len(steps), pairs.shape[1], len(splits))) if out is None else out
        own = np.maximum(splits.cell[steps].astype(np.intp) - self._skipped, 0)
        fresh = splits.first[steps] == steps
        fill_corners(
            out, pairs, own, splits.sign[steps], fresh, splits.cell, splits.sign, splits.bounds
        )
        return out

    def sums(
        self, cells: np.ndarray, values: np.ndarray, rows: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        """The `corners` of these rows."""

        def block(start: int) -> np.ndarray:
            pairs = self.no_pairs(values.shape[1])
            self.add(pairs, cells, values, rows[start : start + BLOCK_ROWS], 1.0)
            return pairs

        starts = range(0, max(len(rows), 1), BLOCK_ROWS)
        return self.corners(reduce(np.add, parallel_stream(block, starts, n_jobs)))
