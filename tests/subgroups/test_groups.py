from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from known_scores import known_scores, old_in_a_or_c
from numpy.testing import assert_allclose

from forwhom.data.features import Features
from forwhom.subgroups.compare import effects_by_baseline_risk, group_effects
from forwhom.subgroups.profiles import effect_along, effect_quintiles
from forwhom.subgroups.ranges import by_column, by_rank


def labels(values):
    return by_column(Features.of(pd.DataFrame({"x": values})), "x").labels


def test_numbers_are_cut_at_round_ends_and_rare_values_are_pooled():
    assert labels([*np.linspace(0.3, 99.7, 400), np.nan]) == (
        *("under 30", "30 to under 50", "50 to under 80", "80 or more", "(missing)"),
    )
    assert labels([1, 2, 3, 4, 5] * 20) == tuple("12345")
    assert labels(["A", "B"] * 20 + ["Smith ward"]) == ("A", "B", "(other values)")
    assert labels([np.nan] * 30) == ("(missing)",)


def test_ranks_ignore_the_level_of_each_fold():
    folds = np.arange(400) % 4
    values = 100 * folds + np.arange(400) // 100
    codes = by_rank("risk", tuple("abcd"), values * 1.0, folds, np.ones(400)).codes
    assert (codes == np.arange(400) // 100).all()


def test_groups_equal_a_regression_on_their_indicators():
    sm = pytest.importorskip("statsmodels.api")
    cluster = np.arange(2000) // 10
    table, scores = known_scores(2000, lambda t: 0.3 * (t["ward"] == "B"), cluster=cluster)
    fit = sm.OLS(scores.effect, pd.get_dummies(table["ward"], dtype=float)).fit(
        cov_type="cluster", cov_kwds={"groups": cluster}
    )
    found = group_effects(scores, table["ward"])
    assert_allclose(found.to_frame()[["estimate", "se"]].T, [fit.params, fit.bse], rtol=1e-3)
    assert found.contrasts[0].difference.se == pytest.approx(
        fit.t_test("B - A").sd.item(), rel=1e-3
    )
    assert found.p_value == pytest.approx(float(fit.f_test("A = B, B = C, C = D").pvalue), rel=0.1)
    methods = ("romano-wolf", "holm", "bonferroni")
    p = [group_effects(scores, table["ward"], m).contrasts_frame()["corrected_p"] for m in methods]
    assert (np.diff([found.contrasts_frame()["p_value"], *p], axis=0) >= 0).all()
    assert p[0].min() < p[1].min()


def test_false_alarms_are_rare_among_unequal_groups():
    alarms = []
    for seed in range(150):
        table, scores = known_scores(400, lambda _: 1.0, seed)
        found = group_effects(scores, np.searchsorted([-1.2, -0.5, 0.3], table["noise"]))
        alarms.append([found.p_value < 0.05, min(c.corrected_p for c in found.contrasts) < 0.05])
    assert (np.mean(alarms, axis=0) < 0.09).all()


def test_a_group_in_one_cluster_or_one_arm_gets_no_estimate():
    cluster = np.arange(1000) // 50
    _, scores = known_scores(1000, old_in_a_or_c, cluster=cluster)
    one_arm = (scores.received == 1) & (np.arange(1000) % 4 == 0)
    found = group_effects(scores, np.select([cluster == 0, one_arm], ["site", "arm"], "rest"))
    assert list(found.effects) == ["rest"] and found.p_value is None and not found.contrasts
    assert found.to_frame()["people"].sum() == 1000


def test_a_group_without_events_is_not_called_certain():
    table, scores = known_scores(400, lambda _: 0.0, risk=1e-6)
    found = group_effects(scores, table["ward"])
    for group in found.groups:
        assert group.effect.upper > 3 / group.size and group.ratio is None
    assert found.p_value > 0.9


def test_people_without_an_outcome_are_not_counted():
    table, scores = known_scores(400, old_in_a_or_c)
    found = group_effects(replace(scores, missing=(table["ward"] == "A").to_numpy()), table["ward"])
    assert found.groups[0].size == 0 and list(found.effects) == list("BCD")


def test_a_constant_ratio_differs_by_baseline_risk_on_one_scale_only():
    def halved(table):
        return -0.3 / (1 + np.exp(-(table["age"] - 55) / 20))

    found = effects_by_baseline_risk(known_scores(12_000, halved, risk=0.3)[1])
    assert found.p_value < 0.001 and found.ratio_p_value > 0.05
    assert all(abs(group.ratio.estimate - 0.5) < 3 * group.ratio.se for group in found.groups)
    assert (np.diff([group.means[0].estimate for group in found.groups]) > 0).all()


def test_quintiles_put_the_most_benefit_first_and_hide_rare_traits():
    table, scores = known_scores(3000, lambda table: -table["age"] / 20)
    table["rare"], table["rarer"] = np.arange(3000) < 12, np.arange(3000) < 3
    predicted = -table["age"].to_numpy() / 20
    found = effect_quintiles(scores, table, predicted, scores.folds, better="lower")
    assert_allclose(found.to_frame()["estimate"], found.predicted, atol=0.3)
    assert found.means.index[0] == "age" and found.means.loc["age"].is_monotonic_decreasing
    assert not (found.means.loc["rare: True"] > 0).any() and "rarer: True" not in found.means.index


def test_the_median_person_is_not_the_average_person():
    def predict(people):
        return pd.DataFrame({"estimate": old_in_a_or_c(people.to_frame())})

    table, scores = known_scores(6000, old_in_a_or_c)
    oldest = effect_along(scores, table, "age", predict=predict).to_frame().iloc[-1]
    assert oldest["lower"] < 1 < oldest["upper"] and oldest["at_median_estimate"] in (0, 2)
    grid = effect_along(scores, table, "age", "ward", predict=predict).to_frame()
    assert grid["at_median_estimate"][-4:].tolist() == [2, 0, 2, 0]
    assert_allclose(grid["estimate"][-4:], [2, 0, 2, 0], atol=0.35)
