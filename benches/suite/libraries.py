"""Each family of estimator in each library, at the same settings, and how to call it."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl
from tables import as_pandas

OURS = "hornbeam"


@dataclass(frozen=True)
class Entry:
    """scikit-learn's way of doing each thing. A subclass has a library's quicker ways."""

    path: str
    settings: dict[str, Any] = field(default_factory=dict)

    def fit(self, X: Any, y: Any) -> Any:
        module, _, name = self.path.rpartition(".")
        return getattr(import_module(module), name)(**self.settings).fit(self.read(X), y)

    def read(self, X: Any) -> Any:
        return X.collect() if isinstance(X, pl.LazyFrame) else X

    def predict(self, model: Any, X: Any) -> Any:
        return getattr(model, "predict_proba", model.predict)(self.read(X))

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
    def read(self, X: Any) -> Any:
        return X

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return model.shap_values

    def save(self, model: Any, path: Path) -> None:
        model.save(path)

    def load(self, path: Path) -> Any:
        return import_module(OURS).load(path)


class XGBoost(Entry):
    def predict(self, model: Any, X: Any) -> Any:
        return model.get_booster().inplace_predict(self.read(X))

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        matrix, booster = import_module("xgboost").DMatrix, model.get_booster()
        return lambda X: booster.predict(
            matrix(self.read(X), enable_categorical=True), pred_contribs=True
        )

    def save(self, model: Any, path: Path) -> None:
        path.write_bytes(model.get_booster().save_raw())

    def load(self, path: Path) -> Any:
        return import_module("xgboost").Booster(model_file=bytearray(path.read_bytes()))


class LightGBM(Entry):
    def read(self, X: Any) -> Any:
        X = super().read(X)
        # Text in a Polars frame would end the process.
        return as_pandas(X) if isinstance(X, pl.DataFrame) and pl.String in X.dtypes else X

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return lambda X: model.predict(self.read(X), pred_contrib=True)


def boosters(rounds: int, depth: int, threads: int) -> dict[str, Entry]:
    shared = {"n_estimators": rounds, "max_depth": depth, "learning_rate": 0.1, "n_jobs": threads}
    shared |= {"reg_lambda": 1.0, "min_child_weight": 1.0}
    light = shared | {"num_leaves": 2**depth, "min_child_samples": 1, "verbose": -1}
    return {
        OURS: Ours("hornbeam.BoosterClassifier", shared),
        "XGBoost": XGBoost("xgboost.XGBClassifier", shared | {"enable_categorical": True}),
        "LightGBM": LightGBM("lightgbm.LGBMClassifier", light),
        "hessboost": Entry("hessboost.sklearn.HessboostClassifier", shared),
    }


def beside_sklearn(path: str, ours: dict[str, Any], **shared: Any) -> dict[str, Entry]:
    return {
        OURS: Ours(f"hornbeam.{path.rpartition('.')[2]}", shared | ours),
        "scikit-learn": Entry(f"sklearn.{path}", shared),
    }


def forests(trees: int, depth: int, threads: int) -> dict[str, Entry]:
    shared = {"n_estimators": trees, "max_depth": depth, "n_jobs": threads}
    entries = beside_sklearn("ensemble.RandomForestClassifier", {}, **shared)
    return entries | {"oneDAL": Entry("sklearnex.ensemble.RandomForestClassifier", shared)}


def families(is_large: bool, depth: int | None, threads: int) -> dict[str, dict[str, Entry]]:
    """A large table gets few trees, so that the slowest peer finishes in about a quarter minute."""
    jobs = {"n_jobs": threads}
    stumps, rounds = (3, 2) if is_large else (50, 50)
    logistic = beside_sklearn("linear_model.LogisticRegression", {})
    logistic["scikit-learn"].settings["C"] = float("inf")
    unscaled = {"standardize": False}
    return {
        "booster": boosters(20 if is_large else 100, depth or 6, threads),
        "forest": forests(4 if is_large else 100, depth or 12, threads),
        "tree": beside_sklearn(
            "tree.DecisionTreeClassifier",
            jobs | {"cp": 0.0},
            max_depth=depth or 5,
            min_samples_split=20,
            min_samples_leaf=7,
        ),
        "AdaBoost": beside_sklearn("ensemble.AdaBoostClassifier", jobs, n_estimators=stumps),
        "gradient boosting": beside_sklearn(
            "ensemble.GradientBoostingClassifier", jobs, n_estimators=rounds, max_depth=2
        ),
        "linear": beside_sklearn("linear_model.LinearRegression", {}),
        "logistic": logistic,
        "ridge": beside_sklearn("linear_model.Ridge", unscaled, alpha=1.0),
        "lasso": beside_sklearn("linear_model.Lasso", unscaled, alpha=0.01),
    }


# These meet every shape. The others meet the usual one and the sparse one.
ON_EVERY_SHAPE = ("booster", "forest", "tree")
REGRESSIONS = ("linear", "ridge", "lasso")
