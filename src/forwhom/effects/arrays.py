"""From the arrays that an effect model is given to a cohort and its scorer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.known import is_per_person
from forwhom.adjust.nuisance import Learners
from forwhom.adjust.places import with_matched_sets
from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scoring import scorer_of
from forwhom.cohort.codes import screen_codes
from forwhom.cohort.cohort import Cohort
from forwhom.cohort.copies import check_copies
from forwhom.cohort.fitting import one_per_row
from forwhom.cohort.order import in_order
from forwhom.cohort.repeats import check_copied_rows
from forwhom.cohort.roles import read_outcome, read_treatment
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.questions import asking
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

    @asking()
    def screened_cohort(
        self, coding: Mapping[str, Any], real: str | Sequence[str], repeats: str | None
    ) -> Cohort:
        """The cohort, once the questions that a study would ask of these arrays are settled."""
        if repeats not in (None, "keep"):
            raise InputError(f"repeats is {repeats!r}. Drop any copies beforehand, or give 'keep'.")
        cohort = self.cohort(coding)
        features, outcome = cohort.features, cohort.outcome
        table, roles = features.to_frame(), {}
        for role in ("y", "treatment", "time"):
            if getattr(self, role) is not None:
                column = self._column(role)
                roles[role] = name = f"{column.name}{'_' * (column.name in table)}"
                table[name] = column.reset_index(drop=True)
        meant = {
            roles["y"]: [coding.get("event"), coding.get("censored")],
            roles["treatment"]: [coding.get("treated"), coding.get("control")],
        }
        table.attrs["value_labels"] = getattr(self.X, "attrs", {}).get("value_labels", {})
        amounts = [name for name in table if table[name].dtype.kind in "iuf"]
        real, final = [real] if isinstance(real, str) else real, "time" not in roles
        screen_codes(table, amounts, list(meant), real, meant, final=roles["y"] if final else None)
        if repeats is None and self.cluster is None:
            check_copied_rows(table[outcome.observed])
        check_copies(features, outcome.values, "outcome", outcome.name, coarsened=True)
        return cohort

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
