"""Random forests, against plain NumPy twins and scikit-learn."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn import ensemble
from sklearn.metrics import r2_score
from support import FOREST_CLASSIFIER, FOREST_REGRESSOR, FORESTS, saved_bytes, scores

import hornbeam as hb
from hornbeam import _core

both = pytest.mark.parametrize("kind", FORESTS, ids=lambda family: family.name)


def bootstrap_of(forest, n_rows, weights=None, groups=None):
    units = np.arange(n_rows) if groups is None else groups
    draws = len(np.unique(units if weights is None else units[weights > 0]))
    sampling = {"seed": forest.random_state, "draws": draws, "replace": True}
    codes = None if groups is None else groups.astype(np.uint32)
    return _core.Bootstrap(json.dumps(sampling), n_rows, weights, codes, None)


def counts(forest, n_rows, weights=None):
    """Each row's weight in each tree of a default bootstrap: (rows, trees)."""
    bootstrap = bootstrap_of(forest, n_rows, weights)
    return np.column_stack([bootstrap.weights(tree) for tree in range(forest.n_estimators)])


def votes(forest, X):
    """Each tree's unweighted prediction: (rows, trees, outputs)."""
    trees = forest.trees_to_frame().partition_by("tree", maintain_order=True)
    values = [np.array(tree["value"].to_list()).reshape(len(tree), -1) for tree in trees]
    found = np.stack([own[at] for own, at in zip(values, forest.apply(X).T, strict=True)], axis=1)
    return found / (forest.tree_weights_ * len(trees))[:, None]


def errors(kind, predictions, y):
    return predictions.argmax(-1) != y if kind.classifies else (predictions[..., 0] - y) ** 2


def brier(kind, predictions, y):
    truth = np.eye(2)[y] if kind.classifies else y[:, None]
    return np.mean(np.sum((predictions.reshape(len(y), -1) - truth) ** 2, axis=1))


@both
def test_loss_is_as_good_as_scikit_learns(kind):
    (X, y), (X_new, y_new) = kind.numeric(1500, 6), kind.numeric(3000, 6, seed=1)
    settings = {"n_estimators": 100, "max_features": 2, "min_samples_leaf": 3}
    ours = kind.estimator(**settings, oob_score=True).fit(X, y)
    theirs = getattr(ensemble, kind.name)(**settings, random_state=0).fit(X, y)
    assert brier(kind, scores(ours, X_new), y_new) < 1.03 * brier(
        kind, scores(theirs, X_new), y_new
    )
    held_out = errors(kind, scores(ours, X_new).reshape(3000, -1), y_new).mean()
    assert ours.oob_error_ == pytest.approx(held_out, rel=0.15)


def test_leaves_are_the_weighted_means_of_the_drawn_rows():
    X, y = FOREST_REGRESSOR.numeric()
    weights = np.arange(400.0) % 3
    forest = hb.RandomForestRegressor(5).fit(X, y, weights)
    drawn = counts(forest, 400, weights)
    for own, leaves, found in zip(drawn.T, forest.apply(X).T, votes(forest, X).T[0], strict=True):
        assert_allclose(
            found, np.bincount(leaves, own * y)[leaves] / np.bincount(leaves, own)[leaves]
        )
        assert np.bincount(leaves, own > 0)[leaves].min() >= 5


@both
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("tree_weights", ["equal", "accuracy"])
def test_out_of_bag_results_use_only_trees_that_left_the_row_out(kind, grouped, tree_weights):
    X, y = kind.numeric()
    weights, groups = np.arange(400.0) % 3, np.arange(400) // 4 if grouped else None
    forest = kind.estimator(6, oob_score=True, tree_weights=tree_weights, min_samples_leaf=9)
    forest.fit(X, y, weights, groups=groups)
    bootstrap = bootstrap_of(forest, 400, weights, groups)
    left_out = [np.isin(np.arange(400), bootstrap.out_of_bag(tree)) for tree in range(6)]
    say = np.column_stack(left_out) * forest.tree_weights_
    with np.errstate(invalid="ignore"):
        staged = np.cumsum(say[..., None] * votes(forest, X), 1) / np.cumsum(say, 1)[..., None]
    assert_allclose(forest.oob_prediction_.reshape(400, -1), staged[:, -1])
    scored = ~np.isnan(staged[..., 0]) * weights[:, None]
    curve = np.nansum(errors(kind, staged, y[:, None]) * scored, axis=0) / scored.sum(axis=0)
    assert_allclose(forest.oob_curve_, curve)
    assert forest.oob_error_ == forest.oob_curve_[-1]


def test_rows_never_left_out_are_nan_and_not_scored():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 2)), 100 + rng.normal(size=20)
    forest = hb.RandomForestRegressor(1, oob_score=True).fit(X, y)
    out = counts(forest, 20)[:, 0] == 0
    assert_array_equal(np.isnan(forest.oob_prediction_), ~out)
    assert forest.oob_error_ == pytest.approx(np.mean((forest.predict(X) - y)[out] ** 2))
    assert forest.oob_score_ == pytest.approx(r2_score(y[out], forest.predict(X)[out]))
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_error_")


def test_groups_keep_the_out_of_bag_error_honest():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 6
    X, y = rng.normal(size=(100, 3))[groups], rng.integers(2, size=100)[groups]
    X += rng.normal(0, 1e-3, X.shape)  # Exact copies need no groups.
    forest = hb.RandomForestClassifier(50, oob_score=True)
    assert forest.fit(X, y).oob_error_ < 0.05
    assert forest.fit(X, y, groups=[f"g{group}" for group in groups]).oob_error_ > 0.35


@pytest.mark.parametrize(("max_samples", "rows"), [(None, 400), (0.29, 116), (7, 7), (1e-9, 1)])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_max_samples(bootstrap, max_samples, rows):
    forest = hb.RandomForestRegressor(3, bootstrap=bootstrap, max_samples=max_samples)
    roots = forest.fit(*FOREST_REGRESSOR.numeric()).trees_to_frame().filter(node=0)
    assert roots["cover"].to_list() == [rows] * 3
    assert bootstrap or roots["rows"].to_list() == [rows] * 3


@both
def test_rows_of_no_weight_are_as_if_dropped(kind):
    X, y = kind.numeric()
    X, kept = np.sign(X), np.arange(400) % 3 > 0
    weighted, dropped = kind.estimator(9).fit(X, y, kept), kind.estimator(9).fit(X[kept], y[kept])
    assert_array_equal(scores(weighted, X), scores(dropped, X))


@both
def test_weights_are_repeated_rows_without_sampling(kind):
    (X, y), weights = kind.numeric(600), np.array([3, 1, 0] * 200)
    weighted = kind.plain(max_depth=4, min_samples_leaf=1).fit(X, y, weights)
    repeated = kind.plain(max_depth=4, min_samples_leaf=1).fit(
        X.repeat(weights, axis=0), y.repeat(weights)
    )
    assert_allclose(scores(weighted, X), scores(repeated, X), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("setting", "count"), [(1 / 3, 10), ("sqrt", 5), ("log2", 4), (None, 30), (1.0, 30), (1, 1)]
)
def test_max_features(setting, count):
    forest = hb.RandomForestRegressor(1, max_features=setting)
    assert forest.fit(*FOREST_REGRESSOR.numeric(columns=30)).max_features_ == count


def test_out_of_bag_error_chooses_many_features_when_most_are_noise():
    X = np.random.default_rng(0).normal(size=(300, 24))
    tuned = hb.RandomForestRegressor(30, max_features="oob").fit(X, X[:, 0])
    refit = hb.RandomForestRegressor(30, max_features=tuned.max_features_).fit(X, X[:, 0])
    assert tuned.max_features_ == 24
    assert_array_equal(tuned.predict(X), refit.predict(X))
    assert (
        tuned.oob_error_ < hb.RandomForestRegressor(30, oob_score=True).fit(X, X[:, 0]).oob_error_
    )


def test_hard_voting_counts_the_votes_of_the_same_trees():
    X, y = FOREST_CLASSIFIER.numeric()
    soft = hb.RandomForestClassifier(11, max_depth=2).fit(X, y)
    hard = hb.RandomForestClassifier(11, max_depth=2, voting="hard").fit(X, y)
    assert_allclose(soft.predict_proba(X), votes(soft, X).mean(axis=1))
    assert_allclose(hard.predict_proba(X)[:, 1], votes(soft, X).argmax(axis=2).mean(axis=1))


def test_class_weight_sets_the_chances_of_the_bootstrap():
    forest = hb.RandomForestClassifier(200, class_weight={1: 4})
    forest.fit(np.zeros((400, 1)), np.arange(400) % 2)
    assert forest.trees_to_frame()["cover"].unique().to_list() == [400]
    assert_allclose(forest.predict_proba([[0]]), [[0.2, 0.8]], atol=0.005)


def test_class_weight_without_a_bootstrap_is_a_sample_weight():
    X, y = FOREST_CLASSIFIER.numeric()
    by_class = hb.RandomForestClassifier(5, bootstrap=False, class_weight={1: 4}).fit(X, y)
    by_row = hb.RandomForestClassifier(5, bootstrap=False).fit(X, y, 1 + 3 * y)
    assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))


@both
def test_accuracy_weights(kind):
    (X, y), (X_new, y_new) = kind.numeric(), kind.numeric(seed=1)
    forest = kind.estimator(8, tree_weights="accuracy").fit(X, y, eval_set=[(X_new, y_new)])
    error = errors(kind, votes(forest, X_new), y_new[:, None]).mean(axis=0)
    merit = 1 - error if kind.classifies else 1 / error
    assert_allclose(forest.tree_weights_, merit / merit.sum())


@both
def test_optimized_weights_reach_scipys_minimum(kind):
    (X, y), (X_new, y_new) = kind.numeric(), kind.numeric(seed=1)
    equal = kind.estimator(20, max_depth=2, max_features=1).fit(X, y)
    forest = kind.estimator(20, max_depth=2, max_features=1, tree_weights="optimized")
    forest.fit(X, y, eval_set=[(X_new, y_new)])
    own = votes(equal, X_new)
    least = minimize(
        lambda weights: brier(kind, np.einsum("rto,t->ro", own, weights), y_new),
        equal.tree_weights_,
        bounds=[(0, 1)] * 20,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    )
    assert forest.tree_weights_.min() >= 0
    assert forest.tree_weights_.sum() == pytest.approx(1)
    assert brier(kind, scores(forest, X_new), y_new) == pytest.approx(least.fun, rel=1e-3)


def test_weights_optimized_out_of_bag_lower_the_error():
    (X, y), (X_new, y_new) = FOREST_REGRESSOR.numeric(), FOREST_REGRESSOR.numeric(seed=1)
    equal, optimized = (
        hb.RandomForestRegressor(60, max_depth=2, oob_score=True, tree_weights=way).fit(X, y)
        for way in ("equal", "optimized")
    )
    assert optimized.oob_error_ < equal.oob_error_
    assert optimized.score(X_new, y_new) > equal.score(X_new, y_new)


@pytest.mark.parametrize("tree_weights", ["equal", "accuracy"])
def test_quantiles_are_those_of_meinshausens_weights(tree_weights):
    (X, y), (X_new, _) = FOREST_REGRESSOR.numeric(), FOREST_REGRESSOR.numeric(70, seed=1)
    weights, levels = np.arange(400.0) % 3, [0.9137, 0, 0.1013, 0.5003, 1]
    forest = hb.RandomForestRegressor(12, tree_weights=tree_weights).fit(X, y, weights)
    shared = forest.apply(X_new)[:, None] == forest.apply(X)
    say = shared * counts(forest, 400, weights)
    say = (say / say.sum(axis=1, keepdims=True)) @ forest.tree_weights_
    assert_allclose(say @ y, forest.predict(X_new))
    expected = [
        np.quantile(y[own > 0], levels, weights=own[own > 0], method="inverted_cdf") for own in say
    ]
    assert_array_equal(forest.predict_quantiles(X_new, levels), expected)
    assert_array_equal(forest.predict_quantiles(X_new, 0.5003), np.array(expected)[:, 3])
    assert forest.predict_quantiles(X_new[:0], levels).shape == (0, 5)


@pytest.mark.parametrize("q", [-0.1, [0.5, 50], np.nan, "median", [[0.5]], None])
def test_bad_quantile_levels(q):
    forest = hb.RandomForestRegressor(1).fit([[0], [1]], [0, 1])
    with pytest.raises((TypeError, ValueError), match="q must be"):
        forest.predict_quantiles([[0]], q)


@pytest.mark.parametrize("tree_weights", ["equal", "optimized"])
def test_permutation_importance_is_twice_the_variance_explained(tree_weights):
    X = np.random.default_rng(0).uniform(size=(2000, 3))
    y = 3 * X[:, 0] + X[:, 1]
    forest = hb.RandomForestRegressor(20, max_features=None, tree_weights=tree_weights).fit(X, y)
    report = forest.oob_permutation_importance(X, y)
    assert report["feature"].to_list() == ["x0", "x1", "x2"]
    assert_allclose(report["importance"], [18 / 12, 2 / 12, 0], rtol=0.07, atol=1e-3)


@both
def test_permutation_importance_refuses_other_rows(kind):
    table = kind.table()
    forest = kind.estimator(5).fit(table, "y")
    changed = table.with_columns(table["a"].clone().scatter(399, 0.5))
    for other in (
        table.reverse(),
        table.head(99),
        changed,
        table.with_columns(pl.col("y").reverse()),
    ):
        with pytest.raises(ValueError, match="not the 400 training rows"):
            forest.oob_permutation_importance(other, "y")
    with pytest.raises(ValueError, match="no tree has a row out of bag"):
        kind.estimator(2, bootstrap=False).fit(table, "y").oob_permutation_importance(table, "y")


@both
def test_every_result_survives_saving_and_any_thread_count(kind, tmp_path):
    table = kind.table().with_columns(w=np.arange(400) % 3, g=np.arange(400) // 2)
    forest, other = (
        kind.estimator(20, max_features="oob", tree_weights="optimized", n_jobs=n_jobs).fit(
            table, "y", "w", groups="g"
        )
        for n_jobs in (1, 3)
    )
    assert saved_bytes(forest, tmp_path) == saved_bytes(other, tmp_path)
    report = forest.oob_permutation_importance(table, "y")
    for copy in (other, hb.load(tmp_path / "bytes.hornbeam"), pickle.loads(pickle.dumps(forest))):
        for name in (
            "oob_prediction_",
            "oob_curve_",
            "oob_score_",
            "tree_weights_",
            "max_features_",
        ):
            assert_array_equal(getattr(copy, name), getattr(forest, name))
        assert copy.oob_permutation_importance(table, "y").equals(report)
        if not kind.classifies:
            assert_array_equal(
                copy.predict_quantiles(table, 0.3), forest.predict_quantiles(table, 0.3)
            )


def test_poisson_rates_follow_the_exposure():
    rng = np.random.default_rng(0)
    risky, years = rng.integers(2, size=4000), rng.uniform(0.1, 4, size=4000)
    table = pl.DataFrame(
        {"risky": risky, "years": years, "n": rng.poisson((1 + 2 * risky) * years)}
    )
    forest = hb.RandomForestRegressor(30, criterion="poisson", oob_score=True)
    rates = forest.fit(table, "n", exposure="years").predict(table, exposure=1)
    assert_allclose(rates, 1 + 2 * risky, rtol=0.05)
    assert_allclose(forest.predict(table, exposure=2), 2 * rates)
    assert_allclose(forest.oob_prediction_, forest.predict(table), rtol=0.05)
    with pytest.raises(ValueError, match="needs it to predict"):
        forest.predict(table.drop("years"))
    with pytest.raises(ValueError, match="fitted with exposure"):
        forest.predict_quantiles(table, 0.5)


def test_a_skewed_column_keeps_its_resolution():
    x = np.arange(20_000.0)[:, None] ** 3
    y = (np.arange(20_000) >= 19_990) * 1.0
    forest = hb.RandomForestRegressor(3, bootstrap=False).fit(x, y)
    assert_array_equal(forest.predict(x), y)


@both
def test_a_saved_forest_is_under_a_quarter_of_scikit_learns_pickle(kind, tmp_path):
    X, y = kind.numeric(5000, 9)
    X, forest = X.astype(np.float32), kind.estimator(40)
    theirs = getattr(ensemble, kind.name)(
        40, max_features=3, min_samples_leaf=forest.min_samples_leaf
    )
    assert len(saved_bytes(forest.fit(X, y), tmp_path)) < len(pickle.dumps(theirs.fit(X, y))) / 4


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"n_estimators": 0}, {}, "n_estimators must be"),
        ({"criterion": "gini"}, {}, "criterion must be"),
        ({"max_features": 5}, {}, "only 4 features"),
        ({"max_features": "auto"}, {}, "max_features must be"),
        ({"max_features": True}, {}, "max_features must be"),
        ({"max_samples": 401}, {}, "only 400 rows"),
        ({"max_samples": 3}, {"groups": np.arange(400) % 2}, "only 2 groups"),
        ({"bootstrap": "no"}, {}, "True or False"),
        ({"bootstrap": False, "oob_score": True}, {}, "oob_score=True needs rows"),
        ({"bootstrap": False, "max_features": "oob"}, {}, "'oob' needs rows"),
        ({"bootstrap": False, "tree_weights": "accuracy"}, {}, "without an eval_set needs"),
        ({}, {"eval_set": [FOREST_REGRESSOR.numeric()]}, "tree_weights is 'equal'"),
        ({}, {"exposure": np.ones(400)}, "only to counts"),
        ({"criterion": "poisson"}, {}, "negative"),
    ],
)
def test_settings_that_cannot_apply(settings, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hb.RandomForestRegressor(**settings).fit(*FOREST_REGRESSOR.numeric(), **arguments)
