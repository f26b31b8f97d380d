"""Measured covariates as benchmarks for the strength of an unmeasured confounder."""

from dataclasses import replace
from typing import Any

import numpy as np

from forwhom.adjust.nuisance import Learners
from forwhom.adjust.scores import Contrast, Target, one_contrast
from forwhom.adjust.scoring import scorer_of
from forwhom.cohort.cohort import Cohort, Outcome, Treatment
from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import derive, sample_rows
from forwhom.data.features import Features
from forwhom.effects.sensitivity import STRONGEST, Benchmark, Sensitivity
from forwhom.effects.stepwise import Subsets, shortlist

N_BENCHMARKS = 3
BENCHMARK_ROWS = 30_000


def with_benchmarks(
    result: Sensitivity,
    X: Any,
    scores: Contrast,
    target: Target = "all",
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Sensitivity:
    """Refit without each of the strongest covariates, and bound the effect by what that costs.

    All the refits use the same quick linear models and folds, so that only the covariate differs.
    """
    features, rows = Features.of(X), np.flatnonzero(scores.in_contrast)
    rows = rows[sample_rows(len(rows), BENCHMARK_ROWS, seed)]
    features, scores = features.take(rows), scores.take(rows)
    features = shortlist(features, [scores.outcome, scores.received], scores.design, seed)
    treatment = Treatment("", "", scores.arms, scores.received)
    outcome = Outcome("", "", "continuous", "higher", scores.outcome)
    learners = Learners("curved", "curved")

    def refit(omitted: str | None) -> tuple[float, np.ndarray]:
        """The effect, and the variances left unexplained in the outcome and in the treatment."""
        kept = features.select([name for name in features.names if name != omitted])
        if not kept.columns:
            kept = replace(features, values=np.zeros_like(features.values))
        cohort = Cohort(kept, treatment, outcome, scores.design, kept.select([]), rows)
        scorer = scorer_of(
            cohort, learners, derive(seed, "refit"), 1, folds=scores.folds, is_part=True
        )
        found = one_contrast(scorer.scores)
        errors = np.array([found.outcome_errors(), found.residuals()[1]])
        return found.linearized(target)[0], errors**2 @ scores.design.weights

    names = _strongest(features, scores, seed)
    (effect, long), *shorts = parallel_map(refit, [None, *names], n_jobs)
    found = []
    for name, (short_effect, short) in zip(names, shorts, strict=True):
        # The variance of the weights would follow a few wild ones, so the treatment's own serves.
        gains = (short / np.where(long > 0, long, np.inf) - 1).clip(min=0)
        shares = min(float(gains[0]), 1.0), min(float(gains[1] / (1 + gains[1])), STRONGEST)
        cases = result.bound.worst_cases(*shares)
        label = features.column(name).label
        found.append(Benchmark(name, label, *shares, short_effect - effect, *cases))
    found.sort(key=lambda each: each.lowest.estimate)
    return replace(result, benchmarks=tuple(found))


def _strongest(features: Features, scores: Contrast, seed: int) -> list[str]:
    """The covariates that linear models of both outcome and treatment would miss most."""
    everything, strength = np.ones(len(features.columns), bool), np.ones(len(features.columns))
    for target in (scores.outcome, scores.received):
        subsets = Subsets.of(features, target, scores.design, seed)
        missed = subsets.toggled(everything) / (subsets.loss(everything) + 1e-12) - 1
        strength *= missed.clip(min=0) + 1 / len(features)
    return [features.names[j] for j in np.argsort(-strength, kind="stable")[:N_BENCHMARKS]]
