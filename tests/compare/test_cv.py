"""`cv` against scikit-learn's cross-validation, `compare` and the booster's own evaluation."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict

import hornbeam as hb
from hornbeam.lightgbm import LGBMRegressor
from hornbeam.xgboost import XGBClassifier, XGBRegressor

N = 150
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3))
Y = X @ [1.0, -1.0, 0.0] + RNG.normal(size=N)
LABELS = np.array(["oak", "ash", "elm"])[np.digitize(Y, [0, 1])]
WEIGHTS, YEARS = RNG.uniform(0.5, 2, (2, N))
COUNTS = RNG.poisson(YEARS * np.exp(X[:, 0] / 2))
SPLITS = list(KFold(3, shuffle=True, random_state=0).split(X))


@pytest.mark.parametrize(
    ("model", "y", "method", "metric"),
    [
        (Ridge(), Y, "predict", None),
        (LogisticRegression(), LABELS, "predict_proba", None),
        (hb.DecisionTreeClassifier(), Y > 0, "predict_proba", "error"),
    ],
)
def test_predictions_are_out_of_fold_and_in_row_order(model, y, method, metric):
    result = pickle.loads(pickle.dumps(hb.cv(model, X, y, SPLITS, metric)))
    assert_allclose(result.predictions, cross_val_predict(model, X, y, cv=SPLITS, method=method))
    for fitted, (_, held) in zip(result.estimators, SPLITS, strict=True):
        assert_allclose(getattr(fitted, method)(X[held]), result.predictions[held])
    assert result.curves is None and result.best_iteration is None
    assert not hasattr(model, "n_features_in_")


def test_a_classifier_without_probabilities_gives_all_to_its_label():
    shares = hb.cv(RidgeClassifier(), X, LABELS, SPLITS, "error").predictions
    labels = cross_val_predict(RidgeClassifier(), X, LABELS, cv=SPLITS)
    assert_array_equal(shares, labels[:, None] == np.unique(LABELS))


@pytest.mark.parametrize("named", [{}, {"groups": "key"}, {"time": "key", "sample_weight": "w"}])
def test_the_folds_are_those_of_compare(named):
    table = pl.DataFrame({"a": X[:, 0], "key": np.arange(N) // 5, "w": WEIGHTS, "y": Y})
    model, options = hb.BoosterRegressor(n_estimators=3), {"random_state": 3, **named}
    result = hb.cv(model, table, "y", 3, ["mae", "rmse"], **options)
    report = hb.compare([model], table, "y", 3, ["mae", "rmse"], **options)
    assert result.scores["fold"].to_list() == [0, 1, 2]
    for name in ("mae", "rmse"):
        assert result.scores[name].to_list() == report[f"{name}_folds"][0].to_list()
        assert result.curves[name][-1] == pytest.approx(report[name][0])
    assert np.isnan(result.predictions[0]) == ("time" in named)


def test_a_row_that_is_validated_twice_has_the_mean():
    held = np.arange(10)
    result = hb.cv(Ridge(), X, Y, [(np.arange(10, 80), held), (np.arange(80, N), held)])
    both = [model.predict(X[held]) for model in result.estimators]
    assert_allclose(result.predictions[held], np.mean(both, axis=0))
    assert np.isnan(result.predictions[10:]).all()


@pytest.mark.parametrize(
    ("model", "y", "per_row", "best"),
    [
        (hb.BoosterRegressor(eval_metric=["mae", "rmse"]), Y, {"sample_weight": WEIGHTS}, min),
        (hb.BoosterClassifier(eval_metric=["error", "auc"]), LABELS, {}, max),
        (
            hb.BoosterRegressor(objective="poisson", eval_metric=["poisson"]),
            COUNTS,
            {"exposure": YEARS},
            min,
        ),
        (
            hb.BoosterRegressor(objective="quantile", quantile_alpha=0.8, eval_metric=["pinball"]),
            Y,
            {},
            min,
        ),
    ],
)
def test_curves_are_the_means_of_what_each_fit_would_log(model, y, per_row, best):
    model = clone(model).set_params(n_estimators=20, max_depth=2)
    result, logs = hb.cv(model, X, y, SPLITS, **per_row), []
    for kept, held in SPLITS:
        given = {name: values[kept] for name, values in per_row.items()}
        given |= {f"{name}_eval_set": [values[held]] for name, values in per_row.items()}
        model.fit(X[kept], y[kept], eval_set=[(X[held], y[held])], **given)
        logs.append(model.evals_result_["validation_0"])
    assert result.curves["iteration"].to_list() == list(range(20))
    for name in model.eval_metric:
        curves = np.array([log[name] for log in logs])
        assert_allclose(result.curves[name], curves.mean(axis=0), rtol=1e-6)
        assert_allclose(result.curves[f"{name}_std"], curves.std(axis=0, ddof=1), atol=1e-6)
    means = curves.mean(axis=0).tolist()
    assert result.best_iteration == means.index(best(means))


def test_a_fit_that_stops_early_keeps_its_last_score():
    model = hb.GradientBoostingRegressor(n_estimators=200, learning_rate=0.5, n_iter_no_change=2)
    result = hb.cv(model, X, Y)
    rounds = [fitted.model_.n_trees for fitted in result.estimators]
    assert min(rounds) < max(rounds) == len(result.curves)
    assert result.curves["rmse"][-1] == pytest.approx(result.scores["rmse"].mean())


def test_a_booster_stops_early_within_each_folds_training_rows():
    model = hb.BoosterRegressor(n_estimators=200, early_stopping_rounds=2, eval_metric="mae")
    result = hb.cv(model, X, Y, SPLITS)
    fits = [clone(model).fit(X[kept], Y[kept]) for kept, _ in SPLITS]
    curves = [
        [np.abs(stage - Y[held]).mean() for stage in fitted.staged_predict(X[held])]
        for fitted, (_, held) in zip(fits, SPLITS, strict=True)
    ]
    longest = max(map(len, curves))
    means = np.mean([np.pad(each, (0, longest - len(each)), "edge") for each in curves], axis=0)
    assert longest < 200
    assert_allclose(result.curves["mae"], means)
    assert result.best_iteration == means.argmin()


def test_folds_that_lack_a_class_have_curves_too():
    model = hb.BoosterClassifier(n_estimators=3)
    result = hb.cv(model, X, np.arange(N) == 0, SPLITS, ["auc", "log_loss"])
    assert result.estimators.count(None) == 1
    assert result.scores["auc"].null_count() == 2
    for name in ("auc", "log_loss"):
        assert result.curves[name][-1] == pytest.approx(result.scores[name].mean())


def test_a_booster_that_tunes_itself_has_no_curves():
    assert hb.cv(hb.BoosterRegressor(effort="quick"), X[:40], Y[:40], 2).curves is None


@pytest.mark.parametrize("kind", [XGBRegressor, LGBMRegressor])
def test_the_ported_estimators_get_a_tables_features_alone(kind):
    model, table = kind(n_estimators=3), pl.DataFrame(X).with_columns(y=Y)
    expected = cross_val_predict(model, table.drop("y"), Y, cv=SPLITS)
    assert_allclose(hb.cv(model, table, "y", SPLITS).predictions, expected)


def test_the_ported_classifier_fits_a_fold_that_lacks_a_class():
    y = np.r_[0, 1 + (Y[1:] > 0)]
    kept, held = np.arange(1, 100), np.r_[0, 100:N]
    model = XGBClassifier(n_estimators=3)
    found = hb.cv(model, X, y, [(kept, held)], "error").predictions[held]
    expected = model.fit(X[kept], y[kept] - 1).predict_proba(X[held])
    assert_allclose(found, np.c_[np.zeros(len(held)), expected])
