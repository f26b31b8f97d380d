"""The stress tests that refit the effect model: placebos, fresh splits, and a subset left out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort import coding
from forwhom.cohort.cohort import Cohort
from forwhom.core.errors import InputError
from forwhom.core.estimate import Estimate
from forwhom.core.parallel import parallel_map
from forwhom.core.seeds import generator
from forwhom.effects.stress import Repeats, placebo, retest
from forwhom.files.columns import require_columns
from forwhom.report.disclosure import Count
from forwhom.study.prepare import split, too_small
from forwhom.study.stage import Sample, Stage


@dataclass(frozen=True, eq=False)
class LeftOut:
    """The ranking's test without the people that `text` names: `count` `of` those observed."""

    text: str
    count: int
    of: int
    qini: Estimate

    def to_dict(self) -> dict[str, Any]:
        return {"subset": self.text, "n": Count(self.count, self.of), "qini": self.qini}


def placebos(stage: Stage) -> Repeats:
    halves = [_two_arms(each) for each in (stage.discovery, stage.confirmation)]

    def one(repeat: int) -> Estimate:
        rng = generator(stage.seed("placebo"), repeat)
        return _retest(stage, *(replace(each, scores=placebo(each.scores, rng)) for each in halves))

    repeats = range(stage.options.stress)
    return Repeats(tuple(parallel_map(one, repeats, stage.options.jobs, "Trying placebos")))


def fresh_splits(stage: Stage) -> Repeats:
    """Each repeat fits its outcome models and its effect model on its own discovery half."""
    whole = _two_arms(stage.whole)

    def one(repeat: int) -> Estimate:
        changes = {"seed": stage.seed("fresh split", repeat), "test_after": None}
        again = split(pd.DataFrame(), stage.options.model_copy(update=changes), whole)
        return _retest(stage, again.discovery, again.confirmation)

    repeats = range(stage.options.stress)
    return Repeats(tuple(parallel_map(one, repeats, stage.options.jobs, "Splitting afresh")))


def left_out(stage: Stage, text: str) -> LeftOut:
    cohort = stage.whole.cohort
    name, level = _subset(cohort, text)
    named = _is_in(cohort, name, level)
    if reason := too_small(cohort.take(~named)) if not named.all() else "nobody":
        raise InputError(f"Without {text}, the study has {reason}. Leave out a smaller subset.")
    halves = (stage.discovery, stage.confirmation)
    kept = [~_is_in(each.cohort, name, level) for each in halves]
    if min(rows.mean() for rows in kept) < 0.1:
        raise InputError(
            f"Nearly all of one half of the study has {text}. Leave out another subset."
        )
    qini = _retest(stage, *(each.take(rows) for each, rows in zip(halves, kept, strict=True)))
    seen = cohort.outcome.observed
    return LeftOut(f"{name} = {level}", int(np.sum(named & seen)), int(seen.sum()), qini)


def _retest(stage: Stage, discovery: Sample, confirmation: Sample) -> Estimate:
    learn, judge = ((each.modifiers, each.scores) for each in (discovery, confirmation))
    return retest(stage.effect_models[0], learn, judge, stage.benefit_sign)


def _two_arms(sample: Sample) -> Sample:
    """The people of a contrast's own two arms, as a study of their own."""
    if sample.scores.in_contrast.all():
        return sample
    sample = sample.take(sample.scores.in_contrast)
    cohort, scores = sample.cohort, sample.scores.on_their_own()
    treatment = replace(cohort.treatment, arms=scores.arms, values=scores.received)
    return replace(sample, cohort=replace(cohort, treatment=treatment), scores=scores)


def _column(cohort: Cohort, name: str) -> pd.Series:
    features = cohort.features if name in cohort.features.names else cohort.groups
    return features.select([name]).to_frame()[name]


def _subset(cohort: Cohort, text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise InputError(f"--leave-out is {text!r}. Write COLUMN=VALUE, as in emergency=1.")
    try:
        require_columns([*cohort.features.names, *cohort.groups.names], [name])
    except InputError as error:
        raise InputError(f"--leave-out needs one of the covariates or groups. {error}") from None
    return name, coding.find_level(_column(cohort, name), value, "--leave-out")


def _is_in(cohort: Cohort, name: str, level: str) -> np.ndarray:
    return coding.flags(_column(cohort, name), level) == 1
