"""The features of some rows as numbers and level codes, none of them missing or unknown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hornbeam import _core
from hornbeam._input.frames import Frame
from hornbeam._input.rows import as_matrix
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import is_plain_number, to_numpy
from hornbeam._linear.columns import Floats, Positions


class Features:
    """A table of the input layer, with the frame or matrix that it was read from."""

    def __init__(self, table: _core.Table, source: object, taken: list[str]) -> None:
        """`taken` names the columns of the source that hold the target, weights and so on."""
        self.table, self.schema, self.n_rows = table, table.schema, table.n_rows
        self._source: Any = source if isinstance(source, Frame) else as_matrix(source)
        self._taken = taken

    def values(self, feature: int) -> Floats:
        """A feature's numbers. Those of an integer category are its labels."""
        if (labels := self.schema.labels(feature)) is not None:
            return np.array(labels, dtype=np.float64)[self.codes(feature)]
        values = self.table.values(feature)
        if not np.isfinite(values).all():
            refuse_non_finite(values, self._label(feature))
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

    def numbers(self, features: list[int]) -> Any:
        """Numeric features as a matrix, which is sparse if X is, and X itself if it can be."""
        matrix = self._source
        is_plain = not isinstance(matrix, Frame) and is_plain_number(matrix.dtype)
        if is_sparse(matrix):
            matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
            matrix.sum_duplicates()
        elif not is_plain or np.ma.is_masked(matrix):
            matrix = np.empty((self.n_rows, len(features)), order="F")
            for column, feature in enumerate(features):
                matrix[:, column] = self.values(feature)
            return matrix
        if features != list(range(matrix.shape[1])):
            matrix = matrix[:, features]
        if not is_sparse(matrix):
            is_contiguous = matrix.flags.forc and matrix.flags.aligned
            matrix = np.asarray(matrix, dtype=np.float64, order="K" if is_contiguous else "C")
        # A column's sum is finite only if its values are, and takes one quick pass.
        with np.errstate(all="ignore"):
            sums = np.ones(self.n_rows) @ matrix
        for column in np.flatnonzero(~np.isfinite(sums)).tolist():
            self.values(features[column])
        return matrix

    def level_order(self, feature: int) -> list[int]:
        """A category's codes in the order that its type declares, or else in that of its labels."""
        labels: list[Any] = self.schema.labels(feature) or []
        source = self._source
        declared = source.declared_levels(self._name(feature)) if isinstance(source, Frame) else []
        rank = {level: place for place, level in enumerate(declared)}
        rank |= {str(level): place for level, place in rank.items()}
        return sorted(range(len(labels)), key=lambda code: rank.get(labels[code], 0))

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
