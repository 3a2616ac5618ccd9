"""Single rows, small batches and many callers give what one large batch gives."""

import datetime as dt
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import run_python

import hornbeam as hb
from hornbeam._input import read_prediction

N = 120
START = dt.datetime(1969, 12, 25, 1, 2, 3, 456789)


@pytest.fixture(scope="module")
def frame():
    draw = np.random.default_rng(0).integers
    columns = {
        "float": draw(0, 50, N) / 7,
        "integer": draw(-5, 5, N),
        "flag": draw(0, 2, N) == 1,
        "text": [["", "é", "twelve bytes", "thirteen byte"][i] for i in draw(0, 4, N)],
        "id": 2**60 + draw(0, 4, N),
        "price": [Decimal(int(i)) / 10 for i in draw(1, 30, N)],
        "date": [START.date() + dt.timedelta(int(i)) for i in draw(0, 20, N)],
        "instant": [START + dt.timedelta(hours=int(i)) for i in draw(0, 400, N)],
        "span": [dt.timedelta(milliseconds=int(i)) for i in draw(-900, 900, N)],
        "time": [dt.time(int(i), 5, 6, 7) for i in draw(0, 24, N)],
    }
    holed = (pl.when(pl.Series(draw(0, 9, N) > 0)).then(name) for name in columns)
    return pl.DataFrame(columns).select(holed).with_columns(y=draw(0, 3, N))


@pytest.fixture(scope="module")
def fitted(frame):
    return hb.BoosterClassifier(n_estimators=8, categorical_features=["id"]).fit(frame, "y")


def values(fitted, X):
    schema = fitted.model_._schema
    table = read_prediction(X, schema, threads=1)
    return np.column_stack([table.values(at) for at in range(len(schema))])


def test_a_dict_is_read_as_the_same_row_of_a_frame(fitted, frame):
    rows = [values(fitted, row) for row in frame.iter_rows(named=True)]
    assert_array_equal(np.concatenate(rows), values(fitted, frame))


@pytest.mark.parametrize("columns", [["float", "integer", "flag", "text", "id"], None], ids=str)
def test_every_method_takes_every_form_of_a_row(frame, columns):
    settings = {"features": columns, "categorical_features": ["id"]}
    estimator = hb.BoosterClassifier(n_estimators=3, **settings).fit(frame, "y")
    model = estimator.model_
    methods = [estimator.predict, estimator.predict_proba, estimator.decision_function]
    for method in [*methods, estimator.apply, model.predict, model.predict_raw]:
        expected = method(frame)
        for at in range(0, N, 17):
            row, record = frame[at], frame.row(at, named=True)
            as_pandas = row.to_pandas(use_pyarrow_extension_array=True)
            bare = row.select(reversed(model.feature_names_in_))
            for form in (row, bare, as_pandas, record, MappingProxyType(record)):
                assert_array_equal(method(form), expected[at : at + 1], strict=True)


@pytest.mark.parametrize(
    ("name", "value", "plain"),
    [
        ("float", np.float32(0.5), 0.5),
        ("float", pd.NA, None),
        ("float", 10**30, 1e30),
        ("flag", np.True_, 1),
        ("text", np.str_("é"), "é"),
        ("text", "é".encode(), "é"),
        ("text", np.nan, None),
        ("text", "unseen", None),
        ("id", np.int64(2**60 + 1), 2**60 + 1),
        ("id", Decimal(2**60 + 1), 2**60 + 1),
        ("id", 0.5, None),
        ("date", np.datetime64("1969-12-30"), dt.date(1969, 12, 30)),
        ("instant", pd.Timestamp(START), START),
        ("instant", pd.NaT, None),
        ("instant", pd.Timestamp(START, tz="UTC").tz_convert("Asia/Tokyo"), START),
        ("instant", dt.datetime.fromisoformat("1970-01-01T02:00+02:00"), dt.date(1970, 1, 1)),
        ("span", np.timedelta64(2, "m"), dt.timedelta(minutes=2)),
    ],
    ids=str,
)
def test_values_of_other_libraries_mean_what_plain_ones_do(fitted, frame, name, value, plain):
    row = frame.row(0, named=True)
    assert_array_equal(values(fitted, row | {name: value}), values(fitted, row | {name: plain}))


def test_faults_in_a_dict_are_named(fitted, frame):
    row = frame.row(0, named=True)
    lacking = {name: value for name, value in row.items() if name != "text"}
    for record in (lacking, defaultdict(float, lacking)):
        with pytest.raises(ValueError, match="BoosterClassifier was fitted on: 'text'"):
            fitted.predict(record)
    with pytest.raises(TypeError, match="'float' was numeric in training, but is text here"):
        fitted.predict(row | {"float": "1.5"})
    with pytest.raises(TypeError, match="'date' was datetime in training, but is duration here"):
        fitted.predict(row | {"date": dt.timedelta(1)})
    with pytest.raises(TypeError, match=r"X\['float'\] is of type list, but a dict is one row"):
        fitted.predict(row | {"float": [1.0, 2.0]})
    assert_array_equal(fitted.predict(row | {"extra": object(), 7: []}), fitted.predict(row))


def test_a_dict_holds_the_exposure(frame):
    rows = frame.select("text", "y", years=pl.int_range(1, N + 1))
    model = hb.BoosterRegressor(n_estimators=3, objective="poisson")
    model.fit(rows, "y", exposure="years")
    assert model.predict(rows.row(5, named=True)) == model.predict(rows)[5]
    assert model.predict({"text": "é"}, exposure=2) == 2 * model.predict({"text": "é", "years": 1})


def test_the_keys_of_an_unnamed_model_are_its_positions():
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = hb.BoosterRegressor(n_estimators=3).fit(X, X[:, 0])
    assert model.predict({"x1": X[0, 1], "x0": X[0, 0]}) == model.predict(X[:1])
    with pytest.raises(ValueError, match="'x0', 'x1'"):
        model.predict({"a": 1, "b": 2})


@pytest.mark.parametrize("n_rows", [1, 3, N - 9])
def test_slices_and_dictionaries_are_read_as_their_strings(fitted, frame, n_rows):
    expected = values(fitted, frame)[9 : 9 + n_rows]
    frame = frame.with_columns(pl.col("price").cast(pl.String).cast(pl.Float64))
    levels = [*map(str, range(1010)), *frame["text"].drop_nulls().unique().sort(descending=True)]
    for dtype in (pl.String, pl.Categorical, pl.Enum(levels)):
        rows = frame.with_columns(pl.col("text").cast(dtype))[9 : 9 + n_rows]
        assert_array_equal(values(fitted, rows), expected)
    as_pandas = rows.to_pandas(use_pyarrow_extension_array=True)
    as_pandas["text"] = pd.Categorical(rows["text"].to_list(), levels)
    assert_array_equal(values(fitted, as_pandas), expected)


def test_many_callers_get_what_one_gets(fitted, frame):
    large = pl.concat([frame] * 600, rechunk=True)
    batches = [frame.row(0, named=True), frame[:10], frame, large] * 4
    with ThreadPoolExecutor(8) as callers:
        results = list(callers.map(fitted.predict_proba, batches))
    for result in results:
        assert_array_equal(result, np.resize(fitted.predict_proba(frame), result.shape))


def test_a_dict_is_served_with_numpy_alone(fitted, frame, tmp_path):
    fitted.save(tmp_path / "model")
    row = frame.drop_nulls().row(0, named=True)
    code = f"""
import datetime, sys
from decimal import Decimal
import hornbeam
print(hornbeam.Model.load(sys.argv[1]).predict_proba({row!r}).tolist())
assert not {{"polars", "pandas", "sklearn"}} & set(sys.modules)
"""
    assert run_python(code, tmp_path / "model").strip() == str(fitted.predict_proba(row).tolist())


@pytest.mark.parametrize("missing", [np.nan, 0.0, 3.0])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "i2"])
def test_a_wide_matrix_is_read_by_rows_as_it_is_by_columns(dtype, missing):
    rng = np.random.default_rng(0)
    X = rng.integers(-5, 6, (300, 2000)).astype(dtype)
    if X.dtype.kind == "f":
        X[rng.random(X.shape) < 0.1] = np.nan
    booster = hb.BoosterRegressor(n_estimators=14, max_depth=8, missing=missing)
    model = booster.fit(X, rng.normal(size=len(X))).model_
    assert np.count_nonzero(model.feature_importances_) > 256
    for method in model.predict, model.apply:
        expected = method(np.asfortranarray(X))
        assert_array_equal(method(X), expected)
        assert_array_equal(method(X[::-1, ::-1].copy()[::-1, ::-1]), expected)
        assert_array_equal(method(X[7:8]), expected[7:8])
