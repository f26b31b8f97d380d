"""The one path from a cohort to its scores."""

import numpy as np

from forwhom.adjust.arms_scorer import ArmsScorer
from forwhom.adjust.crossfit import choose_folds
from forwhom.adjust.dose_scorer import DoseScorer
from forwhom.adjust.nuisance import CrossFitter, Learners
from forwhom.adjust.response import RESPONSES
from forwhom.adjust.scorer import Scorer
from forwhom.cohort.cohort import Cohort


def kind_of(cohort: Cohort) -> type[Scorer]:
    return DoseScorer if cohort.treatment.is_dose else ArmsScorer


def scorer_of(
    cohort: Cohort,
    learners: Learners,
    seed: int = 0,
    n_jobs: int | None = -1,
    *,
    folds: np.ndarray | None = None,
    assignment: np.ndarray | None = None,
    is_part: bool = False,
) -> Scorer:
    """Model the treatment, unless its `assignment` is given, and give the scorer that goes on.

    A cohort that `is_part` of a study keeps that study's horizon.
    """
    kind, horizon_was_given = kind_of(cohort), cohort.outcome.horizon is not None
    cohort = cohort if is_part else RESPONSES[cohort.outcome.kind].check(cohort)
    if folds is None:
        folds = choose_folds(cohort.design, seed, kind.fold_labels(cohort.treatment))
    fitter = CrossFitter(cohort.features, cohort.treatment, cohort.design, folds, seed, n_jobs)
    if assignment is None:
        assignment = kind.fit_assignment(fitter, learners)
    return kind(cohort, learners, fitter, assignment, None if is_part else horizon_was_given)
