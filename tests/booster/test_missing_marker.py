"""`missing=`. The oracle is a fit on the same rows with NaN in the marker's place."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support_convert import run_onnx

import hornbeam as hb
from hornbeam._shards import size

R = hb.BoosterRegressor
RNG = np.random.default_rng(0)
N = 900
VALUES = np.round(RNG.normal(size=(N, 4)) * 3) + 0.5
HOLES = RNG.random((N, 4)) < [0.2, 0.3, 0.93, 0]
GAPPY = np.where(HOLES, np.nan, VALUES)
Y = np.where(HOLES, 4, VALUES).sum(axis=1) + RNG.normal(size=N)
SMALL = {"n_estimators": 5, "max_depth": 3}
DERIVED = {"derived_columns": [["difference", 0, 1]]}


def marked(marker):
    return np.where(HOLES, marker, VALUES)


def batches(X):
    return [(X[at : at + 250], Y[at : at + 250]) for at in range(0, N, 250)]


def assert_same(model, X, expected, gappy=GAPPY):
    assert model.trees_to_frame().equals(expected.trees_to_frame())
    assert_array_equal(model.predict(X), expected.predict(gappy))


@pytest.mark.parametrize("marker", [-999, 0, np.inf])
@pytest.mark.parametrize("settings", [{}, {"tree_method": "exact"}, DERIVED])
def test_the_marker_is_missing_in_training_and_in_evaluation_sets(marker, settings):
    X = marked(marker)
    model = R(**SMALL, **settings, missing=marker).fit(X, Y, eval_set=[(X, Y)])
    expected = R(**SMALL, **settings).fit(GAPPY, Y, eval_set=[(GAPPY, Y)])
    assert_same(model, X, expected)
    assert_same(model, GAPPY, expected)
    assert model.evals_result_ == expected.evals_result_


def test_classifiers_and_rankers():
    X, grades = marked(-1), np.digitize(Y, [0, 6])
    for kind, more in [
        (hb.BoosterClassifier, {}),
        (hb.BoosterRanker, {"groups": np.arange(N) // 9}),
    ]:
        model = kind(**SMALL, missing=-1).fit(X, grades, **more)
        assert_same(model, X, kind(**SMALL).fit(GAPPY, grades, **more))


@pytest.mark.parametrize("marker", [0, np.nan])
@pytest.mark.parametrize("settings", [SMALL, SMALL | DERIVED, {"effort": "quick"}])
def test_streams_and_large_tables(marker, settings, monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", 300)
    X, expected = marked(marker), R(**settings).fit(GAPPY, Y)
    model = R(**settings, missing=marker, memory_limit="1kB")
    assert_same(model.fit(batches(X)), X, expected)
    assert_same(model.fit(X, Y), X, expected)
    matrix = sparse.csr_array(marked(0))
    assert_same(model.fit(batches(matrix)), matrix, expected)
    assert_same(model.fit(matrix, Y), matrix, expected)


def test_a_dataset_has_a_marker_of_its_own(tmp_path):
    # Bins are cut at 0, so a value that only stands for its bin must not be taken for the marker.
    X, settings = marked(0), {"effort": "quick"}
    hb.Dataset(X, Y, missing=0, directories=tmp_path)
    data, plain = hb.Dataset.open(tmp_path), hb.Dataset(GAPPY, Y)
    model = R(**settings).fit(data, eval_set=[hb.Dataset(X, Y, reference=data)])
    expected = R(**settings).fit(plain, eval_set=[hb.Dataset(GAPPY, Y, reference=plain)])
    assert_same(model, X, expected)
    assert model.evals_result_ == expected.evals_result_
    assert model.settings_["missing"] == 0
    with pytest.raises(ValueError, match="the Dataset was made with missing=None"):
        R(**SMALL, missing=0).fit(plain)
    with pytest.raises(ValueError, match="init_model has not"):
        R(**SMALL).fit(data, init_model=R(**SMALL).fit(plain))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("marker", [0, 0.5, np.nan])
def test_absent_entries_are_missing_as_in_xgboost(form, method, marker):
    matrix = form(marked(0))
    matrix.data[matrix.data == 1.5] = 0
    gappy = np.where(GAPPY == 1.5, 0, GAPPY)
    gappy[gappy == marker] = np.nan
    settings = SMALL | {"tree_method": method, "base_score": 0}
    model = R(**settings, missing=marker).fit(matrix, Y)
    assert_same(model, matrix, R(**settings).fit(gappy, Y), gappy)
    assert_array_equal(model.predict(matrix[:3]), model.predict(gappy[:3]))
    theirs = xgboost.XGBRegressor(**settings, missing=marker).fit(matrix, Y)
    assert_allclose(model.predict(matrix), theirs.predict(matrix), atol=1e-4)


def test_an_absent_category_is_missing_and_a_stored_zero_is_a_level():
    codes = np.where(HOLES, np.nan, np.abs(VALUES) // 2)
    matrix = sparse.csr_array((codes[~HOLES], np.nonzero(~HOLES)))
    settings = SMALL | {"categorical_features": [0]}
    model = R(**settings, missing=np.nan).fit(matrix, Y)
    assert_same(model, matrix, R(**settings).fit(codes, Y), codes)


@pytest.mark.parametrize("marker", [-999.9, np.nan])
def test_the_model_keeps_the_marker(marker, tmp_path):
    table, gappy = pl.DataFrame(marked(marker)), pl.DataFrame(GAPPY)
    model, expected = R(**SMALL, missing=marker).fit(table, Y), R(**SMALL).fit(gappy, Y)
    model.save(tmp_path / "model")
    found = expected.predict(gappy)
    for each in (hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.predict(table), found)
        assert_array_equal(each.missing, marker)
    served = hb.Model.load(tmp_path / "model")
    for rows in (table.to_pandas(), table.to_numpy(), table.cast(pl.Float32)):
        assert_array_equal(served.predict(rows), found)
    assert_array_equal(np.ravel([served.predict(row) for row in table[:30].to_dicts()]), found[:30])
    assert_array_equal(table.select(served.expr()).to_series(), found)
    assert_array_equal(served.shap_values(table), expected.model_.shap_values(gappy))
    assert_allclose(run_onnx(model, table, tmp_path)[0].ravel(), found, atol=1e-12)


@pytest.mark.parametrize("is_stream", [False, True])
def test_numbers_held_as_text_have_the_marker_and_dates_do_not(is_stream, tmp_path):
    days = [datetime(1970, 1, 1) + timedelta(int(day)) for day in VALUES[:, 3]]

    def table_of(X):
        return pl.DataFrame({"a": X[:, 0], "day": days, "y": Y}).fill_nan(None).cast({"a": str})

    table, gappy = table_of(marked(0)), table_of(GAPPY)
    source = list(table.iter_slices(250)) if is_stream else table
    model = R(**SMALL, missing=0, memory_limit="1kB").fit(source, "y")
    assert_same(model, table, R(**SMALL).fit(gappy, "y"), gappy)
    found = run_onnx(model, table.cast({"a": float}), tmp_path)[0]
    assert_allclose(found.ravel(), model.predict(table), atol=1e-12)


def test_a_continued_model_keeps_the_marker_and_gains_levels():
    def continued(X, **settings):
        table = pl.DataFrame(X).with_columns(kind=pl.Series(Y > 3).cast(str))
        first = R(**SMALL, **settings).fit(table.with_columns(kind=pl.lit("true")), Y)
        return R(**SMALL).fit(table, Y, init_model=first), table

    model, table = continued(marked(-999), missing=-999)
    assert_same(model, table, *continued(GAPPY))
    with pytest.raises(ValueError, match="init_model was made with missing=-999"):
        R(**SMALL, missing=0).fit(table, Y, init_model=model)


def test_what_cannot_apply_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no missing=-999"):
        R(**SMALL, missing=-999).fit(GAPPY, Y).to_xgboost(tmp_path / "model.json")
    for value in ("NA", 1e300):
        with pytest.raises((TypeError, ValueError), match="missing must be"):
            R(**SMALL, missing=value).fit(GAPPY, Y)


@pytest.mark.parametrize("marker", [-999, 0])
def test_intervals_read_the_marker_as_missing(marker):
    y = Y + np.random.default_rng(1).normal(size=N) * np.where(HOLES[:, 0], 10, 0)
    expected = R(**SMALL, intervals=True).fit(GAPPY, y).predict_interval(GAPPY)
    model = R(**SMALL, intervals=True, missing=marker).fit(marked(marker), y)
    assert_array_equal(model.predict_interval(marked(marker)), expected)
