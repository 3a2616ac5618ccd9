"""A per-row argument of several columns, read as several arguments: "y", "y[1]" and so on."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._input import PerRow
from hornbeam._input.alignment import check_aligned
from hornbeam._input.frames import as_frame, is_series
from hornbeam._input.vectors import as_array, is_instance, to_numpy

# The column of X that an argument was read from, or several, or None if it was given by value.
ColumnNames = str | list[str] | None


def spread(X: object, per_row: Mapping[str, object], wide: Collection[str]) -> dict[str, object]:
    """Give each column of the arguments named in `wide` an argument of its own."""
    check_aligned(X, per_row)
    return {
        _key(name, position): column
        for name, value in per_row.items()
        for position, column in enumerate(_columns(X, name, value) if name in wide else [value])
    }


def columns_of(per_row: Mapping[str, PerRow], name: str) -> list[PerRow]:
    keys = (_key(name, position) for position in range(len(per_row)))
    return [per_row[key] for key in keys if key in per_row]


def gather(per_row: Mapping[str, PerRow], name: str) -> NDArray[np.float64]:
    """An argument's numbers, of shape (rows,), or (rows, columns) in Fortran order."""
    columns = [column.numbers() for column in columns_of(per_row, name)]
    return columns[0] if len(columns) == 1 else np.array(columns).T


def source_of(per_row: Mapping[str, PerRow], name: str) -> ColumnNames:
    names = [each.column for each in columns_of(per_row, name) if each.column is not None]
    return names[0] if len(names) == 1 else names or None


def sources_of(per_row: Mapping[str, PerRow]) -> dict[str, ColumnNames]:
    """The columns of each per-row argument that was given."""
    return {name: source_of(per_row, name) for name in per_row if "[" not in name}


def _key(name: str, position: int) -> str:
    return f"{name}[{position}]" if position else name


def _columns(X: object, name: str, value: Any) -> list[object]:
    if value is None or is_series(value) or is_instance(value, "polars", "LazyFrame", "Expr"):
        return [value]
    if (frame := as_frame(value)) is not None:
        if len(frame.names) < 2:
            return [value]
        frame.load(frame.names)
        return [to_numpy(frame.vector(column)) for column in frame.names]
    is_listed = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
    if is_listed and (table := as_frame(X)) is not None and any(each in table for each in value):
        return list(value)
    array = as_array(value, name)
    return list(array.T) if array.ndim == 2 and array.shape[1] > 1 else [value]
