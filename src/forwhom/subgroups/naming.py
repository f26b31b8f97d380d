"""From the best rule on the search's coarse grid to the rule to report, with exact cuts.

Nothing here is a test. Each cut is the median of where the data allow it to be, which recovers
more of a true subgroup than the cut that happens to fit best.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from forwhom.cohort.rules import number_text
from forwhom.subgroups.axes import GAP, SET_LEVELS, UNNAMED, Axis
from forwhom.subgroups.evidence import SHRINK, Conjunction, members_of
from forwhom.subgroups.residuals import Residuals

# Twice the log likelihood ratio that bounds a 95% set for a threshold (Hansen 2000).
CUT_MARGIN = 7.35
TRIFLE = 0.04  # in a large study, a condition must also add this share to z squared


@dataclass(frozen=True)
class Cut:
    """Where a rule parts the number `covariate`, and the range in which the true cut may lie.

    The subgroup lies `above` the cut or below it. An end is None where the data set no limit.
    """

    covariate: str
    above: bool
    value: float
    lower: float | None
    upper: float | None

    @property
    def is_uncertain(self) -> bool:
        return not self.lower == self.value == self.upper


@dataclass(frozen=True, eq=False)
class _Profile:
    """One condition's alternatives, the rule's other conditions being held as they are."""

    residuals: Residuals
    rule: Conjunction
    axis: Axis

    def log_likelihood(self, sets: np.ndarray) -> np.ndarray:
        """Of a difference in the rule's own direction; minus infinity where people are too few."""
        residuals, n = self.residuals, len(self.residuals.y)
        others = {axis: kept for axis, kept in self.rule.items() if axis != self.axis}
        tally = residuals.tally(self.axis.cells, self.axis.size, members_of(others, n))
        z = residuals.sums(tally, np.vstack([self.rule[self.axis], sets])).z
        agreeing = (z[1:] * np.sign(z[0])).clip(min=0)
        return np.where(residuals.shares(tally, sets) > 0, agreeing**2 / 2, -np.inf)

    def moves(self, above: bool) -> tuple[np.ndarray, np.ndarray]:
        """Every place for the lower end of the run, or else for its upper, and the sets there."""
        kept = self.rule[self.axis]
        low, high = _ends(kept)
        places = np.arange(1, high) if above else np.arange(low + 1, self.axis.n_values)
        runs = [(place, high) if above else (low, place) for place in places.tolist()]
        return places, np.array([self.axis.run(first, last, kept[GAP]) for first, last in runs])

    def with_cut_settled(self, above: bool) -> np.ndarray:
        places, sets = self.moves(above)
        logs, counts = self.log_likelihood(sets), self.axis.counts
        if np.isinf(logs).all():
            return self.rule[self.axis]
        belief = special.softmax(SHRINK * logs, axis=0) * (counts[places - 1] + counts[places])
        first, middle, last = np.searchsorted(np.cumsum(belief) / belief.sum(), [0.4, 0.5, 0.6])

        def roughness(k: int) -> tuple[int, int]:
            text = number_text(self.axis.edges[places[k]]) if len(self.axis.edges) else ""
            return len(text.replace(".", "").strip("-0")), abs(k - middle)

        return sets[min((k for k in range(first, last + 1) if belief[k] > 0), key=roughness)]

    def with_gap_settled(self) -> np.ndarray:
        sets = np.tile(self.rule[self.axis], (2, 1))
        sets[1, GAP] ^= True
        return sets[self.log_likelihood(sets).argmax()]

    def with_levels_settled(self) -> np.ndarray:
        """The set that is nearest, in people, to where the data's belief lies."""
        axis, kept = self.axis, self.rule[self.axis]
        sets, prior = axis.sides()
        if (n := len(present := np.flatnonzero(axis.counts[:UNNAMED]))) > SET_LEVELS:
            sets = np.zeros((n - 1, axis.size), bool)
            sets[:, present[np.argsort(-self._pulls()[present], kind="stable")]] = np.tri(n - 1, n)
            prior = 1 / np.sqrt(special.comb(n, np.arange(1, n)))
        logs = SHRINK * self.log_likelihood(sets) + np.log(prior)
        if np.isinf(logs).all():
            return kept
        distances = abs(sets - special.softmax(logs) @ sets) @ axis.counts
        return sets[np.where(np.isinf(logs), np.inf, distances).argmin()]

    def _pulls(self) -> np.ndarray:
        """How far each level's effect lies in the rule's direction, shrunk if it has few people."""
        residuals, n = self.residuals, len(self.residuals.y)
        others = {axis: kept for axis, kept in self.rule.items() if axis != self.axis}
        tally = residuals.tally(self.axis.cells, self.axis.size, members_of(others, n))
        sums, sizes = tally.sums.sum(axis=0), tally.totals[:, 0]
        return np.sign(sums @ self.rule[self.axis]) * sums / (sizes + sizes.mean() / 4)


def refined(rule: Conjunction, residuals: Residuals, free: list[Axis] | None = None) -> Conjunction:
    """The rule with the conditions on the `free` axes, or all, settled in turn."""
    rule, axes = dict(rule), list(free or rule)
    for axis in axes * 2:
        profile = _Profile(residuals, rule, axis)
        if not axis.is_ordered:
            rule[axis] = profile.with_levels_settled()
            continue
        for above in _cut_ends(axis, rule[axis]):
            rule[axis] = profile.with_cut_settled(above)
        if axis.has_gaps and _cut_ends(axis, rule[axis]):
            rule[axis] = profile.with_gap_settled()
    return rule


def simplified(rule: Conjunction, residuals: Residuals, price: float) -> Conjunction:
    """Without any condition, or end of a range, that adds less than `price` to z squared."""
    n = len(residuals.y)

    def strength(each: Conjunction) -> float:
        return residuals.z(members_of(each, n)) ** 2

    while shorter := [each for each in _shortenings(rule) if is_large(each, residuals)]:
        best = max((refined(each, residuals) for each in shorter), key=strength)
        if strength(rule) - strength(best) >= max(price, TRIFLE * strength(rule)):
            break
        rule = best
    return rule


def is_large(rule: Conjunction, residuals: Residuals) -> bool:
    tally = residuals.tally(members_of(rule, len(residuals.y)), 2)
    return bool(residuals.shares(tally, np.array([[False, True]]))[0])


def complement(rule: Conjunction) -> Conjunction | None:
    """Everyone else, where one condition can say it."""
    (axis, kept), *others = rule.items()
    if others or (axis.is_ordered and len(_cut_ends(axis, kept)) == 2):
        return None
    return {axis: ~kept & axis.run(0, axis.n_values, axis.has_gaps)}


def cuts_of(rule: Conjunction, residuals: Residuals) -> tuple[Cut, ...]:
    """For each end of a condition on a number that has more than two values."""
    found = []
    for axis, kept in rule.items():
        is_number = axis.column.levels is None and axis.n_values > 2
        for above in _cut_ends(axis, kept) if is_number else ():
            profile = _Profile(residuals, rule, axis)
            places, sets = profile.moves(above)
            logs, own = profile.log_likelihood(sets), _ends(kept)[not above]
            possible = places[np.isfinite(logs) | (places == own)]
            likely = places[(logs >= logs.max() - CUT_MARGIN / 2) | (places == own)]
            # Beyond the last place that leaves enough people, nothing was ruled out.
            lower = None if 1 < possible[0] == likely[0] else float(axis.edges[likely[0]])
            is_open = likely[-1] == possible[-1] < axis.n_values - 1
            upper = None if is_open else float(axis.edges[likely[-1]])
            found.append(Cut(axis.column.label, above, float(axis.edges[own]), lower, upper))
    return tuple(found)


def _ends(kept: np.ndarray) -> tuple[int, int]:
    run = np.flatnonzero(kept[:GAP])
    return (int(run[0]), int(run[-1]) + 1) if len(run) else (0, 0)


def _cut_ends(axis: Axis, kept: np.ndarray) -> list[bool]:
    """True if the run has a lower end, and False if it has an upper one."""
    low, high = _ends(kept)
    return [True] * (low > 0) + [False] * (0 < high < axis.n_values)


def _shortenings(rule: Conjunction) -> list[Conjunction]:
    shorter = [{a: k for a, k in rule.items() if a != axis} for axis in rule if len(rule) > 1]
    for axis, kept in rule.items():
        if axis.is_ordered and len(_cut_ends(axis, kept)) == 2:
            low, high = _ends(kept)
            opened = axis.run(0, high, kept[GAP]), axis.run(low, axis.n_values, kept[GAP])
            shorter += [rule | {axis: each} for each in opened]
    return shorter
