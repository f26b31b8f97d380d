"""Recipes for a boosted hazard, and the choice of depth and tree count by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from forwhom.cohort.bins import Bins
from forwhom.cohort.spells import Spells
from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import derive
from forwhom.hazard.grid import Binning, TimeGrid, by_name
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.smooth import fit_curves
from forwhom.hazard.trees import Growth, HeldOut, Run, Tree, with_trees

# With more rows or events than these, two of the folds are enough.
LARGE_ROWS, LARGE_EVENTS, _LARGE_FOLDS = 300_000, 20_000, 2


@dataclass(frozen=True)
class Recipe:
    """What may be tried. A `regularised` recipe stops a run that stalls, and averages its folds.

    `doubt` is the held-out log-likelihood that a small table can gain by luck. A model that gains
    no more gives way to a constant, and one that gains little more is drawn towards it. A `rival`
    is taken instead if it is better beyond that doubt.
    """

    growth: Growth
    depths: tuple[int, ...]
    counts: tuple[int, ...]
    regularised: bool = True
    from_curves: bool = True
    n_folds: int = 5
    patience: int = 40
    doubt: float = 5.0
    rival: Recipe | None = None


PUBLISHED = Recipe(
    Growth(), (1, 2, 3, 4, 5), tuple(range(50, 301, 50)), regularised=False, from_curves=False
)
# Curves and random cuts blur a true threshold, so plain trees on every cut get their chance too.
SHARP = Recipe(
    Growth(0.15, 20.0, 7.0), (2,), tuple(range(0, 151, 5)), from_curves=False, patience=20
)
REGULARISED = Recipe(Growth(0.1, 20.0, 7.0, 2), (1, 2, 4), tuple(range(0, 1001, 5)), rival=SHARP)
QUICK = Recipe(
    Growth(0.2, 10.0, 5.0, 4), (2,), tuple(range(0, 151, 5)), n_folds=3, patience=10, doubt=0.0
)


@dataclass(frozen=True, eq=False)
class Tuned:
    """`scores` is the held-out log-likelihood over a constant hazard: folds, depths, counts."""

    recipe: Recipe
    model: LogHazard
    depth: int
    n_trees: int
    scores: np.ndarray


def fit_fixed(rows: Rows, recipe: Recipe, depth: int, n_trees: int, seed: int) -> LogHazard:
    start = fit_curves(rows) if recipe.from_curves else LogHazard.constant(rows)
    if n_trees == 0 or not rows.events.any():
        return start
    run = Run(rows, start, recipe.growth, depth, seed)
    return with_trees(start, [run.grow() for _ in range(n_trees)], recipe.growth, depth)


def fit_tuned(
    spells: Spells,
    binning: Binning,
    recipe: Recipe,
    seed: int,
    n_jobs: int | None,
    cause: int = 1,
    offset: np.ndarray | None = None,
) -> Tuned:
    """Cross-validate over subjects, unless the recipe leaves nothing to choose."""
    rows, depth, n_trees = (
        Rows.of(spells, binning, cause, offset),
        recipe.depths[0],
        recipe.counts[0],
    )
    scores = np.empty((0, len(recipe.depths), len(recipe.counts)))
    if scores.shape[1:] == (1, 1):
        return Tuned(recipe, fit_fixed(rows, recipe, depth, n_trees, seed), depth, n_trees, scores)
    n_folds = min(recipe.n_folds, spells.n_event_clusters(cause))
    if n_folds < 2:
        return Tuned(recipe, LogHazard.constant(rows), depth, 0, scores)
    folds = spells.folds(n_folds, derive(seed, "folds"), cause)[rows.order]
    recipes = [recipe, recipe.rival] if recipe.rival else [recipe]

    def try_fold(k: int) -> list[_Trial]:
        train, test = (rows.take(np.flatnonzero(part)) for part in (folds != k, folds == k))
        return [_trial(train, test, each, derive(seed, "fold", k)) for each in recipes]

    is_large = len(rows) > LARGE_ROWS or np.count_nonzero(rows.events) > LARGE_EVENTS
    tried = min(n_folds, _LARGE_FOLDS) if recipe.regularised and is_large else n_folds
    by_fold = parallel_map(try_fold, range(tried), n_jobs, "Tuning the hazard model")
    trials = list(zip(*by_fold, strict=True))
    tables = [np.array([trial.scores for trial in each]) for each in trials]
    if recipe.regularised:
        own, *rivals = (table.sum(axis=0).max() for table in tables)
        k = int(
            bool(rivals) and rivals[0] > max(own, sum(t.halved for t in trials[0])) + recipe.doubt
        )
        return _blend(trials[k], tables[k], rows, recipes[k])
    d, c = _within_one_error(tables[0], recipe)
    depth, n_trees = recipe.depths[d], recipe.counts[c]
    return Tuned(recipe, fit_fixed(rows, recipe, depth, n_trees, seed), depth, n_trees, tables[0])


def tuning_table(tuned: Tuned) -> pd.DataFrame:
    """The held-out log-likelihood over a constant hazard, at each setting that was tried."""
    settings = product(tuned.recipe.depths, tuned.recipe.counts)
    frame, gains = (
        pd.DataFrame(settings, columns=["max_depth", "n_trees"]),
        tuned.scores.sum(axis=0),
    )
    # A run that has stopped adds nothing at larger counts.
    tried = (np.diff(gains, prepend=np.inf) != 0).ravel() & bool(len(tuned.scores))
    return frame.assign(gain=gains.ravel())[tried].reset_index(drop=True)


def fit_quick(
    spells: Spells, time: TimeGrid, seed: int = 0, offset: np.ndarray | None = None
) -> LogHazard:
    """A self-tuned fit on coarse bins, cheap enough to serve as a nuisance model."""
    binning = Binning(by_name(Bins.fit(spells.features, 32)), time)
    return fit_tuned(spells, binning, QUICK, seed, 1, offset=offset).model


@dataclass(frozen=True, eq=False)
class _Trial:
    start: LogHazard
    trees: list[list[Tree]]
    scores: np.ndarray
    halved: float  # the score of the curves at half strength, for when the full ones overreach


def _trial(train: Rows, test: Rows, recipe: Recipe, seed: int) -> _Trial:
    start = fit_fixed(train, recipe, 0, 0, seed)
    models = LogHazard.constant(train), start, start.shrunk(0.5, train)
    flat, full, half = (model.log_likelihood(test).sum() for model in models)
    runs = [_run(train, test, start, recipe, depth, seed) for depth in recipe.depths]
    scores = [full - flat + path[np.minimum(recipe.counts, len(path) - 1)] for _, path in runs]
    return _Trial(start, [trees for trees, _ in runs], np.array(scores), half - flat)


def _run(
    train: Rows, test: Rows, start: LogHazard, recipe: Recipe, depth: int, seed: int
) -> tuple[list[Tree], np.ndarray]:
    """Trees, and the held-out gain after none, one, two and so on."""
    run, held_out = Run(train, start, recipe.growth, depth, seed), HeldOut(test, start)
    trees: list[Tree] = []
    path, best = [0.0], 0
    most = int(np.count_nonzero(train.events))  # events cannot inform more than a tree each
    may_stop = recipe.regularised and len(recipe.counts) > 1
    while len(trees) < recipe.counts[-1] and train.events.any():
        trees.append(run.grow())
        path.append(path[-1] + held_out.gain(trees[-1]))
        best = len(trees) if path[-1] > path[best] + 0.1 else best
        if may_stop and len(trees) >= min(1.5 * best + recipe.patience, most):
            break
    return trees, np.array(path)


def _best(table: np.ndarray) -> tuple[int, int]:
    d, c = np.unravel_index(table.argmax(), table.shape)
    return int(d), int(c)


def _blend(trials: Sequence[_Trial], scores: np.ndarray, rows: Rows, recipe: Recipe) -> Tuned:
    """The mean of the folds' models. They differ in rows and in cuts tried, so it beats a refit."""
    # Trees pay a little for being among many settings that were tried.
    d, c = _best(scores.sum(axis=0) - recipe.doubt / 20 * np.log1p(recipe.counts))
    depth, n_trees, gain = recipe.depths[d], recipe.counts[c], scores[:, d, c].sum()
    share, is_free = 1.0, len(recipe.counts) > 1
    if is_free and (halved := sum(trial.halved for trial in trials)) > gain:
        share, n_trees, gain = 0.5, 0, halved
    if is_free and gain <= recipe.doubt:
        return Tuned(recipe, LogHazard.constant(rows), depth, 0, scores)
    models = [with_trees(t.start, t.trees[d][:n_trees], recipe.growth, depth) for t in trials]
    share *= 1 - recipe.doubt / gain if is_free else 1
    return Tuned(recipe, LogHazard.mean(models).shrunk(share, rows), depth, n_trees, scores)


def _within_one_error(scores: np.ndarray, recipe: Recipe) -> tuple[int, int]:
    """The simplest setting within one standard error of the best, and no larger in either way."""
    d, c = _best(scores.sum(axis=0))
    mean, error = scores.mean(axis=0), scores[:, d, c].std(ddof=1) / np.sqrt(len(scores))
    size = np.add.outer(recipe.depths, np.log2(np.maximum(recipe.counts, 1)))
    size = np.where(mean >= mean[d, c] - error, size, np.inf)[: d + 1, : c + 1]
    return _best(-size)
