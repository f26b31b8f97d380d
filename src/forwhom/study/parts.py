"""The parts of `analyze`, in the order in which they run and stand in the report."""

from forwhom.study import (
    adjustment,
    assumptions,
    averages,
    events,
    for_whom,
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
    events.SURVIVAL,
    events.RATES,
    shapes.ARMS,
    shapes.DOSE_RESPONSE,
    adjustment.PART,
    individual.PART,
    for_whom.TOO_SMALL,
    for_whom.PART,
    groups.PART,
    variation.PART,
    responders.PART,
    scans.PART,
    policies.PART,
    sensitivity.PART,
    assumptions.PART,
)
