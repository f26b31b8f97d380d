"""The parts of `analyze`, in the order in which they run and stand in the report."""

from forwhom.study import (
    adjustment,
    assumptions,
    averages,
    controls,
    events,
    for_whom,
    groups,
    individual,
    outcomes,
    participants,
    policies,
    responders,
    scans,
    sensitivity,
    shapes,
    trust,
    variation,
)
from forwhom.study.part import Part, primary_only

_OF_THE_PRIMARY: tuple[Part, ...] = (
    individual.PART,
    for_whom.TOO_SMALL,
    for_whom.PART,
    groups.PART,
    variation.PART,
    responders.PART,
    scans.PART,
    policies.PART,
    outcomes.PART,
    adjustment.PART,
    sensitivity.PART,
    controls.PART,
    trust.PART,
    assumptions.PART,
)
PARTS: tuple[Part, ...] = (
    participants.PART,
    averages.PART,
    events.SURVIVAL,
    events.RATES,
    shapes.ARMS,
    shapes.DOSE_RESPONSE,
    *map(primary_only, _OF_THE_PRIMARY),
)
