"""Seconds for each public function, on a small, a large, a wide and a many-level table.

The tables mix numbers, text and gaps, and are weighted. No default was tuned to them. Whole studies
are in `scale_speed.py`.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import publish, timed
from scipy.special import expit

import forwhom as fw

SHAPES = {  # rows, columns, and levels of the widest text column
    "500 x 10": (500, 10, 4),
    "200,000 x 20": (200_000, 20, 8),
    "5,000 x 500": (5000, 500, 8),
    "20,000 x 10, 1,000 levels": (20_000, 10, 1000),
}


def patients(n, p, levels):
    rng = np.random.default_rng(7)
    x = rng.normal(size=(n, p))
    chance = expit(0.6 * x[:, 0] - 0.4 * abs(x[:, 1]))
    w = (rng.random(n) < chance) * 1
    risk = expit(x[:, 0] + 0.5 * x[:, 2] - 1 - w * (x[:, 1] > 0))
    X = pd.DataFrame(x).add_prefix("x")
    X["x3"], X["x4"] = X["x3"].mask(rng.random(n) < 0.2), np.exp(X["x4"]).round()
    for name, count in {"x5": 3, "x6": levels // 4 + 1, "x7": levels}.items():
        X[name] = np.char.add("k", (count * rng.random(n) ** 2).astype(int).astype(str))
    event, lost = rng.exponential(1 / risk), rng.exponential(5, n)
    timing = {
        "id": np.arange(n),
        "start": 0,
        "stop": np.minimum(event, lost),
        "event": event < lost,
    }
    return X, w, (rng.random(n) < risk) * 1, rng.uniform(0.5, 2, n), X.assign(**timing)


def effect_calls(X, w, y, weights, folder):
    """Name and function pairs. The later ones use the models that the earlier ones fit."""
    fitted, new = {}, X.iloc[::-1]
    for name in ("DMLLearner", "DRLearner", "ForestDML", "CausalForest", "EffectStack"):
        model = fitted[name] = getattr(fw, name)()
        yield f"{name}.fit", lambda m=model: m.fit(X, y, w, sample_weight=weights)
        yield f"{name}.predict", lambda m=model: m.predict(new)
    stack, file, data = fitted["EffectStack"], folder / "model.fw", folder / "people.csv"
    yield "explain, 200 people", lambda: fw.explain(stack, new[:200])
    yield "save and load", lambda: (fw.save(stack, file), fw.load(file))
    new.to_csv(data, index=False)
    yield "read_table", lambda: fw.read_table(data)
    yield "describe", lambda: fw.describe(data)
    yield "predict", lambda: fw.predict(file, data, folder / "effects.csv")
    yield from score_calls(X, stack.scores_, stack.effects_["estimate"].to_numpy(), y)


def score_calls(X, scores, effect, y):
    risk, half = scores.expected[:, 0], np.arange(len(X)) % 2 == 0
    halves = [(X[rows], scores.take(rows)) for rows in (half, ~half)]
    rivals = {"stack": effect, "risk": -risk}
    yield "variation_test", lambda: fw.variation_test(scores, X)
    yield "calibration", lambda: fw.calibration(scores, effect)
    yield "linear_projection", lambda: fw.linear_projection(scores, X)
    yield "targeting_curves", lambda: fw.targeting_curves(scores.effect, effect, scores.design)
    yield "group_effects", lambda: fw.group_effects(scores, X["x7"])
    yield "effects_by_baseline_risk", lambda: fw.effects_by_baseline_risk(scores)
    yield "causal_tree", lambda: fw.causal_tree(*halves)
    yield "effect_quintiles", lambda: fw.effect_quintiles(scores, X, effect, scores.folds)
    yield "effect_along", lambda: fw.effect_along(scores, X, "x1", "x7")
    yield "PolicyTree.fit", lambda: fw.PolicyTree().fit(X, -scores.values)
    yield (
        "compare_policies",
        lambda: fw.compare_policies(scores, {"rule": 1 * (effect < 0)}, "lower"),
    )
    yield "uplift", lambda: fw.uplift(scores, effect, "lower")
    yield "compare_learners", lambda: fw.compare_learners(scores, rivals, "lower")
    yield "risk_against_response", lambda: fw.risk_against_response(scores, effect, risk, "lower")
    yield "auroc", lambda: fw.auroc(y, risk)
    yield "hidden_confounding", lambda: fw.hidden_confounding(scores)
    yield "scan_subsets", lambda: fw.scan_subsets(X, y, risk.clip(0.01, 0.99))
    w, chance = scores.received, scores.expected_treatment
    yield "compare_propensity_models", lambda: fw.compare_propensity_models(X, w)
    yield "match", lambda: fw.match(w, chance)
    yield "propensity_weights, balance", lambda: fw.balance(X, w, fw.propensity_weights(w, chance))


def risk_calls(X, y, weights, rows):
    booster, roles = fw.HazardBooster(), {name: name for name in ("id", "start", "stop", "event")}
    yield "RegressionForest.fit", lambda: fw.RegressionForest().fit(X, y, sample_weight=weights)
    yield "RiskModel.fit", lambda: fw.RiskModel(stepwise=True).fit(X, y, sample_weight=weights)
    yield "HazardBooster.fit", lambda: booster.fit(rows, **roles)
    yield "HazardBooster.hazard", lambda: booster.hazard(1.0, X)
    yield "HazardBooster.predict_table", lambda: booster.predict_table(rows, 1.0)
    yield "HazardBooster.validate", lambda: booster.validate(rows)
    yield "HazardBooster.profile", lambda: booster.profile(rows, "x0", "x5")
    yield "HazardBooster.interactions", lambda: booster.interactions(rows)


def measure(shape):
    X, w, y, weights, rows = patients(*shape)
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for calls in (
            effect_calls(X, w, y, weights, Path(folder)),
            risk_calls(X, y, weights, rows),
        ):
            for name, call in calls:
                seconds[name] = timed(call)[1]
                print(shape, name, round(seconds[name], 3), flush=True)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the tables whose name holds this")
    only = parser.parse_args().only
    warnings.simplefilter("ignore", fw.ForwhomWarning)
    measure((800, 10, 40))  # loads libraries and compiled code
    table = pd.DataFrame({name: measure(shape) for name, shape in SHAPES.items() if only in name})
    if not only:
        publish("functions_speed", table.round(2).rename_axis("function").reset_index())
