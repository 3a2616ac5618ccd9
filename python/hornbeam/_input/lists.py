"""Brings a column of embeddings or of tags to a Polars List or Array, which the core borrows."""

from __future__ import annotations

from collections.abc import Set
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam import _core
from hornbeam._input.vectors import (
    NULL_TYPE_NAMES,
    NUMBERS,
    Vector,
    is_instance,
    is_plain_number,
    is_text,
    read_by_polars,
    series_of_arrow,
)

if TYPE_CHECKING:
    import polars as pl

LIST_KINDS = ("embedding", "tags")


def as_lists(column: Any, what: str) -> pl.Series | None:
    """None unless the column holds lists of numbers, or lists of strings."""
    import polars as pl

    if is_instance(getattr(column, "dtype", None), "pandas", "ArrowDtype"):
        column = column.array.__arrow_array__()
    if is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        if not hasattr(column.type, "value_field"):
            return None
        column = series_of_arrow(column, what)
    if not isinstance(column, pl.Series) or column.dtype == pl.Object:
        return _from_objects(list(column), what)
    if not isinstance(dtype := column.dtype, pl.List | pl.Array):
        return None
    item = dtype.inner
    if isinstance(item, pl.Decimal | pl.Int128 | pl.UInt128):
        return column.cast(pl.List(pl.Float64))
    is_read = item.is_numeric() or item in (pl.Boolean, pl.Null) or is_text(pl.Series(dtype=item))
    return column if is_read else None


def holds_lists(vector: Vector) -> bool:
    return is_instance(getattr(vector, "dtype", None), "polars", "List", "Array")


def as_list(value: Any) -> Any:
    """One row's collection as a plain list, and a null as None. Anything else is left as it is."""
    if _is_null(value):
        return None
    if is_instance(value, "polars", "Series") or isinstance(value, list | tuple | Set):
        return [None if _is_null(item) else item for item in value]
    return as_list(value.tolist()) if getattr(value, "ndim", 0) == 1 else value


def _is_null(value: object) -> bool:
    return value != value if isinstance(value, float) else type(value).__name__ in NULL_TYPE_NAMES


def _from_objects(rows: list[Any], what: str) -> pl.Series | None:
    import polars as pl

    present = [at for at, row in enumerate(rows) if not _is_null(row)]
    if (matrix := _as_matrix([rows[at] for at in present])) is not None:
        series = pl.Series(values=matrix)
        if len(present) == len(rows):
            return series
        places = pl.Series(values=[None] * len(rows), dtype=pl.Int64)
        return series.gather(places.scatter(present, np.arange(len(present))))
    lists = list(map(as_list, rows))
    if not all(isinstance(lists[at], list) for at in present):
        return None
    types = {type(item) for at in present for item in lists[at]} - {type(None)}
    item: type[pl.DataType] = pl.String if types else pl.Null
    if not all(issubclass(kind, str) for kind in types):
        if not all(issubclass(kind, NUMBERS) for kind in types):
            return None
        item = pl.Float64
    with read_by_polars(what, OverflowError, TypeError, UnicodeError):
        if item is pl.Float64:
            lists = [row and [x if x is None else float(x) for x in row] for row in lists]
        return pl.Series(values=lists, dtype=pl.List(item))


def _as_matrix(rows: list[Any]) -> Any:
    """The quick way, for plain lists or arrays that hold only numbers and have one length."""
    if not rows or not all(type(row) in (list, tuple, np.ndarray) for row in rows):
        return None
    try:
        matrix = np.array(rows) if isinstance(rows[0][0], NUMBERS) else None
    except (IndexError, ValueError):
        return None
    return matrix if matrix is not None and is_plain_number(matrix.dtype) else None


def refuse_lists(schema: _core.Schema, subject: str, way_out: str) -> None:
    """For something that cannot take an embedding or tags."""
    for at in schema.lists:
        raise ValueError(
            f"column {schema.names[at]!r} holds lists, which {subject} cannot take. {way_out}"
        )


def refuse_list(schema: _core.Schema, at: int, setting: str) -> None:
    """For a setting that needs a feature to have one value in a row."""
    if at in schema.lists:
        raise ValueError(
            f"{setting} names {schema.names[at]!r}, which holds lists, and so has no one value in "
            "a row. Choose another feature."
        )
