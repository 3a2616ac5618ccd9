"""Rows too many for the search to see them all. A small sample size makes these tables large."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score
from support import model_bytes

import hornbeam as hb
from hornbeam._booster.extension import Extension
from hornbeam._booster.tuning.budget import BUDGETS
from hornbeam._shards import size

C, R = hb.BoosterClassifier, hb.BoosterRegressor
N, SAMPLE = 6000, 1000
QUICK = {"learning_rate": 0.5, "max_depth": 3}
WORDS = np.array(["good", "fine", "poor", "awful", "late", "early", "cheap", "dear"])


def visits(n, seed):
    effects, rng = np.random.default_rng(0).normal(size=(2, 400)), np.random.default_rng(seed)
    user, item, hours = (
        rng.integers(400, size=n),
        rng.integers(40, size=n),
        rng.integers(9000, size=n),
    )
    price, income, words = *rng.lognormal(size=(2, n)), rng.integers(8, size=(n, 3))
    score = effects[0, user] + effects[1, item] + np.log(price / income) + (hours % 24 < 8)
    score += (words == 0).sum(axis=1) + hours / 3000 - 2
    return pl.DataFrame(
        {
            "user": [f"user{each}" for each in user],
            "item": [f"item{each}" for each in item],
            "price": price,
            "income": income,
            "note": [" ".join([*WORDS[own], f"no{at}"]) for at, own in enumerate(words)],
            "at": [dt.datetime(2024, 1, 1) + dt.timedelta(hours=int(each)) for each in hours],
            "weight": rng.uniform(0.5, 2, n),
            "value": score + rng.normal(size=n),
            "flag": score + rng.logistic(size=n) > 0,
            "kind": np.array(["a", "b", "c"])[np.digitize(score + rng.normal(size=n), [-1, 1])],
            "count": rng.poisson(np.exp(score / 3 - 2)),
        }
    ).with_columns(pl.col("at").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"))


TRAIN, NEW = visits(N, 1), visits(3000, 2)
FEATURES = ["user", "item", "price", "income", "note", "at"]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", SAMPLE)


def batches(table, n_rows=700):
    return list(table.iter_slices(n_rows))


def kinds(model):
    return {kind for kind, *_ in model.settings_["derived_columns"]}


CASES = {
    "numbers": (R(), {"y": "value"}),
    "weighted classes": (C(class_weight="balanced"), {"y": "kind", "sample_weight": "weight"}),
    "exposure": (R(objective="poisson"), {"y": "count", "exposure": "weight"}),
    "two targets": (R(), {"y": ["value", "count"]}),
    "groups": (C(), {"y": "flag", "groups": "weight"}),
    "time": (R(), {"y": "value", "time": "at"}),
    "groups and time": (
        C(derived_columns=[["statistics", "item"]], text_features=["note"]),
        {"y": "flag", "groups": "weight", "time": "at"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_stream_gives_the_model_of_the_table_and_settings_refit_it(name):
    model, arguments = CASES[name]
    model = clone(model).set_params(**QUICK, features=FEATURES, memory_limit="1kB")
    expected = model_bytes(model.fit(TRAIN, **arguments))
    assert "statistics" in kinds(model) or name == "exposure"
    assert model.settings_["text_features"] == ["note"]
    assert (
        model_bytes(clone(model).set_params(n_jobs=1).fit(batches(TRAIN), **arguments)) == expected
    )
    again = type(model)(**model.settings_, memory_limit="1kB")
    assert model_bytes(again.fit(TRAIN.lazy(), **arguments)) == expected


TIMES = {"column": "at", "start": 1.70e9, "end": 1.74e9}
GIVEN = {
    "every kind": {
        "derived_columns": [
            ["statistics", "user"],
            ["statistics", "item", "price"],
            ["ratio", "price", "income"],
            ["linear", "price", "income"],
            ["slopes", "item", "price"],
            ["calendar", "at", "hour"],
            ["text", "note"],
        ],
        "members": [{}, {"max_depth": 2, "derived_columns": [["statistics", "user"]]}],
    },
    "members": {"members": [{}, {"max_depth": 2}]},
    "trend": {"trend": TIMES | {"level": 0, "rise": 3}},
    "recency": {"recency": TIMES | {"power": 2}, "derived_columns": [["statistics", "item"]]},
}


@pytest.mark.parametrize("n_rows", [SAMPLE, N])
@pytest.mark.parametrize("name", GIVEN)
def test_where_the_training_and_evaluation_rows_are_changes_nothing(name, n_rows):
    model, rows = R(n_estimators=6, features=FEATURES, **GIVEN[name]), TRAIN[:n_rows]
    expected = clone(model).fit(rows, "value", eval_set=[NEW])
    model.set_params(memory_limit="1kB")
    for source, held in [
        (rows.lazy(), NEW.lazy()),
        (rows, NEW.lazy()),
        (rows.to_arrow().to_batches(500), NEW),
    ]:
        assert model_bytes(model.fit(source, "value", eval_set=[held])) == model_bytes(expected)
        assert model.evals_result_ == expected.evals_result_
    rmse = np.sqrt(np.mean((model.predict(NEW) - NEW["value"].to_numpy()) ** 2))
    assert model.evals_result_["validation_0"]["rmse"][-1] == pytest.approx(rmse, rel=1e-5)


def test_a_model_with_derived_columns_is_continued_and_resumed_beyond_memory(tmp_path):
    settings = {"n_estimators": 6, "features": FEATURES, **GIVEN["every kind"]}
    earlier = R(**settings).fit(TRAIN, "value")
    expected = model_bytes(R(**settings).fit(TRAIN, "value", init_model=earlier))

    def stop(round_, _):
        if round_ == 9:
            raise KeyboardInterrupt

    resumable = {"init_model": earlier, "checkpoint": tmp_path / "fit", "checkpoint_every": 1}
    model = R(**settings, memory_limit="1kB", callbacks=stop)
    with pytest.raises(KeyboardInterrupt):
        model.fit(TRAIN.lazy(), "value", **resumable)
    model.set_params(callbacks=None).fit(TRAIN.lazy(), "value", **resumable)
    assert model_bytes(model) == expected


def training_statistics(monkeypatch, table, **arguments):
    """The first derived column of the training rows."""
    found, natives = [], Extension.natives
    derived = [["statistics", "item"]]
    model = R(n_estimators=1, features=["item", "price"], derived_columns=derived)
    with monkeypatch.context() as patch:
        patch.setattr(Extension, "natives", lambda *x: found.extend(natives(*x)) or found)
        model.fit(table, "value", **arguments)
    return found[0].table.values(2)


def test_statistics_come_from_all_the_rows_and_not_the_sample(monkeypatch):
    means = TRAIN.select(pl.col("value").mean().over("item"))["value"].to_numpy()
    errors = training_statistics(monkeypatch, TRAIN) - means
    # Four folds of a level's 150 rows miss its mean by about 0.09, and the sample's 25 by 0.4.
    assert np.sqrt(np.mean(errors**2)) < 0.15


@pytest.mark.parametrize("arguments", [{}, {"groups": "user"}, {"time": "at"}], ids=str)
def test_no_row_sees_the_targets_that_it_must_not(monkeypatch, arguments):
    row = TRAIN.row(7, named=True)
    hidden = pl.int_range(N) == 7
    if arguments:
        hidden = (
            pl.col("user") == row["user"] if "groups" in arguments else pl.col("at") >= row["at"]
        )
    hidden &= pl.col("item") == row["item"]
    moved = TRAIN.with_columns(pl.col("value") + 2 * hidden)
    before, after = (training_statistics(monkeypatch, x, **arguments) for x in (TRAIN, moved))
    # All that it may see is the mean of the whole sample, at the weight of two rows.
    assert abs(after[7] - before[7]) < 0.005 < np.abs(after - before).max()


def test_more_rows_than_the_sample_give_a_better_model():
    def loss(rows):
        model = C(features=FEATURES[:-1]).fit(rows, "flag")
        return log_loss(NEW["flag"], model.predict_proba(NEW))

    assert loss(TRAIN) < 0.93 * loss(TRAIN[:SAMPLE])


def test_a_target_that_is_mostly_noise_gets_fewer_rounds_at_no_cost_in_loss(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 5))
    signal, noise = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2], rng.normal(size=len(X))

    def fit(spread):
        y = signal + spread * noise
        model = R(derived_columns=[], members=[{}]).fit(X[:10_000], y[:10_000])
        return model.settings_["n_estimators"], np.std(model.predict(X[10_000:]) - y[10_000:])

    clean, noisy = fit(0.05), fit(2)
    monkeypatch.setitem(BUDGETS, "normal", replace(BUDGETS["normal"], least_share=1))
    assert fit(0.05) == clean
    rounds, loss = fit(2)
    assert noisy[0] < 0.7 * rounds
    assert noisy[1] < 1.005 * loss


def test_a_class_too_rare_for_an_even_sample_is_learned():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 4))
    y = rng.random(len(X)) < np.exp(1.5 * X[:, 0] - 8)
    model = C().fit(X[:50_000], y[:50_000])
    chances = model.predict_proba(X[50_000:])[:, 1]
    assert roc_auc_score(y[50_000:], chances) > roc_auc_score(y[50_000:], X[50_000:, 0]) - 0.05
    assert chances.max() > 10 * y.mean()


def test_a_dataset_gets_statistics_and_members_but_no_arithmetic():
    features = ["user", "item", "price", "income"]
    data = hb.Dataset(batches(TRAIN), "flag", features=features)
    model = C().fit(data)
    assert kinds(model) == {"statistics"}
    assert model.settings_["members"]
    assert model_bytes(C(**model.settings_).fit(data)) == model_bytes(model)
    of_source = C(features=features).fit(TRAIN, "flag")
    losses = [log_loss(NEW["flag"], each.predict_proba(NEW)) for each in (model, of_source)]
    assert losses[0] < 1.03 * losses[1]
    more = C(n_estimators=2, learning_rate=0.01).fit(data, init_model=model)
    assert log_loss(NEW["flag"], more.predict_proba(NEW)) == pytest.approx(losses[0], rel=0.01)


@pytest.mark.parametrize("name", ["every kind", "trend", "recency"])
def test_a_dataset_refuses_what_needs_values(name):
    data = hb.Dataset(TRAIN, "value", features=FEATURES)
    with pytest.raises(ValueError, match="needs values, where a Dataset has only bins"):
        R(n_estimators=2, **GIVEN[name]).fit(data)


@pytest.mark.parametrize("n_weighted", [3, 30, 500])
@pytest.mark.parametrize("as_source", [lambda table: table, batches], ids=["table", "stream"])
def test_rows_of_no_weight_neither_shrink_the_sample_nor_lengthen_the_fit(n_weighted, as_source):
    table = TRAIN.with_columns(weight=(pl.int_range(N) < n_weighted).cast(pl.Float64))
    model = R(features=["price", "income"], memory_limit="1kB")
    alone = clone(model).fit(table.head(n_weighted), "value")
    model.fit(as_source(table), "value", sample_weight="weight")
    errors = [
        np.mean((each.predict(NEW) - NEW["value"].to_numpy()) ** 2) for each in (model, alone)
    ]
    assert errors[0] <= 1.03 * errors[1]
    assert model.settings_["n_estimators"] <= 1.5 * alone.settings_["n_estimators"]
