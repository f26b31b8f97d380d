"""Strategies: what each asks of each person in each period."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from forwhom.cohort.written import meets_rule, rule_columns
from forwhom.core.errors import InputError
from forwhom.strategies.periods import ROUNDING, Periods

FREE = -1  # whatever the person in fact had


@dataclass(frozen=True)
class Strategy:
    """Untreated until `rule` first holds, or free for a time of `grace`, and treated ever after."""

    name: str
    grace: float = 0.0
    rule: str | None = None
    treats: bool = True

    @classmethod
    def parse(cls, text: str) -> Self:
        word, _, rest = " ".join(text.split()).partition(" ")
        match word.casefold(), rest:
            case "never", "":
                return cls("never", treats=False)
            case "always", "":
                return cls("always")
            case "within", _ if re.fullmatch(r"\d*\.?\d+", rest) and float(rest) > 0:
                return cls(f"within {rest}", grace=float(rest))
            case "when", _ if rest:
                return cls(f"when {rest}", rule=rest)
        raise InputError(
            f"There is no strategy {text!r}. Choose from: never; always; 'within 90', which starts "
            "within that time; and 'when sbp >= 140', which starts once that rule holds."
        )

    @property
    def label(self) -> str:
        """To fit "... rather than ...": "always treating", or "starting within 90"."""
        if self.rule or 0 < self.grace < np.inf:
            return f"starting {self.name}"
        return self.name if self.grace else f"{self.name} treating"

    @property
    def columns(self) -> list[str]:
        return rule_columns(self.rule) if self.rule else []

    def n_free(self, edges: np.ndarray) -> int:
        """The periods of grace before the last one, in which treatment must have begun."""
        return int(np.searchsorted(edges[1:], self.grace - ROUNDING * edges[1]))

    def asks(self, periods: Periods) -> np.ndarray:
        """For each row: 0 to be untreated, 1 to be treated, or `FREE`."""
        if self.rule:
            holds = meets_rule(self.rule, periods.entrants.features)[periods.source]
            return periods.running(holds, np.logical_or).astype(np.int8)
        is_free = periods.period < self.n_free(periods.edges)
        return np.where(is_free, FREE, self.treats).astype(np.int8)


AS_TREATED = Strategy("as treated", grace=np.inf)
