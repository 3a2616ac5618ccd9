"""Reads the per-row arguments, and leaves X in its own form for other estimators to read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from hornbeam._base.limits import check_shape
from hornbeam._input import PerRow
from hornbeam._input.frames import Frame, as_frame
from hornbeam._input.reading import named_columns, read_arguments
from hornbeam._input.records import Record, wrap_mapping
from hornbeam._input.selection import choose_features, require_features
from hornbeam._input.sparse import as_sparse, is_sparse
from hornbeam._input.vectors import is_instance


@dataclass(frozen=True)
class RawInput:
    """The features as given, and the per-row arguments. `names` is None unless `X` is a table."""

    X: Any
    n_rows: int
    names: list[str] | None
    per_row: dict[str, PerRow]

    @property
    def n_features(self) -> int | None:
        """None for such input as a list of documents."""
        shape: Sequence[int] = getattr(self.X, "shape", ())
        return int(shape[1]) if len(shape) > 1 else None

    @property
    def weights(self) -> NDArray[np.float64] | None:
        return self.per_row["sample_weight"].weights() if "sample_weight" in self.per_row else None

    def targets(self, classes: NDArray[Any] | None) -> NDArray[np.float64]:
        """The numbers, or each label's position among the classes."""
        given = self.per_row["y"]
        return (given.numbers() if classes is None else given.codes_in(classes)).astype(np.float64)


def take_rows(X: Any, rows: NDArray[Any]) -> Any:
    return X.take(rows) if is_arrow(X) else _safe_indexing(X, rows)


def is_arrow(X: object) -> bool:
    return is_instance(X, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray")


def read_raw(
    X: object, per_row: Mapping[str, object], names: Sequence[str] | None, owner: str
) -> RawInput:
    """Of a table, keep the features `names`, by default every column that no argument names."""
    if names is not None and isinstance(wrap_mapping(X), Record):
        X = pl.DataFrame([X])
    frame = as_frame(X)
    taken = named_columns(per_row, frame)
    if frame is None:
        array = _as_indexable(X)
        return RawInput(array, array.shape[0], None, read_arguments(per_row, None, array.shape[0]))
    names = choose_features(frame, None, None, taken) if names is None else list(names)
    require_features(frame, names, owner)
    frame.load([*names, *taken])
    arguments = read_arguments(per_row, frame, len(frame))
    return RawInput(select_columns(frame, names), len(frame), names, arguments)


def select_columns(frame: Frame, names: Sequence[str]) -> Any:
    if is_arrow(frame.table):
        return frame.table.select(names)
    keys = dict(zip(frame.names, frame.keys, strict=True))
    return frame.table[[keys[name] for name in names]]


def _as_indexable(X: Any) -> Any:
    if len(getattr(X, "shape", ())) == 2:
        check_shape(*X.shape)
    if is_sparse(X):
        if X.ndim == 2:
            as_sparse(X)  # SciPy would draw rows by indices that it has not checked.
        X = X.tocsr()
    elif not hasattr(X, "shape"):
        # As objects, so that numbers beside text stay numbers and documents are not padded.
        array = np.asarray(X, dtype=object)
        is_numeric = all(isinstance(each, int | float | np.number) for each in array.flat)
        X = np.asarray(X) if is_numeric else array
    if not X.shape:
        raise TypeError("X must be an array, a table or a list with an entry for each row.")
    return X
