"""From options that may list several outcomes to the options and the cohort of each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort.cohort import Cohort
from forwhom.core.errors import InputError
from forwhom.files.table import Table
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions, split_names

NONE = "none"
# What says how one outcome is read. Listed, they go by position among the outcomes.
_READ_BY = ("event", "time", "censored", "entry", "exposure")


@dataclass(frozen=True)
class OutcomeList:
    """The options of the `primary` outcome, and by name those of the `others` and `controls`."""

    primary: AnalyzeOptions
    others: dict[str, AnalyzeOptions]
    controls: dict[str, AnalyzeOptions]

    @classmethod
    def of(cls, options: AnalyzeOptions, source: Any) -> OutcomeList:
        names, controls = _outcomes(options, source), options.negative_controls
        own = [_options_of(options, names, k) for k in range(len(names))]
        own += [{"outcome": name, "better": "lower", **_UNTIMED} for name in controls]
        taken = [*names, *controls]
        if twice := [name for name in taken if taken.count(name) > 1 or name in options.covariates]:
            raise InputError(
                f"The column {twice[0]!r} has two roles. Name it just once among --outcome, "
                "--negative-controls and --covariates."
            )
        times = {each.get(role) for each in own for role in ("time", "entry", "exposure")}
        apart = [*taken, *sorted(filter(None, times - set(options.covariates)))] * (len(own) > 1)
        primary, *rest = (
            options.model_copy(update=each | {"exclude": [*options.exclude, *apart]})
            for each in own
        )
        by_name = {each.outcome: each for each in rest}
        return cls(primary, {n: by_name[n] for n in names[1:]}, {n: by_name[n] for n in controls})

    @property
    def further(self) -> dict[str, AnalyzeOptions]:
        return self.others | self.controls

    def cohorts(self, table: pd.DataFrame) -> dict[str, Cohort]:
        """By outcome, the primary first. All hold the same people, in the same order."""
        first = prepare.cohort_of(table, self.primary)
        found = {self.primary.outcome: first}
        for name, options in self.further.items():
            own = prepare.cohort_of(table, self._with_event(options, first, table))
            same = np.argsort(own.rows)[np.argsort(np.argsort(first.rows))]
            found[name] = replace(first, outcome=own.outcome.take(same))
        return found

    def _with_event(
        self, options: AnalyzeOptions, first: Cohort, table: pd.DataFrame
    ) -> AnalyzeOptions:
        """The primary's --event also serves an outcome that has the very same values."""
        own, primary = (
            set(table[n].dropna().unique()) for n in (options.outcome, first.outcome.name)
        )
        if options.event is None and own == primary:
            return options.model_copy(update={"event": self.primary.event})
        return options


_UNTIMED = dict.fromkeys([*_READ_BY, "horizon"])


def _outcomes(options: AnalyzeOptions, source: Any) -> list[str]:
    """A column whose own name has a comma is one outcome."""
    names = split_names(options.outcome)
    if len(names) > 1 and options.outcome not in Table(source, options, [options.treatment]).names:
        return names
    return [options.outcome]


def _options_of(options: AnalyzeOptions, names: list[str], k: int) -> dict[str, Any]:
    better = split_names(options.better)
    if len(better) not in (1, len(names)):
        raise InputError(
            f"--better has {len(better)} values for {len(names)} outcomes. Give one for them all, "
            "or one for each."
        )
    own: dict[str, Any] = {"outcome": names[k], "better": better[k % len(better)]}
    if len(names) == 1:
        return own
    for option in _READ_BY:
        given = getattr(options, option)
        if given is None or len(listed := split_names(given)) == len(names):
            own[option] = None if given is None or listed[k] == NONE else listed[k]
        elif option in ("event", "censored"):
            own[option] = None if k else given
        else:
            raise InputError(
                f"With {len(names)} outcomes, --{option} needs a column for each, in their order. "
                f"Repeat one that they share, and write {NONE} for an outcome that has none."
            )
    return own | ({} if own["time"] else {"horizon": None})
