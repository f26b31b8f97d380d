"""Rows that repeat a person get a question, and people who are merely alike get none."""

import numpy as np
import pandas as pd
import pytest

import forwhom as fw
from forwhom.cohort.roles import Roles, make_cohort
from forwhom.core.errors import InputError
from forwhom.core.questions import noting
from forwhom.files.table import read_table
from forwhom.study.options import AnalyzeOptions

N = 300
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": RNG.integers(30, 85, N),
        "bmi": RNG.normal(27, 4, N).round(1),
        "sex": RNG.choice(["F", "M"], N),
        "drug": RNG.integers(0, 2, N),
        "y": RNG.normal(size=N).round(2),
        "died": RNG.integers(0, 2, N),
    }
)


def cohort(table, covariates=("age", "bmi", "sex"), outcome="y", **options):
    roles = Roles("drug", outcome, "lower", covariates, **options)
    reading = AnalyzeOptions.parse(vars(roles))
    with noting():
        return make_cohort(
            read_table(table, reading, ["drug", outcome, *covariates, roles.cluster]), roles
        )


@pytest.mark.parametrize("outcome", ["y", "died"])
@pytest.mark.parametrize(("copies", "fault"), [(N, "Every row stands twice"), (30, "30 of 330")])
def test_copies_get_a_question_and_can_be_dropped_or_kept(outcome, copies, fault):
    table = pd.concat([PEOPLE, PEOPLE[:copies]])
    with pytest.raises(InputError, match=f"{fault}.*--repeats drop.*--cluster.*--repeats keep"):
        cohort(table, outcome=outcome)
    dropped = cohort(table, outcome=outcome, repeats="drop")
    assert dropped.left_out == (("copy of another row", copies),)
    assert dropped.outcome.values.tolist() == PEOPLE[outcome].tolist()
    assert len(cohort(table, outcome=outcome, repeats="keep")) == N + copies


def test_copies_in_a_coarse_table_are_noticed_but_not_dropped_with_those_who_are_alike():
    coarse = PEOPLE[["sex", "drug", "died"]].assign(age=PEOPLE["age"] // 10 * 10)
    assert len(cohort(coarse, ["age", "sex"], "died")) == N
    with pytest.raises(InputError, match="Every row stands twice"):
        cohort(pd.concat([coarse, coarse]), ["age", "sex"], "died")
    with pytest.raises(InputError, match="cannot tell copies from people who are alike"):
        cohort(pd.concat([coarse, coarse]), ["age", "sex"], "died", repeats="drop")


@pytest.mark.parametrize("seed", range(6))
def test_columns_that_go_together_make_no_copies(seed):
    rng, n = np.random.default_rng(seed), 500 * (1 + seed)
    frailty = rng.normal(size=(n, 1))
    table = pd.DataFrame(2 * frailty + rng.normal(size=(n, 5 + 5 * seed)) > 1).add_prefix("x") * 1
    table["drug"] = rng.random(n) < 0.2 + 0.5 * (frailty[:, 0] > 0)
    table["y"] = rng.poisson(np.exp(frailty[:, 0] - 1)).clip(0, 6)
    assert len(cohort(table, ["x*"])) == n


@pytest.mark.parametrize("name", ["id", "USUBJID", "patient_nbr", "woman_id"])
def test_stacked_imputations_are_found_by_an_identifier_that_nobody_named(name):
    people = PEOPLE.assign(**{name: [f"P{k}" for k in range(N)]})
    table = pd.concat([people.assign(y=people["y"] + k / 1000) for k in range(5)])
    with pytest.raises(InputError, match=f"'{name}', 300 of 300.* has 5.*--cluster {name}"):
        cohort(table)
    with pytest.raises(InputError, match="were not dropped"):
        cohort(table, repeats="drop")
    assert cohort(table, cluster=name).design.n_clusters == N


def test_an_identifier_that_is_named_may_never_repeat_and_is_no_covariate():
    table = PEOPLE.assign(who=np.arange(N))
    assert "who" not in cohort(table, ["all"], id="who").features.names
    with pytest.raises(InputError, match="'who', 1 of 299"):
        cohort(table.replace({"who": {7: 8}}), id="who")
    assert len(cohort(pd.concat([PEOPLE, PEOPLE]).assign(who=range(2 * N)), id="who")) == 2 * N


@pytest.mark.parametrize("name", ["hospital_id", "study_id"])
def test_a_place_is_not_a_person(name):
    assert len(cohort(PEOPLE.assign(**{name: np.arange(N) % 12}))) == N


def test_a_matched_set_is_not_a_person():
    assert len(cohort(PEOPLE.assign(id=np.arange(N), case_id=np.arange(N) // 5))) == N


@pytest.mark.parametrize("cluster", [None, "record_id"])
def test_treatment_and_final_outcome_in_different_rows(cluster):
    baseline = PEOPLE.assign(record_id=np.arange(N))
    table = pd.concat([baseline, baseline[["record_id", "y"]].assign(y=PEOPLE["y"] - 1)])
    with pytest.raises(InputError, match="'drug' and 'y' stand in different rows"):
        cohort(table, cluster=cluster)


@pytest.mark.parametrize("name", [".id", "nhs_number", "BENE_ID", "idno", "lopnr"])
def test_visits_under_the_identifiers_of_registers(name):
    table = pd.concat([PEOPLE.assign(**{name: np.arange(N)})] * 2)
    with pytest.raises(InputError, match=f"--cluster {name}"):
        cohort(table.assign(bmi=RNG.normal(27, 4, 2 * N), y=RNG.normal(size=2 * N)))


def test_two_eyes_with_no_identifier():
    table = pd.concat([PEOPLE.assign(who=np.arange(N))] * 2).assign(y=RNG.normal(size=2 * N))
    with pytest.raises(InputError, match=r"repeat another's treatment and covariates.*--cluster"):
        cohort(table)
    assert cohort(table, cluster="who").design.n_clusters == N


@pytest.mark.parametrize("treated", [0.03, 0.1, 0.5])
def test_covariates_made_from_one_another_make_no_repeats(treated):
    table = PEOPLE.assign(square=PEOPLE["age"] ** 2, decade=PEOPLE["age"] // 10)
    table["drug"] = np.arange(N) < treated * N
    assert len(cohort(table, ["age", "square", "decade"])) == N


@pytest.mark.parametrize("levels", [["patient_id"], ["patient_id", "visit"]])
def test_an_identifier_in_the_index(levels):
    table = PEOPLE.assign(patient_id=np.arange(N) // 3, visit=np.arange(N) % 3).set_index(levels)
    with pytest.raises(InputError, match=r"'patient_id', 100 of 100.*reset_index"):
        fw.analyze(table, treatment="drug", outcome="y", better="lower", covariates="age")
