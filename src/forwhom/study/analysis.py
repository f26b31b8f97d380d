"""What every part of a study starts from."""

from dataclasses import dataclass, field, replace
from typing import Any

from forwhom.adjust.scores import Target
from forwhom.core.estimate import ALPHA
from forwhom.report.population import with_population
from forwhom.report.wording import Wording
from forwhom.study.options import AnalyzeOptions
from forwhom.study.prepare import Adjusted
from forwhom.study.stage import Sample, Stage


@dataclass(frozen=True, eq=False)
class Analysis:
    """The scored people and, unless the study is `too_small`, its split and its effect `model`.

    `found` has the result of each part that has run, by name, or None where it did not apply.
    `arm` is set where a part looks at one contrast. `labels` is the index of the user's table.
    The primary outcome's analysis holds those of the `others`, and of the negative `controls`.
    """

    options: AnalyzeOptions
    adjusted: Adjusted
    too_small: str | None = None
    split: Stage | None = None
    model: Any = None
    found: dict[str, Any] = field(default_factory=dict)
    arm: int | None = None
    labels: Any = None
    others: dict[str, Analysis] = field(default_factory=dict)
    controls: dict[str, Analysis] = field(default_factory=dict)
    is_primary: bool = True

    def __repr__(self) -> str:
        return f"<Analysis of {self.options.outcome!r}>"

    @property
    def outcomes(self) -> dict[str, Analysis]:
        return {self.options.outcome: self, **self.others}

    def contrasts(self) -> list[Analysis]:
        """The analysis of each arm against the reference, or of a dose."""
        return [replace(self, arm=arm) for arm in range(1, self.n_contrasts + 1)]

    @property
    def n_contrasts(self) -> int:
        return max(len(self.adjusted.whole.cohort.treatment.arms) - 1, 1)

    @property
    def alpha(self) -> float:
        """One contrast's share of the 5%."""
        return ALPHA / self.n_contrasts

    @property
    def target(self) -> Target:
        return self.options.target or "all"

    @property
    def is_trial(self) -> bool:
        return self.options.propensity is not None

    @property
    def sample(self) -> Sample:
        """Everyone who is analysed."""
        return self.adjusted.whole.contrast(self.arm) if self.arm else self.adjusted.whole

    @property
    def stage(self) -> Stage:
        """The split, for a part that applies only where there is one."""
        assert self.split is not None
        return self.split.contrast(self.arm) if self.arm else self.split

    @property
    def wording(self) -> Wording:
        wording = Wording.of(self.adjusted.whole.cohort, self.options.min_cell)
        wording = with_population(wording, self.target, self.adjusted.exclusions)
        if controls := self.found.get("controls"):
            doubts = tuple(self.controls[name].wording.outcome for name in controls.alarms)
            wording = replace(wording, doubted_by=doubts)
        return wording.contrast(self.arm) if self.arm else wording


def is_split(analysis: Analysis) -> bool:
    return analysis.split is not None
