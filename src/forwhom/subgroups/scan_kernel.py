"""Multidimensional subset scanning: re-choose one column's levels at a time, each time exactly.

People with equal covariates form a cell. Any set of cells is summed up by one vector of totals:
the number of rows, the observed total, then what was expected. For the Gaussian score that last
part is the precision, for the Poisson score the expected count, and for the Bernoulli score the
weight at each of a few `risks`. A `model` is (kind, sign of the direction, risks).

The log-likelihood ratio of a set is concave in t, the size of the shift in the chosen direction.
"""

import numpy as np

from forwhom.core.jit import kernel, lean_kernel

BERNOULLI, GAUSSIAN, POISSON = 0, 1, 2
NOMINAL, ORDERED, ORDERED_WITH_GAP = 0, 1, 2
Model = tuple[int, float, np.ndarray]

_FAR = 60.0  # a shift in log odds or log rate that stands for infinity
_TIE = 1e-9
_MAX_BLOCKS = 10
_SMALLEST_START = 10
# Powers of two differ modulo 67, which finds the position of a word's lowest bit.
_BIT_POSITION = np.zeros(67, np.uint64)
_BIT_POSITION[[2**k % 67 for k in range(64)]] = np.arange(64)


@lean_kernel
def _ratio(model: Model, totals: np.ndarray, t: float) -> tuple[float, float]:
    """The Bernoulli or Poisson log-likelihood ratio at t, and its slope."""
    kind, sign, risks = model
    q = np.exp(sign * t)
    if kind == POISSON:
        return totals[1] * sign * t - totals[2] * (q - 1), sign * (totals[1] - totals[2] * q)
    value, mean = totals[1] * sign * t, 0.0
    for k in range(len(risks)):
        scale = 1 - risks[k] + risks[k] * q
        value -= totals[2 + k] * np.log(scale)
        mean += totals[2 + k] * risks[k] * q / scale
    return value, sign * (totals[1] - mean)


@lean_kernel
def _log_odds_shift(model: Model, totals: np.ndarray) -> float:
    """Newton steps inside a bracket, from the answer for equal risks."""
    _, sign, risks = model
    observed, size, expected = totals[1], 0.0, 0.0
    for k in range(len(risks)):
        size += totals[2 + k]
        expected += totals[2 + k] * risks[k]
    if sign * (observed - expected) <= 0:
        return 0.0
    if min(observed, size - observed) <= 1e-12 * size:
        return _FAR
    t = sign * np.log(observed * (size - expected) / ((size - observed) * expected))
    low, high = 0.0, _FAR
    for _ in range(100 if len(risks) > 1 else 0):
        t = t if low <= t <= high else (low + high) / 2
        q, mean, variance = np.exp(sign * t), 0.0, 0.0
        for k in range(len(risks)):
            risk = risks[k] * q / (1 - risks[k] + risks[k] * q)
            mean += totals[2 + k] * risk
            variance += totals[2 + k] * risk * (1 - risk)
        slope = sign * (observed - mean)
        low, high = (t, high) if slope > 0 else (low, t)
        t += slope / variance
        if abs(slope) < 1e-4 * variance:
            break
    return t if 0 <= t <= _FAR else low


@lean_kernel
def _peak(model: Model, totals: np.ndarray) -> tuple[float, float]:
    """The score of a set, and the shift that attains it."""
    kind, sign, _ = model
    if totals[0] == 0:
        return 0.0, 0.0
    if kind == GAUSSIAN:
        t = max(sign * totals[1] / totals[2], 0.0)
        return totals[2] * t * t / 2, t
    if kind == POISSON:
        t = min(sign * np.log(totals[1] / totals[2]), _FAR)
    else:
        t = _log_odds_shift(model, totals)
    return (_ratio(model, totals, t)[0], t) if t > 0 else (0.0, 0.0)


@lean_kernel
def _crossing(model: Model, totals: np.ndarray, penalty: float, t: float) -> float:
    """Where the ratio equals the penalty, on t's side of the peak. Concavity makes Newton safe."""
    for _ in range(200):
        value, slope = _ratio(model, totals, t)
        t, before = min(t - (value - penalty) / slope, _FAR), t
        if abs(t - before) <= 1e-5 * t:
            break
    return t


@lean_kernel
def _paying_shifts(model: Model, totals: np.ndarray, penalty: float) -> tuple[float, float]:
    """The interval of shifts at which one level earns more than its penalty."""
    score, t = _peak(model, totals)
    if score <= penalty + _TIE:
        return 0.0, 0.0
    if penalty == 0 and (model[0] != BERNOULLI or len(model[2]) == 1):
        return 0.0, t  # only the order of the upper ends matters, and it is that of the peaks
    if model[0] == GAUSSIAN:
        reach = t * np.sqrt(1 - penalty / score)
        return t - reach, t + reach
    low = _crossing(model, totals, penalty, 0.0) if penalty > 0 else 0.0
    return low, _FAR if t == _FAR else _crossing(model, totals, penalty, min(2 * t, _FAR))


@lean_kernel
def _count(flags: np.ndarray) -> int:
    count = 0
    for flag in flags:
        count += flag
    return count


@lean_kernel
def _same(one: np.ndarray, other: np.ndarray) -> bool:
    differences = 0
    for k in range(len(one)):
        differences += one[k] != other[k]
    return differences == 0


@lean_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@lean_kernel
def _range_units(low: int, high: int, n_bins: int, gap: int) -> int:
    """One unit of penalty for each end that the rule has to name, and one for "or missing"."""
    return max((low > 0) + (high < n_bins - 1), 1) + gap


@lean_kernel
def _cost(kept: np.ndarray, shape: int, penalty: float, entry: float) -> float:
    """What a condition pays: `entry` for being there at all, and `penalty` for each unit."""
    count = _count(kept)
    if count == len(kept):
        return 0.0
    gaps = 1 if shape == ORDERED_WITH_GAP else 0
    n_bins, gap, low = len(kept) - gaps, gaps * kept[-1], 0
    if shape == NOMINAL or count == gap:
        return entry + penalty * count
    while not kept[low]:
        low += 1
    return entry + penalty * _range_units(low, low + count - gap - 1, n_bins, gap)


@lean_kernel
def _score(model: Model, levels: np.ndarray, kept: np.ndarray, totals: np.ndarray) -> float:
    """The score of the kept levels. It leaves their sum in `totals`."""
    for k in range(len(totals)):
        total = 0.0
        for v in range(len(kept)):
            total += levels[v, k] * kept[v]
        totals[k] = total
    return _peak(model, totals)[0]


@kernel
def _best_range(
    model: Model, levels: np.ndarray, shape: int, penalty: float, min_size: int, best: np.ndarray
) -> None:
    """Try every run of bins, with and without the missing. Of equal runs, the widest wins."""
    gaps = 1 if shape == ORDERED_WITH_GAP else 0
    n_bins, totals = len(levels) - gaps, np.empty(levels.shape[1])
    top, first, last, missing = -np.inf, 0, n_bins - 1, gaps
    if gaps and levels[-1, 0] >= min_size:
        top, last = _peak(model, levels[-1])[0] - penalty, -1
    for gap in range(gaps + 1):
        for low in range(n_bins):
            for k in range(len(totals)):
                totals[k] = gap * levels[-1, k]
            for high in range(low, n_bins):
                for k in range(len(totals)):
                    totals[k] += levels[high, k]
                if totals[0] >= min_size:
                    value = _peak(model, totals)[0] - penalty * _range_units(low, high, n_bins, gap)
                    if value > top or (value == top and high - low > last - first):
                        top, first, last, missing = value, low, high, gap
    for v in range(len(best)):
        best[v] = first <= v <= last if v < n_bins else missing == 1


@kernel
def _best_set(model: Model, levels: np.ndarray, penalty: float, best: np.ndarray) -> None:
    """At a given shift the best set is the levels that pay there, so try each such set."""
    n = len(levels)
    ends, totals, kept = np.empty(2 * n), np.empty(levels.shape[1]), np.empty(n, np.bool_)
    for v in range(n):
        ends[v], ends[n + v] = _paying_shifts(model, levels[v], penalty)
        best[v] = True
    top = -np.inf
    for end in ends:
        if end > 0:
            for v in range(n):
                kept[v] = ends[v] < end <= ends[n + v]
            value = _score(model, levels, kept, totals) - penalty * _count(kept)
            if value > top and totals[0] > 0:
                top = value
                _copy(kept, best)


@kernel
def _best_large_set(
    model: Model, levels: np.ndarray, penalty: float, min_size: int, best: np.ndarray
) -> None:
    """A size limit that binds makes this a knapsack problem: try every union of a few blocks.

    Up to `_MAX_BLOCKS` levels, each is a block. Beyond, levels of similar shift share one.
    """
    n = len(levels)
    shifts, block, present = np.empty(n), np.zeros(n, np.int64), 0
    for v in range(n):
        shifts[v] = _peak(model, levels[v])[1] if levels[v, 0] > 0 else np.inf
        present += levels[v, 0] > 0
    n_blocks = min(present, _MAX_BLOCKS)
    for v in range(n):
        for u in range(n):
            block[v] += shifts[u] < shifts[v] or (shifts[u] == shifts[v] and u < v)
        block[v] = min(block[v] * n_blocks // present, n_blocks)
    top, totals, kept = -np.inf, np.empty(levels.shape[1]), np.empty(n, np.bool_)
    for union in range(1, 1 << n_blocks):
        size = 0.0
        for v in range(n):
            kept[v] = (union >> block[v]) & 1
            size += levels[v, 0] * kept[v]
        if size >= min_size:
            value = _score(model, levels, kept, totals) - penalty * _count(kept)
            if value > top:
                top = value
                _copy(kept, best)


@kernel
def step(
    model: Model,
    levels: np.ndarray,
    shape: int,
    penalty: float,
    entry: float,
    min_size: int,
    kept: np.ndarray,
) -> tuple[float, bool]:
    """Make `kept` the best choice among one column's levels. Give its score, and whether it moved.

    A tie goes to the choice with more levels, so that idle conditions fall away.
    """
    totals, choice = np.empty(levels.shape[1]), np.empty(len(kept), np.bool_)
    if shape == NOMINAL:
        _best_set(model, levels, penalty, choice)
        size = 0.0
        for v in range(len(kept)):
            size += levels[v, 0] * choice[v]
        if size < min_size:
            _best_large_set(model, levels, penalty, min_size, choice)
    else:
        _best_range(model, levels, shape, penalty, min_size, choice)
    score, moved = _score(model, levels, kept, totals), False
    for _ in range(2):
        rival = _score(model, levels, choice, totals)
        gain = (
            rival
            - score
            - _cost(choice, shape, penalty, entry)
            + _cost(kept, shape, penalty, entry)
        )
        margin = _TIE * (1 + score)
        if totals[0] >= min_size and gain > (-margin if _count(choice) > _count(kept) else margin):
            score, moved = rival, True
            _copy(choice, kept)
        for v in range(len(choice)):
            choice[v] = True
    return score, moved


@lean_kernel
def _tally(
    codes: np.ndarray, totals: np.ndarray, allowed: np.ndarray, j: int, levels: np.ndarray
) -> None:
    """Sum, by level of column j, the cells that every other column lets through."""
    one = np.uint64(1)
    for v in range(len(levels)):
        for k in range(levels.shape[1]):
            levels[v, k] = 0.0
    words = allowed[-1]
    for w in range(len(words)):
        words[w] = allowed[-2, w]
    for other in range(len(codes)):
        if other != j:
            for w in range(len(words)):
                words[w] &= allowed[other, w]
    for w in range(len(words)):
        word = words[w]
        while word:
            rest = word & (word - one)
            cell = np.uint64(64 * w) + _BIT_POSITION[(word ^ rest) % np.uint64(67)]
            level, word = codes[j, cell], rest
            if totals.shape[1] == 3:
                for k in range(3):
                    levels[level, k] += totals[cell, k]
            else:
                for k in range(totals.shape[1]):
                    levels[level, k] += totals[cell, k]


@lean_kernel
def _allow(members: np.ndarray, kept: np.ndarray, allowed: np.ndarray, j: int) -> None:
    for w in range(allowed.shape[1]):
        allowed[j, w] = 0
    for v in range(len(kept)):
        if kept[v]:
            for w in range(allowed.shape[1]):
                allowed[j, w] |= members[v, w]


@kernel
def search(
    model: Model,
    totals: np.ndarray,
    codes: np.ndarray,
    members: np.ndarray,
    edges: np.ndarray,
    shapes: np.ndarray,
    penalty: float,
    entry: float,
    min_size: int,
    starts: np.ndarray,
    orders: np.ndarray,
) -> tuple[float, int]:
    """Climb from each start, in place. Give the best penalised score and its start.

    `codes` is columns by cells. Column j's levels are entries `edges[j]` to `edges[j + 1]` of a
    start and of `members`, which has a bit for each cell of the level. The later half of the
    starts are shakes of the best subgroup so far: they take from it the columns they leave open.
    """
    p = len(codes)
    # The cells that each column lets through, then all cells, then room to work in.
    allowed = np.empty((p + 2, members.shape[1]), np.uint64)
    everything, scratch = np.ones(256, np.bool_), np.empty((256, totals.shape[1]))
    top, winner = -np.inf, 0
    for r in range(len(starts)):
        for j in range(p + 1):
            low, high = edges[j % p], edges[j % p + 1]
            _allow(members[low:high], everything[: high - low], allowed, j)
        for j in orders[r]:
            kept = starts[r, edges[j] : edges[j + 1]]
            if 2 * r >= len(starts) and _count(kept) == len(kept):
                _copy(starts[winner, edges[j] : edges[j + 1]], kept)
            if _count(kept) < len(kept):
                _tally(codes, totals, allowed, j, scratch[: len(kept)])
                size = 0.0
                for v in range(len(kept)):
                    size += scratch[v, 0] * kept[v]
                if size < max(min_size, _SMALLEST_START):
                    _copy(everything[: len(kept)], kept)
                _allow(members[edges[j] : edges[j + 1]], kept, allowed, j)
        score, settled = 0.0, 0
        for turn in range(100 * p):
            j = orders[r, turn % p]
            kept = starts[r, edges[j] : edges[j + 1]]
            _tally(codes, totals, allowed, j, scratch[: len(kept)])
            score, moved = step(
                model, scratch[: len(kept)], shapes[j], penalty, entry, min_size, kept
            )
            settled = 1 if moved else settled + 1
            if moved:
                _allow(members[edges[j] : edges[j + 1]], kept, allowed, j)
            if settled == p:
                break
            if moved and r > 0 and _same(starts[r], starts[winner]):
                score = -np.inf  # this climb has led back to the best subgroup so far
                break
        for j in range(p):
            score -= _cost(starts[r, edges[j] : edges[j + 1]], shapes[j], penalty, entry)
        if score > top + _TIE:
            top, winner = score, r
    return top, winner


@kernel
def spread(
    cells: np.ndarray,
    log_odds: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
    factors: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Share each row's weight among the nodes, as barycentric interpolation in its log odds."""
    shares = np.empty(len(nodes))
    for i in range(len(cells)):
        for k in range(len(nodes)):
            shares[k] = factors[k] / (log_odds[i] - nodes[k] + 1e-200)
        total = 0.0
        for share in shares:
            total += share
        scale, row = weights[i] / total, totals[cells[i]]
        for k in range(len(nodes)):
            row[2 + k] += shares[k] * scale
