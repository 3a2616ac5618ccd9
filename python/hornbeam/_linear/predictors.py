"""Predicts and scores from coefficients."""

import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.settings import Integer
from hornbeam._estimator.base import Classifier, Regressor
from hornbeam._estimator.docs import documented_as
from hornbeam._input import read_prediction
from hornbeam._input.alignment import check_aligned
from hornbeam._input.frames import Frame
from hornbeam._input.offsets import Adjustment, read_adjusted
from hornbeam._input.queries import collected
from hornbeam._input.reading import as_matrix
from hornbeam._input.records import wrap_mapping
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import is_instance
from hornbeam._linear.columns import Floats
from hornbeam._linear.contributions import contributions
from hornbeam._linear.families import LINKS, Link
from hornbeam._linear.features import Features, is_surely_finite, named_in, one_source
from hornbeam._linear.probabilities import class_probabilities
from hornbeam._linear.products import sparse_times
from hornbeam._linear.training import Trainable
from hornbeam._model.expression.expressible import Expressible
from hornbeam._model.expression.signature import Signature
from hornbeam._model.model import Model, Outputs

if TYPE_CHECKING:
    import polars as pl

_UNADJUSTED = Adjustment()


class _Predictor(Expressible, Trainable):
    @documented_as(Model.to_sql)
    def to_sql(
        self, table: str | Sequence[str], dialect: str = "duckdb", keep: str | Sequence[str] = ()
    ) -> str:
        """Write the model as one `SELECT` over a table. This needs the `sql` extra.

        A row with a missing value or an unknown level, which `predict` refuses, gives NULL.
        """
        from hornbeam._linear.description import describe
        from hornbeam._model.convert.sql import to_sql

        self._check_fitted()
        coef, intercept = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        model = describe(self._design, coef, intercept, self._classes, self._needs, self._link.name)
        return to_sql(model, table, dialect, keep)

    def reasons(
        self, X: object, top: int = 3, label: object = None, *, offset: object = None
    ) -> "pl.DataFrame":
        """List the features that raise each row's prediction most.

        A contribution is what a feature's terms add to the score, less what they add on average
        in the training rows. A formula's interaction is a reason of its own, named like `a:b`.

        Parameters
        ----------
        X : array or table
        top : int, default=3
            The most reasons for a row. It gets fewer if fewer features raise its prediction.
        label : class label, optional
            By default the second of two classes, or each row's predicted class among more.
        offset : array, number or str, optional
            As in `predict`. It is never a reason, and is read only among three classes or more,
            where it helps to decide the predicted class and its rivals.

        Returns
        -------
        polars.DataFrame
            `row`, `rank`, `feature`, `value` and `contribution`, as in `Model.reasons`.
        """
        import polars as pl

        from hornbeam._model.reasons import ranked, toward, value_texts

        self._check_fitted()
        top, design, classes = Integer(1).check("top", top), self._design, self._classes
        if self._totals is None:
            raise ValueError(
                "reasons needs the means of the training rows, which the release that fitted this "
                "model did not keep. Fit it again."
            )
        source, coef, scores = one_source(wrap_mapping(X)), np.atleast_2d(self.coef_), None
        if len(coef) > 1:
            features, adjustment = self._read_new(source, {"offset": offset})
            scores = self._scores(features, adjustment)
        else:
            features = Features(self._read_table(source), source, [])
        table, columns = features.table, design.columns(features)
        groups, values = contributions(design, columns, coef, self._totals[1:] / self._totals[0])
        if self._link.name == "inverse":
            values = -values
        predicted = None if classes is None else lambda: np.argmax(np.asarray(scores), axis=1)
        own, texts = toward(values, label, classes, predicted, scores), value_texts(table, source)

        def joined(group: int, rows: NDArray[np.intp]) -> pl.Series:
            each = [pl.lit(texts(feature, rows)) for feature in groups[group]]
            return pl.select(pl.concat_str(each, separator=", ")).to_series()

        names = design.schema.names
        return ranked(own, top, [":".join(names[at] for at in each) for each in groups], joined)

    @property
    def _link(self) -> Link:
        return LINKS["identity"]

    def _is_unadjusted(self, given: Mapping[str, object]) -> bool:
        return not self._needs and all(value is None for value in given.values())

    def _read_scores(self, X: object, given: Mapping[str, object]) -> tuple[Floats, Adjustment]:
        self._check_fitted()
        # To check a sparse matrix takes longer than to multiply it, so the two are done together.
        # At any fault it is read in the usual way, which names the cause.
        if is_sparse(X) and self._design.is_numeric and self._is_unadjusted(given):
            coef = np.asarray(self.coef_, dtype=np.float64).ravel()
            if len(coef) == len(self._design.schema):
                scores = sparse_times(as_matrix(X), coef, self._given_threads)
                if scores is not None and is_surely_finite(scores):
                    scores += self.intercept_
                    return scores[:, None], _UNADJUSTED
        features, adjustment = self._read_new(X, given)
        return self._scores(features, adjustment), adjustment

    def _read_table(self, source: object) -> _core.Table:
        schema, owner = self._design.schema, type(self).__name__
        return read_prediction(source, schema, threads=self._given_threads, owner=owner, warn=False)

    def _read_new(self, X: object, given: Mapping[str, object]) -> tuple[Features, Adjustment]:
        self._check_fitted()
        schema, owner = self._design.schema, type(self).__name__
        if self._is_unadjusted(given):
            source = _leanest(X, schema)
            return Features(self._read_table(source), source, []), _UNADJUSTED
        source = one_source(wrap_mapping(X))
        n_classes = None if self._classes is None else len(self._classes)
        outputs = Outputs(schema, np.size(self.intercept_), n_classes)
        table, adjustment = read_adjusted(
            source, given, self._needs, outputs, self._threads, owner, warn=False
        )
        return Features(table, source, named_in(self._needs) + named_in(given)), adjustment

    def _scores(self, features: Features, adjustment: Adjustment) -> Floats:
        """The linear scores with the offset added, of shape (rows, scores)."""
        coef = np.asarray(self.coef_, dtype=np.float64)
        scores = self._design.times(
            features, coef.T if coef.ndim == 2 else coef[:, None], self._given_threads
        )
        scores += self.intercept_
        return adjustment.shift(scores)

    def _read_truth(self, X: Any, per_row: dict[str, object]) -> tuple[Any, dict[str, object]]:
        check_aligned(X, per_row)
        if named := {name: value for name, value in per_row.items() if isinstance(value, str)}:
            # X is read twice, and a lazy query need not give its rows in the same order each time.
            X = collected(X)
            per_row |= {k: each.values for k, each in self._read_scored(X, named).per_row.items()}
        return X, per_row

    def _signature(self) -> Signature:
        self._check_fitted()
        frozen, schema = copy.copy(self), self._design.schema
        known = ("predict", "predict_proba", "decision_function")
        methods = {name: getattr(frozen, name) for name in known if hasattr(frozen, name)}
        names, n_scores = schema.names if schema.named else None, np.size(self.intercept_)
        return Signature(names, len(schema), self._classes, n_scores, self._needs, methods)


class LinearRegressor(Regressor, _Predictor):
    """A linear model of a number."""

    def predict(self, X: object, *, exposure: object = None, offset: object = None) -> Floats:
        """Predict the mean of each row.

        Parameters
        ----------
        X : array, table or dict
            A table is matched to the features by column name. A dict is one row.
        exposure : array, number or str, optional
            For a model fitted with an exposure: what multiplies each row's rate, so 1 gives rates.
            By default, the column of `X` that was named in `fit`.
        offset : array, number or str, optional
            For a model fitted with an offset: what is added to each row's score. By default, the
            column of `X` that was named in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        scores, adjustment = self._read_scores(X, {"exposure": exposure, "offset": offset})
        return adjustment.scale(self._link.mean(scores))[:, 0]


class LinearClassifier(Classifier, _Predictor):
    """A linear model of the log odds of a class."""

    @documented_as(LinearRegressor.predict)
    def decision_function(self, X: object, *, offset: object = None) -> Floats:
        """Compute the scores, before they are turned into probabilities.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log odds of `classes_[1]` alone.
        """
        scores, _ = self._read_scores(X, {"offset": offset})
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @documented_as(LinearRegressor.predict)
    def predict_proba(self, X: object, *, offset: object = None) -> Floats:
        """Predict the probability of each class.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        scores = self.decision_function(X, offset=offset)
        return class_probabilities(scores if scores.ndim == 2 else scores[:, None])

    @documented_as(LinearRegressor.predict)
    def predict(self, X: object, *, offset: object = None) -> NDArray[Any]:
        """Predict the most probable class of each row."""
        scores = self.decision_function(X, offset=offset)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, sorted."""
        self._check_fitted()
        return np.array(self._classes)


def _leanest(X: Any, schema: _core.Schema) -> object:
    """As `one_source`, but where it can be in a form that the core reads in one call."""
    if type(X) in (np.ndarray, dict) or is_instance(X, "polars", "DataFrame") or is_sparse(X):
        return X
    source = one_source(wrap_mapping(X))
    is_query = isinstance(source, Frame) and is_instance(X, "polars", "LazyFrame")
    return collected(X) if is_query and source.names == schema.names else source
