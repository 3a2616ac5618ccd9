"""What is written out holds only the labels that its predictions need."""

import copy
import pickle

import lightgbm as lgb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from support import saved_bytes
from support_convert import as_pandas, assert_close, run_onnx, run_xgboost

import hornbeam as hb

R = hb.BoosterRegressor
RNG = np.random.default_rng(0)
ROW = np.arange(3000)
X = RNG.normal(size=3000)
# Each address recurs, so that the column is not taken for ids.
EMAILS = pl.Series([f"user{row % 300}@example.com" for row in ROW])
UNUSED = pl.DataFrame({"x": X, "email": EMAILS, "y": np.sign(X)})
SHOPS = [f"shop{at}" for at in range(97)] + ["Best", "best", "worst"]
SHOP = pl.Series(SHOPS * 30)
USED = pl.DataFrame({"x": X, "shop": SHOP, "y": 9.0 * (SHOP == "Best") - 5.0 * (SHOP == "worst")})
SERVED = pl.DataFrame({"x": 0.0, "shop": [*SHOPS, "BEST", " Worst", "SHOP1", "new", None]})


def copies(model, tmp_path):
    model.save(tmp_path / "model")
    return hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))


def labels(model, feature=1):
    return model.model_._schema.labels(feature)


@pytest.mark.parametrize(
    "model",
    [
        R(n_estimators=1, max_depth=1),
        hb.DecisionTreeRegressor(),
        hb.RandomForestRegressor(n_estimators=2, max_features=None),
        hb.AdaBoostRegressor(n_estimators=1),
        hb.GradientBoostingRegressor(n_estimators=1),
        hb.BaggingRegressor(n_estimators=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_unused_column_keeps_no_label(model, tmp_path):
    model.fit(UNUSED, "y")
    for other in copies(model, tmp_path):
        assert all(labels(each) == [] for each in getattr(other, "estimators_", [other]))
        assert_array_equal(other.predict(UNUSED), model.predict(UNUSED))


def test_exports_keep_no_label_of_an_unused_column(tmp_path):
    rows = UNUSED.drop("y").with_columns(size=pl.Series(["s", "m"] * 1500))
    model = R(n_estimators=1, max_depth=1).fit(rows, UNUSED["y"])
    assert_close(run_onnx(model, rows, tmp_path)[0], model.predict(rows), 1e-12)
    blank = rows.with_columns(email=np.nan)
    assert_close(run_xgboost(model, blank, tmp_path / "model.ubj"), model.predict(rows))
    model.to_onnx(tmp_path / "graph")
    assert b"example.com" not in (tmp_path / "graph").read_bytes()
    assert (tmp_path / "model.ubj").stat().st_size < 2000


def test_a_used_column_keeps_what_its_splits_and_their_spellings_need(tmp_path):
    model = R(n_estimators=2, max_depth=2).fit(USED, "y")
    assert len(labels(model)) == len(labels(copy.deepcopy(model))) == 100
    for other in copies(model, tmp_path):
        assert labels(other) == ["Best", "best", "worst"]
        assert_array_equal(other.predict(SERVED), model.predict(SERVED))
        assert_array_equal(other.shap_values(SERVED), model.shap_values(SERVED))
        # This would warn if the dropped labels were taken for a change of spelling.
        other.predict(USED.filter(pl.col("shop").str.starts_with("shop")))
        assert saved_bytes(other, tmp_path) == saved_bytes(model, tmp_path)
        curves = [m.partial_dependence(USED, "shop", grid=SHOPS) for m in (model, other)]
        assert curves[0].equals(curves[1])
        assert other.partial_dependence(USED, "shop")["shop"].to_list() == [*labels(other), None]
    assert_close(run_xgboost(model, USED.drop("y"), tmp_path / "x.json"), model.predict(USED))


def test_levels_that_part_from_missing_values_are_kept(tmp_path):
    table = USED.with_columns(shop=pl.when(pl.col("shop") != "Best").then("shop"))
    model = R(n_estimators=2, max_depth=2).fit(table, "y")
    for other in copies(model, tmp_path):
        assert_array_equal(other.predict(SERVED), model.predict(SERVED))


def test_a_small_category_still_warns_of_another_spelling(tmp_path):
    table = pl.DataFrame({"size": ["s", "m", "l"] * 50, "y": [0, 0, 1] * 50})
    for other in copies(R(n_estimators=1, max_depth=1).fit(table, "y"), tmp_path):
        with pytest.warns(UserWarning, match="none of the 100 rows"):
            other.predict(pl.DataFrame({"size": ["small"] * 100}))


@pytest.mark.parametrize("form", ["text", "integers", "shards", "ranks", "lookup"])
def test_a_saved_model_continues_as_if_it_had_never_stopped(form, tmp_path):
    table, settings = USED.with_columns(email=EMAILS), {"max_depth": 2, "subsample": 0.8}
    if form == "integers":
        table = table.with_columns(pl.col("shop", "email").rank("dense").cast(pl.Int64) + 5000)
        settings["categorical_features"] = ["shop", "email"]
    elif form == "ranks":
        order = pl.Enum(["worst", *SHOPS[:97], "best", "Best"])
        table = table.cast({"shop": order, "email": pl.Enum(EMAILS.unique().sort())})
        settings["monotone_constraints"] = {"shop": 1, "email": 1}
    elif form == "lookup":
        settings["derived_columns"] = [["statistics", "shop"]]
    rows = (hb.Dataset(table, "y"),) if form == "shards" else (table, "y")
    R(n_estimators=2, **settings).fit(*rows).save(tmp_path / "half")
    assert labels(hb.load(tmp_path / "half"), 2) == []
    more = R(n_estimators=2, **settings).fit(*rows, init_model=tmp_path / "half")
    whole = R(n_estimators=4, **settings).fit(*rows)
    assert more.model_._schema == whole.model_._schema
    assert saved_bytes(more.model_, tmp_path) == saved_bytes(whole.model_, tmp_path)


def test_a_pruned_tree_grows_back_after_loading(tmp_path):
    whole = hb.DecisionTreeRegressor().fit(USED, "y")
    stump = whole.prune(1.0)
    assert len(labels(stump.prune(0))) == 100
    for other in copies(stump, tmp_path):
        assert_array_equal(other.prune(0).predict(SERVED), whole.predict(SERVED))


def test_a_linear_model_keeps_every_level(tmp_path):
    model = hb.Ridge(alpha=1.0).fit(USED, "y")
    for other in copies(model, tmp_path):
        assert other.coef_names_ == model.coef_names_


@pytest.mark.parametrize("seed", range(4))
def test_any_tree_model_predicts_the_same_from_fewer_labels(seed, tmp_path):
    rng = np.random.default_rng(seed)
    codes = rng.zipf(1.3, (3, 2000)) % 150
    spelt = [rng.choice([f"a{c // 2}", f"A{c // 2}"]) if c else None for c in codes[0]]
    table = pl.DataFrame({"a": spelt, "b": [f"b{c}" for c in codes[1]], "c": codes[2] - 9})
    y = rng.normal(size=(3, 150))[np.arange(3)[:, None], codes].sum(axis=0)
    served = pl.concat([table, table.with_columns(pl.col("a", "b") + " ", pl.col("c") + 70)])
    for model in (
        R(n_estimators=1 + seed, max_depth=2),
        R(n_estimators=2, max_depth=2, grow_policy="symmetric"),
        hb.DecisionTreeRegressor(max_depth=1 + seed),
        hb.RandomForestRegressor(n_estimators=2, max_depth=2, random_state=seed),
    ):
        model.set_params(categorical_features="c").fit(table, y)
        for other in copies(model, tmp_path):
            assert_array_equal(other.apply(served), model.apply(served))
            assert_array_equal(other.shap_values(served), model.shap_values(served))
            assert saved_bytes(other.model_, tmp_path) == saved_bytes(model.model_, tmp_path)


def test_an_imported_model_drops_the_labels_of_an_unused_column(tmp_path):
    frame = as_pandas(UNUSED.drop("y"))
    source = lgb.LGBMRegressor(n_estimators=1, num_leaves=2, verbose=-1, n_jobs=1)
    model = hb.Model.from_lightgbm(source.fit(frame, np.sign(X)))
    other = pickle.loads(pickle.dumps(model))
    assert other._schema.labels(1) == []
    for rows in frame, np.c_[X, ROW % 300]:
        assert_array_equal(other.predict(rows), model.predict(rows))


def test_labels_are_all_kept_only_if_they_part_from_an_unseen_one(tmp_path):
    table = USED.with_columns(shop=pl.when(pl.col("shop") != "Best").then("shop")).drop("x")
    model = hb.DecisionTreeRegressor(max_depth=1).fit(table, "y")
    known = labels(model, 0)
    *own, unseen = model.apply(pl.DataFrame({"shop": [*known, "new"]})).ravel()
    parted = [label for label, leaf in zip(known, own, strict=True) if leaf != unseen]
    assert len(parted) == 99
    for other in copies(model, tmp_path):
        assert labels(other, 0) == parted
