"""What a model holds, as tables: one tree's nodes, every tree's nodes, and the words of texts."""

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
    """What `Model.trees_to_frame` returns. `schema` has the derived columns too.

    It runs no Polars query, which in a forked child would wait for the parent's threads.
    """
    import polars as pl

    columns = _core.node_table(model, 0, model.n_trees)
    is_leaf = pl.Series(columns["left"] < 0)

    def at_splits(values: _Array) -> pl.Series:
        return pl.Series(values).set(is_leaf, None)

    return pl.DataFrame(
        {
            **{name: columns[name] for name in ("tree", "output", "node", "depth")},
            "left": at_splits(columns["left"]),
            "right": at_splits(columns["left"] + 1),
            "feature": pl.Series(schema.names, dtype=pl.String).gather(
                at_splits(columns["feature"])
            ),
            "threshold": pl.Series(columns["threshold"], nan_to_null=True),
            "categories": _categories(schema, columns),
            "missing_left": at_splits(columns["missing_left"]),
            "rows": columns["rows"].astype(np.int64),
            "cover": columns["cover"],
            "impurity": columns["impurity"],
            "gain": at_splits(columns["gain"]),
            "value": _values(columns["values"], columns["n_values"]),
        }
    )


def _categories(schema: _core.Schema, columns: dict[str, _Array]) -> "pl.Series":
    import polars as pl

    has_set = (columns["left"] >= 0) & np.isnan(columns["threshold"])
    features, lengths = columns["feature"][has_set], columns["n_levels"][has_set]
    labels: list[str] = []
    firsts = np.zeros(len(schema), dtype=np.int64)
    for feature in np.unique(features).tolist():
        firsts[feature] = len(labels)
        labels += map(str, schema.labels(feature) or [])
    codes = np.repeat(firsts[features], lengths) + columns["levels"]
    positions = pl.Series(np.cumsum(has_set) - 1).set(pl.Series(~has_set), None)
    return _lists(pl.Series(labels, dtype=pl.String).gather(codes), lengths).gather(positions)


def _values(flat: _Array, lengths: _Array) -> "pl.Series":
    import polars as pl

    return pl.Series(flat) if len(flat) == len(lengths) else _lists(pl.Series(flat), lengths)


def _lists(flat: "pl.Series", lengths: _Array) -> "pl.Series":
    """Cut a series into lists of these lengths. Those of one length are made together."""
    import polars as pl

    lengths = lengths.astype(np.int64)
    starts, order = np.cumsum(lengths) - lengths, np.argsort(lengths, kind="stable")
    lists = pl.Series(values=[[]] * int(np.sum(lengths == 0)), dtype=pl.List(flat.dtype))
    for length in np.unique(lengths[lengths > 0]).tolist():
        items = flat.gather((starts[lengths == length, None] + np.arange(length)).ravel())
        lists.append(items.reshape((-1, length)).cast(lists.dtype))
    return lists.gather(np.argsort(order))


def word_frame(model: _core.Model, classes: NDArray[Any] | None) -> "pl.DataFrame":
    """What `Model.word_importances` returns."""
    import polars as pl

    names = model.schema.names
    rows = [
        (
            names[at],
            *rest,
            None if output is None else str(output if classes is None else classes[output]),
        )
        for at, *rest, output in _core.word_importances(model)
    ]
    texts, numbers = pl.String, pl.Float64
    schema = {
        "feature": texts,
        "word": texts,
        "importance": numbers,
        "score": numbers,
        "label": texts,
    }
    return pl.DataFrame(rows, schema, orient="row")
