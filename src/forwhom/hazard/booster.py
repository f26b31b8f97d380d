"""The hazard booster: the risk of an event at any time, for covariates that change."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from forwhom.cohort.bins import MAX_BINS
from forwhom.cohort.fitting import one_per_row, remember_columns
from forwhom.cohort.follow_up import read_spells
from forwhom.cohort.spell_roles import SpellRoles
from forwhom.cohort.spells import Spells
from forwhom.core.arguments import check_count
from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.parallel import serial_blas
from forwhom.core.seeds import RandomState, derive, to_seed
from forwhom.data.features import Column, as_table
from forwhom.files.columns import require_columns
from forwhom.hazard import boosting, landmarks, validation
from forwhom.hazard.forecasts import HazardForecasts, as_times
from forwhom.hazard.grid import Binning
from forwhom.hazard.interactions import Interactions, find_interactions
from forwhom.hazard.levels import time_column
from forwhom.hazard.model import LogHazard
from forwhom.hazard.profiles import Bootstrap, Profile
from forwhom.hazard.ratios import HazardRatios, hazard_ratios
from forwhom.hazard.recipes import PUBLISHED, REGULARISED, Recipe
from forwhom.hazard.rows import Rows
from forwhom.hazard.trees import MAX_DEPTH

_RECIPES = {"regularised": REGULARISED, "published": PUBLISHED}
_MAX_TREES, _MOST_RATIOS = 100_000, 10


class HazardBooster(HazardForecasts):
    """Boosted trees on the exact likelihood of start-stop rows, with time split like a covariate.

    Parameters
    ----------
    max_depth, n_trees : int, optional
        Whichever is not given is chosen by cross-validation over subjects.
    learning_rate : float
        The share of each leaf's value that is taken.
    algorithm : {"regularised", "published"}
        The first starts from smooth curves and interactions, restrains the trees, and is blended
        with proportional hazards. The second is BoXHED's, with its one-standard-error rule.
    max_bins : int
        The most bins of time and of each covariate.
    quantiles : {"plain", "weighted"}
        Whether the candidate cuts are quantiles of the values, or of time at risk.
    cuts : mapping, optional
        Candidate cuts of your own, by covariate.
    time_cuts : sequence, optional
        Candidate cuts of your own in time.
    n_jobs : int
        Threads. They change no number.
    random_state : int
        The seed of the folds and of the cuts that are tried.

    Examples
    --------
    >>> import forwhom as fw
    >>> from forwhom.data import heart
    >>> rows = heart.stanford_heart()
    >>> model = fw.HazardBooster().fit(rows, id="id", start="start", stop="stop", event="event")
    >>> model.risk(rows.head(3), horizon=100).shape
    (3,)
    >>> model.survival_curves(rows.head(3), times=[30, 100]).shape
    (3, 2)
    >>> model.hazard_ratios(rows, ["age"]).to_frame().index.tolist()
    [('age', 'per 10')]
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

        Parameters
        ----------
        rows : table
            Start-stop rows, a row for each visit, or a row for each person.
        id, start, stop, event : str
            Start-stop rows need all four, and a row for each person only the last two.
        covariates : sequence of str, optional
            By default, all the other columns.
        sample_weight, cluster, strata : str or array, optional
            The sampling design.
        **roles
            `visit` in place of `start`; `origin`; `exclude` and `categorical`; and for competing
            causes, `cause` and `censored`.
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
        self.blend_ = tuned[0].shares
        self.n_subjects_, self.n_events_ = spells.n_subjects, spells.n_events
        self.event_hashes_ = _event_hashes(spells)
        self.events_digest_ = int(self.event_hashes_.sum())
        self.id_column_ = roles.id
        self.time_columns_ = tuple(filter(None, [roles.begins or "start", roles.origin]))
        return self

    @property
    def importance_(self) -> pd.Series:
        """The share of the gain in log-likelihood due to each covariate and to time."""
        check_is_fitted(self, "models_")
        model = self.models_[0]
        names = [*model.binning.names, time_column(self.columns_).name]
        shares = pd.Series(model.gains / (model.gains.sum() or 1.0), names, name="importance")
        return shares.sort_values(ascending=False, kind="stable")

    @property
    def feature_importances_(self) -> np.ndarray:
        """The shares among the covariates alone, in their own order."""
        shares = self.importance_[self.feature_names_in_].to_numpy()
        return shares / (shares.sum() or 1.0)

    @property
    def leading_covariates_(self) -> list[str]:
        """The covariates' names, the most important first."""
        return self.importance_.index.drop(time_column(self.columns_).name).tolist()

    @serial_blas()
    def score(self, rows: Any) -> float:
        """The log-likelihood of other follow-up, per subject. Higher is better."""
        spells = self._spells(rows)
        weights, terms = spells.design.weights, validation.log_likelihood(self.models_[0], spells)
        return float(np.sum(weights * terms) / weights[spells.first_rows].sum())

    @serial_blas()
    def validate(
        self,
        rows: Any,
        horizon: float | None = None,
        at: Any = None,
        min_cell: int = 11,
        refit: bool | None = None,
    ) -> validation.Validation:
        """Concordance, AUC over time, Brier score and calibration, on subjects not seen in a fit.

        Parameters
        ----------
        rows : table
            New follow-up, on which this very model is judged. Or the rows of the fit, and then
            the fit and its tuning are repeated without each fold of subjects.
        horizon : float, default `horizon_`
            How far ahead risks are forecast.
        at : array, optional
            The landmark times from which they are forecast.
        min_cell : int
            The fewest cases, and non-cases, on which a measure is given.
        refit : bool, optional
            Whether to repeat the fit. By default, only if the model has seen these rows.
        """
        spells = self._spells(rows)
        if not spells.n_events:
            raise InputError("These rows hold no event, so they cannot judge a model. Add others.")
        horizon = landmarks.checked_horizon(spells, self.horizon_ if horizon is None else horizon)
        times = landmarks.usual_landmarks(spells, horizon) if at is None else as_times(at, "at")

        def fit(train: Spells) -> list[LogHazard]:
            return [each.model for each in self._tune(train)]

        again = fit if (self._has_seen(spells) if refit is None else refit) else None
        return validation.validate(
            spells, self.models_, again, times, horizon, min_cell, self._seed(), self.n_jobs
        )

    @serial_blas()
    def hazard_ratios(
        self, rows: Any, covariates: Sequence[str] | None = None, min_cell: int = 11
    ) -> HazardRatios:
        """Adjusted hazard ratios with robust intervals, from one Cox regression.

        Parameters
        ----------
        rows : table
            Follow-up, laid out as in the fit.
        covariates : sequence of str, optional
            By default the ten most important, or one for every five events if that is fewer.
        min_cell : int
            The fewest subjects that a level needs to be given.
        """
        spells, ranked = self._spells(rows), self.leading_covariates_
        if not spells.n_events:
            raise InputError("These rows hold no event, so they give no ratio. Add others.")
        if covariates is None:
            covariates = ranked[: int(np.clip(spells.n_events // 5, 1, _MOST_RATIOS))]
        shown = [covariates] if isinstance(covariates, str) else list(dict.fromkeys(covariates))
        require_columns(ranked, shown)
        return hazard_ratios(spells, ranked, shown, min_cell)

    @serial_blas()
    def profile(self, rows: Any, along: str, by: str | None = None, min_cell: int = 11) -> Profile:
        """The hazard along a covariate or "time", within levels of another, on the fitted rows."""
        return self.bootstrap(rows).profile(along, by, min_cell)

    def bootstrap(self, rows: Any) -> Bootstrap:
        """Refits at the chosen depth, tree count and pairs, from which profiles can be drawn."""
        check_is_fitted(self, "models_")
        # A search of each resample would take the copies of a subject for evidence of new pairs.
        pairs = [surface.columns for surface in self.models_[0].surfaces]

        def fit(drawn: Rows, seed: int) -> LogHazard:
            depth, n_trees = self.max_depth_, self.n_trees_
            return boosting.fit_fixed(drawn, self.recipe_, depth, n_trees, seed, pairs)

        return Bootstrap.of(self._spells(rows), self.models_[0], fit, self._seed(), self.n_jobs)

    @serial_blas()
    def interactions(
        self, rows: Any, check: Sequence[tuple[str, str]] = (), min_cell: int = 11
    ) -> Interactions:
        """Rank pairs on half of the subjects, and `check` these, or the top three, on the rest."""
        least = max(5, -(-min_cell // 2))  # so that every side, of two corners, is safe to name
        return find_interactions(self._spells(rows), check, least, self._seed())

    def _recipe(self) -> Recipe:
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
        )

    def _tune(self, spells: Spells) -> list[boosting.Tuned]:
        recipe, weighted, seed = self._recipe(), self.quantiles == "weighted", self._seed()
        binning = Binning.fit(spells, self.max_bins, weighted, self.cuts, self.time_cuts)
        return [
            boosting.fit_tuned(spells, binning, recipe, derive(seed, cause), self.n_jobs, cause)
            for cause in range(1, len(spells.causes) + 1)
        ]

    def _seed(self) -> int:
        return to_seed(self.random_state)

    def _has_seen(self, spells: Spells) -> bool:
        """Whether these are the rows of the fit or, while the model is in memory, mostly so."""
        hashes = _event_hashes(spells)
        if hasattr(self, "event_hashes_"):
            # In a coarse table new people match old ones by chance, but then seldom just one.
            values, counts = np.unique(self.event_hashes_, return_counts=True)
            if np.isin(hashes, values[counts == 1]).mean() > 0.5:
                return True
        is_alike = (spells.n_subjects, spells.n_events) == (self.n_subjects_, self.n_events_)
        return is_alike and getattr(self, "events_digest_", None) in (None, int(hashes.sum()))

    def _spells(self, rows: Any) -> Spells:
        check_is_fitted(self, "models_")
        if isinstance(rows, Spells):
            return rows
        return _read(as_table(rows), self.roles_, self.columns_, self.causes_)


def _event_hashes(spells: Spells) -> np.ndarray:
    """A number for each event, from its time and covariates."""
    ended = np.flatnonzero(spells.event == 1)
    values = np.c_[spells.features.take(ended).values, spells.stop[ended]].clip(-1e38, 1e38)
    # In single precision, a number is the same after a trip through a text file.
    table = pd.DataFrame(values + 0.0, dtype=np.float32).fillna(np.inf)
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def _read(
    table: pd.DataFrame,
    roles: SpellRoles,
    columns: tuple[Column, ...] | None = None,
    causes: tuple[str, ...] | None = None,
) -> Spells:
    spells = read_spells(table, roles, columns, causes)
    if spells.left_out:
        counts = "; ".join(f"{reason}: {count:,}" for reason, count in spells.left_out)
        warnings.warn(f"Some rows were left out ({counts}).", ForwhomWarning, stacklevel=3)
    return spells
