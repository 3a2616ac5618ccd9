"""Files that were written in format 1 still open, and mean what they did."""

import numpy as np
import pytest
from format_1 import write
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb

with np.load(write.FOLDER / "expected.npz") as stored:
    EXPECTED = dict(stored)


@pytest.mark.parametrize("name", write.MODELS)
def test_a_model_predicts_what_it_did(name):
    path, expected = write.FOLDER / f"{name}.hornbeam", EXPECTED[name]
    assert path.read_bytes()[:12] == b"HORNBEAM\1\0\0\0"
    assert len(np.unique(expected, axis=0)) > 1
    if name in write.LINEAR:
        # BLAS adds in an order of its own.
        assert_allclose(write.outputs(hb.load(path), name), expected, rtol=1e-12, atol=1e-12)
        return
    if name not in write.IMPORTED:
        assert_array_equal(write.outputs(hb.load(path), name), expected)
    if name != "bagging":
        assert_array_equal(write.outputs(hb.Model.load(path), name), expected)


def test_shards_hold_the_rows_that_they_did():
    table, data = write.rows(0, 100, gaps=True), hb.Dataset.open(write.FOLDER / "shards")
    assert (data.n_rows, data.feature_names) == (100, write.FEATURES[1:])
    # Each value has a bin of its own, however a later version chooses its bins.
    booster = hb.BoosterClassifier(n_estimators=10, features=data.feature_names)
    expected = booster.fit(table, **write.STORED).predict_proba(table)
    assert_array_equal(booster.fit(data).predict_proba(table), expected)
    assert booster.classes_.tolist() == ["high", "low"]
