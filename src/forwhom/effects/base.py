"""What every model of individual effects shares: how it is fitted, and how it answers."""

import warnings
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from forwhom.adjust.known import is_per_person
from forwhom.adjust.nuisance import Learners
from forwhom.adjust.places import with_matched_sets
from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scores import Contrast, Scores
from forwhom.adjust.scoring import scorer_of
from forwhom.cohort.cohort import Cohort, Outcome
from forwhom.cohort.fitting import one_per_row, remember_columns, row_labels
from forwhom.cohort.order import in_order
from forwhom.cohort.roles import read_outcome, read_treatment
from forwhom.core.design import Design
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.estimate import intervals_frame
from forwhom.core.parallel import serial_blas
from forwhom.core.seeds import RandomState, to_seed
from forwhom.data.features import Column, Features

Effects = tuple[np.ndarray, np.ndarray | None]  # estimates, and standard errors if there are any


class EffectModel(BaseEstimator):
    """A model of the effect given covariates: always treated minus untreated.

    A subclass has the five parameters below, and supplies `_fit` and `_predict` for two arms.
    With more arms, a copy is fitted for each against the reference, and answers get a column
    (or group of columns) for each. `columns_` are the columns that prediction needs.
    """

    modifiers: Sequence[str] | None
    propensity_model: Any
    outcome_model: Any
    n_jobs: int | None
    random_state: RandomState

    columns_: tuple[Column, ...]
    effects_: pd.DataFrame
    scores_: Any  # a `Contrast`, or with several arms `ArmScores`

    def _fit(self, features: Features, scores: Contrast) -> Effects:
        """Learn from the modifiers and one contrast. Gives the rows' held-out effects."""
        raise NotImplementedError

    def _predict(self, features: Features) -> Effects:
        raise NotImplementedError

    def _learners(self) -> Learners:
        return Learners(self.propensity_model, self.outcome_model)

    @serial_blas()
    def fit(
        self,
        X: Any,
        y: Any,
        treatment: Any,
        *,
        sample_weight: Any = None,
        cluster: Any = None,
        strata: Any = None,
        folds: Any = None,
        never_taken: Sequence[str] = (),
        **coding: Any,
    ) -> Self:
        """Adjust for every column of X, and model the effect along the `modifiers` among them.

        `coding` takes `treated`, `control`, `dose`, `event`, `time` and `horizon`, as `analyze`
        does, with `time` as an array. A missing `y` is weighted for. `folds` fixes each row's fold.
        A gap in a column that was `never_taken` is a level, and nobody stands in for its people.
        """
        features = Features.of(X)
        cohort_treatment, outcome = _read_roles(X, y, treatment, coding)
        design = Design.of(len(features), sample_weight, cluster, strata)
        cohort = Cohort(
            features, cohort_treatment, outcome, design, features.select([]), np.arange(len(design))
        )
        if folds is not None:
            folds = pd.factorize(one_per_row(folds, X, "folds"), sort=True)[0]
        learners = self._learners()
        known = (
            np.asarray(learners.treatment, float)
            if is_per_person(learners.treatment, cohort_treatment)
            else None
        )
        cohort, order = in_order(cohort, [strata, cluster, folds, known])
        scorer = scorer_of(
            with_matched_sets(cohort),
            learners if known is None else replace(learners, treatment=known[order]),
            to_seed(self.random_state),
            self.n_jobs,
            folds=None if folds is None else folds[order],
            never_taken=never_taken,
        )
        _warn_of_poor_overlap(scorer)
        self.horizon_, back = scorer.cohort.outcome.horizon, np.argsort(order)
        self.fit_scores(
            cohort.as_listed().features, scorer.scores_for_models, cohort_treatment.arms
        )
        self.scores_ = scorer.for_averages(self.scores_)
        for model in (self, *self.arm_models_.values()):
            model.scores_ = model.scores_.take(back)
            model.effects_ = model.effects_.iloc[back].set_axis(row_labels(X))
            model.training_checksum_ = _checksum(features.select(model.feature_names_in_))
        return self

    def fit_scores(self, features: Features, scores: Scores, arms: Sequence[str] = ()) -> Self:
        """Fit to scores that exist already, so that several models can share their nuisances."""
        features = features.select(self.modifiers or features.names)
        remember_columns(self, features)
        self.scores_, self.bounds_ = scores, scores.effect_bounds
        self.df_ = scores.design.degrees_of_freedom()
        self.training_checksum_ = _checksum(features)
        self.arm_models_: dict[str, Self] = {}
        if isinstance(scores, Contrast):
            self.effects_ = intervals_frame(*self._fit(features, scores), self.bounds_, self.df_)
            self.scores_ = scores.with_effects(self.effects_["estimate"].to_numpy())
            return self
        for k, contrast in enumerate(scores.contrasts(), start=1):
            self.arm_models_[arms[k] if arms else str(k)] = clone(self).fit_scores(
                features, contrast
            )
        self.effects_ = pd.concat({arm: m.effects_ for arm, m in self.arm_models_.items()}, axis=1)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The effect for each new row. For the training rows, use `effects_`."""
        answer = self.predict_frame(X)
        if self.arm_models_:
            return answer.xs("estimate", axis=1, level=1).to_numpy(copy=True)
        return answer["estimate"].to_numpy(copy=True)

    def predict_interval(self, X: Any) -> pd.DataFrame:
        """Estimate, standard error and 95% interval of the effect at each new row."""
        answer = self.predict_frame(X)
        if "se" not in answer.columns.get_level_values(-1):
            raise InputError(
                f"This {type(self).__name__} has no intervals. Use predict(), or a CausalForest."
            )
        return answer.set_axis(row_labels(X))

    def predict_frame(self, X: Any) -> pd.DataFrame:
        """The estimates, with intervals where the model has them."""
        check_is_fitted(self, "columns_")
        features = Features.like(self.columns_, X)
        if not isinstance(X, Features) and _checksum(features) == self.training_checksum_:
            warnings.warn(
                "These are the training rows, so each prediction has seen its own outcome. "
                "Use effects_, which holds their held-out estimates.",
                ForwhomWarning,
                stacklevel=3,
            )
        if self.arm_models_:
            return pd.concat(
                {a: m.predict_frame(features) for a, m in self.arm_models_.items()}, axis=1
            )
        return intervals_frame(*self._predict(features), self.bounds_, self.df_)


def _warn_of_poor_overlap(scorer: Scorer) -> None:
    if (overlap := scorer.overlap).poor:
        warnings.warn(
            f"Overlap is poor: {overlap.n_outside} people, mostly where {overlap.marker}, had next "
            "to no chance of one treatment, or of a recorded outcome. Their effects, and the "
            "average in everyone, are extrapolation. Use scores_.average('overlap'), or analyze(), "
            "which leaves them out.",
            ForwhomWarning,
            stacklevel=3,
        )


def _checksum(features: Features) -> int:
    return zlib.crc32(np.ascontiguousarray(features.values.T).data)


def _read_roles(X: Any, y: Any, treatment: Any, coding: dict[str, Any]) -> tuple[Any, Outcome]:
    received = one_per_row(treatment, X, "treatment")
    if gaps := int(received.isna().sum()):
        raise InputError(
            f"The treatment is missing in {gaps} rows. Remove those rows, or use analyze(), "
            "which leaves them out and counts them."
        )
    arms = {key: coding.pop(key) for key in ("treated", "control", "dose") if key in coding}
    if coding.get("time") is not None:
        coding["time"] = one_per_row(coding["time"], X, "time")
    outcome = read_outcome(one_per_row(y, X, "y"), "higher", **coding)
    return read_treatment(received, **arms), outcome
