"""Forests and bagging draw rows in proportion to their weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from support import saved_bytes
from weighted_forests import write

import hornbeam as hb


def downsampled():
    """A class of rate 0.05, with one row in twenty of the other kept."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 3))
    y = rng.random(len(X)) < 0.04 * np.exp(0.7 * X[:, 0])
    kept = y | (rng.random(len(X)) < 0.05)
    return X[kept], y[kept], np.where(y[kept], 1.0, 20.0), rng.normal(size=(1000, 3))


@pytest.mark.parametrize("family", [hb.RandomForestClassifier, hb.BaggingClassifier])
@pytest.mark.parametrize("how", ["rows", "groups", "without replacement"])
def test_weights_undo_downsampling(family, how):
    X, y, weights, new = downsampled()
    settings = {"bootstrap": False, "max_samples": 0.4} if how == "without replacement" else {}
    groups = np.arange(len(y)) // 4 if how == "groups" else None
    model = family(n_estimators=30, **settings).fit(X, y, weights, groups=groups)
    assert 0.03 < model.predict_proba(new)[:, 1].mean() < 0.15


def test_weights_reach_a_member_that_takes_none():
    X, y, weights, new = downsampled()
    model = hb.BaggingClassifier(KNeighborsClassifier(15), 10).fit(X, y, weights)
    assert 0.03 < model.predict_proba(new)[:, 1].mean() < 0.08


def test_a_member_gets_the_weights_once_and_on_their_own_scale():
    X, y, weights = np.zeros((300, 1)), np.arange(300.0) % 2, 100 + 200 * (np.arange(300) % 2)
    model = hb.BaggingRegressor(hb.DecisionTreeRegressor(), 50).fit(X, y, weights)
    assert model.predict(X[:1]) == pytest.approx(0.75, abs=0.015)
    assert model.estimators_[0].trees_to_frame()["cover"][0] == pytest.approx(weights.sum())


def test_class_weight_is_a_sample_weight():
    X, y, weights, new = downsampled()
    by_class = hb.RandomForestClassifier(5, class_weight={False: 20, True: 1}).fit(X, y)
    by_row = hb.RandomForestClassifier(5).fit(X, y, weights)
    assert_array_equal(by_class.predict_proba(new), by_row.predict_proba(new))


def test_heavy_rows_have_out_of_bag_results():
    X, y = np.random.default_rng(0).normal(size=(1000, 3)), np.arange(1000) < 10
    forest = hb.RandomForestClassifier(300, class_weight="balanced", oob_score=True).fit(X, y)
    assert not np.isnan(forest.oob_prediction_).any()
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestRegressor(30),
        hb.RandomForestRegressor(30, bootstrap=False, max_samples=0.5),
        hb.BaggingRegressor(LinearRegression(), 5),
    ],
)
def test_one_huge_weight_does_not_take_every_draw(model):
    X = np.random.default_rng(0).normal(size=(500, 1))
    assert model.fit(X, X[:, 0], np.r_[1e9, np.ones(499)]).score(X, X[:, 0]) > 0.95


def test_small_rates_weighted_by_population_are_not_shrunk_away():
    X, people = np.arange(200.0)[:, None] % 2, np.linspace(1e6, 3e6, 200)
    forest = hb.RandomForestRegressor(5, criterion="poisson")
    forest.fit(X, 1e-5 * (1 + X[:, 0]), people)
    assert_allclose(forest.predict([[0], [1]]), [1e-5, 2e-5], rtol=0.01)


def test_quantiles_follow_the_weights():
    y = np.linspace(0, 1, 1000)
    forest = hb.RandomForestRegressor(50).fit(np.zeros((1000, 1)), y, y)
    assert_allclose(forest.predict_quantiles([[0]], [0.25, 0.81]), [[0.5, 0.9]], atol=0.02)


def test_importance_follows_the_weights():
    """The first feature matters only in the heavy rows, and the second only in the light."""
    rng = np.random.default_rng(0)
    is_heavy = np.arange(3000) % 4 == 0
    X = np.c_[rng.choice([-1.0, 1.0], (3000, 2)), is_heavy]
    y = np.where(is_heavy, X[:, 0], X[:, 1])
    forest = hb.RandomForestRegressor(40, max_features=None).fit(X, y, np.where(is_heavy, 9, 1))
    assert_allclose(forest.oob_permutation_importance(X, y)["importance"][:2], [1.5, 0.5], 0.1)


def test_threads_and_saving_change_nothing(tmp_path):
    X, y, weights, groups = write.rows()
    one, two = (
        hb.RandomForestRegressor(8, n_jobs=n_jobs).fit(X, y, weights, groups=groups)
        for n_jobs in (1, 2)
    )
    assert saved_bytes(one, tmp_path) == saved_bytes(two, tmp_path)
    one.save(tmp_path / "forest", training_rows=True)
    assert_array_equal(write.outputs(hb.load(tmp_path / "forest")), write.outputs(one))


@pytest.mark.parametrize("name", write.NAMES)
def test_a_forest_saved_under_the_earlier_draws_replays_them(name):
    with np.load(write.FOLDER / "expected.npz") as expected:
        forest = hb.load(write.FOLDER / f"{name}.hornbeam")
        assert_allclose(write.outputs(forest), expected[name], rtol=1e-12)
