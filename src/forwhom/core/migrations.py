"""How what earlier versions saved becomes what this one holds.

A file records each object's revision, which is the number of steps that its tag had in `STEPS`.
Loading applies the later ones, so steps are only ever added at the end. A step takes the object's
attributes, which are up to date themselves, and gives the new ones. The last step of a class that
no longer exists gives the object that replaces it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from forwhom.core.stored_types import PLACES, build, class_of

type State = dict[str, Any]
type Step = Callable[[State], Any]


def renamed(**new_names: str) -> Step:
    return lambda state: {new_names.get(name, name): value for name, value in state.items()}


def _booster_as_arrays(state: State) -> State:
    if "model_" in state:
        state["trees_"] = class_of("BoostedTrees").of(state.pop("model_"))
    return state


def _first_stack(state: State) -> State:
    if "panel_" in state:  # with several arms, only each arm's own stack has one
        parts = {name: state.pop(f"{name}_") for name in ("trees", "offset", "unit")}
        parts |= state.pop("panel_") | {"weights": state["weights_"]}
        state["blend_"] = build("FirstStack", parts)
    return state


def _one_list_of_pairs(state: State) -> State:
    """The products of the leading columns, and those of any screened pairs, with their scales."""
    if "leaders_" not in state:  # not fitted
        return state
    leaders, screened = state["leaders_"], state["pairs_"]
    leading = leaders[np.column_stack(np.triu_indices(len(leaders), 1))]
    return {name: value for name, value in state.items() if name != "leaders_"} | {
        "pairs_": np.vstack([leading, screened]),
        "pair_emphasis_": np.repeat([0.4, 2.0], [len(leading), len(screened)]),
    }


STEPS: dict[str, list[Step]] = {
    "ArmsMember": [lambda state: (state["control"], state["treated"])],
    "BoostedLearner": [_booster_as_arrays],
    "DirectMember": [lambda state: state["model"]],
    "EffectStack": [_first_stack],
    "IndexMember": [lambda state: state["model"]],
    "IndexModel": [renamed(reach="bounds")],
    "LinearLearner": [_one_list_of_pairs],
    "LogHazard": [renamed(grid="binning")],
    "Panel": [dict],
    "SplineMember": [renamed(reach="bounds")],
}


class NewerFileError(Exception):
    """The file holds a type, or a revision of one, that this version does not know."""


def revision_of(tag: str) -> int:
    return len(STEPS.get(tag, []))


def upgraded(tag: str, revision: int, state: State) -> Any:
    """Today's object, from the attributes that were saved at this revision."""
    if revision > revision_of(tag) or tag not in PLACES | STEPS:
        raise NewerFileError(f"it holds an unknown kind of {tag}")
    for step in STEPS.get(tag, [])[revision:]:
        state = step(state)
    return build(tag, state) if tag in PLACES else state


def from_format_1(objects: list[Any]) -> list[Any]:
    """Format 1 named each class by its module, and kept our booster as scikit-learn's object."""
    objects = list(objects)
    for position, described in enumerate(objects):
        match described:
            case ["class", str(module), name, attributes] if module.startswith("forwhom."):
                tag = "HazardGrid" if (module, name) == ("forwhom.hazard.grid", "Grid") else name
                # Any other class is a result that the user had attached to the model.
                is_known = tag in PLACES | STEPS
                objects[position] = (
                    ["record", tag, 0, attributes] if is_known else ["namespace", attributes]
                )
                if tag == "BoostedLearner" and "model_" in attributes:
                    booster = attributes["model_"][1]
                    objects[booster] = ["skops attributes", objects[booster][1]]
    return objects
