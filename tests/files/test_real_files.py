"""Public files as researchers have them give their published figures."""

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.cohort.roles import Roles, make_cohort
from forwhom.core.errors import InputError
from forwhom.files.reading import Reading
from forwhom.files.table import read_table


@pytest.fixture
def data(shared):
    return shared / "data"


def events_by_arm(cohort):
    arm = cohort.treatment.values.astype(int)
    return np.bincount(arm, cohort.outcome.values).tolist(), np.bincount(arm).tolist()


def test_stata_labels_reach_the_report_and_the_effect_is_right(data, tmp_path):
    study = fw.analyze(
        data / "rhc.dta", treatment="rhc", outcome="death_d30", better="lower", covariates="sex"
    )
    assert study.average.estimate == pytest.approx(0.07352, abs=0.001)
    page = (study.save(tmp_path) / "report.html").read_text(encoding="utf-8")
    assert "Female" in page or "Male" in page


@pytest.mark.parametrize("coding", [{"treated": "indomethacin"}, {"treated": 2, "event": 1}])
def test_yes_coded_as_one_and_no_as_two(data, coding):
    roles = Roles("group", "outcome", "lower", ["age", "gender"], **coding)
    with pytest.warns(fw.ForwhomWarning, match="A few values of 'subject' stand twice"):
        cohort = make_cohort(read_table(data / "indo_rct.dta"), roles)
    assert events_by_arm(cohort) == ([52, 27], [307, 295])


def test_text_and_gaps_pass_the_checks_and_what_follows_treatment_does_not(data):
    table, later = read_table(data / "rhc.csv.gz"), ["death", "dthdte", "dschdte", "lstctdte"]

    def cohort(*exclude):
        roles = Roles("swang1", "dth30", "lower", ["all"], [*later, *exclude], treated="RHC")
        return make_cohort(table, roles)

    assert events_by_arm(cohort("ptid", "t3d30")) == ([1088, 830], [3551, 2184])
    with pytest.raises(InputError, match="'ptid' looks like an identifier"):
        cohort("t3d30")
    with pytest.raises(InputError, match="'t3d30' reproduces the outcome"):
        cohort("ptid")


def test_an_spss_missing_code_is_not_a_day(data):
    days = read_table(data / "electric.sav")["DAYOFWK"]
    assert (days.isna().sum(), days.nunique(), days.cat.categories[0]) == (130, 7, "SUNDAY")
    assert days.attrs["labels"]["DAYOFWK"] == "DAY OF DEATH"


@pytest.mark.parametrize("name", ["nhefs.sas7bdat", "nhefs.xls"])
def test_the_same_table_in_other_formats(data, name):
    table, expected = read_table(data / name), pd.read_csv(data / "nhefs.csv.gz")
    assert list(table) == list(expected)
    np.testing.assert_allclose(table.to_numpy(float), expected.to_numpy(float), atol=1e-6)


def test_zeros_in_a_transport_file_stay_zeros(data):
    answers = read_table(data / "nhanes_P_DPQ.xpt")["DPQ010"]
    assert set(answers.dropna()) == {0, 1, 2, 3, 7, 9}


def test_the_patients_are_not_on_the_first_sheet(data):
    path = data / "strep_tb_trial.xlsx"
    with pytest.raises(InputError, match=r"'A participants', 'B participants'.*--sheet"):
        read_table(path, used=["arm", "gender"])
    assert len(read_table(path, used=["arm", "baseline_condition"])) == 107
    assert read_table(path, Reading(sheet="A participants"))["arm"].value_counts().min() == 52


def test_none_is_a_value_and_a_question_mark_is_a_gap(data):
    table = read_table(data / "diabetes130_raw.csv.gz", used=["A1Cresult", "race"])
    assert (table["A1Cresult"] == "None").sum() == 84_748
    assert table.isna().sum().to_dict() == {"race": 2273, "A1Cresult": 0}
