"""What every linear model shares: reading its input, predicting from coefficients, and saving.

A model declares its settings and writes `fit`: `_read_training`, then its solver, then `_keep_fit`.
"""

import copy
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._adjustment import Adjustment, check_offset_columns, read_adjusted
from hornbeam._estimator import Columns as Selection
from hornbeam._expression.expressible import Expressible, Signature
from hornbeam._input import PerRow, Rows, read_evaluation, read_prediction, read_training
from hornbeam._input.frames import Frame, as_frame, refuse_dataset
from hornbeam._input.records import wrap_mapping
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import is_instance, is_plain_number
from hornbeam._linear.columns import Columns, Floats
from hornbeam._linear.design import Design
from hornbeam._linear.families import LINKS, Link
from hornbeam._linear.features import Features, as_block
from hornbeam._model import NEEDED_AGAIN, Model, write_model
from hornbeam._record import describe, encode_fields
from hornbeam._rows import Labelled, labelled, no_exposure
from hornbeam._several import Source, sources_of, spread
from hornbeam._threads import resolve_threads

_UNADJUSTED = Adjustment()


@dataclass(frozen=True)
class Training:
    """Every row that `fit` was given, those of weight zero included."""

    design: Design
    features: Features
    # Numbers, or positions in `classes`.
    targets: NDArray[Any]
    weights: Floats | None
    # With the exposure's logarithm. Of shape (rows,), or (rows, classes) beyond two classes.
    offsets: Floats | None
    classes: NDArray[Any] | None
    per_row: Mapping[str, PerRow]

    @classmethod
    def of(
        cls, design: Design, features: Features, rows: Rows, classes: Any, targets: NDArray[Any]
    ) -> "Training":
        read = labelled(rows, targets).without_exposure()
        if read.weights is not None and not read.weights.any():
            raise no_exposure()
        if read.offsets is not None:
            n_classes = 0 if classes is None else len(classes)
            check_offset_columns(read.n_offsets, n_classes if n_classes > 2 else 1, n_classes)
        return cls(design, features, targets, read.weights, read.offsets, classes, rows.per_row)

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    def columns(self, *, may_be_narrow: bool = False) -> Columns:
        """Compute the design's columns. `.matrix()` makes them one array or CSR array."""
        return self.design.columns(self.features, may_be_narrow=may_be_narrow)


class LinearEstimator(Expressible, BaseEstimator):  # type: ignore[misc]
    """The base of every model that predicts from `coef_` and `intercept_`."""

    # A model's own fitted attributes. They are saved by `_record.encode`.
    _results: ClassVar[tuple[str, ...]] = ()

    features: Selection
    ignore: Selection
    categorical_features: Selection
    coef_: Floats
    intercept_: Any
    _design: Design
    _classes: NDArray[Any] | None
    _needs: dict[str, Source]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator to a file that `hornbeam.load` reads.

        Parameters
        ----------
        path : str or path
            A file that is already there is replaced only once the new one is whole.
        """
        self._check_fitted()
        record = describe(self)
        record["results"] |= {
            "coef_": self.coef_,
            "intercept_": self.intercept_,
            "terms": self._design.terms,
        }
        carrier = _carrier(self._design.schema, self._classes, self._needs)
        write_model(path, carrier, encode_fields(record | {"linear": True}))

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        self._check_fitted()
        return len(self._design.schema)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features. Defined only after a fit on a table."""
        self._check_fitted()
        if not self._design.schema.named:
            raise AttributeError("an estimator fitted without names has no feature_names_in_.")
        return np.array(self._design.schema.names, dtype=object)

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column that has a coefficient, such as ``island[Dream]``."""
        self._check_fitted()
        return self._design.names

    def __sklearn_is_fitted__(self) -> bool:
        return "_design" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if design := state.get("_design"):
            state["_design"] = (_carrier(design.schema, None, {}), design.terms)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if packed := state.get("_design"):
            state = state | {"_design": Design(packed[0]._schema, packed[1])}
        super().__setstate__(state)

    @property
    def _threads(self) -> int:
        return resolve_threads(getattr(self, "n_jobs", None))

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _read_training(
        self, X: object, per_row: Mapping[str, object], *, classes: NDArray[Any] | None = None
    ) -> Training:
        """Read rows, with a column for every level. `classes` may hold more than the rows do."""
        rows, features = self._read_rows(X, per_row, self.features, self.categorical_features)
        return self._pose(Design.learn(features, n_whole=None), features, rows, classes)

    def _read_more(self, X: object, per_row: Mapping[str, object]) -> Training:
        """Read further training rows, with the design and the classes of the fit so far."""
        source = _source(X)
        self._require_target(per_row)
        per_row = spread(source, per_row, ["offset"])
        rows = self._read_scored(source, per_row)
        features = Features(rows.table, source, _named(per_row))
        return self._pose(self._design, features, rows, self._classes)

    def _read_rows(
        self, X: Any, per_row: Mapping[str, object], features: object, categorical: object
    ) -> tuple[Rows, Features]:
        refuse_dataset(X)
        self._require_target(per_row)
        # Where every column is read, narrowing a query would only slow it.
        is_whole = (
            features is None and self.ignore is None and is_instance(X, "polars", "LazyFrame")
        )
        source = _source(X.collect() if is_whole else X)
        per_row = spread(source, per_row, ["offset"])
        rows = read_training(
            source,
            per_row,
            features=features,
            ignore=self.ignore,
            categorical_features=categorical,
            # Only categories are read on threads, and counting the cores slows a small fit.
            threads=1 if _holds_only_numbers(source) and categorical is None else self._threads,
        )
        return rows, Features(rows.table, source, _named(per_row))

    def _read_scored(self, X: object, per_row: Mapping[str, object]) -> Rows:
        schema, owner = self._design.schema, type(self).__name__
        return read_evaluation(X, per_row, schema, threads=self._threads, owner=owner)

    def _require_target(self, per_row: Mapping[str, object]) -> None:
        if per_row["y"] is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Give the target's values, or its column name."
            )

    def _pose(
        self, design: Design, features: Features, rows: Rows, classes: NDArray[Any] | None
    ) -> Training:
        target = rows.per_row["y"]
        if not isinstance(self, ClassifierMixin):
            return Training.of(design, features, rows, None, target.numbers())
        classes, codes = (
            target.classes() if classes is None else (classes, target.codes_in(classes))
        )
        if len(classes) < 2:
            raise ValueError(
                f"{target.label} has only one class, {classes.tolist()[0]!r}, but "
                f"{type(self).__name__} needs at least two."
            )
        return Training.of(design, features, rows, classes, codes)

    def _keep_fit(
        self, training: Training, coef: Floats, intercept: object, results: Mapping[str, object]
    ) -> Self:
        """Become fitted in one step, so that a fit that fails or is interrupted changes nothing.

        `coef` has a row for each score: one, or one for each class where there are more than two.
        """
        sources = sources_of(training.per_row)
        needs = {name: sources[name] for name in NEEDED_AGAIN if name in sources}
        return self._become(training.design, training.classes, needs, coef, intercept, results)

    def _keep(self, carrier: Model, results: Mapping[str, Any]) -> Self:
        """Become what `save` wrote."""
        try:
            design = Design.from_record(carrier._schema, results["terms"])
            fitted = results["coef_"], results["intercept_"]
            return self._become(design, carrier._classes, carrier._needs, *fitted, results)
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError("the saved terms are damaged, or need a newer hornbeam.") from error

    def _become(
        self,
        design: Design,
        classes: NDArray[Any] | None,
        needs: Mapping[str, Source],
        coef: Floats,
        intercept: Any,
        results: Mapping[str, object],
    ) -> Self:
        n_scores = 1 if classes is None or len(classes) == 2 else len(classes)
        coef = np.array(coef, dtype=np.float64).reshape(n_scores, sum(design.widths))
        intercept = np.array(intercept, dtype=np.float64).reshape(n_scores)
        self.__dict__.update(
            {name: results[name] for name in self._results},
            coef_=coef[0] if classes is None else coef,
            intercept_=float(intercept[0]) if classes is None else intercept,
            _classes=classes,
            _needs=dict(needs),
            _design=design,
        )
        return self

    def _read_new(self, X: object, given: Mapping[str, object]) -> tuple[Features, Adjustment]:
        self._check_fitted()
        schema, owner = self._design.schema, type(self).__name__
        if not self._needs and all(value is None for value in given.values()):
            # Counting the cores takes longer than predicting a row, so it is left to the core.
            threads = None if getattr(self, "n_jobs", None) is None else self._threads
            source = _leanest(X, schema)
            table = read_prediction(source, schema, threads=threads, owner=owner)
            return Features(table, source, []), _UNADJUSTED
        source = _source(wrap_mapping(X))
        n_classes = None if self._classes is None else len(self._classes)
        outputs = _Outputs(schema, np.size(self.intercept_), n_classes)
        table, adjustment = read_adjusted(source, given, self._needs, outputs, self._threads, owner)
        return Features(table, source, _named(self._needs) + _named(given)), adjustment

    def _scores(self, features: Features, adjustment: Adjustment) -> Floats:
        """Of shape (rows, scores), with the offset."""
        coef = np.asarray(self.coef_)
        scores = self._design.times(features, coef.T if coef.ndim == 2 else coef[:, None])
        scores += self.intercept_
        return adjustment.shift(scores)

    def _score(self, X: Any, y: object, sample_weight: object, **needed: object) -> float:
        self._check_fitted()
        per_row = {"y": y, "sample_weight": sample_weight}
        if named := {name: value for name, value in per_row.items() if isinstance(value, str)}:
            # X is read twice, and a lazy query need not give its rows in the same order each time.
            X = X.collect() if is_instance(X, "polars", "LazyFrame") else X
            per_row |= {k: each.values for k, each in self._read_scored(X, named).per_row.items()}
        metric = accuracy_score if isinstance(self, ClassifierMixin) else r2_score
        predicted = self.predict(X, **needed)
        return float(metric(per_row["y"], predicted, sample_weight=per_row["sample_weight"]))

    def _signature(self) -> Signature:
        self._check_fitted()
        frozen, schema = copy.copy(self), self._design.schema
        known = ("predict", "predict_proba", "decision_function")
        methods = {name: getattr(frozen, name) for name in known if hasattr(frozen, name)}
        names, n_scores = schema.names if schema.named else None, np.size(self.intercept_)
        return Signature(names, len(schema), self._classes, n_scores, self._needs, methods)


class LinearRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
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
        features, adjustment = self._read_new(X, {"exposure": exposure, "offset": offset})
        return adjustment.scale(self._link.mean(self._scores(features, adjustment)))[:, 0]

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

    @property
    def _link(self) -> Link:
        return LINKS["identity"]


class LinearClassifier(ClassifierMixin, LinearEstimator):  # type: ignore[misc]
    """A linear model of the log odds of a class."""

    def decision_function(self, X: object, *, offset: object = None) -> Floats:
        """Compute the scores, before they are turned into probabilities.

        Parameters
        ----------
        X : array, table or dict
            A table is matched to the features by column name. A dict is one row.
        offset : array, number or str, optional
            For a model fitted with an offset: what is added to each row's score. By default, the
            column of `X` that was named in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log odds of `classes_[1]` alone.
        """
        scores = self._scores(*self._read_new(X, {"offset": offset}))
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: object, *, offset: object = None) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X, offset
            As in `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        scores = self.decision_function(X, offset=offset)
        if scores.ndim == 2:
            return np.asarray(special.softmax(scores, axis=1))
        # Each from its own odds, because one less the other would lose a small probability.
        against = np.empty((len(scores), 2))
        with np.errstate(over="ignore", divide="ignore"):
            against[:, 0] = np.exp(scores, out=scores)
            against[:, 1] = np.reciprocal(scores, out=scores)
        against += 1
        return np.reciprocal(against, out=against)

    def predict(self, X: object, *, offset: object = None) -> NDArray[Any]:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X, offset
            As in `decision_function`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        scores = self.decision_function(X, offset=offset)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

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
            As in `decision_function`.

        Returns
        -------
        float
        """
        return self._score(X, y, sample_weight, offset=offset)

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, sorted."""
        self._check_fitted()
        return np.array(self._classes)


@dataclass(frozen=True)
class _Outputs:
    schema: _core.Schema
    n_outputs: int
    n_classes: int | None


def _source(X: object) -> object:
    """One frame for all who read X, so that a lazy query runs once."""
    frame = None if type(X) is np.ndarray else as_frame(X)
    return X if frame is None else frame


def _holds_only_numbers(X: Any) -> bool:
    return is_sparse(X) or (isinstance(X, np.ndarray) and is_plain_number(X.dtype))


def _leanest(X: Any, schema: _core.Schema) -> object:
    """As `_source`, but where it can be in a form that the core reads in one call."""
    if type(X) in (np.ndarray, dict) or is_instance(X, "polars", "DataFrame") or is_sparse(X):
        return X
    source = _source(wrap_mapping(X))
    if not isinstance(source, Frame) or source.names != schema.names:
        return source
    if is_instance(X, "polars", "LazyFrame"):
        return X.collect()
    block = as_block(source, schema)
    return source if block is None else block


def _named(per_row: Mapping[str, object]) -> list[str]:
    return [value for value in per_row.values() if isinstance(value, str)]


def _carrier(schema: _core.Schema, classes: Any, needs: Mapping[str, Source]) -> Model:
    """A tree of one leaf, which takes a schema into a file or a pickle."""
    settings = {
        "criterion": "squared_error" if classes is None else "gini",
        "n_classes": 0 if classes is None else len(classes),
        "min_samples_split": 2,
        "min_samples_leaf": 1,
        "min_impurity_decrease": 0,
        "cp": 1,
        "standard_errors": 0,
    }
    target: Any = np.zeros(1, dtype=np.float64 if classes is None else np.uint16)
    row = Labelled(schema.read_row([None] * len(schema)), target, None)
    return Model(_core.fit_decision_tree(json.dumps(settings), row, [], 1, None)[0], classes, needs)
