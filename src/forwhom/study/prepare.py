"""From a table to scores, and the one split into discovery and confirmation."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.adjust.exclusions import Exclusion
from forwhom.adjust.known import is_per_person
from forwhom.adjust.nuisance import Learners
from forwhom.adjust.places import with_matched_sets
from forwhom.adjust.scorer import Scorer
from forwhom.adjust.scoring import kind_of, scorer_of
from forwhom.cohort.cohort import Cohort
from forwhom.cohort.order import in_order
from forwhom.cohort.roles import Roles, choose_columns, make_cohort
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.core.seeds import derive
from forwhom.effects.stack import EffectStack
from forwhom.files.columns import numbers, require_columns, settled
from forwhom.study.options import AnalyzeOptions
from forwhom.study.stage import Sample, Stage
from forwhom.subgroups.verdict import Least

# Below these, half of a study can neither fit a model of who responds nor check one.
TO_SPLIT = Least(people=200, per_arm=50, events=30, clusters=12, clusters_per_arm=12)


@dataclass(frozen=True, eq=False)
class Adjusted:
    """The `untrimmed` people have a treatment. Those `kept` are the `whole` that is analysed.

    The others are in one of the `exclusions`, and no finding applies to them, or else they lack a
    confounder and others stand in for them. `sampled` is the design before any such weighting.
    """

    scorer: Scorer
    untrimmed: Sample
    kept: np.ndarray
    whole: Sample
    sampled: Design
    exclusions: tuple[Exclusion, ...] = ()

    def __repr__(self) -> str:
        return f"<Adjusted: {self.kept.sum():,} of {len(self.kept):,} people are in the whole>"

    @property
    def is_trimmed(self) -> bool:
        return bool(self.exclusions)

    @property
    def excluded(self) -> np.ndarray:
        nobody = np.zeros(len(self.kept), bool)
        return np.any([nobody, *(each.people for each in self.exclusions)], axis=0)

    @property
    def represented(self) -> np.ndarray:
        """The people for whom others stand in."""
        return ~self.kept & ~self.excluded

    @property
    def population(self) -> tuple[np.ndarray, Design]:
        """Whom the findings are for, among the untrimmed, and the weights that describe them.

        Without a confounder, nobody can say who had a chance of either arm. So after trimming,
        only their stand-ins can describe the people who lack one.
        """
        if self.is_trimmed:
            return self.kept, self.untrimmed.cohort.design
        return np.ones(len(self.kept), bool), self.sampled

    @property
    def described(self) -> Cohort:
        """The `population` as a cohort, with its covariates as the user listed them."""
        people, design = self.population
        return replace(self.untrimmed.cohort, design=design).take(people).as_listed()

    @property
    def targeted(self) -> Sample:
        """The whole, weighted to resemble the target, for the steps that take plain means."""
        whole, target = self.whole, self.scorer.target
        if target == "all":
            return whole
        weights = whole.cohort.design.weights * whole.scores.target_weights(target)[0]
        design = replace(whole.cohort.design, weights=weights / weights.mean())
        cohort, scores = replace(whole.cohort, design=design), replace(whole.scores, design=design)
        return Sample(cohort, scores, whole.modifiers)


def cohort_of(table: pd.DataFrame, options: AnalyzeOptions) -> Cohort:
    cohort = make_cohort(table, Roles(**{f.name: getattr(options, f.name) for f in fields(Roles)}))
    if options.target not in (None, "all") and len(cohort.treatment.arms) != 2:
        raise InputError(
            f"--target {options.target} needs a treatment with two arms. Several arms, or doses, "
            "are compared in the same people: leave it out, or keep the rows of two arms."
        )
    labels = (options.strata, options.cluster, options.propensity, _split_column(options))
    columns = (table[name].iloc[cohort.rows] for name in labels if name in table)
    others = [pd.factorize(column, sort=True)[0] for column in columns]
    return with_matched_sets(in_order(cohort, others)[0])


def in_cohort_order(model: Any, cohort: Cohort) -> Any:
    """Chances that were given for each person follow their people. A learner stays as it is."""
    if not is_per_person(model, cohort.treatment):
        return model
    return np.asarray(model, float)[np.argsort(np.argsort(cohort.rows))]


def adjust(
    table: pd.DataFrame,
    options: AnalyzeOptions,
    learners: Learners | None = None,
    cohort: Cohort | None = None,
    like: Scorer | None = None,
) -> Adjusted:
    """Cross-fit everyone's scores. Only a stated target of "all" keeps people without overlap.

    `like` is the scorer of another outcome in the same people, whose model of treatment may serve.
    """
    cohort, learners = cohort or cohort_of(table, options), learners or Learners()
    features = cohort.features
    chosen = choose_columns(features.names, options.modifiers or ["all"], (), ())
    modifiers = features.select([name for name in features.names if name in chosen])
    if options.propensity is not None:
        known = _known_propensity(table, options.propensity, cohort)
        learners = replace(learners, treatment=known, randomised=True)
    scorer = scorer_of(
        cohort,
        learners,
        derive(options.seed, "everyone"),
        options.jobs,
        like=like,
        target=options.target or "all",
        never_taken=choose_columns(features.names, options.never_taken, (), ())
        if options.never_taken
        else (),
    )
    exclusions = scorer.overlap.exclusions if options.target != "all" else ()
    if scorer.stand_ins and scorer.stand_ins.unmatched:
        exclusions += (scorer.stand_ins.unmatched,)
    untrimmed = Sample(scorer.cohort, scorer.scores, modifiers)
    kept = ~np.any([untrimmed.cohort.design.weights == 0, *(e.people for e in exclusions)], axis=0)
    whole = untrimmed if kept.all() else untrimmed.take(kept)
    return Adjusted(scorer, untrimmed, kept, whole, cohort.design, exclusions)


def too_small(cohort: Cohort) -> str | None:
    """Why this study cannot be split to fit models and check them, if it cannot."""
    return TO_SPLIT.unmet_by(cohort)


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
        arms = kind_of(cohort).fold_labels(cohort.treatment)
        later = cohort.design.folds(parts, derive(options.seed, "split"), arms) == 1
    discovery = whole.take(~later)
    scores = scorer_of(
        discovery.cohort,
        Learners(outcome=outcome_model),
        derive(options.seed, "discovery"),
        options.jobs,
        assignment=discovery.scores.assignment,
        is_part=True,
    ).scores_for_models
    return Stage(options, whole, replace(discovery, scores=scores), whole.take(later), ())


def with_effect_models(stage: Stage) -> Stage:
    samples = (replace(stage.discovery, scores=s) for s in stage.discovery.scores.contrasts())
    models = tuple(fit_effect_model(sample, stage.options, as_listed=False) for sample in samples)
    return replace(stage, effect_models=models)


def fit_effect_model(sample: Sample, options: AnalyzeOptions, as_listed: bool = True) -> Any:
    """A model for the user has its columns `as_listed`, which is how it reads a plain array."""
    listed = (as_listed and sample.cohort.listed) or sample.modifiers.names
    model = EffectStack(
        modifiers=[name for name in listed if name in sample.modifiers.names],
        n_jobs=options.jobs,
        random_state=derive(options.seed, "effects"),
    )
    return model.fit_scores(sample.cohort.features, sample.scores, sample.cohort.treatment.arms)


def _known_propensity(table: pd.DataFrame, given: float | str, cohort: Cohort) -> Any:
    if not isinstance(given, str):
        return given
    require_columns(table.columns, [given])
    return numbers(table[given])[cohort.rows]


def _split_column(options: AnalyzeOptions) -> str:
    return (options.test_after or "").rpartition("=")[0].strip()


def _later(table: pd.DataFrame, text: str, cohort: Cohort) -> np.ndarray:
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not name:
        raise InputError(
            f"--test-after is {text!r}. Write COLUMN=VALUE, as in admitted=2020-03-31."
        )
    require_columns(table.columns, [name])
    if table[name].isna().any():
        raise InputError(f"--test-after needs {name!r} for everyone. Fill its gaps or remove them.")
    column = settled(table[name])
    is_date = column.dtype.kind == "M"
    try:
        limit: Any = pd.to_datetime(value, format="ISO8601") if is_date else float(value)
    except ValueError:
        form = "a date as 2020-03-31" if is_date else "a number"
        raise InputError(
            f"--test-after cannot compare {name!r} with {value!r}. Give {form}."
        ) from None
    if is_date:  # the day is the one in the column's own time zone
        later = np.asarray(column.dt.tz_localize(None).dt.normalize() > limit.tz_localize(None))
    else:
        later = numbers(column) > limit
    for side, rows in (("after", later), ("up to", ~later)):
        if reason := too_small(cohort.take(rows)) if rows.any() else "nobody":
            raise InputError(
                f"There are {reason} {side} {text}. Move --test-after, or leave it out."
            )
    return later
