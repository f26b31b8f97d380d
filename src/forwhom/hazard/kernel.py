"""The boosting loop on the exact likelihood.

A row of follow-up is cut by the time grid into pieces, and each piece keeps one number, its
mass: the events that the model so far expects there. Covariates are never copied onto pieces,
and a step that covers a whole row changes only that row's factor.

Splitting a node makes one new *box*, its smaller side; the larger side stays in the node's place.
A tree is then a constant plus one step on each box. Only rows inside boxes are ever visited: the
larger side's histogram comes by subtraction, and the next root's is the leaves' rescaled sum.

A box is a list of conditions (column, low, span), each true when `(code - low) % 256 <= span`.
Code 0 is a missing value, so that either side of any split is one such arc. The first two
conditions hold the box's time range.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending, types

from forwhom.core.jit import kernel

ANY = 255  # the span of a condition that every code meets
_NOISE = 1e-9  # smaller shares and differences in gain are rounding, left by subtraction
_AHEAD = 12  # rows between asking memory for a row and using it


class Pieces(NamedTuple):
    codes: np.ndarray  # uint8, columns by rows: the covariates, the first time bin, the last
    origin: np.ndarray  # row i's mass in time bin b is factor[i] * mass[origin[i] + b]
    mass: np.ndarray
    factor: np.ndarray
    total: np.ndarray  # the sum of each row's entries in `mass`
    events: np.ndarray  # the weight of the event that ends each row, or 0


class Splitting(NamedTuple):
    sizes: np.ndarray  # bins of each covariate, then of time
    nominal: np.ndarray
    strides: np.ndarray  # a node tries every stride-th cut, from a random one
    entry_costs: np.ndarray  # the gain that a column's first split must forgo; cleared on use
    least_events: float
    prior_events: float  # added to both observed and expected events of every leaf
    learning_rate: float


def everywhere(n_covariates: int, depth: int) -> np.ndarray:
    """The box that holds every row, with room for `depth` conditions."""
    box = np.tile(np.array([0, 0, ANY], np.int32), (depth + 2, 1))
    box[:2, 0] = n_covariates + 1, n_covariates
    return box


def _fetch(array: np.ndarray, index: Any) -> None:
    """Ask the processor to load an element early. Scattered rows otherwise wait on memory."""


@extending.intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, to keep, data
        kind = ir.FunctionType(ir.VoidType(), [place.type, *(flag.type for flag in flags)])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind), [place, *flags]
        )

    return types.void(array, types.int64), emit


@extending.overload(_fetch)
def _compiled_fetch(array: np.ndarray, index: Any) -> Any:
    def fetch(array: np.ndarray, index: Any) -> None:
        _prefetch(array, index)  # type: ignore[call-arg]

    return fetch


@kernel
def fill(
    pieces: Pieces, start: np.ndarray, stop: np.ndarray, edges: np.ndarray, rate: np.ndarray
) -> None:
    """Set each piece to its length times its time bin's rate."""
    codes, origins, mass, _, totals, _ = pieces
    for i in range(len(start)):
        first, last = np.int64(codes[-2, i]), np.int64(codes[-1, i])
        total = 0.0
        for b in range(first, last + 1):
            low = start[i] if b == first else edges[b - 1]
            high = stop[i] if b == last else edges[b]
            mass[np.uint64(origins[i] + b)] = (high - low) * rate[b]
            total += (high - low) * rate[b]
        totals[i] = total


@kernel
def _select(codes: np.ndarray, box: np.ndarray, mask: np.ndarray, chosen: np.ndarray) -> np.int64:
    """Put the rows that touch the box at the head of `chosen`, and count them."""
    n = codes.shape[1]
    for i in range(n):
        mask[i] = 1
    for k in range(len(box)):
        column, low, span = codes[box[k, 0]], np.uint8(box[k, 1]), np.uint8(box[k, 2])
        if span != ANY:
            for i in range(n):
                mask[i] &= np.uint8(np.uint8(column[i] - low) <= span)
    words = mask.view(np.uint64)
    count = np.uint64(0)
    for w in range(len(words)):
        word = words[w]
        if word:
            for k in range(8):
                chosen[count] = 8 * w + k
                count += (word >> np.uint64(8 * k)) & np.uint64(1)
    return np.int64(count)


@kernel
def _multiply(
    pieces: Pieces, box: np.ndarray, rows: np.ndarray, factor: float
) -> tuple[float, float]:
    """Scale the mass in the box. Returns the mass that it had, and its events."""
    codes, origins, mass, factors, totals, events = pieces
    first, last = codes[-2], codes[-1]
    early, late = box[0, 1], box[1, 2]
    expected = observed = 0.0
    for i in rows:
        if first[i] >= early and last[i] <= late:
            expected += factors[i] * totals[i]
            factors[i] *= factor
        else:
            low = origins[i] + max(np.int64(first[i]), early)
            high = origins[i] + min(np.int64(last[i]), late)
            run = 0.0
            for k in range(np.uint64(low), np.uint64(high + 1)):
                run += mass[k]
                mass[k] *= factor
            expected += factors[i] * run
            totals[i] += run * (factor - 1)
        observed += events[i] * (last[i] <= late)
    return expected, observed


@kernel
def apply(
    pieces: Pieces, boxes: np.ndarray, steps: np.ndarray, mask: np.ndarray, chosen: np.ndarray
) -> np.ndarray:
    """Raise the log hazard by each step in its box. Returns what each adds to two totals.

    The totals are the mass, and the log hazard summed over events.
    """
    added = np.zeros((len(steps), 2))
    for k in range(len(steps)):
        rows = chosen[: _select(pieces.codes, boxes[k], mask, chosen)]
        expected, observed = _multiply(pieces, boxes[k], rows, np.exp(steps[k]))
        added[k, 0], added[k, 1] = expected * np.expm1(steps[k]), observed * steps[k]
    return added


@kernel
def tally(
    pieces: Pieces, cells: np.ndarray, box: np.ndarray, rows: np.ndarray, histogram: np.ndarray
) -> None:
    """Add the box's mass and events to `histogram[0]` and `[1]`, by column and code."""
    codes, origins, mass, factors, _, events = pieces
    first, last = codes[-2], codes[-1]
    p = cells.shape[1]
    expected, observed, by_time = histogram[0], histogram[1], histogram[0, p]
    early, late = box[0, 1], box[1, 2]
    for k in range(len(rows)):
        soon, later = rows[min(k + _AHEAD, len(rows) - 1)], rows[min(k + 2 * _AHEAD, len(rows) - 1)]
        _fetch(origins, np.int64(later))
        _fetch(factors, np.int64(soon))
        _fetch(events, np.int64(soon))
        _fetch(cells, np.int64(soon) * p)
        _fetch(cells, np.int64(soon) * p + p - 1)
        for b in range(np.int64(first[soon]), np.int64(last[soon]) + 8, 8):
            _fetch(mass, origins[soon] + b)
        i = rows[k]
        low, high = max(np.int64(first[i]), early), min(np.int64(last[i]), late)
        origin, factor, run = origins[i], factors[i], 0.0
        for b in range(low, high + 1):
            piece = factor * mass[np.uint64(origin + b)]
            by_time[np.uint64(b)] += piece
            run += piece
        for j in range(p):
            expected[j, cells[i, j]] += run
        event = events[i]
        if event > 0 and high == last[i]:
            observed[p, high] += event
            for j in range(p):
                observed[j, cells[i, j]] += event


@kernel
def _score(events: float, mass: float) -> float:
    return events * np.log(events / mass)


@kernel
def _totals(histogram: np.ndarray) -> tuple[float, float]:
    mass = events = 0.0
    for b in range(histogram.shape[2]):
        mass += histogram[0, -1, b]
        events += histogram[1, -1, b]
    return mass, events


@kernel
def _best_split(
    histogram: np.ndarray, rule: Splitting, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """The condition (column, low, span) of the best split's smaller side, and its gain."""
    mass, events = _totals(histogram)
    prior, tiny = rule.prior_events, _NOISE * mass
    all_mass, all_events = mass + 2 * prior, events + 2 * prior
    unsplit = _score(events + prior, mass + prior)
    even = _score(all_events, all_mass) - unsplit
    per_mass, per_event = 1 / all_mass, 1 / all_events
    best, column, low, span = 0.0, -1, 0, 0
    for j in range(len(rule.sizes)):
        expected, observed = histogram[0, j], histogram[1, j]
        nominal, stride, cost = rule.nominal[j], rule.strides[j], rule.entry_costs[j]
        has_gaps = expected[0] > tiny
        phase = 1 + int(rng.random() * stride) if stride > 1 else 1
        # One pass has the missing values on the left, and the other on the right.
        for begin in range(0 if has_gaps else 1, 1 if has_gaps and nominal else 2):
            u, v, due = 0.0, 0.0, phase
            for b in range(begin, rule.sizes[j] + 1):
                u = expected[b] if nominal else u + expected[b]
                v = observed[b] if nominal else v + observed[b]
                if b == due:
                    due += stride
                elif b > 0:
                    continue
                # Logarithms are dear. This bound on the gain needs none, and rules out most cuts.
                q, r = (u + prior) * per_mass, (v + prior) * per_event
                curvature = min(q * (1 - q), r * (1 - r))
                if all_events * (r - q) ** 2 <= 2 * (best + cost - even) * curvature:
                    continue
                if min(u, mass - u) <= tiny or min(v, events - v) < rule.least_events:
                    continue
                gain = _score(v + prior, u + prior) + _score(events - v + prior, mass - u + prior)
                if gain - unsplit - cost > best + _NOISE * (1 + best):
                    best, column = gain - unsplit - cost, j
                    low = b if nominal else begin if has_gaps or 2 * u <= mass else 0
                    span = b - low
                    if 2 * u > mass:
                        low, span = (b + 1) % 256, 254 - span
    return column, low, span, best + rule.entry_costs[column]


@kernel
def _narrow(box: np.ndarray, level: int, column: int, low: int, span: int, time: int) -> None:
    if column != time:
        box[2 + level, 0], box[2 + level, 1], box[2 + level, 2] = column, low, span
    elif low <= 1:
        box[1, 2] = min(box[1, 2], low + span)
    else:
        box[0, 1] = max(box[0, 1], low)
        box[0, 2] = ANY - box[0, 1]


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        for m in range(3):
            target[k, m] = source[k, m]


@kernel
def grow(
    pieces: Pieces, cells: np.ndarray, histograms: np.ndarray, scale: float, everywhere: np.ndarray,
    rule: Splitting, rng: np.random.Generator, mask: np.ndarray, chosen: np.ndarray,
    boxes: np.ndarray, steps: np.ndarray, columns: np.ndarray, gains: np.ndarray,
) -> int:  # fmt: skip
    """Grow one tree into the last four arrays and return its number of leaves.

    True mass is `scale` times the stored mass. Entry 0 is the tree's constant, by which the caller
    must update `scale`; the stored mass and the root's `histograms[0]` are updated here.
    """
    time = cells.shape[1]
    flat = histograms.reshape((len(histograms), 2, histograms[0, 0].size))
    leaves = np.empty(boxes.shape, boxes.dtype)
    parents = np.zeros(len(boxes), np.int64)
    closed = np.zeros(len(boxes), np.int64)
    _copy(everywhere, leaves[0])
    _copy(everywhere, boxes[0])
    count = 1
    for level in range(len(everywhere) - 2):
        for node in range(count):
            if closed[node]:
                continue
            column, low, span, gain = _best_split(histograms[node], rule, rng)
            if column < 0:
                closed[node] = 1
                continue
            rule.entry_costs[column] = 0.0
            parents[count], columns[count], gains[count] = node, column, gain
            _copy(leaves[node], leaves[count])
            _narrow(leaves[count], level, column, low, span, time)
            _narrow(leaves[node], level, column, (low + span + 1) % 256, 254 - span, time)
            _copy(leaves[count], boxes[count])
            small, large = flat[count], flat[node]
            for k in range(small.shape[1]):
                small[0, k] = small[1, k] = 0.0
            rows = chosen[: _select(pieces.codes, boxes[count], mask, chosen)]
            tally(pieces, cells, boxes[count], rows, histograms[count])
            for k in range(small.shape[1]):
                small[0, k] *= scale
                large[0, k] -= small[0, k]
                large[1, k] -= small[1, k]
            count += 1
    for leaf in range(count):
        mass, events = _totals(histograms[leaf])
        ratio = (events + rule.prior_events) / (mass + rule.prior_events)
        steps[leaf] = rule.learning_rate * np.log(ratio)
        root, part, factor, kept = flat[0], flat[leaf], np.exp(steps[leaf]), min(leaf, 1)
        for k in range(part.shape[1]):
            root[0, k] = kept * root[0, k] + factor * part[0, k]
            root[1, k] = kept * root[1, k] + part[1, k]
    for leaf in range(count - 1, 0, -1):
        steps[leaf] -= steps[parents[leaf]]
    apply(pieces, boxes[1:count], steps[1:count], mask, chosen)
    return count
