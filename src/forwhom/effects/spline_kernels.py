"""The hot loops of the spline sampler: evaluate terms, scan for new ones, and sample a model."""

import numpy as np

from forwhom.core.jit import kernel


@kernel
def evaluate(x, carriers, carrier, columns, curves):  # type: ignore[no-untyped-def]
    """Terms by rows. A term is its carrier times factors `clip(slope (x - knot) + at, low, high)`.

    `x` is columns by rows. A column of -1 is no factor.
    """
    out = np.empty((len(carrier), x.shape[1]), np.float32)
    for k in range(len(carrier)):
        term, start = out[k], carriers[carrier[k]]
        for i in range(len(term)):
            term[i] = start[i]
        for f in range(columns.shape[1]):
            if columns[k, f] >= 0:
                values, curve = x[columns[k, f]], curves[k, f]
                knot, slope, at, low, high = curve[0], curve[1], curve[2], curve[3], curve[4]
                for i in range(len(term)):
                    term[i] *= min(max(slope * (values[i] - knot) + at, low), high)
    return out


@kernel
def scan(codes, centres, cuts, sizes, moments, least_share):  # type: ignore[no-untyped-def]
    """The fall in squared error from multiplying each parent by a line, a step or a hinge.

    `moments` has a row for each person: every parent squared, then every parent times its
    residual. Returns the gains and their best knots, as columns by parents by those three shapes.
    """
    n_parents = moments.shape[1] // 2
    gains = np.zeros((len(codes), n_parents, 3))
    knots = np.zeros((len(codes), n_parents, 3), np.int64)
    for j in range(len(codes)):
        sums = np.zeros((sizes[j], 2 * n_parents), np.float32)
        for i in range(len(moments)):
            row, cell = moments[i], sums[codes[j, i]]
            for k in range(len(row)):
                cell[k] += row[k]
        for k in range(n_parents):
            t0 = t1 = t2 = u0 = u1 = 0.0
            for b in range(sizes[j]):
                x, mass, pull = centres[j, b], sums[b, k], sums[b, n_parents + k]
                t0, t1, t2 = t0 + mass, t1 + mass * x, t2 + mass * x * x
                u0, u1 = u0 + pull, u1 + pull * x
            if not t2 * t0 - t1 * t1 > 1e-4 * t0 * t0:
                continue
            middle, level = t1 / t0, u0 / t0
            spread = t2 - t1 * middle
            slope = (u1 - middle * u0) / spread
            gains[j, k, 0] = slope * slope * spread
            s0 = s1 = s2 = r0 = r1 = 0.0
            for b in range(sizes[j] - 1, 0, -1):
                x, mass, pull = centres[j, b], sums[b, k], sums[b, n_parents + k]
                s0, s1, s2 = s0 + mass, s1 + mass * x, s2 + mass * x * x
                r0, r1 = r0 + pull, r1 + pull * x
                if min(s0, t0 - s0) < least_share * t0:
                    continue
                step = (r0 - s0 * level) ** 2 * t0 / (s0 * (t0 - s0))
                if step > gains[j, k, 1]:
                    gains[j, k, 1], knots[j, k, 1] = step, b - 1
                # A hinge is credited only with what the parent and its line cannot do.
                knot = cuts[j, b - 1]
                area = s1 - knot * s0
                tilt = s2 - knot * s1 - middle * area
                own = s2 - knot * (s1 + area) - area * area / t0 - tilt * tilt / spread
                if own > 1e-4 * spread:
                    hinge = (r1 - knot * r0 - area * level - tilt * slope) ** 2 / own
                    if hinge > gains[j, k, 2]:
                        gains[j, k, 2], knots[j, k, 2] = hinge, b - 1
    return gains, knots


@kernel
def _toggle(gram, swept, diagonal, active, k):  # type: ignore[no-untyped-def]
    """Sweep term k into or out of the model, keeping only the rows of active terms and outcome."""
    size, pivots = len(gram), swept[k]
    sign = -1.0 if active[k] else 1.0
    if not active[k]:
        for j in range(size):
            pivots[j] = gram[k, j]
        for a in range(size - 1):
            if active[a]:
                row, factor = swept[a], gram[k, a]
                for j in range(size):
                    pivots[j] -= factor * row[j]
        for a in range(size - 1):
            if active[a]:
                pivots[a] = swept[a, k]
    inverse = 1 / pivots[k]
    for a in range(size):
        if a != k and (a == size - 1 or active[a]):
            row, factor = swept[a], pivots[a] * inverse
            for j in range(size):
                row[j] -= factor * pivots[j]
            row[k] = sign * factor
    for j in range(size):
        diagonal[j] -= pivots[j] * pivots[j] * inverse
        pivots[j] *= sign * inverse
    pivots[k] = diagonal[k] = -inverse
    active[k] = not active[k]


@kernel
def sample(gram, ridge, log_odds, precision, slots, draws):  # type: ignore[no-untyped-def]
    """Gibbs passes over which term, if any (-1), fills each of the `slots`, changed in place.

    `gram` holds the terms' cross-products with `ridge` on its diagonal, and the outcome last.
    `draws` are uniform numbers, passes by slots. Returns the coefficients after each pass.
    """
    n_terms = len(gram) - 1
    swept, diagonal = np.zeros(gram.shape), np.empty(n_terms + 1)
    outcome, active = swept[n_terms], np.zeros(n_terms, np.bool_)
    for j in range(n_terms + 1):
        outcome[j], diagonal[j] = gram[n_terms, j], gram[j, j]
    empty = 0
    for k in slots:
        if k >= 0:
            _toggle(gram, swept, diagonal, active, k)
        else:
            empty += 1
    coefficients = np.zeros((len(draws), n_terms))
    score, chance = np.empty(n_terms), np.empty(n_terms)
    for turn in range(len(draws)):
        for slot in range(len(slots)):
            held = slots[slot]
            empty += held >= 0
            row = swept[max(held, 0)]
            inverse = 1 / row[held] if held >= 0 else 0.0
            nothing = top = np.log(empty)
            for j in range(n_terms):
                # What term j would meet if the slot were empty.
                free = diagonal[j] - row[j] * row[j] * inverse
                pull = outcome[j] - row[j] * row[n_terms] * inverse
                if j == held:
                    free, pull = -inverse, row[n_terms] * inverse
                usable = (j == held or not active[j]) and free > ridge[j] / 2
                score[j] = pull * pull / free * precision[j] / 2 + log_odds[j] if usable else -1e30
                chance[j] = ridge[j] / free
                top = max(top, score[j])
            total = 0.0
            for j in range(n_terms):
                if score[j] > top - 12:
                    total += np.exp(score[j] - top) * np.sqrt(chance[j])
                chance[j] = total
            mark, chosen = draws[turn, slot] * (total + np.exp(nothing - top)), -1
            for j in range(n_terms):
                if chance[j] > mark:
                    chosen = j
                    break
            if chosen != held:
                for k in (held, chosen):
                    if k >= 0:
                        _toggle(gram, swept, diagonal, active, k)
            slots[slot] = chosen
            empty -= chosen >= 0
        for k in slots:
            if k >= 0:
                coefficients[turn, k] = outcome[k]
    return coefficients
