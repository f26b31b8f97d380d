"""What every model of individual effects shares: how it is fitted, and how it answers."""

import copy
import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from forwhom.adjust.nuisance import Learners
from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scores import Contrast, Scores
from forwhom.cohort.cohort import Cohort
from forwhom.cohort.fitting import TableEstimator, chosen_columns, row_labels
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.estimate import intervals_frame
from forwhom.core.parallel import serial_blas
from forwhom.core.row_order import index_of
from forwhom.core.seeds import RandomState, to_seed
from forwhom.data.features import Features
from forwhom.effects.arrays import Arrays, coding_of

Effects = tuple[np.ndarray, np.ndarray | None]  # estimates, and standard errors if there are any


class EffectModel(TableEstimator):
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

    effects_: pd.DataFrame
    scores_: Any  # a `Contrast`, or with several arms `ArmScores`
    coding_: Mapping[str, Any] = {}  # a model that version 0.1 saved has none

    # So that a search or cross-validation hands each fold its own, under metadata routing.
    __metadata_request__fit = __metadata_request__score = dict.fromkeys(
        ("treatment", "time", "entry", "exposure", "sample_weight", "cluster", "strata"), True
    )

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
        treated: Any = None,
        control: Any = None,
        dose: bool = False,
        event: Any = None,
        time: Any = None,
        horizon: float | None = None,
        censored: Any = None,
        entry: Any = None,
        exposure: Any = None,
        folds: Any = None,
        never_taken: Sequence[str] = (),
        real: str | Sequence[str] = (),
        repeats: str | None = None,
    ) -> Self:
        """Adjust for every column of X, and model the effect along the `modifiers` among them.

        Parameters
        ----------
        X : DataFrame or array
            Covariates. Text columns are categories, and gaps may stay.
        y : array
            The outcome: an amount, or an event. Where it is missing, it is weighted for.
        treatment : array
            Each person's arm or dose.
        sample_weight, cluster, strata : array, optional
            The sampling design.
        treated, control, event : optional
            The values that mean treated, the reference arm and the event, unless they are the
            usual 1 and 0, true and false, or yes and no.
        dose : bool, default False
            Whether the treatment is an amount.
        time : array, optional
            Follow-up time, for a time to event. Effects are then in event-free time.
        horizon : float, optional
            The time up to which that is counted.
        censored : optional
            The value of `y` that means no event. Any third value is then an event that competes,
            and effects are in time lost to the event.
        entry : array, optional
            The time from which each person was observed, if later than zero.
        exposure : array, optional
            Time at risk, where `y` counts events. Effects are then differences in the rate.
        folds : array, optional
            Each row's fold for cross-fitting.
        never_taken : list of str, optional
            Columns in which a gap is a level of its own, so that nobody stands in for its people.
        real : list of str, optional
            Values that only look like codes for no answer, such as "age=99".
        repeats : {"keep"}, optional
            Take copied rows, as in a bootstrap sample, to be different people.

        Returns
        -------
        self
        """
        arrays = Arrays(
            X, y, treatment, time, sample_weight, cluster, strata, folds, entry, exposure
        )
        arms = {"treated": treated, "control": control, "dose": dose}
        coding = arms | {"event": event, "horizon": horizon, "censored": censored}
        cohort = arrays.screened_cohort(coding, real, repeats)
        chosen_columns(cohort.features, self.modifiers, "modifiers")  # a fault, before the wait
        seed = to_seed(self.random_state)
        scorer, order = arrays.scorer(cohort, self._learners(), never_taken, seed, self.n_jobs)
        _warn_of_poor_overlap(scorer)
        self.horizon_, self.coding_ = scorer.cohort.outcome.horizon, coding_of(scorer.cohort)
        self._fit_scorer(cohort.features.take(order), scorer, cohort.treatment.arms)
        for model in (self, *self.arm_models_.values()):
            model._reorder(np.argsort(order), index_of(X))
            model.training_checksum_ = _checksum(cohort.features.select(model.feature_names_in_))
        return self

    def _fit_scorer(self, features: Features, scorer: Scorer, arms: Sequence[str]) -> None:
        """Learn from the least noisy scores, and leave in `scores_` the best ones for averages."""
        self.fit_scores(features, scorer.scores_for_models, arms)
        self.scores_ = scorer.for_averages(self.scores_)

    def _reorder(self, rows: np.ndarray, index: pd.Index | None) -> None:
        self.scores_ = self.scores_.take(rows).labelled(index)
        labels = pd.RangeIndex(len(rows)) if index is None else index
        self.effects_ = self.effects_.iloc[rows].set_axis(labels)

    def in_table_order(self, cohort: Cohort, labels: pd.Index) -> Self:
        """A copy of a model of this cohort, with its people in the order of their table's rows."""
        model, rows = copy.copy(self), np.argsort(cohort.rows)
        model.arm_models_ = {
            a: m.in_table_order(cohort, labels) for a, m in self.arm_models_.items()
        }
        model.coding_ = coding_of(cohort)
        model._reorder(rows, labels[cohort.rows[rows]])
        return model

    def fit_scores(self, features: Features, scores: Scores, arms: Sequence[str] = ()) -> Self:
        """Fit to scores that exist already, so that several models can share their nuisances."""
        features = chosen_columns(features, self.modifiers, "modifiers")
        ordered = self._choose_order(features)
        self.scores_, self.bounds_ = scores, scores.effect_bounds
        self.df_ = scores.design.degrees_of_freedom()
        self.training_checksum_ = _checksum(features)
        self.arm_models_: dict[str, Self] = {}
        if isinstance(scores, Contrast):
            self.effects_ = intervals_frame(*self._fit(ordered, scores), self.bounds_, self.df_)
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
        return answer

    def predict_frame(self, X: Any) -> pd.DataFrame:
        """The estimates, with intervals where the model has them."""
        features = self._new_rows(X)
        if not isinstance(X, Features) and _checksum(features) == self.training_checksum_:
            warnings.warn(
                "These are the training rows, so each prediction has seen its own outcome. "
                "Use effects_, which holds their held-out estimates.",
                ForwhomWarning,
                stacklevel=3,
            )
        if self.arm_models_:
            arms = {arm: model.predict_frame(features) for arm, model in self.arm_models_.items()}
            return pd.concat(arms, axis=1).set_axis(row_labels(X))
        found = self._predict(self._in_fitted_order(features))
        answer = intervals_frame(*found, self.bounds_, self.df_)
        return answer.set_axis(row_labels(X))

    @serial_blas()
    def score(
        self,
        X: Any,
        y: Any,
        treatment: Any = None,
        *,
        time: Any = None,
        entry: Any = None,
        exposure: Any = None,
        sample_weight: Any = None,
        cluster: Any = None,
        strata: Any = None,
    ) -> float:
        """Minus the R-loss on other people, so that larger is better.

        The loss is the mean of (outcome residual - effect * treatment residual)^2. The residuals
        come from the default models, cross-fitted on these people with one seed, so that every
        model is judged on the same ones. Most of the loss is noise: only differences matter.

        Parameters
        ----------
        X, y, treatment, time, entry, exposure, sample_weight, cluster, strata : array
            As for `fit`, of people whom the model has not seen. `X` holds every confounder.

        Returns
        -------
        float
        """
        if treatment is None:
            raise InputError(
                "score needs the treatment. In a search or cross-validation, first call "
                "sklearn.set_config(enable_metadata_routing=True), and then pass treatment=."
            )
        features = self._new_rows(X)
        arrays = Arrays(
            X, y, treatment, time, sample_weight, cluster, strata, None, entry, exposure
        )
        cohort = arrays.cohort({"horizon": getattr(self, "horizon_", None), **self.coding_})
        scorer, order = arrays.scorer(cohort, Learners(), (), 0, self.n_jobs)
        arms = cohort.treatment.arms[1:]
        if not set(arms) <= set(self.arm_models_ or arms[:1]):
            raise InputError("The treatment has an arm that the model never saw. Leave it out.")
        models: list[Any] = [self.arm_models_.get(arm, self) for arm in arms] or [self]
        losses = []
        for model, scores in zip(models, scorer.scores_for_models.contrasts(), strict=True):
            y, w = scores.residuals()
            errors = y - model.predict(features.take(order)) * w
            losses.append(scores.design.linearize(errors**2, scores.in_contrast)[0])
        return -float(np.mean(losses))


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
