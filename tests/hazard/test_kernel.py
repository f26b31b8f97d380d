"""The kernel against a slow twin that cuts rows into pieces and tries every split."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import forwhom as fw
from forwhom.cohort.follow_up import SpellRoles, read_spells
from forwhom.data import simulate_hazards
from forwhom.hazard import boosting, kernel, recipes
from forwhom.hazard.grid import Binning, TimeGrid
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.trees import Growth, HeldOut, Run, with_trees


def awkward_spells(seed, n=120):
    """Gaps, late entry, recurrent events, ties, missing values, a category and weights."""
    rng = np.random.default_rng(seed)
    ends = np.cumsum(rng.integers(1, 6, (n, 6)), axis=1)
    rows = pd.DataFrame({"id": np.repeat(np.arange(n), 3)})
    rows["start"], rows["stop"] = ends[:, ::2].ravel(), ends[:, 1::2].ravel()
    rows["a"] = np.where(rng.random(3 * n) < 0.2, np.nan, rng.normal(size=3 * n))
    rows["b"], rows["c"] = rng.random(3 * n), rng.choice(["p", "q", "r", None], 3 * n)
    rows["event"] = rng.random(3 * n) < 0.2 + 0.3 * (rows["a"] > 0) + 0.2 * (rows["c"] == "q")
    rows["w"] = rng.uniform(0.5, 2, 3 * n)
    roles = SpellRoles.of({"stop": "stop", "event": "event", "weights": "w"}, rows.columns)
    return read_spells(rows, roles)


def overlap(time, spells):
    """How long each spell spends in each bin."""
    return np.diff(time.edges.clip(spells.start[:, None], spells.stop[:, None]))


def twin(spells, binning, depth, n_trees, rate=0.3):
    """The expected events of each spell, after boosting on explicit pieces."""
    lengths = overlap(binning.time, spells)
    row, period = np.nonzero(lengths)
    weights = spells.design.weights[row]
    mass = weights * lengths[row, period]
    events = weights * spells.event[row] * (spells.stop[row] <= binning.time.edges[period + 1])
    sides = [period <= cut for cut in range(len(binning.time))]
    for codes, nominal in zip(
        binning.cells(spells.features)[row].T, binning.bins.nominal, strict=True
    ):
        for code in np.unique(codes):
            sides += [codes == code] if nominal else [codes <= code, (codes <= code) & (codes > 0)]

    def score(inside):
        return events[inside].sum() * np.log(events[inside].sum() / mass[inside].sum())

    def leaves(node, levels):
        splits = [(node & side, node & ~side) for side in sides] if levels else []
        splits = [both for both in splits if all(events[part].any() for part in both)]
        best = max(splits, key=lambda both: sum(map(score, both)), default=None)
        if best is None or sum(map(score, best)) - score(node) < 1e-9:
            return [node]
        return leaves(best[0], levels - 1) + leaves(best[1], levels - 1)

    mass *= events.sum() / mass.sum()
    for _ in range(n_trees):
        for leaf in leaves(np.ones(len(row), bool), depth):
            mass[leaf] *= (events[leaf].sum() / mass[leaf].sum()) ** rate
    return np.bincount(row, mass)


@pytest.mark.parametrize(("seed", "depth"), [(0, 1), (1, 2), (2, 3), (3, 4)])
def test_the_kernel_equals_the_slow_twin(seed, depth):
    spells = awkward_spells(seed)
    binning = Binning.fit(spells, 12)
    rows, recipe = Rows.of(spells, binning), recipes.Recipe(Growth(0.3), (), (), from_curves=False)
    model = boosting.fit_fixed(rows, recipe, depth, 12, 0)
    found = rows.in_spell_order(model.expected(rows) / rows.weights) * spells.design.weights
    np.testing.assert_allclose(found, twin(spells, binning, depth, 12), rtol=1e-9)


@pytest.mark.parametrize("growth", [Growth(), recipes.REGULARISED.growth])
def test_running_held_out_score_equals_that_of_the_finished_model(growth):
    spells = awkward_spells(0)
    binning = Binning.fit(spells)
    train, test = Rows.of(spells, binning), Rows.of(awkward_spells(1), binning)
    start = LogHazard.constant(train)
    run, held_out = Run(train, start, growth, 3, 0), HeldOut(test, start)
    trees = [run.grow() for _ in range(200)]
    gain = with_trees(start, trees, growth, 3).log_likelihood(test) - start.log_likelihood(test)
    assert sum(map(held_out.gain, trees)) == pytest.approx(gain.sum(), rel=1e-9)


def test_the_hazard_matrix_integrates_to_the_expected_events():
    spells = awkward_spells(4)
    rows = Rows.of(spells, Binning.fit(spells))
    model = boosting.fit_fixed(rows, recipes.REGULARISED, 3, 30, 0)
    dense = model.matrix(spells.features) * overlap(model.time, spells)
    np.testing.assert_allclose(
        dense.sum(axis=1), rows.in_spell_order(model.expected(rows) / rows.weights)
    )


@given(st.integers(0, 1000), st.integers(1, 40))
def test_exposure_products_equal_the_dense_matrix(seed, n_bins):
    spells, rng = awkward_spells(seed, 10), np.random.default_rng(seed)
    time = TimeGrid.at(spells, rng.uniform(0, 25, n_bins))
    dense, exposure = overlap(time, spells), time.exposure(spells)
    rate, weights = rng.random(len(time) + 1), rng.random((len(spells), 2))
    np.testing.assert_allclose(exposure.by_row(rate), dense @ rate[1:])
    np.testing.assert_allclose(exposure.by_bin(weights)[1:], dense.T @ weights, atol=1e-10)


@pytest.mark.parametrize(
    "settings", [{"algorithm": "published", "max_depth": 3, "n_trees": 40}, {"n_jobs": 1}]
)
def test_splitting_rows_changes_nothing_given_the_same_cuts(settings):
    rows, points = simulate_hazards.follow_up("synergy", 400), simulate_hazards.truth("synergy")
    middle = np.random.default_rng(0).uniform(rows["start"], rows["stop"])
    halves = pd.concat([rows.assign(stop=middle, event=0), rows.assign(start=middle)])
    cuts = {"cuts": dict.fromkeys(["x0", "x1", "x2"], np.arange(1, 20) / 20)}
    model = fw.HazardBooster(**settings, **cuts, time_cuts=np.arange(1, 25) / 5)
    whole, split = (model.fit(each).hazard(points["t"], points) for each in (rows, halves))
    assert whole.std() > 0.1
    np.testing.assert_allclose(split, whole, rtol=1e-8)


def test_weighted_cuts_share_time_at_risk_evenly():
    rows = simulate_hazards.follow_up(4, 2000)
    rows["x0"] = rows["stop"] - rows["start"]
    spells = read_spells(rows, SpellRoles.of({"stop": "stop", "event": "event"}, rows.columns))
    binning = Binning.fit(spells, 10, weighted=True)
    in_time = overlap(binning.time, spells).sum(axis=0)
    in_x = np.bincount(binning.cells(spells.features)[:, 0], rows["x0"])[1:]
    np.testing.assert_allclose(np.r_[in_time, in_x], rows["x0"].sum() / 10, rtol=0.01)


def test_the_one_standard_error_rule_takes_the_simplest_near_the_best():
    means = np.zeros((5, 6))
    means[2, 3], means[1, 1], means[0, 4], means[0, 0] = 10, 9.5, 9.9, 9.0
    scores = means + np.array([-2, -1, 0, 1, 2])[:, None, None]  # standard error 0.71
    assert boosting._within_one_error(scores, recipes.PUBLISHED) == (1, 1)


def test_each_kernel_is_compiled_once():
    rows = simulate_hazards.follow_up(1, 100)
    fw.HazardBooster(n_jobs=1).fit(rows).risk(rows)
    fw.HazardBooster(2, 3, learning_rate=1, algorithm="published").fit(rows).hazard(0.5, rows[:1])
    for each in (kernel.fill, kernel.apply, kernel.tally, kernel.grow):
        assert len(getattr(each, "signatures", [])) <= 1
