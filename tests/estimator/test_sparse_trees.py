"""The searches that use no bins, on matrices that are mostly zero."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import hornbeam as hb

LEARNERS = {
    "DecisionTree": {},
    "RandomForest": {"n_estimators": 5},
    "AdaBoost": {"n_estimators": 5},
    "GradientBoosting": {"n_estimators": 5, "subsample": 0.7},
    "Booster": {"n_estimators": 5, "tree_method": "exact", "subsample": 0.7},
}


def learner(name, task, **settings):
    return getattr(hb, name + task)(**LEARNERS[name] | settings, random_state=0)


def problem(rows=1500, columns=150):
    """Columns from empty to full, with negative values, and one that is mostly missing."""
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(rows, columns)), 1)
    X[rng.random(X.shape) < 0.05] = np.nan
    X[rng.random(X.shape) > np.geomspace(0.0005, 1, columns)] = 0
    X[rng.random(rows) < 0.96, -1] = np.nan
    return X, np.nan_to_num(X) @ np.geomspace(20, 0.05, columns) + rng.normal(size=rows)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_every_form_gives_the_same_bytes(name, task):
    X, y = problem()
    y = y if task == "Regressor" else np.digitize(y, [-1, 1])
    dense, *others = (
        learner(name, task).fit(form(X), y).model_._native.to_bytes("")
        for form in (np.asarray, sparse.csr_array, sparse.csc_array)
    )
    assert others == [dense, dense]


@pytest.mark.parametrize("name", LEARNERS)
def test_a_matrix_too_large_to_be_dense(name):
    size, rng = 200_000, np.random.default_rng(0)
    where = np.column_stack([rng.integers(30, size=size), rng.integers(30, size, size=size)])
    parts = np.ones(2 * size), where.ravel(), 2 * np.arange(size + 1)
    X, y = sparse.csr_array(parts, shape=(size, size)), where[:, 0] == 2
    settings = {
        "RandomForest": {"max_features": 0.5, "n_estimators": 3, "oob_score": True},
        "GradientBoosting": {"learning_rate": 1},
    }
    assert_array_equal(
        learner(name, "Classifier", **settings.get(name, {})).fit(X, y).predict(X), y
    )
