"""The hazard report: who was followed, whether the model predicts, and what it says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from forwhom.core.estimate import Estimate
from forwhom.hazard.interactions import Check, Interactions
from forwhom.hazard.levels import time_column
from forwhom.hazard.profiles import Line, Profile
from forwhom.hazard.summary import FollowUp
from forwhom.hazard.validation import Validation
from forwhom.report import hazard_figures as figures
from forwhom.report import style
from forwhom.report.blocks import Block, Bullets, Figure, Paragraph, Report, Section, Table
from forwhom.report.disclosure import Disclosure
from forwhom.report.numbers import interval, limits, listing, number, p_phrase, p_value, percent
from forwhom.report.wording import split_unit

_MOST_ROWS = 15


@dataclass(frozen=True)
class Terms:
    """The study's own words. `unit` is that of time, in the plural, or empty if unknown."""

    causes: tuple[str, ...]
    unit: str
    disclosure: Disclosure

    @classmethod
    def of(
        cls, event: str, causes: Sequence[str], stop: str, in_days: bool, disclosure: Disclosure
    ) -> Self:
        names = [cause if cause[:1].isalpha() else f"{event} = {cause}" for cause in causes]
        if causes[0].casefold() in ("1", "yes", "true") and causes[1:2] != ("2",):
            names[0] = "the event" if event.casefold() in ("event", "status") else event
        elif len(causes) == 1:
            names[0] = f"{event} = {causes[0]}"
        return cls(tuple(names), "days" if in_days else split_unit(stop)[1], disclosure)

    @property
    def time(self) -> str:
        return f"Time ({self.unit})" if self.unit else "Time"

    def length(self, amount: float) -> str:
        return f"{amount:,.10g} {self.unit or 'units of time'}"

    def moment(self, time: float) -> str:
        return self.length(time) if self.unit else f"time {time:,.10g}"

    def scale(self, rate: float) -> tuple[float, str]:
        """A round amount of time at risk in which a few events happen, and its name."""
        if self.unit == "days" and rate < 1e-3:
            return 365_250, "per 1,000 years at risk"
        per = 10.0 ** max(0, np.ceil(-np.log10(rate)))
        return per, f"per {self.length(per)} at risk" if per > 1 else "per unit of time at risk"


def report(
    model: Any,
    seen: FollowUp,
    validation: Validation,
    interactions: Interactions,
    timing: Profile,
    profiles: Sequence[Profile],
    terms: Terms,
) -> Report:
    predicts = validation.gains["constant"].lower > 0
    sections = [
        _follow_up(seen, terms),
        _performance(validation, seen, terms),
        _importance(model, predicts),
        _profiles(timing, profiles, seen, terms),
        _interactions(interactions),
        _limits(seen),
    ]
    facts = {
        "People": terms.disclosure.count(seen.n_subjects),
        "Events": _events(seen, terms),
        "Covariates": str(len(model.columns_)),
    }
    return Report(f"When is the risk of {terms.causes[0]} highest, and for whom?", sections, facts)


def _events(seen: FollowUp, terms: Terms) -> str:
    return terms.disclosure.count(seen.n_events, None if seen.is_recurrent else seen.n_subjects)


def _follow_up(seen: FollowUp, terms: Terms) -> Section:
    count, (per, per_text) = terms.disclosure.count, terms.scale(seen.rate.estimate)
    answer = f"There were {_events(seen, terms)} events in {count(seen.n_subjects)} people"
    text = "Each person was at risk only within their own rows."
    # A rate and the time at risk would give a hidden count away.
    if _events(seen, terms)[0].isdigit():
        answer += f", a {'weighted ' * seen.is_weighted}rate of {_stated(seen.rate.scaled(per))}"
        answer += f" {per_text}"
        text += f" That came to {terms.length(float(f'{seen.time_at_risk:.3g}'))} in all."
    if seen.n_rows == seen.n_subjects:
        text += " Every row was taken to be a different person: if that is wrong, give --id."
    if seen.is_recurrent:
        text += " People could have more than one event."
    blocks: list[Block] = [Paragraph(f"{answer}. {text}")]
    if not terms.unit:
        advice = "To name the unit of time, label the stop column: --label 'COLUMN=time (days)'."
        blocks.append(Paragraph(advice, kind="note"))
    if len(seen.events) > 1:
        ends = dict(zip(terms.causes, seen.events.values(), strict=True))
        ends |= {} if seen.is_recurrent else {"no event": seen.n_subjects - sum(ends.values())}
        frame = pd.DataFrame(ends.items(), columns=["Outcome", "Count"])
        note = "The first is the event of interest. Each competing cause has a model of its own."
        blocks.append(Table("causes", "Events by cause", frame, note, counts=["Count"]))
    if seen.left_out:
        reasons = [(reason.capitalize(), n) for reason, n in seen.left_out.items()]
        frame = pd.DataFrame([("Analysed", seen.n_rows), *reasons], columns=["Rows", "Count"])
        blocks.append(Table("rows", "Rows analysed and left out", frame, counts=["Count"]))
    method = "Covariates were taken as known at the start of each interval, and carried forward."
    return Section("follow-up", "Follow-up", blocks, [f"{answer}."], [method])


def _stated(estimate: Estimate) -> str:
    return interval(estimate).replace("(", "(95% CI ")


def _verdict(gain: Estimate, other: str) -> str:
    if gain.lower > 0 or gain.upper < 0:
        return f"{'better' if gain.lower > 0 else 'worse'} than {other}"
    return f"not clearly different from {other}"


def _performance(validation: Validation, seen: FollowUp, terms: Terms) -> Section:
    gains, auc, ahead = validation.gains, validation.auc, terms.length(validation.auc.horizon)
    answers = [
        f"On held-out people, the model was {_verdict(gains['constant'], 'a constant hazard')}, "
        f"and {_verdict(gains['proportional'], 'proportional hazards')}."
    ]
    names = {"boosted": "Boosted hazard", **figures.BASELINES}
    rows = [(names[k], round(v, 1), gains.get(k)) for k, v in validation.log_likelihood.items()]
    frame = pd.DataFrame(rows, columns=["Model", "Log-likelihood", "Booster’s gain (95% CI)"])
    some = f"{validation.folds_held_out} of " * (validation.folds_held_out < validation.n_folds)
    held = f"{some}{validation.n_folds} folds of people"
    note = f"Higher is better. Summed over {held}, each held out from fitting and tuning."
    blocks: list[Block] = [Paragraph(answers[0]), Table("likelihood", "Held-out fit", frame, note)]
    if not auc.boosted:
        text = f"Too few events fell within {ahead} of any landmark to judge forecasts of risk."
        blocks.append(Paragraph(f"{text} Try a longer --horizon, or other --landmarks."))
    else:
        (time, first), *_ = auc.boosted.items()
        answers.append(
            f"Forecasts made at {terms.moment(time)} for the next {ahead} had an AUC of "
            f"{number(first.estimate, 2)} (95% CI {limits(first, 2)}), where 0.5 is chance."
        )
        blocks += _forecasts(validation, seen, terms)
    methods = [
        f"Performance was judged on {held} in turn, beside a constant hazard and a ridge "
        "proportional-hazards model with a piecewise-constant baseline. AUC and calibration were "
        "for landmark forecasts with covariates held, weighted for loss to follow-up."
    ]
    return Section("performance", "Performance on new people", blocks, answers, methods)


def _forecasts(validation: Validation, seen: FollowUp, terms: Terms) -> list[Block]:
    auc, calibration = validation.auc, validation.calibration
    ahead = terms.length(auc.horizon)
    frame = pd.DataFrame({terms.time: [f"{time:,.10g}" for time in auc.boosted]})
    for k, cause in enumerate(terms.causes):
        heading = f"Mean risk of {cause} (%)" if len(seen.events) > 1 else "Mean risk (%)"
        frame[heading] = [100 * seen.forecasts[time][k] for time in auc.boosted]
    frame["AUC (95% CI)"] = list(auc.boosted.values())
    frame["AUC, proportional hazards"] = [e.estimate for e in auc.proportional.values()]
    note = (
        "Each forecast is for those then at risk, and uses only what was known then. The AUC is "
        "the chance that someone who had the event got a higher forecast than someone who did not."
    )
    blocks: list[Block] = [Table("forecasts", f"Forecasts for the next {ahead}", frame, note)]
    if len(auc.boosted) > 1:
        draw = partial(figures.draw_auc, auc, time=terms.time)
        blocks.append(
            Figure("auc", "Discrimination over time", draw, "Bars are 95% intervals.", 2.3)
        )
    if calibration.observed:
        note = (
            "Forecasts from all landmarks, in groups. Above the line, risk was underestimated, as "
            "happens when covariates worsen within the horizon. Bars are 95% intervals."
        )
        draw = partial(figures.draw_calibration, calibration)
        blocks.append(Figure("calibration", f"Risk within {ahead}", draw, note, 3.0, 4.2))
    return blocks


def _importance(model: Any, predicts: bool) -> Section:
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
    return Section("importance", "What matters", blocks, [answer] * predicts, _fitting(model))


def _fitting(model: Any) -> list[str]:
    trees = f"{model.n_trees_} trees of depth {model.max_depth_}" if model.n_trees_ else "no trees"
    curved = model.recipe_.from_curves and model.importance_.any()
    start = "additive smooth curves" if curved else "a constant"
    chosen = ", as chosen by cross-validation over people" if len(model.tuning_) else ""
    return [
        "The log hazard was boosted on the exact likelihood for time-varying covariates (Wang and "
        f"others, 2020), from {start}, with {trees}{chosen}."
    ]


def _when(line: Line, terms: Terms, per: float, per_text: str) -> str:
    peak, trough = line.hazard.argmax(), line.hazard.argmin()
    first, last = map(terms.moment, line.values[[0, -1]])
    span = f"From {first} to {last}, with covariates held fixed, the hazard"
    if line.lower[peak] <= line.upper[trough]:
        return f"{span} did not clearly change."
    high, low = (terms.moment(float(f"{line.values[k]:.3g}")) for k in (peak, trough))
    most, least = (number(per * line.hazard[k]) for k in (peak, trough))
    highest = f"highest near {high} ({most} events {per_text})"
    return f"{span} was {highest} and lowest near {low} ({least})."


def _profiles(timing: Profile, others: Sequence[Profile], seen: FollowUp, terms: Terms) -> Section:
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


def _interactions(found: Interactions) -> Section:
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
        blocks.append(Figure("interaction-ranking", "Candidate interactions", draw, note, height))
    methods = [
        "Interactions were ranked on half of the people by their departure from an additive log "
        "hazard, and checked on the other half by regression with robust standard errors."
    ]
    return Section(
        "interactions", "Interactions", blocks, answers[:2], methods * bool(found.checks)
    )


def _limits(seen: FollowUp) -> Section:
    items = [
        "These are associations. Changing a covariate need not change the risk as a curve does.",
        "Every covariate must have been known when its row began. One that was recorded later, or "
        "because of the event, makes the model look better than it is.",
        "Loss to follow-up is taken to be unrelated to risk: given the covariates for the model, "
        "and altogether for AUC and calibration.",
    ]
    if len(seen.events) == 1:
        items.append(
            "No competing cause was named. If other events, such as other deaths, end follow-up, "
            "then forecast risks are those of a world without them, and are too high."
        )
    answer = "These are associations and forecasts, not the effects of changing a covariate."
    return Section("limits", "What this cannot show", [Bullets(items)], [answer])
