"""Our plain arrays against scikit-learn's own predictions."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from forwhom.adjust.boosted_trees import BoostedTrees
from forwhom.core import sklearn_parts


@pytest.mark.parametrize("categories", [None, [1, 3], [0, 1, 2, 3]])
@pytest.mark.parametrize("is_binary", [False, True])
def test_predictions_are_the_librarys_even_for_codes_that_it_never_saw(categories, is_binary):
    rng = np.random.default_rng(0)
    codes = rng.choice(np.r_[2:20, 25:60, 63], (1500, 4))
    y = rng.normal(size=(64, 4))[codes, range(4)].sum(axis=1) + codes[:, 0] / 20
    kind = HistGradientBoostingClassifier if is_binary else HistGradientBoostingRegressor
    booster = kind(max_iter=15, max_leaf_nodes=8, max_bins=64, categorical_features=categories)
    booster.fit(codes.astype(float), y > 1.5 if is_binary else y)
    new = rng.integers(0, 64, (700, 4), np.uint8)
    expected = booster.predict_proba(new * 1.0)[:, 1] if is_binary else booster.predict(new * 1.0)
    for source in (booster, sklearn_parts.attributes(sklearn_parts.dumps(booster))):
        np.testing.assert_allclose(BoostedTrees.of(source).predict(new), expected, rtol=1e-13)


def test_trees_that_never_split():
    booster = HistGradientBoostingRegressor(max_iter=3).fit(np.zeros((30, 1)), np.arange(30))
    assert BoostedTrees.of(booster).predict(np.ones((2, 1), np.uint8)) == pytest.approx(14.5)
