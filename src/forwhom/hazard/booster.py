"""The hazard booster: the risk of an event at any time, for covariates that change."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from forwhom.cohort import coding
from forwhom.cohort.bins import MAX_BINS
from forwhom.cohort.fitting import one_per_row, remember_columns
from forwhom.cohort.follow_up import SpellRoles, carried_forward, read_spells, time_since
from forwhom.cohort.spells import Spells
from forwhom.core.arguments import check_count
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.parallel import serial_blas
from forwhom.core.seeds import RandomState, derive, to_seed
from forwhom.data.features import Features, as_table
from forwhom.files.cells import level_text
from forwhom.hazard import answers, boosting, landmarks, validation
from forwhom.hazard.grid import Grid
from forwhom.hazard.interactions import Interactions, find_interactions
from forwhom.hazard.levels import time_column
from forwhom.hazard.model import LogHazard
from forwhom.hazard.profiles import Bootstrap, Profile
from forwhom.hazard.rows import Rows
from forwhom.hazard.trees import MAX_DEPTH

_RECIPES = {"regularised": boosting.REGULARISED, "published": boosting.PUBLISHED}
_MAX_TREES = 100_000


class HazardBooster(BaseEstimator):
    """Boosted trees on the exact likelihood of start-stop rows, with time split like a covariate.

    Whichever of `max_depth` and `n_trees` is not given is chosen by cross-validation over subjects.
    The "regularised" algorithm starts from smooth additive curves and restrains the trees; the
    "published" one is BoXHED's, with its one-standard-error rule. Candidate cuts are `max_bins`
    quantiles, "plain" or "weighted" by time at risk, except where `cuts` (by covariate) or
    `time_cuts` give them.
    """

    def __init__(
        self,
        max_depth: int | None = None,
        n_trees: int | None = None,
        *,
        learning_rate: float = 0.1,
        algorithm: Literal["regularised", "published"] = "regularised",
        max_bins: int = MAX_BINS,
        quantiles: Literal["plain", "weighted"] = "plain",
        cuts: Mapping[str, Sequence[float]] | None = None,
        time_cuts: Sequence[float] | None = None,
        n_jobs: int | None = -1,
        random_state: RandomState = 0,
    ) -> None:
        self.max_depth = max_depth
        self.n_trees = n_trees
        self.learning_rate = learning_rate
        self.algorithm = algorithm
        self.max_bins = max_bins
        self.quantiles = quantiles
        self.cuts = cuts
        self.time_cuts = time_cuts
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        rows: Any,
        *,
        id: str | None = None,
        start: str | None = None,
        stop: str = "stop",
        event: str = "event",
        covariates: Sequence[str] | None = None,
        sample_weight: Any = None,
        cluster: Any = None,
        strata: Any = None,
        **roles: Any,
    ) -> Self:
        """Fit on a table of follow-up. The arguments name its columns, as the command's do.

        Start-stop rows need `id` and `start`, a row per visit needs `id` and `visit`, and a row per
        person needs neither. `covariates` are all other columns unless named; see also `exclude`,
        `categorical`, `origin`, and for competing causes, `cause` and `censored`. The three design
        arguments may also be arrays.
        """
        table = as_table(rows).copy(deep=False)
        design = {"sample_weight": sample_weight, "cluster": cluster, "strata": strata}
        for name, given in design.items():
            if given is not None and not isinstance(given, str):
                table[name], design[name] = one_per_row(given, table, name).to_numpy(), name
        design["weights"] = design.pop("sample_weight")
        named = {"id": id, "start": start, "stop": stop, "event": event, "covariates": covariates}
        chosen = SpellRoles.of(named | design | roles, list(table.columns))
        return self.fit_spells(_read(table, chosen), chosen)

    @serial_blas()
    def fit_spells(self, spells: Spells, roles: SpellRoles, horizon: float | None = None) -> Self:
        """Fit on follow-up that has been read already."""
        if not spells.n_events:
            raise InputError(
                f"No event was seen: {roles.event!r} is never {spells.causes[0]!r} in a row with "
                "time at risk. Check --event and --cause."
            )
        self.horizon_ = landmarks.checked_horizon(spells, horizon)
        tuned = self._tune(spells)
        remember_columns(self, spells.features)
        self.roles_, self.causes_, self.left_out_ = roles, spells.causes, dict(spells.left_out)
        self.models_ = tuple(each.model for each in tuned)
        self.max_depth_, self.n_trees_ = tuned[0].depth, tuned[0].n_trees
        self.recipe_, self.tuning_ = tuned[0].recipe, boosting.tuning_table(tuned[0])
        self.n_subjects_, self.n_events_ = spells.n_subjects, spells.n_events
        self.id_column_ = roles.id
        self.time_columns_ = tuple(filter(None, [roles.begins or "start", roles.origin]))
        return self

    @property
    def importance_(self) -> pd.Series:
        """The share of the gain in log-likelihood due to each covariate and to time."""
        gains = self._model().gains
        names = [*self.feature_names_in_, time_column(self.columns_).name]
        shares = pd.Series(gains / (gains.sum() or 1.0), names, name="importance")
        return shares.sort_values(ascending=False, kind="stable")

    @property
    def feature_importances_(self) -> np.ndarray:
        """The shares among the covariates alone, in their own order."""
        gains = self._model().gains[:-1]
        return gains / (gains.sum() or 1.0)

    def hazard(self, t: Any, X: Any, cause: Any = None) -> np.ndarray:
        """Events per unit of time, at `t` for the covariates `X`. Either may be a single one."""
        model, features = self._model(cause), Features.like(self.columns_, X)
        cells = model.grid.cells(features)
        times = _times(t, "t", len(cells) if len(cells) != 1 else None)
        return model.at(times, np.broadcast_to(cells, (len(times), cells.shape[1])))

    def risk(
        self, X: Any, horizon: Any = None, landmark: Any = None, cause: Any = None
    ) -> np.ndarray:
        """The chance of an event within `horizon` of `landmark`, if event-free until then.

        Covariates are held at `X`, and competing causes are allowed for. The landmark defaults to
        the start of follow-up, and the horizon to `horizon_`.
        """
        begins, features = self._model().time.edges[0], Features.like(self.columns_, X)
        start = _times(begins if landmark is None else landmark, "landmark", len(features))
        length = _times(self.horizon_ if horizon is None else horizon, "horizon", len(features))
        if (length < 0).any():
            raise InputError(
                f"The horizon is {length.min():g}. Give a length of time of 0 or more."
            )
        self._warn_beyond(start + length)
        return answers.risks(self.models_, features, start, length)[self._position(cause)]

    def along(self, path: Any, times: Any) -> answers.PathCurves:
        """Survival, cumulative hazard and incidence for one person whose covariates follow `path`.

        Each row holds from its start time until the next row's. One row needs no start time.
        """
        check_is_fitted(self, "models_")
        table, times = as_table(path, list(self.feature_names_in_)), _times(times, "times")
        changes = _times(self._row_times(table), "The path's start time")
        if not len(table) or len(np.unique(changes)) < len(table):
            raise InputError(
                f"A path is one person's rows, with distinct {self.roles_.begins or 'start'!r}. "
                "For many people with fixed covariates, use risk(X, horizon)."
            )
        if (times < changes.min()).any():
            raise InputError(
                f"The time {times.min():g} is before the path starts, at {changes.min():g}. "
                "Values are never carried back: start the path earlier."
            )
        self._warn_beyond(times)
        features = Features.like(self.columns_, table).take(np.argsort(changes))
        if self.roles_.visit:
            features = carried_forward(features, np.zeros(len(features)))
        return answers.along_path(self.models_, self.causes_, features, np.sort(changes), times)

    def survival(self, times: Any, path: Any) -> np.ndarray:
        return self.along(path, times).survival

    def cumulative_hazard(self, times: Any, path: Any, cause: Any = None) -> np.ndarray:
        return self.along(path, times).cumulative_hazard[self._position(cause)]

    def cumulative_incidence(self, times: Any, path: Any, cause: Any = None) -> np.ndarray:
        return self.along(path, times).incidence[self._position(cause)]

    def predict_table(self, table: pd.DataFrame, horizon: float | None = None) -> pd.DataFrame:
        """Each row's hazard at its start time, and its risk over the horizon from then."""
        features, times = Features.like(self.columns_, table), self._row_times(table)
        known, horizon = np.flatnonzero(~np.isnan(times)), horizon or self.horizon_
        frame = pd.DataFrame({"time": times, "hazard": np.nan, "horizon": horizon, "risk": np.nan})
        features, times = features.take(known), times[known]
        # A row's covariates hold just after its start time, which may itself be a cut.
        frame.loc[known, "hazard"] = self.hazard(np.nextafter(times, np.inf), features)
        frame.loc[known, "risk"] = self.risk(features, horizon, times)
        return frame.set_axis(table.index)

    @serial_blas()
    def score(self, rows: Any) -> float:
        """The log-likelihood of other follow-up, per subject. Higher is better."""
        spells = self._spells(rows)
        weights, terms = spells.design.weights, validation.log_likelihood(self._model(), spells)
        return float(np.sum(weights * terms) / weights[spells.first_rows].sum())

    @serial_blas()
    def validate(
        self, rows: Any, horizon: float | None = None, at: Any = None, min_cell: int = 11
    ) -> validation.Validation:
        """Refit and retune without each fold of subjects, and judge the forecasts for that fold.

        AUC and calibration are for risks over `horizon`, from the landmark times `at`.
        """
        spells = self._spells(rows)
        horizon = landmarks.checked_horizon(spells, self.horizon_ if horizon is None else horizon)
        times = landmarks.usual_landmarks(spells, horizon) if at is None else _times(at, "at")

        def fit(train: Spells) -> list[LogHazard]:
            return [each.model for each in self._tune(train)]

        return validation.validate(spells, fit, times, horizon, min_cell, self._seed(), self.n_jobs)

    @serial_blas()
    def profile(self, rows: Any, along: str, by: str | None = None, min_cell: int = 11) -> Profile:
        """The hazard along a covariate or "time", within levels of another, on the fitted rows."""
        return self.bootstrap(rows).profile(along, by, min_cell)

    def bootstrap(self, rows: Any) -> Bootstrap:
        """Refits at the chosen depth and tree count, from which several profiles can be drawn."""
        check_is_fitted(self, "models_")
        recipe, size = self.recipe_, (self.max_depth_, self.n_trees_)

        def fit(drawn: Rows, seed: int) -> LogHazard:
            return boosting.fit_fixed(drawn, recipe, *size, seed)

        return Bootstrap.of(self._spells(rows), self._model(), fit, self._seed(), self.n_jobs)

    @serial_blas()
    def interactions(
        self, rows: Any, check: Sequence[tuple[str, str]] = (), min_cell: int = 11
    ) -> Interactions:
        """Rank pairs on half of the subjects, and `check` these, or the top three, on the rest."""
        least = max(5, -(-min_cell // 2))  # so that every side, of two corners, is safe to name
        return find_interactions(self._spells(rows), check, least, self._seed())

    def _recipe(self) -> boosting.Recipe:
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth, 1, MAX_DEPTH)
        if self.n_trees is not None:
            check_count("n_trees", self.n_trees, 0, _MAX_TREES)
        check_count("max_bins", self.max_bins, 2, MAX_BINS)
        for name, allowed in (("algorithm", list(_RECIPES)), ("quantiles", ["plain", "weighted"])):
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} is {getattr(self, name)!r}. Choose from: {allowed}.")
        if not 0 < self.learning_rate <= 1:
            raise InputError(f"learning_rate is {self.learning_rate}. Give one above 0, up to 1.")
        recipe = _RECIPES[self.algorithm]
        return replace(
            recipe,
            growth=replace(recipe.growth, learning_rate=self.learning_rate),
            depths=recipe.depths if self.max_depth is None else (int(self.max_depth),),
            counts=recipe.counts if self.n_trees is None else (int(self.n_trees),),
            rival=recipe.rival if self.max_depth is None and self.n_trees is None else None,
        )

    def _tune(self, spells: Spells) -> list[boosting.Tuned]:
        recipe, weighted, seed = self._recipe(), self.quantiles == "weighted", self._seed()
        grid = Grid.fit(spells, self.max_bins, weighted, self.cuts, self.time_cuts)
        return [
            boosting.fit_tuned(spells, grid, recipe, derive(seed, cause), self.n_jobs, cause)
            for cause in range(1, len(spells.causes) + 1)
        ]

    def _seed(self) -> int:
        return to_seed(self.random_state)

    def _model(self, cause: Any = None) -> LogHazard:
        position = self._position(cause)
        return self.models_[position]

    def _position(self, cause: Any) -> int:
        check_is_fitted(self, "models_")
        if cause is not None and level_text(cause) not in self.causes_:
            choices = coding.listed(list(self.causes_))
            raise InputError(f"There is no cause {level_text(cause)!r}. Choose from: {choices}.")
        return 0 if cause is None else self.causes_.index(level_text(cause))

    def _spells(self, rows: Any) -> Spells:
        check_is_fitted(self, "models_")
        if isinstance(rows, Spells):
            return rows
        return _read(as_table(rows), self.roles_, self.columns_, self.causes_)

    def _row_times(self, table: pd.DataFrame) -> np.ndarray:
        """When each row begins, which is the start of follow-up if the table does not say."""
        name, origin = self.roles_.begins or "start", self.roles_.origin
        if name in table.columns:
            return time_since(table, name, origin if origin in table.columns else None)
        return np.full(len(table), self._model().time.edges[0])

    def _warn_beyond(self, times: np.ndarray) -> None:
        end = self._model().time.edges[-1]
        if times.max(initial=end) > end + 1e-9 * abs(end):
            message = (
                f"Nobody was followed beyond about time {end:.3g}. The hazard there is taken to "
                "stay as it last was: shorten the horizon to avoid that guess."
            )
            warnings.warn(message, ForwhomWarning, stacklevel=3)


def _read(table: pd.DataFrame, roles: SpellRoles, *model: Any) -> Spells:
    spells = read_spells(table, roles, *model)
    if spells.left_out:
        counts = "; ".join(f"{reason}: {count:,}" for reason, count in spells.left_out)
        warnings.warn(f"Some rows were left out ({counts}).", ForwhomWarning, stacklevel=3)
    return spells


def _times(given: Any, name: str, n: int | None = None) -> np.ndarray:
    """Finite numbers, and `n` of them if that is given."""
    array = np.atleast_1d(given)
    times = pd.to_numeric(array.ravel(), errors="coerce")
    if array.dtype.kind in "mM" or not np.isfinite(times).all():
        raise InputError(
            f"{name} must be finite numbers, in days if the model was fitted on dates."
        )
    if n is not None and len(times) not in (1, n):
        raise InputError(f"{name} has {len(times)} values for {n} rows. Give one, or one a row.")
    return np.broadcast_to(times, len(times) if n is None else n).astype(float)
