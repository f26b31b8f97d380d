import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linprog

from forwhom.report.blocks import Table
from forwhom.report.disclosure import HIDDEN, Count, Counts, Disclosure

RULE = Disclosure(11)
CELLS = st.sampled_from([0, 0, 1, 4, 10, 11, 15, 40, 300, 900])


def range_left_open(grid, hidden, cell):
    """What a reader can learn of a cell. The last column is the total; column sums are known."""
    rows, columns = grid.shape
    signs = np.append(np.ones(columns - 1), -1)
    sums = np.vstack([np.kron(np.eye(rows), signs), np.kron(np.ones(rows), np.eye(columns))])
    bounds = [(0, None) if h else (n, n) for n, h in zip(grid.flat, hidden.flat, strict=True)]
    aim = np.eye(grid.size)[cell]
    known = {"A_eq": sums, "b_eq": sums @ grid.ravel(), "bounds": bounds}
    return linprog(aim, **known).fun, -linprog(-aim, **known).fun


@settings(max_examples=150)
@given(arrays(int, array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=5), elements=CELLS))
def test_no_small_count_can_be_solved_for_from_a_tables_totals(cells):
    cells[-1] += 11 * (cells.sum(axis=0) < 11)
    grid = np.column_stack([cells, cells.sum(axis=1)])
    grid = grid[grid[:, -1] > 0]
    hidden = RULE.hidden_grid(grid)
    assert hidden[RULE.is_small(grid)].all()
    assert hidden.any() == RULE.is_small(grid).any()
    for cell in np.flatnonzero(RULE.is_small(grid))[:4]:
        low, high = range_left_open(grid, hidden, cell)
        assert high - low >= 1 - 1e-6


@pytest.mark.parametrize(
    ("counts", "shown"),
    [
        ([0, 11, 50], [0, 11, 50]),
        ([3, 0, 50, 20], [None, 0, 50, None]),
        ([3, 4, 50, 20], [None, None, 50, None]),
        ([6, 7, 50, 20], [None, None, 50, 20]),
    ],
)
def test_the_next_smallest_count_is_hidden_along_with_a_small_one(counts, shown):
    assert RULE.resolve(Counts(counts)) == shown


def test_a_count_close_to_its_total_is_as_telling_as_a_small_one():
    assert RULE.resolve(Count(495, of=500)) is None
    assert RULE.resolve(Count(500, of=500)) == 500
    assert RULE.count(495, of=500) == RULE.count(499, of=500) == "more than 489"
    assert RULE.count(10) == "fewer than 11"
    assert Disclosure(0).count(1) == "1"


def test_a_table_hides_what_is_derived_from_a_hidden_count():
    frame = pd.DataFrame({"Group": list("abc"), "People": [40, 90, 200], "Events": [35, 30, 90]})
    frame["Risk"] = frame["Events"] / frame["People"]
    guards = {"out_of": {"Events": "People"}, "derived": {"Risk": ["Events"]}}
    shown = RULE.table(Table("t", "", frame, counts=["People", "Events"], **guards))
    assert shown["People"].tolist() == [40, 90, 200]
    assert shown["Events"].tolist() == [HIDDEN, HIDDEN, 90]
    assert shown["Risk"].tolist() == [HIDDEN, HIDDEN, 0.45]


@given(st.integers(0, 99), st.integers(11, 400), st.sampled_from([1e-6, 1, 1e9]))
def test_histograms_keep_everyone_and_show_no_few(seed, n, scale):
    rng = np.random.default_rng(seed)
    samples = [scale * rng.lognormal(size=n), scale * rng.normal(size=60).round()]
    edges, counts = RULE.histogram(samples)
    assert counts.sum(axis=1).tolist() == [n, 60]
    assert not RULE.is_small(counts).any()
    assert (np.diff(edges) > 0).all()


def test_an_outlier_does_not_move_a_histogram():
    values = np.random.default_rng(0).normal(size=500)
    first, second = (RULE.histogram([np.append(values, outlier)]) for outlier in (9.0, 123.0))
    np.testing.assert_array_equal(first[0], second[0])
    np.testing.assert_array_equal(first[1], second[1])


def test_rare_levels_are_pooled_until_the_pool_is_not_small():
    counts = np.array([[500], [2], [30], [3], [80]])
    assert RULE.shown_levels(counts, most=12).tolist() == [True, False, False, False, True]
    assert RULE.shown_levels(counts, most=1).tolist() == [True, False, False, False, False]
