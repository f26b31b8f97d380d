"""The library as it is used in a notebook: indexes, Polars, searches, displays and pickles."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import forwhom as fw

QUICK = {"propensity_model": 0.5, "outcome_model": "linear", "n_jobs": 1}


def people(n, seed=0):
    """Sorted by age, as a user might leave them, so that labels and positions differ."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.uniform(30, 90, n),
            "crp": rng.gamma(2, 4, n),
            "ward": rng.choice(["East", "West"], n),
            "w": rng.integers(0, 2, n),
        }
    )
    table["effect"] = (table["age"] - 60) / 10
    table["y"] = table["w"] * table["effect"] + rng.normal(size=n)
    return table.sort_values("age")


TABLE, NEW = people(400), people(300, seed=1)
COVARIATES = ["age", "crp", "ward"]
X, Y, W, EFFECT = TABLE[COVARIATES], TABLE["y"], TABLE["w"], TABLE["effect"]
HALF = pd.Series(0.4 + EFFECT / 100, TABLE.index)


@pytest.fixture(scope="module")
def model():
    return fw.DRLearner(**QUICK).fit(X, Y, W)


@pytest.fixture(scope="module")
def study():
    table = TABLE.assign(w=W.mask(np.arange(400) % 50 == 0))
    roles = {"treatment": "w", "outcome": "y", "better": "higher", "propensity": 0.5}
    return fw.analyze(table, covariates=X.columns, jobs=1, **roles)


def test_a_studys_effects_join_the_right_people(study):
    own = study.responders.explanation.values["age"].rename("estimate").to_frame()
    for effects in (study.effects, study.model.effects_, own):
        joined = TABLE.join(effects, how="inner")
        assert joined["estimate"].corr(joined["effect"]) > 0.9
    assert study.effects.index.equals(TABLE.index[np.arange(400) % 50 > 0])
    assert fw.calibration(study.model.scores_, EFFECT[study.effects.index]).to_frame().size


def test_a_model_keeps_the_index(model):
    assert model.effects_.index.equals(X.index)
    assert model.predict_frame(NEW).index.equals(NEW.index)
    assert fw.explain(model, NEW[:5]).values.index.equals(NEW.index[:5])


# Each takes scores, and a function that is applied to one of its other arguments.
CALLS = {
    "fit": lambda s, f: fw.DRLearner(**QUICK).fit(X, Y, W, sample_weight=f(HALF)).effects_,
    "known chances": lambda s, f: (
        fw.DRLearner(**QUICK | {"propensity_model": f(HALF)}).fit(X, Y, W).effects_
    ),
    "forest": lambda s, f: fw.RegressionForest(4).fit(f(X), Y).predict_interval(f(X)),
    "risk": lambda s, f: fw.RiskModel().fit(f(X), Y).predict(f(X)),
    "policy": lambda s, f: fw.PolicyTree(1).fit(X, f(TABLE[["y", "effect"]])).predict(f(X)),
    "auroc": lambda s, f: fw.auroc(W, f(EFFECT)),
    "balance": lambda s, f: fw.balance(f(X), f(W), HALF),
    "weights": lambda s, f: fw.propensity_weights(W, f(HALF)),
    "match": lambda s, f: fw.match(W, f(HALF)),
    "scan_subsets": lambda s, f: fw.scan_subsets(f(X), Y),
    "calibration": lambda s, f: fw.calibration(s, f(EFFECT)),
    "compare_learners": lambda s, f: fw.compare_learners(s, {"a": f(EFFECT)}, "higher"),
    "compare_policies": lambda s, f: fw.compare_policies(s, {"a": f(EFFECT > 0)}, "higher"),
    "effect_along": lambda s, f: fw.effect_along(s, f(X), "age"),
    "quintiles": lambda s, f: fw.effect_quintiles(s, f(X), f(EFFECT), s.folds, "higher"),
    "group_effects": lambda s, f: fw.group_effects(s, f(X["ward"])),
    "projection": lambda s, f: fw.linear_projection(s, f(X)),
    "against_response": lambda s, f: fw.risk_against_response(s, f(EFFECT), f(X["crp"]), "higher"),
    "curves": lambda s, f: fw.targeting_curves(s.effect, f(EFFECT), s.design),
    "uplift": lambda s, f: fw.uplift(s, f(EFFECT), "higher", draws=2),
    "variation_test": lambda s, f: fw.variation_test(s, f(X)),
}


@pytest.mark.parametrize("name", CALLS)
def test_another_order_is_refused_and_polars_gives_the_same(name, model):
    with pytest.raises(fw.InputError, match="in another order"):
        CALLS[name](model.scores_, lambda each: each.sort_index())
    results = [CALLS[name](model.scores_, f) for f in (lambda each: each, pl.from_pandas)]
    frames = [pd.DataFrame(r.to_frame() if hasattr(r, "to_frame") else r) for r in results]
    pd.testing.assert_frame_equal(*(frame.reset_index(drop=True) for frame in frames))


def test_polars_in_every_method_of_a_model(model):
    new = pl.from_pandas(NEW)
    twin = fw.DRLearner(**QUICK).fit(*map(pl.from_pandas, (X, Y, W)))
    np.testing.assert_allclose(twin.predict(new), model.predict(NEW))
    np.testing.assert_allclose(twin.predict_interval(new.lazy()), model.predict_interval(NEW))
    np.testing.assert_allclose(fw.explain(twin, new[:4]).values, fw.explain(model, NEW[:4]).values)
    expected = model.score(NEW[COVARIATES], NEW["y"], NEW["w"])
    assert twin.score(new[COVARIATES], new["y"], new["w"]) == pytest.approx(expected)


def test_better_speaks_of_the_event_as_in_analyze():
    rng = np.random.default_rng(0)
    time = rng.exponential(np.exp(W * EFFECT))  # the old live longer if treated
    model = fw.DRLearner(**QUICK).fit(X, time < 2, W, time=time.clip(max=2), horizon=1.5)
    scores = model.scores_
    assert fw.uplift(scores, EFFECT, "lower", draws=2).qini.lower > 0
    assert fw.compare_learners(scores, {"a": EFFECT}, "lower").qini["a"].lower > 0
    assert fw.compare_policies(scores, {"old": EFFECT > 0}, "lower").recommended == "old"
    assert fw.compare_policies(scores, {"young": EFFECT < 0}, "higher").recommended == "young"
    with pytest.raises(fw.InputError, match="time"):
        model.score(X, time < 2, W)


def test_a_search_finds_the_true_modifier():
    search = GridSearchCV(fw.DMLLearner(**QUICK), {"modifiers": ["crp", "age"]}, cv=2)
    table = TABLE.sort_index()
    with config_context(enable_metadata_routing=True):
        search.fit(table[COVARIATES], table["y"], treatment=table["w"])
        found = cross_val_score(
            search.best_estimator_,
            table[COVARIATES],
            table["y"],
            cv=2,
            params={"treatment": table["w"]},
        )
    assert search.best_params_ == {"modifiers": "age"}
    assert found.mean() == pytest.approx(search.best_score_)
    with pytest.raises(fw.InputError, match="enable_metadata_routing"):
        search.best_estimator_.score(X, Y)


def test_score_reads_the_arms_as_fit_did(model):
    def named(w):
        return w.map({1: "a", 0: "b"})

    twin = fw.DRLearner(**QUICK).fit(X, Y, named(W), treated="a")
    new = NEW[COVARIATES], NEW["y"]
    assert twin.score(*new, named(NEW["w"])) == pytest.approx(model.score(*new, NEW["w"]))
    assert -1.5 < model.score(*new, NEW["w"]) < -0.8  # the noise has a variance of 1


@pytest.mark.parametrize("estimator", [fw.RegressionForest(50, n_jobs=1), fw.RiskModel()])
def test_scikit_learns_own_checks(estimator):
    why = "A weight is a sampling weight, and does not stand for repeated rows."
    expected = {"check_sample_weight_equivalence_on_dense_data": why}
    check_estimator(estimator, expected_failed_checks=expected, on_skip=None)


@pytest.mark.parametrize("given", ["age", pd.Index(["age"]), np.array(["age"]), ("age",)])
def test_modifiers_as_users_give_them(given):
    assert fw.DRLearner(modifiers=given, **QUICK).fit(X, Y, W).selected_ == ["age"]


def test_no_modifiers_are_refused():
    with pytest.raises(fw.InputError, match="modifiers is empty"):
        fw.DRLearner(modifiers=[], **QUICK).fit(X, Y, W)
    with pytest.raises(fw.InputError, match=r"modifiers.*at least one"):
        fw.analyze(
            TABLE, treatment="w", outcome="y", better="lower", covariates="age", modifiers=[]
        )


def test_unfamiliar_values_are_warned_of(model):
    with pytest.warns(fw.ForwhomWarning, match="'age' is far outside.*'ward'.*'North', in 1 row"):
        model.predict(pd.DataFrame({"age": [999, 50], "crp": 5, "ward": ["North", None]}))
    model.predict(pd.DataFrame({"age": [95, None], "crp": 5, "ward": ["east", ""]}))


def test_displays_are_short_and_leave_a_study_fit_to_pickle(study):
    parts = ["heterogeneity", "groups", "responders", "scans", "policies", "sensitivity"]
    for each in (study, study.comparisons[0], *(getattr(study, name) for name in parts)):
        assert len(repr(each)) < 5000
        assert "<table" in each._repr_html_() and len(each._repr_html_()) < 12_000
    for each in (study.adjusted, study.adjusted.whole, study.analysis, study.report):
        assert len(repr(each)) < 200
    assert study.plot(study.plot()[0]) is not None
    assert pickle.loads(pickle.dumps(study)).summary() == study.summary()


def test_a_first_plot_leaves_the_display_as_the_backend_set_it(tmp_path):
    """A notebook's backend turns on interactive mode when the first figure loads it."""
    (tmp_path / "inline.py").write_text(
        "from matplotlib.backends.backend_agg import *\n"
        "import matplotlib\n"
        "matplotlib.interactive(True)\n"
    )
    code = (
        "import matplotlib\n"
        "matplotlib.rcParams['backend'] = 'module://inline'\n"
        "from forwhom.report.plots import _on_axes\n"
        "_on_axes(lambda ax: ax.plot([1, 2]))\n"
        "assert matplotlib.is_interactive()\n"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
