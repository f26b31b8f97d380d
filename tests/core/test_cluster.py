"""Against a real cluster of two worker processes on this machine."""

import os
import time

import numpy as np
import pytest

import forwhom as fw
from forwhom.core.cluster import connected
from forwhom.core.parallel import parallel_map
from forwhom.core.progress import listening
from forwhom.data import simulate, simulate_hazards
from forwhom.data.random_events import random_event_study
from forwhom.data.simulate_feedback import FeedbackCohort
from forwhom.study import prepare
from forwhom.study.options import AnalyzeOptions

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as running:
        yield running


def test_shared_data_reach_each_worker_once(cluster):
    def arrive():
        os.environ["ARRIVALS"] = os.environ.get("ARRIVALS", "") + "x"
        return Counted()

    class Counted:
        def __reduce__(self):
            return arrive, ()

    data = Counted()

    def task(_):
        time.sleep(0.02)
        return os.getpid(), data and os.environ["ARRIVALS"]

    with connected(cluster.scheduler_address):
        found = set(parallel_map(task, range(40), -1))
    assert os.getpid() not in dict(found)
    assert {arrivals for _, arrivals in found} == {"x"}


def test_a_forest_survives_the_loss_of_a_worker_with_the_same_numbers(cluster):
    table = simulate.study("smooth", 3000, p=6)
    data = (table.filter(like="x"), table["y"], table["w"])
    here, lost = fw.CausalForest(1000).fit(*data), []
    with distributed.Client(cluster) as client:

        def kill_one(label, done, total):
            if "causal forest" in label and not lost:
                lost.append(next(iter(client.run(os.getpid).values())))
                os.kill(lost[0], 9)

        with listening(kill_one):
            there = fw.CausalForest(1000).fit(*data)
        predicted = there.predict(data[0][:900])
    assert lost
    assert there.effects_.equals(here.effects_)
    assert np.array_equal(predicted, here.predict(data[0][:900]))


def test_the_command_gives_the_same_results_on_a_cluster(cluster, tmp_path):
    from forwhom.cli import main

    simulate.study("binary", 600, p=5).to_csv(tmp_path / "people.csv", index=False)
    roles = ["--treatment", "w", "--outcome", "y", "--better", "lower", "--covariates", "x*"]
    for name, more in {"here": [], "there": ["--scheduler", cluster.scheduler_address]}.items():
        assert (
            main(
                [
                    "analyze",
                    str(tmp_path / "people.csv"),
                    *roles,
                    "--out",
                    str(tmp_path / name),
                    *more,
                ]
            )
            == 0
        )
    here, there = ((tmp_path / name / "results.json").read_text() for name in ("here", "there"))
    assert here == there


def test_replicates_hazard_folds_and_predictions_are_the_same_on_a_cluster(cluster, tmp_path):
    people, rows = simulate.study("binary", 600, p=5), simulate_hazards.follow_up("synergy", 200)
    X = people.filter(like="x")
    forest = fw.CausalForest(50).fit(X, people["y"], people["w"])

    def answers():
        booster = fw.HazardBooster().fit(rows, id="id", start="start", stop="stop", event="event")
        fw.predict(forest, X[1:], tmp_path / "effects.csv")
        return (
            fw.scan_subsets(X, people["y"], replicates=99).p_value,
            booster.hazard(1.0, rows).tolist(),
            (tmp_path / "effects.csv").read_text(),
        )

    here = answers()
    with connected(cluster.scheduler_address):
        assert answers() == here


def test_a_time_to_event_has_the_same_numbers_on_a_cluster(cluster):
    study = random_event_study(0, "competing", 500)
    options = AnalyzeOptions.parse(study.options)
    here = prepare.adjust(study.table, options).whole.scores
    with connected(cluster.scheduler_address):
        there = prepare.adjust(study.table, options).whole.scores
    np.testing.assert_array_equal(there.effect, here.effect)


def test_an_emulated_trial_has_the_same_numbers_on_a_cluster(cluster):
    cohort = FeedbackCohort(0, 3)
    here = fw.emulate(cohort.table(600), **cohort.options, jobs=1)
    with connected(cluster.scheduler_address):
        there = fw.emulate(cohort.table(600), **cohort.options)
    assert there.risk.difference == here.risk.difference
    assert there.heterogeneity.p_value == here.heterogeneity.p_value
