"""Settings under which no split is possible are an error that names the setting."""

import numpy as np
import polars as pl
import pytest

import hornbeam as hb

X = np.random.default_rng(0).normal(size=(200, 2))
Y, LIGHT = X[:, 0], np.full(200, 1 / 200)
COUNTING_ROWS = [
    hb.DecisionTreeRegressor,
    hb.AdaBoostRegressor,
    hb.GradientBoostingRegressor,
    hb.RandomForestRegressor,
]


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        (hb.BoosterRegressor(n_estimators=3), Y, LIGHT),
        (hb.BoosterRegressor(n_estimators=3, tree_method="exact"), Y, LIGHT),
        (hb.BoosterRegressor(n_estimators=3, grow_policy="symmetric"), Y, LIGHT),
        (hb.BoosterRegressor(n_estimators=3, objective="poisson"), 1e-6 * np.exp(Y), None),
        (hb.BoosterRegressor(n_estimators=3, min_child_weight=101), Y, None),
        (hb.BoosterRegressor(min_child_weight=500), Y, None),
        (hb.BoosterClassifier(n_estimators=3), np.digitize(Y, [-1, 1]), LIGHT),
    ],
)
def test_the_booster_names_min_child_weight(model, y, weights):
    with pytest.raises(ValueError, match="min_child_weight=.* allows no split"):
        model.fit(X, y, weights)


def test_so_does_a_fit_on_shards(tmp_path):
    table = pl.DataFrame({"x": X[:, 0], "y": Y, "w": LIGHT})
    data = hb.Dataset(table, y="y", sample_weight="w", directories=[tmp_path / "shards"])
    with pytest.raises(ValueError, match="min_child_weight=1 .* together have 1"):
        hb.BoosterRegressor(n_estimators=3).fit(data)


def test_a_constant_booster_may_be_right():
    booster = hb.BoosterRegressor(n_estimators=3)
    booster.fit(X, np.ones(200), LIGHT)
    booster.fit(X[:5], Y[:5], LIGHT[:5])
    booster.fit(np.zeros((200, 1)), Y)
    booster.fit(X, Y, LIGHT, init_model=hb.BoosterRegressor(n_estimators=0).fit(X, Y, LIGHT))
    hb.BoosterRegressor(n_estimators=3, objective="poisson").fit(X, np.zeros(200))
    for positives in (Y.max() == Y, Y.max() > Y):
        hb.BoosterClassifier(n_estimators=3).fit(X, positives)
    hb.BoosterRegressor(n_estimators=3, gamma=1e9).fit(X, Y)
    assert hb.BoosterRegressor().fit(X, Y, LIGHT).score(X, Y) > 0.9


@pytest.mark.parametrize("family", COUNTING_ROWS)
def test_the_others_name_their_limits_on_rows(family):
    with pytest.raises(ValueError, match="min_samples_leaf=101 allows no split: one needs 202"):
        family(min_samples_leaf=101).fit(X, Y)
    if "min_samples_split" in family().get_params():
        with pytest.raises(ValueError, match="min_samples_split=201 allows no split"):
            family(min_samples_split=201).fit(X, Y)
    family(min_samples_leaf=101).fit(X, np.ones(200))
    family(min_samples_leaf=101).fit(X[:5], Y[:5])
    assert family().fit(X, Y, LIGHT).score(X, Y) > 0.9


def test_the_limits_apply_to_the_rows_that_a_tree_draws():
    with pytest.raises(ValueError, match="min_samples_leaf=80"):
        hb.RandomForestRegressor(5, min_samples_leaf=80).fit(X, Y)


@pytest.mark.parametrize("settings", [{"cp": 1}, {"max_depth": 0}])
def test_a_tree_may_ask_for_the_root(settings):
    assert hb.DecisionTreeRegressor(min_samples_leaf=101, **settings).fit(X, Y).n_leaves_ == 1
