"""How long a search will take, known before it starts."""

from dataclasses import dataclass

import joblib
import numpy as np

from forwhom.core.errors import InputError
from forwhom.forest.splits import Grid, Splits
from forwhom.policy.bands import Band
from forwhom.policy.search import EXACT_DEPTH

MAX_GIGABYTES = 2.0
MAX_LEVELS = 20

# Seconds on one ordinary core, for each channel: to add a row to a pair of cells, and to try a
# pair of splits. They are constants so that the same data give the same tree on every machine.
_PER_CELL_PAIR, _PER_SPLIT_PAIR = 1e-9, 3e-9
_PER_CALL = 1e-4
_THREADS_FROM_SECONDS = 0.1  # below this, starting threads takes longer than they save


@dataclass(frozen=True)
class Effort:
    """The size of one search. `n_channels` is the number of sums kept for each cell."""

    grid: Grid
    n_rows: int
    depth: int
    n_channels: int
    n_actions: int

    def needs(self, max_levels: int) -> tuple[float, float]:
        """Seconds on one core, and gigabytes for its tables."""
        # Only the number of rankings of levels matters here.
        action_pairs = self.n_actions * (self.n_actions - 1) // 2
        rankings = [np.zeros(self.grid.n_cells)] * (action_pairs + 1)
        splits, width = Splits.of(self.grid, max_levels, rankings), len(self.grid.starts)
        if self.depth <= 1:
            return (self.n_rows * width + len(splits)) * self.n_channels * _PER_CELL_PAIR, 0.0
        adding = self.n_rows * width**2 * self.n_channels * _PER_CELL_PAIR
        trying = len(splits) ** 2 * self.n_channels * _PER_SPLIT_PAIR + _PER_CALL
        if self.depth >= EXACT_DEPTH:
            crossings = np.sum(1 / np.diff(self.grid.starts)[splits.column[1:]])
            extra = min(self.depth - EXACT_DEPTH, 60)
            adding *= (1 + crossings) * (extra + 1)
            trying *= len(splits) * min(2 ** (extra + 1) - 1, self.n_rows)
        subtree_pairs = sum(map(len, splits.alone)) * 2 * (action_pairs * len(splits)) ** 2
        trying += subtree_pairs * _PER_CELL_PAIR * min(2 ** (self.depth - 1) - 1, self.n_rows) / 4
        bands = [Band.whole(splits)] if self.depth >= EXACT_DEPTH else Band.covering(splits)
        numbers = max(b.n_cells * self.grid.n_cells + 2 * len(b.steps) * len(splits) for b in bands)
        return float(adding + trying), self.n_channels * numbers * 8e-9

    def affordable_levels(self) -> int:
        """The widest category for which trying every set of levels adds little to the wait."""
        widths = np.unique(np.diff(self.grid.starts)[self.grid.bins.nominal])
        levels = 5
        for width in widths[(widths > levels) & (widths <= MAX_LEVELS)]:
            seconds, gigabytes = self.needs(width)
            if seconds > 1.5 * self.needs(5)[0] + 3 or gigabytes > MAX_GIGABYTES / 4:
                break
            levels = int(width)
        return levels

    def threads(self, max_levels: int, max_seconds: float, n_jobs: int | None) -> int:
        """How many threads the search can use, each with tables of its own; or a refusal."""
        seconds, gigabytes = self.needs(max_levels)
        if seconds <= max_seconds and gigabytes <= MAX_GIGABYTES:
            room = (
                1 if seconds < _THREADS_FROM_SECONDS else 2 * MAX_GIGABYTES / max(gigabytes, 1e-3)
            )
            return n_jobs if n_jobs == 0 else min(joblib.effective_n_jobs(n_jobs), int(room))
        wait = "" if gigabytes > MAX_GIGABYTES else " To wait for it, raise max_seconds."
        raise InputError(
            f"A tree of depth {self.depth} on {self.n_rows:,} rows and "
            f"{len(self.grid.bins.columns):,} columns would take about {_duration(seconds)} on one "
            f"core and {gigabytes:.1f} GB. Lower the depth, give fewer columns, or try fewer "
            f"splits with a lower max_bins or max_levels.{wait}"
        )


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.3g} seconds"
