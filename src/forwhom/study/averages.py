"""The average effect of each arm against the reference, with the figures that stand beside it."""

from dataclasses import dataclass
from typing import Any

from forwhom.adjust.average import AverageEffect, average_effect, crude_slope
from forwhom.adjust.kaplan_meier import restricted_mean
from forwhom.adjust.nuisance import fit_scores
from forwhom.adjust.scores import Scores
from forwhom.cohort.cohort import Cohort
from forwhom.core.estimate import Estimate
from forwhom.core.seeds import derive
from forwhom.study.options import AnalyzeOptions
from forwhom.study.prepare import Adjusted
from forwhom.study.stage import Sample


@dataclass(frozen=True, eq=False)
class Averages:
    """`effect.adjusted` is the headline. `crude` is for everyone with an outcome.

    `extrapolated` is the estimate in everyone where poor overlap left some out of the headline.
    `complete_case` ignores people whose outcome is missing, where there are any.
    """

    crude: Estimate
    effect: AverageEffect
    extrapolated: Estimate | None
    complete_case: Estimate | None

    def to_dict(self) -> dict[str, Any]:
        beside = {"extrapolated": self.extrapolated, "complete_case": self.complete_case}
        return {"crude": self.crude, **self.effect.to_dict(), **beside}


def run(adjusted: Adjusted, options: AnalyzeOptions) -> tuple[Averages, ...]:
    """One for each arm after the reference."""
    everyone, whole, target = adjusted.everyone, adjusted.whole, options.target or "all"
    complete = _complete_case_scores(whole.cohort, options)
    return tuple(
        Averages(
            _crude(everyone, arm),
            average_effect(
                whole.scores.contrast(arm), target, whole.cohort.outcome.kind == "binary"
            ),
            everyone.scores.contrast(arm).average(target) if adjusted.is_trimmed else None,
            complete.contrast(arm).average(target) if complete else None,
        )
        for arm in range(1, whole.scores.n_arms)
    )


def _crude(sample: Sample, arm: int) -> Estimate:
    outcome, design = sample.cohort.outcome, sample.cohort.design
    received, timed = sample.scores.received, outcome.kind == "time"
    if sample.scores.is_dose:
        return crude_slope(sample.scores.outcome if timed else outcome.values, received, design)
    rows = [outcome.observed & (received == k) for k in (0, arm)]
    (base, base_error), (mean, error) = (
        restricted_mean(outcome, design, each) if timed else design.linearize(outcome.values, each)
        for each in rows
    )
    return sample.scores.estimate(mean - base, error - base_error, (0, arm), rows[0] | rows[1])


def _complete_case_scores(cohort: Cohort, options: AnalyzeOptions) -> Scores | None:
    if cohort.outcome.observed.all():
        return None
    seen = cohort.take(cohort.outcome.observed)
    sample = (seen.features, seen.treatment, seen.outcome, seen.design)
    return fit_scores(*sample, seed=derive(options.seed, "complete cases"), n_jobs=options.jobs)
