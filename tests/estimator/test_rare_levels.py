"""Categories of many levels with few rows each: noise is passed over, and signal is used."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score
from support import saved_bytes

import hornbeam as hb

SETTINGS = {
    "DecisionTree": {},
    "AdaBoost": {"n_estimators": 20},
    "GradientBoosting": {"n_estimators": 40},
    "Bagging": {"n_estimators": 10},
    "RandomForest": {"n_estimators": 30},
}
each_family = pytest.mark.parametrize("family", SETTINGS)
N_TRAINING = 1500


def model(family, n_classes=0, **settings):
    kind = "Classifier" if n_classes else "Regressor"
    return getattr(hb, family + kind)(**SETTINGS[family] | settings)


def rows(levels, effect=0.0, n_classes=0):
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, len(levels)))
    y = x + effect * rng.normal(size=levels.max() + 1)[levels] + rng.normal(size=len(x)) / 2
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return pl.DataFrame({"level": [f"l{level}" for level in levels], "x": x, "z": z}), y


def score(estimator, table, y, chosen=slice(N_TRAINING), weights=None):
    estimator.fit(table[chosen], y[chosen], weights)
    return estimator.score(table[N_TRAINING:], y[N_TRAINING:])


def drawn(n_levels, power=0.0):
    chances = np.arange(1, n_levels + 1) ** -power
    return np.random.default_rng(0).choice(n_levels, 5000, p=chances / chances.sum())


@each_family
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "levels",
    [drawn(60), drawn(500), drawn(3000, 1.1), np.arange(5000) // 2],
    ids=["60", "500", "zipf", "pairs"],
)
def test_a_column_of_noise_costs_little(family, n_classes, levels):
    table, y = rows(levels, n_classes=n_classes)
    scored = partial(score, model(family, n_classes), y=y)
    assert scored(table) > scored(table.drop("level")) - 0.02


@each_family
@pytest.mark.parametrize("whole", [False, True])
def test_weights_are_no_evidence_for_a_level(family, whole):
    table, y = rows(drawn(400))
    weights = np.random.default_rng(2).lognormal(size=N_TRAINING)
    scored = partial(score, model(family), y=y, weights=np.ceil(weights) if whole else weights)
    assert scored(table) > scored(table.drop("level")) - 0.02


@each_family
@pytest.mark.parametrize("n_classes", [0, 2])
def test_nor_are_copies_of_a_row(family, n_classes):
    table, y = rows(np.arange(5000), n_classes=n_classes)
    chosen = np.repeat(np.arange(600), np.where(y[:600] > 0, 4, 1))
    scored = partial(score, model(family, n_classes), y=y, chosen=chosen)
    assert scored(table) > scored(table.drop("level")) - 0.02


@each_family
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_real_effect_is_used(family, n_classes):
    table, y = rows(drawn(100), 2, n_classes)
    scored = partial(score, model(family, n_classes), y=y)
    assert scored(table) > scored(table.drop("level")) + 0.1


@pytest.mark.parametrize("family", ["DecisionTree", "GradientBoosting"])
def test_a_level_of_most_rows_does_not_hide_the_others(family):
    levels = np.where(np.arange(5000) % 4, 100, drawn(100))
    effects = np.r_[np.tile([-2, 2], 50), 0]
    table, y = rows(levels)
    assert score(model(family), table, y + effects[levels]) > 0.65


@pytest.mark.parametrize("family", ["DecisionTree", "GradientBoosting", "RandomForest"])
def test_a_row_for_each_class_counts_by_its_weight(family):
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.1, 0.9, 80)
    cells = pl.DataFrame({"ad": [f"a{ad}" for ad in range(80)]})
    clicks = rng.binomial(200, rates)
    fitted = model(family, 2).fit(
        pl.concat([cells, cells]), np.repeat([1, 0], 80), np.r_[clicks, 200 - clicks]
    )
    assert r2_score(rates, fitted.predict_proba(cells)[:, 1]) > 0.7


@pytest.mark.parametrize(("n_classes", "least"), [(0, 0.75), (2, 0.8)])
def test_a_forest_learns_a_strong_effect_for_each_of_many_levels(n_classes, least):
    table, y = rows(np.arange(3000) % 150, effect=2.0, n_classes=n_classes)
    assert score(model("RandomForest", n_classes), table, y) > least


def test_equal_rows_are_evidence_when_only_the_level_tells_rows_apart():
    levels = np.arange(1000) % 50
    table = pl.DataFrame({"level": [f"l{level}" for level in levels], "flag": levels % 2})
    tree = hb.DecisionTreeRegressor(cp=0, min_samples_split=2).fit(table, levels)
    assert_allclose(tree.predict(table), levels)


def test_rare_missing_and_unseen_levels_go_together():
    labels = ["high"] * 300 + ["low"] * 300 + [f"rare{at}" for at in range(200)]
    y = np.random.default_rng(0).normal(size=800) + np.repeat([0.4, -0.4, 0], [300, 300, 200])
    tree = hb.DecisionTreeRegressor().fit(pl.DataFrame({"level": labels}), y)
    assert tree.n_leaves_ > 1
    assert len(set(tree.predict(pl.DataFrame({"level": [*labels[600:], None, "new"]})))) == 1


def test_a_gain_is_still_the_fall_in_impurity():
    nodes = hb.DecisionTreeRegressor(max_depth=1).fit(*rows(drawn(300), 2)).trees_to_frame()
    parent, left, right = nodes["cover"] * nodes["impurity"]
    assert nodes["feature"][0] == "level"
    assert nodes["gain"][0] == pytest.approx(parent - left - right)


@pytest.mark.parametrize(
    ("settings", "n_rows", "is_guarded"),
    [
        ({}, 300, True),
        ({"cp": 0.01}, 300, False),
        ({"cp": 0.01}, 301, True),
        ({"cp": 0.01, "guard_levels": True}, 300, True),
        ({"guard_levels": False}, 301, False),
    ],
)
def test_when_a_tree_divides_levels_as_rpart_does(settings, n_rows, is_guarded):
    table, y = rows(np.arange(n_rows) // 2)
    tree = hb.DecisionTreeRegressor(**settings).fit(table, y)
    assert (tree.feature_importances_[0] == 0) == is_guarded


@each_family
def test_threads_change_nothing(family, tmp_path):
    table, y = rows(drawn(1000, 1.0), 0.3)
    one, two = (saved_bytes(model(family, n_jobs=n).fit(table, y), tmp_path) for n in (1, 2))
    assert one == two
