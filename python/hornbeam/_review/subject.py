"""What a review needs to know of a fitted estimator, whatever its family."""

from typing import Any, Literal

import numpy as np
from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._booster.ranker import BoosterRanker
from hornbeam._booster.survival import BoosterSurvival
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._input.lists import LIST_KINDS
from hornbeam._linear.base import LinearEstimator
from hornbeam._model.model import Model

Task = Literal["classification", "multi-label", "regression", "ranking", "survival"]
CLASS_TASKS: tuple[Task, ...] = ("classification", "multi-label")


def tree_members(estimator: Any) -> list[TreeEstimator]:
    """A tree estimator itself, or the members of bagged trees."""
    members = estimator.estimators_ if is_bagging(estimator) else [estimator]
    return [each for each in members if isinstance(each, TreeEstimator)]


def tree_models(estimator: Any) -> list[Model]:
    return [each._model for each in tree_members(estimator)]


def schema_of(estimator: Any) -> _core.Schema | None:
    """None for the bagging of anything but trees, whose members alone can read their input."""
    if isinstance(estimator, LinearEstimator):
        return estimator._design.schema
    return next((model._schema for model in tree_models(estimator)), None)


def scalar_features(schema: _core.Schema) -> list[int]:
    """Those that are one number or level in a row, unlike an embedding, tags or free text."""
    texts = {at for at, origin in schema.origins.items() if origin == "free text"}
    return [
        at for at, kind in enumerate(schema.kinds) if kind not in LIST_KINDS and at not in texts
    ]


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
