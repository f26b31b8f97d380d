import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import forwhom as fw


def wave(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, p))
    truth = np.sin(5 * X[:, -1])
    return X, truth + 0.3 * rng.normal(size=n), truth


@pytest.mark.parametrize("p", [1, 5, 11, 70])
def test_learns_a_curve_among_any_number_of_columns(p):
    X, y, truth = wave(2000, p)
    forest = fw.RegressionForest(100, oob_score=True).fit(X, y)
    assert np.std(forest.oob_prediction_ - truth) < 0.12
    assert forest.feature_importances_.argmax() == p - 1


def test_works_in_scikit_learn_tools_and_keeps_no_rows():
    X, y, _ = wave(777, 3)
    assert cross_val_score(fw.RegressionForest(50), X, y, cv=3).min() > 0.75
    forest = fw.RegressionForest(50).fit(X, y)
    held = [*vars(forest).values(), *vars(forest.trees_).values()]
    assert not any(777 in getattr(each, "shape", ()) for each in held)


def test_a_constant_is_predicted_exactly():
    X, _, _ = wave(50, 2)
    assert fw.RegressionForest(10).fit(X, np.full(50, 0.1)).predict(X) == pytest.approx(0.1)
