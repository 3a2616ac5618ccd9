"""Refuses pandas objects that pair their rows in one way by label and in another by position."""

from collections.abc import Mapping
from typing import Any

from hornbeam._input.frames import Frame
from hornbeam._input.vectors import is_instance


def check_aligned(X: Any, per_row: Mapping[str, Any]) -> None:
    table = X.table if isinstance(X, Frame) else X
    if not is_instance(table, "pandas", "DataFrame"):
        return
    for name, values in per_row.items():
        is_indexed = is_instance(values, "pandas", "Series", "DataFrame")
        if is_indexed and _is_reordered(table.index, values.index):
            raise ValueError(
                f"{name} has the index labels of X in another order, but rows are paired by "
                f"position. If they are already in the order of X, pass {name}.to_numpy(). If the "
                f"labels say which row is which, pass {name}.loc[X.index]."
            )


def _is_reordered(own: Any, other: Any) -> bool:
    if len(own) != len(other) or own.equals(other):
        return False
    own, other = own.to_flat_index(), other.to_flat_index()
    return bool(own.isin(other).all() and other.isin(own).all())
