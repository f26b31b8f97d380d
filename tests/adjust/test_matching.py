import numpy as np
import pytest
from scipy.special import expit, logit

from forwhom.adjust.balance import balance
from forwhom.adjust.matching import match
from forwhom.core.errors import InputError


def sample(seed, n=120):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return x, (rng.random(n) < expit(1.5 * x - 0.5)) * 1, expit(1.5 * x - 0.5)


def partners(matching):
    windows = zip(matching.treated, matching.start, matching.stop, strict=True)
    return {row: set(matching.controls[start:stop]) for row, start, stop in windows}


@pytest.mark.parametrize("replace,k", [(True, 1), (True, 4), (True, 500), (False, 1)])
@pytest.mark.parametrize("seed", range(5))
def test_matches_equal_those_of_a_search_through_every_pair(seed, replace, k):
    _, w, e = sample(seed)
    position, free, expected = logit(e), set(np.flatnonzero(w == 0)), {}
    for row in sorted(np.flatnonzero(w), key=lambda row: -e[row]):
        gaps = abs(position - position[row])
        nearest = sorted(free, key=gaps.__getitem__)[:k]
        if near := {other for other in nearest if gaps[other] <= 0.2 * position.std(ddof=1)}:
            expected[row] = near
            free -= set() if replace else near
    found = match(w, e, k, replace=replace)
    assert partners(found) == expected
    assert len(found.unmatched) == w.sum() - len(expected)


def test_tied_controls_share_the_weight_in_proportion_to_their_own():
    w, e = [1, 0, 0, 0, 1], [0.3, 0.3, 0.3, 0.6, 0.95]
    found = match(w, e, sample_weight=[2, 1, 3, 2, 2])
    assert partners(found) == {0: {1, 2}} and list(found.unmatched) == [4]
    assert found.weights == pytest.approx([1, 0.25, 0.75, 0, 0])
    assert list(found.to_frame().matched) == [2, 1]
    assert len(match(w, np.full(5, 0.4)).treated) == 2


@pytest.mark.parametrize("replace", [True, False])
def test_matching_balances_the_confounder(replace):
    x, w, e = sample(0, 20_000)
    found = balance(x[:, None], w, match(w, e, caliper=0.05, replace=replace).weights)
    assert found.before[0, 0] > 1 and found.worst < 0.05


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="without replacement"):
        match([0, 1], [0.4, 0.5], neighbours=2, replace=False)
