"""Hidden confounding: how strong it would have to be to overturn the average effect."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from forwhom.core.result import Result
from forwhom.core.seeds import derive
from forwhom.effects.benchmarking import with_benchmarks
from forwhom.effects.sensitivity import EValues, Sensitivity, hidden_confounding
from forwhom.report import sensitivity as report
from forwhom.report.blocks import Section
from forwhom.report.wording import Wording
from forwhom.study.analysis import Analysis
from forwhom.study.events import own_ratio
from forwhom.study.part import for_each_contrast


@dataclass(frozen=True, eq=False, repr=False)
class HiddenConfounding(Result):
    """A `randomised` study gave its chance of treatment, and has no confounder to benchmark."""

    result: Sensitivity
    randomised: bool

    def to_frame(self) -> pd.DataFrame:
        return self.result.to_frame()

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
        return [] if self.randomised else [report.section(self.result, wording)]


def run(analysis: Analysis, benchmarks: bool = True) -> HiddenConfounding:
    sample, options, target = analysis.sample, analysis.options, analysis.target
    randomised = isinstance(options.propensity, float)
    result = hidden_confounding(sample.scores, target)
    if analysis.found.get("survival") or analysis.found.get("rates"):
        ratio = own_ratio(analysis)
        result = replace(result, e_values=EValues.of(ratio) if ratio else None)
    if benchmarks and not randomised:
        features, seed = sample.cohort.features, derive(options.seed, "sensitivity")
        result = with_benchmarks(result, features, sample.scores, target, seed, options.jobs)
    return HiddenConfounding(result, randomised)


PART = for_each_contrast("sensitivity", run)
# A benchmark refits the models of one decision, which would say nothing of a series of them.
WITHOUT_BENCHMARKS = for_each_contrast("sensitivity", lambda analysis: run(analysis, False))
