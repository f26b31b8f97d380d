"""Seconds for the search of everyone, from scores to named subgroups, on every core."""

import argparse

import numpy as np
import pandas as pd
from harness import publish, timed

import forwhom as fw
from forwhom.adjust.arm_scores import aipw_scores
from forwhom.core.design import Design
from forwhom.data.features import Features

SIZES = [(10_000, 20), (1_000_000, 20), (10_000, 500)]


def seconds(n, p, difference):
    rng = np.random.default_rng(0)
    features, arm = Features.of(rng.normal(size=(n, p))), rng.integers(0, 2, n)
    baseline, inside = features["x2"], (features["x0"] > 0) & (features["x1"] > 0)
    outcome = baseline + difference * arm * inside + rng.normal(size=n)
    expected, chances = np.column_stack([baseline, baseline]), np.full((n, 2), 0.5)
    scores = aipw_scores(outcome, arm, expected, chances, Design.of(n))
    found, taken = timed(lambda: fw.variation_test(scores, features))
    return taken, "; ".join(str(each.rule) for each in found.subgroups)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true", help="a twentieth of the rows, unpublished")
    toy = parser.parse_args().toy
    seconds(500, 3, 2.0)  # compiles
    rows = []
    for n, p in SIZES:
        people = n // 20 if toy else n
        constant, (varied, rule) = seconds(people, p, 0.0)[0], seconds(people, p, 0.6)
        rows.append((people, p, constant, varied, rule))
    table = pd.DataFrame(
        rows, columns=["rows", "columns", "constant effect", "a subgroup", "found"]
    )
    print(table) if toy else publish("search_speed", table)
