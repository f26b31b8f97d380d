"""The words of a hazard study: its events, and its unit of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.report.disclosure import Disclosure
from forwhom.report.wording import as_noun, split_unit


@dataclass(frozen=True)
class Terms:
    """The study's own words. `unit` is that of time, in the plural, or empty if unknown."""

    causes: tuple[str, ...]
    unit: str
    disclosure: Disclosure

    @classmethod
    def of(
        cls, event: str, causes: Sequence[str], stop: str, in_days: bool, disclosure: Disclosure
    ) -> Self:
        names = [
            as_noun(cause) if cause[:1].isalpha() else f"{event} = {cause}" for cause in causes
        ]
        if causes[0].casefold() in ("1", "yes", "true") and causes[1:2] != ("2",):
            names[0] = as_noun(event)
        elif len(causes) == 1:
            names[0] = f"{event} = {causes[0]}"
        return cls(tuple(names), "days" if in_days else split_unit(stop)[1], disclosure)

    @property
    def time(self) -> str:
        return f"Time ({self.unit})" if self.unit else "Time"

    def length(self, amount: float) -> str:
        return f"{amount:,.10g} {self.unit or 'units of time'}"

    def moment(self, time: float) -> str:
        return self.length(time) if self.unit else f"time {time:,.10g}"

    def scale(self, rate: float) -> tuple[float, str]:
        """A round amount of time at risk in which a few events happen, and its name."""
        if self.unit == "days" and rate < 1e-3:
            return 365_250, "per 1,000 years at risk"
        per = 10.0 ** max(0, np.ceil(-np.log10(rate)))
        return per, f"per {self.length(per)} at risk" if per > 1 else "per unit of time at risk"
