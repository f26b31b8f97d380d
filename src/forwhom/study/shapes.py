"""What several arms, or a dose, add to the average effect."""

from dataclasses import dataclass
from typing import cast

from forwhom.adjust.arms import ArmComparison, compare_arms
from forwhom.adjust.dose_response import DoseResponse, dose_response
from forwhom.adjust.dose_scorer import DoseScorer
from forwhom.adjust.survival_curves import SurvivalCurves
from forwhom.core.seeds import derive
from forwhom.report import arms, dose
from forwhom.study.analysis import Analysis
from forwhom.study.part import Entries, Part


@dataclass(frozen=True, eq=False)
class Shapes:
    """Each is None in a study that it does not apply to."""

    survival: SurvivalCurves | None
    arms: ArmComparison | None
    dose_response: DoseResponse | None


def _pairs(analysis: Analysis) -> ArmComparison:
    sample, options = analysis.sample, analysis.options
    seed = derive(options.seed, "arms")
    return compare_arms(sample.scores, sample.cohort.treatment.arms, options.correction, seed)


def _pairs_entries(found: ArmComparison, analysis: Analysis) -> Entries:
    pairs = found.to_frame().rename_axis(["arm", "against"]).reset_index()
    return {"pairs": {"p_value": found.p_value, "contrasts": pairs.to_dict("records")}}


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
