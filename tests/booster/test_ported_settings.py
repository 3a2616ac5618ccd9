"""The booster's settings that come from XGBoost's and LightGBM's scripts."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import cross_val_score

import hornbeam as hb
from hornbeam._shards import size

R = hb.BoosterRegressor
RNG = np.random.default_rng(0)
X = np.round(RNG.normal(size=(600, 4)) * 3)
Y = X[:, 0] + X[:, 1] * (X[:, 2] > 0) + 3 * RNG.normal(size=600)


@pytest.mark.parametrize("subsample", [1, 0.5])
def test_no_leaf_has_fewer_rows_than_min_child_samples(subsample):
    model = R(n_estimators=20, min_child_samples=17, subsample=subsample).fit(X, Y)
    assert model.trees_to_frame()["rows"].min() == 17


@pytest.mark.parametrize(
    "settings", [{}, {"subsample": 0.5}, {"grow_policy": "lossguide", "max_leaves": 9}]
)
@pytest.mark.parametrize("limit", ["1kB", "1GB"])
def test_min_child_samples_gives_the_same_trees_from_shards(settings, limit):
    rows, y = np.tile(X, (250, 1)), np.tile(Y > 1, 250)
    weights = np.arange(len(y)) % 7
    model = hb.BoosterClassifier(n_estimators=3, min_child_samples=4000, **settings)
    expected = model.fit(rows, y, weights).trees_to_frame()
    model.set_params(memory_limit=limit).fit(hb.Dataset(rows, y, weights))
    assert model.trees_to_frame().equals(expected)


def test_a_booster_that_tunes_itself_keeps_to_min_child_samples():
    model = R(effort="quick", min_child_samples=40).fit(X, Y)
    assert model.trees_to_frame()["rows"].min() >= 40
    classes = np.digitize(Y, np.quantile(Y, np.arange(1, 30) / 30))
    model = hb.BoosterClassifier(effort="quick", min_child_samples=40).fit(X, classes)
    assert model.settings_["multi_strategy"] == "one_output_per_tree"


def test_a_schedule_is_one_fit_after_another(tmp_path):
    first = R(n_estimators=2, learning_rate=0.5).fit(X, Y)
    expected = R(n_estimators=1, learning_rate=0.1).fit(X, Y, init_model=first).predict(X)
    rates = [0.5, 0.5, 0.1]
    for schedule in (rates, rates.__getitem__):
        model = R(n_estimators=3, learning_rate=schedule).fit(X, Y)
        assert_array_equal(model.predict(X), expected)
        model.save(tmp_path / "model")
        assert hb.load(tmp_path / "model").settings_["learning_rate"] == rates
    for schedule in ([0.1], rates.__getitem__):
        model = R(n_estimators=1, learning_rate=schedule).fit(X, Y, init_model=first)
        assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("stage", ["tree", "level", "node"])
def test_features_are_drawn_by_their_weights(stage):
    settings = {f"colsample_by{stage}": 0.25, "learning_rate": 1e-6, "max_depth": 1}
    model = R(n_estimators=600, feature_weights=[1, 3, 0, 2], **settings).fit(X, Y)
    features = model.trees_to_frame()["feature"].drop_nulls().to_list()
    shares = [features.count(name) / 600 for name in model.model_._schema.names]
    assert shares[2] == 0
    assert_allclose(shares, np.array([1, 3, 0, 2]) / 6, atol=0.06)


def test_rounds_share_a_draw_of_the_rows():
    nodes = R(n_estimators=6, subsample=0.5, subsample_freq=3).fit(X, Y).trees_to_frame()
    rows = nodes.filter(node=0)["rows"].to_list()
    assert rows == [rows[0]] * 3 + [rows[3]] * 3
    assert rows[0] != rows[3]


def test_shares_are_fitted_as_in_xgboost():
    settings, y = {"n_estimators": 5, "max_depth": 3, "objective": "reg:logistic"}, expit(Y / 3)
    expected = xgboost.XGBRegressor(**settings).fit(X, y).predict(X)
    assert_allclose(R(**settings).fit(X, y).predict(X), expected, atol=1e-5)
    assert R(objective="logistic", effort="quick").fit(X, y).score(X, y) > 0.4


def test_early_stopping_holds_rows_out_and_refits(capsys):
    model = R(n_estimators=300, early_stopping_rounds=5, log_every=4).fit(X, Y)
    curve = model.evals_result_["validation_0"]["rmse"]
    assert len(curve) - 6 == model.best_iteration_ == np.argmin(curve) == model.model_.n_trees - 1
    lines = [f"[{at}]\tvalidation_0-rmse:{curve[at]:.5f}" for at in range(0, len(curve), 4)]
    assert capsys.readouterr().out.splitlines() == lines
    assert_array_equal(R(**model.settings_).fit(X, Y).predict(X), model.predict(X))
    classifier = hb.BoosterClassifier(n_estimators=300, early_stopping_rounds=5)
    assert cross_val_score(classifier, X, Y > 0, cv=2).min() > 0.6
    ranker = hb.BoosterRanker(n_estimators=300, early_stopping_rounds=3)
    assert ranker.fit(X, Y > 0, groups=np.arange(600) // 10).best_iteration_ < 100


def test_the_derived_columns_of_a_large_table_do_not_see_the_rows_held_out(monkeypatch):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(1500, 300))
    y = wide.sum(axis=1) / 17 + rng.normal(size=1500)
    linear = [["linear", *range(300)]]
    model = R(n_estimators=30, max_depth=2, early_stopping_rounds=5, derived_columns=linear)
    unsampled = model.fit(wide, y).best_score_
    monkeypatch.setattr(size, "_MOST_ROWS", 1490)
    assert model.fit(wide, y).best_score_ == pytest.approx(unsampled, rel=0.03)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_an_imported_model_is_continued(library):
    kinds = pd.Categorical.from_codes(np.digitize(X[:, 0], [-2, 0, 2]), list("dbca"))
    table = pd.DataFrame(np.where(X > 5, np.nan, X)[:, 1:]).add_prefix("x ").assign(kind=kinds)
    if library == "xgboost":
        source = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(table, Y)
    else:
        table = table.rename(columns=lambda name: name.replace(" ", ""))
        source = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(table, Y)
    first, settings = source.predict(table), {"n_estimators": 3, "max_depth": 2}
    imported = getattr(hb.Model, f"from_{library}")(source)
    model = R(**settings).fit(table, Y, init_model=imported, eval_set=[(table, Y)])
    rest = R(**settings, base_score=0).fit(table, Y - first).predict(table)
    assert_allclose(model.predict(table), first + rest, atol=1e-4)
    loss = np.sqrt(np.mean((first + rest - Y) ** 2))
    assert model.evals_result_["validation_0"]["rmse"][-1] == pytest.approx(loss, rel=1e-5)


def test_a_model_from_xgboost_is_continued_on_sparse_rows():
    imported = hb.Model.from_xgboost(xgboost.XGBRegressor(n_estimators=1).fit(X, Y))
    found, expected = (
        R(n_estimators=2).fit(rows, Y, init_model=imported, eval_set=[(rows, Y)]).evals_result_
        for rows in (sparse.csr_matrix(X), np.where(X == 0, np.nan, X))
    )
    assert found == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_estimators": None, "learning_rate": [0.1]}, "needs n_estimators"),
        ({"min_child_samples": 5, "grow_policy": "symmetric"}, "does not apply"),
        ({"learning_rate": [0.1]}, "1 rates for 2 rounds"),
        ({"learning_rate": lambda at: -1}, r"learning_rate\(0\) must be"),
        ({"feature_weights": [1, 2]}, "2 weights for 4 features"),
        ({"feature_weights": [0] * 4}, "0 for every feature"),
        ({"subsample_freq": 2}, "needs subsample"),
        ({"objective": "logistic"}, "shares from 0 to 1"),
    ],
)
def test_what_cannot_apply_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        R(**{"n_estimators": 2} | settings).fit(X, Y)
