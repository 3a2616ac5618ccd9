"""Which rows the internal holdout takes."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam import _holdout

ROWS = 1000
ROW = np.arange(ROWS)


def split(y=ROW % 2, seed=0, **per_row):
    """The weights on each side."""
    problem = hb.BoosterClassifier()._read(np.zeros((len(y), 1)), {"y": y, **per_row}, None, {}, 1)
    return [side.weights for side in _holdout.split(problem, seed)]


def test_the_sides_share_out_the_weights():
    weights = ROW % 4 / 2
    kept, held = split(sample_weight=weights)
    assert_array_equal(kept + held, weights)
    assert not np.any(kept * held)
    assert np.count_nonzero(held) == 150


def test_each_class_gives_a_fifth_and_a_rare_one_gives_none():
    y = np.repeat([0, 1, 2, 3], [900, 95, 4, 1])
    assert np.bincount(y, split(y)[1]).tolist() == [180, 19, 0, 0]


def test_the_seed_fixes_the_rows_for_good():
    assert np.flatnonzero(split()[1])[:6].tolist() == [2, 3, 11, 13, 15, 20]
    assert not np.array_equal(split(seed=1)[1], split()[1])


@pytest.mark.parametrize("groups", [ROW % 50, (ROW // 20).astype(str), ROW < 990])
def test_a_group_stays_on_one_side(groups):
    kept, held = split(groups=groups)
    assert_array_equal(kept + held, 1)
    assert kept.any()
    assert held.any()
    assert not set(groups[kept > 0]) & set(groups[held > 0])


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.Date, pl.Datetime("ms", "UTC")])
def test_time_holds_out_the_end_and_keeps_ties_together(dtype):
    time = ROW * 7 % 10
    assert_array_equal(split(time=pl.Series(time).cast(dtype))[1], time >= 8)


@pytest.mark.parametrize("groups", [ROW % 25, ROW // 30], ids=["panel", "nested"])
def test_groups_and_time_both_hold(groups):
    kept, held = (side > 0 for side in split(groups=groups, time=ROW))
    assert ROW[kept].max() < ROW[held].min()
    assert not set(groups[kept]) & set(groups[held])
    assert kept.sum() > 600


@pytest.mark.parametrize("name", ["groups", "time"])
@pytest.mark.parametrize(
    "values", [np.r_[np.nan, ROW[1:]], pl.Series([None, *range(1, ROWS)], dtype=pl.Date)]
)
def test_a_missing_group_or_time_is_an_error(name, values):
    with pytest.raises(ValueError, match=rf"{name}.* missing"):
        split(**{name: values})
