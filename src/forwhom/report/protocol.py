"""The trial that was emulated: its protocol, its participants, and what it assumes."""

from dataclasses import dataclass

import pandas as pd

from forwhom.report.blocks import Block, Paragraph, Section, Table
from forwhom.report.hazard_terms import Terms
from forwhom.report.numbers import listing
from forwhom.report.wording import Wording
from forwhom.strategies.scorer import N_FOLDS, StrategyScorer
from forwhom.strategies.strategy import Strategy

CAVEAT = (
    "These are effects only if the covariates hold everything that influenced both each decision "
    "about treatment and the outcome, which no analysis can confirm."
)


class TrialWording(Wording):
    @property
    def no_advice(self) -> str:
        return super().no_advice.replace("with --event any", "by making them one with --recode")


@dataclass(frozen=True, eq=False)
class Protocol:
    """What was asked for and what was settled, in the study's own words."""

    scorer: StrategyScorer
    treatment: str
    terms: Terms
    eligible: str | None
    unusable_rows: tuple[tuple[str, int], ...]
    horizon_was_given: bool
    period_was_given: bool

    @property
    def question(self) -> str:
        return f"How does {self.treatment} over time affect {self.terms.causes[0]}, and for whom?"

    @property
    def horizon(self) -> str:
        return self.terms.moment(self.scorer.periods.horizon)

    @property
    def period(self) -> str:
        length = self.scorer.periods.edges[1]
        return self.terms.length(length).replace("s", "", int(length == 1))

    @property
    def restarts(self) -> bool:
        return any(each.plan.restarts for each in self.scorer.support)

    @property
    def covariates(self) -> str:
        labels = [column.label for column in self.scorer.periods.entrants.features.columns]
        return listing(labels + ["the cluster"] * self.scorer.adjusts_for_cluster, most=30)

    def describe(self, strategy: Strategy) -> str:
        if strategy.rule:
            return f"start in the first period in which {strategy.rule}, not before, and stay on it"
        if strategy.grace:
            grace = self.terms.length(strategy.grace)
            return (
                f"do as people in fact did, but be on it within {grace}, and stay on it from then"
            )
        return "start in the first period, and stay on it" if strategy.treats else "never start"


def section(protocol: Protocol) -> Section:
    terms, strategies = protocol.terms, protocol.scorer.strategies
    who = f"People for whom {protocol.eligible}" if protocol.eligible else "Everyone in the table"
    zero = "The first time that a person is eligible" if protocol.eligible else "A person's entry"
    rivals = listing(terms.causes[1:])
    rows = {
        "Eligibility": f"{who}, if not treated before.",
        "Time zero": f"{zero}. Treatment then counts as starting then.",
        **{
            f"Strategy {k}{' (reference)' * (k == 1)}": (
                f"{each.label[0].upper()}{each.label[1:]}: {protocol.describe(each)}."
            )
            for k, each in enumerate(strategies, start=1)
        },
        "Assignment": (
            f"One decision about {protocol.treatment} in each period of {protocol.period}"
            f"{'' if protocol.period_was_given else ', a length that was chosen from the data'}. "
            f"Each is taken to be random, given past treatment and {protocol.covariates}."
        ),
        "Outcome": f"The first occurrence of {terms.causes[0]}."
        + (f" Competing with it: {rivals}." if rivals else ""),
        "Follow-up": (
            f"Until an event, loss to follow-up, or {protocol.horizon}"
            f"{'' if protocol.horizon_was_given else ', which was chosen as the data allowed'}."
        ),
        "Contrast": "The risk if everyone kept to each strategy and nobody was lost.",
        "Analysis": "Sequentially doubly robust estimation.",
    }
    frame = pd.DataFrame({"Component": list(rows), "In the emulated trial": list(rows.values())})
    methods = [
        f"We emulated a trial of {listing(each.label for each in strategies)}, with follow-up cut "
        f"into periods of {protocol.period}. Risks were estimated by sequentially doubly robust "
        f"scores with {N_FOLDS}-fold cross-fitting, adjusting for past treatment and for the "
        f"baseline, previous and current values of {protocol.covariates}. Treatment, censoring "
        "and the hazard of each event were modelled by penalised logistic regression pooled over "
        "periods, and later risk by ridge regression in each period, all with bends and products. "
        "Confidence intervals were derived from the influence function."
    ]
    blocks = [Table("protocol", "The protocol", frame)]
    return Section("protocol", "The trial that was emulated", blocks, (), methods)


def participants(protocol: Protocol, characteristics: Table) -> Section:
    entrants, count = protocol.scorer.periods.entrants, protocol.terms.disclosure.count
    sentences = [f"{count(len(entrants))} people entered."]
    for what, reasons in (("People", entrants.left_out), ("Rows", protocol.unusable_rows)):
        if reasons:
            named = "; ".join(f"{reason}, {count(n)}" for reason, n in reasons)
            sentences.append(f"{what} left out: {named}.")
    if entrants.n_interrupted:
        sentences.append(
            f"For {count(entrants.n_interrupted, len(entrants))}, follow-up was ended at a gap "
            "between their rows or in their treatment."
        )
    is_divided = len(characteristics.frame.columns) > 2
    by_start = ", by whether they started in the first period" * is_divided
    sentences.append(f"The table shows them at time zero{by_start}.")
    return Section(
        "participants", "Who was studied?", [Paragraph(" ".join(sentences)), characteristics]
    )


def assumptions(protocol: Protocol) -> Section:
    assumed = {
        "No unmeasured confounding.": (
            "Among people with the same history of covariates and treatment, nothing else affected "
            "both the next decision and the outcome. No data can confirm this. Ask what prompted "
            "a start or a stop that the table does not record."
        ),
        "Covariates came before each decision.": (
            "A value recorded at the same moment as a change of treatment was known when that was "
            "decided, and no value was written onto rows from before it was known."
        ),
        "Overlap.": "In every period, people of every kind could have done what a strategy asks.",
        "Loss to follow-up.": "Given that same history, those who were lost were at no other risk.",
        "One treatment.": (
            "It meant the same for everyone, and one person's treatment did not change another's "
            "outcome. Treatment at a person's entry was new, unless the table said otherwise."
        ),
    }
    blocks: list[Block] = [Paragraph("The estimates are causal effects only if all of these hold.")]
    blocks += [Paragraph(text, lead) for lead, text in assumed.items()]
    return Section("assumptions", "Assumptions", blocks, detail=True)
