"""Mistakes are caught before fitting, and ordinary studies are not mistaken for them."""

import numpy as np
import pandas as pd
import pytest

from forwhom.cohort.roles import Roles, make_cohort
from forwhom.core.errors import InputError
from forwhom.files.table import read_table

N = 200
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": RNG.integers(30, 90, N),
        "statin": RNG.integers(0, 2, N),
        "died": (RNG.random(N) < 0.3) * 1,
        "change": RNG.normal(size=N),
    }
)
ROWS = np.arange(N)


def cohort(table=PEOPLE, covariates=("age",), outcome="died", **roles):
    return make_cohort(read_table(table), Roles("statin", outcome, "lower", covariates, **roles))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", RNG.permutation(N) + 1000),
        ("patient_id", RNG.choice(10**8, N)),
        ("SEQN", ROWS * 7),
        ("subjectId", ROWS // 1.5),
        ("name", [f"Person {k}" for k in ROWS]),
    ],
)
def test_an_identifier_among_the_covariates(name, values):
    with pytest.raises(InputError, match=f"'{name}' looks like an identifier.*--exclude"):
        cohort(PEOPLE.assign(**{name: values}), ["age", name])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("bmi", RNG.normal(27, 4, N)),
        ("income", RNG.choice(10**5, N, replace=False)),
        ("fluid", RNG.choice(5000, N, replace=False)),
        ("hospital_id", ROWS % 30),
        ("diagnosis", [f"D{k}" for k in RNG.zipf(1.3, N)]),
        ("baseline", PEOPLE["change"] + RNG.normal(0, 0.1, N)),
        ("rounded_baseline", (10 * PEOPLE["change"] + RNG.normal(size=N)).round()),
        ("frailty", PEOPLE["died"] + RNG.normal(0, 0.4, N)),
        ("constant", 1),
        ("empty", np.nan),
        ("once", np.where(ROWS == 0, 1.0, np.nan)),
    ],
)
@pytest.mark.parametrize("outcome", ["died", "change"])
def test_ordinary_covariates_pass(name, values, outcome):
    assert cohort(PEOPLE.assign(**{name: values}), [name], outcome).features.names == [name]


@pytest.mark.parametrize(
    ("values", "outcome", "role"),
    [
        (1 - PEOPLE["statin"], "died", "treatment 'statin'"),
        (np.where(PEOPLE["statin"], RNG.choice(["A", "B"], N), "none"), "died", "treatment"),
        (PEOPLE["statin"] * RNG.uniform(10, 80, N), "died", "treatment"),
        (np.where(PEOPLE["died"], RNG.integers(1990, 2000, N), np.nan), "died", "outcome 'died'"),
        (np.where(ROWS == 0, 1 - PEOPLE["died"], PEOPLE["died"]), "died", "outcome"),
        ((PEOPLE["change"] * 2.2).round(2), "change", "outcome 'change'"),
        (np.exp(PEOPLE["change"]), "change", "outcome"),
        (PEOPLE["change"].round(), "change", "outcome"),
        (np.floor(-3 * PEOPLE["change"]), "change", "outcome"),
        (PEOPLE["change"] > 0.3, "change", "outcome"),
        (PEOPLE["change"].mask(ROWS == 9, 310), "change", "outcome"),
        (PEOPLE["change"].round(1).mask(ROWS == 9, -31), "change", "outcome"),
    ],
)
def test_a_covariate_that_reproduces_the_treatment_or_outcome(values, outcome, role):
    with pytest.raises(InputError, match=f"'twin' reproduces the {role}.*--exclude twin"):
        cohort(PEOPLE.assign(twin=values), ["age", "twin"], outcome)


@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        ({}, {"covariates": ["aeg"]}, "no column 'aeg'. Did you mean 'age'"),
        ({}, {"covariates": ["age", "died"]}, "is the treatment or the outcome"),
        ({}, {"outcome": "statin"}, "two roles"),
        ({"statin": 1}, {}, "only one arm"),
        ({"statin": (ROWS < 3) * 1}, {}, "Too few people have 'statin' = '1'"),
        ({"statin": PEOPLE["statin"] + 1}, {}, "--treated"),
        ({"died": PEOPLE["died"] + 1}, {}, "--event"),
        ({"died": (ROWS < 1) * 1}, {}, "Too few events"),
        ({"died": (ROWS > 1) * 1}, {}, "Too few people without"),
        ({"died": PEOPLE["died"].where(ROWS < 15)}, {}, "Too few rows: 15"),
        ({"died": 0, "days": ROWS}, {"time": "days"}, "Too few events"),
        ({"age": np.where(ROWS == 5, np.inf, 1)}, {}, "'age' must hold finite.*inf"),
        ({"change": np.where(ROWS == 5, -np.inf, ROWS)}, {"outcome": "change"}, "finite.*-inf"),
        ({"w": np.where(ROWS == 5, -9, 1)}, {"weights": "w"}, "'w' has the negative weight -9"),
        ({"site": ROWS % 3}, {"cluster": "site"}, "Too few clusters: there are 3"),
        ({"site": ROWS % 9 * PEOPLE["statin"]}, {"cluster": "site"}, "in one cluster"),
        ({"s": ROWS % 9}, {"cluster": "s", "strata": "s"}, "single cluster"),
    ],
)
def test_each_mistake_names_its_cause(change, roles, message):
    with pytest.raises(InputError, match=message):
        cohort(PEOPLE.assign(**change), **roles)


def test_groups_whose_outcomes_lie_far_apart_are_no_copy():
    table = PEOPLE.assign(stage=ROWS % 3, change=PEOPLE["change"] + 8 * (ROWS % 3))
    assert len(cohort(table, ["stage"], "change")) == N


def test_a_copy_of_a_rare_event_with_one_typo():
    with pytest.raises(InputError, match="'twin' reproduces"):
        cohort(PEOPLE.assign(died=(ROWS < 20) * 1, twin=(ROWS < 21) * 1), ["twin"])


def test_rows_that_cannot_be_used_are_counted():
    table = PEOPLE.assign(statin=PEOPLE["statin"].where(ROWS >= 4), w=(ROWS >= 7) * 2.0)
    found = cohort(table, weights="w")
    assert found.left_out == (("treatment missing", 4), ("weight of zero", 3))
    assert found.rows.tolist() == list(range(7, N))


def labelled(yes, no, labels):
    table = PEOPLE.assign(died=np.where(PEOPLE["died"], yes, no))
    table.attrs["value_labels"] = {"died": labels}
    return table


@pytest.mark.parametrize(
    ("yes", "no", "labels", "event"),
    [
        (1, 2, {1: "Yes", 2: "No"}, None),
        (0, 1, {0: "yes", 1: "no"}, None),
        (1, 0, {1: "Dead", 0: "Alive"}, None),
        *((1, 2, {1: "Dead", 2: "Alive"}, event) for event in ("dead", 1, "1.0")),
        (2, 1, {2: "Dead"}, "Dead"),
    ],
)
def test_the_event_is_found_by_label_or_code_and_never_flips(yes, no, labels, event):
    found = cohort(labelled(yes, no, labels), event=event).outcome
    assert found.values.tolist() == PEOPLE["died"].tolist()


@pytest.mark.parametrize("labels", [{1: "Dead", 2: "Alive"}, {0: "Yes, died", 1: "No, alive"}])
def test_codes_that_do_not_say_which_is_the_event_are_not_guessed(labels):
    with pytest.raises(InputError, match="--event"):
        cohort(labelled(*labels, labels))


@pytest.mark.parametrize(
    "values",
    [
        pd.cut(PEOPLE["change"], [-9, -0.5, 0.5, 9], labels=["low", "normal", "high"]).astype(str),
        PEOPLE["change"].where(ROWS % 3 == 0),
    ],
)
def test_the_outcome_in_words_or_for_only_some_people(values):
    with pytest.raises(InputError, match="'again' reproduces the outcome"):
        cohort(PEOPLE.assign(again=values), ["age", "again"], "change")
