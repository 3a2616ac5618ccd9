"""Functions that the booster calls between rounds."""

import threading

import numpy as np
import pytest
from support import BOOSTER_REGRESSOR, run_python

import hornbeam as hb

R = hb.BoosterRegressor
TABLE, HELD = BOOSTER_REGRESSOR.table(), BOOSTER_REGRESSOR.table(seed=1)


def test_a_callback_gets_each_round_and_its_metrics_on_the_callers_thread():
    calls = []

    def note(round_, metrics):
        calls.append((round_, metrics, threading.current_thread()))
        return 17

    model = R(n_estimators=4, eval_metric=["mae", "rmse"], callbacks=[note])
    curves = model.fit(TABLE, "y", eval_set=[TABLE, HELD]).evals_result_
    assert calls == [
        (
            at,
            {name: {key: curve[at] for key, curve in of.items()} for name, of in curves.items()},
            threading.current_thread(),
        )
        for at in range(4)
    ]


def test_true_stops_training_after_every_callback_has_run():
    seen = []
    callbacks = [lambda at, _: np.int64(at) == 2, lambda at, metrics: seen.append((at, metrics))]
    model = R(n_estimators=50, callbacks=callbacks).fit(TABLE, "y")
    assert seen == [(0, {}), (1, {}), (2, {})]
    assert (model.model_.n_trees, model.settings_["n_estimators"]) == (3, 3)
    assert (model.predict(HELD) == R(**model.settings_).fit(TABLE, "y").predict(HELD)).all()


def test_callbacks_watch_the_last_fit_and_not_the_search():
    calls = []

    def stop(round_, metrics):
        calls.append((round_, metrics))
        return round_ == 5

    model = R(callbacks=stop).fit(TABLE, "y")
    assert calls == [(round_, {}) for round_ in range(6)]
    assert list(model.evals_result_) == ["search"]
    assert model.model_.n_trees == model.settings_["n_estimators"] == 6


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt(), StopIteration()])
def test_an_exception_passes_through_unchanged_and_leaves_the_estimator_as_it_was(error):
    def fail(round_, metrics):
        raise error

    model = R(n_estimators=2).fit(TABLE, "y")
    before = model.model_
    with pytest.raises(type(error)) as caught:
        model.set_params(callbacks=[fail]).fit(TABLE, "y")
    assert caught.value is error
    assert model.model_ is before


def test_a_callback_may_fit_another_model_on_one_thread():
    code = """
        import hornbeam as hb
        def fit(*_, **settings):
            return hb.BoosterRegressor(n_estimators=2, n_jobs=1, **settings).fit([[0], [1]], [0, 1])
        print(fit(callbacks=fit).model_.n_trees)
    """
    assert run_python(code) == "2"


def test_a_callback_of_another_library_is_refused_before_training():
    with pytest.raises(TypeError, match=r"callbacks must hold functions of \(round, metrics\)"):
        R(callbacks=[lambda env: None]).fit(TABLE, "y")


def test_functions_are_saved_by_name_and_never_taken_for_a_built_in(tmp_path):
    def huber(y, raw):
        return raw - y, np.ones_like(raw)

    model = R(n_estimators=2, objective=huber, callbacks=[lambda *_: 0])
    model.fit(TABLE, "y").save(tmp_path / "model")
    loaded = hb.load(tmp_path / "model")
    assert (loaded.objective, loaded.callbacks) == ("<function huber>", ["<function <lambda>>"])
    assert (loaded.predict(HELD) == model.predict(HELD)).all()
    with pytest.raises(ValueError, match="objective"):
        loaded.set_params(callbacks=None).fit(TABLE, "y")
