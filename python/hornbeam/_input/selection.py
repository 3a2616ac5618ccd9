"""Resolves `features=`, `ignore=` and `categorical_features=` to columns."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from hornbeam._base.errors import first_few
from hornbeam._input.frames import Frame


class Index:
    """Column labels, prepared for many calls of `positions`."""

    def __init__(self, keys: Sequence[object]) -> None:
        self.keys, self.names = keys, [str(key) for key in keys]
        self.by_name = {name: position for position, name in enumerate(self.names)}


def choose_features(
    frame: Frame, features: object, ignore: object, taken: Collection[str]
) -> list[str]:
    """The names of the features. `taken` holds the columns of the target, weights and so on."""
    if features is None:
        names, taken = frame.names, {*taken, *frame.index_names}
    else:
        names = [frame.names[i] for i in positions(features, frame.keys, "features")]
    ignored = {frame.names[i] for i in positions(ignore, frame.keys, "ignore")}
    return [name for name in names if name not in ignored and name not in taken]


def refuse_selection(features: object, ignore: object) -> None:
    """For an array, whose columns are all features."""
    if features is not None or (ignore is not None and np.size(np.array(ignore, dtype=object))):
        raise ValueError(
            "features= and ignore= choose among the columns of a table, but X is an array. "
            "Slice it, or pass a DataFrame."
        )


def require_features(frame: Frame, names: Sequence[str], owner: str) -> None:
    if absent := [name for name in names if name not in frame]:
        raise ValueError(f"X is missing columns that {owner} was fitted on: {first_few(absent)}.")


def positions(chosen: Any, columns: Sequence[object] | Index, setting: str) -> list[int]:
    """The positions among `columns` of those given by name, by position or as a mask.

    An integer that labels a pandas column means that column, as it does in pandas.
    """
    if chosen is None:
        return []
    index = columns if isinstance(columns, Index) else Index(columns)
    keys, names = index.keys, index.names
    items = (
        list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    )
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(keys):
            raise ValueError(
                f"{setting} is a mask of {len(items)} values, but X has {len(keys)} columns."
            )
        return [position for position, item in enumerate(items) if item]
    found = []
    for item in items:
        is_integer = isinstance(item, int | np.integer)
        position = index.by_name.get(str(item))
        if position is not None and not (is_integer and isinstance(keys[position], str)):
            found.append(position)
        elif not is_integer:
            raise unknown_column(setting, str(item), names)
        elif -len(keys) <= item < len(keys):
            found.append(int(item) % len(keys))
        else:
            raise ValueError(f"{setting} holds position {item}, but X has {len(keys)} columns.")
    for position, count in Counter(found).items():
        if count > 1:
            raise ValueError(f"{setting} lists column {names[position]!r} more than once.")
    # A set's order changes from run to run, and the order of features shapes the model.
    return sorted(found) if isinstance(chosen, set | frozenset) else found


def no_table(argument: str, name: str) -> ValueError:
    return ValueError(
        f"{argument}={name!r} names a column, but X is not a table. Pass the values, or make X a "
        "Polars, pandas or Arrow table."
    )


def unknown_column(setting: str, name: str, names: Sequence[str]) -> ValueError:
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(f"{setting} names the column {name!r}, which X does not have.{hint}")
