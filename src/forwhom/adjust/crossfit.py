"""Predictions for each person from models that never saw that person's cluster, and their blend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import expit, logit

from forwhom.adjust.linear import PREDICTED_ROWS
from forwhom.adjust.models import ForestLearner, as_learner, fit_learner
from forwhom.cohort.cohort import is_binary
from forwhom.core.design import Design
from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import derive
from forwhom.data.features import Features
from forwhom.forest.grow import MIN_CLUSTERS

MOST_STRETCH = 2.0


def choose_folds(design: Design, seed: int, balance: np.ndarray | None = None) -> np.ndarray:
    """Five folds, or three once a third of the rows is plenty to lose."""
    n_folds = min(5 if len(design) <= 20_000 else 3, design.n_clusters)
    return design.folds(n_folds, derive(seed, "folds"), balance)


def cross_fit(
    models: Any,
    features: Features,
    target: np.ndarray,
    design: Design,
    folds: np.ndarray,
    *,
    where: np.ndarray | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    label: str | None = None,
) -> np.ndarray:
    """Held-out predictions for everyone, learnt from the rows `where`. A list is blended."""
    where = np.ones(len(target), bool) if where is None else where
    each = held_out(models, features, target, design, folds, where, (), seed, n_jobs, label)
    return blend(each, target, design, where)[0]


def held_out(
    models: Any,
    features: Features,
    target: np.ndarray,
    design: Design,
    folds: np.ndarray,
    where: np.ndarray,
    settings: Sequence[float],
    seed: int,
    n_jobs: int | None,
    label: str | None = None,
) -> np.ndarray:
    """Models by (1 + settings) by people: as they are, then with each in the last column."""
    learners = [as_learner(m) for m in (models if isinstance(models, list | tuple) else [models])]
    where = where & (design.weights > 0)
    target = np.where(where, target, 0.0)
    found = np.empty((len(learners), 1 + len(settings), len(target)))

    def one_fold(task: tuple[int, int]) -> list[np.ndarray]:
        k, fold = task
        train, test = where & (folds != fold), np.flatnonzero(folds == fold)
        if not train.any():  # all that there is to learn from sits in this fold
            return [np.full(len(test), target[where].mean())] * (1 + len(settings))
        model = fit_learner(learners[k], features, target, design, derive(seed, k, fold), train)
        parts = []
        for rows in np.array_split(test, len(test) // PREDICTED_ROWS + 1):
            some = features.take(rows)
            parts.append(
                [model.predict(some), *(model.predict(with_last(some, s)) for s in settings)]
            )
        return list(np.concatenate(parts, axis=1))

    bagged = [
        k
        for k, learner in enumerate(learners)
        if isinstance(learner, ForestLearner) and design.n_clusters >= MIN_CLUSTERS
    ]
    tasks = [(k, f) for k in range(len(learners)) if k not in bagged for f in np.unique(folds)]
    for (k, fold), values in zip(tasks, parallel_map(one_fold, tasks, n_jobs, label), strict=True):
        found[k][:, folds == fold] = values
    for k in bagged:
        grown = learners[k].grow(features, target, design, derive(seed, k), where, n_jobs)
        found[k] = [grown.out_of_bag(n_jobs, last).estimate for last in (None, *settings)]
    return found


def with_last(features: Features, value: float) -> Features:
    """The same people, with one value in their last column."""
    values = features.values.copy(order="F")
    values[:, -1] = value
    return replace(features, values=values)


def blend(each: np.ndarray, target: np.ndarray, design: Design, where: np.ndarray) -> np.ndarray:
    """Combine what `held_out` gives. A single model is left as it is.

    Learners shrink towards the mean, and what they shrink away stays in the estimate as
    confounding. So the blend is stretched by as much as the held-out targets bear out.
    """
    if len(each) == 1:
        return each[0]
    target, weights = target[where], design.weights[where]
    mixed = np.tensordot(blend_weights(each[:, 0, where].T, target, weights), each, 1)
    if np.ptp(mixed[0, where]) < 1e-9 * np.ptp(target) or np.ptp(target) == 0:
        return mixed
    if is_binary(target):
        log_odds = logit(mixed.clip(1e-4, 1 - 1e-4))
        level, slopes = calibration(log_odds[:1, where], target, weights, [(1, MOST_STRETCH)])
        return expit(level + slopes[0] * log_odds)
    centre = np.average(mixed[0, where], weights=weights)
    spread = mixed[0, where] - centre
    slope = (weights * spread) @ target / ((weights * spread) @ spread)
    return centre + np.clip(slope, 1, MOST_STRETCH) * (mixed - centre)


def calibration(
    terms: np.ndarray, target: np.ndarray, weights: np.ndarray, bounds: list[tuple[float, float]]
) -> tuple[float, np.ndarray]:
    """The intercept and the bounded slopes of a logistic regression on rows of log odds."""
    weights = weights / weights.sum()
    centres = terms @ weights
    centred = np.vstack([np.ones(len(target)), terms - centres[:, None]])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        z = line @ centred
        gradient = centred @ (weights * (expit(z) - target))
        return weights @ (np.logaddexp(0, z) - target * z), gradient

    start = centres.sum()
    limits = [(start - 3, start + 3), *bounds]
    line = minimize(loss, [start, *np.ones(len(terms))], jac=True, bounds=limits).x
    return float(line[0] - line[1:] @ centres), line[1:]


def blend_weights(predictions: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shares, none negative and summing to 1, that give the columns the least squared error."""
    errors = (predictions - target[:, None]) * np.sqrt(weights)[:, None]
    size = np.linalg.norm(errors, axis=0).min()
    if not size > 0:
        return np.eye(errors.shape[1])[np.linalg.norm(errors, axis=0).argmin()]
    # The best shares under a soft constraint on their sum are a multiple of those under a hard one.
    system = np.vstack([errors / size, np.ones(errors.shape[1])])
    shares = nnls(system, np.append(np.zeros(len(errors)), 1.0))[0]
    return shares / shares.sum()
