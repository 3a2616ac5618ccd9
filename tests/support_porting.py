"""Scripts in the manner of XGBoost's and LightGBM's guides. Each returns a held-out loss.

A script is given its library, which is the real one or ours, and the number of training rows.
"""

import pickle
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, train_test_split

SCRIPTS = {}
QUERY = 20


def script(function):
    SCRIPTS[function.__name__] = function
    return function


@cache
def data(kind, n):
    """Training and test features, then their targets. There are `n` rows of each."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * n, 8)).astype(np.float32)
    signal = X[:, 0] + X[:, 1] * (X[:, 2] > 0) + np.sin(2 * X[:, 3])
    noisy = signal + 1.5 * rng.normal(size=2 * n)
    targets = {
        "number": noisy,
        "binary": (noisy > 0.5).astype(int),
        "classes": np.digitize(noisy, [-1.5, 0, 1.5]),
        "count": rng.poisson(np.exp(signal / 3)),
        "share": expit(noisy),
    }
    return train_test_split(X, targets[kind], test_size=n, shuffle=False)


def with_category(X):
    levels = np.array(list("cadbe"))[np.digitize(X[:, 0], [-1, -0.3, 0.3, 1])]
    return pd.DataFrame(X[:, 1:]).add_prefix("x").assign(kind=pd.Categorical(levels))


def rmse(y, predictions):
    return metrics.root_mean_squared_error(y, predictions)


def ndcg(y, scores):
    return metrics.ndcg_score(y.reshape(-1, QUERY), scores.reshape(-1, QUERY), k=10)


@script
def xgboost_train_with_a_watchlist(xgb, n):
    X, X_test, y, y_test = data("binary", n)
    dtrain, dtest = xgb.DMatrix(X, label=y), xgb.DMatrix(X_test, label=y_test)
    params = {"max_depth": 3, "eta": 0.2, "objective": "binary:logistic", "eval_metric": ["auc"]}
    booster = xgb.train(params, dtrain, 30, evals=[(dtest, "eval")], verbose_eval=10)
    return metrics.log_loss(y_test, booster.predict(dtest))


@script
def xgboost_early_stopping(xgb, n):
    X, X_test, y, y_test = data("number", n)
    dtrain = xgb.QuantileDMatrix(X, y)
    dtest = xgb.QuantileDMatrix(X_test, y_test, ref=dtrain)
    booster = xgb.train(
        {"max_depth": 4}, dtrain, 200, evals=[(dtest, "test")], early_stopping_rounds=5
    )
    best = (0, booster.best_iteration + 1)
    return rmse(y_test, booster.predict(xgb.DMatrix(X_test), iteration_range=best))


@script
def xgboost_cross_validation(xgb, n):
    X, _, y, _ = data("binary", n)
    params = {"objective": "binary:logistic", "max_depth": 3}
    table = xgb.cv(params, xgb.DMatrix(X, y), 60, nfold=3, early_stopping_rounds=3, seed=1)
    return table["test-logloss-mean"].iloc[-1]


@script
def xgboost_custom_objective_and_metric(xgb, n):
    X, X_test, y, y_test = data("number", n)

    def log_cosh(predictions, rows):
        return np.tanh(predictions - rows.get_label()), np.ones(rows.num_row())

    def mean_error(predictions, rows):
        return "mean-error", float(np.abs(predictions - rows.get_label()).mean())

    log, watched = {}, [(xgb.DMatrix(X_test, y_test), "test")]
    params = {"max_depth": 3, "disable_default_eval_metric": 1}
    options = {"obj": log_cosh, "custom_metric": mean_error, "evals_result": log}
    xgb.train(params, xgb.DMatrix(X, y), 30, evals=watched, **options)
    return log["test"]["mean-error"][-1]


@script
def xgboost_save_load_and_continue(xgb, n):
    X, X_test, y, y_test = data("number", n)
    dtrain = xgb.DMatrix(X, y, feature_names=list("abcdefgh"))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        xgb.train({"max_depth": 3}, dtrain, 5).save_model(path)
        booster = xgb.train({"max_depth": 3}, dtrain, 15, xgb_model=xgb.Booster(model_file=path))
    return rmse(y_test, booster.predict(xgb.DMatrix(X_test, feature_names=list("abcdefgh"))))


@script
def xgboost_counts_with_a_base_margin(xgb, n):
    X, X_test, y, y_test = data("count", n)
    dtrain = xgb.DMatrix(X[:, 1:], y, base_margin=X[:, 0] / 3)
    booster = xgb.train({"objective": "count:poisson", "max_depth": 3}, dtrain, 30)
    means = booster.predict(xgb.DMatrix(X_test[:, 1:], base_margin=X_test[:, 0] / 3))
    return metrics.mean_poisson_deviance(y_test, means)


@script
def xgboost_sparse_rows_and_a_missing_value(xgb, n):
    X, X_test, y, y_test = data("share", n)
    dtrain = xgb.DMatrix(sparse.csr_matrix(np.where(X > 1, 0, X)), y)
    booster = xgb.train({"objective": "reg:logistic", "max_depth": 3}, dtrain, 30)
    dtest = xgb.DMatrix(np.where(X_test > 1, -999, X_test), missing=-999)
    return rmse(y_test, booster.predict(dtest))


@script
def xgboost_callbacks(xgb, n):
    X, X_test, y, y_test = data("classes", n)
    callbacks = [
        xgb.callback.LearningRateScheduler(lambda epoch: 0.4 * 0.9**epoch),
        xgb.callback.EarlyStopping(rounds=3, metric_name="mlogloss", save_best=True),
    ]
    model = xgb.XGBClassifier(n_estimators=25, max_depth=3, callbacks=callbacks)
    model.fit(X, y, eval_set=[(X_test, y_test)], verbose=False)
    return metrics.log_loss(y_test, model.predict_proba(X_test))


@script
def xgboost_categories_and_constraints(xgb, n):
    X, X_test, y, y_test = data("number", n)
    model = xgb.XGBRegressor(
        n_estimators=30, max_depth=3, enable_categorical=True, monotone_constraints={"x0": 1}
    )
    return rmse(y_test, model.fit(with_category(X), y).predict(with_category(X_test)))


@script
def xgboost_grid_search(xgb, n):
    X, X_test, y, y_test = data("binary", n)
    model = xgb.XGBClassifier(n_estimators=20, scale_pos_weight=1.5, tree_method="hist")
    search = GridSearchCV(model, {"max_depth": [1, 3]}, cv=2, scoring="roc_auc").fit(X, y)
    return metrics.log_loss(y_test, search.predict_proba(X_test))


@script
def xgboost_weighted_sampling(xgb, n):
    X, X_test, y, y_test = data("number", n)
    model = xgb.XGBRegressor(learning_rate=0.1, max_depth=3, subsample=0.8, colsample_bynode=0.5)
    model.set_params(feature_weights=np.array([4, 4, 4, 4, 1, 1, 1, 0]))
    return rmse(y_test, model.fit(X, y, sample_weight=1 + (X[:, 4] > 0)).predict(X_test))


@script
def xgboost_ranking(xgb, n):
    X, X_test, y, y_test = data("classes", n)
    model = xgb.XGBRanker(n_estimators=30, max_depth=3).fit(X, y, qid=np.arange(n) // QUERY)
    return ndcg(y_test, model.predict(X_test))


@script
def lightgbm_defaults(lgb, n):
    X, X_test, y, y_test = data("number", n)
    model = pickle.loads(pickle.dumps(lgb.LGBMRegressor(verbose=-1).fit(X, y)))
    return rmse(y_test, model.booster_.predict(X_test))


@script
def lightgbm_early_stopping(lgb, n):
    X, X_test, y, y_test = data("binary", n)
    callbacks = [lgb.early_stopping(5), lgb.log_evaluation(10)]
    model = lgb.LGBMClassifier(n_estimators=300, num_leaves=12, verbose=-1)
    model.fit(X, y, eval_set=[(X_test, y_test)], eval_metric="auc", callbacks=callbacks)
    return model.best_score_["valid_0"]["binary_logloss"]


@script
def lightgbm_named_classes(lgb, n):
    X, X_test, y, y_test = data("classes", n)
    names = np.array(["bad", "fair", "good", "great"])
    model = lgb.LGBMClassifier(n_estimators=20, num_leaves=8, class_weight="balanced", verbose=-1)
    return metrics.log_loss(names[y_test], model.fit(X, names[y]).predict_proba(X_test))


@script
def lightgbm_categories_with_bagging(lgb, n):
    X, X_test, y, y_test = data("binary", n)
    params = {"bagging_fraction": 0.8, "bagging_freq": 5, "feature_fraction": 0.9, "lambda_l2": 1}
    model = lgb.LGBMClassifier(n_estimators=50, num_leaves=8, is_unbalance=True, verbose=-1)
    model.set_params(**params).fit(with_category(X), y)
    return metrics.log_loss(y_test, model.predict_proba(with_category(X_test)))


@script
def lightgbm_custom_metric_and_schedule(lgb, n):
    X, X_test, y, y_test = data("count", n)

    def deviance(y, means):
        return "deviance", metrics.mean_poisson_deviance(y, means), False

    decay = lgb.reset_parameter(learning_rate=lambda at: 0.2 * 0.95**at)
    model = lgb.LGBMRegressor(objective="poisson", n_estimators=20, num_leaves=8, verbose=-1)
    model.fit(X, y, eval_set=[(X_test, y_test)], eval_metric=deviance, callbacks=[decay])
    return model.evals_result_["valid_0"]["deviance"][-1]


@script
def lightgbm_quantiles(lgb, n):
    X, X_test, y, y_test = data("number", n)
    model = lgb.LGBMRegressor(objective="quantile", alpha=0.8, num_leaves=8, verbose=-1).fit(X, y)
    return metrics.mean_pinball_loss(y_test, model.predict(X_test), alpha=0.8)


@script
def lightgbm_continuing(lgb, n):
    X, X_test, y, y_test = data("number", n)
    first = lgb.LGBMRegressor(n_estimators=10, min_child_samples=100, verbose=-1).fit(X, y)
    model = lgb.LGBMRegressor(n_estimators=10, max_depth=3, verbose=-1).fit(X, y, init_model=first)
    return rmse(y_test, model.predict(X_test, num_iteration=15))


@script
def lightgbm_ranking(lgb, n):
    X, X_test, y, y_test = data("classes", n)
    sizes = [QUERY] * (n // QUERY)
    model = lgb.LGBMRanker(n_estimators=30, num_leaves=8, verbose=-1)
    model.fit(X, y, group=sizes, eval_set=[(X_test, y_test)], eval_group=[sizes], eval_at=[10])
    return model.evals_result_["valid_0"]["ndcg@10"][-1]
