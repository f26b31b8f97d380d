"""Arguments are paired by position, so those that carry row labels must have them in one order."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from forwhom.core.errors import InputError


def index_of(values: Any) -> pd.Index | None:
    """The row labels of a pandas object, or of scores that were fitted on one."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.index
    index = getattr(getattr(values, "design", values), "index", None)
    return index if isinstance(index, pd.Index) else None


def check_row_order(**arguments: Any) -> None:
    """Refuse arguments that have the same people in different orders. A mapping counts by value."""
    seen: dict[str, pd.Index] = {}
    for argument, given in arguments.items():
        parts = given.items() if isinstance(given, Mapping) else [(None, given)]
        for key, values in parts:
            name = argument if key is None else f"{argument}[{key!r}]"
            if (index := index_of(values)) is None:
                continue
            for other, labels in seen.items():
                if len(index) == len(labels) and not index.equals(labels) and _same(index, labels):
                    raise InputError(
                        f"{name} has the row labels of {other} in another order. Sort both alike, "
                        f"or pass {name}.to_numpy() if they do match by position."
                    )
            seen[name] = index


def _same(index: pd.Index, labels: pd.Index) -> bool:
    return index.nlevels == labels.nlevels and bool(index.isin(labels).all())
