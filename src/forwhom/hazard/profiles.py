"""The hazard along one covariate, within levels of another, with bootstrap bands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from forwhom.cohort.bins import round_between
from forwhom.cohort.spells import Spells
from forwhom.core.errors import InputError
from forwhom.core.estimate import critical_value
from forwhom.core.parallel import parallel_map
from forwhom.core.result import Result
from forwhom.core.seeds import derive, generator
from forwhom.data.features import Column, Features
from forwhom.files.columns import require_columns
from forwhom.hazard import levels
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows

_POINTS, _MOMENTS = 25, 400


@dataclass(frozen=True, eq=False)
class Line:
    """One level's curve. `values` are positions among the levels, if it runs along a category."""

    label: str
    values: np.ndarray
    hazard: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Result):
    """The mean hazard over a level's time at risk, were `along` set to each value in turn.

    The 95% bands are pointwise. They show sampling error, not the bias of smoothing.
    """

    along: Column
    by: Column | None
    lines: tuple[Line, ...]
    n_draws: int

    def to_frame(self) -> pd.DataFrame:
        names = self.along.levels
        rows = [
            (line.label, names[int(value)] if names else value, *numbers)
            for line in self.lines
            for value, *numbers in zip(
                line.values, line.hazard, line.lower, line.upper, strict=True
            )
        ]
        return pd.DataFrame(rows, columns=["level", "value", "hazard", "lower", "upper"])


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """A model, and its refits on resamples of whole subjects or clusters."""

    spells: Spells
    model: LogHazard
    refits: Sequence[LogHazard]
    seed: int

    @classmethod
    def of(
        cls,
        spells: Spells,
        model: LogHazard,
        fit: Callable[[Rows, int], LogHazard],
        seed: int,
        n_jobs: int | None,
    ) -> Bootstrap:
        rows, design = Rows.of(spells, model.binning), spells.design

        def refit(draw: int) -> LogHazard:
            factor = (design.resample(generator(seed, "draw", draw)) / design.weights)[rows.order]
            drawn = np.flatnonzero(factor)
            return fit(rows.take(drawn, factor[drawn]), derive(seed, "refit", draw))

        # Large tables get fewer draws, for which the bands' t multiplier allows.
        draws = range(int(np.clip(2_000_000 // len(rows), 10, 50)))
        return cls(spells, model, parallel_map(refit, draws, n_jobs, "Bootstrapping bands"), seed)

    def profile(self, along: str, by: str | None, least: int) -> Profile:
        """Levels and values that fewer than `least` subjects have are left out."""
        features = self.spells.features
        time = levels.time_column(features.columns)
        require_columns([*features.names, time.name], [along])
        if along == by:
            raise InputError(f"{along!r} is named twice. Give two different columns.")
        masks = {"everyone": np.ones(len(features), bool)}
        if by is not None:
            one = levels.as_levels(features, by)
            masks = {str(condition): condition.mask(one) for condition in levels.groups(one)}
        column = time if along == time.name else features.column(along)
        lines = (self._line(label, mask, column, max(least, 1)) for label, mask in masks.items())
        shown = tuple(line for line in lines if line is not None)
        return Profile(column, None if by is None else features.column(by), shown, len(self.refits))

    def _line(self, label: str, mask: np.ndarray, along: Column, least: int) -> Line | None:
        spells, rng = self.spells, generator(self.seed, "moments")
        is_time, rows = along not in spells.features.columns, np.flatnonzero(mask)
        if is_time:
            ended = spells.event == 1
            values = _values(spells.stop[ended], spells.subject[ended], least, None)
            values = values[[mask[spells.in_force(time)].sum() >= least for time in values]]
        else:
            few = len(along.levels or ()) or levels.FEW
            values = _values(spells.features[along.name][rows], spells.subject[rows], least, few)
        if len(values) < 2:
            return None
        # Moments spread evenly over the level's weighted time at risk.
        lengths = (spells.stop - spells.start)[rows]
        mass = np.cumsum(lengths * spells.design.weights[rows])
        picked = np.searchsorted(mass, (np.arange(_MOMENTS) + 0.5) / _MOMENTS * mass[-1])
        times = spells.stop[rows[picked]] - rng.random(_MOMENTS) * lengths[picked]
        points = spells.features.take(np.tile(rows[picked], len(values)))
        times, settings = np.tile(times, len(values)), np.repeat(values, _MOMENTS)
        if is_time:
            times = settings
        else:
            points.values[:, points.position(along.name)] = settings
        return Line(label, values, *self._band(times, points))

    def _band(self, times: np.ndarray, points: Features) -> tuple[np.ndarray, ...]:
        cells = self.model.binning.cells(points)
        hazard, *draws = (
            model.at(times, cells).reshape(-1, _MOMENTS).mean(axis=1)
            for model in (self.model, *self.refits)
        )
        df = min(len(draws) - 1, self.spells.design.degrees_of_freedom())
        # Spread about the estimate itself, so that a refit's other choices count as doubt too.
        margin = np.exp(critical_value(df) * np.sqrt(np.mean(np.log(draws / hazard) ** 2, axis=0)))
        return hazard, hazard / margin, hazard * margin


def _values(seen: np.ndarray, subject: np.ndarray, least: int, few: int | None) -> np.ndarray:
    """Where to draw a line: at each of a `few` common values, or evenly between round limits."""
    table = pd.DataFrame({"subject": subject, "value": seen}).dropna()
    if few and table["value"].nunique() <= few:
        people = table.groupby("value")["subject"].nunique()
        return np.sort(people[people >= least].nlargest(_POINTS).index.to_numpy())
    ranges = table.groupby("subject")["value"].agg(["min", "max"])
    if len(ranges) < 2 * least:
        return np.empty(0)
    outer = max(least - 1, len(ranges) // 40)
    low, high = np.sort(ranges["min"])[outer], np.sort(ranges["max"])[-1 - outer]
    if low >= high:
        return np.empty(0)
    slack = (high - low) / 20
    return np.linspace(round_between(low, low + slack), round_between(high - slack, high), _POINTS)
