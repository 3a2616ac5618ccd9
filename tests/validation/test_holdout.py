"""Which rows the internal holdout takes."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam._validation import holdout as _holdout

ROWS = 1000
ROW = np.arange(ROWS)


def problem(y=ROW % 2, **per_row):
    return hb.BoosterClassifier()._read(np.zeros((len(y), 1)), {"y": y, **per_row}, None, {}, 1)


def split(y=ROW % 2, seed=0, **per_row):
    """The weights on each side."""
    return [side.weights for side in _holdout.split(problem(y, **per_row), seed)]


def splits(**per_row):
    """Whether each row is on each side of each split."""
    pairs = _holdout.splits(problem(**per_row), 0, 4)
    return np.array([[side.weights > 0 for side in pair] for pair in pairs])


@pytest.mark.parametrize("per_row", [{}, {"groups": ROW % 40}], ids=["rows", "groups"])
def test_each_of_several_splits_holds_out_another_fifth(per_row):
    kept, held = splits(**per_row).swapaxes(0, 1)
    assert_array_equal(kept, ~held)
    assert held.sum(axis=1).tolist() == [200] * 4
    assert held.sum(axis=0).max() == 1
    assert_array_equal(held[0], split(**per_row)[1])
    assert not per_row or np.array_equal(held, held[:, per_row["groups"]])


def test_there_are_fewer_splits_where_more_would_mislead():
    assert len(splits(time=ROW)) == 1
    assert len(splits(groups=ROW % 2)) == 2
    assert splits(groups=np.maximum(ROW, 996))[:, 1].sum(axis=1).max() < 4
    assert _holdout.split(problem(ROW[:49] % 2), 0) is None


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


@pytest.mark.parametrize(
    "form", [list, np.array, pl.Series, lambda texts: pl.Series(texts, dtype=pl.Categorical)]
)
@pytest.mark.parametrize(
    "layout", ["%Y-%m-%d", " %Y/%-m/%-d", "%Y-%m-%d 09:30:00+02:00", "%Y-%m-%d 09:30:00.5+00"]
)
def test_iso_dates_as_text_are_a_time(form, layout):
    days = pl.Series(ROW * 7 % 400).cast(pl.Date)
    assert_array_equal(split(time=form(days.dt.strftime(layout).to_list())), split(time=days))


@pytest.mark.parametrize(
    ("stray", "message"),
    [
        ("NA", "1 missing value.*row 0"),
        (None, "missing"),
        ("soon", "is text"),
        ("03/04/2020", "is text"),
    ],
)
def test_a_time_among_iso_dates_that_is_no_date_is_an_error(stray, message):
    with pytest.raises(ValueError, match=message):
        split(time=[stray, *pl.Series(ROW[1:]).cast(pl.Date).cast(pl.String)])
