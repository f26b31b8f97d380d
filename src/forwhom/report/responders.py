"""Who responds: the learners side by side, and risk against response."""

from typing import Any

import numpy as np
import pandas as pd

from forwhom.effects.comparison import Agreement, LearnerComparison
from forwhom.effects.risk import RiskAgainstResponse
from forwhom.report import explanation, style
from forwhom.report.blocks import Block, Figure, Heading, Paragraph, Section, Table
from forwhom.report.diagrams import heat_map
from forwhom.report.numbers import listing, number, p_phrase, p_value, percent
from forwhom.report.plots import draws
from forwhom.report.uplift import qini_label, stress_blocks, uplift_blocks
from forwhom.report.wording import NEUTRAL, Wording


@draws(LearnerComparison)
def draw_learners(result: LearnerComparison, ax: Any, wording: Wording = NEUTRAL) -> None:
    rows = {name: wording.scaled(each) for name, each in result.qini.items()}
    colors = [style.BLUE if result.finds_responders(name) else style.GREY for name in rows]
    style.forest(ax, rows, qini_label(wording), colors=colors)


@draws(Agreement)
def draw_agreement(result: Agreement, ax: Any, wording: Wording = NEUTRAL) -> None:
    matrix, names = result.correlations.to_numpy(), list(result.correlations.index)
    texts = [[number(each, 2) for each in row] for row in matrix]
    heat_map(ax, matrix, texts, names, names, (style.ORANGE, style.BLUE))
    ax.set_xticks(range(len(names)), [style.wrap(name, 9, 2) for name in names])


@draws(RiskAgainstResponse)
def draw_risk(result: RiskAgainstResponse, ax: Any, wording: Wording = NEUTRAL) -> None:
    names = ("By predicted effect", "By predicted risk", "Difference")
    estimates = map(wording.scaled, (result.by_effect, result.by_risk, result.difference))
    style.forest(ax, dict(zip(names, estimates, strict=True)), qini_label(wording))


def _draw_predictions(predictions: dict[str, np.ndarray], ax: Any, wording: Wording) -> None:
    """One row of safe histograms on a common axis."""
    shown = {name: each * wording.scale for name, each in predictions.items()}
    span = wording.disclosure.span(np.concatenate(list(shown.values())))
    for row, values in zip(style.label_rows(ax, list(shown)), shown.values(), strict=True):
        edges, counts = wording.disclosure.histogram([values], 40, span)
        density = counts[0] / np.diff(edges)
        heights = row + 0.4 - 0.85 * density / (density.max() or 1.0)
        ax.stairs(heights, edges, baseline=row + 0.4, fill=True, color=style.BLUE, alpha=0.55)
    if span[0] < 0 < span[1]:
        ax.axvline(0, color=style.GREY, linewidth=0.7)
    ax.set_xlabel(style.wrap(wording.effect_label, 70))


def sections(part: Any, main: str, wording: Wording) -> list[Section]:
    """`part` is the study's `Responders`, and `main` the name of the learner that it relies on."""
    confirmed = part.learners.finds_responders(main, part.alpha)
    blocks = [
        *_learner_blocks(part, main, confirmed, wording),
        *uplift_blocks(part.uplift, wording),
        *_risk_blocks(part, wording),
        *explanation.blocks(part.explanation, confirmed, wording),
        *_by_learner_tables(part, wording),
        *stress_blocks(part, wording),
    ]
    methods = [
        "Individual effects came from a stack of sampled splines, an additive model, a causal "
        "forest and a constant, weighted on their held-out residual loss. It and "
        f"{len(part.learners.qini) - 1} single learners were fitted to the discovery people and "
        "compared on the confirmation people by the doubly robust Qini, corrected for their "
        "number. The stack was explained by sampled Shapley values."
    ]
    return [
        Section("responders", wording.titled("Who responds?"), blocks, [], methods, detail=True)
    ]


def _learner_blocks(part: Any, main: str, confirmed: bool, wording: Wording) -> list[Block]:
    learners = part.learners
    verdict = (
        "That ranking found people who benefit more than others."
        if confirmed
        else "That ranking was not shown to be better than choosing people at random."
    )
    rows = [
        {
            "Learner": name,
            f"{qini_label(wording)} (95% CI)": wording.scaled(qini),
            "p": p_value(qini.p_value),
            "Corrected p": p_value(learners.corrected[name]),
        }
        for name, qini in learners.qini.items()
    ]
    weights = sorted(part.stack_weights.items(), key=lambda pair: -pair[1])
    mix = listing(f"{name} {percent(share)}" for name, share in weights if share >= 0.005)
    chosen = listing((part.labels[name] for name in part.selected), 8) or "no modifier"
    blocks: list[Block] = [
        Paragraph(
            "A blend of several models, called the stack, ranked people by predicted benefit. "
            f"{verdict} Its Qini is {wording.effect(learners.qini[main])}, with "
            f"{p_phrase(learners.corrected[main])} after allowing for {len(rows)} learners. "
            "The Qini is the gain per person from treating the most promising first and not at "
            "random, averaged over how many are treated. Models of the discovery people did the "
            "ranking, and the confirmation people alone judge it."
        ),
        Table(
            "learners",
            "How well each learner ranks people",
            pd.DataFrame(rows),
            f"Above zero is better than chance. The stack's weights: {mix}. "
            f"Stepwise selection chose {chosen}. Such a choice changes from sample to sample.",
        ),
        Figure(
            "learner-predictions",
            "The effects that each learner predicts",
            lambda ax: _draw_predictions(part.predictions, ax, wording),
            "Learners pull their predictions towards the average, some more than others. So a "
            "peak at zero is no proof of people who do not respond, nor a spread of variation.",
            style.rows_height(len(rows), 0.32),
        ),
    ]
    if (size := len(part.agreement.correlations)) < 2:
        return blocks
    note = (
        "Correlations of predicted benefit"
        + (", and of predicted risk of a poor outcome" if part.risks else "")
        + ". The learners saw the same people, so their agreement is not replication. One that "
        "predicts the same for everyone is left out."
    )
    agreement = Figure(
        "learner-agreement",
        "How far the learners agree",
        lambda ax: draw_agreement(part.agreement, ax),
        note,
        style.rows_height(size),
    )
    return [*blocks, agreement]


def _by_learner_tables(part: Any, wording: Wording) -> list[Block]:
    if not part.by_learner:
        return []
    areas = [
        {"Learner": name, **{f"AUUC, {form} (95% CI)": each for form, each in uplift.auuc.items()}}
        for name, (uplift, _) in part.by_learner.items()
    ]
    shares = pd.DataFrame({name: each.importance for name, (_, each) in part.by_learner.items()})
    shares = (shares * wording.scale).rename(index=part.labels).reset_index(names="Covariate")
    return [
        Heading("Each learner"),
        Table("uplift-by-learner", "Area under each learner's uplift curves", pd.DataFrame(areas)),
        Table("shapley-by-learner", "Mean absolute Shapley value, by learner", shares),
    ]


def _risk_blocks(part: Any, wording: Wording) -> list[Block]:
    heading = Heading("Risk against response")
    if not part.risks:
        why = "This comparison is of whom to treat first, which does not apply to a dose."
        return [heading, Paragraph(why)]
    rows = []
    for name, risk in part.risks.items():
        compared = risk.against_response
        correlation = None if compared.correlation is None else round(compared.correlation, 2)
        rows.append(
            {
                "Risk model": name,
                **({"AUROC (95% CI)": risk.auroc} if risk.auroc else {}),
                "Correlation with benefit": correlation,
                "Qini by risk (95% CI)": wording.scaled(compared.by_risk),
                "Effect less risk (95% CI)": wording.scaled(compared.difference),
            }
        )
    verdict = {
        "effect": "Choosing people by predicted effect did better than choosing by either risk "
        "model.",
        "risk": "Choosing those at highest risk did better than choosing by predicted effect.",
        None: "Choosing by effect was not shown to beat both risk models, nor to lose to one.",
    }[part.best_ranking]
    factors = " ".join(
        f"{name}: {listing((part.labels[f] for f in risk.factors), 8) or 'no covariate'}."
        for name, risk in part.risks.items()
    )
    unit = f" Qini is in {wording.unit}." if wording.unit else ""
    note = (
        "Risk is the prediction of a poor outcome under current practice. The last column is the "
        f"stack's Qini less that of the risk model, on the same people.{unit} {factors}"
    )
    return [
        heading,
        Paragraph(f"Those most likely to do badly need not be those helped most. {verdict}"),
        Table("risk-models", "Treating by risk or by effect", pd.DataFrame(rows), note),
    ]
