"""What works, for whom, and when."""

from forwhom.core.version import VERSION
lazy from forwhom.adjust.balance import balance, propensity_weights
lazy from forwhom.adjust.comparison import compare_propensity_models
lazy from forwhom.adjust.matching import match
lazy from forwhom.core.errors import ForwhomError, ForwhomWarning, InputError
lazy from forwhom.core.estimate import Estimate
lazy from forwhom.core.model_file import load, save

# Each name loads on first use, so that the command starts without numpy or numba.
lazy from forwhom.effects.causal_forest import CausalForest
lazy from forwhom.effects.comparison import compare_learners
lazy from forwhom.effects.curves import targeting_curves
lazy from forwhom.effects.heterogeneity import calibration, linear_projection
lazy from forwhom.effects.learners import DMLLearner, DRLearner, ForestDML
lazy from forwhom.effects.risk import RiskModel, auroc, risk_against_response
lazy from forwhom.effects.sensitivity import hidden_confounding
lazy from forwhom.effects.shapley import explain
lazy from forwhom.effects.stack import EffectStack
lazy from forwhom.effects.uplift import uplift
lazy from forwhom.files.table import read_table
lazy from forwhom.forest.regression import RegressionForest
lazy from forwhom.hazard.booster import HazardBooster
lazy from forwhom.policy.tree import PolicyTree
lazy from forwhom.policy.value import compare_policies
lazy from forwhom.study.analyze import analyze
lazy from forwhom.study.describe import describe
lazy from forwhom.study.emulate import emulate
lazy from forwhom.study.hazard import analyze_hazard
lazy from forwhom.study.predict import predict
lazy from forwhom.study.scan import scan
lazy from forwhom.study.timeline import timeline
lazy from forwhom.subgroups.causal_tree import causal_tree
lazy from forwhom.subgroups.compare import effects_by_baseline_risk, group_effects
lazy from forwhom.subgroups.profiles import effect_along, effect_quintiles
lazy from forwhom.subgroups.scan import scan_subsets
lazy from forwhom.subgroups.variation import variation_test

__version__ = VERSION
__all__ = [
    "CausalForest",
    "DMLLearner",
    "DRLearner",
    "EffectStack",
    "Estimate",
    "ForestDML",
    "ForwhomError",
    "ForwhomWarning",
    "HazardBooster",
    "InputError",
    "PolicyTree",
    "RegressionForest",
    "RiskModel",
    "analyze",
    "analyze_hazard",
    "auroc",
    "balance",
    "calibration",
    "causal_tree",
    "compare_learners",
    "compare_policies",
    "compare_propensity_models",
    "describe",
    "effect_along",
    "effect_quintiles",
    "effects_by_baseline_risk",
    "emulate",
    "explain",
    "group_effects",
    "hidden_confounding",
    "linear_projection",
    "load",
    "match",
    "predict",
    "propensity_weights",
    "read_table",
    "risk_against_response",
    "save",
    "scan",
    "scan_subsets",
    "targeting_curves",
    "timeline",
    "uplift",
    "variation_test",
]
