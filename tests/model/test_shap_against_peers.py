"""SHAP values of XGBoost's own models, and explanations in the shap package's plots."""

import datetime as dt
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from matplotlib import pyplot
from scipy import sparse
from support import BOOSTER_CLASSIFIER, BOOSTER_REGRESSOR, FOREST_CLASSIFIER

import hornbeam as hb


def imported(peer, folder):
    peer.save_model(folder / "model.json")
    return hb.Model.from_xgboost(folder / "model.json")


@pytest.mark.parametrize("form", ["array", "sparse", "categories"])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_an_imported_model_has_xgboosts_values(form, n_classes, tmp_path):
    X, y = BOOSTER_REGRESSOR.numeric(500, columns=7)
    X = X.astype(np.float32)
    X[::5, 1] = np.nan
    if form == "sparse":
        X = sparse.csr_matrix(np.nan_to_num(X))
    elif form == "categories":
        X = pd.DataFrame(X, columns=list("abcdefg"))
        X["a"] = pd.Categorical(X["a"].round().map("level {}".format))
    estimator = xgboost.XGBClassifier if n_classes else xgboost.XGBRegressor
    peer = estimator(n_estimators=6, max_depth=7, enable_categorical=True, n_jobs=1)
    peer.fit(X, BOOSTER_CLASSIFIER.target(y, n_classes) if n_classes else y)
    model, X = imported(peer, tmp_path), X[:40]
    rows = xgboost.DMatrix(X, enable_categorical=True)
    values = peer.get_booster().predict(rows, pred_contribs=True)
    pairs = peer.get_booster().predict(rows, pred_interactions=True)
    if n_classes == 3:
        values, pairs = np.moveaxis(values, 1, -1), np.moveaxis(pairs, 1, -1)
    np.testing.assert_allclose(model.expected_value_, values[0, -1], atol=1e-5)
    np.testing.assert_allclose(model.shap_values(X), values[:, :-1], atol=1e-5)
    np.testing.assert_allclose(model.shap_interaction_values(X), pairs[:, :-1, :-1], atol=1e-5)


def test_a_grid_of_an_imported_category_goes_by_its_labels(tmp_path):
    levels = pd.Categorical(list("bca") * 20, categories=list("cab"))
    X = pd.DataFrame({"size": np.arange(60.0) % 2, "kind": levels})
    peer = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1)
    peer.fit(X, [2, 3, 1] * 20)
    result = imported(peer, tmp_path).partial_dependence(X, "kind", grid=list("bca"))
    np.testing.assert_allclose(result["value"], peer.predict(X[:3]), atol=1e-5)


# One test, since each process that imports shap spends seconds on it.
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
def test_explanations_suit_the_shap_packages_plots():
    import shap

    pyplot.switch_backend("agg")
    days = pl.Series([dt.date(2020, 1, 1 + row % 28) for row in range(60)])
    table = BOOSTER_REGRESSOR.table(60).with_columns(day=days)
    model = BOOSTER_REGRESSOR.plain().fit(table, "y")
    explanation = model.shap_explanation(table)
    assert explanation.feature_names == ["a", "b", "few", "many", "day"]
    np.testing.assert_array_equal(explanation.values, model.shap_values(table))
    np.testing.assert_array_equal(explanation.data[:, :2], table["a", "b"].to_numpy())
    totals = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(totals, model.predict(table), atol=1e-12)

    def labels(plot, *arguments):
        plot(*arguments, show=False)
        axes = pyplot.gcf().axes[0]
        ticks = [*axes.get_xticklabels(), *axes.get_yticklabels()]
        pyplot.close("all")
        return {tick.get_text().strip() for tick in ticks}

    assert labels(shap.plots.beeswarm, explanation) >= set(explanation.feature_names)
    wanted = {f"{table['few'][1]} = few", "2020-01-02 00:00:00 = day"}
    assert labels(shap.plots.waterfall, explanation[1]) >= wanted
    assert labels(shap.plots.scatter, explanation[:, "few"]) >= set("wxyz")

    # As many classes as features, so that shap cannot tell the axes apart by their lengths.
    table = FOREST_CLASSIFIER.table(60, n_classes=4).with_columns(
        pl.format("class {}", "y").alias("y")
    )
    forest = FOREST_CLASSIFIER.plain().fit(table, "y")
    chosen = forest.shap_explanation(table)[:, :, "class 2"]
    np.testing.assert_array_equal(chosen.values, forest.shap_values(table)[:, :, 2])
    assert chosen.base_values[1] == forest.expected_value_[2]
    assert f"{table['few'][1]} = few" in labels(shap.plots.waterfall, chosen[1])


def test_a_missing_shap_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match=r"hornbeam\[shap\]"):
        hb.BoosterRegressor().shap_explanation([[0]])
