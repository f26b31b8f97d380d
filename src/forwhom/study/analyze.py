"""`analyze`: the whole study, in order."""

from typing import Any

from forwhom.core.estimate import ALPHA
from forwhom.core.parallel import serial_blas
from forwhom.core.progress import announce
from forwhom.files.table import read_table
from forwhom.study import (
    averages,
    groups,
    overview,
    policies,
    prepare,
    responders,
    scans,
    sensitivity,
    shapes,
    variation,
)
from forwhom.study.options import AnalyzeOptions
from forwhom.study.result import Comparison, Study
from forwhom.study.stage import Stage
from forwhom.study.study_file import StudyFile


@serial_blas()
def analyze(
    table: Any, *, propensity_model: Any = None, outcome_model: Any = None, **options: Any
) -> Study:
    """Estimate a treatment's effect, and find for whom it works.

    `table` is a pandas or Polars frame, or the path of a file. `options` are those of the command.
    Any scikit-learn learner can be the `propensity_model` or the `outcome_model`.
    """
    chosen = AnalyzeOptions.parse(options)
    own_models = {"propensity_model": propensity_model, "outcome_model": outcome_model}
    source = StudyFile.of("analyze", chosen, table, **own_models)
    announce("Reading the table")
    table = read_table(table, chosen, _columns_used(chosen))
    cohort = prepare.cohort_of(table, chosen)
    policies.check(cohort, chosen)
    adjusted = prepare.adjust(table, chosen, propensity_model, outcome_model, cohort)
    whole, stage, model = adjusted.whole, None, None
    if not (too_small := prepare.too_small(whole.cohort)):
        stage = prepare.with_effect_models(prepare.split(table, chosen, whole, outcome_model))
        model = prepare.fit_effect_model(whole, chosen)
    means = averages.run(adjusted, chosen)
    comparisons = tuple(
        _compare(arm, each, adjusted, stage, chosen) for arm, each in enumerate(means, start=1)
    )
    return Study(
        chosen,
        source,
        adjusted,
        stage,
        too_small,
        model,
        overview.run(adjusted, means, model, chosen, **own_models),
        shapes.run(adjusted, chosen, outcome_model),
        comparisons,
        policies.run(stage) if stage else None,
    )


def _compare(
    arm: int,
    means: averages.Averages,
    adjusted: prepare.Adjusted,
    stage: Stage | None,
    options: AnalyzeOptions,
) -> Comparison:
    sample = adjusted.whole.contrast(arm)
    hidden = sensitivity.run(sample, options)
    if stage is None:  # groups that were named in advance need no split
        alpha = ALPHA / (adjusted.whole.scores.n_arms - 1)
        named = groups.in_advance(sample, options, alpha) if options.groups else None
        return Comparison(means, hidden, groups=named)
    stage = stage.contrast(arm)
    found = variation.run(stage), groups.run(stage), responders.run(stage), scans.run(stage)
    return Comparison(means, hidden, *found)


def _columns_used(options: AnalyzeOptions) -> list[str | None]:
    single = [options.treatment, options.outcome, options.time, options.weights, options.cluster]
    single += [options.strata, options.test_after and options.test_after.rpartition("=")[0].strip()]
    single += [options.propensity if isinstance(options.propensity, str) else None]
    return [*single, *options.covariates, *options.exclude, *options.groups, *options.categorical]
