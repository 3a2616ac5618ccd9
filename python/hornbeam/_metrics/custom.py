"""Calls a user's metric, or one of scikit-learn's, with the arguments that it expects."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._input.problem import RowSet

_Function = Callable[..., Any]
_Array = NDArray[Any]
Scorer = Callable[[NDArray[np.float64]], float]

# What scikit-learn calls an argument that takes probabilities. Older log losses say "y_pred".
_PROBABILITY_ARGUMENTS = {"y_score", "y_proba", "y_prob", "pred_decision"}


def name_of(function: _Function) -> str:
    plain = _plain(function)
    return str(getattr(plain, "__name__", type(plain).__name__))


def greater_is_better(function: _Function) -> bool:
    for each in (function, _plain(function)):
        if hasattr(each, "greater_is_better"):
            return bool(each.greater_is_better)
    return _from_sklearn(function) and name_of(function).endswith(("_score", "_corrcoef"))


def wants_labels(function: _Function) -> bool:
    return _from_sklearn(function) and not _wants_probabilities(function)


def scorer(function: _Function, label: str, rows: RowSet, classes: _Array | None) -> Scorer:
    """Binds `function` to one evaluation set. It never sees a row of weight 0."""
    name, parameters = name_of(function), _parameters(function)
    if _from_sklearn(function) and "estimator" in parameters:
        raise TypeError(
            f"eval_metric is the scorer {function!r}, which needs a fitted estimator. "
            "Pass the metric function itself, such as sklearn.metrics.f1_score."
        )
    targets, weights = rows.outcomes()
    n_rows = len(targets)
    weights = np.ones(n_rows) if weights is None else weights
    live = np.flatnonzero(weights)
    is_multilabel, truth = classes is not None and targets.ndim > 1, targets[live]
    if classes is not None:
        truth = truth.astype(np.intp) if is_multilabel else classes[truth.astype(np.intp)]
    truth, weights = _read_only(truth), _read_only(weights[live])

    if rows.groups is not None:
        call = _query_mean(function, label, truth, weights, rows.groups[live])
    else:
        options = _class_options(function, classes, is_multilabel)
        if (weights != 1).any():
            _check_takes_weights(function, label)
            options["sample_weight"] = weights
        call = functools.partial(function, truth, **options)
    takes_labels = wants_labels(function)

    def score(flat: NDArray[np.float64]) -> float:
        predicted: _Array = flat.reshape(n_rows, -1)[live]
        if is_multilabel:
            predicted = (predicted > 0.5).astype(np.intp) if takes_labels else predicted
            return _number(call(predicted), name, label)
        if classes is not None and takes_labels:
            return _number(call(classes[predicted.argmax(axis=1)]), name, label)
        if predicted.shape[1] == 1 or (classes is not None and len(classes) == 2):
            predicted = predicted[:, -1]
        return _number(call(predicted), name, label)

    return score


def _query_mean(
    function: _Function, label: str, truth: _Array, weights: _Array, groups: _Array
) -> Scorer:
    """The weighted mean of `function` over the queries that have more than one row."""
    order = np.argsort(groups, kind="stable")
    queries = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    queries = [rows for rows in queries if len(rows) > 1]
    name = name_of(function)
    if not queries:
        raise ValueError(
            f"eval_metric {name!r} is undefined on {label}: no query has two rows. Check groups."
        )
    query_weights = [weights[rows].mean() for rows in queries]
    if _from_sklearn(function) and name.endswith(("dcg_score", "label_ranking_loss")):
        queries = [rows[np.newaxis] for rows in queries]

    def mean(scores: NDArray[np.float64]) -> float:
        values = [_number(function(truth[rows], scores[rows]), name, label) for rows in queries]
        return math.fsum(np.multiply(values, query_weights)) / math.fsum(query_weights)

    return mean


def _class_options(
    function: _Function, classes: _Array | None, is_multilabel: bool
) -> dict[str, object]:
    """What scikit-learn's metrics must be told about the classes, unless the user has told them."""
    if classes is None or not _from_sklearn(function):
        return {}
    bound = getattr(function, "keywords", {})
    options: dict[str, object] = {}
    is_binary = len(classes) == 2 and not is_multilabel
    if is_binary and bound.get("average", "binary") == "binary":
        options["pos_label"] = classes[1]
    if _wants_probabilities(function) and not is_multilabel:
        options |= {"labels": classes, "multi_class": "ovr"}
    parameters = _parameters(function)
    if (
        len(classes) > 1
        and not is_binary
        and "average" in parameters
        and parameters["average"].default == "binary"
    ):
        options["average"] = "macro"
    return {key: value for key, value in options.items() if key in parameters and key not in bound}


def _wants_probabilities(function: _Function) -> bool:
    return "log_loss" in name_of(function) or bool(
        _PROBABILITY_ARGUMENTS & _parameters(function).keys()
    )


def _check_takes_weights(function: _Function, label: str) -> None:
    parameters = _parameters(function)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if "sample_weight" not in parameters and not takes_any:
        raise TypeError(
            f"eval_metric {name_of(function)!r} has no sample_weight argument, but the rows of "
            f"{label} have weights. Add that argument to the function."
        )


def _number(value: object, name: str, label: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"eval_metric {name!r} must return one number, not {value!r}.")
    if math.isnan(value):
        raise ValueError(
            f"eval_metric {name!r} is undefined on {label}: it returned NaN. "
            "Choose another metric, or pass other rows as eval_set."
        )
    return float(value)


def _read_only(values: _Array) -> _Array:
    values.flags.writeable = False
    return values


def _plain(function: _Function) -> _Function:
    return _plain(function.func) if isinstance(function, functools.partial) else function


def _from_sklearn(function: _Function) -> bool:
    return str(getattr(_plain(function), "__module__", "")).startswith("sklearn.")


def _parameters(function: _Function) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # A compiled function need not declare its arguments.
        return {}
