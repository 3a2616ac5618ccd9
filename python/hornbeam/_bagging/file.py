"""Bagging in a model file: the members go in the record of the estimator."""

import base64
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._base.record import describe, encode_fields, saved_settings
from hornbeam._booster.estimators import BoosterClassifier, BoosterRegressor
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._model.model import Model, write_model


def save(path: str | os.PathLike[str], bagging: Any, training_rows: bool) -> None:
    if not all(isinstance(member, TreeEstimator) for member in bagging.estimators_):
        raise TypeError(
            f"cannot save bagging of {type(bagging.estimator).__name__}: only hornbeam's tree "
            "models have a file format. Use pickle."
        )
    members = [
        describe(member, training_rows) | {"model": _pack(member.model_)}
        for member in bagging.estimators_
    ]
    record = describe(bagging, training_rows)
    template = record["settings"].pop("estimator")
    record["results"]["members"] = members
    record["results"]["template"] = None if template is None else saved_settings(template)
    write_model(
        path, _placeholder(is_classifier(bagging)), encode_fields(record | {"bagged": True})
    )


def restore(results: Mapping[str, Any]) -> tuple[Any, list[Any]]:
    """The `estimator` setting and the members, from the decoded results of `save`."""
    from hornbeam._load import FAMILIES

    try:
        members = [
            FAMILIES[each["class"]](**each["settings"])._keep(
                _unpack(*each["model"]), each["results"]
            )
            for each in results["members"]
        ]
        family, template = type(members[0]), results["template"]
        return None if template is None else family(**template), members
    except (LookupError, TypeError) as error:
        raise ValueError("the saved members are damaged, or need a newer hornbeam.") from error


def _pack(model: Model) -> list[object]:
    return [base64.b64encode(model._trimmed()._native.to_bytes("")).decode(), model._classes]


def _unpack(text: str, classes: Any) -> Model:
    return Model(_core.Model.from_bytes(base64.b64decode(text))[0], classes)


def _placeholder(classifies: bool) -> Model:
    """Every file has one model. This one has no trees, and `Model.load` refuses it."""
    family = BoosterClassifier if classifies else BoosterRegressor
    return family(n_estimators=0).fit(np.zeros((2, 1)), np.arange(2)).model_
