"""The folds that `cv`, `groups` and `time` give."""

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import hornbeam as hb
from hornbeam._input import read_training
from hornbeam._input.problem import read_problem
from hornbeam._validation.folds import make_folds

ROW = np.arange(60)
TIME = ROW * 7 % 60 // 2


def folds(cv, y=ROW, classify=False, **per_row):
    rows = read_training(np.c_[ROW], {"y": y, **per_row}, threads=1)
    made = make_folds(cv, read_problem(rows, None, {}, classify=classify, threads=1), 0)
    return [(np.setdiff1d(ROW, held) if kept is None else kept, held) for kept, held, _ in made]


def test_each_live_row_is_held_out_once_and_classes_are_spread():
    made = folds(5, ROW < 10, classify=True, sample_weight=ROW < 55)
    assert sorted(np.concatenate([held for _, held in made])) == list(range(55))
    assert [(len(held), sum(held < 10)) for _, held in made] == [(11, 2)] * 5


def test_there_are_no_more_folds_than_rows_or_groups():
    assert len(folds(1000)) == 60
    assert len(folds(10, groups=ROW % 3)) == 3
    assert len(folds(10_000, time=ROW % 3)) == 2


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_stay_on_one_side(cv):
    groups = (ROW % 12).astype(str)
    made = folds(cv, groups=groups)
    assert [len(held) for _, held in made] == [15] * 4
    assert not any(set(groups[kept]) & set(groups[held]) for kept, held in made)


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(4)])
def test_validation_comes_later(cv):
    made = folds(cv, time=TIME)
    assert [(len(kept), len(held)) for kept, held in made] == [(12 * n, 12) for n in (1, 2, 3, 4)]
    assert all(TIME[kept].max() < TIME[held].min() for kept, held in made)


def test_groups_and_time_both_hold():
    made = folds(4, time=ROW, groups=ROW // 5)
    assert len(made) == 4
    assert all(kept.max() // 5 < held.min() // 5 for kept, held in made)


def test_masks_and_generators_are_splits():
    [(kept, held)] = folds((ROW < 40, ROW >= 50) for _ in range(1))
    assert (kept.tolist(), held.tolist()) == (list(range(40)), list(range(50, 60)))


@pytest.mark.parametrize(
    ("cv", "per_row", "message"),
    [
        (1, {}, "cv must be an integer from 2"),
        ([], {}, "cv leaves no fold"),
        ([1, 2], {}, "split 0 of cv is not such a pair"),
        ([([0], [60])], {}, "row numbers from 0 to 59"),
        ([([0, 1], [1])], {}, "validates on rows that it trains on"),
        (list(KFold(3).split(ROW)), {"groups": ROW % 4}, "a group on both sides"),
        (KFold(3), {"time": ROW}, "come before its training rows"),
        (3, {"groups": ROW * 0}, "groups has one distinct value"),
    ],
)
def test_bad_folds_are_refused(cv, per_row, message):
    with pytest.raises((TypeError, ValueError), match=message):
        folds(cv, **per_row)


def test_a_splitter_is_saved_by_name(tmp_path):
    model = hb.DecisionTreeRegressor(cv=GroupKFold(3)).fit(np.c_[ROW], ROW, groups=ROW % 7)
    model.save(tmp_path / "model")
    assert hb.load(tmp_path / "model").cv == "GroupKFold"
