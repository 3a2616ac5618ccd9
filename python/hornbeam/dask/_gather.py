"""Measures partitions on the workers, and joins those of a small source on the client."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hornbeam._input.batches import Batch, batches_of, batches_of_query, count_rows
from hornbeam._input.frames import as_frame
from hornbeam._input.per_row import split_columns
from hornbeam._input.reading import named_columns
from hornbeam._input.stacked import stack
from hornbeam._input.vectors import is_instance
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.size import Size
from hornbeam._shards.source import no_rows
from hornbeam._shards.streaming import Gathered
from hornbeam.dask._partitions import Piece

# A partition's batches, and its per-row arguments.
Parcel = tuple[list[Batch], dict[str, Any]]


def measure(plan: BinningPlan, /, X: Any, **per_row: object) -> Size:
    if isinstance(X, Piece):
        return Size.of(as_frame(X.scan()), X.n_rows, per_row, plan)
    (batch,) = batches_of(X)
    return Size.of(batch.X, count_rows(batch.X), per_row, plan)


def pack(plan: BinningPlan, features: Sequence[str] | None, /, X: Any, **per_row: object) -> Parcel:
    """A file is read here, because the client may be unable to open it."""
    if not isinstance(X, Piece):
        return list(batches_of(X)), per_row
    query = as_frame(X.scan())
    assert query is not None
    taken = named_columns(split_columns(query, per_row, plan.wide), query)
    names = [name for name in features or query.names if name in query]
    return list(batches_of_query(query, [*names, *taken])), per_row


def join(parcels: Sequence[Parcel]) -> Gathered:
    """One table, and its per-row arguments."""
    filled = [parcel for parcel in parcels if any(count_rows(batch.X) for batch in parcel[0])]
    if not filled:
        raise no_rows()
    X = stack([batch.X for batches, _ in filled for batch in batches if count_rows(batch.X)])
    arguments: list[Mapping[str, Any]] = [per_row for _, per_row in filled]
    return X, {name: _joined([each[name] for each in arguments]) for name in arguments[0]}


def _joined(pieces: list[Any]) -> object:
    if is_instance(pieces[0], "pandas", "Series", "DataFrame", "Index"):
        import pandas as pd

        is_index = isinstance(pieces[0], pd.Index)
        return pieces[0].append(pieces[1:]) if is_index else pd.concat(pieces)
    if isinstance(pieces[0], np.ndarray):
        library: Any = np.ma if any(map(np.ma.is_masked, pieces)) else np
        return library.concatenate(pieces)
    # A number, or the names of columns.
    return pieces[0]
