"""Past about 10,000 numbers, a threaded dot product sums in another order."""

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import forwhom as fw
from forwhom.adjust.arm_scores import aipw_scores
from forwhom.core.design import Design

N = 24_000
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 3)), columns=list("abc"))
W, Y, EFFECT = RNG.integers(0, 2, N) * 1.0, RNG.integers(0, 2, N) * 1.0, X["a"].to_numpy()
SCORES = aipw_scores(
    Y, W, RNG.uniform(0.3, 0.7, (N, 2)), np.full((N, 2), 0.5), Design.of(N, RNG.uniform(1, 2, N))
)
SPELLS = X.assign(id=range(N), start=0, stop=RNG.exponential(np.exp(EFFECT)), event=Y)


def hazard():
    booster = fw.HazardBooster(max_depth=1, n_trees=2)
    return booster.fit(SPELLS, id="id", start="start", stop="stop", event="event")


CALLS = {
    "auroc": lambda: fw.auroc(Y, EFFECT),
    "groups": lambda: fw.group_effects(SCORES, X["b"] > -1),
    "policies": lambda: fw.compare_policies(SCORES, {"rule": 1 * (EFFECT < 0)}, "lower"),
    "learners": lambda: fw.compare_learners(SCORES, {"a": EFFECT, "b": X["b"].to_numpy()}, "lower"),
    "confounding": lambda: fw.hidden_confounding(SCORES),
    "interactions": lambda: hazard().interactions(SPELLS),
    "validation": lambda: hazard().validate(SPELLS),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_threads_of_linear_algebra_change_no_digit(name):
    found = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            found.append(CALLS[name]().to_frame())
    pd.testing.assert_frame_equal(*found, check_exact=True)
