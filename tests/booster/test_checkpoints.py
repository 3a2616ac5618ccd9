"""A fit that is killed, and run again."""

from contextlib import nullcontext
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone
from support import BOOSTER_REGRESSOR, MODES, saved_bytes, start_python

import hornbeam as hb

R = hb.BoosterRegressor
TABLE, HELD = BOOSTER_REGRESSOR.table(), BOOSTER_REGRESSOR.table(seed=1)


def crash_at(crash):
    def callback(round_, metrics):
        if round_ == crash:
            raise InterruptedError

    return callback


def noting_rounds(model):
    rounds = []
    model.set_params(callbacks=lambda round_, _: rounds.append(round_))
    return rounds


def assert_same(model, expected, folder):
    """The whole file: trees, settings, curves and best round."""
    assert saved_bytes(model.set_params(callbacks=None), folder) == saved_bytes(expected, folder)


def test_a_killed_process_is_resumed_between_the_best_round_and_the_stop(tmp_path):
    mode, path = MODES["symmetric"], tmp_path / "checkpoint"
    settings = {"n_estimators": 500, "early_stopping_rounds": 9}
    table, sets = mode.table(), [mode.table(seed=1)]
    expected = mode.booster(**settings).fit(table, "y", eval_set=sets)
    last = expected.best_iteration_ + 6
    code = f"""
        import sys, time, support
        def wait(round_, metrics):
            if round_ == {last}:
                print("waiting", flush=True)
                time.sleep(240)
        mode = support.MODES["symmetric"]
        mode.booster(callbacks=wait, n_jobs=1, **{settings}).fit(
            mode.table(), "y", eval_set=[mode.table(seed=1)],
            checkpoint=sys.argv[1], checkpoint_every=2,
        )
    """
    with start_python(code, path) as process:
        line = process.stdout.readline()
        process.kill()
        assert line == "waiting\n", process.stderr.read()

    model = mode.booster(**settings)
    rounds = noting_rounds(model)
    model.fit(table, "y", eval_set=sets, checkpoint=path)
    assert rounds == list(range(last // 2 * 2, last + 4))
    assert_same(model, expected, tmp_path)


def test_every_mode_resumes_on_top_of_an_init_model(mode, tmp_path):
    table = mode.table()
    arguments = {"init_model": mode.fit(mode.booster(n_estimators=2), table[:300])}
    arguments["eval_set"] = [mode.table(seed=1)]
    expected = mode.fit(mode.booster(), table, **arguments)
    arguments |= {"checkpoint": tmp_path / "checkpoint", "checkpoint_every": timedelta(0)}
    with pytest.raises(InterruptedError):
        mode.fit(mode.booster(callbacks=crash_at(6)), table, **arguments)
    rounds = noting_rounds(model := mode.booster())
    assert_same(mode.fit(model, table, **arguments), expected, tmp_path)
    assert rounds == [6, 7, 8, 9]


@pytest.mark.parametrize("stage", ["search", "last fit", "finished"])
def test_a_fit_that_tunes_itself_resumes_at_any_stage(stage, tmp_path):
    has_crashed = True

    def objective(y, raw):
        if not has_crashed and stage == "search":
            raise InterruptedError
        return raw - y, np.ones_like(raw)

    model = R(objective=objective, learning_rate=0.3)
    expected = clone(model).fit(TABLE, "y")
    arguments = {"checkpoint": tmp_path / "checkpoint", "checkpoint_every": 5}
    has_crashed = False
    with nullcontext() if stage == "finished" else pytest.raises(InterruptedError):
        model.set_params(callbacks=crash_at(7) if stage == "last fit" else None)
        model.fit(TABLE, "y", **arguments)
    has_crashed, rounds = True, noting_rounds(model)
    assert_same(model.fit(TABLE, "y", **arguments), expected, tmp_path)
    # The trials are repeated, but no round of the last fit that was saved.
    total = expected.settings_["n_estimators"]
    assert rounds == list(range({"search": 0, "last fit": 5, "finished": total}[stage], total))


def test_a_fit_that_a_callback_stopped_goes_on_without_it(tmp_path):
    arguments = {"checkpoint": tmp_path / "checkpoint", "checkpoint_every": 1}
    R(n_estimators=8, callbacks=lambda at, _: at == 3).fit(TABLE, "y", **arguments)
    resumed = R(n_estimators=8).fit(TABLE, "y", **arguments)
    assert_same(resumed, R(n_estimators=8).fit(TABLE, "y"), tmp_path)


def one_changed(column, value):
    return TABLE.with_columns(TABLE[column].clone().scatter(398, value))


@pytest.mark.parametrize(
    ("settings", "arguments", "other"),
    [
        ({"max_depth": 2}, {}, "settings"),
        ({"random_state": 1}, {}, "settings"),
        ({"eval_metric": "mae"}, {}, "settings"),
        ({}, {"X": one_changed("a", 0.123)}, "data"),
        ({}, {"X": one_changed("y", 0.123)}, "data"),
        ({}, {"X": TABLE.with_columns(pl.col("few").replace("z", "z!"))}, "data"),
        ({}, {"sample_weight": np.arange(400)}, "data"),
        ({}, {"eval_set": [TABLE]}, "data"),
        ({}, {"init_model": R(n_estimators=0).fit(TABLE, "y")}, "data"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused_and_kept(settings, arguments, other, tmp_path):
    path = tmp_path / "checkpoint"
    usual = {"X": TABLE, "y": "y", "eval_set": [HELD], "checkpoint": path}
    R(n_estimators=3).fit(**usual)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"is from a fit with other {other}"):
        R(n_estimators=3, **settings).fit(**usual | arguments)
    assert path.read_bytes() == before


def test_the_same_values_in_another_form_are_the_same_data(tmp_path):
    X, y = BOOSTER_REGRESSOR.numeric()
    X, path = X * (X > 0), tmp_path / "checkpoint"
    R(n_estimators=3).fit(X, y, checkpoint=path)
    rounds = noting_rounds(model := R(n_estimators=3))
    model.fit(scipy.sparse.csr_array(X), y, checkpoint=path)
    assert rounds == []
    with pytest.raises(ValueError, match="other data"):
        model.fit(scipy.sparse.csr_array(X[::-1]), y, checkpoint=path)


def test_a_file_that_is_no_checkpoint_is_never_overwritten(tmp_path):
    model, path = R(n_estimators=3).fit(TABLE, "y"), tmp_path / "mine"
    for content in (b"", b"notes", *(saved_bytes(m, tmp_path) for m in (model, model.model_))):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is not a whole checkpoint"):
            model.fit(TABLE, "y", checkpoint=path)
        assert path.read_bytes() == content
    path.unlink()
    model.set_params(callbacks=lambda *_: path.write_text("saved meanwhile"))
    with pytest.raises(ValueError, match="is not a whole checkpoint"):
        model.fit(TABLE, "y", checkpoint=path)
    assert path.read_text() == "saved meanwhile"


def test_a_checkpoint_opens_as_a_model(tmp_path):
    path = tmp_path / "checkpoint"
    with pytest.raises(InterruptedError):
        R(n_estimators=9, callbacks=crash_at(7)).fit(
            TABLE, "y", checkpoint=path, checkpoint_every=3
        )
    expected = R(n_estimators=6).fit(TABLE, "y").predict(HELD)
    assert (hb.Model.load(path).predict(HELD) == expected).all()
    with pytest.raises(ValueError, match="is a checkpoint"):
        hb.load(path)


def test_bad_arguments_are_refused_before_training(tmp_path):
    path = tmp_path / "checkpoint"
    for settings, arguments, message in [
        ({}, {"checkpoint_every": 5}, "checkpoint_every has no file"),
        ({}, {"checkpoint": path, "checkpoint_every": 0.5}, "checkpoint_every"),
        ({}, {"checkpoint": True}, "checkpoint must be the path"),
        ({}, {"checkpoint": tmp_path}, "is not a whole checkpoint"),
        ({}, {"checkpoint": path / "inner"}, "is in no folder"),
        ({"random_state": None}, {"checkpoint": path}, "random_state=None"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            R(callbacks=crash_at(0), **settings).fit(TABLE, "y", **arguments)
