"""Recipes for a boosted hazard, and the choice of depth and tree count by cross-validation."""

from dataclasses import dataclass, replace

import numpy as np

from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import derive
from forwhom.data.bins import Bins
from forwhom.data.spells import Spells
from forwhom.hazard.grid import Grid, TimeGrid
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.smooth import fit_curves
from forwhom.hazard.trees import Growth, HeldOut, Run, Tree, with_trees

LARGE = 300_000  # rows beyond which one fold tunes well enough


@dataclass(frozen=True)
class Recipe:
    """What may be tried. A `regularised` recipe starts from curves, and stops a run that stalls."""

    growth: Growth
    depths: tuple[int, ...]
    counts: tuple[int, ...]
    regularised: bool = True
    n_folds: int = 5
    patience: int = 40


PUBLISHED = Recipe(Growth(), (1, 2, 3, 4, 5), tuple(range(50, 301, 50)), regularised=False)
REGULARISED = Recipe(Growth(0.1, 20.0, 7.0, 2), (1, 2, 4), tuple(range(0, 1001, 5)))
QUICK = Recipe(Growth(0.2, 10.0, 5.0, 4), (2,), tuple(range(0, 151, 5)), n_folds=3, patience=10)


@dataclass(frozen=True, eq=False)
class Tuned:
    """`scores` is the held-out log-likelihood over a constant hazard: folds, depths, counts."""

    model: LogHazard
    depth: int
    n_trees: int
    scores: np.ndarray


def fit_fixed(rows: Rows, recipe: Recipe, depth: int, n_trees: int, seed: int) -> LogHazard:
    start = fit_curves(rows) if recipe.regularised else LogHazard.constant(rows)
    if n_trees == 0 or not rows.events.any():
        return start
    run = Run(rows, start, recipe.growth, depth, seed)
    return with_trees(start, [run.grow() for _ in range(n_trees)], recipe.growth, depth)


def fit_tuned(rows: Rows, spells: Spells, recipe: Recipe, seed: int, n_jobs: int | None) -> Tuned:
    """Cross-validate over subjects, unless the recipe leaves nothing to choose."""
    shape = len(recipe.depths), len(recipe.counts)
    depth, n_trees, scores = recipe.depths[0], recipe.counts[0], np.empty((0, *shape))
    n_folds = min(
        recipe.n_folds, len(np.unique(spells.design.clusters[rows.order[rows.events > 0]]))
    )
    if shape != (1, 1) and n_folds < 2:
        return Tuned(LogHazard.constant(rows), depth, 0, scores)
    if shape != (1, 1):
        folds = spells.folds(n_folds, derive(seed, "folds"))[rows.order]
        tried = range(1 if recipe.regularised and len(rows) > LARGE else n_folds)
        trials = parallel_map(
            lambda k: _trial(rows, folds == k, recipe, derive(seed, "fold", k)),
            tried,
            n_jobs,
            "Tuning the hazard model",
        )
        scores = np.array([trial.scores for trial in trials])
        d, c = _best(scores) if recipe.regularised else _within_one_error(scores, recipe)
        depth, n_trees = recipe.depths[d], recipe.counts[c]
        if recipe.regularised and n_trees == 0 and scores[:, d, c].sum() <= 0:
            return Tuned(LogHazard.constant(rows), depth, 0, scores)
        if recipe.regularised and len(trials) > 1:
            # The folds' models differ in rows and in cuts tried, so their mean beats a refit.
            models = [
                with_trees(t.start, t.trees[d][:n_trees], recipe.growth, depth) for t in trials
            ]
            return Tuned(LogHazard.mean(models), depth, n_trees, scores)
    return Tuned(fit_fixed(rows, recipe, depth, n_trees, seed), depth, n_trees, scores)


def fit_quick(
    spells: Spells, time: TimeGrid, seed: int = 0, offset: np.ndarray | None = None
) -> LogHazard:
    """A self-tuned fit on coarse bins, cheap enough to serve as a nuisance model."""
    rows = Rows.of(spells, Grid(Bins.fit(spells.features, 32), time), offset=offset)
    return fit_tuned(rows, spells, QUICK, seed, 1).model


@dataclass(frozen=True, eq=False)
class _Trial:
    start: LogHazard
    trees: list[list[Tree]]
    scores: np.ndarray


def _trial(rows: Rows, held: np.ndarray, recipe: Recipe, seed: int) -> _Trial:
    train, test = rows.take(np.flatnonzero(~held)), rows.take(np.flatnonzero(held))
    start = fit_fixed(train, recipe, 0, 0, seed)
    base = np.sum(start.log_likelihood(test) - LogHazard.constant(train).log_likelihood(test))
    runs = [_run(train, test, start, recipe, depth, seed) for depth in recipe.depths]
    scores = [base + path[np.minimum(recipe.counts, len(path) - 1)] for _, path in runs]
    return _Trial(start, [trees for trees, _ in runs], np.array(scores))


def _run(
    train: Rows, test: Rows, start: LogHazard, recipe: Recipe, depth: int, seed: int
) -> tuple[list[Tree], np.ndarray]:
    """Trees, and the held-out gain after none, one, two and so on."""
    run, held_out = Run(train, start, recipe.growth, depth, seed), HeldOut(test, start)
    trees: list[Tree] = []
    path, best = [0.0], 0
    may_stop = recipe.regularised and len(recipe.counts) > 1
    while len(trees) < recipe.counts[-1] and train.events.any():
        trees.append(run.grow())
        path.append(path[-1] + held_out.gain(trees[-1]))
        best = len(trees) if path[-1] > path[best] + 0.1 else best
        if may_stop and len(trees) >= 1.5 * best + recipe.patience:
            break
    return trees, np.array(path)


def _best(scores: np.ndarray) -> tuple[int, int]:
    total = scores.sum(axis=0)
    d, c = np.unravel_index(total.argmax(), total.shape)
    return int(d), int(c)


def _within_one_error(scores: np.ndarray, recipe: Recipe) -> tuple[int, int]:
    """The simplest setting within one standard error of the best, and no larger in either way."""
    d, c = _best(scores)
    mean, error = scores.mean(axis=0), scores[:, d, c].std(ddof=1) / np.sqrt(len(scores))
    size = np.add.outer(recipe.depths, np.log2(np.maximum(recipe.counts, 1)))
    size = np.where(mean >= mean[d, c] - error, size, np.inf)[: d + 1, : c + 1]
    return _best(-size[None])
