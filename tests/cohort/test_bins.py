import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forwhom.cohort.bins import MISSING, Bins, roundest
from forwhom.cohort.rules import Rule
from forwhom.data.features import Features

numbers = st.floats(-1e12, 1e12) | st.integers(-5, 5) | st.just(np.nan)


@given(st.lists(numbers, min_size=1, max_size=400), st.sampled_from([2, 32, 255]), st.booleans())
def test_bins_are_the_intervals_that_their_rules_describe(values, max_bins, readable):
    features = Features.of(np.array(values, float)[:, None])
    bins = Bins.fit(features, max_bins, readable)
    codes, distinct = bins.transform(features)[:, 0], len({v for v in values if v == v})
    assert ((codes == MISSING) == np.isnan(values)).all()
    assert bins.sizes[0] <= max_bins
    if distinct <= max_bins:
        assert len(set(codes) - {MISSING}) == distinct
    for code in set(codes) - {MISSING}:
        assert (bins.condition(0, np.array([code]), False).mask(features) == (codes == code)).all()


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [(59, 60, 60), (0, 1, 1), (-3, 8, 0), (0.27, 0.34, 0.3), (1234, 2999, 2000)],
)
def test_cuts_are_round_numbers(low, high, cut):
    assert roundest(np.array([low * 1.0]), np.array([high * 1.0]))[0] == cut


def test_rules_read_in_the_data_s_own_words():
    table = pd.DataFrame({"age": [50, 60, 70, None], "ward": list("ABCA")})
    bins = Bins.fit(features := Features.of(table))
    rule = (
        Rule()
        & bins.condition(0, np.array([1, 2]), False)
        & bins.condition(1, np.array([0, 2]), False)
    )
    assert str(rule) == "age is 60 or more and (ward is A or C)"
    assert rule.mask(features).tolist() == [False, False, True, False]
    assert str(Rule() & bins.condition(0, np.array([0, 1]), True)) == "age is under 70, or missing"
    assert str(rule & bins.condition(0, np.array([0, 1]), True)).startswith(
        "age is 60 to under 70 and"
    )
