"""Predicting from a `Model`, and what it says about itself."""

import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import hornbeam as hb
from hornbeam import _core
from hornbeam._base.threads import resolve_threads


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    colour = rng.choice(["red", "green", "blue", "年"], size=3000)
    y = x + 2 * (colour == "green") + rng.normal(size=3000)
    x[::9] = np.nan
    return pl.DataFrame({"w[kg], net": x, "colour": colour, "flat": 1.0, "y": y})


def fit(table, n_classes=None):
    if n_classes is None:
        return hb.BoosterRegressor(n_estimators=8, max_depth=4).fit(table, "y").model_
    labelled = table.with_columns(pl.col("y").rank("ordinal") * n_classes // (len(table) + 1))
    return hb.BoosterClassifier(n_estimators=8, max_depth=4).fit(labelled, "y").model_


def walk(nodes, tree, row):
    node = nodes[tree, 0]
    while node["feature"] is not None:
        value = row[node["feature"]]
        if value is None:
            left = node["missing_left"]
        elif node["categories"] is not None:
            left = value in node["categories"]
        else:
            left = value < node["threshold"]
        node = nodes[tree, node["left" if left else "right"]]
    return node


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_predictions_follow_the_node_table(table, n_classes):
    model, rows = fit(table, n_classes), table.head(200).fill_nan(None)
    nodes = {(n["tree"], n["node"]): n for n in model.trees_to_frame().iter_rows(named=True)}
    raw = model.predict_raw(rows).reshape(len(rows), -1)
    sums, leaves = np.zeros_like(raw), model.apply(rows)
    for index, row in enumerate(rows.iter_rows(named=True)):
        for tree in range(model.n_trees):
            leaf = walk(nodes, tree, row)
            assert leaves[index, tree] == leaf["node"]
            sums[index, leaf["output"]] += leaf["value"]
    assert_allclose(raw - raw[0], sums - sums[0], atol=1e-12)


def test_links(table):
    regressor, binary, multi = fit(table), fit(table, 2), fit(table, 3)
    assert_array_equal(regressor.predict(table), regressor.predict_raw(table))
    raw = binary.predict_raw(table)
    assert_allclose(binary.predict_proba(table), np.c_[expit(-raw), expit(raw)], rtol=1e-14)
    assert_allclose(multi.predict_proba(table), softmax(multi.predict_raw(table), 1), rtol=1e-14)
    for model in (binary, multi):
        likeliest = model.classes_[model.predict_proba(table).argmax(axis=1)]
        assert_array_equal(model.predict(table), likeliest)


def test_a_single_class_is_certain():
    model = hb.BoosterClassifier(n_estimators=2).fit([[0], [1]], ["a", "a"]).model_
    assert model.predict([[5]]).tolist() == ["a"]
    assert model.predict_proba([[5]]).tolist() == [[1.0]]


@pytest.mark.parametrize(("n_classes", "raw_shape"), [(None, (0,)), (2, (0,)), (3, (0, 3))])
def test_no_rows_give_empty_results(table, n_classes, raw_shape):
    model, empty = fit(table, n_classes), table.clear()
    assert model.predict(empty).shape == (0,)
    assert model.predict_raw(empty).shape == raw_shape
    assert model.apply(empty).shape == (0, model.n_trees)
    if n_classes:
        assert model.predict_proba(empty).shape == (0, n_classes)


def test_threads_and_batches_change_nothing(table):
    model = fit(table, 3)
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda n: model.predict_proba(table, n_jobs=n), [1, 2, 7, -1]))
    for result in results:
        assert_array_equal(result, model.predict_proba(table))
    one_by_one = [model.predict_proba(table[row])[0] for row in range(20)]
    assert_array_equal(one_by_one, results[0][:20])


@pytest.mark.parametrize("level", ["portable", "avx2", "avx512"])
def test_the_instruction_set_changes_nothing(table, level):
    models = [fit(table, 2), fit(table, 3)]
    code = """
import pickle, sys
models, table = pickle.load(sys.stdin.buffer)
for model in models:
    sys.stdout.buffer.write(model.predict_proba(table).tobytes())
"""
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        input=pickle.dumps((models, table)),
        env=os.environ | {"HORNBEAM_SIMD": level},
    )
    assert output == b"".join(model.predict_proba(table).tobytes() for model in models)


def test_importances_are_shares_of_gain(table):
    model = fit(table)
    nodes = model.trees_to_frame()
    gains = [nodes.filter(feature=name)["gain"].sum() for name in model.feature_names_in_]
    assert_allclose(model.feature_importances_, np.divide(gains, sum(gains)))
    constant = hb.BoosterRegressor(n_estimators=2).fit([[0], [1]], [3, 3]).model_
    assert constant.feature_importances_.tolist() == [0]
    assert constant.trees_to_frame().schema == nodes.schema


def test_attributes_exist_only_where_they_mean_something(table):
    named = fit(table, 3)
    assert named.feature_names_in_.tolist() == ["w[kg], net", "colour", "flat"]
    assert repr(named).startswith("<hornbeam.Model: 3 classes, 3 features, 24 trees, ")
    bare = hb.BoosterRegressor(n_estimators=1).fit(np.eye(2), [0, 1]).model_
    assert bare.n_features_in_ == 2
    assert not hasattr(bare, "feature_names_in_")
    assert not hasattr(bare, "classes_")
    with pytest.raises(TypeError, match="no class probabilities"):
        bare.predict_proba(np.eye(2))
    with pytest.raises(TypeError, match=r"Model\.load"):
        hb.Model("model.hornbeam")


def test_a_model_is_immutable(table):
    model = fit(table, 2)
    with pytest.raises(AttributeError, match="immutable"):
        model.classes_ = np.array([5, 6])
    model.classes_[:] = 9
    assert model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copies_are_equal(table, duplicate):
    model = fit(table, 3)
    assert duplicate(model).trees_to_frame().equals(model.trees_to_frame())
    assert_array_equal(duplicate(model).predict(table), model.predict(table), strict=True)


def test_n_jobs_counts_as_in_joblib(monkeypatch):
    monkeypatch.setattr(_core, "available_threads", lambda: 8)
    asked = [None, -1, -2, -100, 3, np.int8(20)]
    assert [resolve_threads(n_jobs) for n_jobs in asked] == [8, 8, 7, 1, 3, 20]


@pytest.mark.parametrize(
    ("n_jobs", "error"),
    [(0, ValueError), (10**30, ValueError), (1.5, TypeError), ("2", TypeError), (True, TypeError)],
)
def test_bad_n_jobs_is_refused(table, n_jobs, error):
    with pytest.raises(error, match="n_jobs must be"):
        fit(table).predict(table, n_jobs=n_jobs)
