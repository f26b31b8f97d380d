"""Fitting a hazard by a recipe, with depth, tree count and blend chosen by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

from forwhom.cohort.bins import Bins
from forwhom.cohort.spells import Spells
from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import derive
from forwhom.hazard import blend
from forwhom.hazard.grid import Binning, TimeGrid, by_name
from forwhom.hazard.model import LogHazard
from forwhom.hazard.products import Pairs, with_products
from forwhom.hazard.recipes import QUICK, Recipe
from forwhom.hazard.rows import Rows
from forwhom.hazard.smooth import Curves
from forwhom.hazard.trees import HeldOut, Run, Tree, with_trees

type Fit = Callable[[Rows], LogHazard]

# With more rows or events than these, two of the folds are enough.
LARGE_ROWS, LARGE_EVENTS, _LARGE_FOLDS = 300_000, 20_000, 2
# With more events than these, in all and for each slope, the curves' lines are as good as Cox's.
_FEW_EVENTS, _FEW_FOR_A_SLOPE = 1_000, 50
_SEARCH_COST = 0.25  # of held-out log-likelihood, for each factor of e in the number of trees


@dataclass(frozen=True, eq=False)
class Tuned:
    """`scores` is the held-out log-likelihood over a constant hazard: folds, depths, counts."""

    recipe: Recipe
    model: LogHazard
    depth: int
    n_trees: int
    scores: np.ndarray
    shares: dict[str, float] = field(default_factory=lambda: {"trees": 1.0})


def fit_fixed(
    rows: Rows, recipe: Recipe, depth: int, n_trees: int, seed: int, pairs: Pairs | None = None
) -> LogHazard:
    start = _start(rows, recipe, pairs)
    if n_trees == 0 or not rows.events.any():
        return start
    run = Run(rows, start, recipe.growth, depth, seed)
    return with_trees(start, [run.grow() for _ in range(n_trees)], recipe.growth, depth)


def _start(rows: Rows, recipe: Recipe, pairs: Pairs | None = None) -> LogHazard:
    if not (recipe.from_curves and rows.events.any()):
        return LogHazard.constant(rows)
    curves = Curves.fit(rows)
    return with_products(rows, curves, pairs) if recipe.with_products else curves.model()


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
    is_large = len(rows) > LARGE_ROWS or np.count_nonzero(rows.events) > LARGE_EVENTS
    simple: dict[str, Fit] = {"constant": LogHazard.constant}
    if recipe.doubt and len(recipe.counts) > 1 and _has_few_events(rows):
        typical = blend.typical_values(spells.features, binning)
        simple["proportional"] = lambda some: blend.proportional(spells, some, typical)

    def try_fold(k: int) -> _Trial:
        train, test = (rows.take(np.flatnonzero(part)) for part in (folds != k, folds == k))
        return _trial(train, test, recipe, simple, derive(seed, "fold", k))

    tried = min(n_folds, _LARGE_FOLDS) if recipe.regularised and is_large else n_folds
    trials = parallel_map(try_fold, range(tried), n_jobs, "Tuning the hazard model")
    if recipe.regularised:
        return _blended(trials, rows, recipe, simple)
    scores = np.array([trial.scores for trial in trials])
    d, c = _within_one_error(scores, recipe)
    depth, n_trees = recipe.depths[d], recipe.counts[c]
    return Tuned(recipe, fit_fixed(rows, recipe, depth, n_trees, seed), depth, n_trees, scores)


def _has_few_events(rows: Rows) -> bool:
    bins = rows.binning.bins
    slopes = np.sum(np.where(bins.nominal, bins.sizes - 1, 1))
    most = min(max(_FEW_EVENTS, _FEW_FOR_A_SLOPE * slopes), LARGE_EVENTS)
    return bool(np.count_nonzero(rows.events) <= most)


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
    """One fold's `models` without trees, its trees by depth, and their held-out scores."""

    models: dict[str, LogHazard]
    gains: dict[str, float]
    trees: list[list[Tree]]
    scores: np.ndarray
    held_events: Rows


def _trial(train: Rows, test: Rows, recipe: Recipe, simple: dict[str, Fit], seed: int) -> _Trial:
    start = _start(train, recipe)
    models = {name: fit(train) for name, fit in simple.items()} | {"smooth": start}
    totals = {name: model.log_likelihood(test).sum() for name, model in models.items()}
    gains = {name: total - totals["constant"] for name, total in totals.items()}
    runs = [_run(train, test, start, recipe, depth, seed) for depth in recipe.depths]
    paths = np.array([path[np.minimum(recipe.counts, len(path) - 1)] for _, path in runs])
    held_events = test.take(np.flatnonzero(test.events))
    return _Trial(models, gains, [trees for trees, _ in runs], gains["smooth"] + paths, held_events)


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


def _blended(trials: Sequence[_Trial], rows: Rows, recipe: Recipe, simple: dict[str, Fit]) -> Tuned:
    """The folds' models differ in rows and in cuts tried, so their mean beats a refit."""
    scores = np.array([trial.scores for trial in trials])
    searched = scores.sum(axis=0) - _SEARCH_COST * np.log1p(recipe.counts)
    d, c = _best(searched)
    depth, n_trees = recipe.depths[d], recipe.counts[c]
    by_fold = [dict(trial.models) for trial in trials]
    for t, models in zip(trials, by_fold, strict=True):
        models["trees"] = with_trees(models["smooth"], t.trees[d][:n_trees], recipe.growth, depth)
    shares = {"trees": 1.0}
    if len(recipe.counts) > 1:
        gains = {name: sum(t.gains[name] for t in trials) for name in trials[0].gains}
        gains |= {"trees": searched[d, c]} if n_trees else {}
        shares = _shares(trials, by_fold, gains, recipe.doubt * ("proportional" in simple))
    even = [1 / len(trials)] * len(trials)
    parts = [
        simple[name](rows) if name in simple else blend.mean([m[name] for m in by_fold], even)
        for name in shares
    ]
    model = blend.mean(parts, list(shares.values())).levelled(rows)
    return Tuned(recipe, model, depth, n_trees, scores, shares)


def _shares(
    trials: Sequence[_Trial],
    by_fold: list[dict[str, LogHazard]],
    gains: dict[str, float],
    doubt: float,
) -> dict[str, float]:
    held = [trial.held_events for trial in trials]
    hazards = [
        [models[name].at(rows.exposure.stop, rows.cells) for name in gains]
        for models, rows in zip(by_fold, held, strict=True)
    ]
    scores = np.array([gain + doubt * (name == "proportional") for name, gain in gains.items()])
    shares = blend.shares(scores, np.log(np.hstack(hazards)), np.hstack([r.events for r in held]))
    return dict(zip(gains, shares.tolist(), strict=True))


def _within_one_error(scores: np.ndarray, recipe: Recipe) -> tuple[int, int]:
    """The simplest setting within one standard error of the best, and no larger in either way."""
    d, c = _best(scores.sum(axis=0))
    mean, error = scores.mean(axis=0), scores[:, d, c].std(ddof=1) / np.sqrt(len(scores))
    size = np.add.outer(recipe.depths, np.log2(np.maximum(recipe.counts, 1)))
    size = np.where(mean >= mean[d, c] - error, size, np.inf)[: d + 1, : c + 1]
    return _best(-size)
