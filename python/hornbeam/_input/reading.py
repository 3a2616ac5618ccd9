"""Reads X, and the arguments that go with its rows, for training, evaluation and prediction."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._base.limits import check_shape
from hornbeam._input.alignment import check_aligned
from hornbeam._input.conforming import (
    conform_scalars,
    conform_vectors,
    refuse_categories_for_numbers,
    refuse_labels_for_codes,
    unmatched_categories,
    warn_of_unmatched,
)
from hornbeam._input.frames import BLOCK_ROWS, Frame, as_frame
from hornbeam._input.free_text import text_positions
from hornbeam._input.label_room import check_labels
from hornbeam._input.leaks import refuse_leak, suspects
from hornbeam._input.lists import refuse_lists
from hornbeam._input.per_row import PerRow, each_column, read_per_row, series_name
from hornbeam._input.records import Record, wrap_mapping
from hornbeam._input.revisions import Declared, revise
from hornbeam._input.selection import (
    choose_features,
    no_table,
    positions,
    refuse_selection,
    require_features,
    unknown_column,
)
from hornbeam._input.sparse import as_sparse, is_sparse
from hornbeam._input.vectors import (
    Array,
    as_array,
    as_column,
    as_vector,
    is_instance,
    is_plain_number,
)
from hornbeam._input.zones import has_datetime_levels, in_zone_of

_OTHER_INTEGERS = frozenset({"int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64"})
_TIMES = frozenset({"datetime", "duration", "time"})


@dataclass(frozen=True)
class ParsedInput:
    """The features as the core's table, and the per-row arguments that were given, by name."""

    table: _core.Table
    per_row: dict[str, PerRow]
    declared: Declared = field(default_factory=Declared)
    # See `Model._label_types`.
    label_types: dict[str, str] = field(default_factory=dict, kw_only=True)
    # All of X's columns, if settings chose the features among them and no argument named one.
    columns: list[str] | None = None

    def with_texts(
        self, frame: Frame | None, named: Sequence[object] | None, categorical: object
    ) -> ParsedInput:
        texts, maybe = text_positions(self.table.schema, frame, named, categorical)
        return replace(self, declared=replace(self.declared, texts=texts, maybe_texts=maybe))


def read_training(
    X: object,
    per_row: Mapping[str, object],
    *,
    features: object = None,
    ignore: object = None,
    categorical_features: object = None,
    monotone: object = None,
    text_features: Sequence[object] | None = (),
    for_trees: bool = True,
    threads: int,
    like: _core.Schema | None = None,
    kept: Collection[str] = (),
    missing: float | None = None,
) -> ParsedInput:
    """Read training rows, and learn their schema.

    In `per_row`, a string names a column of X, which is then not a feature unless it is in
    `kept` and holds dates. None is left out.
    Positions count the columns of X as it was passed. `monotone` holds the checked constraints.
    `text_features` names the strings to read as text, and None decides by their values.
    A category of datetimes takes the labels that `like` has for the same instants.
    `missing` is the booster's setting, which the schema then keeps.
    """
    frame = as_frame(X)
    X = X if frame is None else frame
    rows = learn_rows(
        X, per_row, features, ignore, categorical_features, monotone, threads, like, kept, missing
    )
    table = rows.table
    if not for_trees:
        refuse_lists(table.schema, "a linear model", "Give each element a column, or use ignore=.")
    rows = rows.with_texts(frame, text_features, categorical_features)
    if for_trees or "text" in table.schema.kinds:
        changes = revise(table.profile(threads), rows.declared, for_trees=for_trees)
        if changes or "text" in table.schema.kinds:
            rows = replace(rows, table=table.revised(changes))
    if frame is not None:
        for target in targets_by_value(rows):
            refuse_leak(frame, suspects(rows.table, target), target, series_name(per_row["y"]))
    return rows


def targets_by_value(rows: ParsedInput) -> list[PerRow]:
    """The target columns that were not given by name, and so may also be among the features."""
    target = rows.per_row.get("y")
    return [] if target is None or target.column is not None else target.columns


def learn_rows(
    X: object,
    per_row: Mapping[str, object],
    features: object,
    ignore: object,
    categorical_features: object,
    monotone: object,
    threads: int,
    like: _core.Schema | None,
    kept: Collection[str] = (),
    missing: float | None = None,
) -> ParsedInput:
    """`read_training`, without the revisions and the search for leaks, which need every row."""
    frame = as_frame(X)
    taken = named_columns(per_row, frame)
    if frame is None:
        matrix = as_matrix(X)
        refuse_selection(features, ignore)
        _refuse_empty(*matrix.shape)
        marked = positions(categorical_features, range(matrix.shape[1]), "categorical_features")
        arguments = read_arguments(per_row, None, matrix.shape[0])
        table = _core.Table.learn(_matrix_columns(matrix), None, marked, threads, missing)
        return ParsedInput(table, arguments, Declared(marked))

    dates = {name for name in taken if name in kept and frame.holds_dates(name)}
    names = choose_features(frame, features, ignore, set(taken) - dates)
    marked = positions(categorical_features, frame.keys, "categorical_features")
    marked_names = {frame.names[position] for position in marked}
    frame.load([*names, *taken])
    _refuse_empty(len(frame), len(names))
    check_shape(len(frame), len(names))
    categorical = [
        position
        for position, name in enumerate(names)
        if name in marked_names or frame.holds_integer_categories(name)
    ]
    arguments = read_arguments(per_row, frame, len(frame))
    vectors = [frame.feature(name) for name in names]
    for at, vector in enumerate(vectors):
        if like is not None and has_datetime_levels(vector):
            twin = like.names.index(names[at]) if like.named else at
            vectors[at] = in_zone_of(like.known_texts(twin), vector)
    check_labels(vectors, set(categorical))
    table = _core.Table.learn(list(map(as_column, vectors)), names, categorical, threads, missing)
    declared = Declared.of(frame, table.schema, set(categorical), monotone)
    label_types = _label_types(frame, [names[at] for at in categorical])
    is_chosen = features is not None or ignore is not None
    every = frame.names if is_chosen and not taken else None
    return ParsedInput(table, arguments, declared, every, label_types=label_types)


def _label_types(frame: Frame, names: Sequence[str]) -> dict[str, str]:
    typed = filter(frame.holds_integer_categories, names)
    return {name: kind for name in typed if (kind := frame.label_type(name)) in _OTHER_INTEGERS}


def read_evaluation(
    X: object,
    per_row: Mapping[str, object],
    schema: _core.Schema,
    *,
    threads: int,
    owner: str = "the model",
    warn: bool = True,
) -> ParsedInput:
    """Read rows to be scored, against the schema of the training rows."""
    rows = read_prediction_with(X, per_row, schema, threads=threads, owner=owner, warn=warn)
    _refuse_empty(rows.table.n_rows, len(schema))
    return rows


def read_prediction(
    X: object,
    schema: _core.Schema,
    *,
    threads: int | None,
    owner: str = "the model",
    warn: bool = True,
) -> _core.Table:
    """Read rows to be predicted.

    Columns are matched by name if both X and the training rows have names, and else by position.
    `warn` is for a model that takes an unknown level in silence, as a missing value.
    """
    table = schema.read_usual(X)
    if table is not None:
        if table.n_rows > 1:
            check_shape(table.n_rows, len(schema))
    elif is_instance(X, "polars", "DataFrame"):
        table = _read_polars(X, schema, threads)
    return table or _conform(X, as_frame(wrap_mapping(X)), [], schema, threads, owner, warn)


def read_prediction_with(
    X: object,
    per_row: Mapping[str, object],
    schema: _core.Schema,
    *,
    threads: int,
    owner: str,
    warn: bool = True,
) -> ParsedInput:
    """Read rows to be predicted, and the arguments that go with them."""
    frame = as_frame(X)
    table = _conform(X, frame, named_columns(per_row, frame), schema, threads, owner, warn)
    return ParsedInput(table, read_arguments(per_row, frame, table.n_rows))


def _read_polars(X: Any, schema: _core.Schema, threads: int | None) -> _core.Table | None:
    # One row is read sooner as Python values. Those cannot hold every date, and other columns
    # might hold one, so the row must be the features alone.
    is_plain_row = X.shape == (1, len(schema)) and schema.named and _TIMES.isdisjoint(schema.kinds)
    table = schema.read_usual(X.row(0, named=True)) if is_plain_row else None
    if table is None and (table := schema.read_polars(X, threads)) is not None:
        # None sends the caller to `_conform`, which has the columns that the warning needs.
        return None if unmatched_categories(table) else table
    return table


def _conform(
    X: object,
    frame: Frame | None,
    taken: Sequence[str],
    schema: _core.Schema,
    threads: int | None,
    owner: str,
    warn: bool,
) -> _core.Table:
    if frame is None:
        matrix = as_matrix(X)
        _check_width(matrix.shape[1], schema, owner)
        table = _core.Table.conform(_matrix_columns(matrix, schema), schema, threads)
        if warn and not is_sparse(matrix):
            warn_of_unmatched(table, lambda at: as_vector(matrix[:, at], "X"))
        return table
    # The order of a mapping's keys is too easily changed to be trusted.
    if schema.named or isinstance(frame, Record):
        names = schema.names
        if schema.underscored:
            spaced = {name.replace(" ", "_"): name for name in frame.names}
            names = [name if name in frame else spaced.get(name, name) for name in names]
        require_features(frame, names, owner)
    else:
        names = choose_features(frame, None, None, taken)
        _check_width(len(names), schema, owner)
    if isinstance(frame, Record):
        frame.load(taken)
        return _read_record(frame, names, schema)
    if not taken and is_instance(frame.table, "pandas", "DataFrame"):
        if (block := _small_block(frame, names, schema)) is not None:
            return _core.Table.conform(block, schema, threads)
        if (row := _lone_row(frame, names, schema)) is not None:
            return row
    frame.load([*names, *taken])
    if schema.underscored:
        refuse_categories_for_numbers(frame, names, schema.kinds)
    for at in schema.unlabelled:
        refuse_labels_for_codes(frame, names[at])
    vectors = conform_vectors([frame.feature(name) for name in names], schema)
    table = _core.Table.conform(list(map(as_column, vectors)), schema, threads)
    if warn:
        warn_of_unmatched(table, vectors.__getitem__)
    return table


def _read_record(record: Record, names: Sequence[str], schema: _core.Schema) -> _core.Table:
    return schema.read_row(conform_scalars(record.scalars(names, schema.lists), schema))


def _small_block(frame: Frame, names: Sequence[str], schema: _core.Schema) -> Array | None:
    """A pandas table of the numeric features alone, if even a copy is quicker than its columns."""
    is_apt = len(frame) <= BLOCK_ROWS and frame.names == names and set(schema.kinds) == {"numeric"}
    return frame.as_block() if is_apt else None


def _lone_row(frame: Frame, names: Sequence[str], schema: _core.Schema) -> _core.Table | None:
    """A pandas table of one row, whose values come out far sooner than its columns."""
    # An imported model checks the columns' types, and Python's times of day lack nanoseconds.
    needs_columns = schema.underscored or schema.unlabelled or "time" in schema.kinds
    if len(frame) != 1 or needs_columns or not frame.is_worth_reading_whole(names):
        return None
    # Even an unused column can fail here, with any error: Python cannot hold every Arrow date.
    # Reading by column then converts the features, or explains what is wrong with them.
    with suppress(Exception):
        if (row := frame.as_row()) is not None:
            return _read_record(Record(row), names, schema)
    return None


def named_columns(per_row: Mapping[str, object], frame: Frame | None) -> list[str]:
    names = []
    for argument, value in each_column(per_row):
        if not isinstance(value, str):
            continue
        if frame is None:
            raise no_table(argument, value)
        if value not in frame:
            raise unknown_column(argument, value, frame.names)
        names.append(value)
    return names


def read_arguments(
    per_row: Mapping[str, object], frame: Frame | None, n_rows: int
) -> dict[str, PerRow]:
    check_aligned(frame, per_row)
    given = {name: value for name, value in per_row.items() if value is not None}
    return {name: read_per_row(name, value, n_rows, frame) for name, value in given.items()}


def as_matrix(X: Any) -> Any:
    """An array or a sparse matrix, of two dimensions."""
    matrix = X if is_sparse(X) else as_array(X, "X")
    if matrix.ndim == 0 and matrix.dtype.kind in "OU":
        raise TypeError(
            f"X must be an array or a Polars, pandas or Arrow table, not {type(X).__name__}."
        )
    if matrix.ndim == 1 and matrix.dtype.kind == "O" and isinstance(next(matrix.flat, 0), Mapping):
        raise TypeError(
            "X is a list of dicts. Pass polars.DataFrame(X), or predict one dict alone."
        )
    if matrix.ndim != 2:
        raise ValueError(
            f"Expected a 2D array, but X has the shape {matrix.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row."
        )
    check_shape(*matrix.shape)
    return matrix


def _matrix_columns(
    matrix: Array, schema: _core.Schema | None = None
) -> Array | _core.SparseMatrix | list[_core.Column]:
    """`schema` is that of the training rows, if these are new ones."""
    if is_sparse(matrix):
        return as_sparse(matrix)
    if is_plain_number(matrix.dtype) and not np.ma.is_masked(matrix):
        return matrix
    vectors = [as_vector(values, f"column 'x{i}'") for i, values in enumerate(matrix.T)]
    return list(map(as_column, vectors if schema is None else conform_vectors(vectors, schema)))


def _check_width(n_columns: int, schema: _core.Schema, owner: str) -> None:
    if n_columns != len(schema):
        raise ValueError(
            f"X has {n_columns} features, but {owner} is expecting {len(schema)} features as input."
        )


def _refuse_empty(n_rows: int, n_features: int) -> None:
    for count, unit in ((n_features, "feature"), (n_rows, "sample")):
        if count == 0:
            raise ValueError(
                f"X has 0 {unit}(s) (shape=({n_rows}, {n_features})) while a minimum of 1 is "
                "required."
            )
