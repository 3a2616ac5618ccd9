"""Pickles of version 0.1.0 still open, and new ones name nothing private."""

import copy
import pickle
import pickletools

import numpy as np
import pytest
from format_1.write import FEATURES, rows
from numpy.testing import assert_allclose, assert_array_equal
from pickles_0_1 import write
from sklearn.base import clone
from sklearn.linear_model import Ridge

import hornbeam as hb

with np.load(write.FOLDER / "expected.npz") as stored:
    EXPECTED = dict(stored)
TABLE = rows(0, 100, gaps=False)


def released(name):
    return pickle.loads((write.FOLDER / f"{name}.pickle").read_bytes())


def assert_predicts_as_released(model, name):
    # In a linear model, BLAS adds in an order of its own.
    tolerance = 1e-12 if hasattr(model, "coef_") else 0
    assert_allclose(write.outputs(model, name), EXPECTED[name], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", write.NAMES)
def test_a_released_pickle_predicts_what_it_did_and_saves_in_format_2(name, tmp_path):
    model, path = released(name), tmp_path / "model"
    assert_predicts_as_released(model, name)
    model.save(path)
    data = path.read_bytes()
    assert data[:12] == b"HORNBEAM\2\0\0\0"
    assert b'"hex"' not in data
    assert b"$bytes" not in data
    loaded = (hb.Model.load if isinstance(model, hb.Model) else hb.load)(path)
    assert_predicts_as_released(loaded, name)
    loaded.save(path)
    assert path.read_bytes() == data


@pytest.mark.parametrize("name", write.NAMES)
def test_a_new_pickle_is_whole_and_names_nothing_private(name):
    model = released(name)
    data = pickle.dumps(model)
    words = {word for _, word, _ in pickletools.genops(data) if isinstance(word, str)}
    assert {word for word in words if "hornbeam" in word} == {"hornbeam"}
    assert {word for word in words if word.startswith("_")} <= {"_reconstruct", "_frombuffer"}
    for other in (pickle.loads(data), copy.deepcopy(model), copy.copy(model)):
        assert type(other) is type(model)
        assert_predicts_as_released(other, name)
        assert set(dir(other)) == set(dir(model))


def test_a_pickle_keeps_a_forests_rows_and_a_linear_models_tests():
    forest, linear = released("RandomForestRegressor"), released("glm")
    forest_copy, linear_copy = pickle.loads(pickle.dumps((forest, linear)))
    levels = [0.2, 0.8]
    expected = forest.predict_quantiles(TABLE, levels)
    assert_array_equal(forest_copy.predict_quantiles(TABLE, levels), expected)
    assert linear_copy.summary().equals(linear.summary())


def test_a_released_file_keeps_a_forests_rows():
    loaded, levels = hb.load(write.FOLDER / "forest_with_rows.hornbeam"), [0.2, 0.8]
    expected = released("RandomForestRegressor").predict_quantiles(TABLE, levels)
    assert_array_equal(loaded.predict_quantiles(TABLE, levels), expected)


def test_a_released_checkpoint_opens_as_a_model():
    path = write.FOLDER / "checkpoint.hornbeam"
    assert hb.Model.load(path).n_trees == 3
    with pytest.raises(ValueError, match="is a checkpoint"):
        hb.load(path)


class Mine(hb.BoosterRegressor):
    pass


def squared_error(y, raw):
    return raw - y, np.ones_like(raw)


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        Mine(n_estimators=2, objective=squared_error, n_jobs=1, verbose=False),
        hb.BaggingRegressor(Ridge(), 2, n_jobs=1),
        hb.Lasso(alpha=(0.1, 0.2), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_pickle_keeps_what_a_file_cannot(model, is_fitted):
    model, X = clone(model), TABLE.select(FEATURES[:2]).to_numpy()
    if is_fitted:
        model.fit(X, TABLE["amount"].to_numpy())
    model.note = {"owner": model}
    other = pickle.loads(pickle.dumps(model))
    assert type(other) is type(model)
    assert other.note["owner"] is other
    assert repr(other.get_params()) == repr(model.get_params())
    assert vars(other).keys() == vars(model).keys()
    if is_fitted:
        assert repr(getattr(other, "settings_", None)) == repr(getattr(model, "settings_", None))
        assert_array_equal(other.predict(X), model.predict(X))
