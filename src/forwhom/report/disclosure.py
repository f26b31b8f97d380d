"""Keeps counts of a few people out of the outputs, along with whatever would give them away."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom.report.blocks import Table

# One mark for every hidden cell: telling the small from their complements would narrow both.
HIDDEN = "*"


@dataclass(frozen=True)
class Count:
    """A count of people for results.json. It becomes null if it, or the rest of `of`, is small."""

    value: int
    of: int | None = None


@dataclass(frozen=True)
class Counts:
    """Counts with a known total, for results.json. They become a list or an object with nulls."""

    values: Sequence[int] | Mapping[str, int]


@dataclass(frozen=True)
class Disclosure:
    """Counts from 1 to `min_cell - 1` are small. Zero may be shown."""

    min_cell: int = 11

    def is_small(self, count: Any, of: Any = None) -> Any:
        """Whether a count, or the rest of the total `of`, is small. Arrays give a mask."""
        small = (count > 0) & (count < self.min_cell)
        return small if of is None else small | self.is_small(of - count)

    def hidden(self, counts: Any, totals: Any = None) -> np.ndarray:
        """Which to hide, of counts whose sum is known. `totals` are what each is a part of."""
        counts = np.asarray(counts, float)
        totals = None if totals is None else np.asarray(totals, float)
        return self._hide(counts, totals, self.is_small(counts, totals))

    def hidden_grid(self, counts: Any, totals: Any = None) -> np.ndarray:
        """The same, for a matrix with known sums along both its rows and its columns."""
        counts = np.asarray(counts, float)
        totals = np.full(counts.shape, np.inf) if totals is None else np.asarray(totals, float)
        return self._hide_grid(counts, np.broadcast_to(totals, counts.shape), slice(None))

    def _hide_grid(self, counts: np.ndarray, totals: np.ndarray, tied: Any) -> np.ndarray:
        hide, before = self.is_small(counts, totals), -1
        while hide.sum() > before:
            before = hide.sum()
            # In a rectangle no cell is the sole link between two blocks, whose sums would fix it.
            hide[:, tied] = hide[:, tied].any(axis=1, keepdims=True) & hide[:, tied].any(axis=0)
            for j in range(counts.shape[1]):
                hide[:, j] = self._hide(counts[:, j], totals[:, j], hide[:, j])
            for i in np.flatnonzero(hide.any(axis=1)):
                hide[i, tied] = self._hide(counts[i, tied], totals[i, tied], hide[i, tied])
        return hide

    def _hide(self, counts: np.ndarray, totals: np.ndarray | None, hide: np.ndarray) -> np.ndarray:
        """Hide the next smallest until the hidden are two or more, and their sum is not small."""
        hide = hide.copy()
        for k in np.lexsort([counts, counts == 0]):
            total = None if totals is None else totals[hide].sum()
            if hide.sum() != 1 and not self.is_small(counts[hide].sum(), total):
                break
            hide[k] |= not np.isnan(counts[k])
        return hide

    def table(self, table: Table) -> pd.DataFrame:
        """The table's frame, with `HIDDEN` in every cell that must not be shown."""
        frame, names = table.frame.astype(object), list(table.counts)
        counts = table.frame[names].apply(pd.to_numeric).to_numpy(float, na_value=np.nan)
        totals = np.full(counts.shape, np.inf)
        for part, whole in table.out_of.items():
            totals[:, names.index(part)] = counts[:, names.index(whole)]
        hide = self._hide_grid(counts, totals, [names.index(name) for name in table.adds_up])
        for column, sources in {**{name: [name] for name in names}, **table.derived}.items():
            frame.loc[hide[:, [names.index(s) for s in sources]].any(axis=1), column] = HIDDEN
        return frame

    def count(self, count: int, of: int | None = None) -> str:
        """A count for a sentence. Give `of` whenever the reader can learn that total."""
        if self.is_small(count):
            return f"fewer than {self.min_cell}"
        if of is not None and self.is_small(of - count):
            return f"more than {max(of - self.min_cell, 0):,}"
        return f"{count:,}"

    def shown_levels(self, counts: np.ndarray, most: int) -> np.ndarray:
        """Which levels keep their name: the `most` commonest of those with no small count.

        `counts` is levels by groups. The rest are pooled, with more until the pool is not small.
        """
        shown = ~self.is_small(counts).any(axis=1) & counts.any(axis=1)
        for k in np.argsort(counts.sum(axis=1), kind="stable"):
            if shown.sum() <= most and not self.is_small(counts[~shown].sum(axis=0)).any():
                break
            shown[k] = False
        return shown

    def histogram(
        self, samples: Iterable[np.ndarray], n_bins: int = 30, span: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Common edges, and each sample's counts, with neighbours merged until none is small.

        Bins then differ in width, so draw densities. Without a `span`, the outermost few people
        count in the end bins, and no edge is anyone's own extreme value.
        """
        samples = [each[~np.isnan(each)] for each in samples]
        if span is None:
            edges = _round_edges(*self.span(np.concatenate(samples)), n_bins)
        else:
            edges = np.linspace(span[0], span[1], n_bins + 1)
        counts = np.array([np.histogram(each.clip(*edges[[0, -1]]), edges)[0] for each in samples])
        return self._merge_bins(edges, counts)

    def _merge_bins(self, edges: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Merge a histogram's bins until no count is small. `counts` is samples by bins."""
        while counts.shape[1] > 1 and (small := self.is_small(counts).any(axis=0)).any():
            k, sizes = int(small.argmax()), counts.sum(axis=0)
            has_room = k + 1 < len(sizes) and (sizes[k + 1 :].any() or k == 0)
            drop = k + 1 if has_room else k
            starts = np.delete(np.arange(len(sizes)), drop)
            edges, counts = np.delete(edges, drop), np.add.reduceat(counts, starts, axis=1)
        return edges, np.where(self.is_small(counts), 0, counts)

    def span(self, values: np.ndarray) -> tuple[float, float]:
        """Round limits for an axis, which the outermost few people do not move."""
        values = np.sort(values[~np.isnan(values)])
        if not len(values):
            return 0.0, 1.0
        skip = min(max(self.min_cell - 1, len(values) // 500), (len(values) - 1) // 2)
        low, high = values[skip], values[-1 - skip]
        width = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0
        step = 10 ** np.floor(np.log10(width / 4))
        return float(np.floor(low / step) * step), float((np.floor(high / step) + 1) * step)

    def resolve(self, marked: Count | Counts) -> Any:
        """What results.json may say of marked counts."""
        if isinstance(marked, Count):
            return None if self.is_small(marked.value, marked.of) else int(marked.value)
        named = marked.values
        counts = list(named.values() if isinstance(named, Mapping) else named)
        shown = [None if h else int(c) for c, h in zip(counts, self.hidden(counts), strict=True)]
        return dict(zip(named, shown, strict=True)) if isinstance(named, Mapping) else shown


def _round_edges(low: float, high: float, n_bins: int) -> np.ndarray:
    """About `n_bins` bins of a round width, so that whole numbers fall evenly into them."""
    width = (high - low) / n_bins
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(width))
    step = steps[abs(np.log(steps / width)).argmin()]
    return step * np.arange(np.floor(low / step + 1e-9), np.ceil(high / step - 1e-9) + 1)
