import numpy as np
import pandas as pd
import pytest

from forwhom import InputError
from forwhom.data.random_studies import FAMILIES, OUTCOMES, random_study


@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_the_table_follows_its_stated_truth(seed):
    study = random_study(seed, n=20_000, outcome=OUTCOMES[seed % 3], effect="smooth")
    table, truth = study.table, study.truth
    noise = (table.y - truth.untreated - table.w * truth.effect).groupby(table.w)
    assert (noise.mean().abs() < 4 * noise.sem()).all()
    assert abs((table.w - truth.propensity).mean()) < (0.1 if study.family == "trial" else 0.015)
    weights = table.get("weight")
    assert np.average(truth.effect, weights=weights) == pytest.approx(study.average, abs=0.02)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_planted_subgroup_is_all_that_the_effect_follows(outcome):
    truth = random_study(3, outcome=outcome, effect="subgroup").truth
    assert truth.groupby("subgroup").effect.nunique().tolist() == [1, 1]
    assert truth.effect.nunique() == 2


def test_a_seed_names_one_study():
    pd.testing.assert_frame_equal(random_study(10).table, random_study(10).table)
    with pytest.raises(InputError, match="Choose from: linear"):
        random_study(0, family="other")
