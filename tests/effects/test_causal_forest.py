import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

import forwhom as fw
from forwhom.core.errors import ForwhomWarning
from forwhom.data import simulate


def fitted(table, n_trees=200, **options):
    forest = fw.CausalForest(n_trees, n_jobs=1)
    return forest.fit(table.filter(like="x"), table["y"], treatment=table["w"], **options)


def rmse(found, truth):
    return float(np.sqrt(np.mean((np.asarray(found) - np.asarray(truth)) ** 2)))


@pytest.fixture(scope="module")
def step():
    table = simulate.study("step", 3000, p=6)
    return table, fitted(table, 1000)


def test_finds_a_known_effect_with_honest_intervals(step):
    table, forest = step
    effects = forest.effects_
    assert list(effects) == ["estimate", "se", "lower", "upper"]
    assert rmse(effects["estimate"], table["tau"]) < 0.25 * table["tau"].std()
    assert table["tau"].between(effects["lower"], effects["upper"]).mean() > 0.88
    average = forest.scores_.average()
    assert average.lower < table["tau"].mean() < average.upper
    assert set(np.argsort(forest.feature_importances_)[-2:]) == {0, 1}


def test_predicts_new_rows_by_column_name(step):
    new = simulate.study("step", 500, seed=1, p=6).set_axis(range(1000, 1500))
    found = step[1].predict_interval(new[new.columns[::-1]])
    assert found.index.equals(new.index)
    assert rmse(found["estimate"], new["tau"]) < 0.25 * new["tau"].std()
    assert np.array_equal(step[1].predict(new.filter(like="x").to_numpy()), found["estimate"])


def test_warns_when_the_training_rows_come_back(step):
    with pytest.warns(ForwhomWarning, match="effects_"):
        step[1].predict(step[0])


def test_follows_scikit_learn(step):
    copy = clone(step[1])
    assert copy.get_params() == step[1].get_params()
    assert list(step[1].feature_names_in_) == [f"x{j}" for j in range(6)]
    with pytest.raises(NotFittedError):
        copy.predict(step[0])


def test_numbers_depend_on_the_seed_and_not_on_threads():
    table = simulate.study("smooth", 1500, p=6)
    X, y, w = table.filter(like="x"), table["y"], table["w"]
    one, three, other = (
        fw.CausalForest(100, n_jobs=jobs, random_state=seed).fit(X, y, treatment=w).effects_
        for jobs, seed in ((1, 0), (3, 0), (1, 1))
    )
    assert one.equals(three)
    assert not np.allclose(one, other)


def test_units_and_sign_carry_through():
    table = simulate.study("trial", 800, p=5)
    plain = fitted(table, 400).effects_
    tiny = fitted(table.assign(y=(table["y"] + 1e4) * 2.0**-30), 400).effects_
    assert np.corrcoef(tiny["estimate"], plain["estimate"])[0, 1] > 0.995
    assert rmse(tiny["estimate"] * 2.0**30, plain["estimate"]) < 0.08
    flipped = fitted(table, 400, treated=0).effects_
    assert rmse(-flipped["estimate"], plain["estimate"]) < 0.15


@pytest.mark.parametrize("n_levels", [6, 60, 300])
def test_splits_on_sets_of_levels(n_levels):
    rng = np.random.default_rng(0)
    level, w = rng.integers(0, n_levels, 6000), rng.integers(0, 2, 6000)
    tau = 2.0 * (level % 2)
    table = pd.DataFrame({"x0": [f"ward {k}" for k in level], "x1": rng.random(6000), "w": w})
    forest = fitted(table.assign(y=w * tau + rng.normal(size=6000)))
    assert rmse(forest.effects_["estimate"], tau) < {6: 0.2, 60: 0.35, 300: 0.7}[n_levels]
    unseen = pd.DataFrame({"x0": ["new", None], "x1": [0.5, None]})
    with pytest.warns(fw.ForwhomWarning):
        assert np.isfinite(forest.predict(unseen)).all()


def test_a_category_of_noise_neither_leaks_nor_hides_the_signal():
    table = simulate.study("step", 2000, p=5)
    noisy = table.assign(x9=np.random.default_rng(1).integers(0, 200, 2000).astype(str))
    errors = [rmse(fitted(each).effects_["estimate"], table["tau"]) for each in (table, noisy)]
    assert errors[1] < 1.25 * errors[0]


def test_missingness_itself_can_carry_the_effect():
    table = simulate.study("trial", 3000, p=5)
    gap = np.random.default_rng(1).random(3000) < 0.3
    table["y"] += table["w"] * (3.0 * gap - table["tau"])
    forest = fitted(table.assign(x4=table["x4"].mask(gap)))
    assert forest.effects_["estimate"].groupby(gap).mean().tolist() == pytest.approx(
        [0, 3], abs=0.3
    )


def test_weights_choose_the_population():
    rng = np.random.default_rng(0)
    hidden, w = rng.integers(0, 2, (2, 4000))
    table = pd.DataFrame(
        {"x0": rng.random(4000), "w": w, "y": 2 * w * hidden + rng.normal(size=4000)}
    )
    forest = fitted(table, sample_weight=1 + 8 * hidden)
    assert forest.effects_["estimate"].mean() == pytest.approx(1.8, abs=0.15)
    assert forest.scores_.average().estimate == pytest.approx(1.8, abs=0.15)


def test_copies_of_a_row_add_no_certainty_when_clustered():
    table = simulate.study("trial", 400, p=5)
    copies = table.loc[table.index.repeat(6)]
    once, clustered = fitted(table), fitted(copies, cluster=copies.index.to_numpy())
    assert clustered.scores_.average().se == pytest.approx(once.scores_.average().se, rel=0.25)


def test_effects_on_a_risk_stay_possible():
    rng = np.random.default_rng(0)
    w = (rng.random(300) < 0.15) * 1
    forest = fitted(
        pd.DataFrame({"x0": rng.random(300), "w": w, "y": w ^ (rng.random(300) < 0.02)})
    )
    assert forest.effects_[["estimate", "lower", "upper"]].abs().max().max() <= 1
    assert forest.scores_.average().upper <= 1


def test_two_trees_still_give_numbers():
    assert np.isfinite(fitted(simulate.study("trial", 40, p=5), 2).effects_).all().all()


def test_takes_any_learner_and_a_known_propensity():
    table = simulate.study("trial", 1500, p=5)
    for chance in (0.5, np.full(1500, 0.5), LogisticRegression()):
        forest = fw.CausalForest(100, propensity_model=chance, outcome_model=LinearRegression())
        scores = forest.fit(table.filter(like="x"), table["y"], treatment=table["w"]).scores_
        assert scores.average().estimate == pytest.approx(table["tau"].mean(), abs=0.2)
        assert (scores.propensity == 0.5).all() != isinstance(chance, LogisticRegression)


def test_several_arms_get_a_column_each():
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame(rng.normal(size=(3000, 3))), rng.choice(["none", "a", "b"], 3000)
    y = (arm == "a") * (X[0] > 0) * 2.0 - (arm == "b") + rng.normal(size=3000)
    forest = fw.CausalForest(200).fit(X, y, treatment=arm, control="none")
    assert rmse(forest.effects_["a", "estimate"], 2.0 * (X[0] > 0)) < 0.3
    assert forest.predict([[1, 0, 0], [-1, 0, 0]]) == pytest.approx(
        np.array([[2, -1], [0, -1]]), abs=0.45
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: {"treatment": t["w"].mask(t.index < 3)}, "missing in 3 rows"),
        (lambda t: {"treatment": t["w"] + 1}, "treated"),
        (lambda t: {"treatment": t["w"][::-1]}, "another order"),
        (lambda t: {"treatment": t["w"][1:].to_numpy()}, "one value a row"),
        (lambda t: {"treatment": t["x0"] > 0}, "no overlap.*'x0'"),
        (lambda t: {"treatment": t["w"], "cluster": t.index % 3}, "3 clusters"),
    ],
)
def test_bad_input_is_named(change, message):
    table = simulate.study("trial", 300, p=5)
    with pytest.raises(fw.InputError, match=message):
        fw.CausalForest(20).fit(table.filter(like="x"), table["y"], **change(table))


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_fit_that_would_take_hours(n_jobs):
    program = f"""
        import signal
        from forwhom.core.design import Design
        from forwhom.core.progress import listening
        from forwhom.data import features
        from forwhom.data import simulate
        from forwhom.forest.grow import Binned, grow
        signal.signal(signal.SIGINT, signal.default_int_handler)
        t = simulate.study("smooth", 50_000)
        with listening(lambda *_: print("growing", flush=True)):
            grow(Binned.of(features.Features.of(t)), t.y.to_numpy(), Design.of(len(t)),
                 n_trees=2_000_000, seed=0, n_jobs={n_jobs}, label="trees")
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
