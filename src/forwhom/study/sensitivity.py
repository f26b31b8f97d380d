"""Hidden confounding: how strong it would have to be to overturn the average effect."""

from dataclasses import dataclass
from typing import Any

from forwhom.core.seeds import derive
from forwhom.effects.sensitivity import Sensitivity, hidden_confounding
from forwhom.effects.yardsticks import with_benchmarks
from forwhom.report import sensitivity as report
from forwhom.report.blocks import Section
from forwhom.report.wording import Wording
from forwhom.study.options import AnalyzeOptions
from forwhom.study.stage import Sample


@dataclass(frozen=True, eq=False)
class HiddenConfounding:
    """A `randomised` study gave its chance of treatment, and has no confounder to benchmark."""

    result: Sensitivity
    randomised: bool

    def to_dict(self) -> dict[str, Any]:
        result, e_values = self.result, self.result.e_values
        return {
            "e_value": e_values and e_values.estimate,
            "e_value_of_limit": e_values and e_values.limit,
            "robustness_value": result.robustness,
            "robustness_value_of_limit": result.robustness_of_limit,
            "benchmarks": [vars(each) for each in result.benchmarks],
        }

    def sections(self, wording: Wording) -> list[Section]:
        return [report.section(self.result, self.randomised, wording)]


def run(sample: Sample, options: AnalyzeOptions) -> HiddenConfounding:
    """`sample` is everyone analysed, with the scores of one arm against the reference."""
    target, randomised = options.target or "all", isinstance(options.propensity, float)
    result = hidden_confounding(sample.scores, target)
    if not randomised:
        work = (derive(options.seed, "sensitivity"), options.jobs)
        result = with_benchmarks(result, sample.cohort.features, sample.scores, target, *work)
    return HiddenConfounding(result, randomised)
