"""Bagging, of our estimators and of others."""

import pickle

import joblib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import FOREST_CLASSIFIER, FOREST_REGRESSOR, saved_bytes, scores

import hornbeam as hb

both = pytest.mark.parametrize(
    ("bagging", "data"),
    [(hb.BaggingClassifier, FOREST_CLASSIFIER), (hb.BaggingRegressor, FOREST_REGRESSOR)],
)


@parametrize_with_checks(
    [hb.BaggingClassifier(n_estimators=5), hb.BaggingRegressor(n_estimators=5)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "rows are sampled"
        for form in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@both
@pytest.mark.parametrize("tree_weights", ["equal", "accuracy", "optimized"])
def test_bagged_trees_are_a_forest_of_all_features(bagging, data, tree_weights):
    X, y = data.numeric()
    X, weights, groups = X[:, :1].round(1), np.arange(400) % 3, np.arange(400) // 2
    settings = {"n_estimators": 12, "oob_score": True, "tree_weights": tree_weights}
    bagged = bagging(**settings).fit(X, y, weights, groups=groups)
    forest = data.estimator(**settings, min_samples_leaf=1).fit(X, y, weights, groups=groups)
    assert_allclose(bagged.tree_weights_, forest.tree_weights_, atol=1e-6)
    assert_allclose(bagged.oob_prediction_, forest.oob_prediction_, atol=1e-6)
    assert_allclose(bagged.oob_curve_, forest.oob_curve_, atol=1e-6)
    assert_allclose(scores(bagged, X), scores(forest, X), atol=1e-6)


def test_an_estimator_without_weights_gets_repeated_rows():
    X, y = FOREST_REGRESSOR.numeric()
    weighted = hb.BaggingRegressor(LinearRegression(), 5).fit(X, y)
    repeated = hb.BaggingRegressor(make_pipeline(LinearRegression()), 5).fit(X, y)
    assert_allclose(repeated.predict(X), weighted.predict(X))
    assert_allclose(weighted.predict(X), np.mean([m.predict(X) for m in weighted.estimators_], 0))
    with pytest.raises(ValueError, match="takes no sample_weight"):
        hb.BaggingRegressor(KNeighborsRegressor(), bootstrap=False).fit(X, y, np.ones(400))


@pytest.mark.parametrize(
    ("member", "voting"), [(RidgeClassifier(), "soft"), (LogisticRegression(), "hard")]
)
def test_votes_are_counted(member, voting):
    X, y = FOREST_CLASSIFIER.numeric()
    bagged = hb.BaggingClassifier(member, 7, voting=voting).fit(X, y)
    shares = np.mean([member.predict(X) for member in bagged.estimators_], axis=0)
    assert_allclose(bagged.predict_proba(X)[:, 1], shares)


@pytest.mark.parametrize("member", [None, LogisticRegression()])
def test_draws_may_lack_classes(member):
    X, y = [[0], [10], [20], [21]], ["a", "b", "c", "c"]
    bagged = hb.BaggingClassifier(member, 40, oob_score=True).fit(X, y)
    assert {len(member.classes_) for member in bagged.estimators_} == {1, 2, 3}
    assert bagged.predict(X).tolist() == y
    assert_allclose(bagged.predict_proba(X).sum(axis=1), 1)
    assert bagged.oob_prediction_[0, 0] == 0


def test_members_get_their_own_seeds_on_any_backend():
    X, y = FOREST_REGRESSOR.numeric()
    member = make_pipeline(ExtraTreeRegressor())
    alone = hb.BaggingRegressor(member, 4, bootstrap=False, n_jobs=1).fit(X, y)
    assert len({each[0].random_state for each in alone.estimators_}) == 4
    for backend in ("threading", "loky"):
        with joblib.parallel_config(backend):
            shared = hb.BaggingRegressor(member, 4, bootstrap=False, n_jobs=2).fit(X, y)
        assert_array_equal(shared.predict(-X), alone.predict(-X))


def test_documents_and_sparse_matrices():
    texts, y = ["good fine", "bad poor", "fine", "poor"] * 10, [1, 0] * 20
    reader = make_pipeline(CountVectorizer(), LogisticRegression())
    assert hb.BaggingClassifier(reader, 5, oob_score=True).fit(texts, y).oob_error_ == 0
    X = sparse.coo_matrix(CountVectorizer().fit_transform(texts))
    assert hb.BaggingClassifier(LogisticRegression(), 5).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("form", ["clone", "lazy", "to_pandas", "to_arrow"])
def test_tables_are_matched_by_name(form):
    table = FOREST_REGRESSOR.table().with_columns(w=np.arange(400) % 3, code=np.arange(400) % 5)
    settings = {"n_estimators": 4, "tree_weights": "accuracy", "categorical_features": [6]}
    expected = hb.BaggingRegressor(**settings, ignore="b").fit(table, "y", "w", eval_set=[table])
    given = getattr(table, form)()
    bagged = hb.BaggingRegressor(**settings, ignore="b").fit(given, "y", "w", eval_set=[given])
    assert bagged.feature_names_in_.tolist() == ["a", "few", "many", "code"]
    assert bagged.estimators_[0].categorical_features == ["code"]
    reordered = getattr(table.select(reversed(table.columns)), form)()
    assert_array_equal(bagged.predict(reordered), expected.predict(table))
    assert bagged.score(given, "y") == expected.score(table, table["y"])
    assert bagged.predict(table.clear()).shape == (0,)
    with pytest.raises(ValueError, match=r"missing columns .* 'few'"):
        bagged.predict(table.drop("few"))
    with pytest.raises(ValueError, match="ignore="):
        bagged.fit(table, table["y"], eval_set=[(table, "y")])


@both
@pytest.mark.parametrize("forests", [False, True])
def test_our_members_are_saved(bagging, data, forests, tmp_path):
    table, path = data.table(), tmp_path / "bytes.hornbeam"
    member = data.estimator(2, max_depth=3) if forests else None
    bagged, other = (bagging(member, 4, oob_score=True, n_jobs=n).fit(table, "y") for n in (1, 3))
    assert saved_bytes(bagged, tmp_path) == saved_bytes(other, tmp_path)
    loaded = hb.load(path)
    assert repr(loaded) == repr(bagged.set_params(n_jobs=None))
    assert_array_equal(scores(loaded, table), scores(bagged, table))
    assert_array_equal(loaded.oob_prediction_, bagged.oob_prediction_)
    with pytest.raises(ValueError, match=r"hornbeam\.load"):
        hb.Model.load(path)


def test_other_members_are_pickled(tmp_path):
    table = pl.DataFrame({"x": [0.0, 1, 2, 3], "y": [1, 3, 5, 7]})
    bagged = hb.BaggingRegressor(LinearRegression(), 3).fit(table, "y")
    assert_array_equal(pickle.loads(pickle.dumps(bagged)).predict(table), bagged.predict(table))
    with pytest.raises(TypeError, match="Use pickle"):
        bagged.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (LinearRegression, "an object"),
        ("tree", "an object"),
        (RidgeClassifier(), "BaggingClassifier"),
    ],
)
def test_unfit_estimators(member, message):
    with pytest.raises(TypeError, match=message):
        hb.BaggingRegressor(member).fit([[0], [1]], [0, 1])
