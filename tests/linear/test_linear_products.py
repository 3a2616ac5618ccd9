"""The core's products against plain NumPy, and the routes that lead to them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import hornbeam as hb
from hornbeam._linear.matrices import by_rows, full_columns
from hornbeam._linear.paths_losses import ColumnLoss, PathRows
from hornbeam._linear.products import cross_products


def table(n_rows, n_columns, density=1.0):
    """Every value is exact in 32 bits."""
    rng = np.random.default_rng(n_rows + n_columns)
    X = rng.normal(size=(n_rows, n_columns)).astype(np.float32).astype(np.float64)
    return X * (rng.random(X.shape) < density), rng


def reversed_rows(X):
    flipped = sparse.csr_array(X[:, ::-1])
    parts = flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr
    return sparse.csr_array(parts, shape=X.shape)


def long_indices(X):
    matrix = sparse.csc_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C32": lambda X: X.astype(np.float32),
    "F32": lambda X: np.asfortranarray(X, np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=0)[::2],
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_array,
    "unsorted": reversed_rows,
    "long indices": long_indices,
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@every_form
@pytest.mark.parametrize("shape", [(1, 1), (136, 4), (301, 7), (3000, 50)])
@pytest.mark.parametrize("is_plain", [True, False])
def test_cross_products_are_the_plain_sums(form, shape, is_plain):
    X, rng = table(*shape, density=0.4)
    if is_plain:
        found, weights = cross_products(form(X), None), 1
        bordered = np.column_stack([np.ones(len(X)), X])
    else:
        weights, centres, y = rng.random(len(X)), rng.random(shape[1]), rng.random(len(X))
        found = cross_products(form(X), weights, centres, y)
        bordered = np.column_stack([np.ones(len(X)), y, X - centres])
    assert_allclose(found, bordered.T * weights @ bordered, rtol=1e-12, atol=1e-11)


def test_sparse_products_and_predictions_do_not_depend_on_the_threads():
    X, rng = table(30_000, 31, density=0.3)
    X, weights = sparse.csr_array(X), rng.random(len(X))
    alone = cross_products(X, weights, threads=1)
    model = hb.Ridge(1.0, n_jobs=1).fit(X[:100], weights[:100])
    predicted = model.predict(X)
    assert_allclose(predicted, X @ model.coef_ + model.intercept_)
    for threads in (2, 3, 40):
        assert_array_equal(cross_products(X, weights, threads=threads), alone)
        assert_array_equal(model.set_params(n_jobs=threads).predict(X), predicted)


@pytest.mark.parametrize(("shape", "density"), [((3, 4), 0), ((5, 900), 0.1), ((9001, 40), 0.3)])
def test_columns_are_regrouped_as_scipy_does(shape, density):
    columns = sparse.csc_array(table(*shape, density)[0])
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(by_rows(columns), part), getattr(columns.tocsr(), part))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_a_column_is_not_full_for_its_first_rows_alone(form):
    X = np.zeros((10_000, 3))
    X[:2500, 0] = X[5:, 2] = 1
    assert full_columns(form(X), 1 / 2).tolist() == [False, False, True]


@every_form
@pytest.mark.parametrize("shape", [(1, 3), (4100, 9)])
def test_predictions_are_the_plain_products(form, shape):
    X, rng = table(*shape, density=0.4)
    model = hb.LinearRegression().fit(rng.random((20, shape[1])), rng.random(20))
    assert_allclose(model.predict(form(X)), X @ model.coef_ + model.intercept_, atol=1e-13)


@every_form
def test_a_missing_value_is_refused_although_its_coefficient_is_zero(form):
    X, _ = table(50, 5)
    model = hb.Lasso(100.0).fit(X, X[:, 0])
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match=r"'x3' has 1 missing value.* row 7"):
        model.predict(form(X))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    ("part", "at", "value"),
    [("indices", 3, -1), ("indices", 3, 6), ("indptr", 0, 1), ("indptr", 2, -4), ("indptr", 6, 37)],
)
def test_a_malformed_matrix_is_refused_in_prediction(form, part, at, value):
    X, _ = table(6, 6)
    model, matrix = hb.Ridge(1.0).fit(X, X[:, 0]), form(X)
    getattr(matrix, part)[at] = value
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        model.predict(matrix)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("n_separated", [40, 12_000])
def test_kept_and_sampled_hessians_reach_the_minimum(form, n_separated):
    X, rng = table(12_000, 8, density=0.15)
    y = X[:, 1] + rng.logistic(size=len(X)) > 1
    X[:, 0] = y & (np.arange(len(X)) < n_separated)
    model = hb.LogisticRegression("l2", alpha=1e-3, standardize=False).fit(form(X), y)
    misses = y - special.expit(X @ model.coef_[0] + model.intercept_)
    assert model.converged_
    assert_allclose(misses @ X, 1e-3 * model.coef_[0], atol=1e-8)
    assert abs(misses.sum()) < 1e-6


def test_the_mean_loss_of_many_like_rows_keeps_the_digits_that_a_line_search_needs():
    ones = np.ones(300_000)
    loss = ColumnLoss(PathRows(ones[:, None], np.zeros(1), ones[None], ones), [], 1)
    assert abs(loss.at(np.zeros((1, 1, 1)), np.zeros((1, 1))).value[0] - np.log(2)) < 2e-15
