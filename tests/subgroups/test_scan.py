from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit

import forwhom as fw
from forwhom.data.features import Features
from forwhom.subgroups import scan_kernel
from forwhom.subgroups.scan_search import KINDS, Evidence

FAMILIES = ["bernoulli", "gaussian", "poisson"]


def slow_score(family, y, expected, weights, sign):
    """The log-likelihood ratio from its definition, maximised by a general-purpose search."""

    def ratio(t):
        shift = sign * t
        if family == "gaussian":
            return weights @ ((y - expected) * shift - shift**2 / 2)
        if family == "poisson":
            return weights @ (y * shift - expected * np.expm1(shift))
        return weights @ (y * shift - np.log1p(expected * np.expm1(shift)))

    best = minimize_scalar(lambda t: -ratio(t), bounds=(0, 40), options={"xatol": 1e-7})
    return max(-best.fun, 0.0)


def allowed_choices(n_levels, shape):
    """Every choice among one column's levels, with its units of penalty."""
    for kept in product([False, True], repeat=n_levels):
        gap = shape == scan_kernel.ORDERED_WITH_GAP and kept[-1]
        run = np.flatnonzero(kept[:-1] if shape == scan_kernel.ORDERED_WITH_GAP else kept)
        if all(kept):
            yield np.array(kept), 0
        elif shape == scan_kernel.NOMINAL:
            yield np.array(kept), sum(kept)
        elif (np.diff(run) == 1).all():
            last = n_levels - 1 - (shape == scan_kernel.ORDERED_WITH_GAP)
            yield np.array(kept), (len(run) and 1 + (run[0] > 0 and run[-1] < last)) + gap


def outcomes(family, rng, shift, spread=1.0):
    base = rng.normal(-1, spread, len(shift))
    if family == "bernoulli":
        return (rng.random(len(shift)) < expit(base + shift)) * 1.0, expit(base)
    if family == "poisson":
        return rng.poisson(np.exp(base + shift)) * 1.0, np.exp(base)
    return rng.normal(base + shift), base


@pytest.mark.parametrize("shape", range(3))
@pytest.mark.parametrize("family", FAMILIES)
def test_each_step_equals_brute_force(family, shape):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        n, n_levels, sign = rng.integers(8, 90), rng.integers(2, 7), rng.choice([-1, 1])
        level = rng.choice(n_levels, n, p=rng.dirichlet(np.ones(n_levels)))
        y, expected = outcomes(family, rng, rng.normal(size=n_levels)[level], seed % 3)
        weights = rng.uniform(0.2, 3, n) if seed % 2 else np.ones(n)
        penalty, min_size = rng.choice([0, 0.3, 1.5]), int(rng.choice([1, 1, n // 2]))
        entry = float(rng.choice([0, 0.8]))
        values = {
            tuple(kept): slow_score(family, y[rows], expected[rows], weights[rows], sign)
            - penalty * units
            - entry * (units > 0)
            for kept, units in allowed_choices(n_levels, shape)
            if (rows := kept[level]).sum() >= min_size
        }
        totals, risks = Evidence(family, y, expected, weights).totals(level, n_levels)
        kept = np.array(list(values)[rng.integers(len(values))])
        model = KINDS[family], float(sign), risks
        scan_kernel.step(model, totals, shape, float(penalty), entry, min_size, kept)
        assert values[tuple(kept)] == pytest.approx(max(values.values()), abs=1e-5), seed


def test_the_step_finds_the_set_that_ranking_by_odds_misses():
    expected = np.array([0.5, 0.02, 0.02, 0.9, 0.02, 0.02, 0.1, 0.1, 0.1])
    y = np.array([1, 1, 1, 1, 0, 1, 1, 0, 0])
    # By observed over expected odds the order is a, c, b, so a and b alone would never be tried.
    found = fw.scan_subsets(np.repeat(list("abc"), 3)[:, None], y, expected)
    assert found.rule.conditions[0].levels == ("a", "b")
    assert found.score == pytest.approx(slow_score("bernoulli", y[:6], expected[:6], np.ones(6), 1))


def table(n, rng):
    age = np.where(rng.random(n) < 0.1, np.nan, rng.integers(20, 90, n))
    stage = pd.Categorical.from_codes(rng.integers(0, 4, n), ["I", "II", "III", "IV"], True)
    site = rng.choice(np.array(["a", "b", "c", "d", None]), n)
    return pd.DataFrame({"age": age, "stage": stage, "site": site, "noise": rng.normal(size=n)})


@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_planted_subgroup_is_found_and_rule_mask_and_score_agree(family, direction):
    rng = np.random.default_rng(0)
    X, sign = table(8000, rng), 1 if direction == "higher" else -1
    planted = (X.stage.isin(["II", "III"]) & (X.site.isna() | (X.site == "b"))).to_numpy()
    y, expected = outcomes(family, rng, sign * planted)
    variance = 1.0 if family == "gaussian" else None
    found = fw.scan_subsets(
        X, y, expected, direction=direction, score=family, penalty=4, variance=variance
    )
    assert str(found.rule) == "(stage is II or III) and (site is b, or missing)"
    assert np.array_equal(found.mask, planted)
    exact = slow_score(family, y[planted], expected[planted], np.ones(found.size), sign)
    assert found.score == pytest.approx(exact - 4 * 4, abs=1e-4)
    assert found.observed == pytest.approx(y[planted].mean())


@pytest.mark.parametrize("seed", range(6))
def test_the_rule_picks_the_masked_rows_and_later_subgroups_are_disjoint(seed):
    rng = np.random.default_rng(seed)
    X = table(600, rng)
    y, expected = outcomes(FAMILIES[seed % 3], rng, np.zeros(600))
    first = fw.scan_subsets(X, y, expected, score=FAMILIES[seed % 3], min_size=40, n_subsets=3)
    taken = np.zeros(600, bool)
    for found in (first, *first.others):
        assert np.array_equal(found.mask, found.rule.mask(Features.of(X)) & ~taken)
        assert found.size >= 40 and found.observed > found.expected
        taken |= found.mask
    assert len(first.to_frame()) == 3


def test_a_number_is_kept_as_a_range_with_round_ends():
    rng = np.random.default_rng(0)
    X = table(6000, rng)
    y = rng.normal(size=6000) + X.age.between(40, 59)
    assert str(fw.scan_subsets(X, y, 0, penalty=5).rule) == "age is 40 to under 60"


def test_weights_act_like_repeated_rows_at_any_scale():
    rng = np.random.default_rng(0)
    X = table(500, rng)[["stage", "site"]]
    y, expected = outcomes("bernoulli", rng, (X.site == "a").to_numpy() * 1.0)
    times = rng.integers(0, 4, 500)
    rows = np.repeat(np.arange(500), times)
    weighted = fw.scan_subsets(X, y, expected, sample_weight=times * 1e6)
    repeated = fw.scan_subsets(X.iloc[rows], y[rows], expected[rows])
    assert weighted.rule == repeated.rule
    assert weighted.score * times.mean() == pytest.approx(repeated.score, rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_audit_passes_a_right_model_and_fails_a_wrong_one(family):
    rng = np.random.default_rng(0)
    X = table(400, rng)[["stage", "site"]]

    def audit(seed, shift=0.0, n_jobs=1):
        y, expected = outcomes(family, np.random.default_rng(seed), np.zeros(400) + shift)
        options = {"score": family, "replicates": 39, "restarts": 2, "n_jobs": n_jobs}
        return fw.scan_subsets(X, y, expected, **options).p_value

    right = [audit(seed) for seed in range(1, 21)]
    assert 0.35 < np.mean(right) < 0.7
    assert audit(20, n_jobs=2) == right[-1]
    assert audit(1, 2.0 * (X.site == "a").to_numpy()) == 1 / 40


def test_awkward_tables_give_plain_answers():
    X = pd.DataFrame({"same": 1, "empty": np.nan, "none": None, "id": map(str, range(300))})
    nothing = fw.scan_subsets(X, np.zeros(300))
    assert (nothing.score, nothing.rule, nothing.size) == (0, None, 0) and "Subset" in repr(nothing)
    everyone = fw.scan_subsets(X, np.ones(300), 0.5)
    assert str(everyone.rule) == "everyone" and everyone.score == pytest.approx(300 * np.log(2))
    assert fw.scan_subsets(X, np.arange(300) == 7, min_size=30).size >= 30


def test_wide_tables_are_collapsed_without_overflow():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (1500, 60))
    found = fw.scan_subsets(X, rng.normal(size=1500) + 2 * (X[:, 0] > 5), 0, penalty=8)
    assert np.array_equal(found.mask, X[:, 0] > 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expected": [0, 0, 0.5]}, "Smooth"),
        ({"expected": 1.5}, "risks from 0 to 1"),
        ({"expected": [0.5, 0.5]}, "has 3 rows"),
        ({"expected": [0.5, np.nan, 0.5]}, "missing in 1 rows"),
        ({"expected": 0, "score": "poisson"}, "above 0"),
        ({"direction": "up"}, "'higher' or 'lower'"),
        ({"score": "normal"}, "Choose from"),
        ({"penalty": -1}, "0 or more"),
        ({"min_size": 4}, "Lower it"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(fw.InputError, match=message):
        fw.scan_subsets([[1], [2], [3]], [0, 1, 1], **options)


@pytest.mark.parametrize(("drug", "theirs"), [("thiazolidinediones", 43.631), ("insulin", 180.526)])
def test_the_score_reaches_that_of_aif360(shared, drug, theirs):
    cohort = pd.read_csv(shared / "data/diabetes130_cohort.csv.gz")
    treated, y = cohort[drug] == 1, cohort.readmitted_30d
    X = cohort.loc[treated, "race":"medical_specialty"].drop(columns="hba1c")
    for seed in range(3):
        assert fw.scan_subsets(X, y[treated], y[~treated].mean(), random_state=seed).score >= theirs
