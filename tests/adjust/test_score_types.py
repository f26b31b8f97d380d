"""Scores of one contrast and scores of arms are different things, and are never mistaken."""

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.adjust.arm_scores import aipw_scores
from forwhom.core.design import Design

N = 1500
RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=N)})
ARM = RNG.integers(0, 3, N)
Y = (ARM == 2) * 2 * X["x"].to_numpy() + RNG.normal(size=N)
THREE = aipw_scores(Y, ARM, np.zeros((N, 3)), np.full((N, 3), 1 / 3), Design.of(N))
OF_ONE_CONTRAST = {
    "average": lambda s: s.average(),
    "calibration": lambda s: fw.calibration(s, X["x"]),
    "linear_projection": lambda s: fw.linear_projection(s, X),
    "group_effects": lambda s: fw.group_effects(s, X["x"] > 0),
    "effects_by_baseline_risk": fw.effects_by_baseline_risk,
    "causal_tree": lambda s: fw.causal_tree((X, s), (X, s)),
    "effect_along": lambda s: fw.effect_along(s, X, "x"),
    "effect_quintiles": lambda s: fw.effect_quintiles(s, X, X["x"].to_numpy(), s.folds),
    "uplift": lambda s: fw.uplift(s, X["x"], "higher"),
    "compare_learners": lambda s: fw.compare_learners(s, {"x": X["x"]}, "higher"),
    "risk_against_response": lambda s: fw.risk_against_response(s, X["x"], Y, "higher"),
    "hidden_confounding": fw.hidden_confounding,
}


@pytest.mark.parametrize("name", OF_ONE_CONTRAST)
def test_a_function_of_one_contrast_refuses_three_arms(name):
    with pytest.raises(fw.InputError, match=r"scores\.contrast\(arm\)"):
        OF_ONE_CONTRAST[name](THREE)


def test_each_contrast_has_its_own_answer():
    flat, varied = (fw.group_effects(each, X["x"] > 0).p_value for each in THREE.contrasts())
    assert flat > 0.05 and varied < 1e-20
    assert fw.variation_test(THREE, X).p_value < 0.01


def test_a_dose_has_a_slope_and_no_arms():
    dose = X["x"] + RNG.normal(size=N)
    model = fw.DMLLearner(propensity_model="linear", outcome_model="linear", n_jobs=1)
    scores = model.fit(X, 0.5 * dose + X["x"] + RNG.normal(size=N), dose, dose=True).scores_
    assert scores.average().lower < 0.5 < scores.average().upper
    assert not hasattr(scores, "level") and not hasattr(scores, "propensity")
    with pytest.raises(fw.InputError, match="treatment with arms"):
        fw.compare_policies(scores, {}, "higher")
