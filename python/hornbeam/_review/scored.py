"""Rows with their targets and an estimator's predictions, which a whole review shares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.threads import resolve_threads
from hornbeam._decision_tree.estimators import DecisionTreeClassifier
from hornbeam._input import read_prediction
from hornbeam._input.raw import take_rows
from hornbeam._review.subject import CLASS_TASKS, Task, schema_of, task_of

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

# A standard error comes from leaving out each of so many blocks of rows in turn.
_BLOCKS = 30


def sample_rows(n_rows: int, most: int) -> Rows:
    """Every row, or the same random sample of `most` each time, in order."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


@dataclass(frozen=True)
class Unseen:
    """The rows in which a category has a level that the model does not know."""

    rows: Rows
    share: float
    examples: list[Any]
    # Saving drops the levels that no split needs, and those then look unseen too.
    is_certain: bool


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
        method = "predict_proba" if self.has_classes else "predict"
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
        if self.has_classes:
            return [str(label) for label in self.estimator.classes_]
        width = self.predicted.shape[1]
        return [self.target] if width == 1 else [f"output {at}" for at in range(width)]

    @property
    def has_classes(self) -> bool:
        return self.task in CLASS_TASKS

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
        return self.take(sample_rows(len(self), most))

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
