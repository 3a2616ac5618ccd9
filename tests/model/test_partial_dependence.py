"""Partial dependence, against scikit-learn's and against predictions on edited rows."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.inspection import partial_dependence
from support import BOOSTER_REGRESSOR, FAMILIES, MODES, scores

import hornbeam as hb


def assert_is_the_mean_prediction(result, table, features, predict):
    for row in result.iter_slices(1):
        edited = table.with_columns(row[name].new_from_index(0, len(table)) for name in features)
        wanted = np.atleast_1d(predict(edited).mean(axis=0))
        np.testing.assert_allclose(row.drop(features).row(0), wanted, rtol=1e-12, atol=1e-14)


@pytest.fixture(scope="module")
def fitted():
    table = BOOSTER_REGRESSOR.table()
    return BOOSTER_REGRESSOR.plain().fit(table, "y"), table


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_every_family_gives_its_mean_prediction(family):
    table = family.table(100, n_classes=3)
    model = family.plain().fit(table, "y")
    result = model.partial_dependence(table, ["b", "few"], grid={"b": [1, None, -0.5]})
    assert result.columns == ["b", "few", *(["0", "1", "2"] if family.classifies else ["value"])]
    assert result["few"].to_list() == list("wxyz") * 3
    assert_is_the_mean_prediction(result, table, ["b", "few"], lambda X: scores(model, X))


@pytest.mark.parametrize(("features", "n_points"), [([0], 100), ([3, 1], 9), ([2, 0], 9)])
def test_the_values_are_those_of_scikit_learns_brute_method(features, n_points):
    X, y = BOOSTER_REGRESSOR.numeric(150)
    X[:, 2] = X[:, 2].round()
    model = hb.BoosterClassifier(n_estimators=8).fit(X, y > 0)
    theirs = partial_dependence(model, X, features, grid_resolution=n_points, method="brute")
    ours = model.partial_dependence(X, features, grid=theirs["grid_values"])
    np.testing.assert_allclose(ours["True"], theirs["average"].ravel(), rtol=1e-12)


@pytest.mark.parametrize("mode", ["poisson", "offset", "quantile"])
def test_exposures_offsets_and_quantiles_count_as_in_predict(mode):
    table = MODES[mode].table(100)
    model = MODES[mode].fit(MODES[mode].booster(), table)
    result = model.partial_dependence(table, "a", grid=4)
    assert_is_the_mean_prediction(result, table, ["a"], lambda X: scores(model, X))


@pytest.mark.parametrize(
    "make",
    [
        lambda n: dt.date(2020, 1, 1) + dt.timedelta(n),
        lambda n: dt.datetime(2020, 1, 1, tzinfo=dt.UTC) + dt.timedelta(minutes=n),
        lambda n: dt.timedelta(seconds=n / 10),
        lambda n: dt.time(n // 60, n % 60),
        lambda n: n > 50,
    ],
    ids=["date", "datetime", "duration", "time", "boolean"],
)
def test_times_and_booleans_make_grids(make):
    table = pl.DataFrame({"when": [make(n) for n in range(100)], "y": np.arange(100.0)})
    model = BOOSTER_REGRESSOR.plain().fit(table, "y")
    for grid in 5, [make(3), make(90)]:
        result = model.partial_dependence(table, "when", grid=grid)
        assert result["value"][0] < 40 < result["value"][-1]
        assert_is_the_mean_prediction(result, table, ["when"], model.predict)


def test_integer_categories_sparse_rows_and_threads():
    X, y = BOOSTER_REGRESSOR.numeric()
    X[:, 0], X[::2, 1] = 10 * X[:, 0].round().clip(-1, 1), 0
    model = BOOSTER_REGRESSOR.plain(categorical_features=[0]).fit(X, y)
    result = model.partial_dependence(X, (0, 1), n_jobs=1)
    assert result["x0"].unique().sort().to_list() == [-10, 0, 10]
    assert result.equals(model.partial_dependence(sparse.csr_array(X), (0, 1), n_jobs=3))


def test_the_default_grid_spans_the_middle_of_the_values(fitted):
    model, table = fitted
    for values, wanted in [
        ([*range(101), np.nan, np.inf], [5, 50, 95]),
        ([7, 2, 7], [2, 7]),
        ([0] * 200 + [1, 2, 8], [0, 4, 8]),
    ]:
        rows = table[: len(values)].with_columns(a=np.array(values, dtype=float))
        assert model.partial_dependence(rows, "a", grid=3)["a"].to_list() == wanted


def test_a_grid_may_take_any_usual_form(fitted):
    model, table = fitted
    wanted = model.partial_dependence(table, "a", grid=[0.0, 1.0])["value"]
    for grid in range(2), (0, 1.0), np.arange(2), pl.Series([0, 1]), {"a": [0, 1]}, [[0, 1]]:
        assert model.partial_dependence(table, ["a"], grid=grid)["value"].equals(wanted)
    assert len(model.partial_dependence(table, ["a", "few"], grid=(3, ["x", None]))) == 6


def test_a_feature_named_value_keeps_its_column(fitted):
    table = fitted[1].rename({"a": "value"})
    model = BOOSTER_REGRESSOR.plain().fit(table, "y")
    assert model.partial_dependence(table, "value").columns == ["value", "value_"]


@pytest.mark.parametrize(
    ("features", "grid", "message"),
    [
        ("fwe", None, "names the column 'fwe'"),
        (["a", "b", "few"], None, "one feature or two"),
        (["a", "a"], None, "more than once"),
        ("a", 1, "at least 2 points"),
        ("a", [], "a number of points or a list of values"),
        ("a", 2.5, "a number of points or a list of values"),
        ("a", {"b": 3}, "'b', which is not in features"),
        (["a", "b"], [1.0, 2.0, 3.0], "an entry for each"),
        ("few", ["x", "q"], "'q', which is not a level of 'few'"),
    ],
)
def test_bad_arguments_are_named(fitted, features, grid, message):
    model, table = fitted
    with pytest.raises(ValueError, match=message):
        model.partial_dependence(table, features, grid=grid)


def test_rows_and_values_are_needed(fitted):
    model, table = fitted
    with pytest.raises(ValueError, match="no rows"):
        model.partial_dependence(table[:0], "a")
    with pytest.raises(ValueError, match="no values to make a grid"):
        model.partial_dependence(table.with_columns(a=np.nan), "a")
