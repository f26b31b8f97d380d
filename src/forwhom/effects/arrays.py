"""From the arrays that an effect model is given to a cohort and its scorer."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.known import is_per_person
from forwhom.adjust.nuisance import Learners
from forwhom.adjust.places import with_matched_sets
from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scoring import scorer_of
from forwhom.cohort.cohort import Cohort
from forwhom.cohort.fitting import one_per_row
from forwhom.cohort.order import in_order
from forwhom.cohort.roles import read_outcome, read_treatment
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.row_order import check_row_order
from forwhom.data.features import Features


@dataclass(frozen=True)
class Arrays:
    """The arguments that have an entry for each row."""

    X: Any
    y: Any
    treatment: Any
    time: Any = None
    sample_weight: Any = None
    cluster: Any = None
    strata: Any = None
    folds: Any = None
    entry: Any = None
    exposure: Any = None

    def cohort(self, coding: Mapping[str, Any]) -> Cohort:
        """`coding` says what the treatment's and the outcome's values mean."""
        check_row_order(**{each.name: getattr(self, each.name) for each in fields(self)})
        features, received = Features.of(self.X), self._column("treatment")
        if gaps := int(received.isna().sum()):
            raise InputError(
                f"The treatment is missing in {gaps} rows. Remove those rows, or use analyze(), "
                "which leaves them out and counts them."
            )
        outcome = read_outcome(
            self._column("y"),
            "higher",
            event=coding.get("event"),
            time=None if self.time is None else self._column("time"),
            horizon=coding.get("horizon"),
            censored=coding.get("censored"),
            entry=None if self.entry is None else self._column("entry"),
            exposure=None if self.exposure is None else self._column("exposure"),
        )
        treatment = read_treatment(
            received, coding.get("treated"), coding.get("control"), coding.get("dose", False)
        )
        design = Design.of(len(features), self.sample_weight, self.cluster, self.strata)
        return Cohort(
            features, treatment, outcome, design, features.select([]), np.arange(len(design))
        )

    def scorer(
        self, cohort: Cohort, learners: Learners, never_taken: Any, seed: int, n_jobs: int | None
    ) -> tuple[Scorer, np.ndarray]:
        """The scorer of the people in their own order, and where each of them is in `X`."""
        check_row_order(X=self.X, propensity_model=learners.treatment)
        folds = None if self.folds is None else pd.factorize(self._column("folds"), sort=True)[0]
        known = None
        if is_per_person(learners.treatment, cohort.treatment):
            known = np.asarray(learners.treatment, float)
        cohort, order = in_order(cohort, [self.strata, self.cluster, folds, known])
        scorer = scorer_of(
            with_matched_sets(cohort),
            learners if known is None else replace(learners, treatment=known[order]),
            seed,
            n_jobs,
            folds=None if folds is None else folds[order],
            never_taken=never_taken,
        )
        return scorer, order

    def _column(self, name: str) -> pd.Series:
        return one_per_row(getattr(self, name), self.X, name)


def coding_of(cohort: Cohort) -> dict[str, Any]:
    """The `coding` that reads other people's values as these people's were read."""
    arms, outcome = cohort.treatment.arms, cohort.outcome
    named = {"control": arms[0]} if arms else {"dose": True}
    return named | {
        "event": outcome.event,
        "horizon": outcome.horizon,
        "censored": outcome.censored,
    }
