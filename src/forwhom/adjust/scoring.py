"""The one path from a cohort to its scores."""

from collections.abc import Collection

import numpy as np

from forwhom.adjust.arms_scorer import ArmsScorer
from forwhom.adjust.crossfit import choose_folds
from forwhom.adjust.dose_scorer import DoseScorer
from forwhom.adjust.gaps import stand_ins
from forwhom.adjust.known import check_chances, is_known, is_per_person
from forwhom.adjust.nuisance import CrossFitter, Learners
from forwhom.adjust.response import RESPONSES
from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scores import Target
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
    like: Scorer | None = None,
    is_part: bool = False,
    target: Target = "all",
    never_taken: Collection[str] = (),
) -> Scorer:
    """Model the treatment, unless its `assignment` is given, and give the scorer that goes on.

    A cohort that `is_part` of a study keeps that study's horizon and weights. In a trial no
    covariate confounds, so its gaps need no stand-ins. `like` is another outcome's scorer, whose
    model of treatment serves unless other people stand in there.
    """
    kind, horizon_was_given = kind_of(cohort), cohort.outcome.horizon is not None
    cohort = cohort if is_part else RESPONSES[cohort.outcome.kind].check(cohort)
    chances = learners.treatment
    is_trial = is_known(chances) and (
        learners.randomised or not is_per_person(chances, cohort.treatment)
    )
    gaps = None if is_part or is_trial else stand_ins(cohort, never_taken, seed, n_jobs)
    cohort = gaps.applied_to(cohort) if gaps else cohort
    if like and np.array_equal(like.people.design.weights, cohort.design.weights):
        assignment = like.assignment
    if folds is None:
        folds = choose_folds(cohort.design, seed, kind.fold_labels(cohort.treatment))
    fitter = CrossFitter.of(cohort.features, cohort.treatment, cohort.design, folds, seed, n_jobs)
    if assignment is None:
        assignment = kind.fit_assignment(fitter, learners)
    if is_trial:
        check_chances(assignment, cohort.treatment, cohort.design)
    horizon = None if is_part else horizon_was_given
    return kind(cohort, learners, fitter, assignment, horizon, gaps, target)
