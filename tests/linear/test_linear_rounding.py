"""Rounding errors are neither a feature to fit nor a reason to go on fitting."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import hornbeam as hb

MODELS = [
    hb.LinearRegression(),
    hb.GLM("poisson"),
    hb.LogisticRegression(),
    hb.Ridge(),
    hb.Lasso(),
    hb.ElasticNet(),
    hb.SGDRegressor(),
    hb.SGDClassifier(),
]
pytestmark = pytest.mark.filterwarnings("ignore:.*collinear")


def rows(dtype=np.float64):
    """A feature, a sum of shares that is 1 but for rounding, and a target."""
    rng = np.random.default_rng(0)
    parts, x = rng.random((200, 6)).astype(dtype), rng.normal(size=200).astype(dtype)
    total = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=1)
    assert len(np.unique(total)) > 1
    return np.c_[x, total], (x + rng.normal(size=200) > 0).astype(int)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.csc_array, pl.DataFrame])
def test_a_column_constant_but_for_rounding_gets_no_coefficient(model, dtype, form):
    X, y = rows(dtype)
    given = form(X)
    slope, total = np.ravel(model.fit(given, y).coef_)
    assert slope > 0
    assert abs(total) < 1e-5
    assert form is not np.array or (given == X).all()


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_column_zero_but_for_rounding_gets_no_coefficient(model, dtype):
    X, y = rows(dtype)
    X[:, 1] -= 1
    assert np.ravel(model.fit(X, y).coef_)[1] == 0


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_measurement_in_tiny_units_is_no_rounding(dtype):
    X, y = rows(dtype)
    assert hb.Ridge().fit(X[:, :1] * dtype(1e-15), y).coef_[0] > 1e14


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_rows_of_no_weight_do_not_make_it_vary(form):
    X, y = rows()
    X[:2, 1] = [0, 5]
    assert hb.Ridge().fit(form(X), y, np.arange(200) > 1).coef_[1] == 0


def test_a_formula_may_compute_such_a_column():
    a, b, y = np.random.default_rng(0).random((3, 100), np.float32).astype(float)
    model = hb.LinearRegression(formula="y ~ a + I(a / (a + b) + b / (a + b) + 0.1 * a - a / 10)")
    assert model.fit(pl.DataFrame({"a": a, "b": b, "y": y})).coef_[1] == 0


@pytest.mark.parametrize(
    "x", [2.0**24 - np.arange(8), 1e15 + np.arange(8), 1 + 1e-12 * np.arange(8)]
)
def test_small_real_differences_are_kept(x):
    assert hb.Ridge(alpha=1e-6).fit(x[:, None], np.arange(8)).coef_[0] * (x[1] - x[0]) > 0.9


@pytest.mark.parametrize(
    ("model", "mean"),
    [
        (hb.LinearRegression(), lambda score: score),
        (hb.GLM("gaussian", link="log"), np.exp),
        (hb.GLM("gamma"), np.exp),
        (hb.GLM("gamma", link="inverse"), lambda score: 1 / (1 + score)),
        (hb.GLM("tweedie"), np.exp),
        (hb.GLM("tweedie", link="sqrt"), lambda score: (1 + score) ** 2),
    ],
)
@pytest.mark.parametrize("slope", [0, 1e-9, 0.25])
def test_an_exact_fit_converges(model, mean, slope):
    for n_rows in range(3, 25):
        x = np.arange(float(n_rows))[:, None]
        y = mean(slope * x[:, 0])
        assert model.fit(x, y).converged_
        assert_allclose(model.predict(x), y, rtol=1e-10, atol=1e-14)
