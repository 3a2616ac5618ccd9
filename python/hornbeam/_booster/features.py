"""Checks the columns that settings name, and finds them among the features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._input.selection import Index, positions

_MOST_PILOT_LEVELS = 255


class ColumnList:
    """A list of columns, or the name of one."""

    def check(self, name: str, value: Any) -> list[str | int]:
        value = [value] if isinstance(value, str) else value
        if not is_collection(value):
            raise TypeError(f"{name} must be a list of columns, not {value!r}.")
        return [column_of(name, each) for each in value]


def column_of(name: str, value: object) -> str | int:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
        raise TypeError(f"{name} holds {value!r}, which is not a column's name or position.")
    return str(value) if isinstance(value, str) else int(value)


def is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


@dataclass(frozen=True)
class FeatureLookup:
    """Finds features by name or position. `columns` are the labels of X, if it is a table."""

    schema: _core.Schema
    columns: Sequence[object] | None
    # By name, the time zone of each date feature that is not in UTC.
    zones: Mapping[str, str] = field(default_factory=dict)
    # Whether the rows are those of a Dataset, which keeps only their bins.
    is_binned: bool = False

    @cached_property
    def dates(self) -> list[int]:
        return [at for at, kind in enumerate(self.schema.kinds) if kind == "datetime"]

    @cached_property
    def n_levels(self) -> list[int | None]:
        """None for a feature that is not a category."""
        return self.schema.n_levels

    @cached_property
    def lists(self) -> dict[int, tuple[int, int]]:
        return self.schema.lists

    @cached_property
    def unfit_for_pilots(self) -> list[int]:
        """Lists would slow a quick fit, and on a category of many levels it would overfit."""
        counts = enumerate(self.n_levels)
        return [*self.lists, *(at for at, count in counts if (count or 0) > _MOST_PILOT_LEVELS)]

    @cached_property
    def labels(self) -> Sequence[str | int]:
        """What `find` takes for each feature. An array has no names, even if `init_model` has."""
        return self.schema.names if self._is_named else range(len(self.schema))

    @property
    def _is_named(self) -> bool:
        return self.columns is not None and self.schema.named

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.schema.names)}

    @cached_property
    def _index(self) -> Index:
        return Index(self.columns if self.columns and self._is_named else range(len(self.schema)))

    def find(self, chosen: Sequence[str | int], setting: str) -> list[int]:
        """Positions count the columns of X as it was passed, as in `categorical_features`."""
        found = positions(chosen, self._index, setting)
        if not self._is_named:
            return found
        names, known = [self._index.names[at] for at in found], self._positions
        for name in names:
            if name not in known:
                raise ValueError(f"{setting} names the column {name!r}, which is not a feature.")
        return [known[name] for name in names]

    def find_with_parts(self, chosen: Sequence[str | int], setting: str) -> list[int]:
        """As `find`, followed by the parts of the embeddings and tags among them."""
        found, lists = self.find(chosen, setting), self.lists
        return found + [part for at in found if at in lists for part in range(*lists[at])]
