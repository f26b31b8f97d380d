"""How often negative controls raise an alarm: in sound studies, and with a hidden confounder."""

import argparse

import numpy as np
import pandas as pd
from harness import publish
from scipy.special import expit

from forwhom.data.random_parts import random_function
from forwhom.data.random_studies import FAMILIES, FIRST_SEALED_SEED
from forwhom.effects.negative_controls import judge_controls
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions
from forwhom.study.outcome_list import OutcomeList

KINDS, PEOPLE = ("linear", "bent", "intricate"), 1000


def alarm(seed, hidden):
    """Two controls, an amount and an event. A hidden cause has a log odds ratio of `hidden`."""
    rng = np.random.default_rng(seed)
    people = FAMILIES[KINDS[seed % len(KINDS)]](rng, PEOPLE)
    frail, chance = rng.normal(size=PEOPLE), people.propensity[:PEOPLE]
    treated = rng.random(PEOPLE) < expit(np.log(chance / (1 - chance)) + hidden * frail)
    risk = expit(random_function(rng, people.x[:PEOPLE], 3) + 0.7 * frail - 1)
    table = people.table[:PEOPLE].assign(
        w=treated * 1,
        amount=people.prognosis[:PEOPLE] + 0.5 * frail + rng.normal(size=PEOPLE),
        event=(rng.random(PEOPLE) < risk) * 1,
    )
    roles = {"treatment": "w", "outcome": "amount,event", "better": "lower", "jobs": 1}
    listed = OutcomeList.of(AnalyzeOptions.parse(roles | {"covariates": "all"}), table)
    cohorts, scores, scorer = listed.cohorts(table), {}, None
    for options in (listed.primary, *listed.others.values()):
        adjusted = prepare.adjust(table, options, None, cohorts[options.outcome], scorer)
        scorer, scores[options.outcome, 1] = adjusted.scorer, adjusted.whole.scores
    return bool(judge_controls(scores, "all").alarms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400)
    count, rows = parser.parse_args().studies, []
    for name, hidden, n in (("Sound", 0.0, count), ("With a hidden confounder", 0.7, count // 8)):
        share = np.mean([alarm(FIRST_SEALED_SEED + k, hidden) for k in range(n)])
        rows.append([name, n, share, np.sqrt(share * (1 - share) / n)])
    columns = ["studies", "number", "alarms", "monte_carlo_se"]
    publish("controls_calibration", pd.DataFrame(rows, columns=columns))
