"""A file tells of single training rows only if it is asked to."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import saved_bytes

import hornbeam as hb

RNG = np.random.default_rng(0)
ROW = np.arange(3000)
SHOP = pl.Series([f"shop{row % 100}" for row in ROW])
TABLE = pl.DataFrame({"x": RNG.normal(size=3000), "shop": SHOP, "code": 5000 + ROW % 7})
TABLE = TABLE.with_columns(y=np.sign(TABLE["x"]) * 9 + RNG.random(3000), w=RNG.random(3000), g=ROW)
STUMPS = {"n_estimators": 9, "max_depth": 1, "max_features": None, "oob_score": True}


def forest():
    model = hb.RandomForestRegressor(**STUMPS, categorical_features="code")
    return model.fit(TABLE, "y", "w", groups="g")


def test_a_forest_is_saved_without_its_rows(tmp_path):
    model, path = forest(), tmp_path / "model"
    model.save(path)
    assert path.stat().st_size < 3000
    loaded = hb.load(path)
    assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))
    assert (loaded.oob_score_, loaded.oob_error_) == (model.oob_score_, model.oob_error_)
    assert saved_bytes(loaded, tmp_path) == path.read_bytes()
    with pytest.raises(ValueError, match="training_rows"):
        loaded.predict_quantiles(TABLE, 0.5)
    with pytest.raises(ValueError, match="training_rows"):
        loaded.oob_permutation_importance(TABLE, "y")
    with pytest.raises(AttributeError, match="training_rows"):
        _ = loaded.oob_prediction_


def test_the_rows_are_kept_on_request_and_in_a_pickle(tmp_path):
    model = forest()
    model.save(tmp_path / "without")
    model.save(tmp_path / "model", training_rows=True)
    importance = model.oob_permutation_importance(TABLE, "y")
    for other in hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert other.model_._schema.n_levels == [None, 0, 0]
        assert_array_equal(other.oob_prediction_, model.oob_prediction_)
        assert_array_equal(other.predict_quantiles(TABLE, 0.5), model.predict_quantiles(TABLE, 0.5))
        for rows in TABLE, TABLE.lazy(), TABLE.to_pandas():
            assert other.oob_permutation_importance(rows, "y").equals(importance)
        with pytest.raises(ValueError, match="not the 3000 training rows"):
            other.oob_permutation_importance(TABLE.reverse(), "y")


def test_bagging_leaves_out_its_own_rows_and_its_members(tmp_path):
    model = hb.BaggingRegressor(hb.RandomForestRegressor(**STUMPS), 3, oob_score=True)
    model.fit(TABLE.select("x", "y"), "y").save(tmp_path / "model")
    loaded = hb.load(tmp_path / "model")
    assert not any(hasattr(each, "oob_prediction_") for each in [loaded, *loaded.estimators_])
    with pytest.raises(ValueError, match="training_rows"):
        loaded.estimators_[0].predict_quantiles(TABLE, 0.5)
    model.save(tmp_path / "model", training_rows=True)
    loaded = hb.load(tmp_path / "model")
    assert_array_equal(loaded.oob_prediction_, model.oob_prediction_)
    assert loaded.estimators_[0].predict_quantiles(TABLE, 0.5).shape == (3000,)


@pytest.mark.parametrize("model", [hb.LinearRegression(), hb.DecisionTreeRegressor()], ids=repr)
def test_other_estimators_take_the_argument(model, tmp_path):
    model.fit(TABLE.select("x", "y"), "y").save(tmp_path / "model", training_rows=True)
    model.save(tmp_path / "plain")
    assert (tmp_path / "model").read_bytes() == (tmp_path / "plain").read_bytes()
    with pytest.raises((TypeError, ValueError), match="training_rows"):
        model.save(tmp_path / "model", training_rows="no")
