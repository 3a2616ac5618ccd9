"""The rows of a comparison: read once, and handed to the models in the form they came in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam._input import ParsedInput, read_training
from hornbeam._input.durations import as_target, check_durations
from hornbeam._input.frames import Frame, as_frame
from hornbeam._input.per_row import split_columns
from hornbeam._input.problem import TableProblem, no_exposure, read_problem
from hornbeam._input.queries import collected
from hornbeam._input.raw import is_arrow, read_raw, take_rows
from hornbeam._input.reading import named_columns
from hornbeam._input.selection import positions
from hornbeam._input.vectors import as_vector, is_instance, missing_rows, to_numpy
from hornbeam._metrics.builtin import Task
from hornbeam._metrics.survival import brier_times
from hornbeam._validation.folds import make_folds

Positions = NDArray[np.intp]
# For some columns, by position: the rows that their values are taken from instead.
Swaps = Mapping[int, Positions]


@dataclass(frozen=True)
class Study:
    """`X` has all its columns, and `reserved` names those that are a feature of no model.

    The table of `problem` serves only to keep repeated rows in one fold.
    """

    X: Any
    frame: Frame | None
    reserved: list[str]
    problem: TableProblem
    task: Task

    @cached_property
    def times(self) -> NDArray[np.float64]:
        """Those at which every fold's survival curves are scored."""
        return brier_times(*self.problem.training.outcomes())

    def folds(self, cv: object, seed: int) -> list[tuple[Positions, Positions]]:
        """Each fold's training and validation rows. A row of weight 0 is in neither."""
        weights = self.problem.training.weights
        n_rows = self.problem.training.table.n_rows
        live = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        # A model is handed whole rows, so no weight may be divided among the folds.
        rows = self.problem.training._replace(weights=None if weights is None else np.sign(weights))
        return [
            (
                np.setdiff1d(live, validation, True) if kept is None else kept.astype(np.intp),
                validation.astype(np.intp),
            )
            for kept, validation, _ in make_folds(cv, replace(self.problem, training=rows), seed)
        ]


def read_study(X: object, per_row: Mapping[str, object], ignore: object, task: Task) -> Study:
    if per_row["y"] is None:
        raise ValueError("y is None. Give the target's values, or its column name.")
    frame = as_frame(collected(X))
    source, per_row = X if frame is None else frame, dict(per_row)
    event, earliest = per_row.pop("event"), per_row.pop("earliest")
    if task == "survival":
        per_row["y"] = as_target(source, per_row["y"], event, earliest)
        per_row = split_columns(source, per_row, ["y"])
    elif event is not None or earliest is not None:
        raise ValueError("event and earliest apply to survival models, such as BoosterSurvival().")
    if task == "classification":
        per_row = split_columns(source, per_row, ["labels"])
    reserved = named_columns(per_row, frame)
    if frame is not None:
        reserved += [frame.names[at] for at in positions(ignore, frame.keys, "ignore")]
    elif ignore is not None:
        raise ValueError("ignore= chooses among the columns of a table, but X is an array.")
    sample = read_raw(
        X if frame is None else frame, per_row, None if frame is None else frame.names, "compare"
    )
    try:
        table = read_training(sample.X, {}, ignore=reserved or None, threads=1).table
    except (TypeError, ValueError):  # A pipeline may take columns that hornbeam cannot read.
        table = read_training(np.arange(sample.n_rows)[:, None], {}, threads=1).table
    problem = read_problem(
        ParsedInput(table, sample.per_row), None, {}, classify=task == "classification", threads=1
    )
    if task == "survival":
        check_durations(problem.training.targets)
    # This gives a row without exposure the weight 0.
    training = problem.training.without_exposure()
    if training.weights is not None and not training.weights.any():
        raise no_exposure()
    return Study(sample.X, frame, reserved, replace(problem, training=training), task)


def take(X: Any, rows: Positions, swaps: Swaps | None = None) -> Any:
    """A copy of some rows."""
    taken = take_rows(X, rows)
    for at, sources in (swaps or {}).items():
        values = take(_column(X, at), sources)
        if is_arrow(X):
            taken = taken.set_column(at, X.field(at), values)
        elif isinstance(X, pl.DataFrame):
            taken = taken.with_columns(values)
        elif isinstance(X, np.ndarray):
            taken[:, at] = values
        else:
            taken.isetitem(at, values.array)
    return taken


def stand_ins(X: Any, training: Positions, validation: Positions) -> dict[int, Positions]:
    """Swaps that put a column's commonest training value wherever `validation` has a new one."""
    if as_frame(X) is None and not (isinstance(X, np.ndarray) and X.ndim == 2):
        return {}
    swaps = {}
    for at in range(X.shape[1]):
        try:
            vector = as_vector(_column(X, at), "a column")
        except TypeError:  # Lists and the like have no levels.
            continue
        values, is_present = to_numpy(vector), np.ones(X.shape[0], np.bool_)
        is_present[missing_rows(vector)] = False
        if values.dtype.kind == "f":
            is_present &= np.isfinite(values)
        codes = np.full(len(values), -1)
        codes[is_present] = np.unique(values[is_present], return_inverse=True)[1]
        seen = training[is_present[training]]
        is_new = is_present[validation] & ~np.isin(codes[validation], codes[seen])
        if is_new.any() and len(seen):
            commonest = seen[np.argmax(codes[seen] == np.bincount(codes[seen]).argmax())]
            swaps[at] = np.where(is_new, commonest, validation)
    return swaps


def levels_of(X: Any, column: object) -> set[object]:
    """The values of a column, which is named as in a linear model. There are none if X lacks it."""
    if (frame := as_frame(X)) is not None:
        places = {name: at for at, name in enumerate(frame.names)}
    else:
        width = X.shape[1] if isinstance(X, np.ndarray) and X.ndim == 2 else 0
        places = {name: at for at in range(width) for name in (str(at), f"x{at}")}
    if str(column) not in places:
        return set()
    return set(to_numpy(as_vector(_column(X, places[str(column)]), "a column")).tolist())


def _column(X: Any, at: int) -> Any:
    if is_arrow(X):
        return X.column(at)
    return X.iloc[:, at] if is_instance(X, "pandas", "DataFrame") else X[:, at]
