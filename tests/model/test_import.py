"""Models trained by the real XGBoost and LightGBM predict the same here."""

import json
import pickle
import re
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal
from scipy import sparse
from support_convert import NEW_XGBOOST, assert_close, on_thresholds, responses, run_onnx

import hornbeam as hb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4)).round(2) * (RNG.random((400, 4)) > 0.25)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 2 * (X[:, 3] == 0) + RNG.normal(size=400) / 4
X[::7, 1] = np.nan
TARGETS = {
    "number": SIGNAL,
    "positive": np.exp(SIGNAL / 3),
    "share": 1 / (1 + np.exp(-SIGNAL)),
    "two": (SIGNAL > 1).astype(int),
    "three": np.digitize(SIGNAL, [0, 1.5]),
    "numbers": np.c_[SIGNAL, X[:, 0] + 5],
    "labels": np.c_[SIGNAL > 1, X[:, 0] > 0].astype(int),
}
CODES = np.c_[RNG.integers(40, size=400), X[:, 0]]
CODES[::9, 0] = np.nan
BY_CODE = np.nan_to_num(CODES[:, 0] % 3, nan=2) + X[:, 0] / 4
ODD_CODES = np.c_[[0, 1, 2, 2.7, 38, 41, 1e6, 1e12, -1, -7, np.nan], np.zeros(11)]
TABLE = pd.DataFrame(
    {
        "unit price": X[:, 0],
        "town": pd.Categorical(RNG.choice(["c", "a", "b", None], 400), categories=list("cbaq")),
        "zone": pd.Categorical(RNG.choice([30, 1, 2], 400), categories=[2, 30, 1]),
    }
)
BY_LEVEL = X[:, 0] + 2.0 * (TABLE.town == "a") + 3.0 * TABLE.town.isna() - 2.0 * (TABLE.zone == 1)


def xgboost(X, y, rounds=6, types=None, **settings):
    data = xgb.DMatrix(X, y, feature_types=types, enable_categorical=True)
    if settings.get("objective", "").startswith("rank"):
        data.set_group([20] * 20)
    return xgb.train({"max_depth": 4, "nthread": 1} | settings, data, rounds)


def lightgbm(X, y, rounds=6, categories="auto", **settings):
    plain = {"verbose": -1, "num_threads": 1, "num_leaves": 12, "min_data_in_leaf": 5}
    groups = [20] * 20 if "rank" in settings.get("objective", "") else None
    data = lgb.Dataset(X, y, group=groups, categorical_feature=categories)
    return lgb.train(plain | {"min_data_per_group": 3} | settings, data, rounds)


def assert_kept(model, rows, folder):
    """Saving, pickling and ONNX change nothing."""
    model.save(folder / "model")
    for copy in hb.Model.load(folder / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(responses(copy, rows), responses(model, rows))
    assert_close(run_onnx(model, rows, folder)[-1], responses(model, rows), 1e-12)


def last_if_binary(model, rows):
    values = responses(model, rows)
    is_binary = len(getattr(model, "classes_", ())) == 2 and model.predict(rows).ndim == 1
    return values[:, 1] if is_binary else values


@pytest.mark.filterwarnings("ignore:.*booster=dart")
@pytest.mark.parametrize(
    ("target", "settings"),
    [
        *[("number", {"objective": f"reg:{n}error"}) for n in ("squared", "absolute")],
        *[("positive", {"objective": n}) for n in ("count:poisson", "reg:gamma", "reg:tweedie")],
        ("positive", {"objective": "survival:cox"}),
        ("share", {"objective": "reg:logistic"}),
        *[("two", {"objective": f"binary:{n}"}) for n in ("logistic", "logitraw", "hinge")],
        ("labels", {"objective": "binary:logistic"}),
        ("three", {"objective": "rank:ndcg"}),
        ("three", {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}),
        ("number", {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}),
        ("numbers", {}),
        ("numbers", {"multi_strategy": "multi_output_tree"}),
        ("number", {"booster": "dart", "rate_drop": 0.5}),
        ("number", {"tree_method": "exact", "gamma": 4}),
        ("number", {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0}),
    ],
    ids=str,
)
def test_xgboost_objectives_and_boosters(target, settings, tmp_path):
    theirs = xgboost(X, TARGETS[target], **settings)
    for name in "model.json", "model.ubj":
        theirs.save_model(tmp_path / name)
        model = hb.Model.from_xgboost(tmp_path / name)
        rows = on_thresholds(model, X, neighbours=True)
        assert_close(last_if_binary(model, rows), theirs.inplace_predict(rows))
        assert_close(model.predict_raw(rows), theirs.inplace_predict(rows, predict_type="margin"))
    assert_kept(model, rows, tmp_path)
    if "quantile_alpha" not in settings:
        model.to_xgboost(tmp_path / "back.json")
        back = xgb.Booster(model_file=tmp_path / "back.json")
        assert_close(back.inplace_predict(rows), theirs.inplace_predict(rows))


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        *[("number", {"objective": n}) for n in ("regression", "l1", "huber", "quantile")],
        *[("positive", {"objective": n}) for n in ("poisson", "gamma", "tweedie")],
        ("share", {"objective": "cross_entropy"}),
        ("two", {"objective": "binary", "sigmoid": 0.7}),
        ("three", {"objective": "multiclass", "num_class": 3}),
        ("three", {"objective": "multiclassova", "num_class": 3, "sigmoid": 2}),
        ("three", {"objective": "lambdarank"}),
        ("number", {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        ("two", {"objective": "binary", "boosting": "rf", "subsample": 0.6, "bagging_freq": 1}),
        ("number", {"zero_as_missing": True}),
        ("number", {"use_missing": False}),
        ("number", {"min_data_in_leaf": 1000}),
    ],
    ids=str,
)
def test_lightgbm_objectives_and_boosters(target, settings, tmp_path):
    theirs = lightgbm(X, TARGETS[target], **settings)
    theirs.save_model(tmp_path / "model.txt")
    model = hb.Model.from_lightgbm(tmp_path / "model.txt")
    rows = on_thresholds(model, X, neighbours=True)
    assert_close(last_if_binary(model, rows), theirs.predict(rows), 1e-12)
    for matrix in sparse.csr_matrix(X), sparse.csc_matrix(X):
        assert_close(last_if_binary(model, matrix), theirs.predict(matrix), 1e-12)
    assert_kept(model, rows, tmp_path)


def test_lightgbm_can_part_missing_values_from_all_numbers():
    theirs = lightgbm(X, np.isnan(X[:, 1]) * 1.0)
    model = hb.Model.from_lightgbm(theirs)
    rows = on_thresholds(model, X, neighbours=True)
    assert_close(model.predict(rows), theirs.predict(rows), 1e-12)


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix])
def test_absent_entries_are_missing_to_xgboost_but_stored_zeros_are_not(layout):
    theirs, matrix = xgboost(sparse.csr_matrix(X), SIGNAL), layout(X)
    matrix.data[::5] = 0
    model, expected = hb.Model.from_xgboost(theirs), theirs.predict(xgb.DMatrix(matrix))
    assert_close(model.predict(matrix), expected)
    assert_close(model.predict(matrix[:1]), expected[:1])
    shares = theirs.predict(xgb.DMatrix(matrix), pred_contribs=True)
    assert_close(model.shap_values(matrix), shares[:, :-1])
    assert np.abs(model.predict(matrix.toarray()) - expected).max() > 0.1


def test_bare_codes_are_read_as_each_library_reads_them(tmp_path):
    boosted, light = xgboost(CODES, BY_CODE, types=["c", "q"]), lightgbm(CODES, BY_CODE, 6, [0])
    rows = np.r_[CODES, ODD_CODES]
    for model, predict in [
        (hb.Model.from_xgboost(boosted), boosted.inplace_predict),
        (hb.Model.from_lightgbm(light), light.predict),
    ]:
        for form in rows, pl.DataFrame(rows):
            assert_close(model.predict(form), predict(rows))
        assert_close(model.predict(sparse.csr_matrix(rows)), predict(sparse.csr_matrix(rows)))
        for row in ODD_CODES:
            assert_close(model.predict({"x0": row[0], "x1": row[1]}), predict(row[None]))
        assert_kept(model, rows, tmp_path)
        model.to_xgboost(tmp_path / "back.ubj")
        back = xgb.Booster(model_file=tmp_path / "back.ubj")
        assert_close(back.inplace_predict(rows), predict(rows))


def test_labels_are_matched_in_a_table_and_codes_in_a_matrix(tmp_path):
    boosted, light = xgboost(TABLE, BY_LEVEL), lightgbm(TABLE, BY_LEVEL)
    codes = np.c_[X[:, 0], TABLE.town.cat.codes.replace(-1, np.nan), TABLE.zone.cat.codes]
    plain = pl.from_pandas(TABLE.astype({"town": object, "zone": int}))
    for model, predict in [
        (hb.Model.from_xgboost(boosted), boosted.inplace_predict),
        (hb.Model.from_lightgbm(light), light.predict),
    ]:
        for form in TABLE, TABLE.iloc[:, ::-1], plain, codes:
            assert_close(model.predict(form), predict(TABLE))
        assert_close(model.predict(plain.row(3, named=True)), predict(TABLE)[3])
        unseen = plain.with_columns(pl.col("town").fill_null("new"))
        assert_close(model.predict(unseen), predict(TABLE))
        model.to_xgboost(tmp_path / "back.json")
        back = xgb.Booster(model_file=tmp_path / "back.json")
        assert_close(back.inplace_predict(TABLE, validate_features=False), predict(TABLE))


@pytest.mark.parametrize("settings", [{}, {"objective": "multi:softprob", "num_class": 3}], ids=str)
def test_shap_values_are_each_library_s_own(settings):
    y = np.digitize(BY_LEVEL, [0, 1.5])
    boosted = xgboost(TABLE, y, **settings)
    light = lightgbm(TABLE, y, **(settings and settings | {"objective": "multiclass"}))
    data = xgb.DMatrix(TABLE, enable_categorical=True)
    for model, theirs in [
        (hb.Model.from_xgboost(boosted), boosted.predict(data, pred_contribs=True)),
        (hb.Model.from_lightgbm(light), light.predict(TABLE, pred_contrib=True)),
    ]:
        theirs = theirs.reshape(400, -1, 4).transpose(0, 2, 1)
        assert_close(model.shap_values(TABLE), theirs[:, :-1])
        assert_close(model.expected_value_, theirs[0, -1])


def test_labels_that_xgboost_stored_wrongly_are_refused():
    table = TABLE.assign(town=TABLE.town.cat.rename_categories(["Zürich", "Bern", "Wil", "Au"]))
    theirs = xgboost(table, BY_LEVEL)
    if NEW_XGBOOST:
        assert_close(hb.Model.from_xgboost(theirs).predict(table), theirs.inplace_predict(table))
    else:
        with pytest.raises(ValueError, match="'town' has labels beyond ASCII"):
            hb.Model.from_xgboost(theirs)


def test_lightgbm_ordered_categories_find_their_columns():
    table = TABLE.assign(town=TABLE.town.cat.as_ordered())
    theirs = lightgbm(table, BY_LEVEL)
    assert_close(hb.Model.from_lightgbm(theirs).predict(table), theirs.predict(table))
    table.insert(0, "flag", np.arange(400) % 2)
    theirs = lightgbm(table, BY_LEVEL)
    with pytest.raises(ValueError, match="category_columns="):
        hb.Model.from_lightgbm(theirs)
    model = hb.Model.from_lightgbm(theirs, category_columns=["zone", "town"])
    assert_close(model.predict(table), theirs.predict(table))


def test_estimators_keep_their_best_round_and_labels():
    y, flipped = TARGETS["three"], np.where(np.arange(400) % 2, TARGETS["three"], 0)
    boosted = xgb.XGBClassifier(n_estimators=30, early_stopping_rounds=3, n_jobs=1)
    boosted.fit(X, y, eval_set=[(X, flipped)], verbose=False)
    assert_close(hb.Model.from_xgboost(boosted).predict_proba(X), boosted.predict_proba(X))
    whole = hb.Model.from_xgboost(boosted, all_rounds=True)
    assert whole.n_trees == 3 * (boosted.best_iteration + 4)
    light = lgb.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    light.fit(TABLE, np.array(list("xyz"))[y])
    assert_array_equal(hb.Model.from_lightgbm(light).predict(TABLE), light.predict(TABLE))


@pytest.mark.parametrize("name", ["forest", "stopped"])
def test_xgboost_1_5_keeps_every_tree_of_a_round(name):
    folder = Path(__file__).parent / "xgboost_1_5"
    expected = json.loads((folder / "expected.json").read_text())
    for all_rounds in None, False:
        model = hb.Model.from_xgboost(folder / f"{name}.json", all_rounds=all_rounds)
        assert_close(responses(model, np.array(expected["X"])), expected[name])


def test_the_rounds_are_those_that_the_source_predicts_with(tmp_path):
    estimator = xgb.XGBRegressor(n_estimators=30, early_stopping_rounds=3, n_jobs=1)
    estimator.fit(X, SIGNAL, eval_set=[(X, 0.5 + SIGNAL / 2)], verbose=False)
    continued = xgb.train(
        {"nthread": 1}, xgb.DMatrix(X, SIGNAL), 5, xgb_model=estimator.get_booster()
    )
    assert continued.best_iteration == estimator.best_iteration
    for theirs, expected in (
        (estimator, estimator.predict(X)),
        (continued, continued.inplace_predict(X)),
    ):
        theirs.save_model(tmp_path / "model.json")
        for source in theirs, tmp_path / "model.json":
            assert_close(hb.Model.from_xgboost(source).predict(X), expected)
    assert_close(
        hb.Model.from_xgboost(continued, all_rounds=False).predict(X), estimator.predict(X)
    )


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64"])
def test_xgboost_labels_of_every_integer_type(dtype, tmp_path):
    if dtype in ("uint16", "uint32", "uint64") and not NEW_XGBOOST:
        pytest.skip("this XGBoost cannot train on them")
    limits, level = np.iinfo(dtype), np.arange(400) % 4
    labels = np.array([limits.min, 5, 100, min(limits.max, 2**63 - 1)], dtype)
    table = pd.DataFrame({"zip": pd.Categorical(labels[level])})
    theirs = xgboost(table, 10.0 * level)
    for name in "model.json", "model.ubj":
        theirs.save_model(tmp_path / name)
        model = hb.Model.from_xgboost(tmp_path / name)
        assert_close(model.predict(table), theirs.inplace_predict(table))
        model.to_xgboost(tmp_path / name)
        back = xgb.Booster(model_file=tmp_path / name)
        assert_close(back.inplace_predict(table), theirs.inplace_predict(table))


@pytest.mark.parametrize(("tag", "bits"), [(12, 16), (14, 32)])
def test_unsigned_labels_that_were_stored_as_signed_ones(tag, bits, tmp_path):
    level = np.arange(400) % 4
    table = pd.DataFrame({"zip": pd.Categorical(np.array([-2, -1, 1, 2])[level])})
    theirs = xgboost(table, 10.0 * level)
    document = json.loads(theirs.save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["cats"]["enc"][0]["type"] = tag
    (tmp_path / "model.json").write_text(json.dumps(document))
    predicted = hb.Model.from_xgboost(tmp_path / "model.json").predict(table.astype(int) % 2**bits)
    assert_close(predicted, theirs.inplace_predict(table))


def test_a_category_is_not_taken_for_codes_where_the_file_has_no_labels():
    codes = pd.Series(CODES[:, 0]).astype("Int64")
    tens = pd.DataFrame({"a": (10 * codes).astype("category"), "b": X[:, 0]})
    boosted, light = xgboost(CODES, BY_CODE, types=["c", "q"]), lightgbm(CODES, BY_CODE, 6, [0])
    for model in hb.Model.from_xgboost(boosted), hb.Model.from_lightgbm(light):
        arrow = pa.Table.from_pandas(tens)
        for form in tens, tens[:1], arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype):
            with pytest.raises(
                ValueError, match="'a' is a category whose labels are not its codes"
            ):
                model.predict(form)
        for column in tens.a.cat.codes.where(tens.a.notna()), codes.astype("category"):
            assert_array_equal(model.predict(tens.assign(a=column)), model.predict(CODES))


def test_a_regressor_with_a_classifier_s_objective_stays_a_regressor(tmp_path):
    small = {"n_estimators": 4, "n_jobs": 1}
    boosted = xgb.XGBRegressor(objective="binary:logistic", **small).fit(X, TARGETS["share"])
    boosted.save_model(tmp_path / "model.ubj")
    for source in boosted, tmp_path / "model.ubj":
        assert_close(hb.Model.from_xgboost(source).predict(X), boosted.predict(X))
    for y, settings in (
        ("two", {"objective": "binary"}),
        ("three", {"objective": "ova", "num_class": 3}),
    ):
        light = lgb.LGBMRegressor(verbose=-1, **small, **settings).fit(X, TARGETS[y])
        assert_close(hb.Model.from_lightgbm(light).predict(X), light.booster_.predict(X), 1e-12)
    light.set_params(objective="multiclass").fit(X, TARGETS["three"])
    with pytest.raises(ValueError, match="Import its Booster"):
        hb.Model.from_lightgbm(light)


@pytest.mark.parametrize("order", [["stars", "shop"], ["shop", "stars"]], ids=str)
@pytest.mark.parametrize(
    ("labels", "n_shops"),
    [([1, 2, 3, 4], 3), ([1, 2, 3, 4], 4), (list("abcd"), 3), ([1, 2, 3, 4], 7)],
    ids=str,
)
def test_an_ordered_category_beside_a_declared_one(labels, n_shops, order):
    level, shop = RNG.integers(4, size=400), np.arange(400) % n_shops
    stars = pd.Categorical.from_codes(level, labels, ordered=True)
    table = pd.DataFrame({"stars": stars, "shop": shop})[order]
    theirs = lightgbm(table, 10.0 * level + shop % 2, categories=["shop"])
    if n_shops > len(labels):
        model = hb.Model.from_lightgbm(theirs)
    else:
        with pytest.raises(ValueError, match="category_columns="):
            hb.Model.from_lightgbm(theirs)
        model = hb.Model.from_lightgbm(theirs, category_columns=["stars"])
    assert_close(model.predict(table), theirs.predict(table), 1e-12)


@pytest.mark.parametrize("order", [["stars", "shop"], ["shop", "stars"]], ids=str)
@pytest.mark.parametrize("n_seen", [2, 3, 4])
def test_an_ordered_category_whose_last_labels_never_occur(n_seen, order):
    level, shop = np.arange(400) // 5 % n_seen, np.arange(400) % 5
    stars = pd.Categorical.from_codes(level, [1, 2, 3, 4, 5], ordered=True)
    table = pd.DataFrame({"stars": stars, "shop": shop})[order]
    theirs = lightgbm(table, 10.0 * level + shop % 2, categories=["shop"])
    if n_seen == 2:
        guessed = hb.Model.from_lightgbm(theirs)
    else:
        with pytest.warns(UserWarning, match="'shop' is taken .* fit 'stars'.*category_columns="):
            guessed = hb.Model.from_lightgbm(theirs)
    for rows in table, table[:1]:
        with pytest.raises(ValueError, match=r"'stars' is a category.*category_columns="):
            guessed.predict(rows)
    model = hb.Model.from_lightgbm(theirs, category_columns=["stars"])
    assert_close(model.predict(table), theirs.predict(table), 1e-12)


def test_a_category_of_integers_beside_a_count_is_not_refused():
    month, count = np.arange(400) % 12 + 1, np.arange(400) % 7
    table = pd.DataFrame({"count": count, "month": pd.Categorical(month)})
    theirs = lightgbm(table, month % 3 + count)
    with pytest.warns(UserWarning, match="'month' is taken"):
        model = hb.Model.from_lightgbm(theirs)
    assert_close(model.predict(table), theirs.predict(table), 1e-12)


def test_a_column_of_flags_raises_no_doubt_about_plain_categories():
    table = TABLE.assign(sex=pd.Categorical(np.where(X[:, 2] > 0, "f", "m")))
    for at in 0, 3, 6:
        table.insert(at, f"flag{at}", np.arange(400) % 2)
    theirs = lightgbm(table, BY_LEVEL)
    assert_close(hb.Model.from_lightgbm(theirs).predict(table), theirs.predict(table), 1e-12)


def test_a_code_just_below_zero(tmp_path):
    y = 5.0 * (CODES[:, 0] == 0)
    boosted, light = xgboost(CODES, y, types=["c", "q"]), lightgbm(CODES, y, 6, [0])
    rows = np.c_[[-1.5, -1, -0.99, -0.5, -0.0, 0, 0.5], np.zeros(7)]
    assert len(set(light.predict(rows))) == 2
    for model, expected in [
        (hb.Model.from_xgboost(boosted), boosted.inplace_predict(rows)),
        (hb.Model.from_lightgbm(light), light.predict(rows)),
    ]:
        assert_close(model.predict(rows), expected)
        assert_kept(model, rows, tmp_path)


def test_lightgbm_files_need_no_end_of_trees_but_must_be_whole(tmp_path):
    theirs, path = lightgbm(TABLE, BY_LEVEL), tmp_path / "model.txt"
    path.write_text(theirs.model_to_string().replace("end of trees\n", ""))
    assert_close(hb.Model.from_lightgbm(path).predict(TABLE), theirs.predict(TABLE), 1e-12)
    theirs = lightgbm(X, SIGNAL)
    trees = theirs.model_to_string().partition("end of trees")[0]
    for text in trees, re.sub("tree_sizes=.*\n", "", trees):
        path.write_text(text)
        assert_close(hb.Model.from_lightgbm(path).predict(X), theirs.predict(X), 1e-12)
    for cut in "Tree=0", "Tree=5", "leaf_count", "shrinkage":
        path.write_text(trees.rpartition(cut)[0])
        with pytest.raises(ValueError, match="truncated"):
            hb.Model.from_lightgbm(path)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"linear_tree": True}, "linear_tree"),
        ({"reg_sqrt": True}, "reg_sqrt"),
        ({"objective": "cross_entropy_lambda"}, "cross_entropy_lambda"),
    ],
)
def test_what_lightgbm_alone_can_do_is_refused_by_name(settings, name):
    with pytest.raises(ValueError, match=name):
        hb.Model.from_lightgbm(lightgbm(X, TARGETS["share"], **settings))


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_what_xgboost_alone_can_do_is_refused_by_name():
    with pytest.raises(ValueError, match="gblinear"):
        hb.Model.from_xgboost(xgb.train({"booster": "gblinear"}, xgb.DMatrix(X, SIGNAL), 1))
    with pytest.raises(ValueError, match="missing=0"):
        hb.Model.from_xgboost(xgb.XGBRegressor(n_estimators=1, missing=0).fit(CODES, SIGNAL))
    with pytest.raises(TypeError, match="expected a path"):
        hb.Model.from_xgboost(3)


def test_a_claim_of_countless_features_is_not_believed(tmp_path):
    document = json.loads(xgboost(X, SIGNAL, 1).save_raw("json"))
    document["learner"]["learner_model_param"]["num_feature"] = str(2**40)
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="too many"):
        hb.Model.from_xgboost(tmp_path / "model.json")


@pytest.mark.parametrize("form", ["json", "ubj", "text"])
def test_a_damaged_file_gives_a_model_or_a_value_error(form, tmp_path):
    if form == "text":
        whole, read = lightgbm(TABLE, BY_LEVEL, 2).model_to_string().encode(), "from_lightgbm"
    else:
        whole, read = xgboost(TABLE, BY_LEVEL, 2).save_raw(form), "from_xgboost"
    rng, refused = np.random.default_rng(0), 0
    for _ in range(600):
        damaged, at = bytearray(whole), rng.integers(len(whole))
        damaged[at : at + rng.integers(3)] = rng.choice([b"0", b"9", b"-1", b"\xff", b"9" * 12])
        (tmp_path / "model").write_bytes(damaged)
        try:
            model = getattr(hb.Model, read)(tmp_path / "model")
        except ValueError:
            refused += 1
        else:
            assert len(model.predict_raw(np.ones((2, model.n_features_in_)))) == 2
    assert 0 < refused < 600
