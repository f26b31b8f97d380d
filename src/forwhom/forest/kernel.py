"""The compiled loops of the honest forest: growing trees, and sending rows down them.

They share a file because numba's cache does not notice a change to a callee elsewhere.

A tree copies its splitting rows into blocks of 8 columns ("lanes"), on its own grid of 31 slots
and one for missing values. A block's histogram is 32 slots by 8 lanes of 64-bit words. A word
holds the sum of the quantised pseudo-outcome above two 16-bit row counts, one for each side of the
node's mean treatment, so one add per row and column fills it, and the search for a cut is one flat
loop that the compiler vectorises across lanes. Indices are cast to unsigned throughout, which
spares numba's test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from forwhom.core.jit import kernel, lean_kernel

NODE = np.dtype(
    [
        ("column", "i4"),  # LEAF for a leaf
        ("child", "i4"),  # the left child, counted from the root; the right one follows it
        ("cut", "i4"),  # the first bin to go right or, for a category, its row of `masks`
        ("missing_right", "u1"),
        ("depth", "u1"),
        ("numerator", "f4"),  # a prediction is the sum of these over the sum of the denominators
        ("denominator", "f4"),
    ],
    align=True,
)
LEAF = -1
MAX_SPLITTING_ROWS = 65_535  # what a 16-bit count holds
LANES = 8
N_SUMS = 9

_MISSING_BIN = 255
_GAP = 31  # the slot of missing values
_FREE_LEVELS = 4  # a category this small overfits no more than a number does

u = np.uint64


class Training(NamedTuple):
    """The rows that trees learn from. A regression has no `treatment`."""

    codes: np.ndarray  # columns by rows, flattened
    sizes: np.ndarray
    nominal: np.ndarray
    gaps: np.ndarray
    outcome: np.ndarray
    treatment: np.ndarray
    weights: np.ndarray
    members: np.ndarray  # rows, in order of stratum and then cluster
    cluster_starts: np.ndarray  # into `members`
    stratum_starts: np.ndarray  # into the clusters
    min_leaf: int
    min_share: float
    blocks_tried: int


class _Tree(NamedTuple):
    """One tree's working memory."""

    columns: np.ndarray  # the column of each lane
    slots: np.ndarray  # lanes by bins: the slot of each bin
    blocks: np.ndarray  # blocks by rows by lanes, flattened: slot * 8 + lane
    ywg: np.ndarray  # outcome, treatment and weight of each splitting row, flattened
    words: np.ndarray
    histogram: np.ndarray
    running: np.ndarray
    keys: np.ndarray
    ranks: np.ndarray  # lanes by slots: the order of a category's slots in this node
    levels: np.ndarray
    waiting: np.ndarray  # the nodes yet to be grown
    block_order: np.ndarray
    side: np.ndarray
    random: np.ndarray


# Sampling


@lean_kernel
def _uniform(random: np.ndarray) -> float:
    """SplitMix64, which is quicker here than a numpy generator."""
    random[0] += u(0x9E3779B97F4A7C15)
    z = random[0]
    z = (z ^ (z >> u(30))) * u(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u(27))) * u(0x94D049BB133111EB)
    return np.int64(z >> u(11)) * 2.0**-53


@lean_kernel
def _shuffle(items: np.ndarray, n_first: int, random: np.ndarray) -> None:
    for i in range(n_first):
        j = i + int(_uniform(random) * (len(items) - i))
        items[i], items[j] = items[j], items[i]


@lean_kernel
def _draw_half(data: Training, random: np.ndarray, drawn: np.ndarray, half: np.ndarray) -> int:
    """Half of each stratum's clusters, as flags in `drawn` and as a list in `half`."""
    count = 0
    for stratum in range(len(data.stratum_starts) - 1):
        first, end = data.stratum_starts[stratum], data.stratum_starts[stratum + 1]
        goal = count + int((end - first) / 2 + _uniform(random))
        for cluster in range(first, end):
            take = int(_uniform(random) * (end - cluster)) < goal - count
            drawn[u(cluster)] = take
            half[u(count)] = cluster
            count += take
    return count


@lean_kernel
def _divide(
    data: Training, half: np.ndarray, random: np.ndarray, splitting: np.ndarray, honest: np.ndarray
) -> tuple[int, int]:
    """Part the half-sample's clusters into those that choose splits and those that fill leaves."""
    share = min(0.5, 2 * MAX_SPLITTING_ROWS / len(data.members))
    wanted = int(np.ceil(share * len(half)))
    n_splitting = n_honest = 0
    for k in range(len(half)):
        take = int(_uniform(random) * (len(half) - k)) < wanted
        wanted -= take
        for i in range(data.cluster_starts[u(half[k])], data.cluster_starts[u(half[k] + 1)]):
            splitting[u(n_splitting)] = honest[u(n_honest)] = data.members[u(i)]
            n_splitting += take
            n_honest += 1 - take
    if n_splitting > MAX_SPLITTING_ROWS:  # large clusters can overshoot
        _shuffle(splitting[:n_splitting], MAX_SPLITTING_ROWS, random)
    return min(n_splitting, MAX_SPLITTING_ROWS), n_honest


# A tree's own grid


@lean_kernel
def _moments(ywg: np.ndarray, order: np.ndarray, first: int, end: int) -> tuple:
    """Total weight, the means of y and w, and their centred sums of squares and products."""
    total = sy = sw = syy = sww = swy = 0.0
    for i in range(first, end):
        at = u(3) * order[u(i)]
        y, w, g = ywg[at], ywg[at + u(1)], ywg[at + u(2)]
        total += g
        sy += g * y
        sw += g * w
        syy += g * y * y
        sww += g * w * w
        swy += g * w * y
    y, w = sy / total, sw / total
    # What is left after cancellation is rounding error, not variation.
    yy = syy - sy * y if syy - sy * y > 1e-11 * syy else 0.0
    ww = sww - sw * w if sww - sw * w > 1e-11 * sww else 0.0
    return total, y, w, yy, ww, swy - sw * y


@lean_kernel
def _pseudo_outcomes(data: Training, tree: _Tree, order: np.ndarray, first: int, end: int) -> tuple:
    """Fill the node's words. Gives the row count on each side, and the mean square (0 if flat)."""
    ywg, words, causal = tree.ywg, tree.words, len(data.treatment) > 0
    total, y_mean, w_mean, yy, ww, wy = _moments(ywg, order, first, end)
    # By Cauchy-Schwarz, no sum of pseudo-outcomes exceeds this.
    bound = np.sqrt(yy * (ww if causal else total))
    if not bound > 0:
        return 0, 0, 0.0
    scale, slope, centre = 2.0**30 / bound, wy / ww if causal else 0.0, w_mean if causal else 0.0
    n_above, squares = 0, 0.0
    for i in range(first, end):
        at = u(3) * order[u(i)]
        w = ywg[at + u(1)] - centre
        value = scale * ywg[at + u(2)] * w * (ywg[at] - y_mean - slope * w)
        above = w >= 0
        words[u(i - first)] = (np.int64(value) << 32) + 1 + 0xFFFF * above
        n_above += above
        squares += value * value
    return end - first - n_above, n_above, squares / (end - first)


@lean_kernel
def _level_slots(tree: _Tree, codes: np.ndarray, rows: np.ndarray, lane: int, size: int) -> None:
    """Give levels with like pseudo-outcomes one slot. Only splitting rows have a say."""
    means, counts = tree.levels[0], tree.levels[1]
    for level in range(256):
        means[level] = counts[level] = 0
    for i in range(len(rows)):
        means[codes[rows[i]]] += tree.words[i] >> 32
        counts[codes[rows[i]]] += 1
    for level in range(size):
        means[level] = means[level] / (counts[level] + 5) + _uniform(tree.random)
    for level in range(size):
        rank = 0
        for other in range(size):
            rank += means[u(other)] < means[level]
        tree.slots[lane, level] = rank * _GAP // size


@lean_kernel
def _copy_rows(data: Training, tree: _Tree, rows: np.ndarray, order: np.ndarray) -> None:
    """Deal the columns into lanes, lay this tree's grid, and copy its splitting rows onto it."""
    n, m, blocks = len(data.outcome), len(rows), tree.blocks
    for i in range(m):
        order[i] = i
        tree.ywg[u(3 * i)] = data.outcome[rows[i]]
        tree.ywg[u(3 * i + 1)] = data.treatment[rows[i]] if len(data.treatment) else 1.0
        tree.ywg[u(3 * i + 2)] = data.weights[rows[i]]
    _pseudo_outcomes(data, tree, order, 0, m)
    _shuffle(tree.columns, len(tree.columns), tree.random)
    for lane in range(len(tree.columns)):
        column = tree.columns[lane]
        size, codes, slots = data.sizes[column], data.codes[column * n :], tree.slots[lane]
        if data.nominal[column] and size > _GAP:
            _level_slots(tree, codes, rows, lane, size)
        else:
            # Bins merge at a random offset, so that the forest as a whole tries every cut.
            step, offset = (_GAP - 1) / max(size - 1, _GAP - 1), _uniform(tree.random)
            for code in range(size):
                slots[u(code)] = int(code * step + 0.999 * offset)
        slots[_MISSING_BIN] = _GAP
        start, place = (lane // LANES) * m * LANES + lane % LANES, lane % LANES
        for i in range(m):
            blocks[u(start + i * LANES)] = slots[codes[rows[u(i)]]] * LANES + place
    # Lanes are filled four at a time. One without a column has all rows in one slot, so no cut.
    for lane in range(len(tree.columns), -(-len(tree.columns) // 4) * 4):
        for i in range(m):
            blocks[u(((lane // LANES) * m + i) * LANES + lane % LANES)] = lane % LANES


# The search for a split


@lean_kernel
def _fill_histogram(
    tree: _Tree, start: int, n_lanes: int, order: np.ndarray, first: int, end: int
) -> None:
    histogram, blocks, words = tree.histogram, tree.blocks, tree.words
    for k in range(256):
        histogram[k] = 0
    for i in range(first, end):
        word, at = words[u(i - first)], u(start) + u(LANES) * order[u(i)]
        for lane in range(4):
            histogram[blocks[at + u(lane)]] += word
        if n_lanes > 4:
            for lane in range(4, 8):
                histogram[blocks[at + u(lane)]] += word


@lean_kernel
def _order_levels(tree: _Tree, lane: int, n_slots: int, mean_square: float) -> None:
    """Sort a category's slots by mean pseudo-outcome, so that a cut can take any set of them.

    Sorting finds some contrast even in noise, so the sums shrink by the share of their spread
    that noise explains. Otherwise a column with many levels would win splits that it should not.
    """
    histogram, keys, unsorted, place = tree.histogram, tree.keys, tree.running, lane % LANES
    spread, n_present = 0.0, 0
    for slot in range(n_slots):
        word = unsorted[u(slot)] = histogram[u(slot * LANES + place)]
        count = (word & 0xFFFF) + ((word >> 16) & 0xFFFF)
        mean = (word >> 32) / max(count, 1)
        keys[u(slot)] = (np.int64(mean) << 5) + slot
        spread += mean * (word >> 32)
        n_present += count > 0
    noise = max(n_present - _FREE_LEVELS, 0) * mean_square
    shrink = np.sqrt(1 - noise / spread) if spread > noise else 0.0
    for slot in range(n_slots):
        rank, key, word = 0, keys[u(slot)], unsorted[u(slot)]
        for other in range(n_slots):
            rank += keys[u(other)] < key
        tree.ranks[u(lane), u(slot)] = rank
        shrunk = np.int64((word >> 32) * shrink)
        histogram[u(rank * LANES + place)] = (shrunk << 32) + (word & 0xFFFFFFFF)


@lean_kernel
def _best_cut(tree: _Tree, n_cells: int, missing_left: int, limits: tuple) -> Any:
    """The block's best allowed cut, as the bits of its gain above its cell in the histogram."""
    histogram, running = tree.histogram, tree.running
    least_below, most_below, least_above, most_above, n = limits
    for lane in range(LANES):
        running[lane] = histogram[_GAP * LANES + lane] * missing_left
    best = np.int32(0)
    for cell in range(u(n_cells)):
        word = running[cell + u(LANES)] = running[cell] + histogram[cell]
        below, above = np.int32(word & 0xFFFF), np.int32((word >> 16) & 0xFFFF)
        allowed = (below >= least_below) & (below <= most_below)
        allowed &= (above >= least_above) & (above <= most_above)
        total, left = np.float32(np.int32(word >> 32)), np.float32(np.int32(below + above))
        # Pseudo-outcomes sum to 0 in a node, so this is the usual gain up to a constant factor.
        gain = np.float32(total * total / (left * (n - left)))
        # Positive floats order as their bits do, and an integer maximum vectorises.
        key = np.int32((gain.view(np.int32) & -256) | np.int32(cell))
        best = max(best, key if allowed else np.int32(0))
    return best


@lean_kernel
def _best_split(
    data: Training, tree: _Tree, m: int, order: np.ndarray, first: int, end: int
) -> tuple[int, int, int]:
    """The lane, the last slot to go left, and whether gaps go left. The lane is -1 if none."""
    n_below, n_above, mean_square = _pseudo_outcomes(data, tree, order, first, end)
    least_above = max(data.min_leaf, int(np.ceil(data.min_share * n_above)))
    least_below = max(data.min_leaf, int(np.ceil(data.min_share * n_below)))
    least_below *= len(data.treatment) > 0
    best, best_block, best_missing_left = 255, -1, 0
    if mean_square == 0 or n_above < 2 * least_above or n_below < 2 * least_below:
        return -1, 0, 0
    limits = (
        np.int32(least_below),
        np.int32(n_below - least_below),
        np.int32(least_above),
        np.int32(n_above - least_above),
        np.float32(end - first),
    )
    if data.blocks_tried < len(tree.block_order):
        _shuffle(tree.block_order, data.blocks_tried, tree.random)
    for k in range(data.blocks_tried):
        block = tree.block_order[u(k)]
        n_lanes = min(LANES, len(tree.columns) - block * LANES)
        _fill_histogram(tree, block * m * LANES, n_lanes, order, first, end)
        n_slots, n_passes = 0, 1
        for lane in range(block * LANES, block * LANES + n_lanes):
            column = u(tree.columns[u(lane)])
            size = min(data.sizes[column], _GAP)
            n_slots = max(n_slots, size)
            n_passes |= 2 * (tree.histogram[u(_GAP * LANES + lane % LANES)] != 0)
            if data.nominal[column]:
                _order_levels(tree, lane, size, mean_square)
        for missing_left in range(min(n_passes, 2)):
            key = _best_cut(tree, n_slots * LANES, missing_left, limits)
            if key > best:
                best, best_block, best_missing_left = key, block, missing_left
    if best_block < 0:
        return -1, 0, 0
    return best_block * LANES + best % LANES, (best & 255) // LANES, best_missing_left


# Growing


@lean_kernel
def _partition(
    order: np.ndarray,
    first: int,
    end: int,
    target: int,
    codes: np.ndarray,
    start: int,
    stride: int,
    side: np.ndarray,
) -> int:
    """Copy `order[first:end]` to `target`, left rows first, without a branch. Counts the left."""
    left, right = u(target), u(target + end - first - 1)
    for i in range(first, end):
        row = order[u(i)]
        goes_right = u(side[codes[u(start) + u(stride) * row]])
        order[left] = order[right] = row
        left += u(1) - goes_right
        right -= goes_right
    return int(np.int64(left) - target)


@lean_kernel
def _fill_sides(
    nodes: np.ndarray, at: int, masks: np.ndarray, nominal: np.ndarray, side: np.ndarray
) -> None:
    """For each bin, whether this node sends it right."""
    cut = nodes[u(at)].cut
    if nominal[nodes[u(at)].column]:
        for quarter in range(4):
            mask = masks[u(cut), quarter]
            for bit in range(64):
                side[quarter * 64 + bit] = (mask >> u(bit)) & u(1)
    else:
        for code in range(256):
            side[code] = np.uint8(code) >= np.uint8(cut)
    side[_MISSING_BIN] = nodes[u(at)].missing_right


@lean_kernel
def _record_cut(
    data: Training, tree: _Tree, lane: int, last_left: int, masks: np.ndarray, n_masks: int
) -> int:
    """Translate a cut on the tree's grid back to bins, and mark the slots that go right."""
    column, place = tree.columns[lane], lane % LANES
    size, nominal = data.sizes[column], data.nominal[column]
    for slot in range(_GAP):
        rank = tree.ranks[u(lane), slot] if nominal else slot
        tree.side[u(slot * LANES + place)] = rank > last_left
    if not nominal:
        cut = 0
        for code in range(size):
            cut += tree.slots[u(lane), u(code)] <= last_left
        return cut
    for quarter in range(4):
        masks[n_masks, quarter] = 0
    for code in range(size):
        goes_right = tree.side[u(tree.slots[u(lane), u(code)] * LANES + place)]
        masks[n_masks, code // 64] |= u(goes_right) << u(code % 64)
    return n_masks


@lean_kernel
def _leaf_sums(data: Training, honest: np.ndarray, first: int, end: int) -> tuple[float, float]:
    """Per honest row: covariance and variance of the treatment, or weighted sum and weight."""
    total = sy = sw = sww = swy = 0.0
    causal = len(data.treatment) > 0
    for i in range(first, end):
        row = honest[u(i)]
        y, w, g = data.outcome[row], data.treatment[row] if causal else 0.0, data.weights[row]
        total += g
        sy += g * y
        sw += g * w
        sww += g * w * w
        swy += g * w * y
    if end == first:
        return 0.0, 0.0
    if not causal:
        return sy / (end - first), total / (end - first)
    # Comparing within the leaf also removes whatever confounding the centring left there.
    covariance, variance = swy - sw * sy / total, max(sww - sw * sw / total, 0.0)
    return covariance / (end - first), variance / (end - first)


@lean_kernel
def _push(stack: np.ndarray, top: int, entry: tuple) -> int:
    for k in range(len(entry)):
        stack[u(top), k] = entry[k]
    return top + 1


@lean_kernel
def _other_half(first: int, size: int) -> int:
    """Row lists are twice as long as they need be: a node's children go to the other half."""
    return first + size if first < size else first - size


@lean_kernel
def _grow_tree(
    data: Training,
    tree: _Tree,
    order: np.ndarray,
    m: int,
    honest: np.ndarray,
    h: int,
    nodes: np.ndarray,
    masks: np.ndarray,
    n_masks: int,
) -> tuple[int, int]:
    """Grow one tree into `nodes`. Gives the number of nodes, and the new number of masks."""
    n, n_nodes = len(data.outcome), 1
    fewest = data.min_leaf * (4 if len(data.treatment) else 2)
    waiting = tree.waiting
    top = _push(waiting, 0, (0, 0, 0, m, 0, h))
    while top:
        top -= 1
        at, depth, first, count, honest_first, honest_count = waiting[top]
        node = nodes[at]
        node.depth, lane, last_left, missing_left = min(depth, 255), -1, 0, 0
        node.column, node.child, node.cut, node.missing_right = LEAF, 0, 0, 0
        node.numerator = node.denominator = 0.0
        if count >= fewest and honest_count > 1:
            lane, last_left, missing_left = _best_split(data, tree, m, order, first, first + count)
        if lane < 0:
            sums = _leaf_sums(data, honest, honest_first, honest_first + honest_count)
            node.numerator, node.denominator = sums
            continue

        node.column = tree.columns[lane]
        node.cut = _record_cut(data, tree, lane, last_left, masks, n_masks)
        tree.side[_GAP * LANES + lane % LANES] = node.missing_right = 1 - missing_left
        start, target = (lane // LANES) * m * LANES + lane % LANES, _other_half(first, m)
        left = _partition(order, first, first + count, target, tree.blocks, start, LANES, tree.side)
        if not data.gaps[node.column]:  # a gap in a new row follows the majority
            node.missing_right = 2 * left < count

        _fill_sides(nodes, at, masks, data.nominal, tree.side)
        honest_end, honest_target = honest_first + honest_count, _other_half(honest_first, h)
        honest_left = _partition(
            honest,
            honest_first,
            honest_end,
            honest_target,
            data.codes,
            node.column * n,
            1,
            tree.side,
        )
        lower = (target, left, honest_target, honest_left)
        upper = (
            target + left,
            count - left,
            honest_target + honest_left,
            honest_count - honest_left,
        )
        if honest_left == 0 or honest_left == honest_count:
            # A child without honest rows could estimate nothing, so its sibling takes this place.
            sibling = upper if honest_left == 0 else lower
            top = _push(waiting, top, (at, depth, *sibling))
            continue
        node.child = n_nodes
        top = _push(waiting, top, (n_nodes + 1, depth + 1, *upper))
        top = _push(waiting, top, (n_nodes, depth + 1, *lower))
        n_nodes += 2
        n_masks += data.nominal[node.column]
    return n_nodes, n_masks


@lean_kernel
def grow_pair(
    data: Training,
    seed: int,
    tree: _Tree,
    lists: np.ndarray,
    drawn: np.ndarray,
    nodes: np.ndarray,
    masks: np.ndarray,
) -> tuple[int, int, int]:
    """Grow two trees on one half-sample. Gives their sizes and the number of masks."""
    half, splitting, order, honest = lists[0], lists[1], lists[2], lists[3]
    tree.random[0] = seed
    half = half[: _draw_half(data, tree.random, drawn, half)]
    previous = size = n_masks = 0
    for _ in range(2):
        m, h = _divide(data, half, tree.random, splitting, honest)
        _copy_rows(data, tree, splitting[:m], order)
        previous = size
        size, n_masks = _grow_tree(
            data, tree, order, m, honest, h, nodes[previous:], masks, n_masks
        )
    return previous, size, n_masks


def workspace(data: Training) -> tuple[_Tree, np.ndarray]:
    """Working memory for `grow_pair`."""
    p, n = len(data.sizes), len(data.members)
    n_blocks, m = -(-p // LANES), min(n, MAX_SPLITTING_ROWS)
    tree = _Tree(
        columns=np.arange(p),
        slots=np.zeros((p, 256), np.uint8),
        blocks=np.zeros(n_blocks * m * LANES, np.uint8),
        ywg=np.empty(3 * m),
        words=np.zeros(m, np.int64),
        histogram=np.zeros(256, np.int64),
        running=np.zeros(256 + LANES, np.int64),
        keys=np.zeros(32, np.int64),
        ranks=np.zeros((p, 32), np.int64),
        levels=np.zeros((2, 256)),
        waiting=np.empty((m + 1, 6), np.int64),
        block_order=np.arange(n_blocks),
        side=np.zeros(256, np.uint8),
        random=np.zeros(1, np.uint64),
    )
    return tree, np.empty((4, 2 * n + 1), np.uint32)


# Prediction


@lean_kernel
def _route(
    nodes: np.ndarray,
    masks: np.ndarray,
    nominal: np.ndarray,
    codes: np.ndarray,
    order: np.ndarray,
    n_rows: int,
    side: np.ndarray,
    waiting: np.ndarray,
    found: np.ndarray,
) -> None:
    """Send the rows `order[:n_rows]` down one tree, and note each one's leaf sums in `found`."""
    n = len(found)
    top = _push(waiting, 0, (0, 0, n_rows))
    while top:
        top -= 1
        at, first, count = waiting[top]
        while count > 0 and nodes[u(at)].column != LEAF:
            _fill_sides(nodes, at, masks, nominal, side)
            start, target = nodes[u(at)].column * n, _other_half(first, n_rows)
            left = _partition(order, first, first + count, target, codes, start, 1, side)
            at = nodes[u(at)].child
            top = _push(waiting, top, (at + 1, target + left, count - left))
            first, count = target, left
        numerator, denominator = nodes[u(at)].numerator, nodes[u(at)].denominator
        for i in range(first, first + count):
            found[order[u(i)], 0], found[order[u(i)], 1] = numerator, denominator


@kernel
def add_pairs(
    nodes: np.ndarray,
    roots: np.ndarray,
    masks: np.ndarray,
    nominal: np.ndarray,
    codes: np.ndarray,
    clusters: np.ndarray,
    drawn: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add what each pair of trees says about each row to `sums`, which is `N_SUMS` by rows.

    A pair skips the rows whose cluster has its bit set in `drawn`. With n and d the two trees'
    mean numerator and denominator, and n' and d' half of their differences, the sums are of
    1, n, d, nn, nd, dd, n'n', n'd' and d'd'.
    """
    n = sums.shape[1]
    order, side = np.empty(2 * n + 1, np.uint32), np.empty(256, np.uint8)
    unseen, found = np.empty(n, np.uint8), np.zeros((2, n, 2), np.float32)
    waiting = np.empty((MAX_SPLITTING_ROWS + 1, 3), np.int64)  # no tree is deeper
    for pair in range(len(roots) // 2):
        for i in range(n):
            cluster = u(clusters[i])
            unseen[i] = 1 - ((drawn[pair, cluster >> u(3)] >> (cluster & u(7))) & 1)
        for member in range(2):
            n_rows = 0
            for i in range(n):
                order[u(n_rows)] = i
                n_rows += unseen[i]
            tree = nodes[roots[2 * pair + member] :]
            _route(tree, masks, nominal, codes, order, n_rows, side, waiting, found[member])
        _add_moments(found[0], found[1], unseen, sums)


@lean_kernel
def _add_moments(one: np.ndarray, two: np.ndarray, unseen: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(unseen)):
        half = 0.5 * unseen[i]
        n, d = half * (one[i, 0] + two[i, 0]), half * (one[i, 1] + two[i, 1])
        n_gap, d_gap = half * (one[i, 0] - two[i, 0]), half * (one[i, 1] - two[i, 1])
        sums[0, i] += unseen[i]
        sums[1, i] += n
        sums[2, i] += d
        sums[3, i] += n * n
        sums[4, i] += n * d
        sums[5, i] += d * d
        sums[6, i] += n_gap * n_gap
        sums[7, i] += n_gap * d_gap
        sums[8, i] += d_gap * d_gap
