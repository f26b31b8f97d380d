"""The hazard report's section on whether the model predicts."""

from functools import partial

import pandas as pd

from forwhom.core.estimate import Estimate
from forwhom.hazard.summary import FollowUp
from forwhom.hazard.validation import Validation
from forwhom.report import hazard_figures as figures
from forwhom.report.blocks import Block, Figure, Paragraph, Section, Table
from forwhom.report.hazard_terms import Terms
from forwhom.report.numbers import limits, number


def _verdict(gain: Estimate, other: str) -> str:
    if gain.lower > 0 or gain.upper < 0:
        return f"{'better' if gain.lower > 0 else 'worse'} than {other}"
    return f"not clearly different from {other}"


def section(validation: Validation, seen: FollowUp, terms: Terms) -> Section:
    gains, auc, ahead = validation.gains, validation.auc, terms.length(validation.horizon)
    answers = [
        f"On held-out people, the model was {_verdict(gains['constant'], 'a constant hazard')}, "
        f"and {_verdict(gains['proportional'], 'proportional hazards')}."
    ]
    names = {"boosted": "Boosted hazard", **figures.BASELINES}
    frame = pd.DataFrame(
        [
            (names[k], round(total, 1), gains.get(k), validation.concordance.get(k))
            for k, total in validation.log_likelihood.items()
        ],
        columns=["Model", "Log-likelihood", "Booster’s gain (95% CI)", "Concordance (95% CI)"],
    )
    some = f"{validation.folds_held_out} of " * (validation.folds_held_out < validation.n_folds)
    held = f"{some}{validation.n_folds} folds of people"
    note = (
        f"Higher is better. From {held}, each held out from fitting and tuning. Concordance is the "
        "chance that someone who had the event had a higher hazard than another then at risk."
    )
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
        "proportional-hazards model with a smooth baseline. AUC, Brier score and "
        "calibration were for landmark forecasts with covariates held, weighted by the inverse "
        "chance of remaining in follow-up given the covariates."
    ]
    return Section("performance", "Performance on new people", blocks, [" ".join(answers)], methods)


def _forecasts(validation: Validation, seen: FollowUp, terms: Terms) -> list[Block]:
    auc, calibration = validation.auc, validation.calibration
    ahead = terms.length(validation.horizon)
    frame = pd.DataFrame({terms.time: [f"{time:,.10g}" for time in auc.boosted]})
    for k, cause in enumerate(terms.causes):
        heading = f"Mean risk of {cause} (%)" if len(seen.events) > 1 else "Mean risk (%)"
        frame[heading] = [100 * seen.forecasts[time][k] for time in auc.boosted]
    frame["AUC (95% CI)"] = list(auc.boosted.values())
    frame["AUC, proportional hazards"] = [e.estimate for e in auc.proportional.values()]
    frame["Brier score"] = [e.estimate for e in validation.brier.boosted.values()]
    note = (
        "Each forecast is for those then at risk, and uses only what was known then. The AUC is "
        "the chance that someone who had the event got a higher forecast than someone who did not. "
        "The Brier score is the mean squared error of the risks, and lower is better."
    )
    blocks: list[Block] = [Table("forecasts", f"Forecasts for the next {ahead}", frame, note)]
    if len(validation.auc_over_time.boosted) > 1:
        note = (
            f"The forecast made at {terms.moment(min(auc.boosted))}, judged on the events up to "
            "each later time. Bands are pointwise 95% intervals."
        )
        draw = partial(figures.draw_over_time, validation.auc_over_time, time=terms.time)
        blocks.append(Figure("auc", "Discrimination over time", draw, note, 2.5))
    if calibration.observed:
        note = (
            "Forecasts from all landmarks, in groups. Above the line, risk was underestimated, as "
            "happens when covariates worsen within the horizon. Bars are 95% intervals."
        )
        draw = partial(figures.draw_calibration, calibration)
        blocks.append(Figure("calibration", f"Risk within {ahead}", draw, note, 3.0, 4.2))
    return blocks
