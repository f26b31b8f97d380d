"""From a table to scores, and the one split into discovery and confirmation."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.kaplan_meier import with_horizon
from forwhom.adjust.nuisance import Adjuster
from forwhom.adjust.overlap import Overlap, assess_overlap
from forwhom.adjust.survival import Forecasts
from forwhom.cohort.cohort import Cohort
from forwhom.cohort.roles import Roles, choose_columns, make_cohort
from forwhom.core.errors import InputError
from forwhom.core.seeds import derive
from forwhom.effects.stack import EffectStack
from forwhom.files.columns import numbers, require_columns
from forwhom.study.options import AnalyzeOptions
from forwhom.study.stage import Sample, Stage

NO_COUNTERPART = "next to no chance of one of the treatments"
# Below these, half of a study can neither find a subgroup nor confirm one.
LEAST_PEOPLE, LEAST_PER_ARM, LEAST_EVENTS, LEAST_CLUSTERS = 200, 50, 30, 12


@dataclass(frozen=True, eq=False)
class Adjusted:
    """`everyone` with a treatment, and the `whole` that is analysed: less any without overlap."""

    everyone: Sample
    overlap: Overlap
    whole: Sample
    forecasts: Forecasts | None = None  # of the whole, for a time to event

    @property
    def is_trimmed(self) -> bool:
        return len(self.whole.cohort) < len(self.everyone.cohort)


def cohort_of(table: pd.DataFrame, options: AnalyzeOptions) -> Cohort:
    cohort = make_cohort(table, Roles(**{f.name: getattr(options, f.name) for f in fields(Roles)}))
    if options.target not in (None, "all") and len(cohort.treatment.arms) != 2:
        raise InputError(
            f"--target {options.target} needs a treatment with two arms. Several arms, or doses, "
            "are compared in the same people: leave it out, or keep the rows of two arms."
        )
    return replace(cohort, outcome=with_horizon(cohort.outcome, cohort.treatment, cohort.design))


def adjust(
    table: pd.DataFrame,
    options: AnalyzeOptions,
    propensity_model: Any = None,
    outcome_model: Any = None,
    cohort: Cohort | None = None,
) -> Adjusted:
    """Cross-fit everyone's scores. Only a stated target of "all" keeps people without overlap."""
    cohort = cohort or cohort_of(table, options)
    features = cohort.features
    modifiers = features.select(
        choose_columns(features.names, options.modifiers or ["all"], (), ())
    )
    adjuster = adjuster_of(cohort, options, "everyone")
    if options.propensity is not None:
        propensity_model = _known_propensity(table, options.propensity, cohort)
    propensity = adjuster.propensity(propensity_model)
    overlap = assess_overlap(features, cohort.treatment, cohort.design, propensity)
    adjuster, outcome = adjuster.supported(cohort.outcome, is_chosen=options.horizon is None)
    cohort, forecasts = replace(cohort, outcome=outcome), adjuster.forecasts
    scores = adjuster.scores(outcome, propensity, outcome_model)
    scores = adjuster.for_averages(scores, outcome_model)
    whole = everyone = Sample(cohort, scores, modifiers)
    if overlap.poor and options.target != "all":
        whole = everyone.take(overlap.comparable, NO_COUNTERPART)
        forecasts = forecasts and forecasts.take(overlap.comparable)
    return Adjusted(everyone, overlap, whole, forecasts)


def too_small(cohort: Cohort) -> str | None:
    """Why this study cannot be split to look for subgroups, if it cannot."""
    outcome, treatment = cohort.outcome, cohort.treatment
    seen = outcome.values[outcome.observed]
    if len(seen) < LEAST_PEOPLE:
        return f"fewer than {LEAST_PEOPLE} people with an outcome"
    arms = range(len(treatment.arms))
    if any((treatment.values[outcome.observed] == arm).sum() < LEAST_PER_ARM for arm in arms):
        return f"fewer than {LEAST_PER_ARM} people in an arm"
    if outcome.kind != "continuous" and outcome.n_events < LEAST_EVENTS:
        return f"fewer than {LEAST_EVENTS} events"
    if outcome.kind == "binary" and len(seen) - seen.sum() < LEAST_EVENTS:
        return f"fewer than {LEAST_EVENTS} people without the event"
    if cohort.design.n_clusters < LEAST_CLUSTERS:
        return f"fewer than {LEAST_CLUSTERS} clusters"
    held = (cohort.design.count_clusters(treatment.values == arm) for arm in arms)
    if any(count < LEAST_CLUSTERS for count in held):
        return f"fewer than {LEAST_CLUSTERS} clusters in an arm"
    return None


def split(
    table: pd.DataFrame,
    options: AnalyzeOptions,
    whole: Sample,
    outcome_model: Any = None,
    parts: int = 2,
) -> Stage:
    """Split by cluster or date, and refit the outcome models on the discovery people alone.

    One in `parts` confirms. The propensity is kept: it never saw an outcome. The stage has no
    effect models yet.
    """
    cohort = whole.cohort
    if options.test_after:
        later = _later(table.iloc[cohort.rows], options.test_after, cohort)
    else:
        arms = None if cohort.treatment.is_dose else cohort.treatment.values
        later = cohort.design.folds(parts, derive(options.seed, "split"), arms) == 1
    discovery = whole.take(~later)
    adjuster = adjuster_of(discovery.cohort, options, "discovery")
    scores = adjuster.scores(discovery.cohort.outcome, discovery.scores.propensity, outcome_model)
    return Stage(options, whole, replace(discovery, scores=scores), whole.take(later), ())


def with_effect_models(stage: Stage) -> Stage:
    sample = stage.discovery
    arms = range(1, sample.scores.n_arms)
    models = tuple(fit_effect_model(sample.contrast(arm), stage.options) for arm in arms)
    return replace(stage, effect_models=models)


def fit_effect_model(sample: Sample, options: AnalyzeOptions) -> Any:
    model = EffectStack(
        modifiers=sample.modifiers.names,
        n_jobs=options.jobs,
        random_state=derive(options.seed, "effects"),
    )
    return model.fit_scores(sample.cohort.features, sample.scores, sample.cohort.treatment.arms)


def adjuster_of(cohort: Cohort, options: AnalyzeOptions, name: str) -> Adjuster:
    seed = derive(options.seed, name)
    return Adjuster.of(cohort.features, cohort.treatment, cohort.design, seed, options.jobs)


def _known_propensity(table: pd.DataFrame, given: float | str, cohort: Cohort) -> Any:
    if not isinstance(given, str):
        n_arms = len(cohort.treatment.arms)
        is_equal_split = n_arms > 2 and abs(given * n_arms - 1) < 0.02
        return np.full(n_arms, 1 / n_arms) if is_equal_split else given
    require_columns(table.columns, [given])
    return numbers(table[given])[cohort.rows]


def _later(table: pd.DataFrame, text: str, cohort: Cohort) -> np.ndarray:
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not name:
        raise InputError(
            f"--test-after is {text!r}. Write COLUMN=VALUE, as in admitted=2020-03-31."
        )
    require_columns(table.columns, [name])
    if table[name].isna().any():
        raise InputError(f"--test-after needs {name!r} for everyone. Fill its gaps or remove them.")
    is_date = pd.api.types.is_datetime64_any_dtype(table[name])
    try:
        limit = pd.to_datetime(value, format="ISO8601") if is_date else float(value)
    except ValueError:
        form = "a date as 2020-03-31" if is_date else "a number"
        raise InputError(
            f"--test-after cannot compare {name!r} with {value!r}. Give {form}."
        ) from None
    later = np.asarray(
        table[name].dt.normalize() > limit if is_date else numbers(table[name]) > limit
    )
    for side, rows in (("after", later), ("up to", ~later)):
        if reason := too_small(cohort.take(rows)) if rows.any() else "nobody":
            raise InputError(
                f"There are {reason} {side} {text}. Move --test-after, or leave it out."
            )
    return later
