"""Sparse input gives what its dense copy gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support import scores

import hornbeam as hb
from hornbeam._input import read_training


def problem(rows=900, columns=12, seed=0):
    """Columns from rare to full, with negative, repeated and missing values."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    X[:, ::3] = np.round(2 * X[:, ::3])
    X[rng.random(X.shape) < 0.1] = np.nan
    X[rng.random(X.shape) > np.geomspace(0.02, 1, columns)] = 0
    signal = np.nan_to_num(X, nan=1.5) @ np.geomspace(5, 0.3, columns)
    return X, signal + 0.3 * rng.normal(size=rows)


def untidy(X, form):
    """Unsorted, with stored zeros."""
    lines = X if form == "csr" else X.T
    rng = np.random.default_rng(1)
    kept = [
        rng.permutation(np.flatnonzero((line != 0) | (rng.random(len(line)) < 0.1)))
        for line in lines
    ]
    data = np.concatenate([line[at] for line, at in zip(lines, kept, strict=True)])
    starts = np.cumsum([0, *map(len, kept)])
    return getattr(sparse, f"{form}_array")((data, np.concatenate(kept), starts), shape=X.shape)


def halved(X, form):
    """Each entry is stored twice."""
    whole = untidy(X, form)
    parts = np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), 2 * whole.indptr
    return type(whole)(parts, shape=X.shape)


def forms(X):
    yield from (sparse.csr_matrix(X), sparse.csc_array(X), sparse.coo_array(X))
    yield from (make(X, form) for make in (untidy, halved) for form in ("csr", "csc"))


def values_of(X, **options):
    table = read_training(X, {}, threads=2, **options).table
    return np.column_stack([table.values(at) for at in range(X.shape[1])])


def as_bytes(estimator):
    return estimator.model_._native.to_bytes("")


def test_every_learner_gives_one_model_and_one_prediction(family):
    X, y = problem()
    y = y > 0 if family.classifies else y
    expected = family.plain().fit(X, y)
    for form in forms(X):
        fitted = family.plain().fit(form, y)
        if hasattr(fitted, "model_"):
            assert as_bytes(fitted) == as_bytes(expected)
        assert_array_equal(scores(fitted, form), scores(expected, X))


def test_default_fits_take_sparse_input(family):
    X, y = problem(rows=400)
    y = y > 0 if family.classifies else y
    fitted = family.estimator().fit(sparse.csr_array(X), y)
    assert_array_equal(scores(fitted, X), scores(family.estimator().fit(X, y), X))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_every_format(form):
    X, _ = problem(rows=30)
    assert_array_equal(values_of(sparse.csr_array(X).asformat(form)), X)


@pytest.mark.parametrize("index", [np.int32, np.int64, np.uint8, ">i4"])
@pytest.mark.parametrize("value", [bool, np.int8, np.uint64, np.float32, np.longdouble])
def test_every_type(index, value):
    X = sparse.csr_array(np.array([[0, 3, 1], [0, 0, 0], [100, 0, 2]]).astype(value))
    expected = X.toarray()
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    assert_array_equal(values_of(X), expected)


@pytest.mark.parametrize("value", [bool, np.int8, np.float32])
def test_duplicates_add_up_in_their_own_type(value):
    rng = np.random.default_rng(0)
    parts = (100 * rng.random(200)).astype(value), rng.integers(3, size=200), [0, 120, 200]
    X = sparse.csr_array(parts, shape=(2, 3))
    assert_array_equal(values_of(X), X.toarray())


def test_the_matrix_is_not_changed():
    X, y = problem()
    for form in (make(X, form) for make in (untidy, halved) for form in ("csr", "csc")):
        before = {name: np.copy(part) for name, part in vars(form).items()}
        hb.BoosterRegressor(n_estimators=2).fit(form, y).predict(form)
        np.testing.assert_equal(vars(form), before)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    ("part", "values", "message"),
    [
        ("indices", [0, 3, 2], "index 3, on an axis of 3"),
        ("indices", [0, -1, 2], "index -1"),
        ("indices", [0, 1], "at most 2"),
        ("indices", [0, 0.5, 1], "must be integers"),
        ("data", [1.0], "at most 1"),
        ("indptr", [0, 2, 1, 3], "must rise"),
        ("indptr", [-1, 1, 2, 3], "must rise"),
        ("indptr", [0, 1, 2, 9], "at most 3"),
        ("indptr", [0, 1, 3], "3 values, not 4"),
    ],
)
def test_a_malformed_matrix_is_an_error(kind, part, values, message):
    X, y = kind(np.eye(3)), [1.0, 2.0, 3.0]
    booster = hb.BoosterRegressor(n_estimators=1).fit(X, y)
    setattr(X, part, np.array(values))
    with pytest.raises(ValueError, match=message):
        booster.predict(X)
    for estimator in (booster, hb.BaggingRegressor()):
        with pytest.raises(ValueError, match=message):
            estimator.fit(X, y)


@pytest.mark.parametrize("labels", [[0, 0, 0, 7, 2**60, 2**60 + 1], [3, 4, 5]])
def test_categories(labels):
    rng = np.random.default_rng(0)
    X = rng.choice(labels, size=(600, 3))
    y = (X[:, 0] == labels[-1]) + 2.0 * (X[:, 2] == labels[0]) + (X[:, 1] > 3)
    new = np.vstack([X, [0, 0, 0], [9, 9, 9]])
    booster = hb.BoosterRegressor(n_estimators=5, categorical_features=[2, 0])
    expected, predicted = as_bytes(booster.fit(X, y)), booster.predict(new)
    for kind in (sparse.csr_array, sparse.csc_array):
        assert as_bytes(booster.fit(kind(X), y)) == expected
        assert_array_equal(booster.predict(kind(new)), predicted)


def test_a_column_that_was_text_is_an_error():
    booster = hb.BoosterRegressor(n_estimators=1).fit([["a"], ["b"]], [1.0, 2.0])
    with pytest.raises(TypeError, match="'x0' was text"):
        booster.predict(sparse.csr_array([[1.0]]))


@pytest.mark.parametrize("columns", [12, 90])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_bin": 8},
        {"max_bin": 1000, "min_child_weight": 0},
        {"subsample": 0.6, "colsample_bytree": 0.7, "colsample_bynode": 0.7},
        {"tree_method": "approx", "max_bin": 8},
        {"grow_policy": "lossguide", "max_leaves": 12},
        {"grow_policy": "symmetric"},
    ],
    ids=str,
)
def test_booster_with_weights_and_an_evaluation_set(settings, columns):
    (X, y), (new, new_y) = problem(5000, columns), problem(700, columns, seed=1)
    X[:, 1] = np.nan_to_num(X[:, 1])
    new[:650, 1] = np.nan
    weights = np.arange(len(y)) % 4 / 3

    def fit(kind):
        booster = hb.BoosterRegressor(n_estimators=8, learning_rate=0.5, **settings)
        return booster.fit(kind(X), y, weights, eval_set=[(kind(new), new_y)])

    expected = fit(np.asarray)
    for kind in (sparse.csr_array, sparse.csc_array):
        fitted = fit(kind)
        assert as_bytes(fitted) == as_bytes(expected)
        assert fitted.evals_result_ == expected.evals_result_


def used_features(booster):
    return set(np.flatnonzero(booster.feature_importances_).tolist())


SHAPES = [
    {},
    {"tree_method": "exact"},
    {"grow_policy": "symmetric"},
    {"multi_strategy": "multi_output_tree"},
    {"multi_strategy": "multi_output_tree", "grow_policy": "symmetric"},
]
LIMITS = {
    "free": {},
    "monotone": {"monotone_constraints": [1, -1, 0] * 30},
    "interactions": {"interaction_constraints": [list(range(0, 90, 2)), [0, 1, 1, 5, 89]]},
    "sampled": {"colsample_bytree": 0.8, "colsample_bylevel": 0.7, "colsample_bynode": 0.6},
}
LIMITS["all"] = LIMITS["monotone"] | LIMITS["interactions"] | LIMITS["sampled"]


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_shape_of_tree_under_every_limit(shape, limits):
    X, y = problem(2000, 90)
    Y = np.column_stack([y, np.abs(y)])
    booster = hb.BoosterRegressor(n_estimators=4, max_depth=4, **shape, **LIMITS[limits])
    expected, predicted = as_bytes(booster.fit(X, Y)), booster.predict(X)
    assert len(used_features(booster)) > 1
    for kind in (sparse.csr_array, sparse.csc_array):
        assert as_bytes(booster.fit(kind(X), Y)) == expected
        assert_array_equal(booster.predict(kind(X)), predicted)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_an_interaction_group_brings_back_no_column_that_the_tree_left_out(shape):
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 200), density=0.01, format="csr", rng=rng)
    Y = X @ rng.normal(size=(200, 2))
    booster = hb.BoosterRegressor(
        n_estimators=1,
        max_depth=8,
        colsample_bytree=0.015,
        interaction_constraints=[list(range(199))],
        **shape,
    )
    assert 1 < len(used_features(booster.fit(X, Y if "multi_strategy" in shape else Y[:, 0]))) <= 3


def test_leaves_stages_and_single_rows():
    X, y = problem(columns=60)
    model = hb.GradientBoostingRegressor(n_estimators=20).fit(X, y)
    for form in forms(X):
        assert_array_equal(model.apply(form), model.apply(X))
        assert_array_equal(list(model.staged_predict(form)), list(model.staged_predict(X)))
    for rows in (X[:0], X[5:6], 0 * X[:1], np.zeros((3, 60))):
        assert_array_equal(model.predict(sparse.csr_array(rows)), model.predict(rows))


def test_a_matrix_too_large_to_be_dense():
    size, rng = 200_000, np.random.default_rng(0)
    where = np.column_stack([rng.integers(4, size=size), rng.integers(4, size, size=size)])
    parts = np.ones(2 * size), where.ravel(), 2 * np.arange(size + 1)
    X, y = sparse.csr_array(parts, shape=(size, size)), where[:, 0] == 2
    booster = hb.BoosterClassifier(n_estimators=3, learning_rate=1).fit(X, y)
    assert_array_equal(booster.predict(X), y)
    assert_array_equal(booster.predict(X.tocsc()), y)


@pytest.mark.parametrize("missing", [None, np.nan, 1.0])
def test_compressed_columns_are_turned_in_bands_of_rows(missing):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 4, (60_001, 60)) * (rng.random((60_001, 60)) < 0.04)
    X[20_000:45_000, :30] = 0
    rows, columns = sparse.csr_array(X), sparse.csc_array(X)
    model = hb.BoosterRegressor(n_estimators=10, max_depth=8, missing=missing)
    model.fit(rows[:2000], rng.normal(size=2000))
    # With fewer features in use, the columns would be read whole.
    assert np.count_nonzero(model.feature_importances_) * len(X) > 16 * columns.nnz
    unsorted = untidy(X, "csc")
    unsorted.eliminate_zeros()
    for matrix in columns, unsorted:
        assert_array_equal(model.predict(matrix), model.predict(rows))
