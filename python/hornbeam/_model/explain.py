"""The methods that explain a model, shared by `Model` and the estimators. Needs NumPy alone."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.settings import Integer
from hornbeam._base.threads import resolve_threads

if TYPE_CHECKING:
    import polars as pl

    from hornbeam._input.offsets import Adjustment

_Floats = NDArray[np.float64]


class _Trees(Protocol):
    """What explaining needs of a `Model`, which itself inherits from `Explainable`."""

    _native: _core.Model
    _schema: _core.Schema
    _classes: NDArray[Any] | None

    @property
    def _is_multilabel(self) -> bool: ...
    def _read(
        self, X: object, n_jobs: int | None, owner: str
    ) -> tuple[_core.Table, int | None]: ...
    def _read_with(
        self, X: object, given: Mapping[str, object], n_jobs: int | None, owner: str
    ) -> tuple[_core.Table, int | None, Adjustment]: ...


class Explainable:
    """SHAP values, reasons and partial dependence, for anything that has a `Model`."""

    __slots__ = ()

    def shap_values(self, X: object, *, n_jobs: int | None = None) -> _Floats:
        """Divide each row's output among the features, by path-dependent SHAP.

        A row's values and `expected_value_` add up to a boosted model's raw score, or to a tree's
        or forest's prediction or class shares. An offset or exposure is no part of them. They are
        exact for the columns that the trees split on. A derived column's value is then divided
        among its sources, which only approximates their own Shapley values.

        Parameters
        ----------
        X : array or table
        n_jobs : int, optional
            The number of threads; by default, as in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
            A boosted model of two classes has one output: the log odds of `classes_[1]`.

        Raises
        ------
        ValueError
            For `AdaBoostRegressor`, whose median is not a sum of its trees.

        Examples
        --------
        >>> import hornbeam as hb
        >>> tree = hb.DecisionTreeRegressor().fit([[0, 5], [1, 5]] * 20, [10, 30] * 20)
        >>> tree.expected_value_, tree.shap_values([[1, 5]]).tolist()
        (20.0, [[10.0, 0.0]])
        """
        model, n_jobs, owner = self._explained(n_jobs)
        return _explain(model, *model._read(X, n_jobs, owner), pairs=False)

    def shap_interaction_values(self, X: object, *, n_jobs: int | None = None) -> _Floats:
        """Divide each SHAP value into a main effect and interactions with the other features.

        Parameters
        ----------
        X : array or table
        n_jobs : int, optional

        Returns
        -------
        ndarray of shape (n_rows, n_features, n_features), with a last axis for several outputs
            Main effects are on the diagonal, and half of an interaction on each side of it.
            Summing over axis 2 gives `shap_values`.
        """
        model, n_jobs, owner = self._explained(n_jobs)
        return _explain(model, *model._read(X, n_jobs, owner), pairs=True)

    def shap_explanation(self, X: object, *, n_jobs: int | None = None) -> Any:
        """Compute SHAP values in the form that the shap package's plots take.

        Parameters
        ----------
        X : array or table
        n_jobs : int, optional

        Returns
        -------
        shap.Explanation
            Its `data` holds numbers, with categories as codes and times as seconds, and its
            `display_data` holds labels and times.
        """
        try:
            import shap
        except ImportError as error:
            raise ImportError(
                "shap_explanation needs the shap package: pip install 'hornbeam[shap]'."
            ) from error
        from hornbeam._model.display import display_data, output_names

        model, n_jobs, owner = self._explained(n_jobs)
        table, threads = model._read(X, n_jobs, owner)
        values, expected = _explain(model, table, threads, pairs=False), self.expected_value_
        data = np.column_stack([table.values(at) for at in range(len(model._schema))])
        return shap.Explanation(
            values,
            base_values=np.full((len(values), *np.shape(expected)), expected),
            data=data,
            display_data=display_data(model._schema, data),
            feature_names=model._schema.names,
            output_names=output_names(model._classes, values.shape[2])
            if values.ndim == 3
            else None,
        )

    def reasons(
        self,
        X: object,
        top: int = 3,
        label: object = None,
        *,
        offset: object = None,
        n_jobs: int | None = None,
    ) -> pl.DataFrame:
        """List the features that raise each row's prediction most, by their SHAP values.

        Parameters
        ----------
        X : array or table
        top : int, default=3
            The most reasons for a row. It gets fewer if fewer features raise its prediction.
        label : class label or int, optional
            The class or label to explain, or the position of a regression's output. By default
            the second of two classes, or each row's predicted class among more.
        offset : array, number or str, optional
            As in `predict`. It is never a reason, and is read only among three classes or more,
            where it helps to decide the predicted class and its rivals.
        n_jobs : int, optional

        Returns
        -------
        polars.DataFrame
            `row` is the position in `X`, and `rank` counts from 1. `feature` is the feature's
            name, `value` is its value as text, and `contribution` is always positive.

        Examples
        --------
        >>> import hornbeam as hb
        >>> tree = hb.DecisionTreeRegressor().fit([[0, 5], [1, 5]] * 20, [10, 30] * 20)
        >>> tree.reasons([[0, 5], [1, 5]]).rows()
        [(1, 1, 'x0', '1', 10.0)]
        """
        from hornbeam._input.frames import as_frame
        from hornbeam._model.reasons import ranked, toward, value_texts

        model, n_jobs, owner = self._explained(n_jobs)
        top, native, frame = Integer(1).check("top", top), model._native, as_frame(X)
        X, scores = X if frame is None else frame, None
        if _core.link_name(native) == "Softmax":
            table, threads, adjustment = model._read_with(X, {"offset": offset}, n_jobs, owner)
            scores = adjustment.shift(native.predict_raw(table, threads))
        else:
            table, threads = model._read(X, n_jobs, owner)

        def predicted() -> NDArray[Any]:
            found = native.predict_class(table, threads) if scores is None else scores.argmax(1)
            return np.ravel(found)

        values = np.atleast_3d(_explain(model, table, threads, pairs=False))
        has_one_class = model._classes is not None and not model._is_multilabel
        own = toward(values, label, model._classes, predicted if has_one_class else None, scores)
        return ranked(own, top, model._schema.names, value_texts(table, frame))

    def partial_dependence(
        self,
        X: object,
        features: str | int | Sequence[str | int],
        *,
        grid: object = None,
        exposure: object = None,
        offset: object = None,
        n_jobs: int | None = None,
    ) -> pl.DataFrame:
        """Average the predictions for `X`, with one or two features held at each point of a grid.

        Parameters
        ----------
        X : array or table
        features : str, int or a pair of them
            Names, or positions among the model's features.
        grid : int, sequence or mapping, optional
            A number of points for each feature (100 for one feature and 20 for two), spread evenly
            from its 5th to its 95th percentile. A feature with fewer distinct values gets those,
            and a category gets all of its levels. Or the values themselves, where None is missing.
            For two features, a pair of these, or a mapping from features to them.
        exposure, offset : array, number or str, optional
            As in `predict`.
        n_jobs : int, optional

        Returns
        -------
        polars.DataFrame
            A row for each point, with the last feature changing fastest. The features' columns
            are followed by `value`; in a classifier, by each class's probability under its label;
            or, with several targets or quantiles, by `value_0`, `value_1` and so on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X = [[0, 5], [1, 5]] * 20
        >>> hb.DecisionTreeRegressor().fit(X, [10, 30] * 20).partial_dependence(X, 0).rows()
        [(0.0, 10.0), (1.0, 30.0)]
        """
        from hornbeam._model.dependence import partial_dependence

        model, n_jobs, owner = self._explained(n_jobs)
        rows = model._read_with(X, {"exposure": exposure, "offset": offset}, n_jobs, owner)
        return partial_dependence(model._native, model._classes, *rows, features, grid)

    @property
    def expected_value_(self) -> float | _Floats:
        """The output when no feature is known: a number, or an array for several outputs."""
        model, n_jobs, _ = self._explained(None)
        threads = None if n_jobs is None else resolve_threads(n_jobs)
        try:
            values = _core.expected_values(model._native, threads)
        except ValueError as error:
            raise AttributeError(f"there is no expected_value_: {error}") from None
        return values[0] if len(values) == 1 else np.array(values)

    def _explained(self, n_jobs: int | None) -> tuple[_Trees, int | None, str]:
        """The model, the threads to use, and the name for it in messages."""
        raise NotImplementedError


def _explain(model: _Trees, table: _core.Table, threads: int | None, *, pairs: bool) -> _Floats:
    shape = [table.n_rows, *[len(model._schema)] * (2 if pairs else 1)]
    if model._native.n_outputs > 1:
        shape.append(model._native.n_outputs)
    # NumPy raises ValueError for a size beyond the address space.
    if 8 * math.prod(shape) > sys.maxsize:
        raise MemoryError(f"an array of shape {tuple(shape)} is too large. Pass fewer rows.")
    values = np.zeros(shape)
    _core.explain(model._native, table, pairs, values.reshape(-1), threads)
    return values
