"""Decision trees against R's rpart and scikit-learn."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as peer
from support import scores

import hornbeam as hb


@pytest.mark.parametrize("number", range(10))
def test_rpart_trees_are_reproduced(real_data, number):
    expected = json.loads((real_data / "rpart.json").read_text())[number]
    name, settings = expected["dataset"], expected["settings"]
    about = json.loads((real_data / "datasets.json").read_text())[name]
    table = pl.read_parquet(real_data / f"{name}.parquet").drop_nulls(about["features"])
    assert len(table) == expected["rows"]
    counts = settings["criterion"] == "poisson"
    classifies = settings["criterion"] in ("gini", "entropy")
    estimator = hb.DecisionTreeClassifier if classifies else hb.DecisionTreeRegressor
    model = estimator(features=about["features"], **settings)
    model.fit(table, about["target"], **({"exposure": "exposure"} if counts else {}))

    assert model.n_leaves_ == expected["n_leaves"]
    assert model.cp_table_["n_splits"].to_list() == expected["n_splits"]
    assert_allclose(model.cp_table_["relative_error"], expected["relative_error"], rtol=1e-8)
    # The weakest link is the slope between neighbouring rows. rpart's shortcut misses it at times.
    slopes = -np.diff(expected["relative_error"]) / np.diff(expected["n_splits"])
    assert_allclose(model.cp_table_["cp"], [*slopes, settings["cp"]], rtol=1e-6)
    differs = ~np.isclose(model.cp_table_["cp"], expected["cp"], rtol=1e-8, atol=0)
    assert differs.sum() == (3 if name == "adult" else 0)
    first = model.predict(table[:40], exposure=1) if counts else scores(model, table[:40])
    assert_allclose(first, expected["first_predictions"], rtol=1e-9)


def continuous(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 5)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=3000)
    return X, signal, rng.uniform(0.5, 2, size=3000)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(
    ("cuts", "class_weight"), [([0], None), ([-1, 0, 2], None), ([1], {0: 1, 1: 3.5})]
)
def test_classifiers_agree_with_scikit_learn(seed, criterion, cuts, class_weight):
    X, signal, weights = continuous(seed)
    y = np.digitize(signal, cuts)
    settings = {"criterion": criterion, "min_samples_split": 100, "min_samples_leaf": 50}
    settings |= {"class_weight": class_weight}
    ours = hb.DecisionTreeClassifier(cp=0, **settings).fit(X, y, weights)
    theirs = peer.DecisionTreeClassifier(random_state=0, **settings).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    # scikit-learn may split a pure node, whose weighted impurity rounds to just above zero.
    is_mixed = theirs.tree_.impurity > 1e-9
    assert ours.n_leaves_ == 1 + np.sum(is_mixed & (theirs.tree_.children_left > 0))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("least", [0, 0.005])
def test_regressors_agree_with_scikit_learn(seed, least):
    X, y, weights = continuous(seed)
    settings = {"min_samples_split": 60, "min_samples_leaf": 30, "min_impurity_decrease": least}
    ours = hb.DecisionTreeRegressor(cp=0, **settings).fit(X, y, weights)
    theirs = peer.DecisionTreeRegressor(random_state=0, **settings)
    assert_allclose(ours.predict(X), theirs.fit(X, y, weights).predict(X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    path = theirs.cost_complexity_pruning_path(X, y, weights)
    assert_allclose(ours.cp_table_["cp"], path.ccp_alphas[::-1] / path.impurities[-1], atol=1e-9)


def test_poisson_splits_agree_with_scikit_learn():
    X, signal, exposure = continuous(0)
    counts = np.random.default_rng(0).poisson(exposure * np.exp(signal / 4 + 1))
    settings = {"criterion": "poisson", "min_samples_split": 200, "min_samples_leaf": 100}
    ours = hb.DecisionTreeRegressor(cp=0, **settings).fit(X, counts, exposure=exposure)
    leaves = peer.DecisionTreeRegressor(**settings).fit(X, counts / exposure, exposure).apply(X)
    events, time = (np.bincount(leaves, each)[leaves] for each in (counts, exposure))
    shrunk = (events + 1) / (time + exposure.sum() / counts.sum())
    assert_allclose(ours.predict(X, exposure=1), shrunk, rtol=1e-9)
