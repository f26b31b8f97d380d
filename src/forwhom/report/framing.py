"""What frames the findings: the question, the assumptions, and the methods of adjustment."""

from dataclasses import dataclass, replace

import numpy as np

from forwhom.adjust.overlap import REACH
from forwhom.cohort.cohort import Cohort
from forwhom.core.design import Design
from forwhom.report.blocks import Block, Paragraph, Section
from forwhom.report.numbers import listing, percent
from forwhom.report.wording import Wording

CAVEAT = (
    "These are effects only if the covariates hold everything that influenced both the "
    "treatment and the outcome, which no analysis can confirm."
)


@dataclass(frozen=True, eq=False)
class Setting:
    """How the study was set up. `own_learners` name any that the user gave for the two models."""

    cohort: Cohort
    target: str
    n_folds: int
    is_trial: bool
    test_after: str | None
    own_learners: tuple[str | None, str | None]


def question(wording: Wording) -> str:
    outcome = f"time to {wording.outcome}" if wording.kind == "time" else wording.outcome
    if len(wording.arms) > 2:
        return f"How does the choice of {wording.treatment} affect {outcome}, and for whom?"
    cause = f"the dose of {wording.treatment}" if wording.is_dose else wording.comparison
    if wording.arms not in ((), Wording.arms):
        cause = f"{wording.treated}, compared with {wording.control},"
    return f"How does {cause} affect {outcome}, and for whom?"


def facts(setting: Setting, n: int, wording: Wording) -> dict[str, str]:
    cohort = setting.cohort
    better = "more" if wording.kind == "time" else "higher"
    better = better if wording.benefit_sign > 0 else {"more": "less", "higher": "lower"}[better]
    named = {
        "People": wording.count(n),
        "Treatment": wording.treatment,
        "Outcome": f"{wording.measure}; {better} is better",
        "Covariates": f"{len(cohort.features.columns):,}",
    }
    design = _design_parts(cohort.design)
    return named | ({"Design": listing(design)} if design else {})


def _design_parts(design: Design) -> list[str]:
    n_strata = int(design.strata.max()) + 1
    parts = {
        "sampling weights": design.is_weighted,
        f"{design.n_clusters:,} clusters": design.is_clustered,
        f"{n_strata:,} strata": n_strata > 1,
    }
    return [part for part, applies in parts.items() if applies]


def adjustment_methods(setting: Setting, is_trimmed: bool, wording: Wording) -> list[str]:
    cohort, (propensity, outcome) = setting.cohort, setting.own_learners
    names = listing((column.label for column in cohort.features.columns), most=30)
    cause = wording.comparison
    if len(wording.arms) > 2:
        cause = f"{listing(wording.arms[1:])}, each against {wording.control},"
    estimator = (
        "doubly robust scores" if wording.is_dose else "augmented inverse probability weighting"
    )
    blend = "a blend of penalised regression, gradient boosting and an honest random forest"
    exposure = "expected dose" if wording.is_dose else "propensity score"
    models = f"The outcome was modelled by {outcome or blend}"
    if wording.kind == "time":  # Its models are described with the survival curves.
        models = f"The {exposure} was modelled by {propensity or blend}"
        models = (
            "The chance of treatment was known. Scores were made" if setting.is_trial else models
        )
    elif setting.is_trial:
        models = f"The chance of treatment was known. {models}"
    elif propensity == outcome:
        models = f"The {exposure} and the outcome were each modelled by {outcome or blend}"
    else:
        models += f", and the {exposure} by {propensity or blend}"
    whose = "" if setting.target == "all" else f" in the {setting.target} population"
    sentences = [
        f"We estimated the average effect of {cause} on {wording.measure}{whose} by {estimator}, "
        f"adjusting for {names}.",
        f"{models}, with {setting.n_folds}-fold cross-fitting.",
    ]
    if outcome is None and not setting.is_trial:
        sentences.append(
            "A second-order bias correction regressed the outcome's residuals, out of fold, on the "
            "covariates that most predicted treatment, and on products of covariates that "
            "predicted the residuals."
        )
    if np.isnan(cohort.features.values).any():
        sentences.append("People with missing covariates were kept, with missingness as a value.")
    if not cohort.outcome.observed.all():
        sentences.append(
            "Missing outcomes were handled by augmented weighting on the chance of being observed."
        )
    if is_trimmed:
        sentences.append(
            f"We excluded people whose chance of an arm was under {percent(REACH)} of the average."
        )
    design = _design_parts(cohort.design)
    allowing = f", allowing for {listing(design)}" if design else ""
    return [*sentences, f"Confidence intervals were derived from the influence function{allowing}."]


def with_split(section: Section, setting: Setting) -> Section:
    """The section, ending with how the study was split for all that follows it."""
    unit = "clusters" if setting.cohort.design.is_clustered else "people"
    how = f"The {unit} were split at random into two halves"
    if setting.test_after:
        name, _, value = setting.test_after.rpartition("=")
        how = f"The people were split into those with {name} up to {value} and those after"
    text = (
        f"Search enough subgroups and one will stand out by chance. {how}. Patterns are sought "
        "among the first (the discovery people), and count as confirmed only if they hold among "
        "the second (the confirmation people), whose outcomes had no part in the search."
    )
    blocks = [*section.blocks, Paragraph(text, "How findings are checked.")]
    return replace(section, blocks=blocks, methods=[f"{how}, for discovery and for confirmation."])


def assumptions_section(setting: Setting, concerns: list[str], wording: Wording) -> Section:
    """`concerns` are what this study's own checks found, for the top of the report."""
    cohort = setting.cohort
    confounding = (
        "Among people alike in the covariates of Table 1, nothing else affected both the treatment "
        "that they had and their outcome. No data can confirm this. Ask what a clinician or a "
        "patient knew, when choosing, that the table does not record."
    )
    caveat = CAVEAT
    if setting.is_trial:
        confounding = "The treatment was assigned at random, with the chances that were given."
        caveat = "The findings rest on the treatment having been assigned at random, as stated."
    assumed = {
        "No unmeasured confounding.": confounding,
        "Covariates came first.": (
            "Each was settled before treatment began. Adjusting for something that treatment "
            "changes can hide an effect or make one up."
        ),
        "Overlap.": (
            "People like each person could have had "
            f"{'other doses' if wording.is_dose else 'any of the arms'}. See Overlap and balance."
        ),
        "One treatment.": (
            "It meant the same for everyone who had it, and one person's treatment did not change "
            "another's outcome."
        ),
    }
    if wording.is_dose:
        assumed["A straight line."] = (
            "The effect per unit is an average slope over the doses that people had. It may not "
            "hold at any one dose, nor beyond them."
        )
    if not cohort.outcome.observed.all():
        assumed["Outcomes missing at random."] = (
            "Given the covariates and the treatment, whether an outcome was recorded did not "
            "depend on what it was."
        )
    if wording.kind == "time":
        assumed["Independent censoring."] = (
            "Given the covariates and the treatment, people who left follow-up early had the same "
            "outlook as those who stayed. A competing event is counted as censoring."
        )
    if not cohort.design.is_clustered:
        assumed["Independent people."] = (
            "Each row is a different person. If rows share a patient, a household or a hospital, "
            "the intervals are too narrow unless that column is named as the cluster."
        )
    blocks: list[Block] = [Paragraph("The estimates are causal effects only if all of these hold.")]
    blocks += [Paragraph(text, lead) for lead, text in assumed.items()]
    return Section("assumptions", "Assumptions", blocks, [caveat, *concerns])
