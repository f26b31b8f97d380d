"""EconML's and DoubleML's answers on one simulated study, stored for the tests to compare with.

Both sides get the same folds and the same unpenalised or fixed-penalty models. It needs econml and
doubleml, and rewrites tests/stored/learners.json.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import doubleml
import numpy as np
from econml.dml import LinearDML, NonParamDML
from econml.dr import DRLearner
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from effects.parity_study import parity_study  # noqa: E402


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


if __name__ == "__main__":
    X, y, w, folds, new = (np.asarray(each) for each in parity_study())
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
    (TESTS / "stored" / "learners.json").write_text(json.dumps(answers, indent=1) + "\n")
