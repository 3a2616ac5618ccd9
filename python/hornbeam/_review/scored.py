"""Rows with their targets and an estimator's predictions, read once for a whole review."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._base.threads import resolve_threads
from hornbeam._booster.queries import query_numbers, read_groups, row_weights
from hornbeam._booster.ranker import BoosterRanker
from hornbeam._booster.survival import BoosterSurvival
from hornbeam._decision_tree.estimators import DecisionTreeClassifier
from hornbeam._estimator.base import Estimator
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._input import PerRow, read_prediction
from hornbeam._input.durations import as_target, check_durations
from hornbeam._input.frames import as_frame
from hornbeam._input.multilabel import read_labels
from hornbeam._input.offsets import NEEDED_AGAIN, with_needs
from hornbeam._input.per_row import series_name, split_columns
from hornbeam._input.problem import check_exposure, check_target_count, no_exposure
from hornbeam._input.queries import collected
from hornbeam._input.raw import read_raw, take_rows
from hornbeam._input.reading import as_matrix
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import Vector, as_series, as_vector, missing_rows
from hornbeam._linear.base import LinearEstimator
from hornbeam._model.model import Model
from hornbeam._validation.keys import as_instants

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Task = Literal["classification", "multi-label", "regression", "ranking", "survival"]

# A standard error comes from leaving out each of so many blocks of rows in turn.
_BLOCKS = 30


def tree_models(estimator: Any) -> list[Model]:
    """The model of a tree estimator, or those of bagged trees."""
    members = estimator.estimators_ if _is_bagging(estimator) else [estimator]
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


@dataclass(frozen=True)
class Unseen:
    """The rows in which a category has a level that the model does not know."""

    rows: Rows
    share: float
    examples: list[Any]


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows that have weight and can be predicted.

    Attributes
    ----------
    X : array or table
        The features alone.
    y : ndarray of shape (rows, columns)
        Numbers, a column of 0 and 1 for each label, a class's position, or a time and its event.
    needed : dict
        The values of the offset and the exposure, if the model takes them.
    keys : dict
        The `groups` and the `time`, if given, as ranks.
    segments : dict
        The user's columns to divide the errors by.
    """

    estimator: Any
    X: Any
    y: Floats
    weights: Floats
    needed: dict[str, Any]
    keys: dict[str, Rows]
    segments: dict[str, Any]
    target: str
    unseen: dict[int, Unseen]
    # The rows that a linear model cannot predict, because of a level that it has not seen.
    n_refused: int = 0

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def task(self) -> Task:
        return task_of(self.estimator)

    @cached_property
    def table(self) -> _core.Table | None:
        schema = schema_of(self.estimator)
        if schema is None:
            return None
        return read_prediction(self.X, schema, threads=self.threads, warn=False)

    @cached_property
    def threads(self) -> int:
        return resolve_threads(getattr(self.estimator, "n_jobs", None))

    @cached_property
    def predicted(self) -> Floats:
        """Of shape (rows, outputs): probabilities, values, scores or risks."""
        method = "predict_proba" if is_classifier(self.estimator) else "predict"
        values = getattr(self.estimator, method)(self.X, **self.needed)
        return np.asfortranarray(values.reshape(len(self), -1), dtype=np.float64)

    @cached_property
    def actual(self) -> Floats:
        """What each column of `predicted` is a prediction of, in a classifier or a regressor."""
        if self.task == "classification":
            return np.asfortranarray(self.y == np.arange(len(self.outputs)), dtype=np.float64)
        return np.broadcast_to(self.y, self.predicted.shape)

    @cached_property
    def decided(self) -> Rows:
        """The position of each row's predicted class."""
        # With a loss matrix, a tree need not predict its likeliest class.
        if isinstance(self.estimator, DecisionTreeClassifier) and self.table is not None:
            native = self.estimator._model._native
            return native.predict_class(self.table, self.threads).ravel().astype(np.intp)
        return np.asarray(self.predicted.argmax(axis=1))

    @cached_property
    def outputs(self) -> list[str]:
        """A name for each column of `predicted`."""
        if is_classifier(self.estimator):
            return [str(label) for label in self.estimator.classes_]
        width = self.predicted.shape[1]
        return [self.target] if width == 1 else [f"output {at}" for at in range(width)]

    @property
    def is_binary(self) -> bool:
        return self.task == "classification" and len(self.outputs) == 2

    @cached_property
    def exposure(self) -> Floats:
        return np.broadcast_to(self.needed.get("exposure", 1.0), len(self))

    @cached_property
    def blocks(self) -> Rows:
        """Each row's block: whole groups, or else spans of time, or else rows at random."""
        if "time" in self.keys and "groups" not in self.keys:
            ranks = self.keys["time"]
            places = np.searchsorted(np.sort(ranks), ranks) * _BLOCKS // len(self)
            return np.unique(places, return_inverse=True)[1]
        units = np.unique(self.keys.get("groups", np.arange(len(self))), return_inverse=True)[1]
        return np.asarray(np.random.default_rng(0).permutation(units.max() + 1)[units] % _BLOCKS)

    def sample(self, most: int) -> "Scored":
        """These rows, or the same random `most` of them each time."""
        if len(self) <= most:
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self), most, replace=False)))

    def take(self, rows: Rows) -> "Scored":
        return replace(
            self,
            X=take_rows(self.X, rows),
            y=np.asfortranarray(self.y[rows]),
            weights=self.weights[rows],
            needed={k: v[rows] if np.ndim(v) else v for k, v in self.needed.items()},
            keys={name: ranks[rows] for name, ranks in self.keys.items()},
            segments={name: series.gather(rows) for name, series in self.segments.items()},
        )


def score_rows(
    estimator: Any, X: object, y: object, per_row: Mapping[str, Any], segments: Sequence[str] = ()
) -> Scored:
    """`per_row` holds any of the other per-row arguments of `fit`."""
    _check_estimator(estimator)
    X = collected(X)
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
    raw = read_raw(X, given, estimator._names if _is_bagging(estimator) else names, owner)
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
    return _predictable(rows if len(counted) == len(rows) else rows.take(counted))


def _check_estimator(estimator: object) -> None:
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"model must be one of hornbeam's fitted estimators, not {type(estimator).__name__}."
        )
    estimator._check_fitted()


def _is_bagging(estimator: Any) -> bool:
    return not isinstance(estimator, TreeEstimator | LinearEstimator)


def quantile_levels(estimator: Any) -> list[float]:
    """The quantiles that a regressor predicts, if it was fitted to any."""
    settings = getattr(estimator, "settings_", {})
    if settings.get("objective") == "quantile":
        return [float(level) for level in np.ravel(settings["quantile_alpha"])]
    return [estimator.alpha or 0.9] if getattr(estimator, "loss", None) == "quantile" else []


def _with_target(estimator: Any, X: Any, y: Any, per_row: Mapping[str, Any]) -> dict[str, Any]:
    task, owner = task_of(estimator), type(estimator).__name__
    given = {name: value for name, value in per_row.items() if value is not None}
    if y is None and (formula := getattr(estimator, "formula", None)):
        y = formula.partition("~")[0].strip().strip("`") or None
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
        check_durations(values)
    return np.asfortranarray(values.reshape(len(y), -1), dtype=np.float64)


def _ranks(name: str, key: PerRow) -> Rows:
    key.refuse_missing()
    return query_numbers(as_instants(key) if name == "time" else key).astype(np.intp)


def _predictable(rows: Scored) -> Scored:
    """With the unseen levels noted, and without the rows that a linear model would refuse."""
    unseen = _unseen_levels(rows)
    if not unseen or not isinstance(rows.estimator, LinearEstimator):
        return replace(rows, unseen=unseen)
    refused = np.unique(np.concatenate([each.rows for each in unseen.values()]))
    if len(refused) == len(rows):
        # The estimator's own error names the column and the level.
        rows.estimator.predict(rows.X, **rows.needed)
    kept = rows.take(np.setdiff1d(np.arange(len(rows)), refused))
    warnings.warn(
        f"{len(refused):,} of {len(rows):,} rows hold a level that no training row had. A linear "
        "model cannot predict them, so they are left out.",
        stacklevel=2,
    )
    return replace(kept, unseen=unseen, n_refused=len(refused))


def _unseen_levels(rows: Scored) -> dict[int, Unseen]:
    if (table := rows.table) is None:
        return {}
    found, schema, origins = {}, table.schema, table.schema.origins
    for at, count in enumerate(schema.n_levels):
        # New ids and new sentences are to be expected. A column of nothing but ids has no levels.
        if not count or origins.get(at) in ("ids", "free text"):
            continue
        if len(unknown := np.flatnonzero(np.isnan(table.values(at)))):
            vector = _as_given(rows.X, schema, at)
            if len(new := np.setdiff1d(unknown, missing_rows(vector))):
                levels = as_series(vector).gather(new).rename("level").value_counts()
                commonest = levels.sort(["count", "level"], descending=[True, False])["level"]
                found[at] = Unseen(new, len(new) / len(rows), commonest[:3].to_list())
    return found


def _as_given(X: Any, schema: _core.Schema, at: int) -> Vector:
    if (frame := as_frame(X)) is None:
        column = as_matrix(X)[:, [at]]
        return as_vector((column.toarray() if is_sparse(column) else column)[:, 0], "X")
    name = schema.names[at] if schema.named else frame.names[at]
    frame.load([name])
    return frame.feature(name)
