"""One model of a comparison: what it is given to fit, and its predictions in a common form."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from hornbeam._compare.study import Positions, Study, Swaps, levels_of, stand_ins, take
from hornbeam._estimator.base import Estimator
from hornbeam._input.durations import unpack
from hornbeam._input.leaks import refuse_leak
from hornbeam._input.offsets import NEEDED_AGAIN
from hornbeam._input.per_row import Columns
from hornbeam._input.raw import select_columns
from hornbeam._input.selection import choose_features, positions

_WAYS_OUT = {
    "sample_weight": "Leave out the model or the weights.",
    "offset": "Leave out the model or the offset.",
    "exposure": (
        "Leave out the model, or compare rates: divide the target by the exposure, and pass the "
        "exposure as sample_weight."
    ),
}
# For each method that a model may lack, a metric that does not need it.
_METRIC_WITHOUT = {"predict_proba": "error", "predict_survival": "concordance"}

# By method: means, or a column of probabilities for each class of the whole target.
Predicted = dict[str, NDArray[np.float64]]
# With the seconds that it took, and the number of rows that needed a stand-in.
Prediction = tuple[Predicted, dict[str, float]]


class Candidate:
    """A model, checked against the arguments that it must honour.

    hornbeam's own models see the whole table, so that their settings may name or number its
    columns as in `fit`. Any other sees the features alone.
    """

    def __init__(self, model: Any, study: Study, methods: Collection[str]) -> None:
        self.study, self.methods = study, methods
        self._template, self.X = clone(model), study.X
        self.is_own = isinstance(model, Estimator)
        per_row = study.problem.per_row
        routes = {name: _route(model, name) for name in per_row if name != "y"}
        self._keywords = {name: keyword for name, keyword in routes.items() if keyword}
        for name, way_out in _WAYS_OUT.items():
            if name in per_row and name not in self._keywords:
                raise ValueError(f"{type(model).__name__} takes no {name}. {way_out}")
        for method, metric in _METRIC_WITHOUT.items():
            if method in methods and not hasattr(model, method):
                raise ValueError(
                    f"{type(model).__name__} has no {method}, which the metric needs. "
                    f"Pass metric={metric!r}, or leave out the model."
                )
        if (frame := study.frame) is None:
            return
        chosen, ignored = None, []
        if self.is_own:
            chosen = model.features
            ignored = [frame.names[at] for at in positions(model.ignore, frame.keys, "ignore")]
            named = {c.column for name in ["y", *self._keywords] for c in per_row[name].columns}
            if study.task == "survival":
                named -= {each.column for each in per_row["y"].columns}
            ignored += [name for name in study.reserved if name not in named]
            self._template.set_params(ignore=list(dict.fromkeys(ignored)) or None)
        else:
            kept = [name for name in frame.names if name not in study.reserved]
            self.X = select_columns(frame, kept)
        if per_row["y"].column is None:
            features = choose_features(frame, chosen, None, [*ignored, *study.reserved])
            for target in per_row["y"].columns:
                refuse_leak(frame, features, target, None)

    def fit(self, training: Positions) -> "FittedCandidate":
        problem, model = self.study.problem, clone(self._template)
        y, present, labels = self._argument("y", training), None, None
        if self.study.task == "survival":
            y = _structured(problem.training.targets[training])
        if problem.classes is not None and not problem.is_multilabel:
            targets = problem.training.targets[training].astype(np.intp)
            present, codes = np.unique(targets, return_inverse=True)
            if len(present) == 1:
                return FittedCandidate(self, None, training, present, None, 0.0)
            labels = problem.classes[present]
            if len(present) < problem.n_classes:
                _narrow_losses(model, present)
                if not self.is_own and np.array_equal(problem.classes, range(problem.n_classes)):
                    # XGBoost takes the classes 0, 1, 2 and so on only if there is no gap.
                    _renumber_weights(model, labels)
                    labels = np.arange(len(present))
            y = y if isinstance(y, str) else labels[codes]
        X = take(self.X, training)
        _release_baselines(model, self.X, X)
        arguments = {key: self._argument(name, training) for name, key in self._keywords.items()}
        start = perf_counter()
        model.fit(X, y, **arguments)
        return FittedCandidate(self, model, training, present, labels, perf_counter() - start)

    def needed_again(self, rows: Positions) -> dict[str, object]:
        return {name: self._argument(name, rows) for name in NEEDED_AGAIN if name in self._keywords}

    def _argument(self, name: str, rows: Positions) -> Any:
        given = self.study.problem.per_row[name]
        if self.is_own and given.column is not None:
            return given.names
        if self.is_own and given.titles:
            return Columns.titled(given.values[rows].T, given.titles)
        return given.values[rows]


@dataclass(frozen=True)
class FittedCandidate:
    """A candidate on one fold. `model` is None if the training rows are all of one class.

    `present` holds the positions of the training rows' classes, and `labels` what the model calls
    them. Both are None in regression and with several labels.
    """

    candidate: Candidate
    model: Any
    training: Positions
    present: NDArray[Any] | None
    labels: NDArray[Any] | None
    seconds: float

    def predict(self, validation: Positions) -> Prediction:
        """Predict every row, with stand-ins only in columns whose new levels the model refuses."""
        try:
            return self._predict(validation, {})
        except ValueError:
            offered = stand_ins(self.candidate.X, self.training, validation)
            swaps = {
                at: rows
                for at, rows in offered.items()
                if self._refuses(at, validation[rows != validation])
            }
            if not swaps:
                raise
        return self._predict(validation, swaps)

    def stages(self, rows: Positions, method: str) -> Iterator[NDArray[np.float64]]:
        """What a boosted model's method gives after each round."""
        if self.model is not None:
            X, arguments = take(self.candidate.X, rows), self.candidate.needed_again(rows)
            for own in getattr(self.model, f"staged_{method}")(X, **arguments):
                yield self._in_common_form(own, len(rows), method)

    def _refuses(self, column: int, new_rows: Positions) -> bool:
        """Whether a training row can no longer be predicted with these rows' values in `column`."""
        try:
            self._predict(np.full(len(new_rows), self.training[0]), {column: new_rows})
        except ValueError:
            return True
        return False

    def _predict(self, rows: Positions, swaps: Swaps) -> Prediction:
        candidate = self.candidate
        X, arguments = take(candidate.X, rows, swaps), candidate.needed_again(rows)
        values = {}
        for method in candidate.methods:
            start = perf_counter()
            given = (X, candidate.study.times) if method == "predict_survival" else (X,)
            own = None if self.model is None else getattr(self.model, method)(*given, **arguments)
            seconds = perf_counter() - start
            values[method] = self._in_common_form(own, len(rows), method)
        n_replaced = np.any([sources != rows for sources in swaps.values()], axis=0).sum()
        costs = {"fit_seconds": self.seconds, "predict_seconds": seconds}
        return values, costs | {"n_replaced": int(n_replaced)}

    def _in_common_form(self, own: Any, n_rows: int, method: str) -> NDArray[np.float64]:
        if method == "predict_survival":
            return np.asarray(own)
        if self.candidate.study.problem.is_multilabel:
            values = self._label_probabilities(own)
        elif self.present is None:
            values = self._means(own, n_rows)
        else:
            values = self._class_probabilities(own, n_rows, method)
        if not np.isfinite(values).all():
            raise ValueError("a prediction is NaN or infinite.")
        return values

    @staticmethod
    def _means(own: Any, n_rows: int) -> NDArray[np.float64]:
        means = np.asarray(own, dtype=np.float64)
        if means.size != n_rows:
            raise TypeError(f"it must predict one number a row, but gives the shape {means.shape}.")
        return means.ravel()

    def _label_probabilities(self, own: Any) -> NDArray[np.float64]:
        if isinstance(own, list):
            # scikit-learn's trees give an array for each label, with a column for each class seen.
            pairs = zip(own, self.model.classes_, strict=True)
            own = np.column_stack([shares @ classes for shares, classes in pairs])
        return np.asarray(own, dtype=np.float64)

    def _class_probabilities(self, own: Any, n_rows: int, method: str) -> NDArray[np.float64]:
        shares = np.zeros((n_rows, self.candidate.study.problem.n_classes))
        if self.present is None or self.labels is None:
            shares[:, self.present] = 1
        elif method == "predict_proba":
            order = np.searchsorted(self.labels, self.model.classes_)
            shares[:, self.present[order]] = own
        else:
            chosen = np.searchsorted(self.labels, np.ravel(own))
            shares[np.arange(n_rows), self.present[chosen]] = 1
        return shares


def _structured(targets: NDArray[Any]) -> NDArray[Any]:
    """Times and events as scikit-survival takes them. Only our own models take a third column."""
    if targets.shape[1:] == (3,):
        return targets
    times, is_event, _ = unpack(targets)
    y = np.empty(len(times), [("event", np.bool_), ("time", np.float64)])
    y["event"], y["time"] = is_event, times
    return y


def _route(model: Any, argument: str) -> str | None:
    """The keyword by which `fit` takes a per-row argument, if it does."""
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        keyword = _route(last, argument)
        return keyword and f"{step}__{keyword}"
    if isinstance(model, BaseSearchCV):
        # A search passes on what its fits need, but nothing that its predictions would.
        return _route(model.estimator, argument) if argument == "sample_weight" else None
    return argument if has_fit_parameter(model, argument) else None


def _settings_called(model: Any, name: str) -> dict[str, Any]:
    """The settings of this name that are given, in the model or in any nested estimator."""
    settings = model.get_params().items()
    return {key: each for key, each in settings if key.split("__")[-1] == name and each is not None}


def _narrow_losses(model: Any, present: NDArray[Any]) -> None:
    for key, losses in _settings_called(model, "loss_matrix").items():
        model.set_params(**{key: np.asarray(losses)[np.ix_(present, present)]})


def _renumber_weights(model: Any, labels: NDArray[Any]) -> None:
    for key, weights in _settings_called(model, "class_weight").items():
        if isinstance(weights, Mapping):
            model.set_params(**{key: {at: weights.get(each, 1) for at, each in enumerate(labels)}})


def _release_baselines(model: Any, X: Any, training: Any) -> None:
    """Let a linear model choose another baseline where the training rows lack the given one."""
    for key, baseline in _settings_called(model, "baseline").items():
        if isinstance(baseline, Mapping):
            kept = {
                column: level
                for column, level in baseline.items()
                if level not in levels_of(X, column) - levels_of(training, column)
            }
            model.set_params(**{key: kept})
