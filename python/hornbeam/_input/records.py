"""One row, given as a mapping from names to values. Reading it needs neither Polars nor pandas."""

from __future__ import annotations

import datetime as dt
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from hornbeam._input.frames import Frame
from hornbeam._input.lists import as_list
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import NULL_TYPE_NAMES, NUMBERS, as_vector

# A time is a tuple of its kind, its ticks, and the ticks in a second.
Scalar = None | int | float | str | tuple[str, int, int] | list[Any]

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
# The commonest numbers, each with a Python type that holds all of its values.
_PLAIN_TYPES: dict[type, type[int | float]] = {
    np.int64: int,
    np.int32: int,
    np.float64: float,
    np.float32: float,
    float: float,
}
_RATES = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Record(Frame):
    """A mapping, seen as a table of one row."""

    def __init__(self, record: Mapping[Any, object]) -> None:
        super().__init__(record, list(record))

    def __len__(self) -> int:
        return 1

    def load(self, names: Sequence[str]) -> None:
        for name in names:
            self._columns[name] = column = np.empty(1, dtype=object)
            column[0] = self._item(name)

    def scalars(self, names: Sequence[str], lists: Container[int]) -> list[Scalar]:
        """The values under these names, in the forms that the core reads.

        `lists` holds the positions of the embeddings and tags.
        """
        return [
            as_list(self._item(name))
            if at in lists
            else _as_scalar(self._item(name), f"X[{name!r}]")
            for at, name in enumerate(names)
        ]

    def _item(self, name: str) -> object:
        return self.table[self.keys[self._positions[name]]]


def wrap_mapping(X: object) -> object:
    """Where rows are predicted, a mapping is one row. SciPy's DOK matrix only looks like one."""
    return Record(X) if isinstance(X, Mapping) and not is_sparse(X) else X


def _as_scalar(value: Any, what: str) -> Scalar:
    if (plain := _PLAIN_TYPES.get(type(value))) is not None:
        return plain(value)
    if type(value).__name__ in NULL_TYPE_NAMES:
        return None
    if isinstance(value, str | bytes):
        try:
            return (value.encode() if isinstance(value, str) else value).decode()
        except UnicodeError:
            raise ValueError(f"{what} is not UTF-8 text. Decode or repair it.") from None
    # Only pandas' own conversion keeps its nanoseconds.
    if isinstance(value, dt.datetime | dt.timedelta) and hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _from_numpy_time(value, what)
    if isinstance(value, NUMBERS):
        return _from_number(value, what)
    if isinstance(value, dt.date | dt.time | dt.timedelta):
        return _from_python_time(value)
    raise TypeError(
        f"{what} is of type {type(value).__name__}, but a dict is one row, with a number, a "
        "string, a time or None for each feature. For several rows, pass a DataFrame."
    )


def _from_number(value: Any, what: str) -> int | float:
    try:
        number = float(value)
    except OverflowError:
        raise ValueError(f"{what} is a number too large for a 64-bit float.") from None
    # Kept as an integer where it fits, because floats would merge large labels.
    is_integer = number.is_integer() and value == int(value) and -(2**63) <= int(value) < 2**63
    return int(value) if is_integer else number


def _from_numpy_time(value: Any, what: str) -> Scalar:
    if np.isnat(value):
        return None
    times = np.asarray(as_vector(np.array([value]), what))
    kind = "datetime" if times.dtype.kind == "M" else "duration"
    return kind, int(times.view(np.int64)[0]), _RATES[np.datetime_data(times.dtype)[0]]


def _from_python_time(value: dt.date | dt.time | dt.timedelta) -> Scalar:
    if isinstance(value, dt.timedelta):
        kind, span = "duration", value
    elif isinstance(value, dt.time):
        kind, span = "time", dt.datetime.combine(_EPOCH, value, dt.UTC) - _EPOCH
    else:
        instant = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        is_naive = instant.utcoffset() is None
        kind, span = "datetime", (instant.replace(tzinfo=dt.UTC) if is_naive else instant) - _EPOCH
    # `timedelta.max` overflows 64 bits of microseconds.
    count = span // _MICROSECOND
    return (kind, count, 10**6) if abs(count) < 2**63 else (kind, count // 10**3, 10**3)
