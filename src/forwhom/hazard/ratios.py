"""Hazard ratios of the leading covariates, from one Cox regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.cohort.spells import Spells
from forwhom.core import cox
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result

_EVENTS_PER_TERM, _MOST_TERMS = 5, 200


@dataclass(frozen=True)
class Ratio:
    """`comparison` reads "per 10" for a number, and "II against I" for a category."""

    name: str
    label: str
    comparison: str
    estimate: Estimate


@dataclass(frozen=True, eq=False, repr=False)
class HazardRatios(Result):
    """Each ratio is adjusted for the other covariates that are named in `adjusted_for`."""

    ratios: tuple[Ratio, ...]
    adjusted_for: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        frame = estimates_frame(
            {(each.name, each.comparison): each.estimate for each in self.ratios}
        )
        return frame.rename_axis(["covariate", "comparison"]) if self.ratios else frame


def hazard_ratios(
    spells: Spells, ranked: Sequence[str], shown: Sequence[str], least: int
) -> HazardRatios:
    """Adjusted for as many of the `ranked` covariates as the events allow, and for all `shown`.

    A level is given only if `least` subjects have it, and one of them the event.
    """
    names = list(dict.fromkeys([*shown, *ranked]))
    sizes = np.cumsum([len(spells.features.column(name).levels or "ab") - 1 for name in names])
    room = min(spells.n_events / _EVENTS_PER_TERM, _MOST_TERMS)
    names = sorted(names[: max(len(shown), int(np.sum(sizes <= room)))])
    terms = [(name, *term) for name in names for term in _terms(spells, name, least)]
    if not terms:
        return HazardRatios((), tuple(names))
    matrix = np.column_stack([values for *_, values in terms]).astype(float)
    found = cox.hazard_ratios(spells.start, spells.stop, spells.event == 1, matrix, spells.design)
    ratios = [
        Ratio(name, spells.features.column(name).label, comparison, estimate)
        for (name, comparison, _), estimate in zip(terms, found, strict=True)
        if name in shown and comparison and estimate
    ]
    return HazardRatios(tuple(sorted(ratios, key=lambda r: shown.index(r.name))), tuple(names))


def _terms(spells: Spells, name: str, least: int) -> Iterator[tuple[str | None, np.ndarray]]:
    """One covariate's columns, each with its words. Gaps and rare levels share a nameless one."""
    values, levels = spells.features[name], spells.features.column(name).levels
    seen, is_other = np.unique(values[~np.isnan(values)]), np.isnan(values)

    def is_common(among: np.ndarray) -> bool:
        return len(np.unique(spells.subject[among])) >= least and any(spells.event[among] == 1)

    if levels is None and len(seen) > 2:
        unit = 10 ** np.round(np.log10(np.nanstd(values)))
        yield f"per {unit:,.10g}", np.nan_to_num(values - np.nanmean(values)) / unit
    else:
        common = [value for value in seen if is_common(values == value)][:_MOST_TERMS]
        words = [levels[int(value)] if levels else f"{value:g}" for value in common]
        for value, word in zip(common[1:], words[1:], strict=True):
            yield f"{word} against {words[0]}", values == value
        is_other = ~np.isin(values, common)
    if 0 < is_other.sum() < len(values):
        yield None, is_other
