"""Coverage with competing events, late entry, ties and exposure, and needless questions."""

import argparse
import warnings

import numpy as np
import pandas as pd
from harness import publish
from joblib import Parallel, delayed

from forwhom.cohort.time_zero import check_time_zero
from forwhom.core.errors import InputError
from forwhom.data.random_events import FAMILIES, random_event_study
from forwhom.data.random_studies import FIRST_SEALED_SEED
from forwhom.study import events, prepare
from forwhom.study.analysis import Analysis
from forwhom.study.options import AnalyzeOptions


def estimates(table, options):
    """What `analyze` reports of the average, without its search for whom."""
    options = AnalyzeOptions.parse(options)
    analysis = Analysis(options, prepare.adjust(table, options))
    found = {"average": analysis.sample.scores.average()}
    if events.RATES.applies(analysis):
        return found | {"rate_ratio": events.RATES.run(analysis)[0].ratio}, None
    result = events.SURVIVAL.run(analysis)
    own = result.comparisons[0]
    found |= {name: getattr(own.risk, name) for name in ("reference", "difference", "ratio")}
    found |= {"competing": own.competing["2"].difference} if own.competing else {}
    return found | {"hazard_ratio": own.hazard_ratio}, result.survival


def one_study(seed):
    """Each estimate's error in standard errors, and whether its interval holds the truth."""
    warnings.simplefilter("ignore")
    study = random_event_study(seed)
    try:
        found, curves = estimates(study.table, study.options | {"jobs": 1})
    except InputError:
        return [(study.family, "refused", np.nan, np.nan)]
    truth = study.truth
    rows = [
        (study.family, name, e.lower <= truth[name] <= e.upper, (e.estimate - truth[name]) / e.se)
        for name, e in found.items()
    ]
    if curves:
        times, risks, visits = truth["curve"]
        at = curves.times % visits == 0 if visits else slice(None)
        (lower, upper), free = curves.band[:, 0, at], 1 - np.interp(curves.times[at], times, risks)
        rows.append((study.family, "whole_curve", all((lower <= free) & (free <= upper)), np.nan))
    return rows


def is_asked(seed, family, n):
    study = random_event_study(seed, family, n)
    try:
        check_time_zero(prepare.cohort_of(study.table, AnalyzeOptions.parse(study.options)))
    except InputError as error:
        return "immortal" in str(error)
    return False


def coverage_table(results):
    rows = pd.DataFrame(
        [*each for each in results], columns=["family", "figure", "covers", "error"]
    )
    rows = pd.concat([rows, rows.assign(family="all")]).astype({"covers": float})
    rows["family"] = rows["family"].str.replace("_", " ")
    table = 100 * rows.pivot_table("covers", "family", "figure", sort=False).round(3)
    for name, figure in (("refused", "refused"), ("studies", "average")):
        counts = rows[rows["figure"] == figure].groupby("family").size()
        table.insert(0, name, counts.reindex(table.index, fill_value=0))
    return table.reset_index()


def question_table(count):
    """`count` studies of each kind, from 300 to 6,000 people."""
    seeds = range(FIRST_SEALED_SEED, FIRST_SEALED_SEED + count)
    rows = []
    for name, families in (("strong early effect", FAMILIES[3:4]), ("others", FAMILIES[:3])):
        sizes = np.geomspace(300, 6000, count).astype(int)
        cases = zip(seeds, families * count, sizes, strict=False)
        rows.append((name, count, sum(is_asked(seed, family, n) for seed, family, n in cases)))
    return pd.DataFrame(rows, columns=["sound_studies", "number", "asked_about_time_zero"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    seeds = range(FIRST_SEALED_SEED, FIRST_SEALED_SEED + arguments.studies)
    results = Parallel(arguments.jobs)(map(delayed(one_study), seeds))
    publish("events_calibration", coverage_table(results))
    publish("time_zero_calibration", question_table(200))
