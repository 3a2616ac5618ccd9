"""Gradient boosting against scikit-learn, its stopping, and staged prediction."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.metrics import log_loss
from support import GRADIENT_BOOSTING_CLASSIFIER, GRADIENT_BOOSTINGS, scores

import hornbeam as hb

LOSSES = ["squared_error", "absolute_error", "huber", "quantile"]
LARGE_LEAVES = {"n_estimators": 12, "max_leaf_nodes": 6, "max_depth": 4, "min_samples_leaf": 60}
both = pytest.mark.parametrize("family", GRADIENT_BOOSTINGS, ids=lambda family: family.name)


def data(weighted=False, rows=2000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 5)).astype(np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.standard_t(3, size=rows) / 2
    return X, y, rng.uniform(0.5, 2, rows) if weighted else None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_regressor_is_scikit_learns(loss, weighted):
    X, y, weights = data(weighted)
    ours, theirs = (
        library.GradientBoostingRegressor(loss=loss, **LARGE_LEAVES).fit(X, y, weights)
        for library in (hb, ensemble)
    )
    assert_allclose(list(ours.staged_predict(X)), list(theirs.staged_predict(X)), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_classifier_is_scikit_learns(n_classes, weighted):
    X, signal, weights = data(weighted)
    y = GRADIENT_BOOSTING_CLASSIFIER.target(signal, n_classes)
    ours, theirs = (
        library.GradientBoostingClassifier(**LARGE_LEAVES).fit(X, y, weights)
        for library in (hb, ensemble)
    )
    staged = [list(model.staged_predict_proba(X)) for model in (ours, theirs)]
    assert_allclose(*staged, atol=1e-9)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-9)
    assert_array_equal(list(ours.staged_decision_function(X))[-1], ours.decision_function(X))
    assert_array_equal(list(ours.staged_predict(X))[-1], ours.predict(X))


@pytest.mark.parametrize("rows", [1, 2, 10, 103])
@pytest.mark.parametrize("alpha", [0.07, 0.5, 0.9])
def test_a_quantile_starts_where_scikit_learns_does(rows, alpha):
    X, y, _ = data(rows=rows)
    model = hb.GradientBoostingRegressor(loss="quantile", alpha=alpha, learning_rate=1e-300)
    assert_allclose(model.fit(X, y).predict(X), np.quantile(y, alpha), atol=1e-12)


def test_a_median_by_hand():
    X, y = np.c_[[0, 0, 0, 1, 1, 1]], [1, 2, 3, 7, 8, 900]
    model = hb.GradientBoostingRegressor(loss="absolute_error", n_estimators=1, learning_rate=0.5)
    # From 5, halfway to each side's median.
    assert model.fit(X, y).predict([[0], [1]]).tolist() == [3.5, 6.5]


@pytest.mark.parametrize("loss", LOSSES)
def test_weights_are_repeated_rows(loss):
    X, y, _ = data(rows=600)
    weights = np.arange(600) % 3
    model = hb.GradientBoostingRegressor(loss=loss, n_estimators=5, max_leaf_nodes=3)
    weighted = model.fit(X, y, weights).predict(X)
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(X)
    assert_allclose(weighted, repeated, atol=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_an_inner_node_is_the_mean_of_its_children(loss):
    model = hb.GradientBoostingRegressor(loss=loss, n_estimators=1).fit(*data(weighted=True))
    nodes = model.trees_to_frame().with_columns(total=pl.col("cover") * pl.col("value"))
    inner = nodes.drop_nulls("left")
    assert len(nodes) - len(inner) == 16
    below = nodes["total"][inner["left"]] + nodes["total"][inner["right"]]
    assert_allclose(inner["total"], below, atol=1e-9)


def test_huber_learns_a_mostly_constant_target():
    X, y = np.c_[:100], 5.0 * (np.arange(100) >= 97)
    assert_allclose(hb.GradientBoostingRegressor(loss="huber").fit(X, y).predict(X), y, atol=0.01)


@both
def test_rows_left_out_of_a_round_still_move(family):
    X, y = family.numeric(2000)
    model = family.estimator(n_estimators=30, subsample=0.25).fit(X, y, eval_set=[(X, y)])
    roots = model.trees_to_frame().filter(node=0)["rows"]
    assert roots.n_unique() > 1
    assert roots.mean() == pytest.approx(500, rel=0.03)
    [everywhere] = model.evals_result_["validation_0"].values()
    assert model.train_score_[-5:].mean() == pytest.approx(np.mean(everywhere[-5:]), rel=0.15)
    assert family.plain(subsample=1e-12).fit(X, y).trees_to_frame()["rows"].to_list() == [1] * 8


@both
def test_the_best_round_is_kept(family):
    (X, y), held = family.numeric(), family.numeric(seed=1)
    model = family.estimator(learning_rate=0.5, n_iter_no_change=5, tol=0)
    [curve] = model.fit(X, y, eval_set=[held]).evals_result_["validation_0"].values()
    best = np.argmin(curve) + 1
    assert (model.n_estimators_, len(model.train_score_), len(curve)) == (best, best, best + 5)
    plain = family.estimator(learning_rate=0.5, n_estimators=best).fit(X, y)
    assert_array_equal(scores(model, X), scores(plain, X))


@both
def test_the_holdout_is_the_latest_rows(family):
    X, y = family.numeric()
    model = family.estimator(learning_rate=0.5, n_iter_no_change=3)
    by_time = scores(model.fit(X, y, time=np.arange(400)), X)
    assert model.n_estimators_ < 100
    by_hand = scores(model.fit(X[:320], y[:320], eval_set=[(X[320:], y[320:])]), X)
    assert_allclose(by_time, by_hand, atol=1e-9)


def test_few_rows_stop_on_their_own_loss():
    model = hb.GradientBoostingRegressor(n_iter_no_change=2, learning_rate=1)
    assert model.fit([[0], [1]], [0, 1]).n_estimators_ == 1


def test_stopping_does_not_depend_on_the_unit():
    X, y, _ = data(rows=500)
    model = hb.GradientBoostingRegressor(n_iter_no_change=3)
    assert model.fit(X, y).n_estimators_ == model.fit(X, y * 2.0**-40).n_estimators_ > 5


@both
def test_staging_checks_its_input_at_the_call(family):
    model = family.plain().fit(family.table(), "y")
    with pytest.raises(ValueError, match="'b'"):
        model.staged_predict(family.table().drop("b"))
    assert [each.shape for each in model.staged_predict(family.table()[:0])] == [(0,)] * 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tol": 0.1}, "tol applies only to stopping"),
        ({"alpha": 1, "loss": "quantile"}, "below 1 for a quantile"),
        ({"loss": "log_loss"}, "loss must be one of"),
        ({"max_leaf_nodes": 1}, "max_leaf_nodes must be an integer from 2"),
        ({"learning_rate": 1e200}, "(?i)rescale"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        hb.GradientBoostingRegressor(**settings).fit([[0], [1]], [0, 1])


def test_an_idle_alpha_is_pointed_out():
    with pytest.warns(UserWarning, match="alpha does not apply to loss='squared_error'"):
        hb.GradientBoostingRegressor(alpha=0.5).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_rare_class_gets_bounded_steps(n_classes):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(20_000, 4))
    is_rare = rng.random(len(X)) < 0.006 * np.exp(X[:, 0])
    y = np.where(is_rare, 0, rng.integers(1, n_classes, len(X)))
    model = hb.GradientBoostingClassifier(n_estimators=40).fit(X[:5000], y[:5000])
    assert model.trees_to_frame()["value"].abs().max() == pytest.approx(1)
    rare, predicted = is_rare[5000:], model.predict_proba(X[5000:])[:, 0]
    assert log_loss(rare, predicted) < 1.1 * log_loss(rare, np.full(len(rare), rare.mean()))
