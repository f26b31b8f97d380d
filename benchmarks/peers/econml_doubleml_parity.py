# /// script
# requires-python = ">=3.11,<3.15"
# dependencies = ["doubleml", "econml"]
# ///
"""EconML's learners and DoubleML's sensitivity analysis, with fixed folds and penalties."""

from importlib.metadata import version

import doubleml
import numpy as np
from econml.dml import LinearDML, NonParamDML
from econml.dr import DRLearner
from exchange import serve
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge


class ByArm(BaseEstimator):
    """EconML hands its outcome model the treatment as a last column. We fit each arm apart."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        rows = [X[:, -1] == arm for arm in (0, 1)]
        self.models_ = [clone(self.model).fit(X[each, :-1], y[each]) for each in rows]
        return self

    def predict(self, X):
        control, treated = (model.predict(X[:, :-1]) for model in self.models_)
        return np.where(X[:, -1] == 1, treated, control)


def measure(X, y, w, folds, new):
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
    outcome, propensity = Ridge(), LogisticRegression(tol=1e-10)
    dml = {"model_y": outcome, "model_t": propensity, "discrete_treatment": True, "cv": splits}
    dr = {"model_regression": ByArm(outcome), "model_propensity": propensity, "cv": splits}
    peers = {
        "DML ols": LinearDML(**dml),
        "DML Ridge": NonParamDML(model_final=Ridge(20), **dml),
        "DR ols": DRLearner(model_final=LinearRegression(), **dr),
        "DR Ridge": DRLearner(model_final=Ridge(20), **dr),
    }
    answers = {"versions": {name: version(name) for name in ("econml", "doubleml")}}
    for name, peer in peers.items():
        answers[name] = peer.fit(y, w, X=X[:, :2], W=X[:, 2:]).effect(new[:, :2]).tolist()
    for target, score in (("all", "ATE"), ("treated", "ATTE")):
        data = doubleml.DoubleMLData.from_arrays(X, y, w)
        peer = doubleml.DoubleMLIRM(data, outcome, propensity, score=score)
        found = peer.set_sample_splitting(splits).fit().sensitivity_analysis(0.04, 0.03)
        found = found.sensitivity_params
        answers[target] = {
            "robustness": found["rv"][0],
            "robustness_of_limit": found["rva"][0],
            "worst_cases": [found["theta"][side][0] for side in ("lower", "upper")],
        }
    return answers


serve(measure)
