"""Past a limit every estimator refuses at once, and short of one none does."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import is_classifier

import hornbeam as hb
from hornbeam._base import limits as _limits

ESTIMATORS = [getattr(hb, name) for name in hb.__all__ if hasattr(getattr(hb, name), "fit")]
CLASSIFIERS = [each for each in ESTIMATORS if is_classifier(each())]
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 2)), np.arange(40) % 2
PRICES = RNG.lognormal(12, 0.5, 5000).round(-2)
MOST = {"n_estimators": 1_000_000, "max_depth": 10_000, "cv": 10_000, "n_jobs": 4096}


def fit(model, X, y):
    queries = {"groups": np.zeros(len(y))} if isinstance(model, hb.BoosterRanker) else {}
    return model.fit(X, y, **queries)


def empty(n_rows, n_features):
    return sparse.coo_array((n_rows, n_features))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (empty(2**32, 2), "4,294,967,296 rows, and the most in memory is 4,294,967,295"),
        (np.broadcast_to(0.0, (2**40, 2)), "rows, and the most"),
        (empty(40, 10**8 + 1), "100,000,001 features, and the most is 100,000,000"),
        (sparse.csr_array((40, 2**40)), "features, and the most"),
        (empty(10**9, 2), "alone needs 16.0 GB, and this process may use 1.0 GB"),
    ],
    ids=["rows", "broadcast", "features", "csr", "memory"],
)
def test_a_shape_that_is_too_large(estimator, matrix, message, monkeypatch):
    monkeypatch.setattr(_limits, "available_memory", lambda: 10**9)
    with pytest.raises(ValueError, match=message):
        fit(estimator(), matrix, Y)


@pytest.mark.parametrize(
    "model", [hb.DecisionTreeRegressor(), hb.BaggingRegressor(n_estimators=2), hb.Ridge(1.0)]
)
@pytest.mark.parametrize("matrix", [empty(2**32, 2), np.broadcast_to(0.0, (2**40, 2))])
def test_too_many_rows_to_predict(model, matrix):
    with pytest.raises(ValueError, match="rows, and the most"):
        model.fit(X, Y).predict(matrix)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [(each, name) for each in ESTIMATORS for name in MOST if name in each().get_params()],
)
def test_a_setting_that_is_too_large(estimator, name):
    needed = {"penalty": "l2"} if estimator is hb.LogisticRegression else {}
    for value in (MOST[name] + 1, 10**30, -(10**30)):
        with pytest.raises(ValueError, match=f"{name} must be .* to {MOST[name]:,}, not {value}"):
            fit(estimator(**{name: value}, **needed), X, Y)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (PRICES / 7, "continuous.*Use a regressor"),
        (PRICES, "in 5,000 rows, from .* like an amount. Use a regressor"),
        (PRICES[:150].astype(int), "like an amount. Use a regressor"),
        (np.arange(40_000) // 2 * 5, "20,000 distinct values .* like an amount"),
        (np.arange(2000), "an amount or an id"),
        (np.arange(2000).astype(str), "an amount or an id"),
        (np.arange(140_000) // 2, "70,000 classes, and the most is 65,535"),
    ],
    ids=["fractions", "prices", "few prices", "cents", "ids", "text ids", "codes"],
)
def test_a_regression_target_is_not_classes(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(np.zeros((len(y), 1)), y)


@pytest.mark.parametrize(
    "y",
    [
        PRICES[:100],
        PRICES[:1000].astype(str),
        np.arange(500),
        np.arange(4000) // 2,
        np.arange(900) // 3 * 1009,
        np.unique(RNG.zipf(1.3, 3000), return_inverse=True)[1],
    ],
    ids=["small", "text", "a row each", "two rows each", "product numbers", "long tail"],
)
def test_many_real_classes_are_taken(y):
    tree = hb.DecisionTreeClassifier(max_depth=1).fit(np.zeros((len(y), 1)), y)
    assert len(tree.classes_) == len(np.unique(y))


def test_a_stream_is_judged_on_all_its_rows():
    def dataset(y):
        return hb.Dataset(pl.DataFrame({"x": 0.0, "y": y}).iter_slices(150), "y")

    booster = hb.BoosterClassifier(n_estimators=1)
    assert len(booster.fit(dataset(np.arange(450) % 150 * 1009)).classes_) == 150
    prices = dataset(PRICES[:450])
    with pytest.raises(ValueError, match="in 450 rows.* like an amount"):
        booster.fit(prices)
    hb.BoosterRegressor(n_estimators=1).fit(prices)


def test_a_model_is_continued_on_few_rows_of_its_classes():
    y = np.arange(450) % 150 * 1009
    start = hb.BoosterClassifier(n_estimators=1).fit(np.zeros((450, 1)), y)
    more = hb.BoosterClassifier(n_estimators=1).fit(np.zeros((150, 1)), y[:150], init_model=start)
    assert len(more.classes_) == 150
