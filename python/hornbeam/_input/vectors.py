"""Brings one column from any library to a form that the core can borrow."""

from __future__ import annotations

import datetime
import decimal
import numbers
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core

if TYPE_CHECKING:
    import polars as pl

Array: TypeAlias = NDArray[Any]

NUMBERS = (numbers.Real, np.bool_, decimal.Decimal)
_INTEGERS = (numbers.Integral, np.bool_)
_TIMES = (datetime.date, datetime.time, datetime.timedelta)
# NumPy's strings pass through Python objects, which take several times the memory.
_STRINGS_AT_ONCE = 1 << 16
# A few rows of a pandas category are cut out of its levels, so as not to pay for them all.
_LEVELS_WORTH_A_CUT = 1000
NULL_TYPE_NAMES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}


@dataclass(frozen=True)
class Dictionary:
    """Text held as positions in a list of strings. A negative position is missing."""

    keys: Array
    strings: pl.Series
    # Whether the strings stand for the levels of a pandas category of floats.
    of_floats: bool = False
    # Whether they stand for the levels of a pandas category of datetimes.
    of_datetimes: bool = False

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice) -> Dictionary:
        return replace(self, keys=self.keys[rows])


# An array here holds numbers or times, and may be masked.
Vector: TypeAlias = "Array | pl.Series | Dictionary"


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Like `isinstance`, without importing: no value comes from a library that is not loaded."""
    library = sys.modules.get(module)
    if library is not None:
        for name in classes:
            if isinstance(value, getattr(library, name)):
                return True
    return False


def as_array(values: object, what: str) -> Array:
    """An array of any shape, in which a list's numbers have not been turned into strings."""
    if isinstance(values, np.ma.MaskedArray):
        return values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} is not rectangular: {error}") from None
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return array


def as_vector(values: Any, what: str) -> Vector:
    """Convert a one-dimensional array or series. `what` names it in errors."""
    if isinstance(values, np.ndarray):
        return _from_numpy(values, what)
    if is_instance(values, "polars", "Series"):
        return _from_polars(values, what)
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values, what)
    return _from_pandas(values, what)


def as_column(vector: Vector) -> _core.Column:
    if isinstance(vector, Dictionary):
        return _core.Column.from_dictionary(vector.keys, vector.strings)
    if isinstance(vector, np.ma.MaskedArray):
        present = np.packbits(~np.ma.getmaskarray(vector), bitorder="little")
        return _core.Column.from_numpy(vector.data, present.tobytes())
    if isinstance(vector, np.ndarray):
        return _core.Column.from_numpy(vector)
    # The name is not needed, and Polars panics on exporting one that holds a NUL.
    return _core.Column.from_arrow(vector.alias("") if "\0" in vector.name else vector)


def as_series(vector: Vector) -> pl.Series:
    import polars as pl

    if isinstance(vector, Dictionary):
        keys = pl.Series(values=vector.keys)
        return vector.strings.gather(keys.scatter(missing_rows(vector), None)).alias("")
    if not isinstance(vector, np.ndarray):
        return vector.alias("")
    values = np.asarray(vector)
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "s":
        values = values.astype(f"{values.dtype.kind}8[ms]")
    series = pl.Series(values=values)
    if np.ma.is_masked(vector):
        return series.scatter(np.flatnonzero(np.ma.getmaskarray(vector)), None)
    return series


def is_text(vector: Vector) -> bool:
    if isinstance(vector, np.ndarray | Dictionary):
        return isinstance(vector, Dictionary)
    import polars as pl

    return isinstance(vector.dtype, pl.String | pl.Categorical | pl.Enum)


def to_numpy(vector: Vector) -> Array:
    """A plain array, in which a missing value is NaN, NaT or None."""
    if isinstance(vector, Dictionary):
        strings: Array = np.array([*vector.strings, None], dtype=object)[vector.keys]
        return strings
    if not isinstance(vector, np.ndarray):
        return vector.to_numpy()
    if not np.ma.is_masked(vector):
        return np.asarray(vector)
    blank = np.array("NaT", vector.dtype) if vector.dtype.kind in "mM" else np.nan
    return np.where(np.ma.getmaskarray(vector), blank, np.asarray(vector))


def to_numbers(text: Vector) -> pl.Series:
    """Null wherever the text is not a number."""
    import polars as pl

    texts = as_series(text).cast(pl.String)
    return texts.str.strip_chars().cast(pl.Float64, strict=False).fill_nan(None)


def missing_rows(vector: Vector) -> NDArray[np.intp]:
    if isinstance(vector, Dictionary):
        return np.flatnonzero(vector.keys < 0)
    if isinstance(vector, np.ndarray) or vector.dtype.is_float():
        values = to_numpy(vector)
        return np.flatnonzero(np.isnan(values) if values.dtype.kind in "fmM" else False)
    return np.flatnonzero(vector.is_null().to_numpy() if vector.null_count() else False)


def is_plain_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiub" and dtype.itemsize <= 8


def _from_numpy(values: Array, what: str) -> Vector:
    kind = values.dtype.kind
    if is_plain_number(values.dtype):
        return values
    if kind == "f":
        return values.astype(np.float64)
    if kind in "mM":
        unit, _ = np.datetime_data(values.dtype)
        unit = {"ms": "ms", "us": "us", "ns": "ns", "ps": "ns", "fs": "ns", "as": "ns"}.get(
            unit, "s"
        )
        return values.astype(f"{kind}8[{unit}]", copy=False)
    if kind == "c":
        raise ValueError(f"Complex data not supported: {what} is {values.dtype}.")
    if kind == "U" and len(values) > _STRINGS_AT_ONCE and not np.ma.is_masked(values):
        import polars as pl

        blocks = np.split(values, range(_STRINGS_AT_ONCE, len(values), _STRINGS_AT_ONCE))
        return pl.concat([series_of(block.tolist(), {str}, what) for block in blocks])
    if kind in "OUST":
        return _from_objects(values.tolist(), what)
    raise _unsupported(what, values.dtype)


def _from_objects(items: list[Any], what: str) -> Vector:
    types = set(map(type, items))
    nulls = {kind for kind in types if kind.__name__ in NULL_TYPE_NAMES}
    floats = {kind for kind in types if issubclass(kind, float | np.floating)}
    if nulls - {type(None)} or (floats and types != floats):
        # NaN means missing among strings and dates too, so it says nothing of the column's type.
        items = [None if type(x) in nulls or (type(x) in floats and x != x) else x for x in items]
        types = set(map(type, items))
    has_gaps = type(None) in types
    types.discard(type(None))

    def all_are(*bases: type) -> bool:
        return all(issubclass(kind, bases) for kind in types)

    if types and (all_are(np.datetime64) or all_are(np.timedelta64)):
        return _from_numpy(np.array(items, dtype=f"{np.dtype(types.pop()).kind}8"), what)
    if types and all_are(*_INTEGERS):
        # Kept as integers, because floats would merge large labels.
        integers = np.array([x or False for x in items] if has_gaps else items)
        if integers.dtype.kind in "iub":
            return np.ma.array(integers, mask=[x is None for x in items]) if has_gaps else integers
    if all_are(*NUMBERS):
        try:
            return np.array(items, dtype=np.float64)
        except OverflowError:
            raise ValueError(f"{what} holds a number too large for a 64-bit float.") from None
    if all_are(str) or all_are(bytes) or any(all_are(base) for base in _TIMES):
        return _from_polars(series_of(items, types, what), what)
    if all_are(str, *NUMBERS) and bool not in types:
        # pandas gives such a mixture where a long file or a spreadsheet has words among numbers.
        texts = series_of([x if x is None else str(x) for x in items], {str}, what)
        if 2 * to_numbers(texts).count() > texts.count():
            return texts
    if any(issubclass(kind, complex | np.complexfloating) for kind in types):
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    found = " and ".join(sorted(kind.__name__ for kind in types))
    raise TypeError(
        f"{what} holds {found} values, but the argument must be all strings, all numbers or all "
        "times. Convert it to one type."
    )


def series_of(items: list[Any], types: set[type], what: str) -> pl.Series:
    import polars as pl

    dtype: type[pl.DataType] | None = None
    if any(issubclass(kind, str) for kind in types):
        dtype = pl.String
    elif datetime.date in types and len(types) > 1:
        # Polars would cut every datetime down to a date if a date came first.
        midnight = datetime.time()
        items = [
            datetime.datetime.combine(x, midnight) if type(x) is datetime.date else x for x in items
        ]
    with read_by_polars(what, TypeError, UnicodeError):
        return pl.Series(values=items, dtype=dtype)


@contextmanager
def read_by_polars(what: str, *faults: type[Exception]) -> Iterator[None]:
    """Polars panics on some input, and its panic is not an `Exception`."""
    import polars as pl

    faults += (pl.exceptions.PolarsError, pl.exceptions.PanicException)
    try:
        yield
    except faults as error:
        raise ValueError(f"{what} cannot be read: {error}") from None


def _from_polars(series: pl.Series, what: str) -> Vector:
    import polars as pl

    dtype = series.dtype
    if type(dtype) in (pl.Float64, pl.Float32, pl.Int64, pl.String):
        return series
    if isinstance(dtype, pl.Decimal | pl.Int128 | pl.UInt128):
        if dtype.is_integer() or getattr(dtype, "scale", None) == 0:
            # Kept as integers where they fit, because floats would merge large labels.
            narrow = series.cast(pl.Int64, strict=False)
            if narrow.null_count() == series.null_count():
                return narrow
        # Through text, which rounds correctly: 0.1 must equal the float 0.1.
        return series.cast(pl.String).cast(pl.Float64)
    if dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean or is_text(series):
        return series
    if isinstance(dtype, pl.Null | pl.Binary):
        try:
            return series.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise ValueError(f"{what} holds bytes that are not UTF-8 text. Decode them.") from None
    if isinstance(dtype, pl.Object):
        return _from_objects(series.to_list(), what)
    raise _unsupported(what, dtype)


def _from_arrow(values: Any, what: str) -> Vector:
    import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]

    if pa.types.is_dictionary(values.type):
        label = values.type.value_type
        if pa.types.is_nested(label):
            raise _unsupported(what, values.type)
        if pa.types.is_timestamp(label) or pa.types.is_decimal256(label):
            values = values.cast(label)
    if pa.types.is_nested(values.type) or pa.types.is_interval(values.type):
        raise _unsupported(what, values.type)
    if pa.types.is_decimal256(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(values.type):
        # The zone does not change the instants, and Polars refuses some that Arrow allows.
        values = values.cast(pa.timestamp(values.type.unit))
    return _from_polars(series_of_arrow(values, what), what)


def series_of_arrow(values: Any, what: str) -> pl.Series:
    import polars as pl
    import pyarrow as pa

    if isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    with read_by_polars(what, ValueError):
        return pl.Series(values=_Stream(values))


class _Stream:
    """Shows Polars only a column's Arrow stream, which it takes without joining the chunks."""

    def __init__(self, column: Any) -> None:
        self.__arrow_c_stream__ = column.__arrow_c_stream__


def _from_pandas(series: Any, what: str) -> Vector:
    import pandas as pd

    dtype, array = series.dtype, getattr(series, "array", series)
    if isinstance(dtype, np.dtype):
        return _from_numpy(series.to_numpy(), what)
    if isinstance(dtype, pd.CategoricalDtype):
        return _from_pandas_categories(array.codes, dtype.categories, what)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(array.__arrow_array__(), what)  # type: ignore[attr-defined, unused-ignore]
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _from_numpy(array.tz_convert(None).to_numpy(), what)
    if isinstance(dtype, pd.PeriodDtype):
        return _from_numpy(array.to_timestamp().to_numpy(), what)
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        values = series.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return np.ma.array(values, mask=array.isna())
    return _from_numpy(np.asarray(array), what)


def _from_pandas_categories(keys: Array, categories: Any, what: str) -> Vector:
    import polars as pl

    if len(categories) == 0:
        return pl.Series(values=[None] * len(keys), dtype=pl.String)
    if categories.inferred_type == "string":
        if len(categories) > len(keys) + _LEVELS_WORTH_A_CUT:
            categories, keys = categories.take(keys), np.where(keys < 0, -1, np.arange(len(keys)))
        return Dictionary(keys, cast("pl.Series", _from_pandas(categories, what)).rechunk())
    if are_whole(categories):
        return np.ma.array(np.array(categories.tolist())[keys], mask=keys < 0)
    strings = series_of([str(label) for label in categories.tolist()], {str}, what)
    kind = categories.inferred_type
    return Dictionary(keys, strings.rechunk(), kind == "floating", kind.startswith("datetime"))


def are_whole(categories: Any) -> bool:
    """Whether pandas categories are read as integers. Any others are read as text."""
    if categories.inferred_type == "floating":
        return all(float(label).is_integer() for label in categories)
    return categories.inferred_type in ("integer", "boolean")


def _unsupported(what: str, dtype: object) -> TypeError:
    return TypeError(
        f"{what} has the type {dtype}, which cannot be read. Convert it to numbers or text, or "
        "leave it out with ignore=."
    )
