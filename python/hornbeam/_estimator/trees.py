"""What every tree estimator shares: reading its input, predicting through `Model`, and saving."""

import copy
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import Tags

from hornbeam._base.memory_checks import check_start
from hornbeam._base.threads import resolve_threads
from hornbeam._estimator.base import Classifier, Estimator, Regressor
from hornbeam._estimator.docs import documented_as
from hornbeam._input import ParsedInput, read_evaluation, read_training
from hornbeam._input.eval_sets import PerSet
from hornbeam._input.frames import refuse_dataset
from hornbeam._input.multilabel import read_labels
from hornbeam._input.per_row import each_column, split_columns
from hornbeam._input.problem import TableProblem, read_problem
from hornbeam._input.queries import collected
from hornbeam._model.explain import Explainable
from hornbeam._model.expression.expressible import Expressible
from hornbeam._model.expression.signature import Signature
from hornbeam._model.file import Record
from hornbeam._model.model import Model, _flat_if_single

if TYPE_CHECKING:
    import polars as pl

ColumnSelection = Sequence[str | int] | str | None
Seed = int | np.random.RandomState | np.random.Generator | None


class TreeEstimator(Explainable, Expressible, Estimator):
    """The base of every estimator whose result is a `Model`.

    A family declares its settings and writes `fit`: `_read`, then its learner, then `_keep`.
    """

    _holds = "tree estimator"
    _fitted_if = "model_"
    _converted: ClassVar[tuple[str, ...]] = ("_columns",)

    features: ColumnSelection
    ignore: ColumnSelection
    categorical_features: ColumnSelection
    n_jobs: int | None
    model_: Model
    # `ParsedInput.columns`. scikit-learn's selectors expect an importance for each column of X.
    # It is not saved, because equal models would then differ on disk.
    _columns: list[str] | None = None

    @documented_as(Model.apply)
    def apply(self, X: object) -> NDArray[Any]:
        """Find the leaf that each row reaches in each tree."""
        return self._model.apply(X, **self._run_options)

    @documented_as(Model.trees_to_frame)
    def trees_to_frame(self) -> "pl.DataFrame":
        """Describe the trees, with a row for each node."""
        return self._model.trees_to_frame()

    @documented_as(Model.to_onnx)
    def to_onnx(self, path: str | os.PathLike[str], *, coverage: float | None = None) -> None:
        """Write the model as an ONNX graph that computes in 64 bits. It needs the `onnx` extra."""
        self._model.to_onnx(path, coverage=coverage)

    @documented_as(Model.to_sql)
    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: str = "duckdb",
        keep: str | Sequence[str] = (),
        *,
        coverage: float | None = None,
    ) -> str:
        """Write the model as one `SELECT` over a table. This needs the `sql` extra."""
        return self._model.to_sql(table, dialect, keep, coverage=coverage)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """The share of the total gain for each of `feature_names_in_`."""
        shares = self._model.feature_importances_
        if self._columns is None:
            return shares
        by_name = dict(zip(self._model.feature_names_in_, shares, strict=True))
        return np.array([by_name.get(name, 0.0) for name in self._columns])

    @property
    def _n_features(self) -> int:
        return len(self.model_._schema if self._columns is None else self._columns)

    @property
    def _names(self) -> list[str] | None:
        schema = self.model_._schema
        return self._columns or (schema.names if schema.named else None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Model:
        self._check_fitted()
        return self.model_

    @property
    def _run_options(self) -> dict[str, Any]:
        return {"n_jobs": self.n_jobs, "_owner": type(self).__name__}

    def _signature(self) -> Signature:
        signature = self._model._signature()
        methods = {name: partial(f, **self._run_options) for name, f in signature.methods.items()}
        frozen = copy.copy(self)
        own = [name for name in [*methods, "decision_function"] if hasattr(frozen, name)]
        return signature._replace(methods=methods | {name: getattr(frozen, name) for name in own})

    def _explained(self, n_jobs: int | None) -> tuple[Model, int | None, str]:
        return self._model, self.n_jobs if n_jobs is None else n_jobs, type(self).__name__

    def _read(
        self,
        X: object,
        per_row: dict[str, object],
        eval_set: object,
        per_set: PerSet,
        threads: int,
    ) -> TableProblem:
        rows, classify = self._read_training(X, per_row, threads), is_classifier(self)
        return read_problem(rows, eval_set, per_set, classify=classify, threads=threads)

    def _read_training(
        self, X: object, per_row: dict[str, object], threads: int, **options: Any
    ) -> ParsedInput:
        refuse_dataset(X)
        self._require_target(per_row["y"])
        check_start(threads)
        return read_training(
            X,
            self._spread(X, per_row),
            features=self.features,
            ignore=self.ignore,
            categorical_features=self.categorical_features,
            threads=threads,
            **options,
        )

    def _spread(self, X: object, per_row: Mapping[str, object]) -> dict[str, object]:
        tags, wide = self.__sklearn_tags__(), ["offset"]
        if tags.target_tags.multi_output:
            wide.append("y")
        elif tags.classifier_tags and tags.classifier_tags.multi_label:
            wide.append("labels")
        return split_columns(X, per_row, wide)

    def _read_truth(self, X: Any, per_row: dict[str, object]) -> tuple[Any, dict[str, object]]:
        columns, model = self._spread(X, per_row), self._model
        named = {k: columns[k] for k, value in each_column(columns) if isinstance(value, str)}
        if model._is_multilabel:
            named["y"] = columns["y"]
        if named:
            # X is read twice, and a lazy query need not give its rows in the same order each time.
            X = collected(X)
            threads = resolve_threads(self.n_jobs)
            rows = read_evaluation(X, named, model._schema, threads=threads)
            per_row |= {name: each.values for name, each in rows.per_row.items()}
            if model._is_multilabel:
                per_row["y"] = read_labels(rows.per_row["y"], model.classes_)
        return X, per_row

    def _pack(self) -> dict[str, Any]:
        return super()._pack() | {"_columns": self._columns}

    def _unpack(self, results: Mapping[str, Any]) -> None:
        self._keep(self.model_, results, results.get("_columns"))

    def _describe(self, training_rows: bool) -> Record:
        record = self.model_._trimmed()._describe() | super()._describe(training_rows)
        del record["results"]["_columns"]
        return record

    def _restore(self, record: Record) -> None:
        model = Model(**record["model"])
        if is_classifier(self) != (model._classes is not None):
            raise ValueError(f"it does not hold what a {type(self).__name__} saves.")
        self._keep(model, record["results"])

    def _keep(
        self, model: Model, results: Mapping[str, object], columns: list[str] | None = None
    ) -> Self:
        """Become fitted in one step, so that a fit that fails or is interrupted changes nothing."""
        kept = {name: results[name] for name in self._results}
        self.__dict__.update(kept, model_=model, _columns=columns)
        return self


class TreeRegressor(Regressor, TreeEstimator):
    """A tree estimator of a number."""

    @documented_as(Model.predict)
    def predict(self, X: object, *, exposure: object = None, offset: object = None) -> NDArray[Any]:
        """Predict a value for each row.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) with several targets or quantiles
        """
        return self._model.predict(
            X, exposure=exposure, offset=offset, n_jobs=self.n_jobs, _owner=type(self).__name__
        )


class TreeClassifier(Classifier, TreeEstimator):
    """A tree estimator of a class."""

    @documented_as(Model.predict)
    def predict(self, X: object, *, offset: object = None) -> NDArray[Any]:
        """Predict a class label for each row.

        Returns
        -------
        ndarray of shape (n_rows,)
            After a fit on several labels, 0 or 1 in the shape (n_rows, n_labels).
        """
        return self._model.predict(X, offset=offset, n_jobs=self.n_jobs, _owner=type(self).__name__)

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, sorted."""
        return self._model.classes_

    @documented_as(Model.predict_proba)
    def predict_proba(self, X: object, *, offset: object = None) -> NDArray[np.float64]:
        """Predict the probability of each class."""
        return self._model.predict_proba(
            X, offset=offset, n_jobs=self.n_jobs, _owner=type(self).__name__
        )


class BoostedClassifier(TreeClassifier):
    """A tree classifier whose trees add up to a score."""

    @documented_as(Model.predict_proba)
    def decision_function(self, X: object, *, offset: object = None) -> NDArray[np.float64]:
        """Compute the raw scores, before they are turned into probabilities.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the score of `classes_[1]` alone.
        """
        model, owner = self._model, type(self).__name__
        table, threads, adjustment = model._read_with(X, {"offset": offset}, self.n_jobs, owner)
        return _flat_if_single(adjustment.shift(model._native.predict_raw(table, threads)))
