"""What every tree estimator shares: reading its input, predicting through `Model`, and saving."""

import copy
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags

from hornbeam._base.memory_checks import check_start
from hornbeam._base.threads import resolve_threads
from hornbeam._estimator.base import Estimator
from hornbeam._input import ParsedInput, read_evaluation, read_training
from hornbeam._input.eval_sets import PerSet
from hornbeam._input.frames import refuse_dataset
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

    def apply(self, X: object) -> NDArray[Any]:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array or table

        Returns
        -------
        ndarray of shape (n_rows, n_trees)
            Node numbers, as in `trees_to_frame`.
        """
        return self._model.apply(X, **self._run_options)

    def trees_to_frame(self) -> "pl.DataFrame":
        """Describe the trees, with a row for each node.

        Returns
        -------
        polars.DataFrame
            See `Model.trees_to_frame`.
        """
        return self._model.trees_to_frame()

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model as an ONNX graph that computes in 64 bits. This needs the `onnx` extra.

        The graph takes one matrix `X` or, after a fit on a table, a column for each feature. It
        gives `prediction`, or `label` and `probabilities`.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.
        """
        self._model.to_onnx(path)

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
        self, X: object, per_row: dict[str, object], threads: int, monotone: object = None
    ) -> ParsedInput:
        refuse_dataset(X)
        if per_row["y"] is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Give the target's values, or its column name."
            )
        check_start(threads)
        return read_training(
            X,
            self._spread(X, per_row),
            features=self.features,
            ignore=self.ignore,
            categorical_features=self.categorical_features,
            monotone=monotone,
            threads=threads,
        )

    def _spread(self, X: object, per_row: Mapping[str, object]) -> dict[str, object]:
        takes_several = self.__sklearn_tags__().target_tags.multi_output
        return split_columns(X, per_row, ["offset", "y"] if takes_several else ["offset"])

    def _read_truth(self, X: Any, per_row: dict[str, object]) -> tuple[Any, dict[str, object]]:
        columns = self._spread(X, per_row)
        if named := {k: columns[k] for k, value in each_column(columns) if isinstance(value, str)}:
            # X is read twice, and a lazy query need not give its rows in the same order each time.
            X = collected(X)
            threads = resolve_threads(self.n_jobs)
            rows = read_evaluation(X, named, self._model._schema, threads=threads)
            per_row |= {name: each.values for name, each in rows.per_row.items()}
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


class TreeRegressor(RegressorMixin, TreeEstimator):  # type: ignore[misc]
    """A tree estimator of a number."""

    def predict(self, X: object, *, exposure: object = None, offset: object = None) -> NDArray[Any]:
        """Predict a value for each row.

        Parameters
        ----------
        X : array, table or dict
            A table is matched to the features by column name. A dict is one row, in which None
            is missing.
        exposure : array, number or str, optional
            For a model fitted with an exposure: what multiplies each row's rate, so 1 gives rates.
            By default, the column of `X` that was named in `fit`.
        offset : array, number or str, optional
            For a model fitted with an offset: what is added to each row's raw score. By default,
            the column of `X` that was named in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_outputs) with several targets or quantiles
        """
        return self._model.predict(
            X, exposure=exposure, offset=offset, n_jobs=self.n_jobs, _owner=type(self).__name__
        )

    def score(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        exposure: object = None,
        offset: object = None,
    ) -> float:
        """Compute R².

        Parameters
        ----------
        X : array or table
        y, sample_weight : array or str
            Values, or the name of a column of `X`.
        exposure, offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        float
        """
        return self._score(X, y, sample_weight, exposure=exposure, offset=offset)


class TreeClassifier(ClassifierMixin, TreeEstimator):  # type: ignore[misc]
    """A tree estimator of a class."""

    def predict(self, X: object, *, offset: object = None) -> NDArray[Any]:
        """Predict a class label for each row.

        Parameters
        ----------
        X : array, table or dict
            A table is matched to the features by column name. A dict is one row, in which None
            is missing.
        offset : array, number or str, optional
            For a model fitted with an offset: what is added to each row's raw score. By default,
            the column of `X` that was named in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._model.predict(X, offset=offset, n_jobs=self.n_jobs, _owner=type(self).__name__)

    def score(
        self, X: object, y: object, sample_weight: object = None, *, offset: object = None
    ) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : array or table
        y, sample_weight : array or str
            Values, or the name of a column of `X`.
        offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        float
        """
        return self._score(X, y, sample_weight, offset=offset)

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, sorted."""
        return self._model.classes_

    def predict_proba(self, X: object, *, offset: object = None) -> NDArray[np.float64]:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array or table
        offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        return self._model.predict_proba(
            X, offset=offset, n_jobs=self.n_jobs, _owner=type(self).__name__
        )


class BoostedClassifier(TreeClassifier):
    """A tree classifier whose trees add up to a score."""

    def decision_function(self, X: object, *, offset: object = None) -> NDArray[np.float64]:
        """Compute the raw scores, before they are turned into probabilities.

        Parameters
        ----------
        X : array or table
        offset : array, number or str, optional
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the score of `classes_[1]` alone.
        """
        model, owner = self._model, type(self).__name__
        table, threads, adjustment = model._read_with(X, {"offset": offset}, self.n_jobs, owner)
        return _flat_if_single(adjustment.shift(model._native.predict_raw(table, threads)))
