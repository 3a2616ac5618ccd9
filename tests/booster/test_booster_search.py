"""The booster's ways of growing a tree: constraints, orders of growth, shared splits and cuts."""

import numpy as np
import polars as pl
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import Version

import hornbeam as hb

SHAPES = [
    {},
    {"tree_method": "approx"},
    {"tree_method": "exact"},
    {"grow_policy": "lossguide", "max_leaves": 12},
    {"grow_policy": "symmetric"},
]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def coarse_data(rows=600, columns=5, seed=0):
    """Few enough values that every library keeps them all."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 20, size=(rows, columns)).astype(float)
    y = X[:, 0] / 5 + np.sin(X[:, 1]) * X[:, 2] / 8 - X[:, 3] / 9 + rng.normal(size=rows)
    return X, y


def splits(model):
    return model.trees_to_frame().filter(pl.col("feature").is_not_null())


def similarity(gradients, penalty=1.0):
    """For squared error, summed over the outputs."""
    return np.sum(np.sum(gradients, axis=0) ** 2) / (len(gradients) + penalty)


def best_shared_split(X, gradients, nodes):
    """The most that one split, made in each of the nodes, can gain."""

    def gain(goes_left):
        sides = [(gradients[node & goes_left], gradients[node & ~goes_left]) for node in nodes]
        return sum(
            similarity(left) + similarity(right) - similarity(np.concatenate([left, right]))
            for left, right in sides
            if len(left) and len(right)
        )

    below = [x < cut for x in X.T for cut in [*np.unique(x[~np.isnan(x)]), np.inf]]
    nulls = [np.isnan(x) for x in X.T for _ in [*np.unique(x[~np.isnan(x)]), np.inf]]
    return max(max(gain(mask), gain(mask | null)) for mask, null in zip(below, nulls, strict=True))


@pytest.mark.parametrize(
    "extra",
    [
        {"monotone_constraints": (1, 0, 0, -1, 1)},
        {"interaction_constraints": [[0, 1], [1, 2, 3]]},
        {"max_delta_step": 0.7},
        {"max_delta_step": 0.7, "reg_alpha": 2.0, "monotone_constraints": (1, -1, 0, 0, 0)},
        {"reg_alpha": 2.0, "monotone_constraints": (1, -1, 0, 0, 0)},
        {"grow_policy": "lossguide", "max_leaves": 11},
        {"max_leaves": 11},
    ],
    ids=str,
)
def test_agrees_with_xgboost(extra):
    if "reg_alpha" in extra and Version(xgboost.__version__) < Version("3.4"):
        pytest.skip("this XGBoost leaves L1 out of a constrained split's gain")
    X, y = coarse_data()
    common = {"n_estimators": 5, "max_depth": 4, "min_child_weight": 20, "base_score": 0.5, **extra}
    ours = hb.BoosterRegressor(**common).fit(X, y)
    if "interaction_constraints" in common:
        common["interaction_constraints"] = str(common["interaction_constraints"])
    assert_allclose(ours.predict(X), xgboost.XGBRegressor(**common).fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_a_constrained_gain_is_the_fall_in_the_penalised_loss(tree_method):
    X, y = coarse_data()
    model = hb.BoosterRegressor(
        n_estimators=1, learning_rate=1, base_score=0, reg_alpha=9, tree_method=tree_method
    )
    model.set_params(monotone_constraints=(1, 1, -1, 0, 0)).fit(X, y)
    nodes, leaves = model.trees_to_frame().rows(named=True), model.apply(X)[:, 0]

    def rows_of(node):
        if node["left"] is None:
            return leaves == node["node"]
        return rows_of(nodes[node["left"]]) | rows_of(nodes[node["right"]])

    def loss(node):
        value = node["value"]
        return np.sum((y[rows_of(node)] - value) ** 2) + value**2 + 2 * 9 * abs(value)

    for node in splits(model).rows(named=True):
        fall = loss(node) - loss(nodes[node["left"]]) - loss(nodes[node["right"]])
        assert node["gain"] == pytest.approx(fall, abs=1e-6)


@each_shape
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    directions=st.lists(st.sampled_from([-1, 0, 1]), min_size=3, max_size=3),
    penalty=st.sampled_from([0.0, 1.0]),
    classify=st.booleans(),
)
def test_monotone_models_keep_their_constraints(shape, seed, directions, penalty, classify):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((300, 3)) < 0.1, np.nan, rng.normal(size=(300, 3)))
    y = np.nansum(np.sin(3 * X), axis=1) + rng.normal(size=300)
    family, y = (hb.BoosterClassifier, y > 0) if classify else (hb.BoosterRegressor, y)
    model = family(
        n_estimators=10, subsample=0.8, reg_lambda=penalty, monotone_constraints=directions, **shape
    ).fit(X, y, rng.random(300) * 3)
    grid = np.concatenate([[-np.inf], np.linspace(-3, 3, 100), [np.inf]])
    for feature, direction in enumerate(directions):
        probes = X[:40].repeat(len(grid), axis=0)
        probes[:, feature] = np.tile(grid, 40)
        curves = model.model_.predict_raw(probes).reshape(40, -1)
        assert (direction * np.diff(curves) >= 0).all()


@each_shape
def test_no_path_mixes_two_groups(shape):
    X, y = coarse_data()
    table = pl.DataFrame(X, schema=list("abcde"))
    groups = [["a", "b"], ["b", "c", "d"]]
    model = hb.BoosterRegressor(n_estimators=20, interaction_constraints=groups, **shape)
    paths = {}
    for node in splits(model.fit(table, y)).iter_rows(named=True):
        path = paths.get((node["tree"], node["node"]), set()) | {node["feature"]}
        paths[node["tree"], node["left"]] = paths[node["tree"], node["right"]] = path
    assert all(len(path) == 1 or any(path <= set(g) for g in groups) for path in paths.values())
    assert max(map(len, paths.values())) == 3


def test_a_symmetric_level_takes_the_split_of_most_total_gain():
    X, y = coarse_data(300, 4)
    X[::7, 1] = np.nan
    one_tree = {"n_estimators": 1, "base_score": 0, "grow_policy": "symmetric"}
    nodes = [np.ones(300, dtype=bool)]
    for depth in range(4):
        model = hb.BoosterRegressor(max_depth=depth + 1, **one_tree).fit(X, y)
        level = splits(model).filter(depth=depth)
        assert len(level) == 2**depth
        assert level.select("feature", "threshold", "missing_left").n_unique() == 1
        leaves = model.apply(X)[:, 0]
        children = [leaves == leaf for leaf in np.unique(leaves)]
        gained = sum(similarity(y[n]) for n in children) - sum(similarity(y[n]) for n in nodes)
        assert gained == pytest.approx(best_shared_split(X, y, nodes), rel=1e-5)
        nodes = children
    means = sum(node * y[node].sum() / (node.sum() + 1) for node in nodes)
    assert_allclose(model.predict(X), 0.3 * means, rtol=1e-9)


def test_an_empty_symmetric_leaf_takes_its_parents_value():
    X, y = [[0, 0], [1, 0], [1, 1]], [0, 10, 14]
    model = hb.BoosterRegressor(
        n_estimators=1, learning_rate=1, reg_lambda=0, max_depth=2, grow_policy="symmetric"
    )
    assert_allclose(model.fit(X, y).predict([*X, [0, 1]]), [0, 10, 14, 0], atol=1e-12)


def test_gamma_prunes_a_symmetric_tree_by_whole_levels():
    X, y = coarse_data()
    one_tree = {"n_estimators": 1, "max_depth": 4, "grow_policy": "symmetric"}
    whole = splits(hb.BoosterRegressor(**one_tree).fit(X, y))
    last = whole.filter(depth=3)["gain"].sum()
    assert whole.filter(depth=2)["gain"].sum() > 1.01 * last
    for gamma, n_splits in [(0.99 * last, 15), (1.01 * last, 7)]:
        assert len(splits(hb.BoosterRegressor(gamma=gamma, **one_tree).fit(X, y))) == n_splits


def test_a_vector_leaf_tree_takes_the_split_of_most_gain_over_its_outputs():
    X, y = coarse_data(300, 4)
    X[::7, 1] = np.nan
    Y = np.column_stack([y, 1000 * (X[:, 2] > 12) * (X[:, 3] < 9) + y, -y / 50])
    Y -= Y.mean(axis=0)
    model = hb.BoosterRegressor(n_estimators=1, max_depth=1, multi_strategy="multi_output_tree")
    left = model.fit(X, Y).apply(X)[:, 0] == 1
    assert model.model_.n_trees == 1
    best = best_shared_split(X, Y, [np.ones(300, dtype=bool)])
    assert splits(model)["gain"][0] == pytest.approx(best, rel=1e-6)
    assert_allclose(model.predict(X)[left][0], 0.3 * Y[left].sum(axis=0) / (left.sum() + 1))


@pytest.mark.parametrize(
    "shape",
    [
        {"grow_policy": "symmetric"},
        {"multi_strategy": "multi_output_tree"},
        {"grow_policy": "symmetric", "multi_strategy": "multi_output_tree"},
    ],
    ids=str,
)
def test_shared_splits_find_subsets_of_levels(shape):
    levels = np.arange(1200) % 24
    table = pl.DataFrame({"level": levels}).cast(pl.String).with_columns(y=levels * 7 % 3)
    table = table.with_columns(pl.col("level").replace("5", None))
    model = hb.BoosterClassifier(n_estimators=3, max_depth=2, **shape).fit(table, "y")
    assert_array_equal(model.predict(table), table["y"])


def test_approx_cuts_each_tree_at_quantiles_of_its_hessians():
    x = np.arange(195.0)
    weights = np.where(x < 45, 10.0, 1.0)
    model = hb.BoosterRegressor(n_estimators=1, tree_method="approx", max_bin=4, reg_lambda=0)
    # A quarter of the weight is 150: 15 heavy rows, or all the light ones.
    assert sorted(splits(model.fit(x[:, None], x, weights))["threshold"]) == [14.5, 29.5, 44.5]

    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 1))
    model = hb.BoosterClassifier(n_estimators=30, tree_method="approx", max_bin=8)
    found = splits(model.fit(X, 8 * X[:, 0] + rng.logistic(size=5000) > 0))
    assert found.group_by("tree").agg(pl.col("threshold").n_unique())["threshold"].max() == 7
    # Once the sure rows are fitted, their Hessians fade and the cuts gather at the boundary.
    # The eighths of a normal column have one cut this close to it.
    near = found.filter(pl.col("threshold").abs() < 0.25)
    assert near.filter(tree=0)["threshold"].n_unique() == 1
    assert near.filter(tree=29)["threshold"].n_unique() >= 4


@pytest.mark.parametrize("shape", [*SHAPES[:2], *SHAPES[3:]], ids=str)
def test_sparse_panels_give_the_trees_of_dense_ones(shape):
    rng = np.random.default_rng(1)
    X = np.where(rng.random((4000, 60)) < 0.05, rng.normal(size=(4000, 60)), 0)
    X[:, 1::3] = np.where(X[:, 1::3] == 0, np.nan, X[:, 1::3])
    X[::50, ::3] = np.nan
    y = np.nansum(X[:, :9], axis=1) + np.isnan(X[:, 0]) + rng.normal(size=4000) / 9
    model = hb.BoosterRegressor(n_estimators=5, **shape)
    from_sparse = model.fit(X, y).trees_to_frame()
    # Rows of no weight change no tree, but they fill the columns, which are then stored densely.
    filled = np.vstack([X, rng.normal(size=X.shape)])
    assert (
        model.fit(filled, np.tile(y, 2), np.arange(8000) < 4000)
        .trees_to_frame()
        .equals(from_sparse)
    )
