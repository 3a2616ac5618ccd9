"""How a fitted model describes itself to `expr`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hornbeam._input.per_row import ColumnNames


class Signature(NamedTuple):
    """What a fitted model reads and gives."""

    # None if the model was fitted without names, or without columns.
    names: Sequence[str] | None
    n_features: int | None
    classes: NDArray[Any] | None
    # The number of raw scores for a row.
    n_outputs: int
    # The per-row arguments that it needs again, each with the columns that `fit` read it from.
    needs: Mapping[str, ColumnNames]
    # Each takes a Polars frame of the features. A later `fit` must not change them.
    methods: Mapping[str, Callable[..., NDArray[Any]]]
    # Whether `predict` gives 0 or 1 for each of `classes`.
    is_multilabel: bool = False
