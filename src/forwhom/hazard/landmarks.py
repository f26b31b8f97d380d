"""When forecasts are made and how far they look, unless the user says."""

import numpy as np

from forwhom.cohort.bins import round_between
from forwhom.cohort.spells import Spells
from forwhom.core.errors import InputError

MAX_LANDMARKS = 4


def busy_period(spells: Spells) -> tuple[float, float]:
    """From when half of the subjects have entered until nine in ten of the events are over."""
    entries, end = spells.start[spells.first_rows], np.quantile(spells.stop[spells.event == 1], 0.9)
    begin = np.median(entries) if np.median(entries) < end else entries.min()
    if np.mean(entries == begin) < 0.25:  # not a common time of entry, but somebody's own
        begin = round_between(begin, begin + (end - begin) / 10)
    return float(begin), float(end)


def usual_horizon(spells: Spells) -> float:
    begin, end = busy_period(spells)
    return round_between(0.2 * (end - begin), (end - begin) / MAX_LANDMARKS)


def checked_horizon(spells: Spells, horizon: float | None) -> float:
    longest = spells.stop.max() - spells.start.min()
    if horizon is not None and not 0 < horizon <= longest:
        raise InputError(
            f"Follow-up does not support a horizon of {horizon:g}: it spans about {longest:.3g} "
            f"in all. Use --horizon {usual_horizon(spells):g}, or another within that."
        )
    return horizon or usual_horizon(spells)


def usual_landmarks(spells: Spells, horizon: float) -> np.ndarray:
    """A whole number of horizons apart, so that no event is counted twice."""
    begin, end = busy_period(spells)
    windows = max(int((end - begin) / horizon), 1)
    steps = np.arange(min(windows, MAX_LANDMARKS)) * max(windows // MAX_LANDMARKS, 1)
    return _tidy(begin + horizon * steps).clip(min=begin)


def usual_times(spells: Spells, landmark: float, horizon: float) -> np.ndarray:
    """Round times after the landmark, until most events are over, to judge one forecast at."""
    length = max(busy_period(spells)[1] - landmark, horizon)
    step = round_between(length / 10, length / 6)
    return _tidy(landmark + step * np.arange(1, int(length / step) + 1))


def _tidy(times: np.ndarray) -> np.ndarray:
    return np.array([float(f"{time:.12g}") for time in times])
