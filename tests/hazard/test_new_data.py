"""A fitted model on other people: its curves, its measures, its ratios and its explanation."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from scipy import stats

import forwhom as fw


def people(n, seed, loss=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=n), "age": rng.normal(60, 12, n)})
    table["stage"] = rng.choice(["I", "II", "III"], n)
    score = 0.9 * table["a"] + 0.5 * (table["stage"] == "III")
    wait = rng.exponential(2 * np.exp(-score))
    lost = rng.exponential(2 * np.exp(-loss * score)).clip(max=3)
    return table.assign(stop=np.minimum(wait, lost), event=wait < lost)


TRAIN, NEW = people(1500, 0), people(1500, 1)


@pytest.fixture(scope="module")
def model():
    return fw.HazardBooster(1, 0, n_jobs=1).fit(TRAIN)


def test_new_rows_judge_the_fitted_model_and_the_fitted_rows_a_refit(model, tmp_path):
    scrambled, (fitted,) = copy.copy(model), model.models_
    curves = fitted.curves.copy()
    curves[:-1] = np.random.default_rng(0).permuted(curves[:-1], axis=1)
    scrambled.models_ = (replace(fitted, curves=curves),)
    good, bad = model.validate(NEW), scrambled.validate(NEW)
    assert not good.refitted
    assert bad.concordance["boosted"].upper < 0.6 < good.concordance["boosted"].lower
    assert bad.brier.boosted[0].estimate > good.brier.boosted[0].upper
    assert good.log_likelihood["boosted"] == pytest.approx(model.score(NEW) * len(NEW))
    assert model.validate(TRAIN[TRAIN["stage"] == "I"]).refitted
    fw.save(model, tmp_path / "model.fw")
    assert fw.load(tmp_path / "model.fw").validate(TRAIN[::-1]).refitted
    assert model.validate(NEW[:300], refit=True).refitted


def test_the_measures_equal_their_definitions_without_loss(model):
    rng = np.random.default_rng(2)
    table = NEW[:400].assign(event=True)
    table["stop"] = np.ceil(20 * rng.exponential(np.exp(-table["a"]))) / 20
    judged = model.validate(table, horizon=0.5, at=[0])
    somers = stats.somersd(table["stop"], -model.hazard(1, table).round(10)).statistic
    assert judged.concordance["boosted"].estimate == pytest.approx((1 + somers) / 2, abs=1e-4)
    assert len(judged.auc_over_time.boosted) >= 5
    for time, auc in judged.auc_over_time.boosted.items():
        risk, is_case = model.risk(table, time), table["stop"] <= time
        ranks = stats.mannwhitneyu(risk[is_case], risk[~is_case]).statistic
        assert auc.estimate == pytest.approx(ranks / is_case.sum() / (~is_case).sum(), abs=1e-4)
        brier = judged.brier_over_time.boosted[time].estimate
        assert brier == pytest.approx(np.mean((is_case - risk) ** 2))


def test_the_error_of_concordance_is_its_spread_over_samples(model):
    found = [model.validate(people(150, seed)).concordance["boosted"] for seed in range(10, 35)]
    spread = np.std([each.estimate for each in found], ddof=1)
    assert np.mean([each.se for each in found]) == pytest.approx(spread, rel=0.3)


def test_loss_that_depends_on_risk_leaves_a_right_model_calibrated():
    model = fw.HazardBooster(1, 0, n_jobs=1).fit(people(12_000, 3))
    frame = model.validate(people(12_000, 4, loss=0.9), 1, at=[0]).calibration.to_frame()
    np.testing.assert_allclose(frame["observed"], frame["predicted"], atol=0.04)


def test_curves_for_many_are_each_persons_own(model):
    times, some = [2, 0.5, 0.5, 1], NEW[5:9]
    curves = model.survival_curves(some, times, landmark=0.5)
    assert curves.index.equals(some.index)
    for label, curve in curves.iterrows():
        np.testing.assert_allclose(curve, model.survival(times, NEW.loc[[label]].assign(start=0.5)))
    np.testing.assert_allclose(model.incidence_curves(some, [1])[1], model.risk(some, 1))
    with pytest.raises(fw.InputError, match="before the landmark"):
        model.survival_curves(some, [0.2], landmark=0.5)


def test_hazard_ratios_are_those_of_cox(model):
    found = model.hazard_ratios(TRAIN)
    frame = found.to_frame().loc[["a", "age", "stage"]]
    assert list(frame.index.get_level_values(1)) == [
        *("per 1", "per 10", "II against I", "III against I")
    ]
    X = pd.get_dummies(TRAIN[["a", "age", "stage"]], drop_first=True, dtype=float) / [1, 10, 1, 1]
    cox = sm.PHReg(TRAIN["stop"], X, TRAIN["event"]).fit()
    np.testing.assert_allclose(np.log(frame["estimate"]), cox.params, atol=1e-6)
    np.testing.assert_allclose(frame["se"] / frame["estimate"], cox.bse, rtol=0.1)
    assert found.plot() is not None
    pyplot.close("all")


def test_an_explanation_adds_up_to_the_risk(model):
    explained = fw.explain(model, NEW[:60], draws=6, n_jobs=1)
    np.testing.assert_allclose(explained.values.sum(axis=1) + explained.base, model.risk(NEW[:60]))
    assert explained.importance.index[0] == "a"
    assert explained.plot().get_xlabel().endswith("to the risk")
    assert explained.person(0).plot().get_xlabel() == "Predicted risk"
    pyplot.close("all")


def test_the_order_of_rows_and_covariates_changes_no_number():
    table = TRAIN[:500].assign(
        stop=np.ceil(TRAIN["stop"] * 10), b=NEW["a"], site=NEW.index[:500] % 40
    )
    shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    frames = []
    for rows in (table, shuffled):
        model = fw.HazardBooster(2, 10, n_jobs=1).fit(rows, cluster="site")
        results = model.validate(rows), model.interactions(rows), model.profile(rows, "a")
        frames.append([model.predict_table(table), *(each.to_frame() for each in results)])
    for first, second in zip(*frames, strict=True):
        pd.testing.assert_frame_equal(first, second, rtol=1e-7)
