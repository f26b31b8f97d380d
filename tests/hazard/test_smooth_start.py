"""The smooth start's interactions, and the blend with proportional hazards."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import forwhom as fw
from forwhom.cohort.follow_up import SpellRoles, read_spells
from forwhom.data.random_hazards import END, random_hazard
from forwhom.hazard import blend
from forwhom.hazard.grid import Binning
from forwhom.hazard.model import LogHazard
from forwhom.hazard.rows import Rows
from forwhom.hazard.surface import Surface


def switching(x, is_early):
    return 0.2 * np.exp(2 * (x["a"] > 0.5) * x["b"] + 1.5 * is_early * x["c"])


def test_a_slope_that_switches_on_and_an_effect_that_stops_are_recovered():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.random((4000, 5)), columns=list("abcde"))
    early, late = (rng.exponential(1 / switching(x, each)) for each in (True, False))
    wait = np.where(early < 1, early, 1 + late)
    model = fw.HazardBooster(1, 0).fit(x.assign(stop=wait.clip(max=4), event=wait < 4))
    t = rng.uniform(0, 3, 4000)
    assert {surface.columns for surface in model.models_[0].surfaces} >= {(0, 1), (2, 5)}
    assert np.mean(abs(np.log(model.hazard(t, x) / switching(x, t < 1)))) < 0.08
    assert model.importance_[["d", "e"]].sum() < 0.02


@pytest.mark.parametrize("partner", [1, "time"])
def test_a_surface_equals_its_slow_twin(partner):
    table, rng = random_hazard(3, 150).rows, np.random.default_rng(0)
    spells = read_spells(table, SpellRoles.of({"stop": "stop", "event": "event"}, table))
    rows = Rows.of(spells, Binning.fit(spells, 12))
    flat, time, cells = LogHazard.constant(rows), rows.binning.time, rows.cells
    columns = 0, cells.shape[1] if partner == "time" else partner
    surface = Surface(columns, rng.integers(4, size=(2, 256), dtype=np.uint8), rng.random((4, 4)))
    lengths = np.diff(time.edges.clip(rows.exposure.start[:, None], rows.exposure.stop[:, None]))
    codes = np.arange(1, len(time) + 1) if partner == "time" else cells[:, [partner]]
    where = np.broadcast_arrays(surface.groups[0, cells[:, [0]]], surface.groups[1, codes], lengths)
    expected = lengths * np.exp(flat.curves[-1, 0] + surface.values[where[0], where[1]])
    totals, model = np.zeros((4, 4)), replace(flat, surfaces=(surface,))
    np.add.at(totals, where[:2], expected)
    np.testing.assert_allclose(model.expected(rows), expected.sum(axis=1))
    np.testing.assert_allclose(surface.totals(model.pieces(rows))[0], totals)
    assert surface.totals(model.pieces(rows))[1].sum() == spells.n_events


def test_shares_find_the_blend_that_is_true():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 4000))
    wait = rng.exponential(np.exp(-0.3 * x[0] - 0.7 * x[1]))
    scores = np.sum(x - wait * np.exp(x), axis=1)
    np.testing.assert_allclose(blend.shares(scores, x, np.ones(4000)), [0.3, 0.7], atol=0.05)


def test_few_events_rank_people_as_proportional_hazards_do_for_every_seed():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(300, 5))).add_prefix("x")
    wait = rng.exponential(np.exp(-x @ [0.25, 0.2, -0.2, 0.15, 0]))
    table = x.assign(stop=wait.clip(max=0.35), event=wait < 0.35)
    models = [fw.HazardBooster(n_jobs=1, random_state=seed).fit(table) for seed in range(5)]
    slopes = np.log(models[0].hazard_ratios(table).to_frame()["estimate"].droplevel(1))
    for model in models:
        assert stats.spearmanr(model.risk(x), x @ slopes).statistic > 0.95
        np.testing.assert_allclose(model.risk(x), models[0].risk(x), rtol=0.3)


@pytest.mark.parametrize("seed", [0, 1])
def test_random_hazards_have_the_events_that_their_truth_expects(seed):
    drawn = random_hazard(seed, 4000)
    early = drawn.rows["stop"] < END / 50
    expected = 4000 * END / 50 * drawn.points["hazard"][drawn.points["t"] < END / 50].mean()
    assert drawn.rows["event"][early].sum() == pytest.approx(expected, rel=0.4)
