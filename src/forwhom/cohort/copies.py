"""Covariates that are the treatment or the outcome in another form."""

from bisect import bisect_right

import numpy as np

from forwhom.core.questions import ask
from forwhom.core.seeds import sample_rows
from forwhom.data.features import Column, Features

_SCREENED_ROWS = 50_000
_FEWEST_ROWS, _FEWEST_ALIKE = 20, 5
_FEW_VALUES = 8
_SLIPS = 0.02  # a copy may differ in this share of the rows that tell, as retyped columns do


def check_copies(
    features: Features, target: np.ndarray, role: str, name: str, coarsened: bool = False
) -> None:
    """Refuse a covariate that reproduces the `target`, whose effect it would absorb.

    With `coarsened`, one that is the target rounded or cut into bands is refused too. Leave that
    off for a time, since the calendar and the number of a visit rise with it in all innocence.
    """
    rows = np.flatnonzero(~np.isnan(target))
    rows = rows[sample_rows(len(rows), _SCREENED_ROWS, 0)]
    target = target[rows]
    kinds, counts = np.unique(target, return_counts=True)
    if len(kinds) < 2 or len(rows) < _FEWEST_ROWS:
        return
    is_discrete = len(kinds) <= _FEW_VALUES and counts.min() >= _FEWEST_ALIKE
    for column, values in zip(features.columns, features.values.T, strict=True):
        values = values[rows]
        may_be_bands = coarsened and column.is_nominal and len(kinds) > _FEW_VALUES
        if _follows(_ranked(values, target) if may_be_bands else values, target, coarsened) or (
            is_discrete and all(_tells(column, values, target == kind) for kind in kinds[1:])
        ):
            why = "no overlap between the arms" if role == "treatment" else "no effect to find"
            ask(
                f"The covariate {column.name!r} reproduces the {role} {name!r}, which leaves "
                f"{why}. Remove it, for example with --exclude {column.name}: covariates should "
                "be only what was known before treatment."
            )


def _ranked(codes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A few levels in the order of their mean: "high", "low", "normal" are bands out of order."""
    seen = ~np.isnan(codes)
    levels, level = np.unique(codes[seen], return_inverse=True)
    if not 2 < len(levels) <= _FEW_VALUES:
        return codes
    ranked = codes.copy()
    ranked[seen] = (
        (np.bincount(level, target[seen]) / np.bincount(level)).argsort().argsort()[level]
    )
    return ranked


def _follows(values: np.ndarray, target: np.ndarray, coarsened: bool) -> bool:
    """Whether the one is the other: retyped, in new units, on a new scale or `coarsened`."""
    both = ~np.isnan(values)
    x, y = values[both], target[both]
    if len(x) < max(_FEWEST_ROWS, len(target) / 2):  # then only the very same amounts tell
        return len(np.unique(x)) >= _FEWEST_ROWS and bool((x != y).mean() <= _SLIPS)
    telling = min((y != np.median(y)).sum(), (x != np.median(x)).sum())
    if telling < _FEWEST_ALIKE:
        return False
    slips = max(int(_SLIPS * telling), int(telling >= 2 * _FEWEST_ALIKE))
    if (x != y).sum() <= slips:
        return True
    # Signs about the median are quick to compare, and a wild typo does not sway them.
    if abs(agreement := _correlation(np.sign(x - np.median(x)), np.sign(y - np.median(y)))) < 0.2:
        return False
    x = x * np.sign(agreement)
    x_ranks, y_ranks = (np.unique(each, return_inverse=True)[1] for each in (x, y))
    if _correlation(x_ranks, y_ranks) > 0.9999 or _is_linear(x, y):
        return True
    if not coarsened or y_ranks.max() < _FEW_VALUES:
        return False
    order = np.lexsort([x, y])
    strays = _count_strays(x_ranks[order])
    if x_ranks.max() >= _FEW_VALUES:
        return strays <= int(_SLIPS * telling)
    return strays == 0 and _is_cut_from(x_ranks[order], y[order])


def _correlation(x: np.ndarray, y: np.ndarray) -> float:
    x, y = x - x.mean(), y - y.mean()
    return float((x * y).sum() / (np.sqrt((x * x).sum() * (y * y).sum()) or 1))


def _is_linear(x: np.ndarray, y: np.ndarray) -> bool:
    has_outlier = np.abs(x - x.mean()).max() > 0.5 * x.std() * np.sqrt(len(x))
    return _correlation(x, y) > 0.9999 and not has_outlier


def _count_strays(ranks: np.ndarray) -> int:
    """The fewest rows to take out so that the rest never fall."""
    ends: list[int] = []
    for rank in ranks.tolist():
        ends[(k := bisect_right(ends, rank)) : k + 1] = [rank]
    return len(ranks) - len(ends)


def _is_cut_from(bands: np.ndarray, y: np.ndarray) -> bool:
    """Whether the sorted `y` runs on across the largest cut between `bands`.

    Groups that merely differ a great deal have thin tails where they meet, or a gap.
    """
    cuts = np.flatnonzero(np.diff(bands)) + 1
    cut = cuts[np.abs(cuts - len(y) / 2).argmin()]
    below, above = y[bands == bands[cut - 1]], y[bands == bands[cut]]
    near = min(max(3, min(len(below), len(above)) // 20), len(below), len(above))
    spread = np.sqrt((below.var() + above.var()) / 2)
    return bool(y[cut - 1] < y[cut] and above[near - 1] - below[-near] < 0.75 * spread)


def _tells(column: Column, values: np.ndarray, flag: np.ndarray) -> bool:
    """Whether a set of levels or a threshold, with the gaps on either side, picks out the flag."""
    gap = np.isnan(values)
    codes = np.unique(values[~gap], return_inverse=True)[1]
    yes, no = np.bincount(codes, flag[~gap]), np.bincount(codes, ~flag[~gap])
    if column.is_nominal:
        # A level of one or two people would fit anything.
        rare = yes + no < 3
        slips = np.minimum(yes, no)[~rare].sum() + min(yes[rare].sum(), no[rare].sum())
    else:
        above_means_yes = np.append(0, np.cumsum(yes - no)) + no.sum()
        slips = min(above_means_yes.min(), len(codes) - above_means_yes.max())
    slips += min(flag[gap].sum(), (~flag[gap]).sum())
    rarer = min(flag.sum(), (~flag).sum())
    may_have_typo = len(yes) == 2 and rarer >= 2 * _FEWEST_ALIKE
    return bool(slips <= max(_SLIPS * rarer, may_have_typo))
