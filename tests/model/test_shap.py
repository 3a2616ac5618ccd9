"""SHAP values and interaction values, against their definition and against peers."""

import itertools
import math
import signal
import sys
import time

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support import (
    BOOSTER_CLASSIFIER,
    BOOSTER_REGRESSOR,
    BOOSTER_VARIANTS,
    FAMILIES,
    FOREST_REGRESSOR,
    MODES,
    finish,
    run_python,
    start_python,
)

import hornbeam as hb

ADDITIVE = [f for f in FAMILIES + BOOSTER_VARIANTS if f.estimator is not hb.AdaBoostRegressor]


def assert_adds_up(model, X, output):
    total = model.shap_values(X).sum(axis=1) + model.expected_value_
    assert total.shape == output.shape
    np.testing.assert_allclose(total, output, rtol=0, atol=1e-12 * np.abs(output).max())


def worth(nodes, row, known, at=0):
    """A tree's expected output, from its rows of `trees_to_frame`, if some features are known."""
    node = nodes[at]
    if node["feature"] is None:
        return np.atleast_1d(node["value"])
    children = node["left"], node["right"]
    if node["feature"] not in known:
        covers = np.array([nodes[child]["cover"] for child in children])
        means = [worth(nodes, row, known, child) for child in children]
        return np.average(means, axis=0, weights=covers if covers.any() else None)
    if (value := row[node["feature"]]) is None:
        left = node["missing_left"]
    else:
        left = value in node["categories"] if isinstance(value, str) else value < node["threshold"]
    return worth(nodes, row, known, children[not left])


def shapley(worths, names, players):
    """The Shapley value of one player, or the interaction index of two."""
    n_others = len(names) - len(players)
    return sum(
        (-1) ** len(players - known) * value / math.comb(n_others, len(known - players))
        for known, value in worths.items()
    ) / (n_others + 1)


@pytest.mark.parametrize("family", ADDITIVE, ids=lambda family: family.name)
def test_every_family_gives_shapley_values(family):
    table = family.table(200, n_classes=3)
    model = family.sampling(n_jobs=1).fit(table, "y")
    names, rows = list(model.feature_names_in_), table[[0, 1, 7]]
    trees = [tree.to_dicts() for tree in model.trees_to_frame().partition_by("tree")]
    values = np.atleast_3d(model.shap_values(rows))
    pairs = model.shap_interaction_values(rows).reshape(3, 4, 4, -1)
    divisor = len(trees) if "Forest" in family.name else 1
    subsets = [frozenset(s) for size in range(5) for s in itertools.combinations(names, size)]
    for at, row in enumerate(rows.to_dicts()):
        worths = {known: np.zeros(values.shape[2]) for known in subsets}
        for known, nodes in itertools.product(subsets, trees):
            mean = worth(nodes, row, known) / divisor
            worths[known][nodes[0]["output"] :][: len(mean)] += mean
        for i, j in itertools.product(range(4), repeat=2):
            found = values[at, i] if i == j else 2 * pairs[at, i, j]
            wanted = shapley(worths, names, {names[i], names[j]})
            np.testing.assert_allclose(found, wanted, atol=1e-12)
    np.testing.assert_allclose(pairs.sum(axis=2), values, atol=1e-12)

    if hasattr(model, "decision_function"):
        assert_adds_up(model, table, model.decision_function(table))
    else:
        assert_adds_up(
            model, table, (model.predict_proba if family.classifies else model.predict)(table)
        )


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_of_the_booster_explains_its_raw_score(mode):
    table = MODES[mode].table(200)
    model = MODES[mode].fit(MODES[mode].booster(), table).model_
    assert_adds_up(model, table.select(model.feature_names_in_), model.predict_raw(table))


def test_shapes_with_and_without_rows():
    for n_classes, outputs in (2, ()), (3, (3,)):
        table = BOOSTER_CLASSIFIER.table(n_classes=n_classes)
        model = BOOSTER_CLASSIFIER.plain().fit(table, "y")
        assert np.shape(model.expected_value_) == outputs
        for n in 0, 1, 33:
            assert model.shap_values(table[:n]).shape == (n, 4, *outputs)
            assert model.shap_interaction_values(table[:n]).shape == (n, 4, 4, *outputs)


def test_a_single_leaf_credits_nothing():
    X = np.arange(8.0).reshape(4, 2)
    tree = hb.DecisionTreeRegressor().fit(X, [1, 2, 3, 6])
    assert tree.expected_value_ == 3
    assert not tree.shap_values(X).any() and not tree.shap_interaction_values(X).any()


def test_symmetric_trees_with_empty_nodes_explain_new_rows():
    X, y = BOOSTER_REGRESSOR.numeric(30)
    model = BOOSTER_REGRESSOR.plain(grow_policy="symmetric", max_depth=7).fit(X, y)
    assert (model.trees_to_frame()["cover"] == 0).any()
    new, _ = BOOSTER_REGRESSOR.numeric(seed=1)
    assert_adds_up(model, new, model.predict(new))
    assert np.isfinite(model.shap_interaction_values(new)).all()


def test_deep_forests_with_very_uneven_weights_add_up():
    rng = np.random.default_rng(0)
    X = (rng.random((600, 80)) < 0.02).astype(float)
    y, weights = rng.lognormal(sigma=3, size=600), 10 ** rng.uniform(-4, 4, size=600)
    forest = FOREST_REGRESSOR.exact(max_features=None).fit(X, y, sample_weight=weights)
    assert forest.trees_to_frame()["depth"].max() > 30
    assert_adds_up(forest, X, forest.predict(X))


def test_an_unseen_level_is_explained_as_a_missing_value():
    table = BOOSTER_REGRESSOR.table()
    model = BOOSTER_REGRESSOR.plain().fit(table, "y")
    unseen, missing = (table.with_columns(few=pl.lit(level, pl.String)) for level in ("new", None))
    with pytest.warns(UserWarning, match="'few' has a level"):
        np.testing.assert_array_equal(model.shap_values(unseen), model.shap_values(missing))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_rows_equal_their_dense_copy(form):
    X, y = BOOSTER_REGRESSOR.numeric(columns=30)
    X[np.abs(X) < 1], X[::11, 0], X[:, 5] = 0, np.nan, 0
    model = BOOSTER_REGRESSOR.plain().fit(form(X), y)
    for method in model.shap_values, model.shap_interaction_values:
        np.testing.assert_array_equal(method(form(X)), method(X))
    assert_adds_up(model, form(X), model.predict(X))


def test_early_stopping_explains_the_best_round():
    (X, y), held_out = BOOSTER_REGRESSOR.numeric(), BOOSTER_REGRESSOR.numeric(seed=1)
    model = hb.BoosterRegressor(n_estimators=200, early_stopping_rounds=5)
    model.fit(X, y, eval_set=[held_out])
    best = hb.BoosterRegressor(n_estimators=model.best_iteration_ + 1).fit(X, y)
    assert model.best_iteration_ < 190
    np.testing.assert_array_equal(model.shap_values(X), best.shap_values(X))
    assert model.expected_value_ == best.expected_value_


def test_a_median_and_an_unfitted_model_are_refused():
    X, y = BOOSTER_REGRESSOR.numeric()
    model = hb.AdaBoostRegressor(n_estimators=3).fit(X, y)
    for method in model.shap_values, model.shap_interaction_values:
        with pytest.raises(ValueError, match="weighted median .* Use partial_dependence"):
            method(X)
    with pytest.raises(AttributeError, match="weighted median"):
        _ = model.expected_value_
    with pytest.raises(NotFittedError):
        hb.BoosterRegressor().shap_values(X)


def test_a_result_too_large_is_a_memory_error():
    X, y = BOOSTER_REGRESSOR.numeric(20, columns=3000)
    model = BOOSTER_REGRESSOR.plain(n_estimators=1).fit(X, y)
    for n_rows in 10**7, 10**8:
        with pytest.raises(MemoryError):
            model.shap_interaction_values(np.broadcast_to(X[0], (n_rows, 3000)))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model with several groups of trees, and its rows."""
    folder, table = tmp_path_factory.mktemp("shap"), BOOSTER_REGRESSOR.table(2000)
    X = table.drop("y").with_columns(pl.col("few", "many").rank("dense")).to_numpy()
    forest = hb.RandomForestRegressor(n_estimators=30, categorical_features=[2, 3])
    forest.fit(X, table["y"]).save(folder / "model")
    np.save(folder / "X.npy", X[:70])
    return folder, forest.model_, X[:70]


def test_threads_and_batches_change_no_bit(saved):
    _, model, X = saved
    for method in model.shap_values, model.shap_interaction_values:
        whole = method(X, n_jobs=1)
        np.testing.assert_array_equal(method(X, n_jobs=3), whole)
        parts = [method(part) for part in np.split(X, [1, 4, 14, 31])]
        np.testing.assert_array_equal(np.concatenate(parts), whole)


@pytest.mark.parametrize("level", ["avx2", "portable"])
def test_the_instruction_set_changes_no_bit(saved, level):
    folder, model, X = saved
    code = """
        import sys, numpy as np, hornbeam as hb
        model, X = hb.Model.load(sys.argv[1] + "/model"), np.load(sys.argv[1] + "/X.npy")
        print((model.shap_values(X).tobytes() + model.shap_interaction_values(X).tobytes()).hex())
    """
    wanted = model.shap_values(X).tobytes() + model.shap_interaction_values(X).tobytes()
    assert bytes.fromhex(run_python(code, folder, HORNBEAM_SIMD=level)) == wanted


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_an_explanation(saved):
    code = """
        import signal, sys, numpy as np, hornbeam as hb
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model, X = hb.Model.load(sys.argv[1] + "/model"), np.load(sys.argv[1] + "/X.npy")
        before = model.shap_values(X)
        try:
            print("started", flush=True)
            model.shap_values(np.broadcast_to(X[0], (30_000_000, 4)), n_jobs=1)
        except KeyboardInterrupt:
            print((model.shap_values(X) == before).all())
    """
    process = start_python(code, saved[0])
    assert process.stdout.readline() == "started\n"
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert finish(process) == "True"
