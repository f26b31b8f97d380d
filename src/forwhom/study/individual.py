"""The model's effect for each person."""

from dataclasses import dataclass

import numpy as np

from forwhom.data.features import Column
from forwhom.report import framing
from forwhom.report.blocks import Section
from forwhom.report.individual import individual_section
from forwhom.study.analysis import Analysis, is_split
from forwhom.study.part import Entries, Part


@dataclass(frozen=True, eq=False)
class Individual:
    """`effects` is people by contrasts."""

    effects: np.ndarray
    importance: dict[Column, float]


def run(analysis: Analysis) -> Individual:
    model = analysis.model
    effects = [each.effects_["estimate"] for each in model.arm_models_.values() or [model]]
    importance = zip(model.columns_, model.feature_importances_, strict=True)
    return Individual(np.column_stack(effects), dict(importance))


def sections(found: Individual, analysis: Analysis) -> list[Section]:
    design = analysis.adjusted.targeted.cohort.design
    importance = {column.label: share for column, share in found.importance.items()}
    section = individual_section(found.effects, design.weights, importance, analysis.wording)
    return [framing.with_split(section, design, analysis.options.test_after)]


def entries(found: Individual, analysis: Analysis) -> Entries:
    return {"importance": {column.name: share for column, share in found.importance.items()}}


PART = Part("individual", run, sections, entries, is_split, {"importance": {}})
