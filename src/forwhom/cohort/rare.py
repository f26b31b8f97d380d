"""Labels that only a few people have, taken off before anything can print or store them."""

from dataclasses import replace

import numpy as np

from forwhom.data.features import Column, Features

RARE = "a rare value"
_SAYS_NOTHING = {"0", "1", "no", "yes", "false", "true"}


def without_rare_labels(
    features: Features, min_cell: int, person: np.ndarray | None = None
) -> Features:
    """The values stay, so each level is still adjusted for. `person` says whose each row is."""
    pairs = zip(features.columns, features.values.T, strict=True)
    columns = tuple(_unlabelled(c, v, min_cell, person) if c.levels else c for c, v in pairs)
    return replace(features, columns=columns)


def _unlabelled(
    column: Column, values: np.ndarray, min_cell: int, person: np.ndarray | None
) -> Column:
    known, labels = ~np.isnan(values), column.levels or ()
    codes = values[known].astype(np.intp)
    if person is not None:
        codes = np.unique(person[known] * len(labels) + codes) % len(labels)
    sizes = np.bincount(codes, minlength=len(labels))
    levels = tuple(
        label if size >= min_cell or label.casefold() in _SAYS_NOTHING else f"{RARE} ({k})"
        for k, (label, size) in enumerate(zip(labels, sizes, strict=True))
    )
    kept = set(levels)
    return replace(column, levels=levels, codes=tuple(p for p in column.codes if p[1] in kept))


def shown_as(level: str) -> str:
    """Rare values are told apart only for the models' sake."""
    return RARE if level.startswith(f"{RARE} (") else level
