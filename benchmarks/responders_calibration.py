"""How often the AUUC's interval holds zero, and how often a learner seems to find responders.

Each study is a simulated anaesthesia cohort of 2,000, split 60 to 40 as in the responder paper.
A placebo is a coin toss in place of the treatment. With a constant effect, treatment is confounded.
"""

import argparse

import numpy as np
from harness import publish, simulate
from scipy import special

import forwhom as fw
from forwhom.core.parallel import serial_blas
from forwhom.data.features import Features
from forwhom.data.simulate_anaesthesia import anaesthesia
from forwhom.effects.comparison import compare_learners
from forwhom.effects.uplift import uplift


def holds_zero(estimate):
    return estimate.lower <= 0 <= estimate.upper


def halves(table, y, w, seed):
    """The learner of the first 1,200 people, and the scores and covariates of the others."""
    X = table.drop(columns=["operated", "dexamethasone", "nausea", "tau"])
    learner, judge = (
        fw.DRLearner.as_published(n_jobs=1, random_state=seed).fit(X[rows], y[rows], w[rows])
        for rows in (slice(1200), slice(1200, None))
    )
    return learner, Features.of(X[:1200]), judge.scores_, X[1200:]


def one_study(seed):
    table, rng, found = anaesthesia(2000, seed), np.random.default_rng([seed, 1]), {}
    with serial_blas():
        learner, _, scores, X = halves(table, table["nausea"], (rng.random(2000) < 0.4) * 1, seed)
        areas = uplift(scores, learner.predict(X), "lower", n_jobs=1, random_state=seed)
        for form, area in areas.auuc.items():
            found[f"placebo: {form} AUUC holds zero"] = holds_zero(area)
        found["placebo: Qini holds zero"] = holds_zero(areas.qini)

        risk = 0.8 * table["female"] + 0.6 * table["opioids"] - (table["age"] - 59) / 40
        w = (rng.random(2000) < special.expit(risk - 1)) * 1
        learner, seen, scores, X = halves(table, risk - w / 2 + rng.normal(size=2000), w, seed)
        rivals = [fw.DMLLearner("ridge"), fw.DMLLearner("ridge", stepwise=True), fw.ForestDML(200)]
        rivals = [each.set_params(n_jobs=1).fit_scores(seen, learner.scores_) for each in rivals]
        predictions = {str(k): each.predict(X) for k, each in enumerate([learner, *rivals])}
        compared = compare_learners(scores, predictions, "lower")
    found["constant effect: Qini holds zero"] = holds_zero(compared.qini["0"])
    alarm = any(map(compared.finds_responders, predictions))
    return found | {"constant effect: one of four learners finds responders": alarm}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    publish("responders_calibration", simulate(one_study, args.studies, args.jobs))
