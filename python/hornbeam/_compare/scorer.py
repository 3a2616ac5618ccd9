"""Scores every model of a comparison by the booster's metrics."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._compare.study import Positions, Study
from hornbeam._input.problem import Examples
from hornbeam._metrics.builtin import metric_names, metric_record, numbered
from hornbeam._metrics.custom import greater_is_better, scorer, wants_labels
from hornbeam._metrics.survival import integrated_brier, no_pair

# The other columns of the results, whose names a metric's function may happen to have.
_TAKEN = ["model", "fold", "iteration", "metric", "loss", "fit_seconds", "predict_seconds"]


def scorers_by_heading(
    metric: object, study: Study, settings: Mapping[str, Any]
) -> dict[str, "MetricScorer"]:
    """`settings` are a booster's, from which a metric such as "pinball" takes its number."""
    problem = study.problem
    if metric is None and study.task == "survival":
        metric = "concordance"
    if metric is None:
        for_numbers = "poisson" if "exposure" in problem.per_row else "rmse"
        metric = "log_loss" if problem.n_classes else for_numbers
    metrics = metric if isinstance(metric, list | tuple) else [metric]
    if not metrics:
        raise ValueError("metric is empty. Give at least one, or leave it out.")
    scorers = [MetricScorer(each, study, settings) for each in metrics]
    headings = numbered([*_TAKEN, *(each.name for each in scorers)])[len(_TAKEN) :]
    return dict(zip(headings, scorers, strict=True))


class MetricScorer:
    """One metric, checked against all the rows before any model is fitted."""

    def __init__(self, metric: Any, study: Study, settings: Mapping[str, Any]) -> None:
        problem, self._study = study.problem, study
        if not (isinstance(metric, str) or callable(metric)):
            raise TypeError(f"metric must be a name, a function or a list of them, not {metric!r}.")
        if problem.n_classes == 1:
            raise ValueError(f"{problem.per_row['y'].label} has one class. Scoring needs two.")
        self._metric, self._problem, self._settings = metric, problem, settings
        (self.name,) = metric_names([metric])
        with _in_our_words():
            if isinstance(metric, str):
                record = self._record(problem.training)
                takes_labels = record == {"mean": "error"}
                self.is_greater_better = _core.greater_is_better(json.dumps(record))
            else:
                scorer(metric, "X", problem.training, problem.classes)
                takes_labels = wants_labels(metric)
                self.is_greater_better = greater_is_better(metric)
        # A model's label need not be its likeliest class, so a metric of labels asks for them.
        self.method = "predict" if problem.classes is None or takes_labels else "predict_proba"
        self.method = "predict_survival" if metric == "integrated_brier" else self.method

    def score(self, predicted: NDArray[np.float64], validation: Positions) -> float:
        """NaN if the metric is undefined for want of a class among these rows."""
        table, targets, weights, *_ = self._problem.training
        truth: NDArray[Any] = np.asfortranarray(targets[validation])
        rows = Examples(table, truth, None if weights is None else weights[validation])
        if self.method == "predict_survival":
            return integrated_brier(predicted, self._study.times, *rows.outcomes())
        if self._metric == "concordance" and no_pair(rows.outcomes()[0]):
            return math.nan
        try:
            with _in_our_words():
                if isinstance(self._metric, str):
                    record, columns = json.dumps(self._record(rows)), np.asfortranarray(predicted)
                    return _core.score_predictions(record, columns, rows.targets, rows.weights)
                return scorer(self._metric, "X", rows, self._problem.classes)(predicted.ravel())
        except ValueError:
            n_kinds = min(len(np.unique(each)) for each in np.atleast_2d(rows.targets.T))
            if n_kinds < (2 if self._problem.is_multilabel else self._problem.n_classes):
                return math.nan
            raise

    def _record(self, rows: Examples) -> object:
        classes, task = self._problem.classes, self._study.task
        return metric_record(self._metric, task, self._settings, classes, {"X": rows})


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
