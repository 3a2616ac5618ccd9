"""What every tree estimator shares: reading its input, predicting through `Model`, and saving."""

import copy
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from hornbeam._base.memory_checks import check_start
from hornbeam._base.record import describe, encode_fields
from hornbeam._base.threads import resolve_threads
from hornbeam._input import Rows, read_evaluation, read_training
from hornbeam._input.eval_sets import PerSet
from hornbeam._input.frames import refuse_dataset
from hornbeam._input.per_row import each_column, split_columns
from hornbeam._input.problem import TableProblem, read_problem
from hornbeam._input.queries import collected
from hornbeam._model.explain import Explainable
from hornbeam._model.expression.expressible import Expressible
from hornbeam._model.expression.signature import Signature
from hornbeam._model.model import Model, _flat_if_single, write_model

if TYPE_CHECKING:
    import polars as pl

ColumnSelection = Sequence[str | int] | str | None
Seed = int | np.random.RandomState | np.random.Generator | None


class TreeEstimator(Explainable, Expressible, BaseEstimator):  # type: ignore[misc]
    """The base of every estimator whose result is a `Model`.

    A family declares its settings and writes `fit`: `_read`, then its learner, then `_keep`.
    """

    # The fitted attributes besides `model_`. They are saved by `_record.encode`.
    _results: ClassVar[tuple[str, ...]] = ()

    features: ColumnSelection
    ignore: ColumnSelection
    categorical_features: ColumnSelection
    n_jobs: int | None
    model_: Model
    # `Rows.columns`. scikit-learn's selectors take importances to be those of X's columns in order.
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

    def save(self, path: str | os.PathLike[str], training_rows: bool = False) -> None:
        """Write the fitted estimator to a file that `hornbeam.load` and `Model.load` read.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.
        training_rows : bool, default False
            Whether to write what a forest knows of single training rows, such as their targets.
            After loading, `predict_quantiles`, `oob_permutation_importance` and `oob_prediction_`
            need it. Other tree models keep no such record.
        """
        write_model(path, self._model._trimmed(), encode_fields(describe(self, training_rows)))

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
    def n_features_in_(self) -> int:
        """The number of features, or of the columns in `feature_names_in_`."""
        return self._model.n_features_in_ if self._columns is None else len(self._columns)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features. Defined only after a fit on a table.

        If `fit` was given no column's name, these are all the columns of X, as in scikit-learn,
        whatever `features` and `ignore` say. `model_.feature_names_in_` holds the features alone.
        """
        if self._columns is None:
            return self._model.feature_names_in_
        return np.array(self._columns, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted yet. Call fit first.") from None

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
    ) -> Rows:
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

    def _score(self, X: Any, y: object, sample_weight: object, **needed: object) -> float:
        per_row = {"y": y, "sample_weight": sample_weight}
        columns = self._spread(X, per_row)
        if named := {k: columns[k] for k, value in each_column(columns) if isinstance(value, str)}:
            # X is read twice, and a lazy query need not give its rows in the same order each time.
            X = collected(X)
            threads = resolve_threads(self.n_jobs)
            rows = read_evaluation(X, named, self._model._schema, threads=threads)
            per_row |= {name: each.values for name, each in rows.per_row.items()}
        metric = accuracy_score if is_classifier(self) else r2_score
        predicted = self.predict(X, **needed)
        return float(metric(per_row["y"], predicted, sample_weight=per_row["sample_weight"]))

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
