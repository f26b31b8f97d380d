"""What a time to event, several arms or a dose adds to the average effect."""

from dataclasses import dataclass
from typing import cast

from forwhom.adjust.arms import ArmComparison, compare_arms
from forwhom.adjust.dose_response import DoseResponse, dose_response
from forwhom.adjust.dose_scorer import DoseScorer
from forwhom.adjust.response import TimeToEvent
from forwhom.adjust.survival_curves import SurvivalCurves, survival_curves
from forwhom.core.seeds import derive
from forwhom.report import arms, dose, survival
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part


@dataclass(frozen=True, eq=False)
class Shapes:
    """Each is None in a study that it does not apply to."""

    survival: SurvivalCurves | None
    arms: ArmComparison | None
    dose_response: DoseResponse | None


def _has_curves(analysis: Analysis) -> bool:
    scorer = analysis.adjusted.scorer
    return isinstance(scorer.response, TimeToEvent) and bool(scorer.people.treatment.arms)


def _curves(analysis: Analysis) -> SurvivalCurves:
    adjusted, sample = analysis.adjusted, analysis.sample
    forecasts = cast(TimeToEvent, adjusted.scorer.response).forecasts.take(adjusted.kept)
    seed = derive(analysis.options.seed, "curves")
    return survival_curves(sample.cohort, sample.scores, forecasts, analysis.target, seed)


def _curves_entries(curves: SurvivalCurves, analysis: Analysis) -> Entries:
    differences = dict(zip(curves.arms[1:], curves.at_horizon, strict=True))
    return {"survival": {"horizon": curves.times[-1], "at_horizon": differences}}


def _pairs(analysis: Analysis) -> ArmComparison:
    sample, options = analysis.sample, analysis.options
    seed = derive(options.seed, "arms")
    return compare_arms(sample.scores, sample.cohort.treatment.arms, options.correction, seed)


def _pairs_entries(found: ArmComparison, analysis: Analysis) -> Entries:
    pairs = found.to_frame().rename_axis(["arm", "against"]).reset_index()
    return {"pairs": {"p_value": found.p_value, "contrasts": pairs.to_dict("records")}}


SURVIVAL = Part(
    "survival",
    _curves,
    lambda curves, each: [survival.section(curves, each.wording, each.options.horizon is None)],
    _curves_entries,
    _has_curves,
)
ARMS = Part(
    "pairs",
    _pairs,
    lambda found, analysis: [arms.section(found, analysis.wording)],
    _pairs_entries,
    lambda analysis: analysis.n_contrasts > 1,
)
DOSE_RESPONSE = Part(
    "dose_response",
    lambda analysis: dose_response(cast(DoseScorer, analysis.adjusted.scorer)),
    lambda curve, analysis: [dose.section(curve, analysis.wording)],
    lambda curve, analysis: {"dose_response": curve.to_frame().reset_index().to_dict("records")},
    lambda analysis: isinstance(analysis.adjusted.scorer, DoseScorer),
)
