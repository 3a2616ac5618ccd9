"""What docs/reference/other-tools.md claims beyond its examples."""

import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from mapie.classification import SplitConformalClassifier
from mapie.regression import ConformalizedQuantileRegressor
from numpy.testing import assert_allclose, assert_array_equal
from pickles_0_1 import write
from test_pickles import assert_predicts_as_released, released

import hornbeam as hb


@pytest.mark.parametrize("name", write.NAMES)
def test_every_kind_of_model_survives_mlflows_serialiser(name):
    model = released(name)
    data = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=data)
    assert all(hasattr(hb, each.rpartition(".")[2]) for each in trusted), trusted
    loaded = skops.io.loads(data, trusted=trusted)
    assert type(loaded) is type(model)
    assert_predicts_as_released(loaded, name)


def test_mapie_takes_a_classifier():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "kind": rng.integers(1, 4, 300)})
    y = (X["x"] + rng.normal(size=300) > 0).map({True: "high", False: "low"})
    model = hb.BoosterClassifier(n_estimators=5, categorical_features=["kind"])
    model.fit(X[:100], y[:100])
    conformal = SplitConformalClassifier(model, confidence_level=0.8)
    labels, sets = conformal.conformalize(X[100:200], y[100:200]).predict_set(X[200:])
    assert_array_equal(labels, model.predict(X[200:]))
    assert sets[:, :, 0][y[200:].to_numpy()[:, None] == model.classes_].mean() > 0.65


def test_mapie_takes_fitted_quantiles():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500)})
    y = X["x"] + rng.normal(size=1500)
    fitted = [
        hb.BoosterRegressor(
            n_estimators=30, max_depth=2, objective="quantile", quantile_alpha=level
        ).fit(X[:500], y[:500])
        for level in (0.1, 0.9, 0.5)
    ]
    conformal = ConformalizedQuantileRegressor(fitted, confidence_level=0.8, prefit=True)
    _, bands = conformal.conformalize(X[500:1000], y[500:1000]).predict_interval(X[1000:])
    assert y[1000:].between(*bands[:, :, 0].T).mean() == pytest.approx(0.8, abs=0.06)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
def test_shaps_tree_explainer_takes_an_exported_booster(tmp_path):
    shap = pytest.importorskip("shap", minversion="0.50")
    X = np.random.default_rng(0).integers(0, 20, (100, 3)).astype(float)
    model = hb.BoosterRegressor(n_estimators=5, max_depth=3).fit(X, X[:, 0] * X[:, 1] - X[:, 2])
    model.to_xgboost(tmp_path / "model.json")
    exported, background = xgboost.Booster(model_file=tmp_path / "model.json"), X[:20]
    by_trees = shap.TreeExplainer(exported, background).shap_values(X[-3:])
    by_function = shap.KernelExplainer(model.predict, background).shap_values(X[-3:], silent=True)
    assert_allclose(by_trees, by_function, atol=1e-3)
