"""The hazard report's sections on what the model says: what matters, when, and with what."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from forwhom.hazard.interactions import Check, Interactions
from forwhom.hazard.levels import time_column
from forwhom.hazard.profiles import Line, Profile
from forwhom.hazard.ratios import HazardRatios
from forwhom.hazard.summary import FollowUp
from forwhom.report import hazard_figures as figures
from forwhom.report import style
from forwhom.report.blocks import Block, Figure, Folded, Paragraph, Section, Table
from forwhom.report.hazard_terms import Terms
from forwhom.report.numbers import limits, listing, number, p_phrase, p_value, percent

_MOST_ROWS = 15


def importance(model: Any, predicts: bool) -> Section:
    columns = (*model.columns_, time_column(model.columns_))
    labels = {column.name: column.label for column in columns}
    shares = model.importance_[model.importance_ >= 0.005].rename(labels)[:_MOST_ROWS]
    if shares.empty:
        text = "Neither time nor any covariate improved on a constant hazard, so that is the model."
        return Section("importance", "What matters", [Paragraph(text)], [text], _fitting(model))
    leaders = listing(f"{name} ({percent(share)})" for name, share in shares[:3].items())
    answer = f"The model rests most on {leaders}."
    draw = partial(style.bars, values=(100 * shares).to_dict(), label="Share of the fit (%)")
    note = "Shares of the gain in log-likelihood. Related covariates divide theirs arbitrarily."
    blocks: list[Block] = [
        Paragraph(answer),
        Figure("importance", "Importance", draw, note, style.rows_height(len(shares))),
    ]
    if not predicts:
        text = "The model did not clearly beat a constant hazard, so what follows may be chance."
        blocks.insert(0, Paragraph(text, kind="warning"))
    answer = f"{answer} " * predicts + "These are associations, not the effects of a change."
    return Section("importance", "What matters", blocks, [answer], _fitting(model))


def _fitting(model: Any) -> list[str]:
    trees = f"{model.n_trees_} trees of depth {model.max_depth_}" if model.n_trees_ else "no trees"
    start = "smooth curves and interactions of pairs" if model.recipe_.from_curves else "a constant"
    chosen = ", as chosen by cross-validation over people" if len(model.tuning_) else ""
    methods = [
        "The log hazard was boosted on the exact likelihood for time-varying covariates (Wang and "
        f"others, 2020), from {start}, with {trees}{chosen}."
    ]
    simpler = {"proportional": "ridge proportional hazards", "constant": "a constant"}
    shares = {words: model.blend_.get(name, 0) for name, words in simpler.items()}
    if parts := [f"{words} ({percent(share)})" for words, share in shares.items() if share >= 0.01]:
        methods.append(f"It was averaged with {listing(parts)}, by their held-out likelihood.")
    return methods


def ratios(found: HazardRatios, n_covariates: int) -> Section:
    if not found.ratios:
        text = "No covariate differs among enough people to give a hazard ratio."
        return Section("hazard-ratios", "Hazard ratios", [Paragraph(text)])
    rows = [(r.label, r.comparison, r.estimate, p_value(r.estimate.p_value)) for r in found.ratios]
    frame = pd.DataFrame(rows, columns=["Covariate", "Comparison", "Hazard ratio (95% CI)", "p"])
    count = len(found.adjusted_for)
    adjusted = "all the covariates" if count == n_covariates else f"the {count} leading covariates"
    note = (
        f"From one Cox regression on {adjusted}, so each ratio averages over any "
        "bend and any change with time. These same people chose which covariates lead, and the "
        "intervals and p-values do not allow for that."
    )
    table = Table("hazard-ratios", "Hazard ratios of the leading covariates", frame, note)
    method = f"Hazard ratios came from Cox regression on {adjusted}, with robust standard errors."
    return Section("hazard-ratios", "Hazard ratios", [table], [], [method])


def for_whom(found: HazardRatios) -> list[str]:
    """Which way the leading covariates go, since a share of the fit does not say."""
    clear = [r for r in found.ratios if r.estimate.lower > 1 or r.estimate.upper < 1][:3]
    named = (
        f"{number(r.estimate.estimate, 2)} (95% CI {limits(r.estimate, 2)}) for {r.label}, "
        f"{r.comparison}"
        for r in clear
    )
    return [f"The adjusted hazard ratio is {'; '.join(named)}."] * bool(clear)


def _when(line: Line, terms: Terms, per: float, per_text: str) -> str:
    peak, trough = line.hazard.argmax(), line.hazard.argmin()
    first, last, high, low = (
        terms.moment(float(f"{line.values[k]:.3g}")) for k in (0, -1, peak, trough)
    )
    span = f"From {first} to {last}, with covariates held fixed, the hazard"
    if line.lower[peak] <= line.upper[trough]:
        return f"{span} did not clearly change."
    most, least = (number(per * line.hazard[k]) for k in (peak, trough))
    highest = f"highest near {high} ({most} events {per_text})"
    return f"{span} was {highest} and lowest near {low} ({least})."


def profiles(timing: Profile, others: Sequence[Profile], seen: FollowUp, terms: Terms) -> Section:
    per, per_text = terms.scale(seen.rate.estimate)
    blocks: list[Block] = []
    for profile in (timing, *others):
        along, is_time = profile.along.label, profile.along == timing.along
        caption = f"Hazard by {along}" + (f" and {profile.by.label}" if profile.by else "")
        if not profile.lines:
            blocks.append(Paragraph(f"{caption} is not drawn: too few people differ in it."))
            continue
        note = "The model averaged over follow-up, with only this one quantity changed."
        if len(profile.lines) > 1:
            note += " On this logarithmic scale, parallel lines mean no interaction."
        words = {"label": f"Events {per_text}", "along": terms.time if is_time else along}
        draw = partial(figures.draw_profile, profile, per=per, **words)
        blocks.append(Figure(f"hazard-by-{profile.along.name}", caption, draw, note, 3.0))
    text = (
        "Bands are pointwise 95% intervals. They show sampling error only: the model is drawn "
        "towards flat and parallel lines, so a weak effect or interaction may not show."
    )
    answers = [_when(line, terms, per, per_text) for line in timing.lines]
    blocks.insert(0, Paragraph(" ".join([*answers, text])))
    method = f"Bands came from {timing.n_draws} bootstrap refits over people or their clusters."
    return Section("profiles", "When, and for whom", blocks, answers, [method])


def _finding(check: Check) -> str:
    (low, high), second = check.pair.first, check.pair.second
    ratios = (
        f"{number(e.estimate, 2)} where {s}" for e, s in zip(check.within, second, strict=True)
    )
    return (
        f"Held-out people confirmed an interaction ({p_phrase(check.p_value)}): the hazard ratio "
        f"where {high}, against {low.describe_values()}, was {listing(ratios, last='but')}."
    )


def interactions(found: Interactions) -> Section:
    answers = [_finding(check) for check in found.checks if check.confirmed]
    if not found.checks:
        answers = ["There were too few events to check any interaction."]
    answers = answers or ["No interaction was confirmed on held-out people."]
    blocks: list[Block] = [Paragraph(" ".join(answers))]
    if found.unchecked:
        pairs = listing(" × ".join(names) for names in found.unchecked)
        blocks.append(Paragraph(f"Not checked, for too few events in some corner: {pairs}."))
    if found.checks:
        rows: list[tuple] = []
        for check in found.checks:
            (low, high), second = check.pair.first, check.pair.second
            rows.append((f"{high}, against {low.describe_values()}", None, None))
            rows += [(f"  where {s}", e, None) for s, e in zip(second, check.within, strict=True)]
            rows.append(("  ratio of the two", check.ratio, p_value(check.p_value)))
        frame = pd.DataFrame(
            rows, columns=["Comparison", "Hazard ratio (95% CI)", "p"], dtype=object
        )
        note = (
            "Proportional-hazards regression on the half of the people that chose neither pairs "
            "nor cuts, adjusted for the covariates. A ratio of 1 means no interaction on this "
            "multiplicative scale. The p-values have Holm’s correction; the intervals have none."
        )
        blocks.append(Table("interaction-checks", "Checks on held-out people", frame, note))
    if found.ranking:
        note = (
            "From the half that chose the pairs. The best of many often reaches 3 by chance alone."
        )
        height = style.rows_height(len(found.ranking[:10]))
        draw = partial(figures.draw_ranking, found)
        figure = Figure("interaction-ranking", "Candidate interactions", draw, note, height)
        blocks.append(Folded("How the pairs were ranked", [figure]))
    methods = [
        "Interactions were ranked on half of the people by their departure from an additive log "
        "hazard, and checked on the other half by regression with robust standard errors."
    ]
    return Section(
        "interactions",
        "Interactions",
        blocks,
        [" ".join(answers[:2])],
        methods * bool(found.checks),
    )
