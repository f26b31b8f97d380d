"""Write a small model of each kind, with its answers, for later versions to open.

Run `python tests/stored/models/make.py FOLDER` for a release whose models hold something new, with
a new folder such as 0.2. Never rewrite the folder of a version that was released. The folder
0.1-rare holds the `RARE` kinds as version 0.1 wrote them, and 0.1 holds the rest.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import forwhom as fw
from forwhom.adjust.models import BoostedLearner, ForestLearner

COVARIATES = ["age", "crp", "ward"]


def people(n=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "patient_id": [f"{k:05}" for k in range(n)],
            "age": rng.integers(30, 90, n),
            "crp": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(2, 4, n).round(2)),
            "ward": rng.choice(["East", "North", "West"], n),
            "treated": rng.integers(0, 2, n),
            "arm": rng.choice(["A", "B", "usual"], n),
        }
    )
    effect = 2.0 * (table["age"] > 60) - (table["ward"] == "West")
    time = rng.exponential(np.exp((60 - table["age"]) / 20))
    return table.assign(
        effect=effect,
        change=table["age"] / 30 + table["treated"] * effect + rng.normal(size=n),
        start=0.0,
        stop=np.minimum(time, 2),
        died=(time < 2) * 1,
    )


def _effects(model, table):
    return model.fit(table[COVARIATES], table["change"], treatment=table["treated"])


KINDS = {
    "causal_forest": lambda t: _effects(fw.CausalForest(n_trees=20, n_jobs=1), t),
    "several_arms": lambda t: fw.CausalForest(n_trees=20, n_jobs=1).fit(
        t[COVARIATES], t["change"], treatment=t["arm"], control="usual"
    ),
    "regression_forest": lambda t: fw.RegressionForest(10, oob_score=True, n_jobs=1).fit(
        t[COVARIATES], t["change"]
    ),
    "dml_learner": lambda t: _effects(fw.DMLLearner(n_jobs=1), t),
    "dr_learner": lambda t: _effects(fw.DRLearner(n_jobs=1), t),
    "forest_dml": lambda t: _effects(fw.ForestDML(n_trees=20, n_jobs=1), t),
    "stack": lambda t: _effects(fw.EffectStack(n_jobs=1), t),
    "policy_tree": lambda t: fw.PolicyTree(depth=2, n_jobs=1).fit(
        t[COVARIATES], pd.DataFrame({"wait": 0.5, "treat": t["effect"]})
    ),
    "hazard": lambda t: fw.HazardBooster(max_depth=2, n_trees=10, n_jobs=1).fit(
        t[["patient_id", "start", "stop", "died", *COVARIATES]],
        id="patient_id",
        start="start",
        stop="stop",
        event="died",
    ),
}


def _varied(table):
    """Ages as a category of many levels, and as an ordered one."""
    bands = pd.cut(table["crp"], [0, 5, 10, 99], labels=["low", "mid", "high"])
    return table.assign(age=(table["age"] // 5 * 5).astype(str) + "s", crp=bands)


def _with_results(model, table):
    model.auc_ = fw.auroc(table["died"], table["age"])
    model.test_ = fw.variation_test(model.scores_, table[COVARIATES])
    return model


def _final(learner, table, **options):
    nuisance = {"propensity_model": LogisticRegression(), "outcome_model": "linear"}
    return _effects(fw.DRLearner(learner, n_jobs=1, **nuisance, **options), table)


RARE = {
    "risk_model": lambda t: fw.RiskModel().fit(t[COVARIATES], t["died"]),
    "constant_risk": lambda t: fw.RiskModel(["crp"], stepwise=True).fit(t, t["treated"]),
    "final_forest": lambda t: _final(fw.RegressionForest(4, n_jobs=1), t),
    "forest_learner": lambda t: _final(ForestLearner(4), t),
    "boosted_levels": lambda t: _final(BoostedLearner(), _varied(t)),
    # The stored files of these four were written under scikit-learn 1.8.
    "own_ridge": lambda t: _final(make_pipeline(StandardScaler(), Ridge()), t),
    "own_booster": lambda t: _final(ensemble.HistGradientBoostingRegressor(max_iter=5), t),
    "own_exact_booster": lambda t: _final(ensemble.GradientBoostingRegressor(n_estimators=3), t),
    "own_forest": lambda t: _final(ensemble.RandomForestRegressor(3), t),
    "stepwise": lambda t: _final("ridge", t, stepwise=True),
    "attached_results": lambda t: _with_results(_final("ols", t), t),
    "dose": lambda t: fw.EffectStack(n_jobs=1).fit(
        t[["age", "ward"]], t["change"], treatment=t["stop"], dose=True
    ),
    "time_to_event": lambda t: fw.CausalForest(4, n_jobs=1).fit(
        t[COVARIATES], t["died"], treatment=t["treated"], time=t["stop"]
    ),
    "budget": lambda t: fw.PolicyTree(2, budget=0.3, cost=[0, 0.1], max_bins=8, n_jobs=1).fit(
        t[COVARIATES], pd.DataFrame({"wait": 0.5, "treat": t["effect"]})
    ),
    "competing_causes": lambda t: fw.HazardBooster(n_jobs=1, cuts={"age": [50, 70]}).fit(
        t[["stop", *COVARIATES]].assign(event=t["died"] * (1 + t["treated"])), cause=1, censored=0
    ),
    "published_hazard": lambda t: fw.HazardBooster(2, 5, algorithm="published", n_jobs=1).fit(
        t[["stop", "died", *COVARIATES]], event="died"
    ),
}


def answers(model, table):
    """What a model says of new people, as a table."""
    if hasattr(model, "predict_table"):
        return model.predict_table(table)
    if hasattr(model, "predict_frame"):
        return model.predict_frame(table)
    return pd.DataFrame({"prediction": model.predict(table)})


def new_people(kind):
    table = people(40, seed=1)
    return _varied(table) if kind == "boosted_levels" else table


if __name__ == "__main__":
    folder = Path(__file__).parent / sys.argv[1]
    folder.mkdir(exist_ok=True)
    if folder.name.endswith("rare"):
        for kind, fit in RARE.items():
            fw.save(model := fit(people()), folder / f"{kind}.fw")
            answers(model, new_people(kind)).to_csv(folder / f"{kind}.csv", index=False)
        sys.exit()
    people(12, seed=1)[["patient_id", "start", *COVARIATES]].to_csv(folder / "new.csv", index=False)
    for kind, fit in KINDS.items():
        fw.save(fit(people()), folder / f"{kind}.fw")
        fw.predict(folder / f"{kind}.fw", folder / "new.csv", folder / f"{kind}.csv")
