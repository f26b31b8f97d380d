"""Pairs that act together: ranked on half of the subjects, and checked on the other half."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from forwhom.cohort.indicators import Indicators
from forwhom.cohort.rules import Condition
from forwhom.cohort.spells import Spells
from forwhom.core.errors import InputError
from forwhom.core.estimate import ALPHA, Estimate
from forwhom.core.multiplicity import holm
from forwhom.core.result import Result
from forwhom.core.seeds import derive
from forwhom.data.features import Features
from forwhom.files.columns import require_columns
from forwhom.hazard import levels
from forwhom.hazard.grid import Binning, TimeGrid
from forwhom.hazard.model import LogHazard
from forwhom.hazard.proportional import Regression, event_grid, standardise
from forwhom.hazard.rows import Rows
from forwhom.hazard.smooth import fit_curves

N_CHECKED = 3
MAX_RANKED = 60  # covariates, the strongest by their own curves, beside those named
_BLOCK = 50_000

Sides = tuple[Condition, Condition]


@dataclass(frozen=True)
class Pair:
    """Two columns, each divided where the four corners depart most from an additive log hazard.

    `strength` is the size of that departure in standard errors, which the search has inflated.
    """

    first: Sides
    second: Sides
    strength: float

    @property
    def names(self) -> tuple[str, str]:
        return self.first[0].column.name, self.second[0].column.name

    def __str__(self) -> str:
        return f"{self.first[0].column.label} × {self.second[0].column.label}"


@dataclass(frozen=True)
class Check:
    """Hazard ratios between the sides of the first column, `within` each side of the second.

    `ratio` is the second of those over the first, and its `p_value` has Holm's correction.
    """

    pair: Pair
    within: tuple[Estimate, Estimate]
    ratio: Estimate
    p_value: float

    @property
    def confirmed(self) -> bool:
        return self.p_value < ALPHA


@dataclass(frozen=True, eq=False, repr=False)
class Interactions(Result):
    """`unchecked` are the pairs asked for that had too few events in some corner."""

    ranking: tuple[Pair, ...]
    checks: tuple[Check, ...]
    unchecked: tuple[tuple[str, str], ...]

    def to_frame(self) -> pd.DataFrame:
        checked = {frozenset(check.pair.names): check for check in self.checks}
        rows = []
        for pair in self.ranking:
            row = {"first": str(pair.first[1]), "second": str(pair.second[1])}
            rows.append({**row, "strength": pair.strength})
            if check := checked.get(frozenset(pair.names)):
                ratio = check.ratio
                rows[-1] |= {"ratio": ratio.estimate, "lower": ratio.lower, "upper": ratio.upper}
                rows[-1] |= {"p_value": check.p_value, "confirmed": check.confirmed}
        return pd.DataFrame(rows, index=[str(pair) for pair in self.ranking])


def find_interactions(
    spells: Spells, chosen: Sequence[tuple[str, str]], least: int, seed: int
) -> Interactions:
    """Check the `chosen` pairs, or else the best ranked. Each corner needs `least` events."""
    check_pairs(spells.features, chosen)
    chosen = [(first, second) for first, second in chosen]
    found = spells.folds(2, derive(seed, "interactions")) == 0
    if min(np.sum(spells.event[half] == 1) for half in (found, ~found)) < 4 * least:
        return Interactions((), (), tuple(chosen))
    additive, ranking = _rank(spells.take(found), least, {name for pair in chosen for name in pair})
    by_names = {pair.names: pair for pair in ranking}
    by_names |= {p.names[::-1]: replace(p, first=p.second, second=p.first) for p in ranking}
    wanted = list(chosen) or [pair.names for pair in ranking[:N_CHECKED]]
    confirmation = spells.take(~found)
    tried = {n: _check(confirmation, by_names[n], additive, least) for n in wanted if n in by_names}
    checks = [check for check in tried.values() if check is not None]
    corrected = zip(checks, holm([check.p_value for check in checks]), strict=True)
    return Interactions(
        ranking,
        tuple(replace(check, p_value=float(p)) for check, p in corrected),
        tuple(names for names in wanted if tried.get(names) is None),
    )


def check_pairs(features: Features, chosen: Sequence[tuple[str, str]]) -> None:
    time = levels.time_column(features.columns).name
    for pair in chosen:
        if len(set(pair)) != 2 or isinstance(pair, str) or pair[0] == time:
            raise InputError(
                f"{pair!r} is not an interaction. Name a covariate and then another, or {time!r}."
            )
        require_columns([*features.names, time], pair)


def _column(spells: Spells, name: str) -> Features:
    """One covariate, or the time at which each spell begins."""
    if name in spells.features.names:
        return levels.as_levels(spells.features, name)
    return Features((levels.time_column(spells.features.columns),), spells.start[:, None])


def _rank(spells: Spells, least: int, named: set[str]) -> tuple[LogHazard, tuple[Pair, ...]]:
    """The additive fit, and the pairs in order of their departure from it."""
    binning, columns = Binning.fit(spells), spells.features.columns
    additive, time = fit_curves(Rows.of(spells, binning)), levels.time_column(columns)
    periods = levels.halvings(Features((time,), spells.stop[spells.event == 1, None]))
    spells = spells.split_at([later.low for _, later in periods])
    rows = Rows.of(spells, binning)
    strongest = np.argsort(-additive.gains[:-1], kind="stable")[:MAX_RANKED]
    names = [name for j, name in enumerate(binning.names) if j in strongest or name in named]
    options: list[Sides] = []
    masks = []
    for name in [*names, time.name]:
        one = _column(spells, name)
        sides = levels.halvings(one) if name in names else periods
        options += sides
        masks += [side.mask(one) for both in sides for side in both]
    inside = np.array(masks, bool).reshape(-1, len(spells))
    amounts = spells.event == 1, *map(rows.in_spell_order, (rows.events, additive.expected(rows)))
    counts, observed, expected = (_corners(inside, amount) for amount in amounts)
    with np.errstate(all="ignore"):
        excess = np.log(observed / expected)
        contrast = excess[:, :, 0, 0] + excess[:, :, 1, 1] - excess[:, :, 0, 1] - excess[:, :, 1, 0]
        strength = abs(contrast) / np.sqrt((1 / observed).sum(axis=(2, 3)))
    best: dict[tuple[str, str], Pair] = {}
    usable = np.argwhere(np.triu(counts.min(axis=(2, 3)) >= least))
    for a, b in sorted(map(tuple, usable), key=lambda ab: -strength[ab]):
        pair = Pair(options[a], options[b], float(strength[a, b]))
        if pair.names[0] != pair.names[1]:
            best.setdefault(pair.names, pair)
    return additive, tuple(best.values())


def _corners(inside: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Totals by first halving, second halving, side of the first and side of the second."""
    totals, rows = np.zeros((len(inside), len(inside))), np.flatnonzero(amounts > 0)
    for part in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
        block = inside[:, part] * np.sqrt(amounts[part], dtype=float)
        totals += block @ block.T
    half = len(inside) // 2
    return totals.reshape(half, 2, half, 2).transpose(0, 2, 1, 3)


def _check(spells: Spells, pair: Pair, additive: LogHazard, least: int) -> Check | None:
    """A proportional-hazards regression on the corners and on every covariate."""
    features, time = spells.features, event_grid(spells)
    if pair.names[1] not in features.names:
        spells = spells.split_at([pair.second[1].low])
        features, time = spells.features, TimeGrid.at(spells, np.r_[time.edges, pair.second[1].low])
    a, b = (
        [side.mask(_like(spells, side)) for side in sides] for sides in (pair.first, pair.second)
    )
    if min(np.sum(x & y & (spells.event == 1)) for x in a for y in b) < least:
        return None
    recorded = (a[0] | a[1]) & (b[0] | b[1])
    terms = [a[1] & b[0], a[1] & b[1], b[1] & recorded, ~recorded]
    for name, sides in zip(pair.names, (a, b), strict=True):
        terms += _own_effect(spells, name, sides, recorded) if name in features.names else []
    # A third covariate's curved effect, fitted as a straight line, would pass for an interaction.
    is_other = ~np.isin(additive.binning.names, pair.names)
    curved = replace(additive, curves=additive.curves * np.r_[is_other, False][:, None])
    terms.append(curved.covariate_curves(additive.binning.cells(features).T))
    others = features.select(sorted(set(features.names) - set(pair.names)))
    indicators = Indicators.fit(others, drop_first=True)
    matrix = np.column_stack([*terms, indicators.transform(others)])
    standardise(matrix, spells, np.r_[np.zeros(len(terms), bool), indicators.is_number])
    # The faint ridge only keeps rare levels and repeated columns finite.
    fit, unit = Regression(spells, time, matrix, ridge=0.05), np.eye(2, matrix.shape[1])
    low, high, ratio = (fit.contrast(c).exp() for c in (unit[0], unit[1], unit[1] - unit[0]))
    return Check(pair, (low, high), ratio, ratio.p_value)


def _like(spells: Spells, side: Condition) -> Features:
    """The column of a condition that was made on other subjects, encoded as it was there."""
    name = side.column.name
    if name not in spells.features.names:
        return _column(spells, name)
    return Features.like((side.column,), spells.features.select([name]))


def _own_effect(
    spells: Spells, name: str, sides: list[np.ndarray], recorded: np.ndarray
) -> list[np.ndarray]:
    """A column's slope and steps within each of its sides.

    Without them, two related columns that each matter would seem to interact. They are centred
    within the side, so that the corners still compare one side's average with the other's.
    """
    one = _column(spells, name)
    shapes = [above.mask(one) * 1.0 for _, above in levels.halvings(one)]
    if one.columns[0].levels is None:
        shapes.append(np.nan_to_num(one[name]) / np.nanstd(one[name]))
    at_risk, terms = spells.design.weights * (spells.stop - spells.start), []
    for side in (recorded & each for each in sides):
        varying = (shape for shape in shapes if np.ptp(shape[side]))
        terms += [side * (x - np.average(x[side], weights=at_risk[side])) for x in varying]
    return terms
