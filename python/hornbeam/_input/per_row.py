"""Targets, weights and the other arguments that hold a value for each row."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, SupportsInt

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.limits import check_are_classes, check_class_count
from hornbeam._input.alignment import check_aligned
from hornbeam._input.frames import Frame, as_frame, is_series
from hornbeam._input.sparse import is_sparse
from hornbeam._input.vectors import (
    Array,
    Vector,
    as_array,
    as_column,
    as_vector,
    is_instance,
    is_text,
    missing_rows,
    to_numbers,
    to_numpy,
)

# Labels are coded a block at a time, so that no temporary array is as long as the data.
_BLOCK = 1 << 16
UNTRAINED = "no training row has. Drop those rows, or train on some of them"

# The column of X that an argument was read from, or several, or None if it was given by value.
ColumnNames = str | list[str] | None


class Columns(tuple[Any, ...]):
    """An unread argument of several columns, each a name or values. See `split_columns`."""

    # The names that the values had, if they came as a table of their own.
    titles: tuple[str, ...] = ()

    @classmethod
    def titled(cls, columns: Iterable[Any], titles: Iterable[str]) -> Columns:
        titled = cls(columns)
        titled.titles = tuple(titles)
        return titled


@dataclass(frozen=True, eq=False)
class PerRow:
    """An argument that has been read: one column, or several for targets and offsets.

    Attributes
    ----------
    label : str
        What to call it in a message, such as ``target 'price'``.
    column : str or None
        The column of X that it was read from.
    others : tuple of PerRow
        The columns after the first, which the other attributes describe.
    """

    vector: Vector
    label: str
    column: str | None = None
    # The type of an array that had to be converted, in which its classes are given back.
    class_dtype: np.dtype[Any] | None = None
    # Where these rows start, if they are one batch of many.
    first_row: int | None = None
    others: tuple[PerRow, ...] = ()
    # See `Columns`.
    titles: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.vector)

    @property
    def columns(self) -> list[PerRow]:
        return [replace(self, others=()), *self.others] if self.others else [self]

    @property
    def names(self) -> ColumnNames:
        if self.column is None or not self.others:
            return self.column
        return [str(each.column) for each in self.columns]

    def starting_at(self, first_row: int) -> PerRow:
        others = tuple(each.starting_at(first_row) for each in self.others)
        return replace(self, first_row=first_row, others=others)

    @cached_property
    def values(self) -> Array:
        """The values as an array. Text becomes Python strings, so this is made on demand."""
        if self.others:
            return np.column_stack([each.values for each in self.columns])
        return to_numpy(self.vector)

    def numbers(self) -> NDArray[np.float64]:
        """The values as finite floats, of shape (rows,), or (rows, columns) in Fortran order."""
        if self.others:
            return np.array([each.numbers() for each in self.columns]).T
        self.refuse_missing()
        if is_text(self.vector) or self.values.dtype.kind not in "fiub":
            other = ", or use a classifier" if self.label.startswith("target") else ""
            raise ValueError(
                f"{self.label} must be numeric, but holds values such as "
                f"{self._least_like_a_number()}. Convert it to numbers{other}."
            )
        numbers = np.require(self.values, np.float64, ["C", "A"])
        self._refuse(np.flatnonzero(np.isinf(numbers)), "infinite")
        return numbers

    def _least_like_a_number(self) -> str:
        """The value that made a reader leave the column as text, if one did."""
        if is_text(self.vector) and len(rows := missing_rows(to_numbers(self.vector))):
            return f"{self.values[rows[0]]!r}, in row {self.row(rows[0]):,}"
        return repr(str(self.values[0]))

    def amounts(self) -> NDArray[np.float64]:
        """The values as finite floats, none negative."""
        if self.others:
            return np.array([each.amounts() for each in self.columns]).T
        amounts = self.numbers()
        self._refuse(np.flatnonzero(amounts < 0), "negative")
        return amounts

    def weights(self) -> NDArray[np.float64]:
        """The values as finite floats, none negative and not all zero."""
        weights = self.amounts()
        if self.first_row is None and not weights.any():
            raise ValueError(f"{self.label} is zero in every row. Give some row a positive weight.")
        return weights

    def classes(self) -> tuple[Array, NDArray[np.uint16]]:
        """The distinct labels, sorted, and each row's position among them."""
        classes, codes_of = self._distinct()
        if classes.dtype.kind == "f":
            if np.isinf(classes).any():
                self._refuse(np.flatnonzero(np.isinf(self.values)), "infinite")
            fractions = classes[classes != np.trunc(classes)]
            if len(fractions):
                raise ValueError(
                    f"Unknown label type: continuous. The {self.label} holds values such as "
                    f"{fractions[0]}, but a classifier needs classes. Use a regressor."
                )
        check_class_count(len(classes), self.label)
        codes = self._code(codes_of)
        # One batch says little of how often a class recurs.
        if self.first_row is None:
            check_are_classes(classes, count_codes(codes, len(classes)), self.label)
        if self.class_dtype is not None:
            classes = classes.astype(self.class_dtype)
        return classes, codes

    def codes_in(self, classes: Array, lack: str = UNTRAINED) -> NDArray[np.uint16]:
        """Each row's position among the classes of the training rows."""
        own, codes_of = self._distinct()
        if self.class_dtype is not None:
            own = own.astype(self.class_dtype)
        codes = codes_among(own, classes, self.label, lack)
        return self._code(lambda start, stop: codes[codes_of(start, stop)])

    def _distinct(self) -> tuple[Array, Callable[[int, int], Array]]:
        """The sorted labels, and a function from a range of rows to their positions there."""
        self.refuse_missing()
        if is_text(self.vector):
            table = _core.Table.learn([as_column(self.vector)], [self.label], [], 1)
            texts = np.array(table.schema.labels(0), dtype=object)
            return texts, lambda start, stop: table.values(0, start, stop).astype(np.intp)
        values = self.values
        blocks = [np.unique(values[i : i + _BLOCK]) for i in range(0, len(values), _BLOCK)]
        labels = np.unique(np.concatenate(blocks))
        return labels, lambda start, stop: np.searchsorted(labels, values[start:stop])

    def _code(self, codes_of: Callable[[int, int], Array]) -> NDArray[np.uint16]:
        codes = np.empty(len(self), dtype=np.uint16)
        for start in range(0, len(codes), _BLOCK):
            codes[start : start + _BLOCK] = codes_of(start, start + _BLOCK)
        return codes

    def refuse_missing(self) -> None:
        self._refuse(missing_rows(self.vector), "missing", " (NaN or null)")

    def _refuse(self, rows: NDArray[np.intp], fault: str, detail: str = "") -> None:
        if len(rows):
            count = f"{len(rows):,} {fault} value{'s' if len(rows) > 1 else ''}{detail}"
            count = count if self.first_row is None else f"at least {count}"
            raise ValueError(
                f"{self.label} has {count}, the first in row {self.row(rows[0]):,}. "
                "Drop or fill those rows."
            )

    def row(self, position: SupportsInt) -> int:
        """The number of a row in the whole source."""
        return (self.first_row or 0) + int(position)


def count_codes(codes: NDArray[np.uint16], n_classes: int) -> NDArray[np.int64]:
    counts = np.zeros(n_classes, dtype=np.int64)
    for start in range(0, len(codes), _BLOCK):
        counts += np.bincount(codes[start : start + _BLOCK], minlength=n_classes)
    return counts


def codes_among(own: Array, classes: Array, label: str, lack: str) -> NDArray[np.uint16]:
    """The position among `classes` of each of the labels `own`."""
    if own.dtype.kind in "mM" and classes.dtype.kind == own.dtype.kind:
        unit = np.result_type(own, classes)
        own, classes = own.astype(unit), classes.astype(unit)
    known = {each: code for code, each in enumerate(classes.tolist())}
    labels = own.tolist()
    for each in labels:
        if each not in known:
            raise ValueError(f"{label} holds the class {each!r}, which {lack}.")
    return np.array([known[each] for each in labels], dtype=np.uint16)


def label_of(argument: str, name: str | None) -> str:
    if argument == "y":
        return f"target {name!r}" if name else "target y"
    return f"{argument} {name!r}" if name else argument


def series_name(values: Any) -> str | None:
    """The name of a series, or of a table's only column."""
    if is_series(values):
        name = getattr(values, "name", None)
        return None if name is None else str(name)
    columns = list(getattr(values, "column_names", getattr(values, "columns", [])))
    return str(columns[0]) if len(columns) == 1 else None


def sources_of(per_row: Mapping[str, PerRow]) -> dict[str, ColumnNames]:
    """The columns of X that each argument was read from."""
    return {name: argument.names for name, argument in per_row.items()}


def split_columns(
    X: object, per_row: Mapping[str, object], wide: Collection[str]
) -> dict[str, object]:
    """Turn each argument in `wide` into `Columns`, if it has several.

    Only the caller knows which may. "labels" stands for the `y` of a classifier, to which
    `["a", "b"]` may be the classes of two rows and not two names.
    """
    check_aligned(X, per_row)
    if "labels" in wide and not _lists_classes(X, per_row.get("y")):
        wide = [*wide, "y"]
    return {name: _split(X, name, v) if name in wide else v for name, v in per_row.items()}


def _lists_classes(X: object, y: object) -> bool:
    """Whether a list of strings has a repeat or one for each row, as names seldom do."""
    if not (isinstance(y, list | tuple) and y and all(isinstance(each, str) for each in y)):
        return False
    if isinstance(y, Columns):
        return False
    shape = getattr(X.table if isinstance(X, Frame) else X, "shape", ())
    return len(set(y)) < len(y) or shape[:1] == (len(y),)


def _split(X: object, name: str, value: Any) -> object:
    is_lazy = is_instance(value, "polars", "LazyFrame", "Expr")
    if value is None or isinstance(value, Columns) or is_series(value) or is_lazy:
        return value
    if (frame := as_frame(value)) is not None:
        if len(frame.names) < 2:
            return value
        frame.load(frame.names)
        return Columns.titled((to_numpy(frame.vector(each)) for each in frame.names), frame.names)
    if is_sparse(value):
        value = value.toarray()
    is_listed = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
    if is_listed and (table := as_frame(X)) is not None and any(each in table for each in value):
        return Columns(value) if len(value) > 1 else value[0]
    array = as_array(value, name)
    return Columns(array.T) if array.ndim == 2 and array.shape[1] > 1 else value


def each_column(per_row: Mapping[str, object]) -> Iterator[tuple[str, Any]]:
    """Every column of these unread arguments, with its argument's name."""
    for name, value in per_row.items():
        yield from ((name, each) for each in (value if isinstance(value, Columns) else [value]))


def map_columns(change: Callable[[Any], object], value: object) -> object:
    if isinstance(value, Columns):
        return Columns.titled(map(change, value), value.titles)
    return change(value)


def read_per_row(argument: str, values: object, n_rows: int, X: Frame | None = None) -> PerRow:
    """Read an argument, which may name columns of `X`."""
    if isinstance(values, Columns):
        first, *others = (
            read_per_row(f"{argument}[{at}]" if at else argument, each, n_rows, X)
            for at, each in enumerate(values)
        )
        return replace(first, others=tuple(others), titles=values.titles)
    if isinstance(values, str) and X is not None:
        return PerRow(X.vector(values), label_of(argument, values), values)
    if is_instance(values, "polars", "LazyFrame", "Expr"):
        raise TypeError(
            f"{argument} is a lazy query, whose rows need not line up with those of X. Make it a "
            "column of X, and pass that column's name."
        )
    label = label_of(argument, series_name(values))
    class_dtype = None
    if is_series(values):
        vector = as_vector(values, label)
    elif (frame := as_frame(values)) is not None:
        _check_one_column(argument, (len(frame), len(frame.names)))
        frame.load(frame.names)
        vector = frame.vector(frame.names[0])
    else:
        array = as_array(values, label)
        if array.ndim == 0 and argument != "y" and array.dtype.kind in "fiu":
            array = np.broadcast_to(array, n_rows)
        if array.ndim != 1:
            _check_one_column(argument, array.shape)
            array = array[:, 0]
        vector = as_vector(array, label)
        class_dtype = array.dtype if array.dtype.kind in "UST" else None
    if len(vector) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows:,} rows, but {label} has "
            f"{len(vector):,}."
        )
    return PerRow(vector, label, class_dtype=class_dtype)


def _check_one_column(argument: str, shape: tuple[int, ...]) -> None:
    if shape[1:] != (1,):
        raise ValueError(f"{argument} should be a 1d array, but has the shape {shape}.")
    if argument == "y":
        from sklearn.exceptions import DataConversionWarning  # type: ignore[import-untyped, unused-ignore]

        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass y with the shape "
            "(n_samples,), for example with ravel().",
            DataConversionWarning,
            stacklevel=2,
        )
