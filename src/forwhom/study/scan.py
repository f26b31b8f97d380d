"""`scan`: from a table to the subgroups in which one or more treatments act differently."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from forwhom.adjust.comparison import PropensityComparison, compare
from forwhom.adjust.nuisance import Learners
from forwhom.cohort import coding
from forwhom.cohort.codes import screen_codes
from forwhom.core.errors import InputError
from forwhom.core.estimate import ALPHA, Estimate
from forwhom.core.parallel import serial_blas
from forwhom.core.progress import announce
from forwhom.core.seeds import derive
from forwhom.core.signatures import takes_options
from forwhom.files.columns import require_columns
from forwhom.files.table import read_table
from forwhom.report import for_whom, withheld
from forwhom.report.blocks import Report, Section
from forwhom.report.disclosure import Count, Disclosure
from forwhom.report.scan_study import adjustment_section, people_section, scan_report
from forwhom.report.wording import Wording
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions
from forwhom.study.published import Published, keeps_notes
from forwhom.study.scan_options import ScanOptions
from forwhom.study.scans import BOTH, Scans, published_findings
from forwhom.study.stage import Sample
from forwhom.study.study_file import StudyFile
from forwhom.study.withholding import few_in_an_arm, withheld_entries
from forwhom.subgroups.scan_findings import Finding, effect_findings
from forwhom.subgroups.search import PENALTY, Settings
from forwhom.subgroups.verdict import TO_SEARCH, Verdict, reach_verdict

# Finding a subgroup among millions takes more evidence than confirming one, so a third confirms.
PARTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Scanned:
    """One treatment: its propensity models, its people with their scores, and its scans.

    `verdict` is the effect scan's.
    """

    propensity_models: PropensityComparison
    sample: Sample
    verdict: Verdict | None
    scans: Scans

    @property
    def average(self) -> Estimate:
        return self.sample.scores.average()

    @property
    def is_withheld(self) -> bool:
        return few_in_an_arm(self.sample.cohort, Disclosure(self.scans.min_cell))

    def to_dict(self) -> dict[str, Any]:
        cohort, models = self.sample.cohort, self.propensity_models
        entries = {
            "n": Count(int(cohort.outcome.observed.sum())),
            "left_out": {reason: Count(count) for reason, count in cohort.left_out},
            "average": self.average,
            **(for_whom.entries(self.verdict, Wording.of(cohort)) if self.verdict else {}),
            "propensity_model": models.chosen,
            "propensity_models": models.candidates,
        }
        return withheld_entries(entries) if self.is_withheld else entries


@dataclass(frozen=True, eq=False, repr=False)
class ScanStudy(Published):
    options: ScanOptions
    source: StudyFile
    treatments: Mapping[str, Scanned]

    @property
    def scans(self) -> tuple[Finding, ...]:
        return tuple(each for one in self.treatments.values() for each in one.scans.findings)

    def to_frame(self) -> pd.DataFrame:
        frames = [each.scans.to_frame() for each in self.treatments.values()]
        return pd.concat(frames, ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        shown = (each for each in self.treatments.values() if not each.is_withheld)
        entries = [entry for each in shown for entry in each.scans.to_dict()]
        return {"scans": entries, "treatments": self.treatments}

    @cached_property
    def report(self) -> Report:
        found: list[Section] = []
        checks, people = [], []
        for each in self.treatments.values():
            cohort = each.sample.cohort
            wording = Wording.of(cohort, self.options.min_cell)
            suffix = f": {wording.treatment}" if len(self.treatments) > 1 else ""
            if each.is_withheld:
                own, average = [withheld.of_a_treatment(wording)], withheld.coarse(each.average)
            else:
                own = [for_whom.section(each.verdict, wording)] if each.verdict else []
                own, average = own + each.scans.sections(wording), each.average
            found += [replace(s, title=s.title + suffix) for s in own]
            checks.append(adjustment_section(each.propensity_models, wording))
            people.append((cohort, average, wording))
        return scan_report([people_section(people), *found, *checks], [w for *_, w in people])


@keeps_notes
@serial_blas()
@takes_options(ScanOptions)
def scan(table: Any, *, outcome_model: Any = None, **options: Any) -> ScanStudy:
    """Find subgroups in which a treatment's effect, or the treated's outcome, is unusual.

    `propensity_models` may also map names to scikit-learn classifiers.

    Parameters
    ----------
    table : DataFrame or path
        A pandas or Polars frame, or a file, with a row for each person.
    outcome_model : estimator, optional
        A scikit-learn learner of the outcome.

    Returns
    -------
    ScanStudy
        Its findings. `save(folder)` writes the report.

    Examples
    --------
    >>> from forwhom.data import simulate
    >>> people = simulate.study("trial", 300, p=5)
    >>> study = fw.scan(people, treatment="w", outcome="y", better="higher", covariates="x*")
    >>> figures = study.plot()
    """
    own = {"outcome_model": outcome_model}
    if isinstance(options.get("propensity_models"), Mapping):
        own["propensity_models"] = options.pop("propensity_models")
    chosen = ScanOptions.parse(options)
    source = StudyFile.of("scan", chosen, table, **own)
    announce("Reading the table")
    single = [chosen.outcome, chosen.weights, chosen.cluster, chosen.strata]
    used = [*single, *chosen.treatment, *chosen.covariates, *chosen.exclude, *chosen.categorical]
    table = read_table(table, chosen, used)
    _check_treatments(table, chosen)
    models = own.get("propensity_models", chosen.propensity_models)
    scanned = {
        name: _scan_one(table, name, chosen, models, outcome_model) for name in chosen.treatment
    }
    return ScanStudy(chosen, source, scanned)


def _check_treatments(table: pd.DataFrame, chosen: ScanOptions) -> None:
    require_columns(table.columns, chosen.treatment)
    for name in chosen.treatment:
        if table[name].nunique() > 2:  # the third may be a code for no answer
            screen_codes(table, [], [name], chosen.real)
        if len(levels := coding.levels_of(table[name])) > 2:
            raise InputError(
                f"The treatment {name!r} has the values {coding.listed(levels)}, and a scan "
                "compares two. Keep two of them, or use analyze, which also scans arms and doses."
            )


def _scan_one(
    table: pd.DataFrame, name: str, chosen: ScanOptions, models: Any, outcome_model: Any
) -> Scanned:
    options = _as_analysis(name, chosen)
    cohort = prepare.cohort_of(table, options)
    too_small = TO_SEARCH.unmet_by if chosen.method == ["effect"] else prepare.too_small
    if reason := too_small(cohort):
        raise InputError(
            f"The study of {name!r} has {reason}, too few to find a subgroup and confirm it. "
            "Use analyze for the average effect."
        )
    if chosen.method != ["effect"] and cohort.outcome.kind != "binary":
        raise InputError(
            f"The outcome {chosen.outcome!r} is an amount, and cass, mcass and wcass need an "
            "event. Use --method effect, or name the event's value with --event."
        )
    comparison = compare(
        cohort.features,
        cohort.treatment,
        cohort.design,
        models,
        "all",
        chosen.choose_by,
        derive(options.seed, "everyone"),
        options.jobs,
    )
    adjusted = prepare.adjust(
        table, options, Learners(comparison.propensity, outcome_model), cohort
    )
    if adjusted.is_trimmed and (reason := too_small(adjusted.whole.cohort)):
        raise InputError(
            f"Overlap is poor: among those who could have had either value of {name!r}, there "
            f"are {reason}, too few to scan. Use analyze to see what sets the arms apart."
        )
    whole, verdict = adjusted.whole, None
    scans = Scans((), chosen.min_cell)
    announce("Scanning")
    if "effect" in chosen.method:
        verdict, scans = _effect_scan(whole, chosen)
    if chosen.method != ["effect"]:
        stage = prepare.split(table, options, whole, outcome_model, PARTS)
        published, overlaps = published_findings(
            replace(stage, alpha=ALPHA / len(chosen.treatment)),
            chosen.method,
            BOTH if chosen.towards == "both" else (chosen.towards or "harm",),
            chosen.penalty or 0.0,
            chosen.min_size,
            chosen.replicates,
        )
        scans = Scans(scans.findings + published, chosen.min_cell, overlaps)
    return Scanned(comparison, whole, verdict, scans)


def _as_analysis(name: str, chosen: ScanOptions) -> AnalyzeOptions:
    """One treatment's options. The others are its covariates only if they are named as such."""
    shared = chosen.model_dump(include=set(AnalyzeOptions.model_fields))
    unwanted = [each for each in chosen.treatment if each == name or each not in chosen.covariates]
    return AnalyzeOptions.parse(shared | {"treatment": name, "exclude": chosen.exclude + unwanted})


def _effect_scan(sample: Sample, chosen: ScanOptions) -> tuple[Verdict, Scans]:
    """The search of `analyze`, with the 5% shared among the treatments."""
    settings = Settings(
        chosen.min_cell,
        chosen.min_size,
        PENALTY if chosen.penalty is None else chosen.penalty,
        1 / len(chosen.treatment),
        derive(chosen.seed, "search"),
        chosen.jobs,
    )
    verdict, cohort = (
        reach_verdict(sample.scores, sample.modifiers, {}, "all", settings),
        sample.cohort,
    )
    directions = (chosen.towards,) if chosen.towards in ("harm", "benefit") else BOTH
    findings = effect_findings(
        cohort.treatment.name, verdict.subgroups, directions, cohort.outcome.benefit_sign
    )
    return verdict, Scans(findings, chosen.min_cell)
