"""What a time to event, several arms or a dose adds to the average effect."""

from dataclasses import dataclass
from typing import Any

from forwhom.adjust.arms import ArmComparison, compare_arms
from forwhom.adjust.dose_response import DoseResponse, dose_response
from forwhom.adjust.survival_curves import SurvivalCurves, survival_curves
from forwhom.core.seeds import derive
from forwhom.report import arms, dose, survival
from forwhom.report.blocks import Section
from forwhom.report.wording import Wording
from forwhom.study.options import AnalyzeOptions
from forwhom.study.prepare import Adjusted, adjuster_of


@dataclass(frozen=True, eq=False)
class Shapes:
    """Each is None in a study that it does not apply to."""

    survival: SurvivalCurves | None
    arms: ArmComparison | None
    dose_response: DoseResponse | None
    horizon_was_chosen: bool

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if curves := self.survival:
            differences = dict(zip(curves.arms[1:], curves.at_horizon, strict=True))
            found["survival"] = {"horizon": curves.times[-1], "at_horizon": differences}
        if self.arms:
            pairs = self.arms.to_frame().rename_axis(["arm", "against"]).reset_index()
            found["pairs"] = {"p_value": self.arms.p_value, "contrasts": pairs.to_dict("records")}
        if self.dose_response:
            found["dose_response"] = self.dose_response.to_frame().reset_index().to_dict("records")
        return found

    def sections(self, wording: Wording) -> list[Section]:
        found = []
        if self.survival:
            found.append(survival.section(self.survival, wording, self.horizon_was_chosen))
        if self.arms:
            found.append(arms.section(self.arms, wording))
        if self.dose_response:
            found.append(dose.section(self.dose_response, wording))
        return found


def run(adjusted: Adjusted, options: AnalyzeOptions, outcome_model: Any = None) -> Shapes:
    cohort, scores, target = adjusted.whole.cohort, adjusted.whole.scores, options.target or "all"
    curves = pairs = response = None
    if scores.is_dose:
        response = dose_response(adjuster_of(cohort, options, "everyone"), scores, outcome_model)
    elif adjusted.forecasts:
        seed = derive(options.seed, "curves")
        curves = survival_curves(cohort, scores, adjusted.forecasts, target, seed)
    if scores.n_arms > 2:
        seed = derive(options.seed, "arms")
        pairs = compare_arms(scores, cohort.treatment.arms, options.correction, seed)
    return Shapes(curves, pairs, response, options.horizon is None)
