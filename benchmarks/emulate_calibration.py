"""`emulate` on sealed cohorts: python benchmarks/emulate_calibration.py [PART ...]"""

import sys

import numpy as np
import pandas as pd
from harness import publish

import forwhom as fw
from forwhom.data.random_studies import FIRST_SEALED_SEED
from forwhom.data.simulate_feedback import PLANS, FeedbackCohort
from forwhom.strategies.history import History
from forwhom.strategies.naive import Naive
from forwhom.strategies.scorer import StrategyScorer
from forwhom.strategies.sequential import sequential_scores
from forwhom.study.emulate_options import EmulateOptions
from forwhom.study.enrolment import enrol

PEOPLE, PERIODS, TRUTH = 2000, 6, 20_000


def seeds(n_studies):
    return range(FIRST_SEALED_SEED, FIRST_SEALED_SEED + n_studies)


def scored(cohort, strategies, n=PEOPLE):
    options = EmulateOptions.parse(cohort.options | {"strategies": strategies})
    enrolment = enrol(cohort.table(n), options)
    return StrategyScorer.fit(enrolment.entrants, enrolment.strategies, 1, cohort.n_periods)


def judged(name, estimate, truth):
    error = estimate.estimate - truth
    return name, estimate.lower <= truth <= estimate.upper, error, abs(error) / estimate.se


def summarised(rows):
    frame = pd.DataFrame(rows, columns=["estimate", "covers", "error", "z"])
    return (
        frame.groupby("estimate", sort=False)
        .agg(
            studies=("z", "size"),
            coverage=("covers", "mean"),
            bias=("error", lambda errors: round(errors.mean(), 4)),
            median_errors_off=("z", "median"),
        )
        .reset_index()
    )


def coverage(n_studies=400, n_switching=100):
    rows, names, refused = [], list(PLANS), 0
    for seed in seeds(n_studies + n_switching):
        switching = seed >= FIRST_SEALED_SEED + n_studies
        cohort = FeedbackCohort(seed, PERIODS, "random", seed % 2 == 1, seed % 3 == 0, switching)
        try:
            scorer = scored(cohort, names[: 2 if switching else -1])
        except fw.InputError as error:
            print(seed, error)
            refused += 1
            continue
        scores, truth = (
            scorer.scores_of(0),
            [cohort.risk(n, TRUTH)[-1] for n in names[: 5 - 4 * switching]],
        )
        if switching:
            if scorer.support[0].plan.restarts:
                rows.append(judged("never, pieced together", scores.level(0), truth[0]))
            continue
        rows += [judged(name, scores.level(k), truth[k]) for k, name in enumerate(names)]
        for k in (1, 2, 3):
            found = scores.contrast(k).average()
            rows.append(judged(f"{names[k]} less never", found, truth[k] - truth[0]))
        naive = Naive.of(scorer.periods, 0)
        rows.append(judged("naive: ever less never", naive.risk_difference, truth[1] - truth[0]))
        ratio = np.log1p(-truth[1]) / np.log1p(-truth[0])  # of the cumulative hazards
        if not cohort.competing:
            cox = naive.hazard_ratio
            logged = fw.Estimate.from_se(np.log(cox.estimate), cox.se / cox.estimate)
            rows.append(judged("naive: Cox, log hazard ratio", logged, np.log(ratio)))
    print(f"{refused} studies were refused.")
    publish("strategies-calibration", summarised(rows))


def robustness(n_studies=60):
    """A model is made wrong by hiding every covariate from it."""
    rows = []
    for seed in seeds(n_studies):
        cohort = FeedbackCohort(seed, PERIODS)
        scorer, truth = scored(cohort, "never,always"), cohort.risk("never", TRUTH)[-1]
        right = History.of(scorer.periods)
        blind = right.without(scorer.periods.entrants.features.names)
        for name, outcome, chances in (
            ("wrong models of the outcome", blind, right),
            ("wrong models of treatment and censoring", right, blind),
            ("both wrong", blind, blind),
        ):
            plans = [scorer.support[0].plan]
            fitted = sequential_scores(outcome, plans, scorer.folds, for_chances=chances)
            risk = scorer.periods.entrants.design.mean(fitted.values[0, :, 0])
            rows.append(judged(name, risk, truth))
    publish("robustness-calibration", summarised(rows))


def subgroups(n_null=200, n_real=20):
    rows = []
    for effect, n_studies, n in (("none", n_null, PEOPLE), ("subgroup", n_real, 3 * PEOPLE)):
        found = []
        for seed in seeds(n_studies):
            cohort = FeedbackCohort(seed, PERIODS, effect, bent=seed % 2 == 1)
            try:
                study = fw.emulate(cohort.table(n), **cohort.options, jobs=1)
            except fw.InputError as error:
                print(seed, error)
                continue
            rules = [str(each.rule) for each in study.subgroups]
            named = any("diabetes" in rule for rule in rules)
            found.append((study.heterogeneity.p_value < 0.05, bool(rules), named))
        rows.append((effect, n, len(found), *np.mean(found, axis=0)))
    columns = ["effect", "people", "studies", "said to vary", "any subgroup", "diabetes named"]
    publish("strategy-subgroups-calibration", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    parts = coverage, robustness, subgroups
    for part in [each for each in parts if each.__name__ in sys.argv] or parts:
        part()
