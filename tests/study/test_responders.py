import json

import numpy as np
import pytest
from stages import analysis_of, prepared

import forwhom as fw
from forwhom.data.simulate_anaesthesia import anaesthesia
from forwhom.report.blocks import Paragraph
from forwhom.report.wording import Wording
from forwhom.study import responders, sensitivity
from forwhom.study.options import AnalyzeOptions

OPTIONS = {
    "treatment": "dexamethasone",
    "outcome": "nausea",
    "better": "lower",
    "covariates": "age,female,nonsmoker,planned_hours,epidural,emergency,surgery",
    "jobs": 1,
}


def stage_of(table, arm=1, **more):
    return prepared(table, AnalyzeOptions.parse(OPTIONS | more)).contrast(arm)


def blocks_of(part, stage, kind):
    wording = Wording.of(stage.whole.cohort).contrast(1)
    return [b for each in part.sections(wording) for b in each.blocks if isinstance(b, kind)]


@pytest.fixture(scope="module")
def study():
    more = {"test_after": "operated=2020-03-31", "stress": 2, "leave_out": "emergency=1"}
    return fw.analyze(anaesthesia(5000), **OPTIONS, **more, risk_factors="age,female,nonsmoker")


def test_the_true_modifiers_are_found_and_beat_risk(study):
    found = study.responders
    assert found.learners.finds_responders("Stack") and found.left_out.qini.lower > 0
    assert set(found.explanation.importance.index[:2]) == {"epidural", "planned_hours"}
    base = found.risks["Base"]
    assert base.factors == ("age", "female", "nonsmoker") and base.auroc.lower > 0.55
    assert base.against_response.difference.estimate > 0
    assert found.splits.values.min() > found.placebos.values.max()


def test_the_output_has_aggregates_only(study, tmp_path):
    results = json.loads((study.save(tmp_path / "out") / "results.json").read_text())
    assert results["responders"]["qini"]["estimate"] == study.responders.uplift.qini.estimate
    assert results["responders"]["stress"]["placebos"]["repeats"] == 2
    assert results["sensitivity"]["e_value"] > results["sensitivity"]["e_value_of_limit"] > 1
    assert len(json.dumps(results["responders"])) < 12_000

    dots = [len(row.get_offsets()) for row in study.plot("shapley-beeswarm").collections]
    assert max(dots) <= len(study.responders.explanation.values) / 11


@pytest.mark.parametrize("case", ["dose", "time", "arms", "survey"])
def test_every_kind_of_study_runs_with_its_stress_tests(case):
    table, rng = anaesthesia(500), np.random.default_rng(0)
    table = table.assign(
        mg=rng.gamma(4, 1, 500),
        days=rng.exponential(5, 500),
        drug=rng.choice(["none", "A", "B"], 500),
        weight=rng.uniform(1, 3, 500),
        site=rng.integers(0, 30, 500),
        gappy=table["nausea"].mask(rng.random(500) < 0.1),
    )
    more = {
        "dose": {"treatment": "mg", "dose": True},
        "time": {"time": "days", "horizon": 5},
        "arms": {"treatment": "drug", "control": "none"},
        "survey": {"outcome": "gappy", "weights": "weight", "cluster": "site", "target": "treated"},
    }[case]
    stage = stage_of(table, stress=1, **more)
    found, hidden = responders.run(stage), sensitivity.run(analysis_of(stage))
    for result in (found.learners, found.uplift, found.placebos, found.splits, hidden.result):
        assert np.isfinite(result.to_frame()).all(axis=None)
    assert bool(found.risks) == (len(found.uplift.auuc) == 3) == (case != "dose")
    text = " ".join(b.text for part in (found, hidden) for b in blocks_of(part, stage, Paragraph))
    assert ("does not apply to a dose" in text) == (case == "dose") and " nan" not in text


@pytest.mark.parametrize(
    ("text", "message"),
    [("emergency", "COLUMN=VALUE"), ("bmi=20", "covariates or groups"), ("surgery=eye", "chest")],
)
def test_a_wrong_subset_is_refused_with_the_remedy(study, text, message):
    with pytest.raises(fw.InputError, match=message):
        responders.stress.left_out(study.stage, text)
