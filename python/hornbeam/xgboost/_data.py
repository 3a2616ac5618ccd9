"""XGBoost's containers of rows."""

import copy
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing

from hornbeam._base.memory import resolve_memory_limit
from hornbeam._input.sparse import is_sparse
from hornbeam._porting.settings import check_honoured, refusal
from hornbeam._porting.training import Array, Rows, queries_of

_BY_ROW = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound")
_HARMLESS = ("silent", "nthread", "enable_categorical")


def _dense(matrix: Any) -> Array:
    """With NaN for each absent entry."""
    if 4 * matrix.shape[0] * matrix.shape[1] > resolve_memory_limit(None):
        raise refusal("feature_names for so large a sparse matrix", "Leave them out.")
    cells, dense = matrix.tocoo(copy=True), np.full(matrix.shape, np.nan, np.float32)
    cells.sum_duplicates()
    dense[cells.row, cells.col] = cells.data
    return dense


def _features(data: Any, missing: float | None) -> Any:
    """A table, or a matrix in 32 bits, with NaN or null in the place of `missing`.

    The booster's own `missing` cannot do this, since it belongs to a model and not to each matrix.
    """
    if isinstance(data, str | os.PathLike) or hasattr(data, "reset"):
        raise refusal("a file or an iterator as data", "Pass an array or a table.")
    if is_sparse(data):
        data = data.tocsr()
        values = _features(data.data, missing).ravel()
        return type(data)((values, data.indices, data.indptr), data.shape)
    is_table = hasattr(data, "columns")
    if not is_table:
        data = np.asarray(data, np.float32)
        data = data[:, None] if data.ndim == 1 else data
    if missing is None or np.isnan(missing):
        return data
    if not is_table:
        return np.where(data == np.float32(missing), np.float32("nan"), data)
    if hasattr(data, "iloc"):
        data = data.copy(deep=False)
        for name in data.select_dtypes("number"):
            data[name] = data[name].mask(data[name] == missing)
        return data
    import polars as pl

    numbers = pl.selectors.numeric()
    return pl.DataFrame(data).with_columns(pl.when(numbers != missing).then(numbers))


def _durations(lower: Array | None, upper: Array | None) -> Array:
    """The columns time, event and earliest. An infinite upper bound marks a censored row."""
    if lower is None or upper is None or lower.shape != upper.shape:
        raise ValueError(
            "objective='survival:aft' needs label_lower_bound and label_upper_bound in every "
            "DMatrix, each with a value for every row."
        )
    is_event, lower = upper != np.inf, np.where(lower == -np.inf, 0, lower)
    return np.column_stack([np.where(is_event, upper, lower), is_event, lower])


class DMatrix:
    """Rows with their labels, weights, margins and queries.

    `data` is an array, a table or a sparse matrix, whose absent entries are missing.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        missing: float | None = None,
        **info: Any,
    ) -> None:
        self._data = _features(data, missing)
        self._info: dict[str, Array] = {}
        self._queries: Array | None = None
        self.feature_names: Sequence[str] | None = None
        self.feature_types: Sequence[str] | None = None
        if hasattr(self._data, "columns"):
            names = getattr(self._data, "column_names", self._data.columns)
            self.feature_names = [str(name) for name in names]
        self.set_info(label=label, **info)

    def set_info(self, **info: Any) -> None:
        """Set any of the constructor's keywords that describe the rows or the features."""
        for name, value in info.items():
            if value is None:
                continue
            if name in (*_BY_ROW, "feature_weights"):
                values = np.asarray(value.toarray() if is_sparse(value) else value, float)
                self._info[name] = values.ravel() if values.shape[1:] == (1,) else values
            elif name in ("group", "qid"):
                self._queries = queries_of(value) if name == "group" else np.asarray(value)
            elif name in ("feature_names", "feature_types"):
                setattr(self, name, list(value))
            else:
                check_honoured({name: value}, _HARMLESS, {})

    def set_float_info(self, field: str, data: Any) -> None:
        """Set one of the constructor's keywords, such as "label_lower_bound"."""
        self.set_info(**{field: data})

    def get_float_info(self, field: str) -> Array:
        """Return what was set under this name, or an empty array."""
        return np.array(self._info.get(field, ()), np.float32).ravel()

    def set_label(self, label: Any) -> None:
        """Set the labels."""
        self.set_info(label=label)

    def set_weight(self, weight: Any) -> None:
        """Set a weight for each row or, in ranking, for each query."""
        self.set_info(weight=weight)

    def set_base_margin(self, margin: Any) -> None:
        """Set the raw scores that take the place of the base score."""
        self.set_info(base_margin=margin)

    def set_group(self, group: Any) -> None:
        """Set the sizes of consecutive queries."""
        self.set_info(group=group)

    def get_label(self) -> Array:
        """Return the labels, or an empty array."""
        return self.get_float_info("label")

    def get_weight(self) -> Array:
        """Return the weights, or an empty array."""
        return self.get_float_info("weight")

    def get_base_margin(self) -> Array:
        """Return the margins, or an empty array."""
        return self.get_float_info("base_margin")

    def num_row(self) -> int:
        """Count the rows."""
        return int(self._data.shape[0])

    def num_col(self) -> int:
        """Count the features."""
        return int(self._data.shape[1])

    def slice(self, rindex: Any) -> Self:
        """Take the rows at these positions."""
        if self._queries is not None:
            raise refusal("a slice or folds of rows in queries", "Make a DMatrix for each part.")
        part, at = copy.copy(self), np.asarray(rindex)
        part._data = _safe_indexing(self._data, at)
        part._info = {k: v[at] if k in _BY_ROW else v for k, v in self._info.items()}
        return part

    def _rows(self, objective: str | None = None) -> Rows:
        X, names = self._data, self.feature_names
        if names is not None and not hasattr(X, "columns"):
            import polars as pl

            X = pl.DataFrame(_dense(X) if is_sparse(X) else X, schema=list(names), orient="row")
        elif names is not None and hasattr(X, "iloc") and list(X.columns) != names:
            X = X.set_axis(names, axis=1)
        label, weight, margin, lower, upper = (self._info.get(name) for name in _BY_ROW)
        if objective == "survival:cox" and label is not None:
            label = np.column_stack([np.abs(label), label > 0])
        elif objective == "survival:aft":
            label = _durations(lower, upper)
        return Rows(X, label, weight, margin, self._queries)


class QuantileDMatrix(DMatrix):
    """A `DMatrix` with a `max_bin`. The rows are binned in training, so `ref` has no effect."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        **info: Any,
    ) -> None:
        super().__init__(data, label, **info)
        self._max_bin = max_bin
