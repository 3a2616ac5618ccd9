"""Fast, reproducible decision trees and boosting."""

from importlib import import_module
from typing import TYPE_CHECKING

from hornbeam._core import __version__

__all__ = [
    "GLM",
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BoosterClassifier",
    "BoosterRanker",
    "BoosterRegressor",
    "BoosterSurvival",
    "Dataset",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ElasticNet",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "Model",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
    "SGDClassifier",
    "SGDRegressor",
    "__version__",
    "compare",
    "cv",
    "load",
    "stats",
]

if TYPE_CHECKING:
    from hornbeam import dask as dask
    from hornbeam import lightgbm as lightgbm
    from hornbeam import plot as plot
    from hornbeam import stats
    from hornbeam import xgboost as xgboost
    from hornbeam._adaboost import AdaBoostClassifier, AdaBoostRegressor
    from hornbeam._bagging.estimators import BaggingClassifier, BaggingRegressor
    from hornbeam._booster.estimators import BoosterClassifier, BoosterRegressor
    from hornbeam._booster.ranker import BoosterRanker
    from hornbeam._booster.survival import BoosterSurvival
    from hornbeam._compare.comparison import compare
    from hornbeam._compare.cross_validation import cv
    from hornbeam._decision_tree.estimators import DecisionTreeClassifier, DecisionTreeRegressor
    from hornbeam._estimator.load import load
    from hornbeam._forest.estimators import RandomForestClassifier, RandomForestRegressor
    from hornbeam._gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
    from hornbeam._linear.logistic import LogisticRegression
    from hornbeam._linear.penalised import ElasticNet, Lasso, Ridge
    from hornbeam._linear.regression import GLM, LinearRegression
    from hornbeam._linear.sgd import SGDClassifier, SGDRegressor
    from hornbeam._model.model import Model
    from hornbeam._model.model import unpickle as unpickle
    from hornbeam._shards.dataset import Dataset
else:
    # Names load on first use, so that serving a model imports neither scikit-learn nor Polars.
    _HOMES = {
        "_adaboost": ["AdaBoostClassifier", "AdaBoostRegressor"],
        "_bagging.estimators": ["BaggingClassifier", "BaggingRegressor"],
        "_booster.estimators": ["BoosterClassifier", "BoosterRegressor"],
        "_booster.ranker": ["BoosterRanker"],
        "_booster.survival": ["BoosterSurvival"],
        "_compare.comparison": ["compare"],
        "_compare.cross_validation": ["cv"],
        "_decision_tree.estimators": ["DecisionTreeClassifier", "DecisionTreeRegressor"],
        "_estimator.load": ["load"],
        "_forest.estimators": ["RandomForestClassifier", "RandomForestRegressor"],
        "_gradient_boosting": ["GradientBoostingClassifier", "GradientBoostingRegressor"],
        "_linear.logistic": ["LogisticRegression"],
        "_linear.penalised": ["ElasticNet", "Lasso", "Ridge"],
        "_linear.regression": ["GLM", "LinearRegression"],
        "_linear.sgd": ["SGDClassifier", "SGDRegressor"],
        "_model.model": ["Model", "unpickle"],
        "_shards.dataset": ["Dataset"],
    }

    def __getattr__(name: str) -> object:
        # `dask` and `plot` are not in `__all__`, because they need extras.
        if name in ("dask", "lightgbm", "plot", "stats", "xgboost"):
            return import_module(f"hornbeam.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"hornbeam.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'hornbeam' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
