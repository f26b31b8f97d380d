"""Tables of treatment over time, read without the checks of a whole study."""

import numpy as np

from forwhom.cohort.follow_up import read_spells
from forwhom.cohort.spell_roles import SpellRoles
from forwhom.strategies.time_zero import Entrants


def entrants_of(table, eligible=None, **roles):
    """The rows must be in order of person and time."""
    roles = SpellRoles("stop", "event", "id", "start", exclude=["treated"], **roles)
    if table.event.max() > 1:
        roles = SpellRoles(**vars(roles) | {"cause": 1})
    spells, nobody = read_spells(table, roles), np.zeros(len(table), bool)
    eligible = ~nobody if eligible is None else eligible
    return Entrants.of(spells, spells.features, table.treated.to_numpy(float), eligible, nobody)
