"""Reads what a ranker is told about queries: each row's, and their weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._input import PerRow
from hornbeam._input.alignment import check_aligned
from hornbeam._input.frames import as_frame
from hornbeam._input.per_row import label_of, read_per_row
from hornbeam._input.queries import collected
from hornbeam._input.selection import no_table, unknown_column
from hornbeam._shards.source import has_length


def materialised(X: Any) -> Any:
    """`X` in a form that gives the same rows each time that it is read."""
    frame = as_frame(collected(X))
    return X if frame is None else frame


def read_groups(X: Any, groups: object) -> PerRow:
    """Each row's query. `X` must have been through `materialised`."""
    frame = as_frame(X)
    if not isinstance(groups, str):
        check_aligned(X, {"groups": groups})
        n_rows = X.shape[0] if np.size(getattr(X, "shape", ())) else len(X)
        return read_per_row("groups", groups, n_rows)
    if frame is None:
        raise no_table("groups", groups)
    if groups not in frame:
        raise unknown_column("groups", groups, frame.names)
    frame.load([groups])
    return PerRow(frame.vector(groups), label_of("groups", groups), groups)


def query_numbers(groups: PerRow) -> NDArray[np.uint32]:
    """Each row's position among the sorted queries."""
    _, codes_of = groups._distinct()
    return codes_of(0, len(groups)).astype(np.uint32)


def row_weights(weights: Any, groups: PerRow) -> object:
    """Give each row its query's weight. Weights in any other form come back as they are."""
    if not has_length(weights) or (
        len(weights) == len(groups) and not isinstance(weights, Mapping)
    ):
        return weights
    queries, codes_of = groups._distinct()
    if isinstance(weights, Mapping):
        if absent := [query for query in queries.tolist() if query not in weights]:
            raise ValueError(f"sample_weight has no weight for the query {absent[0]!r}. Add one.")
        weights = [weights[query] for query in queries.tolist()]
    if len(weights) != len(queries):
        raise ValueError(
            f"sample_weight has {len(weights):,} values, but there are {len(groups):,} rows in "
            f"{len(queries):,} queries. Give a weight to each row, or to each query."
        )
    by_query = read_per_row("sample_weight", weights, len(queries))
    return by_query.values[codes_of(0, len(groups))]
