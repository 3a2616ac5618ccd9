"""Joins the batches of a source into one table, whatever library each came from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam._input.batches import count_rows
from hornbeam._input.frames import Frame, differing_orders
from hornbeam._input.lists import holds_lists
from hornbeam._input.per_row import PerRow
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import Array, Dictionary, Vector, as_series, is_text, missing_rows
from hornbeam._input.zones import has_datetime_levels

if TYPE_CHECKING:
    import polars as pl


class Stacked(Frame):
    """Frames, one after another. The first says what the columns are, and in which order."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        super().__init__(frames, frames[0].keys)

    @property
    def index_names(self) -> list[str]:
        return list(self.table[0].index_names)

    def __len__(self) -> int:
        return sum(map(len, self.table))

    def load(self, names: Sequence[str]) -> None:
        first_row = 0
        for frame in self.table:
            require_columns(frame, names, first_row)
            frame.load(names)
            first_row += len(frame)

    def vector(self, name: str) -> Vector:
        if name not in self._vectors:
            pieces = [frame.vector(name) for frame in self.table]
            joined = _join(pieces, name)
            are_datetimes = any(map(has_datetime_levels, pieces))
            self._vectors[name] = _as_datetime_levels(joined) if are_datetimes else joined
        return self._vectors[name]

    def _lists(self, name: str) -> Vector | None:
        import polars as pl

        pieces = [as_series(frame.feature(name)) for frame in self.table]
        if len({piece.dtype for piece in pieces}) > 1:
            # Lists may differ in length, so the core can say which row is at fault.
            pieces = [
                piece.cast(pl.List(piece.dtype.inner))
                if isinstance(piece.dtype, pl.Array)
                else piece
                for piece in pieces
            ]
        return _join(pieces, name) if any(map(holds_lists, pieces)) else None

    def holds_integer_categories(self, name: str) -> bool:
        return any(frame.holds_integer_categories(name) for frame in self.table)

    def label_type(self, name: str) -> str:
        first = next(frame for frame in self.table if frame.holds_integer_categories(name))
        return str(first.label_type(name))

    def is_category(self, name: str) -> bool:
        return any(frame.is_category(name) for frame in self.table)

    def holds_dates(self, name: str) -> bool:
        return any(name in frame and frame.holds_dates(name) for frame in self.table)

    def time_zone(self, name: str) -> Any:
        return next(filter(None, (frame.time_zone(name) for frame in self.table)), None)

    def declared_levels(self, name: str) -> list[Any]:
        orders = [levels for frame in self.table if (levels := frame.declared_levels(name))]
        if any(levels != orders[0] for levels in orders):
            raise differing_orders(name)
        return orders[0] if orders else []


def stack(tables: Sequence[Any]) -> object:
    """Frames, or else arrays and sparse matrices."""
    first_row = 0
    for table in tables:
        require_form(table, width_of(tables[0]), first_row)
        first_row += count_rows(table)
    if isinstance(tables[0], Frame):
        return Stacked(tables)
    if any(map(is_sparse, tables)):
        from scipy import sparse

        return sparse.vstack([sparse.csr_array(table) for table in tables])
    library: Any = np.ma if any(map(np.ma.is_masked, tables)) else np
    return library.concatenate(tables)


def stack_values(pieces: Sequence[PerRow]) -> Array | pl.Series:
    """One per-row argument, from that of each batch."""
    import polars as pl

    for piece in pieces:
        piece.refuse_missing()
    series = [each.vector for each in pieces if isinstance(each.vector, pl.Series)]
    is_converted = any(each.class_dtype is not None for each in pieces)
    if (
        len(series) == len(pieces)
        and len({each.dtype for each in series}) == 1
        and not is_converted
    ):
        return pl.concat(series)
    arrays = [
        each.values if each.class_dtype is None else each.values.astype(each.class_dtype)
        for each in pieces
    ]
    for piece, array in zip(pieces, arrays, strict=True):
        require_same_kind(arrays[0], array, piece.label)
    return np.concatenate(arrays)


def width_of(table: Any) -> int | None:
    """None for a frame, whose columns are found by name."""
    return None if isinstance(table, Frame) else int(np.shape(table)[-1])


def require_form(table: Any, width: int | None, first_row: int) -> None:
    """Refuse a batch that is not of the first one's width."""
    if width_of(table) != width:
        own, first = (
            "a table" if each is None else f"an array of {each:,} columns"
            for each in (width_of(table), width)
        )
        raise ValueError(
            f"the batch that starts at row {first_row:,} is {own}, but the first is {first}. "
            "Give every batch the same form."
        )


def require_columns(frame: Frame, names: Sequence[str], first_row: int) -> None:
    if absent := [name for name in names if name not in frame]:
        raise ValueError(
            f"the batch that starts at row {first_row:,} lacks the column {absent[0]!r}. "
            "Add it, with nulls if need be, or leave it out with ignore=."
        )


def require_same_kind(first: Array, later: Array, label: str) -> None:
    """Refuse batches of different kinds: NumPy would join numbers and text as text."""
    kinds = {first.dtype.kind, later.dtype.kind}
    if len(kinds) > 1 and not (kinds <= set("fiub") or kinds <= set("OUT")):
        raise TypeError(
            f"{label} is {first.dtype} in one batch and {later.dtype} in another. Give it one type."
        )


def _join(vectors: Sequence[Vector], name: str) -> pl.Series:
    import polars as pl

    pieces = [as_series(vector) for vector in vectors]
    if len({piece.dtype for piece in pieces}) == 1:
        return pl.concat(pieces)
    # A batch of only missing values says nothing of the column's type.
    telling = [len(missing_rows(piece)) < len(piece) for piece in pieces]
    typed = [piece for piece, tells in zip(pieces, telling, strict=True) if tells] or pieces[:1]
    if len(kinds := list(dict.fromkeys(map(_kind, typed)))) > 1:
        raise TypeError(
            f"column {name!r} is {kinds[0]} in one batch and {kinds[1]} in another. "
            "Give it one type."
        )
    empty = [piece.clear().to_frame("") for piece in typed]
    dtype = pl.String if kinds == ["text"] else pl.concat(empty, how="vertical_relaxed").dtypes[0]
    return pl.concat(
        piece.cast(dtype) if tells else pl.Series(dtype=dtype).extend_constant(None, len(piece))
        for piece, tells in zip(pieces, telling, strict=True)
    )


def _as_datetime_levels(labels: pl.Series) -> Dictionary:
    """Text labels marked as datetimes, so that they can still be matched by instant."""
    import polars as pl

    levels = labels.drop_nulls().unique().sort()
    keys = labels.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(-1)
    return Dictionary(keys.to_numpy(), levels.rechunk(), of_datetimes=True)


def _kind(series: pl.Series) -> str:
    if (item := getattr(series.dtype, "inner", None)) is not None:
        return "an embedding" if item.is_numeric() else "tags"
    if series.dtype.is_temporal():
        return {"Duration": "duration", "Time": "time"}.get(type(series.dtype).__name__, "datetime")
    return "text" if is_text(series) else "numeric"
