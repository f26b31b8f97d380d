"""Fitting the members of the effect stack, so that everyone has an effect that is held out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from forwhom.adjust.crossfit import blend_weights
from forwhom.adjust.linear import PREDICTED_ROWS, row_blocks
from forwhom.adjust.scores import Contrast
from forwhom.cohort.bins import Bins
from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import derive, generator
from forwhom.core.weighted import standardise
from forwhom.data.features import Column, Features
from forwhom.effects.additive import Additive, bases_of, fit_additive
from forwhom.effects.members import Evidence, SplineMember, Standardiser
from forwhom.forest.grow import Binned, grow
from forwhom.forest.trees import Trees

SPLINE_ROWS, SAMPLED_CELLS = 25_000, 6_000_000  # a fit reads a sample of at most this size
LEAST_NOISE = 0.35  # anyone's variance, as a share of the mean, so that no weight is huge


class Opinions(NamedTuple):
    """How each member sees people's effects differ from the mean, and how unsure two of them are.

    `effects` is people by members. `doubts` is people by two variances: the splines' over the
    folds, and the additive model's posterior.
    """

    effects: np.ndarray
    doubts: np.ndarray


@dataclass(frozen=True, eq=False)
class Members:
    """The fitted members, each centred. New people get the mean of the folds' models."""

    splines: tuple[tuple[Standardiser, SplineMember], ...]
    bins: Bins
    additive: Additive
    trees: Trees

    def opinions(self, features: Features, n_jobs: int | None) -> Opinions:
        splines, codes = (
            spline_effects(self.splines, features, n_jobs),
            self.bins.by_column(features),
        )
        forest = self.trees.predict(features, n_jobs).estimate
        effects = np.column_stack([splines.mean(axis=0), self.additive.predict(codes), forest])
        return Opinions(effects, self.doubts(splines, codes))

    def doubts(self, splines: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The first is the jackknife's variance, for which each fold was left out in turn."""
        jackknife = (len(splines) - 1) * splines.var(axis=0)
        return np.column_stack([jackknife, self.additive.variance(codes)])


def spline_effects(
    splines: tuple[tuple[Standardiser, SplineMember], ...], features: Features, n_jobs: int | None
) -> np.ndarray:
    """Folds by people."""

    def block(some: Features) -> list[np.ndarray]:
        return [member.effect(standardiser.transform(some)) for standardiser, member in splines]

    return np.concatenate(parallel_map(block, row_blocks(features), n_jobs), axis=1)


class CrossFit:
    """Fits the `members`, and gathers the training rows' `held_out` opinions.

    On the way it improves the `evidence`: the splines sharpen its residuals, and its weights come
    to favour the people whose outcomes are least noisy.
    """

    def __init__(self, features: Features, scores: Contrast, seed: int, n_jobs: int | None) -> None:
        self.features, self.design, self.seed, self.n_jobs = features, scores.design, seed, n_jobs
        self.folds = np.unique(scores.folds, return_inverse=True)[1]
        self.evidence, self.unit = Evidence.of(scores)
        self.sampling, self.is_risk = self.evidence.weights, scores.is_risk
        # In random order, the first so many rows are a fair sample.
        self.order = generator(seed, "order").permutation(np.flatnonzero(self.sampling))
        self.binned = Binned.of(features)
        self.bases = bases_of(self.binned)

        self._weigh_by_precision()
        splines = self._each_fold(self._fit_splines)
        by_fold = spline_effects(splines, features, n_jobs)
        self._sharpen(splines, self._own(by_fold))
        self._weigh_by_precision()

        centres = self._mean(by_fold)
        by_fold -= centres[:, None]
        splines = tuple(
            (standardiser, replace(member, average=member.average - centre))
            for (standardiser, member), centre in zip(splines, centres, strict=True)
        )
        additive, additive_effects = self._additive()
        trees, forest_effects = self._forest()
        self.members = Members(splines, self.binned.bins, additive, trees)
        effects = np.column_stack([self._own(by_fold), additive_effects, forest_effects])
        self.held_out = Opinions(effects, self.members.doubts(by_fold, self.binned.codes))

    def _each_fold[T](self, fit: Callable[[int], T]) -> tuple[T, ...]:
        folds = range(self.folds.max() + 1)
        return tuple(parallel_map(fit, folds, self.n_jobs, "Modelling effects"))

    def _training(self, fold: int | None) -> np.ndarray:
        rows = self.order[self.folds[self.order] != fold]
        rows = rows if len(rows) else self.order  # both arms of a contrast sit in this one fold
        return rows[: max(SAMPLED_CELLS // len(self.features.columns), 5000)]

    def _own(self, by_fold: np.ndarray) -> np.ndarray:
        """Each person's answer from the model that did not see them."""
        return by_fold[self.folds, np.arange(len(self.folds))]

    def _gathered(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Answers for each fold's own people, in the order of the rows."""
        answers = np.empty(len(self.folds))
        answers[np.argsort(self.folds, kind="stable")] = np.concatenate(parts)
        return answers

    def _mean(self, effects: np.ndarray) -> np.ndarray:
        """The mean that the residuals measure. Each fold's model has noise of its own in it."""
        information = self.evidence.weights * self.evidence.w**2
        return effects @ information / information.sum()

    def _weigh_by_precision(self) -> None:
        """The noise is an additive function of the modifiers and of the expected outcome."""
        if self.is_risk:  # the least noisy people are then those with the least room for an effect
            return
        evidence, rows = self.evidence, self._training(None)
        # Rounded, so that the last digits of like people's expectations cannot change the bins.
        expected = standardise(evidence.outcome - evidence.y, self.sampling)[2].round(2)[:, None]
        level = Binned.of(Features((Column("expected", "expected"),), expected))
        codes = np.vstack([level.codes, self.binned.codes])
        squares = evidence.errors**2 / (np.average(evidence.errors**2, weights=self.sampling) or 1)
        bases, ones = bases_of(level) + self.bases, np.ones(len(rows))
        noise = fit_additive(codes[:, rows], bases, squares[rows], ones, self.sampling[rows])
        precision = 1 / noise.predict(codes).clip(min=LEAST_NOISE)
        self.evidence = evidence._replace(weights=self.sampling * precision / precision.mean())

    def _fit_splines(self, fold: int) -> tuple[Standardiser, SplineMember]:
        rows = self._training(fold)[:SPLINE_ROWS]
        features, evidence = self.features.take(rows), self.evidence.take(rows)
        standardiser, seed = (
            Standardiser.fit(features, evidence),
            derive(self.seed, "splines", fold),
        )
        return standardiser, SplineMember.fit(standardiser.transform(features), evidence, seed)

    def _sharpen(
        self, splines: tuple[tuple[Standardiser, SplineMember], ...], effect: np.ndarray
    ) -> None:
        """Blend the splines' outcomes with those of the nuisance model, for smaller residuals."""
        evidence = self.evidence

        def predict(fold: int) -> np.ndarray:
            standardiser, member = splines[fold]
            own, blocks = np.flatnonzero(self.folds == fold), []
            for rows in np.array_split(own, len(own) // PREDICTED_ROWS + 1):
                matrix = standardiser.transform(self.features.take(rows))
                blocks.append(member.untreated(matrix, evidence.chance[rows]))
            return np.concatenate(blocks)

        untreated = self._gathered(parallel_map(predict, range(len(splines)), self.n_jobs))
        errors = evidence.outcome - untreated - evidence.treatment * effect
        both = np.column_stack([evidence.errors, errors])
        shares = blend_weights(both, np.zeros(len(both)), self.sampling)
        y = np.column_stack([evidence.y, errors + evidence.w * effect]) @ shares
        counts = self.sampling > 0
        self.evidence = evidence._replace(y=y * counts, errors=both @ shares * counts)

    def _additive(self) -> tuple[Additive, np.ndarray]:
        codes = self.binned.codes

        def fit(fold: int) -> tuple[Additive, np.ndarray]:
            rows = self._training(fold)
            own = self.evidence.take(rows)
            model = fit_additive(codes[:, rows], self.bases, own.y, own.w, own.weights)
            everyone = model.predict(codes)
            centre = float(self._mean(everyone))
            return replace(model, level=model.level - centre), everyone[self.folds == fold] - centre

        models, effects = zip(*self._each_fold(fit), strict=True)
        return Additive.mean_of(models), self._gathered(effects)

    def _forest(self) -> tuple[Trees, np.ndarray]:
        n, evidence = len(self.features), self.evidence
        grown = grow(
            self.binned,
            evidence.y,
            replace(self.design, weights=evidence.weights),
            treatment=evidence.w,
            n_trees=int(np.clip(30_000_000 // n, 100, 500)),
            min_leaf=int(np.clip(n // 300, 5, max(15, n // 5000))),
            seed=derive(self.seed, "forest"),
            n_jobs=self.n_jobs,
        )
        effects = grown.out_of_bag(self.n_jobs).estimate
        centre = float(self._mean(effects))
        return replace(grown.trees, centre=-centre), effects - centre
