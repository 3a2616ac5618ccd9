"""The booster without `n_estimators`, on enough rows for its search to run."""

import os
import pickle
from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import tqdm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from support import BOOSTER_CLASSIFIER, BOOSTER_REGRESSOR, Forked, model_bytes, replayed, scores

import hornbeam as hb
from hornbeam._booster.trainer import Trainer

R, C = hb.BoosterRegressor, hb.BoosterClassifier
TABLE, HELD = BOOSTER_REGRESSOR.table(300), BOOSTER_REGRESSOR.table(1000, seed=1)
CLASSES = BOOSTER_CLASSIFIER.table(300)
X, Y = BOOSTER_REGRESSOR.numeric(300)
ROW = np.arange(300)


@pytest.fixture(scope="module")
def tuned():
    model = R().fit(TABLE.with_columns(noise=X[:, 2]), "y")
    assert model.settings_["derived_columns"]
    assert model.settings_["members"]
    return model


@pytest.fixture(scope="module")
def rows():
    """Those of `tuned`, and new ones with new levels."""
    noise = np.random.default_rng(1).normal(size=len(HELD))
    return TABLE.with_columns(noise=X[:, 2]), HELD.with_columns(noise=noise)


REPLAYS = {
    "array": (R(), X, Y, {}),
    "pandas": (R(), pd.DataFrame(X, columns=list("wxyz")), Y, {}),
    "integer labels": (R(ignore=[0]), pd.DataFrame(X, columns=[7, 3, 0, 1]), Y, {}),
    "sparse": (R(), scipy.sparse.csr_array(X * (X > 0)), Y, {}),
    "groups": (R(), TABLE, "y", {"groups": ROW // 5}),
    "time": (C(), CLASSES, "y", {"time": ROW // 2}),
    "weights": (C(class_weight="balanced"), CLASSES, "y", {"sample_weight": ROW % 4 / 3}),
    "eval_set": (R(), TABLE, "y", {"eval_set": [HELD]}),
    "targets": (R(), X, np.c_[Y, -Y], {}),
    "vector leaves": (R(multi_strategy="multi_output_tree"), X, np.c_[Y, -Y], {}),
}


@pytest.mark.parametrize("case", REPLAYS)
def test_settings_replay_to_the_same_bytes_after_saving(case, tmp_path):
    model, X, y, arguments = REPLAYS[case]
    model = clone(model).fit(X, y, **arguments)
    model.save(tmp_path / "model")
    settings = hb.load(tmp_path / "model").settings_
    assert settings == model.settings_
    again = type(model)(**settings).fit(X, y, **arguments | {"eval_set": None})
    assert model_bytes(again) == model_bytes(model)


def test_every_mode_tunes_itself_and_keeps_its_settings(mode):
    table, model = mode.table(150), mode.booster(n_estimators=None, learning_rate=0.3)
    replayed(model, table, "y", **({mode.needs: mode.needs} if mode.needs else {}))
    plain = mode.fit(mode.booster(n_estimators=0, learning_rate=0.3), table)
    given = [name for name, value in model.get_params().items() if value is not None]
    for settings in [{}, *(model.settings_["members"] or [])]:
        assert all((model.settings_ | settings)[name] == plain.settings_[name] for name in given)
    assert np.ptp(scores(model, table), axis=0).min() > 0.2


@pytest.mark.parametrize(
    "settings",
    [
        {"split_noise": 0.123},
        {"max_depth": 0},
        {"max_leaves": 3, "gamma": 0.1, "max_bin": 9},
        {"derived_columns": [["product", "a", "b"]]},
        {"members": []},
        {"members": [{"grow_policy": "depthwise"}, {}]},
        {"members": [{"max_leaves": 5}, {"max_depth": 0}]},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_rows", [20, 100])
def test_what_is_chosen_suits_what_was_given(settings, n_rows):
    assert replayed(R(**settings), TABLE[:n_rows], "y").settings_.items() >= settings.items()


def test_settings_can_be_changed_and_searched(tuned, rows):
    base = R(**tuned.settings_ | {"n_estimators": 12})
    grid = {"max_depth": [1, 3], "learning_rate": [0.01, 0.5]}
    search = GridSearchCV(base, grid, cv=2, error_score="raise").fit(rows[0].drop("y"), TABLE["y"])
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert search.best_estimator_.model_.n_trees == 12


@pytest.mark.parametrize("how", ["plain", "own settings", "tuning"])
@pytest.mark.parametrize("is_new", [False, True], ids=["same rows", "new rows"])
def test_it_can_be_continued(tuned, rows, how, is_new):
    own = tuned.settings_ | {"n_estimators": 40}
    settings = {"plain": {"n_estimators": 5, "max_depth": 2}, "own settings": own, "tuning": {}}
    table, held = rows[1][:300] if is_new else rows[0], rows[1][300:]
    model = replayed(R(**settings[how]), table, "y", init_model=tuned)
    stages = list(model.staged_predict(held))
    assert_array_equal(stages[tuned.model_.n_trees - 1], tuned.predict(held))
    assert len(stages) > tuned.model_.n_trees
    assert model.score(held, "y") > tuned.score(held, "y") - 0.02


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_model_with_names_can_be_continued_on_an_array():
    first = R(n_estimators=1).fit(pl.from_numpy(X), Y)
    assert replayed(R(), X, Y, init_model=first).settings_["derived_columns"]


@pytest.mark.parametrize("names", [["groups"], ["time"], ["groups", "time"]], ids=str)
def test_every_trial_keeps_groups_apart_and_validates_later(names, monkeypatch):
    sides, train = [], Trainer.train

    def noting(trainer, chosen, rows, eval_sets, *more):
        sides.extend((rows.weights > 0, each.weights > 0) for each in eval_sets if each is not rows)
        return train(trainer, chosen, rows, eval_sets, *more)

    monkeypatch.setattr(Trainer, "train", noting)
    given = {"groups": ROW * 7 % 300 // 6, "time": ROW * 7 % 300 // 2}
    R().fit(TABLE, "y", **{name: given[name] for name in names})
    assert sides
    for kept, held in sides:
        assert not set(given[names[0]][kept]) & set(given[names[0]][held])
        assert "time" not in names or given["time"][kept].max() < given["time"][held].min()


@pytest.mark.parametrize("slope", [0, 1])
def test_the_newest_rows_of_drifting_data_are_learned(slope):
    table = pl.DataFrame({"x": X[:, 0], "age": ROW, "y": slope * X[:, 0] + 3 * (ROW >= 270)})
    model = R().fit(table, "y", time=ROW)
    assert model.predict(pl.DataFrame({"x": [0.0], "age": [300]}))[0] == pytest.approx(3, abs=0.6)


def test_an_eval_set_is_all_that_is_validated_on():
    sizes = set()

    def squared(y, predicted):
        sizes.add(len(y))
        return np.mean((y - predicted) ** 2)

    model = R(eval_metric=squared, learning_rate=0.3).fit(TABLE, "y", eval_set=[HELD[:77]])
    assert sizes == {77}
    assert model.best_score_ == pytest.approx(
        squared(HELD["y"][:77].to_numpy(), model.predict(HELD[:77]))
    )


def test_a_plain_pattern_is_believed_on_a_few_held_rows():
    model = R().fit(X, X[:, 0], eval_set=[(X[:5], X[:5, 0])])
    assert model.score(X, X[:, 0]) > 0.95


@pytest.mark.filterwarnings("ignore:Isolated extreme values")
@pytest.mark.parametrize(
    "weights",
    [np.full(300, 1e-200), np.full(300, 1e100), np.r_[1e9, ROW[1:] * 0 + 1], ROW % 3],
    ids=["tiny", "huge", "outlier", "zeros"],
)
def test_weights_of_any_size_serve(weights):
    spoilt = TABLE.with_columns(y=np.where(weights > 0, TABLE["y"], 1e6))
    assert R().fit(spoilt, "y", weights).score(HELD, "y") > 0.65


def test_the_linear_column_is_left_out_with_time():
    for time, is_derived in [(None, True), (ROW // 5, False)]:
        derived = R(learning_rate=0.5).fit(X, Y, time=time).settings_["derived_columns"]
        assert (["linear", 0, 1, 2, 3] in derived) == is_derived
    with pytest.raises(ValueError, match="does not follow time"):
        R(n_estimators=1, derived_columns=[["linear", 0, 1]]).fit(X, Y, time=ROW)


def test_offsets_and_exposure_are_not_learned_again():
    shift = 10.0 * (ROW % 7)
    table = pl.DataFrame({"day": (ROW % 7).astype(str), "x": X[:, 0], "y": X[:, 0] + shift})
    assert_allclose(R().fit(table, "y", offset=shift).predict(table, offset=0), X[:, 0], atol=1)
    table = table.with_columns(y=(1 + shift) * (2 + (X[:, 0] > 0)))
    rates = R(objective="poisson").fit(table, "y", exposure=1 + shift).predict(table, exposure=1)
    assert np.mean(np.abs(rates - 2 - (X[:, 0] > 0))) < 0.05


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error"])
def test_constraints_hold_through_derived_columns(objective):
    groups = [["a", "b"], ["few", "c", "d"]]
    model = R(objective=objective, monotone_constraints={"a": 1}, interaction_constraints=groups)
    table = TABLE.with_columns(c=X[:, 0], d=X[:, 1], y=TABLE["y"] + 3 * X[:, 0] * X[:, 1])
    assert any("c" in each for each in model.fit(table, "y").settings_["derived_columns"])
    sweep = [model.predict(table.with_columns(a=a)) for a in np.linspace(-2.5, 2.5, 21)]
    assert np.diff(sweep, axis=0).min() >= 0 < np.ptp(sweep, axis=0).min()

    def shuffled(*groups):
        return model.predict(table.with_columns(pl.col(each).reverse() for each in groups))

    for one, other in [groups, (groups[0], ["many"]), (groups[1], ["many"])]:
        assert_allclose(
            shuffled(one, other) + shuffled(), shuffled(one) + shuffled(other), atol=1e-9
        )


def extremes():
    values = X.copy()
    values[::5, 1], values[1::7, 2], values[::3, 3], values[1::3, 3] = (
        np.inf,
        -np.inf,
        1e308,
        -1e308,
    )
    return values


STEP = (X[:, 0] > 0) * 1
NOTHING = {"null": None, "text": pl.lit(None, pl.String), "nan": np.nan, "one": 1}
AWKWARD = {
    **{f"{n} rows": (X[:n], STEP[:n]) for n in (20, 49, 50, 55)},
    "one feature": (X[:, :1], STEP),
    "one category": (pl.DataFrame({"c": (ROW % 40).astype(str)}), ROW % 2),
    "empty columns": (pl.from_numpy(X).with_columns(**NOTHING), STEP),
    "infinities": (extremes(), STEP),
    "one target": (X, 0 * STEP),
    "a lone row": (X, np.r_[2, STEP[1:]]),
    "an id": (pl.from_numpy(X).with_columns(id=ROW.astype(str)), STEP),
    "large numbers": (2.0**40 + STEP[:, None] + [0, 1], STEP),
    "small numbers": (X * 1e-200, STEP),
    "only missingness": (np.where(STEP[:, None], np.nan, [7, 7]), STEP),
}


@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("estimator", [R, C])
def test_awkward_tables_are_fitted(estimator, case):
    X, y = AWKWARD[case]
    assert np.mean(np.abs(estimator().fit(X, y).predict(X) - y) < 0.3) > 0.95


def test_constant_columns_give_the_mean():
    assert_allclose(R().fit(np.ones((300, 3)), Y).predict(X[:, :3]), Y.mean())


def test_a_hundred_classes_are_learned_from_a_category():
    table = pl.DataFrame({"c": (np.arange(500) % 100).astype(str), "y": np.arange(500) % 100})
    assert C(max_depth=2, learning_rate=1).fit(table, "y").score(table, "y") > 0.95


def test_a_hundred_thousand_levels_are_learned():
    level = np.arange(120_000) % 100_000
    table = pl.DataFrame({"c": level.astype(str), "y": level % 2})
    assert C(max_depth=2, learning_rate=1).fit(table, "y").score(table[:20_000], "y") > 0.95


def test_a_sparse_matrix_too_wide_to_be_dense_is_fitted():
    # As floats, it would fill 16 GB.
    row, step = np.arange(40_000), np.arange(40_000) % 2
    columns = np.where(step, 7, 8 + row % 50 * 999)
    wide = scipy.sparse.csr_array((np.ones(len(row)), (row, columns)), shape=(len(row), 50_000))
    assert C(max_depth=2, learning_rate=1).fit(wide, step).score(wide, step) == 1


@pytest.mark.parametrize("n_rows", [100, 1000])
@pytest.mark.parametrize(("seed", "time"), [(0, None), (1, None), (2, "a")])
def test_on_pure_noise_it_is_as_good_as_a_constant(n_rows, seed, time):
    rng, size = np.random.default_rng(seed), n_rows + 4000
    table = pl.from_numpy(rng.normal(size=(size, 4)), schema=list("abcy"))
    table = table.with_columns(
        id=np.arange(size).astype(str), d=rng.integers(30, size=size).astype(str)
    )
    train, held = table[:n_rows], table[n_rows:]
    errors = [
        held["y"] - R(n_estimators=n).fit(train, "y", time=time).predict(held) for n in (None, 0)
    ]
    assert (errors[0] ** 2).mean() < 1.01 * (errors[1] ** 2).mean()


@pytest.mark.parametrize("seed", range(4))
def test_on_a_few_coin_tosses_it_is_as_good_as_a_constant(seed):
    rng, size = np.random.default_rng(seed), 5200
    columns = {"id": np.arange(size), "c": rng.integers(50, size=size)}
    columns |= {"d": rng.integers(66, size=size)}
    table = pl.DataFrame({name: codes.astype(str) for name, codes in columns.items()})
    table = table.with_columns(**{f"x{at}": rng.normal(size=size) for at in range(8)})
    y = rng.integers(2, size=size)
    models = [C(n_estimators=n).fit(table[:200], y[:200]) for n in (None, 0)]
    tuned, constant = (log_loss(y[200:], model.predict_proba(table[200:])) for model in models)
    assert tuned < 1.01 * constant


def test_input_is_matched_by_name_and_label(tuned, rows):
    table = rows[0].filter(pl.col("many") == "3")
    recoded = table.reverse().with_columns(pl.col("few").cast(pl.Enum(list("zyxw"))))
    assert_array_equal(tuned.predict(recoded[:, ::-1])[::-1], tuned.predict(table))
    new, null = (table.with_columns(many=pl.lit(each, pl.String)) for each in ("new", None))
    assert_array_equal(tuned.predict(new), tuned.predict(null))
    assert tuned.predict(table[:0]).shape == (0,)
    with pytest.raises(ValueError, match="'b'"):
        tuned.predict(table.drop("b"))


def test_every_way_to_predict_agrees(tuned, rows):
    held, expected = rows[1], tuned.predict(rows[1])
    assert_array_equal(pickle.loads(pickle.dumps(tuned)).predict(held), expected)
    assert_array_equal(held.lazy().select(tuned.expr()).collect().to_series(), expected)
    assert_array_equal([tuned.predict(held[at : at + 1])[0] for at in range(20)], expected[:20])


def test_explanations_are_by_the_users_columns(tuned, rows):
    held = rows[1][:100]
    values = tuned.shap_values(held)
    assert values.shape == (100, 5) == (100, len(tuned.feature_importances_))
    assert_allclose(values.sum(axis=1) + tuned.expected_value_, tuned.predict(held), atol=1e-9)
    sizes = np.abs(values).mean(axis=0)
    assert sizes[-1] == sizes.min() < 0.05 * sizes.sum()
    for plot, arguments in [
        (hb.plot.learning_curve, []),
        (hb.plot.importance, []),
        (hb.plot.tree, []),
        (hb.plot.shap_summary, [held[:9]]),
        (hb.plot.partial_dependence, [held[:9], "a"]),
    ]:
        axes = matplotlib.figure.Figure().subplots()
        assert plot(tuned, *arguments, ax=axes) is axes


def test_xgboost_export_is_refused_with_a_way_out(tuned, rows, tmp_path):
    with pytest.raises(ValueError, match=r"Fit with derived_columns=\[\]"):
        tuned.to_xgboost(tmp_path / "model")
    settings = tuned.settings_ | {
        "n_estimators": 8,
        "members": [{"derived_columns": [["sum", 0, 1]]}],
    }
    for model in (R(learning_rate=0.5), R(**settings)):
        model.set_params(derived_columns=[]).fit(rows[0], "y").to_xgboost(tmp_path / "model")


def test_the_progress_bar_names_its_stages(capsys, monkeypatch):
    monkeypatch.setattr(tqdm, "tqdm", partial(tqdm.tqdm, mininterval=0))
    R(verbose=True).fit(TABLE, "y")
    shown = capsys.readouterr().err
    assert (
        0 < shown.index("deriving columns") < shown.index("trying trees") < shown.index("fitting")
    )


@pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
def test_ctrl_c_ends_every_stage_and_a_forked_child_can_tune():
    code = """
        import os, signal, threading, time, support, hornbeam as hb
        from hornbeam._booster.trainer import Trainer
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        X, y = support.BOOSTER_REGRESSOR.numeric(10_000, 8)

        for last in ("deriving columns", "trying trees", "fitting"):
            def announce(trainer, stage):
                global began
                if stage == last:
                    began = time.process_time()
                    signal.setitimer(signal.ITIMER_REAL, 0.005)

            Trainer.announce = announce
            try:
                hb.BoosterRegressor(learning_rate=1e-4, n_jobs=2).fit(X, y)
                raise AssertionError(last)
            except KeyboardInterrupt:
                for thread in set(threading.enumerate()) - {threading.current_thread()}:
                    while thread in threading.enumerate():
                        time.sleep(0.01)
                assert time.process_time() - began < 1

        last = None
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        fit = lambda: support.model_bytes(hb.BoosterRegressor(n_jobs=2).fit(X[:99], y[:99]))
        expected = fit()
        if os.fork() == 0:
            signal.alarm(120)  # a child that hangs must not outlive the test
            os._exit(fit() != expected)
        print(os.wait()[1])
    """
    assert Forked(code).last_line() == "0"
