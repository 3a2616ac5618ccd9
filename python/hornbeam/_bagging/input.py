"""Reads the input of a bagging estimator, and leaves the features in the form they came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from hornbeam import _core, _input
from hornbeam._base.errors import first_few
from hornbeam._base.limits import check_shape
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._input import PerRow
from hornbeam._input.frames import Frame, as_frame
from hornbeam._input.leaks import refuse_leak
from hornbeam._input.per_row import series_name
from hornbeam._input.reading import named_columns, read_arguments
from hornbeam._input.records import Record, wrap_mapping
from hornbeam._input.selection import choose_features, positions
from hornbeam._input.sparse import as_sparse, is_sparse
from hornbeam._input.vectors import is_instance


@dataclass(frozen=True)
class Sample:
    """Rows for the members. `names` is None unless `X` is a table."""

    X: Any
    n_rows: int
    names: list[str] | None
    per_row: dict[str, PerRow]

    @property
    def n_features(self) -> int | None:
        """None for such input as a list of documents."""
        shape: Sequence[int] = getattr(self.X, "shape", ())
        return int(shape[1]) if len(shape) > 1 else None

    @property
    def weights(self) -> NDArray[np.float64] | None:
        return self.per_row["sample_weight"].weights() if "sample_weight" in self.per_row else None

    def targets(self, classes: NDArray[Any] | None) -> NDArray[np.float64]:
        """The numbers, or each label's position among the classes."""
        given = self.per_row["y"]
        return (given.numbers() if classes is None else given.codes_in(classes)).astype(np.float64)

    def take(self, rows: NDArray[Any]) -> Any:
        return take_rows(self.X, rows)


def take_rows(X: Any, rows: NDArray[Any]) -> Any:
    return X.take(rows) if is_arrow(X) else _safe_indexing(X, rows)


def is_arrow(X: object) -> bool:
    return is_instance(X, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray")


def read_training(
    X: object, per_row: Mapping[str, object], features: object, ignore: object, categorical: object
) -> tuple[Sample, list[str] | list[int]]:
    """Return the rows, and the categorical features as the members must be told them."""
    frame = as_frame(X)
    taken = named_columns(per_row, frame)
    if frame is None:
        if features is not None or (ignore is not None and np.size(np.array(ignore, dtype=object))):
            raise ValueError(
                "features= and ignore= choose among the columns of a table, but X is an array. "
                "Slice it, or pass a DataFrame."
            )
        sample = _from_array(X, per_row)
        return sample, positions(categorical, range(sample.n_features or 0), "categorical_features")
    names = choose_features(frame, features, ignore, taken)
    if not names:
        raise ValueError("X has 0 feature(s) while a minimum of 1 is required.")
    marked = [frame.names[at] for at in positions(categorical, frame.keys, "categorical_features")]
    sample = _from_frame(frame, names, per_row)
    if sample.per_row["y"].column is None:
        refuse_leak(frame, names, sample.per_row["y"], series_name(per_row["y"]))
    return sample, [name for name in marked if name in names]


def as_table(rows: Sample, template: Any, threads: int) -> _core.Table | None:
    """The features as a member reads them, or None if they are of a kind that only it can read."""
    is_tree = isinstance(template, TreeEstimator)
    X = rows.X
    settings = ("features", "ignore", "categorical_features") if is_tree else ()
    selection = {name: getattr(template, name) for name in settings}
    try:
        if rows.n_features is None and not is_tree:
            # Documents are numbered, because a lone category's levels are expected to recur.
            X = np.unique(X, return_inverse=True)[1][:, None]
        return _input.read_training(X, {}, **selection, for_trees=is_tree, threads=threads).table
    except (TypeError, ValueError):
        if is_tree:
            raise
        return None


def with_plain_numbers(rows: Sample, table: _core.Table) -> Sample:
    """Write out afresh the numbers that are held as text, so that all members read them alike.

    A member that drew none of a column's stray words would take its digits for codes.
    """
    frame, X = as_frame(rows.X), rows.X
    if frame is None and not (X.ndim == 2 and X.dtype.kind in "OUST"):
        return rows
    names, kinds = table.schema.names, table.schema.kinds
    for at, origin in table.schema.origins.items():
        if origin == "text" and kinds[at] == "numeric":
            texts = pl.Series(names[at], table.values(at)).fill_nan(None).cast(pl.String)
            X = _with_column(X, at if frame is None else frame.names.index(names[at]), texts)
    return replace(rows, X=X)


def _with_column(X: Any, at: int, texts: pl.Series) -> Any:
    if isinstance(X, pl.DataFrame):
        return X.with_columns(texts)
    if is_arrow(X):
        return X.set_column(at, texts.name, texts.to_arrow(compat_level=pl.CompatLevel.oldest()))
    if isinstance(X, np.ndarray):
        X = X.astype(object)
        X[:, at] = texts.to_numpy()
    else:
        X = X.copy(deep=False)
        X.isetitem(at, texts.to_numpy())
    return X


def read_later(
    X: object, per_row: Mapping[str, object], names: Sequence[str] | None, owner: str
) -> Sample:
    """Read rows to be predicted or scored. `names` are the training table's features."""
    if names is not None and isinstance(wrap_mapping(X), Record):
        X = pl.DataFrame([X])
    frame = as_frame(X)
    taken = named_columns(per_row, frame)
    if frame is None:
        return _from_array(X, per_row)
    if names is None:
        names = choose_features(frame, None, None, taken)
    elif absent := [name for name in names if name not in frame]:
        raise ValueError(f"X is missing columns that {owner} was fitted on: {first_few(absent)}.")
    return _from_frame(frame, list(names), per_row)


def _from_frame(frame: Frame, names: list[str], per_row: Mapping[str, object]) -> Sample:
    frame.load([*names, *named_columns(per_row, frame)])
    arguments = read_arguments(per_row, frame, len(frame))
    table = frame.table
    if is_arrow(table):
        return Sample(table.select(names), len(frame), names, arguments)
    keys = dict(zip(frame.names, frame.keys, strict=True))
    return Sample(table[[keys[name] for name in names]], len(frame), names, arguments)


def _from_array(X: Any, per_row: Mapping[str, object]) -> Sample:
    if len(getattr(X, "shape", ())) == 2:
        check_shape(*X.shape)
    if is_sparse(X):
        if X.ndim == 2:
            as_sparse(X)  # SciPy would draw rows by indices that it has not checked.
        X = X.tocsr()
    elif not hasattr(X, "shape"):
        # As objects, so that numbers beside text stay numbers and documents are not padded.
        array = np.asarray(X, dtype=object)
        is_numeric = all(isinstance(each, int | float | np.number) for each in array.flat)
        X = np.asarray(X) if is_numeric else array
    if not X.shape:
        raise TypeError("X must be an array, a table or a list with an entry for each row.")
    return Sample(X, X.shape[0], None, read_arguments(per_row, None, X.shape[0]))
