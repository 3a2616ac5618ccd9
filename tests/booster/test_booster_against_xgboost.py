"""With fewer distinct values than bins, both libraries search every split and must agree."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose

import hornbeam as hb

# Large leaves and shallow trees keep splits from tying.
COMMON = {"n_estimators": 6, "max_depth": 3, "min_child_weight": 5}


def problem(n_classes, seed, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.integers(12, size=(800, 5)).astype(float)
    signal = X[:, 0] / 3 + np.sin(X[:, 1]) * X[:, 2] / 4 + rng.normal(size=len(X))
    X[rng.random(X.shape) < missing] = np.nan
    y = np.digitize(signal, [1.5, 3][: n_classes - 1]) if n_classes else signal
    return X, y, rng.uniform(0.5, 2, size=len(X))


def pair(n_classes, **settings):
    task = "Classifier" if n_classes else "Regressor"
    ours = getattr(hb, f"Booster{task}")(**COMMON | settings)
    return ours, getattr(xgboost, f"XGB{task}")(**COMMON | settings, n_jobs=1)


def assert_same_predictions(ours, theirs, X):
    method = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=2e-5)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    "settings",
    [{}, {"reg_lambda": 20, "learning_rate": 0.7}, {"reg_alpha": 3}, {"min_child_weight": 30}],
    ids=str,
)
def test_weighted_predictions(n_classes, missing, settings):
    X, y, weights = problem(n_classes, seed=1, missing=missing)
    ours, theirs = (model.fit(X, y, sample_weight=weights) for model in pair(n_classes, **settings))
    assert_same_predictions(ours, theirs, X)


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("gamma", [2, 10, 40])
def test_gamma_prunes_as_the_exact_method_does(n_classes, gamma):
    X, y, _ = problem(n_classes, seed=2)
    ours, theirs = pair(n_classes, gamma=gamma, max_depth=4, base_score=0.5)
    assert_same_predictions(ours.fit(X, y), theirs.set_params(tree_method="exact").fit(X, y), X)


@pytest.mark.parametrize(
    ("n_classes", "metrics"),
    [
        (0, None),
        (2, None),
        (3, None),
        (0, ["mae", "rmse"]),
        (2, ["error", "logloss"]),
        (3, ["merror", "mlogloss"]),
    ],
)
def test_evaluation_history(n_classes, metrics):
    X, y, weights = problem(n_classes, seed=3)
    sets = {"eval_set": [(X, y), (X[:300], y[:300])]}
    sets["sample_weight_eval_set"] = [np.ones(len(X)), weights[:300]]
    ours, theirs = pair(n_classes, eval_metric=metrics)
    ours.fit(X, y, **sets)
    theirs.fit(X, y, **sets, verbose=False)
    assert ours.evals_result_.keys() == theirs.evals_result_.keys()
    for name, curves in theirs.evals_result_.items():
        assert list(ours.evals_result_[name]) == list(curves)
        for metric, curve in curves.items():
            assert_allclose(ours.evals_result_[name][metric], curve, rtol=1e-5)


def test_importance_is_total_gain():
    X, y, _ = problem(0, seed=4)
    ours, theirs = pair(0)
    theirs.set_params(importance_type="total_gain")
    expected = theirs.fit(X, y).feature_importances_
    assert_allclose(ours.fit(X, y).feature_importances_, expected, atol=1e-5)
