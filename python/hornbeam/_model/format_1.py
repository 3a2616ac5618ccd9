"""Reads the files and pickles of version 0.1.0, whose format had exactly one tree model.

Those pickles also name `Factor`, `_DeferredRoot` and `Triangle` in `_linear`, `_core.ForestRecord`,
`_model._unpickle` and each estimator's module. If one of them moves, its old name must stay.
"""

import base64
from typing import Any

from hornbeam import _core
from hornbeam._base.labels import decode_labels


def upgrade(metadata: dict[str, Any], core: _core.Model) -> dict[str, Any]:
    """The record that format 2 would have."""
    classes, needs = metadata["classes"], metadata.get("needs") or {}
    classes = None if classes is None else decode_labels(classes, [])
    model = {"core": core, "classes": classes, "needs": needs}
    model["label_types"] = metadata.get("label_types")
    match estimator := metadata["estimator"]:
        case None:
            return {"holds": "tree model", "model": model}
        case {"checkpoint": stages}:
            return {"holds": "checkpoint", "model": model, "stages": stages}
        case {"linear": True, "results": results}:
            # Its tree model was empty, and served only to hold the schema and the classes.
            results |= {"schema": core.schema, "classes": classes, "needs": needs}
            return {**estimator, "holds": "linear model"}
        case {"bagged": True}:
            own, members = estimator["results"], []
            for member in own["members"]:
                text, labels = member["model"]
                trees = _core.Model.from_bytes(base64.b64decode(text))[0]
                members.append(_tree_estimator(member, {"core": trees, "classes": labels}))
            parts = {"members": members, "template": own["template"]}
            return {**estimator, **parts, "holds": "bagged ensemble"}
    return _tree_estimator(estimator, model)


def upgrade_state(state: dict[str, Any]) -> tuple[_core.Schema, Any] | None:
    """Take the schema and the terms out of a pickled linear model."""
    empty_model, terms = state.pop("_design", (None, None))
    return None if empty_model is None else (empty_model._schema, terms)


def _tree_estimator(estimator: dict[str, Any], model: dict[str, Any]) -> dict[str, Any]:
    if isinstance(text := estimator["results"].get("_training"), str):
        estimator["results"]["_training"] = base64.b64decode(text)
    return {**estimator, "holds": "tree estimator", "model": model}
