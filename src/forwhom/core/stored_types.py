"""The classes that a model file may hold, each under a tag that never changes.

A class may move or be renamed: change its place here, and keep its tag. A change to what it holds
needs a step in `migrations`. A class that holds patients' rows must not be listed.
"""

import inspect
from importlib import import_module
from typing import Any

PLACES = {
    # Columns and rules
    "Bins": "cohort.bins.Bins",
    "Column": "data.features.Column",
    "Condition": "cohort.rules.Condition",
    "Indicators": "cohort.indicators.Indicators",
    "Node": "cohort.tree.Node",
    # Learners
    "BoostedLearner": "adjust.models.BoostedLearner",
    "BoostedTrees": "adjust.boosted_trees.BoostedTrees",
    "ConstantLearner": "adjust.models.ConstantLearner",
    "ForestLearner": "adjust.models.ForestLearner",
    "LinearLearner": "adjust.linear.LinearLearner",
    "OutsideLearner": "adjust.outside.OutsideLearner",
    "PlainTrees": "core.plain_trees.PlainTrees",
    "Regression": "core.regression.Regression",
    "RegressionForest": "forest.regression.RegressionForest",
    "RiskModel": "effects.risk.RiskModel",
    "Trees": "forest.trees.Trees",
    # Effect models
    "CausalForest": "effects.causal_forest.CausalForest",
    "DMLLearner": "effects.learners.DMLLearner",
    "DRLearner": "effects.learners.DRLearner",
    "Estimate": "core.estimate.Estimate",
    "FinalStage": "effects.learners.FinalStage",
    "ForestBias": "effects.bias.ForestBias",
    "ForestDML": "effects.learners.ForestDML",
    "LinearEffect": "effects.linear.LinearEffect",
    # The stack
    "Additive": "effects.additive.Additive",
    "Blend": "effects.blend.Blend",
    "EffectStack": "effects.stack.EffectStack",
    "FirstStack": "effects.first_stack.FirstStack",
    "IndexModel": "effects.first_stack.IndexModel",
    "Members": "effects.stacking.Members",
    "SplineMember": "effects.members.SplineMember",
    "Splines": "effects.splines.Splines",
    "Standardiser": "effects.members.Standardiser",
    # Policies
    "PolicyRules": "policy.tree.PolicyRules",
    "PolicyTree": "policy.tree.PolicyTree",
    # Hazards
    "Growth": "hazard.trees.Growth",
    "HazardBooster": "hazard.booster.HazardBooster",
    "HazardGrid": "hazard.grid.Binning",
    "LogHazard": "hazard.model.LogHazard",
    "Recipe": "hazard.recipes.Recipe",
    "SpellRoles": "cohort.spell_roles.SpellRoles",
    "Surface": "hazard.surface.Surface",
    "TimeGrid": "hazard.grid.TimeGrid",
}
# The fitted attributes that have an entry for each training row, and are left out of a file.
PER_PERSON = ("effects_", "scores_", "oob_prediction_", "event_hashes_")

_TAGS = {f"forwhom.{place}": tag for tag, place in PLACES.items()}


def tag_of(kind: type) -> str | None:
    return _TAGS.get(f"{kind.__module__}.{kind.__name__}")


def class_of(tag: str) -> Any:
    module, name = PLACES[tag].rsplit(".", 1)
    return getattr(import_module(f"forwhom.{module}"), name)


def build(tag: str, state: dict[str, Any]) -> Any:
    """An object with these attributes, made without calling its class."""
    kind = class_of(tag)
    # Defaults stand in for whatever was added to the class after the file was written.
    for key, parameter in inspect.signature(kind).parameters.items():
        if parameter.default is not parameter.empty:
            state.setdefault(key, parameter.default)
        elif key not in state:
            raise ValueError(f"its {tag} has no {key}")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [state[key] for key in kind._fields])
    instance = object.__new__(kind)
    vars(instance).update(state)
    if hasattr(instance, "check_stored"):
        instance.check_stored()
    return instance
