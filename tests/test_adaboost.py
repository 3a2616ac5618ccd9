"""AdaBoost by hand, against scikit-learn, and at its limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import ADABOOST_CLASSIFIER, ADABOOSTS, scores

import hornbeam as hb


def data(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5)).astype(np.float32)
    return X, X[:, 0] + X[:, 1] ** 2 - X[:, 2] + rng.normal(size=rows) / 2


def test_two_rounds_by_hand():
    X, y = np.c_[1:6], [0, 0, 1, 1, 0]
    model = hb.AdaBoostClassifier(n_estimators=2).fit(X, y)
    # x < 2.5 misses the last row, which then holds half the weight. x < 4.5 then misses 2/8.
    assert_allclose(model.estimator_errors_, [1 / 5, 1 / 4])
    assert_allclose(model.estimator_weights_, np.log([4, 3]) / 2)
    first = next(model.staged_predict_proba(X))
    assert_allclose(first[:, 1], [0.2, 0.2, 0.8, 0.8, 0.8])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("depth", "rate", "weighted"), [(1, 1.0, False), (2, 0.5, True)])
def test_the_classifier_is_scikit_learns(n_classes, depth, rate, weighted):
    X, signal = data()
    y = ADABOOST_CLASSIFIER.target(signal, n_classes)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y)) if weighted else None
    shared = {"n_estimators": 30, "learning_rate": rate}
    tree = {"max_depth": depth, "min_samples_leaf": 40}
    ours = hb.AdaBoostClassifier(**shared, **tree).fit(X, y, weights)
    theirs = ensemble.AdaBoostClassifier(DecisionTreeClassifier(**tree), **shared)
    theirs.fit(X, y, weights)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-9)
    assert_allclose(2 * ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-8)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("resample", [False, True])
def test_probabilities_beat_a_guess(n_classes, resample):
    X, signal = data(4000)
    y = ADABOOST_CLASSIFIER.target(signal, n_classes)
    model = hb.AdaBoostClassifier(resample=resample).fit(X[:3000], y[:3000])
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < 0.8 * np.log(n_classes)


@pytest.mark.parametrize(
    ("loss", "shape"),
    [("linear", lambda r: r), ("square", np.square), ("exponential", lambda r: 1 - np.exp(-r))],
)
def test_the_regressor_is_druckers(loss, shape):
    X, y = data()
    tree = {"max_depth": 3, "min_samples_leaf": 40}
    weights, says, predictions = np.full(len(y), 1 / len(y)), [], []
    for _ in range(7):
        predictions.append(DecisionTreeRegressor(**tree).fit(X, y, weights).predict(X))
        losses = shape(np.abs(predictions[-1] - y) / np.abs(predictions[-1] - y).max())
        beta = weights @ losses / (1 - weights @ losses)
        says.append(-0.7 * np.log(beta) / 2)
        weights *= beta ** (0.7 * (1 - losses))
        weights /= weights.sum()
    model = hb.AdaBoostRegressor(n_estimators=7, learning_rate=0.7, loss=loss, **tree).fit(X, y)
    assert_allclose(model.estimator_weights_, says, rtol=1e-8)
    for n, staged in enumerate(model.staged_predict(X), 1):
        median = np.quantile(predictions[:n], 0.5, 0, weights=says[:n], method="inverted_cdf")
        assert_allclose(staged, median, atol=1e-8)
    assert_array_equal(model.predict(X), staged)


@pytest.mark.parametrize("resample", [False, True])
def test_the_regressor_is_as_good_as_scikit_learns(resample):
    (X, y), (test, truth) = data(), data(seed=1)
    ours, theirs = (
        np.mean((model.fit(X, y).predict(test) - truth) ** 2)
        for model in (
            hb.AdaBoostRegressor(resample=resample),
            ensemble.AdaBoostRegressor(random_state=0),
        )
    )
    assert ours < 1.1 * theirs


def test_a_tree_worse_than_chance_votes_against_itself():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 1)), rng.integers(2, size=30)
    model = hb.AdaBoostClassifier(resample=True).fit(X, y)
    errors = model.estimator_errors_
    assert len(errors) == 50
    assert (errors > 0.5).any()
    assert_allclose(model.estimator_weights_, np.log((1 - errors) / errors) / 2, atol=1e-12)


@pytest.mark.parametrize("family", ADABOOSTS, ids=lambda family: family.name)
class TestLimits:
    def test_a_perfect_tree_ends_boosting(self, family):
        model = family.estimator().fit([[0], [1]], [0, 1])
        assert model.estimator_errors_.tolist() == [0]
        assert 10 < model.estimator_weights_[0] < 20

    def test_a_useless_first_tree_is_kept_alone(self, family):
        model = family.estimator().fit(np.zeros((4, 1)), [0, 1, 0, 1])
        assert model.model_.n_trees == 1
        assert_allclose(scores(model, [[0]]), 0.5)

    def test_a_row_of_no_weight_is_never_drawn(self, family):
        X, y = family.numeric()
        weights = np.arange(400) % 2
        fits = [family.sampling().fit(X, each, weights) for each in (y, np.where(weights, y, 1))]
        assert_array_equal(*(scores(model, X) for model in fits))

    @pytest.mark.parametrize("value", [object(), "?", -1.5])
    def test_nonsense_is_refused_by_name(self, family, value):
        for name in family.estimator().get_params():
            with pytest.raises((TypeError, ValueError), match=name):
                family.estimator(**{name: value}).fit(family.table(), "y")
