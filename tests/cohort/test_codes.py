"""A code for no answer gets a question with both answers, and a true value gets none."""

import numpy as np
import pandas as pd
import pytest

from forwhom.cohort.roles import Roles, make_cohort
from forwhom.core.errors import InputError
from forwhom.files.reading import Reading
from forwhom.files.table import read_table

N = 300
RNG = np.random.default_rng(0)
ROWS = np.arange(N)
PEOPLE = pd.DataFrame(
    {
        "age": RNG.integers(30, 85, N),
        "bmi": RNG.normal(27, 4, N),
        "drug": RNG.integers(0, 2, N),
        "y": RNG.normal(size=N),
        "died": RNG.integers(0, 2, N),
    }
)


def cohort(table, outcome="y", missing=(), **roles):
    covariates = [name for name in table if name not in ("drug", "y", "died", "wt", "days")]
    table = read_table(table, Reading(missing=list(missing)))
    return make_cohort(table, Roles("drug", outcome, "lower", covariates, **roles))


def coded(values, code, count=12):
    return pd.Series(values).astype(object).mask(np.arange(N) < count, code).infer_objects()


@pytest.mark.parametrize(
    ("values", "code", "count"),
    [
        (RNG.normal(size=N), -999, 1),
        (RNG.normal(size=N), -9, 5),
        (PEOPLE["died"], 9, 1),
        (PEOPLE["died"] + 1, 8, 12),
        (PEOPLE["died"], -9, 12),
        (RNG.integers(1, 8, N), 9, 3),
        (PEOPLE["age"], 99, 12),
        (PEOPLE["age"], -1, 2),
        (RNG.lognormal(1, 1, N), -1, 12),
        (RNG.lognormal(9, 1, N).round(), 9999, 20),
        (PEOPLE["bmi"].astype("float32"), np.float32(99.9), 12),
    ],
)
@pytest.mark.parametrize("name", ["y", "score"])
def test_a_code_among_amounts(name, values, code, count):
    table = PEOPLE.drop(columns=["age", "bmi"]).assign(x=ROWS % 50 / 7)
    table[name] = coded(values, code, count)
    entry = f"{name}={code!s}"
    with pytest.raises(InputError, match=f"'{name}' has.*--missing {entry}.*--real {entry}"):
        cohort(table)

    def column(found):
        return found.outcome.values if name == "y" else found.features[name]

    assert column(cohort(table, real=[entry]))[0] == code
    event = {"event": 1} if name == "y" and table[name].nunique() == 3 else {}
    assert np.isnan(column(cohort(table, missing=[entry], **event))).sum() == count


@pytest.mark.parametrize(
    "values",
    [
        coded(RNG.normal(size=N), 250_000, 1),
        coded(RNG.lognormal(5, 0.7, N).round(), 999, 1),
        RNG.integers(88, 100, N),
        RNG.normal(70, 12, N).clip(18, 88).round(),
        RNG.choice([1, 2, 4, 8], N),
        RNG.choice([3, 6, 9], N),
        RNG.choice([-1, 0, 1], N),
        RNG.choice([0, 9], N),
        RNG.integers(0, 10, N),
        RNG.choice(["Yes", "No", "Unknown"], N),
    ],
)
def test_true_values_get_no_question(values):
    assert len(cohort(PEOPLE.assign(score=values))) == N


@pytest.mark.parametrize(
    ("words", "odd"), [(["No", "Yes"], "Unknown"), (["No", "Yes"], "Pending"), (["A", "B"], "DK")]
)
def test_a_word_that_is_no_answer_never_counts_as_no_event(words, odd):
    table = PEOPLE.assign(died=coded(np.array(words)[PEOPLE["died"]], odd))
    with pytest.raises(InputError, match=f"'{odd}', beside.*--missing died={odd}.*--real"):
        cohort(table, "died", event=words[1])
    outcome = cohort(table, "died", [f"died={odd}"], event=words[1]).outcome
    np.testing.assert_equal(outcome.values, PEOPLE["died"].mask(ROWS < 12).to_numpy())
    assert not cohort(table, "died", event=words[1], real=[odd]).outcome.values[:12].any()


@pytest.mark.parametrize(("code", "label"), [(9998, "flagged"), (5, "Refused")])
def test_a_labelled_code_among_amounts(code, label):
    table = PEOPLE.assign(y=coded((PEOPLE["y"] * 4000).round(), code, 1))
    table.attrs["value_labels"] = {"y": {code: label}, "age": {84: "84 or older"}}
    with pytest.raises(InputError, match=rf"^The column 'y' has {code} \('{label}'\)"):
        cohort(table)
    assert cohort(table, missing=[label]).outcome.observed.sum() == N - 1


def test_every_question_comes_at_once():
    table = PEOPLE.assign(
        died=coded(PEOPLE["died"] + 1, 9),
        drug=PEOPLE["drug"] + 1,
        age=coded(PEOPLE["age"], 999),
        days=coded(ROWS + 1.5, -99),
        crp=coded(ROWS / 3, "<5"),
    )
    with pytest.raises(InputError, match=r"(?s)died=9.*age=999.*'<5'.*days=-99"):
        cohort(table, "died", time="days")
    with pytest.raises(InputError, match=r"(?s)^4 things.*died=9.*age=999.*--treated.*--event"):
        cohort(table.drop(columns="crp"), "died")


def test_one_person_with_nearly_all_the_weight():
    with pytest.raises(InputError, match=r"One person holds 99% of the weight.*--weights"):
        cohort(PEOPLE.assign(wt=coded(np.ones(N), 100_000, 1)), weights="wt")
    assert cohort(PEOPLE.assign(wt=RNG.choice([1, 2, 8], N)), weights="wt").design.is_weighted


@pytest.mark.parametrize(
    ("words", "odd"),
    [
        (["Alive", "Dead"], "Lost to follow-up"),
        (["Alive", "Dead"], "Not_Recorded"),
        (["Alive", "Dead"], "99"),
        (["Alive", "Dead"], "-"),
        (["Negative", "Positive"], "Sample spoilt"),
        (["0_no", "1_yes"], "9_unknown"),
        (["Nein", "Ja"], "Vielleicht"),
    ],
)
def test_an_open_outcome_beside_other_words_than_yes_and_no(words, odd):
    table = PEOPLE.assign(died=coded(np.array(words)[PEOPLE["died"]], odd))
    with pytest.raises(InputError, match=f"'died' has '{odd}', beside"):
        cohort(table, "died", event=words[1])
    assert cohort(table, "died", [f"died={odd}"], event=words[1]).outcome.observed.sum() == N - 12


def test_other_fates_are_no_event_and_the_lost_are_censored():
    fates = np.array(["Home", "Dead"])[PEOPLE["died"]]
    assert cohort(PEOPLE.assign(died=coded(fates, "Hospice")), "died", event="Dead")
    table = PEOPLE.assign(died=coded(fates, "Lost"), days=RNG.uniform(1, 50, N))
    assert cohort(table, "died", event="Dead", time="days", censored="Lost")


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (RNG.normal(130, 15, N).round(), 0),
        (RNG.normal(130, 15, N).round(), 555),
        (PEOPLE["died"], 66),
        (PEOPLE["died"], -1),
        (ROWS % 11, -1),
    ],
)
def test_a_code_that_does_not_look_like_one(values, code):
    table = PEOPLE.assign(y=coded(values, code))
    with pytest.raises(InputError, match=f"--missing y={code}.*--real y={code}"):
        cohort(table)
    assert cohort(table, real=[f"y={code}"]).outcome.values[0] == code


def test_true_zeros_and_a_cap_are_no_codes():
    costs = RNG.lognormal(7, 1, N).round()
    assert cohort(PEOPLE.assign(y=coded(costs, 0), score=costs[::-1].clip(0, 6000)))


def test_a_code_makes_nobody_eligible():
    table = read_table(PEOPLE.assign(age=coded(PEOPLE["age"], 999)))
    with pytest.raises(InputError, match="--missing age=999"):
        make_cohort(table, Roles("drug", "y", "lower", ["bmi"], eligible="age >= 50"))
