"""Hazard ratios of the leading covariates, from one proportional-hazards regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.cohort.indicators import Indicators
from forwhom.cohort.spells import Spells
from forwhom.core.estimate import Estimate, estimates_frame
from forwhom.core.result import Result
from forwhom.hazard.proportional import FAINT_RIDGE, Regression, event_grid, standardise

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
    features = spells.features.select(names)
    indicators = Indicators.fit(features)
    matrix = indicators.transform(features)
    spread = standardise(matrix, spells, indicators.is_number)[1]
    fit = Regression(spells, event_grid(spells, 100), matrix, FAINT_RIDGE)
    ratios = []
    for name in shown:
        terms = np.flatnonzero(indicators.source == names.index(name))
        for comparison, weights in _comparisons(spells, name, indicators.level[terms], least):
            contrast = np.bincount(terms, weights, len(spread)) / spread
            label = features.column(name).label
            ratios.append(Ratio(name, label, comparison, fit.contrast(contrast).exp()))
    return HazardRatios(tuple(ratios), tuple(names))


def _comparisons(
    spells: Spells, name: str, terms: np.ndarray, least: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Each comparison's words, and its weights on the terms, given as `Indicators.level`."""
    values, levels = spells.features[name], spells.features.column(name).levels

    def is_common(among: np.ndarray) -> bool:
        return len(np.unique(spells.subject[among])) >= least and any(spells.event[among] == 1)

    if levels is not None:
        common = [k for k in terms[terms >= 0] if is_common(values == k)]
        for k in common[1:]:
            weights = 1.0 * (terms == k) - (terms == common[0])
            yield f"{levels[k]} against {levels[common[0]]}", weights
        return
    seen = np.unique(values[~np.isnan(values)])
    if len(seen) == 2 and all(is_common(values == each) for each in seen):
        yield f"{seen[1]:g} against {seen[0]:g}", (terms == -1) * np.ptp(seen)
    elif len(seen) > 2:
        unit = 10 ** np.round(np.log10(np.nanstd(values)))
        yield f"per {unit:,.10g}", (terms == -1) * unit
