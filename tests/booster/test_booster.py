"""Evaluation sets, early stopping, settings and the choice of rounds."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, root_mean_squared_error
from support import BOOSTER_CLASSIFIER, BOOSTER_REGRESSOR, BOOSTERS, scores

import hornbeam as hb


@pytest.fixture(params=BOOSTERS, ids=lambda family: family.name)
def booster(request):
    return request.param


def last_curve(model):
    return [*[*model.evals_result_.values()][-1].values()][-1]


def loss(model, table, weights=None):
    metric = log_loss if hasattr(model, "classes_") else root_mean_squared_error
    return metric(table["y"], scores(model, table), sample_weight=weights)


def test_early_stopping_keeps_the_best_round(tmp_path):
    # Each round halves the way to 16, so the fourth predicts 15.
    X, y = [[0], [1]], [16, 16]
    settings = {"learning_rate": 0.5, "reg_lambda": 0, "base_score": 0}
    model = hb.BoosterRegressor(n_estimators=20, early_stopping_rounds=4, **settings)
    model.fit(X, y, eval_set=[(X, y), (X, [15, 15])])
    assert (model.best_iteration_, model.best_score_) == (3, pytest.approx(0))
    assert_allclose(last_curve(model), np.abs(1 - 8 / 2.0 ** np.arange(8)), atol=1e-9)
    model.save(tmp_path / "model")
    for each in [
        model,
        model.model_,
        hb.load(tmp_path / "model"),
        hb.Model.load(tmp_path / "model"),
    ]:
        assert_allclose(each.predict(X), 15)
        assert each.apply(X).shape == (2, 4)
        assert each.trees_to_frame()["tree"].n_unique() == 4


def test_the_last_metric_stops_training():
    # Predictions of 8, 12, 14... pass the median of 8 before the mean of 12.
    X, held = [[0]] * 3, [8, 8, 20]
    model = hb.BoosterRegressor(
        n_estimators=20, early_stopping_rounds=5, learning_rate=0.5, reg_lambda=0, base_score=0
    )
    for metrics, best in [(["rmse", "mae"], 0), (["mae", "rmse"], 1)]:
        model.set_params(eval_metric=metrics).fit(X, [16] * 3, eval_set=[(X, held)])
        assert model.best_iteration_ == best


def test_an_eval_set_is_scored_but_never_trained_on(booster):
    train, held = booster.table(), booster.table(seed=1)
    watched = booster.sampling().fit(train, "y", eval_set=[held])
    assert_array_equal(scores(watched, held), scores(booster.sampling().fit(train, "y"), held))
    assert last_curve(watched)[-1] == pytest.approx(loss(watched, held))
    assert (watched.best_iteration_, watched.best_score_) == (None, None)


def test_every_form_of_eval_set_means_the_same(booster):
    train, held = booster.table(), booster.table(seed=1)
    pair = (held.drop("y"), held["y"].to_numpy())
    expected = booster.plain().fit(train, "y", eval_set=[pair]).evals_result_
    forms = [pair, (pair,), [list(pair)], held, [held], [(held, "y")], [held.lazy()]]
    for form in [*forms, [held.to_pandas()], [held.select(held.columns[::-1])]]:
        assert booster.plain().fit(train, "y", eval_set=form).evals_result_ == expected


def test_a_bare_table_brings_its_weights(booster):
    train, held = (booster.table(seed=s).with_columns(w=pl.int_range(400) % 3) for s in (0, 1))
    model = booster.plain().fit(train, "y", "w", eval_set=[held])
    assert "w" not in model.feature_names_in_
    assert last_curve(model)[-1] == pytest.approx(loss(model, held, held["w"]))


def test_an_eval_set_may_lack_a_class():
    train = BOOSTER_CLASSIFIER.table(n_classes=3)
    held = train.filter(pl.col("y") == 2)
    model = BOOSTER_CLASSIFIER.plain().fit(train, "y", eval_set=[held])
    assert last_curve(model)[-1] == pytest.approx(-np.log(model.predict_proba(held)[:, 2]).mean())


def test_a_class_of_no_weight_is_never_predicted():
    for n_classes in (2, 3):
        table = BOOSTER_CLASSIFIER.table(n_classes=n_classes)
        model = BOOSTER_CLASSIFIER.plain().fit(table, "y", (table["y"] != 0).cast(pl.Float64))
        assert np.isfinite(model.decision_function(table)).all()
        assert model.predict_proba(table)[:, 0].max() < 1e-3


def test_the_defaults_are_xgboosts(booster):
    settings = booster.plain().fit(*booster.numeric()).settings_
    expected = {"learning_rate": 0.3, "max_depth": 6, "reg_lambda": 1, "max_bin": 256}
    expected |= {"min_child_weight": 1, "subsample": 1, "gamma": 0, "tree_method": "hist"}
    assert settings.items() >= expected.items()


@pytest.mark.parametrize(
    "setting",
    [
        {"learning_rate": 0.1},
        {"max_depth": 2},
        {"reg_lambda": 9},
        {"reg_alpha": 1},
        {"gamma": 2},
        {"min_child_weight": 9},
        {"subsample": 0.5},
        {"colsample_bytree": 0.5},
        {"colsample_bylevel": 0.5},
        {"colsample_bynode": 0.5},
        {"max_bin": 8},
        {"base_score": 0.1},
    ],
    ids=str,
)
def test_no_setting_is_idle(booster, setting):
    X, y = booster.numeric()
    changed, plain = booster.plain(**setting).fit(X, y), booster.plain().fit(X, y)
    assert not np.allclose(scores(changed, X), scores(plain, X))


def test_spellings_and_numpy_scalars_mean_the_same(booster):
    X, y = booster.numeric()
    spelled = booster.estimator(
        n_estimators=np.int8(8),
        reg_lambda=np.float32(1),
        tree_method="auto",
        grow_policy="depthwise",
        objective="binary:logistic" if booster.classifies else "reg:squarederror",
    )
    assert spelled.fit(X, y).settings_ == booster.plain().fit(X, y).settings_


@pytest.mark.parametrize("rows", [12, 600])
@pytest.mark.parametrize(
    ("settings", "evaluate"),
    [
        ({}, False),
        ({"subsample": 0.8, "ignore": ["b"], "random_state": None}, False),
        ({}, True),
        ({"n_estimators": 99, "early_stopping_rounds": 3, "subsample": 0.8}, True),
    ],
    ids=str,
)
def test_settings_replay_to_the_same_model(booster, rows, settings, evaluate):
    train, held = booster.table(rows), booster.table(seed=1)
    model = booster.estimator(**settings).fit(train, "y", eval_set=[held] if evaluate else None)
    replayed = booster.estimator(**model.settings_).fit(train, "y")
    assert replayed.trees_to_frame().equals(model.trees_to_frame())
    assert_array_equal(scores(replayed, held), scores(model, held))


def test_tuning_keeps_what_was_given(booster):
    model = booster.estimator(max_depth=2, learning_rate=0.4, early_stopping_rounds=7)
    model.fit(booster.table(), "y", eval_set=[booster.table(seed=1)])
    assert (model.settings_["max_depth"], model.settings_["learning_rate"]) == (2, 0.4)
    assert model.settings_["n_estimators"] == model.best_iteration_ + 1
    assert len(last_curve(model)) == model.best_iteration_ + 1 + 7
    assert model.best_score_ == min(last_curve(model))


def test_tuning_beats_too_few_rounds_and_too_many(booster):
    X, y = booster.numeric(rows=6000)
    table = pl.from_numpy(X).with_columns(y=y)
    tuned, few, many = (
        loss(
            booster.estimator(n_estimators=n, learning_rate=0.1).fit(table[:1500], "y"),
            table[1500:],
        )
        for n in (None, 5, 500)
    )
    assert tuned < min(few, many)


def test_tuning_ignores_rows_of_no_weight(booster):
    table = booster.table().with_columns(w=pl.int_range(400) % 4)
    weighted, dropped = (
        booster.estimator().fit(rows, "y", "w") for rows in (table, table.filter(pl.col("w") > 0))
    )
    assert weighted.best_iteration_ == dropped.best_iteration_
    assert_allclose(scores(weighted, table), scores(dropped, table), atol=1e-9)


@pytest.mark.parametrize("y", [[0], [0, 1], [0, 0, 1, 1], [0, 1, 2], [0] * 20 + [1] * 20 + [2]])
def test_a_few_rows_are_fitted_in_part_by_default(booster, y):
    X = np.arange(len(y))[:, None]
    predicted = booster.estimator().fit(X, y).predict(X)
    assert predicted[0] <= predicted[-1]
    assert np.abs(predicted - y).mean() <= 0.999 * np.abs(np.mean(y) - y).mean()


def test_groups_stop_the_search_from_rewarding_memory():
    # A group's target is pure noise, which only its own rows give away.
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 8)
    table = pl.from_numpy(rng.normal(size=(150, 4))[groups], schema=["a", "b", "c", "y"])
    # Exact copies would be kept together in any case.
    table = table.with_columns(pl.col("a") + 1e-6 * rng.normal(size=len(table)))
    leaky = hb.BoosterRegressor(learning_rate=0.5).fit(table, "y")
    honest = hb.BoosterRegressor(learning_rate=0.5).fit(
        table.with_columns(g=groups), "y", groups="g"
    )
    assert leaky.best_score_ < 0.3 < 0.7 < honest.best_score_
    assert honest.feature_names_in_.tolist() == ["a", "b", "c"]


def test_time_validates_on_the_latest_rows_and_then_refits_on_all():
    day = np.random.default_rng(0).permutation(200)
    table = pl.DataFrame({"x": day, "y": (day >= 160) * 10.0, "day": pl.Series(day).cast(pl.Date)})
    model = hb.BoosterRegressor().fit(table, "y", time="day")
    assert model.best_score_ == pytest.approx(10)
    assert model.predict(table).max() > 2


def test_a_lone_row_of_a_class_does_not_upset_the_search():
    table = BOOSTER_CLASSIFIER.table().with_columns(pl.col("y").shift(1, fill_value=2))
    table = table.with_columns(a=pl.col("y").cast(pl.Float64))
    model = hb.BoosterClassifier().fit(table, "y")
    assert np.isfinite(model.best_score_)
    assert np.mean(model.predict(table) == table["y"].to_numpy()) > 0.99


def test_one_huge_target_does_not_blur_the_rest():
    X, y = BOOSTER_REGRESSOR.numeric(rows=70_000)
    # Rounding keeps the bins the same with and without the first row.
    X = np.c_[np.arange(len(X)) == 0, X.round(1)]
    settings = {"n_estimators": 10, "max_depth": 5, "reg_lambda": 0, "base_score": 0}
    clean = hb.BoosterRegressor(**settings).fit(X[1:], y[1:])
    spoilt = hb.BoosterRegressor(**settings | {"max_depth": 6}).fit(X, np.r_[1e9, y[1:]])
    errors = [root_mean_squared_error(y[1:], model.predict(X[1:])) for model in (clean, spoilt)]
    assert errors[1] == pytest.approx(errors[0], rel=0.01)


def test_one_huge_weight_does_not_blur_the_rest(booster):
    X, y = booster.numeric(rows=70_000)
    X = np.c_[np.arange(len(X)) == 0, X.round(1)]
    table = pl.from_numpy(X).with_columns(y=y)
    settings = {"n_estimators": 20, "base_score": 0.5}
    clean = booster.estimator(**settings).fit(table[1:], "y")
    spoilt = booster.estimator(**settings).fit(table, "y", np.r_[1e9, np.ones(len(X) - 1)])
    assert loss(spoilt, table[1:]) < 1.05 * loss(clean, table[1:])
