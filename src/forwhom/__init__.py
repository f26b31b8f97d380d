"""What works, for whom, and when."""

from importlib import import_module

# Names resolve on first use, so that the command starts without numpy or numba.
_HOMES = {
    "CausalForest": "effects.causal_forest",
    "DMLLearner": "effects.learners",
    "DRLearner": "effects.learners",
    "EffectStack": "effects.stack",
    "Estimate": "core.estimate",
    "ForestDML": "effects.learners",
    "ForwhomError": "core.errors",
    "ForwhomWarning": "core.errors",
    "HazardBooster": "hazard.booster",
    "InputError": "core.errors",
    "PolicyTree": "policy.tree",
    "RegressionForest": "forest.regression",
    "RiskModel": "effects.risk",
    "analyze": "study.analyze",
    "analyze_hazard": "study.hazard",
    "auroc": "effects.risk",
    "balance": "adjust.balance",
    "calibration": "effects.heterogeneity",
    "causal_tree": "subgroups.causal_tree",
    "compare_learners": "effects.comparison",
    "compare_policies": "policy.value",
    "compare_propensity_models": "adjust.comparison",
    "describe": "study.describe",
    "effect_along": "subgroups.profiles",
    "effect_quintiles": "subgroups.profiles",
    "effects_by_baseline_risk": "subgroups.compare",
    "explain": "effects.shapley",
    "group_effects": "subgroups.compare",
    "hidden_confounding": "effects.sensitivity",
    "linear_projection": "effects.heterogeneity",
    "load": "core.model_file",
    "match": "adjust.matching",
    "predict": "study.predict",
    "propensity_weights": "adjust.balance",
    "read_table": "files.table",
    "risk_against_response": "effects.risk",
    "save": "core.model_file",
    "scan": "study.scan",
    "scan_subsets": "subgroups.scan",
    "targeting_curves": "effects.curves",
    "timeline": "study.timeline",
    "uplift": "effects.uplift",
    "variation_test": "effects.heterogeneity",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str):  # type: ignore[no-untyped-def]
    if name == "__version__":
        return import_module("importlib.metadata").version("forwhom")
    if name not in _HOMES:
        raise AttributeError(f"module 'forwhom' has no attribute {name!r}")
    return getattr(import_module(f"forwhom.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
