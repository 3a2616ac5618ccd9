"""Ridge, the lasso and the elastic net, for numbers and for classes."""

import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb

NAMES = ["Ridge", "Lasso", "ElasticNet"]
SHAPES = {"tall": (120, 8), "wide": (30, 70)}
every_name = pytest.mark.parametrize("name", NAMES)
every_shape = pytest.mark.parametrize("shape", SHAPES)


def numbers(shape="tall", density=1.0):
    rng = np.random.default_rng(0)
    rows, columns = SHAPES[shape]
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 1
    X *= rng.uniform(0.5, 3, columns) * (rng.random(X.shape) < density)
    X[:, 0] = rng.normal(5, 1, rows)
    y = X[:, :3] @ [2, -1, 0.5] + rng.normal(10, 1, rows)
    return X, y, rng.integers(0, 4, rows).astype(float)


def classes(n_classes, shape="tall", density=1.0):
    X, y, weights = numbers(shape, density)
    return X, y.argsort().argsort() * n_classes // len(y), weights


def peer(name, alpha):
    settings = {} if name == "Ridge" else {"tol": 1e-12, "max_iter": 10**6}
    return getattr(linear_model, name)(alpha=alpha, **settings)


def assert_same_fit(model, other, tolerance=1e-5):
    assert_allclose(model.coef_, other.coef_, atol=tolerance)
    assert_allclose(model.intercept_, other.intercept_, atol=10 * tolerance)


@parametrize_with_checks([hb.Ridge(cv=3), hb.Lasso([1, 0.01], cv=2), hb.ElasticNet(0.01)])
def test_estimator_checks(estimator, check):
    check(estimator)


@every_name
@every_shape
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_fits_match_scikit_learn(name, shape, form):
    X, y, weights = numbers(shape, 1 if form is np.asarray else 0.1)
    model = getattr(hb, name)(0.05, standardize=False).fit(form(X), y, weights)
    expected = peer(name, 0.05).fit(X, y, weights)
    assert_same_fit(model, expected)
    assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert model.converged_


def test_every_point_of_the_path_matches_plain_coordinate_descent():
    X, y, _ = numbers()
    Z, coef = (X - X.mean(axis=0)) / X.std(axis=0), np.zeros(X.shape[1])
    path = hb.ElasticNet(l1_ratio=0.7, cv=2).fit(X, y).path_
    assert path["n_nonzero"][0] == 0 < path["n_nonzero"][1]
    for alpha, found in path["alpha", "coef"][::20].iter_rows():
        for column in np.tile(np.arange(len(coef)), 200):
            pull = np.mean(Z[:, column] * (y - Z @ coef)) + coef[column]
            coef[column] = np.sign(pull) * max(abs(pull) - 0.7 * alpha, 0) / (1 + 0.3 * alpha)
        assert_allclose(found * X.std(axis=0), coef, atol=1e-6)


@every_name
@every_shape
@pytest.mark.parametrize(
    "cv", [KFold(17), ShuffleSplit(3, test_size=0.5, random_state=0), TimeSeriesSplit(2)], ids=str
)
def test_cross_validation_matches_separate_fits(name, shape, cv):
    X, y, weights = numbers(shape)
    weights += 1
    model = getattr(hb, name)([0.2, 2], cv=cv).fit(X, y, weights)
    errors = []
    for alpha in (2, 0.2):
        squares, held_weights = [], []
        for kept, held in cv.split(X):
            scaled = X / np.sqrt(np.diag(np.cov(X[kept].T, aweights=weights[kept], ddof=0)))
            fold = peer(name, alpha).fit(scaled[kept], y[kept], weights[kept])
            squares += list((fold.predict(scaled[held]) - y[held]) ** 2)
            held_weights += list(weights[held])
        errors.append(np.average(squares, weights=held_weights))
    assert_allclose(model.path_["cv_error"], errors, rtol=2e-3)
    assert model.alpha_ == (2, 0.2)[np.argmin(errors)]
    assert_same_fit(model, getattr(hb, name)(model.alpha_).fit(X, y, weights))


@every_name
@every_shape
def test_units_and_constant_columns_change_nothing(name, shape):
    X, y, weights = numbers(shape)
    units = np.geomspace(1e-6, 1e6, X.shape[1])
    raw = np.column_stack([(X + 1e5) * units, np.full(len(y), 0.1), np.zeros(len(y))])
    plain, model = (getattr(hb, name)(0.1).fit(each, y, weights) for each in (X, raw))
    assert_allclose(model.coef_[:-2] * units, plain.coef_, atol=1e-5)
    assert_array_equal(model.coef_[-2:], 0)


def test_ridge_keeps_small_columns_beside_huge_ones():
    X, y, _ = numbers()
    X[:, -1] *= 1e9
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + 3 * np.eye(8), centred.T @ y)
    assert_allclose(hb.Ridge(3, standardize=False).fit(X, y).coef_, expected, rtol=1e-5)


@every_name
def test_no_penalty_is_least_squares(name):
    X, y, _ = numbers()
    assert_same_fit(getattr(hb, name)(0).fit(X, y), linear_model.LinearRegression().fit(X, y))


@every_name
def test_the_default_alphas_suit_a_target_in_large_units(name):
    X, y, _ = numbers()
    best = linear_model.LinearRegression().fit(X, y).score(X, y)
    assert getattr(hb, name)(cv=3).fit(X, 1e6 * y).score(X, 1e6 * y) > best - 0.01


@every_name
@every_shape
def test_nothing_to_learn_gives_the_mean(name, shape):
    X, y, _ = numbers(shape)
    for rows, target in ((X, np.full(len(y), 0.1)), (np.ones_like(X), y)):
        model = getattr(hb, name)(cv=2).fit(rows, target)
        assert_allclose(model.predict(X), target.mean())


@pytest.mark.parametrize("name", ["Ridge", "Lasso"])
def test_a_sparse_matrix_stays_sparse(name):
    rng = np.random.default_rng(0)
    places = rng.integers(0, [[4000], [5000]], (2, 20_000))
    X = sparse.csr_array((rng.random(20_000), tuple(places)), shape=(4000, 5000))
    y = X @ rng.normal(size=5000)
    model = getattr(hb, name)(1 if name == "Ridge" else 1e-4, standardize=False)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 5000
    slopes = (y - model.predict(X)) @ X
    if name == "Ridge":
        assert_allclose(slopes, model.coef_, atol=1e-5)
    else:
        assert np.abs(slopes).max() / 4000 == pytest.approx(1e-4, rel=1e-5)


@every_name
def test_a_table_with_categories_groups_and_time(name, tmp_path):
    X, y, weights = numbers()
    kind = np.array(["a", "b", "c"])[np.arange(len(y)) % 3]
    kind[5] = "z"
    order = np.arange(len(y))
    table = pl.DataFrame({"x": X[:, 0], "kind": kind, "y": y, "w": weights, "t": order})
    matrix = np.column_stack([X[:, 0], kind[:, None] == list("abcz")])
    model = getattr(hb, name)(cv=KFold(3)).fit(table.drop("t"), "y", "w")
    assert model.coef_names_ == ["x", "kind[a]", "kind[b]", "kind[c]", "kind[z]"]
    assert_same_fit(model, clone(model).fit(matrix, y, weights))
    model.save(tmp_path / "model")
    for copy in (hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(table), model.predict(table))
        assert copy.path_.equals(model.path_)

    halves = [(order[:60], order[60:]), (order[60:], order[:60])]
    for given, count, splits in (
        ({"groups": order // 60}, 2, halves),
        ({"time": order // 60}, 2, halves[:1]),
    ):
        found = getattr(hb, name)([1, 0.1], cv=count).fit(matrix, y, **given)
        expected = getattr(hb, name)([1, 0.1], cv=splits).fit(matrix, y)
        assert_allclose(found.path_["cv_error"], expected.path_["cv_error"])


@pytest.mark.parametrize(("name", "alpha"), [("Ridge", 1), ("Ridge", 1e-5), ("Lasso", 1e-3)])
@pytest.mark.parametrize("n_rows", [130, 600])
def test_many_sparse_columns_fit_as_dense_ones_and_are_left_alone(name, alpha, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 128)) * (rng.random((n_rows, 128)) < 0.1)
    y, stored = X[:, :9].sum(axis=1) + rng.normal(size=n_rows), sparse.csr_array(X)
    model = getattr(hb, name)(alpha, standardize=False).fit(stored, y)
    assert_same_fit(model, peer(name, alpha).fit(X, y))
    assert_array_equal(stored.toarray(), X)


def test_columns_of_32_bits_are_fitted_in_64():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(200_000, 3)) * [1, 1, 0] + [0, 1e6, 0.1]).astype(np.float32)
    y = X[:, 0] + (X[:, 1] - 1e6) + rng.normal(size=len(X))
    narrow, wide = (hb.Ridge(1).fit(each, y) for each in (X, X.astype(np.float64)))
    assert_allclose(narrow.coef_, wide.coef_, rtol=1e-9)
    assert narrow.coef_[2] == 0


@pytest.mark.parametrize("form", ["C", "F", "Polars", "lazy", "pandas", "sparse"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_prediction_reads_every_row_and_every_column(form, dtype):
    names, rng = [f"x{at}" for at in range(8)], np.random.default_rng(0)
    convert = {
        "C": np.ascontiguousarray,
        "F": np.asfortranarray,
        "Polars": lambda X: pl.DataFrame(X, names),
        "lazy": lambda X: pl.LazyFrame(X, names),
        "pandas": lambda X: pytest.importorskip("pandas").DataFrame(X, columns=names),
        "sparse": sparse.csc_array,
    }[form]
    X, y, _ = numbers()
    model, new = hb.Lasso(0.5).fit(convert(X), y), rng.normal(size=(30_000, 8)).astype(dtype)
    assert_allclose(model.predict(convert(new)), new @ model.coef_ + model.intercept_, rtol=1e-13)
    for column in (np.abs(model.coef_).argmax(), np.flatnonzero(model.coef_ == 0)[0]):
        faulty = new.copy()
        faulty[-1, column] = np.nan
        with pytest.raises(ValueError, match=f"'x{column}' has 1 missing value.* row 29,999"):
            model.predict(convert(faulty))


def test_an_offset_is_taken_from_the_target():
    X, y, offset = numbers()
    assert_same_fit(hb.Lasso(0.1).fit(X, y, offset=offset), hb.Lasso(0.1).fit(X, y - offset))


def test_threads_do_not_change_the_fit():
    X, y, _ = numbers("wide")
    one, two = (hb.Lasso(cv=3, n_jobs=threads).fit(X, y) for threads in (1, 2))
    assert one.path_.equals(two.path_)


def test_non_convergence_is_reported():
    X, y, _ = numbers("wide")
    with pytest.warns(ConvergenceWarning, match="did not, so its coefficients are wrong"):
        model = hb.Lasso(0.001, max_iter=1).fit(X, y)
    assert not model.converged_
    assert not model.path_["converged"][-1]


@pytest.mark.parametrize(
    "setting",
    [{"alpha": -1}, {"alpha": []}, {"alpha": "big"}, {"l1_ratio": 2}, {"cv": 1}, {"max_iter": 0}],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
        hb.ElasticNet(**setting).fit(*numbers())


@every_shape
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("penalty", "share"), [("l2", 0), ("l1", 1), ("elasticnet", 0.5)])
def test_logistic_fits_meet_the_optimality_conditions(shape, n_classes, form, penalty, share):
    X, y, weights = classes(n_classes, shape, 1 if form is np.asarray else 0.1)
    model = hb.LogisticRegression(penalty=penalty, alpha=0.02 * weights.sum(), standardize=False)
    model.fit(form(X), y, weights)
    residuals = (np.eye(n_classes)[y] - model.predict_proba(X)).T * weights / weights.sum()
    pull = (residuals @ X)[-len(model.coef_) :] - 0.02 * (1 - share) * model.coef_
    is_zero = model.coef_ == 0
    assert_allclose(residuals.sum(axis=1), 0, atol=1e-8)
    assert_allclose(pull[~is_zero], 0.02 * share * np.sign(model.coef_[~is_zero]), atol=1e-7)
    assert np.all(np.abs(pull[is_zero]) <= 0.02 * share + 1e-7)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("penalty", "share"), [("l2", 0), ("l1", 1), ("elasticnet", 0.5)])
def test_logistic_alpha_is_one_over_c(n_classes, penalty, share):
    X, y, weights = classes(n_classes)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = hb.LogisticRegression(penalty=penalty, alpha=4, standardize=False)
    expected = linear_model.LogisticRegression(
        C=1 / 4, l1_ratio=share, solver="saga", tol=1e-10, max_iter=10**5
    )
    if expected.get_params().get("penalty") == "l2":
        expected.set_params(penalty="elasticnet")
    assert_same_fit(model.fit(X, y, weights), expected.fit(X, y, weights))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_cross_validation_matches_separate_fits(n_classes):
    X, y, _ = classes(n_classes)
    model = hb.LogisticRegression(penalty="l1", cv=KFold(3)).fit(X, y)
    fixed = hb.LogisticRegression(penalty="l1", alpha=model.alpha_)
    errors = [
        log_loss(y[held], fixed.fit(X[kept], y[kept]).predict_proba(X[held]))
        for kept, held in KFold(3).split(X)
    ]
    assert model.path_["cv_error"].min() == pytest.approx(np.mean(errors), rel=2e-3)
    assert model.path_["n_nonzero"][0] == 0 < model.path_["n_nonzero"][1]
    assert_same_fit(model, fixed.fit(X, y))


def test_a_class_of_one_row_and_separable_classes_still_fit():
    X = np.arange(21.0)[:, None]
    y = np.repeat(["a", "b", "c"], [10, 10, 1])
    for penalty in ("l1", "l2"):
        model = hb.LogisticRegression(penalty=penalty, cv=3).fit(X, y)
        assert model.predict([[0], [15]]).tolist() == ["a", "b"]


def test_the_plot_draws_the_path():
    from matplotlib.figure import Figure

    X, y, _ = numbers()
    model = hb.Lasso(cv=3).fit(X, y)
    ax = hb.plot.coefficient_path(model, max_features=2, ax=Figure().add_subplot())
    largest = np.abs(model.coef_ * X.std(axis=0)).argmax()
    expected = model.path_["coef"].to_numpy()[:, largest] * X[:, largest].std()
    assert_allclose(ax.lines[1].get_xydata().T, [model.path_["alpha"], expected])
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (labels[0], labels[2]) == (f"x{largest}", "6 more")

    X, y, _ = classes(3)
    model = hb.LogisticRegression(penalty="l2", alpha=[1000, 0.1], cv=2).fit(X, y)
    ax = hb.plot.coefficient_path(model, output=0, standardize=False, ax=Figure().add_subplot())
    assert abs(ax.lines[1].get_ydata()[-1]) == np.abs(model.coef_[0]).max()
    with pytest.raises(TypeError, match="not this SGDRegressor"):
        hb.plot.coefficient_path(hb.SGDRegressor().fit(X, y))
