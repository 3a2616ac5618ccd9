"""Refuses a target that is still among the features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hornbeam import _core
from hornbeam._input.frames import Frame
from hornbeam._input.lists import LIST_KINDS, holds_lists
from hornbeam._input.per_row import PerRow
from hornbeam._input.vectors import Array, Vector, is_text, to_numbers, to_numpy

# In fewer rows a feature may equal the target by chance, or as a worked example.
_ROWS_BEYOND_CHANCE = 100
_SAMPLED_ROWS = 32


def refuse_leak(frame: Frame, features: Sequence[str], target: PerRow, name: str | None) -> None:
    """Raise if a feature is a copy of `target`, which came from a series called `name`."""
    if features and (copies := copies_of_target(frame, features, target)):
        refuse_copies(copies, name, len(frame), sole_value(target))


def suspects(table: _core.Table, target: PerRow) -> list[str]:
    """The features that may equal the target: all but the numeric ones whose first rows differ."""
    schema, head = table.schema, to_numpy(target.vector[:_SAMPLED_ROWS])
    numbers = head.astype(np.float64).tolist() if head.dtype.kind in "fiub" else None
    revised = schema.origins
    return [
        name
        for at, (name, kind) in enumerate(zip(schema.names, schema.kinds, strict=True))
        if kind not in LIST_KINDS
        if kind != "numeric" or at in revised or table.values(at, 0, len(head)).tolist() == numbers
    ]


def copies_of_target(frame: Frame, features: Sequence[str], target: PerRow) -> list[str]:
    head = to_numpy(target.vector[:_SAMPLED_ROWS])
    return [
        feature
        for feature in features
        if _equal(frame.feature(feature)[:_SAMPLED_ROWS], head)
        and _equal(frame.vector(feature), target.values)
    ]


def sole_value(target: PerRow) -> str | None:
    """The value of every row, as text, or None if they differ."""
    first = target.values[0]
    is_number = target.values.dtype.kind in "fiub"
    return str(float(first) if is_number else first) if (target.values == first).all() else None


def refuse_copies(copies: Sequence[str], name: str | None, n_rows: int, sole: str | None) -> None:
    """`sole` is the target's `sole_value`. A constant column tells nothing, so it leaks nothing."""
    for feature in copies:
        if sole is None and (n_rows >= _ROWS_BEYOND_CHANCE or feature == name):
            raise ValueError(
                f"column {feature!r} of X equals the target, so the model would only copy it. "
                f"Pass y={feature!r}, or leave the column out with ignore=[{feature!r}]."
            )


def _equal(feature: Vector, second: Array) -> bool:
    if holds_lists(feature):
        return False
    if is_text(feature) and second.dtype.kind in "fiu":
        feature = to_numbers(feature)
    first = to_numpy(feature)
    kinds = {first.dtype.kind, second.dtype.kind}
    return (len(kinds) == 1 or kinds <= set("fiub")) and np.array_equal(first, second)
