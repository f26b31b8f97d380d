import pandas as pd
import pytest

from forwhom.cohort.roles import read_outcome
from forwhom.core.estimate import Estimate
from forwhom.report import numbers
from forwhom.report.wording import Wording, split_unit

FALL = Estimate.from_se(-0.052, 0.012)


def test_a_risk_is_worded_in_percentage_points():
    wording = Wording("aspirin", outcome="stroke", kind="binary", benefit_sign=-1)
    assert wording.change(FALL) == (
        "lowers risk of stroke by 5.2 percentage points (95% CI 2.8 to 7.6)"
    )
    assert wording.effect(FALL) == "−5.2 percentage points (95% CI −7.6 to −2.8)"


@pytest.mark.parametrize(
    ("better", "is_timed", "verdict"),
    [
        ("lower", False, "a benefit"),
        ("higher", False, "a harm"),
        ("lower", True, "a harm"),
        ("higher", True, "a benefit"),
    ],
)
def test_benefit_follows_the_direction_that_is_better(better, is_timed, verdict):
    time = pd.Series([3.0, 4.0], name="days") if is_timed else None
    outcome = read_outcome(pd.Series([0, 1], name="event"), better, time=time)
    assert Wording(kind=outcome.kind, benefit_sign=outcome.benefit_sign).verdict(FALL) == verdict


def test_an_interval_across_zero_claims_no_direction():
    unclear = Estimate.from_se(1.0, 1.0)
    assert Wording().verdict(unclear) == "no clear benefit or harm"
    assert Wording().change(unclear).startswith("changes ")


@pytest.mark.parametrize(
    ("label", "unit"),
    [
        ("Weight (kg)", "kg"),
        ("LDL [mmol/L]", "mmol/L"),
        ("Pain (baseline)", ""),
        ("Pain (0-10)", ""),
    ],
)
def test_only_a_real_unit_is_taken_from_a_label(label, unit):
    assert split_unit(label)[1] == unit


def test_rounding_never_misleads():
    assert numbers.p_phrase(0.04996) == "p = 0.049"
    assert numbers.p_phrase(1e-9) == "p < 0.001"
    assert numbers.number(-0.001, 1) == "0.0"
    assert [numbers.percent(x) for x in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]
    assert numbers.interval(Estimate.from_se(2e-5, 4e-6)) == "0.0000200 (0.0000122 to 0.0000278)"
