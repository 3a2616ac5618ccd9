"""`hornbeam.xgboost` and `hornbeam.lightgbm`, against the libraries that they stand in for."""

import json
import pickle
import re
from importlib import import_module

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import sparse
from support_porting import SCRIPTS, data

import hornbeam.lightgbm as lgb
import hornbeam.xgboost as xgb

pytestmark = pytest.mark.filterwarnings(
    "ignore:The argument 'eval_set' is deprecated", "ignore:X does not have valid feature names"
)

# With so few distinct values every library has the same bins, and so grows the same trees.
FEATURES = np.round(data("number", 1000)[0][:, :4] * 2)
X, HELD = FEATURES[:700], FEATURES[700:]


def targets(kind):
    return np.split(data(kind, 1000)[2], [700])


def assert_same_log(ours, theirs):
    number = r"-?\d+\.\d+"
    assert re.sub(number, "#", ours) == re.sub(number, "#", theirs) != ""
    assert_allclose(*[np.array(re.findall(number, log), float) for log in (ours, theirs)], 2e-3)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_has_the_same_loss_under_both_imports(name):
    library = name.split("_")[0]
    ours, theirs = (SCRIPTS[name](import_module(m), 4000) for m in (f"hornbeam.{library}", library))
    assert ours == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_xgboost_logs_stops_and_explains_alike(kind, capsys):
    (y, y_held), found = targets(kind), []
    for library in (xgb, xgboost):
        model = library.XGBClassifier(max_depth=2, learning_rate=0.8, early_stopping_rounds=2)
        model.fit(X, y, eval_set=[(X, y), (HELD, y_held)], verbose=3)
        booster, held = model.get_booster(), library.DMatrix(HELD)
        results = [
            *(model.best_iteration, model.best_score, booster.num_boosted_rounds()),
            *(model.predict(HELD), model.predict_proba(HELD), model.feature_importances_),
            *(booster.predict(held), booster.predict(held, pred_contribs=True)),
            booster[1:3].predict(held, output_margin=True),
            list(booster.get_score(importance_type="cover").values()),
        ]
        found.append((capsys.readouterr().out, results))
    assert_same_log(found[0][0], found[1][0])
    for ours, theirs in zip(found[0][1], found[1][1], strict=True):
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3, strict=False)


@pytest.mark.parametrize("rounds", [6, 100])
def test_xgboost_cross_validates_alike(rounds):
    ours, theirs = (
        library.cv(
            {"max_depth": 2, "eta": 0.9},
            library.DMatrix(X, targets("number")[0]),
            rounds,
            early_stopping_rounds=4,
            callbacks=[library.callback.LearningRateScheduler(lambda epoch: 0.97**epoch)],
        )
        for library in (xgb, xgboost)
    )
    assert list(ours) == list(theirs)
    assert_allclose(ours, theirs, atol=5e-3)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_xgboost_reads_the_saved_model(name, tmp_path):
    y, y_held = targets("classes")
    params = {"objective": "multi:softmax", "num_class": 4}
    watched = [(xgb.DMatrix(HELD, y_held), "held")]
    ours = xgb.train(params, xgb.DMatrix(X, y), 50, watched, early_stopping_rounds=2)
    ours.save_model(tmp_path / name)
    for library in (xgb, xgboost):
        loaded = library.Booster(model_file=tmp_path / name)
        assert loaded.best_iteration == ours.best_iteration < loaded.num_boosted_rounds() - 1
        assert loaded.best_score == ours.best_score
        assert_allclose(loaded.predict(library.DMatrix(HELD)), ours.inplace_predict(HELD))
    assert_allclose(pickle.loads(pickle.dumps(ours)).inplace_predict(X), ours.inplace_predict(X))


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
@pytest.mark.parametrize("patience", [None, 2])
def test_the_best_round_is_read_from_xgboosts_file(name, patience, tmp_path):
    names = ["best_iteration", "best_score", "c", "d"]
    rows, held = (
        xgboost.DMatrix(*pair, feature_names=names)
        for pair in zip((X, HELD), targets("number"), strict=True)
    )
    theirs = xgboost.train({}, rows, 20, evals=[(held, "held")], early_stopping_rounds=patience)
    theirs.save_model(tmp_path / name)
    ours = xgb.Booster(model_file=tmp_path / name)
    for each in names[:2]:
        assert getattr(ours, each, None) == getattr(theirs, each, None)


LOSSES = [
    ("number", {"objective": "reg:absoluteerror"}),
    ("number", {"objective": "reg:quantileerror", "quantile_alpha": 0.25}),
    ("count", {"objective": "reg:tweedie", "tweedie_variance_power": 1.25}),
    ("count", {"objective": "count:poisson", "max_delta_step": 0.25}),
    ("time", {"objective": "reg:gamma"}),
    ("time", {"objective": "survival:cox"}),
    ("time", {"objective": "survival:aft", "aft_loss_distribution": "logistic"}),
    ("share", {"objective": "reg:logistic"}),
    ("binary", {"objective": "binary:logistic", "scale_pos_weight": 3}),
    ("labels", {"objective": "binary:logistic"}),
    ("classes", {"objective": "multi:softmax", "num_class": 4}),
    ("classes", {"objective": "rank:ndcg", "ndcg_exp_gain": False}),
    ("classes", {"objective": "rank:pairwise", "lambdarank_num_pair_per_sample": 4}),
]


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
@pytest.mark.parametrize(("kind", "params"), LOSSES)
def test_a_continued_model_keeps_its_loss(kind, params, raw_format, tmp_path):
    def rows(library):
        made = {"time": targets("count")[0] + 1, "labels": X[:, :2] > 0}
        y = made[kind] if kind in made else targets(kind)[0]
        info = {"qid": np.arange(len(y)) // 10} if "rank" in params["objective"] else {}
        if params["objective"] == "survival:aft":
            info = {"label_lower_bound": y, "label_upper_bound": y}
        return library.DMatrix(X, y, **info)

    path, losses = tmp_path / f"model.{raw_format}", []
    for library in (xgb, xgboost):
        first = library.train(params, rows(library), 2)
        first.save_model(path)
        loaded = xgb.Booster(model_file=path)
        for source in (first, path, loaded, loaded[:2], loaded.save_raw(raw_format)):
            found, expected = (xgb.train(p, rows(xgb), 2, xgb_model=source) for p in ({}, params))
            assert_allclose(found.inplace_predict(X), expected.inplace_predict(X), rtol=1e-6)
        config = json.loads(xgboost.Booster(model_file=path).save_config())
        losses.append(config["learner"]["objective"])
    assert losses[0] == losses[1]


def test_a_given_objective_replaces_the_files_and_its_settings(tmp_path):
    y, path, found = targets("binary")[0], tmp_path / "model.json", []
    xgboost.train({"scale_pos_weight": 3}, xgboost.DMatrix(X, y), 2).save_model(path)
    with pytest.raises(ValueError, match="cannot honour scale_pos_weight"):
        xgb.train({}, xgb.DMatrix(X, y), xgb_model=path)
    params = {"objective": "reg:quantileerror", "quantile_alpha": 0.25}
    xgboost.train(params, xgboost.DMatrix(X, y), 2).save_model(path)
    for library in (xgb, xgboost):
        # XGBoost makes no split that gains less than this, whatever its gamma.
        model = library.XGBRegressor(n_estimators=2, gamma=1e-6)
        found.append(model.fit(X, y, xgb_model=path).predict(X))
        kept = library.XGBRegressor(n_estimators=1, objective=None).fit(X, y, xgb_model=path)
        loaded = library.XGBRegressor()
        loaded.load_model(kept.get_booster().save_raw())
        assert loaded.objective == "reg:quantileerror"
    assert_allclose(*found, atol=1e-6)


def test_lightgbm_continues_under_its_own_objective_alike():
    y = targets("number")[0]
    first = lightgbm.LGBMRegressor(n_estimators=2, objective="l1", verbose=-1).fit(X, y)
    models = (each.LGBMRegressor(n_estimators=2, verbose=-1) for each in (lgb, lightgbm))
    assert_allclose(*(each.fit(X, y, init_model=first).predict(X) for each in models), atol=1e-4)


def test_no_rows_have_no_predictions():
    model = xgb.XGBClassifier(n_estimators=2).fit(X, targets("classes")[0])
    assert model.predict(X[:0]).shape == (0,)
    assert model.get_booster().predict(xgb.DMatrix(X[:0]), pred_contribs=True).shape == (0, 4, 5)


@pytest.mark.parametrize("missing", [np.nan, 0, 2])
@pytest.mark.parametrize("names", [None, list("abcd")])
def test_sparse_matrices_are_read_as_xgboost_reads_them(missing, names):
    matrix, y = sparse.csr_matrix(X), targets("number")[0]
    matrix.data[matrix.data == 1] = 0

    def predictions(library):
        rows = library.DMatrix(matrix, y, missing=missing, feature_names=names)
        model = library.train({"max_depth": 3}, rows, 2)
        model = library.train({"max_depth": 3}, rows, 2, xgb_model=model)
        return model.predict(rows.slice(range(0, len(y), 2)))

    assert_allclose(predictions(xgb), predictions(xgboost), atol=1e-4)


def test_a_sparse_matrix_too_large_to_be_dense():
    row = np.arange(200_000)
    matrix = sparse.csr_matrix((np.zeros(len(row)), (row, row % 2)), (len(row), 200_000))
    model = xgb.XGBRegressor(n_estimators=1, learning_rate=1).fit(matrix, row % 2)
    assert_allclose(model.predict(matrix[:4]), [0, 1, 0, 1], atol=1e-4)


def test_the_missing_value_applies_to_tables():
    y, table = targets("number")[0], pl.DataFrame(X)
    expected = xgb.XGBRegressor(n_estimators=3).fit(np.where(X == 1, np.nan, X), y)
    for rows in (table, table.to_pandas()):
        found = xgb.XGBRegressor(n_estimators=3, missing=1).fit(rows, y).predict(rows)
        assert_allclose(found, expected.predict(np.where(X == 1, np.nan, X)))


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("number", {"min_child_samples": 60, "min_split_gain": 0.1, "reg_alpha": 1}),
        ("count", {"objective": "poisson", "reg_lambda": 5, "metric": ["poisson", "mape", "l1"]}),
        ("number", {"objective": "l2_root"}),
        ("count", {"objective": "tweedie"}),
        ("share", {"objective": "cross_entropy"}),
        ("binary", {"scale_pos_weight": 2, "metric": "auc,binary_logloss"}),
        # LightGBM rounds its estimate of the rows in each bin, so a split at the limit can differ.
        ("classes", {"reg_lambda": 5, "min_child_samples": 0, "importance_type": "gain"}),
    ],
)
def test_lightgbm_logs_stops_and_explains_alike(kind, params, capsys):
    (y, y_held), found = targets(kind), []
    for library in (lgb, lightgbm):
        make = library.LGBMClassifier if kind in ("binary", "classes") else library.LGBMRegressor
        model = make(n_estimators=8, num_leaves=4, learning_rate=0.5, verbose=-1, **params)
        callbacks = [library.early_stopping(2), library.log_evaluation(2)]
        model.fit(X, y, eval_set=[(HELD, y_held), (X, y)], callbacks=callbacks)
        results = [model.best_iteration_, model.n_estimators_, model.feature_importances_]
        results += [model.predict(X), model.booster_.predict(X)]
        found.append((capsys.readouterr().out, results))
    assert_same_log(found[0][0], found[1][0])
    for ours, theirs in zip(found[0][1], found[1][1], strict=True):
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def test_lightgbm_takes_a_custom_objective_and_initial_scores_alike():
    def squared(y, raw):
        return raw - y, np.ones(len(y))

    y = targets("number")[0]
    for params, arguments in [({"objective": squared}, {}), ({}, {"init_score": X[:, 0] / 2})]:
        models = (m.LGBMRegressor(n_estimators=3, verbose=-1, **params) for m in (lgb, lightgbm))
        assert_allclose(*(each.fit(X, y, **arguments).predict(X) for each in models), atol=1e-4)


def test_settings_without_effect_are_accepted_in_silence(capfd):
    y = targets("binary")[0]
    xgb.XGBClassifier(n_estimators=2, verbosity=0, n_jobs=-1, use_label_encoder=False).fit(X, y)
    lgb.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=-1, force_col_wise=True).fit(X, y)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (xgb.XGBRegressor, "booster", "dart"),
        (xgb.XGBRegressor, "device", "cuda"),
        (xgb.XGBRegressor, "objective", "reg:pseudohubererror"),
        (xgb.XGBRegressor, "max_cat_to_onehot", 8),
        (xgb.XGBRegressor, "max_dept", 3),
        (lgb.LGBMRegressor, "boosting_type", "goss"),
        (lgb.LGBMRegressor, "linear_tree", True),
        (lgb.LGBMRegressor, "cat_smooth", 5),
        (lgb.LGBMRegressor, "objective", "fair"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(kind, name, value):
    with pytest.raises(ValueError, match=f"cannot honour {name}={value!r}"):
        kind(**{name: value}).fit(X, targets("number")[0])


def test_each_range_of_rounds_predicts_as_its_own_model():
    X = np.random.default_rng(0).normal(size=(100, 2))
    rows = xgb.DMatrix(X, X[:, 0])
    booster = xgb.train({}, rows, 6)
    for stop in (2, 2, 4, 2, 6):
        found = booster.predict(rows, iteration_range=(0, stop))
        assert_allclose(found, xgb.train({}, rows, stop).predict(rows))
