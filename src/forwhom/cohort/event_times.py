"""Outcomes that come with a length of follow-up: times to an event, and counts over exposure."""

import re
from typing import Any, Literal

import numpy as np
import pandas as pd

from forwhom.cohort import coding
from forwhom.cohort.cohort import Outcome
from forwhom.core.errors import InputError
from forwhom.core.questions import ask, note
from forwhom.files.cells import listed
from forwhom.files.columns import label_of, numbers, value_labels

type Better = Literal["lower", "higher"]

MOST_CAUSES = 6
ANY = "any"
_MEANS_CENSORED = re.compile(r"(?i)^\W*(right.)?(censor|cnsr)")
_NAMED_CENSORED = re.compile(r"(?i)^(is_?)?(cnsr|censor(ed|ing)?)$")
_FEWEST_COUNTS = 6  # with fewer different values than this, counts look like codes


def read_time_to_event(
    series: pd.Series,
    better: Better,
    event: Any,
    censored: Any,
    time: pd.Series,
    entry: pd.Series | None,
    horizon: float | None,
) -> Outcome:
    """Every value that is neither the `event` nor `censored` is an event that competes."""
    if event is None and censored is None and _looks_counted(series, time):
        if horizon is None and entry is None:
            note(
                f"{series.name!r} holds counts that grow with {time.name!r}, so it was analysed as "
                "a rate, as --exposure would have it."
            )
            return read_rate(series, better, time)
        ask(
            f"The outcome {series.name!r} looks like a count of events. For a rate, give "
            f"--exposure {time.name!r} in place of --time, with no --horizon or --entry. If its "
            "values are codes, name them with --event and --censored."
        )
    event, own, competing = _causes(series, event, censored)
    codes = dict.fromkeys(own, 1) | {name: k for k, name in enumerate(competing, start=2)}
    levels = coding.levels_of(series)
    position = np.nan_to_num(coding.positions(series, levels), nan=-1).astype(int)
    cause = np.array([*(codes.get(level, 0) for level in levels), np.nan])[position]
    followed = _lengths(time, "follow-up time")
    _check_times_are_known(cause, followed, series, time)
    entered = None if entry is None else _entries(entry, followed, time)
    cause[np.isnan(followed if entered is None else followed + entered)] = np.nan
    return Outcome(
        str(series.name),
        label_of(series),
        "competing" if competing else "time",
        better,
        np.where(cause > 1, 0, cause),
        event,
        followed,
        label_of(time),
        horizon,
        entry=entered,
        competing=competing,
        cause=np.nan_to_num(cause).astype(np.int8) if competing else None,
        censored=None if censored is None else next((v for v in levels if v not in codes), "none"),
    )


def _causes(series: pd.Series, event: Any, censored: Any) -> tuple[str, list[str], tuple[str, ...]]:
    """The event's name, the values that mean it, and those that compete with it."""
    levels = coding.levels_of(series)
    if censored is None:
        if event is None and len(levels) > 2 and series.dtype.kind in "iuf":
            raise InputError(
                f"The outcome {series.name!r} has the values {listed(levels)}. If they are codes, "
                "name the event with --event, and the value that means no event with --censored. "
                "If they count events, give --exposure in place of --time."
            )
        found = coding.yes_level(series, event, "--event")
        if event is None:
            _check_flag_means_event(series, found)
        if len(others := [level for level in levels if level != found]) > 1:
            ask(
                f"Besides the event {found!r}, the outcome {series.name!r} has the values "
                f"{listed(others)}. Which means that follow-up ended with no event? Name it with "
                f"--censored, as in --censored {others[0]!r}. The rest are then events that "
                "compete. If none of them prevents the event, give them one value with --recode."
            )
        return found, [found], ()
    # Where follow-up ended in an event for everyone, no value means censored.
    is_unused = str(censored).casefold() == "none" and "none" not in map(str.casefold, levels)
    lost = None if is_unused else coding.find_level(series, censored, "--censored")
    events = [level for level in levels if level != lost]
    if event == ANY and ANY not in levels:
        return ANY, events, ()
    if event is None and len(events) != 1:
        raise InputError(
            f"Besides {lost!r}, the outcome {series.name!r} has the values {listed(events)}. Name "
            "the event of interest with --event, or count them all with --event any."
        )
    found = events[0] if event is None else coding.find_level(series, event, "--event")
    if found == lost:
        raise InputError(f"--event and --censored are both {found!r}. Change one.")
    if len(events) > MOST_CAUSES:
        raise InputError(
            f"The outcome {series.name!r} has {len(events)} kinds of event, and {MOST_CAUSES} is "
            "the limit. Combine some with --recode."
        )
    return found, [found], tuple(level for level in events if level != found)


def _check_flag_means_event(series: pd.Series, yes: str) -> None:
    """Trials' data sets flag the censored, where most others flag the event."""
    label = value_labels(series).get(yes, yes)
    if _MEANS_CENSORED.match(label):
        reason = f"In the outcome {series.name!r}, 1 is labelled {label!r}"
    elif label == yes and yes.casefold() in ("1", "true", "yes"):
        if not _NAMED_CENSORED.match(str(series.name)):
            return
        reason = f"The outcome is called {series.name!r}, so {yes} may mark the censored"
    else:
        return
    ask(
        f"{reason}. If that means no event, add --censored {yes!r}. If it is the event, add "
        f"--event {yes!r}."
    )


def _looks_counted(series: pd.Series, time: pd.Series) -> bool:
    """Counts grow with the time observed. Codes do so only if the largest means censored."""
    if series.dtype.kind not in "iuf" or value_labels(series) or series.nunique() < _FEWEST_COUNTS:
        return False
    both = pd.DataFrame({"count": numbers(series), "time": numbers(time)}).dropna()
    both = both[both["count"] < both["count"].max()]
    if (both["count"] % 1).any() or both["count"].min() < 0 or (both.nunique() < 2).any():
        return False
    return bool(both.corr("spearman").to_numpy()[0, 1] * np.sqrt(len(both)) > 2.5)


def _lengths(series: pd.Series, role: str) -> np.ndarray:
    values = numbers(series)
    if (values < 0).any():
        raise InputError(
            f"The {role} {series.name!r} has the negative value {np.nanmin(values):g}. "
            "Count it from the start of treatment."
        )
    return values


def _check_times_are_known(
    cause: np.ndarray, followed: np.ndarray, series: pd.Series, time: pd.Series
) -> None:
    """Those with a time cannot stand for those without, if the outcome decided who has one."""
    gaps = {k: np.isnan(followed[cause == k]).mean() for k in np.unique(cause[cause >= 0])}
    if not gaps or max(gaps.values()) - min(gaps.values()) <= 0.25:
        return
    worst = max(gaps, key=lambda k: gaps[k])
    who = ("without the event", "with the event", "with a competing event")[min(int(worst), 2)]
    raise InputError(
        f"The follow-up time {time.name!r} is missing for {gaps[worst]:.0%} of the people {who} "
        f"in {series.name!r}, and for far fewer of the rest. Everyone needs one: the time to the "
        "event or, if there was none, to the last contact. Give --time a column that has both."
    )


def _entries(entry: pd.Series, followed: np.ndarray, time: pd.Series) -> np.ndarray:
    """Whoever was observed before time zero is observed from it."""
    entered = numbers(entry).clip(min=0)
    if late := int((entered > followed).sum()):
        raise InputError(
            f"In {late:,} rows the entry {entry.name!r} is after the end of follow-up, "
            f"{time.name!r}. Count both from the same time zero, and correct or remove those rows."
        )
    return entered


def read_rate(series: pd.Series, better: Better, exposure: pd.Series) -> Outcome:
    """Someone who was never observed has no outcome."""
    counts, observed = numbers(series).copy(), _lengths(exposure, "exposure")
    if (counts < 0).any() or (counts % 1 > 0).any():
        raise InputError(
            f"With --exposure, the outcome {series.name!r} must count events, in whole numbers "
            "from 0. If it is a rate already, leave out --exposure."
        )
    if impossible := int(((counts > 0) & (observed == 0)).sum()):
        raise InputError(
            f"In {impossible:,} rows {series.name!r} counts events, but the exposure "
            f"{exposure.name!r} is 0. Give those people the time for which they were observed."
        )
    counts[~(observed > 0)] = np.nan
    name, label, unit = str(series.name), label_of(series), label_of(exposure)
    return Outcome(name, label, "rate", better, counts, time_label=unit, exposure=observed)
