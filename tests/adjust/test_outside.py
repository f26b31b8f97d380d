"""A user's learner serves, or gets an error that says why not."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from forwhom.adjust.models import fit_learner
from forwhom.core.design import Design
from forwhom.core.errors import InputError
from forwhom.data.features import Features

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "age [y]": RNG.normal(size=200),
        "ward": RNG.choice(["East", "West"], 200),
        "ward_East": np.where(RNG.random(200) < 0.1, np.nan, RNG.random(200)),
    }
)
X, W = Features.of(TABLE), 1.0 * (RNG.random(200) < 0.5)
PLAIN, WEIGHTED = Design.of(200), Design.of(200, 1 + 8 * W)


def test_it_sees_distinct_names_that_any_library_accepts():
    names = fit_learner(LogisticRegression(), X, W, PLAIN).model_.feature_names_in_
    assert list(names) == ["age _y_", "ward_East_", "ward_West", "ward_East", "ward_East_missing"]


def test_a_pipeline_may_pick_and_encode_columns_by_name():
    picker = make_column_transformer((OneHotEncoder(), ["ward"]), (StandardScaler(), ["age [y]"]))
    y = (2 * TABLE["age [y]"] + (TABLE["ward"] == "East")).to_numpy()
    model = fit_learner(make_pipeline(picker, LinearRegression()), X, y, PLAIN)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "learner",
    [
        GridSearchCV(LogisticRegression(), {"alpha": [0.1, 1]}, cv=2),
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 9]}, cv=2),
        make_pipeline(StandardScaler(), GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=2)),
        CalibratedClassifierCV(SVC(), cv=2),
    ],
)
def test_weights_reach_the_learner_inside(learner, routing):
    with config_context(enable_metadata_routing=routing):
        mean = fit_learner(learner, X, W, WEIGHTED).predict(X).mean()
    assert mean == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("learner", "design", "message"),
    [
        (SVC(), PLAIN, "no probabilities.*CalibratedClassifierCV"),
        (GridSearchCV(KNeighborsClassifier(), {"p": [1]}), WEIGHTED, "KNeigh.*no sample weights"),
        (Ridge(alpha=-1), PLAIN, "Your Ridge could not be fitted.*alpha"),
        (StandardScaler(), PLAIN, "Your StandardScaler could not predict"),
        (
            make_pipeline(make_column_transformer(("passthrough", ["Age"])), Ridge()),
            PLAIN,
            "Its columns are age",
        ),
    ],
)
def test_one_that_cannot_serve(learner, design, message):
    with pytest.raises(InputError, match=message):
        fit_learner(learner, X, W, design).predict(X)
