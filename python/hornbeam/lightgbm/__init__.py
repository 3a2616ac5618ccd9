"""LightGBM's estimators on hornbeam's booster: ``import hornbeam.lightgbm as lgb``."""

from hornbeam.lightgbm._callbacks import (
    EarlyStopException,
    early_stopping,
    log_evaluation,
    record_evaluation,
    reset_parameter,
)
from hornbeam.lightgbm._estimators import LGBMClassifier, LGBMRanker, LGBMRegressor

__all__ = [
    "EarlyStopException",
    "LGBMClassifier",
    "LGBMRanker",
    "LGBMRegressor",
    "early_stopping",
    "log_evaluation",
    "record_evaluation",
    "reset_parameter",
]
