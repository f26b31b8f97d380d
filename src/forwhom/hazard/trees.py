"""One run of boosting: trees added, one at a time, to a starting log hazard."""

from dataclasses import dataclass, replace

import numpy as np

from forwhom.hazard import kernel
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows, scratch

MAX_DEPTH = 8


@dataclass(frozen=True)
class Growth:
    """How trees grow. The defaults are the published algorithm."""

    learning_rate: float = 0.1
    prior_events: float = 0.0
    entry_cost: float = 0.0
    cuts_tried: int = 255


@dataclass(frozen=True, eq=False)
class Tree:
    """Entry 0 is the constant. Each other is a split: its box, step, column and gain."""

    boxes: np.ndarray
    steps: np.ndarray
    columns: np.ndarray
    gains: np.ndarray


class Run:
    """The state of boosting on some rows."""

    def __init__(self, rows: Rows, start: LogHazard, growth: Growth, depth: int, seed: int) -> None:
        self._cells, self._pieces, self._scale = rows.cells, start.pieces(rows), 1.0
        self._scratch, self._rng = scratch(len(rows)), np.random.default_rng(seed)
        self._rule = _splitting(rows, start, growth)
        self._everywhere = kernel.everywhere(rows.cells.shape[1], depth)
        self._histograms = np.zeros((2**depth, 2, *start.curves.shape))
        everyone = np.arange(len(rows), dtype=np.uint32)
        kernel.tally(self._pieces, rows.cells, self._everywhere, everyone, self._histograms[0])

    def grow(self) -> Tree:
        size = len(self._histograms)
        boxes = np.empty((size, *self._everywhere.shape), np.int32)
        parts = boxes, np.empty(size), np.zeros(size, np.int64), np.zeros(size)
        state = self._pieces, self._cells, self._histograms, self._scale, self._everywhere
        leaves = kernel.grow(*state, self._rule, self._rng, *self._scratch, *parts)
        tree = Tree(*(part[:leaves] for part in parts))
        self._scale *= float(np.exp(tree.steps[0]))
        return tree


class HeldOut:
    """The log-likelihood of other rows, kept up to date as trees are added."""

    def __init__(self, rows: Rows, start: LogHazard) -> None:
        self._pieces, self._scratch = start.pieces(rows), scratch(len(rows))
        self._mass = np.sum(self._pieces.factor * self._pieces.total)
        self._events, self._scale = rows.events.sum(), 1.0

    def gain(self, tree: Tree) -> float:
        added = kernel.apply(self._pieces, tree.boxes[1:], tree.steps[1:], *self._scratch)
        mass, at_events = added.sum(axis=0)
        before = self._mass * self._scale
        self._mass, self._scale = self._mass + mass, self._scale * np.exp(tree.steps[0])
        return at_events + self._events * tree.steps[0] - (self._mass * self._scale - before)


def with_trees(start: LogHazard, trees: list[Tree], growth: Growth, depth: int) -> LogHazard:
    curves, gains = start.curves.copy(), start.gains.copy()
    curves[-1] += sum(tree.steps[0] for tree in trees)
    # A shortened step realises only this share of its split's gain.
    realised = growth.learning_rate * (2 - growth.learning_rate)
    for tree in trees:
        np.add.at(gains, tree.columns, realised * tree.gains)
    boxes = np.concatenate([np.empty((0, depth + 2, 3), np.int32), *(t.boxes[1:] for t in trees)])
    steps = np.concatenate([np.empty(0), *(tree.steps[1:] for tree in trees)])
    return replace(start, curves=curves, boxes=boxes, steps=steps, gains=gains)


def _splitting(rows: Rows, start: LogHazard, growth: Growth) -> kernel.Splitting:
    sizes, nominal = rows.binning.sizes, np.append(rows.binning.bins.nominal, False)
    # Time, and the covariates whose curves have earned it, are in the model already.
    costs = np.where(start.gains > growth.entry_cost / 2, 0.0, growth.entry_cost)
    costs[-1] = 0.0
    one_event = np.min(rows.events, where=rows.events > 0, initial=np.inf) / 2
    return kernel.Splitting(
        sizes,
        nominal,
        np.where(nominal, 1, np.maximum(sizes // growth.cuts_tried, 1)),
        costs,
        -np.inf if growth.prior_events else float(one_event),
        float(growth.prior_events),
        float(growth.learning_rate),
    )
