"""The booster's exact search, against XGBoost's and against its own histograms."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb


def continuous(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 5), dtype=np.float32)
    y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] / 2 + rng.standard_normal(rows, np.float32) / 2
    return X, y, rng.uniform(0.25, 3, size=rows).astype(np.float32)


def discrete(rows=3000, seed=0):
    """Fewer values than bins, with gaps, a mostly zero column and two categories."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-6, 7, size=(rows, 4)).astype(float)
    X[rng.random(rows) > 0.08, 3] = 0
    few, many = rng.integers(4, size=rows), rng.integers(40, size=rows)
    y = X[:, 0] / 3 + np.sin(X[:, 1]) * X[:, 2] / 4 + X[:, 3] + np.sin(7 * many) + (few == 2)
    X[:, :3][rng.random((rows, 3)) < 0.1] = np.nan
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["few"], frame["many"] = pd.Categorical(few), pd.Categorical(many)
    return frame, y + rng.normal(size=rows), rng.uniform(0.5, 2, size=rows)


def exact(**settings):
    return hb.BoosterRegressor(**{"n_estimators": 5, "tree_method": "exact"} | settings)


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_predictions_are_xgboosts(task, is_weighted, missing):
    X, y, weights = continuous()
    X[np.random.default_rng(1).random(X.shape) < missing] = np.nan
    y, method = (y, "predict") if task == "Regressor" else (y > 0, "predict_proba")
    weights = weights if is_weighted else None
    names = ("reg_lambda", "reg_alpha", "gamma", "min_child_weight")
    for values in product([0, 1, 20], [0, 2], [0, 3], [1, 12]):
        settings = {"n_estimators": 5, "max_depth": 4, "tree_method": "exact"}
        settings |= dict(zip(names, values, strict=True))
        ours = getattr(hb, f"Booster{task}")(**settings)
        theirs = getattr(xgboost, f"XGB{task}")(**settings, n_jobs=1)
        predictions = (
            getattr(model.fit(X, y, sample_weight=weights), method)(X) for model in (ours, theirs)
        )
        assert_allclose(*predictions, rtol=0, atol=1e-5, err_msg=str(settings))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"max_leaves": 6},
        {"max_delta_step": 1.5},
        {"monotone_constraints": {"a": 1, "b": -1, "d": 1}},
        {"interaction_constraints": [["a", "many"], ["b", "c"]]},
        {"colsample_bytree": 0.7, "colsample_bylevel": 0.8, "colsample_bynode": 0.7},
    ],
    ids=str,
)
def test_predictions_are_those_of_histograms_that_keep_every_value(settings):
    X, y, weights = discrete()
    settings = {"max_depth": 4, "min_child_weight": 20, "random_state": 0} | settings
    ours, binned = exact(**settings), exact(**settings, tree_method="hist")
    assert_allclose(*(model.fit(X, y, weights).predict(X) for model in (ours, binned)), atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "absolute_error"},
        {"objective": "huber"},
        {"objective": "quantile", "quantile_alpha": [0.3, 0.7]},
        {"objective": "poisson"},
        {"objective": "gamma"},
        {"objective": "tweedie"},
    ],
    ids=str,
)
def test_every_loss_gives_what_histograms_give(settings):
    X, y, weights = discrete()
    settings = {"max_depth": 3, "min_child_weight": 60} | settings
    models = exact(**settings), exact(**settings, tree_method="hist")
    predictions = (model.fit(X, np.exp(y / 5), weights).predict(X) for model in models)
    assert_allclose(*predictions, atol=1e-9)


@pytest.mark.parametrize("sampling_method", ["uniform", "gradient_based"])
def test_training_scores_are_predictions_so_a_fit_continues_exactly(sampling_method):
    X, y, weights = discrete()
    settings = {"subsample": 0.6, "sampling_method": sampling_method, "gamma": 4, "random_state": 0}
    first = exact(**settings).fit(X, y, weights)
    continued = exact(**settings).fit(X, y, weights, init_model=first)
    whole = exact(**settings, n_estimators=10).fit(X, y, weights)
    assert_array_equal(continued.predict(X), whole.predict(X))


def test_a_threshold_is_midway_between_the_rows():
    x = np.random.default_rng(0).permutation(5000).astype(float)[:, None]
    model = exact(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0).fit(x, x[:, 0] > 1234)
    assert_allclose(model.predict([[1234.49], [1234.5]]), [0, 1], atol=1e-9)


def test_monotone_in_a_continuous_feature():
    X, y, _ = continuous()
    model = exact(n_estimators=20, monotone_constraints=[1, 0, -1, 0, 0]).fit(X, y)
    for feature, sign in ((0, 1), (2, -1)):
        grid = np.repeat(X[:50, None], 200, axis=1)
        grid[:, :, feature] = np.linspace(-3, 3, 200)
        steps = sign * np.diff(model.predict(grid.reshape(-1, 5)).reshape(50, 200))
        assert steps.min() >= 0
        assert steps.max() > 0


def test_evaluation_sets_are_scored_as_they_are_predicted():
    (X, y, weights), (new, new_y, _) = discrete(), discrete(seed=1)
    model = exact(subsample=0.5, max_depth=8).fit(X, y, weights, eval_set=[(new, new_y)])
    expected = np.sqrt(np.mean((model.predict(new) - new_y) ** 2))
    assert model.evals_result_["validation_0"]["rmse"][-1] == pytest.approx(expected, rel=1e-12)


def test_threads_change_nothing():
    X, y, _ = continuous(rows=30_000)
    one, three = (
        exact(subsample=0.7, random_state=0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)
    )
    assert_array_equal(one.predict(X), three.predict(X))
