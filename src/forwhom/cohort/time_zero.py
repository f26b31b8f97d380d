"""Two ways in which a table's follow-up is not each person's own time since treatment began."""

import re

import numpy as np
import pandas as pd
from scipy import special

from forwhom.cohort.cohort import Cohort
from forwhom.core.questions import ask
from forwhom.files.columns import ID_NAME

START_NAME = re.compile(
    r"(?i)^(t_?|time_?)?(start|begin|entry|from)(_?\w{0,5})$|^_?(t|time_?)[01]$"
)

# The most that treatment and confounding together are taken to do to early events and losses.
STRONGEST_EFFECT, STRONGEST_ON_LOSS = 0.08, 0.4
_LOOKS = (0, 2, 8, 32)  # how many of its own events an arm has had
_CHANCE = 0.01


def check_time_zero(cohort: Cohort) -> None:
    """Ask if an arm is so free of early events that its people must have lived to join it."""
    outcome, treatment = cohort.outcome, cohort.treatment
    if outcome.time is None:
        return
    seen = outcome.observed
    entry = np.zeros(seen.sum()) if outcome.entry is None else outcome.entry[seen]
    time, had = outcome.time[seen], outcome.causes[seen] > 0
    for k, arm in enumerate(treatment.arms):
        if count := _spared(entry, time, had, treatment.values[seen] == k):
            ask(
                f"People with {treatment.name!r} = {arm!r} have next to no events while the others "
                f"have their first {count:,}. That is the mark of a treatment that began after "
                "time zero, so that they had to survive to get it (immortal time), and it makes "
                "any treatment look good. If it began later, use forwhom emulate, with the time "
                "at which it began. If everyone's treatment was settled when their follow-up "
                "began, add --treated-at-start."
            )
            return


def _spared(entry: np.ndarray, time: np.ndarray, had: np.ndarray, own: np.ndarray) -> int:
    """How many events the others had in an opening stretch that no plausible effect explains."""
    order = np.argsort(time, kind="stable")
    entry, time, had, own = (
        np.where(entry > 0, entry, -1)[order],
        time[order],
        had[order],
        own[order],
    )
    mine, others = (
        np.searchsorted(np.sort(entry[side]), time) - np.searchsorted(time[side], time)
        for side in (own, ~own)
    )
    odds = mine.clip(min=0) / others.clip(min=1) * ~own
    ends = time[own & had]
    if not len(ends):
        return 0
    # An effect that lasts is no sign of immortal time, however strong it is.
    later = time >= ends[0]
    lasting = len(ends) / max((odds * had)[later].sum(), 1e-9)
    ratio = STRONGEST_EFFECT * min(lasting, 1)
    for end in (ends[look] for look in _LOOKS if look < len(ends)):
        early = time < end
        events, losses = early & had, early & ~had
        plausible = _as_few(events, own, odds, ratio)
        by_both = plausible * _as_few(losses, own, odds, STRONGEST_ON_LOSS)
        if by_both < _CHANCE / len(_LOOKS) and _as_few(events, own, odds, 3 * ratio) < _CHANCE:
            return int((events & ~own).sum())
    return 0


def _as_few(exits: np.ndarray, own: np.ndarray, odds: np.ndarray, ratio: float) -> float:
    """The chance of so few of an arm's own among these exits, at this ratio of hazards."""
    if not (others := int((exits & ~own).sum())):
        return 1.0
    return float(
        special.nbdtr((exits & own).sum(), others, 1 / (1 + ratio * odds[exits & ~own].mean()))
    )


def check_rows_are_people(table: pd.DataFrame, time: str, entry: str | None) -> None:
    """Ask if rows take up where others left off, as the stretches of one person's follow-up do."""
    names = [entry] if entry else [name for name in table.columns if START_NAME.search(name)]
    for name in names:
        if name != time and _is_chained(table, name, time):
            ask(
                f"Most rows that start late, by {name!r}, start where another ends, by {time!r}. "
                "So they are stretches of follow-up, and not people. For a treatment that changes, "
                "use forwhom emulate. Otherwise keep one row for each person, with the covariates "
                "of their first and the outcome of their last. If they are different people, add "
                "--repeats keep."
            )
            return


def _is_chained(table: pd.DataFrame, start: str, stop: str) -> bool:
    columns = (pd.to_numeric(table[name].astype(object), errors="coerce") for name in (start, stop))
    begins, ends = (each.to_numpy(float, na_value=np.nan) for each in columns)
    if (late := begins > begins[~np.isnan(begins)].min(initial=np.inf)).sum() < 10:
        return False
    ids = [name for name in table.columns if ID_NAME.search(name)]
    orders = [np.arange(len(table)), *(np.lexsort([ends, pd.factorize(table[n])[0]]) for n in ids)]
    if any((begins[o][1:] == ends[o][:-1]).sum() > 0.8 * late.sum() for o in orders):
        return True
    # In any order, if the times are too fine to match by chance.
    distinct = np.unique(np.r_[begins, ends])
    step = np.diff(distinct[~np.isnan(distinct)]).min()
    by_chance = np.isin(np.round(begins[late] / step + 1), np.round(ends / step)).mean()
    return bool(np.isin(begins[late], ends).mean() > 0.98 and by_chance < 0.7)
