"""The parts of `analyze`, in the order in which they run and stand in the report."""

from forwhom.study import (
    adjustment,
    assumptions,
    averages,
    groups,
    individual,
    participants,
    policies,
    responders,
    scans,
    sensitivity,
    shapes,
    variation,
)
from forwhom.study.part import Part

PARTS: tuple[Part, ...] = (
    participants.PART,
    averages.PART,
    shapes.SURVIVAL,
    shapes.ARMS,
    shapes.DOSE_RESPONSE,
    adjustment.PART,
    individual.PART,
    individual.TOO_SMALL,
    variation.PART,
    groups.PART,
    responders.PART,
    scans.PART,
    policies.PART,
    sensitivity.PART,
    assumptions.PART,
)
