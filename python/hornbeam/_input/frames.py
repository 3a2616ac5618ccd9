"""One view of the tables of Polars, pandas and Arrow."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam._input.lists import as_lists
from hornbeam._input.queries import collected
from hornbeam._input.vectors import (
    Array,
    Vector,
    are_whole,
    as_vector,
    is_instance,
    read_by_polars,
    series_of,
)

# Up to this many rows, a pandas table is read faster as Python objects than column by column.
_FEW_ROWS = 32
# Up to this many rows, a pandas table of floats is read faster as one copied array.
BLOCK_ROWS = 1 << 13
_ONE_FLOAT = ({np.dtype(np.float32)}, {np.dtype(np.float64)})
# What pandas and Dask call an index without a name when they store it as a column.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class Frame:
    """A table whose columns are converted only when asked for.

    Attributes
    ----------
    table : object
        The table itself. A lazy query is replaced by its result in `load`.
    keys : list
        The table's own column labels, which in pandas need not be strings.
    names : list of str
        The same labels as text.
    """

    def __init__(self, table: Any, keys: Sequence[object]) -> None:
        self.table = table
        self.keys = list(keys)
        self.names = [str(key) for key in keys]
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._columns: dict[str, Any] = {}
        self._vectors: dict[str, Vector] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def __len__(self) -> int:
        return len(self.table)

    @property
    def index_names(self) -> list[str]:
        """The columns that hold a stored pandas index. Of a named one, only Arrow keeps a note."""
        is_arrow = is_instance(self.table, "pyarrow", "Table", "RecordBatch")
        noted = index_columns(self.table.schema.pandas_metadata) if is_arrow else []
        return [name for name in self.names if name in noted or _UNNAMED_INDEX.fullmatch(name)]

    def load(self, names: Sequence[str]) -> None:
        """Make these columns ready. A lazy query runs here, once, so that its rows line up."""
        self._refuse_repeats(names)
        if is_instance(self.table, "polars", "LazyFrame"):
            self.table = collected(self.narrowed(names))
        if is_instance(self.table, "polars", "DataFrame"):
            self._columns = {name: self.table.get_column(name) for name in names}
        elif is_instance(self.table, "pandas", "DataFrame"):
            self._columns = self._from_pandas(names)
        else:
            self._columns = {name: self.table.column(self._positions[name]) for name in names}

    def as_block(self) -> Array | None:
        """A pandas table of floats of one size as an array, which mostly is not a copy."""
        is_pandas = is_instance(self.table, "pandas", "DataFrame")
        if not is_pandas or len(self._positions) < len(self.names):
            return None
        return self.table.to_numpy() if set(self._dtypes) in _ONE_FLOAT else None

    def as_row(self) -> dict[str, Any] | None:
        """The values of a pandas table's first row, unless two columns share a name."""
        if len(self._positions) < len(self.names):
            return None
        row = self.table.iloc[0]
        # In any other type, the values were cast to it, which may have merged large labels.
        values = row if row.dtype == object else self.table.to_numpy(dtype=object)[0]
        return dict(zip(self.names, values.tolist(), strict=True))

    def is_worth_reading_whole(self, names: Sequence[str]) -> bool:
        """Whether so many columns are wanted that converting all at once is the quicker way."""
        return 4 * len(names) >= len(self.names)

    @cached_property
    def _dtypes(self) -> list[Any]:
        return list(self.table.dtypes.tolist())

    def _from_pandas(self, names: Sequence[str]) -> dict[str, Any]:
        places = {name: self._positions[name] for name in names}
        are_many = len(self.names) > 4 and self.is_worth_reading_whole(names)
        if are_many and len(self) <= BLOCK_ROWS and (block := self.as_block()) is not None:
            return {name: block[:, at] for name, at in places.items()}
        if not (are_many and len(self) <= _FEW_ROWS and all(map(_is_usual, self._dtypes))):
            return {name: self.table[self.keys[at]] for name, at in places.items()}
        objects, dtypes = self.table.to_numpy(dtype=object).T, self._dtypes
        return {name: _restored(objects[at], dtypes[at], name) for name, at in places.items()}

    def narrowed(self, names: Sequence[str]) -> Any:
        """A lazy query, for these columns alone."""
        import polars as pl

        # By position, because Polars reads names such as "*" and "^a$" as patterns.
        return self.table.select(pl.nth(sorted({self._positions[name] for name in names})))

    def _refuse_repeats(self, names: Sequence[str]) -> None:
        if len(self._positions) < len(self.names):
            counts = Counter(self.names)
            for name in names:
                if counts[name] > 1:
                    raise ValueError(f"X has {counts[name]} columns named {name!r}. Rename them.")

    def vector(self, name: str) -> Vector:
        """A loaded column."""
        if name not in self._vectors:
            self._vectors[name] = as_vector(self._columns[name], f"column {name!r}")
        return self._vectors[name]

    def feature(self, name: str) -> Vector:
        """A loaded column that, unlike a target or a weight, may hold lists."""
        try:
            return self.vector(name)
        except TypeError:
            if (lists := self._lists(name)) is None:
                raise
            return lists

    def _lists(self, name: str) -> Vector | None:
        return as_lists(self._columns[name], f"column {name!r}")

    def holds_dates(self, name: str) -> bool:
        """Whether a column's type is that of dates or instants. It need not be loaded."""
        return str(self._type_of(name)).lower().startswith(("date", "timestamp"))

    def time_zone(self, name: str) -> Any:
        """The zone in a column's type, as a name or a `tzinfo`. Most columns have None."""
        dtype = self._type_of(name)
        dtype = getattr(dtype, "pyarrow_dtype", dtype)
        return getattr(dtype, "time_zone", None) or getattr(dtype, "tz", None)

    def _type_of(self, name: str) -> Any:
        if is_instance(self.table, "pandas", "DataFrame"):
            return self._dtypes[self._positions[name]]
        if is_instance(self.table, "polars", "DataFrame", "LazyFrame"):
            return self.table.collect_schema()[name]
        return self.table.schema.types[self._positions[name]]

    def declared_levels(self, name: str) -> list[Any]:
        """The levels of a loaded Enum or ordered category, in order. Other columns have none."""
        column = self._columns[name]
        dtype = _dtype(column)
        if is_instance(dtype, "polars", "Enum") or is_instance(dtype, "pandas", "CategoricalDtype"):
            return list(dtype.categories) if getattr(dtype, "ordered", True) else []
        if is_instance(dtype, "pyarrow", "DictionaryType") and dtype.ordered:
            chunks = getattr(column, "chunks", [column])
            return list(dict.fromkeys(x for chunk in chunks for x in chunk.dictionary.to_pylist()))
        return []

    def is_category(self, name: str) -> bool:
        """Whether a loaded column's type says that its values are labels."""
        # A few rows of pandas are loaded without their types.
        is_pandas = is_instance(self.table, "pandas", "DataFrame")
        dtype = self._type_of(name) if is_pandas else _dtype(self._columns[name])
        return (
            is_instance(dtype, "polars", "Categorical", "Enum")
            or is_instance(dtype, "pandas", "CategoricalDtype")
            or is_instance(getattr(dtype, "pyarrow_dtype", dtype), "pyarrow", "DictionaryType")
        )

    def holds_integer_categories(self, name: str) -> bool:
        """Whether a loaded column that reads as numbers is declared to be a category."""
        column = self._columns[name]
        if is_instance(column, "polars", "Series") or isinstance(column, np.ndarray):
            return False
        dtype = _dtype(column)
        if is_instance(dtype, "pandas", "CategoricalDtype"):
            return are_whole(dtype.categories)
        dtype = getattr(dtype, "pyarrow_dtype", dtype)
        is_dictionary = is_instance(dtype, "pyarrow", "DictionaryType")
        return is_dictionary and str(dtype.value_type).startswith(("int", "uint"))

    def label_type(self, name: str) -> str:
        """The name of the type of a column's labels, if it `holds_integer_categories`."""
        dtype = _dtype(self._columns[name])
        if is_instance(dtype, "pandas", "CategoricalDtype"):
            return str(dtype.categories.dtype)
        return str(getattr(dtype, "pyarrow_dtype", dtype).value_type)

    def labels_are_codes(self, name: str) -> bool:
        """Whether each label is its own code, in a column that `holds_integer_categories`."""
        column = self._columns[name]
        if is_instance(getattr(column, "dtype", None), "pandas", "CategoricalDtype"):
            lists = [column.dtype.categories]
        else:
            column = column.array.__arrow_array__() if hasattr(column, "array") else column
            lists = [chunk.dictionary for chunk in getattr(column, "chunks", [column])]
        return all(np.array_equal(labels, np.arange(len(labels))) for labels in lists)


def as_frame(X: Any) -> Frame | None:
    """`X` as a frame, or None if it is not a table."""
    if isinstance(X, Frame):
        return X
    if is_instance(X, "polars", "DataFrame"):
        return Frame(X, X.columns)
    if is_instance(X, "pandas", "DataFrame"):
        return Frame(X, X.columns.tolist())
    if is_instance(X, "polars", "LazyFrame"):
        return Frame(X, X.collect_schema().names())
    if is_instance(X, "pyarrow", "RecordBatchReader"):
        X = X.read_all()
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        return Frame(X, X.column_names)
    if hasattr(X, "__arrow_c_stream__") and not is_series(X):
        import polars as pl

        with read_by_polars("X"):
            return as_frame(pl.DataFrame(X))
    refuse_dataset(X)
    return None


def index_columns(pandas_metadata: Mapping[str, Any] | None) -> list[str]:
    """A pandas RangeIndex is described in the metadata, and has no column."""
    indexes = (pandas_metadata or {}).get("index_columns", [])
    return [each for each in indexes if isinstance(each, str)]


def differing_orders(name: str) -> ValueError:
    return ValueError(
        f"column {name!r} has other levels, or another order of them, in some batches than in "
        "others. Give it one ordered type."
    )


def _dtype(column: Any) -> Any:
    return column.dtype if hasattr(column, "dtype") else column.type


def _is_usual(dtype: Any) -> bool:
    """Whether any column of this pandas type can be turned into objects."""
    if isinstance(dtype, np.dtype):
        return dtype.kind in "fiubO"
    return is_instance(dtype, "pandas", "StringDtype") or _is_unordered_text(dtype)


def _is_unordered_text(dtype: Any) -> bool:
    is_category = is_instance(dtype, "pandas", "CategoricalDtype")
    return is_category and not dtype.ordered and dtype.categories.inferred_type == "string"


def _restored(objects: Array, dtype: Any, name: str) -> Any:
    """A column of a usual type, from its values as objects."""
    if isinstance(dtype, np.dtype):
        return objects.astype(dtype)
    texts = [each if isinstance(each, str) else None for each in objects.tolist()]
    return series_of(texts, {str}, f"column {name!r}")


def is_dataset(X: object) -> bool:
    return is_instance(X, "hornbeam._shards.dataset", "Dataset")


def refuse_dataset(X: object) -> None:
    if is_dataset(X):
        raise TypeError(
            "a Dataset holds bins and not values, so it serves only to fit BoosterClassifier, "
            "BoosterRegressor and BoosterSurvival, and to evaluate a fit on another Dataset. Pass "
            "a table."
        )


def is_series(values: object) -> bool:
    return (
        is_instance(values, "polars", "Series")
        or is_instance(values, "pandas", "Series", "Index")
        or is_instance(values, "pandas.api.extensions", "ExtensionArray")
        or is_instance(values, "pyarrow", "Array", "ChunkedArray")
    )
