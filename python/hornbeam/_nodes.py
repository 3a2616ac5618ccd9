"""A model's nodes: those of one tree as arrays, or all of them as a frame."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core

if TYPE_CHECKING:
    import polars as pl

_Array = NDArray[Any]


class Nodes:
    """One tree, as arrays with an entry for each node. `left` and `feature` are -1 at a leaf."""

    def __init__(self, model: _core.Model, index: int) -> None:
        columns = _core.node_table(model, index, index + 1)
        self.output = int(columns["output"][0])
        self.depth: _Array = columns["depth"]
        self.left: _Array = columns["left"]
        self.feature: _Array = columns["feature"]
        self.threshold: _Array = columns["threshold"]
        self.missing_left: _Array = columns["missing_left"]
        self.rows: _Array = columns["rows"]
        self.cover: _Array = columns["cover"]
        self.values: _Array = columns["values"].reshape(len(self.depth), -1)
        self._levels = columns["levels"]
        self._starts = np.concatenate([[0], np.cumsum(columns["n_levels"], dtype=np.int64)])

    def levels(self, node: int) -> list[int]:
        """The codes of the levels that go left."""
        codes: list[int] = self._levels[self._starts[node] : self._starts[node + 1]].tolist()
        return codes


def node_frame(model: _core.Model, schema: _core.Schema) -> "pl.DataFrame":
    """What `Model.trees_to_frame` returns. `schema` has the derived columns too."""
    import polars as pl

    columns = _core.node_table(model, 0, model.n_trees)
    categories = _categories(schema, columns, columns.pop("levels"))
    values = _values(columns.pop("values"), columns["n_values"])
    is_split = pl.col("left") >= 0
    feature = pl.when(is_split).then("feature")
    return pl.DataFrame(columns).select(
        "tree",
        "output",
        "node",
        "depth",
        left=pl.when(is_split).then("left"),
        right=pl.when(is_split).then(pl.col("left") + 1),
        feature=pl.lit(pl.Series(schema.names, dtype=pl.String)).gather(feature),
        threshold=pl.col("threshold").fill_nan(None),
        categories=categories,
        missing_left=pl.when(is_split).then("missing_left"),
        rows=pl.col("rows").cast(pl.Int64),
        cover="cover",
        impurity="impurity",
        gain=pl.when(is_split).then("gain"),
        value=values,
    )


def _categories(schema: _core.Schema, columns: dict[str, _Array], levels: _Array) -> "pl.Series":
    import polars as pl

    has_set = (columns["left"] >= 0) & np.isnan(columns["threshold"])
    features, lengths = columns["feature"][has_set], columns["n_levels"][has_set]
    labels: list[str] = []
    firsts = np.zeros(len(schema), dtype=np.int64)
    for feature in np.unique(features).tolist():
        firsts[feature] = len(labels)
        labels += map(str, schema.labels(feature) or [])
    flat = pl.Series(labels, dtype=pl.String).gather(np.repeat(firsts[features], lengths) + levels)
    positions = pl.Series(np.cumsum(has_set) - 1).set(pl.Series(~has_set), None)
    return _lists(flat, lengths).gather(positions)


def _values(flat: _Array, lengths: _Array) -> "pl.Series":
    import polars as pl

    if len(flat) == len(lengths):
        return pl.Series(flat)
    if lengths.min() == lengths.max():
        return pl.Series(flat.reshape(len(lengths), -1)).arr.to_list()
    return _lists(pl.Series(flat), lengths)


def _lists(flat: "pl.Series", lengths: _Array) -> "pl.Series":
    """Cut a series into lists of these lengths."""
    import polars as pl

    owners = pl.Series(np.repeat(np.arange(len(lengths)), lengths)).set_sorted()
    items = pl.DataFrame({"owner": owners, "item": flat})
    lists = items.group_by("owner", maintain_order=True).agg("item")["item"]
    lists.append(pl.Series([[]], dtype=lists.dtype))
    return lists.gather(np.where(lengths > 0, np.cumsum(lengths > 0) - 1, len(lists) - 1))
