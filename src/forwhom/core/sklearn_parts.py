"""The scikit-learn learners inside a saved model, through skops and without their rows."""

import copy
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from forwhom.core.errors import InputError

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
    import skops.io  # slow to load, and forests and trees do without it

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
    import skops.io

    return skops.io.loads(content, trusted=_TRUSTED)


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
