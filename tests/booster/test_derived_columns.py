"""Columns that a booster computes for itself."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from support import BOOSTER_REGRESSOR, model_bytes

import hornbeam as hb

R = hb.BoosterRegressor
TABLE, HELD = BOOSTER_REGRESSOR.table(), BOOSTER_REGRESSOR.table(seed=1)
EVERY_KIND = [
    ["ratio", "a", "b"],
    ["product", "a", "b"],
    ["sum", "a", "b", -2],
    ["linear", "a", "b"],
    ["statistics", "many"],
    ["statistics", "few", "a"],
]


def shops(rows, seed):
    """Each of many shops has a mean of its own."""
    rng = np.random.default_rng(seed)
    shop, means = rng.integers(300, size=rows), np.random.default_rng(9).normal(size=300)
    return pl.DataFrame({"shop": shop.astype(str), "y": means[shop] + rng.normal(size=rows) / 4})


@pytest.mark.parametrize("tree_method", ["hist", "approx", "exact"])
def test_arithmetic_gives_the_model_of_ready_made_columns(tree_method):
    a, b = pl.col("a"), pl.col("b")
    train, held = (each.with_columns(r=a / b, p=a * b) for each in (TABLE, HELD))
    settings = {"n_estimators": 8, "tree_method": tree_method}
    derived = R(derived_columns=EVERY_KIND[:2], **settings).fit(TABLE, "y")
    assert_array_equal(derived.predict(HELD), R(**settings).fit(train, "y").predict(held))


def test_a_sum_and_a_linear_column_each_find_a_slanted_step():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = X[:, 0] > 2 * X[:, 1]
    for column in (["sum", 0, 1, -2], ["linear", 0, 1]):
        model = hb.BoosterClassifier(n_estimators=1, max_depth=1, derived_columns=[column])
        assert model.fit(X, y).score(X, y) > 0.97


def test_sparse_input_gives_the_model_of_dense():
    X, y = BOOSTER_REGRESSOR.numeric()
    X *= np.abs(X) > 0.7
    columns = [["ratio", 0, 1], ["sum", 0, 3], ["linear", 0, 1, 2], ["statistics", 1, 3]]
    forms = (np.asarray, scipy.sparse.csr_array, scipy.sparse.csc_array)
    models = [R(n_estimators=8, derived_columns=columns).fit(form(X), y) for form in forms]
    assert len(set(map(model_bytes, models))) == 1


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
@pytest.mark.parametrize("argument", [None, "groups", "time"])
def test_statistics_cannot_read_a_target_back(argument, tree_method):
    # With groups or time, the rows of a visit share their target, and nothing else does.
    visit = np.arange(1200) // (3 if argument else 1)
    table = pl.DataFrame(
        {"id": visit.astype(str), "y": np.random.default_rng(0).normal(size=1200)[visit]}
    )
    model = R(n_estimators=10, tree_method=tree_method, derived_columns=[["statistics", "id"]])
    assert model.fit(table, "y", **({argument: visit} if argument else {})).score(table, "y") < 0.01
    if argument:
        assert model.fit(table, "y").score(table, "y") > 0.5


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-60, 0), (1e60, 0), (1, 1e9)])
def test_statistics_serve_a_target_of_any_size(scale, shift):
    train, held = (shops(3000, k).with_columns(pl.col("y") * scale + shift) for k in (0, 1))
    model = R(n_estimators=20, max_depth=3, derived_columns=[["statistics", "shop"]])
    assert model.fit(train, "y").score(held, "y") > 0.9
    unknown = model.predict(pl.DataFrame({"shop": ["new", None]}))
    assert unknown[0] == unknown[1]


def test_a_row_of_no_weight_is_in_no_column():
    weights = np.arange(400) % 4 > 0
    spoilt = TABLE.with_columns(y=np.where(weights, TABLE["y"], 1e6))
    weighted = R(n_estimators=8, derived_columns=EVERY_KIND).fit(spoilt, "y", weights * 1.0)
    dropped = R(n_estimators=8, derived_columns=EVERY_KIND).fit(TABLE.filter(weights), "y")
    assert_allclose(weighted.predict(HELD), dropped.predict(HELD), atol=1e-9)


def test_five_rounds_and_five_more_are_ten(tmp_path):
    settings = {"derived_columns": EVERY_KIND, "subsample": 0.8, "max_depth": 2}
    R(n_estimators=5, **settings).fit(TABLE, "y").save(tmp_path / "model")
    continued = R(n_estimators=5, **settings).fit(TABLE, "y", init_model=tmp_path / "model")
    assert model_bytes(continued) == model_bytes(R(n_estimators=10, **settings).fit(TABLE, "y"))


@pytest.mark.parametrize(
    ("columns", "error", "message"),
    [
        ("a", TypeError, "must be a list of derived columns"),
        (["ratio", "a", "b"], ValueError, "holds 'ratio'. Each must be a list"),
        ([["power", "a", "b"]], ValueError, "starts with one of 'ratio', "),
        ([["ratio", "a"]], ValueError, "'ratio' takes 2 columns"),
        ([["statistics"]], ValueError, "takes from 1 to 4 columns"),
        ([["ratio", "a", 1.5]], TypeError, "not a column's name or position"),
        ([["ratio", "a", "c"]], ValueError, "'c', which X does not have"),
        ([["ratio", "a", "y"]], ValueError, "'y', which is not a feature"),
        ([["product", "b", "b"]], ValueError, "'b' more than once"),
        ([["sum", "a", "b", np.nan]], ValueError, "factor must be a finite number"),
        ([["ratio", "b", "few"]], ValueError, "does arithmetic on a category"),
        ([["statistics", "a"]], ValueError, "get round a monotone constraint"),
        ([["statistics", "b", "few"]], ValueError, "interaction_constraints keep apart"),
    ],
)
def test_bad_columns_are_refused(columns, error, message):
    constraints = {"monotone_constraints": {"a": 1}, "interaction_constraints": [["a", "b"]]}
    with pytest.raises(error, match=message):
        R(n_estimators=1, derived_columns=columns, **constraints).fit(TABLE, "y")
