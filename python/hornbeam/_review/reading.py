"""Reads the rows of a review, with their targets and other per-row arguments."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._booster.queries import query_numbers, read_groups, row_weights
from hornbeam._estimator.base import Estimator
from hornbeam._input import PerRow
from hornbeam._input.durations import as_target, naming_durations
from hornbeam._input.multilabel import read_labels
from hornbeam._input.offsets import NEEDED_AGAIN, with_needs
from hornbeam._input.per_row import series_name, split_columns
from hornbeam._input.problem import check_exposure, check_target_count, no_exposure
from hornbeam._input.queries import collected
from hornbeam._input.raw import read_raw
from hornbeam._input.vectors import as_series
from hornbeam._review.scored import Floats, Rows, Scored
from hornbeam._review.subject import (
    Task,
    is_bagging,
    needs_of,
    quantile_levels,
    schema_of,
    task_of,
)
from hornbeam._review.unseen import with_unseen
from hornbeam._validation.keys import as_instants


def score_rows(
    estimator: Any, X: object, y: object, per_row: Mapping[str, Any], segments: Sequence[str] = ()
) -> Scored:
    """`per_row` holds any of the other per-row arguments of `fit`."""
    _check_estimator(estimator)
    X = collected(X)
    with naming_durations() if task_of(estimator) == "survival" else nullcontext():
        rows = read_rows(estimator, X, _with_target(estimator, X, y, per_row), segments)
    if rows.task == "regression" and (rows.y.shape[1] > 1 or not quantile_levels(estimator)):
        check_target_count(rows.y.shape, rows.predicted.shape[1])
    return rows


def read_rows(
    estimator: Any, X: object, per_row: Mapping[str, Any], segments: Sequence[str] = ()
) -> Scored:
    """If `per_row` has no "y", every target is 0."""
    _check_estimator(estimator)
    X, task, owner = collected(X), task_of(estimator), type(estimator).__name__
    given = with_needs(X, per_row, needs_of(estimator), owner)
    given |= {f"segments[{at}]": name for at, name in enumerate(segments)}
    schema = schema_of(estimator)
    names = schema.names if schema is not None and schema.named else None
    raw = read_raw(X, given, estimator._names if is_bagging(estimator) else names, owner)
    if raw.n_rows == 0:
        raise ValueError("X has no rows. Pass some that the model has not seen.")
    read, needed = raw.per_row, {}
    for name in read.keys() & NEEDED_AGAIN:
        values = read[name].amounts() if name == "exposure" else read[name].numbers()
        # A lone number serves for every output.
        needed[name] = given[name] if isinstance(given[name], int | float) else values
    target = read["y"].column or series_name(given["y"]) if "y" in read else None
    rows = Scored(
        # A later fit must not change what is drawn from these rows.
        copy.copy(estimator),
        raw.X,
        _targets(estimator, task, read["y"]) if "y" in read else np.zeros((raw.n_rows, 1)),
        np.ones(raw.n_rows) if raw.weights is None else raw.weights,
        needed,
        {name: _ranks(name, read[name]) for name in ("groups", "time") if name in read},
        {name: as_series(read[f"segments[{at}]"].vector) for at, name in enumerate(segments)},
        target or ("time" if task == "survival" else "y"),
        {},
    )
    if "exposure" in read:
        check_exposure(read["exposure"], rows.exposure, rows.y)
    counted = np.flatnonzero(rows.weights * rows.exposure)
    if not len(counted):
        raise no_exposure()
    return with_unseen(rows if len(counted) == len(rows) else rows.take(counted))


def _check_estimator(estimator: object) -> None:
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"model must be one of hornbeam's fitted estimators, not {type(estimator).__name__}."
        )
    estimator._check_fitted()


def _with_target(estimator: Any, X: Any, y: Any, per_row: Mapping[str, Any]) -> dict[str, Any]:
    task, owner = task_of(estimator), type(estimator).__name__
    given = {name: value for name, value in per_row.items() if value is not None}
    if y is None and (formula := getattr(estimator, "formula", None)):
        y = formula.rpartition("~")[0].strip().strip("`") or None
    estimator._require_target(y)
    if task == "survival":
        y = as_target(X, y, given.pop("event", None), given.pop("earliest", None))
    for name in {"event", "earliest"} & given.keys():
        raise ValueError(f"{name} applies only to BoosterSurvival. Leave it out.")
    if task == "ranking":
        if "groups" not in given:
            raise ValueError(f"{owner} needs groups: each row's query, or the name of that column.")
        queries = read_groups(X, given["groups"])
        given["sample_weight"] = row_weights(given.get("sample_weight"), queries)
    # The arguments that may have several columns.
    wide = {"classification": [], "multi-label": ["labels"], "ranking": []}.get(task, ["y"])
    return split_columns(X, given | {"y": y}, wide)


def _targets(estimator: Any, task: Task, y: PerRow) -> Floats:
    values: NDArray[Any]
    if task == "multi-label":
        values = read_labels(y, estimator.classes_)
    elif task == "classification":
        values = y.codes_in(estimator.classes_)
    else:
        values = y.amounts() if task == "ranking" else y.numbers()
    if task == "survival":
        estimator._check_observed(values)
    return np.asfortranarray(values.reshape(len(y), -1), dtype=np.float64)


def _ranks(name: str, key: PerRow) -> Rows:
    key.refuse_missing()
    return query_numbers(as_instants(key) if name == "time" else key).astype(np.intp)
