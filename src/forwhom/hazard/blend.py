"""The final model: a mean, on the log scale, of the booster and of simpler models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
from scipy import special

from forwhom.cohort.spells import Spells
from forwhom.data.features import Features
from forwhom.hazard.grid import Binning
from forwhom.hazard.model import LogHazard
from forwhom.hazard.proportional import ProportionalHazards
from forwhom.hazard.rows import Rows
from forwhom.hazard.smooth import Curves
from forwhom.hazard.surface import Surface

_PARTS = 20  # into which the whole weight is divided
_MOST_EVENTS, _ROUNDS = 3_000, 5


def shares(scores: np.ndarray, at_events: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Each model's weight: the posterior mean, given its held-out log-likelihood in `scores`.

    A blend scores the mean of its parts' scores, plus the events by which it expects fewer than
    they do. That gap is an integral over follow-up, and the events are a sample of follow-up in
    proportion to the hazard, for which the best blend so far stands in. So the log hazards
    `at_events`, models by events, are enough.
    A mean over blends moves smoothly with the data and the folds, where a choice would jump.
    """
    stride = -(-len(events) // _MOST_EVENTS)
    blends, ratios = _simplex(len(scores)), (at_events - at_events[scores.argmax()])[:, ::stride]
    weights = events[::stride] * events.sum() / events[::stride].sum()
    gaps, found = blends @ np.exp(ratios) - np.exp(blends @ ratios), np.zeros(len(scores))
    for _ in range(_ROUNDS):
        gap = gaps @ (weights * np.exp(-found @ ratios))
        found = special.softmax(blends @ scores + gap) @ blends
    return found


@cache
def _simplex(size: int) -> np.ndarray:
    parts = np.array(list(product(range(_PARTS + 1), repeat=size - 1)))
    parts = parts[parts.sum(axis=1) <= _PARTS]
    return np.c_[parts, _PARTS - parts.sum(axis=1)] / _PARTS


def typical_values(features: Features, binning: Binning) -> Features:
    """Row c holds each covariate's mean in its bin with code c, and NaN where that is empty."""
    features, n_codes = features.select(binning.names), binning.sizes.max() + 1
    values = np.empty((n_codes, len(features.columns)))
    for j, codes in enumerate(binning.cells(features).T):
        totals = np.bincount(codes, features.values[:, j], n_codes)
        with np.errstate(invalid="ignore"):
            values[:, j] = totals / np.bincount(codes, minlength=n_codes)
    return replace(features, values=values)


def proportional(spells: Spells, rows: Rows, typical: Features) -> LogHazard:
    """Ridge proportional hazards on the `rows` of these spells, with a smooth baseline."""
    if not rows.events.any():
        return LogHazard.constant(rows)
    order = np.argsort(rows.order)
    own = spells.take(rows.order[order])
    features, ended = own.features.select(typical.names), rows.events[order] > 0
    own = replace(own, features=features, event=ended * 1)
    fit = ProportionalHazards.fit(own)
    terms = (fit.indicators.transform(typical) - fit.centre) * fit.slopes
    lines = np.zeros((len(typical.columns), len(typical)))
    np.add.at(lines, fit.indicators.source, terms.T)
    return Curves.along_time(rows, lines).model()


def mean(models: Sequence[LogHazard], weights: Sequence[float]) -> LogHazard:
    pairs = [(w, model) for w, model in zip(weights, models, strict=True) if w > 0]
    surfaces: dict[tuple[int, int], Surface] = {}
    for weight, model in pairs:
        for surface in model.surfaces:
            others = surfaces[surface.columns].values if surface.columns in surfaces else 0.0
            surfaces[surface.columns] = replace(surface, values=others + weight * surface.values)
    return LogHazard(
        models[0].binning,
        np.sum([w * model.curves for w, model in pairs], axis=0),
        np.concatenate(
            [model.boxes for _, model in pairs if len(model.steps)] or [models[0].boxes]
        ),
        np.concatenate([w * model.steps for w, model in pairs]),
        np.sum([w * model.gains for w, model in pairs], axis=0),
        tuple(surfaces.values()),
    )
