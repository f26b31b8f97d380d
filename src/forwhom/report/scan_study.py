"""What the report of a scan holds besides its findings: the people, and the adjustment."""

from collections.abc import Sequence

import pandas as pd

from forwhom.adjust.comparison import PropensityComparison
from forwhom.cohort.cohort import Cohort
from forwhom.core.estimate import Estimate
from forwhom.report.balance import comparison_blocks
from forwhom.report.blocks import Block, Paragraph, Question, Report, Section, Table
from forwhom.report.framing import CAVEAT
from forwhom.report.numbers import listing
from forwhom.report.participants import covariates_table
from forwhom.report.wording import Wording

_ASSUMPTION = (
    "Every effect here assumes that the covariates hold all common causes of treatment and "
    "outcome, and that none of them was itself affected by the treatment. The data cannot check "
    "this. Confirmation guards against chance, not against a confounder that was not measured."
)


def scan_report(sections: Sequence[Section], wordings: Sequence[Wording]) -> Report:
    treatments = listing((each.treatment for each in wordings), 4, "or")
    title = f"Who responds differently to {treatments}?"
    better = "Higher" if wordings[0].benefit_sign > 0 else "Lower"
    return Report(title, sections, {"Outcome": wordings[0].outcome, "Better": better})


def people_section(studies: Sequence[tuple[Cohort, Estimate, Wording]]) -> Section:
    """For each treatment, who was analysed and who was not, and the average effect."""
    rows, notes = [], []
    for cohort, average, wording in studies:
        seen = cohort.outcome.observed
        n, treated = int(seen.sum()), int(cohort.treatment.values[seen].sum())
        rows.append(
            [wording.comparison, f"{n:,}", wording.count(treated, n), wording.scaled(average)]
        )
        lost = [f"{wording.count(count)} ({reason})" for reason, count in cohort.left_out]
        if lost:
            text = f"Left out of the study of {wording.treatment}: {listing(lost)}."
            notes.append(Paragraph(f"{text} Its results do not speak for them.", kind="warning"))
    cohort, _, wording = studies[0]
    if gaps := int((~cohort.outcome.observed).sum()):
        text = f"The outcome is missing for {wording.count(gaps, len(cohort))} people."
        notes.append(Paragraph(f"{text} Effects are weighted to allow for them."))
    columns = ["Treatment", "People", "Treated", wording.effect_heading]
    covariates = listing((column.label for column in cohort.features.columns), 40)
    blocks: list[Block] = [
        Table("average-effects", "Average effects", pd.DataFrame(rows, columns=columns)),
        *notes,
        Paragraph(f"{covariates}.", "Adjusted for:"),
        Paragraph(_ASSUMPTION, "What must hold."),
    ]
    for own, _, words in studies:
        names = (f"characteristics-{words.treatment}", f"The covariates, by {words.treatment}")
        arm = own.treatment.values.astype(int)
        blocks.append(covariates_table(own.as_listed(), arm, words.arms, names, words))
    methods = [
        "Effects were estimated by augmented inverse probability weighting with cross-fitted "
        f"models, adjusting for {covariates}.",
    ]
    if cohort.design.is_weighted or cohort.design.is_clustered or cohort.design.strata.any():
        methods.append(
            "The searches, the estimates and their intervals followed the sampling design."
        )
    answers = [
        f"On average among those analysed, {wording.comparison} {wording.change(average)}: "
        f"on this outcome, {wording.verdict(average)}."
        for _, average, wording in studies
    ]
    return Section(
        "people", "People and average effects", blocks, [*answers, CAVEAT], methods, Question.WORKS
    )


def adjustment_section(comparison: PropensityComparison, wording: Wording) -> Section:
    criterion = "weighted covariate balance"
    if comparison.choose_by == "upi":
        criterion = "a reconstruction of the Unified Performance Index"
    models = listing(comparison.candidates)
    methods = f"The propensity model was chosen from {models} models by {criterion}."
    title, blocks = f"Balance: {wording.treatment}", comparison_blocks(comparison, wording)
    return Section(f"balance-{wording.treatment}", title, blocks, methods=[methods])
