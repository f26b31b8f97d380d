"""A user's own scikit-learn learners inside a saved model, through skops and without their rows."""

import copy
import inspect
import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning
lazy import skops.io

from forwhom.core.errors import ForwhomWarning, InputError
from forwhom.core.plain_trees import PlainTrees

# Where learners keep the training rows that they predict from.
_ROWS = {"_fit_X", "support_vectors_", "X_fit_", "X_train_", "X_", "component_indices_"}
_ROWS |= {"X_thresholds_", "embedding_", "_training_data", "quantiles_"}
# Per-row leftovers of fitting, which prediction does without.
_LEFTOVERS = {"oob_prediction_", "oob_decision_function_", "_sample_weight", "cv_results_"}
_LEFTOVERS |= {"labels_", "inlier_mask_", "outliers_"}
_LEFTOVERS |= {"x_scores_", "y_scores_", "_x_scores", "_y_scores"}
# What scikit-learn's own learners hold, beyond the types that skops trusts by itself.
_TRUSTED = [
    "functools.partial",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._univariate_selection.f_regression",
    "sklearn.metrics._regression.mean_squared_error",
    "sklearn.metrics._regression.r2_score",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
]


def dumps(learner: Any) -> bytes:
    learner = copy.deepcopy(learner)
    for part in _parts(learner, set()):
        if _ROWS & vars(part).keys():
            raise InputError(
                f"The model's {type(part).__name__} predicts from the patients' own rows, which a "
                "saved model must not hold. Fit it with another learner, such as a linear model "
                "or a boosted one."
            )
        for name in _LEFTOVERS & vars(part).keys():
            setattr(part, name, None)
    try:
        content = skops.io.dumps(learner, compression=zipfile.ZIP_STORED)
        foreign = sorted(set(skops.io.get_untrusted_types(data=content)) - set(_TRUSTED))
    except TypeError as error:
        foreign = [str(error)]
    if foreign:
        raise InputError(
            f"The model's {type(learner).__name__} cannot be saved, because loading it would run "
            f"outside code ({foreign[0]}). Fit it with a linear or boosted scikit-learn model."
        )
    return content


def loads(content: bytes) -> Any:
    """The learner. One that was saved unfitted has no part in a prediction, and stops none."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        schema = json.loads(archive.read("schema.json"))
    state = schema["content"]["content"]
    name, saved_with = schema["__class__"], json.loads(state["_sklearn_version"]["content"])
    is_fitted = '"n_features_in_"' in json.dumps(state)
    if saved_with == sklearn.__version__:
        return skops.io.loads(content, trusted=_TRUSTED)
    if is_fitted and (trees := PlainTrees.of(name, attributes(content))):
        return trees
    versions = f"saved with scikit-learn {saved_with}, and this is {sklearn.__version__}"
    try:
        with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
            learner = skops.io.loads(content, trusted=_TRUSTED)
    except Exception as error:
        if not is_fitted:
            return f"(a {name}, {versions})"
        raise InputError(
            f"The model's own {name} cannot be opened: it was {versions} ({error!s:.100}). "
            "Install that version of scikit-learn, or fit and save the model anew."
        ) from error
    for part in _parts(learner, set()):
        _add_new_parameters(part)
    if is_fitted and not all(map(_has_only_public_state, _parts(learner, set()))):
        message = f"The model's own {name} was {versions}. Check some of its answers, or refit it."
        warnings.warn(message, ForwhomWarning, stacklevel=2)
    return learner


def _has_only_public_state(part: Any) -> bool:
    """Whether it predicts from documented attributes, such as `coef_`, in any version."""
    name = type(part).__name__
    is_linear = type(part).__module__.startswith("sklearn.linear_model.")
    return (is_linear and not hasattr(part, "_base_loss")) or name in ("Pipeline", "StandardScaler")


def _add_new_parameters(part: Any) -> None:
    if isinstance(part, BaseEstimator):
        for name, parameter in inspect.signature(type(part)).parameters.items():
            if parameter.default is not parameter.empty:
                vars(part).setdefault(name, parameter.default)


def attributes(content: bytes) -> Any:
    """A learner's numbers and arrays under their own names, with none of its classes built."""
    written_once: dict[int, Any] = {}

    def read(node: dict[str, Any]) -> Any:
        inner: Any = node.get("content")
        match node["__loader__"]:
            case "CachedNode":
                return written_once[node["__id__"]]
            case "JsonNode":
                return json.loads(inner)
            case "NdArrayNode" if "file" in node:
                value = np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
            case "NdArrayNode" | "ListNode" | "TupleNode":
                value = [read(each) for each in inner]
            case "DictNode":
                value = {name: read(each) for name, each in inner.items()}
            case "ObjectNode" | "TreeNode" if inner and isinstance(state := read(inner), dict):
                value = SimpleNamespace(state)
            case _:
                value = None
        written_once[node.get("__id__", 0)] = value
        return value

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return read(json.loads(archive.read("schema.json")))


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """Every object inside a learner, such as the steps of a pipeline."""
    if id(value) in seen or isinstance(value, type):
        return
    seen.add(id(value))
    inner: Any = ()
    if isinstance(value, dict):
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value
    elif isinstance(value, np.ndarray):
        inner = value.flat if value.dtype == object else ()
    elif hasattr(value, "__dict__") and type(value).__module__.startswith("sklearn."):
        yield value
        inner = vars(value).values()
    for each in list(inner):
        yield from _parts(each, seen)
