"""Does the effect vary? The verdict, with the checks of a fitted model that stand beside it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from forwhom.cohort.indicators import Indicators
from forwhom.core.design import Design
from forwhom.core.result import Result
from forwhom.effects.curves import TargetingCurves, targeting_curves
from forwhom.effects.heterogeneity import (
    MIN_PEOPLE,
    Calibration,
    Projection,
    calibration,
    linear_projection,
    sequential_effects,
)
from forwhom.report import for_whom
from forwhom.report import variation as report
from forwhom.report.blocks import Section
from forwhom.report.groups import as_dict
from forwhom.report.wording import Wording
from forwhom.study.analysis import Analysis
from forwhom.study.leading import leading_modifiers
from forwhom.study.part import for_each_contrast
from forwhom.study.stage import Stage
from forwhom.subgroups.profiles import Quintiles, effect_quintiles
from forwhom.subgroups.verdict import Verdict

# What a projection can bear: in all, for each term, and in memory.
MOST_TERMS, PEOPLE_PER_TERM, MOST_CELLS = 60, 25, 15_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Variation(Result):
    """The study's one `verdict`, and one contrast's checks. A study with no split has no checks.

    `selected` says that the projection could not take every modifier.
    """

    verdict: Verdict
    wording: Wording
    calibration: Calibration | None = None
    projection: Projection | None = None
    curves: TargetingCurves | None = None
    quintiles: Quintiles | None = None
    selected: bool = False

    @property
    def p_value(self) -> float | None:
        return self.verdict.p_value

    @property
    def confirmed(self) -> bool:
        return self.verdict.confirmed

    def to_frame(self) -> pd.DataFrame:
        return self.verdict.to_frame()

    def __repr__(self) -> str:
        return for_whom.headline(self.verdict)

    def to_dict(self) -> dict[str, Any]:
        entry = for_whom.entries(self.verdict, self.wording)["heterogeneity"]
        if not (self.calibration and self.projection and self.curves and self.quintiles):
            return entry
        curves = {k: self.curves.curve(k).reset_index().to_dict("records") for k in ("toc", "qini")}
        return {
            **entry,
            "calibration": {**vars(self.calibration), "p_value": self.calibration.p_value},
            "projection": self.projection.to_frame().to_dict("index"),
            "curves": {**curves, "autoc": self.curves.autoc, "qini_area": self.curves.qini_area},
            "quintiles": {
                **as_dict(self.quintiles.effects),
                "predicted": self.quintiles.predicted,
                "profile": self.quintiles.means.to_dict("index"),
            },
        }

    def sections(self, wording: Wording) -> list[Section]:
        if not (self.calibration and self.projection and self.curves and self.quintiles):
            return []
        return [
            report.section(
                self.calibration,
                self.projection,
                self.curves,
                self.quintiles,
                self.selected,
                wording,
            )
        ]


def run(analysis: Analysis) -> Variation:
    verdict, wording = analysis.found["verdict"], replace(analysis, arm=None).wording
    if analysis.split is None:
        return Variation(verdict, wording)
    stage = analysis.stage
    whole, held, options = stage.whole, stage.confirmation, stage.options
    seed, sign = stage.seed("variation"), stage.benefit_sign
    effects, folds = sequential_effects(
        whole.scores, whole.cohort.features, whole.modifiers.names, seed=seed, n_jobs=options.jobs
    )
    predicted = stage.effect_models[0].predict(held.cohort.features)
    settings: dict[str, Any] = {"correction": options.correction, "seed": seed}
    ranked = (whole.scores, whole.modifiers, effects, folds, whole.cohort.outcome.better)
    names = _projected(stage)
    selected = names != whole.modifiers.names
    sample, least = held if selected else whole, max(options.min_cell, MIN_PEOPLE)
    return Variation(
        verdict,
        wording,
        calibration(held.scores, predicted),
        linear_projection(
            sample.scores, sample.modifiers.select(names), min_size=least, **settings
        ),
        targeting_curves(sign * held.scores.effect, sign * predicted, held.scores.design, least),
        effect_quintiles(*ranked, min_size=options.min_cell, **settings),
        selected,
    )


def _projected(stage: Stage) -> list[str]:
    """Every modifier if the study has room, or else the leading ones that half has room for."""

    def room(design: Design) -> float:
        most = min(MOST_TERMS, len(design) / PEOPLE_PER_TERM, MOST_CELLS / len(design))
        return min(most, design.degrees_of_freedom() / 3)

    features = stage.whole.modifiers
    terms = np.bincount(Indicators.fit(features, True).source, minlength=len(features.names))
    if terms.sum() <= room(stage.whole.scores.design):
        return features.names
    names, left = [], max(room(stage.confirmation.scores.design), 1)
    for name in leading_modifiers(stage):
        if (width := terms[features.position(name)]) <= left:
            names.append(name)
            left -= width
    return names


PART = for_each_contrast(
    "heterogeneity", run, lambda each: each.found["verdict"] is not None, {"p_value": None}
)
