"""XGBoost's Python interface on hornbeam's booster: ``import hornbeam.xgboost as xgb``."""

from hornbeam.xgboost import callback
from hornbeam.xgboost._booster import Booster
from hornbeam.xgboost._data import DMatrix, QuantileDMatrix
from hornbeam.xgboost._estimators import XGBClassifier, XGBRanker, XGBRegressor
from hornbeam.xgboost._training import cv, train

__all__ = [
    "Booster",
    "DMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBRanker",
    "XGBRegressor",
    "callback",
    "cv",
    "train",
]
