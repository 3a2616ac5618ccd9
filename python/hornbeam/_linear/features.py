"""The features of some rows as numbers and level codes, none of them missing or unknown."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.frames import Frame, as_frame
from hornbeam._input.per_row import each_column
from hornbeam._input.reading import as_matrix
from hornbeam._input.records import wrap_mapping
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import is_instance, is_plain_number, to_numpy
from hornbeam._linear.columns import Floats, Positions
from hornbeam._linear.matrices import by_rows, canonical
from hornbeam._linear.products import is_plain_floats

# So many values stay in the cache between their conversion and their use.
_BLOCK = 1 << 18
# A table is read a column at a time, and each call should be worth its cost.
_TABLE_ROWS = 1 << 13


class Features:
    """A table of the input layer, with the frame or matrix that it was read from."""

    def __init__(self, table: _core.Table, source: object, taken: list[str]) -> None:
        """`taken` names the columns of the source that hold the target, weights and so on."""
        self.table, self.schema, self.n_rows = table, table.schema, table.n_rows
        self._X, self._taken = source, taken

    def values(self, feature: int) -> Floats:
        """A feature's numbers. Those of an integer category are its labels."""
        if (labels := self.schema.labels(feature)) is not None:
            return np.array(labels, dtype=np.float64)[self.codes(feature)]
        values = self.table.values(feature)
        if not np.isfinite(values).all():
            is_parsed = self.schema.origins.get(feature) == "text"
            note = ", whose text is parsed unless it is in categorical_features," * is_parsed
            refuse_non_finite(values, self._label(feature) + note)
        return values

    def codes(self, feature: int) -> Positions:
        """Each row's position among a category's sorted labels."""
        codes = self.table.values(feature)
        if (is_unknown := np.isnan(codes)).any():
            row = int(is_unknown.argmax())
            level = self._given(feature, row)
            if level is None or level is np.ma.masked or level != level:
                raise ValueError(
                    f"{self._label(feature)} has a missing value (NaN or null) in row {row:,}. "
                    "A linear model needs every value: drop or fill such rows."
                )
            raise ValueError(
                f"{self._label(feature)} has the level {level!r} in row {row:,}, which no "
                "training row had. Drop such rows, or give them a known level."
            )
        return codes.astype(np.intp)

    @np.errstate(all="ignore")
    def numbers(self, features: Sequence[int], *, as_given: bool = False) -> Any:
        """Numeric features as a matrix, which is sparse if X is, and X itself if it can be.

        With `as_given`, an array of 32-bit floats stays one, and so does a CSC matrix.
        """
        matrix = self._matrix(features)
        if matrix is None:
            matrix = self._from_table(features, 0, self.n_rows)
        elif is_sparse(matrix):
            matrix = canonical(matrix) if as_given else by_rows(canonical(matrix))
        else:
            dtype = np.float32 if as_given and matrix.dtype == np.float32 else np.float64
            is_contiguous = matrix.flags.forc and matrix.flags.aligned
            matrix = np.asarray(matrix, dtype=dtype, order="K" if is_contiguous else "C")
        if not is_surely_finite(matrix.data if is_sparse(matrix) else matrix):
            self._refuse_faults(features)
        return matrix

    def times(self, features: Sequence[int], coefficients: Floats, threads: int | None) -> Floats:
        """`numbers(features) @ coefficients`, without a copy of all the rows."""
        if coefficients.shape[1] > 1 or is_sparse(self._X):
            product, is_sound = self._times_matrix(features, coefficients)
        else:
            product, is_sound = self._times_vector(features, coefficients.ravel(), threads), True
        if not (is_sound and is_surely_finite(product)):
            self._refuse_faults(features)
        return product

    def copy_rows(self, rows: Positions) -> Any:
        """These rows as a matrix if they are all numbers, which is quicker, and else as a table."""
        X, schema = self._X, self.schema
        if set(schema.kinds) == {"numeric"} and not schema.origins:
            if isinstance(X, Frame) and schema.named:
                return np.array([to_numpy(X.vector(name))[rows] for name in schema.names]).T
            is_matrix = type(X) is np.ndarray or is_sparse(X)
            if is_matrix and (matrix := self._matrix(range(len(schema)))) is not None:
                return matrix[rows]
        subset = _core.Subset()
        subset.add(self.table, rows.astype(np.uint32), 1)
        return subset.take_table(self.schema)

    def level_order(self, feature: int) -> list[int]:
        """A category's codes in the order that its type declares, or else in that of its labels."""
        labels: list[Any] = self.schema.labels(feature) or []
        source = self._source
        declared = source.declared_levels(self._name(feature)) if isinstance(source, Frame) else []
        rank = {level: place for place, level in enumerate(declared)}
        rank |= {str(level): place for level, place in rank.items()}
        return sorted(range(len(labels)), key=lambda code: rank.get(labels[code], 0))

    def _times_vector(self, features: Sequence[int], vector: Floats, threads: int | None) -> Floats:
        product, is_whole = np.zeros(self.n_rows), features == range(len(self.schema))
        # A list has been made into an array once already.
        is_whole_array = is_whole and isinstance(self._X, np.ndarray | Frame)
        if is_whole_array and is_plain_floats(matrix := self._matrix(features)):
            _core.add_dense_times(matrix, vector, product, threads)
        else:
            chosen = None if is_whole else list(features)
            _core.add_table_times(self.table, chosen, vector, product, threads)
        return product[:, None]

    @np.errstate(all="ignore")
    def _times_matrix(self, features: Sequence[int], coefficients: Floats) -> tuple[Floats, bool]:
        """The product, and False if a value that is not finite may be hidden from it."""
        matrix = self._matrix(features)
        if is_sparse(matrix):
            return matrix @ coefficients, True
        product, is_sound = np.empty((self.n_rows, coefficients.shape[1])), True
        # BLAS may skip a zero's column.
        may_hide = np.count_nonzero(coefficients[:, -1]) < len(features)
        size = _TABLE_ROWS if matrix is None else max(_BLOCK // (len(features) + 1), 64)
        for start in range(0, self.n_rows, size):
            if matrix is None:
                block = self._from_table(features, start, start + size)
            else:
                block = np.asarray(matrix[start : start + size], dtype=np.float64)
            np.matmul(block, coefficients, out=product[start : start + size])
            is_sound = is_sound and (not may_hide or is_surely_finite(block))
        return product, is_sound

    @cached_property
    def _source(self) -> Any:
        frame = as_frame(wrap_mapping(self._X))
        return as_matrix(self._X) if frame is None else frame

    def _matrix(self, features: Sequence[int]) -> Any:
        """These columns of X, if it holds a plain array or a sparse matrix."""
        matrix: Any = self._X
        if type(matrix) is dict or is_instance(matrix, "polars", "DataFrame"):
            return None
        if is_sparse(matrix):
            matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
            matrix = matrix if is_plain_number(matrix.dtype) else matrix.astype(np.float64)
        else:
            matrix = matrix if type(matrix) is np.ndarray else self._source
            if isinstance(matrix, Frame):
                matrix = matrix.as_block() if matrix.names == self.schema.names else None
            if matrix is None or np.ma.is_masked(matrix) or not is_plain_number(matrix.dtype):
                return None
        return matrix if features == range(matrix.shape[1]) else matrix[:, list(features)]

    def _from_table(self, features: Sequence[int], start: int, stop: int) -> Floats:
        across = np.empty((len(features), min(stop, self.n_rows) - start))
        for column, feature in enumerate(features):
            across[column] = self.table.values(feature, start, stop)
        return across.T

    def _refuse_faults(self, features: Sequence[int]) -> None:
        for feature in features:
            self.values(feature)

    def _label(self, feature: int) -> str:
        return f"column {self.schema.names[feature]!r}"

    def _name(self, feature: int) -> str:
        name = self.schema.names[feature]
        if self.schema.named or name in self._source:
            return name
        return str([each for each in self._source.names if each not in self._taken][feature])

    def _given(self, feature: int, row: int) -> object:
        source = self._source
        if isinstance(source, Frame):
            source.load([self._name(feature)])
            value = to_numpy(source.vector(self._name(feature))[row : row + 1])[0]
        else:
            value = (source.tocsr() if is_sparse(source) else source)[row, feature]
        return value.item() if isinstance(value, np.generic) else value


def one_source(X: object) -> Any:
    """One frame for all who read X, so that a lazy query runs once."""
    frame = None if type(X) is np.ndarray else as_frame(X)
    return X if frame is None else frame


def named_in(per_row: Mapping[str, object]) -> list[str]:
    return [value for _, value in each_column(per_row) if isinstance(value, str)]


def is_surely_finite(values: NDArray[Any]) -> bool:
    """The sum of squares takes one quick pass. It may overflow, so False is only a suspicion."""
    flat = values.ravel("K")
    return math.isfinite(np.vdot(flat, flat))


def refuse_non_finite(values: NDArray[Any], label: str) -> None:
    for rows, fault, detail in (
        (np.flatnonzero(np.isnan(values)), "missing", " (NaN or null)"),
        (np.flatnonzero(np.isinf(values)), "infinite", ""),
    ):
        if len(rows):
            raise ValueError(
                f"{label} has {len(rows):,} {fault} value{'s' if len(rows) > 1 else ''}{detail}, "
                f"the first in row {rows[0]:,}. A linear model needs a finite value in every row: "
                "drop or fill those rows."
            )
