"""Predictions and importances, in the shapes that XGBoost and LightGBM have in common."""

import numpy as np

from hornbeam import _core
from hornbeam._model.model import Model
from hornbeam._porting.training import Array


def squeezed(responses: Array, is_binary: bool = False) -> Array:
    """One column is a vector. So are two classes, of which the second's probability is kept."""
    return responses[:, -1] if is_binary or responses.shape[1] == 1 else responses


def raw_of(responses: Array, n_classes: int) -> Array:
    """A custom objective's raw scores. Those of a softmax are known only up to a shift."""
    if not n_classes:
        return squeezed(responses)
    logs = np.log(np.maximum(responses, np.finfo(float).tiny))
    return logs[:, 1] - logs[:, 0] if n_classes == 2 else logs - logs.mean(axis=1, keepdims=True)


def contributions(model: Model, X: object, raw: Array, n_jobs: int | None) -> Array:
    """SHAP values and then the bias, of shape (rows, outputs, features + 1)."""
    values = np.atleast_3d(model.shap_values(X, n_jobs=n_jobs)).transpose(0, 2, 1)
    bias = raw - values.sum(axis=2)
    return np.concatenate([values, bias[:, :, None]], axis=2)


def split_totals(model: Model, quantity: str | None) -> Array:
    """For each feature, the summed "gain" or "cover" of its splits, or else their number."""
    nodes = _core.node_table(model._native, 0, model.n_trees)
    is_split = nodes["left"] >= 0
    weights = None if quantity is None else nodes[quantity][is_split]
    return np.bincount(nodes["feature"][is_split], weights, model.n_features_in_)
