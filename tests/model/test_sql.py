"""Queries predict the same in the real DuckDB, PostgreSQL and SQLite."""

import sys
from datetime import date, time, timedelta
from functools import partial

import lightgbm as lgb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support_convert import assert_close, awkward_table, derived_model, on_thresholds, responses
from support_sql import postgres_server, run_duckdb, run_postgres, run_sqlite

import hornbeam as hb

RNG = np.random.default_rng(0)
ROW = np.arange(300)
TABLE = pl.DataFrame(
    {
        "a": RNG.normal(size=300),
        "b": RNG.uniform(1, 2, size=300),
        "few": RNG.choice(["x", "y", "z"], 300),
        "many": RNG.permutation(ROW % 75).astype(str),
    }
).with_columns(many="m" + pl.col("many"))
Y = (TABLE["a"] * TABLE["b"] + (TABLE["few"] == "x")).to_numpy() + RNG.normal(size=300)
CLASSES = np.array(["lo", "mid", "hi"])[np.digitize(Y, [-0.5, 0.5])]


@pytest.fixture(scope="module", params=["duckdb", "postgres", "sqlite"])
def run(request):
    """What a model's query gives for some rows."""

    def run_in(engine, model, rows, name="rows", keep=()):
        return engine(model.to_sql(name, request.param, keep), rows, name)

    if request.param == "postgres":
        with postgres_server() as connection:
            yield partial(run_in, partial(run_postgres, connection))
    else:
        yield partial(run_in, run_duckdb if request.param == "duckdb" else run_sqlite)


def assert_same(run, model, rows):
    result = run(model, rows)
    if hasattr(model, "classes_"):
        assert result.columns == ["prediction", *(f"probability_{c}" for c in model.classes_)]
        assert_array_equal(result["prediction"], model.predict(rows))
        result = result.drop("prediction")
    assert_close(result.to_numpy(), responses(model, rows), 1e-11)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (hb.BoosterRegressor(n_estimators=120, max_depth=1, objective="poisson"), np.exp(Y / 3)),
        (hb.BoosterRegressor(n_estimators=3), np.c_[Y, -Y]),
        (hb.BoosterRegressor(n_estimators=2), np.ones(300)),
        (hb.BoosterRegressor(n_estimators=4, objective="quantile", quantile_alpha=[0.45, 0.5]), Y),
        (hb.BoosterClassifier(n_estimators=3), Y > 0),
        (hb.BoosterClassifier(n_estimators=3), CLASSES),
        (hb.RandomForestClassifier(n_estimators=3), CLASSES),
        (hb.AdaBoostRegressor(n_estimators=6), Y),
        (hb.DecisionTreeClassifier(loss_matrix=[[0, 9, 1], [1, 0, 3], [2, 7, 0]]), CLASSES),
    ],
    ids=["counts", "targets", "flat", "sorted", "binary", "classes", "forest", "median", "costs"],
)
def test_trees_with_missing_and_unseen_values(run, model, y):
    rows = on_thresholds(model.fit(TABLE, y), TABLE, neighbours=True)
    rows = rows.with_columns(pl.col("few", "many").replace({"x": "new", "y": None, "m3": None}))
    assert_same(run, model, rows)


@pytest.mark.parametrize("columns", [["a", "b"], TABLE.columns])
def test_symmetric_trees(run, columns):
    model = hb.BoosterClassifier(n_estimators=8, grow_policy="symmetric")
    rows = on_thresholds(model.fit(TABLE[columns], CLASSES), TABLE, neighbours=True)
    assert_same(run, model, rows.with_columns(pl.col("few").replace({"x": "new", "y": None})))


@pytest.mark.parametrize("depth", [1, 7, 8])
def test_symmetric_trees_whose_index_fills_a_byte(run, depth):
    rows = pl.DataFrame(RNG.normal(size=(2000, 8)))
    model = hb.BoosterRegressor(n_estimators=2, max_depth=depth, grow_policy="symmetric")
    model.fit(rows, (rows.to_numpy() > 0).sum(axis=1))
    assert model.trees_to_frame()["depth"].max() == depth
    assert_same(run, model, on_thresholds(model, rows))


@pytest.mark.parametrize("n_levels", [62, 63, 64])
def test_levels_at_the_end_of_a_mask(run, n_levels):
    codes = np.arange(20 * n_levels) % n_levels
    rows = pl.DataFrame({"level": [f"m{code:02}" for code in codes]})
    model = hb.DecisionTreeRegressor(cp=0).fit(rows, RNG.normal(size=n_levels)[codes])
    assert_same(run, model, rows)


def test_derived_columns(run):
    assert_same(run, derived_model(), awkward_table(1))


@pytest.mark.parametrize("shape", ["chain", "bush"])
def test_deep_trees_stay_within_the_limits(run, shape):
    x = np.arange(150.0 if shape == "chain" else 2048.0)
    y = 4**x if shape == "chain" else -x
    model = hb.DecisionTreeRegressor(cp=0, min_samples_split=2, min_samples_leaf=1, max_depth=None)
    rows = pl.DataFrame({"x": x})
    assert model.fit(rows, y).trees_to_frame()["depth"].max() > (100 if shape == "chain" else 10)
    assert_array_equal(run(model, rows)["prediction"], model.predict(rows))


def test_many_classes_and_many_joins_stay_within_the_limits(run):
    model = hb.LogisticRegression(penalty="l2", alpha=1).fit(TABLE["a", "b"], ROW % 130)
    assert_same(run, model, TABLE[:20])
    wide = pl.DataFrame({f"c{at}": RNG.permutation(TABLE["many"]) for at in range(66)})
    assert_same(run, hb.Ridge(alpha=1).fit(wide, Y), wide[:20])


def test_every_type_of_column(run):
    cycle = RNG.integers(9, size=(7, 300)).tolist()
    rows = pl.DataFrame(
        {
            "flag": [each > 4 for each in cycle[0]],
            "single": np.float32(cycle[1]) / 10,
            "day": [date(2024, 1, 1 + each) for each in cycle[2]],
            "clock": [time(each, 30) for each in cycle[3]],
            "wait": [timedelta(hours=9 * each) for each in cycle[4]],
            "code": cycle[5],
            "huge": [2**60 + each for each in cycle[6]],
        }
    )
    model = hb.BoosterRegressor(n_estimators=9, categorical_features=["code", "huge"])
    assert_same(run, model.fit(rows, np.sum(cycle, axis=0)), rows)


def test_a_matrix_and_an_imported_model(run):
    matrix = np.c_[ROW % 5, np.where(ROW % 4, Y, 0)]
    data = lgb.Dataset(matrix, Y + ROW % 5 % 2, categorical_feature=[0])
    settings = {"verbose": -1, "num_threads": 1, "zero_as_missing": True, "min_data_per_group": 3}
    model = hb.Model.from_lightgbm(lgb.train(settings, data, 4))
    matrix[:4, 0] = [-0.5, 1.5, 9, np.nan]
    result = run(model, pl.DataFrame(matrix, ["x0", "x1"]))
    assert_close(result["prediction"], model.predict(matrix), 1e-12)


@pytest.mark.parametrize("marker", [0, -999.9])
def test_a_marker_of_missing_values(run, marker):
    rows = pl.DataFrame({"a": np.where(ROW % 4, Y, marker)})
    assert_same(run, hb.BoosterRegressor(n_estimators=3, missing=marker).fit(rows, Y), rows)


def test_names_and_labels_stay_text(run):
    names = ['say "a"', "b'; -- {0} %s \\", "c0", "prediction"]
    rows = TABLE.rename(dict(zip(TABLE.columns, names, strict=True))).with_columns(select=ROW)
    labels = np.array(["it's", 'a "b" \\', "年 {}"])[ROW % 3]
    model = hb.BoosterClassifier(n_estimators=3, ignore=["select"]).fit(rows, labels)
    result = run(model, rows, 'my "table"', ["select", names[1]])
    assert result[:, :2].equals(rows["select", names[1]])
    assert_array_equal(result["prediction"], model.predict(rows))
    assert result.columns[3:] == [f"probability_{label}" for label in model.classes_]


def test_a_column_that_the_table_lacks_is_an_error(run):
    with pytest.raises(Exception, match=r"(?i)column"):
        run(hb.DecisionTreeRegressor().fit(TABLE, Y), TABLE.drop("a"))


@pytest.mark.parametrize(
    "model", [hb.BoosterRegressor(n_estimators=3, objective="poisson"), hb.GLM(family="poisson")]
)
def test_offset_and_exposure_are_columns(run, model):
    rows = TABLE.drop("many").with_columns(shift=Y / 9)
    assert_same(run, model.fit(rows, np.round(Y**2), exposure="b", offset="shift"), rows)


FORMULA = (
    "y ~ few * a + poly(b, 2):few + log(b) + I(a / b) + I(a > 0) + I(b ** 2 * a) + log2(b + 1)"
)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (hb.LinearRegression(), Y),
        (hb.LinearRegression(formula=FORMULA), Y),
        (hb.Lasso(alpha=0.01), Y),
        (hb.LogisticRegression(penalty="l2", alpha=0.1), Y > 0),
        (hb.LogisticRegression(penalty="l2", alpha=0.1), CLASSES),
        (hb.GLM(family="binomial", link="cloglog", ignore=["many"]), 1.0 * (Y > 0)),
        (hb.GLM(family="gamma", link="inverse", ignore=["many"]), Y + 20),
        (hb.GLM(family="poisson", link="sqrt", ignore=["many"]), np.round(Y + 20)),
    ],
)
def test_linear_models(run, model, y):
    assert_same(run, model.fit(TABLE.with_columns(y=y), "y"), TABLE)
    for fault in {"a": None}, {"few": "new"}:
        rows = TABLE[:2].with_columns(pl.lit(v, TABLE[k].dtype).alias(k) for k, v in fault.items())
        assert all(cell is None for row in run(model, rows).rows() for cell in row)


def test_faults_are_named(monkeypatch):
    model = hb.DecisionTreeClassifier().fit(TABLE, np.where(Y > 0, "a" * 60, "b"))
    probit = hb.GLM(family="binomial", link="probit").fit(TABLE["a", "b"], 1.0 * (Y > 0))
    for message, call in {
        "dialect must be one of": lambda: model.to_sql("t", "mysql"),
        "table must be a name": lambda: model.to_sql(""),
        "keep must be": lambda: model.to_sql("t", keep=[1]),
        "two columns named 'prediction'": lambda: model.to_sql("t", keep="prediction"),
        "63 bytes": lambda: model.to_sql("t", "postgres"),
        "NUL": lambda: model.to_sql("t\0"),
        "link='probit'": lambda: probit.to_sql("t"),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert 'FROM "shop"."t"' in model.to_sql("shop.t")
    assert 'FROM "shop.t"' in model.to_sql(["shop.t"])
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    for name in "sql", "dialects":
        monkeypatch.delitem(sys.modules, f"hornbeam._model.convert.{name}")
    with pytest.raises(ImportError, match=r"hornbeam\[sql\]"):
        model.to_sql("t")
