"""Standard errors against those of R's survey package, stored with the script that made them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from forwhom.adjust.arm_scores import TwoArms
from forwhom.core.design import Design

STORED = Path(__file__).parents[1] / "stored" / "survey"
PEOPLE = pd.read_csv(STORED / "scores.csv")
ANSWERS = pd.read_csv(STORED / "answers.csv", skipinitialspace=True)


def figures(name):
    design = Design.of(len(PEOPLE), *(PEOPLE[c] if c else None for c in name.split("/")))
    values, zeros = PEOPLE[["untreated", "treated"]].to_numpy(), np.zeros(len(PEOPLE))
    arm = PEOPLE.groupby(design.clusters).cumcount().to_numpy() % 2  # both arms in each cluster
    scores = TwoArms(
        values=values,
        expected=values,
        propensity=np.full(values.shape, 0.5),
        received=arm,
        outcome=zeros,
        folds=zeros,
        design=design,
    )
    inside = PEOPLE["group"].to_numpy() == 1
    (out, out_error), (in_, in_error) = (
        design.linearize(scores.effect, rows) for rows in (~inside, inside)
    )
    (base, base_error), (mean, error) = (scores.arm_mean(arm) for arm in (0, 1))
    return {
        "average": scores.average(),
        "subgroup": scores.average(where=inside),
        "difference": design.estimate(in_ - out, in_error - out_error),
        "log_ratio": design.estimate(np.log(mean / base), error / mean - base_error / base),
    }


@pytest.mark.parametrize("name", ANSWERS["design"].unique())
def test_estimates_errors_and_t_intervals_equal_those_of_r(name):
    ours = figures(name)
    for theirs in ANSWERS[ANSWERS["design"] == name].itertuples():
        found = ours[theirs.figure]
        assert found.estimate == pytest.approx(theirs.estimate, abs=1e-10)
        assert found.se == pytest.approx(theirs.se, abs=1e-10)
        margin = stats.t.ppf(0.975, theirs.df) * theirs.se
        assert found.upper == pytest.approx(theirs.estimate + margin, abs=1e-8)
