"""Scores every model of a comparison by one of the booster's metrics."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._compare.study import Positions
from hornbeam._input.problem import Examples, TableProblem
from hornbeam._metrics.builtin import metric_names, metric_record
from hornbeam._metrics.custom import scorer, wants_labels


class MetricScorer:
    """One metric, checked against all the rows before any model is fitted."""

    def __init__(self, metric: Any, problem: TableProblem) -> None:
        if metric is None:
            for_numbers = "poisson" if "exposure" in problem.per_row else "rmse"
            metric = "log_loss" if problem.n_classes else for_numbers
        if not (isinstance(metric, str) or callable(metric)):
            raise TypeError(f"metric must be one metric's name or one function, not {metric!r}.")
        if problem.n_classes == 1:
            raise ValueError(f"{problem.per_row['y'].label} has one class. A comparison needs two.")
        self._metric, self._problem = metric, problem
        (self.name,) = metric_names([metric])
        with _in_our_words():
            if isinstance(metric, str):
                labels_do = self._record(problem.training) == {"mean": "error"}
            else:
                scorer(metric, "X", problem.training, problem.classes)
                labels_do = wants_labels(metric)
        self.needs_probabilities = problem.classes is not None and not labels_do

    def score(self, predicted: NDArray[np.float64], validation: Positions) -> float:
        """NaN if the metric is undefined for want of a class among these rows."""
        table, targets, weights, *_ = self._problem.training
        rows = Examples(
            table, targets[validation], None if weights is None else weights[validation]
        )
        try:
            with _in_our_words():
                if isinstance(self._metric, str):
                    record, columns = json.dumps(self._record(rows)), np.asfortranarray(predicted)
                    return _core.score_predictions(record, columns, rows.targets, rows.weights)
                return scorer(self._metric, "X", rows, self._problem.classes)(predicted.ravel())
        except ValueError:
            if len(np.unique(rows.targets)) < self._problem.n_classes:
                return math.nan
            raise

    def _record(self, rows: Examples) -> object:
        classes = self._problem.classes
        task: Any = "regression" if classes is None else "classification"
        return metric_record(self._metric, task, {}, classes, {"X": rows})


@contextmanager
def _in_our_words() -> Iterator[None]:
    """Reword the booster's messages, which name its arguments and not those of `compare`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if str(error).startswith("eval_metric"):
            message = str(error).removeprefix("eval_")
            error.args = (message.replace(", or pass other rows as eval_set", ""),)
        raise
