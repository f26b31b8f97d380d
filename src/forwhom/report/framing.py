"""What frames the findings: the question, the assumptions, and the methods of adjustment."""

from collections.abc import Mapping
from dataclasses import replace

from forwhom.adjust.scorer import Scorer
from forwhom.cohort.cohort import Cohort
from forwhom.core.design import Design
from forwhom.report.blocks import Block, Paragraph, Section
from forwhom.report.numbers import listing
from forwhom.report.population import NEXT_TO_NONE
from forwhom.report.wording import Wording

CAVEAT = (
    "These are effects only if the covariates hold everything that influenced both the "
    "treatment and the outcome, which no analysis can confirm."
)


def facts(cohort: Cohort, n: int, wording: Wording, left_out: int = 0) -> dict[str, str]:
    """The findings do not apply to those of the `n` people who are `left_out`."""
    kept = f"{wording.count(n - left_out, n)} of " if left_out else ""
    better = wording.terms.better[wording.is_good]
    named = {
        "People": kept + wording.count(n),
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


def adjustment_methods(
    scorer: Scorer,
    places: list[str],
    design: Design,
    is_trial: bool,
    is_trimmed: bool,
    wording: Wording,
) -> list[str]:
    """`places` are the names of the cluster and the stratum, if they were adjusted for."""
    labels = [column.label for column in scorer.people.as_listed().features.columns]
    names = listing(dict.fromkeys([*places, *labels]), most=30)
    whose = "" if wording.people == "everyone" else f" in {wording.people}"
    sentences = [
        f"We estimated the average effect of {wording.comparison} on {wording.measure}{whose} by "
        f"{scorer.estimator}, adjusting for {names}.",
        *scorer.methods(is_trial),
    ]
    if is_trimmed:
        sentences.append(
            "We excluded people who had next to no chance of an arm that the comparison needs, or "
            f"of having their data recorded. {NEXT_TO_NONE}"
        )
    parts = _design_parts(design)
    allowing = f", allowing for {listing(parts)}" if parts else ""
    return [*sentences, f"Confidence intervals were derived from the influence function{allowing}."]


def with_split(section: Section, design: Design, test_after: str | None) -> Section:
    """The section, ending with how the study was split for all that follows it."""
    unit = "clusters" if design.is_clustered else "people"
    how = f"The {unit} were split at random into two halves"
    if test_after:
        name, _, value = test_after.rpartition("=")
        how = f"The people were split into those with {name} up to {value} and those after"
    text = (
        f"{how}. Models and trees are fitted to the first (the discovery people), and judged on "
        "the second (the confirmation people), whose outcomes had no part in the fit."
    )
    blocks = [*section.blocks, Paragraph(text, "How models are checked.")]
    return replace(
        section, blocks=blocks, methods=[f"{how}, to fit and to check secondary models."]
    )


def assumptions_section(own: Mapping[str, str], design: Design, is_trial: bool) -> Section:
    """`own` are the assumptions of this kind of study."""
    confounding = (
        "Among people alike in the covariates of Table 1, nothing else affected both the treatment "
        "that they had and their outcome. No data can confirm this. Ask what a clinician or a "
        "patient knew, when choosing, that the table does not record."
    )
    if is_trial:
        confounding = "The treatment was assigned at random, with the chances that were given."
    assumed = {
        "No unmeasured confounding.": confounding,
        "Covariates came first.": (
            "Each was settled before treatment began. Adjusting for something that treatment "
            "changes can hide an effect or make one up."
        ),
        **own,
        "One treatment.": (
            "It meant the same for everyone who had it, and one person's treatment did not change "
            "another's outcome."
        ),
    }
    if not design.is_clustered:
        assumed["Independent people."] = (
            "Each row is a different person. If rows share a patient, a household or a hospital, "
            "the intervals are too narrow unless that column is named as the cluster."
        )
    blocks: list[Block] = [Paragraph("The estimates are causal effects only if all of these hold.")]
    blocks += [Paragraph(text, lead) for lead, text in assumed.items()]
    return Section("assumptions", "Assumptions", blocks, detail=True)
