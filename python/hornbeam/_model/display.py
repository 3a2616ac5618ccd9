"""From the numbers that the core works with back to labels, times and names."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input.lists import LIST_KINDS


def decode(schema: _core.Schema, feature: int, kind: str, values: NDArray[np.float64]) -> pl.Series:
    """A feature's values as a user would write them. Instants are in UTC."""
    numbers = pl.Series(values, nan_to_null=True)
    if (labels := schema.labels(feature)) is not None:
        levels = pl.Series(labels, dtype=pl.String if kind == "text" else pl.Int64)
        return levels.gather(numbers.cast(pl.UInt32))
    if kind == "numeric" or kind in LIST_KINDS:
        return numbers
    microseconds = (numbers * 1e6).round().cast(pl.Int64)
    if kind == "time":
        return (microseconds * 1000).cast(pl.Time)
    return microseconds.cast(pl.Datetime("us") if kind == "datetime" else pl.Duration("us"))


def display_data(schema: _core.Schema, data: NDArray[np.float64]) -> NDArray[Any] | None:
    """`data` with labels and times as text, or None if it has only numbers."""
    others = {at: kind for at, kind in enumerate(schema.kinds) if kind != "numeric"}
    if not others:
        return None
    shown = data.astype(object)
    for at, kind in others.items():
        values = decode(schema, at, kind, data[:, at])
        blank = kind if kind in LIST_KINDS else "missing"
        shown[:, at] = [blank if value is None else str(value) for value in values]
    return shown


def output_names(classes: NDArray[Any] | None, n_outputs: int) -> list[str]:
    if classes is not None:
        return [str(label) for label in classes]
    return ["value"] if n_outputs == 1 else [f"value_{at}" for at in range(n_outputs)]
