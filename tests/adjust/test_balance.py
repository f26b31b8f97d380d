import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from forwhom.adjust.balance import balance, dose_balance, effective_size, propensity_weights
from forwhom.core.errors import InputError
from forwhom.data.features import Features


def confounded(n=20_000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.normal(60, 10, n), "site": rng.choice(list("abc"), n)})
    chance = expit((X.age - 60) / 15 + (X.site == "a") - 0.6).to_numpy()
    return X, (rng.random(n) < chance) * 1, chance


def test_weights_follow_their_definitions():
    w, e = np.array([1, 1, 1, 0]), np.array([0.8, 0.5, 0.25, 0.6])
    assert propensity_weights(w, e) == pytest.approx([1.25, 2, 4, 2.5])
    assert propensity_weights(w, e, stabilised=True) == pytest.approx([0.9375, 1.5, 3, 0.625])
    assert propensity_weights(w, e, "treated") == pytest.approx([1, 1, 1, 1.5])
    assert propensity_weights(w, e, "untreated") == pytest.approx([0.25, 1, 3, 1])
    assert propensity_weights(w, e, "overlap") == pytest.approx([0.2, 0.5, 0.75, 0.6])
    assert effective_size(np.array([1.0, 1, 2])) == pytest.approx(16 / 6)


def test_differences_equal_the_textbook_formula():
    X, w, e = confounded(500)
    weights = propensity_weights(w, e)
    found = balance(X, w, weights).to_frame().set_index("term")
    age, flag = X.age.groupby(w), (X.site == "a").groupby(w).mean()
    spread = np.sqrt(age.var().mean())
    weighted = [np.average(X.age[w == k], weights=weights[w == k]) for k in (0, 1)]
    assert found.before["age"] == pytest.approx(age.mean().diff()[1] / spread)
    assert found.after["age"] == pytest.approx((weighted[1] - weighted[0]) / spread)
    expected = flag.diff()[1] / np.sqrt((flag * (1 - flag)).mean())
    assert found.before["site: a"] == pytest.approx(expected)


@pytest.mark.parametrize("target", ["all", "treated", "untreated", "overlap"])
def test_true_propensities_balance_every_target(target):
    X, w, e = confounded()
    found = balance(X, w, propensity_weights(w, e, target))
    assert abs(found.before).max() > 0.5 and found.worst < 0.05 and not found.unbalanced
    assert (found.effective_sizes <= found.sizes + 1e-6).all()


def test_sampling_weights_act_like_repeated_rows_at_any_scale():
    X, w, e = confounded(300)
    times = np.random.default_rng(0).integers(1, 4, 300)
    rows = np.repeat(np.arange(300), times)
    weighted = balance(X, w, propensity_weights(w, e, sample_weight=times), 7.5 * times)
    repeated = balance(X.iloc[rows], w[rows], propensity_weights(w[rows], e[rows]))
    assert weighted.after == pytest.approx(repeated.after, rel=0.01)
    assert weighted.before == pytest.approx(repeated.before, rel=0.01)


def test_several_arms_are_each_compared_with_the_reference():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 1))
    chances = softmax(x * [0, 0.6, -0.6], axis=1)
    arm = (rng.random((len(x), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    found = balance(x, arm, propensity_weights(arm, chances), arms=["none", "a", "b"])
    assert found.before[0, 0] > 0.4 > -0.4 > found.before[0, 1] and found.worst < 0.06
    assert list(found.to_frame().arm) == ["a", "b"]


def test_a_dose_is_judged_by_correlations():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    dose = x + rng.normal(size=5000)
    found = dose_balance(Features.of(x[:, None]), dose, x, np.ones(5000))
    assert found.before[0, 0] == pytest.approx(np.corrcoef(x, dose)[0, 1])
    assert found.worst < 0.04


def test_awkward_columns_give_finite_numbers_and_rare_levels_can_be_withheld():
    w = np.arange(60) % 2
    X = pd.DataFrame({"same": 0.1, "empty": np.nan, "copy": w, "rare": np.arange(60) < 3})
    found = balance(X, w, None)
    assert found.terms == ("copy", "rare: True") and np.isfinite(found.after).all()
    assert found.unbalanced == ["copy", "rare: True"]
    assert found.without_rare(11).terms == ("copy",)
    assert balance(X[["same"]], w, None).to_frame().empty


@pytest.mark.parametrize(
    ("w", "e", "message"),
    [
        ([0, 1], [0.5, 1], "strictly"),
        (["a", "b"], [0.5, 0.5], "0 for"),
        ([1, 1], [0.5] * 2, "each"),
    ],
)
def test_bad_input_is_refused(w, e, message):
    with pytest.raises(InputError, match=message):
        propensity_weights(w, e)
