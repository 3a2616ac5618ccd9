"""Brings new columns to the types of the training rows, and notices those that no longer fit."""

import warnings
from collections.abc import Callable, Mapping, Sequence

from hornbeam import _core
from hornbeam._base.errors import first_few
from hornbeam._input.frames import Frame
from hornbeam._input.parsing import parse_as
from hornbeam._input.records import Scalar
from hornbeam._input.vectors import (
    Dictionary,
    Vector,
    as_series,
    is_text,
    missing_rows,
    series_of,
    to_numbers,
)
from hornbeam._input.zones import has_datetime_levels, in_zone_of

# If a large batch has no known level of a small category, its spelling has probably changed.
_LARGE_BATCH, _SMALL_CATEGORY = 100, 50


def conform_vectors(vectors: list[Vector], schema: _core.Schema) -> list[Vector]:
    """Parse text wherever training did. There is a vector for each feature."""
    for at, (kind, name) in _parsed_features(schema).items():
        if is_text(vectors[at]):
            vectors[at] = parse_as(kind, vectors[at], name)
    for at, vector in enumerate(vectors):
        # One fraction makes text of a pandas category, which in training may have had none.
        if isinstance(vector, Dictionary) and vector.of_floats and schema.kinds[at] != "text":
            vectors[at] = to_numbers(vector)
        elif has_datetime_levels(vector):
            vectors[at] = in_zone_of(schema.known_texts(at), vector)
    return vectors


def conform_scalars(scalars: list[Scalar], schema: _core.Schema) -> list[Scalar]:
    """Parse the text of one row wherever training did."""
    for at, (kind, name) in _parsed_features(schema).items():
        if isinstance(scalars[at], str):
            value = parse_as(kind, series_of([scalars[at]], {str}, name), name).to_physical()[0]
            scalars[at] = value if value is None or kind == "numeric" else (kind, value, 10**6)
    return scalars


def _parsed_features(schema: _core.Schema) -> Mapping[int, tuple[str, str]]:
    parsed = [at for at, origin in schema.origins.items() if origin == "text"]
    kinds, names = (schema.kinds, schema.names) if parsed else ([], [])
    return {at: (kinds[at], names[at]) for at in parsed}


def refuse_labels_for_codes(frame: Frame, name: str) -> None:
    """For an imported model without labels, whose library would read the category's codes."""
    if frame.holds_integer_categories(name) and not frame.labels_are_codes(name):
        raise ValueError(
            f"column {name!r} is a category whose labels are not its codes, and the imported model "
            "holds no labels. Pass the numbers that it was trained on. If it was trained on a "
            "pandas category, those are column.cat.codes.where(column.notna()), with the "
            "categories of the training rows."
        )


def refuse_categories_for_numbers(frame: Frame, names: Sequence[str], kinds: Sequence[str]) -> None:
    """A category where LightGBM had a number means that the import misplaced the labels."""
    if set(kinds) == {"numeric"}:
        return
    for name, kind in zip(names, kinds, strict=True):
        is_category = kind == "numeric" and frame.holds_integer_categories(name)
        if is_category and not frame.labels_are_codes(name):
            raise ValueError(
                f"column {name!r} is a category, but the imported model takes it for a number. If "
                "it was a category in training, import the model again and name every pandas "
                "category in category_columns=. If not, pass it as numbers."
            )


def unmatched_categories(table: _core.Table) -> Sequence[int]:
    """The small categories of which a large batch has no known level."""
    return table.without_known_levels(_SMALL_CATEGORY) if table.n_rows >= _LARGE_BATCH else ()


def warn_of_unmatched(table: _core.Table, vector_at: Callable[[int], Vector]) -> None:
    for at in unmatched_categories(table):
        vector, schema = vector_at(at), table.schema
        if len(missing_rows(vector)) < len(vector):
            example = as_series(vector).drop_nulls().drop_nans()[0]
            warnings.warn(
                f"none of the {len(vector):,} rows of column {schema.names[at]!r} has a level "
                f"that training saw, so all count as missing. It holds {example!r}, where training "
                f"had {first_few(schema.labels(at) or [])}. Check how the column is spelt.",
                stacklevel=2,
            )
