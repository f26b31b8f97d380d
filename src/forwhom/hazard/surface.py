"""A term of the log hazard in two columns, kept as a table, and the loops that use it."""

from dataclasses import dataclass

import numpy as np

from forwhom.core.jit import kernel
from forwhom.hazard.kernel import Pieces


@dataclass(frozen=True, eq=False)
class Surface:
    """`groups` takes the codes of the two `columns` to the rows and columns of `values`.

    Only the second column may be time, which is numbered after the covariates.
    """

    columns: tuple[int, int]
    groups: np.ndarray
    values: np.ndarray

    def apply(self, pieces: Pieces) -> None:
        _multiply(pieces, self.columns[0], self.columns[1], self.groups, np.exp(self.values))

    def totals(self, pieces: Pieces) -> np.ndarray:
        """The expected and the observed events in each cell of the table."""
        tables = np.zeros((2, *self.values.shape))
        _tally(pieces, self.columns[0], self.columns[1], self.groups, tables)
        return tables


@kernel
def _multiply(pieces: Pieces, j: int, k: int, groups: np.ndarray, table: np.ndarray) -> None:
    codes, origins, mass, factors, totals, _ = pieces
    if k < len(codes) - 2:
        for i in range(len(factors)):
            factors[i] *= table[groups[0, codes[j, i]], groups[1, codes[k, i]]]
        return
    for i in range(len(factors)):
        line, total = groups[0, codes[j, i]], 0.0
        for b in range(np.int64(codes[-2, i]), np.int64(codes[-1, i]) + 1):
            piece = np.uint64(origins[i] + b)
            mass[piece] *= table[line, groups[1, np.uint64(b)]]
            total += mass[piece]
        totals[i] = total


@kernel
def _tally(pieces: Pieces, j: int, k: int, groups: np.ndarray, tables: np.ndarray) -> None:
    codes, origins, mass, factors, totals, events = pieces
    is_time = k == len(codes) - 2
    for i in range(len(factors)):
        line, factor = groups[0, codes[j, i]], factors[i]
        place = groups[1, codes[k + is_time, i]]
        tables[1, line, place] += events[i]
        if is_time:
            for b in range(np.int64(codes[-2, i]), np.int64(codes[-1, i]) + 1):
                tables[0, line, groups[1, np.uint64(b)]] += factor * mass[np.uint64(origins[i] + b)]
        else:
            tables[0, line, place] += factor * totals[i]
