"""What a review needs to know of a fitted estimator, whatever its family."""

from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._booster.ranker import BoosterRanker
from hornbeam._booster.survival import BoosterSurvival
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._linear.base import LinearEstimator
from hornbeam._model.model import Model

Task = Literal["classification", "multi-label", "regression", "ranking", "survival"]


def tree_models(estimator: Any) -> list[Model]:
    """The model of a tree estimator, or those of bagged trees."""
    members = estimator.estimators_ if is_bagging(estimator) else [estimator]
    return [each._model for each in members if isinstance(each, TreeEstimator)]


def schema_of(estimator: Any) -> _core.Schema | None:
    """None for the bagging of anything but trees, whose members alone can read their input."""
    if isinstance(estimator, LinearEstimator):
        return estimator._design.schema
    return next((model._schema for model in tree_models(estimator)), None)


def task_of(estimator: Any) -> Task:
    if isinstance(estimator, BoosterRanker | BoosterSurvival):
        return "ranking" if isinstance(estimator, BoosterRanker) else "survival"
    if isinstance(estimator, TreeEstimator) and estimator._model._is_multilabel:
        return "multi-label"
    return "classification" if is_classifier(estimator) else "regression"


def needs_of(estimator: Any) -> dict[str, Any]:
    """The offset and exposure of the fit, each with its column's name if it had one."""
    return dict(getattr(getattr(estimator, "model_", estimator), "_needs", {}))


def is_bagging(estimator: Any) -> bool:
    return not isinstance(estimator, TreeEstimator | LinearEstimator)


def quantile_levels(estimator: Any) -> list[float]:
    """The quantiles that a regressor predicts, if it was fitted to any."""
    settings = getattr(estimator, "settings_", {})
    if settings.get("objective") == "quantile":
        return [float(level) for level in np.ravel(settings["quantile_alpha"])]
    return [estimator.alpha or 0.9] if getattr(estimator, "loss", None) == "quantile" else []
