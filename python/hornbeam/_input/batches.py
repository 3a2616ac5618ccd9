"""Reads a source once, a batch at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from hornbeam._input.frames import Frame, as_frame
from hornbeam._input.queries import collected
from hornbeam._input.reading import as_matrix
from hornbeam._input.vectors import is_instance

_CELLS_IN_A_BATCH = 1 << 21
_FEWEST_ROWS, _MOST_ROWS = 1 << 12, 1 << 18


class Batch(NamedTuple):
    """`X` is a frame if it is a table. `y` is None unless the source gives pairs."""

    X: Any
    y: object = None


def is_stream(X: Any) -> bool:
    """Whether `X` gives its rows in batches: a lazy query, or an iterable of tables or pairs."""
    if is_instance(X, "polars", "LazyFrame") or is_instance(X, "pyarrow", "RecordBatchReader"):
        return True
    if isinstance(X, Sequence):
        return len(X) > 0 and (_has_columns(X[0]) or _is_pair(X[0]))
    is_whole = any(hasattr(X, name) for name in ("shape", "__array__", "__arrow_c_stream__"))
    return isinstance(X, Iterable) and not is_whole and not isinstance(X, Mapping | set | frozenset)


def batches_of(source: Any) -> Iterator[Batch]:
    """The batches of anything but a lazy query. A whole table is one batch."""
    for item in source if is_stream(source) else [source]:
        X, y = item if item is not source and _is_pair(item) else (item, None)
        if item is not source and not _has_columns(X):
            raise TypeError(
                "each item of the source must be a table, a 2D array or an (X, y) pair, "
                f"but one is a {type(item).__name__}."
            )
        frame = as_frame(collected(X))
        yield Batch(as_matrix(X) if frame is None else frame, y)


def batches_of_query(query: Frame, names: Sequence[str]) -> Iterator[Batch]:
    """Run a lazy query for these columns. Each batch still lists every column of the query."""
    wanted = query.narrowed(names)
    n_rows = min(max(_CELLS_IN_A_BATCH // max(len(names), 1), _FEWEST_ROWS), _MOST_ROWS)
    # A query without rows gives no batch, and its columns must still be seen.
    yield Batch(Frame(wanted.clear().collect(), query.keys))
    for table in wanted.collect_batches(chunk_size=n_rows):
        yield Batch(Frame(table, query.keys))


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def count_bytes(X: Any) -> int:
    """Roughly the memory that a batch holds."""
    table = X.table if isinstance(X, Frame) else X
    if is_instance(table, "polars", "DataFrame"):
        return int(table.estimated_size())
    if is_instance(table, "pandas", "DataFrame"):
        return int(table.memory_usage(deep=True).sum())
    # A sparse matrix's size is its number of stored values, each of which has an index.
    return int(table.nbytes if hasattr(table, "nbytes") else 12 * table.size)


def _has_columns(item: Any) -> bool:
    is_matrix = len(getattr(item, "shape", ())) == 2
    return is_matrix or is_instance(item, "polars", "LazyFrame")


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and _has_columns(item[0])
