import numpy as np
import pandas as pd
import pytest
from scipy import integrate
from sklearn.base import clone

import forwhom as fw
from forwhom.cohort.spells import Spells
from forwhom.core.design import Design
from forwhom.core.errors import ForwhomWarning
from forwhom.data import simulate_hazards
from forwhom.data.features import Features
from forwhom.hazard.boosting import fit_quick
from forwhom.hazard.grid import TimeGrid

ROWS = simulate_hazards.follow_up("synergy", 600, noise=2)
POINTS = simulate_hazards.truth("synergy", noise=2, n=500)


@pytest.fixture(scope="module")
def model():
    return fw.HazardBooster(n_jobs=1).fit(ROWS, id="id", start="start", stop="stop", event="event")


def answers(model):
    return model.hazard(POINTS["t"], POINTS)


def error(model, points):
    return np.sqrt(np.mean((model.hazard(points["t"], points) - points["hazard"]) ** 2))


def test_the_published_settings_match_boxhed_and_the_default_halves_its_error():
    rows, points = simulate_hazards.follow_up(1, 5000, 20), simulate_hazards.truth(1, 20)
    published = fw.HazardBooster(1, 150, algorithm="published").fit(rows)
    assert error(published, points) == pytest.approx(0.136, rel=0.05)
    tuned = fw.HazardBooster(n_jobs=1).fit(rows)
    assert error(tuned, points) < 0.5 * 0.136
    assert tuned.importance_[["x0", "time"]].sum() > 0.99


@pytest.mark.parametrize("design", ["synergy", "threshold"])
def test_the_default_beats_the_published_algorithm_where_covariates_interact(design):
    rows, points = simulate_hazards.follow_up(design, 2500), simulate_hazards.truth(design)
    tuned, published = fw.HazardBooster(n_jobs=1), fw.HazardBooster(2, 50, algorithm="published")
    assert error(tuned.fit(rows), points) < 0.85 * error(published.fit(rows), points)
    assert (0, 1) in [surface.columns for surface in tuned.models_[0].surfaces]


def test_given_settings_are_not_tuned_and_the_rest_are():
    fixed = fw.HazardBooster(2, 7).fit(ROWS)
    assert (fixed.max_depth_, fixed.n_trees_, len(fixed.tuning_)) == (2, 7, 0)
    assert set(fw.HazardBooster(n_trees=7).fit(ROWS).tuning_["max_depth"]) == {1, 2, 4}
    published = fw.HazardBooster(max_depth=1, algorithm="published").fit(ROWS)
    assert published.tuning_["n_trees"].tolist() == [50, 100, 150, 200, 250, 300]


def test_order_threads_and_the_scale_of_weights_change_nothing(model):
    again = clone(model).set_params(n_jobs=2)
    np.testing.assert_array_equal(answers(again.fit(ROWS.sample(frac=1))), answers(model))
    weights = 1 + ROWS["id"] % 3
    small, large = (answers(again.fit(ROWS, sample_weight=k * weights)) for k in (0.01, 700))
    np.testing.assert_allclose(small, large, rtol=1e-8)
    assert not np.allclose(small, answers(model))


def test_a_weight_of_two_is_a_second_copy():
    twice = ROWS["id"] < 200
    model = fw.HazardBooster(2, 20, algorithm="published", time_cuts=[1, 2, 3])
    rows = ROWS.round(dict.fromkeys(ROWS.filter(like="x"), 1))
    weighted = answers(model.fit(rows, sample_weight=1 + twice))
    copied = pd.concat([rows, rows[twice].assign(id=rows["id"] + 1000)])
    np.testing.assert_allclose(answers(model.fit(copied)), weighted, rtol=1e-9)


def test_the_unit_of_time_only_rescales_the_hazard(model):
    days = ROWS.assign(start=ROWS["start"] * 365, stop=ROWS["stop"] * 365)
    found = clone(model).fit(days).hazard(POINTS["t"] * 365, POINTS)
    np.testing.assert_allclose(found * 365, answers(model), rtol=1e-6)


def test_a_saved_model_gives_the_same_answers(model, tmp_path):
    fw.save(model, tmp_path / "model.fw")
    loaded = fw.load(tmp_path / "model.fw")
    pd.testing.assert_frame_equal(
        loaded.predict_table(ROWS[:50], 0.1), model.predict_table(ROWS[:50], 0.1)
    )
    assert loaded.score(ROWS) == model.score(ROWS)


def test_curves_along_a_path_integrate_the_hazard(model):
    path = POINTS[:3].assign(start=[2.0, 0.5, 1.25])
    t = np.linspace(0.5, 4, 70_001)
    held = path.sort_values("start").iloc[np.searchsorted([1.25, 2.0], t)]
    total = integrate.cumulative_trapezoid(model.hazard(t, held), t, initial=0)
    times = [4, 0.5, 1.0]
    expected = np.interp(times, t, total)
    np.testing.assert_allclose(model.cumulative_hazard(times, path), expected, atol=1e-4)
    np.testing.assert_allclose(model.survival(times, path), np.exp(-expected), atol=1e-4)
    one = POINTS[:1].assign(start=1.0)
    assert model.risk(one, 2, landmark=1) == pytest.approx(1 - model.survival(3, one))


def test_answers_refuse_where_they_would_guess(model):
    with pytest.raises(fw.InputError, match="never carried back"):
        model.survival([0.5], POINTS[:1].assign(start=1.0))
    with pytest.raises(fw.InputError, match="one person's rows"):
        model.survival([1], POINTS[:2])
    with pytest.raises(fw.InputError, match="3 values for 500 rows"):
        model.hazard([1, 2, 3], POINTS)
    with pytest.raises(fw.InputError, match="finite numbers"):
        model.hazard(np.nan, POINTS)


@pytest.mark.parametrize(
    "settings",
    [
        *({"max_depth": 0}, {"max_depth": 9}, {"n_trees": 2.5}, {"learning_rate": 0}),
        *({"algorithm": "x"}, {"quantiles": "x"}, {"max_bins": 256}, {"cuts": {"x9": [1]}}),
        {"time_cuts": np.arange(300)},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(fw.InputError):
        fw.HazardBooster(**settings).fit(ROWS)


def test_competing_causes_give_the_known_cumulative_incidence():
    rng = np.random.default_rng(0)
    ill = rng.integers(0, 2, 8000)
    waits = rng.exponential(1 / np.c_[np.full(8000, 0.1), 0.2 + 0.3 * ill, np.full(8000, 0.4)])
    ended = np.array(["censored", "stroke", "death"])[waits.argmin(axis=1)]
    people = pd.DataFrame({"time": waits.min(axis=1), "ended": ended, "ill": ill})
    model = fw.HazardBooster(n_jobs=1).fit(people, stop="time", event="ended", cause="stroke")
    X, total = pd.DataFrame({"ill": [0, 1]}), np.array([0.6, 0.9])
    share = (1 - np.exp(-2 * total)) / total
    np.testing.assert_allclose(model.risk(X, 2), [0.2, 0.5] * share, atol=0.02)
    np.testing.assert_allclose(model.risk(X, 2, cause="death"), 0.4 * share, atol=0.02)
    curves = model.along(X[1:], [1, 2])
    np.testing.assert_allclose(curves.incidence.sum(axis=0) + curves.survival, 1)
    assert model.cumulative_incidence(2, X[1:]) == pytest.approx(model.risk(X[1:], 2))


def test_missing_values_and_categories_carry_their_own_risk():
    rng = np.random.default_rng(1)
    ward, lab = rng.choice(list("abcdef"), 4000), rng.normal(size=4000)
    lab[:800] = np.nan
    rate = np.where(np.isnan(lab), 3.0, 1.0) * np.where(np.isin(ward, ["b", "e"]), 0.5, 1.0)
    people = pd.DataFrame({"stop": rng.exponential(1 / rate), "event": 1, "ward": ward, "lab": lab})
    X = pd.DataFrame({"ward": ["a", "b", "a", "new"], "lab": [0, 0, np.nan, 0]})
    with pytest.warns(ForwhomWarning, match="never saw"):
        found = fw.HazardBooster(n_jobs=1).fit(people).hazard(0.3, X)
    np.testing.assert_allclose(found[:3], [1, 0.5, 3], rtol=0.15)
    assert 0.5 < found[3] < 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("algorithm", ["regularised", "published"])
@pytest.mark.parametrize(("n", "events"), [(1, 1), (2, 2), (6, 1), (6, 6), (30, 3)])
def test_awkward_small_tables_give_finite_answers(algorithm, n, events):
    rng = np.random.default_rng(n)
    rows = pd.DataFrame({"stop": rng.integers(1, 3, n), "event": np.arange(n) < events})
    rows = rows.assign(same=1.0, empty=np.nan, rare=[f"l{k}" for k in range(n)], x=rng.random(n))
    for settings in ({}, {"max_depth": 3, "n_trees": 20}, {"quantiles": "weighted", "n_trees": 3}):
        model = fw.HazardBooster(**settings, algorithm=algorithm, n_jobs=1).fit(rows)
        assert ((model.risk(rows, 1) > 0) & (model.risk(rows, 1) <= 1)).all()
        assert np.isfinite([*model.importance_, model.score(rows), model.horizon_]).all()


def test_noise_gives_a_nearly_constant_hazard():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 8))).assign(stop=rng.exponential(2, 300), event=1)
    model = fw.HazardBooster(n_jobs=1).fit(rows)
    assert np.std(np.log(model.hazard(rows["stop"], rows) * rows["stop"].mean())) < 0.1


def test_no_events_are_refused():
    with pytest.raises(fw.InputError, match="No event was seen"):
        fw.HazardBooster().fit(ROWS.assign(event=0))


def test_the_quick_fit_adds_to_an_offset_and_takes_zero_and_tied_times():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    truth = np.exp(X[:, 0] + 0.4 * X[:, 1] ** 2)
    time = rng.exponential(1 / truth).round(2)
    spells = Spells.of_people(Features.of(X), time, np.ones(3000), Design.of(3000))
    model = fit_quick(spells, TimeGrid.fit(spells, 30), offset=X[:, 0])
    assert (time == 0).any()
    assert np.median(abs(np.log(model.matrix(spells.features, X[:, 0])[:, 10] / truth))) < 0.1


@pytest.mark.parametrize(
    ("file", "roles"),
    [
        (
            "pbc_startstop",
            {"start": "tstart", "stop": "tstop", "event": "death", "exclude": "endpoint"},
        ),
        ("stanford_heart", {}),
    ],
)
def test_real_tables_beat_a_constant_and_keep_up_with_proportional_hazards(shared, file, roles):
    rows = pd.read_csv(shared / "data" / f"{file}.csv.gz")
    gains = fw.HazardBooster(n_jobs=1).fit(rows, **roles).validate(rows).gains
    assert gains["constant"].lower > 0
    assert gains["proportional"].upper > 0
