"""Refuses a target that is still among the features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hornbeam import _core
from hornbeam._input.frames import Frame
from hornbeam._input.per_row import PerRow
from hornbeam._input.vectors import Array, to_numpy

# In fewer rows a feature may equal the target by chance, or as a worked example.
_ROWS_BEYOND_CHANCE = 100
_ROWS_IN_A_GLANCE = 32


def refuse_leak(frame: Frame, features: Sequence[str], target: PerRow, name: str | None) -> None:
    """Raise if a feature is a copy of `target`, which came from a series called `name`."""
    if features:
        refuse_copies(copies_of_target(frame, features, target), name, len(frame))


def suspects(table: _core.Table, target: PerRow) -> list[str]:
    """The features of a table, without the numeric ones whose first rows clear them."""
    schema, head = table.schema, to_numpy(target.vector[:_ROWS_IN_A_GLANCE])
    numbers = head.astype(np.float64).tolist() if head.dtype.kind in "fiub" else None
    return [
        name
        for at, (name, kind) in enumerate(zip(schema.names, schema.kinds, strict=True))
        if kind != "numeric" or table.values(at, 0, len(head)).tolist() == numbers
    ]


def copies_of_target(frame: Frame, features: Sequence[str], target: PerRow) -> list[str]:
    head = to_numpy(target.vector[:_ROWS_IN_A_GLANCE])
    return [
        feature
        for feature in features
        if _equal(to_numpy(frame.vector(feature)[:_ROWS_IN_A_GLANCE]), head)
        and _equal(to_numpy(frame.vector(feature)), target.values)
    ]


def refuse_copies(copies: Sequence[str], name: str | None, n_rows: int) -> None:
    for feature in copies:
        if n_rows >= _ROWS_BEYOND_CHANCE or feature == name:
            raise ValueError(
                f"column {feature!r} of X equals the target, so the model would only copy it. "
                f"Pass y={feature!r}, or leave the column out with ignore=[{feature!r}]."
            )


def _equal(first: Array, second: Array) -> bool:
    kinds = {first.dtype.kind, second.dtype.kind}
    return (len(kinds) == 1 or kinds <= set("fiub")) and np.array_equal(first, second)
