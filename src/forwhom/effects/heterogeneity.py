"""Checks of variation by a fitted model: a held-out ranking, calibration and the projection."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.arm_scores import of_arms
from forwhom.adjust.models import fit_learner
from forwhom.adjust.scores import Scores, one_contrast
from forwhom.cohort.fitting import one_per_row
from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.estimate import ALPHA, Estimate, estimates_frame
from forwhom.core.multiplicity import Correction, correct
from forwhom.core.parallel import parallel_map, serial_blas
from forwhom.core.regression import INTERCEPT, Regression, least_squares
from forwhom.core.result import Result
from forwhom.core.row_order import check_row_order
from forwhom.core.seeds import derive, generator
from forwhom.data.features import Features
from forwhom.forest.grow import Binned, grow

FOLDS = 5
TRAINING_ROWS = (20, 40_000)  # too few to learn from, and enough that more would only cost time
MIN_PEOPLE = 30  # who must differ from the rest in a term, for its robust error to hold


@serial_blas()
def sequential_effects(
    scores: Scores, X: Any, modifiers: Any = None, *, seed: int = 0, n_jobs: int | None = -1
) -> tuple[np.ndarray, np.ndarray]:
    """Each person's effect by a model of the folds before theirs, NaN in the first; and the folds.

    Each fold's evidence is then new, so it adds up as if from separate studies. In ordinary
    cross-validation the folds would vouch for one another. `modifiers` are names among `X`.
    """
    scores = one_contrast(scores)
    features, design = Features.of(X), scores.design
    one_per_row(scores.outcome, features, "scores")
    along = features.select(modifiers or features.names)
    w = scores.residuals()[1]
    folds, informs = design.folds(FOLDS, derive(seed, "order")), (w != 0) & (design.weights > 0)

    def predict(fold: int) -> np.ndarray:
        earlier = np.flatnonzero((folds < fold) & informs)
        if len(earlier) < TRAINING_ROWS[0] or not (folds == fold).any():
            return np.zeros(np.count_nonzero(folds == fold))
        rows = generator(seed, "rows", fold).permutation(earlier)[: TRAINING_ROWS[1]]
        training = (features.take(rows), scores.outcome[rows], w[rows], design.weights[rows])
        return _learn_effects(*training, along.take(folds == fold), derive(seed, "model", fold))

    predicted, later = np.full(len(w), np.nan), range(1, FOLDS)
    for fold, effects in zip(later, parallel_map(predict, later, n_jobs), strict=True):
        predicted[folds == fold] = effects
    return predicted, folds


def _learn_effects(
    features: Features,
    outcome: np.ndarray,
    w: np.ndarray,
    weights: np.ndarray,
    new: Features,
    seed: int,
) -> np.ndarray:
    """The mean of a causal forest and a ridge regression.

    The outcome is centred afresh, since the models behind the scores have seen later folds.
    """
    design, along = Design.of(len(w), weights), features.select(new.names)
    work: dict[str, Any] = {"seed": seed, "n_jobs": 1, "min_leaf": 5 + len(w) // 1000}
    binned = Binned.of(features)
    y = outcome - fit_learner("linear", features, outcome, design, seed).predict(features)
    y = y - grow(binned, y, design, n_trees=40, **work).out_of_bag(1).estimate
    binned = binned if along is features else Binned.of(along)
    forest = grow(binned, y, design, treatment=w, n_trees=120, **work).trees
    linear = fit_learner("linear", along, y / w, Design.of(len(w), weights * w * w), seed)
    return (forest.predict(new, 1).estimate + linear.predict(new)) / 2


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """How the true effect follows the predictions' `mean`, and their `differences` from it.

    Each is 1 for a perfect model, and None where the predictions have no such part.
    """

    mean: Estimate | None
    differences: Estimate | None

    @property
    def p_value(self) -> float:
        """One-sided, against predicted differences that are not real."""
        return self.differences.p_above_zero() if self.differences else 1.0

    def to_frame(self) -> pd.DataFrame:
        terms = {name: each for name, each in vars(self).items() if each}
        one_sided = [each.p_above_zero() for each in terms.values()]
        return estimates_frame(terms).assign(p_value=one_sided)


@serial_blas()
def calibration(scores: Scores, predicted: Any) -> Calibration:
    """Whether predicted effects are of the right size, on average and in their differences.

    The test is exact only if the predictions owe nothing to these people's outcomes.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    predicted : array
        Each person's predicted effect, from a model of other people.

    Returns
    -------
    Calibration
        Slopes, which are 1 for predictions of the right size.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> table = fw.calibration(scores, people["tau"]).to_frame()
    """
    check_row_order(scores=scores, predicted=predicted)
    scores, predicted = one_contrast(scores), np.asarray(predicted, float)
    if predicted.shape != (len(scores),) or not np.isfinite(predicted).all():
        raise InputError(f"Give one finite predicted effect for each of {len(scores)} people.")
    y, w = scores.residuals()
    mean, differences = scores.design.linearize(predicted)
    differences *= np.ptp(predicted) > 1e-9 * abs(mean)
    terms = np.column_stack([w * mean, w * differences])
    fit = least_squares(terms, y, scores.design, ("mean", "differences"), w != 0).estimates
    return Calibration(fit.get("mean"), fit.get("differences"))


@dataclass(frozen=True, eq=False, repr=False)
class Projection(Result):
    """The straight-line summary of the effect: `fit` has an intercept, then each term's slope.

    `steps` holds one standard deviation of each number, and 1 for each yes-or-no term.
    """

    fit: Regression
    steps: dict[str, float]
    corrected_p: dict[str, float]

    def stands_out(self, name: str) -> bool:
        return self.corrected_p[name] < ALPHA

    def to_frame(self) -> pd.DataFrame:
        return self.fit.to_frame().assign(corrected_p=pd.Series(self.corrected_p, dtype=float))


@serial_blas()
def linear_projection(
    scores: Scores,
    X: Any,
    *,
    overlap: bool = False,
    correction: Correction = "romano-wolf",
    seed: int = 0,
    min_size: int = MIN_PEOPLE,
) -> Projection:
    """Regress the scores on covariates, weighting by the chance of both arms if `overlap`.

    A level stands against its category's commonest. A term in which fewer than `min_size` people
    differ from the rest is left out.

    Parameters
    ----------
    scores : Scores
        A fitted model's `scores_`, which carry its weights, clusters and strata.
    X : DataFrame or array
        Covariates, a row for each person. Text columns are categories, and gaps may stay.
    overlap : bool, default False
        Whether to weight by the chance of both arms.
    correction : {"romano-wolf", "holm", "bonferroni"}, default "romano-wolf"
        How p-values allow for their number.
    seed : int, default 0
        The same seed gives the same numbers.
    min_size : int, default 30
        The fewest people who must differ from the rest in a term.

    Returns
    -------
    Projection
        The change in the effect with each term.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> X, y, w = people.filter(like="x"), people["y"], people["w"]
    >>> scores = fw.DRLearner(propensity_model=0.5).fit(X, y, w).scores_
    >>> table = fw.linear_projection(scores, X[["x0", "x1"]]).to_frame()
    """
    check_row_order(scores=scores, X=X)
    scores, features = one_contrast(scores), Features.of(X)
    one_per_row(scores.outcome, features, "scores")
    indicators = Indicators.fit(features)
    matrix, names = indicators.transform(features), list(indicators.names)
    rare = np.minimum(
        (matrix > matrix.min(axis=0)).sum(axis=0), (matrix < matrix.max(axis=0)).sum(axis=0)
    )
    kept = rare >= min_size
    for j, column in enumerate(features.columns):
        if len(own := np.flatnonzero((indicators.source == j) & (indicators.level >= 0))):
            reference = own[matrix[:, own].sum(axis=0).argmax()]
            kept[reference] = False
            for k in own:
                names[k] += f" (against {(column.levels or ())[indicators.level[reference]]})"
    # Two covariates may share a label, and each term needs a name of its own.
    sources = [features.names[j] for j in indicators.source]
    names = [f"{n} [{s}]" if names.count(n) > 1 else n for n, s in zip(names, sources, strict=True)]
    steps = {names[k]: _step(matrix[:, k]) for k in np.flatnonzero(kept)}
    matrix = np.column_stack([np.ones(len(matrix)), matrix[:, kept]])
    tilt = of_arms(scores).target_weights("overlap")[0] if overlap else None
    fit = least_squares(matrix, scores.effect, scores.design, [INTERCEPT, *steps], tilt)
    slopes = fit.names[1:]
    corrected = correct([fit[n].p_value for n in slopes], fit.covariance[1:, 1:], correction, seed)
    return Projection(fit, steps, dict(zip(slopes, corrected.tolist(), strict=True)))


def _step(values: np.ndarray) -> float:
    is_flag = np.isin(values, (values.min(), values.max())).all()
    return float(np.ptp(values) if is_flag else values.std())
