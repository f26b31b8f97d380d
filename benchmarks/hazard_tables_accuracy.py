"""Held-out log-likelihood on public tables, whole and cut down to a few subjects."""

import numpy as np
import pandas as pd
from harness import SHARED, publish

import forwhom as fw

PBC = {"start": "tstart", "stop": "tstop", "event": "death", "exclude": ["endpoint"]}
CGD = {"start": "tstart", "stop": "tstop", "event": "status", "exclude": ["random", "enum"]}
TABLES = {
    "Framingham": ("framingham_cvd_startstop", {"id": "RANDID"}),
    "PBC": ("pbc_startstop", {"id": "id", **PBC}),
    "Stanford heart": ("stanford_heart", {"id": "id"}),
    "CGD": ("cgd", {"id": "id", **CGD}),
}


def whole(rows, roles):
    """Five folds of subjects, with the tuning repeated inside each."""
    model = fw.HazardBooster().fit(rows, **roles)
    judged = model.validate(rows)
    gain = judged.gains["proportional"]
    over = {"gain_over_proportional": gain.estimate, "lower": gain.lower, "upper": gain.upper}
    return {
        "subjects": model.n_subjects_,
        "events": model.n_events_,
        **judged.log_likelihood,
        **over,
    }


def cut_down(rows, roles, n_subjects, draws=20):
    """Fit on a few subjects and score on the rest, against a constant hazard, per subject."""
    ids, gains = rows[roles["id"]], []
    for seed in range(draws):
        chosen = ids.isin(np.random.default_rng(seed).choice(ids.unique(), n_subjects, False))
        if rows.loc[chosen, roles.get("event", "event")].any():
            models = fw.HazardBooster(n_jobs=1), fw.HazardBooster(1, 0, algorithm="published")
            tuned, flat = (m.fit(rows[chosen], **roles).score(rows[~chosen]) for m in models)
            gains.append(tuned - flat)
    gains = np.array(gains)
    worse = {"worse": np.sum(gains < -1e-9), "worst_gain": gains.min()}
    return {"subjects": n_subjects, "draws": len(gains), "mean_gain": gains.mean(), **worse}


if __name__ == "__main__":
    full, small = [], []
    for name, (file, roles) in TABLES.items():
        rows = pd.read_csv(SHARED / "data" / f"{file}.csv.gz")
        full.append({"table": name, **whole(rows, roles)})
        small += [{"table": name, **cut_down(rows, roles, n)} for n in (10, 20, 40, 80)]
    totals = ["boosted", "proportional", "constant"]
    table = pd.DataFrame(full)
    publish(
        "hazard_tables_accuracy", table.assign(**{k: table[k].map("{:.1f}".format) for k in totals})
    )
    publish("hazard_small_tables_accuracy", pd.DataFrame(small))
