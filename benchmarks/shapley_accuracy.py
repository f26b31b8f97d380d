"""Sampled Shapley values beside brute force, on 40 people and 6 columns with interactions.

The error is the root mean square gap over the root mean square exact value. A small case gets 400
draws by default, and 1,000 people with 20 columns get 7.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import publish

import forwhom as fw
from forwhom.data import simulate
from forwhom.effects.shapley import explain

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from effects.brute_shapley import brute_shapley


def rows():
    for design in ("step", "unrelated"):
        table = simulate.study(design, 3000, p=6)
        X, people = table.filter(regex="^x"), table.filter(regex="^x")[:40]
        for model in (fw.EffectStack(), fw.CausalForest(500), fw.ForestDML(500), fw.DMLLearner()):
            model.set_params(n_jobs=1).fit(X, table["y"], table["w"])
            exact = brute_shapley(model, people, people)
            row = {"design": design, "model": type(model).__name__}
            for draws in (7, 40, 400):
                found = explain(model, people, draws=draws, n_jobs=1)
                gap = np.linalg.norm(found.values - exact) / np.linalg.norm(exact)
                row[f"error_at_{draws}_draws"] = gap
            left = found.values.sum(axis=1) + found.base - model.predict(people)
            yield row | {"worst_gap_in_sum": abs(left).max()}


if __name__ == "__main__":
    publish("shapley_accuracy", pd.DataFrame(rows()))
