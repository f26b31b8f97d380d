"""How often the scans raise a false alarm. The limit is 6.5%, for tests made at 5%.

The published scans use 99 shuffles here, which is as exact at 5% as 999.
"""

import argparse

import numpy as np
import pandas as pd
from harness import publish, simulate
from scan_designs import ROLES, frail, noise

import forwhom as fw

PUBLISHED = ["cass", "mcass", "wcass"]


def frail_study(seed):
    study = fw.scan(frail(seed), **ROLES, method="cass", replicates=19, seed=seed)
    cass = study.scans[-1]
    return {
        "cass calls a subgroup unusual (rightly: it is frail)": cass.p_value <= 0.05,
        "cass confirms harm": cass.confirmed,
        "cass's held-out interval holds the true effect": (
            cass.effect.lower <= 0 <= cass.effect.upper if cass.effect else np.nan
        ),
    }


def noise_study(seed):
    quick = {"propensity_models": "logistic", "outcome_model": "linear", "replicates": 99}
    study = fw.scan(noise(seed), **ROLES, method=PUBLISHED, **quick, seed=seed)
    rates = {}
    for each in study.scans:
        rates[f"{each.method} calls a subgroup unusual"] = each.p_value <= 0.05
        rates[f"{each.method} confirms harm"] = each.confirmed
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    designs = {
        "no effect; the frail are treated more and fare worse; 1,500 rows": frail_study,
        "pure noise; 1,000 rows": noise_study,
    }
    tables = {
        name: simulate(one, arguments.studies, arguments.jobs) for name, one in designs.items()
    }
    publish("scan_calibration", pd.concat(tables, names=["design"]).reset_index(level=0))
