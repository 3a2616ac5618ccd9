"""Exports predict the same in the real XGBoost and onnxruntime."""

import itertools
import pickle
import sys
from typing import get_args

import lightgbm as lgb
import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal
from support import BOOSTERS
from support_convert import (
    NEW_XGBOOST,
    PARTS,
    as_pandas,
    assert_close,
    awkward_table,
    derived_model,
    on_thresholds,
    responses,
    run_onnx,
    run_xgboost,
)

import hornbeam as hb
from hornbeam import _core
from hornbeam._base.link import Link

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = X[:, 0] + X[:, 1] * X[:, 2]
CLASSES = np.array(["lo", "mid", "hi"])[np.digitize(Y, [-0.5, 0.5])]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_family_in_onnx(family, n_classes, tmp_path):
    table = family.table(n_classes=n_classes)
    model = family.plain().fit(table, "y")
    rows = on_thresholds(model, table, neighbours=True)
    rows = rows.with_columns(pl.col("few").replace("x", "unseen"))
    outputs = run_onnx(model, rows, tmp_path)
    assert_close(outputs[-1], responses(model, rows), 1e-12)
    if family.classifies:
        assert_array_equal(outputs[0], model.predict(rows))


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("family", BOOSTERS, ids=lambda family: family.name)
def test_boosters_in_xgboost(family, n_classes, name, tmp_path):
    table = family.table(n_classes=n_classes).with_columns(pl.col("a", "b") / 3)
    model = family.plain().fit(table, "y")
    rows = on_thresholds(model, table.drop("y"))
    assert_close(run_xgboost(model, rows, tmp_path / name), responses(model, rows))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (hb.BoosterRegressor(n_estimators=5, objective="poisson"), np.exp(Y / 2)),
        (hb.BoosterRegressor(n_estimators=5), np.c_[Y, X[:, 0] + 9]),
        (hb.BoosterRegressor(n_estimators=2), np.ones(300)),
        (hb.RandomForestRegressor(n_estimators=4), Y),
        (hb.AdaBoostClassifier(n_estimators=5), CLASSES),
    ],
    ids=["counts", "targets", "constant", "forest", "votes"],
)
def test_a_model_fitted_on_a_matrix_takes_one(model, y, tmp_path):
    model = model.fit(X, y).model_
    rows = on_thresholds(model, X)
    assert_close(run_xgboost(model, rows, tmp_path / "model.json"), responses(model, rows))
    assert_close(run_onnx(model, rows, tmp_path)[-1], responses(model, rows), 1e-12)


def test_integer_levels_and_unseen_ones(tmp_path):
    matrix = np.c_[RNG.integers(50, size=300) * 2.0, X[:, 0]]
    matrix[::6, 0] = np.nan
    y = np.nan_to_num(matrix[:, 0] % 3, nan=1) + X[:, 0]
    rows = np.r_[matrix, np.c_[[1, 33, 100, 9999, -1], np.zeros(5)]]
    model = hb.BoosterRegressor(n_estimators=9, categorical_features=[0]).fit(matrix, y)
    assert_close(run_xgboost(model, rows, tmp_path / "model.json"), model.predict(rows))
    assert_close(run_onnx(model, rows, tmp_path)[0], model.predict(rows), 1e-12)
    with pytest.raises(ValueError, match="'x0' has levels outside"):
        model.fit(matrix - 2, y).to_xgboost(tmp_path / "model.json")
    for scale in 1, -1000:
        table = pl.DataFrame({"id": np.nan_to_num(matrix[:, 0]).astype(int) * scale})
        model.fit(table, y)
        exported = run_xgboost(model, table, tmp_path / "model.json", ["id"])
        assert_close(exported, model.predict(table))


@pytest.mark.parametrize("n_trees", [1, 40])
def test_onnx_routes_missing_values_below_successive_sets(n_trees, tmp_path):
    rng, levels, numbers = np.random.default_rng(0), [*"abcde", None], [0.0, 1.0, None]
    rows = pl.DataFrame([*itertools.product([*levels, "new"], numbers)], ["c", "x"], orient="row")
    model = hb.DecisionTreeClassifier(cp=0, min_samples_split=2)
    if n_trees > 1:
        model = hb.RandomForestClassifier(n_estimators=n_trees)
    for _ in range(60 // n_trees + 5):
        table = rows[rng.integers(len(levels) * len(numbers), size=25)]
        model.fit(table, np.arange(25) % 3)
        assert_close(run_onnx(model, rows, tmp_path)[1], model.predict_proba(rows), 1e-12)


def test_onnx_tells_apart_subtrees_that_differ_only_for_missing_numbers(tmp_path):
    """Levels 1 and 2 are parted one after the other, each to the same threshold and leaves."""
    (tmp_path / "model.txt").write_text(
        "tree\nnum_tree_per_iteration=1\nfeature_names=c x\nfeature_infos=0:1:2 [0:1]\n\n"
        "Tree=0\nnum_leaves=6\nsplit_feature=0 1 0 1 0\nsplit_gain=1 1 1 1 1\n"
        "threshold=0 0.5 1 0.5 2\ndecision_type=1 10 1 8 1\n"
        "left_child=1 -1 3 -3 -5\nright_child=2 -2 4 -4 -6\nleaf_value=1 2 1 2 3 4\n"
        "internal_count=6 2 4 2 2\ncat_boundaries=0 1 2 3\ncat_threshold=2 4 1\n\nend of trees\n"
    )
    model = hb.Model.from_lightgbm(tmp_path / "model.txt")
    rows = pl.DataFrame({"c": [1, 2], "x": [np.nan, np.nan]})
    assert_array_equal(run_onnx(model, rows, tmp_path)[0].ravel(), [1, 2])


def test_no_root_has_two_children_of_one_number(tmp_path):
    """onnxruntime 1.23 would take it for a leaf."""
    model = hb.DecisionTreeRegressor(cp=0, min_samples_split=2).fit([[0], [1], [2]], [0, 1, 9])
    for each in model, hb.RandomForestClassifier(n_estimators=6, voting="hard").fit(X, CLASSES):
        each.to_onnx(tmp_path / "model.onnx")
        nodes = onnx.load(tmp_path / "model.onnx").graph.node
        trees = next(node for node in nodes if node.op_type == "TreeEnsemble")
        lists = {attribute.name: attribute.ints for attribute in trees.attribute}
        for root in lists["tree_roots"]:
            assert lists["nodes_truenodeids"][root] != lists["nodes_falsenodeids"][root]


@pytest.mark.parametrize("step", [1, 2000])
@pytest.mark.parametrize("dtype", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_xgboost_takes_the_training_frame_whatever_its_integer_type(dtype, step, tmp_path):
    level = np.arange(300) % 4
    labels = np.array([0, 3, 20, min(30 * step, np.iinfo(dtype).max)], dtype)
    frame = pd.DataFrame({"zip": pd.Categorical(labels[level]), "x": X[:, 0]})
    model = hb.BoosterRegressor(n_estimators=3).fit(frame, level + Y)
    model.save(tmp_path / "model")
    copies = [hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    for copy, name in zip([model, *copies], ["a.json", "b.ubj", "c.json"], strict=True):
        copy.to_xgboost(tmp_path / name)
        theirs = xgb.Booster({"nthread": 1}, model_file=tmp_path / name)
        assert_close(theirs.inplace_predict(frame), model.predict(frame))


def test_the_integer_type_comes_from_arrow_batches_and_shards_too(tmp_path):
    level = np.arange(300) % 4
    frame = pd.DataFrame({"zip": pd.Categorical(np.int16(level * 7)), "y": level + Y})
    dataset = hb.Dataset(frame, "y", directories=tmp_path / "shards")
    for arguments in (
        (pa.Table.from_pandas(frame), "y"),
        (iter([frame[:99], frame[99:]]), "y"),
        (dataset,),
    ):
        model = hb.BoosterRegressor(n_estimators=3).fit(*arguments)
        model.to_xgboost(tmp_path / "model.json")
        theirs = xgb.Booster({"nthread": 1}, model_file=tmp_path / "model.json")
        assert_close(theirs.inplace_predict(frame[["zip"]]), model.predict(frame))


def test_missing_values_apart_from_all_others(tmp_path):
    is_null = np.arange(300) % 3 == 0
    table = pl.DataFrame({"a": np.where(is_null, np.nan, 1), "b": ["x", None] * 150})
    model = hb.BoosterRegressor(n_estimators=3).fit(table, is_null + np.arange(300) % 2)
    rows = on_thresholds(model, table)
    assert_close(run_onnx(model, rows, tmp_path)[0], model.predict(rows), 1e-12)
    for name in "model.json", "model.ubj":
        assert_close(run_xgboost(model, rows, tmp_path / name), model.predict(rows))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_prices_agree_in_32_bits(dtype, tmp_path):
    prices = np.c_[RNG.integers(900, 1100, 300), RNG.integers(10**7, size=300)] / 100
    prices = prices.astype(dtype)
    model = hb.BoosterRegressor(n_estimators=20).fit(prices, Y)
    rows = on_thresholds(model, prices.astype(float)).astype(dtype)
    assert_close(run_xgboost(model, rows, tmp_path / "model.json"), model.predict(rows))


@pytest.mark.parametrize(
    "values",
    [
        2.0**24 + np.arange(300) % 2,
        1 + 1e-9 * (np.arange(300) % 2),
        1.7e9 + np.arange(300) % 3,
        np.datetime64("2024-05-01", "ms") + np.arange(300) % 3 * np.timedelta64(1, "s"),
        0.123456 + 1e-10 * (np.arange(300) % 3),
    ],
    ids=["2^24", "hairline", "epoch", "datetime", "collapse"],
)
def test_what_32_bits_cannot_tell_apart_is_refused_by_column(values, tmp_path):
    table = pl.DataFrame({"fine": values})
    model = hb.BoosterRegressor(n_estimators=3).fit(table, table["fine"].rank("dense"))
    with pytest.raises(ValueError, match="column 'fine'.*32-bit"):
        model.to_xgboost(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
    model.to_xgboost(tmp_path / "model.json", allow_rounding=True)
    seconds = table.cast(pl.Int64) / 1000 if values.dtype.kind == "M" else table
    assert_close(run_onnx(model, seconds, tmp_path)[0], model.predict(table), 1e-12)


def test_names_survive(tmp_path):
    names = ["w[kg], net", "<b>", "年", "label", "$x$ y"]
    towns = np.array(["Zürich", "年", "Bern"] if NEW_XGBOOST else ["Zug", "Wil", "Bern"])
    table = pl.DataFrame([*X.T, X[:, 0] ** 2, towns[np.arange(300) % 3]], schema=names)
    model = hb.BoosterClassifier(n_estimators=5).fit(table, Y + np.arange(300) % 3 > 1)
    assert_array_equal(run_onnx(model, table, tmp_path)[0], model.predict(table))
    model.to_xgboost(tmp_path / "model.json")
    theirs = xgb.XGBClassifier(enable_categorical=True)
    theirs.load_model(tmp_path / "model.json")
    assert_close(theirs.predict_proba(as_pandas(table)), model.predict_proba(table))
    assert hb.Model.from_xgboost(theirs).feature_names_in_.tolist() == names


def test_offset_and_exposure_are_inputs_of_the_graph(tmp_path):
    per_row = {"offset": X[:, :1] / 9, "exposure": np.exp(X[:, 1:2])}
    flat = {name: values[:, 0] for name, values in per_row.items()}
    model = hb.BoosterRegressor(n_estimators=3, objective="poisson").fit(X, Y**2, **flat)
    assert_close(run_onnx(model, X, tmp_path, **per_row)[0], model.predict(X, **flat), 1e-12)
    with pytest.raises(ValueError, match="exposure|offset"):
        model.to_xgboost(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("model", "y", "name"),
    [
        (hb.AdaBoostRegressor(n_estimators=6), Y, "median"),
        (hb.RandomForestClassifier(n_estimators=6, voting="hard"), CLASSES, "class shares"),
        (hb.DecisionTreeClassifier(loss_matrix=[[0, 9, 1], [1, 0, 3], [2, 7, 0]]), CLASSES, "loss"),
        (
            hb.BoosterRegressor(n_estimators=9, objective="quantile", quantile_alpha=[0.45, 0.5]),
            Y,
            "quantiles",
        ),
    ],
    ids=["median", "votes", "costs", "quantiles"],
)
def test_onnx_takes_what_xgboost_cannot(model, y, name, tmp_path):
    model = model.fit(X, y).model_
    rows = on_thresholds(model, X)
    first, *_, last = run_onnx(model, rows, tmp_path) * 2
    assert_close(last, responses(model, rows), 1e-12)
    if y is CLASSES:
        assert_array_equal(first, model.predict(rows))
    with pytest.raises(ValueError, match=name):
        model.to_xgboost(tmp_path / "model.json")


@pytest.mark.parametrize("n_classes", [0, 3])
def test_derived_columns_in_onnx(n_classes, tmp_path):
    model, rows = derived_model(n_classes=n_classes), awkward_table(1)
    assert model.trees_to_frame()["feature"].n_unique() > 20
    assert_close(run_onnx(model, rows, tmp_path)[-1], responses(model, rows), 1e-12)


@pytest.mark.parametrize("zone", ["UTC", "Australia/Lord_Howe", "America/St_Johns"])
@pytest.mark.parametrize("part", PARTS)
def test_each_calendar_part_in_onnx(part, zone, tmp_path):
    table, rows = (awkward_table(seed, zone).select("at") for seed in (0, 1))
    model = hb.BoosterRegressor(
        n_estimators=9, derived_columns=[["calendar", "at", part]], unused_features=["at"]
    ).fit(table, np.r_[Y, -Y])
    assert_close(run_onnx(model, rows, tmp_path)[0], model.predict(rows), 1e-12)


def test_lookups_in_onnx_after_continuing_with_new_levels(tmp_path):
    first, second, rows = (awkward_table(seed).select("shop", "town") for seed in range(3))
    model = hb.BoosterRegressor(n_estimators=4, derived_columns=[["statistics", "shop", "town"]])
    model.fit(first, np.r_[Y, -Y])
    model = hb.BoosterRegressor(n_estimators=2).fit(second, np.r_[Y, Y], init_model=model)
    assert_close(run_onnx(model, rows, tmp_path)[0], model.predict(rows), 1e-12)


def test_words_and_tags_are_refused_by_name(tmp_path):
    notes = pl.DataFrame({"note": [f"{'good' if y > 0 else 'bad'} item {y}" for y in Y]})
    model = hb.BoosterRegressor(n_estimators=2, text_features=["note"]).fit(notes, Y)
    with pytest.raises(ValueError, match=r"'note'.*text_features=\[\]"):
        model.to_onnx(tmp_path / "model.onnx")
    model = hb.DecisionTreeRegressor().fit(pl.DataFrame({"tags": [["a"], ["b"]] * 150}), Y)
    with pytest.raises(ValueError, match="'tags'.*ignore="):
        model.to_onnx(tmp_path / "model.onnx")


def test_the_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "hornbeam._model.convert.onnx", raising=False)
    with pytest.raises(ImportError, match=r"hornbeam\[onnx\]"):
        hb.DecisionTreeRegressor().fit(X, Y).to_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("name", "target"), [("adult", "income"), ("diamonds", "price"), ("titanic", "survived")]
)
def test_real_tables_both_ways(name, target, real_data, tmp_path):
    table = pl.read_parquet(real_data / f"{name}.parquet").drop("fold")
    table = table.gather_every(len(table) // 2000 + 1)
    features, y = table.drop(target), table[target].rank("dense").to_numpy() - 1.0
    frame = as_pandas(features)
    boosted = xgb.XGBRegressor(n_estimators=15, enable_categorical=True, n_jobs=1).fit(frame, y)
    light = lgb.LGBMRegressor(n_estimators=15, verbose=-1, n_jobs=1).fit(frame, y)
    assert_close(hb.Model.from_xgboost(boosted).predict(features), boosted.predict(frame))
    assert_close(hb.Model.from_lightgbm(light).predict(features), light.predict(frame))
    model = hb.BoosterRegressor(n_estimators=15).fit(features, y)
    assert_close(run_xgboost(model, features, tmp_path / "model.ubj"), model.predict(features))
    assert_close(run_onnx(model, features, tmp_path)[0], model.predict(features), 1e-12)


def test_the_type_that_exports_cover_lists_every_link():
    assert list(get_args(Link)) == _core.link_names()
