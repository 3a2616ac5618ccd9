"""The booster's work and memory follow the data, however many its features or classes."""

import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from support import model_bytes, replayed, run_python

import hornbeam as hb

R, C = hb.BoosterRegressor, hb.BoosterClassifier
SHARED = {"multi_strategy": "multi_output_tree"}
N_CLASSES = 60


def blobs(n_rows, seed=0):
    centres = np.random.default_rng(9).normal(size=(N_CLASSES, 8))
    y = np.arange(n_rows) % N_CLASSES
    return centres[y] + 0.6 * np.random.default_rng(seed).normal(size=(n_rows, 8)), y


X, Y = blobs(900)


@pytest.fixture(scope="module")
def tuned():
    return C().fit(X, Y)


def test_many_classes_share_trees_and_beat_trees_of_their_own(tuned):
    assert tuned.model_.n_trees == tuned.settings_["n_estimators"]
    new, labels = blobs(1200, seed=1)
    apart = C(n_estimators=100, learning_rate=0.1).fit(X, Y)
    assert log_loss(labels, tuned.predict_proba(new)) < log_loss(labels, apart.predict_proba(new))


def test_the_settings_of_shared_trees_give_the_same_bytes(tuned):
    assert model_bytes(replayed(tuned, X, Y)) == model_bytes(tuned)


@pytest.mark.parametrize(
    "given", [{"multi_strategy": "one_output_per_tree"}, {"tree_method": "approx"}]
)
def test_settings_can_rule_out_shared_trees(given):
    model = C(effort="quick", max_depth=1, **given).fit(X, Y)
    assert model.model_.n_trees == N_CLASSES * model.settings_["n_estimators"]


def test_shared_trees_follow_a_given_grow_policy():
    settings = C(effort="quick", grow_policy="lossguide", max_leaves=5).fit(X, Y).settings_
    assert (settings["multi_strategy"], settings["split_noise"]) == ("multi_output_tree", 0)


def test_a_continued_model_keeps_its_kind_of_trees(tuned):
    more = C(n_estimators=2).fit(X, Y, init_model=tuned)
    assert more.model_.n_trees == tuned.model_.n_trees + 2
    apart = C(n_estimators=1, max_depth=1).fit(X, Y)
    more = C(effort="quick", max_depth=1).fit(X, Y, init_model=apart)
    assert more.settings_["multi_strategy"] == "one_output_per_tree"


@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_drawn_outputs_choose_the_splits_and_all_get_their_leaves(policy):
    # The last target is so much the largest that it is the one drawn.
    targets = np.c_[X[:, :3] * 1e-6, X[:, 3] + X[:, 4]]
    weights = np.arange(len(X)) % 3
    settings = {"n_estimators": 1, "max_depth": 3, "learning_rate": 1, "reg_lambda": 0}
    settings["grow_policy"] = policy
    model = R(split_outputs=1, **SHARED, **settings).fit(X, targets, weights)
    leaves = model.apply(X)[:, 0]
    assert_array_equal(leaves, R(**settings).fit(X, targets[:, 3], weights).apply(X)[:, 0])
    for leaf in np.unique(leaves[weights > 0]):
        own = leaves == leaf
        assert_allclose(model.predict(X)[own][0], np.average(targets[own], 0, weights[own]))


def test_drawn_outputs_give_the_same_bytes_anywhere():
    table = pl.DataFrame(X).with_columns(y=Y)
    model = C(n_estimators=4, subsample=0.7, split_outputs=3, **SHARED)
    expected = model_bytes(model.set_params(n_jobs=1).fit(table, "y"))
    assert model_bytes(model.set_params(n_jobs=3).fit(table, "y")) == expected
    assert model_bytes(model.set_params(memory_limit=10_000).fit(table.lazy(), "y")) == expected


def test_split_outputs_needs_vector_leaves():
    with pytest.raises(ValueError, match="split_outputs applies only to multi_strategy"):
        C(n_estimators=1, split_outputs=2).fit(X, Y)


@pytest.mark.parametrize(
    "shape", [{"max_depth": 8}, {"grow_policy": "lossguide", "max_leaves": 30}]
)
def test_nodes_that_keep_no_histogram_find_the_same_splits(shape):
    """From shards, every node keeps its own."""
    values = np.random.default_rng(0).normal(size=(400, 600))
    table = pl.DataFrame(values).with_columns(y=values[:, :9].sum(axis=1))
    model = R(n_estimators=2, **shape)
    expected = model_bytes(model.fit(table, "y"))
    assert model_bytes(model.set_params(memory_limit=100_000).fit(table.lazy(), "y")) == expected


def test_members_that_grow_one_after_another_give_the_same_bytes():
    model = R(n_estimators=50, members=[{}, {"max_depth": 2}, {"subsample": 0.5}])
    expected = model_bytes(model.fit(X, X[:, 0] * X[:, 1]))
    model.set_params(callbacks=[lambda *_: False])
    assert model_bytes(model.fit(X, X[:, 0] * X[:, 1])) == expected


@pytest.mark.parametrize("n_levels", [254, 255, 256, 65_535, 65_536])
def test_the_last_level_is_not_taken_for_a_missing_value(n_levels):
    codes = [*range(n_levels), *[n_levels - 1] * 50, *[None] * 50]
    table = pl.DataFrame({"level": codes}).with_columns(y=pl.col("level").is_null() * 1.0)
    model = R(n_estimators=1, learning_rate=1, reg_lambda=0, categorical_features=["level"])
    assert_allclose(model.fit(table, "y").predict(table[-100:]), table["y"][-100:], atol=1e-9)


def test_among_many_categories_the_relevant_ones_get_statistics():
    random = np.random.default_rng(0)
    codes = random.integers(0, 20, (600, 200))
    # The fewest levels and the last places would otherwise be the first to go.
    codes[:, -3:] %= 10
    y = random.normal(size=10)[codes[:, -3:]].sum(axis=1) + random.normal(size=600)
    model = R(effort="quick", grow_policy="symmetric", categorical_features=list(range(200)))
    derived = model.fit(codes, y).settings_["derived_columns"]
    assert all(["statistics", at] in derived for at in (197, 198, 199))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak as Linux reports it")
def test_a_wide_table_does_not_keep_a_histogram_for_each_node():
    code = """
        import resource, numpy as np, hornbeam as hb

        X = np.random.default_rng(0).standard_normal((200, 10_000), np.float32)

        def peak_after(X):
            hb.BoosterRegressor(n_estimators=1, max_depth=10, n_jobs=1).fit(X, X[:, :9].sum(1))
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

        print(-peak_after(X[:, :10]) + peak_after(X))
    """
    assert int(run_python(code)) < 80e6


def test_classes_that_each_have_a_feature_of_their_own_get_trees_of_their_own():
    model = C().fit(np.eye(N_CLASSES)[Y], Y)
    assert model.settings_["multi_strategy"] == "one_output_per_tree"
    assert_array_equal(model.predict(np.eye(N_CLASSES)), np.arange(N_CLASSES))
