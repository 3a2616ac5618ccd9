"""A source of rows, and the arguments that go with them, as keys of a Dask graph."""

# Before Dask 2025.11, `Future[...]` cannot be evaluated.
from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import dask.array as da
import numpy as np
import polars as pl
from dask.base import is_dask_collection
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, TaskRef
from distributed import Future

from hornbeam._input.frames import index_columns
from hornbeam._input.vectors import is_instance


@dataclass(frozen=True)
class Partitions:
    """`parts` holds each partition's "X" and per-row arguments, as values or keys of `graph`.

    `stored` holds the future of each partition whose X is persisted.
    """

    graph: HighLevelGraph
    parts: list[dict[str, Any]]
    stored: dict[int, Future[Any]]

    @property
    def is_local(self) -> bool:
        """Whether it is one table of this process."""
        return not self.graph.layers


@dataclass(frozen=True)
class Files:
    """Parquet files, which are divided once the workers are known."""

    paths: list[str]
    per_row: Mapping[str, Any]

    def divide(self, lengths: Sequence[int], n_shares: int) -> Iterator[tuple[int, Any]]:
        """Pieces of files in order, each with the share that it belongs to. Shares are equal."""
        bounds = [sum(lengths) * share // n_shares for share in range(n_shares + 1)]
        for path, (start, stop) in zip(
            self.paths, pairwise([0, *accumulate(lengths)]), strict=True
        ):
            for share, (low, high) in enumerate(pairwise(bounds)):
                if (n_rows := min(high, stop) - max(low, start)) > 0:
                    piece = Piece(path, max(low, start) - start, n_rows)
                    yield share, {"X": piece, **self.per_row}


@dataclass(frozen=True)
class Piece:
    path: str
    start: int
    n_rows: int

    @property
    def label(self) -> str:
        return repr(self.path) + (f", counting from row {self.start:,}" if self.start else "")

    def scan(self) -> pl.LazyFrame:
        """Without a stored pandas index, as Dask itself reads the file."""
        index = index_columns(json.loads(pl.read_parquet_metadata(self.path).get("pandas", "{}")))
        return scan(self.path).slice(self.start, self.n_rows).drop(index, strict=False)


def scan(path: str) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False)


def count_rows(path: str) -> int:
    return int(scan(path).select(pl.len()).collect().item())


def is_frame(source: object) -> bool:
    return is_instance(source, "dask.dataframe", "DataFrame")


def parquet_paths(source: Any) -> list[str] | None:
    listed = source if isinstance(source, list | tuple) else [source]
    if not listed or not all(isinstance(each, str | os.PathLike) for each in listed):
        return None
    # A worker's directory need not be the client's.
    return [path if "://" in path else os.path.abspath(path) for path in map(os.fsdecode, listed)]


def _is_distributed(source: object) -> bool:
    return isinstance(source, da.Array) or is_frame(source) or parquet_paths(source) is not None


def check_distributed(source: object) -> None:
    if not _is_distributed(source):
        raise TypeError(
            "source must be a Dask DataFrame, a Dask array or a list of Parquet paths, not "
            f"{'an empty list' if isinstance(source, list) and not source else type(source)}. "
            "A table in this process needs no cluster: pass it to the estimator's own method."
        )


def _in_rows(X: Any) -> Any:
    """A Dask collection whose partitions are whole rows."""
    if not isinstance(X, da.Array):
        return X
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array, but the source has the shape {X.shape}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def names_columns(value: object) -> bool:
    listed = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(each, str) for each in listed)


def align(X: Any, per_row: Mapping[str, object]) -> tuple[dict[str, object], dict[str, Any]]:
    """The arguments that are the same for all partitions, and those that are divided as X is.

    X is None for Parquet files.
    """
    shared, divided = {}, {}
    for name, value in per_row.items():
        if isinstance(value, Real) or names_columns(value):
            shared[name] = value
        elif value is not None:
            divided[name] = _divided_as(X, name, value)
    return shared, divided


def _divided_as(X: Any, name: str, value: Any) -> Any:
    if X is None:
        raise TypeError(f"with Parquet paths, {name} must be the name of a column.")
    has_lengths = isinstance(X, da.Array) and not np.isnan(X.shape[0])
    if not is_dask_collection(value):
        if not has_lengths:
            raise TypeError(
                f"{name} must be the name of a column, or a Dask collection with the partitions "
                f"of the source, not {type(value).__name__}."
            )
        value = da.from_array(np.asarray(value), chunks=-1)
    if isinstance(value, da.Array):
        value = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
        if has_lengths and value.ndim and not np.isnan(value.shape[0]):
            if len(value) != len(X):
                raise ValueError(f"the source has {len(X):,} rows, but {name} has {len(value):,}.")
            value = value.rechunk({0: X.chunks[0]})
    if getattr(value, "npartitions", 1) != X.npartitions:
        raise ValueError(
            f"the source has {X.npartitions} partitions, but {name} has "
            f"{getattr(value, 'npartitions', 1)}. Repartition them alike, or name a column."
        )
    are_known = all(getattr(each, "known_divisions", False) for each in (X, value))
    if are_known and X.divisions != value.divisions:
        raise ValueError(
            f"the source and {name} are divided at different rows. Repartition them alike, or "
            "name a column."
        )
    return value


def partition(
    source: Any, per_row: Mapping[str, object], *, may_repartition: bool = True
) -> Partitions | Files:
    """A table in this process becomes one partition."""
    if (paths := parquet_paths(source)) is not None:
        return Files(paths, align(None, per_row)[0])
    if not _is_distributed(source):
        for name, value in per_row.items():
            if is_dask_collection(value):
                raise TypeError(f"{name} is a Dask collection, but its table is not. Compute it.")
        return Partitions(HighLevelGraph({}, {}), [{"X": source, **per_row}], {})

    X = _in_rows(source)
    shared, divided = align(X, per_row)
    # Optimised apart, two collections might be divided anew, or each shuffle rows its own way.
    if is_frame(X) and may_repartition and not divided:
        X = X.optimize()
    graphs, keys = {}, {}
    for name, collection in {"X": X, **divided}.items():
        graph = collection.__dask_graph__()
        if not isinstance(graph, HighLevelGraph):
            graph = HighLevelGraph.from_collections(uuid.uuid4().hex, graph)
        graphs[name] = graph
        keys[name] = [_origin(graph, key) for key in flatten(collection.__dask_keys__())]
    parts = [
        shared | {name: TaskRef(key) for name, key in zip(keys, row, strict=True)}
        for row in zip(*keys.values(), strict=True)
    ]
    nodes = [graphs["X"].get(key) for key in keys["X"]]
    stored = {position: node for position, node in enumerate(nodes) if isinstance(node, Future)}
    return Partitions(HighLevelGraph.merge(*graphs.values()), parts, stored)


def on_top_of(
    graph: HighLevelGraph, name: str, tasks: Mapping[Any, Any], **annotations: object
) -> HighLevelGraph:
    layers = {**graph.layers, name: MaterializedLayer(tasks, annotations=annotations)}
    return HighLevelGraph(layers, {**graph.dependencies, name: set(graph.layers)})


def _origin(graph: HighLevelGraph, key: Any) -> Any:
    """A persisted DataFrame gives its futures second names, whose tasks might move the rows."""
    node = graph[key]
    is_renamed = isinstance(node, Alias) and isinstance(graph.get(node.target), Future)
    return node.target if is_renamed else key
