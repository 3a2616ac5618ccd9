"""Each family of estimator in each library, at the same settings, and how to call it."""

import pickle
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from tables import SHAPES, Shape, as_pandas

OURS = "hornbeam"
QUERY_ROWS = 20
NEWTON = {"solver": "newton-cholesky"}


@dataclass(frozen=True)
class Entry:
    """scikit-learn's way of doing each thing. A subclass has a library's quicker ways."""

    path: str
    settings: dict[str, Any] = field(default_factory=dict)

    def build(self) -> Any:
        module, _, name = self.path.rpartition(".")
        return getattr(import_module(module), name)(**self.settings)

    def fit(self, X: Any, y: Any) -> Any:
        queries = self.queries(len(y)) if self.path.endswith("Ranker") else {}
        return self.build().fit(self.read(X), y, **queries)

    def queries(self, n_rows: int) -> dict[str, Any]:
        return {"group": np.full(n_rows // QUERY_ROWS, QUERY_ROWS)}

    def read(self, X: Any) -> Any:
        return X.collect() if isinstance(X, pl.LazyFrame) else X

    def predictor(self, model: Any) -> Callable[[Any], Any]:
        predict = getattr(model, "predict_proba", model.predict)
        return lambda X: predict(self.read(X))

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        explainer = import_module("shap").TreeExplainer(model)
        return lambda X: explainer.shap_values(self.read(X), check_additivity=False)

    def save(self, model: Any, path: Path) -> None:
        with path.open("wb") as file:
            pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)

    def load(self, path: Path) -> Any:
        with path.open("rb") as file:
            return pickle.load(file)


class Ours(Entry):
    def queries(self, n_rows: int) -> dict[str, Any]:
        return {"groups": np.arange(n_rows) // QUERY_ROWS}

    def predictor(self, model: Any) -> Callable[[Any], Any]:
        return getattr(model, "predict_proba", model.predict)

    def read(self, X: Any) -> Any:
        return X

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return model.shap_values

    def save(self, model: Any, path: Path) -> None:
        model.save(path)

    def load(self, path: Path) -> Any:
        return import_module(OURS).load(path)


class XGBoost(Entry):
    def predictor(self, model: Any) -> Callable[[Any], Any]:
        booster = model.get_booster()
        return lambda X: booster.inplace_predict(self.read(X))

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        matrix, booster = import_module("xgboost").DMatrix, model.get_booster()
        return lambda X: booster.predict(
            matrix(self.read(X), enable_categorical=True), pred_contribs=True
        )

    def save(self, model: Any, path: Path) -> None:
        path.write_bytes(model.get_booster().save_raw())

    def load(self, path: Path) -> Any:
        return import_module("xgboost").Booster(model_file=bytearray(path.read_bytes()))


class XGBoostOnOneDAL(XGBoost):
    def predictor(self, model: Any) -> Callable[[Any], Any]:
        daal = import_module("daal4py")
        daal.daalinit(self.settings["n_jobs"])
        return daal.mb.convert_model(model).predict_proba


class LightGBM(Entry):
    def read(self, X: Any) -> Any:
        X = super().read(X)
        # Text in a Polars frame would end the process.
        return as_pandas(X) if isinstance(X, pl.DataFrame) and pl.String in X.dtypes else X

    def predictor(self, model: Any) -> Callable[[Any], Any]:
        booster, threads = model.booster_, self.settings["n_jobs"]
        return lambda X: booster.predict(self.read(X), num_threads=threads)

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return lambda X: model.predict(self.read(X), pred_contrib=True)


class CatBoost(Entry):
    def fit(self, X: Any, y: Any) -> Any:
        texts = list(X.select_dtypes("category")) if hasattr(X, "select_dtypes") else None
        return self.build().fit(X, y, cat_features=texts)


# By library. The first peer is the reference for the loss.
Entries = dict[str, Entry]


def boosters(rounds: int, depth: int, threads: int, kind: str = "Classifier") -> Entries:
    shared = {"n_estimators": rounds, "max_depth": depth, "learning_rate": 0.1, "n_jobs": threads}
    shared |= {"reg_lambda": 1.0, "min_child_weight": 1.0}
    light = shared | {"num_leaves": 2**depth, "min_child_samples": 1, "verbose": -1}
    return {
        OURS: Ours(f"hornbeam.Booster{kind}", shared),
        "XGBoost": XGBoost(f"xgboost.XGB{kind}", shared | {"enable_categorical": True}),
        "LightGBM": LightGBM(f"lightgbm.LGBM{kind}", light),
        "hessboost": Entry(f"hessboost.sklearn.Hessboost{kind}", shared),
    }


def beside_sklearn(path: str, ours: dict[str, Any], **shared: Any) -> Entries:
    return {
        OURS: Ours(f"hornbeam.{path.rpartition('.')[2]}", shared | ours),
        "scikit-learn": Entry(f"sklearn.{path}", shared),
    }


def forests(trees: int, depth: int | None, threads: int, kind: str = "Classifier") -> Entries:
    shared = {"n_estimators": trees, "max_depth": depth, "n_jobs": threads, "max_features": "sqrt"}
    shared |= {"min_samples_leaf": 1 if kind == "Classifier" else 5}
    entries = beside_sklearn(f"ensemble.RandomForest{kind}", {}, **shared)
    return entries | {"oneDAL": Entry(f"sklearnex.ensemble.RandomForest{kind}", shared)}


def trees(depth: int, threads: int, kind: str = "Classifier") -> Entries:
    sizes = {"max_depth": depth, "min_samples_split": 20, "min_samples_leaf": 7}
    return beside_sklearn(f"tree.DecisionTree{kind}", {"n_jobs": threads, "cp": 0.0}, **sizes)


def adaboost(rounds: int, threads: int, kind: str = "Classifier") -> Entries:
    ours = {"n_jobs": threads} | (
        {} if kind == "Classifier" else {"max_depth": 3, "resample": True}
    )
    return beside_sklearn(f"ensemble.AdaBoost{kind}", ours, n_estimators=rounds)


def gradient_boosting(rounds: int, depth: int, threads: int, kind: str = "Classifier") -> Entries:
    shared = {"n_estimators": rounds, "max_depth": depth, "max_leaf_nodes": 2**depth}
    return beside_sklearn(f"ensemble.GradientBoosting{kind}", {"n_jobs": threads}, **shared)


def bagging(members: int, threads: int, kind: str = "Classifier") -> Entries:
    """Of each library's own tree, at equal settings."""
    entries = beside_sklearn(f"ensemble.Bagging{kind}", {}, n_estimators=members, n_jobs=threads)
    for name, tree in trees(3, 1, kind).items():
        entries[name].settings["estimator"] = tree.build()
    return entries


def linear(ours: str, theirs: str, own: dict[str, Any], other: dict[str, Any]) -> Entries:
    return {
        OURS: Ours(f"hornbeam.{ours}", own),
        "scikit-learn": Entry(f"sklearn.linear_model.{theirs}", other),
    }


def logistic() -> Entries:
    entries = linear("LogisticRegression", "LogisticRegression", {}, {"C": np.inf})
    newton = Entry(entries["scikit-learn"].path, {"C": np.inf} | NEWTON)
    return entries | {"scikit-learn, Newton": newton}


def poisson() -> Entries:
    """scikit-learn's default solver stops far from the optimum on these tables."""
    return linear("GLM", "PoissonRegressor", {"family": "poisson"}, {"alpha": 0} | NEWTON)


def penalised(name: str, alpha: float) -> Entries:
    return linear(name, name, {"alpha": alpha, "standardize": False}, {"alpha": alpha})


def descent(kind: str, loss: str) -> Entries:
    epochs, name = {"max_iter": 5, "tol": None}, f"SGD{kind}"
    return linear(name, name, epochs | {"batch_size": 1}, epochs | {"loss": loss, "penalty": None})


@dataclass(frozen=True)
class Family:
    """`target` names one of a table's, and `shapes` the tables that the family meets."""

    entries: Entries
    target: str = "classes"
    shapes: Collection[str] = ("usual", "sparse")


def families(is_large: bool, shape: Shape, threads: int) -> dict[str, Family]:
    """A large table gets few trees, so that the slowest peer finishes in about a quarter minute."""
    rounds, members, stumps = (20, 4, 2) if is_large else (100, 100, 50)
    if shape.most_rows:
        rounds, members = 5, 20
    depth = shape.depth

    def regressor(build: Callable[..., Entries], *sizes: int) -> Family:
        return Family(build(*sizes, threads, "Regressor"), "score", ["usual"])

    return {
        "booster": Family(boosters(rounds, depth or 6, threads), shapes=SHAPES),
        "booster, regressor": regressor(boosters, rounds, 6),
        "booster, ranker": Family(boosters(rounds, 6, threads, "Ranker"), "grades"),
        "forest": Family(forests(members, depth or 12, threads), shapes=SHAPES),
        "forest, regressor": regressor(forests, members, 12),
        "tree": Family(trees(depth or 5, threads), shapes=SHAPES),
        "tree, regressor": regressor(trees, 5),
        "AdaBoost": Family(adaboost(stumps, threads)),
        "AdaBoost, regressor": regressor(adaboost, stumps),
        "gradient boosting": Family(gradient_boosting(stumps, 2, threads)),
        "gradient boosting, regressor": regressor(gradient_boosting, stumps, 2),
        "bagging": Family(bagging(stumps, threads)),
        "bagging, regressor": regressor(bagging, stumps),
        "least squares": Family(linear("LinearRegression", "LinearRegression", {}, {}), "score"),
        "logistic": Family(logistic()),
        "GLM": Family(poisson(), "grades"),
        "ridge": Family(penalised("Ridge", 1.0), "score"),
        "lasso": Family(penalised("Lasso", 0.01), "score"),
        "elastic net": Family(penalised("ElasticNet", 0.01), "score"),
        "SGD": Family(descent("Classifier", "log_loss")),
        "SGD, regressor": Family(descent("Regressor", "squared_error"), "score", ["usual"]),
    }
