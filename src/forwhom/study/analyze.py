"""`analyze`: the whole study, in order."""

from dataclasses import replace
from typing import Any

from forwhom.adjust.nuisance import Learners
from forwhom.cohort.repeats import check_index
from forwhom.cohort.time_zero import check_time_zero
from forwhom.cohort.written import rule_columns
from forwhom.core.parallel import serial_blas
from forwhom.core.progress import announce
from forwhom.core.questions import asking
from forwhom.core.row_order import check_row_order, index_of
from forwhom.core.signatures import takes_options
from forwhom.files.table import read_table
from forwhom.study import policies, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions
from forwhom.study.outcome_list import OutcomeList
from forwhom.study.part import run_parts
from forwhom.study.parts import PARTS
from forwhom.study.published import keeps_notes
from forwhom.study.result import Study
from forwhom.study.study_file import StudyFile


@keeps_notes
@serial_blas()
@takes_options(AnalyzeOptions)
def analyze(
    table: Any, *, propensity_model: Any = None, outcome_model: Any = None, **options: Any
) -> Study:
    """Estimate a treatment's effect, and find for whom it works.

    Parameters
    ----------
    table : DataFrame or path
        A pandas or Polars frame, or a file, with a row for each person.
    propensity_model : estimator, optional
        A scikit-learn classifier of the treatment, in place of our blend.
    outcome_model : estimator, optional
        A scikit-learn learner of the outcome, in place of our blend.

    Returns
    -------
    Study
        Its `average`, `effects`, `heterogeneity` and other parts. `save(folder)` writes the report.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 150, p=5)
    >>> study = fw.analyze(people, treatment="w", outcome="y", better="higher", covariates="x*")
    >>> study.n
    150
    """
    chosen = AnalyzeOptions.parse(options)
    own_models = {"propensity_model": propensity_model, "outcome_model": outcome_model}
    source = StudyFile.of("analyze", chosen, table, **own_models)
    check_row_order(table=table, propensity_model=propensity_model)
    announce("Reading the table")
    listed = OutcomeList.of(chosen, table)
    used = [name for each in (listed.primary, *listed.further.values()) for name in _columns(each)]
    index, table = index_of(table), read_table(table, listed.primary, list(dict.fromkeys(used)))
    with asking():
        cohorts = listed.cohorts(table)
    primary, cohort = listed.primary, cohorts[listed.primary.outcome]
    if index is not None and not (primary.id or primary.cluster or primary.repeats == "keep"):
        check_index(index[cohort.rows])
    if primary.propensity is None and not primary.treated_at_start:
        check_time_zero(cohort)
    policies.check(cohort, primary)
    learners = Learners(prepare.in_cohort_order(propensity_model, cohort), outcome_model)
    adjusted = prepare.adjust(table, primary, learners, cohort)

    def further(options: AnalyzeOptions) -> Analysis:
        """A learner that suits the primary outcome need not suit another."""
        own = replace(learners, outcome=None)
        scored = prepare.adjust(table, options, own, cohorts[options.outcome], adjusted.scorer)
        return Analysis(options, scored, is_primary=False)

    analysis = replace(
        _with_models(table, primary, adjusted),
        labels=table.index if index is None else index,
        others={name: run_parts(PARTS, further(each)) for name, each in listed.others.items()},
        controls={name: further(each) for name, each in listed.controls.items()},
    )
    return Study(source, run_parts(PARTS, analysis))


def _with_models(table: Any, options: AnalyzeOptions, adjusted: prepare.Adjusted) -> Analysis:
    whole = adjusted.whole
    if too_small := prepare.too_small(whole.cohort):
        return Analysis(options, adjusted, too_small)
    split = prepare.split(table, options, adjusted.targeted, adjusted.scorer.learners.outcome)
    model = prepare.fit_effect_model(whole, options)
    return Analysis(options, adjusted, None, prepare.with_effect_models(split), model)


def _columns(options: AnalyzeOptions) -> list[str | None]:
    single = [options.treatment, options.outcome, options.time, options.weights, options.cluster]
    single += [options.strata, options.test_after and options.test_after.rpartition("=")[0].strip()]
    single += [options.propensity if isinstance(options.propensity, str) else None]
    return [
        *single,
        *(rule_columns(options.eligible) if options.eligible else ()),
        options.entry,
        options.exposure,
        *options.covariates,
        *options.exclude,
        *options.groups,
        *options.categorical,
    ]
