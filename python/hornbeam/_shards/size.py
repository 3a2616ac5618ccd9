"""Measures a source a batch at a time, as the table of all its rows would be measured."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hornbeam._input.frames import Frame
from hornbeam._input.per_row import split_columns
from hornbeam._input.reading import named_columns
from hornbeam._input.selection import choose_features
from hornbeam._shards.plan import BinningPlan

# The most that a booster tunes itself on, and fits derived columns to. More rows are sampled.
_MOST_ROWS, _MOST_VALUES = 200_000, 20_000_000
_FEWEST_ROWS = 10_000


def sample_size(width: float) -> int:
    """The rows in a sample, if each has so many values."""
    return min(max(int(_MOST_VALUES / max(width, 1)), _FEWEST_ROWS), _MOST_ROWS)


@dataclass(frozen=True)
class Size:
    """`n_values` counts feature values. A table's `features` are those of the first batch."""

    n_rows: int = 0
    n_values: int = 0
    features: list[str] | None = None

    @classmethod
    def of(cls, X: Any, n_rows: int, per_row: Mapping[str, object], plan: BinningPlan) -> "Size":
        """A frame's values are not looked at, so it may be a query that has not run."""
        if n_rows == 0:
            return cls()
        if not isinstance(X, Frame):
            # A sparse matrix's size is its number of stored values.
            return cls(n_rows, int(X.size))
        taken = named_columns(split_columns(X, per_row, plan.wide), X)
        names = choose_features(X, plan.selection.features, plan.selection.ignore, taken)
        return cls(n_rows, n_rows * len(names), names)

    @property
    def is_large(self) -> bool:
        return self.n_rows > sample_size(self.n_values / max(self.n_rows, 1))

    def then(self, later: "Size") -> "Size":
        if self.n_rows == 0:
            return later
        more = later.n_values if self.features is None else later.n_rows * len(self.features)
        return Size(self.n_rows + later.n_rows, self.n_values + more, self.features)
