"""No tree splits on a column in which nearly every row has its own level."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import FAMILIES, model_bytes, saved_bytes
from support_pitfalls import BAGGINGS, RANKER, TUNED

import hornbeam as hb
from hornbeam._input import read_training

ROW = np.arange(600)
NOISE = np.random.default_rng(0).normal(size=600)


def ids(prefix, rows=ROW):
    return np.array([f"{prefix}-{row}" for row in rows], dtype=object)


def levels(labels, **settings):
    table = pl.DataFrame({"ref": list(labels), "x": 0.0})
    return read_training(table, {}, threads=1, **settings).table.schema.labels(0)


@pytest.mark.parametrize("family", [*FAMILIES, *TUNED, *BAGGINGS, RANKER], ids=lambda f: f.name)
def test_an_id_is_read_as_a_column_without_values(family, tmp_path):
    table = family.table(600)
    with_ids, blank = (
        family.plain().fit(table.with_columns(ref=pl.Series(ref, dtype=pl.String)), "y")
        for ref in (list(ids("r")), [None] * 600)
    )
    assert saved_bytes(with_ids, tmp_path) == saved_bytes(blank, tmp_path)


def test_what_counts_as_an_id():
    assert levels(ids("r")) == []
    assert levels(ids("r", ROW % 580)) == []
    assert levels(ROW.tolist(), categorical_features=["ref"]) == []
    assert len(levels(ids("r", ROW % 500))) == 500
    assert len(levels(ids("r", range(15)))) == 15


def test_rows_are_counted_and_not_weights():
    table = pl.DataFrame({"ref": list(ids("r")), "x": NOISE, "y": NOISE})
    model = hb.DecisionTreeRegressor().fit(table, "y", np.full(600, 50))
    assert model.model_._schema.labels(0) == []


def test_the_only_feature_keeps_its_levels():
    table = pl.DataFrame({"ref": list(ids("r"))})
    assert len(read_training(table, {}, threads=1).table.schema.labels(0)) == 600


def among_ids(prefix, marks):
    """Ids, but for a tenth of the rows for each mark. The target says which a row has."""
    digit = ROW % 10
    group = np.where(digit < len(marks), digit + 1, 0)
    ref = [marks[each - 1] if each else own for each, own in zip(group, ids(prefix), strict=True)]
    return pl.DataFrame({"ref": ref, "x": ROW % 7, "y": 10.0 * group})


@pytest.mark.parametrize("marks", [["guest"], [None], ["guest", None, "staff"]])
def test_common_labels_and_nulls_are_told_from_new_ids(marks, tmp_path):
    hb.DecisionTreeRegressor().fit(among_ids("old", marks), "y").save(tmp_path / "model")
    model, new = hb.load(tmp_path / "model"), among_ids("new", marks)
    for form in (new, new.to_pandas(), new.cast({"ref": pl.Categorical}), new.filter(y=0)):
        assert_allclose(model.predict(form), form["y"])
    assert_allclose([model.predict(row)[0] for row in new[:5].to_dicts()], new["y"][:5])

    model.to_onnx(tmp_path / "model.onnx")
    feed = {"ref": new["ref"].fill_null("").to_numpy()[:, None], "x": ROW[:, None] % 7.0}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    assert_allclose(exported.ravel(), new["y"])


def test_xgboost_cannot_tell_a_new_id_from_a_null(tmp_path):
    model = hb.BoosterRegressor(n_estimators=2).fit(among_ids("old", [None]), "y")
    with pytest.raises(ValueError, match="new id in 'ref'"):
        model.to_xgboost(tmp_path / "model.json")


@pytest.mark.parametrize("batch_rows", [7, 200])
def test_batches_are_judged_as_a_whole(batch_rows):
    # No batch repeats a shop, and no batch of seven rows shows that `ref` holds ids.
    table = among_ids("r", ["guest", None]).with_columns(shop=pl.Series(list(ids("s", ROW % 200))))
    model = hb.BoosterRegressor(n_estimators=3)
    expected = model_bytes(model.fit(table, "y"))
    assert model_bytes(model.fit(hb.Dataset(table.iter_slices(batch_rows), "y"))) == expected
    assert model.model_._schema.n_levels == [2, None, 200]


def test_continuing_adds_no_ids():
    first = hb.BoosterRegressor(n_estimators=3).fit(among_ids("old", ["guest", None]), "y")
    new = among_ids("new", ["guest", None])
    for rows in (new, new[:10]):
        second = hb.BoosterRegressor(n_estimators=0).fit(rows, "y", init_model=first)
        assert_array_equal(second.predict(new), first.predict(new))
